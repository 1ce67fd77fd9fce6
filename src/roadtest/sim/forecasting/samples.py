"""Agent-centred samples, cut from recordings when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.cache import digest_arrays
from roadtest.base.errors import InputError
from roadtest.model.forecasting import (
    MOST_SUCCESSORS,
    POSITION,
    STATE_FIELDS,
    VELOCITY,
    Future,
    Observed,
    Samples,
)
from roadtest.model.lights import Light
from roadtest.model.recording import Recording
from roadtest.model.road_map import RoadMap
from roadtest.sim.forecasting.gathering import (
    RANKS,
    Agents,
    Roads,
    Tracks,
    gather_agents,
    gather_roads,
)
from roadtest.sim.forecasting.polylines import Polylines, polylines_of
from roadtest.sim.forecasting.targets import Choice, Targets, choose_targets, clock_us

BATCH = 256


@dataclass(frozen=True)
class Content:
    """How much a sample holds. With fewer agents or polylines it holds the first of the same."""

    history_steps: int = 21  # Now is the last.
    future_steps: int = 60
    agents: int = 32
    polylines: int = 256
    points: int = 11  # Of each polyline, which is at most 20 m long.

    def __post_init__(self) -> None:
        for name, least, most in [
            ("history_steps", 1, 1000),
            ("future_steps", 1, 1000),
            ("agents", 1, 1024),
            ("polylines", 0, 8192),
            ("points", 2, 201),
        ]:
            value = getattr(self, name)
            if not (isinstance(value, (int, np.integer)) and least <= value <= most):
                raise InputError(f"{name} is {value!r}. Give a whole number, {least} to {most:,}.")


@dataclass(frozen=True, eq=False)
class Source:
    """A recording as the kernels read it."""

    name: str
    ids: Sequence[str] | Mapping[int, str]  # By track: at least the targets'.
    frame_us: I64
    tracks: Tracks
    polylines: Polylines
    road_map: RoadMap | None

    @staticmethod
    def of(recording: Recording, content: Content) -> Source:
        lines = polylines_of(recording.road_map if content.polylines else None, content.points)
        start, frame = recording.track_start.astype(np.int64), recording.frame.astype(np.int32)
        motion, yaw_rad = np.empty((len(frame), 4), np.float32), recording.yaw_rad
        motion[:, 0], motion[:, 1] = np.cos(yaw_rad), np.sin(yaw_rad)
        motion[:, 2:] = recording.velocity_mps
        lights, guards = np.empty((0, 0), np.uint8), np.empty((0, 2), np.int64)
        if recording.lights is not None and len(lines.entry):
            light, lane = recording.lights.lanes.pairs()
            lights = recording.lights.at(recording.frame_us)
            guards = np.column_stack([light, lines.entry[lane]])[lines.entry[lane] >= 0]
        tracks = Tracks(
            start,
            np.column_stack([frame[start[:-1]], frame[start[1:] - 1]]),
            recording.kind.astype(np.uint8),
            recording.box_lwh_m[:, :2].astype(np.float32, order="C"),
            clock_us(recording).astype(np.int64),
            frame,
            np.array(recording.position_m, np.float64, order="C"),
            motion,
            lights,
            guards,
        )
        name, road_map = recording.name, recording.road_map
        return Source(name, recording.ids, recording.frame_us, tracks, lines, road_map)


def fingerprint(position_m: F64) -> str:
    """Tells recordings apart by their states' positions, as names recur between datasets."""
    return digest_arrays([np.asarray(position_m, np.float64)])


def samples_of(
    recording: Recording, choice: Choice | None = None, content: Content | None = None
) -> Samples:
    """All the samples of one recording at once. For a long one `batches_of` needs less memory."""
    content = content or Content()
    steps = content.history_steps, content.future_steps
    targets = choose_targets(recording, choice or Choice(), *steps)
    return gather([Source.of(targets.recording, content)], rows_of(targets, content), content)


def batches_of(
    targets: Targets, content: Content | None = None, size: int = BATCH
) -> Iterator[Samples]:
    """The samples of these targets, in their order."""
    content = content or Content()
    if len(targets):
        source, rows = Source.of(targets.recording, content), rows_of(targets, content)
        for first in range(0, len(rows), size):
            yield gather([source], rows[first : first + size], content)


def rows_of(targets: Targets, content: Content, source: int = 0) -> I64:
    """(B, 4) each target's source, track and frame, and how many future steps it shows."""
    recording, rows = targets.recording, np.empty((len(targets), 4), np.int64)
    rows[:, 0], rows[:, 1], rows[:, 2] = source, targets.track, targets.frame
    shown = content.future_steps if targets.future_steps is None else targets.future_steps
    rows[:, 3] = np.minimum(np.maximum(shown, 0), content.future_steps)
    track, frame = rows[:, 1], rows[:, 2]
    inside = (frame >= 0) & (frame < len(recording.frame_us))
    if len(rows) and len(bad := np.flatnonzero(~inside | (recording.states_at(track, frame) < 0))):
        raise InputError(
            f"{recording.name}: track number {track[bad[0]]} has no state at frame "
            f"{frame[bad[0]]}. Give targets that are seen at their frames."
        )
    return rows


def gather(sources: Sequence[Source], rows: I64, content: Content) -> Samples:
    """The samples of rows of `rows_of`, which may be of many sources."""
    count, past, future = len(rows), content.history_steps, content.future_steps
    by_agent, by_line = (count, content.agents), (count, content.polylines)
    agents = Agents(
        np.zeros((count, 2)),
        np.zeros(count),
        np.zeros(count),
        np.zeros((*by_agent, past, len(STATE_FIELDS)), np.float32),
        np.zeros((*by_agent, past), np.bool_),
        np.zeros(by_agent, np.uint8),
        np.zeros((*by_agent, 2), np.float32),
        np.zeros((count, future, len(STATE_FIELDS))),
        np.zeros((count, future), np.bool_),
    )
    roads = Roads(
        np.zeros((*by_line, content.points, 2), np.float32),
        np.zeros(by_line, np.bool_),
        np.zeros(by_line, np.uint8),
        np.full(by_line, Light.UNSEEN, np.uint8),
        np.zeros(by_line, np.float32),
        np.full((*by_line, MOST_SUCCESSORS), -1, np.int16),
    )
    near, square = np.empty((content.agents, 2), np.int64), np.empty(content.agents)
    when, states = np.empty((past + future, 2)), np.empty((past + future, 7))
    order, tally = np.argsort(rows[:, 0], kind="stable"), np.empty(RANKS + 1, np.int32)
    wanted = np.column_stack([order, rows[order, 1:]])
    used, firsts = np.unique(rows[order, 0], return_index=True)
    out_m = roads.points_m.reshape(*by_line, 2 * content.points)
    for index, first, end in zip(used.tolist(), firsts.tolist(), [*firsts.tolist()[1:], count]):
        tracks, lines, some = sources[index].tracks, sources[index].polylines, wanted[first:end]
        gather_agents(tracks, some, agents, near, square, when, states)
        work = np.full((3, len(lines.layer)), -1, np.int32)
        flat_m = lines.points_m.reshape(-1, 2 * content.points)
        gather_roads(lines, tracks, some, agents, roads, work, tally, flat_m, out_m)
    listed = [(sources[index], track, frame) for index, track, frame, _ in rows.tolist()]
    observed = Observed(
        scene=[source.name for source, _, _ in listed],
        track=[source.ids[track] for source, track, _ in listed],
        time_us=np.array([source.frame_us[frame] for source, _, frame in listed], np.int64),
        origin_m=agents.origin_m,
        yaw_rad=agents.yaw_rad,
        future_steps=future,
        history=agents.history,
        history_valid=agents.history_valid,
        agent_kind=agents.kind,
        agent_size_m=agents.size_m,
        polylines_m=roads.points_m,
        polyline_valid=roads.valid,
        polyline_layer=roads.layer,
        polyline_light=roads.light,
        speed_limit_mps=roads.speed_limit_mps,
        successors=roads.successors,
        road_maps=[source.road_map for source, _, _ in listed],
    )
    later = agents.future
    return Samples(
        observed, Future(later[..., POSITION], later[..., VELOCITY], agents.future_valid)
    )
