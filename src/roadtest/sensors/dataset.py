"""The sensor data of a nuScenes-format dataset, by sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from roadtest.base.arrays import Array
from roadtest.base.errors import some_of
from roadtest.base.files import PathLike
from roadtest.formats.nuscenes import store as stores
from roadtest.formats.nuscenes.annotations import ANNOTATION_NEEDS
from roadtest.formats.nuscenes.database import Database
from roadtest.formats.nuscenes.records import Record
from roadtest.formats.nuscenes.sensor_files import read_can_columns
from roadtest.formats.nuscenes.tables import checked
from roadtest.sensors.frames import Get
from roadtest.sensors.readings import Reading

_TABLES = ("sample", "sample_data", "sample_annotation", "ego_pose", "calibrated_sensor", "scene")


class Sample(Mapping[str, Reading]):
    """The key frame of each channel. `record["anns"]` has the tokens of its boxes."""

    def __init__(self, store: stores.Store, get: Get, record: Record) -> None:
        self._store, self._get, self.record = store, get, record
        self.token: str = record["token"]
        self.scene: str = get("scene", record["scene_token"])["name"]

    def __getitem__(self, channel: str) -> Reading:
        if channel not in self.record["data"]:
            raise KeyError(f"Sample {self.token} has no {channel!r}, but {some_of([*self], 20)}.")
        return Reading(self._store, self._get, self.record["data"][channel])

    def __iter__(self) -> Iterator[str]:
        yield from self.record["data"]

    def __len__(self) -> int:
        return len(self.record["data"])

    def __repr__(self) -> str:
        return f"<Sample {self.token} of {self.scene}: {', '.join(self)}>"

    def of(self, modality: str) -> list[Reading]:
        """The readings of every `"camera"`, `"lidar"` or `"radar"`."""
        return [reading for reading in self.values() if reading.modality == modality]


class Sensors:
    """Samples by token or by place in sample.json. Safe to hand to forked or spawned workers."""

    def __init__(self, data: PathLike | stores.Store, version: str | None = None) -> None:
        self.store = data if isinstance(data, stores.Store) else stores.open(data, version)
        self._database = Database(self.store, _TABLES, ANNOTATION_NEEDS)

    def __len__(self) -> int:
        return len(self._database.tables["sample"])

    def __getitem__(self, sample: str | int) -> Sample:
        samples = self._database.tables["sample"]
        if isinstance(sample, str):
            row = samples.find(sample)[0]
        elif -len(samples) <= sample < len(samples):
            row = sample % len(samples)
        else:
            raise IndexError(f"There is no sample {sample}: the dataset has {len(samples):,}.")
        record = checked(self.store.path("sample"), samples.read(row))
        return Sample(self.store, self._database.linked, record)

    def __repr__(self) -> str:
        return f"<Sensors: {len(self):,} samples of {self.store.folder}>"

    def reading(self, token: str) -> Reading:
        """Any record of sample_data.json, also a sweep between key frames."""
        self._database.tables["sample_data"].find(token)
        return Reading(self.store, self._database.linked, token)

    def can_bus(self, scene: str, message: str = "pose") -> dict[str, Array]:
        """A column for each field of a scene's messages. The route is one column, `route`."""
        return read_can_columns(self.store.root / "can_bus", scene, message)
