"""A sample's share of the mmdetection3d and OpenPCDet converters, written against the devkit."""

import zlib
from array import array
from collections import defaultdict

import numpy as np
from nuscenes.utils.geometry_utils import transform_matrix
from pyquaternion import Quaternion

SWEEPS = 10


class Output:
    """Numbers by name, and a checksum of each text, so that two runs can be compared."""

    def __init__(self):
        self.columns = defaultdict(lambda: array("d"))

    def add(self, **values):
        for name, value in values.items():
            if isinstance(value, str):
                self.columns[name].append(zlib.crc32(value.encode()) / 2**32)
            else:
                self.columns[name].frombytes(np.asarray(value, float).tobytes())

    def figure(self):
        return sum(np.nanmean(np.abs(column)) for column in self.columns.values())


def mount_and_pose(nusc, data):
    mount = nusc.get("calibrated_sensor", data["calibrated_sensor_token"])
    return mount, nusc.get("ego_pose", data["ego_pose_token"])


def earlier_sweeps(nusc, data, count):
    while count and data["prev"]:
        data = nusc.get("sample_data", data["prev"])
        count -= 1
        yield data


def cameras_of(sample):
    return [token for channel, token in sample["data"].items() if channel.startswith("CAM")]


def like_mmdetection3d(nusc, sample, out):
    """Its calls: boxes of every sensor, and poses through pyquaternion's own matrices."""

    def global_from_sensor(data):
        mount, pose = mount_and_pose(nusc, data)
        ego = Quaternion(pose["rotation"]).rotation_matrix
        turn = ego @ Quaternion(mount["rotation"]).rotation_matrix
        return turn, ego @ mount["translation"] + pose["translation"]

    lidar = nusc.get("sample_data", sample["data"]["LIDAR_TOP"])
    path, boxes, _ = nusc.get_sample_data(lidar["token"])
    lidar_turn, lidar_place = global_from_sensor(lidar)
    out.add(lidar_path=path)
    others = list(earlier_sweeps(nusc, lidar, SWEEPS))
    for token in cameras_of(sample):
        _, seen, intrinsic = nusc.get_sample_data(token)
        out.add(intrinsic=intrinsic, seen=" ".join(box.token for box in seen))
        out.add(seen_center=[box.center for box in seen])
        others.append(nusc.get("sample_data", token))
    for data in others:
        turn, place = global_from_sensor(data)
        out.add(
            sensor_path=nusc.get_sample_data_path(data["token"]),
            lidar_from_sensor_turn=lidar_turn.T @ turn,
            lidar_from_sensor_place=lidar_turn.T @ (place - lidar_place),
        )
    annotations = [nusc.get("sample_annotation", token) for token in sample["anns"]]
    velocity = np.array([nusc.box_velocity(token) for token in sample["anns"]]).reshape(-1, 3)
    out.add(
        center=[box.center for box in boxes],
        wlh=[box.wlh for box in boxes],
        yaw=[box.orientation.yaw_pitch_roll[0] for box in boxes],
        names=" ".join(box.name for box in boxes),
        velocity=velocity[:, :2] @ lidar_turn[:2, :2],
        points=[each["num_lidar_pts"] + each["num_radar_pts"] for each in annotations],
    )


def like_openpcdet(nusc, sample, out):
    """Its calls: `transform_matrix` for each sweep, and boxes moved one at a time."""

    def matrix(record, inverse=False):
        return transform_matrix(record["translation"], Quaternion(record["rotation"]), inverse)

    lidar = nusc.get("sample_data", sample["data"]["LIDAR_TOP"])
    mount, pose = mount_and_pose(nusc, lidar)
    lidar_from_global = matrix(mount, inverse=True) @ matrix(pose, inverse=True)
    path, _, intrinsic = nusc.get_sample_data(sample["data"]["CAM_FRONT"])
    out.add(front_path=path, front_intrinsic=intrinsic)
    for data in earlier_sweeps(nusc, lidar, SWEEPS - 1):
        own_mount, own_pose = mount_and_pose(nusc, data)
        out.add(
            lidar_from_sweep=lidar_from_global @ matrix(own_pose) @ matrix(own_mount),
            time_lag=1e-6 * lidar["timestamp"] - 1e-6 * data["timestamp"],
        )
    boxes = nusc.get_boxes(lidar["token"])
    for box in boxes:
        box.velocity = nusc.box_velocity(box.token)
        for record in (pose, mount):
            box.translate(-np.array(record["translation"]))
            box.rotate(Quaternion(record["rotation"]).inverse)
    headings = np.array([box.orientation.rotation_matrix[:2, 0] for box in boxes])
    out.add(
        moved_center=[box.center for box in boxes],
        moved_velocity=[box.velocity for box in boxes],
        moved_heading=headings,
        tokens=" ".join(box.token for box in boxes),
    )
