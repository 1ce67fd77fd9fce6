"""Frames of a log, half a second apart, as an episode of ten steps a second."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Array, Mask
from roadtest.base.errors import InputError, some_of
from roadtest.formats.navsim.log_file import Log
from roadtest.formats.navsim.metric_cache import history_times
from roadtest.model.episode import Episode, KeyFrame
from roadtest.model.lights import Light
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import HEADING, PACIFICA, STATE_FIELDS

PAST_FRAMES, STRIDE = 3, 5


def episode_at(
    log: Log,
    frame: int,
    ahead: int,
    road_map: RoadMap,
    key_frames: Callable[[], Sequence[KeyFrame]] | None = None,
    *,
    hold_glimpses: bool = True,
) -> Episode:
    """From `frame` to `ahead` frames on, by NAVSIM's rules, which take the future to be even.

    With `hold_glimpses`, an object that is in only one of those frames stands there throughout.
    """
    first, end, now_us = frame - PAST_FRAMES, frame + ahead + 1, log.time_us[frame]
    past_us = history_times(log.time_us[first : frame + 1])
    # Each step's place among the frames, of which now is 0.
    past = np.interp(
        past_us - now_us, log.time_us[first : frame + 1] - now_us, range(-PAST_FRAMES, 1)
    )
    future = np.arange(ahead * STRIDE + 1) / STRIDE
    at, now = np.append(past, future), len(past)

    logged = log.ego[first:end].copy()
    logged[:, HEADING] = np.unwrap(logged[:, HEADING])
    ego_at = at[at <= len(logged) - 1 - PAST_FRAMES]
    ego = np.zeros((len(ego_at), STATE_FIELDS))
    for field, values in enumerate(logged.T):
        ego[:, field] = np.interp(ego_at, np.arange(len(logged)) - PAST_FRAMES, values)
    ego[:, HEADING] += log.ego[frame, HEADING] - ego[now, HEADING]
    ego[now, : logged.shape[1]] = log.ego[frame]

    rows = np.arange(log.box_start[first], log.box_start[end])
    row_frame = log.box_start.searchsorted(rows, "right") - 1 - frame
    sighting, column, glimpsed = _tracks(log, rows, row_frame, hold_glimpses)
    table = np.full((end - first, len(sighting), 5), np.nan)
    table[row_frame + PAST_FRAMES, column] = log.box[rows, :5]
    motion = np.concatenate(
        [
            _between(table[: PAST_FRAMES + 1], past + PAST_FRAMES),
            _between(table[PAST_FRAMES:], future),
        ]
    )
    motion[now:, glimpsed] = log.box[sighting[glimpsed], :5]

    lit_lanes, lights = lights_between(log, first, end, road_map)
    blocks = _rows_by_id(road_map)[1]
    route = log.route[log.route_start[frame] : log.route_start[frame + 1]].tolist()
    if unknown := [name for name in route if name not in blocks]:
        raise InputError(
            f"Scene {log.tokens[frame]} of {log.name}: its route has {some_of(unknown)}, which "
            f"the map {road_map.name} lacks. Are these the maps of that dataset?"
        )
    return Episode(
        token=log.tokens[frame],
        log=log.name,
        vehicle=PACIFICA,
        time_us=np.append(past_us, now_us + STEP_US * np.arange(len(future))),
        now=now,
        steps=len(future),
        ego=ego,
        ids=log.track_ids[log.track[sighting]].tolist(),
        kind=log.kind[sighting],
        size_lw_m=log.box[sighting, 5:],
        pose=np.ascontiguousarray(motion[..., :3]),
        velocity_mps=np.ascontiguousarray(motion[..., 3:]),
        lit_lanes=lit_lanes,
        lights=lights[np.floor(at).astype(np.int64) + PAST_FRAMES].copy(),
        road_map=road_map,
        route=np.array([blocks[name] for name in route], np.int64),
        seen_now=column[row_frame == 0],
        key_frames=key_frames,
    )


def lights_between(log: Log, first: int, end: int, road_map: RoadMap) -> tuple[I64, U8]:
    """The S connectors of the map that are lit in some of those F frames, and (F, S) states."""
    listed = np.arange(log.light_start[first], log.light_start[end])
    lit, light = np.unique(log.light[listed], return_inverse=True)
    lights = np.full((end - first, len(lit)), Light.UNSEEN, np.uint8)
    light_frame = log.light_start.searchsorted(listed, "right") - 1 - first
    for red, state in [(False, Light.GO), (True, Light.STOP)]:  # Listed twice, it is red.
        chosen = log.red[listed] == red
        lights[light_frame[chosen], light[chosen]] = state
    connectors = _rows_by_id(road_map)[0]
    lit_lanes = np.array([connectors.get(name, -1) for name in lit.tolist()], np.int64)
    return lit_lanes[lit_lanes >= 0], lights[:, lit_lanes >= 0]


def _tracks(log: Log, rows: I64, frame: I64, hold_glimpses: bool) -> tuple[I64, I64, Mask]:
    """Each track's first box from now on, each row's track, and which tracks are held.

    Tracks are in the order of NAVSIM's cache: by when they appear, then by kind.
    """
    order = np.argsort(frame < 0, kind="stable")
    _, first, track = np.unique(log.track[rows[order]], return_index=True, return_inverse=True)
    sighting, appears = rows[order[first]], frame[order[first]]
    glimpsed = (np.bincount(track, frame[order] >= 0) == 1) & hold_glimpses
    keys: list[Array] = [first, log.kind[sighting], np.where(glimpsed, 0, appears), appears < 0]
    ranked = np.lexsort(keys)
    column = np.empty(len(rows), np.int64)
    column[order] = np.argsort(ranked)[track]
    return sighting[ranked], column, glimpsed[ranked]


def _between(table: F64, at: F64) -> F64:
    """(F, A, 5) states at fractions of frames: linear over gaps, NaN outside a track's life."""
    seen, frames = ~np.isnan(table[..., 0]), np.arange(len(table))[:, None]
    before = np.maximum.accumulate(np.where(seen, frames, -1))[np.floor(at).astype(np.int64)]
    after = np.minimum.accumulate(np.where(seen, frames, len(table))[::-1])[::-1]
    after = after[np.ceil(at).astype(np.int64)]
    rows = np.vstack([table.reshape(-1, 5), np.full((table.shape[1], 5), np.nan)])
    track = np.arange(table.shape[1])
    start: Array = rows.take(before * len(track) + track, axis=0)  # -1 reaches the NaN too.
    change = rows.take(after * len(track) + track, axis=0) - start
    change[..., HEADING] -= 2 * np.pi * np.rint(change[..., HEADING] / (2 * np.pi))
    share = (at[:, None] - before) / np.maximum(after - before, 1)
    start += change * share[..., None]
    return start


@functools.lru_cache(maxsize=8)
def _rows_by_id(road_map: RoadMap) -> tuple[dict[str, int], dict[str, int]]:
    """Of connectors, and of blocks. An id is a road's before it is a road connector's."""

    def rows(layer: Layer) -> dict[str, int]:
        return {road_map.ids[row]: row for row in np.flatnonzero(road_map.layer == layer).tolist()}

    return rows(Layer.CONNECTOR), rows(Layer.ROAD_CONNECTOR) | rows(Layer.ROAD)
