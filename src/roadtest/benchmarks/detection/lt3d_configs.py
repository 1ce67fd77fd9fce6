"""Configurations with a taxonomy, to and from the layout of LT3D's fork of the devkit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from roadtest.base.errors import InputError
from roadtest.model.taxonomy import LT3D, with_parents

# The fork's files have two orders of their own.
_OUTPUT_ORDER = (
    *("car", "truck", "bus", "trailer", "construction_vehicle", "emergency_vehicle"),
    *("adult", "child", "police_officer", "construction_worker", "motorcycle", "bicycle"),
    *("personal_mobility", "pushable_pullable", "stroller", "barrier", "traffic_cone", "debris"),
)
_TREE_ORDER = (
    *LT3D.classes[:10],
    *("construction_worker", "police_officer", "stroller", "personal_mobility"),
    *("barrier", "traffic_cone", "debris", "pushable_pullable", *LT3D.nodes[18:21]),
)
_FULL = {
    "class_range": {name: LT3D.class_range[name] for name in _OUTPUT_ORDER},
    "parents": {name: LT3D.parents[name] for name in _TREE_ORDER},
}
MISTYPED_NAME, MISTYPED_CLASS, MEANT_RANGE_M = "detection_lt3d_50m", "construction_vehicle", 50
NAMED: dict[str, dict[str, Any]] = {
    "lt3d": _FULL,
    "detection_lt3d_hierarchy": _FULL,
    "detection_lt3d": {**_FULL, "levels": [0]},
    "detection_lt3d_25m": {**_FULL, "levels": [0], "class_range": dict.fromkeys(_OUTPUT_ORDER, 25)},
    MISTYPED_NAME: {
        **_FULL,
        "levels": [0],
        "class_range": {**dict.fromkeys(_OUTPUT_ORDER, MEANT_RANGE_M), MISTYPED_CLASS: 25},
    },
}


def from_file(config: dict[str, Any], categories: Mapping[str, str]) -> dict[str, Any]:
    """A protocol's fields. What a file with a tree leaves out is LT3D's, else from `categories`."""
    config = with_parents(config)
    if not isinstance(config["class_range"], dict):
        return config
    if not config.get("parents"):
        return {"categories": _defaults(config, categories)["categories"], **config}
    config = {**_defaults(config, categories), **config}
    thresholds = config.get("dist_ths")
    if isinstance(thresholds, list) and any(isinstance(each, list) for each in thresholds):
        pairs = msgspec.convert(thresholds, list[tuple[float, int]])
        distances = list(dict.fromkeys(distance for distance, _ in thresholds))
        levels = sorted({level for _, level in pairs})
        if not len(pairs) == len(set(pairs)) == len(distances) * len(levels):
            raise InputError("dist_ths has uneven pairs. Give each distance once at each level.")
        config.update(dist_ths=distances, levels=levels)
    return config


def to_file(
    config: dict[str, Any], levels: tuple[int, ...], categories: Mapping[str, str]
) -> dict[str, Any]:
    """The reverse, as the fork writes it wherever the fork could."""
    parents = config.get("parents")
    if not parents:
        return config
    config = {"categories": categories, "groups": {}, **config}
    defaults = _defaults(config, categories)
    extras = {key: config.pop(key) for key in ("categories", "groups")}
    config.update({key: value for key, value in extras.items() if value != defaults[key]})
    config["dist_ths"] = [[distance, level] for level in levels for distance in config["dist_ths"]]
    config.pop("levels", None)
    classes = [name for name in parents if name in _classes(config)]
    lists = {
        "finegrain": classes,
        "group": [parents[name] for name in classes],
        "object": ["object"] * len(classes),
    }
    if with_parents({"hierarchy": lists})["parents"] == parents:
        del config["parents"]
        config["hierarchy"] = lists
    return config


def _classes(config: dict[str, Any]) -> set[str]:
    unscored = config.get("unscored_range")
    return {*config["class_range"], *(unscored if isinstance(unscored, dict) else ())}


def _defaults(config: dict[str, Any], categories: Mapping[str, str]) -> dict[str, Any]:
    classes = _classes(config)
    groups = LT3D.groups if classes == set(LT3D.classes) else {}
    return {
        "min_recall": 0,
        "min_precision": 0,
        "groups": {group: list(names) for group, names in groups.items()},
        "categories": {
            **categories,
            **{category: to for category, to in LT3D.categories.items() if to in classes},
        },
    }
