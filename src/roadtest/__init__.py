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
    "Finding",
    "InputError",
    "Store",
    "__version__",
    "open",
    "save",
    "score_detection",
]

if TYPE_CHECKING:
    from roadtest.benchmarks.detection.batches import Detections
    from roadtest.benchmarks.detection.protocol import DetectionProtocol
    from roadtest.benchmarks.detection.run import DetectionRun
    from roadtest.benchmarks.detection.score import score_detection
    from roadtest.formats.nuscenes.store import Store, open
    from roadtest.model.boxes import Boxes
    from roadtest.model.finding import Finding
    from roadtest.report.run_folder import save
else:
    # Imported on first use, so that `roadtest --help` does not wait for NumPy.
    _HOMES = {
        "Boxes": "model.boxes",
        "DetectionProtocol": "benchmarks.detection.protocol",
        "DetectionRun": "benchmarks.detection.run",
        "Detections": "benchmarks.detection.batches",
        "Finding": "model.finding",
        "Store": "formats.nuscenes.store",
        "open": "formats.nuscenes.store",
        "save": "report.run_folder",
        "score_detection": "benchmarks.detection.score",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'roadtest' has no attribute {name!r}")
        return getattr(import_module(f"roadtest.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
