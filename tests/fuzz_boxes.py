"""Boxes in 3D and in images, for `fuzzing.py`."""

import shutil
import zlib
from pathlib import Path
from unittest import mock

from fusion_support import as_coco, write_dataset, write_folder, write_lidar
from fuzz_readers import ONE, copies, first, reader, small_town, tables
from support import CASES, dump, load, unpack

import roadtest
from roadtest.selftest.tasks import INPUTS
from roadtest.synth.nuscenes import SPLIT, VERSION, write_detection_example, write_tracking_example


@reader
def coco(folder):
    files = copies(folder, INPUTS / "coco.json", INPUTS / "coco-truth.json")
    dump(load(files[0])[:12], files[0])
    return files, lambda path, out: roadtest.score_boxes_2d(*files, **ONE)


@reader
def nuimages(folder):
    root = unpack(CASES / "nuimages", folder)

    def call(path, out):
        roadtest.export_coco(root, out / "coco.json")
        images = roadtest.open(root)
        images.segmentation(images.images[0])

    return tables(root) + first(root, "object_ann.json", "surface_ann.json") * 3, call


@reader
def json_pieces(folder):
    root, (path,) = (
        unpack(INPUTS, folder / "data", "detection"),
        copies(folder, INPUTS / "detection.json"),
    )
    packed = Path(shutil.make_archive(folder / "packed", "zip", folder, path.name))

    def call(path, out):
        with mock.patch("roadtest.formats.json_pieces.PIECE_BYTES", 16):
            roadtest.score_detection(path, root, **ONE)

    return [path, path, packed], call


def _used(run, path):
    """Saving and resampling take longer than scoring, so only some inputs go on to them."""
    run.official_files(), run.items(), run.metrics, run.coverage
    if zlib.crc32(path.read_bytes()) % 4 == 0:
        roadtest.intervals(run, resamples=20)
        roadtest.slices_of(run, "range:0-30")
        return run
    return None


def _town(folder):
    town = small_town(2)
    return *write_detection_example(town, folder), write_tracking_example(town, folder)


def _few(path, most):
    file = load(path)
    return dump({**file, "results": {key: b[:most] for key, b in file["results"].items()}}, path)


@reader
def detection_results(folder):
    root, results, _ = _town(folder)
    files = [_few(results, 20)]
    return files, lambda path, out: _used(roadtest.score_detection(path, root, **ONE), path)


@reader
def tracking_results(folder):
    root, _, results = _town(folder)
    files = [_few(results, 20)] * 4 + first(root, "sample.json", "sample_annotation.json")
    return files, lambda path, out: _used(roadtest.score_tracking(results, root, **ONE), path)


@reader
def detection_protocol(folder):
    root, results, _ = _town(folder)
    tree = {"car": "wheels", "bus": "wheels", "wheels": "object", "barrier": "object"}
    own = {
        "class_range": {"car": 50, "bus": 40, "barrier": 30},
        "parents": tree,
        "groups": {"many": ["car"], "few": ["bus", "barrier"]},
        "categories": {"vehicle.car": "car", "vehicle.bus.rigid": "bus"},
    }
    more = {"levels": [0, 1], "attributes": ["vehicle.moving"], "half_turn_classes": ["bus"]}
    more |= {"unscored_errors": {"bus": ["vel_err"]}, "metric_type": "hierarchy"}
    configs = {
        "devkit": roadtest.DetectionProtocol().config(),
        "fork": roadtest.DetectionProtocol.load("lt3d").config(),
        "taxonomy": own,
        "own": {**own, **more},
    }
    file = load(results)
    for boxes in file["results"].values():
        boxes[:] = [{**box, "attribute_name": ""} for box in boxes if box["detection_name"] in tree]
    dump(file, results)

    def call(path, out):
        protocol = roadtest.Taxonomy.load(path) if path.stem == "taxonomy" else path
        return _used(roadtest.score_detection(results, root, protocol=protocol, **ONE), path)

    return [dump(config, folder / f"{name}.json") for name, config in configs.items()], call


@reader
def tracking_protocol(folder):
    root, _, results = _town(folder)
    config = roadtest.TrackingProtocol(num_thresholds=5, frame_s=0.1).config()

    def call(path, out):
        return _used(roadtest.score_tracking(results, root, protocol=path, **ONE), path)

    return [dump(config, folder / "config.json")], call


@reader
def split_files(folder):
    root, results, _ = _town(folder)
    names = ["town-0000", *load(results)["results"]]
    (folder / "split.txt").write_text("\n".join(names))
    files = [
        folder / "split.txt",
        dump(names, folder / "split.json"),
        root / VERSION / "splits.json",
    ]

    def call(path, out):
        roadtest.score_detection(results, root, split=SPLIT if path == files[2] else path, **ONE)

    return files, call


@reader
def av2_detection(folder):
    root = Path(shutil.copytree(CASES / "av2-detection", folder / "av2"))
    config = dump(roadtest.Av2Protocol(max_range_m=60).config(), root / "config.json")
    results = root / "detections.feather"
    files = first(root / "val", "annotations.feather", "city_*.feather", "log_map_*.json")

    def call(path, out):
        return _used(roadtest.score_av2_detection(results, root, protocol=config, **ONE), path)

    return [results, results, config, *files], call


@reader
def fusion_filter(folder):
    lidar = write_lidar(folder / "lidar.json")
    camera = Path(shutil.copy(_few(lidar, 10), folder / "camera.json"))
    settings = {"method": "filter", "format": 1, "radius_m": {"child": 4, "truck": None}}
    files = [lidar, camera, dump(settings, folder / "settings.json")]

    def call(path, out):
        roadtest.fuse(lidar, camera, settings=files[2], out=out / "fused.json", **ONE).summary()

    return files, call


@reader
def fusion_late(folder):
    root, lidar = write_dataset(folder / "data"), _few(write_lidar(folder / "lidar.json"), 10)
    texts, whole = write_folder(folder / "texts"), dump(as_coco(), folder / "coco.json")
    settings = {"method": "late", "weight": {"car": 2}, "prior": {"car": 0.2}, "min_iou": 0.3}
    settings = dump({**settings, "min_lidar_score": 0, "fitted_on": "a"}, folder / "settings.json")

    def call(path, out):
        options = {"data": root, "settings": settings, "out": out / "fused.json", **ONE}
        roadtest.fuse(lidar, whole if path == whole else texts, **options).summary()

    longest = max(sorted(texts.iterdir()), key=lambda path: path.stat().st_size)
    poses = first(root, "calibrated_sensor.json", "ego_pose.json", "sample_data.json")
    return [lidar, whole, whole, longest, settings, *poses], call
