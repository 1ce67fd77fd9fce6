"""Pictures of a sample: its cameras, and its scans from above."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.base.files import PathLike, user_path, writing
from roadtest.geometry.camera import pixels_of
from roadtest.geometry.cuboids import wireframe
from roadtest.model.boxes import Boxes
from roadtest.report.colors import CATEGORY_RGB
from roadtest.sensors.dataset import Sample
from roadtest.sensors.readings import Frame, Points, Reading, box_corners

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_OTHER_RGB = (230, 0, 160)
_ARROW_S = 1.0  # A radar arrow is the way covered in this time.
_CAMERA_INCHES = (5.0, 3.3)


def draw_sample(
    sample: Sample,
    out: PathLike | None = None,
    *,
    sweeps: int = 1,
    range_m: float = 50.0,
    lidar_in_cameras: bool = False,
) -> Figure:
    """The cameras beside a view from above, with the annotated boxes. Saved if `out` is given."""
    from matplotlib.figure import Figure

    figure = Figure()
    above, cameras = lay_out(figure, sample)
    scanners = [*sample.of("lidar"), *sample.of("radar")]
    origin = next(iter([*scanners, *sample.values()]))
    clouds = [scan_around(origin, scanner, "level", sweeps) for scanner in scanners]
    draw_from_above(above, clouds, range_m)
    boxes = origin.boxes("level")
    draw_boxes(above, box_corners(boxes)[..., :2], _colors(boxes))
    for ax, camera in cameras:
        draw_image(ax, camera)
        if lidar_in_cameras and sample.of("lidar"):
            seen = camera.project(clouds[0])
            right, down = seen.pixels.T
            ax.scatter(right, down, c=seen.depth_m, s=1, cmap="turbo", vmin=0, vmax=range_m)
        boxes = camera.boxes()
        boxes = boxes.subset(np.flatnonzero(camera.sees(boxes)))
        draw_boxes(ax, pixels_of(box_corners(boxes), camera.intrinsic), _colors(boxes))
    if out is not None:
        with writing(user_path(out)):
            figure.savefig(user_path(out))
    return figure


def lay_out(figure: Figure, sample: Sample) -> tuple[Axes, list[tuple[Axes, Reading]]]:
    """Axes for the view from above, and for each camera: a front and a rear row, left to right."""
    if not sample:
        raise InputError(f"Sample {sample.token} has no key frames. Choose another.")

    def leftward_rad(camera: Reading) -> float:
        ego_from_camera = camera.global_from("ego").inverse() @ camera.global_from("sensor")
        forward, left, _ = ego_from_camera.rotation[:, 2]
        return math.atan2(left, forward)

    cameras = sorted(sample.of("camera"), key=lambda camera: abs(leftward_rad(camera)))
    columns = math.ceil(len(cameras) / 2)
    front = sorted(cameras[:columns], key=lambda camera: -leftward_rad(camera))
    rear = sorted(cameras[columns:], key=lambda camera: leftward_rad(camera) % math.tau)
    width, height = _CAMERA_INCHES
    figure.set_size_inches(columns * width + 2 * height, 2 * height)
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(2, columns + 1, width_ratios=[width] * columns + [2 * height])
    above = figure.add_subplot(grid[:, -1], title=f"{sample.scene}, sample {sample.token[:8]}")
    places = (figure.add_subplot(grid[divmod(at, columns)]) for at in range(len(cameras)))
    return above, list(zip(places, front + rear))


def scan_around(origin: Reading, scanner: Reading, frame: Frame, sweeps: int) -> Points:
    """One sensor's points in a frame of another."""
    return scanner.points(sweeps=sweeps, clearance_m=1).moved(origin.global_from(frame))


def draw_from_above(ax: Axes, clouds: Sequence[Points], range_m: float) -> None:
    """Lidar shaded by height, and radar with its velocities. The clouds share a frame."""
    for cloud in clouds:
        x, y, z = cloud.xyz_m.T
        if cloud.velocity_mps is None:
            ax.scatter(x, y, c=z, s=0.6, linewidths=0, cmap="viridis", vmin=-2, vmax=6)
        elif len(cloud):
            ax.scatter(x, y, s=8, linewidths=0, color="crimson")
            way_m = _ARROW_S * cloud.velocity_mps.T[:2]
            scale: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
            ax.quiver(x, y, *way_m, color="crimson", width=0.002, **scale)
    ax.plot(0, 0, "k+")
    limits = (-range_m, range_m)
    ax.set(xlim=limits, ylim=limits, aspect="equal", xlabel="x (m)", ylabel="y (m)")


def draw_image(ax: Axes, camera: Reading) -> None:
    ax.imshow(camera.image())
    ax.set(title=camera.channel, autoscale_on=False)
    ax.set_axis_off()


def draw_boxes(ax: Axes, corners: F64, colors_rgb: Sequence[Sequence[int]]) -> None:
    """(N, 8, 2) corners, as one artist: a line for each edge would take seconds."""
    from matplotlib.collections import LineCollection

    lines, colors = [], []
    for box, rgb in zip(corners, colors_rgb):
        own = [line for part in wireframe(box) for line in part]
        lines += own
        colors += [tuple(np.divide(rgb, 255))] * len(own)
    ax.add_collection(LineCollection(lines, colors=colors, linewidths=1), autolim=False)


def _colors(boxes: Boxes) -> list[tuple[int, int, int]]:
    return [CATEGORY_RGB.get(boxes.classes[label], _OTHER_RGB) for label in boxes.label]
