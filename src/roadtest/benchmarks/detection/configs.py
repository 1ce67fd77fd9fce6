"""Protocols as the devkit's JSON configurations."""

from __future__ import annotations

import functools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import msgspec

from roadtest.base.errors import InputError, did_you_mean, nearest, shortened, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.model.taxonomy import check_keys, read_config

P = TypeVar("P")
Translate = Callable[[dict[str, Any]], dict[str, Any]]


def load_config(
    source: P | PathLike,
    kind: type[P],
    name: str,
    keys: Sequence[str],
    foreign: str,
    translate: Translate = dict,
    other_names: Sequence[str] = (),
) -> P:
    """`keys` are the devkit's, and `foreign` is one that only another task's files have."""
    if isinstance(source, kind):
        return source
    if source == name:
        return kind()
    if not isinstance(source, (str, os.PathLike)) or not os.path.exists(user_path(source)):  # noqa: PTH110
        raise InputError(
            f"There is no protocol or file called {shortened(str(source))!r}. "
            f"Give {', '.join([name, *other_names])} or a JSON configuration."
        )
    convert = functools.partial(
        from_config, kind=kind, keys=keys, foreign=foreign, translate=translate
    )
    return read_config(source, convert, "Write it like the devkit's config.")


def config_of(protocol: object, default: object, keys: Sequence[str]) -> dict[str, Any]:
    """What `load_config` reads: the devkit's keys, and any other that is not at its default."""
    names = [each.name for each in fields(protocol)]  # type: ignore[arg-type]
    changed = [key for key in names if getattr(protocol, key) != getattr(default, key)]
    config = {key: getattr(protocol, key) for key in (*keys, *changed)}
    plain: dict[str, Any] = json.loads(json.dumps(config, default=float))
    return plain


def with_infinities(config: Any) -> Any:
    """A copy of a stored config. Strict JSON has null for a limit that is infinite."""
    if isinstance(config, dict):
        return {key: with_infinities(value) for key, value in config.items()}
    if isinstance(config, (list, tuple)):
        return [with_infinities(value) for value in config]
    return math.inf if config is None else config


def check_classes(chosen: Sequence[str], classes: Sequence[str]) -> None:
    for name in chosen:
        if name not in classes:
            raise InputError(
                f"There is no class {name!r}. {did_you_mean(nearest(name, classes))}"
                f"The classes: {some_of(classes, 30)}."
            )


def check_settings(protocol: object, rules: Mapping[str, tuple[bool, str]]) -> None:
    """Each setting's name, whether it is valid, and what would be."""
    for name, (holds, wanted) in rules.items():
        if not holds:
            raise InputError(
                f"{name} is {shortened(repr(getattr(protocol, name)))}. Give {wanted}."
            )


def from_config(
    config: Any, kind: type[P], keys: Sequence[str], foreign: str, translate: Translate = dict
) -> P:
    if not isinstance(config, dict) or "class_range" not in config:
        raise InputError("there is no class_range. Give a range in metres for each class.")
    if foreign in config:
        raise InputError(f"it has {foreign}, so it is for another task. Give this task's.")
    check_keys(config, [each.name for each in fields(kind)])  # type: ignore[arg-type]
    config = translate(config)
    try:
        checked = msgspec.convert(config, kind)
    except msgspec.ValidationError as error:  # It wraps the protocol's own, which has a remedy.
        raise error.__cause__ if isinstance(error.__cause__, InputError) else error from None
    # Numbers stay as they were written, since the devkit prints 1 and 1.0 differently.
    return replace(checked, **{key: config[key] for key in keys if key in config})  # type: ignore[type-var]
