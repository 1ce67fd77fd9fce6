"""Waymo's `tf.Example`: named arrays of fixed sizes."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import I64, Array, Mask
from roadtest.base.errors import InputError
from roadtest.formats.tracks.dense import FIELDS, Dense, lights_by_lane
from roadtest.formats.tracks.road_graph import MEANINGS, Feature, map_of
from roadtest.formats.tracks.waymo import LABELS
from roadtest.formats.tracks.waymo_messages import MESSAGE
from roadtest.model.lights import Lights
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import RoadMap

PERIODS = {"past": slice(0, 10), "current": slice(10, 11), "future": slice(11, 91)}
STATE_FIELDS = tuple("bbox_yaw" if field == "heading" else field for field in FIELDS)
SOURCE_IDS = "roadtest/track_ids"  # Ours: the ids before they were made numbers.


class Example:
    """The arrays of one record, by name."""

    def __init__(self, where: str, content: bytes) -> None:
        entries = MESSAGE["Example"].FromString(content).features.entries
        self._where = where
        self._values = {entry.name.decode(errors="replace"): entry.values for entry in entries}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def texts(self, name: str) -> list[str]:
        found = self._values[name].texts.value if name in self else []
        return [text.decode(errors="replace") for text in found]

    def array(self, name: str, *shape: int) -> Array:
        if name not in self:
            raise InputError(f"{self._where} lacks {name}. Is it of Waymo's motion dataset?")
        values = self._values[name]
        if values.HasField("floats"):
            packed = MESSAGE["Packed"].FromString(values.floats.SerializeToString()).value
            flat: Array = np.frombuffer(packed, "<f4")
        else:
            flat = np.array(values.integers.value[:], np.int64)
        try:
            return flat.reshape(shape or -1)
        except ValueError:
            raise InputError(
                f"{self._where}: {name} has {len(flat):,} values, which does not fit the other "
                "arrays. Write the record again."
            ) from None

    def whole_numbers(self, name: str, *shape: int) -> I64:
        values = self.array(name, *shape)
        if values.dtype.kind == "f" and not np.all(np.abs(values) < 2**62):
            raise InputError(f"{self._where}: {name} is not all whole numbers. Correct it.")
        return values.astype(np.int64)

    def of_tracks(self, field: str, count: int) -> Array:
        """(tracks, steps). The test split has no future."""
        return np.hstack(
            [self.array(f"state/{period}/{field}", count, size) for period, size in self._periods()]
        )

    def of_lights(self, field: str, count: int) -> Array:
        """(steps, lights)"""
        names = [(f"traffic_light_state/{when}/{field}", size) for when, size in self._periods()]
        return np.vstack([self.array(name, size, count) for name, size in names])

    def _periods(self) -> list[tuple[str, int]]:
        sizes = [(period, steps.stop - steps.start) for period, steps in PERIODS.items()]
        return sizes if "state/future/valid" in self else sizes[:2]


def decode(where: str, content: bytes) -> Recording:
    example = Example(where, content)
    name, numbers = "".join(example.texts("scenario/id")), example.whole_numbers("state/id")
    count, ids = len(numbers), example.texts(SOURCE_IDS)

    def marked(field: str) -> I64:
        field = f"state/{field}"
        return np.flatnonzero(example.array(field, count) > 0 if field in example else [])

    valid = example.of_tracks("valid", count) > 0
    states = np.stack([example.of_tracks(field, count) for field in STATE_FIELDS], axis=-1)
    time_us = _times(example, valid)
    to_predict, levels = marked("tracks_to_predict"), np.zeros(count, np.int64)
    if "state/difficulty_level" in example:
        levels = example.whole_numbers("state/difficulty_level", count)
    road_map = map_of(where, name, _features(example))
    dense = Dense(
        ids if len(ids) == count else [str(number) for number in numbers.tolist()],
        [LABELS.get(code, "unset") for code in example.array("state/type", count).tolist()],
        time_us,
        valid,
        states.astype(np.float64),
        next(iter(marked("is_sdc").tolist()), None),
        Focus(10, to_predict, levels[to_predict], marked("objects_of_interest")),
    )
    return dense.recording(where, name, road_map, _lights(example, time_us, road_map))


def _times(example: Example, valid: Mask) -> I64:
    """Even steps stand in for the timestamps that some writers leave out."""
    even_us = np.arange(valid.shape[1]) * STEP_US
    if "state/current/timestamp_micros" not in example:
        return even_us
    stamps_us = np.where(valid, example.of_tracks("timestamp_micros", len(valid)), -1)
    time_us = stamps_us.max(axis=0, initial=-1).astype(np.int64)
    known = np.flatnonzero(time_us >= 0)
    if not len(known):
        return even_us
    late_us = np.interp(even_us, even_us[known], (time_us - even_us)[known]).astype(np.int64)
    filled_us: I64 = np.where(time_us >= 0, time_us, even_us + late_us)
    return filled_us


def _features(example: Example) -> list[Feature]:
    if "roadgraph_samples/valid" not in example:
        return []
    valid = example.array("roadgraph_samples/valid") > 0
    ids = example.whole_numbers("roadgraph_samples/id", len(valid))[valid]
    codes = example.array("roadgraph_samples/type", len(valid))[valid]
    points_m = example.array("roadgraph_samples/xyz", len(valid), 3)[valid].astype(np.float64)
    order = np.argsort(ids, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1) if len(ids) else []
    return [
        Feature(str(ids[rows[0]]), *MEANINGS.get(codes[rows[0]], MEANINGS[5]), points_m[rows])
        for rows in sorted(groups, key=lambda rows: int(rows[0]))
    ]


def _lights(example: Example, time_us: I64, road_map: RoadMap | None) -> Lights | None:
    if "traffic_light_state/current/valid" not in example:
        return None
    count = len(example.array("traffic_light_state/current/valid"))
    valid = example.of_lights("valid", count) > 0
    lane, code, *place = (example.of_lights(f, count)[valid] for f in ("id", "state", *"xyz"))
    stop_m = np.column_stack(place).astype(np.float64)
    return lights_by_lane(np.nonzero(valid)[0], lane, code, stop_m, time_us, road_map)
