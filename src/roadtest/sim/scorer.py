"""The one scorer: drive many plans through a scenario, and judge each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I32, Mask
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import Grid, Window
from roadtest.metrics.driving import road as road_terms
from roadtest.metrics.driving.contacts import Contacts, judge_contacts
from roadtest.metrics.driving.footprints import Footprints
from roadtest.metrics.driving.rules import (
    COMFORT,
    DAC,
    DDC,
    HC,
    LK,
    NC,
    TLC,
    TTC,
    WAIVABLE,
    Rules,
    gate,
)
from roadtest.model.scenario import Plans, Scenario, Signals, Trajectory
from roadtest.sim.rollout import roll_out
from roadtest.sim.traffic import Traffic

# glibc hands freed memory back at once unless it has seen a large block freed, and faulting the
# scorer's arrays in again for each batch would add a third to its time.
np.empty(24 << 20, np.uint8)


@dataclass(frozen=True, eq=False)
class Verdict:
    """Arrays of K plans. Each plan's values are the same whichever others it is judged with."""

    terms: dict[str, F64]  # Before the human filter; progress and two-frame comfort come later.
    steps: dict[str, I32]  # The first at which each term fails, or -1.
    causes: dict[str, I32]  # The track, the signal or the comfort bound at that step, or -1.
    progress_m: F64
    reference_m: F64  # The reference's gated progress, in each plan's traffic.
    human_failed: dict[str, bool]  # Sure only for the terms that some plan fails.
    states: F64  # (11, T, K) if they were kept
    met_pose: dict[str, F64]  # (K, 3) where the track at fault is when it is met, or NaN
    flags: Mask | None  # (3, T, K) in several lanes, off the road, off the route


def judge(
    scenario: Scenario,
    plans: Plans,
    rules: Rules,
    traffic: Traffic,
    *,
    keep_states: bool = True,
    flags: bool = False,
) -> Verdict:
    """The vehicle and the step are the scenario's, and the horizon is that of the rules."""
    count, step_s = len(plans.pose), scenario.step_s
    human = scenario.human if rules.human_filter != "none" else None
    # The human's plan and the reference ride along as two more columns.
    sources: list[Plans | Trajectory] = [plans, *filter(None, [human, scenario.reference])]
    ego, comfort_step, comfort_bound, states = roll_out(
        scenario,
        sources,
        rules.steps,
        with_history=HC in rules.terms,
        keep_states=keep_states or traffic.reacts,
    )
    window = ego.window()
    road = road_terms.index_road(scenario.road_map, scenario.on_route, window, _cell_m(count))

    terms, steps, causes = judge_road(
        road, scenario.center_line, scenario.signals, ego, window, rules, step_s
    )
    comfort = HC if HC in rules.terms else COMFORT
    steps[comfort], causes[comfort] = comfort_step, comfort_bound
    contacts, reference_no_collision = _contacts(road, ego, states, count, scenario, rules, traffic)
    steps[NC], causes[NC] = contacts.collision_step, contacts.collision_object
    steps[TTC], causes[TTC] = contacts.ttc_step, contacts.ttc_object
    terms |= {comfort: passed(comfort_step), NC: contacts.no_collision, TTC: passed(steps[TTC])}

    progress_m = road_terms.progress_m(scenario.center_line, ego)
    if scenario.reference is not None:
        own = {name: values[-1:] for name, values in terms.items()} | {NC: reference_no_collision}
        reference_m = progress_m[-1] * gate(rules, own)[:count]
    else:
        reference_m = np.full(count, scenario.reference_progress_m or 0.0)
    return Verdict(
        terms={name: values[:count] for name, values in terms.items()},
        steps={name: values[:count] for name, values in steps.items()},
        causes={name: values[:count] for name, values in causes.items()},
        progress_m=progress_m[:count],
        reference_m=reference_m,
        human_failed={
            name: human is not None and terms[name][count] == 0
            for name in WAIVABLE
            if name in terms
        },
        states=states[..., :count],
        met_pose={NC: contacts.collision_pose[:count], TTC: contacts.ttc_pose[:count]},
        flags=road_terms.step_flags(road, ego)[..., :count] if flags else None,
    )


def judge_road(
    road: Grid,
    center_line: Shapes,
    signals: Signals | None,
    ego: Footprints,
    window: Window,
    rules: Rules,
    step_s: float,
) -> tuple[dict[str, F64], dict[str, I32], dict[str, I32]]:
    """The terms that the map decides, with their steps and causes as in a `Verdict`."""
    steps = {DAC: road_terms.leaves_road(road, ego)}
    causes = {}
    direction, steps[DDC] = road_terms.driving_direction(road, ego, step_s, rules)
    if TLC in rules.terms and signals is not None:
        steps[TLC], causes[TLC] = road_terms.runs_red_light(signals, ego, window)
    if LK in rules.terms:
        steps[LK] = road_terms.leaves_lane(road, center_line, ego, window, step_s)
    terms = {name: direction if name == DDC else passed(step) for name, step in steps.items()}
    return terms, steps, causes


def passed(failing_step: I32) -> F64:
    return (failing_step < 0).astype(np.float64)


def _cell_m(plans: int) -> float:
    """Small cells answer sooner, and take longer to fill."""
    return 2.0 if plans < 16 else 1.0 if plans < 200 else 0.5


def _contacts(
    road: Grid,
    ego: Footprints,
    states: F64,
    count: int,
    scenario: Scenario,
    rules: Rules,
    traffic: Traffic,
) -> tuple[Contacts, F64]:
    """Also the last column's collision term, in each plan's traffic: that is the reference's."""

    def around(plan: int, boxes: Footprints) -> Contacts:
        tracks = traffic.around(states[..., plan] if traffic.reacts else scenario.ego[:, None])
        past_horizon = rules.tracks_past_horizon
        return judge_contacts(road, tracks, boxes, scenario.step_s, past_horizon=past_horizon)

    plans = ego.x.shape[1]
    if not traffic.reacts:
        found = around(0, ego)
        return found, np.full(plans, found.no_collision[-1])
    pairs = [around(plan, ego.of_plans([plan, plans - 1])) for plan in range(count)]
    # The human has a rollout of its own, which matters only if there is something to waive.
    failing = any(pair.collision_step[0] >= 0 or pair.ttc_step[0] >= 0 for pair in pairs)
    for plan in range(count, plans - (scenario.reference is not None)):
        pairs.append(around(plan, ego.of_plans([plan, plan])) if failing else pairs[0])
    columns = [np.array(column) for column in zip(*pairs)]
    return Contacts(*(column[:, 0] for column in columns)), columns[0][:, 1]
