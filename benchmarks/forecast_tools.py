"""The official scorers of forecasts, in their own Python: `forecast_tools.py TOOL RESULTS DATA`."""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from typing import Any


def devkit(results: Path, root: Path) -> dict[str, Any]:
    """`work_s` leaves out drawing the maps, as do our calls, which find them in the cache.

    The whole time, which is set against our commands, has it.
    """
    from nuscenes import NuScenes
    from nuscenes.eval.prediction.compute_metrics import compute_metrics
    from nuscenes.eval.prediction.config import load_prediction_config
    from nuscenes.prediction import PredictHelper

    times = [time.process_time()]
    helper = PredictHelper(NuScenes(min(root.glob("v1.0*")).name, str(root), verbose=False))
    times.append(time.process_time())
    config = load_prediction_config(helper)
    times.append(time.process_time())
    metrics = compute_metrics(json.loads(results.read_text()), helper, config)
    tables_s, maps_s, scoring_s = (b - a for a, b in zip(times, [*times[1:], time.process_time()]))
    return {
        "score": metrics["MinADEK"]["RowMean"][1],
        "work_s": tables_s + scoring_s,
        "parts_s": [tables_s, maps_s, scoring_s],
        "metrics": metrics,
    }


def av2(results: Path, root: Path) -> dict[str, Any]:
    import numpy as np
    from av2.datasets.motion_forecasting.eval import metrics
    from av2.datasets.motion_forecasting.eval.submission import ChallengeSubmission
    from av2.datasets.motion_forecasting.scenario_serialization import (
        load_argoverse_scenario_parquet,
    )

    started, errors_m = time.process_time(), []
    for name, (shares, modes) in ChallengeSubmission.from_parquet(results).predictions.items():
        scenario = load_argoverse_scenario_parquet(root / f"scenario_{name}.parquet")
        (track,) = (one for one in scenario.tracks if one.track_id == scenario.focal_track_id)
        both = modes[track.track_id], np.array([one.position for one in track.object_states[50:]])
        metrics.compute_ade(*both)
        metrics.compute_brier_fde(*both, shares)
        errors_m.append(metrics.compute_fde(*both).min())
    return {"score": float(np.mean(errors_m)), "work_s": time.process_time() - started}


if __name__ == "__main__":
    tool = {"devkit": devkit, "av2": av2}[sys.argv[1]]
    print(json.dumps(tool(*map(Path, sys.argv[2:]))), flush=True)
    os._exit(0)  # Freeing the devkit's records takes many seconds more, which would flatter us.
