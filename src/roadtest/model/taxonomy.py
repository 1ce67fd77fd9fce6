"""Classes, the tree above them, and how common each is."""

from __future__ import annotations

import json
import numbers
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np

from roadtest.base.arrays import U8
from roadtest.base.errors import InputError, did_you_mean, nearest, shortened, some_of
from roadtest.base.files import PathLike, read_small_text, user_path

T = TypeVar("T")
MOST_CLASSES = 2000
MOST_LEVELS = 32
ALL = "all"  # The group of every class.


@dataclass(frozen=True)
class Taxonomy:
    """The classes are the leaves of a tree. Their order in `class_range` gives their labels."""

    class_range: dict[str, float]  # Metres from the ego vehicle.
    parents: dict[str, str] = field(default_factory=dict)  # Of classes, and of their ancestors.
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Commonest first.
    categories: dict[str, str] = field(default_factory=dict)  # A dataset's names, to classes.

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", {g: tuple(names) for g, names in self.groups.items()})
        check_ranges(self.class_range)
        self._check_tree()
        self._check_groups()

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_range)

    def ancestors(self, name: str) -> tuple[str, ...]:
        """The parent first."""
        line = [name]
        while line[-1] in self.parents:
            line.append(self.parents[line[-1]])
            if len(line) > MOST_LEVELS:
                raise InputError(
                    f"parents: {some_of(line, 5)} run in a circle or past {MOST_LEVELS} levels. "
                    "Give a tree."
                )
        return tuple(line[1:])

    @cached_property
    def heights(self) -> dict[str, int]:
        """Each ancestor's longest way down to a class. The lowest come first."""
        heights: dict[str, int] = {}
        for name in self.classes:
            for steps, ancestor in enumerate(self.ancestors(name), 1):
                heights[ancestor] = max(steps, heights.get(ancestor, 0))
        return dict(sorted(heights.items(), key=lambda item: item[1]))

    @property
    def nodes(self) -> tuple[str, ...]:
        """The classes, then their ancestors."""
        return (*self.classes, *self.heights)

    @cached_property
    def depth(self) -> int:
        """The level at which all classes meet: 1 if there is no tree."""
        return max(self.heights.values(), default=1)

    @cached_property
    def lca(self) -> U8:
        """(C, C) the height of two classes' lowest common ancestor: 0 for one, 1 for siblings."""
        below: dict[str, list[int]] = {name: [] for name in self.heights}
        for label, name in enumerate(self.classes):
            for ancestor in self.ancestors(name):
                below[ancestor].append(label)
        levels = np.full((len(self.classes),) * 2, self.depth, np.uint8)
        for ancestor, height in reversed(self.heights.items()):
            levels[np.ix_(below[ancestor], below[ancestor])] = height
        np.fill_diagonal(levels, 0)
        return levels

    @staticmethod
    def load(source: Taxonomy | PathLike) -> Taxonomy:
        """The name lt3d, or a JSON file with these fields, such as a protocol."""
        if isinstance(source, Taxonomy):
            return source
        if source == "lt3d":
            return LT3D

        def convert(config: Any) -> Taxonomy:
            if isinstance(config, dict):
                config = with_parents(config)
                check_keys(config, [each.name for each in fields(Taxonomy)])
            return msgspec.convert(config, Taxonomy)

        return read_config(source, convert, "Give JSON with class_range, parents and groups.")

    def _check_tree(self) -> None:
        for name in self.parents:
            if name not in self.class_range and name not in self.heights:
                raise InputError(
                    f"parents has {shortened(name)!r}, which is no class and has none below it. "
                    f"{did_you_mean(nearest(name, self.nodes))}Give it a range, or remove it."
                )
        for name in self.classes:
            if name == ALL:
                raise InputError(f"A class is called {ALL!r}, like their mean. Rename it.")
            if name in self.heights:
                raise InputError(
                    f"parents: the class {shortened(name)!r} is also a parent. Classes are "
                    "leaves: give the parent another name, and put the class below it."
                )
            if self.parents and name not in self.parents:
                raise InputError(f"parents lacks the class {shortened(name)!r}. Give its parent.")
        roots = [repr(name) for name in self.heights if name not in self.parents]
        if len(roots) > 1:  # Often a misspelt parent, which would part a class from its siblings.
            raise InputError(
                f"parents has several roots: {some_of(roots, 10)}. Check their spelling, or give "
                'them one parent, such as "object".'
            )

    def _check_groups(self) -> None:
        for group, names in self.groups.items():
            if not names or group.lower() == ALL or group in self.class_range:
                raise InputError(
                    f"groups has {shortened(group)!r}. Give each group some classes, and a name "
                    f"other than a class's or {ALL!r}."
                )
        for name, count in Counter(n for names in self.groups.values() for n in names).items():
            if name not in self.class_range:
                raise InputError(
                    f"groups has {shortened(name)!r}, which is no class. "
                    f"{did_you_mean(nearest(name, self.classes))}Give it a range, or remove it."
                )
            if count > 1:
                raise InputError(f"groups has {shortened(name)!r} {count} times. Give it once.")


def read_config(source: PathLike, convert: Callable[[Any], T], remedy: str) -> T:
    """A taxonomy's or a protocol's JSON file. `remedy` is for faults that bring none."""
    text = read_small_text(user_path(source), 1 << 20)
    try:
        # NumPy 1 cannot compute with an integer beyond 64 bits.
        config = json.loads(text, parse_int=lambda n: int(n) if len(n) < 19 else float(n))
        json.dumps(config, ensure_ascii=False).encode()  # Refuses half a character in a name.
        return convert(config)
    except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        own = next((e for e in (error, error.__cause__) if isinstance(e, InputError)), None)
        raise InputError(f"{source}: {own or f'{error}. {remedy}'}") from None


def check_ranges(class_range: dict[str, Any]) -> None:
    if not 0 < len(class_range) <= MOST_CLASSES:
        raise InputError(
            f"class_range has {len(class_range):,} classes. Give 1 to {MOST_CLASSES:,}."
        )
    for name, limit in class_range.items():
        if not (isinstance(limit, numbers.Real) and float(limit) >= 0):
            raise InputError(
                f"class_range[{shortened(repr(name))}] is {shortened(repr(limit))}. "
                "Give a number of metres, 0 or more."
            )


def check_keys(config: dict[str, Any], known: Sequence[str]) -> None:
    """Foreign keys pass, except a misspelt one, which would leave a default in force."""
    for key in config:
        meant = None if key in known else nearest(key, set(known) - set(config))
        if meant:
            raise InputError(f"there is no setting {key!r}. {did_you_mean(meant).strip()}")
    if isinstance(config.get("class_range"), dict):
        check_ranges(config["class_range"])  # msgspec would not name the class.
    parents = config.get("parents", {})
    if not isinstance(parents, dict) or not all(isinstance(p, str) for p in parents.values()):
        raise InputError(
            'parents holds something other than names. Write it like {"child": "person", '
            '"person": "object"}, with no entry for the root.'
        )


def with_parents(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with `parents`, if it has only the parallel lists of LT3D's `hierarchy`."""
    if "hierarchy" not in config or "parents" in config:
        return config
    try:
        lists = msgspec.convert(config["hierarchy"], dict[str, list[str]])
    except msgspec.ValidationError:
        lists = {}
    classes, above = lists.get("finegrain", []), lists.get("group", [])
    if not 0 < len(set(classes)) == len(classes) == len(above) or len(lists) > 3:
        raise InputError(
            "hierarchy is not LT3D's: finegrain, with each class once, and group, of the same "
            "length. For any other tree give parents, with the parent of each name."
        )
    # There, a name may serve on several levels, and all classes meet at the third.
    above = [f"{name} (group)" if name in classes else name for name in above]
    root = "object (root)" if "object" in (*classes, *above) else "object"
    return {**config, "parents": {**dict(zip(classes, above)), **dict.fromkeys(above, root)}}


NUSCENES_ATTRIBUTES = (
    *("vehicle.moving", "vehicle.parked", "vehicle.stopped"),
    *("cycle.with_rider", "cycle.without_rider"),
    *("pedestrian.moving", "pedestrian.standing", "pedestrian.sitting_lying_down"),
)
_LT3D_CLASSES = {  # Parent, range, group and nuScenes' categories.
    "car": ("vehicle", 50, "many", "vehicle.car"),
    "truck": ("vehicle", 50, "many", "vehicle.truck"),
    "trailer": ("vehicle", 50, "medium", "vehicle.trailer"),
    "bus": ("vehicle", 50, "medium", "vehicle.bus.bendy vehicle.bus.rigid"),
    "construction_vehicle": ("vehicle", 50, "medium", "vehicle.construction"),
    "bicycle": ("vehicle", 40, "medium", "vehicle.bicycle"),
    "motorcycle": ("vehicle", 40, "medium", "vehicle.motorcycle"),
    "emergency_vehicle": (
        "vehicle",
        50,
        "few",
        "vehicle.emergency.ambulance vehicle.emergency.police",
    ),
    "adult": ("pedestrian", 40, "many", "human.pedestrian.adult"),
    "child": ("pedestrian", 40, "few", "human.pedestrian.child"),
    "police_officer": ("pedestrian", 40, "few", "human.pedestrian.police_officer"),
    "construction_worker": ("pedestrian", 40, "medium", "human.pedestrian.construction_worker"),
    "stroller": ("pedestrian", 40, "few", "human.pedestrian.stroller"),
    "personal_mobility": ("pedestrian", 40, "few", "human.pedestrian.personal_mobility"),
    "pushable_pullable": ("movable", 40, "medium", "movable_object.pushable_pullable"),
    "debris": ("movable", 30, "few", "movable_object.debris"),
    "traffic_cone": ("movable", 30, "many", "movable_object.trafficcone"),
    "barrier": ("movable", 30, "many", "movable_object.barrier"),
}
# In the order of LT3D's labels, so that `nodes` are its 22 heatmaps.
LT3D = Taxonomy(
    class_range={name: row[1] for name, row in _LT3D_CLASSES.items()},
    parents={
        **{name: row[0] for name, row in _LT3D_CLASSES.items()},
        **dict.fromkeys(["vehicle", "pedestrian", "movable"], "object"),
    },
    groups={
        group: tuple(name for name, row in _LT3D_CLASSES.items() if row[2] == group)
        for group in ("many", "medium", "few")
    },
    categories={each: name for name, row in _LT3D_CLASSES.items() for each in row[3].split()},
)
