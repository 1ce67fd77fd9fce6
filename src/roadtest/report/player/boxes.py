"""The clips of detection and tracking: truth and predictions, by what became of each box."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from roadtest.analysis.losses_detection import cheap_losses, counts_of
from roadtest.base.arrays import U8
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.benchmarks.item_columns import codes_of
from roadtest.benchmarks.run import Run, kind_of
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import quaternion_from_yaw, yaw_of
from roadtest.report.player.clip import GEOMETRY, Clip, Event, joined
from roadtest.report.player.reel import Library
from roadtest.report.player.stages import Stages, marked, steps_of

ROLES = ("hidden", "ignored", "found", "matched", "missed", "false", "switch")
_IGNORED, _FOUND, _MATCHED, _MISSED, _FALSE = range(1, 6)  # From missed on, they are errors.
_ERRORS = {"missed": "missed", "false": "false", "switch": "switched"}
_OF_EVENT = {  # For truth, and for a prediction.
    "match": ("found", "matched"),
    "switch": ("found", "switch"),
    "miss": ("missed", "missed"),
    "false": ("false", "false"),
    "below_threshold": ("hidden", "hidden"),
    "class_not_scored": ("hidden", "hidden"),
}
_SHOWN = (
    *("sample_token", "frame", "source", "class", "id", "score", "outcome", "attribute"),
    *("num_points", *GEOMETRY, "z_m", "height_m"),
)
FROM_BEST_F1 = (
    "A prediction counts here from the score that gives its class the best F1, and those with "
    "less are drawn only if they match."
)
_MOST_SWITCHES = 8
_AV2_COLUMNS = {
    "log_id": "scene",
    "timestamp_ns": "sample_token",
    "category": "class",
    **{f"t{axis}_m": f"{axis}_m" for axis in "xyz"},
}


def library(run: Run, items: pl.DataFrame, stages: Stages) -> Library:
    config, in_ego_frame = run.config(), kind_of(run) == "av2_detection"
    if run.task == "tracking":
        items = items.rename({"track_id": "id", "event": "outcome"})
        event, events = codes_of(items["outcome"])
        roles = [[ROLES.index(_OF_EVENT[name][side]) for name in events] for side in (0, 1)]
        role = np.array(roles, np.uint8)[(items["source"] != "truth").to_numpy() * 1, event]
        stages.notes.append("Tracks are those at each class's threshold of best MOTA.")
    else:
        if in_ego_frame:
            items, reach_m = items.rename(_AV2_COLUMNS, strict=False), config["tp_threshold_m"]
            items = items.with_columns(outcome="removed")
            match = items.select(pl.when(pl.col("trans_err") < reach_m).then("match")).to_series()
        else:
            match = items[f"match@{(reach_m := config['dist_th_tp'])}"]
        role = detection_roles(run, items, match)
        stages.notes.append(f"Boxes match within {reach_m:g} m. {FROM_BEST_F1}")
    scene, scenes = codes_of(items["scene"])
    # Rows before columns: `select` would copy millions of rows into one chunk.
    rows = np.flatnonzero(role >= _MISSED)
    wrong = pl.DataFrame([items[name][rows] for name in ("scene", "sample_token")])
    by_frame = wrong.group_by("scene", "sample_token").len()
    ranked = by_frame.group_by("scene").agg(pl.max("len"), total=pl.sum("len"))
    ranked = ranked.sort("len", "total", "scene", descending=[True, True, False])
    shown = np.flatnonzero(role)
    scene, columns = scene[shown], [items[name] for name in _SHOWN if name in items]

    def clips(name: str) -> list[Clip]:
        rows = shown[scene == scenes.index(name)]
        boxes = pl.DataFrame([*(it[rows] for it in columns), pl.Series("role", ROLES)[role[rows]]])
        return [_clip(name, boxes, stages, in_ego_frame)]

    names = dict.fromkeys(
        [*ranked["scene"], *(scenes[at] for at in np.flatnonzero(np.bincount(scene)))]
    )
    return Library(list(names), clips, "by the errors in their worst frame", stages.notes)


def detection_roles(run: Run, items: pl.DataFrame, match: pl.Series) -> U8:
    """(N,) into `ROLES`. There are millions of rows, so this makes few passes over them."""
    truth, counts = (items["source"] == "truth").to_numpy(), items["removed"].is_null().to_numpy()
    paired = np.flatnonzero(hit := match.is_not_null().to_numpy())
    (label, classes), score = codes_of(items["class"]), items["score"].to_numpy()

    def ranked(at: int) -> dict[str, float]:
        rows = np.flatnonzero((own := counts & (label == at)) & ~truth)
        rows = rows[np.argsort(-score[rows])]
        return counts_of(score[rows], np.flatnonzero(hit[rows]), int((own & truth).sum()))

    # A run in memory has its rankings, and sorting them again would take longer than all else.
    known = cheap_losses(run.evaluation)["counts"] if isinstance(run, DetectionRun) else {}
    least = [(known.get(name) or ranked(at))["best_score"] for at, name in enumerate(classes)]
    sure = truth | (score >= np.array(least).take(label))
    role: U8 = sure * np.uint8(_FALSE)
    role[truth] = _MISSED
    found = sure[paired] & sure[match.drop_nulls().to_numpy()]
    of_pair = np.array([[_IGNORED, _MATCHED], [_MISSED, _FOUND]], np.uint8)
    role[paired] = of_pair[truth[paired] * 1, found * 1]
    role[np.flatnonzero(sure & ~counts)] = _IGNORED
    return role


def _clip(scene: str, boxes: pl.DataFrame, stages: Stages, in_ego_frame: bool) -> Clip:
    in_time = boxes.sort("frame") if "frame" in boxes else boxes
    frames = in_time["sample_token"].cast(pl.String).unique(maintain_order=True)
    clip, rig = stages.of(scene, frames.to_list(), traffic=False)
    boxes = boxes.with_columns(steps_of(boxes["sample_token"], clip))
    boxes = boxes.drop("sample_token", "frame", strict=False)
    if in_ego_frame and rig.map_from:
        own = Poses(
            boxes.select("x_m", "y_m", "z_m").to_numpy(),
            quaternion_from_yaw(boxes["yaw_rad"].to_numpy()),
        )
        moved = rig.map_from["ego"].take(boxes["step"].to_numpy()) @ own
        place = dict(zip(["x_m", "y_m", "z_m"], moved.translation_m.T))
        boxes = boxes.with_columns(**place, yaw_rad=yaw_of(moved.rotation_wxyz))

    count = {
        word: np.bincount(boxes.filter(role=role)["step"].to_numpy(), minlength=len(clip.time_s))
        for role, word in _ERRORS.items()
    }
    trouble = np.sum(list(count.values()), axis=0)

    def words(step: int) -> str:
        return ", ".join(f"{of[step]} {word}" for word, of in count.items() if of[step])

    clip = marked(clip, trouble, words)
    switches = boxes.filter(role="switch").sort(
        pl.col("step").sub(clip.start).abs(), maintain_order=True
    )
    events = [
        Event(box["step"], f"Track {box['id']} takes over a {box['class']}.", box["id"])
        for box in switches.head(_MOST_SWITCHES).iter_rows(named=True)
    ]
    return replace(
        clip,
        boxes=joined(boxes, clip.boxes),
        note=clip.note + f" at worst, {trouble.sum():,} in all" * bool(trouble.any()),
        events=sorted([*clip.events, *events], key=lambda event: event.step),
    )
