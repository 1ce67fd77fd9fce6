"""`roadtest.interactions`."""

from __future__ import annotations

import functools
import logging
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence

from roadtest.base.distribution import end_shard, until_shard_ends
from roadtest.base.errors import InputError, counted, some_of
from roadtest.benchmarks.interactions.datasets import Data, map_batches, named_datasets
from roadtest.benchmarks.interactions.pair_table import PairTable
from roadtest.benchmarks.interactions.protocol import Choices
from roadtest.benchmarks.interactions.run import InteractionsRun
from roadtest.benchmarks.interactions.scenes import Conflict, Site
from roadtest.benchmarks.interactions.statistics import Tally
from roadtest.benchmarks.interactions.survey import Survey, survey
from roadtest.benchmarks.run import inputs_of_several
from roadtest.formats.tracks.cautions import caution_findings
from roadtest.formats.tracks.own_columns import Columns
from roadtest.kernels.jit import numba_starting
from roadtest.model.finding import Finding

logger = logging.getLogger("roadtest")


def interactions(
    *data: Data | Sequence[Data] | Mapping[str, Data],
    threshold_s: float = Choices.threshold_s,
    horizon_s: float = Choices.horizon_s,
    window_s: float = Choices.window_s,
    rate_hz: float = Choices.rate_hz,
    raw_classes: bool = False,
    site_area_m2: float | Sequence[float] | None = None,
    windows: int | None = None,
    seed: int = 0,
    columns: Columns = None,
    version: str | None = None,
    workers: int | None = None,
    quiet: bool = True,
) -> InteractionsRun:
    """TTC, DRAC and PET for each pair of road users, and the statistics of each dataset.

    A dataset is a path, a `Recording` or a list of them. A dict of datasets gives them names.
    `site_area_m2` is one area, or one for each dataset.
    """
    choices = Choices(threshold_s, horizon_s, window_s, rate_hz, raw_classes, windows, seed)
    datasets = named_datasets(data, columns=columns, version=version)
    areas_m2 = _site_areas(site_area_m2, len(datasets))
    tallies = {name: Tally(choices, area_m2) for name, area_m2 in zip(datasets, areas_m2)}
    pairs, work = PairTable(), functools.partial(survey, choices)
    kept = vars(choices), [Survey, Conflict, Site]
    for name, dataset in datasets.items():
        with until_shard_ends(), numba_starting(workers):
            surveys = map_batches(work, dataset, f"Measuring {name}", workers, quiet, *kept)
            for found in filter(None, surveys):
                tallies[name].add(found)
                pairs.add(name, found)
            _check_road_users(name, tallies[name])
    end_shard()
    findings = [finding for name, tally in tallies.items() for finding in _findings(name, tally)]
    for finding in findings:
        logger.log(logging.WARNING if finding.severity == "warning" else logging.INFO, finding)
    paths = {name: getattr(dataset, "path", None) for name, dataset in datasets.items()}
    return InteractionsRun(choices, tallies, pairs, findings, workers, inputs_of_several(paths))


def _check_road_users(name: str, tally: Tally) -> None:
    if not tally.counts["road_users"]:
        classes = some_of(list(tally.left_out)) or "none"
        raise InputError(
            f"{name} has no vehicle, two-wheeler or pedestrian with a known state (other "
            f"classes: {classes}). Name classes as in car, truck, motorcycle or pedestrian."
        )


def _site_areas(given: float | Sequence[float] | None, datasets: int) -> Sequence[float | None]:
    if given is None:
        return [None] * datasets
    areas_m2 = list(given) if isinstance(given, Iterable) else [given]
    sound = all(isinstance(area, numbers.Real) and 0 < float(area) < math.inf for area in areas_m2)
    if len(areas_m2) not in (1, datasets) or not sound:
        raise InputError(
            f"The site's area is {given!r}, for {counted(datasets, 'dataset')}. Give square metres "
            "above 0: one figure, or one for each dataset."
        )
    return list(map(float, areas_m2)) * (datasets // len(areas_m2))


def _findings(name: str, tally: Tally) -> Iterator[Finding]:
    counts, choices = tally.counts, tally.choices
    yield from caution_findings(tally.cautions, name)
    if short := counts["recordings_shorter_than_a_window"]:
        yield Finding(
            "shorter-than-a-window",
            "warning",
            f"The statistics leave out {short:,} of {counted(counts['recordings'], 'recording')} "
            f"for being shorter than a window of {choices.window_s:g} s.",
            "Shorten the window to count them. The pair table has them.",
            name,
        )
    if 0 < counts["windows"] < (choices.windows or 0):
        yield Finding(
            "too-few-windows",
            "warning",
            f"{choices.windows:,} windows were asked for, and there are {counts['windows']:,}.",
            "All of them count. Ask for fewer to give every dataset the same number.",
            name,
        )
    if counts["states_incomplete"]:
        yield Finding(
            "incomplete-states",
            "warning",
            f"Left out for lack of a position, a heading or a velocity: "
            f"{counted(counts['states_incomplete'], 'state')}.",
            "Fill them in to have them measured.",
            name,
        )
    if tally.left_out:
        classes = [f"{label} ({count:,})" for label, count in tally.left_out.most_common()]
        yield Finding(
            "not-road-users",
            "note",
            f"Left out as static or of an unknown class: {some_of(classes, 6)}.",
            "In your own table, name road users as in car, truck, motorcycle or pedestrian.",
            name,
        )
    if slow := counts["recordings_interpolated_from_a_lower_rate"]:
        yield Finding(
            "interpolated",
            "note",
            f"{counted(slow, 'recording')} had fewer frames than {choices.rate_hz:g} Hz gives.",
            "States in between are interpolated, so brief conflicts may be missing.",
            name,
        )
