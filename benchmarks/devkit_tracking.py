"""The peer's side of boxes.py for tracking. Its last line of output is JSON.

Arguments: the result file, the data root, the version, the split and an output folder.
"""

import json
import sys
import time

from nuscenes.eval.common.config import config_factory
from nuscenes.eval.tracking.evaluate import TrackingEval

results, root, version, split, out = sys.argv[1:]
config = config_factory("tracking_nips_2019")
evaluator = TrackingEval(config, results, split, out, version, root, verbose=False)
started_s = time.process_time()
evaluator.main(render_curves=False)
print(json.dumps({"filters_and_matching_s": time.process_time() - started_s}))
