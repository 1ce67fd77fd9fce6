"""What roadtest writes and reads again, and conditions on it, for `fuzzing.py`."""

import shutil
from unittest import mock

import numpy as np
from fuzz_readers import ONE, reader
from support import unpack

import roadtest
from roadtest.base.kept_tasks import kept_map
from roadtest.formats.arrays import read_npy, read_npz
from roadtest.selftest.tasks import INPUTS


@reader
def arrays(folder):
    np.savez(path := folder / "a.npz", a=np.ones((2, 3)), b=np.array(["text"]))
    np.save(plain := folder / "a.npy", np.ones((2, 3)))
    return [path, plain], lambda path, out: (read_npy if path == plain else read_npz)(path)


def _runs(folder):
    detection, tracking, cuts = (
        unpack(INPUTS, folder / name, name) for name in ("detection", "tracking", "cuts")
    )
    return [
        roadtest.score_detection(INPUTS / "detection.json", detection, **ONE),
        roadtest.score_tracking(INPUTS / "tracking.json", tracking, split="second", **ONE),
        roadtest.score_av2_detection(cuts / "av2/detections.feather", cuts / "av2", **ONE),
        roadtest.score_vector_map(INPUTS / "lines.json", truth=INPUTS / "lines-truth.json", **ONE),
    ]


def using(folders, use):
    """Each of a run folder's files that is read again."""
    files = [path for each in folders for path in (each / "summary.json", *each.glob("*.parquet"))]
    return sorted(files), lambda path, out: use(path.parent, out)


def explain_and_compare(run, out):
    with mock.patch("roadtest.analysis.intervals.estimates"):  # `compare` draws fewer resamples.
        roadtest.explain(run)
    return roadtest.compare([run], resamples=20, **ONE)


def view(run, out):
    roadtest.view(run, out / "view.html", scenes=2)


def _saved(folder):
    runs = enumerate(_runs(folder))
    return [roadtest.save(run, folder / f"run-{at}").parent for at, run in runs]


@reader
def run_folders(folder):
    return using(_saved(folder), explain_and_compare)


@reader
def viewed_runs(folder):
    return using(_saved(folder), view)


@reader
def slice_expressions(folder):
    runs, files = _runs(folder), [folder / f"{at}.sql" for at in range(4)]
    conditions = [
        "class IN ( 'car' , 'bus' ) AND distance_m < 30 OR num_points > 5",
        "distance_m BETWEEN 1 AND 40 AND scene LIKE '%s%'",
        "category = 'BUS' AND score > 0.3",
        "class = 'divider' AND score >= 0.1",
    ]
    for path, text in zip(files, conditions):
        path.write_text(text)

    def call(path, out):
        text = path.read_text(errors="surrogateescape")  # As a command line gives it.
        try:
            roadtest.slices_of(runs[files.index(path)], text)
        except roadtest.InputError as error:
            raise roadtest.InputError(f"{path}: {error}") from error

    return files, call


@reader
def shard_results(folder):
    def job(**how):
        with roadtest.distributed(out=folder, **how):
            list(kept_map(result, range(2), 1, processes=False, settings=dict, name=str))

    def result(task):
        return {"a": np.ones((2, 1)), "b": [task, {"x"}, np.array([None]), np.int8(1)]}

    def call(path, out):
        with mock.patch.object(shutil, "rmtree"):  # The merge would remove them.
            job(merge=True)

    job(shard=(1, 1))
    return sorted(folder.glob(".tasks/1/*")), call
