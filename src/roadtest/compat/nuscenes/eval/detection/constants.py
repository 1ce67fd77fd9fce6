"""Names, labels and colours of the detection task."""

from roadtest.benchmarks.detection.protocol import NUSCENES_RANGES
from roadtest.metrics.detection import ERRORS

DETECTION_NAMES = list(NUSCENES_RANGES)
PRETTY_DETECTION_NAMES = {
    **{name: name.replace("_", " ").title() for name in DETECTION_NAMES},
    "construction_vehicle": "Constr. Veh.",
}
DETECTION_COLORS = {name: f"C{place}" for place, name in enumerate(DETECTION_NAMES)}

PRETTY_ATTRIBUTE_NAMES = {
    "pedestrian.moving": "Ped. Moving",
    "pedestrian.sitting_lying_down": "Ped. Sitting",
    "pedestrian.standing": "Ped. Standing",
    "cycle.with_rider": "Cycle w/ Rider",
    "cycle.without_rider": "Cycle w/o Rider",
    "vehicle.moving": "Veh. Moving",
    "vehicle.parked": "Veh. Parked",
    "vehicle.stopped": "Veh. Stopped",
}
ATTRIBUTE_NAMES = list(PRETTY_ATTRIBUTE_NAMES)

TP_METRICS = list(ERRORS)
PRETTY_TP_METRICS = dict(zip(ERRORS, ["Trans.", "Scale", "Orient.", "Vel.", "Attr."]))
TP_METRICS_UNITS = dict(zip(ERRORS, ["m", "1-IOU", "rad.", "m/s", "1-acc."]))
