"""`roadtest.mine` and `roadtest.maneuvers`: a whole dataset's scenarios and tags as tables."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from roadtest.benchmarks.interactions.datasets import Data, map_batches, open_dataset
from roadtest.formats.tracks.own_columns import Columns
from roadtest.metrics.interactions.states import even_us, road_users
from roadtest.mining import scenarios
from roadtest.mining.tags import TAGS, find_events
from roadtest.mining.travel import Travel
from roadtest.model.recording import Recording
from roadtest.model.resampling import resample

if TYPE_CHECKING:
    import polars as pl

Row = tuple[Any, ...]


def mine(
    data: Data,
    most: int | None = None,
    *,
    egos: Sequence[str] = ("vehicle",),
    tag: str | None = None,
    columns: Columns = None,
    version: str | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """A dataset's scenarios, the best first. A tag that needs a map is null without one."""
    import polars as pl

    most, egos = scenarios.checked_most(most, tag), scenarios.checked_egos(egos)
    schema = {
        **dict.fromkeys(("name", "recording", "track_id", "class"), pl.String),
        "first_frame": pl.Int64,
        **dict.fromkeys(("start_s", "score", "path_m", "turn_deg"), pl.Float64),
        "partners": pl.Int64,
        **dict.fromkeys(TAGS, pl.Boolean),
        "ego_tags": pl.List(pl.String),
    }
    dataset = open_dataset(data, columns=columns, version=version)
    work = functools.partial(_picks, most, egos, tag)
    tables = [
        pl.DataFrame(rows, schema, orient="row")  # type: ignore[arg-type]
        for rows in map_batches(work, dataset, "Mining", workers, True, {"mining": work.args})
    ]
    ranked = pl.concat(tables).sort("score", descending=True, maintain_order=True)
    return ranked if most is None else ranked.head(most)


def _picks(
    most: int | None, egos: Sequence[str], tag: str | None, recordings: Iterable[Recording]
) -> list[Row]:
    found = [
        (pick, int(pick.time_us[0] - recording.frame_us[0]) / 1e6)
        for recording in recordings
        for pick in scenarios.mine(recording, most, egos=egos, tag=tag)
    ]
    return [
        (
            *(pick.name, pick.recording, pick.track_id, pick.label, pick.first_frame, start_s),
            *(pick.score, pick.path_m, pick.turn_deg, pick.partners),
            *(None if name in pick.untested else name in pick.tags for name in TAGS),
            list(pick.ego_tags),
        )
        for pick, start_s in sorted(found, key=lambda each: -each[0].score)[:most]
    ]


def maneuvers(
    data: Data,
    *,
    columns: Columns = None,
    version: str | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """A row for each manoeuvre that a tag stands for. Reverse flow is found only on a map."""
    import polars as pl

    schema = {
        **dict.fromkeys(("recording", "tag", "track_id", "class", "other_id"), pl.String),
        **dict.fromkeys(("start_s", "end_s"), pl.Float64),
    }
    dataset = open_dataset(data, columns=columns, version=version)
    return pl.concat(
        pl.DataFrame(rows, schema, orient="row")
        for rows in map_batches(_events, dataset, "Tagging", workers, True, {"tagging": True})
    )


def _events(recordings: Iterable[Recording]) -> list[Row]:
    rows: list[Row] = []
    for recording in recordings:
        users = road_users(resample(recording))
        events, time_s, ids = find_events(Travel(users)), even_us(users) / 1e6, [*users.ids, None]
        spans_s = time_s[events.first_frame].tolist(), time_s[events.last_frame].tolist()
        rows += [
            (users.name, TAGS[tag], ids[track], users.labels[track], ids[other], *span_s)
            for tag, track, other, *span_s in zip(events.tag, events.track, events.other, *spans_s)
        ]
    return rows
