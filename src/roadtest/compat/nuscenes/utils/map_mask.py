"""The picture of a place's roads and pavements that each map record has."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, I32, U8, Mask
from roadtest.compat.errors import UsageError
from roadtest.formats.nuscenes.map_pictures import RESOLUTION_M, read_map_picture


class MapMask:
    """The file is read on first use."""

    def __init__(self, img_file: str, resolution: float = RESOLUTION_M) -> None:
        if resolution < RESOLUTION_M:
            raise UsageError(f"Give a map resolution of 0.1 m or more, not {resolution}.")
        self.img_file, self.resolution = img_file, resolution
        self.foreground, self.background = 255, 0
        self._masks: dict[float, U8] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_masks": {}}

    def mask(self, dilation: float = 0.0) -> U8:
        """The picture, with its foreground grown by `dilation` metres."""
        if dilation not in self._masks:
            path = Path(self.img_file)
            made = self._grown(dilation) if dilation else read_map_picture(path, self.resolution)
            self._masks = {0: self._masks.get(0, made), dilation: made}  # Each may take 1 GB.
        return self._masks[dilation]

    @property
    def transform_matrix(self) -> F64:
        """From the map frame to pixels."""
        matrix = np.diag([1 / self.resolution, -1 / self.resolution, 1, 1])
        matrix[1, 3] = len(self.mask())
        return matrix

    def to_pixel_coords(self, x: Any, y: Any) -> tuple[I32, I32]:
        x, y = np.atleast_1d(x, y)
        if x.shape != y.shape or x.ndim != 1:
            raise UsageError(f"Give x and y as equally long lists, not {x.shape} and {y.shape}.")
        matrix = self.transform_matrix
        column, row = np.rint([x * matrix[0, 0], y * matrix[1, 1] + matrix[1, 3]]).astype(np.int32)
        return column, row

    def is_on_mask(self, x: Any, y: Any, dilation: float = 0) -> Mask:
        (column, row), mask = self.to_pixel_coords(x, y), self.mask(dilation)
        row_in, column_in = row.clip(0, mask.shape[0] - 1), column.clip(0, mask.shape[1] - 1)
        on: Mask = (row == row_in) & (column == column_in)
        on &= mask[row_in, column_in] == self.foreground
        return on

    def _grown(self, dilation_m: float) -> U8:
        import cv2

        pixels = cv2.distanceTransform(self.foreground - self.mask(), cv2.DIST_L2, 5)
        near = pixels * np.float32(self.resolution) <= np.float32(dilation_m)
        grown: U8 = near * np.uint8(self.foreground)
        return grown
