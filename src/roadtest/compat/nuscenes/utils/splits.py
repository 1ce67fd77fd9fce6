"""The scenes of each split."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from roadtest.base.errors import some_of
from roadtest.compat.errors import UsageError
from roadtest.formats.nuscenes.official_splits import VERSION_OF, official_scenes
from roadtest.formats.nuscenes.splits import is_list_of_names, own_splits

train = official_scenes("train")
val = official_scenes("val")
test = official_scenes("test")
mini_train = official_scenes("mini_train")
mini_val = official_scenes("mini_val")
train_detect = official_scenes("train_detect")
train_track = official_scenes("train_track")


def create_splits_scenes(verbose: bool = False) -> dict[str, list[str]]:
    names = ("train", "val", "test", "mini_train", "mini_val", "train_detect", "train_track")
    splits = {name: globals()[name] for name in names}  # Callers may have assigned their own.
    if verbose:
        for name, scenes in splits.items():
            print(f"{name}: {len(scenes)}\n{scenes}")
    return splits


def create_splits_logs(split: str, nusc: Any) -> list[str]:
    if split not in VERSION_OF or not nusc.version.endswith(VERSION_OF[split]):
        fitting = [name for name, ending in VERSION_OF.items() if nusc.version.endswith(ending)]
        raise UsageError(f"{nusc.version} has no split {split!r}. Its splits: {fitting}.")
    log_of = {scene["name"]: scene["log_token"] for scene in nusc.scene}
    logs = (nusc.get("log", log_of[name]) for name in create_splits_scenes()[split])
    return sorted({log["logfile"] for log in logs})


def is_predefined_split(split_name: str) -> bool:
    return split_name in create_splits_scenes()


def get_scenes_of_split(split_name: str, nusc: Any, verbose: bool = False) -> list[str]:
    if is_predefined_split(split_name):
        return create_splits_scenes(verbose)[split_name]
    return get_scenes_of_custom_split(split_name, nusc)


def get_scenes_of_custom_split(split_name: str, nusc: Any) -> list[str]:
    path = Path(_get_custom_splits_file_path(nusc))
    splits = own_splits(path)
    if not is_list_of_names(splits.get(split_name)):
        raise UsageError(
            f"{path} has no list of scene names under {split_name!r}. "
            f"Add one, or choose from: {some_of([*splits, *VERSION_OF], 20)}."
        )
    return list(splits[split_name])


def _get_custom_splits_file_path(nusc: Any) -> str:
    return str(Path(nusc.dataroot, nusc.version, "splits.json"))
