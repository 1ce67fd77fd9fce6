"""Inputs of the frame-by-frame tasks: one generated scene, repeated under new tokens.

Each writer takes the number of copies, and leaves the dataset in `data`. A frame's files are
hard links, so they are read from memory.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

import roadtest
from features.copies import copied, scene_of_copy, token_of_copy, write_copied_tables
from features.feature import Amount, Size

_SCENE = "town-0000"
_LINES = 50  # Predictions a frame, as MapTR gives.


def sized(
    write: Callable[[Path, int, int], int], usual: int, small: int = 1
) -> Callable[[Path, Size, int], Amount]:
    def writer(folder: Path, size: Size, seed: int) -> Amount:
        copies = {"small": small, "usual": usual, "tenfold": 10 * usual}[size]
        frames = copies * write(folder, copies, seed)
        return Amount(frames, f"{frames:,} frames")

    return writer


def by_token(folder: Path, read: Callable[[Path], Any]) -> list[tuple[str, Any]]:
    """A folder's files as arrays, which the copies of a frame share."""
    paths = {path.name[:32]: path for path in sorted(folder.iterdir())}
    firsts = {token: read(paths[token]) for token in paths if token == token_of_copy(token, 0)}
    return [(token, firsts[token_of_copy(token, 0)]) for token in paths]


def write_lidarseg(folder: Path, copies: int, seed: int) -> int:
    root, results = _scans(folder, seed, 20)
    _link(root / "lidarseg", folder / "data/lidarseg", copies)
    _link(results / "lidarseg", folder / "results/lidarseg", copies)
    return len(_repeat(root, folder, copies, boxes=False))


def write_panoptic(folder: Path, copies: int, seed: int) -> int:
    root, results = _scans(folder, seed, 20)
    roadtest.derive_panoptic(root, folder / "derived")
    shutil.copytree(folder / "derived", root, dirs_exist_ok=True)
    for kind in ("lidarseg", "panoptic"):
        _link(root / kind, folder / "data" / kind, copies)
    _link(results, folder / "results", copies, "panoptic/*/*")
    shutil.copytree(results / "town", folder / "results/town")
    return len(_repeat(root, folder, copies, boxes=False))


def write_scans(folder: Path, copies: int, seed: int) -> int:
    root, _ = _scans(folder, seed, 4)
    _link(root / "lidarseg", folder / "data/lidarseg", copies)
    (folder / "data/samples").symlink_to(root / "samples")
    return len(_repeat(root, folder, copies))


def write_cameras(folder: Path, copies: int, seed: int) -> int:
    from roadtest.synth.boxes_2d import write_camera_example

    return len(_repeat(write_camera_example(_town(seed, 4), folder), folder, copies))


def write_grids(folder: Path, copies: int, seed: int, *, flow: bool = False) -> int:
    """With speckle and a ragged mask, so that the files are about as large as real ones."""
    from roadtest.formats.occupancy import write_grids
    from roadtest.model.voxels import OCC3D_CLASSES, OPENOCC_CLASSES, SHAPE
    from roadtest.synth.occupancy import town_grids

    (town, root), random = _town_tables(folder, seed, 10), np.random.default_rng(seed)
    renumber = np.array([(*OPENOCC_CLASSES, "others").index(name) % 17 for name in OCC3D_CLASSES])
    speed = np.where(np.arange(17)[:, None] < 8, random.normal(0, 3, (17, 2)), 0).astype("f4")
    mask = np.zeros(SHAPE, np.uint8)  # 44,000 voxels, like the camera mask of Occ3D's example.
    seen = random.random((*SHAPE[:2], 1)) < 0.34
    mask[:, :, 2:10] = seen & (random.random((*SHAPE[:2], 8)) < 0.4)
    for sample, truth, guess in town_grids(town, 0, random):
        for grid in (truth, guess):
            grid.flat[random.integers(0, grid.size, 1500)] = 16
        wanted, found = {"semantics": truth, "mask_camera": mask}, {"semantics": guess}
        if flow:
            truth, guess = (renumber.astype(np.uint8)[grid] for grid in (truth, guess))
            wanted = {"semantics": truth, "flow": speed[truth]}
            found = {"semantics": guess, "flow": 0.9 * speed[guess]}
        write_grids(root / "grids" / town.recordings[0].name / sample / "labels.npz", **wanted)
        write_grids(folder / "guesses" / f"{sample}.npz", **found)
    _link(root / "grids", folder / "data" / ("openocc_v2" if flow else "gts"), copies)
    _link(folder / "guesses", folder / "results", copies)
    return len(_repeat(root, folder, copies, boxes=False))


def write_map_lines(folder: Path, copies: int, seed: int) -> int:
    """Results and truth in MapTR's layouts."""
    from roadtest.benchmarks.map_frames import Dataset
    from roadtest.maps.elements import cut_elements
    from roadtest.synth.map_results import guesses

    root, random = _town_tables(folder, seed, 4)[1], np.random.default_rng(seed)
    samples = _repeat(root, folder, copies, boxes=False)
    places = Dataset(root, None, None).places(samples, "lidar", (30, 60))
    cuts = [cut_elements([place]) for place in places]
    wanted = [
        [
            {"pts": cut.lines.chains(row)[0].tolist(), "type": label}
            for row, label in enumerate(cut.label.tolist())
        ]
        for cut in cuts
    ]
    found = [guesses(cut, _LINES, random) for cut in cuts]
    for name, key, lines in [("results", "results", found), ("truth", "GTs", wanted)]:
        frames = [
            {"sample_token": token, "vectors": own}
            for token, own in _copied(dict(zip(samples, lines)), copies)
        ]
        (folder / f"{name}.json").write_bytes(msgspec.json.encode({key: frames}))
    return len(samples)


def write_map_grids(folder: Path, copies: int, seed: int) -> int:
    from roadtest.synth.map_results import write_bev_map_example

    root = _town_tables(folder, seed, 10)[1]
    (folder / "guesses").mkdir()
    for token, grid in np.load(write_bev_map_example(root, folder, seed)).items():
        np.save(folder / "guesses" / token, grid.astype(np.float32))
    _link(folder / "guesses", folder / "results", copies)
    return len(_repeat(root, folder, copies, boxes=False))


def write_plans(folder: Path, copies: int, seed: int) -> int:
    from roadtest.synth.open_loop import write_open_loop_example

    town, root = _town_tables(folder, seed, 20)
    plans = json.loads(write_open_loop_example(town, folder, seed).read_text())
    (folder / "results.json").write_text(json.dumps(dict(_copied(plans, copies))))
    return len(_repeat(root, folder, copies))


def _town(seed: int, seconds: int) -> Any:
    from roadtest.synth.town import make_town

    return make_town(seed, 1, seconds)


def _town_tables(folder: Path, seed: int, seconds: int) -> tuple[Any, Path]:
    from roadtest.synth.nuscenes import write_detection_example

    town = _town(seed, seconds)
    root = write_detection_example(town, folder)[0]
    shutil.copytree(root / "maps", folder / "data/maps")
    return town, root


def _scans(folder: Path, seed: int, seconds: int) -> tuple[Path, Path]:
    """Of 34,688 points, with the categories in the order that the devkit needs."""
    from roadtest.report.colors import CATEGORY_RGB
    from roadtest.synth.point_labels import write_point_example

    town = _town(seed, seconds)
    return write_point_example(town, folder, seed, every=1, categories=list(CATEGORY_RGB))


def _copied(frames: dict[str, Any], copies: int) -> Iterator[tuple[str, Any]]:
    return ((token_of_copy(token, n), frames[token]) for n in range(copies) for token in frames)


def _link(old: Path, new: Path, copies: int, pattern: str = "**/*.???") -> None:
    for path in (path for path in old.glob(pattern) if path.is_file()):
        for copy, name in enumerate(copied(bytes(path.relative_to(old)), copies)):
            place = f"{new}/" + name.decode().replace(_SCENE, scene_of_copy(_SCENE, copy))
            if not copy or path.name == "labels.npz":
                Path(place).parent.mkdir(parents=True, exist_ok=True)
            os.link(path, place)


def _repeat(root: Path, folder: Path, copies: int, *, boxes: bool = True) -> list[str]:
    """Write the tables with the scene `copies` times. Returns the samples of the original."""
    tables = {path.stem: json.loads(path.read_text()) for path in root.glob("v1.0*/*.json")}
    del tables["splits"]
    tables |= {} if boxes else {"instance": [], "sample_annotation": []}
    write_copied_tables(folder / "data", tables, copies)
    return [record["token"] for record in tables["sample"]]
