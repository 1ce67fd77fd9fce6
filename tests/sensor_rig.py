"""A tiny dataset with every kind of sensor, on a car that turns, pitches and rolls.

tests/cases/devkit-calls holds what the devkit makes of it: after any change here, write that anew.
"""

import json
import math
import random
import struct

import cv2
import numpy as np

VERSION = "v1.0-mini"
START_US = 1_533_151_603_000_000
# Modality, delay in microseconds, and rotation on the car.
SENSORS = {
    "LIDAR_TOP": ("lidar", 0, [0.707, -0.006, 0.011, -0.707]),
    "RADAR_FRONT": ("radar", 13_000, [0.96, 0.0, 0.0, 0.28]),
    "CAM_FRONT": ("camera", -35_000, [0.5, -0.503, 0.499, -0.497]),
    "CAM_BACK": ("camera", -10_000, [0.504, -0.497, -0.494, 0.505]),
}
RADAR_HEADER = """# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS x y z dyn_prop id rcs vx vy vx_comp vy_comp is_quality_valid ambig_state x_rms y_rms \
invalid_state pdh0 vx_rms vy_rms
SIZE 4 4 4 1 2 4 4 4 4 4 1 1 1 1 1 1 1 1
TYPE F F F I I F F F F F I I I I I I I I
COUNT 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1
WIDTH {0}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {0}
DATA binary
"""


def radar_file(points):
    body = b"".join(struct.pack("<3fbh5f8b", *point) for point in points)
    return RADAR_HEADER.format(len(points)).encode() + body + b"\n"


def write_rig(root):
    draw = random.Random(0)

    def spread(*limits):
        return [round(limit * (2 * draw.random() - 1), 3) for limit in limits]

    def chained(records):
        tokens = ["", *(record["token"] for record in records), ""]
        return [{**r, "prev": tokens[i], "next": tokens[i + 2]} for i, r in enumerate(records)]

    def save(name, content):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        return name

    def picture(ending, pixels):
        return cv2.imencode(ending, pixels)[1].tobytes()

    def scan(modality, step):
        if modality == "lidar":
            points = [spread(30, 30, 2, 99, 9) for _ in range(40)] + [[0.9, -0.9, 0, 1, 1]]
            return ".pcd.bin", np.array(points, "<f4").tobytes()
        if modality == "camera":
            return ".jpg", picture(".jpg", np.full((90, 160, 3), (200, 100, 0), np.uint8))
        states = [(0, 3, 0), (7, 3, 0), (1, 2, 0), (1, 3, 4), (6, 3, 0)]
        points = [
            [
                *spread(30, 30, 0),
                moving,
                300,
                *spread(9, 9, 9, 9, 9),
                1,
                doppler,
                3,
                3,
                bad,
                1,
                2,
                2,
            ]
            for moving, doppler, bad in states
        ]
        return ".pcd", radar_file([[math.nan] * 3 + points[0][3:]] if step == 4 else points)

    road = np.zeros((700, 900), np.uint8)
    road[280:420] = 255
    sample_us = [START_US + offset for offset in (0, 500_100, 999_900, 2_700_000)]
    tables = {
        "category": [{"token": "car", "name": "vehicle.car"}, {"token": "dog", "name": "animal"}],
        "attribute": [{"token": "moving", "name": "vehicle.moving"}],
        "visibility": [],
        "log": [{"token": "log", "location": "boston-seaport", "logfile": "drive"}],
        "map": [
            {
                "token": "map",
                "log_tokens": ["log"],
                "filename": save("maps/road.png", picture(".png", road)),
            }
        ],
        "scene": [
            {"token": "scene", "name": "scene-0103", "log_token": "log"}
            | {"nbr_samples": 4, "description": "Generated."}
        ],
        "sample": chained(
            [
                {"token": f"sample-{index}", "timestamp": time_us, "scene_token": "scene"}
                for index, time_us in enumerate(sample_us)
            ]
        ),
    }
    for name in ("sensor", "calibrated_sensor", "ego_pose", "sample_data", "sample_annotation"):
        tables[name] = []
    for channel, (modality, delay_us, rotation) in SENSORS.items():
        is_camera = modality == "camera"
        tables["sensor"].append({"token": channel, "channel": channel, "modality": modality})
        tables["calibrated_sensor"].append(
            {"token": channel, "sensor_token": channel, "rotation": rotation}
            | {"translation": spread(2, 1, 2)}
            | {"camera_intrinsic": [[90, 0, 81.5], [0, 90, 44], [0, 0, 1]] if is_camera else []}
        )
        records = []
        for step in range(7):
            token = f"{channel}-{step}"
            time_us = START_US + 166_700 * step + delay_us
            time_s = (time_us - START_US) / 1e6
            place = [round(40 + 9 * time_s, 4), round(35 + time_s**2, 4), 0.0]
            turn = [1.0, *spread(0.02, 0.02), round(0.1 + 0.2 * time_s, 4)]
            tables["ego_pose"].append({"token": token, "translation": place, "rotation": turn})
            ending, content = scan(modality, step)
            records.append(
                {"token": token, "sample_token": f"sample-{-(-step // 3)}", "timestamp": time_us}
                | {"ego_pose_token": token, "calibrated_sensor_token": channel}
                | {"is_key_frame": step % 3 == 0, "width": 160 * is_camera}
                | {"height": 90 * is_camera, "filename": save(f"sweeps/{token}{ending}", content)}
            )
        tables["sample_data"] += chained(records)
    tables["instance"] = []
    for index in range(12):
        instance = f"instance-{index}"
        tables["instance"].append({"token": instance, "category_token": ["car", "dog"][index % 2]})
        place, turn = np.add([45, 37, 0], spread(25, 12, 1)), np.array(spread(1, 0.1, 0.1, 1))
        track = []
        for sample in [range(4), range(1, 3), [1], [0, 2, 3]][index % 4]:
            place += spread(2, 2, 0.1)
            turn = (turn + spread(*[[0.01, 0.4][index > 5]] * 4)) * [1, -1][index % 3 == 0]
            track.append(
                {"token": f"box-{index}-{sample}", "sample_token": f"sample-{sample}"}
                | {"instance_token": instance, "attribute_tokens": ["moving"][: index % 2]}
                | {"translation": place.round(3).tolist(), "size": [4.0, 9.0 + index, 3.5]}
                | {"rotation": (turn / math.hypot(*turn)).tolist()}
                | {"num_lidar_pts": index, "num_radar_pts": 0}
            )
        tables["sample_annotation"] += chained(track)
    for name, records in tables.items():
        save(f"{VERSION}/{name}.json", json.dumps(records, indent=0).encode())
    messages = {
        "pose": [{"utime": START_US + step, "pos": [40.0 + step, 35.0, 0.0]} for step in range(3)],
        "route": [[40.0, 37.0], [42.0, 37.0]],
        "meta": {"POSE": {"message_count": 3}},
    }
    for name, content in messages.items():
        save(f"can_bus/scene-0103_{name}.json", json.dumps(content).encode())
    return root
