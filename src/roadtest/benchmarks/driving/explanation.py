"""Why a plan scores what it does: each failure in words, and all that is needed to draw it."""

from __future__ import annotations

from dataclasses import dataclass

from roadtest.base.arrays import F64
from roadtest.metrics.driving.comfort import BOUNDS
from roadtest.metrics.driving.rules import COMFORT, DAC, DDC, HC, LK, NC, TLC, TTC, Rules
from roadtest.model.scenario import KINDS, Plans, Scenario, Tracks
from roadtest.sim.plans import target_poses
from roadtest.sim.scorer import judge
from roadtest.sim.traffic import Traffic

_WORDS = {
    NC: "It hits {}, and is at fault.",
    DAC: "A corner leaves the drivable area.",
    DDC: "It has gone 2 m off the route within a second.",
    TLC: "It is on lane connector {}, whose light is red.",
    TTC: "At this speed and heading it would hit {} within 0.9 s.",
    LK: "It has been over 0.5 m from the route's centre line for 2 s.",
    HC: "Its {} is out of bounds.",
    COMFORT: "Its {} is out of bounds.",
}


@dataclass(frozen=True)
class Failure:
    term: str
    step: int
    text: str
    track: int | None  # Into the explanation's tracks.
    waived: bool  # Because the human fails the term too.


@dataclass(frozen=True, eq=False)
class Explanation:
    scenario: Scenario
    tracks: Tracks  # As this plan meets them.
    planned: F64  # (T, 3) the rear axle's poses in the map frame, as asked for
    states: F64  # (T, 11) as driven
    failures: list[Failure]  # In order of time.


def explain(
    scenario: Scenario,
    traffic: Traffic,
    rules: Rules,
    plan: Plans,
    human_failed: dict[str, bool] | None = None,
) -> Explanation:
    verdict, tracks = judge(scenario, plan, rules, traffic), scenario.tracks
    failures, excuses = [], human_failed or verdict.human_failed
    for term, steps in verdict.steps.items():
        if steps[0] < 0:
            continue
        cause, name = int(verdict.causes[term][0]) if term in verdict.causes else -1, ""
        if term in (NC, TTC):
            name = f"{KINDS[tracks.kind[cause]].replace('_', ' ')} {tracks.ids[cause]}"
        elif term == TLC and scenario.signals:
            name = scenario.signals.ids[cause]
        elif term in (HC, COMFORT):
            name = list(BOUNDS)[cause]
        track, waived = cause if term in (NC, TTC) else None, excuses.get(term, False)
        failures.append(
            Failure(term, int(steps[0]), _WORDS[term].format(name), track, bool(waived))
        )
    return Explanation(
        scenario,
        traffic.around(verdict.states[..., 0]),
        target_poses(scenario, [plan], rules.steps)[..., 0].T,
        verdict.states[..., 0].T,
        sorted(failures, key=lambda failure: failure.step),
    )
