"""The `NuScenes` class."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Union

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import some_of
from roadtest.base.files import user_path
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.explorer import NuScenesExplorer
from roadtest.compat.nuscenes.utils.color_map import get_colormap
from roadtest.compat.nuscenes.utils.data_classes import (
    Box,
    LidarPointCloud,
    RadarPointCloud,
    annotated_box,
    quaternion_of,
)
from roadtest.compat.nuscenes.utils.geometry_utils import (
    BoxVisibility,
    box_in_image,
    transform_matrix,
    view_points,
    visible,
)
from roadtest.compat.nuscenes.utils.map_mask import MapMask
from roadtest.compat.tables import LazyTable, ListTable
from roadtest.formats.nuscenes.database import Database
from roadtest.formats.nuscenes.records import Record
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.cuboids import corners_of
from roadtest.geometry.rigid import product
from roadtest.geometry.rotations import normalised
from roadtest.sensors.frames import between_samples, global_from_ego, global_from_sensor

# Code imports the helpers from here too, since the devkit's module happens to have them.
__all__ = [
    "Box",
    "BoxVisibility",
    "LidarPointCloud",
    "MapMask",
    "NuScenes",
    "NuScenesExplorer",
    "RadarPointCloud",
    "box_in_image",
    "get_colormap",
    "transform_matrix",
    "view_points",
]

_SMALL = ("category", "attribute", "visibility", "sensor", "log", "scene", "map")
_TABLES = (
    *("category", "attribute", "visibility", "instance", "sensor", "calibrated_sensor"),
    *("ego_pose", "log", "scene", "sample", "sample_data", "sample_annotation", "map"),
)


class _Tables(dict[str, Union[ListTable, LazyTable]]):
    def __missing__(self, name: str) -> NoReturn:
        raise UsageError(f"There is no table {name!r}. There are {some_of([*self], 20)}.")


class NuScenes:
    """One version of a dataset. `store` is the same data as columns, without any writes."""

    category: ListTable
    attribute: ListTable
    visibility: ListTable
    sensor: ListTable
    log: ListTable
    scene: ListTable
    map: ListTable
    instance: LazyTable
    calibrated_sensor: LazyTable
    ego_pose: LazyTable
    sample: LazyTable
    sample_data: LazyTable
    sample_annotation: LazyTable

    def __init__(
        self,
        version: str = "v1.0-mini",
        dataroot: str | os.PathLike[str] = "/data/sets/nuscenes",
        verbose: bool = True,
        map_resolution: float = 0.1,
        colormap: dict[str, tuple[int, int, int]] | None = None,
    ) -> None:
        started = time.perf_counter()
        self.version, self.dataroot, self.verbose = version, dataroot, verbose
        self.store = Store(user_path(self.table_root))
        self._check_opening()
        labels = [name for name in ("lidarseg", "panoptic") if self.store.path(name).exists()]
        self.table_names = [*_TABLES, *labels]
        database = Database(self.store, self.table_names, {"map": ["filename", "log_tokens"]})
        self._tables = _Tables(
            (name, ListTable(name, records) if name in _SMALL else LazyTable(database, name))
            for name, records in database.tables.items()
        )
        for name, table in self._tables.items():
            setattr(self, name, table)
        self._link_maps(map_resolution)
        self.colormap = get_colormap() if colormap is None else colormap
        if labels:
            self.load_lidarseg_cat_name_mapping()
            names = (name for _, name in sorted(self.lidarseg_idx2name_mapping.items()))
            self.colormap = {name: self.colormap[name] for name in names}
        if verbose:
            counts = "".join(f"{len(table)} {name},\n" for name, table in self._tables.items())
            print(f"{counts}roadtest opened {version} in {time.perf_counter() - started:.3f} s.")

    def __setattr__(self, name: str, value: Any) -> None:
        """A list that takes a table's place is what `get` searches from then on."""
        if name in vars(self).get("_tables", ()):
            if not isinstance(value, (ListTable, LazyTable)):
                value = ListTable(name, value)
            self._tables[name] = value
        super().__setattr__(name, value)

    @cached_property
    def explorer(self) -> NuScenesExplorer:
        """Made late: it refers back here, which keeps files open until Python collects cycles."""
        return NuScenesExplorer(self)

    @property
    def table_root(self) -> str:
        return os.path.join(self.dataroot, self.version)  # noqa: PTH118 - keeps a leading "./".

    def load_lidarseg_cat_name_mapping(self) -> None:
        if not all("index" in category for category in self.category):
            raise UsageError(
                f"{self.store.path('category')}: categories lack an index. "
                "Use the file of that name from the lidarseg or panoptic archive."
            )
        self.lidarseg_idx2name_mapping = {each["index"]: each["name"] for each in self.category}
        self.lidarseg_name2idx_mapping = {each["name"]: each["index"] for each in self.category}

    def get(self, table_name: str, token: str) -> Record:
        """The very dict that the table has: what is written to it stays."""
        return self._tables[table_name].record_of(token)

    def getind(self, table_name: str, token: str) -> int:
        return self._tables[table_name].row_of(token)

    def field2token(self, table_name: str, field: str, query: Any) -> list[str]:
        return self._tables[table_name].tokens_where(field, query)

    def get_sample_data_path(self, sample_data_token: str) -> str:
        filename: str = self.get("sample_data", sample_data_token)["filename"]
        return os.path.join(self.dataroot, filename)  # noqa: PTH118

    def get_sample_data(
        self,
        sample_data_token: str,
        box_vis_level: BoxVisibility = BoxVisibility.ANY,
        selected_anntokens: Iterable[str] | None = None,
        use_flat_vehicle_coordinates: bool = False,
    ) -> tuple[str, list[Box], F64 | None]:
        """The file, the boxes in the sensor's frame, and a camera's intrinsic matrix."""
        data = self.get("sample_data", sample_data_token)
        calibration = self.get("calibrated_sensor", data["calibrated_sensor_token"])
        is_camera = self.get("sensor", calibration["sensor_token"])["modality"] == "camera"
        intrinsic = np.array(calibration["camera_intrinsic"]) if is_camera else None
        path = self.get_sample_data_path(sample_data_token)
        if use_flat_vehicle_coordinates:
            move = global_from_ego(self.get, data).level().inverse()
        else:
            move = global_from_sensor(self.get, data).inverse()

        def placed(rows: list[list[float]]) -> Iterator[tuple[int, F64, F64, F64]]:
            """Of boxes given as centre, size and rotation, those in view: all moved at once."""
            table = np.fromiter(itertools.chain.from_iterable(rows), float).reshape(len(rows), 10)
            center_m, rotation = move.apply(table[:, :3]), product(move.rotation_wxyz, table[:, 6:])
            kept = np.arange(len(rows))
            if intrinsic is not None:
                rotation, size_px = normalised(rotation), (data["width"], data["height"])
                corners_m = corners_of(center_m, table.take((4, 3, 5), axis=1), rotation)
                kept = kept[visible(corners_m, intrinsic, size_px, box_vis_level)]
            return zip(kept.tolist(), center_m[kept], table[kept, 3:6], rotation[kept])

        makers = (getattr(method, "__func__", None) for method in (self.get_box, self.get_boxes))
        if selected_anntokens is None and data["is_key_frame"] and tuple(makers) == _OWN_MAKERS:
            # Nobody could tell that boxes out of view, most of them, are never made.
            tokens = self.get("sample", data["sample_token"])["anns"]
            records = [self.get("sample_annotation", token) for token in tokens]
            rows = [[*each["translation"], *each["size"], *each["rotation"]] for each in records]
            return path, [annotated_box(records[at], *box) for at, *box in placed(rows)], intrinsic

        if selected_anntokens is None:
            boxes = self.get_boxes(sample_data_token)
        else:
            boxes = [self.get_box(token) for token in selected_anntokens]
        seen = []
        for at, center_m, _, rotation in placed(
            [[*b.center, *b.wlh, *b.orientation.q] for b in boxes]
        ):
            box = boxes[at]
            box.center, box.orientation = center_m, quaternion_of(rotation)
            box.velocity = move.turn(np.asarray(box.velocity))
            seen.append(box)
        return path, seen, intrinsic

    def get_box(self, sample_annotation_token: str) -> Box:
        """In the global frame."""
        record = self.get("sample_annotation", sample_annotation_token)
        center_m, wlh_m = np.array(record["translation"], float), np.array(record["size"], float)
        return annotated_box(record, center_m, wlh_m, np.array([*record["rotation"]], float))

    def get_boxes(self, sample_data_token: str) -> list[Box]:
        """In the global frame. Between key frames they are interpolated."""
        data = self.get("sample_data", sample_data_token)
        boxes = [self.get_box(token) for token in self.get("sample", data["sample_token"])["anns"]]
        for place, center_m, rotation in zip(*between_samples(self.get, data)):
            boxes[place].center, boxes[place].orientation = center_m, quaternion_of(rotation)
        return boxes

    def box_velocity(self, sample_annotation_token: str, max_time_diff: float = 1.5) -> F64:
        """(3,) from the box's neighbours in its track; NaN without any, or if long apart."""
        get = self.get
        own = get("sample_annotation", sample_annotation_token)
        before = get("sample_annotation", own["prev"]) if own["prev"] else own
        after = get("sample_annotation", own["next"]) if own["next"] else own
        steps = bool(own["prev"]) + bool(own["next"])
        # Each stamp is scaled before subtracting, as in the devkit: that shows in the 7th digit.
        elapsed_s: float = 1e-6 * get("sample", after["sample_token"])["timestamp"]
        elapsed_s -= 1e-6 * get("sample", before["sample_token"])["timestamp"]
        if not steps or elapsed_s > max_time_diff * steps:
            return np.full(3, np.nan)
        velocity_mps: F64 = np.subtract(after["translation"], before["translation"]) / elapsed_s
        return velocity_mps

    def list_categories(self) -> None:
        self.explorer.list_categories()

    def list_attributes(self) -> None:
        self.explorer.list_attributes()

    def list_scenes(self) -> None:
        self.explorer.list_scenes()

    def list_sample(self, sample_token: str) -> None:
        self.explorer.list_sample(sample_token)

    def render_pointcloud_in_image(self, sample_token: str, *args: Any, **options: Any) -> None:
        self.explorer.render_pointcloud_in_image(sample_token, *args, **options)

    def render_sample(self, sample_token: str, *args: Any, **options: Any) -> None:
        self.explorer.render_sample(sample_token, *args, **options)

    def render_sample_data(self, sample_data_token: str, *args: Any, **options: Any) -> None:
        self.explorer.render_sample_data(sample_data_token, *args, **options)

    def render_annotation(self, sample_annotation_token: str, *args: Any, **options: Any) -> None:
        self.explorer.render_annotation(sample_annotation_token, *args, **options)

    def render_instance(self, instance_token: str, *args: Any, **options: Any) -> None:
        self.explorer.render_instance(instance_token, *args, **options)

    def _check_opening(self) -> None:
        if not os.path.isdir(self.store.folder):  # noqa: PTH112 - False where it may not be read.
            found = sorted(path.parent.name for path in self.store.root.glob("*/scene.json"))
            advice = (
                f"It has {some_of(found, 10)}" if found else "Unpack the metadata archive there"
            )
            raise UsageError(f"{self.dataroot} has no version {self.version!r}. {advice}.")
        for hook in ("__load_table__", "__make_reverse_index__"):
            if hasattr(self, hook):
                raise NotImplementedError(
                    f"{type(self).__name__} overrides {hook}, which roadtest's drop-in for "
                    "nuscenes-devkit never calls. Change the records after __init__ instead."
                )

    def _link_maps(self, resolution_m: float) -> None:
        map_of_log = {}
        for record in self.map:
            record["mask"] = MapMask(str(Path(self.dataroot, record["filename"])), resolution_m)
            map_of_log.update(dict.fromkeys(record.get("log_tokens", ()), record["token"]))
        for log in self.log:
            log["map_token"] = map_of_log.get(log["token"], "")


_OWN_MAKERS = (NuScenes.get_box, NuScenes.get_boxes)  # Unless a caller overrides or patches them.
