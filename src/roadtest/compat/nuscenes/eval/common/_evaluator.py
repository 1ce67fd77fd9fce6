"""What the two evaluators and their command lines share."""

from __future__ import annotations

import argparse
import contextlib
import copy
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from roadtest.base.errors import InputError
from roadtest.base.files import PathLike, replacing, user_path, writing
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common.loaders import print_filter_counts
from roadtest.compat.nuscenes.utils import splits
from roadtest.formats.nuscenes.official_splits import VERSION_OF, official_scenes

_STEPS = re.compile(
    "load_(gt|prediction).*|add_center_dist|filter_eval_boxes|accumulate|category_to_.*"
    "|create_tracks|interpolate_.*"
)


def refuse_patches(task: str) -> None:
    """The evaluators score columns, so a step that was replaced would silently not be taken."""
    root = __name__.removesuffix("common._evaluator")
    for module_name, module in list(sys.modules.items()):
        for name, step in (
            vars(module).items() if module_name.startswith((root + "common", root + task)) else ()
        ):
            if _STEPS.fullmatch(name) and not getattr(step, "__globals__", {}).get(
                "__name__", ""
            ).startswith(root):
                raise UsageError(
                    f"{module_name.removeprefix('roadtest.compat.')}.{name} was replaced, but the "
                    "drop-in's evaluator would not call it. Subclass the evaluator, with an "
                    "__init__ and an evaluate that do."
                )


def make_folder(parent: PathLike | None, name: str) -> str:
    if parent is None:
        raise UsageError("output_dir is None. Give a folder for the metrics and plots.")
    folder = Path(parent, name)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return os.path.join(parent, name)  # noqa: PTH118 - `Path` would respell the parent.


def native_split(nusc: Any, name: str, sample_tokens: list[str]) -> str | list[str]:
    """An official split goes by its name, under which the result file's order decides ties."""
    official = name in VERSION_OF and splits.get_scenes_of_split(name, nusc) == official_scenes(
        name
    )
    return name if official else sample_tokens


def touched(evaluator: object, base: type, *names: str) -> bool:
    """Whether any of these lazy attributes of `base` was read, assigned or overridden."""
    return any(
        name in vars(evaluator) or getattr(type(evaluator), name) is not getattr(base, name)
        for name in names
    )


@contextlib.contextmanager
def as_usage_errors(native: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        options = f" (roadtest.{native} has these options.)" if "in Python" in str(error) else ""
        raise UsageError(f"{error}{options}") from None


def print_loading(
    evaluator: Any, version: str, coverage: Mapping[str, Any], titles: tuple[str, str]
) -> None:
    """What the loaders print, from a native run's counts."""
    samples = coverage["samples"]
    print(f"Loaded results from {evaluator.result_path}. Found detections for {samples} samples.")
    if evaluator.eval_set in VERSION_OF:
        print(
            f"Loading annotations for {evaluator.eval_set} split from nuScenes version: {version}"
        )
    print(f"Loaded ground truth annotations for {samples} samples.")
    for title, counts in zip(titles, (coverage["predicted"], coverage["truth"])):
        print(f"Filtering {title}")
        steps = ("class_not_scored", "out_of_range", "no_points", "in_bike_rack")
        gone = itertools.accumulate(counts[step] for step in steps)
        print_filter_counts([counts["boxes"] - count for count in gone])


def write_metrics(evaluator: Any, metrics: Any, curves: Any) -> dict[str, Any]:
    """Write the two official files and return the summary."""
    if evaluator.verbose:
        print(f"Saving metrics to: {evaluator.output_dir}")
    summary = {**metrics.serialize(), "meta": copy.copy(evaluator.meta)}
    for name, content in (("summary", summary), ("details", curves.serialize())):
        path = Path(evaluator.output_dir, f"metrics_{name}.json")
        with writing(path), replacing(path) as partial:
            partial.write_text(json.dumps(content, indent=2))
    return summary


def argument_parser(task: str) -> argparse.ArgumentParser:
    """The devkit's options that both tasks have, with its defaults."""
    parser = argparse.ArgumentParser(
        description=f"Score a nuScenes {task} result file.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    option = parser.add_argument
    option("result_path", type=user_path, help="the result file")
    option("--output_dir", type=user_path, default="~/nuscenes-metrics", help="where to write")
    option("--eval_set", default="val", help="an official split, or one in splits.json")
    option("--dataroot", default="/data/sets/nuscenes", help="the folder that holds the version")
    option("--version", default="v1.0-trainval", help="the folder of tables")
    option("--config_path", default="", help="a JSON file in place of the official settings")
    option("--render_curves", type=int, default=1, help="0 to draw no curves")
    option("--verbose", type=int, default=1, help="0 to print less")
    return parser


@contextlib.contextmanager
def exiting_on_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
