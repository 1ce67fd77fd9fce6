"""For the table: NAVSIM 2's metric caching, as it ships. It prints JSON.

Arguments: the folder of logs, the maps, a folder to write to, and the tokens.
"""

import json
import os
import sys
import time
from pathlib import Path


def main():
    logs, maps, out, *tokens = sys.argv[1:]
    os.environ["NUPLAN_MAPS_ROOT"] = maps  # NAVSIM reads it on import.
    from navsim.common.dataclasses import SceneFilter
    from navsim.common.dataloader import SceneLoader
    from navsim.planning.metric_caching.metric_cache_processor import MetricCacheProcessor
    from navsim.planning.scenario_builder.navsim_scenario import NavSimScenario
    from nuplan.common.maps.nuplan_map.map_factory import get_maps_api
    from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

    sampling = TrajectorySampling(num_poses=40, interval_length=0.1)
    get_maps_api(maps, "nuplan-maps-v1.0", "us-nv-las-vegas-strip")  # It is kept.
    started_s, lengths_m = time.process_time(), []
    chosen = SceneFilter(num_future_frames=8, frame_interval=1, tokens=tokens)
    loader = SceneLoader(Path(logs), None, chosen)
    for token in tokens:
        scenario = NavSimScenario(loader.get_scene_from_token(token), maps, "nuplan-maps-v1.0")
        # A new one for each scene, or its list of objects to ignore would carry over.
        cache = MetricCacheProcessor(out, True, sampling).compute_metric_cache(scenario)
        cache.dump()
        states = cache.trajectory.get_sampled_trajectory()
        lengths_m.append(states[0].rear_axle.distance_to(states[-1].rear_axle))
    work_s = time.process_time() - started_s
    print(json.dumps({"work_s": work_s, "score": sum(lengths_m) / len(tokens)}))


if __name__ == "__main__":
    main()
