import collections
import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
import shapely
from support import CASES, dump, invoked, load, unpack

import roadtest
from roadtest.benchmarks.open_loop.by_scene import by_scene, headline
from roadtest.benchmarks.open_loop.obstacles import Surroundings
from roadtest.metrics.open_loop import Footprints, Obstacles, ego_boxes, meeting_exactly
from roadtest.synth.open_loop import write_open_loop_example
from roadtest.synth.town import make_town

CASE = CASES / "open-loop"
L2_M, RATE = 1e-3, 1e-6  # The code bases hold map positions, and their sums, in float32.
NAMES = {"bev_planner": "bev-planner", "vad_lidarseg_category_order": "vad-corrected"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return unpack(CASE, tmp_path_factory.mktemp("open-loop"))


@pytest.fixture(scope="module")
def plans():
    return {key: np.array(plan) for key, plan in load(CASE / "results_lidar_frame.json").items()}


@pytest.fixture(scope="module")
def run(root):
    return roadtest.score_open_loop(CASE / "results_lidar_frame.json", root)


def assert_close(found, expected, where=""):
    if isinstance(expected, dict):
        for key in expected:
            assert_close(found[key], expected[key], f"{where}/{key}")
    else:
        np.testing.assert_allclose(found, expected, 0, L2_M if "L2" in where else RATE, True, where)


def assert_official(run, case, vad_order):
    printed = json.loads(run.official_files()["metrics_summary.json"])
    expected = load(case / "expected.json")
    for name in ("uniad", "sparsedrive", *NAMES):
        assert_close(printed[NAMES.get(name, name)], expected[name], name)
    assert_close(printed["vad"], expected[f"vad_{vad_order}_category_order"], "vad")
    samples, rules = load(case / "expected_per_sample.json.gz"), run.protocol.rules
    for row, item in enumerate(run.items().iter_rows(named=True)):
        wanted = samples[item["sample"]]
        for each in (each for each in rules if each.name in ("uniad", "sparsedrive")):
            if item[f"{each.name}/l2_3s"] is not None:
                found = run.values(each, "collision", "at")[0, row]
                assert found.tolist() == wanted[each.name]["obj_box_col"]
        for theirs, ours in NAMES.items() if item["future_steps"] == 6 else ():
            for name, key in (("l2", "L2"), ("collision", "obj_box_col")):
                assert_close(item[f"{ours}/{name}_3s"], wanted[theirs][f"plan_{key}_3s"], key)


def test_all_four_protocols_match_in_one_run(run):
    assert_official(run, CASE, "lidarseg")
    assert run.findings == []


def test_plans_in_ego_axes_are_recognised_and_named(root):
    run = roadtest.score_open_loop(CASE / "results_ego_frame.json", root)
    assert_official(run, CASE, "lidarseg")
    assert [finding.check for finding in run.findings] == ["ego-frame"]


def test_processes_give_the_same_figures(root, plans, run, monkeypatch):
    monkeypatch.setattr("roadtest.benchmarks.open_loop.evaluation._FRAMES_FOR_A_PROCESS", 1)
    assert roadtest.score_open_loop(plans, root, workers=2).metrics == pytest.approx(run.metrics)


def test_real_poses_and_boxes(reference):
    case = reference / "cases/nuscenes-planning/real-mini-val"
    data = reference / "data/nuscenes-mini-val"
    run = roadtest.score_open_loop(case / "results_lidar_frame.json", data)
    assert_official(run, case, "base")
    assert [each.check for each in run.findings] == ["vad-category-order", "no-road-boundaries"]
    assert not any("road_boundary" in key for key in run.metrics)
    assert round(run.metrics["uniad-v2.0/collision_2s"], 3) == 0.037
    with np.load(case / "expected_rasters.npz") as rasters:
        for key in (key for key in rasters if "base" not in key):
            name, token = key.split("/")
            source = NAMES.get(name, name).replace("corrected", "named")
            futures = run.futures[np.array([run.frames.samples.index(token)])]
            obstacles = Surroundings(run.frames.store, futures).obstacles(source)
            grid = Footprints(source.removesuffix("-named"), np.zeros((1, 1, 6, 2), np.float32))
            drawn = np.zeros(rasters[key][-6:].shape, np.uint8)
            for slot, corners in zip(obstacles.slot, grid.cells_of(obstacles.corners_m)):
                cv2.fillPoly(drawn[slot], [corners], 1)
            assert (drawn == rasters[key][-6:])[futures.known[0]].all(), key


def test_vad_follows_the_order_of_the_categories(root, plans, tmp_path):
    path = shutil.copytree(root / "v1.0-mini", tmp_path / "v1.0-mini") / "category.json"
    first = [
        *("adult", "child", "wheelchair", "stroller", "personal_mobility", "police_officer"),
        *("construction_worker", "animal", "car", "motorcycle", "bicycle", "bendy", "rigid"),
        *("truck", "construction", "ambulance", "police", "trailer", "barrier", "trafficcone"),
    ]
    rank = {name: at for at, name in enumerate(first)}
    dump(sorted(load(path), key=lambda each: rank.get(each["name"].split(".")[-1], 99)), path)
    run = roadtest.score_open_loop(plans, tmp_path, protocol="vad")
    printed = json.loads(run.official_files()["metrics_summary.json"])
    expected = load(CASE / "expected.json")
    assert_close(printed["vad"], expected["vad_base_category_order"])
    assert_close(printed["vad-corrected"], expected["vad_lidarseg_category_order"])
    assert [finding.check for finding in run.findings] == ["vad-category-order"]
    with pytest.raises(roadtest.InputError, match="vad_obstacles"):
        roadtest.compare([run, roadtest.score_open_loop(plans, root, protocol="vad")])


def test_uniad_corrected_divides_by_the_frames_that_have_the_step(run):
    expected = load(CASE / "expected.json")["uniad"]["at_step"]
    for second, frames in ((1, 56), (2, 52), (3, 48)):
        for ours, theirs in (("l2", "L2"), ("collision", "obj_box_col")):
            found = run.metrics[f"uniad-corrected/{ours}_{second}s"]
            assert_close(found, expected[theirs][2 * second - 1] * 60 / frames, theirs)


@pytest.mark.parametrize(
    "name", ["uniad.pkl", "vad.pkl", "vad-loop.pt", "sparsedrive.pkl", "bev-planner.json"]
)
def test_each_code_bases_own_file(name, root, run, tmp_path):
    unpack(CASE, tmp_path, "layouts")
    own = roadtest.score_open_loop(tmp_path / name, root, protocol="sparsedrive")
    np.testing.assert_allclose(own.plans_m, run.plans_m, 0, L2_M)
    assert [each.check for each in own.findings] == ["uniad-mirror"] * (name == "uniad.pkl")


@pytest.mark.parametrize(
    ("plan_x", "truth_x", "checks"),
    [(1, 1, []), (-1, -1, ["uniad-mirror"]), (1, -0.2, ["other-truth"]), (1, 0, ["other-truth"])],
)
def test_only_a_mirrored_true_path_mirrors_uniads_plans(
    plan_x, truth_x, checks, root, run, tmp_path
):
    records = [
        {
            "token": token,
            "planning_traj": plan * (plan_x, 1),
            "planning_traj_gt": own * (truth_x, 1),
        }
        for token, plan, own in zip(run.frames.samples, run.plans_m[0], run.futures.uniad_path_m())
    ]
    path = tmp_path / "results.pkl"
    path.write_bytes(pickle.dumps(collections.defaultdict(list, bbox_results=records), 2))
    found = roadtest.score_open_loop(path, root, protocol="sparsedrive")
    assert np.array_equal(found.plans_m, run.plans_m)
    assert [each.check for each in found.findings] == checks


def test_plans_that_lead_nowhere_stay_in_the_lidar_frame(root, plans):
    for seed in range(6):
        noise_m = np.random.default_rng(seed).normal(0, 1, (len(plans), 6, 2))
        run = roadtest.score_open_loop(zip(plans, noise_m), root, protocol="sparsedrive")
        assert run.coverage["frame"] == "lidar"


def steps(plan):
    return np.diff(plan, axis=0, prepend=0)


def to_ego(plan):
    return plan[:, ::-1] * (1, -1)


@pytest.mark.parametrize(
    ("change", "options", "check"),
    [
        (to_ego, {"frame": "lidar"}, "wrong-frame"),
        (np.array, {"frame": "ego"}, "wrong-frame"),
        (steps, {}, "steps-for-positions"),
        (lambda plan: steps(to_ego(plan)), {}, "ego-frame steps-for-positions"),
        (lambda plan: steps(to_ego(plan)), {"frame": "lidar"}, "wrong-frame-and-steps"),
        (np.array, {"offsets": True}, "positions-for-steps"),
        (lambda plan: plan * (-1, 1), {}, "mirrored"),
        (lambda plan: plan + np.array([0, 30]), {}, "far-off"),
        (steps, {"offsets": True}, ""),
        (to_ego, {"frame": "ego"}, ""),
    ],
)
def test_a_mistaken_convention_is_named(change, options, check, root, plans):
    pairs = ((token, change(plan)) for token, plan in plans.items())
    run = roadtest.score_open_loop(pairs, root, protocol="sparsedrive", **options)
    assert [finding.check for finding in run.findings] == check.split()


def test_global_positions_are_named(root, run):
    lidar = run.futures.global_from_lidar[:, :, :2, 3]
    found = roadtest.score_open_loop(zip(run.frames.samples, lidar[:, 1:]), root, protocol="vad")
    assert "global-frame" in [finding.check for finding in found.findings]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ([[0, 0]] * 7, r"shape \(7, 2\)"),
        ([[0] * 6] * 2, r"shape \(2, 6\)"),
        ([[0, float("nan")]] * 6, "NaN"),
        ([[0, 0], [0]], "not a regular array"),
        ({"x": 1}, "not a regular array"),
    ],
)
def test_a_bad_plan_is_named_with_its_file(plan, message, root, tmp_path):
    content = load(CASE / "results_lidar_frame.json")
    token = list(content)[3]
    with pytest.raises(roadtest.InputError, match=f"plans.json.*{token}.*{message}"):
        roadtest.score_open_loop(dump({**content, token: plan}, tmp_path / "plans.json"), root)


def test_a_missing_frame_is_named_and_its_future_still_counts(root, plans, run):
    last = run.frames.samples[-1]
    others = {token: plan for token, plan in plans.items() if token != last}
    with pytest.raises(roadtest.InputError, match=last):
        roadtest.score_open_loop(others, root)
    part = roadtest.score_open_loop(others, root, protocol="vad", missing="skip")
    assert part.metrics["vad/collision_avg"] == run.metrics["vad/collision_avg"]
    assert not part.coverage["official"]


def test_a_resample_equals_the_scenes_repeated(run):
    items = run.items()
    scenes = by_scene(items, run.config())
    assert scenes.whole() == pytest.approx(run.metrics)
    rows = np.repeat(np.arange(len(items)), np.array([3, 1])[run.frames.scene])
    drawn = scenes.figures(np.array([[3, 1]]))
    for figure in headline(run.config()):
        columns = [items[rows][figure.key.replace("avg", f"{at}s")].mean() for at in (1, 2, 3)]
        assert drawn[figure.key][0] == pytest.approx(np.mean(columns))


def test_the_baseline_is_exact_on_a_circle(root, plans, tmp_path):
    tables = shutil.copytree(root / "v1.0-mini", tmp_path / "v1.0-mini")
    samples, poses = load(tables / "sample.json"), load(tables / "ego_pose.json")
    pose_of = {r["sample_token"]: r["ego_pose_token"] for r in load(tables / "sample_data.json")}
    by_token = {pose["token"]: pose for pose in poses}
    for at, sample in enumerate(sorted(samples, key=lambda each: each["timestamp"])):
        sample["timestamp"], yaw = 500_000 * at, 0.1 * at
        by_token[pose_of[sample["token"]]].update(
            translation=[40 * np.sin(yaw), -40 * np.cos(yaw), 0],
            rotation=[np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)],
        )
    dump(samples, tables / "sample.json")
    dump(poses, tables / "ego_pose.json")
    run = roadtest.score_open_loop(plans, tmp_path, protocol="bev-planner", frame="lidar")
    assert run.metrics["baseline/bev-planner/l2_3s"] < 1e-4


@pytest.mark.parametrize("grid", ["uniad", "vad", "bev-planner"])
def test_drawing_only_what_is_near_equals_drawing_everything(grid):
    random = np.random.default_rng(0)
    paths_m = random.normal(0, 14, (2, 4, 6, 2)).cumsum(axis=2).astype(np.float32)
    slot = np.repeat(np.arange(24), 40)
    sizes_m = random.uniform(0, 14, (len(slot), 2))
    boxes = Obstacles(slot, random.uniform(-55, 55, sizes_m.shape), slot * 1.0, sizes_m)
    footprints = Footprints(grid, paths_m)
    canvases = np.zeros((24, footprints._size, footprints._size), np.uint8)
    for at, corners in zip(slot, footprints.cells_of(boxes.corners_m)):
        cv2.fillPoly(canvases[at], [corners], 1)
    expected = [each.take(cells).any(axis=1) for each, cells in zip(canvases, footprints._cells)]
    assert footprints.meeting(boxes).box.reshape(2, -1).T.tolist() == np.array(expected).tolist()

    x, y, cos, sin, *halves = np.reshape(ego_boxes(paths_m[:1]), (6, -1))
    egos = Obstacles(np.arange(24), np.c_[x, y], np.arctan2(sin, cos), 2 * np.transpose(halves))
    met = shapely.intersects(*map(shapely.polygons, (egos.corners_m[slot], boxes.corners_m)))
    assert 0 < met.sum() < 24
    assert (meeting_exactly(paths_m, boxes)[0].ravel() == met.reshape(24, -1).any(axis=1)).all()


def test_the_command_writes_a_run_folder(town, tmp_path):
    results = write_open_loop_example(make_town(scenes=2, seconds=10), tmp_path)
    printed = invoked("score", "open-loop", results, "--data", town[0], "--out", tmp_path)
    assert "Road boundary" in printed and "warning" not in printed
    assert 0 < load(tmp_path / "summary.json")["metrics"]["vad/l2_avg"] < 1
    assert "Turning and straight" in (tmp_path / "report.html").read_text(encoding="utf-8")
