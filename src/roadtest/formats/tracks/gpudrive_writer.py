"""Writing GPUDrive's JSON."""

from __future__ import annotations

import functools
from dataclasses import replace

import msgspec
import numpy as np
import shapely

from roadtest.base.arrays import F64, Mask
from roadtest.formats.tracks import dense
from roadtest.formats.tracks import gpudrive as json
from roadtest.formats.tracks.export_map import Graph, code_of
from roadtest.formats.tracks.export_scene import Scene, Signal
from roadtest.geometry.plane import box_corners, wrapped
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer

MOST_OBJECTS, MOST_ROADS, MOST_POINTS = 515, 956, 1746
_MOST_SIMULATED = 64
_INVALID = -10_000.0
_TYPES = ("vehicle", "pedestrian", "cyclist")  # The first of `KINDS`.
_PEDESTRIAN = _TYPES.index("pedestrian")
_STATES = [light.name.lower() for light in Light]


def encode_scenario(scene: Scene, file_name: str) -> bytes:
    scene = scene.in_91_steps()
    held = (scene.kind < len(_TYPES)) | (np.arange(len(scene.ids)) == scene.ego)
    scene.losses["other-object"] += int((~held).sum())
    scene = scene.of_tracks(np.flatnonzero(held))
    if len(scene.ids) > _MOST_SIMULATED:
        scene = scene.nearest_tracks(MOST_OBJECTS)
    scene = replace(scene, kind=np.where(scene.kind < len(_TYPES), scene.kind, 0))
    objects, focus = _objects(scene), scene.focus
    predictions = map(json.Prediction, focus.to_predict.tolist(), focus.difficulty.tolist())
    document = {
        "name": file_name,
        "scenario_id": scene.name,
        "objects": objects,
        "roads": _nearest_roads(scene),
        "tl_states": {signal.lane: _signal(signal) for signal in scene.placed_signals()},
        "metadata": json.Metadata(
            int(scene.ego), [objects[track].id for track in focus.of_interest], list(predictions)
        ),
    }
    return msgspec.json.encode(document)


def _objects(scene: Scene) -> list[json.Object]:
    types = [_TYPES[kind] for kind in scene.kind.tolist()]
    scene.count_classes(types)
    varying = (scene.states[..., dense.SIZE] != scene.size_lwh_m[:, None]).any(axis=-1)
    scene.losses["varying-size"] += int((varying & scene.valid).any(axis=1).sum())
    states, yaw_rad = scene.states.copy(), scene.states[..., dense.YAW]
    wrapped_rad = wrapped(yaw_rad)
    states[..., dense.YAW] = np.where(np.abs(yaw_rad) > np.pi, wrapped_rad, yaw_rad)
    states[~scene.valid] = _INVALID
    last = dense.STEPS - 1 - scene.valid[:, ::-1].argmax(axis=1)
    expert, objects = _must_be_replayed(scene).tolist(), []
    for row, number in enumerate(scene.track_numbers(2**24)):  # The simulator shows ids as floats.
        position = list(map(json.Point, *states[row, :, dense.XYZ].T.tolist()))
        length_m, width_m, height_m = scene.size_lwh_m[row].tolist()
        one = json.Object(
            id=number,
            type=types[row],
            position=position,
            velocity=list(map(json.Velocity, *states[row, :, dense.VELOCITY].T.tolist())),
            heading=states[row, :, dense.YAW].tolist(),
            valid=scene.valid[row].tolist(),
            length=length_m,
            width=width_m,
            height=height_m,
            goalPosition=position[last[row]],
            mark_as_expert=expert[row],
            source_id=scene.ids[row],
        )
        objects.append(one)
    return objects


def _must_be_replayed(scene: Scene) -> Mask:
    """Vehicles and cyclists that appear touching another or an edge, or that cross an edge."""
    driven = scene.kind != _PEDESTRIAN
    poses, size_m = scene.states[..., [0, 1, dense.YAW]], scene.size_lwh_m[:, :2]
    first, tracks = scene.valid.argmax(axis=1), np.arange(len(driven))
    boxes = shapely.polygons(box_corners(poses[tracks, first], size_m))
    gap_m = np.linalg.norm(poses[:, first, :2] - poses[tracks, first, :2], axis=-1)
    reach_m = np.linalg.norm(size_m, axis=1) / 2
    near = (gap_m <= reach_m + reach_m[:, None]) & scene.valid[:, first] & driven[:, None]
    other, own = np.nonzero(near & (tracks != tracks[:, None]))
    others = shapely.polygons(box_corners(poses[other, first[own]], size_m[other]))
    marked: Mask = np.zeros(len(driven), np.bool_)
    marked[own[shapely.intersects(boxes[own], others)]] = True
    edges = _edges(scene.graph)
    marked |= shapely.intersects(edges, boxes)
    track, step = np.nonzero(scene.valid[:, 1:] & scene.valid[:, :-1] & (driven & ~marked)[:, None])
    moves = shapely.linestrings(poses[track[:, None], step[:, None] + np.arange(2), :2])
    marked[track[shapely.intersects(edges, moves)]] = True
    marked &= driven
    return marked


@functools.lru_cache(maxsize=1)
def _edges(graph: Graph) -> shapely.Geometry:
    lines = [one.points_m[:, :2] for one in graph.features if one.layer is Layer.ROAD_EDGE]
    edges = shapely.MultiLineString([shapely.linestrings(line) for line in lines if len(line) > 1])
    shapely.prepare(edges)
    return edges


def _nearest_roads(scene: Scene) -> list[msgspec.Raw]:
    roads = _roads(scene.graph)
    scene.losses["map-layer"] += len(scene.graph.features) - len({row for row, _ in roads})
    scene.losses["lane-detail"] += scene.graph.detailed_lanes
    if len(roads) > MOST_ROADS:
        scene.losses["map-feature"] += len(roads) - MOST_ROADS
        distance_m = scene.graph.distance_m(scene.drive[:, :2])[[row for row, _ in roads]]
        roads = [roads[at] for at in np.sort(np.argsort(distance_m, kind="stable")[:MOST_ROADS])]
    return [road for _, road in roads]


@functools.lru_cache(maxsize=1)
def _roads(graph: Graph) -> list[tuple[int, msgspec.Raw]]:
    """Each with the row of its feature. A long one becomes several, which share its id."""
    roads = []
    for row, feature in enumerate(graph.features):
        if (code := code_of(feature)) is None:
            continue
        kind = [name for name, first in json.ROAD_TYPES.items() if first <= code][-1]
        points_m = feature.points_m
        if feature.layer in (Layer.CROSSWALK, Layer.SPEED_BUMP) and len(points_m) < 4:
            points_m = points_m[np.arange(4) % len(points_m)]  # The simulator reads four corners.
        for first in range(0, max(len(points_m) - 1, 1), MOST_POINTS - 1):
            geometry = _points(points_m[first : first + MOST_POINTS])
            road = json.Road(kind, geometry, int(feature.id), code)
            roads.append((row, msgspec.Raw(msgspec.json.encode(road))))
    return roads


def _points(points_m: F64) -> list[json.Point]:
    return list(map(json.Point, *points_m.T.tolist()))


def _signal(signal: Signal) -> json.Signal:
    steps = np.flatnonzero(signal.state != Light.UNSEEN).tolist()
    x, y, z = ([value] * len(steps) for value in signal.stop_m.tolist())
    return json.Signal([_STATES[code] for code in signal.state[steps].tolist()], x, y, z, steps)
