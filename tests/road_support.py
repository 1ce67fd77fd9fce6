"""Small maps and drives, drawn by hand."""

import numpy as np

from roadtest.base.arrays import starts_of
from roadtest.formats.tracks.classes import kinds_of
from roadtest.geometry.shapes import Shapes
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, Lines, Links, RoadMap


def road(lanes, links=(), edges=(), **more):
    """Only centre lines, as Waymo's maps have."""
    count, edges = len(lanes), [np.array(edge, float) for edge in edges]
    return RoadMap(
        "drawn",
        [str(row) for row in range(count)],
        np.full(count, Layer.LANE, np.uint8),
        Shapes.empty(count),
        Shapes.of_chains([np.array(lane, float) for lane in lanes]),
        lines=Lines(
            [str(100 + row) for row in range(len(edges))],
            np.full(len(edges), Layer.ROAD_EDGE, np.uint8),
            Shapes.of_chains(edges),
        ),
        successors=Links.of_pairs(count, *np.array(links, np.int64).reshape(-1, 2).T),
        **more,
    )


def junction(without=()):
    """Two lanes east at y = 0 and 3, cut at x = 50 and 70, and one north at x = 60.

    Rows 0 and 1 come in, 2 and 3 cross, 4 and 5 go out; 6, 7 and 8 go north; 9 turns left.
    """
    cuts = [(0, 50), (50, 70), (70, 120)]
    lanes = [[(a, y), (b, y)] for a, b in cuts for y in (0, 3)]
    lanes += [[(60, a), (60, b)] for a, b in [(-50, -10), (-10, 13), (13, 60)]]
    lanes.append([(50 + 10 * np.sin(at), 13 - 10 * np.cos(at)) for at in np.linspace(0, np.pi / 2)])
    links = [(0, 2), (1, 3), (2, 4), (3, 5), (6, 7), (7, 8), (1, 9), (9, 8)]
    lanes = [[] if row in without else lane for row, lane in enumerate(lanes)]
    kerbs = [[(0, -4), (50, -4)], [(50, 4.5), (0, 4.5)]]
    links = [pair for pair in links if not set(pair) & set(without)]
    return road([np.reshape(lane, (-1, 2)) for lane in lanes], links, kerbs)


def path(*corners, count=200):
    """(count, 3) poses evenly along straight lines."""
    corners = np.array(corners, float)
    station = np.append(0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T)))
    x, y = (np.interp(np.linspace(0, station[-1], count), station, axis) for axis in corners.T)
    return np.column_stack([x, y, np.arctan2(np.gradient(y), np.gradient(x))])


def logged(road_map, poses, rate_hz=10, labels=None, **more):
    """A track of 4 by 2 m for each array of poses, all from frame 0."""
    labels, lengths = labels or ["car"] * len(poses), [len(pose) for pose in poses]
    pose = np.concatenate(poses)
    return Recording(
        name="log",
        ids=[f"t{track}" for track in range(len(poses))],
        labels=labels,
        kind=kinds_of(labels),
        size_lwh_m=np.tile([4.0, 2.0, 1.5], (len(poses), 1)),
        track_start=starts_of(lengths),
        frame_us=np.rint(np.arange(max(lengths)) * 1e6 / rate_hz).astype(np.int64),
        frame=np.concatenate([np.arange(length) for length in lengths]),
        position_m=pose[:, :2].copy(),
        yaw_rad=pose[:, 2].copy(),
        velocity_mps=np.concatenate([np.gradient(one[:, :2], axis=0) * rate_hz for one in poses]),
        road_map=road_map,
        **more,
    )
