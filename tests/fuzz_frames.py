"""What is scored or derived frame by frame, for `fuzzing.py`."""

import gzip
import pickle
import shutil
from pathlib import Path

import numpy as np
from fuzz_readers import ONE, copies, first, pickled, reader, small_town, tables
from support import CASES, load, unpack

import roadtest
from roadtest.formats.ray_submission import open_rays
from roadtest.selftest.tasks import INPUTS
from roadtest.synth.boxes_2d import write_camera_example
from roadtest.synth.nuscenes import write_detection_example
from roadtest.synth.occupancy import write_occupancy_example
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


@reader
def occupancy(folder):
    root, _ = write_detection_example(small_town(), folder)
    results, scene = write_occupancy_example(small_town(), folder)
    files = first(results, "*.npz") + first(root, "labels.npz")
    return files, lambda path, out: roadtest.score_occupancy(results, root, split=scene, **ONE)


@reader
def rays(folder):
    arrays = np.ones(99, np.int8), np.ones(99, np.float16), np.ones((99, 2), np.float16)
    content = {"results": {"a": dict(zip(("pcd_cls", "pcd_dist", "pcd_flow"), arrays))}}
    path = folder / "rays.gz"
    path.write_bytes(gzip.compress(pickle.dumps(content)))

    def call(path, out):
        with open_rays(path) as file:
            file.rays("a", 99, 16)

    return [path], call


@reader
def vector_map(folder):
    case = CASES / "vector-map/edge-cases"
    files = copies(folder, case / "results_maptr.json", INPUTS / "lines.json")
    files.append(pickled(load(files[1]), folder / "lines.pkl"))
    truth = INPUTS / "lines-truth.json"
    return files, lambda path, out: roadtest.score_vector_map(path, truth=truth, **ONE)


@reader
def vector_map_truth(folder):
    case = CASES / "vector-map/edge-cases"
    results, *files = copies(folder, INPUTS / "lines.json", *sorted(case.glob("gt_[cm]*")))
    return files, lambda path, out: roadtest.score_vector_map(results, truth=path, **ONE)


@reader
def bev_map(folder):
    files = [folder / "results.npz", folder / "truth.npz"]
    masks = np.random.default_rng(0).random((2, 6, 8, 8), np.float32)
    np.savez(files[0], a=masks[0], b=masks[1])
    np.savez(files[1], a=masks[0] > 0.5, b=masks[1] > 0.5)
    return files, lambda path, out: roadtest.score_bev_map(files[0], truth=files[1], **ONE)


@reader
def open_loop(folder):
    root = unpack(INPUTS, folder, "cuts") / "open-loop"
    plans = load(root / "plans.json")
    arrays = {token: np.array(plan) for token, plan in plans.get("results", plans).items()}
    np.savez(root / "plans.npz", **arrays)
    records = [{"token": token, "planning_traj": plan} for token, plan in arrays.items()]
    files = [root / "plans.json", root / "plans.npz", pickled(records, root / "plans.pkl")]
    return files, lambda path, out: roadtest.score_open_loop(path, root, **ONE)


def _scan_files(root):
    return tables(root) + first(root, "*_lidarseg.bin", "*.pcd.bin") * 2


@reader
def derive_panoptic(folder):
    root, _ = _scans(folder)
    return _scan_files(root), lambda path, out: roadtest.derive_panoptic(root, out, **ONE)


@reader
def derive_occupancy(folder):
    root, _ = _scans(folder)
    return _scan_files(root), lambda path, out: roadtest.derive_occupancy(root, out, **ONE)


@reader
def derive_basemap(folder):
    root, _ = _scans(folder)
    return _scan_files(root), lambda path, out: roadtest.derive_basemap(root, out, **ONE)


@reader
def derive_boxes_2d(folder):
    root = write_camera_example(small_town(), folder)
    return tables(root), lambda path, out: roadtest.derive_boxes_2d(root, out, **ONE)
