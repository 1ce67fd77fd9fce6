"""The common kind of each dataset's own class names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import U8
from roadtest.model.scenario import KINDS

_LABELS = {
    "vehicle": "vehicle car van truck bus truck_bus trailer construction_vehicle",
    "pedestrian": "pedestrian pedestrain pedestrian/bicycle",
    "bicycle": "bicycle cyclist motorcycle motorcyclist scooter moped tricycle",
    "traffic_cone": "traffic_cone",
    "barrier": "barrier traffic_barrier",
}
_KIND_OF = {name: KINDS.index(kind) for kind, names in _LABELS.items() for name in names.split()}
OTHER = KINDS.index("generic_object")


def kinds_of(labels: Sequence[str]) -> U8:
    return np.array([_KIND_OF.get(label.strip().lower(), OTHER) for label in labels], np.uint8)
