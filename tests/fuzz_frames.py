"""What is scored or derived frame by frame, for `fuzzing.py`."""

import gzip
import io
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
from fuzz_readers import ONE, copies, first, pickled, reader, small_town, tables
from support import CASES, dump, load

import roadtest
from roadtest.formats.occupancy import write_grids
from roadtest.metrics.occupancy.fans import RAYS
from roadtest.selftest.tasks import INPUTS
from roadtest.synth.boxes_2d import write_camera_example
from roadtest.synth.nuscenes import write_detection_example
from roadtest.synth.occupancy import write_occupancy_example
from roadtest.synth.open_loop import write_open_loop_example
from roadtest.synth.point_labels import write_point_example


def _scans(folder):
    return write_point_example(small_town(), folder, every=32)


@reader
def lidarseg(folder):
    root, results = _scans(folder)
    files = first(results, "*.bin", "submission.json")
    files += first(root, "*_lidarseg.bin", "lidarseg.json", "category.json")
    return files, lambda path, out: roadtest.score_lidarseg(results, root, **ONE)


@reader
def panoptic(folder):
    (root, results), truth = _scans(folder), folder / "truth"
    roadtest.derive_panoptic(root, truth, **ONE)
    files = first(results, "*.npz") + first(truth, "*.npz", "panoptic.json")
    return files, lambda path, out: roadtest.score_panoptic(results, root, truth=truth, **ONE)


@reader
def point_zips(folder):
    (root, results), truth = _scans(folder), folder / "truth"
    roadtest.derive_panoptic(root, truth, **ONE)
    packed = Path(shutil.make_archive(folder / "results", "zip", results))
    return [packed], lambda path, out: (
        roadtest.score_lidarseg(packed, root, **ONE),
        roadtest.score_panoptic(packed, root, truth=truth, **ONE),
    )


def _grids(folder):
    root, _ = write_detection_example(small_town(), folder)
    return root, write_occupancy_example(small_town(), folder)[0]


@reader
def occupancy(folder):
    root, results = _grids(folder)
    files = first(results, "*.npz") + first(root, "labels.npz")
    files += first(root, "ego_pose.json", "calibrated_sensor.json", "sample.json", "scene.json")
    return files, lambda path, out: roadtest.score_occupancy(results, root, **ONE)


def _one_frame_with_flow(folder):
    root, results = _grids(folder)
    (truth,) = first(root, "labels.npz")
    sample, labels = truth.parent.name, np.load(truth)["semantics"].clip(max=16)
    files = [results / f"{sample}.npz", truth]
    for path in files:
        write_grids(path, semantics=labels, flow=np.ones((*labels.shape, 2), np.float16))
    options = {"protocol": "openocc", "split": [sample], **ONE}
    return files, lambda results, truth: roadtest.score_occupancy(
        results, root, truth=truth, **options
    )


@reader
def occupancy_flow(folder):
    files, score = _one_frame_with_flow(folder)
    return files, lambda path, out: score(files[0].parent, files[1].parents[2])


@reader
def rays(folder):
    (grid, _), score = _one_frame_with_flow(folder)
    ones, files = np.ones(2 * RAYS, np.float16), [folder / "rays.gz", folder / "truth.gz"]
    arrays = {"pcd_cls": ones.astype(np.int8), "pcd_dist": ones, "pcd_flow": np.c_[ones, ones]}
    for path in files:
        path.write_bytes(gzip.compress(pickle.dumps({"results": {grid.stem: arrays}})))
    return files, lambda path, out: score(*files)


@reader
def vector_map(folder):
    case = CASES / "vector-map/edge-cases"
    files = copies(folder, case / "results_maptr.json", INPUTS / "lines.json")
    listed, keyed = (load(path)["results"] for path in files)
    vad = {"map_results": {frame["sample_token"]: frame for frame in listed}}
    for frame in keyed.values():
        frame.update(
            vectors=list(map(np.array, frame["vectors"])), scores=np.array(frame["scores"])
        )
    files += [pickled({"results": keyed}, folder / "lines.pkl"), pickled(vad, folder / "vad.pkl")]
    files.append(Path(shutil.make_archive(folder / "packed", "zip", folder, files[0].name)))
    truth = INPUTS / "lines-truth.json"
    return files, lambda path, out: roadtest.score_vector_map(path, truth=truth, **ONE)


@reader
def vector_map_truth(folder):
    case = CASES / "vector-map/edge-cases"
    results, *files = copies(folder, INPUTS / "lines.json", *sorted(case.glob("gt_[cm]*")))
    cached = {token: {0: [], 1: [np.eye(2)]} for token in load(results)["results"]}
    files.append(pickled(cached, folder / "tmp_gts.pkl"))
    return files, lambda path, out: roadtest.score_vector_map(results, truth=path, **ONE)


@reader
def bev_map(folder):
    files = [folder / name for name in ("results.npz", "truth.npz", "each/a.npy", "each/b.npz")]
    masks = np.random.default_rng(0).random((2, 6, 8, 8), np.float32)
    np.savez(files[0], a=masks[0], b=masks[1])
    np.savez(files[1], a=masks[0] > 0.5, b=masks[1] > 0.5)
    files[2].parent.mkdir()
    np.save(files[2], masks[0])
    np.savez(files[3], masks[1])
    return files, lambda path, out: roadtest.score_bev_map(
        path.parent if path in files[2:] else files[0], truth=files[1], **ONE
    )


@reader
def truth_from_tables(folder):
    """The three tasks that cut a map at the poses of the tables."""
    root, _ = write_detection_example(small_town(4), folder)
    plans = write_open_loop_example(small_town(4), folder)
    sample = roadtest.open(root).texts("sample", "token")[0]
    lines = {sample: {"vectors": [np.eye(2)], "scores": [1], "labels": [0]}}
    options = {"split": [sample], **ONE}

    def call(path, out):
        for protocol in ("maptr", "streammapnet"):
            roadtest.score_vector_map(lines, root, protocol=protocol, **options)
        roadtest.score_bev_map({sample: np.ones((6, 200, 200))}, root, **options)
        return roadtest.score_open_loop(plans, root, **options)

    poses = first(root, "ego_pose.json", "calibrated_sensor.json", "sample_annotation.json")
    return tables(root) + 2 * poses, call


@reader
def open_loop(folder):
    root, _ = write_detection_example(small_town(4), folder)
    files = [write_open_loop_example(small_town(4), folder), folder / "plans.npz"]
    plans = {token: np.array(plan, np.float32) for token, plan in load(files[0]).items()}
    np.savez(files[1], **plans)
    command, poses = np.eye(3)[:1], load(root / "v1.0-town/ego_pose.json")
    steps = {
        token: np.stack([np.diff(plan, axis=0, prepend=0)] * 3) for token, plan in plans.items()
    }
    trajs = {f"town-0000-{at}": [pose["translation"][:2]] * 7 for at, pose in enumerate(poses)}
    layouts = {
        "uniad": [
            {"token": token, "planning_traj": plan, "planning_traj_gt": plan}
            for token, plan in plans.items()
        ],
        "vad": {
            "meta": {"use_camera": True},
            "plan_results": {token: [own, command] for token, own in steps.items()},
        },
        "vad-loop": [
            {"pts_bbox": {"ego_fut_preds": own, "ego_fut_cmd": command}} for own in steps.values()
        ],
        "sparsedrive": [{"img_bbox": {"final_planning": plan}} for plan in plans.values()],
        "bev-planner-loop": [
            {"pred_ego_traj": {"index_w_scene": key, "ego_trajs_in_global": np.array(own)}}
            for key, own in trajs.items()
        ],
    }
    files += [pickled(content, folder / f"{name}.pkl") for name, content in layouts.items()]
    files += [_torch_saved(content, folder / f"{name}.pt") for name, content in layouts.items()]
    files.append(dump({"meta": {"use_camera": True}, "trajs": trajs}, folder / "bev-planner.json"))
    return files, lambda path, out: roadtest.score_open_loop(path, root, **ONE)


class _Storage:
    def __init__(self, values):
        self.values = values


class _TorchPickler(pickle.Pickler):
    """Arrays become tensors as in `torch.save`, which the oldest environment lacks."""

    def __init__(self, file):
        super().__init__(file, 2)
        self.storages = []

    def persistent_id(self, value):
        if not isinstance(value, _Storage):
            return None
        self.storages.append(value.values.tobytes())
        return "storage", float, str(len(self.storages) - 1), "cpu", value.values.size

    def reducer_override(self, value):
        if not isinstance(value, np.ndarray):
            return NotImplemented
        value = value.astype("<f4", order="C")
        return slice, (_Storage(value), 0, value.shape, tuple(s // 4 for s in value.strides))


def _torch_saved(content, path):
    pickler = _TorchPickler(index := io.BytesIO())
    pickler.dump(content)
    text = index.getvalue().replace(b"__builtin__\nfloat", b"torch\nFloatStorage")
    with zipfile.ZipFile(path, "w") as archive:
        rebuilding = text.replace(b"__builtin__\nslice", b"torch._utils\n_rebuild_tensor_v2")
        archive.writestr("saved/data.pkl", rebuilding)
        for key, storage in enumerate(pickler.storages):
            archive.writestr(f"saved/data/{key}", storage)
    return path


def _scan_files(root):
    return tables(root) + first(root, "*_lidarseg.bin", "*.pcd.bin") * 2


@reader
def derive_panoptic(folder):
    root, _ = _scans(folder)
    return _scan_files(root), lambda path, out: roadtest.derive_panoptic(root, out, **ONE)


@reader
def derive_occupancy(folder):
    root, _ = _scans(folder)
    with_cameras = tables(write_camera_example(small_town(), folder))
    copies(root / "v1.0-town", *(path for path in with_cameras if "sensor" in path.name))
    copies(root / "v1.0-town", *(path for path in with_cameras if "sample_data" in path.name))
    return _scan_files(root), lambda path, out: roadtest.derive_occupancy(root, out, **ONE)


@reader
def derive_basemap(folder):
    root, _ = _scans(folder)
    return _scan_files(root), lambda path, out: roadtest.derive_basemap(root, out, **ONE)


@reader
def derive_boxes_2d(folder):
    root = write_camera_example(small_town(), folder)
    return tables(root), lambda path, out: roadtest.derive_boxes_2d(root, out, **ONE)
