"""What stands in the town: how common, how large, of what shape and where.

Siblings are meant to be hard. Adults, police officers and workers have one body and one size, a
child is a smaller adult, and an emergency vehicle is a car or a van with a light bar. Intensity
says nothing about the class. Bollards, bins and bushes have no label and look like things that do.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

Zone = Literal["lane", "kerb", "walk", "yard"]


class Part(NamedTuple):
    """In shares of the thing's length, width and height."""

    rear: float
    front: float
    width: float
    bottom: float
    top: float
    round: bool = False


class Build(NamedTuple):
    size_lwh_m: tuple[float, float, float]
    spread: float  # Of the logarithm of its size.
    parts: tuple[Part, ...]


class Kind(NamedTuple):
    boxes: int  # In nuScenes trainval. For things without a label, a number on that scale.
    builds: tuple[Build, ...]  # Equally likely, as are the zones.
    zones: tuple[Zone, ...]
    together: int = 1  # The most in a row.


_WHOLE = (Part(0, 1, 1, 0, 1),)
_AXLES = (Part(0.1, 0.24, 0.95, 0, 0.25), Part(0.74, 0.88, 0.95, 0, 0.25))
_SALOON = (*_AXLES, Part(0, 1, 1, 0.15, 0.6), Part(0.18, 0.7, 0.85, 0.6, 1))
_ESTATE = (*_AXLES, Part(0, 1, 1, 0.15, 0.6), Part(0.02, 0.72, 0.9, 0.6, 1))
_PICKUP = (*_AXLES, Part(0, 1, 1, 0.2, 0.6), Part(0.4, 0.75, 0.9, 0.6, 1))
_LORRY = (*_AXLES, Part(0, 0.72, 1, 0.25, 1), Part(0.75, 1, 0.92, 0.15, 0.75))
_TRAILER = (_AXLES[0], Part(0, 1, 1, 0.28, 1))
_COACH = (*_AXLES, Part(0, 1, 1, 0.1, 1))
_DIGGER = (Part(0, 0.65, 1, 0, 0.5), Part(0.2, 0.55, 0.7, 0.5, 1), Part(0.55, 1, 0.25, 0.45, 0.8))
_LIGHT_BAR = Part(0.45, 0.53, 0.6, 0.9, 1.03)
_BODY = (
    Part(0.2, 0.8, 0.6, -0.1, 0.65, True),
    Part(0.22, 0.78, 0.9, 0.38, 0.9, True),
    Part(0.35, 0.65, 0.3, 0.85, 1, True),
)
_WHEELS = (Part(0, 0.4, 0.25, 0, 0.45, True), Part(0.6, 1, 0.25, 0, 0.45, True))
_RIDER = Part(0.3, 0.62, 0.9, 0.3, 1, True)
_FRAME = (*_WHEELS, Part(0.25, 0.75, 0.15, 0.35, 0.6), Part(0.72, 0.78, 0.9, 0.8, 0.9))
_ENGINE = Part(0.1, 0.9, 0.7, 0.2, 0.65, True)
_PRAM = (Part(0.1, 0.9, 0.9, 0, 0.2), Part(0.1, 1, 1, 0.3, 0.9, True), Part(0, 0.1, 0.8, 0.9, 1))
_SCOOTER = (Part(0, 1, 0.4, 0, 0.1), Part(0.88, 0.95, 0.15, 0, 0.7), Part(0.2, 0.6, 1, 0, 1, True))
_CONE = (Part(0, 1, 1, 0, 0.06), Part(0.15, 0.85, 0.7, -1, 1, True))
_FENCE = (Part(0, 1, 1, 0, 0.25), Part(0.3, 0.7, 1, 0.25, 1))
_HEAP = (Part(0, 1, 1, -0.5, 1, True),)
_TREE = (Part(0.46, 0.54, 0.08, 0, 0.6), Part(0, 1, 1, 0.4, 1, True))

_PERSON = Build((0.73, 0.67, 1.77), 0.06, _BODY)
_VAN = Build((6.5, 2.3, 2.7), 0.12, _LORRY)
_ROAD: tuple[Zone, ...] = ("lane", "kerb", "yard")
_FOOT: tuple[Zone, ...] = ("walk", "walk", "yard")

CLASSES = {
    "car": Kind(
        493_322,
        (Build((4.5, 1.85, 1.55), 0.06, _SALOON), Build((4.7, 1.95, 1.8), 0.07, _ESTATE)),
        _ROAD,
    ),
    "truck": Kind(
        88_519,
        (Build((5.6, 2.1, 2.0), 0.07, _PICKUP), _VAN, Build((8.5, 2.6, 3.3), 0.12, _LORRY)),
        _ROAD,
    ),
    "trailer": Kind(24_860, (Build((10.5, 2.7, 3.6), 0.12, _TRAILER),), ("kerb", "yard")),
    "bus": Kind(16_321, (Build((11.0, 2.8, 3.4), 0.08, _COACH),), ("lane", "kerb")),
    "construction_vehicle": Kind(
        14_671, (Build((6.4, 2.6, 3.1), 0.15, _DIGGER), _VAN), ("kerb", "yard")
    ),
    "bicycle": Kind(
        11_859,
        (Build((1.7, 0.6, 1.1), 0.07, _FRAME), Build((1.75, 0.65, 1.7), 0.06, (*_WHEELS, _RIDER))),
        ("kerb", "walk", "lane"),
    ),
    "motorcycle": Kind(
        12_617,
        (
            Build((2.0, 0.75, 1.25), 0.08, (*_FRAME, _ENGINE)),
            Build((2.05, 0.8, 1.65), 0.07, (*_WHEELS, _ENGINE, _RIDER)),
        ),
        _ROAD,
    ),
    "emergency_vehicle": Kind(
        687,
        (
            Build((4.9, 2.0, 1.85), 0.06, (*_ESTATE, _LIGHT_BAR)),
            _VAN._replace(parts=(*_LORRY, _LIGHT_BAR)),
        ),
        _ROAD,
    ),
    "adult": Kind(208_240, (_PERSON,), _FOOT, 3),
    "child": Kind(2_066, (Build((0.53, 0.51, 1.38), 0.12, _BODY),), _FOOT),
    "police_officer": Kind(727, (_PERSON,), ("walk", "kerb")),
    "construction_worker": Kind(9_161, (_PERSON,), ("walk", "kerb", "yard"), 2),
    "stroller": Kind(1_072, (Build((0.95, 0.63, 1.17), 0.1, _PRAM),), _FOOT),
    "personal_mobility": Kind(395, (Build((1.18, 0.62, 1.71), 0.08, _SCOOTER),), _FOOT),
    "pushable_pullable": Kind(
        24_605,
        (Build((0.67, 0.6, 1.06), 0.15, _WHOLE), Build((0.95, 0.6, 1.0), 0.15, _PRAM)),
        _FOOT,
    ),
    "debris": Kind(
        3_016,
        (Build((1.0, 0.9, 0.7), 0.3, _HEAP), Build((0.9, 0.7, 0.5), 0.3, _WHOLE)),
        ("kerb", "walk", "yard"),
    ),
    "traffic_cone": Kind(97_959, (Build((0.41, 0.41, 1.0), 0.15, _CONE),), ("kerb", "yard"), 5),
    "barrier": Kind(152_087, (Build((0.5, 2.4, 1.0), 0.1, _FENCE),), ("kerb", "yard"), 5),
}
CLUTTER = {
    "tree": Kind(150_000, (Build((4.0, 4.0, 6.0), 0.2, _TREE),), ("walk", "yard")),
    "pole": Kind(120_000, (Build((0.25, 0.25, 5.0), 0.25, _WHOLE),), ("walk",)),
    "bush": Kind(80_000, (Build((1.5, 1.2, 1.2), 0.35, _HEAP),), ("walk", "yard"), 3),
    "bollard": Kind(25_000, (Build((0.22, 0.22, 0.95), 0.15, _WHOLE),), ("walk",), 4),
    "bin": Kind(15_000, (Build((0.6, 0.6, 1.1), 0.2, _WHOLE),), ("walk",)),
    "hut": Kind(10_000, (Build((4.5, 2.2, 2.5), 0.2, _WHOLE),), ("yard",)),
}
KINDS = {**CLASSES, **CLUTTER}
BUILDING = Build((14.0, 10.0, 8.0), 0.25, _WHOLE)
# nuScenes' commonest class outnumbers its rarest 1,250 times, which would leave a small town
# without the rarest. This power of the counts keeps their order, and makes it 147 times.
TAIL_POWER = 0.7
