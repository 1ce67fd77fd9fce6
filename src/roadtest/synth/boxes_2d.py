"""Cameras for the town, and a made-up detector of 2D boxes."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from roadtest.base.files import replacing, writing
from roadtest.formats.coco_scoring import read_truth
from roadtest.geometry.rigid import product
from roadtest.geometry.rotations import quaternion_from_yaw
from roadtest.synth.nuscenes import (
    CATEGORIES,
    SPLIT,
    Record,
    chained,
    tables_of,
    token_of,
    write_tables,
)
from roadtest.synth.perception import observe
from roadtest.synth.town import Town

_YAWS_DEG = {
    "FRONT": 0,
    "FRONT_LEFT": 55,
    "FRONT_RIGHT": -55,
    "BACK": 180,
    "BACK_LEFT": 110,
    "BACK_RIGHT": -110,
}
_FORWARD_WXYZ = np.array([0.5, -0.5, 0.5, -0.5])
_INTRINSIC = [[1260, 0, 800], [0, 1260, 450], [0, 0, 1]]


def write_camera_example(town: Town, folder: Path) -> Path:
    """Write a data root with the records of six cameras, and no images."""
    root, scenes = folder / "town-cameras", {each.name: observe(each) for each in town.recordings}
    tables = tables_of(town.road_map.name, scenes, CATEGORIES)
    add_cameras(tables)
    write_tables(root, tables, {SPLIT: list(scenes)})
    return root


def add_cameras(tables: dict[str, list[Record]]) -> None:
    scans = [each for each in tables["sample_data"] if each["is_key_frame"]]
    scene_of = {each["token"]: each["scene_token"] for each in tables["sample"]}
    for side, degrees in _YAWS_DEG.items():
        name, yaw = f"CAM_{side}", quaternion_from_yaw(np.radians(np.array(degrees)))
        token = token_of(name)
        tables["sensor"].append({"token": token, "channel": name, "modality": "camera"})
        mount = {"translation": [1.0, 0.0, 1.5], "rotation": product(yaw, _FORWARD_WXYZ).tolist()}
        tables["calibrated_sensor"].append(
            {"token": token, "sensor_token": token, "camera_intrinsic": _INTRINSIC, **mount}
        )
        own = {"calibrated_sensor_token": token, "fileformat": "jpg"}
        images: dict[str, list[Record]] = {}
        for scan in scans:
            file = f"samples/{name}/{scan['timestamp']}.jpg"
            image = {"token": token_of(scan["token"], name), "width": 1600, "height": 900}
            frames = images.setdefault(scene_of[scan["sample_token"]], [])
            frames.append({**scan, **own, **image, "filename": file})
        for frames in images.values():
            tables["sample_data"] += chained(frames)


def write_boxes_2d_example(truth: Path, folder: Path, seed: int = 0) -> Path:
    """Write COCO's results for an annotation file. Small objects are placed worst."""
    random, results = np.random.default_rng(seed), []
    for each in read_truth(truth).annotations:
        for _ in range(random.poisson(1.5)):
            error = random.normal(0, 0.03 + 1.5 / max(each.area, 100) ** 0.5, 4)
            box = np.abs(each.bbox + error * np.tile(each.bbox[2:], 2)).round(1).tolist()
            score = round(random.uniform(0.6, 1) / (1 + 5 * np.abs(error).max()), 4)
            place = {"image_id": each.image_id, "category_id": each.category_id}
            results.append({**place, "bbox": box, "score": score})
    path = folder / "town-boxes-2d.json"
    with writing(path), replacing(path) as partial:
        partial.write_text(json.dumps(results))
    return path
