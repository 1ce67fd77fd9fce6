"""One side of the map benchmark: the same calls on the devkit's `NuScenesMap` or on ours."""

from __future__ import annotations

import hashlib
import importlib
import json
import sys
import time

package, root, location, places = sys.argv[1:]
NuScenesMap = importlib.import_module(f"{package}.map_expansion.map_api").NuScenesMap

started = time.perf_counter()
city = NuScenesMap(root, location)
report = {"open_s": time.perf_counter() - started, "calls": {}}
calls = {
    "get_records_in_patch": lambda x, y, _: city.get_records_in_radius(x, y, 25, None),
    "layers_on_point": lambda x, y, _: city.layers_on_point(x, y),
    "get_closest_lane": lambda x, y, _: city.get_closest_lane(x, y),
    "get_next_roads": lambda x, y, _: city.get_next_roads(x, y),
    "get_map_mask": lambda x, y, angle: city.get_map_mask(
        (x, y, 100, 100), angle, None, (200, 200)
    ),
}
for name, call in calls.items():
    seconds, answers = [], []
    for place in json.loads(places):
        started = time.perf_counter()
        try:
            answer = call(*place)
        except (AssertionError, TypeError):  # Off the road; a divider that the patch cuts apart.
            answer = None
        seconds.append(time.perf_counter() - started)
        is_mask = hasattr(answer, "tobytes")
        answers.append(hashlib.sha256(answer.tobytes()).hexdigest() if is_mask else answer)
    report["calls"][name] = {"seconds": seconds, "answers": answers}
print(json.dumps(report))
