"""`view`: a dataset or a run as one page, or as a picture."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from roadtest.analysis.stored import blaming, open_run
from roadtest.base.errors import InputError
from roadtest.base.files import (
    PathLike,
    read_small_text,
    refuse_overwriting,
    replacing,
    user_path,
    writing,
)
from roadtest.benchmarks import datasets
from roadtest.benchmarks.driving.raw import open_logs
from roadtest.benchmarks.run import kind_of
from roadtest.formats.navsim.logs import holds_logs
from roadtest.formats.nuimages import NuImages
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.tracks.own_columns import Columns
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.report.html import player_page
from roadtest.report.player import conflicts, images
from roadtest.report.player.datasets import library_of_data
from roadtest.report.player.pictures import find_browser, picture_of
from roadtest.report.player.reel import FORMAT, Cut, Library, Packed, reel_of
from roadtest.report.player.runs import MODULES, library_of_run
from roadtest.report.player.stages import Stages

_MOST_MB = 400  # A browser's longest string is about 500 million characters.
_PAGE_BYTES = 100_000  # Styles, scripts and notes.


def view(
    path: PathLike,
    out: PathLike = "roadtest-view.html",
    *,
    scene: str | Sequence[str] = (),
    scenes: int = 12,
    start_s: float | None = None,
    seconds: float = 30,
    sensors: bool = True,
    max_mb: float = 25,
    data: PathLike | None = None,
    version: str | None = None,
    columns: Columns = None,
    maps: PathLike | None = None,
) -> list[str]:
    """Write scenes of a dataset or of a run folder to one file, and say what it holds and lacks.

    Args:
        path: Any dataset that `roadtest.open` takes, or a folder that `--out` wrote.
        out: A page (.html), or a picture of the first scene (.png or .gif), which needs Chromium.
        scene: The names of the scenes to show. By default a run's worst, or a dataset's spread.
        scenes: How many to show if none is named.
        start_s: Where in each scene to begin. By default, around what matters most.
        seconds: The most to show of each scene.
        sensors: Whether to add camera images and lidar, where their files exist.
        max_mb: The most that the page may take, in millions of bytes.
        data: A run's dataset, if it has moved.
        version: Which of nuScenes' sets of tables.
        columns: Those of your own table of tracks.
        maps: nuPlan's maps, if they are not beside NAVSIM's logs.
    """
    out, wanted = user_path(out), [scene] if isinstance(scene, str) else list(scene)
    kind = out.suffix.lower()[1:]
    if kind not in ("html", "png", "gif"):
        raise InputError(f"{out}: give a name that ends in .html, .png or .gif.")
    if not (scenes >= 1 and seconds >= 0 and (start_s or 0) >= 0 and 0.2 <= max_mb <= _MOST_MB):
        raise InputError(f"Give 1 or more scenes, times of 0 or more, and 0.2 to {_MOST_MB} MB.")
    if kind != "html" and len(wanted) > 1:
        raise InputError(f"{out} is a picture of one scene. Name one, or write an .html file.")
    browser = None if kind == "html" else find_browser()
    library, kept = open_library(path, data=data, version=version, columns=columns, maps=maps)
    run = user_path(path) if _is_run(user_path(path)) else None
    count, size = len(wanted) or (1 if browser else scenes), int(max_mb * 1e6) - _PAGE_BYTES
    links = data is not None or run is None  # Only in what the user has named.
    cut = Cut(count, seconds * (kind != "png"), start_s, size, sensors, links)
    with blaming(run):
        refuse_overwriting(out, *kept)
        reel = reel_of(library, cut, wanted)
    if not reel.clips:
        raise InputError(f"{path}: nothing can be shown. {' '.join(reel.notes)}")
    place = Path(os.path.abspath(user_path(path)))  # noqa: PTH100 - It keeps a link's name.
    page = player_page((place.parent if place.name == "summary.json" else place).name, reel)
    with writing(out), replacing(out) as partial:
        content = browser and picture_of(page, kind, browser, out.parent)
        partial.write_bytes(content or page.encode(errors="replace"))
    return reel.notes


def open_library(
    path: PathLike,
    *,
    data: PathLike | None = None,
    version: str | None = None,
    columns: Columns = None,
    maps: PathLike | None = None,
) -> tuple[Library, list[PathLike]]:
    """Also the inputs, in which nothing may be written."""
    path = user_path(path)
    if _is_run(path):
        with blaming(path):
            return _of_run(path, {"data": data, "version": version, "maps": maps}, columns)
    if data is not None:
        raise InputError(f"{path} is not a run folder, for which --data is given. Leave it out.")
    if holds_logs(path):
        return library_of_data(open_logs(path, maps=maps)), [path]
    opened = datasets.open(path, version, columns=columns)
    if isinstance(opened, NuImages):
        return images.library_of_data(opened), [opened.root]
    if isinstance(opened, Store):
        return library_of_data(open_recordings(opened.folder)), [opened.root]
    return library_of_data(opened), [path]


def _is_run(path: Path) -> bool:
    return os.path.isfile(path / "summary.json") or path.name == "summary.json"  # noqa: PTH113


def _of_run(
    path: Path, given: dict[str, PathLike | None], columns: Columns
) -> tuple[Library, list[PathLike]]:
    run = open_run(path)
    report = run.folder / "report.html"
    if "planner" in run.coverage or "planners" in run.coverage:
        return _replays(report), [report]
    if kind_of(run) not in (*MODULES, "interactions"):
        raise InputError(f"{path}: a run of {run.task!r} has nothing to play. Open its report.")
    named = {name: str(value) for name, value in given.items() if value is not None}
    inputs = run.inputs | named
    place = user_path(inputs.get("data", report))
    if "data" in inputs and not os.path.exists(place):  # noqa: PTH110
        raise InputError(f"The run's dataset is not at {place}. Give its place as --data.")
    version = inputs.pop("version", run.coverage.get("version"))
    stages = Stages(inputs, version, strict=True, columns=columns, given=[*named])
    if run.task == "interactions":
        library = conflicts.library(run, stages)
    else:
        library = library_of_run(run, run.items(), stages)
    places = map(user_path, inputs.values())
    return library, [
        report,
        *(it.parent if (it / "sample.json").is_file() else it for it in places),
    ]


def _replays(report: Path) -> Library:
    """A drive cannot be repeated without its planner, so its report is the record of it."""
    found = re.search(r'class="reel">(.*?)</script>', read_small_text(report))
    try:
        reel: Any = json.loads(found[1]) if found else {"format": FORMAT, "clips": []}
        # An image's address could be that of any file or server.
        clips = {it["title"]: Packed(it["title"], it | {"sensed": {}}) for it in reel["clips"]}
        if reel["format"] != FORMAT:
            raise ValueError(f"it has format {reel['format']}, not {FORMAT}")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{report} cannot be used ({error}). Drive again.") from None
    note = "A run of `roadtest drive` keeps only the replays of its report, which are shown whole."
    return Library(list(clips), lambda name: [clips[name]], "the lowest scores first", [note])
