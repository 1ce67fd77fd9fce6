"""nuScenes' tables, maps and sensor files, for `fuzzing.py`."""

import contextlib
import math

from fuzz_readers import ONE, first, reader, tables
from map_questions import odd_map, write_map
from sensor_rig import VERSION, write_rig
from support import dump, load

import roadtest
from roadtest.compat.nuscenes import NuScenes
from roadtest.compat.nuscenes.can_bus.can_bus_api import NuScenesCanBus
from roadtest.compat.nuscenes.eval.common import loaders
from roadtest.compat.nuscenes.eval.detection.data_classes import DetectionBox
from roadtest.compat.nuscenes.eval.prediction.config import load_prediction_config
from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap
from roadtest.compat.nuscenes.prediction import PredictHelper
from roadtest.compat.nuscenes.utils.data_classes import LidarPointCloud
from roadtest.formats.nuscenes.inventory import take_inventory
from roadtest.formats.nuscenes.splits import find_splits
from roadtest.formats.pcd import read_pcd
from roadtest.report.audit import table
from roadtest.report.inventory import inventory_text
from roadtest.report.splits import split_text

SCENE, PLACE = "scene-0103", "boston-seaport"


def _sensor_files(root):
    return first(root, "LIDAR_TOP-3*", "RADAR_FRONT-3*", "CAM_FRONT-3*")


@reader
def pcd(folder):
    path = folder / "a.pcd"
    head = "FIELDS x y\nSIZE 4 2\nTYPE F I\nCOUNT 1 1\nWIDTH 3\nHEIGHT 1\nDATA binary\n"
    path.write_bytes(head.encode() + bytes(18))
    return [path], lambda path, out: read_pcd(path, "scan", "xy", by_name=True)


@reader
def map_expansion(folder):
    def call(path, out):
        index, patch = roadtest.MapIndex(roadtest.open_map(folder, PLACE)), (30, 20, 60, 60)
        index.nearest_lanes([(20, 12), (41, 13)])
        index.mask(roadtest.Patch(30, 20, 0.3, 60, 60), roadtest.Layer, (8, 8))
        index.crop(roadtest.Patch(30, 20, 0.3, 60, 60))
        city = NuScenesMap(folder, PLACE)
        city.get_records_in_radius(20, 12, 30, None)
        city.layers_on_point(20, 12)
        city.get_map_mask(patch, 17, None, (8, 8))
        city.get_map_geom(patch, 17, None)
        city.get_closest_lane(20, 12)
        city.discretize_centerlines(2)
        return city.json_obj

    return [write_map(odd_map(), folder)], call


@reader
def can_bus(folder):
    sensors = roadtest.Sensors(write_rig(folder))

    def call(path, out):
        for message in ("pose", "route"):
            sensors.can_bus(SCENE, message)
        bus = NuScenesCanBus(folder, max_misalignment=1)
        bus.get_messages(SCENE, "meta")

    return sorted(folder.glob("can_bus/*")), call


@reader
def sensors(folder):
    def call(path, out):
        dataset = roadtest.Sensors(folder)
        for sample in (dataset[at] for at in range(min(len(dataset), 2))):
            scans = [*sample.of("lidar"), *sample.of("radar")]
            clouds = [scan.points("level", sweeps=3, clearance_m=1) for scan in scans]
            for scan, cloud in zip(scans, clouds):
                cloud.inside(scan.boxes("level"))
            for camera in sample.of("camera"):
                camera.image()
                camera.sees(camera.boxes())
                list(map(camera.project, clouds))
        with contextlib.suppress(KeyError):  # The caller's token may be the one that was changed.
            dataset.reading("LIDAR_TOP-2").boxes()

    return tables(write_rig(folder)) + _sensor_files(folder), call


@reader
def drop_in(folder):
    def call(path, out):
        nusc = NuScenes(VERSION, folder, verbose=False)
        for name in nusc.table_names:
            for record in getattr(nusc, name):
                nusc.getind(name, record["token"])
        for record in nusc.map:
            record["mask"].is_on_mask(40, 35)
        loaders.load_gt(nusc, "mini_val", DetectionBox)

    return tables(write_rig(folder)) + first(folder, "road.png"), call


@reader
def drop_in_records(folder):
    def walk(nusc, helper):
        for data in nusc.sample_data:
            nusc.get_sample_data(data["token"])
        for sample in nusc.sample[:3]:
            LidarPointCloud.from_file_multisweep(nusc, sample, "LIDAR_TOP", "LIDAR_TOP", 3)
            helper.get_future_for_sample(sample["token"], 3, True)
            helper.get_map_name_from_sample_token(sample["token"])
        for box in nusc.sample_annotation:
            nusc.box_velocity(box["token"])
            helper.get_acceleration_for_agent(box["instance_token"], box["sample_token"])

    def call(path, out):
        nusc = NuScenes(VERSION, folder, verbose=False)
        # Records are handed out unchecked, and fail as in the devkit: see docs/compat.md.
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            walk(nusc, PredictHelper(nusc))

    sound = NuScenes(VERSION, write_rig(folder), verbose=False)
    walk(sound, PredictHelper(sound))
    return tables(folder), call


@reader
def drop_in_results(folder):
    nusc = NuScenes(VERSION, write_rig(folder), verbose=False)
    box = DetectionBox(
        "sample-0", (45, 37, 0), (1, 2, 1), (1, 0, 0, 0), (math.nan, 0), detection_score=0.5
    )
    path = dump({"meta": {}, "results": {"sample-0": [box.serialize()] * 2}}, folder / "a.json")

    def call(path, out):
        boxes, _ = loaders.load_prediction(path, 500, DetectionBox)
        if boxes.sample_tokens == ["sample-0"]:
            loaders.filter_eval_boxes(nusc, loaders.add_center_dist(nusc, boxes), {"car": 50})

    return [path], call


@reader
def info_and_audit(folder):
    def call(path, out):
        inventory_text(take_inventory(roadtest.open(folder), 1))
        audit = roadtest.audit_dataset(folder, **ONE)
        table(audit)
        audit.items()
        return None if path.stat().st_size % 8 else audit  # Saving draws, which is slow.

    return tables(write_rig(folder)) * 2 + _sensor_files(folder), call


@reader
def splitting(folder):
    root = write_rig(folder / "data")
    (scene,), samples = (load(root / VERSION / f"{name}.json") for name in ("scene", "sample"))
    dump([scene, {**scene, "token": "other", "name": "other"}], root / VERSION / "scene.json")
    dump([*samples[:2], {**samples[2], "scene_token": "other"}], root / VERSION / "sample.json")

    def call(path, out):
        split_text(roadtest.split(root, gap_m=1, candidates=1, out=out, **ONE))

    return [path for path in tables(root) if "annotation" not in path.name], call


@reader
def split_lists(folder):
    store = roadtest.open(write_rig(folder))
    files = [dump({"own": [SCENE]}, store.path("splits")), dump([SCENE], folder / "list.json")]
    files.append(folder / "list.txt")
    files[2].write_text(f"{SCENE}\nsample-1, sample-2\n")
    nusc = NuScenes(VERSION, folder, verbose=False)

    def call(path, out):
        if path == files[0]:
            loaders.get_samples_of_custom_split("own", nusc)
        find_splits([store], "own" if path == files[0] else path)

    return files, call


@reader
def prediction_config(folder):
    content = {"name": "MinADEK", "k_to_report": [1, 5], "aggregators": [{"name": "RowMean"}]}
    path = dump({"seconds": 6, "metrics": [content]}, folder / "config.json")
    return [path], lambda path, out: load_prediction_config(None, str(path))
