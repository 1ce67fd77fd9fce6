"""What a dataset of tracks holds and lacks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from roadtest.base.errors import InputError
from roadtest.base.progress import progress
from roadtest.formats.tracks.recordings import Recordings, read_part
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import KINDS, VEHICLE


@dataclass(frozen=True)
class Summary:
    name: str
    place: str | None
    seconds: float
    rate_hz: float | None
    tracks: int
    states: int


@dataclass
class TracksInventory:
    format: str
    folder: str
    parts: int
    parts_read: int = 0  # To their end, or to a problem.
    recordings: list[Summary] = field(default_factory=list)
    classes: dict[str, dict[str, int]] = field(default_factory=dict)  # Tracks by kind and label.
    map_layers: list[str] = field(default_factory=list)
    lights: int = 0
    lacks: dict[str, int] = field(default_factory=dict)  # How many recordings lack each thing.
    problems: list[str] = field(default_factory=list)


def describe_recordings(recordings: Recordings, most: int | None = None) -> TracksInventory:
    """Stops after `most` recordings. A part that cannot be read is listed among the problems."""
    found = TracksInventory(recordings.format, str(recordings.path), len(recordings.parts))
    with progress("Reading", found.parts, quiet=found.parts < 10) as advance:
        for part in recordings.parts:
            try:
                for recording in read_part(part, advise=False):
                    if len(found.recordings) == most:
                        return found
                    _add(found, recording)
            except InputError as error:
                found.problems.append(str(error))
            found.parts_read += 1
            advance(1)
    return found


def layer_counts(road_map: RoadMap) -> dict[str, int]:
    codes = [*road_map.layer.tolist(), *(road_map.lines.layer.tolist() if road_map.lines else ())]
    return {Layer(code).name.lower(): count for code, count in sorted(Counter(codes).items())}


def _add(found: TracksInventory, recording: Recording) -> None:
    steps_s = np.diff(recording.frame_us) / 1e6
    step_us = recording.nominal_step_us or (len(steps_s) and 1e6 * float(np.median(steps_s)))
    found.recordings.append(
        Summary(
            recording.name,
            recording.place,
            round(float(steps_s.sum()), 3),
            round(1e6 / step_us, 2) if step_us else None,
            len(recording.ids),
            len(recording.frame),
        )
    )
    for (kind, label), count in Counter(zip(recording.kind.tolist(), recording.labels)).items():
        labels = found.classes.setdefault(KINDS[kind], {})
        labels[label] = labels.get(label, 0) + count
    layers = layer_counts(recording.road_map) if recording.road_map else {}
    found.map_layers += [layer for layer in layers if layer not in found.map_layers]
    lights = recording.lights
    found.lights += len(lights.ids) if lights else 0
    lacks = {
        "a map": not layers,
        "lanes in the map": layers and not layers.keys() & {"lane", "connector"},
        "traffic lights": not (lights and lights.ids),
        "the lanes of some lights": lights and not np.diff(lights.lanes.start).all(),
        "vehicles": VEHICLE not in recording.kind,
        "an ego": recording.ego_track is None,
        "the sizes of some tracks": np.isnan(recording.size_lwh_m[:, :2]).any(),
    }
    for thing in filter(lacks.get, lacks):
        found.lacks[thing] = found.lacks.get(thing, 0) + 1
