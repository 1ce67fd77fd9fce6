"""Waymo's `Scenario` message."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from roadtest.base.arrays import I64, starts_of
from roadtest.base.errors import InputError
from roadtest.formats.tracks.dense import Dense, focus_of, lights_by_lane, microseconds
from roadtest.formats.tracks.road_graph import MEANINGS, MPH, Feature, map_of
from roadtest.formats.tracks.waymo import LABELS
from roadtest.formats.tracks.waymo_messages import MESSAGE, table
from roadtest.model.lights import Lights
from roadtest.model.recording import Recording
from roadtest.model.road_map import RoadMap

# The codes of each sort of feature in the road graph, in the order of its own types.
_CODES = {
    "lane": range(4),
    "line": range(5, 14),
    "edge": range(14, 17),
    "stop_sign": [17],
    "crosswalk": [18],
    "speed_bump": [19],
    "driveway": [20],
}


def decode(where: str, content: bytes) -> Recording:
    scenario = MESSAGE["Scenario"].FromString(content)
    name, tracks = scenario.id.decode(errors="replace"), list(scenario.tracks)
    time_us = microseconds(where, np.array(scenario.time_s[:]))
    encoded = [track.states[:] for track in tracks]
    if any(len(some) != len(time_us) for some in encoded) or len(scenario.signals) > len(time_us):
        raise InputError(f"{where}: its states do not match its timestamps in number. Correct it.")
    states = table("State", list(chain(*encoded))).reshape(len(tracks), len(time_us), 10)
    ids = [str(track.id) for track in tracks]
    to_predict = [(one.track, one.difficulty) for one in scenario.to_predict]
    road_map = map_of(where, name, _features(scenario.features))
    dense = Dense(
        ids,
        [LABELS.get(track.type, "unset") for track in tracks],
        time_us,
        states[..., 9] > 0,
        states[..., :9],
        scenario.ego if scenario.HasField("ego") else None,
        focus_of(ids, scenario.current, to_predict, [str(one) for one in scenario.of_interest]),
    )
    return dense.recording(where, name, road_map, _lights(scenario.signals, time_us, road_map))


def _features(messages: Sequence[Any]) -> list[Feature]:
    known = [
        (str(message.id), field.name, body)
        for message in messages
        for field, body in message.ListFields()
        if field.name in _CODES
    ]
    encoded = [body.points[:] for _, _, body in known]
    points_m, start = table("Point", list(chain(*encoded))), starts_of([len(e) for e in encoded])
    features = []
    for (name, sort, body), first, end in zip(known, start.tolist(), start[1:].tolist()):
        codes, own = _CODES[sort], getattr(body, "type", 0)
        more: dict[str, Any] = {}
        if sort == "lane":
            more = {
                "speed_limit_mps": body.speed_limit_mph * MPH or np.nan,
                "entries": [str(lane) for lane in body.entries],
                "exits": [str(lane) for lane in body.exits],
                "left": [str(lane.id) for lane in body.left],
                "right": [str(lane.id) for lane in body.right],
            }
        elif sort == "stop_sign":
            more = {"exits": [str(lane) for lane in body.lanes]}
        layer, style = MEANINGS[codes[own if 0 <= own < len(codes) else 0]]
        features.append(Feature(name, layer, style, points_m[first:end], **more))
    return features


def _lights(steps: Sequence[Any], time_us: I64, road_map: RoadMap | None) -> Lights | None:
    seen = [(step, signal) for step, signals in enumerate(steps) for signal in signals.lanes]
    rows = np.array([(step, one.lane, one.state) for step, one in seen], np.int64).reshape(-1, 3)
    stops = [one.stop for _, one in seen]
    stop_m = table("Point", stops)
    stop_m[np.flatnonzero([not stop for stop in stops])] = np.nan
    return lights_by_lane(rows[:, 0], rows[:, 1], rows[:, 2], stop_m, time_us, road_map)
