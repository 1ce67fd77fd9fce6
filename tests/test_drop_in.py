"""The drop-in against what nuscenes-devkit gives, and the behaviour that its callers rely on."""

import copy
import json
import multiprocessing
import pickle
import random
import runpy
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from matplotlib import pyplot
from pyquaternion import Quaternion
from sensor_rig import VERSION, write_rig
from support import CASES, dump, load

from roadtest import InputError
from roadtest.compat.nuscenes import NuScenes
from roadtest.compat.nuscenes.can_bus.can_bus_api import NuScenesCanBus
from roadtest.compat.nuscenes.utils import splits
from roadtest.compat.nuscenes.utils.data_classes import Box, LidarPointCloud, RadarPointCloud
from roadtest.compat.nuscenes.utils.geometry_utils import points_in_box

EXPECTED = load(CASES / "devkit-calls" / "expected.json.xz")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return write_rig(tmp_path_factory.mktemp("rig"))


@pytest.fixture(scope="module")
def found(rig):
    calls = runpy.run_path(str(CASES / "devkit-calls" / "calls.py"))["calls"]
    return calls("roadtest.compat.nuscenes", rig)


@pytest.fixture
def nusc(rig, monkeypatch):
    """Its tables drop records at every chance."""
    monkeypatch.setattr("roadtest.compat.tables.KEPT", 1)
    return NuScenes(VERSION, str(rig), verbose=False)


def assert_alike(found, expected, where):
    assert type(found) is type(expected), where
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_alike(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for index, pair in enumerate(zip(found, expected)):
            assert_alike(*pair, f"{where}/{index}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=0, abs=1e-9, nan_ok=True), where
    else:
        assert found == expected, where


def read_everything(nusc):
    return sum(1 for _ in range(3) for name in nusc.table_names for _ in getattr(nusc, name))


def python(folder, code):
    (folder / "script.py").write_text(code)
    line = [sys.executable, str(folder / "script.py")]
    done = subprocess.run(line, capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("group", EXPECTED)
def test_calls_give_what_the_devkit_gives(found, group):
    assert_alike(found[group], EXPECTED[group], group)


def test_real_key_frame(reference):
    expected = load(reference / "cases/nuscenes-real/geometry-keyframe/expected.json")
    nusc = NuScenes("v1.0-mini", str(reference / "data/nuscenes-keyframe"), verbose=False)
    data = nusc.sample[0]["data"]
    path, boxes, _ = nusc.get_sample_data(data["LIDAR_TOP"])
    points = LidarPointCloud.from_file(path).points
    assert points.shape == (4, expected["lidar_points"])
    described = [
        {"token": box.token, "center": box.center.tolist(), "wlh": box.wlh.tolist()}
        | {"orientation": box.orientation.elements.tolist()}
        | {"points_in_box": int(points_in_box(box, points[:3]).sum())}
        for box in boxes
    ]
    assert_alike(described, expected["boxes_in_lidar_frame"], "lidar")
    for channel, camera in expected["cameras"].items():
        boxes = nusc.get_sample_data(data[channel])[1]
        pixels, depth, _ = nusc.explorer.map_pointcloud_to_image(data["LIDAR_TOP"], data[channel])
        described = [[box.token for box in boxes], [box.center.tolist() for box in boxes]]
        described += [len(depth), pixels[:2].mean(axis=1).tolist(), float(depth.mean(dtype=float))]
        assert_alike(described, list(camera.values()), channel)


def test_real_radar_scan(reference):
    expected = load(reference / "cases/nuscenes-real/radar/expected.json")
    (path,) = (reference / "data/nuscenes-radar").glob("*.pcd")
    RadarPointCloud.disable_filters()
    try:
        assert RadarPointCloud.from_file(path).points.T.tolist() == expected["no_filters"]
    finally:
        RadarPointCloud.default_filters()
    assert RadarPointCloud.from_file(path).points.T.tolist() == expected["default_filters"]


WRITES = {
    "new key": lambda record: record.update(extra=np.zeros(2)),
    "removed key": lambda record: record.pop("size"),
    "inside a list": lambda record: record["translation"].reverse(),
    "equal value of another type": lambda record: record.update(num_radar_pts=0.0),
    "tuple for list": lambda record: record.update(size=tuple(record["size"])),
    "any object": lambda record: record.update(rotation=Quaternion(record["rotation"])),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_writes_last(nusc, write):
    expected = copy.deepcopy(nusc.sample_annotation[1])
    assert not nusc.sample_annotation.edited()
    write(expected)
    write(nusc.get("sample_annotation", "box-0-1"))
    read_everything(nusc)
    assert nusc.sample_annotation.edited()
    for each in (nusc, pickle.loads(pickle.dumps(nusc)), copy.deepcopy(nusc)):
        record = each.get("sample_annotation", "box-0-1")
        assert type(record) is dict
        assert repr(record) == repr(expected)
        assert record is each.sample_annotation[1] is list(each.sample_annotation)[1]


def test_what_a_caller_holds_stays_part_of_its_table(nusc):
    record = nusc.get("ego_pose", "LIDAR_TOP-0")
    row = nusc.get("calibrated_sensor", "CAM_BACK")["camera_intrinsic"][0]
    data = nusc.sample[0]["data"]
    read_everything(nusc)
    record["note"], row[0], data["NEW"] = "late", 7, "token"
    del record, row, data
    read_everything(nusc)
    assert nusc.ego_pose[0]["note"] == "late"
    assert nusc.get_sample_data("CAM_BACK-0")[2][0, 0] == 7
    assert nusc.get("sample", "sample-0")["data"]["NEW"] == "token"


def test_methods_see_writes(nusc):
    nusc.get("ego_pose", "LIDAR_TOP-0").update(translation=[1, 0, 0], rotation=[1, 0, 0, 0])
    nusc.calibrated_sensor[0].update(translation=np.zeros(3), rotation=Quaternion().q)
    nusc.get("sample_annotation", "box-0-0").update(translation=[4, 5, 6], category_name="mine")
    box = nusc.get_sample_data("LIDAR_TOP-0")[1][0]
    assert (box.center.tolist(), box.name) == ([3, 5, 6], "mine")
    assert nusc.field2token("sample_annotation", "category_name", "mine") == ["box-0-0"]
    assert "box-0-0" not in nusc.field2token("sample_annotation", "category_name", "vehicle.car")
    for index, sample in enumerate(nusc.sample):
        sample["frame"] = index
    assert nusc.field2token("sample", "frame", 2) == ["sample-2"]


def test_records_that_were_only_read_do_not_pile_up(town, monkeypatch):
    monkeypatch.setattr("roadtest.compat.tables.KEPT", 8)
    monkeypatch.setattr("roadtest.formats.nuscenes.records.BLOCK", 8)
    nusc = NuScenes("v1.0-town", town[0], verbose=False)
    tracemalloc.start()
    for record in nusc.sample_annotation:
        nusc.get("sample_annotation", record["next"] or record["token"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < nusc.store.path("sample_annotation").stat().st_size / 2


def test_threads_lose_no_write(town, monkeypatch):
    monkeypatch.setattr("roadtest.compat.tables.KEPT", 1)
    nusc = NuScenes("v1.0-town", town[0], verbose=False)
    tokens = [record["token"] for record in nusc.sample_annotation]

    def write(name):
        for token in tokens:
            nusc.get("sample_annotation", token)[name] = True

    threads = [threading.Thread(target=write, args=(name,)) for name in "abc"]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert all({"a", "b", "c"} <= set(record) for record in nusc.sample_annotation)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_every_record(nusc, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        counts = pool.map_async(read_everything, [nusc] * 2).get(timeout=120)
    assert counts == [3 * sum(map(len, EXPECTED["tables"].values()))] * 2


def test_tables_act_as_lists(nusc):
    samples = EXPECTED["tables"]["sample"]
    assert nusc.sample == samples
    assert (nusc.sample[-1], nusc.sample[np.int64(1)]) == (samples[-1], samples[1])
    assert nusc.sample[::-2] + nusc.sample + [] == samples[::-2] + samples
    assert random.Random(0).sample(nusc.sample, 2) == random.Random(0).sample(samples, 2)
    assert json.loads(json.dumps(nusc.scene)) == EXPECTED["tables"]["scene"]
    with pytest.raises(IndexError):
        nusc.sample[4]
    nusc.sample.sort(key=lambda sample: -sample["timestamp"])
    nusc.sample.append({"token": "mine"})
    del nusc.sample[0]
    assert [sample["token"][-1] for sample in nusc.sample] == ["2", "1", "0", "e"]
    assert nusc.get("sample", "mine") is nusc.sample[3]
    assert nusc.getind("sample", "sample-0") == 2
    nusc.ego_pose = [{**pose, "translation": [0, 0, 0]} for pose in nusc.ego_pose]
    assert nusc.get("ego_pose", "CAM_BACK-2")["translation"] == [0, 0, 0]


def test_odd_but_valid_tables(tmp_path):
    """NaN, a token that repeats, two whose CRC-32 is the same, and one beyond ASCII."""
    records = [{"token": token, "at": at} for at, token in enumerate(["plumless", "é", "buckeroo"])]
    records += [{"token": "é", "at": float("nan")}]
    path = write_rig(tmp_path) / VERSION / "instance.json"
    dump([{**record, "category_token": "car"} for record in records] + load(path), path)
    nusc = NuScenes(VERSION, tmp_path, verbose=False)
    assert [nusc.getind("instance", token) for token in ("plumless", "buckeroo", "é")] == [0, 2, 3]
    assert np.isnan(nusc.get("instance", "é")["at"])
    assert nusc.field2token("instance", "token", "plumless") == ["plumless"]


def test_point_labels_become_tables(tmp_path):
    folder = write_rig(tmp_path) / VERSION
    dump([{"token": "LIDAR_TOP-0", "filename": "labels.bin"}], folder / "lidarseg.json")
    with pytest.raises(InputError, match="lack an index"):
        NuScenes(VERSION, tmp_path)
    car, animal = load(folder / "category.json")
    dump([{**car, "index": 17}, {**animal, "index": 1}], folder / "category.json")
    nusc = NuScenes(VERSION, tmp_path)
    assert nusc.get("lidarseg", "LIDAR_TOP-0")["filename"] == "labels.bin"
    assert list(nusc.colormap) == ["animal", "vehicle.car"]
    assert nusc.lidarseg_name2idx_mapping == {"vehicle.car": 17, "animal": 1}


def test_a_subclass_s_boxes_are_the_ones_moved(rig, nusc):
    class Moving(NuScenes):
        def get_box(self, token):
            box = super().get_box(token)
            box.velocity, box.mine = np.array([3.0, 4, 0]), True
            return box

    boxes = Moving(VERSION, rig, verbose=False).get_sample_data("CAM_FRONT-3")[1]
    assert [box.token for box in boxes] == [b.token for b in nusc.get_sample_data("CAM_FRONT-3")[1]]
    assert boxes[0].mine
    assert np.linalg.norm(boxes[0].velocity) == pytest.approx(5)


def test_mistakes_are_named(rig, nusc, tmp_path):
    with pytest.raises(AssertionError, match=r"no version 'v1\.0-trainval'\. It has v1\.0-mini"):
        NuScenes("v1.0-trainval", rig)
    with pytest.raises(AssertionError, match="no table 'samples'"):
        nusc.get("samples", "sample-0")
    for table in ("sample", "scene"):
        with pytest.raises(KeyError, match=f"{table} has no token ''"):
            nusc.get(table, "")
    with pytest.raises(AssertionError, match="without NaN"):
        Box([0, np.nan, 0], [1, 1, 1], Quaternion())
    with pytest.raises(ValueError, match=r"splits\.json"):
        splits.get_scenes_of_split("mine", nusc)
    with pytest.raises(NotImplementedError, match="overrides __load_table__"):
        type("Own", (NuScenes,), {"__load_table__": None})(VERSION, rig)
    (write_rig(tmp_path) / VERSION / "category.json").write_text("[]")
    with pytest.raises(InputError, match=r"instance\.json: record 'instance-0': category_token"):
        NuScenes(VERSION, tmp_path)


def test_can_messages_are_fresh_and_absent_ones_fail(rig):
    can = NuScenesCanBus(dataroot=rig)
    can.get_messages("scene-0103", "pose")[0].pop("pos")
    assert can.get_messages("scene-0103", "pose")[0]["pos"] == [40, 35, 0]
    for scene, message in [("scene-0161", "without CAN data"), ("scene-0001", "does not exist")]:
        with pytest.raises(InputError, match=message):
            can.get_messages(scene, "pose")


def test_box_render_draws_each_edge_in_its_colour():
    ax = pyplot.figure().add_subplot()
    Box([0, 0, 0], [2, 4, 1], Quaternion()).render(ax, colors="brk")
    spans = {c: np.vstack([e.get_xydata() for e in ax.lines if e.get_color() == c]) for c in "brk"}
    pyplot.close()
    assert {c: sorted(set(xy[:, 0])) for c, xy in spans.items()} == {
        "b": [0, 2],
        "r": [-2],
        "k": [-2, 2],
    }


@pytest.mark.parametrize(
    ("method", "token", "axes"),
    [
        ("render_sample", "sample-1", 3),
        ("render_sample_data", "RADAR_FRONT-3", 1),
        ("render_sample_data", "CAM_BACK-1", 1),
        ("render_pointcloud_in_image", "sample-1", 1),
        ("render_instance", "instance-1", 2),
    ],
)
def test_pictures_are_saved(nusc, tmp_path, monkeypatch, method, token, axes):
    monkeypatch.setattr(pyplot, "show", lambda: None)
    options = {"box_vis_level": 2} if method == "render_instance" else {}
    getattr(nusc, method)(token, out_path=str(tmp_path / "out.png"), **options)
    assert len(pyplot.gcf().axes) == axes
    pyplot.close()
    assert pyplot.imread(tmp_path / "out.png").std() > 0.05


def test_lists_are_printed(nusc, capsys):
    nusc.list_scenes(), nusc.list_categories(), nusc.list_attributes(), nusc.list_sample("sample-0")
    printed = capsys.readouterr().out
    for part in ("scene-0103", "width  4.00", "vehicle.moving: 15", "box-0-0: vehicle.car"):
        assert part in printed


def test_what_is_lacking_says_so(nusc):
    lacking = "drop-in for nuscenes-devkit does not"
    with pytest.raises(
        ModuleNotFoundError, match=f"{lacking} have the module nuscenes.utils.kitti"
    ):
        import roadtest.compat.nuscenes.utils.kitti  # noqa: F401
    with pytest.raises(ImportError, match=f"{lacking} have nuscenes.utils.kitti"):
        from roadtest.compat.nuscenes.utils import kitti  # noqa: F401
    with pytest.raises(ImportError, match=f"{lacking} have .*LidarSegPointCloud"):
        from roadtest.compat.nuscenes.utils.data_classes import LidarSegPointCloud  # noqa: F401
    with pytest.raises(AttributeError, match=f"{lacking} have NuScenes.render_scene"):
        nusc.render_scene("scene")
    with pytest.raises(NotImplementedError, match=lacking):
        nusc.render_sample("sample-0", show_lidarseg=True)
    assert not hasattr(splits, "anything")
    assert not hasattr(nusc, "lidarseg")


def test_install_gives_the_same_modules_also_in_spawned_workers(tmp_path):
    (tmp_path / "nuscenes.py").write_text("raise SystemExit('This stands for the real devkit.')")
    code = """
import importlib.util, multiprocessing, pickle, sys

def same():
    import nuscenes.utils.splits as splits
    from nuscenes import NuScenes
    import roadtest.compat.nuscenes as ours
    return NuScenes is ours.NuScenes and splits is ours.utils.splits and splits.__name__

if __name__ == "__main__":
    import roadtest.compat
    roadtest.compat.install()
    roadtest.compat.install()
    print(same(), importlib.util.find_spec("nuscenes.lidarseg"))
    print(pickle.loads(b"cnuscenes.utils.data_classes\\nBox\\n.").__name__)
    print(*{"matplotlib", "numba", "polars", "cv2"} & set(sys.modules))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply_async(same).get(60))
"""
    name = "roadtest.compat.nuscenes.utils.splits"
    assert python(tmp_path, code) == [name, "None", "Box", name]


def test_install_does_not_mix_with_an_imported_devkit_unasked(tmp_path):
    (tmp_path / "nuscenes.py").write_text("")
    code = """
import nuscenes, roadtest.compat
try:
    roadtest.compat.install()
except RuntimeError as error:
    print("replace=True" in str(error))
roadtest.compat.install(replace=True)
import nuscenes
print(nuscenes.__name__)
"""
    assert python(tmp_path, code) == ["True", "roadtest.compat.nuscenes"]
