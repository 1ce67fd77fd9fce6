"""The files beside the tables: lidar and radar scans, and CAN bus messages."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import U8, Array, Mask
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import PathLike, check_size, read_small_text, reading
from roadtest.formats.lenient_json import decoded
from roadtest.formats.pcd import MOST_SCAN_BYTES, read_pcd

LIDAR_FIELDS = ("x", "y", "z", "intensity", "ring")
RADAR_FIELDS = (
    *("x", "y", "z", "dyn_prop", "id", "rcs", "vx", "vy", "vx_comp", "vy_comp"),
    *("is_quality_valid", "ambig_state", "x_rms", "y_rms", "invalid_state", "pdh0"),
    *("vx_rms", "vy_rms"),
)
# The states that the devkit keeps by default: valid, not stopped, and unambiguous in Doppler.
TRUSTED_RADAR = {"invalid_state": range(1), "dyn_prop": range(7), "ambig_state": range(3, 4)}
CAN_MESSAGES = (
    *("ms_imu", "pose", "steeranglefeedback", "vehicle_monitor", "zoesensors", "zoe_veh_info"),
    *("meta", "route"),
)
_UNPACK = "Unpack the file again."


def read_lidar(path: PathLike) -> Array:
    """(5, N) float32, a row for each of `LIDAR_FIELDS`."""
    with reading(file := Path(path)):
        check_size(path, file.stat().st_size, MOST_SCAN_BYTES)
        data = np.fromfile(path, np.uint8)
    if len(data) % (4 * len(LIDAR_FIELDS)):
        raise InputError(
            f"{path}: {len(data):,} bytes are no whole number of points, each five float32 "
            f"({', '.join(LIDAR_FIELDS)}). {_UNPACK}"
        )
    return data.view("<f4").reshape(-1, len(LIDAR_FIELDS)).T


def read_radar(path: PathLike) -> Array:
    """(18, N) float64 from a binary PCD file, a row for each of `RADAR_FIELDS`."""
    columns = read_pcd(path, "nuScenes radar scan", RADAR_FIELDS, by_name=False)
    with np.errstate(invalid="ignore"):
        fields = np.array(columns, float)
    # A scan without returns is written as one point of NaN.
    return fields[:, :0] if np.isnan(fields[:, :1]).any() else fields


def read_image(path: PathLike) -> U8:
    """(height, width, 3) RGB, as stored: the calibration knows nothing of EXIF turns."""
    import cv2

    with reading(file := Path(path)):
        check_size(path, file.stat().st_size, MOST_SCAN_BYTES)
        data = np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(data, flags) if len(data) else None
    if image is None:
        raise InputError(f"{path}: this is no image. {_UNPACK}")
    rgb: U8 = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return rgb


def in_states(radar: Array, **states: Iterable[int]) -> Mask:
    """Which points of a scan have one of the given states in each named field."""
    kept = np.ones(radar.shape[1], bool)
    for field, allowed in states.items():
        kept &= (radar[RADAR_FIELDS.index(field), :, None] == list(allowed)).any(axis=1)
    return kept


def read_can_messages(folder: Path, scene: str, message: str) -> Any:
    """A list of messages. For `route` it is a list of points, and for `meta` a dict."""
    if message not in CAN_MESSAGES:
        raise InputError(f"There is no CAN message {message!r}. Use {', '.join(CAN_MESSAGES)}.")
    path = folder / f"{scene}_{message}.json"
    with reading(path):
        if not path.exists():
            raise InputError(
                f"{path} does not exist. Unpack the CAN bus expansion in {folder.parent}, and "
                "give a scene's name, such as scene-0061. Some scenes have no CAN data."
            )
    text = read_small_text(path)
    try:
        messages = decoded(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not JSON ({error}). {_UNPACK}") from None
    if isinstance(messages, dict):
        return {name.lower(): value for name, value in messages.items()}
    if not isinstance(messages, list):
        raise InputError(f"{path}: {shortened(repr(messages))} is no list of messages. {_UNPACK}")
    return messages


def read_can_columns(folder: Path, scene: str, message: str) -> dict[str, Array]:
    """A column for each field of a scene's messages. The route is one column, `route`."""
    messages = read_can_messages(folder, scene, message)
    try:
        if message == "route":
            return {"route": np.array(messages, float).reshape(-1, 2)}
        fields = messages[0].keys() if messages else ()
        columns = {field: np.array([each[field] for each in messages]) for field in fields}
        if message == "pose" and messages and columns["pos"].shape[1:] != (3,):
            raise ValueError
        return {  # Numbers as text, and null, become floats. Other text fails.
            field: column if column.dtype.kind in "biuf" else column.astype(float)
            for field, column in columns.items()
        }
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise InputError(
            f"{folder / f'{scene}_{message}.json'}: this is no list of messages that all have "
            "numbers in the same fields. Choose another message, or unpack the file again."
        ) from None
