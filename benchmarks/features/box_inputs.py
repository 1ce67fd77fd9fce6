"""nuScenes-format tables and result files: a few generated scenes, repeated under new tokens."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import roadtest
from features.copies import copied, token_of_copy, write_copied_tables, write_joined
from features.feature import Amount, Size
from roadtest.formats.coco_scoring import read_truth
from roadtest.formats.nuscenes.results import meta_of, read_results, write_results
from roadtest.model.boxes import Boxes
from roadtest.model.taxonomy import LT3D
from roadtest.synth.boxes_2d import add_cameras, write_boxes_2d_example
from roadtest.synth.long_tail.camera import camera_boxes
from roadtest.synth.nuscenes import CATEGORIES, tables_of, token_of, write_tables
from roadtest.synth.perception import Sightings, detect, observe
from roadtest.synth.town import make_town

_LT3D_CATEGORIES = {name: category for category, name in LT3D.categories.items()}


def write_detections(folder: Path, size: Size, seed: int) -> Amount:
    """The usual size is that of nuScenes val."""
    count, copies = {"small": (2, 1), "usual": (15, 10), "tenfold": (15, 100)}[size]
    return write_scenes(folder, count, copies, seed)


def write_scenes(folder: Path, count: int, copies: int, seed: int) -> Amount:
    random, scenes = np.random.default_rng(seed), thinned_scenes(seed, count)
    repeat_tables(folder, scenes, CATEGORIES, copies)
    found = [detections_of(seen, random) for seen in scenes.values()]
    return repeat_results(folder, "detection", found, copies)


def write_long_tail(folder: Path, size: Size, seed: int) -> Amount:
    """A lidar's, a camera's and a tracker's results. The tenfold size is that of nuScenes val."""
    count, copies = {"small": (1, 1), "usual": (5, 3), "tenfold": (5, 30)}[size]
    random = np.random.default_rng(seed)
    scenes = {name: _with_rare(seen, random) for name, seen in thinned_scenes(seed, count).items()}
    repeat_tables(folder, scenes, _LT3D_CATEGORIES, copies)
    repeat_results(folder, "camera", [camera_boxes(s, random) for s in scenes.values()], copies)
    repeat_results(folder, "tracking", [tracks_of(s, random) for s in scenes.values()], copies)
    _write_image_boxes(folder, seed, copies)
    found = [detections_of(seen, random) for seen in scenes.values()]
    return repeat_results(folder, "lt3d", found, copies)


def collected(folder: Path, name: str) -> roadtest.Detections:
    """What a result file holds, without parsing its copies."""
    task = "tracking" if name == "tracking" else "detection"
    boxes = read_results(folder / "once" / f"{name}.json", task=task).boxes
    found = roadtest.Detections("global", classes=boxes.classes, attributes=boxes.attributes)
    names = "center_m size_lwh_m rotation_wxyz velocity_mps score label attribute"
    columns = {column: getattr(boxes, column) for column in names.split()}
    for copy in range(int((folder / "once" / "copies").read_text())):
        samples = np.array([token_of_copy(token, copy) for token in boxes.samples])
        found.add(
            samples[boxes.sample], track_id=boxes.track if boxes.track_ids else None, **columns
        )
    return found


def thinned_scenes(seed: int, count: int) -> dict[str, Sightings]:
    """With every second object, which leaves about as many as nuScenes has."""

    def thinned(seen: Sightings) -> Sightings:
        rows = np.flatnonzero(seen.track % 2)
        columns = {"track": seen.track[rows], "distance_m": seen.distance_m[rows]}
        return replace(seen, boxes=seen.boxes.subset(rows), **columns)

    return {each.name: thinned(observe(each)) for each in make_town(seed, count).recordings}


def _with_rare(seen: Sightings, random: np.random.Generator) -> Sightings:
    """LT3D's classes: a third of the objects become a sibling."""
    names = tuple("adult" if name == "pedestrian" else name for name in seen.boxes.classes)
    boxes = replace(seen.boxes, classes=names).recoded(LT3D.classes, seen.boxes.attributes)
    label = boxes.label.copy()
    for track in np.unique(seen.track)[::3]:
        own = seen.track == track
        label[own] = random.choice(np.flatnonzero(LT3D.lca[label[own][0]] == 1))
    return replace(seen, boxes=replace(boxes, label=label))


def detections_of(seen: Sightings, random: np.random.Generator) -> Boxes:
    """200 to 300 to a sample, most of them weak."""
    guesses = (detect(seen, random) for _ in range(7))
    return Boxes.concatenate(replace(b, score=b.score / 3**at) for at, b in enumerate(guesses))


def tracks_of(seen: Sightings, random: np.random.Generator) -> Boxes:
    found, classes = detect(seen, random, tracks=True), roadtest.TrackingProtocol().classes
    names = tuple("pedestrian" if name == "adult" else name for name in found.classes)
    tracked = np.array([name in classes for name in names])[found.label]
    return replace(found, classes=names).subset(np.flatnonzero(tracked))


def repeat_tables(
    folder: Path, scenes: dict[str, Sightings], categories: dict[str, str], copies: int
) -> None:
    tables = tables_of("town", scenes, categories)
    add_cameras(tables)
    write_tables(folder / "once", tables, {})
    (folder / "once" / "copies").write_text(str(copies))
    write_copied_tables(folder, tables, copies)


def repeat_results(folder: Path, name: str, parts: list[Boxes], copies: int) -> Amount:
    boxes, once = Boxes.concatenate(parts), folder / "once" / f"{name}.json"
    write_results(once, replace(boxes, samples=tuple(map(token_of, boxes.samples))), meta_of())
    head, key, body = once.read_bytes().partition(b'"results":{')
    write_joined(folder / once.name, head + key, copied(body[:-2], copies), b"}}")
    count = len(boxes) * copies  # Not samples: a small input's are fuller than the others'.
    return Amount(count, f"{len(boxes.samples) * copies:,} samples, {count:,} detections")


def _write_image_boxes(folder: Path, seed: int, copies: int) -> None:
    roadtest.derive_boxes_2d(folder / "once", folder / "projected")
    path = folder / "projected" / "coco.json"
    truth, results = read_truth(path), write_boxes_2d_example(path, path.parent, seed)
    tokens = {image.id: image.token for image in truth.images}
    found = [{**r, "image_id": tokens[r["image_id"]]} for r in json.loads(results.read_text())]
    names = [{"id": c.id, "name": CATEGORIES[c.name]} for c in truth.categories]
    head = b'{"categories":%b,"annotations":[' % json.dumps(names).encode()
    body = json.dumps(found).encode()[1:-1]
    write_joined(folder / "images.json", head, copied(body, copies), b"]}")
