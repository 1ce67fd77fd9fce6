"""NAVSIM's `train_test_split/<name>.yaml`, with its scene filter inline or in `scene_filter/`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from roadtest.base.errors import InputError, shortened
from roadtest.base.files import read_small_text

_MOST_DEPTH = 20
_NULLS = ("", "~", "null", "Null", "NULL")
_FILTER_KEYS = ("tokens", "log_names", "max_scenes")
_SECOND_STAGE_KEYS = ("reactive_synthetic_initial_tokens", "synthetic_scene_tokens")


@dataclass(frozen=True)
class Group:
    """Two first-stage scenes half a second apart, and the pairs that follow on from them."""

    now: str
    previous: str
    pairs: tuple[tuple[str, str], ...]

    @property
    def tokens(self) -> list[str]:
        return [self.now, self.previous, *(token for pair in self.pairs for token in pair)]


@dataclass(frozen=True)
class Windows:
    """Which frames of a log are scenes. By default, all that can be scored."""

    history: int = 4
    future: int = 8
    interval: int = 1
    need_route: bool = True


@dataclass(frozen=True)
class Split:
    """None places no limit."""

    path: Path
    tokens: tuple[str, ...] | None
    logs: tuple[str, ...] | None
    groups: tuple[Group, ...]
    second_stage: tuple[str, ...]  # As the scene filter lists them, which is without their groups.
    windows: Windows
    data_split: str  # The folder of its logs.


def read_split(path: Path) -> Split:
    if not path.suffix and (os.path.isdir(path) or not os.path.exists(path)):  # noqa: PTH110, PTH112
        raise InputError(
            f"The split {path} is not a file. Give the path of a YAML in NAVSIM's "
            "navsim/planning/script/config/common/train_test_split."
        )
    content = _read_yaml(path)
    scene_filter = content.get("scene_filter")
    defaults = content.get("defaults")
    for default in defaults if isinstance(defaults, list) else []:
        if isinstance(default, dict) and isinstance(name := default.get("scene_filter"), str):
            beside = path.parent / "scene_filter" / f"{name.removesuffix('.yaml')}.yaml"
            if not os.path.exists(beside):  # noqa: PTH110
                raise InputError(
                    f"{path}: its scenes are listed in {beside}, which is not there. Give the "
                    "split where it lies in NAVSIM's train_test_split folder, or copy both files."
                )
            named = _read_yaml(beside)
            scene_filter = named | (scene_filter if isinstance(scene_filter, dict) else {})
    if scene_filter is None and any(key in content for key in _FILTER_KEYS):
        scene_filter = content
    if not isinstance(scene_filter, dict):
        raise InputError(
            f"{path}: it has no scene_filter. Give a file of NAVSIM's train_test_split folder."
        )
    if scene_filter.get("max_scenes", "") not in _NULLS:
        raise InputError(
            f"{path}: max_scenes picks scenes by the order of log files, which a metric cache "
            "does not keep. Set it to null, and list the tokens."
        )
    tokens, logs = (_names(path, key, scene_filter.get(key, "")) for key in ("tokens", "log_names"))
    second = (_names(path, key, scene_filter.get(key, "")) or () for key in _SECOND_STAGE_KEYS)
    groups = _groups(path, content.get("reactive_all_mapping", ""))
    windows, folder = _windows(path, scene_filter), str(content.get("data_split", ""))
    return Split(path, tokens, logs, groups, next(filter(None, second), ()), windows, folder)


def _windows(path: Path, scene_filter: dict[str, Any]) -> Windows:
    """With NAVSIM's defaults."""

    def number(key: str, default: int, least: int) -> int:
        value = scene_filter.get(key, "")
        if value in _NULLS:
            return default
        if not (isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value)) or int(value) < least:
            raise InputError(f"{path}: {key} is {shortened(repr(value))}. Give {least} or more.")
        return int(value)

    history, future = number("num_history_frames", 4, 1), number("num_future_frames", 10, 0)
    need_route = str(scene_filter.get("has_route")).lower() not in ("false", "no", "off")
    return Windows(history, future, number("frame_interval", history + future, 1), need_route)


def _read_yaml(path: Path) -> dict[str, Any]:
    """Every value stays text, since a token such as 1234567890123e45 is no number."""
    import yaml

    text, depth = read_small_text(path), 0
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MOST_DEPTH or isinstance(event, yaml.AliasEvent):
                raise InputError(
                    f"{path}: line {event.start_mark.line + 1} has an alias, or nests over "
                    f"{_MOST_DEPTH} deep. Write the split out plainly."
                )
        content = yaml.load(text, loader)
    except yaml.YAMLError as error:
        cause = shortened(
            " ".join(str(error).replace('in "<unicode string>", ', "at ").split()), 200
        )
        raise InputError(f"{path}: this is not YAML ({cause}). Correct it there.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: this is not a split. Give a YAML of NAVSIM's train_test_split.")
    return content


def _names(path: Path, key: str, value: Any) -> tuple[str, ...] | None:
    if value in _NULLS:
        return None
    if not (isinstance(value, list) and all(isinstance(name, str) for name in value)):
        raise InputError(
            f"{path}: {key} is {shortened(repr(value))}. Give a list of names, or null."
        )
    return tuple(dict.fromkeys(value))


def _groups(path: Path, mapping: Any) -> tuple[Group, ...]:
    groups: dict[str, Group] = {}
    seen: set[str] = set()
    for at, entry in enumerate([] if mapping in _NULLS else mapping):
        pairs = entry[2] if isinstance(entry, list) and len(entry) == 3 else None
        if not (isinstance(pairs, list) and pairs and all(map(_is_pair, [entry[:2], *pairs]))):
            raise InputError(
                f"{path}: reactive_all_mapping[{at}] is {shortened(repr(entry))}. "
                "Give [now, previous, [[now, previous], ...]], all of them tokens."
            )
        group = Group(entry[0], entry[1], tuple(map(tuple, pairs)))
        if groups.get(group.now) == group:
            continue
        for token in group.tokens:
            if token in seen:
                raise InputError(
                    f"{path}: reactive_all_mapping[{at}] repeats {token}. List it once."
                )
            seen.add(token)
        groups[group.now] = group
    return tuple(groups.values())


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(isinstance(t, str) for t in value)
