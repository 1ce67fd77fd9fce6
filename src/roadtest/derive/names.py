"""Names from a dataset's tables that become paths."""

from __future__ import annotations

from pathlib import PureWindowsPath

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError, shortened
from roadtest.formats.nuscenes.store import Store


def file_names(store: Store, table: str, field: str, rows: Array) -> list[str]:
    """A field of these rows. Each names one entry of a folder, on any system, and no other row."""
    names, seen = store.texts(table, field, rows), set()
    for name in names:
        if name in ("", "..") or PureWindowsPath(name).name != name or "\0" in name or name in seen:
            raise InputError(
                f"{store.path(table)}: the {field} {shortened(name)!r} cannot name a file. Give "
                "each record its own, of letters, digits and dashes."
            )
        seen.add(name)
    return names
