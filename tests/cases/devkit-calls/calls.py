"""Calls that give the same under nuscenes-devkit and under the drop-in.

To write expected.json.xz, run this file with the devkit's Python and tests/ on PYTHONPATH.
"""

import json
import lzma
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
from pyquaternion import Quaternion
from sensor_rig import VERSION, write_rig


def plain(value):
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items() if key != "mask"}
    if isinstance(value, (np.ndarray, np.generic)):
        return {"type": str(value.dtype), "shape": list(value.shape), "values": value.tolist()}
    if hasattr(value, "wlh"):
        return plain({**vars(value), "orientation": value.orientation.elements})
    if isinstance(value, (str, int, float)) or value is None:
        return value
    return [plain(each) for each in value]


def calls(package, root):
    """What each group of calls gives, as JSON values."""
    classes, geometry, splits, colors = (
        import_module(f"{package}.utils.{name}")
        for name in ("data_classes", "geometry_utils", "splits", "color_map")
    )
    prediction = import_module(f"{package}.prediction")
    nusc = import_module(package).NuScenes(VERSION, str(root), verbose=False)
    data = [record["token"] for record in nusc.sample_data]
    annotations = [record["token"] for record in nusc.sample_annotation]
    found = {
        "tables": {name: getattr(nusc, name) for name in nusc.table_names},
        "indexes": [
            [nusc.getind("sample_annotation", token) for token in annotations],
            nusc.field2token("sample_annotation", "category_name", "animal"),
            nusc.field2token("sample_annotation", "num_lidar_pts", 3.0),
            nusc.field2token("sample_annotation", "attribute_tokens", ["moving"]),
            nusc.field2token("sample_data", "is_key_frame", True),
        ],
        "splits": [splits.create_splits_scenes(), colors.get_colormap()],
        "global boxes": [nusc.get_boxes(token) for token in data[:7]],
        "sensor boxes": [
            nusc.get_sample_data(token, *options)[1:]
            for token in data
            for options in [(0,), (1,), (2, annotations[::9]), (2, annotations[:2], True), (1, [])]
        ],
        "velocities": [nusc.box_velocity(t, limit) for t in annotations for limit in (1.5, 0.6)],
    }

    turn = Quaternion(0.3, -0.2, 0.1, 1.2)
    box = classes.Box([1.0, 2, 13], [2, 5, 1.5], turn.unit, 2.0, 0.5, (1, 2, 0), "car", "token")
    before = box.copy()
    box.rotate(Quaternion(2, 0.1, -0.3, 0.2))
    box.translate(np.array([0.5, -1, 2]))
    grid = np.mgrid[-9:9:0.9, -9:9:0.9, 14:16].reshape(3, -1)
    camera = np.array([[90, 0, 80], [0, 90, 45], [0, 0, 1]])
    found["box"] = [
        *(before, box, repr(box), bool(box == before), bool(box == box.copy())),
        *(box.corners(1.2), box.bottom_corners(), box.rotation_matrix),
        [np.flatnonzero(geometry.points_in_box(box, grid, factor)) for factor in (1, 2)],
        [geometry.box_in_image(box, camera, (50, 90), level) for level in geometry.BoxVisibility],
        [geometry.view_points(box.corners(), camera, normalize) for normalize in (True, False)],
        geometry.view_points(box.corners(), np.arange(12).reshape(3, 4), True),
        geometry.view_points(box.corners(), np.array([[0, 1], [2, 0]]), False),
        [geometry.transform_matrix([1, 2, 3], turn, inverse) for inverse in (True, False)],
        geometry.transform_matrix(),
    ]

    def swept(kind, channel, sample):
        cloud, ages = kind.from_file_multisweep(nusc, sample, channel, "LIDAR_TOP", nsweeps=5)
        return cloud.points, ages

    radar, path = classes.RadarPointCloud, nusc.get_sample_data_path("RADAR_FRONT-0")
    found["radar"] = [swept(radar, "RADAR_FRONT", sample) for sample in nusc.sample[:3]]
    found["radar"] += [radar.from_file(path, [0, 4], [1, 7], [2, 3]).points]
    found["lidar"] = [swept(classes.LidarPointCloud, "LIDAR_TOP", s) for s in nusc.sample[:3]]
    found["lidar"] += [
        nusc.explorer.map_pointcloud_to_image(scanner, "CAM_FRONT-3", 2.0, shaded)[:2]
        for scanner, shaded in [("LIDAR_TOP-3", False), ("LIDAR_TOP-1", True)]
    ]
    found["radar"] += nusc.explorer.map_pointcloud_to_image("RADAR_FRONT-3", "CAM_BACK-3")[:2]

    helper, found["prediction"] = prediction.PredictHelper(nusc), []
    for record in nusc.sample_annotation:
        agent = record["instance_token"], record["sample_token"]
        rates = (
            getattr(helper, f"get_{name}_for_agent")(*agent, limit)
            for name in ("velocity", "acceleration", "heading_change_rate")
            for limit in (1.5, 2)
        )
        found["prediction"] += [
            [helper.get_future_for_agent(*agent, s, local) for s, local in [(1, True), (3, False)]],
            [helper.get_past_for_agent(*agent, seconds, True) for seconds in (0, 0.4, 1.6, 3)],
            [each["token"] for each in helper.get_past_for_agent(*agent, 1, False, False)],
            list(map(float, rates)),
        ]
    found["prediction"] += [
        helper.get_future_for_sample("sample-1", 2.5, True),
        helper.get_past_for_sample("sample-2", 1, False),
        helper.get_map_name_from_sample_token("sample-0"),
        prediction.convert_local_coords_to_global(grid[:2, :3].T, [5, 6, 7], turn.q),
    ]

    can = import_module(f"{package}.can_bus.can_bus_api").NuScenesCanBus(str(root))
    found["can"] = [
        [can.get_messages("scene-0103", name) for name in ("pose", "route", "meta")],
        [can.can_blacklist, can.route_blacklist, can.all_messages],
        can.get_pose_and_route("scene-0103"),
        [list(map(str, can.list_misaligned_routes(limit))) for limit in (2.1, 2.3)],
    ]
    x, y = np.full(60, 30.0), np.arange(60) * 1.3 - 2
    masks = [nusc.map[0]["mask"], type(nusc.map[0]["mask"])(str(root / "maps/road.png"), 0.3)]
    found["mask"] = [
        [mask.is_on_mask(x, y), mask.is_on_mask(x, y, 2), mask.to_pixel_coords(x, y)]
        for mask in masks
    ]
    return plain(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        expected = calls("nuscenes", write_rig(Path(folder)))
    with lzma.open(Path(__file__).with_name("expected.json.xz"), "wt") as file:
        json.dump(expected, file)
