"""The one error that users are meant to see, and the phrases that its messages share."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable, Sequence
from typing import get_args


class InputError(ValueError):
    """Something in a user's file or arguments that the user can put right."""


def check_choice(name: str, value: str, choices: object) -> None:
    """`choices` is a `Literal`."""
    if value not in get_args(choices):
        raise InputError(f"{name} is {value!r}. Give one of {', '.join(get_args(choices))}.")


def whole_number(name: str, value: object, least: int) -> int:
    """An argument as a plain `int`, which JSON takes."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
    return int(value)


def counted(count: int, noun: str) -> str:
    """`1 box`, `1,200 boxes`."""
    suffix = "" if count == 1 else "es" if noun.endswith(("x", "s")) else "s"
    return f"{count:,} {noun}{suffix}"


def some_of(names: Sequence[object], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(shortened(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def shortened(text: str, most: int = 100) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def first_line(error: BaseException) -> str:
    """Of a library's error, to quote."""
    return shortened(str(error).strip().partition("\n")[0].rstrip("."), 200)


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that was most likely meant, if any is close."""
    by_lower = {choice.lower(): choice for choice in valid}
    close = difflib.get_close_matches(shortened(name).strip().lower(), by_lower, n=1)
    return by_lower[close[0]] if close else None


def did_you_mean(choice: str | None) -> str:
    return f"Did you mean {choice!r}? " if choice else ""
