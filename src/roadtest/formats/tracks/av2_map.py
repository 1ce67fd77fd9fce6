"""The vector map of an Argoverse 2 scenario or log."""

# Without `from __future__`, since msgspec evaluates annotations.
from pathlib import Path
from typing import Annotated, Optional, TypeVar

import msgspec
import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.base.files import read_head, read_small_text
from roadtest.formats.tracks.map_builder import Drawn, Strip, build_map
from roadtest.model.road_map import Layer, RoadMap, Style

_MARKINGS = {
    "DASHED_WHITE": Style.BROKEN_WHITE,
    "SOLID_WHITE": Style.SOLID_WHITE,
    "DOUBLE_SOLID_WHITE": Style.DOUBLE_WHITE,
    "DASHED_YELLOW": Style.BROKEN_YELLOW,
    "DOUBLE_DASH_YELLOW": Style.BROKEN_DOUBLE_YELLOW,
    "SOLID_YELLOW": Style.SOLID_YELLOW,
    "DOUBLE_SOLID_YELLOW": Style.DOUBLE_YELLOW,
    "DASH_SOLID_YELLOW": Style.PASSING_DOUBLE_YELLOW,
    "SOLID_DASH_YELLOW": Style.PASSING_DOUBLE_YELLOW,
}


_Metres = Annotated[float, msgspec.Meta(ge=-1e8, le=1e8)]


class _Point(msgspec.Struct, frozen=True, gc=False):
    x: _Metres
    y: _Metres
    z: _Metres


_Line = Annotated[tuple[_Point, ...], msgspec.Meta(min_length=2)]


class _Lane(msgspec.Struct):
    is_intersection: bool
    lane_type: str
    left_lane_boundary: _Line
    right_lane_boundary: _Line
    left_lane_mark_type: str
    right_lane_mark_type: str
    successors: list[int]
    predecessors: list[int]
    left_neighbor_id: Optional[int] = None
    right_neighbor_id: Optional[int] = None


class _Area(msgspec.Struct):
    area_boundary: _Line


class _Crossing(msgspec.Struct):
    edge1: _Line
    edge2: _Line


class _Areas(msgspec.Struct):
    drivable_areas: dict[str, _Area]


class _Archive(_Areas):
    lane_segments: dict[str, _Lane]
    pedestrian_crossings: dict[str, _Crossing] = {}


_Part = TypeVar("_Part", bound=_Areas)


def _decoded(path: Path, kind: type[_Part]) -> _Part:
    read_head(path, 64)
    try:
        return msgspec.json.decode(read_small_text(path), type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not an Argoverse 2 map ({error}). Download it again.") from None


def read_drivable_rings(path: Path) -> list[F64]:
    """(P, 3) corners of each drivable area."""
    areas = _decoded(path, _Areas).drivable_areas.values()
    return [_points_m(area.area_boundary) for area in areas]


def read_av2_map(path: Path) -> RoadMap:
    """Centre lines are the middle of the bounds, as in av2's own API."""
    archive = _decoded(path, _Archive)
    lanes = archive.lane_segments
    strips = {id: _strip(id, lane) for id, lane in lanes.items()}
    for id, lane in lanes.items():  # Some links are listed at one end only.
        for before in (strips[str(other)] for other in lane.predecessors if str(other) in strips):
            before.successors = list(dict.fromkeys([*before.successors, id]))
        strips[id].left_neighbors = _same_way(strips[id], strips.get(str(lane.left_neighbor_id)))
        strips[id].right_neighbors = _same_way(strips[id], strips.get(str(lane.right_neighbor_id)))
    crossings = [
        Strip(id, Layer.CROSSWALK, _points_m(crossing.edge1), _points_m(crossing.edge2))
        for id, crossing in archive.pedestrian_crossings.items()
    ]
    rings = [
        Drawn(id, Layer.DRIVABLE, _points_m((*area.area_boundary, area.area_boundary[0])))
        for id, area in archive.drivable_areas.items()
    ]
    lines: dict[frozenset[_Point], Drawn] = {}  # Lanes side by side both list their marking.
    for id, lane in lanes.items():
        for side, bound, mark in (
            ("left", lane.left_lane_boundary, lane.left_lane_mark_type),
            ("right", lane.right_lane_boundary, lane.right_lane_mark_type),
        ):
            if mark not in ("NONE", "UNKNOWN") and frozenset(bound) not in lines:
                layer = Layer.ROAD_DIVIDER if "YELLOW" in mark else Layer.LANE_DIVIDER
                style = _MARKINGS.get(mark, Style.UNKNOWN)
                lines[frozenset(bound)] = Drawn(f"{id}-{side}", layer, _points_m(bound), style)
    name = path.stem.removeprefix("log_map_archive_")
    return build_map(name, [*strips.values(), *crossings], rings, list(lines.values()))


def _strip(id: str, lane: _Lane) -> Strip:
    layer = Layer.CONNECTOR if lane.is_intersection else Layer.LANE
    return Strip(
        id,
        Layer.BIKE_LANE if lane.lane_type == "BIKE" else layer,
        _points_m(lane.left_lane_boundary),
        _points_m(lane.right_lane_boundary),
        successors=list(map(str, lane.successors)),
    )


def _same_way(strip: Strip, other: Optional[Strip]) -> list[str]:
    """Argoverse also calls the oncoming lane a neighbour."""
    if other is None:
        return []
    own_m, other_m = (each.left_m[-1, :2] - each.left_m[0, :2] for each in (strip, other))
    return [other.id] if (own_m * other_m).sum() > 0 else []


def _points_m(line: tuple[_Point, ...]) -> F64:
    return np.array([(point.x, point.y, point.z) for point in line])
