"""Scoring labels, grids, map lines and plans frame by frame, and deriving labels.

Peers: `devkit`, a Python with nuscenes-devkit 1.2.0; `sparseocc` and `maptr`, checkouts of those
projects; `maptr-python`, a Python with SciPy and shapely 1.8.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import roadtest
from features import keyframe_inputs as inputs
from features.feature import Amount, Call, Feature, Size
from features.keyframe_inputs import by_token, sized

Writer = Callable[[Path, Size, int], Amount]
Official = Callable[[Path, Mapping[str, str]], Sequence[object]]

_SCRIPTS = Path(__file__).parents[1]


def _devkit(task: str) -> Official:
    return lambda folder, peers: [peers["devkit"], _SCRIPTS / "devkit_frames.py", task, folder]


def _research(project: str, python: str) -> Official:
    script = _SCRIPTS / "research_frames.py"
    return lambda folder, peers: [peers[python], script, project, peers[project], folder]


def _scoring(
    name: str,
    write: Writer,
    metric: str,
    arrays: Callable[[Path], Any] | None = None,
    *,
    flags: Sequence[str] = (),
    options: Mapping[str, Any] = {},
    own_truth: bool = False,
    **facts: Any,
) -> Feature:
    """`name` begins with the task. `arrays` reads the results into memory."""
    task = name.split(",")[0]

    def results(folder: Path) -> Path:
        return next(folder.glob("results*"))

    def command(folder: Path) -> list[object]:
        truth = ["--truth", folder / "truth.json"] * own_truth
        return ["score", task, results(folder), "--data", folder / "data", *truth, *flags]

    def prepare(read: Callable[[Path], Any], folder: Path) -> Call:
        score, given = getattr(roadtest, f"score_{task.replace('-', '_')}"), read(results(folder))
        truth = {"truth": folder / "truth.json"} if own_truth else {}
        return lambda: score(given, folder / "data", **truth, **options).metrics[metric]

    reads = {"files": Path, "arrays": arrays} if arrays else {"files": Path}
    calls = {how: functools.partial(prepare, read) for how, read in reads.items()}
    return Feature(name, write, command, calls, metric, **facts)


def _deriving(kind: str, write: Writer, official: Official | None = None) -> Feature:
    def command(folder: Path) -> list[object]:
        return ["derive", kind, folder / "data", "--out", folder / "out"]

    def prepare(folder: Path) -> Call:
        derive = getattr(roadtest, f"derive_{kind.replace('-', '_')}")

        def call() -> None:
            derive(folder / "data", folder / "out")

        return call

    return Feature(f"derive {kind}", write, command, {"files": prepare}, official=official)


def _classes(results: Path) -> Any:
    return by_token(results / "lidarseg/town", lambda path: np.fromfile(path, np.uint8))


def _instances(results: Path) -> Any:
    return by_token(results / "panoptic/town", lambda path: np.load(path)["data"])


def _voxels(results: Path) -> Any:
    """With the truth, which the official time from arrays does not read either."""
    truths = {path.parent.name: path for path in results.parent.glob("data/gts/*/*/labels.npz")}

    def read(path: Path) -> tuple[Any, ...]:
        truth = np.load(truths[path.stem])
        return np.load(path)["semantics"], None, truth["semantics"], None, truth["mask_camera"]

    return [(token, *grids) for token, grids in by_token(results, read)]


def _lines(results: Path) -> Any:
    import msgspec

    frames = msgspec.json.decode(results.read_bytes(), type=dict[str, list[msgspec.Raw]])
    return [_frame_of(json.loads(bytes(frame))) for frame in frames["results"]]


def _frame_of(frame: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    keys = {"vectors": "pts", "scores": "confidence_level", "labels": "type"}
    columns = {name: np.array([line[keys[name]] for line in frame["vectors"]]) for name in keys}
    return frame["sample_token"], columns


def _plans(results: Path) -> Any:
    return {token: np.array(plan) for token, plan in json.loads(results.read_text()).items()}


_MAP_LINES = sized(inputs.write_map_lines, 25)


# Stored times are the research code's own, on one core of another machine. Its ray caster needs a
# GPU and was compiled for a CPU; its maps had 15 MB; and its frames 56 boxes.
FEATURES = [
    _scoring(
        "lidarseg",
        sized(inputs.write_lidarseg, 150, 2),
        "miou",
        _classes,
        official=_devkit("lidarseg"),
    ),
    _scoring(
        "panoptic",
        sized(inputs.write_panoptic, 20),
        "pat",
        _instances,
        official=_devkit("panoptic"),
        tolerance=1e-7,
    ),
    _scoring(
        "occupancy, voxel mIoU",
        sized(inputs.write_grids, 20),
        "mIoU_present",
        _voxels,
        flags=["--no-rays"],
        options={"rays": False},
        official=_research("sparseocc", "devkit"),
        stored_s=0.0095,
    ),
    _scoring("occupancy, RayIoU", sized(inputs.write_grids, 3), "RayIoU", _voxels, stored_s=0.4),
    _scoring(
        "occupancy, with flow",
        sized(functools.partial(inputs.write_grids, flow=True), 2),
        "OccScore",
        stored_s=0.46,
    ),
    _scoring(
        "vector-map",
        _MAP_LINES,
        "mean_ap",
        _lines,
        options={"protocol": "maptr"},
        own_truth=True,
        official=_research("maptr", "maptr-python"),
        stored_s=0.32,
        tolerance=1e-6,
    ),
    _scoring("vector-map, cutting the truth", _MAP_LINES, "mean_ap", stored_s=0.32 + 0.131),
    _scoring(
        "bev-map",
        sized(inputs.write_map_grids, 5),
        "mean_iou",
        functools.partial(by_token, read=np.load),
        stored_s=0.017 + 0.107,
    ),
    _scoring("open-loop", sized(inputs.write_plans, 4), "vad/l2_avg", _plans, stored_s=0.376),
    _deriving("panoptic", sized(inputs.write_scans, 20, 3), _devkit("derive")),
    _deriving("boxes-2d", sized(inputs.write_cameras, 25), _devkit("boxes-2d")),
    _deriving("basemap", sized(inputs.write_scans, 5)),
    _deriving("occupancy", sized(inputs.write_scans, 1)),
]
