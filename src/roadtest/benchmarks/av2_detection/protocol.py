"""The constants of Argoverse 2's detection benchmark."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import msgspec

from roadtest.base.errors import InputError, did_you_mean, nearest, shortened
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.detection.configs import check_classes, check_settings, with_infinities
from roadtest.model.taxonomy import Taxonomy, read_config

TABLES = (".feather", ".parquet", ".csv")
_BELOW = {
    "VEHICLE": "ARTICULATED_BUS BOX_TRUCK BUS LARGE_VEHICLE REGULAR_VEHICLE SCHOOL_BUS TRUCK "
    "TRUCK_CAB VEHICULAR_TRAILER",
    "VULNERABLE": "BICYCLE BICYCLIST DOG MOTORCYCLE MOTORCYCLIST PEDESTRIAN STROLLER WHEELCHAIR "
    "WHEELED_DEVICE WHEELED_RIDER",
    "MOVABLE": "BOLLARD CONSTRUCTION_BARREL CONSTRUCTION_CONE MESSAGE_BOARD_TRAILER "
    "MOBILE_PEDESTRIAN_CROSSING_SIGN SIGN STOP_SIGN",
    "OBJECT": "VEHICLE VULNERABLE MOVABLE",
}
_PARENTS = {name: parent for parent, names in _BELOW.items() for name in names.split()}
UNSCORED = ("ANIMAL", "OFFICIAL_SIGNALER", "RAILED_VEHICLE", "TRAFFIC_LIGHT_TRAILER")
_NAMED: dict[str, dict[str, Any]] = {"av2": {}, "av2-no-roi": {"eval_only_roi_instances": False}}


@dataclass(frozen=True)
class Av2Protocol:
    """av2's `DetectionCfg` under its own names, and a hierarchy as in `Taxonomy`."""

    categories: tuple[str, ...] = tuple(sorted(_PARENTS.keys() - _BELOW.keys()))
    affinity_thresholds_m: tuple[float, ...] = (0.5, 1.0, 2.0, 4.0)
    tp_threshold_m: float = 2.0
    eval_only_roi_instances: bool = True
    max_num_dts_per_category: int = 100
    max_range_m: float = 150.0
    parents: dict[str, str] = field(default_factory=_PARENTS.copy)
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("categories", "affinity_thresholds_m"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        limits, names = self.affinity_thresholds_m, self.categories
        rules = {
            "categories": (0 < len(set(names)) == len(names), "some names, each once"),
            "affinity_thresholds_m": (
                len(set(limits)) == len(limits) <= 100 and all(0 < t < math.inf for t in limits),
                "up to 100 different distances above 0",
            ),
            "tp_threshold_m": (self.tp_threshold_m in limits, "one of affinity_thresholds_m"),
            "max_num_dts_per_category": (1 <= self.max_num_dts_per_category < 2**31, "1 or more"),
            "max_range_m": (self.max_range_m > 0, "metres, above 0"),
        }
        check_settings(self, rules)
        object.__setattr__(self, "groups", self.taxonomy.groups)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.categories

    @property
    def dist_th_tp(self) -> float:
        return self.tp_threshold_m

    @cached_property
    def taxonomy(self) -> Taxonomy:
        """The scored classes come first. The tree's other leaves only excuse."""
        above = set(self.parents.values())
        names = [*self.categories, *(name for name in self.parents if name not in above)]
        return Taxonomy(dict.fromkeys(names, self.max_range_m), self.parents, self.groups)

    @property
    def lca_levels(self) -> tuple[int, ...]:
        return tuple(range(self.taxonomy.depth + 1 if self.parents else 1))

    @property
    def name(self) -> str:
        return next((name for name, own in _NAMED.items() if self == Av2Protocol(**own)), "custom")

    def config(self) -> dict[str, Any]:
        return asdict(self)

    def only(self, classes: Iterable[str]) -> Av2Protocol:
        chosen = [classes] if isinstance(classes, str) else list(classes)
        check_classes(chosen, self.classes)
        return replace(self, categories=tuple(name for name in self.classes if name in chosen))

    @staticmethod
    def load(source: Av2Protocol | PathLike) -> Av2Protocol:
        """A protocol by name, or a JSON file with any of these fields."""
        if isinstance(source, Av2Protocol):
            return source
        if isinstance(source, str) and source in _NAMED:
            return Av2Protocol(**_NAMED[source])
        if not isinstance(source, (str, os.PathLike)) or not os.path.isfile(user_path(source)):  # noqa: PTH113
            raise InputError(
                f"Argoverse 2 has no protocol or file called {shortened(str(source))!r}. Give "
                f"{' or '.join(_NAMED)}, which both include LT3D's hierarchy, or a JSON file."
            )
        return read_config(source, _from_file, 'Write JSON such as {"max_range_m": 50}.')

    @staticmethod
    def of_config(config: dict[str, Any]) -> Av2Protocol:
        """The reverse of `config`."""
        return _from_file(with_infinities(config))


def _from_file(config: Any) -> Av2Protocol:
    known = [each.name for each in fields(Av2Protocol)]
    for key in msgspec.convert(config, dict[str, Any]).keys() - known:
        raise InputError(
            f"there is no setting {shortened(key)!r}. {did_you_mean(nearest(key, known))}"
            f"The settings: {', '.join(known)}."
        )
    return msgspec.convert(config, Av2Protocol)


def is_av2(results: object, protocol: object) -> bool:
    if isinstance(protocol, Av2Protocol) or (isinstance(protocol, str) and protocol in _NAMED):
        return True
    return isinstance(results, (str, os.PathLike)) and user_path(results).suffix.lower() in TABLES
