"""Scenarios made by hand, and protocol buffers read and written without protobuf."""

import struct

import numpy as np
import shapely

from roadtest.formats.tracks.dense import Dense, focus_of, lights_of
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.formats.tracks.road_graph import MEANINGS, Feature, map_of
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer


def varint(value):
    value, found = value % 2**64, b""
    while value > 127:
        value, found = value >> 7, found + bytes([value & 127 | 128])
    return found + bytes([value])


def field(number, value):
    """An int, a double, a float32 or bytes."""
    if isinstance(value, np.float32):
        return varint(number << 3 | 5) + value.tobytes()
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def waymo_scenario(*more):
    def point(x, y):
        return field(1, x) + field(2, y)

    sizes = field(5, np.float32(4)) + field(6, np.float32(2)) + field(7, np.float32(1.5))
    motion = field(8, np.float32(0.5)) + field(9, np.float32(3)) + field(10, np.float32(-1))
    whole = field(2, 1.0) + field(3, 2.0) + field(4, 3.0) + sizes + motion + field(11, 1)
    shuffled = field(11, 1) + motion + sizes + field(4, 3.0) + field(3, 2.0) + field(2, 7.0)
    states = field(3, whole) + field(3, b"") + field(3, shuffled)
    light = field(1, 4) + field(2, 6) + field(3, point(1.0, 2.0))
    lane = field(1, 25.0) + field(2, 1) + field(8, point(0.0, 0.0)) + field(8, point(9.0, 0.0))
    return b"".join(
        [
            field(1, struct.pack("<2d", 0.0, 0.1)) + field(1, 0.2),
            field(2, field(1, 5) + field(2, 2) + field(3, b"") * 3),
            field(2, field(1, 9) + field(2, 3) + states),
            field(4, 9) + field(5, b"abc") + field(6, 1) + field(10, 2),
            field(7, b"") + field(7, field(1, light)),
            field(8, field(1, 4) + field(3, lane + field(10, bytes([6, 77])))),
            field(8, field(1, 6) + field(3, lane + field(9, 4))),
            field(8, field(1, 8) + field(4, field(1, 6) + field(2, point(0.0, 2.0)) * 2)),
            field(11, field(1, 1) + field(2, 2)),
            *more,
        ]
    )


def _read_varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        size, at = _read_varint(data, at)
        yield tag >> 3, data[at : at + size]
        at += size


def arrays_of(example, prefix=""):
    """Those of a tf.Example whose names begin so."""
    found = {}
    for _, entry in _fields(dict(_fields(example))[1]):
        name, feature = (value for _, value in _fields(entry))
        if name.decode().startswith(prefix):
            ((kind, values),) = _fields(feature)
            pieces = [piece for _, piece in _fields(values)]
            found[name.decode()] = (
                pieces if kind == 1 else _numbers(b"".join(pieces), floats=kind == 2)
            )
    return found


def _numbers(packed, floats):
    if floats:
        return np.frombuffer(packed, "<f4")
    values, at = [], 0
    while at < len(packed):
        value, at = _read_varint(packed, at)
        values.append(value)
    return np.array(values, np.uint64).astype(np.int64)


def line(name, code, *points, **more):
    return Feature(name, *MEANINGS[code], np.array([(*at, 0.0) for at in points]), **more)


FORK = [  # Lane 1 leads straight on to lane 2 and left to lane 3.
    line("1", 2, (0, 0), (20, 0), exits=["2", "3"], speed_limit_mps=10.0),
    line("2", 2, (20, 0), (60, 0), entries=["1"]),
    line("3", 2, (20, 0), (20, 40), entries=["1"]),
    line("4", 15, (0, -2), (60, -2)),
    line("5", 15, (18, 40), (18, 2), (0, 2)),
    line("6", 15, (60, 2), (22, 2), (22, 40)),
    line("7", 18, (30, -2), (33, -2), (33, 2), (30, 2)),
    line("8", 17, (19, -3), exits=["1"]),
]


def fork(others=(), *, steps=91, current=10, name="fork", features=FORK, lights=("2",)):
    """The last track, the ego, drives east from (5, 0) at 4 m/s. Others are (label, x, y)."""
    count, time_us = len(others) + 1, np.arange(steps) * 100_000
    states = np.zeros((count, steps, 9))
    states[..., 3:6] = 4.0, 2.0, 1.5
    for row, (_, x, y) in enumerate(others):
        states[row, :, :2] = x, y
    states[-1, :, 0], states[-1, :, 7] = 5 + 0.4 * np.arange(steps), 4.0
    ids, road_map = [*(f"o{row}" for row in range(count - 1)), "ego"], map_of("", name, features)
    state = np.full((steps, len(lights)), Light.GO, np.uint8)
    state[:5], state[5:20] = Light.UNSEEN, Light.STOP
    stop_m = np.array([(20.0, row, 0.0) for row in range(len(lights))])
    signals = lights_of(lights, [[lane] for lane in lights], stop_m, time_us, state, road_map)
    labels, valid = [*(label for label, *_ in others), "vehicle"], np.ones((count, steps), bool)
    focus = focus_of(ids, current, [(0, 2)], ["ego"])
    dense = Dense(ids, labels, time_us, valid, states, count - 1, focus)
    return dense.recording("", name, road_map, signals)


def read_all(path):
    return list(open_recordings(path))


def share_off_road(road_map):
    """Of the points of car lanes' centre lines, those right of their nearest edge."""
    lanes = np.flatnonzero(np.isin(road_map.layer, [Layer.LANE, Layer.CONNECTOR]))
    points_m = road_map.center_lines.take(lanes).points_m
    edges = road_map.lines.shapes.take(np.flatnonzero(road_map.lines.layer == Layer.ROAD_EDGE))
    chains = [edges.chains(row)[0] for row in range(len(edges))]
    ends_m = np.concatenate([np.stack([chain[:-1], chain[1:]], axis=1) for chain in chains])
    ends_m = ends_m[(ends_m[:, 0] != ends_m[:, 1]).any(axis=1)]
    first_m, last_m = ends_m[
        shapely.STRtree(shapely.linestrings(ends_m)).nearest(shapely.points(points_m))
    ].transpose(1, 0, 2)
    (x, y), (along_x, along_y) = (points_m - first_m).T, (last_m - first_m).T
    return np.mean(along_x * y - along_y * x < 0)
