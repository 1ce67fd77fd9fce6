"""Which column of a user's own table holds what."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Union

from roadtest.base.errors import InputError, did_you_mean, nearest, some_of
from roadtest.base.progress import announce
from roadtest.formats.tracks.table_files import Header, key_of

# `id=car,time_ms=t` or the same as a mapping.
Columns = Union[str, Mapping[str, Union[str, float]], None]

MICROSECONDS = {"time_s": 1e6, "time_ms": 1e3, "time_us": 1.0, "time_ns": 1e-3}
RADIANS = {"heading_rad": 1.0, "heading_deg": math.pi / 180}
# Each field with the names that it is known by, the likeliest first.
_FIELDS = {
    "id": "track_id agent_id object_id vehicle_id track id",
    "x": "x x_m position_x pos_x x_center center_x",
    "y": "y y_m position_y pos_y y_center center_y",
    **{field: f"{field} timestamp{field[4:]} t{field[4:]}" for field in MICROSECONDS},
    "frame": "frame frame_id",
    "class": "class agent_type object_type type label category",
    "heading_rad": "yaw_rad psi_rad heading_rad",
    "heading_deg": "yaw_deg psi_deg heading_deg",
    "vx": "vx vx_mps velocity_x x_velocity vel_x",
    "vy": "vy vy_mps velocity_y y_velocity vel_y",
    **{size: f"{size} {size}_m" for size in ("length", "width", "height")},
    "recording": "recording recording_id scene scene_id scenario_id case_id",
}
_SETTINGS = ("hz", "ego", "map")  # These take a value, not a column's name.
_WITHOUT_UNIT = {"time": "time timestamp t", "heading": "heading yaw psi theta angle orientation"}
_UNITS = {"time": [*MICROSECONDS, "frame"], "heading": list(RADIANS)}
USUAL_NAMES = " ".join([*_FIELDS.values(), *_WITHOUT_UNIT.values()]).split()


def parse_columns(columns: Columns) -> dict[str, str]:
    if isinstance(columns, str):
        items = [item.partition("=") for item in columns.split(",") if item.strip()]
        if bare := [field for field, equals, _ in items if not equals]:
            raise InputError(f"--columns has {bare[0]!r}. Write FIELD=NAME, as in x=east.")
        columns = {field: name for field, _, name in items}
    if not isinstance(columns or {}, Mapping):
        raise InputError(f"columns is {columns!r}. Give a dict, or text such as 'x=east,y=north'.")
    given = {field.strip().lower(): str(name).strip() for field, name in (columns or {}).items()}
    fields = [*_FIELDS, *_SETTINGS]
    for field in given:
        if field in _UNITS:
            raise InputError(f"--columns: {field} needs a unit. Use {' or '.join(_UNITS[field])}.")
        if field not in fields:
            raise InputError(
                f"--columns has no field {field!r}. {did_you_mean(nearest(field, fields))}"
                f"The fields are {', '.join(fields)}."
            )
    for units in _UNITS.values():
        if len(both := [field for field in units if given.get(field)]) > 1:
            raise InputError(f"--columns has {' and '.join(both)}. Give one of them.")
    if not given.get("hz", "1").replace(".", "", 1).isdecimal():
        raise InputError(f"--columns has hz={given['hz']}. Give frames per second, as in hz=30.")
    return given


def column_names(header: Header, given: Mapping[str, str]) -> dict[str, str]:
    """By field. `FIELD=` without a name leaves that field out."""
    names = {field: name for field, name in given.items() if field in _FIELDS and name}
    taken = set(map(key_of, names.values()))
    if len(taken) < len(names):
        raise InputError("--columns names one column for two fields. Give each its own.")
    free = {key_of(name): name.strip() for name in header.names if key_of(name) not in taken}

    def first_of(usual: str) -> str | None:
        return next((free[key] for key in map(key_of, usual.split()) if key in free), None)

    settled = set(given)
    for field, usual in _FIELDS.items():
        rivals = next((units for units in _UNITS.values() if field in units), [field])
        if not settled.intersection(rivals) and (name := first_of(usual)):
            names[field] = name
            settled.add(field)
    for quantity, units in _UNITS.items():
        timed = [field for field in units if field != "frame" or given.keys() & {"frame", "hz"}]
        if not settled.intersection(timed) and (name := first_of(_WITHOUT_UNIT[quantity])):
            choices = [f"{field}={name}" for field in units if field != "frame"]
            raise InputError(
                f"{header.path}: the column {name} does not say its unit. "
                f"Give --columns {' or '.join(choices)}."
            )
    missing = [field for field in ("id", "x", "y") if field not in names]
    missing += [] if names.keys() & _UNITS["time"] else ["time_s"]
    missing += [f for f in ("vx", "vy") if f not in names and names.keys() & {"vx", "vy"}]
    if missing:
        raise InputError(
            f"{header.path}: no column is known as {some_of(missing, 6)}. Name them with --columns "
            f"{','.join(f'{field}=NAME' for field in missing)}. It has {some_of(header.names, 20)}."
        )
    if "frame" in names and "hz" not in given:
        raise InputError(f"{header.path} counts frames. Give their rate, as in --columns hz=30.")
    if "frame" not in names and "hz" in given:
        raise InputError(f"{header.path}: hz is for frames. Name them as frame=NAME, or drop hz.")
    unread = [name for key, name in free.items() if key and name not in names.values()]
    groups = (list(RADIANS), ["vx"], ["length"], ["width"])
    lacking = [fields[-1] for fields in groups if not settled.intersection(fields)]
    if unread and lacking:
        announce(
            f"{header.path}: no column is known as {some_of(lacking, 4)}, so they are estimated. "
            f"If they are among {some_of(unread, 10)}, name them with --columns."
        )
    return names
