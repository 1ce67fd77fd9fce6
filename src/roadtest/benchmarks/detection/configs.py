"""Protocols as the devkit's JSON configurations."""

from __future__ import annotations

import json
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import msgspec

from roadtest.base.errors import InputError, did_you_mean, nearest, shortened
from roadtest.base.files import PathLike, read_small_text, user_path

P = TypeVar("P")


def load_config(
    source: P | PathLike, kind: type[P], name: str, keys: Sequence[str], foreign: str
) -> P:
    """`keys` are the devkit's, and `foreign` is one that only another task's files have."""
    if isinstance(source, kind):
        return source
    if source == name:
        return kind()
    if not isinstance(source, (str, os.PathLike)) or not os.path.exists(user_path(source)):  # noqa: PTH110
        raise InputError(
            f"There is no protocol or file called {shortened(str(source))!r}. "
            f"Give {name} or a JSON configuration."
        )
    text = read_small_text(user_path(source), 1 << 20)
    try:
        loaded: P = _from_config(json.loads(text), kind, keys, foreign)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{source}: {error}. Write it like the devkit's config.") from None
    return loaded


def config_of(protocol: object, default: object, keys: Sequence[str]) -> dict[str, Any]:
    """What `load_config` reads: the devkit's keys, and any other that is not at its default."""
    names = [each.name for each in fields(protocol)]  # type: ignore[arg-type]
    changed = [key for key in names if getattr(protocol, key) != getattr(default, key)]
    config = {key: getattr(protocol, key) for key in (*keys, *changed)}
    plain: dict[str, Any] = json.loads(json.dumps(config, default=float))
    return plain


def check_settings(protocol: object, rules: Mapping[str, tuple[bool, str]]) -> None:
    """Each setting's name, whether it is valid, and what would be."""
    for name, (holds, wanted) in rules.items():
        if not holds:
            raise InputError(
                f"{name} is {shortened(repr(getattr(protocol, name)))}. Give {wanted}."
            )


def check_ranges(class_range: dict[str, Any]) -> None:
    for name, limit in class_range.items():
        if not (isinstance(limit, numbers.Real) and float(limit) >= 0):
            raise InputError(
                f"class_range[{shortened(repr(name))}] is {shortened(repr(limit))}. "
                "Give a number of metres, 0 or more."
            )


def _from_config(config: Any, kind: Any, keys: Sequence[str], foreign: str) -> Any:
    known = [each.name for each in fields(kind)]
    if not isinstance(config, dict) or "class_range" not in config:
        raise InputError("there is no class_range. Give a range in metres for each class.")
    if foreign in config:
        raise InputError(f"it has {foreign}, so it is for another task. Give this task's.")
    for key in config:
        meant = None if key in known else nearest(key, set(known) - set(config))
        if meant:  # The devkit ignores other keys, but this one would leave a default in force.
            raise InputError(f"there is no setting {key!r}. {did_you_mean(meant).strip()}")
    if isinstance(config["class_range"], dict):
        check_ranges(config["class_range"])  # msgspec would not name the class.
    try:
        checked = msgspec.convert(config, kind)
    except msgspec.ValidationError as error:  # It wraps the protocol's own, which has a remedy.
        raise error.__cause__ if isinstance(error.__cause__, InputError) else error from None
    # Numbers stay as they were written, since the devkit prints 1 and 1.0 differently.
    return replace(checked, **{key: config[key] for key in keys if key in config})
