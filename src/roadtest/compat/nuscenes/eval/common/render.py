"""Axes for curves, and where figures go."""

from __future__ import annotations

from typing import Any

from roadtest.base.files import PathLike, user_path, writing

Axis = Any
_HIDDEN_SPINES = {
    "all": [],
    "bottomleft": ["top", "right"],
    "none": ["top", "right", "bottom", "left"],
}
GUIDE = {"color": "black", "alpha": 0.3, "linestyle": "--"}


def setup_axis(
    xlabel: str | None = None,
    ylabel: str | None = None,
    xlim: float | None = None,
    ylim: float | None = None,
    title: str | None = None,
    min_precision: float | None = None,
    min_recall: float | None = None,
    ax: Axis = None,
    show_spines: str = "none",
) -> Axis:
    """Label `ax`, or pyplot's axes. Limits start at 0, and the two floors become dashed lines."""
    if show_spines not in _HIDDEN_SPINES:
        raise NotImplementedError(
            f"show_spines is {show_spines!r}. Give one of {[*_HIDDEN_SPINES]}."
        )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplot()
    for side in _HIDDEN_SPINES[show_spines]:
        ax.spines[side].set_visible(False)
    ax.tick_params(labelsize=16)
    for label, text in ((ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel)):
        if text is not None:
            label(text, size=16)
    if title is not None:
        ax.set_title(title, size=24, y=1)
    ax.set(**{name: (0, end) for name, end in (("xlim", xlim), ("ylim", ylim)) if end is not None})
    for draw, floor in ((ax.axvline, min_recall), (ax.axhline, min_precision)):
        if floor is not None:
            draw(floor, **GUIDE)
    return ax


def new_axes(
    savepath: PathLike | None,
    rows: int = 1,
    columns: int = 1,
    size_in: tuple[float, float] = (7.5, 5),
) -> list[Axis]:
    """A grid of axes, row by row. A figure that only goes to a file stays out of pyplot."""
    if savepath is None:
        from matplotlib.pyplot import figure as make
    else:
        from matplotlib.figure import Figure as make  # type: ignore[assignment]

    width, height = size_in
    # Fixed margins, in inches: `tight_layout` would draw everything a second time.
    left, right, bottom, top = 1.2, 0.3, 0.8, 0.6
    grid = {
        "left": left / (width * columns),
        "right": 1 - right / (width * columns),
        "bottom": bottom / (height * rows),
        "top": 1 - top / (height * rows),
        "wspace": (left + right) / (width - left - right),
        "hspace": (bottom + top) / (height - bottom - top),
    }
    figure = make(figsize=(width * columns, height * rows))
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=grid).flat)
    for ax in axes:  # To place these itself, matplotlib would lay out every tick three times.
        ax.xaxis.set_label_coords(0.5, -0.42 / (height - bottom - top))
        ax.yaxis.set_label_coords(-0.8 / (width - left - right), 0.5)
    return axes


def save(ax: Axis, savepath: PathLike | None) -> None:
    """Write the figure of `ax` and close it, if there is a path."""
    if savepath is None:
        return
    with writing(user_path(savepath)):
        ax.figure.savefig(savepath)
    if getattr(ax.figure.canvas, "manager", None):
        from matplotlib import pyplot

        pyplot.close(ax.figure)
