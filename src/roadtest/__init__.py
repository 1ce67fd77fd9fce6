"""Read driving datasets and score a self-driving stack with the official tools' numbers."""

from importlib import import_module
from typing import TYPE_CHECKING

from roadtest.base.errors import InputError
from roadtest.base.version import __version__

__all__ = [
    "Boxes",
    "DetectionProtocol",
    "DetectionRun",
    "Detections",
    "DrivingRun",
    "Finding",
    "InputError",
    "Labels",
    "Layer",
    "MapIndex",
    "Patch",
    "Scenario",
    "Scenes",
    "Sensors",
    "Store",
    "TrackingProtocol",
    "TrackingRun",
    "__version__",
    "convert",
    "draw_sample",
    "label",
    "open",
    "open_map",
    "save",
    "score_detection",
    "score_driving",
    "score_plans",
    "score_tracking",
    "write_submission",
]

if TYPE_CHECKING:
    from roadtest.benchmarks.convert.run import convert
    from roadtest.benchmarks.datasets import open
    from roadtest.benchmarks.detection.batches import Detections
    from roadtest.benchmarks.detection.protocol import DetectionProtocol
    from roadtest.benchmarks.detection.run import DetectionRun
    from roadtest.benchmarks.detection.score import score_detection
    from roadtest.benchmarks.driving.label import label
    from roadtest.benchmarks.driving.plans import score_plans
    from roadtest.benchmarks.driving.run import DrivingRun
    from roadtest.benchmarks.driving.score import score_driving
    from roadtest.benchmarks.tracking.protocol import TrackingProtocol
    from roadtest.benchmarks.tracking.run import TrackingRun
    from roadtest.benchmarks.tracking.score import score_tracking
    from roadtest.formats.navsim.labels import Labels
    from roadtest.formats.navsim.scenes import Scenes
    from roadtest.formats.navsim.submission import write_submission
    from roadtest.formats.nuscenes.map_expansion import open_map
    from roadtest.formats.nuscenes.store import Store
    from roadtest.maps.index import MapIndex
    from roadtest.maps.patch import Patch
    from roadtest.model.boxes import Boxes
    from roadtest.model.finding import Finding
    from roadtest.model.road_map import Layer
    from roadtest.model.scenario import Scenario
    from roadtest.report.run_folder import save
    from roadtest.report.sensors import draw_sample
    from roadtest.sensors.dataset import Sensors
else:
    # Imported on first use, so that `roadtest --help` does not wait for NumPy.
    _HOMES = {
        "Boxes": "model.boxes",
        "DetectionProtocol": "benchmarks.detection.protocol",
        "DetectionRun": "benchmarks.detection.run",
        "Detections": "benchmarks.detection.batches",
        "DrivingRun": "benchmarks.driving.run",
        "Finding": "model.finding",
        "Labels": "formats.navsim.labels",
        "Layer": "model.road_map",
        "MapIndex": "maps.index",
        "Patch": "maps.patch",
        "Scenario": "model.scenario",
        "Scenes": "formats.navsim.scenes",
        "Sensors": "sensors.dataset",
        "Store": "formats.nuscenes.store",
        "TrackingProtocol": "benchmarks.tracking.protocol",
        "TrackingRun": "benchmarks.tracking.run",
        "convert": "benchmarks.convert.run",
        "draw_sample": "report.sensors",
        "label": "benchmarks.driving.label",
        "open": "benchmarks.datasets",
        "open_map": "formats.nuscenes.map_expansion",
        "save": "report.run_folder",
        "score_detection": "benchmarks.detection.score",
        "score_driving": "benchmarks.driving.score",
        "score_plans": "benchmarks.driving.plans",
        "score_tracking": "benchmarks.tracking.score",
        "write_submission": "formats.navsim.submission",
    }

    def __getattr__(name: str) -> object:
        if name == "compat":
            return import_module("roadtest.compat")
        if name not in _HOMES:
            raise AttributeError(f"module 'roadtest' has no attribute {name!r}")
        return getattr(import_module(f"roadtest.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
