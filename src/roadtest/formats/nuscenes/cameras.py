"""The cameras' key frames of many samples at once."""

from __future__ import annotations

import contextlib
import json

import numpy as np

from roadtest.base.arrays import F64, I64, positions_in
from roadtest.base.errors import InputError
from roadtest.base.files import reading
from roadtest.formats.nuscenes.annotations import POSE_NEEDS, linked
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.poses import Poses
from roadtest.model.images import Cameras, image_name

_NEEDS = {"sensor": ["modality"], "sample_data": ["token", "filename", "width", "height"]}
# LT3D's order, which decides ties between images.
_CHANNELS = [f"CAM_{end}{side}" for end in ("FRONT", "BACK") for side in ("_LEFT", "", "_RIGHT")]


def read_cameras(
    store: Store, samples: I64, workers: int | None = None
) -> tuple[Cameras, dict[str, int]]:
    """The images of these rows of sample.json, and each one's place under all of its names.

    Each camera is where the vehicle was when it took its image.
    """
    store.prepare(POSE_NEEDS, _NEEDS, workers=workers)
    rows, calibration, sensor, sample = camera_frames(store, samples)
    if not len(rows):
        raise InputError(
            f"{store.path('sample_data')} has no camera key frame for these samples. Add the "
            "cameras' records and calibration. Their images are not needed."
        )
    camera_from_world, intrinsic = placed_cameras(store, rows, calibration)
    size_px = np.column_stack([store.column("sample_data", f)[rows] for f in ("width", "height")])
    tokens = store.texts("sample_data", "token", rows)
    if not (sized := ((size_px > 0) & (size_px < 1e6)).all(axis=1)).all():
        raise sizeless(store, tokens[sized.argmin()])
    start = np.searchsorted(sample, np.arange(len(samples) + 1))
    cameras, channels = (
        Cameras(start, camera_from_world, intrinsic, size_px),
        store.texts("sensor", "channel"),
    )
    owners = store.texts("sample", "token", samples[sample])
    files = [image_name(file) for file in store.texts("sample_data", "filename", rows)]
    stems = [file.rpartition("/")[2] for file in files]
    names = (
        tokens,
        files,
        stems if len(set(stems)) == len(stems) else [],
        [f"{owner}@{channels[at]}" for owner, at in zip(owners, sensor.tolist())],
    )
    return cameras, {name: at for listed in names for at, name in enumerate(listed)}


def camera_frames(store: Store, samples: I64) -> tuple[I64, I64, I64, I64]:
    """For each image: its row of sample_data, calibration and sensor, and its sample's place."""
    place = np.full(store.count("sample") + 2, -1)  # Empty and broken links point to the last two.
    place[samples] = np.arange(len(samples))
    rows = np.flatnonzero(store.column("sample_data", "is_key_frame"))
    rows = rows[place[store.column("sample_data", "sample_token")[rows]] >= 0]
    calibration = linked(store, "sample_data", "calibrated_sensor_token", rows)
    sensor = linked(store, "calibrated_sensor", "sensor_token", calibration)
    sample = place[store.column("sample_data", "sample_token")[rows]]
    channels = store.texts("sensor", "channel")
    rank = positions_in([*channels, *_CHANNELS], channels)
    order = np.lexsort((rank[sensor], sample))
    order = order[store.column("sensor", "modality")[sensor[order]] == b"camera"]
    return rows[order], calibration[order], sensor[order], sample[order]


def placed_cameras(store: Store, rows: I64, calibration: I64) -> tuple[F64, F64]:
    """(V, 3, 4) `camera_from_world` and (V, 3, 3) intrinsics."""

    def poses(table: str, rows: I64) -> Poses:
        return Poses(*(store.column(table, field)[rows] for field in ("translation", "rotation")))

    ego = poses("ego_pose", linked(store, "sample_data", "ego_pose_token", rows))
    move = (ego @ poses("calibrated_sensor", calibration)).inverse()
    return move.matrices, usable_intrinsics(store, calibration)


def sizeless(store: Store, token: str) -> InputError:
    return InputError(
        f"{store.path('sample_data')}: record {token!r} has no width and height. Give the image's "
        "size in pixels."
    )


def usable_intrinsics(store: Store, calibration: I64) -> F64:
    table, intrinsic = "calibrated_sensor", intrinsics(store)[calibration]
    if not (usable := np.isfinite(intrinsic).all(axis=(1, 2))).all():
        token = store.texts(table, "token", calibration[~usable][:1])[0]
        raise InputError(
            f"{store.path(table)}: record {token!r} has no usable camera_intrinsic. "
            "Give 3 rows of 3 numbers."
        )
    return intrinsic


def intrinsics(store: Store) -> F64:
    """(N, 3, 3) for every calibration; NaN where it has none."""
    table = "calibrated_sensor"
    return store.derived(f"{table}.intrinsic", [table], lambda: _read_intrinsics(store))


def _read_intrinsics(store: Store) -> F64:
    with reading(path := store.path("calibrated_sensor")):
        records = json.loads(path.read_bytes())
    found = np.full((len(records), 3, 3), np.nan)
    for at, record in enumerate(records):
        with contextlib.suppress(KeyError, OverflowError, TypeError, ValueError):
            if np.shape(matrix := record["camera_intrinsic"]) == (3, 3):
                found[at] = matrix
    return found
