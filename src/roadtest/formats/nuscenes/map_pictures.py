"""The pictures of a whole place, at ten pixels to the metre."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import U8
from roadtest.base.errors import InputError
from roadtest.base.files import reading

MOST_PIXELS = 2_000_000_000  # Queenstown has 1.2 billion.
RESOLUTION_M = 0.1


def read_map_picture(path: Path, resolution_m: float | None = None) -> U8:
    from PIL import Image
    from PIL.PngImagePlugin import PngImageFile

    try:
        with reading(path):
            try:  # `Image.open` refuses pictures as large as the real ones.
                file: Any = PngImageFile(path)
            except SyntaxError:
                file = Image.open(path)
            with file:
                if file.width * file.height > MOST_PIXELS:
                    raise ValueError(f"it is over the limit of {MOST_PIXELS:,} pixels")
                if resolution_m is None:
                    return np.array(file)
                size = [int(side / resolution_m * RESOLUTION_M) for side in file.size]
                return np.array(file.resize(size, Image.Resampling.NEAREST))
    except InputError:
        raise
    except (SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: this is no map ({error}). Download it again.") from None
