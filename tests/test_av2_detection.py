import json
import math
import shutil

import cv2
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import CASES, checks, command, dump, load

import roadtest
from roadtest import InputError
from roadtest.benchmarks.av2_detection.region import dilated
from roadtest.metrics.av2_detection import beyond_limit, claim_nearest, envelope_precision

CASE = CASES / "av2-detection"
RESULTS = CASE / "detections.feather"
KEYS = {"AP": "ap", "ATE": "trans_err", "ASE": "scale_err", "AOE": "orient_err", "CDS": "cds"}
KEYS.update({f"LCA{level}": f"ap@lca{level}" for level in range(3)})


def table_of(path):
    return pl.read_ipc(path.read_bytes())


def score(table, folder, data=CASE, **options):
    table.write_parquet(folder / "own.parquet")
    return roadtest.score_av2_detection(folder / "own.parquet", data, **options)


@pytest.mark.parametrize("name", ["av2", "av2-no-roi", "config"])
def test_numbers_are_av2s(name):
    protocol = CASE / "config.json" if name == "config" else name
    run = roadtest.score_av2_detection(RESULTS, CASE, protocol=protocol)
    expected = load(CASE / f"expected.{name}.json")
    assert {side: run.coverage[side]["kept"] for side in expected["kept"]} == expected["kept"]
    assert list(run.protocol.classes) == list(expected["classes"])
    for category, row in expected["classes"].items():
        found = {title: run.metrics[f"{category}/{key}"] for title, key in KEYS.items()}
        assert found == pytest.approx(row, abs=1e-9), category


@pytest.mark.parametrize(("protocol", "name"), [("av2", "roi"), ("av2-no-roi", "no_roi")])
def test_real_logs_give_av2s_table(reference, protocol, name):
    case = reference / "cases/nuscenes-real/av2-det-perturbed"
    data = reference / "data/av2-sensor"
    run = roadtest.score_av2_detection(case / "detections.feather", data, protocol=protocol)
    assert run.official_files()["metrics.csv"] == (case / f"expected.{name}.csv").read_text()
    assert not run.findings


def test_the_command_recognises_the_table_and_writes_the_run(tmp_path):
    done = command("score", "detection", RESULTS, "--data", CASE / "val", "--out", tmp_path)
    rows = load(CASE / "expected.av2.json")["classes"].values()
    assert f"CDS: {np.mean([row['CDS'] for row in rows]):.4f}" in done.stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["task"], summary["protocol"]) == ("detection", "av2")
    assert (summary["coverage"]["samples_missing"], summary["coverage"]["official"]) == (2, False)
    assert "VULNERABLE" in (tmp_path / "report.html").read_text()
    items = pl.read_parquet(tmp_path / "items.parquet")
    own = items.filter(pl.col("source") == "prediction")
    assert own.sort("row")["score"].to_list() == table_of(RESULTS)["score"].to_list()
    true = own.filter(pl.col("category") == "BUS", pl.col("trans_err") < 2)
    assert true["trans_err"].mean() == pytest.approx(summary["metrics"]["BUS/trans_err"])
    assert items[true["match"]]["timestamp_ns"].to_list() == true["timestamp_ns"].to_list()


def test_what_is_for_nuscenes_is_refused():
    with pytest.raises(InputError, match="score_av2_detection"):
        roadtest.score_detection(RESULTS, CASE)
    assert "takes no" in command("score", "detection", RESULTS, "--data", CASE, "--keep-top").stderr


def test_a_bad_cell_of_a_csv_is_not_blamed_on_the_times(tmp_path):
    table = table_of(RESULTS).head(2).with_columns(score=pl.Series(["0.5", "n/a"]))
    table.write_csv(tmp_path / "own.csv")
    with pytest.raises(InputError, match="line 3: score is"):
        roadtest.score_av2_detection(tmp_path / "own.csv", CASE)


def test_ties_go_to_the_earlier_row_and_a_duplicate_is_false_at_every_level(tmp_path):
    log = tmp_path / "val/log-a"
    shutil.copytree(CASE / "val/log-a", log)
    truth = table_of(log / "annotations.feather")[[0, 0]].with_columns(
        tx_m=pl.Series([0.0, 30]), ty_m=0.0, category=pl.lit("BUS"), num_interior_pts=1
    )
    truth.write_ipc(log / "annotations.feather")
    found = truth.with_columns(tx_m=pl.Series([0.25, 0]), score=0.5, log_id=pl.lit("log-a"))
    metrics = score(found, tmp_path, log, protocol="av2-no-roi").metrics
    assert metrics["BUS/trans_err"] == 0.25
    # Precision is 1 at the 50 points below a recall of a half, and a half at that point.
    assert metrics["BUS/ap"] == metrics["BUS/ap@lca2"] == pytest.approx(50.5 / 101)


def test_logs_and_sweeps_without_results_are_never_passed_over(tmp_path):
    one = table_of(RESULTS).filter(pl.col("log_id") == "log-a")
    with pytest.raises(InputError, match="no results for 1 of the 2 logs"):
        score(one, tmp_path)
    empty, skipped = (score(one, tmp_path, missing=way) for way in ("empty", "skip"))
    assert (empty.coverage["samples"], skipped.coverage["samples"]) == (11, 5)
    assert empty.coverage["logs_missing"] == skipped.coverage["logs_missing"] == ["log-b"]
    alone = roadtest.score_av2_detection(RESULTS, CASE, split="log-a")
    assert alone.metrics == score(one, tmp_path, CASE / "val/log-a").metrics
    with pytest.raises(InputError, match="1 log outside"):
        roadtest.score_av2_detection(RESULTS, CASE / "val/log-a")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"score": math.nan}, {}, "row 1: score is"),
        ({"qw": 0, "qx": 0, "qy": 0, "qz": 0}, {}, "are all 0"),
        ({"timestamp_ns": pl.col("timestamp_ns") // 1000}, {}, "has no pose"),
        ({"timestamp_ns": 5}, {"protocol": "av2-no-roi"}, "No annotation in 2 of the 2"),
        ({"timestamp_ns": pl.col("timestamp_ns") * 1.0}, {}, "not a whole number"),
        ({"category": pl.lit("bus")}, {}, "Did you mean 'BUS'"),
        ({"log_id": pl.lit("other")}, {}, "none of the 1 log"),
        ({}, {"protocol": "lt3d"}, "both include LT3D's hierarchy"),
        ({}, {"split": "train"}, "no split or log 'train'"),
    ],
)
def test_faults_are_named(tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        score(table_of(RESULTS).with_columns(**change), tmp_path, **options)


@pytest.mark.parametrize(
    ("config", "message"),
    [({"max_range": 5}, "Did you mean 'max_range_m'"), ({"tp_threshold_m": 3}, "one of affinity")],
)
def test_a_faulty_protocol_is_named(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        roadtest.Av2Protocol.load(dump(config, tmp_path / "config.json"))


@pytest.mark.parametrize(
    ("change", "check"),
    [
        ({}, None),
        ({"tz_m": pl.col("tz_m") - pl.col("height_m") / 2}, "bottom-center"),
        ({"length_m": pl.col("width_m"), "width_m": pl.col("length_m")}, "size-swapped"),
        ({"tx_m": pl.col("tx_m") + 1000}, "other-frame"),
    ],
)
def test_other_conventions_are_pointed_out(tmp_path, change, check):
    truth = table_of(CASE / "val/log-a/annotations.feather")
    found = truth.with_columns(score=0.5, log_id=pl.lit("log-a"), **change)
    assert checks(score(found, tmp_path, split="log-a")) == ([check] if check else [])


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.integers(0, 1)),
    st.integers(0, 6),
)
def test_dilation_equals_a_distance_transform(cells, radius):
    distance = cv2.distanceTransform(1 - cells, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    np.testing.assert_array_equal(dilated(cells, radius), distance < radius + 1e-3)


POINTS = st.lists(st.tuples(st.integers(0, 1), *[st.integers(0, 2)] * 3))


@given(POINTS, POINTS, st.integers(1, 3))
def test_claims_and_limits_equal_their_twins(points, targets, limit):
    targets.sort(key=lambda target: target[0])
    expected = []
    for group, *point in points:
        own = [(math.dist(point, t[1:]), at) for at, t in enumerate(targets) if t[0] == group]
        expected.append(min(own)[1] if own and min(own)[1] not in expected else -1)
    points, targets = (np.array(rows, int).reshape(-1, 4) for rows in (points, targets))
    group, start = points[:, 0], np.searchsorted(targets[:, 0], [0, 1, 2])
    assert list(claim_nearest(points[:, 1:], group, targets[:, 1:], start)[0]) == expected
    late = [(group[:at] == own).sum() >= limit for at, own in enumerate(group)]
    assert list(beyond_limit(group, 2, limit)) == late


@given(st.lists(st.booleans(), min_size=1), st.integers(0, 5))
def test_the_envelope_equals_its_twin(true, missed):
    hits, total = np.cumsum(true), max(sum(true) + missed, 1)
    precision = hits / np.arange(1, len(true) + 1)
    best = [precision[rank:].max() for rank in range(len(true))]
    expected = np.interp(np.linspace(0, 1, 101), hits / total, best, right=0)
    np.testing.assert_allclose(envelope_precision(np.flatnonzero(true), len(true), total), expected)
