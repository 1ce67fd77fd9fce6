"""The town as nuScenes tables and result files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.files import replacing, writing
from roadtest.formats.nuscenes.results import meta_of, write_results
from roadtest.formats.nuscenes.schema import TABLES
from roadtest.geometry.rigid import Pose
from roadtest.geometry.rotations import quaternion_from_yaw
from roadtest.model.boxes import Boxes
from roadtest.synth.map_expansion import write_map_expansion
from roadtest.synth.perception import Sightings, detect, observe
from roadtest.synth.town import Town

VERSION, SPLIT = "v1.0-town", "town"
CATEGORIES = {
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
EGO_FROM_LIDAR = Pose.of(  # x right, as in nuScenes.
    (0.94, 0.0, 1.84), quaternion_from_yaw(np.array(-np.pi / 2))
)

Record = dict[str, Any]


def write_detection_example(town: Town, folder: Path, seed: int = 0) -> tuple[Path, Path]:
    """Write a data root and a detector's results into `folder`, and return their paths."""
    root, results = folder / "town", folder / "town-detections.json"
    scenes = {recording.name: observe(recording) for recording in town.recordings}
    write_tables(root, tables_of(town.road_map.name, scenes, CATEGORIES), {SPLIT: list(scenes)})
    write_map_expansion(town.road_map, root)
    random = np.random.default_rng(seed)
    found = Boxes.concatenate(detect(seen, random) for seen in scenes.values())
    write_results(
        results, replace(found, samples=tuple(map(token_of, found.samples))), meta_of("lidar")
    )
    return root, results


def write_tracking_example(town: Town, folder: Path, seed: int = 0) -> Path:
    """Write a tracker's results, for the data root of `write_detection_example`."""
    random, results = np.random.default_rng(seed), folder / "town-tracks.json"
    found = Boxes.concatenate(
        detect(observe(each), random, tracks=True) for each in town.recordings
    )
    tracked = np.array([name not in _UNTRACKED for name in found.classes])
    found = found.subset(np.flatnonzero(tracked[found.label]))
    write_results(
        results, replace(found, samples=tuple(map(token_of, found.samples))), meta_of("lidar")
    )
    return results


def token_of(*name: object) -> str:
    return hashlib.sha256(repr(name).encode()).hexdigest()[:32]


def scan_file(time_us: int, is_key: bool) -> str:
    return f"{'samples' if is_key else 'sweeps'}/LIDAR_TOP/{time_us}.pcd.bin"


def write_tables(root: Path, tables: dict[str, list[Record]], splits: dict[str, list[str]]) -> None:
    for name, content in {**tables, "splits": splits}.items():
        with writing(root), replacing(root / VERSION / f"{name}.json") as partial:
            partial.write_text(json.dumps(content))


def tables_of(
    location: str, scenes: dict[str, Sightings], categories: Mapping[str, str]
) -> dict[str, list[Record]]:
    """`categories` has the category of each class."""
    tables: dict[str, list[Record]] = {name: [] for name in TABLES}
    attributes = sorted({name for seen in scenes.values() for name in seen.boxes.attributes} - {""})
    for table, names in (("category", list(categories.values())), ("attribute", attributes)):
        tables[table] = [
            {"token": token_of(name), "name": name, "description": ""} for name in names
        ]
    tables["visibility"] = [{"token": "4", "level": "v80-100", "description": "Nothing is hidden."}]
    tables["sensor"] = [{"token": token_of("lidar"), "channel": "LIDAR_TOP", "modality": "lidar"}]
    mount = {
        "token": token_of("mount"),
        "sensor_token": token_of("lidar"),
        "translation": EGO_FROM_LIDAR.translation_m.tolist(),
        "rotation": EGO_FROM_LIDAR.rotation_wxyz.tolist(),
        "camera_intrinsic": [],
    }
    log = {"token": token_of("log"), "location": location, "vehicle": "ego"}
    tables["calibrated_sensor"] = [mount]
    tables["log"] = [{**log, "logfile": "", "date_captured": ""}]
    tables["map"] = [
        {
            "token": token_of("map"),
            "log_tokens": [log["token"]],
            "category": "semantic_prior",
            "filename": "",
        }
    ]
    for name, seen in scenes.items():
        _add_samples(tables, name, seen)
        _add_annotations(tables, name, seen, categories)
    return tables


def _add_samples(tables: dict[str, list[Record]], scene: str, seen: Sightings) -> None:
    samples, frames = [], []
    scans = len(seen.time_us) // len(seen.boxes.samples)
    for index, time_us in enumerate(seen.time_us.tolist()):
        name, is_key = seen.boxes.samples[index // scans], (index + 1) % scans == 0
        scan = name if is_key else time_us
        pose = {
            "token": token_of(scan, "pose"),
            "timestamp": time_us,
            "translation": seen.ego.translation_m[index].tolist(),
            "rotation": seen.ego.rotation_wxyz[index].tolist(),
        }
        frame = {
            "token": token_of(scan, "lidar"),
            "sample_token": token_of(name),
            "ego_pose_token": pose["token"],
            "calibrated_sensor_token": token_of("mount"),
            "timestamp": time_us,
            "is_key_frame": is_key,
            "filename": scan_file(time_us, is_key),
            "fileformat": "pcd",
            "width": 0,
            "height": 0,
        }
        tables["ego_pose"].append(pose)
        frames.append(frame)
        if is_key:
            samples.append(
                {"token": token_of(name), "timestamp": time_us, "scene_token": token_of(scene)}
            )
    tables["sample"] += chained(samples)
    tables["sample_data"] += chained(frames)
    about = {"token": token_of(scene), "name": scene, "description": "Generated."}
    tables["scene"].append({**about, "log_token": token_of("log"), **_extent("sample", samples)})


def _add_annotations(
    tables: dict[str, list[Record]], scene: str, seen: Sightings, categories: Mapping[str, str]
) -> None:
    boxes = seen.boxes
    for track in np.unique(seen.track).tolist():
        rows = np.flatnonzero(seen.track == track).tolist()
        attribute = boxes.attributes[boxes.attribute[rows[0]]]
        annotations = [
            {
                "token": token_of(scene, track, row),
                "sample_token": token_of(boxes.samples[boxes.sample[row]]),
                "instance_token": token_of(scene, track),
                "attribute_tokens": [token_of(attribute)] if attribute else [],
                "visibility_token": "4",
                "translation": boxes.center_m[row].round(3).tolist(),
                "size": boxes.size_lwh_m[row, [1, 0, 2]].round(3).tolist(),
                "rotation": boxes.rotation_wxyz[row].tolist(),
                "num_lidar_pts": int(boxes.num_points[row]),
                "num_radar_pts": 0,
            }
            for row in rows
        ]
        tables["sample_annotation"] += chained(annotations)
        category = categories[boxes.classes[boxes.label[rows[0]]]]
        instance = {"token": token_of(scene, track), "category_token": token_of(category)}
        tables["instance"].append({**instance, **_extent("annotation", annotations)})


def chained(records: Sequence[Record]) -> list[Record]:
    tokens = ["", *(record["token"] for record in records), ""]
    return [{**record, "prev": a, "next": b} for record, a, b in zip(records, tokens, tokens[2:])]


def _extent(kind: str, records: Sequence[Record]) -> Record:
    return {
        f"nbr_{kind}s": len(records),
        f"first_{kind}_token": records[0]["token"],
        f"last_{kind}_token": records[-1]["token"],
    }
