"""The peer's side, run in its environment: LT3D's fork of the devkit at all levels, no plots."""

from __future__ import annotations

import json
import sys
import time

from nuscenes import NuScenes
from nuscenes.eval.common import loaders
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection.evaluate import DetectionEval
from nuscenes.eval.detection.utils import category_to_detection_name

results, root, version, split, out, *scenes = sys.argv[1:]
# The fork stops at the first wheelchair.
loaders.category_to_detection_name = lambda name: (
    None if name.endswith("wheelchair") else category_to_detection_name(name)
)
if scenes:
    loaders.create_splits_scenes = lambda: {split: scenes}
dataset = NuScenes(version, root, verbose=False)
config = config_factory("detection_lt3d_hierarchy")
opened_s = time.process_time()
evaluator = DetectionEval(dataset, config, results, split, out, "hierarchy", verbose=False)
read_s = time.process_time()
evaluator.main(0, False)
ended_s = time.process_time()
# Its filters are not counted as matching, which understates the second figure.
print(
    json.dumps({"after_tables_s": ended_s - opened_s, "filters_and_matching_s": ended_s - read_s})
)
