"""The peer's side, run in its environment: nuscenes-devkit as frameworks call it, without plots."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from nuscenes import NuScenes
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.detection import evaluate

spent_s: list[float] = []


def timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments, **options)
        spent_s.append(time.perf_counter() - started)
        return result

    return call


results, root, version, split, out = sys.argv[1:]
evaluate.add_center_dist = timed(evaluate.add_center_dist)
evaluate.filter_eval_boxes = timed(evaluate.filter_eval_boxes)
evaluate.DetectionEval.evaluate = timed(evaluate.DetectionEval.evaluate)
dataset = NuScenes(version, root, verbose=False)
config = config_factory("detection_cvpr_2019")
evaluate.DetectionEval(dataset, config, results, split, out, verbose=False).main(0, False)
print(json.dumps({"filters_and_matching_s": sum(spent_s)}))
