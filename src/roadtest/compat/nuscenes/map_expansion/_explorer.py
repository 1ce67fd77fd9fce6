"""`NuScenesMapExplorer`: the queries and masks, and figures of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.files import PathLike, reading
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.map_expansion._masks import Masks, PatchBox, Size
from roadtest.compat.nuscenes.map_expansion._queries import DRAWN_LAYERS, Names, layers_of
from roadtest.compat.nuscenes.map_expansion._tables import POLYGON_LAYERS
from roadtest.compat.nuscenes.map_expansion.bitmap import BitMap
from roadtest.geometry.camera import project
from roadtest.kernels.grid import Window
from roadtest.maps.camera import in_image, on_ground
from roadtest.report.maps import draw_shapes, shapes_of
from roadtest.sensors.frames import global_from_ego, global_from_sensor

if TYPE_CHECKING:
    from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap

FigureSize = Union[float, tuple[float, float], None]
Drawing = tuple[Any, Any]  # The figure and its axes.

_PALETTE = "a6cee3 1f78b4 b2df8a 33a02c fb9a99 e31a1c fdbf6f ff7f00 cab2d6 6a3d9a 7e772e"
_ON_CAMERA = ("road_segment", "lane", "ped_crossing", "walkway", "stop_line", "carpark_area")
_METRES_PER_INCH = 200


def ego_positions(nusc: Any, scene_token: str) -> F64:
    """(samples, 2), at the lidar's times."""
    samples = [
        nusc.get("sample", t) for t in nusc.field2token("sample", "scene_token", scene_token)
    ]
    scans = [nusc.get("sample_data", sample["data"]["LIDAR_TOP"]) for sample in samples]
    places_m = [global_from_ego(nusc.get, scan).translation_m[:2] for scan in scans]
    return np.reshape(places_m, (-1, 2))


class NuScenesMapExplorer(Masks):
    def __init__(
        self,
        map_api: NuScenesMap,
        representative_layers: Names = ("drivable_area", "lane", "walkway"),
        color_map: dict[str, Any] | None = None,
    ) -> None:
        self.map_api, self.representative_layers = map_api, representative_layers
        usual = {name: f"#{color}" for name, color in zip(DRAWN_LAYERS, _PALETTE.split())}
        self.color_map = usual if color_map is None else color_map
        self.canvas_min_x = self.canvas_min_y = 0
        self.canvas_max_x, self.canvas_max_y = map_api.canvas_edge
        self.canvas_aspect_ratio = self.canvas_max_x / self.canvas_max_y

    def render_layers(
        self,
        layer_names: Names,
        alpha: float = 0.5,
        figsize: FigureSize = None,
        tokens: Names | None = None,
        bitmap: BitMap | None = None,
    ) -> Drawing:
        figure, ax = _figure(self._get_figsize(figsize))
        self._show(ax, layer_names, alpha, bitmap, tokens=tokens)
        _legend(ax)
        return figure, ax

    def render_map_patch(
        self,
        box_coords: Window,
        layer_names: Names | None = None,
        alpha: float = 0.5,
        figsize: FigureSize = (15, 15),
        render_egoposes_range: bool = True,
        render_legend: bool = True,
        bitmap: BitMap | None = None,
    ) -> Drawing:
        x0, y0, x1, y1 = box_coords
        wider_m, higher_m = min((x1 - x0) / 4, 50), min((y1 - y0) / 4, 10)
        window = x0 - wider_m, y0 - higher_m, x1 + wider_m, y1 + higher_m
        figure, ax = _figure(self._get_figsize(figsize))
        self._show(ax, DRAWN_LAYERS if layer_names is None else layer_names, alpha, bitmap, window)
        if render_egoposes_range:
            _frame(ax, box_coords)
            ax.text(x0, y0, f" {x1 - x0:g} m by {y1 - y0:g} m", va="bottom", size=14, weight="bold")
        if render_legend:
            _legend(ax)
        return figure, ax

    def render_record(
        self,
        layer_name: str,
        token: str,
        alpha: float = 0.5,
        figsize: FigureSize = None,
        other_layers: Names | None = None,
        bitmap: BitMap | None = None,
    ) -> Drawing:
        """The whole map, and beside it the record's surroundings."""
        x0, y0, x1, y1 = bounds = self.get_bounds(layer_name, token)
        names = [
            *(self.representative_layers if other_layers is None else other_layers),
            layer_name,
        ]
        margin_m = max(x1 - x0, y1 - y0, 3) / 3
        figure, (whole, near) = _figure(self._get_figsize(figsize), ncols=2, width_ratios=[2, 1])
        self._show(whole, names, alpha, bitmap)
        self._show(near, names, alpha, bitmap, np.add(bounds, margin_m * np.array([-1, -1, 1, 1])))
        for ax, title in [(whole, "Global View"), (near, "Local View")]:
            _frame(ax, bounds)
            ax.set_title(title)
        _legend(whole)
        return figure, (whole, near)

    def render_centerlines(
        self,
        resolution_meters: float = 0.5,
        figsize: FigureSize = None,
        bitmap: BitMap | None = None,
    ) -> Drawing:
        from matplotlib.collections import LineCollection

        figure, ax = self.render_layers([], figsize=figsize, bitmap=bitmap)
        lanes = self.map_api.discretize_centerlines(resolution_meters)
        lines = [poses[:, :2] for poses in lanes if len(poses)]
        ax.add_collection(LineCollection(lines, colors=[f"C{color}" for color in range(10)]))
        if bitmap is None:
            ax.autoscale()
        return figure, ax

    def render_next_roads(
        self,
        x: float,
        y: float,
        alpha: float = 0.5,
        figsize: FigureSize = None,
        bitmap: BitMap | None = None,
    ) -> Drawing:
        roads = self.map_api.get_next_roads(x, y)
        tokens = [token for layer in roads.values() for token in layer]
        figure, ax = self.render_layers(list(roads), alpha, figsize, tokens, bitmap)
        ax.plot(x, y, "rx", markersize=12)
        return figure, ax

    def render_map_mask(
        self,
        patch_box: PatchBox,
        patch_angle: float,
        layer_names: Names | None = None,
        canvas_size: Size | None = (100, 100),
        figsize: FigureSize = (15, 15),
        n_row: int = 2,
    ) -> Drawing:
        mask = self.get_map_mask(patch_box, patch_angle, layer_names, canvas_size)
        figure = _pyplot().figure(figsize=self._get_figsize(figsize), layout="constrained")
        for place, (name, plane) in enumerate(zip(self._channels(layer_names), mask), 1):
            ax = figure.add_subplot(n_row, math.ceil(len(mask) / n_row), place, title=name)
            ax.imshow(plane, origin="lower", vmin=0, vmax=1)
        return figure, figure.axes

    def render_map_in_image(
        self,
        nusc: Any,
        sample_token: str,
        camera_channel: str = "CAM_FRONT",
        alpha: float = 0.3,
        patch_radius: float = 10000,
        min_polygon_area: float = 1000,
        render_behind_cam: bool = True,
        render_outside_im: bool = True,
        layer_names: Names | None = None,
        verbose: bool = True,
        out_path: PathLike | None = None,
    ) -> Drawing:
        """The least area is in pixels. The two flags allow polygons that are partly unseen."""
        from PIL import Image

        sample = nusc.get("sample", sample_token)
        if (location := _location(nusc, sample["scene_token"])) != self.map_api.map_name:
            raise UsageError(f"That sample is in {location}. Open the map of that name.")
        if verbose:
            print("The map has no heights, so on slopes it will not fit the image.")
        data = nusc.get("sample_data", sample["data"][camera_channel])
        path = nusc.get_sample_data_path(data["token"])
        with reading(path), Image.open(path) as file:
            image, size_px = np.asarray(file), file.size
        sensor = nusc.get("calibrated_sensor", data["calibrated_sensor_token"])
        intrinsic = np.array(sensor["camera_intrinsic"])
        camera_from_map = global_from_sensor(nusc.get, data).inverse()
        x, y, _ = global_from_ego(nusc.get, data).translation_m
        square = x - patch_radius, y - patch_radius, x + patch_radius, y + patch_radius
        figure, ax = _figure((9, 9 * size_px[1] / size_px[0]))
        ax.imshow(image)
        for name in _ON_CAMERA if layer_names is None else layer_names:
            layers, index = layers_of([name], POLYGON_LAYERS), self.map_api._index
            areas = index.road_map.areas.take(index.areas_in(square, layers))
            areas = areas.take(np.flatnonzero(np.diff(areas.shape_start)))
            points_m = camera_from_map.apply(on_ground(areas.points_m))
            allowed = project(points_m, intrinsic, size_px, nearest_m=0)[1] | render_outside_im
            allowed &= (points_m[:, 2] > 0) | render_behind_cam
            seen = in_image(areas, camera_from_map, intrinsic, size_px)
            chosen = abs(seen.ring_area_m2[seen.chain_start[:-1]]) >= min_polygon_area
            chosen &= np.logical_and.reduceat(allowed, areas.shape_start[:-1])
            style = {"color": self.color_map[name], "alpha": alpha, "label": name}
            draw_shapes(ax, seen.take(np.flatnonzero(chosen)), layers[0], **style)
        _finish(figure, ax, out_path)
        return figure, ax

    def render_egoposes_on_fancy_map(
        self,
        nusc: Any,
        scene_tokens: Names | None = None,
        verbose: bool = True,
        out_path: PathLike | None = None,
        render_egoposes: bool = True,
        render_egoposes_range: bool = True,
        render_legend: bool = True,
        bitmap: BitMap | None = None,
    ) -> tuple[F64, Any, Any]:
        """The (N, 2) positions of the scenes that lie on this map, and the drawing."""
        name = self.map_api.map_name
        scenes = [scene["token"] for scene in nusc.scene if _location(nusc, scene["token"]) == name]
        scenes = [token for token in scenes if scene_tokens is None or token in scene_tokens]
        if not scenes:
            raise UsageError(f"None of these scenes is in {name}. Open the map of their location.")
        places_m = np.concatenate([ego_positions(nusc, token) for token in scenes])
        low_m, high_m = np.floor(places_m.min(axis=0) - 2), np.ceil(places_m.max(axis=0) + 2)
        spare_m = np.maximum(30 - (high_m - low_m), 0) / 2
        window = (*(low_m - spare_m), *(high_m + spare_m))
        figure, ax = self.render_map_patch(
            window, None, 0.5, (10, 10), render_egoposes_range, render_legend, bitmap
        )
        if render_egoposes:
            ax.scatter(*places_m.T, 20, "black", zorder=3)
        _finish(figure, ax, out_path)
        return places_m, figure, ax

    def _show(
        self,
        ax: Any,
        names: Names,
        alpha: float,
        bitmap: BitMap | None,
        window: Sequence[float] | F64 | None = None,
        tokens: Names | None = None,
    ) -> None:
        if bitmap is not None:
            bitmap.render(self.map_api.canvas_edge, ax)
        for name in dict.fromkeys(names):
            self._render_layer(ax, name, alpha, tokens)
        if window is None:
            window = self.canvas_min_x, self.canvas_min_y, self.canvas_max_x, self.canvas_max_y
        ax.set(xlim=window[::2], ylim=window[1::2], aspect="equal")

    def _render_layer(
        self, ax: Any, layer_name: str, alpha: float, tokens: Names | None = None
    ) -> None:
        layers = layers_of([layer_name], DRAWN_LAYERS)
        shapes = shapes_of(self.map_api._file.road_map, layers, tokens)
        color = self.color_map[layer_name]
        draw_shapes(ax, shapes, layers[0], color=color, alpha=alpha, label=layer_name)

    _render_polygon_layer = _render_line_layer = _render_layer

    def _get_figsize(self, figsize: Any) -> tuple[float, ...]:
        """A pair is inches, and a number multiplies the usual size."""
        if figsize is not None and not isinstance(figsize, Real):
            return tuple(figsize)
        scale = float(figsize or 1) / _METRES_PER_INCH
        return self.canvas_max_x * scale, self.canvas_max_y * scale


def _location(nusc: Any, scene_token: str) -> str:
    return str(nusc.get("log", nusc.get("scene", scene_token)["log_token"])["location"])


def _pyplot() -> Any:
    import matplotlib.pyplot as plt

    return plt


def _figure(size_inches: Sequence[float], **grid: Any) -> Drawing:
    figure, axes = _pyplot().subplots(figsize=size_inches, layout="constrained", **grid)
    return figure, axes


def _frame(ax: Any, window: Window) -> None:
    x0, y0, x1, y1 = window
    ax.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], "r-.", linewidth=2)


def _legend(ax: Any) -> None:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper right")


def _finish(figure: Any, ax: Any, out_path: PathLike | None) -> None:
    ax.set_axis_off()
    if out_path is not None:
        figure.savefig(out_path, bbox_inches="tight", pad_inches=0)
