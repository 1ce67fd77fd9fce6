"""One box of a result file, and what can be wrong with the way it is written."""

from __future__ import annotations

import enum
import math
from typing import Annotated, Any, Literal, Union

import msgspec

from roadtest.model.taxonomy import LT3D, NUSCENES_ATTRIBUTES

Task = Literal["detection", "tracking"]

_MOST_POINTS = 2**31 - 1
_Count = Annotated[int, msgspec.Meta(ge=-_MOST_POINTS, le=_MOST_POINTS)]


class ResultBox(msgspec.Struct, gc=False, omit_defaults=True):
    sample_token: str
    translation: tuple[float, float, float]
    size: tuple[float, float, float]  # Width, length, height.
    rotation: tuple[float, float, float, float]
    velocity: tuple[float, float]
    detection_name: str
    detection_score: float
    attribute_name: str
    num_pts: _Count = -1


_UsualClass: Any = Literal[(*LT3D.classes, "pedestrian")]
_UsualAttribute: Any = Literal[("", *NUSCENES_ATTRIBUTES)]


class UsualBox(ResultBox, gc=False):
    """Names that are known beforehand need no new strings, which saves a seventh of reading."""

    detection_name: _UsualClass
    attribute_name: _UsualAttribute


class TrackBox(msgspec.Struct, gc=False, omit_defaults=True):
    """With the same attributes, so that both are read alike."""

    sample_token: str
    translation: tuple[float, float, float]
    size: tuple[float, float, float]
    rotation: tuple[float, float, float, float]
    velocity: tuple[float, float]
    detection_name: str = msgspec.field(name="tracking_name")
    detection_score: float = msgspec.field(name="tracking_score")
    tracking_id: Union[str, int, float]  # noqa: UP007 - msgspec evaluates it.
    num_pts: _Count = -1


BOX_TYPES: dict[Task, Any] = {"detection": ResultBox, "tracking": TrackBox}


def field_in(task: Task, field: str) -> str:
    """What a field of a detection is called in that task's files."""
    return field.replace("detection", task)


class Flaw(enum.Enum):
    """Each value starts with the field's name."""

    OTHER_TASK = "detection_name replaced by the other task's"
    BAD_ID = "tracking_id unreadable"
    NO_TOKEN = "sample_token absent"
    BAD_TRANSLATION = "translation unreadable"
    BAD_SIZE = "size unreadable"
    BAD_ROTATION = "rotation unreadable"
    BAD_VELOCITY = "velocity unreadable"
    NO_VELOCITY = "velocity absent"
    NULL_VELOCITY = "velocity null"
    BAD_NAME = "detection_name unreadable"
    BAD_SCORE = "detection_score unreadable"
    NO_SCORE = "detection_score absent"
    TEXT_SCORE = "detection_score as text"
    BAD_ATTRIBUTE = "attribute_name unreadable"
    NO_ATTRIBUTE = "attribute_name absent"
    BAD_POINTS = "num_pts unreadable"

    @property
    def field(self) -> str:
        return self.value.partition(" ")[0]


UNREADABLE_NAME = "\0"  # Stands in for a class that already has a flaw to its name.
_UNKNOWN_VELOCITY = (math.nan, math.nan)


def repaired(raw: dict[str, Any], key: str, task: Task) -> tuple[Any, list[Flaw]]:
    """Convert as the devkit does. Where it would fail, put in a harmless value and a flaw."""
    flaws: list[Flaw] = []

    def instead(value: Any, flaw: Flaw) -> Any:
        flaws.append(flaw)
        return value

    def text(field: str, default: str, flaw: Flaw) -> Any:
        value = raw.get(field)
        return value if isinstance(value, str) else instead(default, flaw)

    def numbers(values: Any, count: int, flaw: Flaw) -> Any:
        try:
            if isinstance(values, list) and len(values) == count:
                return tuple([value * 1.0 for value in values])  # Refuses text, unlike `float`.
        except (TypeError, OverflowError):
            pass
        return instead((1.0,) * count, flaw)

    def converted(kind: type, value: Any, flaw: Flaw) -> Any:
        try:
            return kind(value)
        except (TypeError, ValueError, OverflowError):
            return instead(kind(1), flaw)

    velocity = raw.get("velocity")
    if "velocity" not in raw:
        velocity = instead(_UNKNOWN_VELOCITY, Flaw.NO_VELOCITY)
    elif velocity is None or (
        isinstance(velocity, list) and len(velocity) == 2 and None in velocity
    ):
        velocity = instead(_UNKNOWN_VELOCITY, Flaw.NULL_VELOCITY)
    else:
        velocity = numbers(velocity, 2, Flaw.BAD_VELOCITY)

    name_key, score_key = field_in(task, "detection_name"), field_in(task, "detection_score")
    score = raw[score_key] if score_key in raw else instead(-1, Flaw.NO_SCORE)
    score = converted(float, score, Flaw.BAD_SCORE)
    if isinstance(raw.get(score_key), str) and Flaw.BAD_SCORE not in flaws:
        flaws.append(Flaw.TEXT_SCORE)

    points = converted(int, raw.get("num_pts", -1), Flaw.BAD_POINTS)
    if task == "tracking":
        last = raw.get("tracking_id")
        last = (
            last
            if isinstance(last, (str, int, float)) and last == last
            else instead("", Flaw.BAD_ID)
        )
    else:
        flaw = Flaw.BAD_ATTRIBUTE if "attribute_name" in raw else Flaw.NO_ATTRIBUTE
        last = text("attribute_name", "", flaw)
    box = BOX_TYPES[task](
        text("sample_token", key, Flaw.NO_TOKEN),
        numbers(raw.get("translation"), 3, Flaw.BAD_TRANSLATION),
        numbers(raw.get("size"), 3, Flaw.BAD_SIZE),
        numbers(raw.get("rotation"), 4, Flaw.BAD_ROTATION),
        velocity,
        text(name_key, UNREADABLE_NAME, Flaw.BAD_NAME),
        score,
        last,
        max(-1, min(points, _MOST_POINTS)),
    )
    is_other = name_key not in raw and ("tracking_name" in raw or "detection_name" in raw)
    return box, [Flaw.OTHER_TASK] if is_other else flaws
