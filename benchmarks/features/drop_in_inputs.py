"""Tables with as many sweeps as nuScenes has, and maps of many towns side by side."""

from __future__ import annotations

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from features import box_inputs
from features.feature import Amount, Size
from roadtest.geometry.poses import Poses
from roadtest.synth.map_expansion import write_map_expansion
from roadtest.synth.nuscenes import CATEGORIES, scan_file
from roadtest.synth.perception import Sightings
from roadtest.synth.town import make_town

LOCATION = "boston-seaport"
_TOWN_M = 500


def write_tables(folder: Path, size: Size, seed: int) -> Amount:
    """The small size is that of nuScenes mini, and the tenfold one that of trainval."""
    copies = {"small": 2, "usual": 17, "tenfold": 170}[size]
    scenes = {name: _swept(seen, 70) for name, seen in box_inputs.thinned_scenes(seed, 5).items()}
    box_inputs.repeat_tables(folder, scenes, CATEGORIES, copies)
    size_mb = sum(path.stat().st_size for path in folder.glob("v1.0*/*")) / 1e6
    return Amount(copies, f"{5 * copies} scenes, {size_mb:,.0f} MB of tables")


def write_scenes(folder: Path, size: Size, seed: int) -> Amount:
    """With detections, tracks, and one scan under every sweep's name."""
    copies, random = {"small": 1, "usual": 3, "tenfold": 30}[size], np.random.default_rng(seed)
    ((name, seen),) = box_inputs.thinned_scenes(seed, 1).items()
    swept, scan = _swept(seen, 10), folder / "scan"
    box_inputs.repeat_tables(folder, {name: swept}, CATEGORIES, copies)
    random.normal(0, 15, (34_688, 5)).astype(np.float32).tofile(scan)
    for index, time_us in enumerate(swept.time_us.tolist()):
        path = folder / scan_file(time_us, index % 10 == 9)
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(scan, path)
    box_inputs.repeat_results(folder, "tracking", [box_inputs.tracks_of(seen, random)], copies)
    found = box_inputs.detections_of(seen, random)
    return box_inputs.repeat_results(folder, "detection", [found], copies)


def write_curves(folder: Path, size: Size, seed: int) -> Amount:
    write_scenes(folder, "small", seed)
    return Amount(25, "25 PDF files, whatever the size")


def write_city(folder: Path, size: Size, seed: int) -> Amount:
    """The places to ask about are in the first town."""
    towns, road_map = {"small": 4, "usual": 16, "tenfold": 160}[size], make_town(seed, 0).road_map
    path = write_map_expansion(replace(road_map, name=LOCATION), folder)
    text = path.read_text()
    city = json.loads(text)
    for number in range(1, towns):
        town = json.loads(re.sub(r'"(\w+-\d+)"', rf'"\1-{number}"', text))
        for node in town["node"]:
            node["x"] += number * _TOWN_M
        for arc in (arc for lane in town["arcline_path_3"].values() for arc in lane):
            for end in ("start_pose", "end_pose"):
                arc[end][0] += number * _TOWN_M
        for name in town.keys() - {"version", "canvas_edge"}:
            (city[name].extend if isinstance(town[name], list) else city[name].update)(town[name])
    path.write_text(json.dumps(city))
    random = np.random.default_rng(seed)
    places_m = random.choice(road_map.center_lines.points_m, 31) + random.normal(0, 0.3, (31, 2))
    np.save(folder / "places", np.column_stack([places_m, random.uniform(-180, 180, 31)]))
    return Amount(towns, f"a map of {len(city['node']):,} nodes, 30 places")


def _swept(seen: Sightings, scans: int) -> Sightings:
    """With that many scans to a sample, evenly along the vehicle's way."""
    step_us = (seen.time_us[1] - seen.time_us[0]) // scans
    time_us = (seen.time_us[:, None] + step_us * np.arange(1 - scans, 1)).ravel()
    place_m = [np.interp(time_us, seen.time_us, axis) for axis in seen.ego.translation_m.T]
    ego = Poses(np.column_stack(place_m), seen.ego.rotation_wxyz.repeat(scans, axis=0))
    return replace(seen, time_us=time_us, ego=ego)
