"""Occupancy scores: the official tools' numbers, cases worked by hand, and bad input."""

import gzip
import json
import math
import pickle
import shutil

import numpy as np
import pytest
from support import invoked, unpack

import roadtest
from roadtest import InputError, OccupancyFrame, score_occupancy
from roadtest.benchmarks.occupancy.by_scene import by_scene
from roadtest.benchmarks.occupancy.sources import Dataset
from roadtest.metrics.occupancy.lidar import Target, cast
from roadtest.model.voxels import SHAPE, Voxels
from roadtest.synth.nuscenes import write_detection_example
from roadtest.synth.occupancy import write_occupancy_example
from roadtest.synth.town import make_town

CAR, ROAD, FREE = 4, 11, 17
ORIGIN = [[0.99, 0.01, 1.84]]


@pytest.fixture(scope="module")
def generated(reference, tmp_path_factory):
    root, case = tmp_path_factory.mktemp("generated"), reference / "cases/occupancy/generated"
    return unpack(case, root), json.loads((case / "expected.json").read_text())


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder, town = tmp_path_factory.mktemp("example"), make_town(scenes=1, seconds=2)
    root, _ = write_detection_example(town, folder)
    return write_occupancy_example(town, folder)[0], root


@pytest.fixture
def own(example, tmp_path):
    """Results to change at will, the root, and one of the files."""
    results = shutil.copytree(example[0], tmp_path / "results")
    return results, example[1], sorted(results.iterdir())[1]


def same(ours, official, tolerance=1e-9):
    return math.isnan(ours) if official is None else abs(ours - official) <= tolerance


def check_rays(metrics, expected):
    assert all(same(metrics[key], expected[key]) for key in expected if key.startswith("RayIoU"))
    for name, values in expected["iou_at_1_2_4"].items():
        assert all(map(same, (metrics[f"{name}/RayIoU@{limit}"] for limit in (1, 2, 4)), values))


def check_occ3d(expected, results, root, **options):
    run = score_occupancy(results, root, **options)
    check_rays(run.metrics, expected["rayiou_occ3d"])
    assert not [finding for finding in run.findings if finding.check != "missing-samples"]
    assert same(run.metrics["mIoU_present"], expected["voxel"]["camera_mask_sparseocc"]["mIoU"])
    for mask, key in {"camera": "camera_mask", "lidar": "lidar_mask", "none": "no_mask"}.items():
        metrics = score_occupancy(results, root, mask=mask, rays=False, **options).metrics
        assert same(metrics["mIoU"], expected["voxel"][key]["mIoU"])
        for name, value in expected["voxel"][key]["iou"].items():
            assert same(metrics[f"{name}/IoU"], value)
    return run


def check_standalone(metrics, expected):
    for key, value in expected["occscore_standalone_metric_py"].items():
        name = "standalone_" + key.replace("final_Occ_Score", "OccScore")
        assert same(metrics[name], value, 1e-9 if "RayIoU" in key else 1e-5)


def test_occ3d_equals_the_official_tools(generated):
    root, expected = generated
    run = check_occ3d(expected, root / "results/occ3d", root)
    assert run.confusion.tolist() == expected["voxel"]["camera_mask"]["confusion_gt_by_pred"]


def test_a_real_frame_equals_the_official_tools(reference):
    case, data = reference / "cases/occupancy/real-frame", reference / "data"
    expected = json.loads((case / "expected.json").read_text())
    options = {"truth": data / "occ3d-nuscenes", "missing": "skip"}
    check_occ3d(expected, case / "results", data / "nuscenes-mini-train", **options)


def test_openocc_equals_both_official_tools(generated):
    root, expected = generated
    metrics = score_occupancy(root / "results/openocc", root).metrics
    official = expected["occscore_openocc"]
    check_rays(metrics, official)
    assert all(same(metrics[key], official[key], 1e-5) for key in ("mAVE", "OccScore"))
    assert all(same(metrics[f"{name}/AVE"], ave, 1e-5) for name, ave in official["ave"].items())
    check_standalone(metrics, expected)


def write_rays(path, grids, origins, protocol=4):
    results = {}
    for sample, file in grids.items():
        arrays = np.load(file)
        target = Target(Voxels(arrays["semantics"], None, arrays["flow"]), 16)
        hits = [next(cast([target], np.array(origin), [True]))[0] for origin in origins[sample]]
        results[sample] = {
            name: np.concatenate([getattr(each, field) for each in hits]).astype(dtype)
            for name, field, dtype in [
                ("pcd_cls", "labels", np.int8),
                ("pcd_dist", "distance_m", np.float16),
                ("pcd_flow", "flow_mps", np.float16),
            ]
        }
    path.write_bytes(gzip.compress(pickle.dumps({"team": "a", "results": results}, protocol), 1))
    return path


def test_a_ray_submission_equals_the_standalone_scorer(generated, tmp_path):
    root, expected = generated
    grids = {file.stem: file for file in (root / "results/openocc").iterdir()}
    rays = write_rays(tmp_path / "rays.gz", grids, expected["origins"])
    check_standalone(score_occupancy(rays, root).metrics, expected)
    grids = {file.parent.name: file for file in root.glob("openocc_v2/*/*/*")}
    truth = write_rays(tmp_path / "truth.gz", grids, expected["origins"], protocol=5)
    check_standalone(score_occupancy(rays, root, truth=truth).metrics, expected)


def test_origins_equal_sparseoccs(generated):
    root, expected = generated
    dataset = Dataset(roadtest.open(root), root, rays=True)
    for sample, origins_m in expected["origins"].items():
        ours = dataset.job_of_arrays(OccupancyFrame(sample, 0)).origins_m
        np.testing.assert_allclose(ours, origins_m, rtol=0, atol=1e-9)


def street(free=FREE, road=ROAD):
    grid = np.full(SHAPE, free, np.uint8)
    grid[:, :, 2] = road
    return grid


def test_voxels_by_hand():
    truth, result, mask = street(), street(), np.ones(SHAPE, bool)
    truth[10:14, 10, 3], result[11:16, 10, 3] = CAR, CAR  # 3 of 6.
    result[0, 0, 9] = 1  # A barrier that is not there.
    result[1, 0, 9], mask[1, 0, 9] = 2, False
    result[2, 0, 9], truth[2, 0, 9] = 3, 255
    frame = OccupancyFrame("a", result.astype(np.int64).ravel(), truth=truth, mask=mask)
    metrics = score_occupancy([frame], rays=False).metrics
    assert metrics["mIoU"] == pytest.approx((1 + 0.5 + 0) / 3)
    assert metrics["mIoU_present"] == pytest.approx((1 + 0.5) / 2)
    assert metrics["geometry_IoU"] == pytest.approx(40_003 / 40_007)
    assert "RayIoU" not in metrics


def test_flow_by_hand():
    grid, flow = street(16, 10), np.zeros((*SHAPE, 2), np.float32)
    grid[120, 90:110, 3:7], flow[120, 90:110, 3:7] = 0, (0.375, 0.5)
    frame = OccupancyFrame("a", grid, flow, grid, 0 * flow, origins_m=ORIGIN)
    run = score_occupancy([frame])
    assert [run.metrics[key] for key in ("RayIoU", "mAVE")] == [1, 0.625]
    assert run.metrics["OccScore"] == pytest.approx(0.9 + 0.1 * 0.375)
    rays = run.items()["rays_truth"]
    assert run.metrics["standalone_mAVE"] == pytest.approx(0.625 * rays[0] / rays.sum(), rel=0.01)
    run = score_occupancy([frame._replace(flow_mps=None)])
    assert "mAVE" not in run.metrics
    assert [finding.check for finding in run.findings] == ["no-flow"]
    with pytest.raises(InputError, match="frame 'b': it has no flow"):
        score_occupancy([frame, frame._replace(sample="b", flow_mps=None)])
    with pytest.raises(InputError, match=r"frame 'a'.*NaN"):
        score_occupancy([frame._replace(flow_mps=flow * np.nan)])


def test_a_loop_that_reuses_its_buffer_equals_the_files(example):
    results, root = example
    buffer = np.empty((1, *SHAPE), np.int64)

    def loop():
        for file in results.iterdir():
            buffer[:] = np.load(file)["semantics"]
            yield file.stem, buffer

    from_files = score_occupancy(results, root, workers=1)
    np.testing.assert_equal(score_occupancy(loop(), root, workers=2).metrics, from_files.metrics)
    assert not from_files.findings


def test_a_resample_equals_repeating_scenes(example):
    results, root = example
    frames = [
        OccupancyFrame(
            path.parent.name, np.load(results / f"{path.parent.name}.npz")["semantics"]
        )._replace(truth=np.load(path)["semantics"], origins_m=ORIGIN, scene=scene)
        for path, scene in zip(root.glob("gts/*/*/*"), "aabc")
    ]
    run = score_occupancy(frames, mask="none")
    drawn = by_scene(run.items(), run.config()).figures(np.array([[1, 2, 0]]))
    again = score_occupancy([*frames[:3], frames[2]._replace(sample="again")], mask="none")
    np.testing.assert_equal({key: value[0] for key, value in drawn.items()}, again.metrics)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda grid: grid.swapaxes(0, 1),
        lambda grid: grid[:, ::-1],
        lambda grid: np.rot90(grid),
        lambda grid: grid[:, :, ::-1],
        lambda grid: grid.T.ravel(),
    ],
)
def test_a_turned_grid_is_named_with_a_fix_that_works(own, spoil):
    results, root, file = own
    right = np.load(file)["semantics"]
    np.savez(file, pred=spoil(right))
    (finding,) = score_occupancy(results, root, rays=False).findings
    assert (finding.check, finding.file) == ("grid-axes", str(file))
    expression = finding.fix.removeprefix("Save ").partition(": the axes")[0]
    assert np.array_equal(eval(expression, {"labels": spoil(right)}), right)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pred": street().T}, "transposed"),
        ({"pred": street()[1:]}, r"shape \(199, 200, 16\)"),
        ({"pred": street(road=18)}, r"label at \[0, 0, 2\] is 18"),
        ({"pred": street().astype(np.int16) + 256}, "is 273"),
        ({"pred": -street().astype(np.int8)}, "is -17"),
        ({"pred": street().astype(np.float32)}, "float32"),
        ({"logits": street()}, "but has logits"),
    ],
)
def test_a_bad_grid_is_named_with_its_file(own, arrays, message):
    results, root, file = own
    np.savez(file, **arrays)
    with pytest.raises(InputError, match=f"{file.name}.*{message}"):
        score_occupancy(results, root, rays=False, protocol="occ3d")


def test_a_missing_frame_is_named_or_counted(own):
    results, root, file = own
    file.unlink()
    with pytest.raises(InputError, match=f"{results}.*{file.stem}"):
        score_occupancy(results, root, rays=False)
    run = score_occupancy(results, root, rays=False, missing="skip")
    assert (run.coverage["samples"], run.coverage["samples_missing"]) == (3, 1)


def test_the_wrong_truth_is_refused(example):
    results, root = example
    with pytest.raises(InputError, match="no openocc_v2/<scene>"):
        score_occupancy(results, root, protocol="openocc")
    frame = OccupancyFrame("a", street(), truth=street(16, 10))
    with pytest.raises(InputError, match="no voxel has the label 17"):
        score_occupancy([frame], protocol="occ3d", mask="none", rays=False)


def test_bad_ray_files_are_refused(example, tmp_path):
    results, root = example
    path = tmp_path / "rays.gz"
    one = {"pcd_cls": np.zeros(300, np.int8), "pcd_dist": np.ones(300), "pcd_flow": np.ones(600)}
    whole = gzip.compress(pickle.dumps({"results": {file.stem: one for file in results.iterdir()}}))
    for content, message in [
        (whole, "Keep every ray"),
        (whole[:-20], "not a whole pickle"),
        (gzip.compress(pickle.dumps({"results": print})), "names 'builtins.print'"),
        (gzip.compress(pickle.dumps([])), "no results"),
        (b"PK", "no gzipped pickle"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"rays.gz.*{message}"):
            score_occupancy(path, root, truth=root / "gts")


def test_the_command_states_its_mask_and_writes_a_report(example, tmp_path):
    results, root = example
    command = ["score", "occupancy", results, "--data", root, "--mask", "lidar", "--out", tmp_path]
    assert "mIoU counts voxels in the lidar mask" in invoked(*command)
    assert json.loads((tmp_path / "summary.json").read_text())["config"]["mask"] == "lidar"
    assert "Worst frames" in (tmp_path / "report.html").read_text()
