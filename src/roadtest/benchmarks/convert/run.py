"""`convert`: a dataset of tracks in another format."""

from __future__ import annotations

import contextlib
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from roadtest.base.cache import digest
from roadtest.base.distribution import distribution, end_shard, own_tasks, unsharded
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.files import PathLike, replacing, user_path, writing
from roadtest.base.parallel import parallel_map, process_count, worker_count
from roadtest.base.progress import announce, progress
from roadtest.base.version import __version__
from roadtest.benchmarks.convert.batch import Batch, Receipt, best_of, convert_batch
from roadtest.benchmarks.convert.folder import MANIFEST, Slot, claimed, keep_only, slots_of
from roadtest.benchmarks.convert.job import Frame, Job, Target, Windows
from roadtest.benchmarks.convert.losses import LOSSES
from roadtest.formats import pickles
from roadtest.formats.tracks.recordings import Recordings, open_recordings
from roadtest.formats.tracks.scenarionet import MAPPING, SUMMARY
from roadtest.formats.tracks.stamps import stamps_of
from roadtest.kernels.jit import numba_starting
from roadtest.mining.scenarios import checked_egos, checked_most

FORMAT = 1
_MOST_BATCHES = 2000
_BYTES_PER_S, _PARTS_PER_S = 50e6, 50  # On one core.


@dataclass(frozen=True)
class Conversion:
    folder: Path
    recordings: int
    scenarios: int
    losses: Mapping[str, int]  # By the names that the manifest explains.

    def __str__(self) -> str:
        made = f"{counted(self.scenarios, 'scenario')} from {counted(self.recordings, 'recording')}"
        lines = [f"{count:>12,}  {LOSSES.get(name, name)}" for name, count in self.losses.items()]
        differs = ["What differs from the source, summed over scenarios:"] if lines else []
        return "\n".join([f"{made} in {self.folder}", *differs, *lines])


def convert(
    data: PathLike | Recordings,
    out: PathLike,
    *,
    to: Target,
    mine: int | None = None,
    tag: str | None = None,
    windows: Windows = "cover",
    egos: Sequence[str] | None = None,
    frame: Frame | None = None,
    workers: int | None = None,
) -> Conversion:
    """Write a dataset as scenarios in another format. A stopped run resumes.

    Scenarios convert one to one. Long recordings are cut into back-to-back `windows` of 91 steps,
    each around the best-ranked road user of the `egos`, or as HetroD's "authors" cut them. `mine`
    takes that many of the best of the whole dataset instead, with a `tag` only those that have it.
    The `egos` are by default vehicles, unless a recording that is not mined has none.
    The `frame` is the "source"'s, but by default the "ego"'s for the authors' windows.
    """
    own_frame: Frame = "ego" if windows == "authors" and to != "interaction" else "source"
    mine, egos = checked_most(mine, tag), None if egos is None else checked_egos(egos)
    job = Job(to, mine, tag, windows, egos, frame or own_frame)
    source, out, workers = open_recordings(data), user_path(out), worker_count(workers)
    if source.path.resolve() in (out.resolve(), *out.resolve().parents):
        raise InputError(f"{out} is inside the dataset, {source.path}. Choose another place.")
    options = {**asdict(job), "egos": egos and list(egos)}
    settings = {"roadtest": __version__, "data": str(source.path.resolve()), **options}
    last = [MANIFEST, *([SUMMARY, MAPPING] if to == "scenarionet" else [])]
    batches = _batches(job, source, out)
    ranks = windows == "cover" and to != "interaction" and source.parts[0].files[0].suffix == ".csv"
    with contextlib.ExitStack() as stack:
        stack.enter_context(claimed(out, settings, last))
        stack.enter_context(numba_starting(workers if ranks else 1))
        _refuse_orphans(out, batches)
        keys = [batch.slot.key for batch in batches]
        if mine is not None:
            batches = _with_best(batches, mine, workers, out)
            stack.enter_context(unsharded())
        with writing(out):
            for name in last:  # A folder that is not whole must not look so.
                (out / name).unlink(missing_ok=True)
        keep_only(out, keys + [batch.slot.key for batch in batches])
        # Only now, as a map that several batches share may have gone with one of them.
        to_do = own_tasks(batches, lambda it: it.receipt() is not None, _name, out)
        done = sum(len(b.parts) for b in batches) - sum(len(b.parts) for b in to_do)
        if done and not distribution().shard:
            announce(f"Kept what an earlier run made of {counted(done, 'part')} of the dataset.")
        _each(convert_batch, to_do, workers, "Converting")
        return _finish(out, batches, {"source_format": source.format, **settings})


def _batches(job: Job, source: Recordings, out: Path) -> list[Batch]:
    parts, stamps = source.parts, stamps_of(source.parts)
    files = [os.path.relpath(part.files[0], source.path) for part in parts]
    size = math.ceil(len(parts) / _MOST_BATCHES)
    spans = (slice(at, at + size) for at in range(0, len(parts), size))
    return [Batch(job, parts[s], files[s], Slot(out, digest(stamps[s]))) for s in spans]


def _refuse_orphans(out: Path, batches: Sequence[Batch]) -> None:
    """Scenarios whose source has gone could not be made again."""
    earlier, keys = set[str](), {batch.slot.key for batch in batches}
    for slot in slots_of(out):
        if receipt := slot.load("receipt", Receipt):
            earlier.update(receipt.sources if receipt.scenarios else ())
        elif slot.key.partition("-")[0] not in keys and slot.record("receipt").exists():
            raise InputError(
                f"{slot.record('receipt')} is damaged, and the dataset has changed since. "
                f"Choose another place, or remove {out}."
            )
    if gone := sorted(earlier.difference(*(batch.sources for batch in batches))):
        raise InputError(
            f"{out} holds scenarios of {some_of(gone)}, which the dataset now lacks. "
            "Choose another place, or remove it."
        )


def _name(batch: Batch) -> str:
    return batch.parts[0].name


def _each(work: Callable[[Batch], object], batches: list[Batch], workers: int, verb: str) -> None:
    """A shard ends here."""
    parts = [part for batch in batches for part in batch.parts]
    files = (path for part in parts for path in part.files if path.is_file())
    size = sum(path.stat().st_size for path in files)
    work_s = max(size / _BYTES_PER_S, len(parts) / _PARTS_PER_S)
    title = f"{verb} {counted(len(parts), 'part')} of the dataset"
    with progress(title, len(parts), quiet=not parts) as advance:
        count = min(process_count(work_s, workers), len(batches) or 1)
        results = parallel_map(work, batches, count, processes=True, cluster=distribution().cluster)
        for _, batch in zip(results, batches):
            advance(len(batch.parts))
    end_shard()


def _with_best(batches: list[Batch], most: int, workers: int, out: Path) -> list[Batch]:
    """Those that hold the best scenarios of all, each with its share."""
    to_do = own_tasks(batches, lambda it: it.slot.record("mined").exists(), _name, out)
    _each(best_of, to_do, workers, "Ranking the scenarios in")
    found = list(map(best_of, batches))  # From their records.
    scores = [
        (-one.fields["score"], number, place)
        for number, mined in enumerate(found)
        for place, one in enumerate(mined)
    ]
    counts = Counter(number for _, number, _ in sorted(scores)[:most])
    if 0 < len(scores) < most:
        announce(f"Only {len(scores):,} of the {most:,} scenarios asked for were found.")
    return [
        replace(
            batch,
            mined=found[at][:count],
            slot=replace(batch.slot, key=f"{batch.slot.key}-{count}"),
        )
        for at, batch in enumerate(batches)
        if (count := counts[at])
    ]


def _receipts(batches: Sequence[Batch]) -> Iterator[tuple[Slot, Receipt]]:
    for batch in batches:
        receipt = batch.slot.load("receipt", Receipt)
        if receipt is None:
            raise InputError(f"{batch.slot.out} was changed meanwhile. Run the command again.")
        yield batch.slot, receipt


def _finish(out: Path, batches: Sequence[Batch], settings: Mapping[str, Any]) -> Conversion:
    recordings, scenarios, counts, tags = 0, 0, Counter[str](), Counter[str]()
    for _, receipt in _receipts(batches):
        recordings, scenarios = recordings + receipt.recordings, scenarios + len(receipt.scenarios)
        counts.update(receipt.losses)
        tags.update(tag for entry in receipt.scenarios for tag in entry.get("tags", ()))
    if not scenarios:
        raise InputError(f"{settings['data']} gives no scenario: {_why_none(settings)}")
    losses = {name: counts[name] for name in [*LOSSES, *sorted(counts)] if counts[name]}
    head = {
        "format": FORMAT,
        "settings": settings,
        "recordings": recordings,
        "scenario_count": scenarios,
        "tags": dict(sorted(tags.items())),
        "losses": losses,
        "loss_meanings": {name: LOSSES[name] for name in losses if name in LOSSES},
    }
    with writing(out):
        if settings["to"] == "scenarionet":
            _write_summary(out, batches)
        # Scenarios are streamed, one to a line.
        with replacing(out / MANIFEST) as partial, partial.open("w", encoding="utf-8") as file:
            file.write(json.dumps(head, indent=1).removesuffix("\n}") + ',\n "scenarios": [')
            entries = (entry for _, receipt in _receipts(batches) for entry in receipt.scenarios)
            for number, entry in enumerate(entries):
                file.write(f"{',' if number else ''}\n  {json.dumps(entry)}")
            file.write("\n ]\n}\n")
    return Conversion(out, recordings, scenarios, losses)


def _why_none(settings: Mapping[str, Any]) -> str:
    if settings["windows"] == "authors":
        return "no recording fills a window of 9 s. Leave out --windows."
    if settings["to"] == "interaction" and not settings["mine"]:
        return "it has no road users. Check its classes, with `roadtest info`."
    wanted = " or ".join(settings["egos"] or ["vehicle"])
    wanted += " with that tag" if settings["tag"] else ""
    moves = " and moves 5 m" if settings["mine"] else ""
    return f"no {wanted} is there for 9 s{moves}. Allow other egos, with --ego."


def _write_summary(out: Path, batches: Sequence[Batch]) -> None:
    def summaries() -> Iterator[tuple[str, pickles.Pickled]]:
        for slot, receipt in _receipts(batches):
            if receipt.scenarios:
                with slot.record("summary").open("rb") as file:
                    for entry, size in zip(receipt.scenarios, receipt.summary_sizes):
                        yield entry["file"], pickles.Pickled(file.read(size))

    folders = ((name, "") for _, receipt in _receipts(batches) for name in receipt.files)
    for name, content in ((MAPPING, folders), (SUMMARY, summaries())):
        with replacing(out / name) as partial, partial.open("wb") as file:
            pickles.dump(content, file)
