"""Long-tailed detection, against the output of LT3D's fork of the devkit and by hand."""

import csv

import pytest
from support import CASES, REFERENCE, assert_same, checks, dump, load, unpack

import roadtest

HOMES = [CASES / "lt3d", *([REFERENCE / "cases" / "lt3d"] if REFERENCE else [])]
FORK_CASES = [
    pytest.param(path.parent, id=f"{place}-{path.parent.name}")
    for place, home in zip(["own", "reference"], HOMES)
    for path in sorted(home.glob("*/expected.metrics_summary.json"))
]


@pytest.mark.parametrize("case", FORK_CASES)
def test_case_of_the_fork(case, tmp_path):
    about, expected = load(case / "case.json"), load(case / "expected.metrics_summary.json")
    written = dump({**expected["cfg"], "metric_type": about["metric_type"]}, tmp_path / "cfg.json")
    repeats = about["metric_type"] == "standard" and about["config"].endswith("hierarchy")
    run = roadtest.score_detection(
        next(case.glob("results.json*")),
        unpack(case, tmp_path / "data"),
        split=about["eval_set"],
        protocol=written if repeats else about["config"],
    )
    roadtest.save(run, tmp_path)
    summary = load(tmp_path / "metrics_summary.json")
    assert list(summary["cfg"].items()) == list(expected["cfg"].items())
    unchecked = {"eval_time": 0, "cfg": 0}
    assert_same({**summary, **unchecked}, {**expected, **unchecked})
    details = load(case / "expected.metrics_details.json.gz")
    assert_same(load(tmp_path / "metrics_details.json"), details)
    assert run.coverage["truth"]["kept"] == about["gt_boxes_kept"]
    assert run.coverage["predicted"]["kept"] == about["pred_boxes_kept"]
    assert ("levels-repeated" in checks(run)) == repeats
    if case.name in ("mini-val", "all-classes", "perfect"):
        assert set(checks(run)) <= {"wheelchairs"}

    if (case / "expected.lca.json").exists():
        means = load(case / "expected.lca.json")
        for name, levels in {**means["classes"], **means["groups"]}.items():
            assert_same({key: run.metrics[f"{name}/ap@{key.lower()}"] for key in levels}, levels)
        assert_same(run.mean_ap, means["groups"]["all"]["LCA0"])
        rows = csv.DictReader((tmp_path / "nus_hierarchy.csv").read_text().splitlines())
        table = {row.pop("CLASS"): {key: float(ap) for key, ap in row.items()} for row in rows}
        assert_same(table, means["classes"])
