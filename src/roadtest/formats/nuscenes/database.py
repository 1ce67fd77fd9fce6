"""Records by token, with the reverse indexes and shortcuts that the devkit adds to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.cache import digest
from roadtest.base.errors import InputError, shortened
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.records import RECORD_NEEDS, Completion, Record, Records
from roadtest.formats.nuscenes.store import Needs, Store
from roadtest.formats.nuscenes.tables import checked

_LINK_NEEDS = {
    "category": ["name"],
    "instance": ["category_token"],
    "sample_annotation": ["token", "sample_token", "instance_token"],
    "sensor": ["channel", "modality"],
    "calibrated_sensor": ["sensor_token"],
    "sample_data": ["token", "sample_token", "calibrated_sensor_token", "is_key_frame"],
}
_CATEGORY_SOURCES = ("sample_annotation", "instance", "category")
_SENSOR_SOURCES = ("sample_data", "calibrated_sensor", "sensor")


class Database:
    """Opens its tables at once, so that workers forked later find every index built."""

    def __init__(self, store: Store, tables: Iterable[str], *also: Needs) -> None:
        """`also` are columns to cache in the same pass over the files."""
        self.store, names = store, list(tables)
        needs: list[Needs] = [dict.fromkeys(names, RECORD_NEEDS), _LINK_NEEDS, *also]

        def prepare() -> Array:
            store.prepare(*needs)
            return np.ones(1)

        # Only once: it maps every column, and each map holds one of the process's open files.
        store.derived(f"prepared.{digest(needs)}", names, prepare)
        completions = {
            "sample_annotation": (_add_category(store), _CATEGORY_SOURCES),
            "sample_data": (_add_sensor(store), _SENSOR_SOURCES),
            "sample": (_add_members(store), (*_SENSOR_SOURCES, "sample_annotation")),
        }
        self.tables = {
            name: Records(store, name, *completions.get(name, (None, ()))) for name in names
        }

    def __reduce__(self) -> tuple[type, tuple[Store, list[str]]]:
        return Database, (self.store, list(self.tables))

    def annotations_by_instance(self, sample: str) -> dict[str, str]:
        """The tokens of a sample's annotations as filed, without parsing those."""
        tokens, instances = self._instances_in(self.tables["sample"].find(sample)[0])
        return dict(zip(map(bytes.decode, instances), map(bytes.decode, tokens)))

    @functools.cached_property
    def _instances_in(self) -> Callable[[int], list[list[Any]]]:
        store, every = self.store, np.arange(self.store.count("sample_annotation"))
        return _members(
            store,
            ("sample_annotation", "instance"),
            lambda: every,
            annotation=lambda: store.column("sample_annotation", "token"),
            instance=lambda: store.column("instance", "token")[
                linked(store, "sample_annotation", "instance_token", every)
            ],
        )

    def linked(self, table: str, token: str) -> Record:
        """The record that another links to, with its fields checked."""
        path = self.store.path(table)
        try:
            return checked(path, self.tables[table].find(token or "")[1])
        except KeyError:
            raise InputError(
                f"{path} has no record {shortened(repr(token))}, to which another links. Restore "
                "it. `roadtest audit` lists all such links."
            ) from None


def _two_links(store: Store, tables: tuple[str, str, str]) -> Array:
    """For each record of the first table, its row in the third."""

    def follow() -> Array:
        rows = np.arange(store.count(tables[0]))
        for table, target in zip(tables, tables[1:]):
            rows = linked(store, table, f"{target}_token", rows)
        return rows.astype(np.min_scalar_type(store.count(tables[2])))

    return store.derived(f"{tables[0]}.{tables[2]}", tables, follow)


def _add_category(store: Store) -> Completion:
    category, names = _two_links(store, _CATEGORY_SOURCES).data, store.texts("category", "name")

    def complete(record: Record, row: int) -> None:
        record["category_name"] = names[category[row]]

    return complete


def _add_sensor(store: Store) -> Completion:
    sensor = _two_links(store, _SENSOR_SOURCES).data
    modalities, channels = store.texts("sensor", "modality"), store.texts("sensor", "channel")

    def complete(record: Record, row: int) -> None:
        record["sensor_modality"] = modalities[sensor[row]]
        record["channel"] = channels[sensor[row]]

    return complete


def _add_members(store: Store) -> Completion:
    channels = store.texts("sensor", "channel")
    key_frames = _members(
        store,
        _SENSOR_SOURCES,
        lambda: np.flatnonzero(store.column("sample_data", "is_key_frame")),
        token=lambda: store.column("sample_data", "token"),
        sensor=lambda: _two_links(store, _SENSOR_SOURCES),
    )
    annotations = _members(
        store,
        ("sample_annotation",),
        lambda: np.arange(store.count("sample_annotation")),
        token=lambda: store.column("sample_annotation", "token"),
    )

    def complete(record: Record, row: int) -> None:
        tokens, sensors = key_frames(row)
        record["data"] = {channels[at]: token.decode() for at, token in zip(sensors, tokens)}
        record["anns"] = list(map(bytes.decode, annotations(row)[0]))

    return complete


def _members(
    store: Store,
    tables: tuple[str, ...],
    chosen: Callable[[], Array],
    **columns: Callable[[], Array],
) -> Callable[[int], list[list[Any]]]:
    """A function from a sample's row to these columns of its `chosen` records in `tables[0]`."""

    @functools.cache
    def grouped() -> tuple[Array, Array]:
        rows = chosen()
        sample = linked(store, tables[0], "sample_token", rows)
        order = np.argsort(sample, kind="stable")
        return rows[order], np.searchsorted(sample[order], np.arange(store.count("sample") + 1))

    def cached(name: str, build: Callable[[], Array]) -> Array:
        return store.derived(f"sample.{'.'.join(tables)}.{name}", ["sample", *tables], build)

    def in_order(name: str) -> Array:
        return cached(name, lambda: columns[name]()[grouped()[0]])

    start, values = cached("start", lambda: grouped()[1]).data, list(map(in_order, columns))
    grouped.cache_clear()
    return lambda row: [column[start[row] : start[row + 1]].tolist() for column in values]
