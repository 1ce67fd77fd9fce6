"""Code written for nuscenes-devkit, which `features/drop_in.py` runs on it and on the drop-in.

Each job prepares, and returns the call to time. That returns a figure on which both must agree.
"""

import copy
import functools
import itertools
import json
import sys
import time
import zlib

if __name__ != "__main__":
    import roadtest.compat

    roadtest.compat.install()

import converter_walk
import numpy as np
from nuscenes import NuScenes
from nuscenes.eval.common import loaders
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection.algo import accumulate, calc_ap
from nuscenes.eval.detection.data_classes import DetectionBox
from nuscenes.eval.detection.evaluate import NuScenesEval
from nuscenes.map_expansion.map_api import NuScenesMap
from nuscenes.utils.data_classes import LidarPointCloud

VERSION, SPLIT, LOCATION = "v1.0-town", "town", "boston-seaport"
CONFIG = config_factory("detection_cvpr_2019")


def opened(root):
    return NuScenes(VERSION, root, verbose=False)


def tables(root):
    return lambda: len(opened(root).sample)


def walk(converter, root):
    nusc, out = opened(root), converter_walk.Output()

    def call():
        for sample in nusc.sample:
            converter(nusc, sample, out)
        return out.figure()

    return call


def sweeps(root):
    nusc = opened(root)
    read = functools.partial(LidarPointCloud.from_file_multisweep, nusc)
    samples = nusc.sample[4::5]
    return lambda: sum(read(s, "LIDAR_TOP", "LIDAR_TOP", 10)[0].nbr_points() for s in samples)


def evaluator(root):
    return NuScenesEval(opened(root), CONFIG, f"{root}/detection.json", SPLIT, f"{root}/out", False)


def detection(root):
    return lambda: evaluator(root).evaluate()[0].nd_score


def tracking(root):
    from nuscenes.eval.tracking.evaluate import TrackingEval

    given = config_factory("tracking_nips_2019"), f"{root}/tracking.json", SPLIT, f"{root}/out"
    return lambda: TrackingEval(*given, VERSION, root, False).main(render_curves=False)["amota"]


def curves(root):
    made = evaluator(root)
    return functools.partial(made.render, *made.evaluate())


def filtered(nusc):
    found, _ = loaders.load_prediction(f"{nusc.dataroot}/detection.json", 500, DetectionBox)
    samples = loaders.get_samples_of_custom_split(SPLIT, nusc)
    return [
        loaders.filter_eval_boxes(nusc, loaders.add_center_dist(nusc, boxes), CONFIG.class_range)
        for boxes in (loaders.load_gt_of_sample_tokens(nusc, samples, DetectionBox), found)
    ]


def loading(root):
    nusc = opened(root)
    return lambda: sum(len(boxes.all) for boxes in filtered(nusc))


def accumulating(root):
    """As a subclass of the evaluator does, on copies of its boxes."""
    boxes = filtered(opened(root))

    def call():
        truth, found = map(copy.deepcopy, boxes)
        return sum(
            calc_ap(accumulate(truth, found, name, CONFIG.dist_fcn_callable, limit), 0.1, 0.1)
            for name, limit in itertools.product(CONFIG.class_names, CONFIG.dist_ths)
        )

    return call


def city(root):
    return lambda: NuScenesMap(root, LOCATION).canvas_edge[0]


def queries(ask, root):
    """The first place builds the indexes. The figure is a checksum of the answers."""
    road_map, (first, *places) = NuScenesMap(root, LOCATION), np.load(f"{root}/places.npy").tolist()
    ask(road_map, *first)
    return lambda: zlib.crc32(repr([ask(road_map, *place) for place in places]).encode()) / 2**32


def mask(road_map, x, y, angle):
    return zlib.crc32(road_map.get_map_mask((x, y, 100, 100), angle, None, (200, 200)))


JOBS = {
    **{job.__name__: job for job in (tables, sweeps, detection, tracking, curves, loading, city)},
    "accumulating": accumulating,
    "mmdetection3d": functools.partial(walk, converter_walk.like_mmdetection3d),
    "openpcdet": functools.partial(walk, converter_walk.like_openpcdet),
    "patch": functools.partial(queries, lambda m, x, y, _: m.get_records_in_radius(x, y, 25, None)),
    "point": functools.partial(queries, lambda m, x, y, _: m.layers_on_point(x, y)),
    "lane": functools.partial(queries, lambda m, x, y, _: m.get_closest_lane(x, y)),
    "mask": functools.partial(queries, mask),
}

if __name__ == "__main__":
    call, started = JOBS[sys.argv[1]](sys.argv[2]), time.perf_counter()
    score = call()
    print(json.dumps({"work_s": time.perf_counter() - started, "score": score}))
