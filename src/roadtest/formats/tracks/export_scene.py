"""A scenario made ready for a writer, which counts in `losses` what its format cannot hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.formats.tracks import dense
from roadtest.formats.tracks.export_map import Graph, graph_of, whole_numbers
from roadtest.geometry.plane import seen_from
from roadtest.model.lights import Light
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import STEP_US

MAP_REACH_M = 250.0  # Of a map that many scenarios share, around the tracks of each.


@dataclass(frozen=True, eq=False)
class Signal:
    lane: str  # A whole number, which the map may lack.
    source_id: str
    stop_m: F64  # (3,) or NaN
    state: U8  # (T,)


@dataclass(frozen=True, eq=False)
class Scene:
    """K tracks at T steps. States that are not valid are zero."""

    name: str
    ids: Sequence[str]
    labels: Sequence[str]
    kind: U8
    start_us: int  # In the source.
    time_us: I64  # (T,) from 0
    valid: Mask  # (K, T)
    states: F64  # (K, T, 9)
    size_lwh_m: F64  # (K, 3)
    ego: int
    focus: Focus
    graph: Graph
    signals: Sequence[Signal]
    losses: Counter[str]

    @staticmethod
    def of(recording: Recording, usual_height_m: float | None = None) -> Scene:
        """It must have an ego, which is the track to predict unless its focus names others."""
        ego, frame_us = recording.ego_track, recording.frame_us
        if ego is None:
            raise ValueError(f"{recording.name} has no ego")
        graph = graph_of(recording.road_map)
        losses = graph.losses.copy()
        if recording.place is not None:
            near = graph.distance_m(recording.position_m) <= MAP_REACH_M
            losses["far-map"] += int((~near).sum())
            graph = graph.only(near)
        losses["footprint"] += int(np.isnan(recording.size_lwh_m[:, :2]).any(axis=1).sum())
        losses["height"] += int(np.isnan(recording.size_lwh_m[:, 2]).sum())
        if usual_height_m is not None:
            size_m = recording.size_lwh_m.copy()
            size_m[np.isnan(size_m[:, 2]), 2] = usual_height_m
            recording = replace(recording, size_lwh_m=size_m)
        shape, at = (len(recording.ids), len(frame_us)), (recording.track, recording.frame)
        valid, states = np.zeros(shape, np.bool_), np.zeros((*shape, len(dense.FIELDS)))
        z_m = np.zeros(len(recording.frame)) if recording.z_m is None else recording.z_m
        valid[at] = True
        states[at] = np.column_stack(
            [
                recording.position_m,
                np.where(np.isnan(z_m), 0, z_m),
                recording.state_box_lwh_m(),
                recording.yaw_rad,
                recording.velocity_mps,
            ]
        )
        none = np.zeros(0, np.int64)
        current = min(dense.CURRENT_STEP, len(frame_us) - 1)
        return Scene(
            recording.name,
            _distinct(recording.ids),
            recording.labels,
            recording.kind,
            int(frame_us[0]),
            frame_us - frame_us[0],
            valid,
            states,
            recording.box_lwh_m,
            ego,
            recording.focus or Focus(current, np.array([ego]), np.array([0]), none),
            graph,
            _signals(recording, graph, losses),
            losses,
        )

    @cached_property
    def drive(self) -> F64:
        """(n, 3) the ego's valid poses."""
        poses: F64 = self.states[self.ego, self.valid[self.ego]][:, [0, 1, dense.YAW]]
        return poses

    def seen_from(self, origin: F64) -> Scene:
        """In the frame of a pose. Headings are not wrapped again."""
        states, own = self.states.copy(), self.states[self.valid]
        own[:, dense.XY] = seen_from(origin, own[:, dense.XY])
        own[:, dense.VELOCITY] = seen_from(origin * [0, 0, 1], own[:, dense.VELOCITY])
        own[:, dense.YAW] -= origin[2]
        states[self.valid] = own
        signals = [
            replace(one, stop_m=np.append(seen_from(origin, one.stop_m[:2]), one.stop_m[2]))
            for one in self.signals
        ]
        return replace(self, states=states, graph=self.graph.seen_from(origin), signals=signals)

    def of_tracks(self, tracks: I64) -> Scene:
        """Only these, in this order. The ego must be one of them."""
        row = np.full(len(self.ids), -1)
        row[tracks] = np.arange(len(tracks))
        return replace(
            self,
            ids=[self.ids[track] for track in tracks.tolist()],
            labels=[self.labels[track] for track in tracks.tolist()],
            kind=self.kind[tracks],
            valid=self.valid[tracks],
            states=self.states[tracks],
            size_lwh_m=self.size_lwh_m[tracks],
            ego=int(row[self.ego]),
            focus=self.focus.renumbered(row),
        )

    def nearest_tracks(self, most: int) -> Scene:
        """The ego, then those in focus, then those that come nearest to it, in that order.

        Simulators take only so many from the top of the list.
        """
        self.losses["track"] += max(len(self.ids) - most, 0)
        steps = np.flatnonzero(self.valid[self.ego])
        held = np.searchsorted(steps, np.arange(len(self.time_us))).clip(max=len(steps) - 1)
        gap_m = np.linalg.norm(self.states[..., dense.XY] - self.drive[held, :2], axis=-1)
        rank = np.where(self.valid, gap_m, np.inf).min(axis=1)
        rank[self.focus.of_interest], rank[self.focus.to_predict], rank[self.ego] = -1, -2, -3
        return self.of_tracks(np.argsort(rank, kind="stable")[:most])

    def in_91_steps(self) -> Scene:
        """Cut so that the current step is the eleventh, if enough follow it, or padded."""
        steps, current = len(self.time_us), self.focus.current_frame
        if (steps, current) == (dense.STEPS, dense.CURRENT_STEP):
            return self
        first = max(min(current - dense.CURRENT_STEP, steps - dense.STEPS), 0)
        if not self.valid[self.ego, first : first + dense.STEPS].any():
            first = int(self.valid[self.ego].argmax())
        kept = slice(first, first + dense.STEPS)
        lacking = dense.STEPS - len(self.time_us[kept])
        self.losses["step"] += steps - len(self.time_us[kept])
        self.losses["short"] += lacking > 0
        self.losses["current-step"] += current - first != dense.CURRENT_STEP
        time_us = self.time_us[kept] - self.time_us[first]
        unseen = np.full(lacking, Light.UNSEEN, np.uint8)
        scene = replace(
            self,
            start_us=self.start_us + int(self.time_us[first]),
            time_us=np.append(time_us, time_us[-1] + STEP_US * np.arange(1, lacking + 1)),
            valid=np.pad(self.valid[:, kept], [(0, 0), (0, lacking)]),
            states=np.pad(self.states[:, kept], [(0, 0), (0, lacking), (0, 0)]),
            focus=replace(self.focus, current_frame=dense.CURRENT_STEP),
            signals=[replace(s, state=np.append(s.state[kept], unseen)) for s in self.signals],
        )
        present = np.flatnonzero(scene.valid.any(axis=1))
        self.losses["track"] += len(self.ids) - len(present)
        return scene.of_tracks(present)

    def track_numbers(self, limit: int) -> list[int]:
        numbers = whole_numbers(self.ids, limit)
        self.losses["track-id"] += sum(str(new) != old for new, old in zip(numbers, self.ids))
        return numbers

    def placed_signals(self) -> list[Signal]:
        placed = [signal for signal in self.signals if not np.isnan(signal.stop_m).any()]
        self.losses["unplaced-light"] += len(self.signals) - len(placed)
        return placed

    def count_classes(self, written: Sequence[str]) -> None:
        self.losses["class"] += sum(own.lower() != new for own, new in zip(self.labels, written))


def _distinct(ids: Sequence[str]) -> Sequence[str]:
    """They become keys, and a source may repeat one."""
    counts = Counter(ids)
    return [name if counts[name] == 1 else f"{name}#{row}" for row, name in enumerate(ids)]


def _signals(recording: Recording, graph: Graph, losses: Counter[str]) -> list[Signal]:
    """One for each lane that a light guards, and one for each light that guards none."""
    lights = recording.lights
    if lights is None:
        return []
    signals: dict[str, Signal] = {}
    numbers = whole_numbers(lights.ids, 2**31, graph.free_number)
    for light, state in enumerate(lights.at(recording.frame_us).T):
        named = [graph.lane_of_row.get(row, "") for row in lights.lanes[light].tolist()]
        lanes = [lane for lane in named if lane in graph.by_id]
        if np.all(state == Light.UNSEEN):
            continue
        if not lanes:
            lanes = [str(numbers[light])]
            if lanes[0] in graph.by_id:
                lanes = [str(2**31 - 1 - light)]
        for lane in lanes:
            stop_m = np.append(lights.stop_m[light, :2], np.nan_to_num(lights.stop_m[light, 2]))
            if lane in graph.by_id and (len(lanes) > 1 or np.isnan(stop_m).any()):
                stop_m = graph.by_id[lane].points_m[0]
            first = signals.setdefault(lane, Signal(lane, lights.ids[light], stop_m, state))
            losses["light"] += not np.array_equal(first.state, state)
    return list(signals.values())
