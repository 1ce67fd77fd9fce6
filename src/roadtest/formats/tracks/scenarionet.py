"""ScenarioNet, which MetaDrive and UniTraj take: a pickle for each scenario."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, coded, positions_in, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.formats import pickles
from roadtest.formats.pickle_columns import Column, Loaded, check_count, required
from roadtest.formats.tracks import dense
from roadtest.formats.tracks.part import Part, parts_by_file
from roadtest.formats.tracks.road_graph import (
    MEANINGS,
    SIGN,
    codes_of,
    first_points,
    map_of_columns,
)
from roadtest.geometry.shapes import Shapes
from roadtest.model.lights import Light, Lights
from roadtest.model.recording import Focus, Recording
from roadtest.model.road_map import LANE_LAYERS, LINE_LAYERS, Layer, RoadMap, Style

SUMMARY, MAPPING = "dataset_summary.pkl", "dataset_mapping.pkl"
TYPES = {
    "LANE_UNKNOWN": MEANINGS[0],
    "LANE_FREEWAY": MEANINGS[1],
    "LANE_SURFACE_STREET": MEANINGS[2],
    "LANE_BIKE_LANE": MEANINGS[3],
    "LANE_SURFACE_UNSTRUCTURE": (Layer.CONNECTOR, Style.UNKNOWN),
    "UNKNOWN_LINE": MEANINGS[5],
    "ROAD_LINE_BROKEN_SINGLE_WHITE": MEANINGS[6],
    "ROAD_LINE_SOLID_SINGLE_WHITE": MEANINGS[7],
    "ROAD_LINE_SOLID_DOUBLE_WHITE": MEANINGS[8],
    "ROAD_LINE_BROKEN_SINGLE_YELLOW": MEANINGS[9],
    "ROAD_LINE_BROKEN_DOUBLE_YELLOW": MEANINGS[10],
    "ROAD_LINE_SOLID_SINGLE_YELLOW": MEANINGS[11],
    "ROAD_LINE_SOLID_DOUBLE_YELLOW": MEANINGS[12],
    "ROAD_LINE_PASSING_DOUBLE_YELLOW": MEANINGS[13],
    "UNKNOWN": MEANINGS[14],
    "GUARDRAIL": MEANINGS[15],
    "ROAD_EDGE_BOUNDARY": MEANINGS[15],
    "ROAD_EDGE_MEDIAN": MEANINGS[16],
    "ROAD_EDGE_SIDEWALK": (Layer.WALKWAY, Style.UNKNOWN),
    "STOP_SIGN": MEANINGS[17],
    "CROSSWALK": MEANINGS[18],
    "SPEED_BUMP": MEANINGS[19],
    "DRIVEWAY": MEANINGS[20],
}
_STATES: dict[str, Light] = {
    **{f"LANE_STATE_{light.name}": light for light in Light},
    "TRAFFIC_LIGHT_RED": Light.STOP,
    "TRAFFIC_LIGHT_YELLOW": Light.CAUTION,
    "TRAFFIC_LIGHT_GREEN": Light.GO,
    "": Light.UNSEEN,
}
_FIELDS = {
    "position": dense.XYZ,
    **{key: slice(row, row + 1) for row, key in enumerate(dense.FIELDS) if 3 <= row <= dense.YAW},
    "velocity": dense.VELOCITY,
}
_LEAN_FIELDS = {key: at for key, at in _FIELDS.items() if key != "height"} | {"position": dense.XY}
_LINKS = {
    "entries": "entry_lanes",
    "exits": "exit_lanes",
    "left": "left_neighbor",
    "right": "right_neighbor",
}
# Only summaries, which we do not read, hold these.
_ALLOWED = ("builtins.int", "builtins.set", "__builtin__.long", "__builtin__.set")


def find(files: Sequence[Path]) -> list[Part]:
    found = [path for path in files if path.name.startswith("sd_") and path.suffix == ".pkl"]
    if not found:  # A merged or filtered dataset only says where its scenarios are.
        found = [one for path in files if path.name == MAPPING for one in _mapped(path)]
    return parts_by_file("scenarionet", "ScenarioNet", list(dict.fromkeys(found)))


def _mapped(path: Path) -> list[Path]:
    try:
        pairs = pickles.load(path, (), lambda mapping: list(mapping.items()))
        return [(path.parent / folder / name).resolve() for name, folder in pairs]
    except InputError:
        raise
    except pickles.MISMATCHES:
        raise InputError(f"{path}: this is not ScenarioNet's mapping. Write it again.") from None


def read(part: Part) -> Iterator[Recording]:
    path = part.files[0]
    yield (part.for_samples and _scanned(path)) or _loaded(path, part.for_samples)


def _scanned(path: Path) -> Recording | None:
    """None where only loading can tell what the file holds, or what is wrong with it."""
    from roadtest.formats.pickle_scan import UnusualError, scanned

    with pickles.expecting_whole(path):
        content = pickles.unpacked(path)
    with contextlib.suppress(UnusualError, *pickles.MISMATCHES):
        return _recording(str(path), scanned(content, _ALLOWED), lean=True)
    return None


def _loaded(path: Path, lean: bool) -> Recording:
    try:
        return pickles.load(path, _ALLOWED, lambda one: _recording(str(path), Loaded([one]), lean))
    except InputError:
        raise
    except pickles.MISMATCHES as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path}: this is not a ScenarioNet scenario ({shortened(cause)}). Convert it again."
        ) from None


def _recording(where: str, scenario: Column, lean: bool) -> Recording:
    """A `lean` one lacks the heights of tracks and lines, and lanes' outlines and neighbours."""
    metadata, (name,) = required(scenario, "metadata"), required(scenario, "id").texts()
    keys, tracks = required(scenario, "tracks").entries()
    ids, state, types = keys.texts(), required(tracks, "state"), required(tracks, "type")
    time_us = dense.microseconds(where, _times(required(metadata, "ts")))
    is_nuscenes, ego = metadata.get("dataset").texts() == ["nuscenes"], metadata.get("sdc_id")
    # nuScenes' converter leaves the heading of a lane where its height should be.
    features = _Features(required(scenario, "map_features"), lean, heights=not is_nuscenes)
    road_map = map_of_columns(where, name, features)
    table = dense.Dense(
        ids,
        tracks.get("metadata").get("label").otherwise(types).texts(),
        time_us,
        *_states(state, len(ids), len(time_us), lean),
        int(positions_in(ids, ego.texts())[0]) if ego.present()[0] else None,
        # nuScenes' prediction samples have 2 s of history.
        _focus(ids, metadata, min(20 if is_nuscenes else 10, len(time_us) - 1)),
        types.texts(),
    )
    lights = _lights(scenario.get("dynamic_map_states"), time_us, road_map)
    return table.recording(where, name, road_map, lights)


def _times(column: Column) -> F64:
    given = column.tables()
    given.fill(time_s := np.zeros((given.counts[0], 1)))
    return time_s[:, 0]


def _states(state: Column, count: int, steps: int, lean: bool) -> tuple[Mask, F64]:
    """(K, T) which are valid, and (N, 9) those. Only sizes may be absent."""

    def fill(out: F64, key: str, valid: Mask | None) -> None:
        column = state.get(key) if key in dense.FIELDS[dense.SIZE] else required(state, key)
        tables = column.tables()
        if set(tables.counts.tolist()) == {steps} or not count:
            tables.fill(out, 0, None if valid is None else valid.ravel())
            return
        present = column.present()
        if len(wrong := tables.counts[present & (tables.counts != steps)]):
            raise ValueError(f"a track's {key} has {wrong[0]} steps, not {steps}")
        if valid is not None:
            own = np.repeat(present, valid.sum(axis=1))
            tables.fill(some := out[own], 0, valid[present].ravel())
            out[own] = some

    check_count(count * steps)
    fill(flags := np.zeros((count * steps, 1)), "valid", None)
    valid = flags.reshape(count, steps) > 0
    states = np.zeros((len(dense.FIELDS), np.count_nonzero(valid))).T
    for key, fields in (_LEAN_FIELDS if lean else _FIELDS).items():
        fill(states[:, fields], key, valid)
    return valid, states


def _focus(ids: Sequence[str], metadata: Column, usual_step: int) -> Focus | None:
    keys, asked = metadata.get("tracks_to_predict").entries()
    tracks, current = positions_in(ids, keys.texts()).tolist(), metadata.get("current_time_index")
    if not current.present()[0] and not tracks:
        return None
    levels = [0 if math.isnan(one) else int(one) for one in asked.get("difficulty").numbers()]
    step = int(current.numbers()[0]) if current.present()[0] else usual_step
    named, _ = _names(metadata.get("objects_of_interest"))
    return dense.focus_of(ids, step, list(zip(tracks, levels)), named)


class _Features:
    """As `road_graph.Columns`."""

    def __init__(self, features: Column, lean: bool, *, heights: bool) -> None:
        keys, self._features = features.entries()
        self.ids, self.lean, self._heights = keys.texts(), lean, heights
        code, types = coded(required(self._features, "type").texts())
        self.layer, self.style = codes_of([TYPES.get(one, MEANINGS[5]) for one in types])[:, code]

    def points(self, rows: I64) -> Shapes:
        some, layer = self._features.take(rows), int(self.layer[rows[0]]) if len(rows) else None
        if layer == SIGN or layer in LANE_LAYERS:
            points = required(some, "position" if layer == SIGN else "polyline")
        elif not (points := some.get("polyline")).present().all():
            points = points.otherwise(some.get("polygon"))
            if not points.present().all():
                raise KeyError("polygon")
        return _shapes(points, self.lean and layer in LINE_LAYERS, self._heights)

    def outlines(self, lanes: I64) -> Shapes:
        return _shapes(self._features.take(lanes).get("polygon"), heights=self._heights)

    def speed_limit_mps(self, lanes: I64) -> F64:
        limit_mps = self._features.take(lanes).get("speed_limit_kmh").numbers() / 3.6
        return np.where(limit_mps == 0, np.nan, limit_mps)

    def links(self, rows: I64, field: str) -> tuple[list[str], I64]:
        key = "lane" if len(rows) and int(self.layer[rows[0]]) == SIGN else _LINKS[field]
        return _names(self._features.take(rows).get(key))


def _shapes(column: Column, flat: bool = False, heights: bool = True) -> Shapes:
    tables = column.tables(points=True)
    start = starts_of(tables.counts)
    tables.fill(points_m := np.zeros((start[-1], 2)))
    z_m = None if flat else np.zeros(start[-1])
    if z_m is not None and heights:
        tables.fill(z_m[:, None], 2)
    return Shapes(np.arange(len(start)), start, points_m, z_m)


def _names(column: Column) -> tuple[list[str], I64]:
    """Of lists of ids, or of Waymo's records of neighbours, and how many each list has."""
    items, counts = column.items()
    return items.get("feature_id", or_itself=True).texts(), counts


def _lights(column: Column, time_us: I64, road_map: RoadMap | None) -> Lights | None:
    keys, lights = column.entries()
    if not (ids := keys.texts()):
        return None
    names, counts = required(required(lights, "state"), "object_state").items()
    if len(wrong := counts[counts != len(time_us)]):
        raise ValueError(f"a light has {wrong[0]} steps, not {len(time_us)}")
    code, seen = coded(names.texts())
    state = np.array([_STATES.get(name, Light.UNKNOWN) for name in seen], np.uint8)[code]
    state = state.reshape(len(ids), len(time_us))
    own = lights.get("metadata")  # We write these two, which the format lacks.
    unseen, counts = own.get("unseen_steps").items()
    steps = [int(step) for step in unseen.numbers().tolist()]
    state[np.repeat(np.arange(len(ids)), counts), np.array(steps, np.int64)] = Light.UNSEEN
    stops, lanes = lights.get("stop_point"), lights.get("lane")
    placed = np.flatnonzero(stops.present() & (own.get("placed").numbers() != 0))
    stop_m = np.full((len(ids), 3), np.nan)
    places = _shapes(stops.take(placed))
    stop_m[placed[np.diff(places.point_start) > 0]] = first_points(places)
    guarded = [[lane] if given else [] for lane, given in zip(lanes.texts(), lanes.present())]
    return dense.lights_of(ids, guarded, stop_m, time_us, state.T, road_map)
