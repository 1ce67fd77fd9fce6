import contextlib
import gzip
import json
import logging
import lzma
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import naive
import numpy as np
import pytest

import roadtest

CASES = Path(__file__).parent / "cases"
REFERENCE = (
    Path(os.environ["ROADTEST_REFERENCE"]).resolve() if os.getenv("ROADTEST_REFERENCE") else None
)
# Counts are exact.
TOLERANCE = {
    "detection": 1e-9,
    "tracking": 1e-9,
    "distances": 1e-6,
    "driving": 1e-6,
    "states": 1e-4,
}
COMMAND = [sys.executable, "-m", "roadtest"]


def load(path):
    opener = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)
    with opener(path, "rb") as file:
        return json.load(file)


def dump(content, path, **options):
    path.write_text(json.dumps(content, **options))
    return path


def unpack(case, folder, name="dataset"):
    options = {"filter": "data"} if sys.version_info >= (3, 12) else {}
    shutil.unpack_archive(case / f"{name}.tar.xz", folder, **options)
    return folder


def command(*arguments, **options):
    line = [*COMMAND, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


def invoked(*arguments):
    """What a command that succeeds prints to both streams. It runs here, and changes no setting."""
    from typer.testing import CliRunner

    from roadtest.cli import app

    logger = logging.getLogger("roadtest")
    with (
        mock.patch.object(logger, "disabled", logger.disabled),
        mock.patch.dict(os.environ),
        mock.patch("gc.set_threshold"),
    ):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


class TooSlow(BaseException):
    """No `except` of a reader takes it."""


def _too_slow(*_):
    raise TooSlow


@contextlib.contextmanager
def capped(seconds, megabytes):
    """Cap the CPU time and, on Linux, the added memory. Not in a fork: polars would hang."""
    limits, status = resource.getrlimit(resource.RLIMIT_DATA), Path("/proc/self/status")
    if status.exists():
        held = int(re.search(r"VmData:\s*(\d+)", status.read_text())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (held + (megabytes << 20), limits[1]))
    handler = signal.signal(signal.SIGPROF, _too_slow)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


@contextlib.contextmanager
def refused_quickly(match, seconds=20, megabytes=1000):
    """`pytest.raises(InputError)` under the caps. Compiling and starting polars count too."""
    with pytest.raises(roadtest.InputError, match=match) as refusal, capped(seconds, megabytes):
        yield refusal


def assert_same(found, expected, where=""):
    """Equal keys in equal order, and numbers within the tolerance."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, (str, bool)):
        assert found == expected, where
    else:
        np.testing.assert_allclose(found, expected, 0, TOLERANCE["detection"], err_msg=where)


def assert_same_items(one, other):
    """To the bit. But the last one of NumPy 1's sines depends on where an array lies in memory."""
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
        assert one.equals(other)
        return
    assert one.schema == other.schema
    for name, kind in one.schema.items():
        if kind.is_float():
            np.testing.assert_allclose(one[name].to_numpy(), other[name].to_numpy(), 0, 1e-9)
        else:
            assert one[name].equals(other[name])


def assert_recomputed(folder):
    """What intervals compute from a run folder's items is what the run itself found."""
    from roadtest.analysis.resampling import by_scene_of

    run = roadtest.open_run(folder)
    whole = by_scene_of(run).whole()
    np.testing.assert_allclose(
        list(whole.values()), [run.metrics[key] for key in whole], 0, 1e-12, err_msg=str([*whole])
    )


def every_box(document):
    return [box for boxes in document["results"].values() for box in boxes]


def checks(run):
    return [finding.check for finding in run.findings]


def in_frame(town, document, frame, fields=("translation", "rotation", "velocity")):
    """Undo the poses by hand, from the records as the tables have them."""
    store = roadtest.open(town[0])
    for record in json.loads(store.path("sample_data").read_text()):
        tables = ["ego_pose", "calibrated_sensor"][: 1 + (frame == "lidar")]
        for pose in (store.get(table, record[f"{table}_token"]) for table in tables):
            back = naive.conjugate(pose["rotation"])
            for box in document["results"][record["sample_token"]]:
                local = {
                    "translation": naive.rotate(
                        back, np.subtract(box["translation"], pose["translation"])
                    ),
                    "rotation": naive.product(back, box["rotation"]),
                    "velocity": naive.rotate(back, [*box["velocity"], 0])[:2],
                }
                box.update({field: local[field].tolist() for field in fields})
    return document
