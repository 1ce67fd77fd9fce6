"""Writing Waymo's `tf.Example`, with the route paths that V-Max reads."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Array, Mask, group_of_rows, starts_of
from roadtest.formats.tracks import dense
from roadtest.formats.tracks.export_map import Graph, code_of
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.road_graph import NO_POINTS
from roadtest.formats.tracks.waymo import LABELS
from roadtest.formats.tracks.waymo_example import PERIODS, SOURCE_IDS, STATE_FIELDS
from roadtest.formats.tracks.waymo_messages import MESSAGE
from roadtest.formats.tracks.waymo_paths import Lanes, route_paths
from roadtest.model.lights import Light
from roadtest.model.road_map import LANE_LAYERS, Style

MOST_TRACKS, MOST_LIGHTS, MOST_POINTS = 128, 16, 30_000
_MOST_SPACING_M = 1.05
_EDGE_CODES = (Style.BOUNDARY, Style.MEDIAN)
_EDGE_MARGIN_M = 25.0  # Edges go on that much farther, or the last lanes would seem off the road.
_SHARP_COSINE = 0.5
_MOST_FREE_LIGHTS = 10_000  # Those without a lane take the first free numbers.
_FIRST_POINTLIKE_CODE = 17  # Signs and polygons keep their corners alone.
_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class _Samples:
    """A map as P points."""

    id: I64
    code: I64
    points_m: F64  # (P, 3)
    direction: F64  # (P, 3)
    lanes: Lanes
    features_left_out: int
    points_thinned: int

    @functools.cached_property
    def encoded(self) -> bytes:
        return self.encode(slice(None), self.id)

    def encode(self, rows: I64 | slice, ids: I64) -> bytes:
        arrays = {
            "xyz": _padded(self.points_m[rows], MOST_POINTS),
            "dir": _padded(self.direction[rows], MOST_POINTS),
            "id": _padded(ids, MOST_POINTS),
            "type": _padded(self.code[rows], MOST_POINTS),
            "valid": np.arange(MOST_POINTS) < len(ids),
        }
        return b"".join(_entry(f"roadgraph_samples/{key}", one) for key, one in arrays.items())


def encode_example(scene: Scene) -> bytes:
    scene = scene.in_91_steps().nearest_tracks(MOST_TRACKS)
    samples = _samples(scene.graph)
    paths = route_paths(samples.lanes, scene.drive)
    scene.losses["map-layer"] += samples.features_left_out
    scene.losses["thinned-point"] += samples.points_thinned
    scene.losses["lane-detail"] += scene.graph.detailed_lanes
    scene.losses["no-route"] += not paths["valid"].any()
    arrays: list[tuple[str, Array | list[str]]] = [
        *_tracks(scene),
        *_lights(scene),
        *((f"path_samples/{key}", values) for key, values in paths.items()),
        ("scenario/id", [scene.name]),
        (SOURCE_IDS, [*scene.ids, *[""] * (MOST_TRACKS - len(scene.ids))]),
    ]
    entries = [_entry(name, values) for name, values in arrays]
    return _wrapped(b"".join([*entries, _road_graph(scene, samples)]))


def _wrapped(content: bytes) -> bytes:
    """As field 1 of a message."""
    return bytes(MESSAGE["Packed"](value=content).SerializeToString())


def _entry(name: str, values: Array | list[str]) -> bytes:
    entry = MESSAGE["Entry"](name=name.encode())
    if isinstance(values, list):
        entry.values.texts.value.extend(text.encode() for text in values)
    elif values.dtype.kind == "f":
        entry.values.floats.MergeFromString(_wrapped(values.astype("<f4").tobytes()))
    elif values.dtype.kind == "b":  # As bytes, 0 and 1 are their own varints.
        entry.values.integers.MergeFromString(_wrapped(values.tobytes()))
    else:
        entry.values.integers.value.extend(values.ravel().tolist())
    return _wrapped(entry.SerializeToString())


def _padded(values: Array, count: int) -> Array:
    padded = np.full((count, *values.shape[1:]), 0 if values.dtype == bool else -1, values.dtype)
    padded[: len(values)] = values
    return padded


def _tracks(scene: Scene) -> Iterator[tuple[str, Array]]:
    def marked(tracks: I64) -> Mask:
        return np.isin(np.arange(MOST_TRACKS), tracks)

    codes, levels = np.minimum(scene.kind + 1, 4), np.zeros(MOST_TRACKS, np.int64)
    levels[scene.focus.to_predict] = scene.focus.difficulty
    scene.count_classes([LABELS[code] for code in codes.tolist()])
    yield "state/id", _padded(np.array(scene.track_numbers(_EXACT_IN_FLOAT32), float), MOST_TRACKS)
    yield "state/type", _padded(codes.astype(float), MOST_TRACKS)
    yield "state/is_sdc", marked(np.array([scene.ego]))
    yield "state/tracks_to_predict", marked(scene.focus.to_predict)
    yield "state/objects_of_interest", marked(scene.focus.of_interest)
    yield "state/difficulty_level", levels
    columns: dict[str, Array] = dict(zip(STATE_FIELDS, np.moveaxis(scene.states, -1, 0)))
    x, y = columns["velocity_x"], columns["velocity_y"]
    columns.update(speed=np.hypot(x, y), vel_yaw=np.arctan2(y, x), timestamp_micros=scene.time_us)
    columns = {field: np.where(scene.valid, values, -1) for field, values in columns.items()}
    for field, values in {**columns, "valid": scene.valid}.items():
        padded = _padded(values, MOST_TRACKS)
        for period, steps in PERIODS.items():
            yield f"state/{period}/{field}", padded[:, steps]


def _lights(scene: Scene) -> Iterator[tuple[str, Array]]:
    """At each step, the nearest lights that are seen then."""
    signals = scene.placed_signals()
    signals.sort(key=lambda one: np.linalg.norm(scene.drive[:, :2] - one.stop_m[:2], axis=1).min())
    state = np.array([one.state for one in signals], np.int64).reshape(-1, dense.STEPS).T
    seen = state != Light.UNSEEN
    place = np.cumsum(seen, axis=1) - 1
    scene.losses["light"] += int((seen & (place >= MOST_LIGHTS)).any(axis=0).sum())
    step, light = np.nonzero(seen & (place < MOST_LIGHTS))
    stop_m = np.array([one.stop_m for one in signals]).reshape(-1, 3)[light]
    columns = {
        **dict(zip("xyz", stop_m.T)),
        "id": np.array([int(one.lane) for one in signals], np.int64)[light],
        "state": state[step, light],
        "valid": seen[step, light],
    }
    for field, values in columns.items():
        table = _padded(values[:0], dense.STEPS * MOST_LIGHTS).reshape(dense.STEPS, MOST_LIGHTS)
        table[step, place[step, light]] = values
        for period, steps in PERIODS.items():
            yield f"traffic_light_state/{period}/{field}", table[steps]
    for period, steps in PERIODS.items():
        yield f"traffic_light_state/{period}/timestamp_micros", scene.time_us[steps]


def _road_graph(scene: Scene, samples: _Samples) -> bytes:
    if len(samples.id) <= MOST_POINTS:
        return samples.encoded
    scene.losses["map-point"] += len(samples.id) - MOST_POINTS
    x, y = samples.points_m[:, :2].T
    square = np.min([(x - at[0]) ** 2 + (y - at[1]) ** 2 for at in scene.drive[::10]], axis=0)
    rank_m = np.sqrt(square) - _EDGE_MARGIN_M * np.isin(samples.code, _EDGE_CODES)
    start = np.flatnonzero(np.diff(samples.id, prepend=-1))
    whole_m = np.repeat(np.minimum.reduceat(rank_m, start), np.diff(start, append=len(rank_m)))
    rank_m = np.where(samples.code >= _FIRST_POINTLIKE_CODE, whole_m, rank_m)
    rows = np.sort(np.argsort(rank_m, kind="stable")[:MOST_POINTS])
    # A line that comes back gets another id, or the gap in it would be read as a straight piece.
    ids, begins = samples.id[rows], np.diff(samples.id[rows], prepend=-1) != 0
    resumes = ~begins & (np.diff(rows, prepend=0) > 1)
    new_ids = np.where(
        resumes, scene.graph.free_number + _MOST_FREE_LIGHTS + np.cumsum(resumes), ids
    )
    return samples.encode(rows, new_ids[begins | resumes][np.cumsum(begins | resumes) - 1])


@functools.lru_cache(maxsize=1)
def _samples(graph: Graph) -> _Samples:
    """Long segments are divided evenly, so that a point is never far from the next."""
    coded = [(one, own) for one in graph.features if (own := code_of(one)) is not None]
    code = np.array([own for _, own in coded], np.int64)
    start = starts_of([len(one.points_m) for one, _ in coded])
    points_m = np.concatenate([NO_POINTS, *(one.points_m for one, _ in coded)])
    feature, first, last = group_of_rows(start), start[:-1], start[1:] - 1
    step_m = np.roll(points_m, -1, axis=0) - points_m
    pointlike = code >= _FIRST_POINTLIKE_CODE
    last_step_m = points_m[last] - points_m[np.maximum(last - 1, first)]
    step_m[last] = np.where(pointlike[:, None], points_m[first] - points_m[last], last_step_m)
    length_m = np.linalg.norm(step_m, axis=1)
    pieces = np.clip(np.ceil(length_m / _MOST_SPACING_M), 1, 1000).astype(np.int64)
    pieces[last], pieces[pointlike[feature]] = 1, 1
    piece_start = starts_of(pieces)
    row = group_of_rows(piece_start)
    share = (np.arange(len(row)) - piece_start[row]) / pieces[row]
    sampled_m = points_m[row] + step_m[row] * share[:, None]
    direction = (step_m / np.maximum(length_m, 1e-12)[:, None])[row]
    kept = _thinned(sampled_m, feature[row], ~pointlike)
    owner, sampled_m, direction = feature[row[kept]], sampled_m[kept], direction[kept]
    _round_corners(direction, owner, np.isin(code, _EDGE_CODES))
    start = np.searchsorted(kept, piece_start[start])
    ends = zip(coded, start.tolist(), start[1:].tolist())
    lanes = [(one, slice(begin, end)) for (one, _), begin, end in ends if one.layer in LANE_LAYERS]
    return _Samples(
        np.array([int(one.id) for one, _ in coded], np.int64)[owner],
        code[owner],
        sampled_m,
        direction,
        Lanes(
            sampled_m,
            direction,
            {one.id: rows for one, rows in lanes},
            {one.id: one.exits for one, _ in lanes},
        ),
        len(graph.features) - len(coded),
        len(row) - len(kept),
    )


def _round_corners(direction: F64, feature: I32, is_edge: Mask) -> None:
    """Consumers find the road's side by the nearest point's direction, wrongly at corners."""
    sharp = (direction[1:] * direction[:-1]).sum(axis=1) < _SHARP_COSINE
    corners = np.flatnonzero(sharp & (np.diff(feature) == 0) & is_edge[feature[1:]]) + 1
    between = direction[corners - 1] + direction[corners]
    direction[corners] = between / np.maximum(np.linalg.norm(between, axis=1), 1e-12)[:, None]


def _thinned(points_m: F64, feature: I32, is_line: Mask) -> I64:
    """The points to keep. Of too many, every other goes that leaves no wide gap."""
    kept = np.arange(len(points_m))
    while len(kept) > MOST_POINTS:
        before, after = kept[:-2:2], kept[2::2]
        close = np.linalg.norm(points_m[after] - points_m[before], axis=1) <= _MOST_SPACING_M
        spare = close & (feature[before] == feature[after]) & is_line[feature[before]]
        if not spare.any():
            break
        kept = np.delete(kept, 2 * np.flatnonzero(spare) + 1)
    return kept
