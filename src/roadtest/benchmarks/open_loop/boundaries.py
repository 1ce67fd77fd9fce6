"""The road's edges as BEV-Planner draws them."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
import shapely

from roadtest.base.arrays import F64, Array
from roadtest.base.cache import file_stamp
from roadtest.base.errors import InputError, some_of
from roadtest.benchmarks.keyframes import Keyframes
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.map_expansion import Expansion, find_map
from roadtest.maps.elements import ROAD, road_boundaries
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import Patch
from roadtest.model.finding import Finding

_LENGTH_M, _WIDTH_M, _POINTS = 102.4, 50.0, 20


def open_roads(frames: Keyframes) -> tuple[list[Path] | None, list[Finding]]:
    """The map of each scene. None unless all have one, since a rate over some would mislead."""
    store = frames.store
    first = frames.rows[np.unique(frames.scene, return_index=True)[1]]
    logs = linked(store, "scene", "log_token", linked(store, "sample", "scene_token", first))
    places = store.texts("log", "location", logs)
    try:
        paths = {place: find_map(store.root, place) for place in sorted(set(places))}
    except InputError as error:
        return None, [_absent(str(error))]
    layers = {place: _index(path).road_map.layer for place, path in paths.items()}
    if bare := [place for place, layer in layers.items() if not np.isin(layer, ROAD).any()]:
        fix = f"The map of {some_of(bare)} has no lanes. Unpack the whole map expansion."
        return None, [_absent(fix)]
    return [paths[place] for place in places], []


def _index(path: Path) -> MapIndex:
    return _opened(path, repr(file_stamp(path)))


@functools.lru_cache(4)  # nuScenes' maps, in each process.
def _opened(path: Path, stamp: str) -> MapIndex:
    return MapIndex(Expansion(path).road_map)


def _absent(fix: str) -> Finding:
    return Finding("no-road-boundaries", "note", "The road-boundary rate is absent.", fix)


def boundary_lines(road: Path, global_from_ego: F64) -> list[Array]:
    """For each of (F, 3, 4) poses, (L, 20, 2) points in its frame, however long a line is."""
    if not len(global_from_ego):
        return []
    poses = global_from_ego.astype(np.float32).astype(float)
    # In float32 and by way of degrees, as upstream: where a ring starts can turn on the last bit.
    yaw_rad = np.arctan2(poses[:, 1, 0], poses[:, 0, 0]) / np.pi * 180 * np.pi / 180
    places = zip(poses[:, :2, 3].tolist(), yaw_rad.tolist())
    patches = [Patch(x, y, yaw, _LENGTH_M, _WIDTH_M) for (x, y), yaw in places]
    index = _index(road)
    groups = [road_boundaries(index, patch) for patch in patches]
    lines = np.concatenate(groups)[:, None]
    points = shapely.line_interpolate_point(lines, np.linspace(0, 1, _POINTS), normalized=True)
    points_m = shapely.get_coordinates(points).reshape(-1, _POINTS, 2)
    return np.split(points_m, np.cumsum([len(group) for group in groups])[:-1])
