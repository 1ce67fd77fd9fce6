"""Maps on matplotlib axes: from above, and over a camera's image."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, group_of_rows
from roadtest.geometry.rigid import Pose
from roadtest.geometry.shapes import Shapes
from roadtest.maps.outlines import with_polygons
from roadtest.model.road_map import LINE_LAYERS, Layer, RoadMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From the bottom up.
COLORS = {
    Layer.DRIVABLE: "#c9ced6",
    Layer.DRIVEWAY: "#d5d9df",
    Layer.STREET: "#b4bcc8",
    Layer.INTERSECTION: "#9db4d6",
    Layer.ROAD: "#a5afbd",
    Layer.ROAD_CONNECTOR: "#96abc9",
    Layer.CAR_PARK: "#d9c7a0",
    Layer.LANE: "#7f8da1",
    Layer.CONNECTOR: "#8fa8c9",
    Layer.BIKE_LANE: "#7fc4b2",
    Layer.WALKWAY: "#a9cf9a",
    Layer.CROSSWALK: "#f2d464",
    Layer.SPEED_BUMP: "#c7a35a",
    Layer.STOP_LINE: "#e58a7b",
    Layer.STOP_BAR: "#c94f3d",
    Layer.ROAD_EDGE: "#11161d",
    Layer.ROAD_DIVIDER: "#d98e04",
    Layer.LANE_DIVIDER: "#2f3a4a",
    Layer.TRAFFIC_LIGHT: "#c2185b",
}


def draw_map(
    ax: Axes,
    road_map: RoadMap,
    layers: Iterable[Layer] | None = None,
    *,
    window: Sequence[float] | None = None,
    alpha: float = 0.8,
) -> None:
    """By default every layer but connectors where they would hide intersections."""
    road_map = with_polygons(road_map)
    hidden = (Layer.CONNECTOR, Layer.ROAD_CONNECTOR) * (Layer.INTERSECTION in road_map.layers)
    usual = [layer for layer in COLORS if layer not in hidden]
    for layer in usual if layers is None else layers:
        draw_shapes(ax, shapes_of(road_map, [layer]), layer, alpha=alpha)
    ax.set_aspect("equal")
    ax.autoscale_view()
    if window is not None:
        ax.set(xlim=window[::2], ylim=window[1::2])


def draw_map_on_image(
    ax: Axes,
    road_map: RoadMap,
    image: Any,
    camera_from_map: Pose,
    intrinsic: F64,
    layers: Iterable[Layer] = (Layer.DRIVABLE, Layer.WALKWAY, Layer.CROSSWALK, Layer.STOP_LINE),
    *,
    farthest_m: float = 100.0,
    alpha: float = 0.4,
) -> None:
    """Layers of areas over a (rows, columns, 3) image, as if the ground were the plane z = 0."""
    from roadtest.maps.camera import in_image

    ax.imshow(image)
    for layer in layers:
        areas = road_map.areas.take(np.flatnonzero(road_map.layer == layer))
        seen = in_image(areas, camera_from_map, intrinsic, image.shape[1::-1], farthest_m)
        draw_shapes(ax, seen, layer, alpha=alpha)
    ax.set_axis_off()


def shapes_of(
    road_map: RoadMap, layers: Sequence[Layer], ids: Iterable[str] | None = None
) -> Shapes:
    """The areas, or else the lines, of those layers: all, or those with these ids."""
    table: Any = road_map.lines if layers[0] in LINE_LAYERS else road_map
    if table is None:
        return Shapes.of_chains([])
    chosen = np.isin(table.layer, layers)
    if ids is not None:
        chosen &= np.fromiter(map(set(ids).__contains__, table.ids), np.bool_)
    shapes: Shapes = table.areas if table is road_map else table.shapes
    return shapes.take(np.flatnonzero(chosen))


def draw_shapes(ax: Axes, shapes: Shapes, layer: Layer, **style: Any) -> None:
    """As one artist: one for each shape would take seconds for a city."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    if not len(shapes.points_m):
        return
    style = {"color": COLORS[layer], "label": layer.name.lower().replace("_", " "), **style}
    start = shapes.point_start
    if layer == Layer.TRAFFIC_LIGHT:
        first = start[:-1][np.diff(start) > 1]
        tail_m, way_m = shapes.points_m[first], np.diff(shapes.points_m, axis=0)[first]
        in_metres: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
        ax.quiver(*tail_m.T, *way_m.T, width=0.3, **in_metres, **style)
    elif layer in LINE_LAYERS:
        ax.plot(*np.insert(shapes.points_m, start[1:], np.nan, axis=0).T, **style)
    else:
        codes = np.full(start[-1], Path.LINETO)
        codes[start[start < start[-1]]] = Path.MOVETO
        ax.add_artist(PathPatch(Path(_wound(shapes), codes), linewidth=0.6, **style))
        ax.update_datalim(shapes.points_m)


def _wound(polygons: Shapes) -> F64:
    """Outlines anticlockwise and holes clockwise, since matplotlib fills by winding number."""
    start, chain = polygons.point_start, group_of_rows(polygons.point_start)
    is_outline = np.isin(np.arange(len(start) - 1), polygons.chain_start)
    turned, point = (polygons.ring_area_m2 > 0) != is_outline, np.arange(len(chain))
    return polygons.points_m[
        np.where(turned[chain], start[chain] + start[chain + 1] - 1 - point, point)
    ]
