"""The common kind of each dataset's own class names."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import U8
from roadtest.model.scenario import KINDS

_LABELS = {
    "vehicle": """
        vehicle car van truck bus truck_bus trailer construction_vehicle emergency_vehicle
        other_vehicle ego_vehicle regular_vehicle large_vehicle box_truck truck_cab school_bus
        articulated_bus vehicular_trailer railed_vehicle semi_trailer tractor_unit ambulance
        fire_truck police_car forklift kart lorry suv taxi tram""",
    "pedestrian": """
        pedestrian pedestrain pedestrian/bicycle person ped human.pedestrian wheelchair stroller
        official_signaler police_officer construction_worker personal_mobility""",
    "bicycle": """
        bicycle cyclist motorcycle motorcyclist scooter moped tricycle bicyclist wheeled_rider
        bike motorbike e_bike e_scooter two_wheeler vehicle.bicycle vehicle.motorcycle""",
    "traffic_cone": "traffic_cone construction_cone construction_barrel movable_object.trafficcone",
    "barrier": "barrier traffic_barrier movable_object.barrier",
}
_KIND_OF = {name: KINDS.index(kind) for kind, names in _LABELS.items() for name in names.split()}
OTHER = KINDS.index("generic_object")


def kinds_of(labels: Sequence[str]) -> U8:
    kind = {label: _kind_of(label) for label in set(labels)}
    return np.array([kind[label] for label in labels], np.uint8)


def _kind_of(label: str) -> int:
    """`vehicle.bus.rigid` is whatever `vehicle.bus` is, or else `vehicle`."""
    steps = "_".join(label.lower().replace("-", " ").split()).split(".", 3)
    names = (".".join(steps[:count]) for count in range(len(steps), 0, -1))
    return next((_KIND_OF[name] for name in names if name in _KIND_OF), OTHER)
