"""The ground's lidar intensity from above, as one image for each location."""

from __future__ import annotations

import functools
import json
import math
import struct
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import numpy as np

from roadtest.base.arrays import F64, U8
from roadtest.base.errors import InputError, counted
from roadtest.base.files import PathLike, refuse_overwriting, replacing, user_path, writing
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.derive.sweeps import STATIC, SceneSweeps, scenes_of
from roadtest.formats.nuscenes import store as stores
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store

FORMAT = 1
PIXEL_M = 0.1
_TILE, _MOST_PIXELS = 256, 1 << 17  # Along a side.
# The ground is what lies this near the plane of the wheels, which roads leave further out.
_REACH_M, _HEIGHT_M, _SLOPE = 35.0, 0.3, 0.02
_WHITE_DEVIATIONS = 4

Place = tuple[int, int]  # Of a tile, east and north.


@dataclass(frozen=True)
class DerivedBasemaps:
    folder: Path
    sweeps: int
    images: dict[str, dict[str, Any]]  # By location, as in basemap.json.

    def __str__(self) -> str:
        lines = [
            f"{self.folder / image['file']}: {image['width']:,} x {image['height']:,} pixels, "
            f"{image['covered_m2']:,.0f} square metres seen"
            for image in self.images.values()
        ]
        return "\n".join([f"From {counted(self.sweeps, 'sweep')}:", *lines])


def derive_basemap(
    data: PathLike | Store,
    out: PathLike,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    keyframes_only: bool = False,
    workers: int | None = None,
) -> DerivedBasemaps:
    """Write `out/<location>.png` at 10 cm a pixel, its world file, and `out/basemap.json`."""
    store = data if isinstance(data, Store) else stores.open(data, version)
    folder, sweeps = user_path(out), 0
    receipt = folder / "basemap.json"
    refuse_overwriting(receipt, store.root, store.folder)
    samples, scenes = scenes_of(store, split, keyframes_only=keyframes_only, workers=workers)
    total = len(samples)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as scratch:
            canvases: dict[str, _Canvas] = {}
            with progress(f"Drawing the sweeps of {counted(total, 'sample')}", total) as advance:
                for scene in scenes:
                    log = linked(store, "scene", "log_token", np.array([scene.row]))
                    location = store.texts("log", "location", log)[0] or "unnamed"
                    canvas = canvases.setdefault(location, _Canvas(scratch))
                    draw = functools.partial(_tiles, scene)
                    for count, tiles in parallel_map(draw, scene.chosen, workers):
                        canvas.add(tiles)
                        sweeps += count
                        advance(1)
            receipt.unlink(missing_ok=True)
            images = {name: canvas.save(folder, name) for name, canvas in canvases.items()}
        about = {"format": FORMAT, "pixel_m": PIXEL_M, "sweeps": sweeps, "images": images}
        with replacing(receipt) as partial:
            partial.write_text(json.dumps(about, indent=2) + "\n")
    return DerivedBasemaps(folder, sweeps, images)


def _tiles(scene: SceneSweeps, frame: int) -> tuple[int, dict[Place, F64]]:
    """How many sweeps a key frame has; and by tile, each pixel's points and their summed values."""
    places, values = [], []
    for sweep in scene.sweeps(frame):
        x, y, z = sweep.ego_m
        far_m = np.sqrt(x * x + y * y)
        ground = (far_m < _REACH_M) & (np.abs(z) < _HEIGHT_M + _SLOPE * far_m)
        ground &= sweep.track == STATIC
        places.append(np.floor(sweep.world_m[:2, ground] / PIXEL_M).astype(np.int64))
        values.append(sweep.intensity[ground])
    (east, north), (column, row) = np.divmod(np.concatenate(places, axis=1), _TILE)
    pixel, intensity, key = row * _TILE + column, np.concatenate(values), (east << 32) + north
    tiles = {}
    for first in np.unique(key, return_index=True)[1]:
        own = key == key[first]
        sums = [np.bincount(pixel[own], weights, _TILE**2) for weights in (None, intensity[own])]
        tiles[int(east[first]), int(north[first])] = np.array(sums, np.float64)
    return len(places), tiles


class _Canvas:
    """Its tiles are kept in a scratch file, so memory does not grow with the area."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._offsets: dict[Place, int] = {}

    def add(self, tiles: dict[Place, F64]) -> None:
        for place, sums in tiles.items():
            if place in self._offsets:
                sums += self._read(place)
            self._scratch.seek(self._offsets.setdefault(place, self._scratch.seek(0, 2)))
            self._scratch.write(sums.astype(np.float32).data)

    def save(self, folder: Path, location: str) -> dict[str, Any]:
        if not self._offsets:
            raise InputError(
                f"No lidar point of {location!r} lies near the ground. Check that the ego frame "
                "has its origin on the road, and the lidar's calibration."
            )
        places = np.array(list(self._offsets))
        (west, south), (east, north) = places.min(axis=0).tolist(), places.max(axis=0).tolist()
        width, height = (east + 1 - west) * _TILE, (north + 1 - south) * _TILE
        if max(width, height) > _MOST_PIXELS:
            raise InputError(
                f"The drives of {location!r} span {max(width, height) * PIXEL_M / 1e3:,.1f} km. "
                f"The limit is {_MOST_PIXELS * PIXEL_M / 1e3:.1f}: draw fewer scenes with --split."
            )
        moments = np.zeros(3)
        for place in self._offsets:
            means = self._means(place)
            moments += [np.isfinite(means).sum(), np.nansum(means), np.nansum(means**2)]
        mean, square = moments[1:] / moments[0]
        white = mean + _WHITE_DEVIATIONS * math.sqrt(max(square - mean**2, 0)) or 1.0

        def strips() -> Iterator[U8]:
            for row in range(north, south - 1, -1):
                strip = np.zeros((_TILE, width), np.uint8)
                for column in places[places[:, 1] == row, 0].tolist():
                    grey = 1 + (254 * self._means((column, row))[::-1] / white).round().clip(0, 254)
                    strip[:, (column - west) * _TILE :][:, :_TILE] = np.nan_to_num(grey)
                yield strip

        name = quote(location, safe="")
        left_m, top_m = (round(tiles * _TILE * PIXEL_M, 1) for tiles in (west, north + 1))
        with replacing(folder / f"{name}.png") as partial, partial.open("wb") as file:
            file.writelines(_png(width, height, strips()))
        world = PIXEL_M, 0, 0, -PIXEL_M, left_m + PIXEL_M / 2, top_m - PIXEL_M / 2
        with replacing(folder / f"{name}.pgw") as partial:
            partial.write_text("".join(f"{value:.2f}\n" for value in world))
        return {
            "file": f"{name}.png",
            "width": width,
            "height": height,
            "left_m": left_m,
            "top_m": top_m,
            "white_intensity": float(white),
            "covered_m2": round(float(moments[0]) * PIXEL_M**2, 2),
        }

    def _read(self, place: Place) -> F64:
        self._scratch.seek(self._offsets[place])
        sums = np.frombuffer(self._scratch.read(8 * _TILE**2), np.float32)
        return sums.reshape(2, -1).astype(np.float64)

    def _means(self, place: Place) -> F64:
        """From south to north, and NaN where no point fell."""
        count, total = self._read(place).reshape(2, _TILE, _TILE)
        with np.errstate(invalid="ignore"):
            means: F64 = total / count
        return means


def _png(width: int, height: int, strips: Iterator[U8]) -> Iterator[bytes]:
    """A grey PNG, piece by piece. Pillow and OpenCV need the whole image in memory."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    yield b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0))
    packer = zlib.compressobj(1)
    for strip in strips:  # Each row begins with its filter, none.
        yield chunk(b"IDAT", packer.compress(np.pad(strip, ((0, 0), (1, 0))).data))
    yield chunk(b"IDAT", packer.flush()) + chunk(b"IEND", b"")
