"""Between a map's frame and the Earth."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.maps.index import flat_points
from roadtest.model.road_map import RoadMap


def to_wgs84(road_map: RoadMap, points_m: ArrayLike) -> F64:
    """(..., 2) latitude and longitude in degrees."""
    flat_m, shape = flat_points(points_m)
    longitude, latitude = _frame(road_map)(*flat_m.T.tolist(), inverse=True)
    return np.column_stack([latitude, longitude]).reshape(*shape, 2)


def from_wgs84(road_map: RoadMap, lat_lon_deg: ArrayLike) -> F64:
    """(..., 2) x and y in the map frame."""
    return _projected(_frame(road_map), lat_lon_deg)


def to_utm(road_map: RoadMap, points_m: ArrayLike) -> tuple[F64, int]:
    """(..., 2) easting and northing, and the EPSG code of the zone at the middle of the map."""
    known_m = road_map.areas.points_m if len(road_map.areas.points_m) else np.zeros((1, 2))
    latitude, longitude = to_wgs84(road_map, [(axis.min() + axis.max()) / 2 for axis in known_m.T])
    code = (32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60
    return _projected(_projection(f"EPSG:{code}"), to_wgs84(road_map, points_m)), code


def _projected(projection: Any, lat_lon_deg: ArrayLike) -> F64:
    flat, shape = flat_points(lat_lon_deg)
    return np.column_stack(projection(*flat.T[::-1].tolist())).reshape(*shape, 2)


def _frame(road_map: RoadMap) -> Any:
    if road_map.projection is None:
        raise InputError(f"The map {road_map.name} does not say where on Earth it lies.")
    return _projection(road_map.projection)


@functools.cache
def _projection(definition: str) -> Any:
    import pyproj

    return pyproj.Proj(definition)
