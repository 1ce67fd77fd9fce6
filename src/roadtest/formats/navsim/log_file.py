"""One OpenScene log, or one second-stage scene, as columns in the map frame."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Array, Mask, coded, group_of_rows, starts_of
from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, file_stamp
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import reading
from roadtest.formats import pickles
from roadtest.formats.navsim import names
from roadtest.formats.navsim.metric_cache import (
    FARTHEST_M,
    KIND_CODES,
    LATEST_US,
    check_names,
    path_text,
    pose_of,
)
from roadtest.formats.pickles import array_of, items_of, number_of
from roadtest.geometry.plane import placed
from roadtest.model.episode import Camera, Sensing
from roadtest.model.scenario import AY, FIRST_STATIC_KIND

T = TypeVar("T")

FRAME_US = 500_000
_CACHE_FORMAT = 1
_RED = (2, "RED")
_FACTS = ("name", "location", "tokens")


@dataclass(frozen=True, eq=False)
class Log:
    """F frames half a second apart. A second-stage scene has an ego in only its first E."""

    name: str
    location: str
    tokens: list[str]  # (E,)
    time_us: I64  # (F,)
    ego: F64  # (E, 7) the first fields of a vehicle's state
    route_start: I64  # (E + 1,)
    route: Array  # Ids of blocks, as text.
    light_start: I64  # (F + 1,)
    light: Array  # Ids of connectors, as text.
    red: Mask
    box_start: I64  # (F + 1,) Within a frame, boxes are stably sorted by kind.
    box: F64  # (N, 7) x, y, heading, the velocity, length and width
    kind: U8
    track: I32
    track_ids: Array


class _Frame(NamedTuple):
    box: F64
    kind: Sequence[int]
    tracks: list[str]
    lights: list[tuple[Any, Any]]


def cached_log(path: Path) -> Log | None:
    """None until `open_log` has converted it."""
    bundle = load_bundle(*_entry(path))
    return Log(**(bundle[0] | bundle[1])) if bundle else None


def open_log(path: Path) -> Log:
    log = cached_log(path)
    if log is None:
        entry = _entry(path)
        log = _load(path, _log)
        arrays = {f.name: getattr(log, f.name) for f in fields(log) if f.name not in _FACTS}
        save_bundle(*entry, {name: getattr(log, name) for name in _FACTS}, arrays)
    return log


def read_sensing(path: Path, blobs: Path) -> list[Sensing]:
    """For each frame that has an ego. `blobs` is the folder that its paths start from."""

    def located(value: Any) -> Path:
        if not (name := path_text(value)).isprintable():
            raise ValueError(f"{name!a} cannot be a file's name")
        return blobs / name

    def sensing(frame: Any) -> Sensing:
        command = frame.get("ego_status", frame)["driving_command"]
        cameras = {
            name.lower(): Camera(
                located(camera["data_path"]),
                _calibration(camera, "cam_intrinsic", 3, 3),
                _numbers(camera["distortion"]),
                _calibration(camera, "sensor2lidar_rotation", 3, 3),
                _calibration(camera, "sensor2lidar_translation", 3),
            )
            for name, camera in frame.get("cams", frame.get("camera_dict", {})).items()
            if camera
        }
        lidar = frame.get("lidar_path")
        return Sensing(_numbers(command), cameras, located(lidar) if lidar else None)

    return _load(path, lambda content: [sensing(frame) for frame in _frames_of(content)])


def _entry(path: Path) -> tuple[Path, str]:
    with reading(path):
        stamp = repr(file_stamp(path))
    return cache_folder() / "logs" / digest(_CACHE_FORMAT, str(path.resolve())), stamp


def _load(path: Path, convert: Callable[[Any], T]) -> T:
    try:
        return pickles.load(path, names.METRIC_CACHE, convert)
    except InputError:
        raise
    except pickles.MISMATCHES as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else shortened(str(error))
        raise InputError(
            f"{path}: this is no OpenScene log or second-stage scene that can be scored ({cause}). "
            "Download it again, or move it out of the folder."
        ) from None


def _frames_of(content: Any) -> list[Any]:
    return list(content["frames"] if isinstance(content, dict) else content)


def _numbers(value: Any) -> Array:
    if isinstance(value, (list, tuple)):
        return np.array([_numbers(v) if isinstance(v, list) else number_of(v) for v in value])
    return array_of(value).copy()


def _calibration(camera: Any, key: str, *shape: int) -> Array:
    values = _numbers(camera[key])
    if values.shape != shape or values.dtype.kind not in "iuf":
        raise ValueError(f"a camera's {key} is not numbers of shape {shape}")
    return values


def _texts(value: Any) -> list[str]:
    if not isinstance(value, (list, tuple)):
        with contextlib.suppress(TypeError):  # It may be an array of objects.
            return list(map(str, array_of(value).tolist()))
    return [text if type(text) is str else str(number_of(text)) for text in items_of(value)]


def _log(content: Any) -> Log:
    logged = _frames_of(content)
    tokens = [str(number_of(frame["token"])) for frame in logged]
    time_us = [int(number_of(frame["timestamp"])) for frame in logged]
    ego = np.array([_ego(frame) for frame in logged]).reshape(-1, AY + 1)
    frames = [_annotated(frame, state) for frame, state in zip(logged, ego)]
    if isinstance(content, dict):
        about = content["scene_metadata"]
        place = [about["log_name"], about["map_name"]]
        tokens[-1] = str(number_of(about["initial_token"]))
        lights = content["extended_traffic_light_data"] or []
        for at, seen in enumerate(content["extended_detections_tracks"] or []):
            frames.append(_extended(seen, lights[at].traffic_lights if at < len(lights) else []))
            time_us.append(time_us[-1] + FRAME_US)
    else:
        place = [logged[0]["log_name"], logged[0]["map_location"]] if logged else ["", ""]

    routes = [_texts(frame["roadblock_ids"]) for frame in logged]
    box_start = starts_of([len(frame.box) for frame in frames])
    box = np.concatenate([np.empty((0, 7)), *(frame.box for frame in frames)])
    kind = np.array([code for frame in frames for code in frame.kind], np.uint8)
    track, track_ids = coded([name for frame in frames for name in frame.tracks])
    box[kind >= FIRST_STATIC_KIND, 3:5] = 0
    place = [str(number_of(name)) for name in place]
    check_names(place, tokens, track_ids)
    _check(tokens, np.array(time_us, np.float64), ego, box_start, box)
    order = np.lexsort((kind.astype(np.int32), group_of_rows(box_start)))
    shown = [light for frame in frames for light in frame.lights]
    return Log(
        place[0],
        place[1],
        tokens,
        np.array(time_us, np.int64),
        ego,
        starts_of([len(route) for route in routes]),
        np.array([block for route in routes for block in route], str),
        starts_of([len(frame.lights) for frame in frames]),
        np.array([str(number_of(connector)) for connector, _ in shown], str),
        np.array([bool(number_of(red)) for _, red in shown], np.bool_),
        box_start,
        box[order],
        kind[order],
        track[order],
        np.array(track_ids, str),
    )


def _check(tokens: list[str], time_us: F64, ego: F64, box_start: I64, box: F64) -> None:
    # A velocity may be unknown.
    placed_well = (np.abs(box[:, [0, 1, 2, 5, 6]]) < FARTHEST_M).all(axis=1)
    frame = group_of_rows(box_start)
    faults: dict[str, Array] = {
        "has a time that is not in microseconds": np.flatnonzero(np.abs(time_us) > LATEST_US),
        "is no later than the one before": np.flatnonzero(np.diff(time_us) <= 0) + 1,
        "has an ego state that is not finite": np.flatnonzero(~(np.abs(ego) < FARTHEST_M).all(1)),
        "has a box that is not finite": frame[~placed_well],
        "has a box of negative size": frame[(box[:, 5:] < 0).any(axis=1)],
    }
    for fault, frames in faults.items():
        if len(frames):
            raise ValueError(f"frame {tokens[min(frames[0], len(tokens) - 1)]} {fault}")


def _ego(frame: Any) -> list[float]:
    if status := frame.get("ego_status"):
        parts = (status[f"ego_{name}"] for name in ("pose", "velocity", "acceleration"))
        return [value for part in parts for value in _numbers(part).tolist()]
    rotation = _numbers(frame["ego2global_rotation"]).astype(np.float64)
    with np.errstate(invalid="ignore"):
        w, x, y, z = rotation / np.sqrt((rotation * rotation).sum())
    # pyquaternion's yaw. With the usual plus it would differ on a slope.
    heading = np.arctan2(2 * (w * z - x * y), 1 - 2 * (y * y + z * z))
    motion = _numbers(frame["ego_dynamic_state"]).astype(np.float32).tolist()
    return [*_numbers(frame["ego2global_translation"])[:2].tolist(), heading, *motion]


def _annotated(frame: Any, ego: F64) -> _Frame:
    seen = {
        key.removeprefix("gt_"): value
        for key, value in (frame.get("annotations") or frame["anns"]).items()
    }
    labels, tracks = _texts(seen["names"]), _texts(seen["track_tokens"])
    local = _numbers(seen["boxes"]).astype(np.float64).reshape(-1, 7)
    velocity = _numbers(seen["velocity_3d"]).astype(np.float64).reshape(-1, 3)
    if not len(labels) == len(tracks) == len(local) == len(velocity):
        raise ValueError(f"the annotations of frame {number_of(frame['token'])} differ in length")
    if unknown := [label for label in labels if label.upper() not in KIND_CODES]:
        raise ValueError(f"frame {number_of(frame['token'])} has the class {unknown[0]!r}")
    pose = placed(ego[:3], local[:, [0, 1, 6]])
    pose[:, 2] = np.arctan2(np.sin(pose[:, 2]), np.cos(pose[:, 2]))
    box = np.hstack([pose, placed(ego[:3] * [0, 0, 1], velocity)[:, :2], local[:, 3:5]])
    kind = [KIND_CODES[label.upper()] for label in labels]
    return _Frame(box, kind, tracks, [tuple(light) for light in frame["traffic_lights"]])


def _extended(seen: Any, lights: list[Any]) -> _Frame:
    objects = seen.tracked_objects.tracked_objects
    kind = [KIND_CODES[one._tracked_object_type.arguments[-1]] for one in objects]
    box = [
        [
            *pose_of(one._box._center),
            *(
                (number_of(one._velocity._x), number_of(one._velocity._y))
                if code < FIRST_STATIC_KIND
                else (0.0, 0.0)
            ),
            number_of(one._box._length),
            number_of(one._box._width),
        ]
        for one, code in zip(objects, kind)
    ]
    return _Frame(
        np.array(box, np.float64).reshape(-1, 7),
        kind,
        [str(number_of(one._metadata.track_token)) for one in objects],
        [(light.lane_connector_id, light.status.arguments[-1] in _RED) for light in lights],
    )
