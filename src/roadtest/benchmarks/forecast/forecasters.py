"""Forecasters by name, and the user's own."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Union

import numpy as np

from roadtest.base.arrays import F64, as_array
from roadtest.base.errors import InputError, counted, did_you_mean, nearest, shortened
from roadtest.base.loading import object_named, takes_nothing
from roadtest.benchmarks.forecast.protocol import ForecastProtocol
from roadtest.model.finding import Finding
from roadtest.model.forecasting import Forecaster, Forecasts, Observed, Samples
from roadtest.sim.forecasting.lane_follower import follow_lanes
from roadtest.sim.forecasting.physics import constant_velocity
from roadtest.sim.forecasting.samples import fingerprint
from roadtest.sim.forecasting.targets import Targets

ORACLE = "physics-oracle"
BUILT_IN: dict[str, Any] = {
    "constant-velocity": constant_velocity,
    ORACLE: ORACLE,  # It is shown the future, so it is no `Forecaster`.
    "lane-follower": follow_lanes,
}
ForecasterLike = Union[str, Callable[..., Any]]
Forecasters = Union[ForecasterLike, Iterable[ForecasterLike], Mapping[str, ForecasterLike]]


def named_forecasters(given: Forecasters) -> dict[str, Any]:
    if isinstance(given, Mapping):
        found = {str(name): _forecaster(one) for name, one in given.items()}
    else:
        found = {}
        for one in [given] if isinstance(given, str) or callable(given) else given:
            if isinstance(one, str):
                found |= {name: _forecaster(name) for name in map(str.strip, one.split(","))}
            else:
                name = getattr(one, "__name__", type(one).__name__)
                found[f"{name}-{len(found) + 1}" if name in found else name] = _forecaster(one)
    if not found:
        raise InputError(f"There is no forecaster. Give some of {', '.join(BUILT_IN)}.")
    return found


def _forecaster(given: ForecasterLike) -> Any:
    if isinstance(given, str) and given in BUILT_IN:
        return BUILT_IN[given]
    if isinstance(given, str) and ":" not in given:
        raise InputError(
            f"There is no forecaster {given!r}. {did_you_mean(nearest(given, BUILT_IN))}Choose "
            f"from {', '.join(BUILT_IN)}, or give module:object. A checkpoint's name ends in .npz; "
            "in Python, give roadtest.nn.load_forecaster(path)."
        )
    try:
        found = object_named(given) if isinstance(given, str) else given
        is_model = hasattr(found, "forward")  # A torch module's signature takes anything.
        if inspect.isclass(found) or (takes_nothing(found) and not is_model):
            found = found()
        if not callable(found):
            raise TypeError(f"a {type(found).__name__} cannot be called")
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Forecaster {given}: loading it raised {shortened(repr(error), 300)}. Give "
            "module:object of a function of the observed samples, or of a class or function "
            "that makes one without arguments."
        ) from error
    return found


def forecast(
    name: str, forecaster: Forecaster, samples: Samples, protocol: ForecastProtocol
) -> tuple[F64, F64]:
    """Its checked modes, in the targets' frames and at 10 Hz, and their probabilities."""
    observed = samples.observed
    where = f"Forecaster {name}, in {observed.scene[0]}"
    try:
        answer: Any = forecaster(observed if forecaster in BUILT_IN.values() else _copy(observed))
        pair = (answer.position_m, answer.probability) if isinstance(answer, Forecasts) else answer
        position_m, probability = (np.array(as_array(each), np.float64) for each in pair)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{where}: {shortened(repr(error), 300)}. It must return positions and probabilities. "
            "Call roadtest.score_forecaster from Python for the traceback."
        ) from error
    count, modes = len(observed), probability.shape[-1] if probability.ndim else 0
    shapes = (count, modes, observed.future_steps, 2), (count, modes)
    if (position_m.shape, probability.shape) != shapes or not 1 <= modes <= protocol.most_modes:
        raise InputError(
            f"{where}: it returned the shapes {position_m.shape} and {probability.shape}. Return "
            f"({count}, K, {observed.future_steps}, 2) positions and ({count}, K) probabilities, "
            f"with K of 1 to {protocol.most_modes}."
        )
    if not (np.abs(position_m) < 1e9).all():
        raise InputError(f"{where}: a position is not finite. Return metres in the target's frame.")
    if not ((probability >= 0).all() and np.allclose(probability.sum(axis=1), 1, atol=1e-3)):
        raise InputError(f"{where}: its probabilities are not normalised. Make them sum to 1.")
    return position_m, probability


def known_targets(forecaster: Any, targets: Targets) -> int:
    """How many are of a recording that it was trained on, if it says which those were."""
    seen = getattr(forecaster, "training_fingerprints", ())
    return len(targets) if seen and fingerprint(targets.recording.position_m) in seen else 0


def trained_on(name: str, known: int, count: int) -> list[Finding]:
    message = f"{name} was trained on the scenes of {known:,} of the {counted(count, 'target')}."
    fix = "Its error there is too low to report. Test it on other scenes."
    return [Finding("trained-on", "warning", message, fix)] if known else []


def _copy(observed: Observed) -> Observed:
    """So that no forecaster changes what the next one sees."""
    return replace(observed, **{name: copy.copy(own) for name, own in vars(observed).items()})
