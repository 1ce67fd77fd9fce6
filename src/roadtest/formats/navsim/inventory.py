"""What a metric cache holds."""

from __future__ import annotations

from dataclasses import dataclass

from roadtest.formats.navsim.scenes import Scenes, is_second_stage


@dataclass(frozen=True)
class ScenesInventory:
    format: str
    folder: str
    logs: int
    first_stage_scenes: int
    second_stage_scenes: int
    supports: str


def describe_scenes(scenes: Scenes) -> ScenesInventory:
    second = sum(map(is_second_stage, scenes))
    counts = len(set(map(scenes.log_of, scenes))), len(scenes) - second, second
    if scenes.raw:
        supports = "With nuPlan's maps they give PDMS and EPDMS, and planners can drive in them."
        return ScenesInventory("NAVSIM's raw logs", str(scenes.folder), *counts, supports)
    first = scenes.load(next(iter(scenes)))
    kind = "training" if first.scenario.reference is None else "metric"
    if first.version == 1:
        supports = "It gives PDMS, with replayed traffic. EPDMS needs a cache of NAVSIM 2."
    elif first.scenario.seen_now is None:
        supports = (
            "It gives EPDMS with replayed traffic. It lacks the objects for reactive traffic."
        )
    else:
        supports = (
            "It gives EPDMS. Reactive traffic also needs nuPlan's maps, and two stages a split."
        )
    name = f"NAVSIM {first.version} {kind} cache, by its first scene"
    return ScenesInventory(name, str(scenes.folder), *counts, supports)
