"""The map expansion of nuScenes: `<root>/maps/expansion/<location>.json`."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from roadtest.base.arrays import I64
from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, file_stamp
from roadtest.base.errors import InputError, did_you_mean, nearest
from roadtest.base.files import PathLike, reading, user_path
from roadtest.formats.lenient_json import decoded
from roadtest.formats.nuscenes.map_tables import read_columns
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Lines, Links, RoadMap

# The latitude and longitude of each map's origin, then its width and height in metres.
PLACES = {
    "singapore-onenorth": (1.2882100868743724, 103.78475189208984, 1585.6, 2025.0),
    "singapore-hollandvillage": (1.2993652317780957, 103.78217697143555, 2808.3, 2922.9),
    "singapore-queenstown": (1.2782562240223188, 103.76741409301758, 3228.6, 3687.1),
    "boston-seaport": (42.336849169438615, -71.05785369873047, 2979.5, 2118.1),
}
_CACHE_FORMAT = 1


def open_map(root: PathLike, location: str) -> RoadMap:
    """The map of a location, such as `boston-seaport`, under a nuScenes data root."""
    return Expansion(find_map(root, location)).road_map


def find_map(root: PathLike, location: str) -> Path:
    root = user_path(root).absolute()
    tables = os.path.isfile(root / "sample.json")  # noqa: PTH113 - `Path` raises without rights.
    folder = (root.parent if tables else root) / "maps" / "expansion"
    path = folder / f"{location}.json"
    with reading(path):
        if path.is_file():
            return path
        others = [other.stem for other in folder.glob("*.json")]
    hint = "" if location in PLACES else did_you_mean(nearest(location, others))
    raise InputError(
        f"{path} is not there. {hint}The map expansion is a download of its own: unpack it into "
        f"{folder.parent}."
    )


class Expansion:
    """One file, as memory-mapped columns: its `RoadMap`, and what only the format has.

    `kind` is `polygon` or `line`, the two tables of geometry that the layers point to.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            stamp = repr(file_stamp(path))
        entry = cache_folder() / "maps" / digest("nuscenes", _CACHE_FORMAT, str(path.resolve()))
        bundle = load_bundle(entry, stamp)
        if bundle is None:
            bundle = read_columns(path)
            if save_bundle(entry, stamp, *bundle):
                bundle = load_bundle(entry, stamp) or bundle
        self._facts: dict[str, Any] = bundle[0]
        self._arrays = bundle[1]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Expansion, (self.path,)

    @cached_property
    def road_map(self) -> RoadMap:
        arrays, ids, name = self._arrays, self._facts["ids"], self.path.stem
        # As the devkit's export_poses: bearing and distance from the origin, on a sphere.
        projection = "+proj=aeqd +R=6378137 +lat_0={!r} +lon_0={!r}"
        return RoadMap(
            name,
            ids["polygon"],
            arrays["polygon.layer"],
            self.shapes("polygon").take(arrays["polygon.used"]),
            center_lines=self.shapes("center"),
            lines=Lines(
                ids["line"], arrays["line.layer"], self.shapes("line").take(arrays["line.used"])
            ),
            successors=Links(arrays["outgoing.start"], arrays["outgoing"]),
            predecessors=Links(arrays["incoming.start"], arrays["incoming"]),
            projection=projection.format(*PLACES[name]) if name in PLACES else None,
        )

    @property
    def parts(self) -> list[str]:
        return list(self._facts["parts"])

    def part(self, name: str) -> Any:
        """A fresh copy of one top-level entry of the file."""
        return decoded(self._arrays[f"json.{name}"].tobytes())

    def tokens(self, kind: str) -> list[str]:
        return list(decoded(self._arrays[f"{kind}.tokens"].tobytes()))

    def shapes(self, kind: str) -> Shapes:
        """Also `samples`: for each area, the poses of its paths at 0.5 m, with joints twice."""
        return Shapes(*(self._arrays[f"{kind}.{name}"] for name in ("chains", "points", "xy")))

    def outline_nodes(self, area: int) -> I64:
        """The rows in `node` of the outer ring of one of the map's areas."""
        return self._nodes("polygon", self._arrays["polygon.used"][area])

    def end_nodes(self, area: int) -> I64 | None:
        """The same for the line across the end of a lane or a road block, if it has one."""
        line = self._arrays["to_edge"][area]
        return self._nodes("line", line) if line >= 0 else None

    def _nodes(self, kind: str, row: int) -> I64:
        chain, point_start = self._arrays[f"{kind}.chains"][row], self._arrays[f"{kind}.points"]
        return self._arrays[f"{kind}.nodes"][point_start[chain] : point_start[chain + 1]]
