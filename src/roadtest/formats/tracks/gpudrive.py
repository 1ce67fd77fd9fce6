"""GPUDrive: a JSON file for each scenario."""

from __future__ import annotations

import lzma
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Optional

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError, shortened, some_of
from roadtest.base.files import check_size, reading, refuse_lfs_pointer
from roadtest.formats.tracks import dense
from roadtest.formats.tracks.cautions import caution
from roadtest.formats.tracks.part import Part, parts_by_file
from roadtest.formats.tracks.road_graph import MEANINGS, Feature, map_of
from roadtest.model.lights import Light, Lights
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import RoadMap

MOST_BYTES = 1 << 28
# The first code of each type of road, in Waymo's road graph.
ROAD_TYPES = {
    "lane": 0,
    "road_line": 5,
    "road_edge": 14,
    "stop_sign": 17,
    "crosswalk": 18,
    "speed_bump": 19,
    "driveway": 20,
}
_STATES = {light.name.lower(): light for light in Light}


class Point(msgspec.Struct, gc=False):
    x: float
    y: float
    z: float = 0.0


class Velocity(msgspec.Struct, gc=False):
    x: float
    y: float


class Object(msgspec.Struct):
    id: int
    type: str
    position: list[Point]
    velocity: list[Velocity]
    heading: list[float]
    valid: list[bool]
    length: float
    width: float
    height: float = 0.0
    goalPosition: Optional[Point] = None  # noqa: UP045
    mark_as_expert: bool = False
    source_id: str = ""  # Ours: the id before it was made a number.


class Road(msgspec.Struct):
    type: str
    geometry: list[Point]
    id: Optional[int] = None  # noqa: UP045
    map_element_id: int = -1


class Signal(msgspec.Struct):
    state: list[str]
    x: list[float]
    y: list[float]
    z: list[float]
    time_index: list[int]


class Prediction(msgspec.Struct):
    track_index: int
    difficulty: int = 0


class Metadata(msgspec.Struct):
    sdc_track_index: int = -1
    objects_of_interest: list[int] = []
    tracks_to_predict: list[Prediction] = []


class Scene(msgspec.Struct, kw_only=True):
    name: str = ""
    scenario_id: str = ""
    objects: list[Object]
    roads: list[Road]
    tl_states: dict[str, Signal] = {}
    metadata: Metadata = msgspec.field(default_factory=Metadata)


def find(files: Sequence[Path]) -> list[Part]:
    found = [path for path in files if path.name.endswith((".json", ".json.xz")) and _is_ours(path)]
    return parts_by_file("gpudrive", "GPUDrive", found)


def read(part: Part) -> Iterator[Recording]:
    path = part.files[0]
    try:
        with reading(path), path.open("rb") as raw, _opened(path) as file:
            refuse_lfs_pointer(path, raw.read(64))
            text = file.read(MOST_BYTES + 1)
        check_size(path, len(text), MOST_BYTES)
        scene = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=Scene)
        recording = _recording(str(path), scene.scenario_id or path.name.split(".json")[0], scene)
    except InputError:
        raise
    except (ValueError, msgspec.DecodeError, OverflowError, lzma.LZMAError, EOFError) as error:
        raise InputError(
            f"{path}: this is not a whole GPUDrive scenario in UTF-8 ({shortened(str(error))}). "
            "Copy or write it again."
        ) from None
    yield recording


def _opened(path: Path) -> IO[bytes]:
    return lzma.open(path) if path.suffix == ".xz" else path.open("rb")


def _is_ours(path: Path) -> bool:
    if path.name.startswith(("tfrecord", "log_map_archive")):  # Spares opening 200,000 files.
        return path.name.startswith("tfrecord")
    try:
        with _opened(path) as file:
            head = file.read(2048)
    except (OSError, lzma.LZMAError, EOFError):
        return False
    marks = (b'"position"', b'"goalPosition"', b'"heading"')
    return b'"objects"' in head and any(mark in head for mark in marks)


def _recording(where: str, name: str, scene: Scene) -> Recording:
    objects, metadata = scene.objects, scene.metadata
    steps = len(objects[0].valid) if objects else dense.STEPS
    for one in objects:
        if {len(one.position), len(one.velocity), len(one.heading), len(one.valid)} != {steps}:
            raise InputError(f"{where}: object {one.id} has not {steps} of each state. Correct it.")
    states = np.empty((len(objects), steps, len(dense.FIELDS)))
    for row, one in zip(states, objects):
        row[:, dense.XYZ], row[:, dense.YAW] = _points(one.position), one.heading
        row[:, dense.SIZE] = one.length, one.width, one.height
        row[:, dense.VELOCITY].T[:] = [v.x for v in one.velocity], [v.y for v in one.velocity]
    ids, time_us = [str(one.id) for one in objects], np.arange(steps) * STEP_US
    features = [_feature(row, road) for row, road in enumerate(scene.roads)]
    road_map = map_of(where, name, features)
    to_predict = [(one.track_index, one.difficulty) for one in metadata.tracks_to_predict]
    named = [str(number) for number in metadata.objects_of_interest]
    table = dense.Dense(
        [one.source_id or name for one, name in zip(objects, ids)],
        [one.type for one in objects],
        time_us,
        np.array([one.valid for one in objects], np.bool_).reshape(len(objects), steps),
        states,
        metadata.sdc_track_index if metadata.sdc_track_index >= 0 else None,
        dense.focus_of(ids, min(dense.CURRENT_STEP, steps - 1), to_predict, named),
    )
    told = {state.lower() for signal in scene.tl_states.values() for state in signal.state}
    if odd := sorted(told.difference(_STATES)):
        caution(f"{where}: the light states {some_of(odd)} are read as unknown.")
    return table.recording(where, name, road_map, _lights(scene.tl_states, time_us, road_map))


def _points(points: Sequence[Any]) -> F64:
    return np.array([[p.x for p in points], [p.y for p in points], [p.z for p in points]]).T


def _feature(row: int, road: Road) -> Feature:
    layer, style = MEANINGS.get(road.map_element_id) or MEANINGS[ROAD_TYPES.get(road.type, 5)]
    return Feature(str(row if road.id is None else road.id), layer, style, _points(road.geometry))


def _lights(signals: dict[str, Signal], time_us: I64, road_map: RoadMap | None) -> Lights | None:
    state = np.full((len(time_us), len(signals)), Light.UNSEEN, np.uint8)
    stop_m = np.full((len(signals), 3), np.nan)
    for column, (lane, signal) in enumerate(signals.items()):
        steps = signal.time_index
        if len(steps) != len(signal.state) or not all(0 <= at < len(time_us) for at in steps):
            raise ValueError(f"the time_index of light {lane} does not fit its states")
        state[steps, column] = [_STATES.get(name.lower(), Light.UNKNOWN) for name in signal.state]
        stop_m[column] = next(zip(signal.x, signal.y, signal.z), np.nan)
    ids = list(signals)
    return dense.lights_of(ids, [[lane] for lane in ids], stop_m, time_us, state, road_map)
