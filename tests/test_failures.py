"""Killed runs, runs side by side and disks that refuse leave nothing wrong behind."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from support import COMMAND, command

import roadtest

# Dies in the middle of saving the tenth cached column.
KILLED = """
import os, signal, sys, numpy, roadtest.cli
save, calls = numpy.save, iter(range(99))
def dying(file, array, **options):
    save(file, array, **options)
    if next(calls) == 9:
        file.truncate(file.tell() - 8)
        os.kill(os.getpid(), signal.SIGKILL)
numpy.save = dying
roadtest.cli.main()
"""
# As two processes would: while one copy of a kernel is saved, another is, whose first file wins.
LOST = """
import shutil
from pathlib import Path
from roadtest.kernels.jit import kernel

@kernel
def twice(value):
    return 2 * value

print(twice(1))
(folder,) = {path.parent for path in Path().rglob("*twice*.nbc")}
shutil.rmtree(folder)
folder.touch()
print(twice(1.5))
"""
RACE = """
import os, numpy
from roadtest.kernels.jit import kernel
def second(rows):
    return rows[0, 1]
rows, replace = numpy.arange(4).reshape(2, 2), os.replace
def overtaken(*paths):
    os.replace = replace
    kernel(second)(rows.T)
    if not os.path.exists(paths[1]):
        replace(*paths)
os.replace = overtaken
kernel(second)(rows)
os.replace = replace
print(kernel(second)(rows.T), kernel(second)(rows))
print(kernel(second)(rows), kernel(second)(rows.T))
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def line(town):
    return ["score", "detection", str(town[1]), "--data", str(town[0]), "--json"]


@pytest.fixture(scope="module")
def expected(line):
    return command(*line).stdout


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def env(cache):
    return {**os.environ, "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}


def test_killed_while_building_the_cache(line, expected, cache):
    env = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    killed = subprocess.run([sys.executable, "-c", KILLED, *line], env=env, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert list(cache.rglob("*.partial"))
    assert command(*line, env=env).stdout == expected
    assert not list(cache.rglob("*.partial"))


def test_runs_at_once_then_a_damaged_cache(line, expected, env, cache):
    runs = [subprocess.Popen([*COMMAND, *line], env=env, **PIPES) for _ in range(2)]
    outputs, messages = zip(*(run.communicate() for run in runs))
    assert outputs == (expected,) * 2
    assert "Compiling" in "".join(messages)
    assert "Cannot write" not in "".join(messages)
    assert command(*line, env=env).stderr == ""
    for path in cache.rglob("*.*"):
        os.truncate(path, path.stat().st_size // 2)
    assert command(*line, env=env).stdout == expected


def test_kernels_that_are_saved_at_once_keep_their_own_code(env, tmp_path):
    (tmp_path / "race.py").write_text(RACE)
    for _ in range(2):
        done = subprocess.run([sys.executable, "race.py"], cwd=tmp_path, env=env, **PIPES)
        assert done.stdout == "2 1\n1 2\n", done.stderr


def test_a_cache_that_is_lost_in_mid_run(env, tmp_path):
    (tmp_path / "lost.py").write_text(LOST)
    env = {**env, "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    done = subprocess.run([sys.executable, "lost.py"], cwd=tmp_path, env=env, **PIPES)
    assert done.stdout == "2\n3.0\n", done.stderr
    assert "Cannot write the cache" in done.stderr


def test_full_disk(line, expected, env, cache, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    out = tmp_path / "out"
    out.mkdir()
    (out / "summary.json").write_text("earlier")
    done = command(*line, "--out", out, env=env, preexec_fn=fill_disk)
    assert (done.returncode, done.stdout) == (2, expected)
    assert "Cannot write the cache" in done.stderr
    assert "cannot write there" in done.stderr
    assert "Traceback" not in done.stderr
    assert [path.read_text() for path in out.iterdir()] == ["earlier"]
    assert not list(cache.rglob("*.partial"))
    assert command(*line, env=env).stdout == expected


def test_home_that_cannot_be_written(line, expected, env, tmp_path):
    (tmp_path / "home").touch()  # A file, since rights do not bind root.
    env = {**env, "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    done = command(*line, env=env)
    assert done.stdout == expected
    assert done.stderr.count("Cannot write the cache") == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_scoring_in_a_forked_worker(town):
    expected = roadtest.score_detection(town[1], town[0], workers=2).nd_score
    child = os.fork()
    if not child:
        signal.alarm(60)
        try:
            os._exit(roadtest.score_detection(town[1], town[0], workers=2).nd_score != expected)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
