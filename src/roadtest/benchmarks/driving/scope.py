"""Which scenes a run covers, in one stage or two, and what it leaves out."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from roadtest.base.errors import InputError, counted, some_of
from roadtest.formats.navsim.scenes import Scenes, is_second_stage
from roadtest.formats.navsim.split import Group, Split
from roadtest.model.finding import Finding

Missing = Literal["error", "skip"]


@dataclass(frozen=True)
class Scope:
    tokens: list[str]
    groups: list[Group]  # Empty for one stage.
    wanted: int  # Scenes of the split, or without one of the cache.
    without_plan: list[str]
    without_cache: list[str]
    unused_plans: int
    findings: list[Finding]


def first_stage_of(scenes: Scenes, split: Split | None) -> list[str]:
    """With a split that lists tokens, also those that the cache lacks."""
    listed = scenes if split is None or split.tokens is None else split.tokens
    logs = None if split is None or split.logs is None else set(split.logs)
    return [
        token
        for token in listed
        if not is_second_stage(token)
        and (logs is None or token not in scenes or scenes.log_of(token) in logs)
    ]


def ungrouped(split: Split) -> InputError:
    outer = split.path.parent.name == "scene_filter"
    return InputError(
        f"{split.path}: it lists second-stage scenes, but has no reactive_all_mapping to say "
        "which belong together. Give "
        + ("the file of this name one folder up." if outer else "a split that has one.")
    )


def choose_scope(
    planned: Collection[str],
    scenes: Scenes,
    split: Split | None,
    missing: Missing,
    file: str | None,
) -> Scope:
    has_second = any(map(is_second_stage, planned))
    if has_second and split is None:
        raise InputError(
            f"{file or 'The submission'} has second-stage plans, and only the split says which "
            "scenes belong together. Give its YAML (--split), such as navhard_two_stage.yaml."
        )
    if has_second and split and split.second_stage and not split.groups:
        raise ungrouped(split)
    groups = list(split.groups) if split and has_second else []
    wanted = [token for group in groups for token in group.tokens] or first_stage_of(scenes, split)
    if split is None:
        wanted += [token for token in planned if token not in scenes]
    without_cache = [token for token in wanted if token not in scenes]
    without_plan = [token for token in wanted if token in scenes and token not in planned]
    gone = {*without_cache, *without_plan}
    whole = [group for group in groups if gone.isdisjoint(group.tokens)]
    tokens = (
        [t for group in whole for t in group.tokens]
        if groups
        else [t for t in wanted if t not in gone]
    )

    findings = []
    of = f"split {split.path.stem}" if split else "the cache"
    skip = "Or score the rest with --missing skip, which is then not the benchmark's number."
    if not tokens:
        raise InputError(
            f"No {'whole group' if groups else 'scene'} of {split.path if split else of} has both "
            f"a plan and a cache. {file or 'The submission'} has {some_of(list(planned))}; "
            f"{scenes.folder} has {some_of(list(scenes))}. Are they of the same split?"
        )
    if without_plan:
        amount = counted(len(without_plan), "scene")
        message = f"There is no plan for {amount} of {of}: {some_of(without_plan)}."
        if split and missing == "error":
            raise InputError(f"{file + ': ' if file else ''}{message} Plan for each. {skip}")
        fix = "The score covers only the rest. Plan for each, or name the split that you mean."
        findings.append(Finding("plans-missing", "warning", message, fix, file))
    if without_cache:
        amount = counted(len(without_cache), "scene")
        message = f"The metric cache lacks {amount}: {some_of(without_cache)}."
        if groups and missing == "error":
            raise InputError(f"{scenes.folder}: {message} Cache them. {skip}")
        fix = "As in NAVSIM, the score covers only the rest. Cache them for the benchmark's number."
        findings.append(Finding("scenes-missing", "warning", message, fix, str(scenes.folder)))
    if split and (split.groups or split.second_stage) and not groups:
        message = f"Split {split.path.stem} has two stages, but no plan is for the second."
        fix = "This is the one-stage score. Plan for the second-stage scenes too."
        findings.append(Finding("second-stage-missing", "warning", message, fix, file))
    known = set(wanted)
    unused = [token for token in planned if token not in known]
    if unused:
        message = f"Ignored: {counted(len(unused), 'plan')} outside {of} ({some_of(unused)})."
        findings.append(Finding("plans-unused", "note", message, "Check the split.", file))
    return Scope(tokens, whole, len(wanted), without_plan, without_cache, len(unused), findings)
