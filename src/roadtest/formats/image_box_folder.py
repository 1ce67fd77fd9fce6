"""2D detections as LT3D's late fusion keeps them: a text file for each image."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, Mask, group_of_rows, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import read_small_text, reading
from roadtest.model.images import ImageBoxes

_MOST_BYTES = 1 << 20


def read_image_box_folder(folder: Path, classes: Sequence[str]) -> ImageBoxes:
    """Each line of `<image>.txt` is `index x1 y1 x2 y2 score`, with an index into `classes`."""
    with reading(folder):
        paths = sorted(folder.glob("[!.]*.txt"), key=str)
    if not paths:
        raise InputError(
            f"{folder} has no .txt file. Give a folder with <sample token>@<CAMERA>.txt for each "
            "image, or a JSON file."
        )
    tables = [_numbers(read_small_text(path, _MOST_BYTES).splitlines()) for path in paths]
    table, image = np.concatenate(tables), group_of_rows(starts_of([len(t) for t in tables]))
    valid = _valid(table, len(classes))
    if not valid.all():
        path = paths[image[valid.argmin()]]
        lines = enumerate(read_small_text(path).splitlines(), 1)
        number, line = next(e for e in lines if not _valid(_numbers(e[1:]), len(classes)).all())
        raise InputError(
            f"{path}, line {number}: it is {shortened(line)!r}. Write `index x1 y1 x2 y2 score`: a "
            f"class from 0 to {len(classes) - 1}, the top left and bottom right corners in pixels, "
            "and a score from 0 to 1."
        )
    names, label = tuple(path.stem for path in paths), table[:, 0].astype(np.int32)
    return ImageBoxes(names, image, table[:, 1:5], table[:, 5], label, tuple(classes))


def _numbers(lines: Sequence[str]) -> F64:
    """(N, 6), or one row of NaN if a line is not six numbers."""
    if not any(map(str.strip, lines)):
        return np.empty((0, 6))
    try:
        table: F64 = np.loadtxt(lines, comments=None, ndmin=2)
        return table.reshape(len(table), 6)
    except ValueError:
        return np.full((1, 6), np.nan)


def _valid(table: F64, classes: int) -> Mask:
    label, left, top, right, bottom, score = table.T
    valid: Mask = np.isin(label, np.arange(classes)) & (np.abs(table) < 1e9).all(axis=1)
    valid &= (left <= right) & (top <= bottom) & (score >= 0) & (score <= 1)
    return valid
