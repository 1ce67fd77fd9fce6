"""How closely each proposal passes pedestrians and two-wheelers, whoever would be at fault."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64
from roadtest.kernels.gaps import box_gap_m
from roadtest.kernels.jit import kernel
from roadtest.kernels.rectangles import seen_from
from roadtest.metrics.driving.footprints import Footprints, ego_box
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import PEDESTRIAN, TWO_WHEELER
from roadtest.sim.planners.pdm.forecast import HELD_STEPS, Forecast, box_at

# The worst moment alone is often now, which no proposal can change.
_AS_BAD_AS_WORST_S = 2.0


def closeness(ego: Footprints, forecast: Forecast, margin_m: float, foresight_s: float) -> F64:
    """For each proposal, the sum over those road users of its worst moment and of all moments.

    A moment counts 1 at a touch and 0 at the margin, and fades by a factor e in `foresight_s`.
    """
    found = np.zeros(ego.x.shape[1])
    _closeness(ego, forecast, float(margin_m), math.exp(-HELD_STEPS * STEP_S / foresight_s), found)
    return found


@kernel
def _closeness(
    ego: Footprints, forecast: Forecast, margin_m: float, fade: float, found: F64
) -> None:
    for other in range(forecast.counts[0]):
        if not PEDESTRIAN <= forecast.kind[other] <= TWO_WHEELER:
            continue
        reach_m = margin_m + (forecast.size_lw_m[other, 0] + forecast.size_lw_m[other, 1]) / 2
        for plan in range(len(found)):
            worst, lasting, weight = 0.0, 0.0, 1.0
            for step in range(HELD_STEPS, len(ego.x), HELD_STEPS):
                box, own = box_at(forecast, other, step), ego_box(ego, step, plan)
                ahead_m, left_m = seen_from(own, box.x, box.y)
                weight *= fade
                if (abs(ahead_m) < own.half_length + reach_m) & (
                    abs(left_m) < own.half_width + reach_m
                ):
                    near = weight * max(1 - box_gap_m(own, box) / margin_m, 0.0) ** 2
                    worst, lasting = max(worst, near), lasting + near * (HELD_STEPS * STEP_S)
            found[plan] += worst + lasting / _AS_BAD_AS_WORST_S
