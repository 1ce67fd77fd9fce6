"""Open-loop plans on nuScenes, as each code base saves them or as {sample token: 6 points}."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import F64, Array, as_array
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import read_head, read_small_text
from roadtest.formats import torch_pickles
from roadtest.formats.arrays import read_npz
from roadtest.formats.pickles import MISMATCHES

_STEPS, _COMMANDS, _FARTHEST_M = 6, 3, 1e7
_SHAPE = "Give 6 positions, [[x, y], ...], one for each of the next 6 keyframes."
_LAYOUTS = (
    "Give what UniAD, VAD, SparseDrive or BEV-Planner saved, or {sample token: [[x, y], ...]} with "
    "6 positions for each sample."
)
_IN_SCENE = re.compile(r"(.+)-(\d{1,9})")
_Numbers = Callable[[Any], Array]


@dataclass(frozen=True, eq=False)
class Plans:
    file: str | None
    layout: str
    points_m: F64  # (N, 6, 2) positions. In the global frame (N, 7, 2), from the present one.
    samples: tuple[str, ...] | None = None  # None if the order, or `scenes`, tells the sample.
    frame: Literal["lidar", "global"] | None = None  # Where the layout decides it.
    scenes: tuple[str, ...] = ()  # Of each plan. Within a scene they are in time order.
    truth_m: F64 | None = None  # (N, 6, 2) the true paths that UniAD saves beside its plans.
    meta: dict[str, Any] = field(default_factory=dict)


def read_plans(path: Path) -> Plans:
    """From JSON, an .npz with an array for each token, a pickle or a `torch.save` file."""
    if torch_pickles.is_pickle(path):
        with torch_pickles.saved(path) as file:
            return _Reader(str(path), file.array).recognise(file.content)
    try:
        zipped = read_head(path).startswith(b"PK")
        content = read_npz(path) if zipped else json.loads(read_small_text(path))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: this is neither a pickle nor whole JSON ({shortened(str(error))}). {_LAYOUTS}"
        ) from None
    return _Reader(str(path), _numbers).recognise(content)


def plans_of(given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> Plans:
    """From arrays or tensors. Pairs may come one by one."""
    return _Reader(None, _numbers).by_token(given.items() if isinstance(given, Mapping) else given)


def _numbers(value: Any) -> Array:
    return np.array(as_array(value), np.float64)


def _has(value: Any, key: str) -> bool:
    return isinstance(value, dict) and key in value


@dataclass(frozen=True)
class _Reader:
    file: str | None
    numbers: _Numbers

    def recognise(self, content: Any) -> Plans:
        try:
            plans = self._of_layout(content)
        except InputError:
            raise
        except MISMATCHES as error:
            lack = f" (a record lacks {error})" if isinstance(error, KeyError) else ""
            raise self._fault(f"this is no known layout{lack}. {_LAYOUTS}") from None
        meta = content.get("meta") if isinstance(content, dict) else None
        flags = meta.items() if isinstance(meta, dict) else ()
        return replace(plans, meta={str(k): v for k, v in flags if isinstance(v, bool)})

    def _of_layout(self, content: Any) -> Plans:
        if _has(content, "plan_results"):
            pairs = content["plan_results"].items()
            plans = self.by_token((token, self._commanded(token, *plan)) for token, plan in pairs)
            return replace(plans, layout="VAD", frame="lidar")
        if _has(content, "trajs"):
            return self._in_scenes(content["trajs"])
        for key in ("bbox_results", "results"):
            content = content[key] if _has(content, key) else content
        if isinstance(content, dict):
            return self.by_token((key, plan) for key, plan in content.items() if key != "meta")
        if _has(content[0], "planning_traj"):
            plans = self.by_token((each["token"], each["planning_traj"]) for each in content)
            if _has(content[0], "planning_traj_gt"):
                truth = self.by_token((each["token"], each["planning_traj_gt"]) for each in content)
                plans = replace(plans, truth_m=truth.points_m)
            return replace(plans, layout="UniAD", frame="lidar")
        if _has(content[0], "pred_ego_traj"):
            records = (each["pred_ego_traj"] for each in content)
            return self._in_scenes({r["index_w_scene"]: r["ego_trajs_in_global"] for r in records})
        if _has(content[0], "img_bbox"):
            layout, listed = "SparseDrive", [each["img_bbox"]["final_planning"] for each in content]
        else:
            records = (each["pts_bbox"] for each in content)
            layout = "VAD"
            listed = [
                self._commanded(at, record["ego_fut_preds"], record["ego_fut_cmd"])
                for at, record in enumerate(records)
            ]
        points_m = np.array([self._plan(at, plan) for at, plan in enumerate(listed)])
        return Plans(self.file, layout, points_m, frame="lidar")

    def by_token(self, pairs: Iterable[Any]) -> Plans:
        plans: dict[str, F64] = {}
        for pair in pairs:
            if not (
                isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], str)
            ):
                raise self._fault(
                    f"{shortened(repr(pair), 60)} is no token with its plan. {_SHAPE}"
                )
            token, plan = str(pair[0]), self._plan(pair[0], pair[1])
            # A distributed sampler repeats some frames.
            if plans.setdefault(token, plan) is not plan and (plans[token] != plan).any():
                raise self._fault(f"{shortened(token)!r} has two plans that differ. Keep one.")
        if not plans:
            raise self._fault(f"there are no plans. {_LAYOUTS}")
        return Plans(self.file, "by token", np.array(list(plans.values())), tuple(plans))

    def _commanded(self, record: object, steps: Any, command: Any) -> F64:
        """VAD saves steps for each command, and which command was given."""
        steps_m, chosen = self.numbers(steps), np.flatnonzero(self.numbers(command))
        if steps_m.shape != (_COMMANDS, _STEPS, 2) or len(chosen) != 1 or chosen[0] >= _COMMANDS:
            raise self._fault(
                f"{shortened(repr(record))} has steps of shape {steps_m.shape} and {len(chosen)} "
                "commands. Give (3, 6, 2) steps and a one-hot command, as VAD saves them."
            )
        positions_m: F64 = steps_m[chosen[0]].cumsum(axis=0, dtype=np.float32).astype(float)
        return positions_m

    def _in_scenes(self, trajs: dict[str, Any]) -> Plans:
        """BEV-Planner's keys are a scene's name and the frame's place in the whole split."""
        places = {key: _IN_SCENE.fullmatch(key) for key in trajs}
        if not trajs or None in places.values():
            raise self._fault("trajs needs keys such as 'scene-0003-0', as BEV-Planner saves them.")
        order = sorted((at[1], int(at[2]), key) for key, at in places.items() if at)
        points_m = np.array([self._plan(key, trajs[key], _STEPS + 1) for *_, key in order])
        scenes = tuple(scene for scene, *_ in order)
        return Plans(self.file, "BEV-Planner", points_m, frame="global", scenes=scenes)

    def _plan(self, record: object, value: Any, steps: int = _STEPS) -> F64:
        """A third column, such as a heading, is not scored."""
        try:
            points = value if isinstance(value, np.ndarray) else self.numbers(value)
            points = np.asarray(points, np.float64)
        except MISMATCHES:
            fault = "is not a regular array of numbers"
        else:
            if points.shape[-2:] not in ((steps, 2), (steps, 3)) or points.size > 3 * steps:
                fault = f"has shape {points.shape}"
            elif not abs(points := points.reshape(steps, -1)[:, :2].copy()).max() < _FARTHEST_M:
                fault = "has NaN, infinity or a number beyond any map"
            else:
                return points
        remedy = _SHAPE if steps == _STEPS else "Give 7 global positions, the present one first."
        raise self._fault(f"the plan of {shortened(repr(record))} {fault}. {remedy}")

    def _fault(self, text: str) -> InputError:
        return InputError(f"{self.file or 'results'}: {text}")
