"""The peer's side of `features/boxes.py`: nuscenes-devkit or LT3D's fork of it, without plots."""

import json
import sys
import time
from pathlib import Path

from nuscenes import NuScenes
from nuscenes.eval.common import loaders
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection import evaluate

name, root, version, split = sys.argv[1:]
results, out, spent_s = f"{root}/{name}.json", f"{root}/out", []


def timed(function):
    def call(*arguments, **options):
        started = time.perf_counter()
        result = function(*arguments, **options)
        spent_s.append(time.perf_counter() - started)
        return result

    return call


if name == "tracking":
    from nuscenes.eval.tracking import evaluate
tool = evaluate.TrackingEval if name == "tracking" else evaluate.DetectionEval
tool.evaluate = timed(tool.evaluate)
evaluate.add_center_dist = timed(evaluate.add_center_dist)
evaluate.filter_eval_boxes = timed(evaluate.filter_eval_boxes)
started = time.perf_counter()
if name == "tracking":
    config = config_factory("tracking_nips_2019")
    score = tool(config, results, split, out, version, root, verbose=False).main(False)["amota"]
else:
    dataset, config, more = NuScenes(version, root, verbose=False), "detection_cvpr_2019", []
    if name == "lt3d":  # The fork knows only the built-in splits.
        scenes = json.loads(Path(root, version, "splits.json").read_text())[split]
        loaders.create_splits_scenes = lambda: {"val": scenes}
        dataset.version, split = "v1.0-trainval", "val"
        config, more = "detection_lt3d_hierarchy", ["hierarchy"]
    tool(dataset, config_factory(config), results, split, out, *more, verbose=False).main(0, False)
    by_class = json.loads(Path(out, "metrics_summary.json").read_text())["label_aps"].values()
    aps = [ap for own in by_class for key, ap in own.items() if not key.endswith(("/1", "/2"))]
    score = sum(aps) / len(aps)
work_s = time.perf_counter() - started
print(json.dumps({"work_s": work_s, "arrays_s": sum(spent_s), "score": score}))
