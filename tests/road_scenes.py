"""Episodes on a small road, where results can be worked out by hand."""

from dataclasses import replace

import numpy as np
import shapely

from roadtest.geometry.shapes import Shapes
from roadtest.model.episode import Episode
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer, Links, RoadMap
from roadtest.model.scenario import STATE_FIELDS, VEHICLE, VX, Vehicle

CAR = Vehicle(length_m=4.0, width_m=2.0, wheel_base_m=2.5, center_m=1.0)
TIME_S = np.arange(121) / 10
APPROACH, STRAIGHT, RIGHT, EXIT, SIDE_ROAD, ONCOMING, BESIDE = range(7)
_TURN = np.linspace(0, np.pi / 2, 33)
LINES = [
    [(-100, 0), (100, 0)],
    [(100, 0), (120, 0)],
    np.column_stack([100 + 10 * np.sin(_TURN), 10 * np.cos(_TURN) - 10]),
    [(120, 0), (199.5, 0), (200, 0)],
    [(110, -10), (110, -199.5), (110, -200)],
    [(200, 3), (-100, 3)],  # It overlaps the lanes that run the other way by a metre.
    [(-100, -4), (90, -4)],
]


def junction(limit_mps=10.0, **changes):
    """Lanes 4 m wide along x, and a turn to the right at x = 100. Each lane is its own block."""
    lines = [np.array(line, np.float64) for line in LINES]
    strips = [shapely.LineString(line).buffer(2, cap_style="flat") for line in lines]
    layer = np.full(len(lines), Layer.LANE, np.uint8)
    layer[[STRAIGHT, RIGHT]] = Layer.CONNECTOR
    road_map = RoadMap(
        name="junction",
        ids=[str(row) for row in range(len(lines))],
        layer=layer,
        areas=Shapes.of_chains([shapely.get_coordinates(strip) for strip in strips]),
        center_lines=Shapes.of_chains(lines),
        speed_limit_mps=np.full(len(lines), limit_mps),
        successors=Links.of_lists([[RIGHT, STRAIGHT], [EXIT], [SIDE_ROAD], [], [], [], []]),
    )
    return replace(road_map, **changes)


def going(x, y, vx=0.0, vy=0.0, *, during=(0, np.inf)):
    """(T, 5) poses and velocities."""
    rows = np.tile([x, y, np.arctan2(vy, vx), vx, vy], (len(TIME_S), 1))
    rows[:, :2] += np.outer(TIME_S, [vx, vy])
    rows[(during[0] - 0.01 > TIME_S) | (during[1] + 0.01 < TIME_S)] = np.nan
    return rows


def turning_right(x, speed_mps):
    line = shapely.LineString([(x, 0), *LINES[RIGHT], (110, -200)])
    points_m = shapely.get_coordinates(shapely.line_interpolate_point(line, speed_mps * TIME_S))
    velocity = np.gradient(points_m, 0.1, axis=0)
    return np.column_stack([points_m, np.arctan2(velocity[:, 1], velocity[:, 0]), velocity])


def states_of(rows):
    """The ego's, with its rear axle at those poses."""
    states = np.zeros((len(rows), STATE_FIELDS))
    states[:, :3], states[:, VX] = rows[:, :3], np.hypot(rows[:, 3], rows[:, 4])
    return states


def scene(ego, *others, kinds=None, red_s=None, **changes):
    """`red_s` gives, for some lanes, the times between which their lights are red."""
    kind = np.array(kinds or [VEHICLE] * len(others), np.uint8)
    log = np.array(others).reshape(-1, len(TIME_S), 5).transpose(1, 0, 2)
    since_s, until_s = np.reshape(list((red_s or {}).values()), (-1, 2)).T
    red = (since_s <= TIME_S[:, None]) & (TIME_S[:, None] < until_s)
    episode = Episode(
        token="scene",
        log="made up",
        vehicle=CAR,
        time_us=np.arange(len(TIME_S)) * 100_000,
        now=0,
        steps=102,
        ego=states_of(ego),
        ids=[f"object {track}" for track in range(len(others))],
        kind=kind,
        size_lw_m=np.array([(4.0, 2.0), (0.5, 0.5), (2.0, 0.6), (0.4, 0.4)])[kind],
        pose=log[..., :3].copy(),
        velocity_mps=log[..., 3:].copy(),
        lit_lanes=np.array(list(red_s or {}), np.int64),
        lights=np.where(red, Light.STOP, Light.GO).astype(np.uint8),
        road_map=junction(),
        route=np.array([APPROACH, STRAIGHT, EXIT]),
    )
    return replace(episode, **changes)
