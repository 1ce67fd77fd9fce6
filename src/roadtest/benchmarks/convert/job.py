"""What a conversion is asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from roadtest.base.errors import InputError, check_choice

Target = Literal["scenarionet", "waymo", "gpudrive", "interaction"]
Windows = Literal["cover", "authors"]
Frame = Literal["source", "ego"]


@dataclass(frozen=True)
class Job:
    to: Target
    mine: int | None
    tag: str | None
    windows: Windows
    egos: tuple[str, ...] | None
    frame: Frame

    @property
    def mined_egos(self) -> tuple[str, ...]:
        """Ranks compare across recordings, so each must allow the same."""
        return ("vehicle",) if self.egos is None else self.egos

    def __post_init__(self) -> None:
        check_choice("to", self.to, Target)
        check_choice("windows", self.windows, Windows)
        check_choice("frame", self.frame, Frame)
        if self.tag is not None and self.mine is None:
            raise InputError("A tag chooses among mined scenarios. Say how many, with --mine N.")
        if self.mine is not None and self.windows == "authors":
            raise InputError("Scenarios are either mined or the authors' windows. Give one option.")
        if self.to == "interaction" and self.frame == "ego":
            raise InputError("INTERACTION has one map for each place. Give --frame source.")
