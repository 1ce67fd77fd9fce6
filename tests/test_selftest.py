"""`roadtest selftest` passes here, and fails when the numerics underneath are broken."""

import json
import os
import sys
import zlib
from contextlib import nullcontext

import cv2
import numpy as np
import pyproj
import pytest
from support import command
from typer.testing import CliRunner

from roadtest.cli import app, score
from roadtest.selftest import checking
from roadtest.selftest.answers import CHECKS
from roadtest.selftest.tasks import INPUTS


@pytest.fixture
def only(monkeypatch):
    """Runs one task's check through the command, in this process."""
    monkeypatch.setattr("roadtest.cli.selftest._own_process", nullcontext)

    def run(task):
        monkeypatch.setattr(checking, "CHECKS", [each for each in CHECKS if each.task == task])
        return CliRunner().invoke(app, ["selftest"])

    return run


def test_every_task_passes_and_nothing_is_left_behind(tmp_path):
    places = {"XDG_CACHE_HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    done = command("selftest", "--json", cwd=tmp_path, env={**os.environ, **places})
    assert done.returncode == 0, done.stdout + done.stderr
    printed = json.loads(done.stdout)
    status = {each["task"]: each["status"] for each in printed["checks"]}
    assert set(status.values()) == {"ok"}
    names = (each.name or each.callback.__name__ for each in score.app.registered_commands)
    assert {name.replace("_", "-") for name in names} <= set(status)
    assert printed["versions"]["numpy"] == np.__version__
    assert not list(tmp_path.iterdir())


def off_by(function, share):
    return lambda *arguments, **options: function(*arguments, **options) * (1 + share)


def with_other_edges(fill):
    return lambda *arguments: fill(*arguments, cv2.LINE_4)


def shifted(transform):
    return lambda self, x, y: transform(self, x, np.add(y, 1e-8))  # A millimetre.


@pytest.mark.parametrize(
    ("task", "owner", "name", "breaking"),
    [
        ("lt3d", np, "interp", lambda function: off_by(function, 1e-6)),
        ("detection", np, "arctan2", lambda function: off_by(function, 1e-6)),
        ("bev-map", cv2, "fillPoly", with_other_edges),
        ("closed-loop", pyproj.Transformer, "transform", shifted),
    ],
)
def test_a_broken_library_is_caught(only, monkeypatch, task, owner, name, breaking):
    assert only(task).exit_code == 0
    monkeypatch.setattr(owner, name, breaking(getattr(owner, name)))
    done = only(task)
    assert (done.exit_code, done.stdout.split()[:2]) == (1, [task, "FAILED"])
    assert ", not " in done.stdout


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        (lambda table: {"ttc_s": [np.nan]}, "ttc_s is nan, not 1.7; gap_m is None"),
        (lambda table: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_nan_a_missing_figure_and_a_crash_all_fail(only, monkeypatch, broken, said):
    monkeypatch.setattr("roadtest.metrics.interactions.collision.measure_pairs", broken)
    done = only("interactions")
    assert (done.exit_code, said in done.stdout) == (1, True)


def test_a_missing_extra_is_absent_and_no_pass(only, monkeypatch):
    monkeypatch.setattr(checking, "find_spec", lambda name: None)
    done = only("boxes-2d")
    assert (done.exit_code, done.stdout.split()[:2]) == (0, ["boxes-2d", "absent"])


def test_the_inputs_add_under_300_kb_to_the_wheel():
    assert sum(len(zlib.compress(path.read_bytes())) for path in INPUTS.iterdir()) < 300_000


def test_a_library_that_cannot_be_imported_is_named(only, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "OpenCV broken (import of cv2 halted" in only("interactions").stdout
