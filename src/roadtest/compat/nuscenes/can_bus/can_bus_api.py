"""Messages of the car's CAN bus, by scene."""

from __future__ import annotations

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.files import PathLike, user_path
from roadtest.compat.errors import UsageError
from roadtest.formats.nuscenes.sensor_files import CAN_MESSAGES, read_can_columns, read_can_messages

# First and last scene numbers, as the dataset's authors list them.
_WITHOUT_DATA = ((161, 168), (170, 176), (309, 314))
_OFF_ROUTE = (
    *((71, 71), (73, 76), (85, 85), (100, 101), (106, 110), (112, 119), (261, 264), (276, 276)),
    *((302, 306), (334, 334), (388, 390), (436, 436), (499, 502), (504, 515), (517, 518)),
    *((547, 551), (556, 565), (730, 731), (733, 738), (778, 778), (780, 784), (904, 905)),
    (1073, 1074),
)
_OFF_ROUTE_M = 5.0


def _numbers(runs: tuple[tuple[int, int], ...]) -> list[int]:
    return [number for first, last in runs for number in range(first, last + 1)]


class NuScenesCanBus:
    def __init__(
        self, dataroot: PathLike = "/data/sets/nuscenes", max_misalignment: float = _OFF_ROUTE_M
    ) -> None:
        self.can_dir = str(user_path(dataroot) / "can_bus")
        if not Path(self.can_dir).is_dir():
            raise UsageError(f"{dataroot} has no can_bus. Unpack the CAN bus expansion there.")
        self.all_messages = list(CAN_MESSAGES)
        self.can_messages, self.derived_messages = self.all_messages[:-2], self.all_messages[-2:]
        self.can_blacklist, self.route_blacklist = _numbers(_WITHOUT_DATA), _numbers(_OFF_ROUTE)
        if max_misalignment != _OFF_ROUTE_M:
            scenes = self.list_misaligned_routes(max_misalignment)
            self.route_blacklist = [int(scene[-4:]) for scene in scenes]

    def get_messages(self, scene_name: str, message_name: str, print_warnings: bool = True) -> Any:
        """New objects at each call, so callers may take them apart."""
        self._check(scene_name, message_name, print_warnings)
        return read_can_messages(Path(self.can_dir), scene_name, message_name)

    def _check(self, scene_name: str, message_name: str, print_warnings: bool) -> None:
        if message_name not in self.all_messages:
            raise UsageError(f"There is no CAN message {message_name!r}. Use {self.all_messages}.")
        number = int(scene_name[-4:]) if scene_name[-4:].isdecimal() else None
        if number in self.can_blacklist:
            raise UsageError(f"{scene_name} was recorded without CAN data. Skip `can_blacklist`.")
        if print_warnings and message_name == "route" and number in self.route_blacklist:
            warnings.warn(f"In {scene_name} the car strays from its route.", stacklevel=3)

    def get_pose_and_route(self, scene_name: str, print_warnings: bool = True) -> tuple[F64, F64]:
        """The route and then the driven path, each (N, 2)."""
        self._check(scene_name, "route", print_warnings)
        route, pose = (
            read_can_columns(Path(self.can_dir), scene_name, n) for n in ("route", "pose")
        )
        return route["route"], pose.get("pos", np.empty((0, 3)))[:, :2]

    def list_misaligned_routes(self, max_misalignment: float = _OFF_ROUTE_M) -> list[str]:
        def strays(scene: str) -> bool:
            route, driven = self.get_pose_and_route(scene, print_warnings=False)
            gaps_m = (np.hypot(*(route - place).T).min(initial=np.inf) for place in driven)
            return any(gap_m > max_misalignment for gap_m in gaps_m)

        files = Path(self.can_dir).glob("scene-*_route.json")
        return list(filter(strays, sorted(path.name.partition("_")[0] for path in files)))

    def print_message_stats(self, scene_name: str, message_name: str) -> None:
        print(json.dumps(self.get_messages(scene_name, "meta")[message_name], indent=2))
