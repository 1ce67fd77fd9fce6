"""The detection class of a category, and the attributes of a class."""

from __future__ import annotations

from roadtest.base.errors import InputError
from roadtest.benchmarks.detection.protocol import ATTRIBUTE_FAMILY, NUSCENES_CATEGORIES
from roadtest.compat.nuscenes.eval.detection.constants import ATTRIBUTE_NAMES

_ATTRIBUTE_FAMILY = ATTRIBUTE_FAMILY | dict.fromkeys(["traffic_cone", "barrier"], "")


def category_to_detection_name(category_name: str) -> str | None:
    """None for a category that is not scored."""
    return NUSCENES_CATEGORIES.get(category_name)


def detection_name_to_rel_attributes(detection_name: str) -> list[str]:
    if detection_name not in _ATTRIBUTE_FAMILY:
        raise InputError(
            f"There is no class {detection_name!r}. Give one of {', '.join(_ATTRIBUTE_FAMILY)}."
        )
    family = _ATTRIBUTE_FAMILY[detection_name]
    return [name for name in ATTRIBUTE_NAMES if name.startswith(f"{family}.")]
