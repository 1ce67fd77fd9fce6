"""The official detection configuration, by name."""

from __future__ import annotations

from roadtest.benchmarks.detection.protocol import OFFICIAL_NAME, DetectionProtocol
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.detection.data_classes import DetectionConfig

__all__ = ["DetectionConfig", "config_factory"]


def config_factory(configuration_name: str) -> DetectionConfig:
    if configuration_name != OFFICIAL_NAME:
        raise UsageError(
            f"There is no configuration {configuration_name!r}. Give {OFFICIAL_NAME!r}, or pass "
            "the content of your own file to DetectionConfig.deserialize."
        )
    return DetectionConfig.deserialize(DetectionProtocol().config())
