"""Questions for a `NuScenesMap`, the devkit's or ours, and a map full of awkward cases.

It imports neither package, so that the devkit's answers can be recorded in its own environment.
"""

import hashlib
import json

import numpy as np
from shapely.errors import GEOSException

POLYGON_TABLES = ["road_segment", "road_block", "lane", "ped_crossing", "walkway", "stop_line"]
LINE_TABLES = ["road_divider", "lane_divider", "traffic_light"]
LAYERS = ["drivable_area", *POLYGON_TABLES, "carpark_area", "lane_connector", *LINE_TABLES]


def square(x0, y0, x1, y1):
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def odd_map():
    """On whole metres, so that edges, patches and pixels often coincide."""
    content = {name: [] for name in [*LAYERS, "node", "line", "polygon"]}
    content |= {"version": "1.3", "canvas_edge": [120, 100]}

    def add(table, token, **fields):
        content[table].append({"token": token, **fields})
        return token

    def nodes(points):
        known = {node["token"] for node in content["node"]}
        for x, y in dict.fromkeys(points):
            if f"{x},{y}" not in known:
                add("node", f"{x},{y}", x=float(x), y=float(y))
        return [f"{x},{y}" for x, y in points]

    def polygon(token, ring, *holes):
        holes = [{"node_tokens": nodes(hole)} for hole in holes]
        return add("polygon", token, exterior_node_tokens=nodes(ring), holes=holes)

    def line(points):
        return add("line", f"line{len(content['line'])}", node_tokens=nodes(points))

    def area(table, token, *rings, **fields):
        add(table, token, polygon_token=polygon(f"{token}.polygon", *rings), **fields)

    def path(x, y, shape, *lengths):
        return {"start_pose": [x, y, 0], "shape": shape, "radius": 10, "segment_length": lengths}

    parts = [
        polygon("early island", square(30, 30, 40, 40)),
        polygon("ring", square(10, 10, 70, 70), square(20, 20, 60, 60), []),
        polygon("late island", square(45, 45, 55, 55)),
        polygon("overlap", [(65, 5), (95, 12), (90, 31), (62, 18)]),
    ]
    add("drivable_area", "city", polygon_tokens=parts)
    add("drivable_area", "nameless", polygon_tokens=[polygon(None, square(80, 80, 90, 90))])
    knot = polygon("knot", [(100, 70), (116, 90), (116, 70), (100, 90)])
    add("drivable_area", "knotted", polygon_tokens=[knot])
    area("road_segment", "junction", square(40, 10, 60, 20), is_intersection=True)
    area("road_segment", "street", square(10, 10, 40, 20), is_intersection=False)
    for token, x0, x1 in [("west", 10, 25), ("east", 25, 40)]:
        fields = {f"{side}_lane_divider_segments": [] for side in ("left", "right")}
        fields["left_lane_divider_segments"] = [{"node_token": "10,10", "segment_type": "NIL"}]
        end = line([(x1, 10), (x1, 14)])
        area("lane", token, square(x0, 10, x1, 14), to_edge_line_token=end, **fields)
        area("road_block", f"{token} block", square(x0, 10, x1, 16), to_edge_line_token=end)
    area("lane_connector", "turn", [(40, 10), (52, 10), (52, 22), (40, 14)])
    area("walkway", "bow tie", [(75, 40), (95, 60), (95, 40), (75, 60)])
    area("walkway", "closed twice", [*square(0, 72, 30, 76), (0, 72)])
    area(
        "carpark_area", "comb", [(5, 80), (45, 80), (45, 95), (35, 83), (25, 95), (15, 83), (5, 95)]
    )
    area("ped_crossing", "zebra", square(36, 10, 39, 20))
    cues = {"ped_crossing_tokens": ["zebra"], "traffic_light_tokens": []}
    area("stop_line", "stop", square(33, 10, 35, 16), stop_line_type="PED_CROSSING", **cues)
    add("road_divider", "long", line_token=line([(0, 16), (100, 16)]))
    add("road_divider", "zigzag", line_token=line([(20, 50), (50, 64), (22, 58), (48, 75)]))
    add("lane_divider", "no nodes", line_token=line([]))
    add("lane_divider", "slanted", line_token=line([(12, 3), (40, 37), (83, 91)]))
    add("traffic_light", "light", line_token=line([(40, 8), (37, 8)]))
    content["arcline_path_3"] = {
        "west": [path(10, 12, "LSR", 0, 7, 0), path(17, 12, "RSL", 0, 8, 0)],
        "east": [path(25, 12, "LSL", 0, 15, 0)],
        "turn": [path(40, 12, "LRL", 0.1, 0.1, 15)],
    }
    content["connectivity"] = {
        "west": {"incoming": ["lost"], "outgoing": ["east"]},
        "east": {"incoming": ["west"], "outgoing": ["turn"]},
        "turn": {"incoming": ["east"], "outgoing": []},
    }
    return content


def write_map(content, root, name="boston-seaport"):
    path = root / "maps" / "expansion" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def places(nusc_map, count, seed=0):
    """x, y, radius and angle: on nodes, at the ends of lanes, on whole metres and anywhere."""
    random = np.random.RandomState(seed)
    nodes = [(node["x"], node["y"]) for node in nusc_map.node]
    ends = [lane[0]["start_pose"][:2] for lane in nusc_map.arcline_path_3.values()] or nodes
    for turn in range(count):
        source = ends if turn % 4 == 1 else nodes
        point = source[random.randint(len(source))] + random.normal(0, [0, 0.1, 5, 5][turn % 4], 2)
        angle = 90.0 * random.randint(4) if turn % 4 == 2 else random.uniform(-180, 180)
        x, y = (point.round() if turn % 4 == 2 else point).tolist()
        yield x, y, float(random.choice([1, 5, 15, 25, 50])), angle


def answers(nusc_map, x, y, radius, angle):
    """None where the call fails."""
    window, box = (x - radius, y - radius, x + radius, y + radius), (x, y, radius * 1.2, radius * 2)
    calls = {
        "meeting": lambda: nusc_map.get_records_in_patch(window, LAYERS),
        "within": lambda: nusc_map.get_records_in_patch(window, LAYERS, "within"),
        "on point": lambda: nusc_map.layers_on_point(x, y),
        "closest": lambda: nusc_map.get_closest_lane(x, y),
        "next": lambda: nusc_map.get_next_roads(x, y),
    }
    for layer in [name for name in LAYERS if name not in ("lane_connector", "traffic_light")]:
        calls[layer] = lambda n=layer: digest(nusc_map.get_map_mask(box, angle, [n], (120, 200)))
        calls[f"{layer} cut"] = lambda n=layer: [
            [part.geom_type, part.area, part.length, *part.bounds]
            for part in nusc_map.get_map_geom(box, angle, [n])[0][1]
        ]
    found = {}
    for name, call in calls.items():
        try:
            found[name] = call()
        except (AssertionError, AttributeError, TypeError, NotImplementedError, GEOSException):
            found[name] = None
    return found


def digest(mask):
    return hashlib.sha256(mask.tobytes()).hexdigest()[:12]
