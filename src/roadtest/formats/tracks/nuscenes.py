"""The scenes of nuScenes, Lyft and T4 tables as recordings."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I64
from roadtest.base.cache import file_stamp
from roadtest.base.errors import InputError
from roadtest.formats.nuscenes.annotations import lidar_poses, linked, read_annotations
from roadtest.formats.nuscenes.inventory import format_of
from roadtest.formats.nuscenes.map_expansion import Expansion
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.logged import Ego, Seen, logged_recording
from roadtest.formats.tracks.part import Part, distinct_names
from roadtest.geometry.poses import Poses
from roadtest.model.recording import Recording
from roadtest.model.road_map import RoadMap

_ZOE = Ego("ego", "vehicle.ego", (4.084, 1.73, 1.562), (1.385, 0, 0.781))  # Posed by its rear axle.
_UNKNOWN_CAR = Ego("ego", "vehicle.ego", (0, 0, 0), (0, 0, 0))
_NONE = np.empty(0, np.int64)
_NOTHING = Seen(_NONE, (), _NONE, (), _NONE, Poses.identity(0), np.empty((0, 3)), str)


def scenes_of(store: Store) -> list[Part]:
    """A part for each scene that has samples."""
    scene = store.column("sample", "scene_token")
    rows = np.unique(scene[scene >= 0])
    if not len(rows):
        raise InputError(f"{store.path('sample')} has no sample of any scene. Unpack it again.")
    names = [Path(name.replace("/", "_") or "scene") for name in store.texts("scene", "name", rows)]
    format = format_of(store)
    return [
        Part("nuscenes", format, name, (store.path("sample_annotation"),), {"scene": row})
        for name, row in zip(distinct_names(names), rows.tolist())
    ]


def read(part: Part) -> Iterator[Recording]:
    yield read_scene(Store(part.files[0].parent), part)


def read_scene(store: Store, part: Part, *, annotated: bool = True) -> Recording:
    """Unless `annotated`, it has only the ego, and is quick to read."""
    scene = part.options["scene"]
    samples = np.flatnonzero(store.column("sample", "scene_token") == scene)
    time_us = np.round(store.column("sample", "timestamp")[samples]).astype(np.int64)
    frame_us, order = np.unique(time_us, return_index=True)
    if len(order) < len(samples):
        raise InputError(f"{store.path('sample')}: samples of {part.name} share a timestamp.")
    seen = _seen(store, part, samples[order]) if annotated else _NOTHING
    ego = _ZOE if part.format == "nuScenes" else _UNKNOWN_CAR
    poses, _ = lidar_poses(store, samples[order])
    recording = logged_recording(part.name, frame_us, seen, ego, poses, store.path("ego_pose"))
    log = linked(store, "scene", "log_token", np.array([scene]))
    place = store.texts("log", "location", log)[0]
    return replace(recording, place=place or None, road_map=_road_map(store.root, place))


def _seen(store: Store, part: Part, samples: I64) -> Seen:
    annotations = read_annotations(store, samples, tracks=True)
    boxes = annotations.boxes
    return Seen(
        np.asarray(boxes.track, np.int64),
        list(map(str, boxes.track_ids)),
        boxes.label.astype(np.int64),
        boxes.classes,
        np.repeat(np.arange(len(samples)), np.diff(boxes.sample_start)),
        Poses(boxes.center_m, boxes.rotation_wxyz),
        boxes.size_lwh_m,
        lambda row: f"{part.files[0]}, record {annotations.tokens[row].decode()}",
    )


def _road_map(root: Path, place: str) -> RoadMap | None:
    if (path := root / "maps" / "expansion" / f"{place}.json").is_file():
        return _expansion(path, file_stamp(path))
    if (path := root / "map" / "lanelet2_map.osm").is_file():
        return read_lanelet2(path).road_map
    return None


@functools.lru_cache(4)
def _expansion(path: Path, stamp: object) -> RoadMap:
    return Expansion(path).road_map
