"""Six modes along the lanes ahead. It sees neither other road users nor lights.

Each route, along lanes or free, is driven at several accelerations. Each such candidate has a
weight, and the six that leave the least expected final error are the modes.
"""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.model.forecasting import VELOCITY, Forecasts, Observed
from roadtest.model.resampling import STEP_S
from roadtest.model.road_map import LANE_LAYERS
from roadtest.model.scenario import PEDESTRIAN
from roadtest.sim.forecasting.physics import kinematics

MODES = 6
_ROUTES, _MOST_PIECES = 6, 16
_ASIDE_M, _ASKEW_RAD = 1.5, 0.3  # How far from a lane's line those who follow it usually are.
_SETTLING_M = 40.0  # Over this distance a driver's offset from the line falls to a third.
_FREE_WEIGHTS = np.array([0.06, 0.01, 0.01])  # Straight on, and bending to either side.
_FREE_BEND_RAD = np.array([0.0, 0.9, -0.9])
_CHANGES_MPS2 = np.array([-2.4, -1.6, -1.0, -0.6, -0.3, 0.0, 0.3, 0.6, 1.0, 1.5, 2.0])
_CHANGE_WEIGHTS = np.exp(-np.abs(_CHANGES_MPS2))
_WALKING_SHARE = 0.2  # Of those accelerations.
_FADING_S, _MOST_MPS2 = 1.5, 3.0  # Of the acceleration now.
_TOWN_MPS, _OVER_LIMIT = 14.0, 1.15


def follow_lanes(observed: Observed) -> Forecasts:
    count, target = len(observed), np.arange(len(observed))[:, None]
    travel_m = _travel(observed)
    routes, weight = _routes(observed, travel_m[..., -1].max(axis=1))
    ends = routes.at(np.arange(weight.shape[1])[:, None], travel_m[:, None, :, -1])
    weight = weight[..., None] * _CHANGE_WEIGHTS / _CHANGE_WEIGHTS.sum()
    chosen, probability = _cover(ends.reshape(count, -1), weight.reshape(count, -1))
    route, profile = np.divmod(chosen, len(_CHANGES_MPS2))
    place = routes.at(route[..., None], travel_m[target, profile])
    return Forecasts(np.stack([place.real, place.imag], axis=-1), probability)


def _travel(observed: Observed) -> F64:
    """(B, S, T) how far each target has come at each of S changes of speed. None reverses."""
    speed_mps, acceleration_mps2, _ = kinematics(observed)[..., None, None]
    share = np.where(observed.kind == PEDESTRIAN, _WALKING_SHARE, 1)[:, None, None]
    time_s = STEP_S * (np.arange(observed.future_steps) + 0.5)
    lasting_s = _FADING_S * (1 - np.exp(-time_s / _FADING_S))
    gain_mps = acceleration_mps2.clip(-_MOST_MPS2, _MOST_MPS2) * lasting_s
    gain_mps = share * (gain_mps + _CHANGES_MPS2[:, None] * time_s)
    fastest_mps = np.maximum(speed_mps * _OVER_LIMIT, _TOWN_MPS)
    return np.cumsum(np.clip(speed_mps + gain_mps, 0, fastest_mps) * STEP_S, axis=-1)


class _Routes:
    """(B, R, L) points as complex numbers, and how far along each route its target is."""

    def __init__(self, points: Array, begin_m: F64) -> None:
        length_m = np.abs(np.diff(points, prepend=points[..., :1]))
        self._points = points.ravel()
        self._station_m = np.cumsum(length_m).reshape(points.shape)  # Of all routes in one line.
        self._begin_m = begin_m + self._station_m[..., 0]

    def at(self, route: I64, travel_m: F64) -> Array:
        """Both are (B, ., .), or broadcast to that."""
        begin_m = self._begin_m[np.arange(len(self._begin_m))[:, None, None], route]
        station_m = self._station_m.ravel()
        offset = np.interp(begin_m, station_m, self._points) * np.exp(-travel_m / _SETTLING_M)
        place: Array = np.interp(begin_m + travel_m, station_m, self._points) - offset
        return place


def _routes(observed: Observed, reach_m: F64) -> tuple[_Routes, F64]:
    """Also their (B, R) weights, which sum to 1."""
    lanes, begin_m, weight = _lane_routes(observed, reach_m)
    velocity = observed.history[:, 0, -1, VELOCITY].astype(np.float64) @ [1, 1j]
    course = np.exp(1j * np.angle(velocity) * (np.abs(velocity) > 0.5))
    share = np.linspace(0, 1, lanes.shape[2])
    # A bend is complete halfway to the furthest end.
    heading = np.exp(1j * _FREE_BEND_RAD[:, None] * np.minimum(2 * share, 1))
    free = (np.cumsum(heading, axis=1) - 1) * share[1] * (course * (reach_m + 1))[:, None, None]
    points = np.concatenate([lanes, free], axis=1)
    total = weight.sum(axis=1, keepdims=True)
    weight = np.hstack([weight / np.maximum(total, 1), np.tile(_FREE_WEIGHTS, (len(weight), 1))])
    begin_m = np.pad(begin_m, [(0, 0), (0, len(_FREE_WEIGHTS))])
    return _Routes(points, begin_m), weight / weight.sum(axis=1, keepdims=True)


def _lane_routes(observed: Observed, reach_m: F64) -> tuple[Array, F64, F64]:
    """The points, starts and weights of the likeliest routes. A fork divides a route's weight."""
    count, target = len(observed), np.arange(len(observed))[:, None]
    is_lane = observed.polyline_valid & np.isin(observed.polyline_layer, LANE_LAYERS)
    is_lane &= (observed.kind != PEDESTRIAN)[:, None]
    if not is_lane.any():
        return np.zeros((count, 0, 20), complex), np.zeros((count, 0)), np.zeros((count, 0))
    pieces = np.ascontiguousarray(observed.polylines_m).view(np.complex64)[..., 0]
    length_m = np.abs(pieces[..., 1] - pieces[..., 0]) * (pieces.shape[2] - 1)
    fit, along_m = _fit(pieces, is_lane & (np.abs(pieces[..., 0]) < length_m + 4 * _ASIDE_M))
    first = np.argsort(-fit, axis=1, kind="stable")[:, :_ROUTES]
    weight, begin_m, route = fit[target, first], along_m[target, first], first[..., None]
    ahead_m = length_m[target, first] - begin_m
    for _ in range(_MOST_PIECES - 1):
        going = (weight > 0) & (ahead_m < reach_m[:, None]) & (route[..., -1] >= 0)
        onward = np.where(going[..., None], observed.successors[target, route[..., -1]], -1)
        forks = (onward >= 0).sum(axis=-1, keepdims=True)
        if not forks.any():
            break
        # A route that has ended stays, as its own first successor.
        kept = (onward >= 0) | ((forks == 0) & (np.arange(onward.shape[2]) == 0))
        shares = (weight[..., None] * kept / np.maximum(forks, 1)).reshape(count, -1)
        best = np.argsort(-shares, axis=1, kind="stable")[:, :_ROUTES]
        parent, piece = best // onward.shape[2], onward.reshape(count, -1)[target, best]
        weight, begin_m = shares[target, best], begin_m[target, parent]
        ahead_m = ahead_m[target, parent] + length_m[target, piece]
        route = np.concatenate([route[target, parent], piece[..., None]], axis=-1)
    points = pieces[target[..., None], route].astype(complex)
    last = pieces[
        target, np.take_along_axis(route, (route >= 0).sum(-1)[..., None] - 1, -1)[..., 0]
    ]
    # Where the lanes end, it goes straight on.
    course = np.exp(1j * np.angle(last[..., -1] - last[..., -2]))
    beyond = last[..., -1] + course * (reach_m[:, None] + 1)
    points = np.where(route[..., None] >= 0, points, beyond[..., None, None])
    return np.dstack([points.reshape(*beyond.shape, -1), beyond]), begin_m, weight


def _fit(pieces: Array, near: Array) -> tuple[F64, F64]:
    """(B, P) how well each piece suits the place and heading of its target, and where it is."""
    fit, along_m = np.zeros((2, *near.shape))
    points = pieces[near].astype(complex)
    step = np.diff(points)
    step_m = np.maximum(np.abs(step), 1e-6)
    share = np.clip(-(points[:, :-1] * step.conj()).real / step_m**2, 0, 1)
    away_m = np.abs(points[:, :-1] + share * step)
    at = np.arange(len(points)), away_m.argmin(axis=1)
    misfit = (away_m[at] / _ASIDE_M) ** 2 + (np.angle(step[at]) / _ASKEW_RAD) ** 2
    fit[near], along_m[near] = np.exp(-misfit / 2), (at[1] + share[at]) * step_m[at]
    return fit, along_m


def _cover(ends: Array, weight: F64) -> tuple[I64, F64]:
    """(B, 6) candidates, chosen greedily, and the weight of the candidates nearest to each."""
    ends, target = ends.astype(np.complex64), np.arange(len(ends))
    apart_m, share = np.abs(ends[:, None] - ends[..., None]), weight.astype(np.float32)
    nearest_m, chosen = np.full(ends.shape, np.inf, np.float32), []
    for _ in range(MODES):
        left_m = np.einsum("bij,bj->bi", np.minimum(apart_m, nearest_m[:, None]), share)
        chosen.append(left_m.argmin(axis=1))
        nearest_m = np.minimum(nearest_m, apart_m[target, chosen[-1]])
    modes = np.stack(chosen, axis=1)
    owner = apart_m[target[:, None], modes].argmin(axis=1)
    return modes, ((owner[:, None] == np.arange(MODES)[:, None]) * weight[:, None]).sum(axis=-1)
