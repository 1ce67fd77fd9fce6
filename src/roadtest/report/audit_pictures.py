"""An audit's pictures: faulty tracks, histograms, and lidar over each camera."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.audit.ledger import Audit, Overlay, Trace
from roadtest.audit.places import NEAR_M
from roadtest.audit.timing import LATE_MS
from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.formats.nuscenes.sensor_files import read_image
from roadtest.geometry.plane import box_corners
from roadtest.report.colors import PALETTE
from roadtest.report.pictures import jpeg_uri, png_uri

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _RED = PALETTE["blue"], PALETTE["red"]
_BARS: dict[str, Any] = {"color": _BLUE, "histtype": "stepfilled"}  # One artist, not one a bar.
_WIDTH_PX, _FARTHEST_M = 1000, 50.0
_WIDEST_MS, _FARTHEST_SAMPLE_M = 30.0, 100.0


def pictures(run: Audit) -> list[dict[str, Any]]:
    charts = [
        _figure(partial(_draw_distances, distance_m), name)
        for name, distance_m in run.split_distances_m.items()
    ]
    if run.offsets_ms is not None:
        caption = "Camera against lidar. Dotted: the middle 99.7%. Red: 15 ms."
        charts.insert(0, _figure(partial(_draw_offsets, run), caption))
    overlays = []
    for overlay in run.overlays:
        with contextlib.suppress(InputError):  # An image with a sound header may not decode.
            overlays.append({"src": _overlaid(overlay), "caption": overlay.caption})
    groups = {
        "Faulty tracks": (
            "The record of each finding from above, in metres. Faulty boxes are red.",
            [_figure(partial(_draw_trace, trace), trace.caption) for trace in run.traces],
        ),
        "Timing and places": ("The outer bars hold all that lies beyond.", charts),
        "Lidar in each camera": (
            "Points run from red when near to blue at 50 m. Their edges should lie on the edges of "
            "poles and parked cars. No check judges this.",
            overlays,
        ),
    }
    return [
        {"title": title, "note": note, "images": images, "wide": True}
        for title, (note, images) in groups.items()
        if images
    ]


def _figure(draw: Callable[[Axes], None], caption: str) -> dict[str, str]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((5.6, 3.3), dpi=160, layout="constrained")
    canvas: Any = FigureCanvasAgg(figure)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    with np.errstate(all="ignore"):
        draw(axes)
    canvas.draw()
    return {"src": png_uri(np.asarray(canvas.buffer_rgba())[..., :3]), "caption": caption}


def _draw_offsets(run: Audit, axes: Axes) -> None:
    assert run.offsets_ms is not None
    edges = np.linspace(-_WIDEST_MS, _WIDEST_MS, 121).tolist()
    axes.hist(run.offsets_ms.clip(-_WIDEST_MS, _WIDEST_MS), edges, **_BARS, log=True)
    for bound in ("low", "high"):
        axes.axvline(run.metrics[f"sync/{bound}_ms"], color="black", linestyle=":", linewidth=1)
    for limit_ms in (-LATE_MS, LATE_MS):
        axes.axvline(limit_ms, color=_RED, linewidth=1)
    axes.set(xlabel="Offset (ms)", ylabel="Images", xlim=(-_WIDEST_MS - 1, _WIDEST_MS + 1))


def _draw_distances(distance_m: F64, axes: Axes) -> None:
    edges = np.linspace(0, _FARTHEST_SAMPLE_M, 41).tolist()
    axes.hist(distance_m.clip(max=_FARTHEST_SAMPLE_M), edges, **_BARS)
    axes.axvline(NEAR_M, color=_RED, linewidth=1)
    axes.set(xlabel="To the nearest training sample (m)", ylabel="Validation samples")


def _draw_trace(trace: Trace, axes: Axes) -> None:
    pose = trace.pose - trace.pose[trace.marked.argmax()] * [1, 1, 0]
    pose, size_m = (np.where(np.abs(each) < 1e9, each, np.nan) for each in (pose, trace.size_lw_m))
    axes.plot(*pose[:, :2].T, ".-", color="grey", linewidth=0.6)
    for centre, corners, marked in zip(pose, box_corners(pose, size_m), trace.marked):
        nose = corners[[0, 3]].mean(axis=0)
        outline = np.vstack([centre[:2], nose, corners, nose])
        axes.plot(*outline.T, color=_RED if marked else _BLUE, linewidth=1, zorder=2 + marked)
    axes.set_aspect("equal", adjustable="datalim")


def _overlaid(overlay: Overlay) -> str:
    import cv2

    image = read_image(overlay.image)
    scale = _WIDTH_PX / max(image.shape[:2])
    size_px = np.maximum(np.multiply(image.shape[1::-1], scale), 1).astype(int)
    drawn: Any = cv2.resize(image, size_px.tolist(), interpolation=cv2.INTER_AREA)
    colors = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)[
        :, ::-1
    ]
    shade = (255 * (1 - overlay.depth_m / _FARTHEST_M)).clip(20, 255).astype(int)
    pixels = (overlay.pixels * scale).round().astype(int)
    order = np.argsort(-overlay.depth_m)
    for row in order[(pixels[order] < size_px).all(axis=1)].tolist():
        cv2.circle(drawn, pixels[row].tolist(), 2, colors[shade[row]].tolist(), -1, cv2.LINE_AA)
    return jpeg_uri(drawn)
