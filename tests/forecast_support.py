"""A ScenarioNet scenario with everything that its converters write."""

from collections import defaultdict

import numpy as np

STEPS = 81


def still(observed):
    return np.zeros((len(observed), 1, observed.future_steps, 2)), np.ones((len(observed), 1))


def plain_scenario(dtype=np.float32):
    def track(y, kind, valid):
        state = {
            "position": np.array([(step, y, 1) for step in range(STEPS)], dtype),
            "heading": np.zeros(STEPS, dtype),
            "velocity": np.full((STEPS, 2), [10, 0], dtype, order="F"),
            "valid": valid,
            "length": np.linspace(4, 5, STEPS, dtype=dtype)[:, None],
            "width": np.full(STEPS, 2, dtype),
        }
        return {"type": kind, "state": state, "metadata": {"object_id": str(y)}}

    def lane(x, **more):
        points = np.array([(x, 0, 0), (x + 15, 1, 0), (x + 30, 0, 0)], dtype)
        return {"type": "LANE_SURFACE_STREET", "polyline": points, **more}

    square = np.array([(0, 0), (4, 0), (4, 4), (0, 4)], dtype)
    light = {
        "state": {"object_state": ["LANE_STATE_STOP"] * 30 + [None] * (STEPS - 30)},
        "lane": 300,
        "stop_point": np.array([30, 0, 0], dtype),
    }
    tracks = {
        "a": track(0, "VEHICLE", np.ones(STEPS, bool)),
        "b": track(4, "CYCLIST", (np.arange(STEPS) % 7 > 0).astype(dtype)),
        "never": track(8, "VEHICLE", np.zeros(STEPS, bool)),
    }
    del tracks["a"]["state"]["width"]
    return {
        "id": "s",
        "tracks": tracks,
        "dynamic_map_states": {"300": light},
        "map_features": {
            "1": lane(0, exit_lanes=[300, "70000", 300, 9], speed_limit_kmh=36.0, polygon=square),
            "300": lane(30, left_neighbor=[{"feature_id": 70000}], speed_limit_kmh=72),
            "70000": lane(31, entry_lanes=("1",), right_neighbor=["300"]),
            "é": {"type": "ROAD_EDGE_MEDIAN", "polyline": square},
            "walk": {"type": "CROSSWALK", "polygon": square},
            "sign": {"type": "STOP_SIGN", "position": np.array([1, 2, 3], dtype), "lane": [1]},
        },
        "metadata": {
            "ts": np.arange(STEPS) / 10,
            "sdc_id": "a",
            "current_time_index": 10,
            "tracks_to_predict": {"a": {"difficulty": 1}, "b": {}},
            "number_summary": {"types": {"VEHICLE"}, "each": defaultdict(int, VEHICLE=2)},
        },
    }
