"""Points, boxes and cameras in any frame, against the devkit's values and by hand."""

import pickle

import naive
import numpy as np
import pytest
from sensor_rig import START_US, radar_file, write_rig
from support import CASES, load

from roadtest import InputError
from roadtest.formats.nuscenes.sensor_files import read_image, read_lidar, read_radar
from roadtest.report.sensors import draw_sample
from roadtest.sensors.dataset import Sensors

EXPECTED = load(CASES / "devkit-calls" / "expected.json.xz")
# The devkit holds lidar points as float32, also in the global frame, and subtracts scaled stamps.
FLOAT32_M, STAMP_S = 1e-4, 1e-6


@pytest.fixture(scope="module")
def sensors(tmp_path_factory):
    return Sensors(write_rig(tmp_path_factory.mktemp("rig")))


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_boxes(boxes, expected, kept=slice(None)):
    assert len(boxes.center_m[kept]) == len(expected)
    for row, box in zip(np.arange(len(boxes))[kept], expected):
        assert_close(boxes.center_m[row], box["center"]["values"])
        assert_close(boxes.size_lwh_m[row, [1, 0, 2]], box["wlh"]["values"])
        assert_close(boxes.rotation_wxyz[row], box["orientation"]["values"])
        assert boxes.classes[boxes.label[row]] == box["name"]


def test_boxes_at_key_frames_and_between_them(sensors):
    for index, record in enumerate(EXPECTED["tables"]["sample_data"]):
        reading = sensors.reading(record["token"])
        boxes, is_camera = reading.boxes(), reading.modality == "camera"
        for whole, (expected, _) in zip((True, False), EXPECTED["sensor boxes"][5 * index :]):
            kept = reading.sees(boxes, whole=whole) if is_camera else slice(None)
            assert_boxes(boxes, expected, kept)
    for step, expected in enumerate(EXPECTED["global boxes"]):
        assert_boxes(sensors.reading(f"LIDAR_TOP-{step}").boxes("global"), expected)


def test_box_velocities_turn_with_the_frame(sensors):
    lidar = sensors["sample-1"]["LIDAR_TOP"]
    velocity = [*EXPECTED["velocities"][2]["values"][:2], 0]  # Of box-0-1.
    pose = sensors.store.get("ego_pose", lidar.token)["rotation"]
    back = naive.conjugate(pose / np.linalg.norm(pose))
    assert_close(lidar.boxes("ego").velocity_mps[0], naive.rotate(back, velocity)[:2])
    assert np.hypot(*lidar.boxes("level").velocity_mps[0]) == pytest.approx(np.hypot(*velocity[:2]))


@pytest.mark.parametrize(
    ("kind", "channel", "field", "row", "tolerance_m"),
    [("lidar", "LIDAR_TOP", "intensity", 3, FLOAT32_M), ("radar", "RADAR_FRONT", "rcs", 5, 1e-9)],
)
def test_sweeps_are_gathered_as_the_devkit_does(sensors, kind, channel, field, row, tolerance_m):
    for index, (cloud, ages) in enumerate(EXPECTED[kind][:3]):
        sample = pickle.loads(pickle.dumps(sensors))[index]
        points = sample[channel].points(sample["LIDAR_TOP"], sweeps=5, clearance_m=1)
        assert_close(points.xyz_m.T, cloud["values"][:3], tolerance_m)
        assert_close(points.age_s, ages["values"][0], STAMP_S)
        assert points.fields[field].tolist() == cloud["values"][row]


def test_radar_velocities_turn_with_the_frame(sensors):
    radar = sensors[0]["RADAR_FRONT"]
    points = radar.points("ego", all_states=True)
    assert (len(points), len(radar.points())) == (5, 2)
    vx, vy = points.fields["vx_comp"], points.fields["vy_comp"]
    cos, sin = 0.96**2 - 0.28**2, 2 * 0.96 * 0.28
    assert_close(points.velocity_mps.T, [cos * vx - sin * vy, sin * vx + cos * vy, 0 * vx])


@pytest.mark.parametrize("frame", ["sensor", "ego", "level", "global"])
def test_projection_is_the_same_from_any_frame(sensors, frame):
    pixels, depth = EXPECTED["lidar"][3]
    seen = sensors[1]["CAM_FRONT"].project(sensors[1]["LIDAR_TOP"].points(frame), nearest_m=2)
    assert_close(seen.depth_m, depth["values"], FLOAT32_M)
    assert_close(seen.pixels.T, pixels["values"][:2], FLOAT32_M * 90 / 2)


def test_real_key_frame(reference):
    expected = load(reference / "cases/nuscenes-real/geometry-keyframe/expected.json")
    sample = Sensors(reference / "data/nuscenes-keyframe")[0]
    points = sample["LIDAR_TOP"].points()
    counts = points.inside(sample["LIDAR_TOP"].boxes()).sum(axis=1)
    assert counts.tolist() == [box["points_in_box"] for box in expected["boxes_in_lidar_frame"]]
    for camera in sample.of("camera"):
        official, seen = expected["cameras"][camera.channel], camera.project(points)
        tokens = np.array(sample.record["anns"])[camera.sees(camera.boxes())]
        assert tokens.tolist() == official["visible_box_tokens"]
        assert len(seen.rows) == official["projected_points"]
        assert_close(seen.depth_m.mean(), official["mean_depth"], FLOAT32_M)


def test_can_bus_comes_as_columns(sensors):
    pose = sensors.can_bus(sensors[0].scene)
    assert pose["utime"].tolist() == [START_US, START_US + 1, START_US + 2]
    assert pose["pos"][:, 0].tolist() == [40, 41, 42]
    assert sensors.can_bus("scene-0103", "route")["route"].tolist() == [[40, 37], [42, 37]]


def test_a_sample_is_drawn(sensors, tmp_path):
    figure = draw_sample(sensors[2], tmp_path / "sample.png", sweeps=3, lidar_in_cameras=True)
    assert [ax.get_title() for ax in figure.axes[1:]] == ["CAM_FRONT", "CAM_BACK"]
    assert len(figure.axes[0].collections[0].get_offsets()) == 3 * 40
    assert read_image(tmp_path / "sample.png").std() > 10
    assert_close(sensors[2]["CAM_BACK"].image()[0, 0], [0, 100, 200], 2)


def test_mistakes_are_named(sensors):
    sample = sensors[-2]
    for call, message in [
        (sample["CAM_BACK"].points, "choose a lidar or radar channel"),
        (sample["LIDAR_TOP"].image, "choose a camera channel"),
        (lambda: sample["LIDAR_TOP"].points("world"), "sensor, ego, level, global"),
        (lambda: sample["LIDAR_TOP"].points(sweeps=0), "Give 1"),
        (lambda: sensors.can_bus("scene-0103", "speed"), "no CAN message 'speed'"),
        (lambda: sensors.can_bus("scene-0103", "meta"), "no list of messages"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(KeyError, match="but LIDAR_TOP, RADAR_FRONT"):
        sample["LIDAR"]


SCAN = radar_file([[1] * 18] * 2)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_lidar, bytes(48), "no whole number of points"),
        (read_lidar, None, "cannot read it"),
        (read_image, b"", "no image"),
        (read_radar, SCAN[:-2], "ends after 1 of its 2 points"),
        (read_radar, SCAN.replace(b"binary", b"ascii"), "no nuScenes radar scan"),
        (read_radar, SCAN.replace(b"SIZE 4", b"SIZE 3"), "no nuScenes radar scan"),
        (read_radar, SCAN.replace(b"COUNT 1", b"COUNT 2"), "no nuScenes radar scan"),
    ],
)
def test_damaged_files_are_named(tmp_path, read, content, message):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=f"file: .*{message}"):
        read(tmp_path / "file")
