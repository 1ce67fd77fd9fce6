"""Long-tailed detection, against the output of LT3D's fork of the devkit and by hand."""

import csv

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    CASES,
    REFERENCE,
    assert_recomputed,
    assert_same,
    checks,
    command,
    dump,
    every_box,
    load,
    unpack,
)

import roadtest
from roadtest import Boxes, DetectionProtocol, InputError, Taxonomy
from roadtest.metrics.hierarchy import find_kin
from roadtest.model.taxonomy import LT3D
from roadtest.report.detection import table
from roadtest.report.html import page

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
    assert_recomputed(tmp_path)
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
        written = {row.pop("CLASS"): {key: float(ap) for key, ap in row.items()} for row in rows}
        assert_same(written, means["classes"])


OWN = CASES / "lt3d" / "all-classes"
# Uneven: the cone hangs from the root, which is three steps above the child.
DEEP = {
    "class_range": dict.fromkeys(["child", "adult", "dog", "car", "cone"], 1000),
    "parents": {
        "child": "person",
        "adult": "person",
        "person": "living",
        "dog": "living",
        "car": "vehicle",
        "living": "object",
        "vehicle": "object",
        "cone": "object",
    },
    "groups": {"common": ["adult", "car", "cone"], "rare": ["child", "dog"]},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return unpack(OWN, tmp_path_factory.mktemp("lt3d"))


@pytest.fixture
def results():
    return load(OWN / "results.json.xz")


def boxes(labels, x_m, score=None):
    return Boxes.from_arrays(
        "one",
        center_m=[[x, 0, 0] for x in x_m],
        size_lwh_m=np.ones((len(x_m), 3)),
        yaw_rad=np.zeros(len(x_m)),
        label=labels,
        score=score,
    )


def children_everywhere(protocol, **options):
    """A child is reported on nothing, a car, a dog, an adult, and last of all on the child."""
    truth = boxes(["car", "dog", "adult", "child"], [10, 20, 30, 40])
    found = boxes(["child"] * 5, [0, 10, 20, 30, 40], [0.9, 0.8, 0.7, 0.6, 0.5])
    return roadtest.score_detection(found, truth, protocol=protocol, **options)


@pytest.mark.parametrize("as_file", [True, False])
def test_own_taxonomy_of_four_levels(as_file, tmp_path):
    run = children_everywhere(dump(DEEP, tmp_path / "deep.json") if as_file else Taxonomy(**DEEP))
    # Behind n false positives, precision rises in a line from 0 to 1 / (n + 1).
    expected = [0.505 / 5, 0.505 / 4, 0.505 / 3, 0.505 / 2]
    assert_same([run.metrics[f"child/ap@lca{level}"] for level in range(4)], expected)
    assert_same(run.metrics["rare/ap@lca2"], expected[2] / 2)
    assert_same(run.metrics["common/ap@lca3"], 0)
    assert_same(run.mean_ap, expected[0] / 5)
    assert_same(run.official_summary()["mean_ap"], np.mean(expected) / 5)
    items = run.items()
    assert items["excused@2.0"].to_list() == [*[None] * 5, 3, 2, 1, None]
    assert items["taken_for"].to_list() == [*["child"] * 4, *[None] * 5]


def test_groups_need_no_tree():
    run = children_everywhere(DetectionProtocol(DEEP["class_range"], groups=DEEP["groups"]))
    assert_same(run.metrics["rare/ap@lca0"], run.metrics["child/ap"] / 2)
    assert list(run.official_summary()["label_aps"]["car"]) == ["0.5", "1.0", "2.0", "4.0"]
    assert "Rare" in page([run])


def test_classes_without_a_tree_find_their_categories():
    flat = roadtest.DetectionProtocol.load(roadtest.Taxonomy({"child": 40, "debris": 30}))
    categories = ["human.pedestrian.child", "movable_object.debris"]
    assert flat.classes_of(categories) == ["child", "debris"]


def test_levels_are_heights():
    deep = Taxonomy(**DEEP)
    assert deep.lca.tolist() == [
        [0, 1, 2, 3, 3],
        [1, 0, 2, 3, 3],
        [2, 2, 0, 3, 3],
        [3, 3, 3, 0, 3],
        [3, 3, 3, 3, 0],
    ]
    assert LT3D.nodes[17:] == ("barrier", "vehicle", "pedestrian", "movable", "object")


def test_choosing_classes_keeps_their_ap(root):
    run = roadtest.score_detection(
        OWN / "results.json.xz", root, protocol="lt3d", classes=["child", "bicycle"]
    )
    expected = load(OWN / "expected.metrics_summary.json")["label_aps"]
    chosen = {name: expected[name] for name in ("child", "bicycle")}
    assert_same(run.official_summary()["label_aps"], chosen)
    assert chosen["child"]["4.0/2"] > chosen["child"]["4.0/0"]
    assert "many/ap@lca0" not in run.metrics
    assert not run.coverage["official"]


def test_the_command_keeps_levels_apart(root, tmp_path):
    options = "--data", root, "--protocol", "lt3d", "--out", tmp_path
    done = command("score", "detection", OWN / "results.json.xz", *options)
    expected = load(OWN / "expected.metrics_summary.json")
    aps = np.array([list(row.values()) for row in expected["label_aps"].values()])
    means = [f"{ap:.4f}" for ap in aps.reshape(18, 3, 4).mean(axis=(0, 2))]
    lines = done.stdout.splitlines()
    assert lines[0] == f"mAP: {means[0]}"
    assert ["All", "18", *means] in [line.split() for line in lines]
    assert f"mixes the levels: mean_ap {expected['mean_ap']:.4f}" in done.stdout
    assert "wheelchair boxes" in done.stderr
    assert load(tmp_path / "summary.json")["protocol"] == "lt3d"


def test_repeated_levels_are_corrected(root, tmp_path):
    expected = load(OWN / "expected.metrics_summary.json")
    config = dump({**expected["cfg"], "metric_type": "standard"}, tmp_path / "config.json")
    run = roadtest.score_detection(OWN / "results.json.xz", root, protocol=config)
    aps = np.reshape(list(expected["label_aps"]["child"].values()), (3, 4)).mean(axis=1)
    assert_same(run.metrics["child/ap@lca2"], aps[0])
    assert_same(run.metrics["child/ap@lca2_corrected"], aps[2])
    assert "All, corrected" in table(run)


def test_the_mistyped_range_is_corrected(root):
    run = roadtest.score_detection(OWN / "results.json.xz", root, protocol="detection_lt3d_50m")
    about = load(CASES / "lt3d" / "range-50m" / "case.json")
    assert_same(run.metrics["all/ap@lca0_corrected"], about["mean_ap_with_all_at_50m"])


def test_classes_without_attributes_are_corrected():
    def side(**score):
        place = {"center_m": np.eye(3)[:2] * 9, "size_lwh_m": np.ones((2, 3)), "yaw_rad": [0, 0]}
        names = {"label": ["car", "debris"], "attribute": ["vehicle.moving", ""]}
        return Boxes.from_arrays("one", **place, **names, velocity_mps=np.ones((2, 2)), **score)

    run = roadtest.score_detection(
        side(score=[1, 1]), side(), protocol="lt3d", classes=["car", "debris"]
    )
    assert_same([run.nd_score, run.metrics["nd_score_corrected"]], [0.95, 1])


def test_a_fix_is_promised_at_level_0(root, results, tmp_path):
    for box in every_box(results):
        box["size"][:2] = box["size"][1::-1]
    run = roadtest.score_detection(dump(results, tmp_path / "r.json"), root, protocol="lt3d")
    expected = load(OWN / "expected.metrics_summary.json")
    mean_ap = np.mean([list(row.values())[:4] for row in expected["label_aps"].values()])
    nd_score = (5 * mean_ap + sum(expected["tp_scores"].values())) / 10
    assert checks(run) == ["size-swapped", "wheelchairs"]
    assert_same(run.findings[0].metrics_if_fixed["nd_score"], nd_score)


def test_results_for_the_other_taxonomy_are_refused(root, results, tmp_path):
    with pytest.raises(InputError, match="--protocol lt3d"):
        roadtest.score_detection(OWN / "results.json.xz", root)
    every_box(results)[0]["detection_name"] = "pedestrian"
    with pytest.raises(InputError, match="above the classes adult, child"):
        roadtest.score_detection(dump(results, tmp_path / "r.json"), root, protocol="lt3d")


def test_names_stay_text():
    run = children_everywhere(
        Taxonomy({"child": 99, "=<i>": 99}, {"child": "<u>", "=<i>": "<u>"}, {"<s>": ["child"]})
    )
    section = page([run]).partition("<main>")[2]
    assert not any(tag in section for tag in ("<i>", "<u>", "<s>"))
    assert "\n'=<i>," in run.official_files()["nus_hierarchy.csv"]


def test_the_report_names_siblings():
    section = page([children_everywhere(Taxonomy(**DEEP))]).partition("is taken for</h2>")[2]
    rows = {row.split("<th>")[1].split("<")[0]: row for row in section.split("<tr>")[2:6]}
    assert list(rows) == ["child", "dog", "adult", "car"]
    assert "<td>child 100%</td>" in rows["adult"]
    assert '<td class="muted">child 100%</td>' in rows["dog"]


@pytest.mark.parametrize(
    "protocol",
    [
        DetectionProtocol.load("detection_lt3d_25m"),
        DetectionProtocol.load("lt3d").only(["child"]),
        DetectionProtocol.load(Taxonomy(**DEEP)),
        DetectionProtocol(LT3D.class_range, parents=LT3D.parents, levels=(0, 2)),
    ],
)
def test_config_reads_back(protocol, tmp_path):
    assert DetectionProtocol.load(dump(protocol.config(), tmp_path / "config.json")) == protocol


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parents": {**DEEP["parents"], "object": "person"}}, "circle"),
        ({"parents": {**DEEP["parents"], "child": "Person"}}, "several roots: 'Person'"),
        ({"parents": {**DEEP["parents"], "child": "adult"}}, "'adult' is also a parent"),
        ({"parents": {**DEEP["parents"], "persn": "living"}}, "Did you mean 'person'"),
        ({"parents": {"child": "person"}}, "lacks the class 'adult'"),
        ({"parents": {"person": ["child"]}}, "Write it like"),
        ({"groups": {"rare": ["kid"]}}, "'kid', which is no class"),
        ({"groups": {"a": ["dog"], "b": ["dog"]}}, "'dog' 2 times"),
        ({"groups": {"all": ["dog"]}}, "other than"),
        ({"category": {}}, "Did you mean 'categories'"),
    ],
)
@pytest.mark.parametrize("kind", [Taxonomy, DetectionProtocol])
def test_faulty_taxonomy(kind, change, message, tmp_path):
    with pytest.raises(InputError, match=f"tree.json: .*{message}"):
        kind.load(dump({**DEEP, **change}, tmp_path / "tree.json"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dist_ths": [[1, 0], [2, 0], [2, 1]]}, "each distance once at each level"),
        ({"dist_ths": [[2, 0], [2, 4]]}, "none above 3"),
        ({"levels": [1]}, "from 0"),
        ({"metric_type": "confusion"}, "hierarchy or standard"),
    ],
)
def test_faulty_levels(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        DetectionProtocol.load(dump({**DEEP, **change}, tmp_path / "tree.json"))


small, label = st.integers(-3, 3), st.integers(0, 4)


@given(
    st.lists(st.tuples(st.integers(-1, 1), small, small, label, st.integers(0, 2)), max_size=20),
    st.lists(st.tuples(st.integers(0, 1), small, small, label), max_size=12),
)
def test_kin_equal_their_twin(points, targets):
    def side(rows, **columns):
        count = len(rows)
        return Boxes.from_arrays(
            "one",
            center_m=np.pad(rows[:, 1:3], ((0, 0), (0, 1))),
            size_lwh_m=np.ones((count, 3)),
            yaw_rad=np.zeros(count),
            label=rows[:, 3],
            classes=list("abcde"),
            **columns,
        )

    points = np.array(points, int).reshape(-1, 5)
    targets = np.array(sorted(targets, key=lambda box: box[0]), int).reshape(-1, 4)
    start, rows = np.searchsorted(targets[:, 0], range(3)), np.arange(len(targets))
    truth, lca = side(targets).take(rows, ["a", "b"], start), Taxonomy(**DEEP).lca
    levels, claimant = find_kin(
        truth, side(points, score=points[:, 4]), points[:, 0], lca, [2, 1], 3
    )
    for limit, found in zip([2, 1], levels):
        assert (found.tolist(), claimant.tolist()) == naive.find_kin(points, targets, lca, limit, 3)
