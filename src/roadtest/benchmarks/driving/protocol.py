"""NAVSIM's versions, as rules for the one scorer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

from roadtest.base.errors import InputError, did_you_mean, nearest
from roadtest.formats.navsim.scenes import Scenes
from roadtest.metrics.driving.rules import (
    COMFORT,
    EC,
    V1,
    V2,
    Rules,
)

PROTOCOLS = {
    rules.name: rules for rules in (V1, replace(V2, name="navsim-v2.1.2", human_filter="terms"), V2)
}


def cache_version(rules: Rules) -> int:
    return 1 if COMFORT in rules.terms else 2


def rules_for(version: int, protocol: str | None, weights: Mapping[str, float] | None) -> Rules:
    """The named protocol, or else the newest that a cache of that version can give."""
    if protocol is None:
        rules = V1 if version == 1 else V2
    elif protocol in PROTOCOLS:
        rules = PROTOCOLS[protocol]
    else:
        raise InputError(
            f"There is no protocol {protocol!r}. {did_you_mean(nearest(protocol, PROTOCOLS))}"
            f"Choose from {', '.join(PROTOCOLS)}."
        )
    if not weights:
        return rules
    for name, weight in weights.items():
        if name not in rules.weights:
            raise InputError(
                f"{rules.name} has no weight {name!r}. It weighs {', '.join(rules.weights)}."
            )
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise InputError(f"The weight of {name} is {weight!r}. Give a number of 0 or more.")
    rules = replace(rules, weights={**rules.weights, **weights})
    if not any(weight for name, weight in rules.weights.items() if name != EC):
        raise InputError("Every weight of a single plan is 0. Give at least one that is positive.")
    return rules


def check_version(scenes: Scenes, token: str, version: int, rules: Rules) -> None:
    if version != cache_version(rules):
        fitting = ", ".join(
            name for name, each in PROTOCOLS.items() if cache_version(each) == version
        )
        raise InputError(
            f"{scenes.path(token)} is a NAVSIM {version} cache, which cannot give {rules.name}: "
            "the versions cache different reference plans, horizons and lights. Use a NAVSIM "
            f"{cache_version(rules)} cache, or choose from {fitting}."
        )
