"""From an episode to the scenario in which plans are judged: what NAVSIM's metric caching does."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError
from roadtest.geometry.plane import relative
from roadtest.metrics.driving.footprints import box_around
from roadtest.metrics.driving.rules import HC, TLC, V2, Rules
from roadtest.model.episode import Episode, Observation
from roadtest.model.lights import RED
from roadtest.model.resampling import STEP_S
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import (
    FIRST_STATIC_KIND,
    STEERING,
    VX,
    Plans,
    Scenario,
    Signals,
    Tracks,
)
from roadtest.sim.network import Network, network_of
from roadtest.sim.planners.pdm import NAVSIM_1, NAVSIM_2, PdmPlanner
from roadtest.sim.planners.pdm.surroundings import seen_layers

_HISTORY_STEPS, _HUMAN_STRIDE, _STEPS_PAST_HORIZON = 15, 5, 10


def scenario_of(episode: Episode, rules: Rules = V2) -> Scenario:
    """With PDM-Closed's plan as the reference, chosen as the NAVSIM of those rules chooses it."""
    now, network = episode.now, network_of(episode.road_map)
    if (ahead := len(episode.time_us) - now - 1) < rules.steps:
        raise InputError(
            f"Scene {episode.token} has {ahead * STEP_S:.1f} s of log after its start, and plans "
            f"are judged for {rules.steps * STEP_S:g} s. Start earlier, or leave the scene out."
        )
    steps = slice(now, now + rules.steps + 1 + _STEPS_PAST_HORIZON * rules.tracks_past_horizon)
    variant, moment = NAVSIM_2 if HC in rules.terms else NAVSIM_1, episode.moment_at(now)
    place = episode.vehicle, episode.road_map, episode.route, episode.lit_lanes
    seen = Observation(episode.token, *place, moment, past=(), closed_loop=False)
    driver = PdmPlanner(variant=variant).driver_for(seen)

    box, road_map = box_around(moment.ego, episode.vehicle), episode.road_map
    radius_m = variant.radius_m
    if road_map.blocks_derived:  # On a motorway, a plan goes further than NAVSIM looks.
        radius_m = max(radius_m, radius_m / 2 + abs(moment.ego[VX]) * rules.steps * STEP_S)
    areas = _areas_around(network, box.x, box.y, radius_m)
    ids = [road_map.ids[row] for row in areas.tolist()]
    tracks, track = _tracks(episode, steps)
    return Scenario(
        token=episode.token,
        log=episode.log,
        time_us=moment.time_us,
        step_s=STEP_S,
        vehicle=episode.vehicle,
        ego=moment.ego,
        history=_history(episode) if HC in rules.terms else None,
        tracks=tracks,
        seen_now=track.searchsorted(moment.objects.track),
        signals=_signals(episode, network, steps) if TLC in rules.terms else None,
        road_map=RoadMap(road_map.name, ids, road_map.layer[areas], road_map.areas.take(areas)),
        on_route=np.isin(areas, driver.lanes.rows),
        center_line=driver.center_line,
        human=_human(episode, rules.steps),
        reference=driver.choose(moment).plan,
    )


def _areas_around(network: Network, x: float, y: float, radius_m: float) -> I64:
    rows = network.around(x, y, radius_m, seen_layers(network.road_map))
    layer = network.road_map.layer[rows]
    roads, others = (
        rows[layer == Layer.ROAD],
        rows[(layer != Layer.ROAD) & (layer != Layer.ROAD_CONNECTOR)],
    )
    return np.concatenate([roads, network.graph.edges_of(rows), others])


def _tracks(episode: Episode, steps: slice) -> tuple[Tracks, I64]:
    """Those that are present at any of the steps, and which of the episode's they are."""
    present = ~np.isnan(episode.pose[steps, :, 0])
    track = np.flatnonzero(present.any(axis=0))
    kind, first = episode.kind[track], present.argmax(axis=0)[track]
    speed_mps = np.nan_to_num(np.hypot(*episode.velocity_mps[steps][first, track].T))
    speed_mps[kind >= FIRST_STATIC_KIND] = 0
    ids, pose = [episode.ids[row] for row in track.tolist()], episode.pose[steps].take(track, 1)
    return Tracks(ids, kind, episode.size_lw_m[track], speed_mps, pose), track


def _signals(episode: Episode, network: Network, steps: slice) -> Signals:
    """Only lights on the route as it was logged count, although PDM-Closed repairs it."""
    red, road_map = np.isin(episode.lights[steps], RED), episode.road_map
    counts = red.any(axis=0) & np.isin(network.graph.block[episode.lit_lanes], episode.route)
    lanes = episode.lit_lanes[counts]
    ids = [road_map.ids[row] for row in lanes.tolist()]
    return Signals(ids, road_map.areas.take(lanes), red.compress(counts, axis=1))


def _history(episode: Episode) -> F64:
    history = episode.ego[max(episode.now - _HISTORY_STEPS, 0) : episode.now].copy()
    history[:, STEERING + 1 :] = 0
    return history


def _human(episode: Episode, steps: int) -> Plans | None:
    driven = episode.ego[episode.now : episode.now + steps + 1, :3]
    if len(driven) <= steps:
        return None
    pose = relative(driven[0], driven[_HUMAN_STRIDE::_HUMAN_STRIDE])
    return Plans(pose[None], _HUMAN_STRIDE * STEP_S)
