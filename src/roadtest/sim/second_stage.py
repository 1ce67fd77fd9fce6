"""Made-up starts around where the human is after 4 s, for pseudo-simulation on any log.

NAVSIM takes each start's history from the most similar drive in a large corpus. Here it is the
human's own drive, bent and sped up or slowed so that it ends at the start.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, Mask
from roadtest.geometry.plane import placed, relative
from roadtest.kernels.rectangles import meeting, rectangle_at
from roadtest.metrics.driving import road as road_terms
from roadtest.metrics.driving.comfort import Comfort, judge_comfort
from roadtest.metrics.driving.footprints import Footprints
from roadtest.metrics.driving.rules import V2
from roadtest.model.episode import Episode
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import AX, HEADING, STEERING, VX, YAW_RATE, Scenario, Vehicle

STAGE_STEPS, FEWEST_STARTS = 40, 5
_ALONG_M, _ASIDE_M = 5.0, np.arange(-4, 5) * 0.5
_MOST_MPS2, _MOST_SLANT = 4.0, np.tan(np.radians(20))
_RETURN_M = 30.0  # In which the made-up driver gets back to the human's line.
_SMOOTHING_M, _BEYOND_M = 3, 200.0
_DIRECTION_STEPS, _HISTORY_STEPS, _BRAKING_STEPS = 10, 15, 20


@dataclass(frozen=True, eq=False)
class Starts:
    """N starts, each with the drive that leads to it and on for 4 s."""

    first_stage: Episode
    offset_m: F64  # (N, 2) along the road and to the left, from the human
    states: F64  # (N, 81, 11)

    @property
    def position_m(self) -> F64:
        return self.states[:, STAGE_STEPS, :2]

    def token(self, start: int) -> str:
        return "{}@{:+g},{:+g}".format(self.first_stage.token, *self.offset_m[start] + 0.0)

    def episode(self, start: int) -> Episode:
        first = self.first_stage
        ego = np.concatenate([first.ego[: first.now], self.states[start]])
        return replace(later(first), token=self.token(start), ego=ego)


def later(episode: Episode) -> Episode:
    """The second stage, from where the human really was."""
    now = episode.now + STAGE_STEPS
    return replace(episode, now=now, steps=STAGE_STEPS + 1, seen_now=None, key_frames=None)


def sample_starts(episode: Episode, first: Scenario, second: Scenario) -> Starts:
    """The valid ones. The scenarios are those of the episode and of `later(episode)`."""
    human = episode.ego[episode.now : episode.now + 2 * STAGE_STEPS + 1]
    along_m, extra_mps = _extra_speeds(human[:, VX])
    along_m, extra_mps = (np.repeat(rows, len(_ASIDE_M), axis=0) for rows in (along_m, extra_mps))
    aside_m = np.resize(_ASIDE_M, len(along_m))

    speed_mps = human[:, VX] + extra_mps
    travel_m = _integral(np.abs(speed_mps))
    run_m = travel_m[:, STAGE_STEPS]
    share = _eased(travel_m / np.maximum(run_m, 1e-9)[:, None])
    share -= _eased((travel_m - run_m[:, None]) / _RETURN_M)
    left_m = aside_m[:, None] * share

    road = _Road(first.center_line.points_m)
    station_m, offset_m = road.place_of(human[:, :2])
    moved = road.pose_at(station_m + _integral(extra_mps), offset_m + left_m)
    moved -= road.pose_at(station_m, offset_m)
    moved[..., HEADING] += np.arctan2(_rate(left_m), np.maximum(speed_mps, 1e-3))
    turning = _rate(moved[..., HEADING])
    states = np.repeat(human[None], len(along_m), axis=0)
    states[..., :3] += moved
    states[..., VX] = speed_mps
    states[..., AX] += np.diff(extra_mps, prepend=0) / STEP_S
    states[..., YAW_RATE] += turning
    states[..., STEERING] += np.arctan(
        episode.vehicle.wheel_base_m * turning / np.maximum(speed_mps, 1)
    )
    # The steepest part of the easing is 1.5 times its mean slope.
    valid = (1.5 * np.abs(aside_m) <= _MOST_SLANT * run_m) & _lawful(second, states)
    valid[valid] = [_is_clear(second, start, 0) for start in states[valid, STAGE_STEPS]]
    fair = valid.copy()
    if _comfortable(human[None], episode.vehicle)[0]:
        fair &= _comfortable(states, episode.vehicle)
    fair[fair] = [_is_clear(second, start, _BRAKING_STEPS) for start in states[fair, STAGE_STEPS]]
    if fair.sum() >= FEWEST_STARTS:  # These rules are not NAVSIM's, and must not cost a scene.
        valid = fair
    return Starts(episode, np.column_stack([along_m, aside_m])[valid], states[valid])


def _extra_speeds(speed_mps: F64) -> tuple[F64, F64]:
    """Each reachable distance from the human's end, and the added speed over time that gives it."""
    time_s = np.arange(len(speed_mps)) * STEP_S
    stage_s = STAGE_STEPS * STEP_S

    def added(acceleration: F64) -> F64:
        rising_and_fading = acceleration[:, None] * (stage_s - np.abs(time_s - stage_s))
        return np.maximum(rising_and_fading, -np.maximum(speed_mps, 0))

    own = np.clip((speed_mps[STAGE_STEPS] - speed_mps[0]) / stage_s, -_MOST_MPS2, _MOST_MPS2)
    tried = np.linspace(-_MOST_MPS2, _MOST_MPS2, 161) - own
    gained_m = _integral(added(tried))[:, STAGE_STEPS]
    along_m = _ALONG_M * np.arange(np.ceil(gained_m[0] / _ALONG_M), gained_m[-1] // _ALONG_M + 1)
    return along_m, added(np.where(along_m == 0, 0, np.interp(along_m, gained_m, tried)))


def _integral(rate: F64) -> F64:
    total: F64 = (np.cumsum(rate, axis=-1) - (rate + rate[..., :1]) / 2) * STEP_S
    return total


def _rate(values: F64) -> F64:
    return np.asarray(np.gradient(values, STEP_S, axis=-1))


def _eased(share: F64) -> F64:
    share = np.clip(share, 0, 1)
    return share * share * (3 - 2 * share)


class _Road:
    """A centre line with a point every metre, smoothed, and run on straight at both ends."""

    def __init__(self, points_m: F64) -> None:
        line = shapely.linestrings(points_m)
        even = shapely.line_interpolate_point(line, np.arange(0, max(line.length, 1.0) + 1))
        points = shapely.get_coordinates(even) @ np.array([1, 1j])
        ends = (points[0] - points[1], points[-1] - points[max(len(points) - 3, 0)])
        before, after = (np.exp(1j * np.angle(end)) * np.arange(1, _BEYOND_M) for end in ends)
        points = np.concatenate([points[0] + before[::-1], points, points[-1] + after])
        width = 2 * _SMOOTHING_M + 1
        points = np.convolve(points, np.full(width, 1 / width), "valid")
        self._station_m = np.append(0, np.cumsum(np.abs(np.diff(points))))
        heading = np.unwrap(np.angle(np.gradient(points)))
        self._pose = np.column_stack([points.real, points.imag, heading])

    def place_of(self, points_m: F64) -> tuple[F64, F64]:
        """Stations and offsets to the left, for a path that goes forward."""
        # The straight ends may cross the line itself, so the path follows it on from its start.
        step_m = np.append(0, np.cumsum(np.hypot(*np.diff(points_m, axis=0).T)))
        margin = int(_BEYOND_M) - 20
        away_m = np.hypot(*(self._pose[margin:-margin, :2] - points_m[0]).T)
        start_m = self._station_m[margin + away_m.argmin()]
        station_m = start_m + step_m
        for _ in range(4):
            foot = self.pose_at(station_m, np.zeros(len(station_m)))
            local = (points_m - foot[:, :2]) @ np.array([1, 1j]) * np.exp(-1j * foot[:, HEADING])
            station_m = station_m + local.real
        return station_m, local.imag

    def pose_at(self, station_m: F64, left_m: F64) -> F64:
        pose = np.stack([np.interp(station_m, self._station_m, axis) for axis in self._pose.T], -1)
        return placed(pose, left_m[..., None] * np.array([0.0, 1.0, 0.0]))


def _lawful(scenario: Scenario, states: F64) -> Mask:
    """Whether each start is on the road, going the right way and not past a red light."""
    vehicle = scenario.vehicle
    last_second = Footprints.of(
        states[:, STAGE_STEPS - _DIRECTION_STEPS : STAGE_STEPS + 1].T, vehicle
    )
    start = Footprints.of(states[:, STAGE_STEPS : STAGE_STEPS + 1].T, vehicle)
    window = last_second.window()
    road = road_terms.index_road(scenario.road_map, scenario.on_route, window, 2.0)
    direction, _ = road_terms.driving_direction(road, last_second, STEP_S, V2)
    lawful: Mask = (road_terms.leaves_road(road, start) < 0) & (direction == 1)
    if scenario.signals is not None:
        lawful &= road_terms.runs_red_light(scenario.signals, start, window)[0] < 0
    return lawful


def _is_clear(scenario: Scenario, start: F64, steps: int) -> bool:
    """Whether it touches nothing now, nor anything ahead in that many steps of hard braking."""
    vehicle, tracks = scenario.vehicle, scenario.tracks
    ahead = relative(start[:3], tracks.pose[0])[:, 0] > vehicle.center_m
    stop_s = max(start[VX], 0) / _MOST_MPS2
    for step in range(0, min(int(stop_s / STEP_S), steps) + 1, 2):
        time_s = step * STEP_S
        gone_m = start[VX] * time_s - _MOST_MPS2 * time_s * time_s / 2
        center = placed(start[:3], np.array([vehicle.center_m + gone_m, 0, 0]))
        box = rectangle_at(center, vehicle.length_m, vehicle.width_m)
        if (meeting(box, tracks.pose[step], tracks.size_lw_m) & (ahead | (step == 0))).any():
            return False
    return True


def _comfortable(states: F64, vehicle: Vehicle) -> Mask:
    """Over the history that counts towards a plan's comfort, which no planner can then save."""
    history = np.ascontiguousarray(states[:, STAGE_STEPS - _HISTORY_STEPS : STAGE_STEPS + 1].T)
    comfort = Comfort.empty(
        _HISTORY_STEPS, len(states), None, vehicle.center_m, STEP_S, whole=False
    )
    judge_comfort(history, comfort)
    return comfort.step < 0
