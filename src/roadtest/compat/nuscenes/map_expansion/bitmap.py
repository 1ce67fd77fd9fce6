"""Pictures of a whole map, to draw under its layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError
from roadtest.base.files import PathLike, user_path
from roadtest.formats.nuscenes.map_pictures import read_map_picture

_PRIORS = {
    "boston-seaport": "36092f0b03a857c6a3403e25b4b7aab3",
    "singapore-hollandvillage": "37819e65e09e5547b8a3ceaefba56bb2",
    "singapore-onenorth": "53992ee3023e5494b90c316c183be829",
    "singapore-queenstown": "93406b464a165eaba6d9de76ca09f5da",
}


class BitMap:
    """`layer_name` is `basemap`, from lidar, or `semantic_prior`: roads and walkways in black."""

    def __init__(self, dataroot: PathLike, map_name: str, layer_name: str) -> None:
        self.dataroot, self.map_name, self.layer_name = dataroot, map_name, layer_name
        self.image = self.load_bitmap()

    def load_bitmap(self) -> Array:
        if self.map_name not in _PRIORS:
            raise InputError(f"map_name is {self.map_name!r}. Give one of {', '.join(_PRIORS)}.")
        names = {"basemap": f"basemap/{self.map_name}", "semantic_prior": _PRIORS[self.map_name]}
        if self.layer_name not in names:
            raise InputError(f"layer_name is {self.layer_name!r}. Give one of {', '.join(names)}.")
        path = user_path(self.dataroot) / "maps" / f"{names[self.layer_name]}.png"
        image = read_map_picture(path)
        return image if self.layer_name == "basemap" else np.subtract(image.max(), image, out=image)

    def render(self, canvas_edge: Sequence[float], ax: Any = None) -> None:
        """Stretched over a map of that width and height."""
        import matplotlib.pyplot as plt

        (ax or plt.gca()).imshow(self.image, "gray", extent=(0, canvas_edge[0], 0, canvas_edge[1]))
