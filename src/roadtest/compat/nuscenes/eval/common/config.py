"""The official configurations, by name."""

from __future__ import annotations

from typing import Any

from roadtest.benchmarks.tracking.protocol import OFFICIAL_NAME, TrackingProtocol
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.detection import config as detection
from roadtest.compat.nuscenes.eval.detection.data_classes import DetectionConfig
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingConfig

__all__ = ["DetectionConfig", "TrackingConfig", "config_factory"]


def config_factory(configuration_name: str) -> Any:
    """A new `DetectionConfig` or `TrackingConfig`."""
    if configuration_name == OFFICIAL_NAME:
        return TrackingConfig.deserialize(TrackingProtocol().config())
    if configuration_name.startswith("tracking"):
        raise UsageError(
            f"There is no configuration {configuration_name!r}. Give {OFFICIAL_NAME!r}."
        )
    return detection.config_factory(configuration_name)
