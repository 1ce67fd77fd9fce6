"""What code written for the devkit does to score detections. Both sides run this same file."""

from __future__ import annotations

import contextlib
import copy
import itertools
import json
import sys
import time
from collections.abc import Iterator

side, results, root, version, split, out = sys.argv[1:]
if side == "roadtest":
    import roadtest.compat

    roadtest.compat.install()

from nuscenes import NuScenes  # noqa: E402
from nuscenes.eval.common import loaders  # noqa: E402
from nuscenes.eval.common.config import config_factory  # noqa: E402
from nuscenes.eval.detection.algo import accumulate  # noqa: E402
from nuscenes.eval.detection.data_classes import DetectionBox  # noqa: E402
from nuscenes.eval.detection.evaluate import NuScenesEval  # noqa: E402

seconds: dict[str, list[float]] = {}


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    started, cpu_s = time.perf_counter(), time.process_time()
    yield
    seconds[name] = [time.perf_counter() - started, time.process_time() - cpu_s]


nusc, config = NuScenes(version, root, verbose=False), config_factory("detection_cvpr_2019")
with step("`NuScenesEval(...).evaluate()`"):
    evaluator = NuScenesEval(nusc, config, results, split, out, verbose=False)
    metrics, curves = evaluator.evaluate()
with step("`render`: 25 PDF files"):
    evaluator.render(metrics, curves)
del evaluator
with step("subclass: the loaders and filters"):
    found, _ = loaders.load_prediction(results, config.max_boxes_per_sample, DetectionBox)
    truth = loaders.load_gt(nusc, split, DetectionBox)
    for boxes in (truth, found):
        loaders.filter_eval_boxes(nusc, loaders.add_center_dist(nusc, boxes), config.class_range)
with step("subclass: `deepcopy` of the boxes"):
    kept = copy.deepcopy(truth), copy.deepcopy(found)
with step("subclass: 40 calls of `accumulate`"):
    own = {
        f"{name}:{limit}": accumulate(truth, found, name, config.dist_fcn_callable, limit)
        for name, limit in itertools.product(config.class_names, config.dist_ths)
    }
numbers = {"evaluator": curves.serialize(), "own": {key: own[key].serialize() for key in own}}
print(json.dumps({"seconds": seconds, "numbers": numbers, "boxes": len(found.all)}))
