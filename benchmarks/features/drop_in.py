"""nuScenes' tables, sensors and maps, natively and through the drop-in."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import roadtest
from features.drop_in_inputs import LOCATION, write_city, write_curves, write_scenes, write_tables
from features.feature import Call, Feature

_PEER = Path(__file__).parents[1] / "devkit_calls.py"
_GAP_M = 2  # The town's scenes lie street to street.


def _devkit(job: str, peer: str = "devkit") -> Any:
    return lambda folder, peers: [peers[peer], _PEER, job, folder]


def _drop_in(
    name: str, write: Any, job: str, peer: str = "devkit", cached: bool = False, **native: Any
) -> Feature:
    def prepare(folder: Path) -> Call:
        from devkit_calls import JOBS

        return JOBS[job](str(folder))

    calls = {"drop-in": prepare, **native}
    return Feature(name, write, calls=calls, cached=cached, official=_devkit(job, peer))


def _without_figure(function: Callable[..., object], *given: Any, **options: Any) -> Call:
    def call() -> None:
        function(*given, **options)

    return call


def _sensors(folder: Path) -> Call:
    roadtest.Sensors(folder)  # It caches more columns than the drop-in has left.
    return lambda: len(roadtest.Sensors(folder))


def _sweeps(folder: Path) -> Call:
    sensors = roadtest.Sensors(folder)
    scans = [sensors[sample]["LIDAR_TOP"] for sample in range(4, len(sensors), 5)]
    return lambda: sum(len(scan.points(sweeps=10, clearance_m=1)) for scan in scans)


def _query(name: str, job: str, ask: Callable[[Any, float, float, float], object]) -> Feature:
    def prepare(folder: Path) -> Call:
        index = roadtest.MapIndex(roadtest.open_map(folder, LOCATION))
        first, *places = np.load(folder / "places.npy").tolist()
        ask(index, *first)
        return _without_figure(lambda: [ask(index, *place) for place in places])

    return _drop_in(f"map, {name}", write_city, job, arrays=prepare)


def _mask(index: Any, x: float, y: float, angle_deg: float) -> object:
    from roadtest.formats.nuscenes.map_tables import AREA_TABLES, LINE_TABLES

    layers = [layers[0] for layers in (*AREA_TABLES.values(), *LINE_TABLES.values())]
    return index.mask(
        roadtest.Patch(x, y, np.radians(angle_deg), 100, 100), layers[:10], (200, 200)
    )


FEATURES = [
    _drop_in(
        "opening nuScenes",
        write_tables,
        "tables",
        cached=True,
        files=_sensors,
    ),
    Feature(
        "info, beside the devkit's opening",
        write_tables,
        command=lambda folder: ["info", folder],
        cached=True,
        official=_devkit("tables"),
    ),
    Feature(
        "audit, beside the devkit's opening",
        write_tables,
        command=lambda folder: ["audit", folder, "--out", f"{folder}-audit"],
        calls={"files": lambda folder: _without_figure(roadtest.audit_dataset, folder)},
        cached=True,
        official=_devkit("tables"),
    ),
    Feature(
        "split",
        write_tables,
        command=lambda folder: ["split", folder, "--gap", _GAP_M],
        calls={"files": lambda folder: _without_figure(roadtest.split, folder, gap_m=_GAP_M)},
    ),
    _drop_in("converter, as mmdetection3d", write_scenes, "mmdetection3d"),
    _drop_in("converter, as OpenPCDet", write_scenes, "openpcdet"),
    _drop_in("ten lidar sweeps, of every fifth sample", write_scenes, "sweeps", files=_sweeps),
    _drop_in("NuScenesEval", write_scenes, "detection"),
    _drop_in("TrackingEval", write_scenes, "tracking", "devkit-tracking"),
    _drop_in("evaluator's subclass, loading", write_scenes, "loading"),
    _drop_in("evaluator's subclass, accumulating", write_scenes, "accumulating"),
    _drop_in("evaluator's curves", write_curves, "curves"),
    _drop_in(
        "map, opening",
        write_city,
        "city",
        cached=True,
        files=lambda folder: _without_figure(roadtest.open_map, folder, LOCATION),
    ),
    _query(
        "records in a patch",
        "patch",
        lambda m, x, y, _: m.areas_in((x - 25, y - 25, x + 25, y + 25)),
    ),
    _query("layers at a point", "point", lambda m, x, y, _: m.areas_at(x, y)),
    _query("closest lane", "lane", lambda m, x, y, _: m.nearest_lanes([x, y])),
    _query("mask", "mask", _mask),
]
