"""The town as nuScenes tables and result files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.files import replacing, writing
from roadtest.formats.nuscenes.results import write_results
from roadtest.formats.nuscenes.schema import TABLES
from roadtest.geometry.rotations import quaternion_from_yaw
from roadtest.model.boxes import Boxes
from roadtest.synth.perception import Sightings, detect, observe
from roadtest.synth.town import Town

VERSION, SPLIT = "v1.0-town", "town"
_CATEGORIES = {
    "car": "vehicle.car",
    "truck": "vehicle.truck",
    "bus": "vehicle.bus.rigid",
    "trailer": "vehicle.trailer",
    "construction_vehicle": "vehicle.construction",
    "pedestrian": "human.pedestrian.adult",
    "motorcycle": "vehicle.motorcycle",
    "bicycle": "vehicle.bicycle",
    "traffic_cone": "movable_object.trafficcone",
    "barrier": "movable_object.barrier",
}
_UNTRACKED = ("construction_vehicle", "traffic_cone", "barrier")
_META = {
    "use_camera": False,
    "use_lidar": True,
    "use_radar": False,
    "use_map": False,
    "use_external": False,
}

Record = dict[str, Any]


def write_detection_example(town: Town, folder: Path, seed: int = 0) -> tuple[Path, Path]:
    """Write a data root and a detector's results into `folder`, and return their paths."""
    root, results = folder / "town", folder / "town-detections.json"
    scenes = {recording.name: observe(recording) for recording in town.recordings}
    files = {**_tables(town, scenes), "splits": {SPLIT: list(scenes)}}
    for name, content in files.items():
        with writing(root), replacing(root / VERSION / f"{name}.json") as partial:
            partial.write_text(json.dumps(content))
    random = np.random.default_rng(seed)
    found = Boxes.concatenate(detect(seen, random) for seen in scenes.values())
    write_results(results, replace(found, samples=tuple(map(_token, found.samples))), _META)
    return root, results


def write_tracking_example(town: Town, folder: Path, seed: int = 0) -> Path:
    """Write a tracker's results, for the data root of `write_detection_example`."""
    random, results = np.random.default_rng(seed), folder / "town-tracks.json"
    found = Boxes.concatenate(
        detect(observe(each), random, tracks=True) for each in town.recordings
    )
    tracked = np.array([name not in _UNTRACKED for name in found.classes])
    found = found.subset(np.flatnonzero(tracked[found.label]))
    write_results(results, replace(found, samples=tuple(map(_token, found.samples))), _META)
    return results


def _token(*name: object) -> str:
    return hashlib.sha256(repr(name).encode()).hexdigest()[:32]


def _tables(town: Town, scenes: dict[str, Sightings]) -> dict[str, list[Record]]:
    tables: dict[str, list[Record]] = {name: [] for name in TABLES}
    attributes = sorted({name for seen in scenes.values() for name in seen.boxes.attributes} - {""})
    for table, names in (("category", list(_CATEGORIES.values())), ("attribute", attributes)):
        tables[table] = [{"token": _token(name), "name": name, "description": ""} for name in names]
    tables["visibility"] = [{"token": "4", "level": "v80-100", "description": "Nothing is hidden."}]
    tables["sensor"] = [{"token": _token("lidar"), "channel": "LIDAR_TOP", "modality": "lidar"}]
    mount = {
        "token": _token("mount"),
        "sensor_token": _token("lidar"),
        "translation": [0.94, 0.0, 1.84],
        "rotation": quaternion_from_yaw(np.array(-np.pi / 2)).tolist(),  # x right, as in nuScenes.
        "camera_intrinsic": [],
    }
    log = {"token": _token("log"), "location": town.road_map.name, "vehicle": "ego"}
    tables["calibrated_sensor"] = [mount]
    tables["log"] = [{**log, "logfile": "", "date_captured": ""}]
    tables["map"] = [
        {
            "token": _token("map"),
            "log_tokens": [log["token"]],
            "category": "semantic_prior",
            "filename": "",
        }
    ]
    for name, seen in scenes.items():
        _add_samples(tables, name, seen)
        _add_annotations(tables, name, seen)
    return tables


def _add_samples(tables: dict[str, list[Record]], scene: str, seen: Sightings) -> None:
    samples, frames = [], []
    for index, (name, time_us) in enumerate(zip(seen.boxes.samples, seen.time_us.tolist())):
        pose = {
            "token": _token(name, "pose"),
            "timestamp": time_us,
            "translation": seen.ego.translation_m[index].tolist(),
            "rotation": seen.ego.rotation_wxyz[index].tolist(),
        }
        frame = {
            "token": _token(name, "lidar"),
            "sample_token": _token(name),
            "ego_pose_token": pose["token"],
            "calibrated_sensor_token": _token("mount"),
            "timestamp": time_us,
            "is_key_frame": True,
            "filename": f"samples/LIDAR_TOP/{time_us}.pcd.bin",
            "fileformat": "pcd",
            "width": 0,
            "height": 0,
        }
        tables["ego_pose"].append(pose)
        frames.append(frame)
        samples.append({"token": _token(name), "timestamp": time_us, "scene_token": _token(scene)})
    tables["sample"] += _chained(samples)
    tables["sample_data"] += _chained(frames)
    about = {"token": _token(scene), "name": scene, "description": "Generated."}
    tables["scene"].append({**about, "log_token": _token("log"), **_extent("sample", samples)})


def _add_annotations(tables: dict[str, list[Record]], scene: str, seen: Sightings) -> None:
    boxes = seen.boxes
    for track in np.unique(seen.track).tolist():
        rows = np.flatnonzero(seen.track == track).tolist()
        attribute = boxes.attributes[boxes.attribute[rows[0]]]
        annotations = [
            {
                "token": _token(scene, track, row),
                "sample_token": _token(boxes.samples[boxes.sample[row]]),
                "instance_token": _token(scene, track),
                "attribute_tokens": [_token(attribute)] if attribute else [],
                "visibility_token": "4",
                "translation": boxes.center_m[row].round(3).tolist(),
                "size": boxes.size_lwh_m[row, [1, 0, 2]].round(3).tolist(),
                "rotation": boxes.rotation_wxyz[row].tolist(),
                "num_lidar_pts": int(boxes.num_points[row]),
                "num_radar_pts": 0,
            }
            for row in rows
        ]
        tables["sample_annotation"] += _chained(annotations)
        category = _CATEGORIES[boxes.classes[boxes.label[rows[0]]]]
        instance = {"token": _token(scene, track), "category_token": _token(category)}
        tables["instance"].append({**instance, **_extent("annotation", annotations)})


def _chained(records: Sequence[Record]) -> list[Record]:
    tokens = ["", *(record["token"] for record in records), ""]
    return [{**record, "prev": a, "next": b} for record, a, b in zip(records, tokens, tokens[2:])]


def _extent(kind: str, records: Sequence[Record]) -> Record:
    return {
        f"nbr_{kind}s": len(records),
        f"first_{kind}_token": records[0]["token"],
        f"last_{kind}_token": records[-1]["token"],
    }
