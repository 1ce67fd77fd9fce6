"""The constants of a detection benchmark."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from roadtest.base.files import PathLike
from roadtest.benchmarks.detection import lt3d_configs
from roadtest.benchmarks.detection.configs import (
    check_classes,
    check_settings,
    config_of,
    from_config,
    load_config,
    with_infinities,
)
from roadtest.metrics.detection import ERRORS
from roadtest.model.taxonomy import LT3D, NUSCENES_ATTRIBUTES, Taxonomy, check_ranges

OFFICIAL_NAME = "detection_cvpr_2019"
NUSCENES_RANGES: dict[str, float] = {
    **dict.fromkeys(["car", "truck", "bus", "trailer", "construction_vehicle"], 50),
    **dict.fromkeys(["pedestrian", "motorcycle", "bicycle"], 40),
    **dict.fromkeys(["traffic_cone", "barrier"], 30),
}
NUSCENES_CATEGORIES = {
    "vehicle.car": "car",
    "vehicle.truck": "truck",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.trailer": "trailer",
    "vehicle.construction": "construction_vehicle",
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.police_officer": "pedestrian",
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bicycle": "bicycle",
    "movable_object.trafficcone": "traffic_cone",
    "movable_object.barrier": "barrier",
}
ATTRIBUTE_FAMILY = {
    **dict.fromkeys(["car", "truck", "bus", "trailer", "construction_vehicle"], "vehicle"),
    **dict.fromkeys(["motorcycle", "bicycle"], "cycle"),
    "pedestrian": "pedestrian",
}
_UNSCORED_ERRORS: dict[str, tuple[str, ...]] = {
    "traffic_cone": ("orient_err", "vel_err", "attr_err"),
    "barrier": ("vel_err", "attr_err"),
}
_DEVKIT_KEYS = (
    *("class_range", "dist_fcn", "dist_ths", "dist_th_tp"),
    *("min_recall", "min_precision", "max_boxes_per_sample", "mean_ap_weight"),
)


@dataclass(frozen=True)
class DetectionProtocol:
    """The devkit's configuration under its own names, then what the devkit keeps in its code.

    The defaults are nuScenes' official ones. The order of `class_range` is the order of output.
    """

    class_range: dict[str, float] = field(default_factory=NUSCENES_RANGES.copy)
    dist_fcn: str = "center_distance"
    dist_ths: tuple[float, ...] = (0.5, 1.0, 2.0, 4.0)
    dist_th_tp: float = 2.0
    min_recall: float = 0.1
    min_precision: float = 0.1
    max_boxes_per_sample: float = 500
    mean_ap_weight: float = 5
    categories: dict[str, str] = field(default_factory=NUSCENES_CATEGORIES.copy)
    attributes: tuple[str, ...] = NUSCENES_ATTRIBUTES
    half_turn_classes: tuple[str, ...] = ("barrier",)  # Front and back look alike.
    unscored_errors: dict[str, tuple[str, ...]] = field(default_factory=_UNSCORED_ERRORS.copy)
    parents: dict[str, str] = field(default_factory=dict)  # These two as in `Taxonomy`.
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    levels: tuple[int, ...] = ()  # Of the tree. By default all.
    metric_type: str = "hierarchy"  # With "standard", every level repeats level 0.
    unscored_range: dict[str, float] = field(default_factory=dict)  # These classes only excuse.

    def __post_init__(self) -> None:
        for name in ("dist_ths", "attributes", "half_turn_classes"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        check_ranges(self.class_range)
        every_level = range(self.taxonomy.depth + 1 if self.parents else 1)
        if self.long_tailed:
            object.__setattr__(self, "groups", self.taxonomy.groups)
        levels = tuple(self.levels)
        object.__setattr__(self, "levels", () if levels == tuple(every_level) else levels)
        thresholds = self.dist_ths
        unscored = {error for errors in self.unscored_errors.values() for error in errors}
        rules = {
            "dist_fcn": (self.dist_fcn == "center_distance", "'center_distance'"),
            "dist_ths": (
                len(set(thresholds)) == len(thresholds) <= 100 and all(t > 0 for t in thresholds),
                "up to 100 different distances above 0",
            ),
            "dist_th_tp": (self.dist_th_tp in thresholds, "one of dist_ths"),
            "min_recall": (0 <= self.min_recall < 0.995, "a fraction below 0.995"),
            "min_precision": (0 <= self.min_precision < 1, "a fraction below 1"),
            "max_boxes_per_sample": (self.max_boxes_per_sample >= 1, "1 or more"),
            "mean_ap_weight": (0 <= self.mean_ap_weight < math.inf, "0 or more"),
            "unscored_errors": (unscored <= set(ERRORS), f"names among {', '.join(ERRORS)}"),
            "levels": (
                not levels or levels == tuple(n for n in every_level if n == 0 or n in levels),
                f"rising levels from 0, and none above {every_level[-1]}",
            ),
            "metric_type": (self.metric_type in ("hierarchy", "standard"), "hierarchy or standard"),
            "unscored_range": (
                self.class_range.keys().isdisjoint(self.unscored_range),
                "classes that class_range lacks",
            ),
        }
        check_settings(self, rules)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_range)

    @property
    def long_tailed(self) -> bool:
        """Whether AP is also given by level and group."""
        return bool(self.parents or self.groups)

    @cached_property
    def taxonomy(self) -> Taxonomy:
        """The scored classes come first."""
        ranges = {**self.class_range, **self.unscored_range}
        return Taxonomy(ranges, self.parents, self.groups, self.categories)

    @property
    def lca_levels(self) -> tuple[int, ...]:
        return self.levels or tuple(range(self.taxonomy.depth + 1 if self.parents else 1))

    @property
    def official(self) -> bool:
        return self.name != "custom"

    @property
    def name(self) -> str:
        names = lt3d_configs.NAMED if self.long_tailed else [OFFICIAL_NAME]
        return next((name for name in names if self == DetectionProtocol.load(name)), "custom")

    @staticmethod
    def load(source: DetectionProtocol | Taxonomy | PathLike) -> DetectionProtocol:
        """A protocol by name, or from a taxonomy or a file like the devkit's configurations."""
        if isinstance(source, Taxonomy):
            given = {key: getattr(source, key) for key in ("parents", "groups", "categories")}
            config = {key: value for key, value in given.items() if value}
            return DetectionProtocol(**_settings({"class_range": source.class_range, **config}))
        if isinstance(source, str) and source in lt3d_configs.NAMED:
            return DetectionProtocol(**_settings(copy.deepcopy(lt3d_configs.NAMED[source])))
        names = list(lt3d_configs.NAMED)
        return load_config(
            source,
            DetectionProtocol,
            OFFICIAL_NAME,
            _DEVKIT_KEYS,
            "num_thresholds",
            _settings,
            names,
        )

    @staticmethod
    def of_config(config: dict[str, Any]) -> DetectionProtocol:
        """The reverse of `config`."""
        config = with_infinities(config)
        return from_config(config, DetectionProtocol, _DEVKIT_KEYS, "num_thresholds", _settings)

    def only(self, classes: Iterable[str]) -> DetectionProtocol:
        """The same protocol for some of its classes."""
        chosen = [classes] if isinstance(classes, str) else list(classes)
        check_classes(chosen, self.classes)
        kept = {name: limit for name, limit in self.class_range.items() if name in chosen}
        if not self.long_tailed:
            return replace(self, class_range=kept)
        rest = {
            name: limit for name, limit in self.taxonomy.class_range.items() if name not in kept
        }
        return replace(self, class_range=kept, unscored_range=rest)

    def config(self) -> dict[str, Any]:
        config = config_of(self, DetectionProtocol(), _DEVKIT_KEYS)
        return lt3d_configs.to_file(config, self.lca_levels, NUSCENES_CATEGORIES.copy())

    def ignored_classes(self) -> list[str]:
        """Well-known classes whose predicted boxes are left out, not refused."""
        if not self.long_tailed:
            return list(NUSCENES_RANGES)
        # Not "pedestrian" where adults are scored: those results are for another taxonomy.
        known = [*NUSCENES_CATEGORIES.items(), *LT3D.categories.items()]
        scored = {to for name, to in known if self.categories.get(name) in self.class_range}
        return [*self.unscored_range, *(to for _, to in known if to not in scored)]

    def classes_of(self, categories: Sequence[str]) -> list[str | None]:
        """The class that each of a dataset's categories is scored as.

        A category also goes to the class of its own name (Lyft's "car"), except beside nuScenes'
        own categories, where the devkit would leave it out.
        """
        reserved = (
            NUSCENES_RANGES if any(name in NUSCENES_CATEGORIES for name in categories) else {}
        )
        return [
            name if name in self.class_range and name not in reserved else self.categories.get(name)
            for name in categories
        ]


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    return lt3d_configs.from_file(config, NUSCENES_CATEGORIES)
