"""Writing ScenarioNet, in pickles that any NumPy loads."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from roadtest.base.version import __version__
from roadtest.formats import pickles
from roadtest.formats.tracks import dense
from roadtest.formats.tracks.export_map import Graph, code_of
from roadtest.formats.tracks.export_scene import Scene, Signal
from roadtest.formats.tracks.road_graph import MEANINGS, MPH, Feature
from roadtest.formats.tracks.scenarionet import TYPES
from roadtest.model.lights import Light
from roadtest.model.road_map import LANE_LAYERS, LINE_LAYERS, Layer, Style

# For the first of `KINDS`.
_TRACK_TYPES = ("VEHICLE", "PEDESTRIAN", "CYCLIST", "TRAFFIC_CONE", "TRAFFIC_BARRIER", "OTHER")
_TYPE_OF = {meaning: name for name, meaning in TYPES.items()}
_STATES = [f"LANE_STATE_{light.name.replace('UNSEEN', 'UNKNOWN')}" for light in Light]
_MOVING_M = 1.0
_MOST_OFF_CENTER_M = 99.0  # MetaDrive refuses a lane whose outline and centre line differ by more.


def write_scenario(
    scene: Scene, file: IO[bytes], dataset: str, more: Mapping[str, Any]
) -> pickles.Pickled:
    """Returns its metadata, to which `more` is added, for the summary."""
    steps, kinds = len(scene.time_us), np.minimum(scene.kind, len(_TRACK_TYPES) - 1)
    types = [_TRACK_TYPES[kind] for kind in kinds.tolist()]
    common = {"track_length": steps, "dataset": dataset}
    columns = {
        "position": scene.states[..., dense.XYZ],
        **{name: scene.states[..., dense.FIELDS.index(name)] for name in dense.FIELDS[3:7]},
        "velocity": scene.states[..., dense.VELOCITY],
        "valid": scene.valid,
    }
    tracks = {
        name: {
            "type": kind,
            "state": {key: values[row] for key, values in columns.items()},
            "metadata": {"type": kind, "object_id": name, "label": label, **common},
        }
        for row, (name, kind, label) in enumerate(zip(scene.ids, types, scene.labels))
    }
    lights = {signal.lane: _light(signal, common) for signal in scene.signals}
    features, height_m = _map(scene.graph)
    objects, focus = _object_summary(scene, types), scene.focus
    metadata = pickles.pickled(
        {
            "id": scene.name,
            "scenario_id": scene.name,
            "coordinate": "right-handed",
            "metadrive_processed": False,
            "ts": scene.time_us / 1e6,
            "sdc_id": scene.ids[scene.ego],
            "sdc_track_index": scene.ego,
            "current_time_index": int(focus.current_frame),
            "objects_of_interest": [scene.ids[track] for track in focus.of_interest],
            "tracks_to_predict": {
                scene.ids[track]: {
                    "track_index": track,
                    "track_id": scene.ids[track],
                    "difficulty": level,
                    "object_type": types[track],
                }
                for track, level in zip(focus.to_predict.tolist(), focus.difficulty.tolist())
            },
            "object_summary": objects,
            "number_summary": _number_summary(scene, objects, lights, height_m),
            **common,
            **more,
        }
    )
    scenario = {
        "id": scene.name,
        "version": f"roadtest {__version__}",
        "length": steps,
        "tracks": pickles.pickled(tracks),
        "dynamic_map_states": pickles.pickled(lights),
        "map_features": features,
        "metadata": metadata,
    }
    pickles.dump(scenario, file)
    return metadata


def _light(signal: Signal, common: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "type": "TRAFFIC_LIGHT",
        "lane": signal.lane,
        "stop_point": np.nan_to_num(signal.stop_m),
        "state": {"object_state": [_STATES[code] for code in signal.state.tolist()]},
        "metadata": {
            "type": "TRAFFIC_LIGHT",
            "object_id": signal.lane,
            "source_id": signal.source_id,
            "placed": not np.isnan(signal.stop_m).any(),
            "unseen_steps": np.flatnonzero(signal.state == Light.UNSEEN).tolist(),
            **common,
        },
    }


def _object_summary(scene: Scene, types: list[str]) -> dict[str, dict[str, Any]]:
    track, _ = np.nonzero(scene.valid)
    x, y = (np.diff(scene.states[..., axis][scene.valid]) for axis in (0, 1))
    moved_m = np.bincount(track[1:], np.sqrt(x * x + y * y) * (np.diff(track) == 0), len(types))
    ended = np.logical_or.accumulate(scene.valid, axis=1) & ~scene.valid
    first_run = (scene.valid & ~np.logical_or.accumulate(ended, axis=1)).sum(axis=1)
    numbers = moved_m.tolist(), scene.valid.sum(axis=1).tolist(), first_run.tolist()
    return {
        name: {
            "type": kind,
            "object_id": name,
            "track_length": len(scene.time_us),
            "moving_distance": distance_m,
            "valid_length": valid,
            "continuous_valid_length": run,
        }
        for name, kind, distance_m, valid, run in zip(scene.ids, types, *numbers)
    }


def _number_summary(
    scene: Scene, objects: Mapping[str, Any], lights: Mapping[str, Any], height_m: float
) -> dict[str, Any]:
    types = Counter(one["type"] for one in objects.values())
    moving = Counter(one["type"] for one in objects.values() if one["moving_distance"] > _MOVING_M)
    states = Counter(name for light in lights.values() for name in light["state"]["object_state"])
    return {
        "num_objects": len(objects),
        "object_types": sorted(types),  # A set's order, and so the file, would vary between runs.
        "num_objects_each_type": dict(types),
        "num_moving_objects": sum(moving.values()),
        "num_moving_objects_each_type": dict(moving),
        "num_traffic_lights": len(lights),
        "num_traffic_light_types": sorted(states),
        "num_traffic_light_each_step": dict(states),
        "num_map_features": len(scene.graph.features),
        "map_height_diff": height_m,
    }


@functools.lru_cache(maxsize=1)
def _map(graph: Graph) -> tuple[pickles.Pickled, float]:
    """And how much the heights of its markings differ."""
    features = {feature.id: _feature(feature, graph) for feature in graph.features}
    for name in graph.source_ids.keys() & features.keys():
        features[name]["source_id"] = graph.source_ids[name]
    markings = (Layer.LANE_DIVIDER, Layer.ROAD_DIVIDER)
    heights_m = [one.points_m[:, 2] for one in graph.features if one.layer in markings]
    return pickles.pickled(features), float(np.ptp(np.concatenate(heights_m or [np.zeros(1)])))


def _feature(feature: Feature, graph: Graph) -> dict[str, Any]:
    layer, code, points_m = feature.layer, code_of(feature), feature.points_m
    own = code is None or layer is Layer.CONNECTOR
    kind = _TYPE_OF[(layer, Style.UNKNOWN) if own else MEANINGS[code or 0]]
    if layer is None:
        return {"type": kind, "position": points_m[0], "lane": list(feature.exits)}
    if layer not in LANE_LAYERS:
        return {"type": kind, "polyline" if layer in LINE_LAYERS else "polygon": points_m}

    def beside(lane: str) -> dict[str, Any]:
        return {
            "feature_id": lane,
            "self_start_index": 0,
            "self_end_index": len(points_m) - 1,
            "neighbor_start_index": 0,
            "neighbor_end_index": len(graph.by_id[lane].points_m) - 1,
            "boundaries": [],
        }

    limit_mps = feature.speed_limit_mps if feature.speed_limit_mps > 0 else 0.0
    lane = {
        "type": kind,
        "polyline": points_m,
        "speed_limit_kmh": limit_mps * 3.6,
        "speed_limit_mph": limit_mps / MPH,
        "entry_lanes": list(feature.entries),
        "exit_lanes": list(feature.exits),
        "left_neighbor": [beside(other) for other in feature.left],
        "right_neighbor": [beside(other) for other in feature.right],
    }
    outline_m = feature.outline_m
    if outline_m is not None:
        off_m = outline_m.sum(axis=0) / len(outline_m) - points_m.sum(axis=0) / len(points_m)
        if np.hypot(off_m[0], off_m[1]) < _MOST_OFF_CENTER_M:
            lane["polygon"] = outline_m
    return lane
