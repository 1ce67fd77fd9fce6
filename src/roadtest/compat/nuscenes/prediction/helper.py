"""Walking along tracks. In an agent's own frame y points ahead, and x to its right."""

from __future__ import annotations

import contextlib
import math
from functools import cached_property
from typing import Any

import numpy as np
from pyquaternion import Quaternion

from roadtest.base.arrays import F64, Array
from roadtest.compat.tables import LazyTable
from roadtest.formats.nuscenes.records import Record
from roadtest.geometry.rigid import turning, unit

MICROSECONDS_PER_SECOND = 1e6
BUFFER = 0.15  # Seconds by which a sample may be late.
_SAMPLES_PER_S = 2
_LONGEST_STEP_S = 1.5


def angle_of_rotation(yaw: float) -> float:
    """The turn that makes this heading point along y."""
    return math.pi / 2 - yaw


def make_2d_rotation_matrix(angle_in_radians: float) -> F64:
    cos, sin = math.cos(angle_in_radians), math.sin(angle_in_radians)
    return np.array([[cos, -sin], [sin, cos]])


def convert_global_coords_to_local(coordinates: Array, translation: Any, rotation: Any) -> F64:
    offsets_m = np.atleast_2d(coordinates) - np.asarray(translation)[:2]
    local_m: F64 = np.einsum("ij,nj->ni", _local_from_global(rotation), offsets_m)
    return local_m


def convert_local_coords_to_global(coordinates: Array, translation: Any, rotation: Any) -> F64:
    offsets_m = np.einsum("ji,nj->ni", _local_from_global(rotation), np.asarray(coordinates))
    global_m: F64 = offsets_m + np.asarray(translation)[:2]
    return global_m


def _local_from_global(rotation: Any) -> F64:
    return make_2d_rotation_matrix(angle_of_rotation(_yaw(rotation)))


def _yaw(rotation: Any) -> float:
    ahead = turning(unit(Quaternion(rotation).q))[:, 0]
    return math.atan2(ahead[1], ahead[0])


class PredictHelper:
    def __init__(self, nusc: Any) -> None:
        self.data = nusc

    @cached_property
    def inst_sample_to_ann(self) -> dict[tuple[str, str], str]:
        """Annotation tokens by sample and instance. This reads the whole table."""
        annotations = self.data.sample_annotation
        return {(a["sample_token"], a["instance_token"]): a["token"] for a in annotations}

    def get_sample_annotation(self, instance_token: str, sample_token: str) -> Record:
        if isinstance(self.data.sample_annotation, LazyTable):
            token = self._token_of(instance_token, sample_token)
        else:
            token = self.inst_sample_to_ann.get((sample_token, instance_token))
        if token is None:
            raise KeyError(f"Instance {instance_token} is not annotated in sample {sample_token}.")
        annotation: Record = self.data.get("sample_annotation", token)
        return annotation

    def get_annotations_for_sample(self, sample_token: str) -> list[Record]:
        tokens = self.data.get("sample", sample_token)["anns"]
        return [self.data.get("sample_annotation", token) for token in tokens]

    def get_future_for_agent(
        self,
        instance_token: str,
        sample_token: str,
        seconds: float,
        in_agent_frame: bool,
        just_xy: bool = True,
    ) -> Any:
        """(T, 2) places, or the records, starting one sample after this one."""
        now = self.get_sample_annotation(instance_token, sample_token)
        return self._track(now, "next", seconds, in_agent_frame, just_xy)

    def get_past_for_agent(
        self,
        instance_token: str,
        sample_token: str,
        seconds: float,
        in_agent_frame: bool,
        just_xy: bool = True,
    ) -> Any:
        """The same backwards, the latest first."""
        now = self.get_sample_annotation(instance_token, sample_token)
        return self._track(now, "prev", seconds, in_agent_frame, just_xy)

    def get_future_for_sample(
        self, sample_token: str, seconds: float, in_agent_frame: bool, just_xy: bool = True
    ) -> dict[str, Any]:
        return self._tracks(sample_token, "next", seconds, in_agent_frame, just_xy)

    def get_past_for_sample(
        self, sample_token: str, seconds: float, in_agent_frame: bool, just_xy: bool = True
    ) -> dict[str, Any]:
        return self._tracks(sample_token, "prev", seconds, in_agent_frame, just_xy)

    def get_velocity_for_agent(
        self, instance_token: str, sample_token: str, max_time_diff: float = _LONGEST_STEP_S
    ) -> float:
        """Speed since the annotation before, or NaN."""
        before, now, step_s = self._last_step(instance_token, sample_token, max_time_diff)
        return math.dist(before["translation"][:2], now["translation"][:2]) / step_s

    def get_heading_change_rate_for_agent(
        self, instance_token: str, sample_token: str, max_time_diff: float = _LONGEST_STEP_S
    ) -> float:
        before, now, step_s = self._last_step(instance_token, sample_token, max_time_diff)
        turn_rad = _yaw(now["rotation"]) - _yaw(before["rotation"])
        return ((turn_rad + math.pi) % math.tau - math.pi) / step_s

    def get_acceleration_for_agent(
        self, instance_token: str, sample_token: str, max_time_diff: float = _LONGEST_STEP_S
    ) -> float:
        """As in the devkit, the two speeds do not heed `max_time_diff`."""
        *ends, step_s = self._last_step(instance_token, sample_token, max_time_diff)
        old, new = (self.get_velocity_for_agent(instance_token, a["sample_token"]) for a in ends)
        return (new - old) / step_s

    def get_map_name_from_sample_token(self, sample_token: str) -> str:
        scene = self.data.get("scene", self.data.get("sample", sample_token)["scene_token"])
        return str(self.data.get("log", scene["log_token"])["location"])

    def _token_of(self, instance: str, sample: str) -> str | None:
        """Without reading the whole table. Where the files say otherwise, records were edited."""
        with contextlib.suppress(KeyError):
            token: str = self.data.sample_annotation.filed_annotations(sample)[instance]
            record = self.data.get("sample_annotation", token)
            if (record["instance_token"], record["sample_token"]) == (instance, sample):
                return token
        annotations = self.get_annotations_for_sample(sample)
        return {each["instance_token"]: each["token"] for each in annotations}.get(instance)

    def _time_us(self, annotation: Record) -> float:
        time_us: float = self.data.get("sample", annotation["sample_token"])["timestamp"]
        return time_us

    def _last_step(
        self, instance: str, sample: str, longest_s: float
    ) -> tuple[Record, Record, float]:
        """The annotation before, this one, and the time between: NaN without one, or if long."""
        now = self.get_sample_annotation(instance, sample)
        if not now["prev"]:
            return now, now, np.nan
        before = self.data.get("sample_annotation", now["prev"])
        step_s = np.float64(1e-6 * self._time_us(now) - 1e-6 * self._time_us(before))
        return before, now, step_s if step_s <= longest_s else np.nan

    def _tracks(self, sample: str, *how: Any) -> dict[str, Any]:
        tokens = self.data.get("sample", sample)["anns"]
        annotations = (self.data.get("sample_annotation", token) for token in tokens)
        return {now["instance_token"]: self._track(now, *how) for now in annotations}

    def _track(self, now: Record, link: str, seconds: float, local: bool, just_xy: bool) -> Any:
        if seconds < 0:
            raise ValueError(f"seconds is {seconds}. Give 0 or more.")
        track, start_us = [now], self._time_us(now)
        while len(track) <= int(_SAMPLES_PER_S * seconds) and track[-1][link]:
            step = self.data.get("sample_annotation", track[-1][link])
            if abs(self._time_us(step) - start_us) / MICROSECONDS_PER_SECOND >= seconds + BUFFER:
                break
            track.append(step)
        if not just_xy:
            return track[1:]
        places_m = np.array([step["translation"][:2] for step in track[1:]])
        if local and len(places_m):
            return convert_global_coords_to_local(places_m, now["translation"], now["rotation"])
        return places_m
