"""The late-fusion case as a user would have it: a dataset, a result file and 2D boxes."""

import numpy as np
from pyquaternion import Quaternion
from support import CASES, dump, load

CASE = load(CASES / "fusion/late-fusion/input.json")
EXPECTED = load(CASES / "fusion/late-fusion/expected.json")
SAMPLES = [f"sample{index}" for index in range(len(CASE["samples"]))]
# The case's lidar frame, far from the origin of the map.
ORIGIN_M, TURN = np.array([400.0, 1100, 2]), Quaternion(axis=[0, 0, 1], angle=0.7)


def box(sample, name, x=0.0, y=0.0, z=0.0, score=0.5, size=(1, 1, 1), rotation=(1, 0, 0, 0)):
    return {
        "sample_token": sample,
        "translation": [x, y, z],
        "size": list(size),
        "rotation": list(rotation),
        "velocity": [0, 0],
        "detection_name": name,
        "detection_score": score,
        "attribute_name": "",
    }


def result_file(path, results, **meta):
    return dump({"meta": meta, "results": results}, path)


def write_dataset(root):
    """At each image the vehicle is elsewhere, and the camera is mounted to make up for it."""
    tables = {name: [] for name in ("sensor", "calibrated_sensor", "ego_pose", "sample_data")}
    tables["scene"] = [{"token": "scene", "name": "scene"}]
    tables["sample"] = [{"token": sample, "scene_token": "scene"} for sample in SAMPLES]
    for index, (channel, camera) in enumerate(reversed(CASE["cameras"].items())):
        ahead_m = np.array([0.1 * index, 0, 0])
        turn = Quaternion(matrix=np.array(camera["sensor2lidar_rotation"]), atol=1e-5)
        tables["sensor"].append({"token": channel, "channel": channel, "modality": "camera"})
        mount = _pose(channel, camera["sensor2lidar_translation"] - ahead_m, turn)
        mount.update(sensor_token=channel, camera_intrinsic=camera["cam_intrinsic"])
        tables["calibrated_sensor"].append(mount)
        tables["ego_pose"].append(_pose(channel, ORIGIN_M + TURN.rotate(ahead_m), TURN))
        tables["sample_data"] += [
            {
                "token": f"image-{number}-{index}",
                "sample_token": sample,
                "ego_pose_token": channel,
                "calibrated_sensor_token": channel,
                "is_key_frame": True,
                "filename": f"samples/{channel}/{number}.jpg",
                **dict(zip(("width", "height"), CASE["image_size"])),
            }
            for number, sample in enumerate(SAMPLES)
        ]
    (root / "v1.0-own").mkdir(parents=True)
    for name, records in tables.items():
        dump(records, root / "v1.0-own" / f"{name}.json")
    return root


def _pose(token, translation_m, turn):
    return {"token": token, "translation": list(translation_m), "rotation": list(turn.q)}


def write_lidar(path):
    results = {}
    for sample, given in zip(SAMPLES, CASE["samples"]):
        results[sample] = [
            box(
                sample,
                CASE["classes"][label],
                *(ORIGIN_M + TURN.rotate(np.array([x, y, z]))),
                score,
                (width, length, height),
                (TURN * Quaternion(axis=[0, 0, 1], angle=yaw)).q,
            )
            for (x, y, z, length, width, height, yaw), label, score in zip(
                given["boxes"], given["labels"], given["scores"]
            )
        ]
    return result_file(path, results)


def write_folder(folder):
    folder.mkdir()
    for sample, given in zip(SAMPLES, CASE["samples"]):
        for channel, lines in given["detections_2d"].items():
            text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
            (folder / f"{sample}@{channel}.txt").write_text(text)
    return folder


def as_coco():
    """Ids count from 1, and the categories are in another order than the labels."""
    names = sorted(CASE["classes"])
    file = {"images": [], "annotations": []}
    file["categories"] = [{"id": id, "name": name} for id, name in enumerate(names, 1)]
    for number, given in enumerate(CASE["samples"]):
        for channel, lines in given["detections_2d"].items():
            id = len(file["images"]) + 1
            name = f"/data/samples/{channel}/{number}.jpg"
            file["images"].append({"id": id, "file_name": name, "width": 1600, "height": 900})
            file["annotations"] += [
                {
                    "image_id": id,
                    "category_id": names.index(CASE["classes"][label]) + 1.0,
                    "bbox": [left, top, right - left, bottom - top],
                    "score": score,
                }
                for label, left, top, right, bottom, score in lines
            ]
    return file
