"""Ctrl-C ends a command whatever it is doing, and leaves no half-written file.

Each job here would run for ever, so the deadline only guards against a hang.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from roadtest.base.files import replacing_all

JOBS = """
import os, signal, time, warnings
from pathlib import Path
from roadtest.base.files import replacing, replacing_all, scratch_folder
from roadtest.base.parallel import parallel_map
from roadtest.base.stopping import stop_on

def ready():
    os.write(2, f"{os.getpid()}\\n".encode())

def half_written(name, wait=lambda: time.sleep(1e6)):
    with replacing(Path("out", name)) as partial:
        partial.write_text("half")
        ready()
        wait()

def kernel():
    from roadtest.kernels.jit import kernel

    @kernel
    def spin(state, end):
        while state != end:
            state = state * state % 1009
        return state

    spin(1, 1)
    half_written("kept", lambda: spin(1, 0))

def swallowing():
    def wait():  # As numba's compiler does, in its callbacks.
        while True:
            try:
                time.sleep(1)
            except BaseException:
                pass

    with scratch_folder(Path("out")) as folder:
        (folder / "file").touch()
        half_written("kept", wait)

def query():
    import polars as pl

    rows = pl.LazyFrame({"a": range(1000)})
    half_written("kept", lambda: [rows.sum().collect() is None for _ in range(10**9)])

def threads():
    list(parallel_map(half_written, ["kept", "new"], 2))

def processes():
    list(parallel_map(half_written, ["kept", "new"], 2, processes=True))

def forking():
    import multiprocessing

    warnings.simplefilter("ignore")  # Of forking beside a thread.
    stop_on(signal.SIGTERM)  # As in a worker, where a planner may have a pool or a DataLoader.
    for number in (signal.SIGTERM, signal.SIGINT):
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=forked, args=[theirs])
        child.start()
        ours.recv()
        os.kill(child.pid, number)
        child.join()
        Path("out", number.name).write_text(str(child.exitcode))
    half_written("kept")

def forked(pipe):
    try:
        pipe.send("started")
        time.sleep(1e6)
    except KeyboardInterrupt:
        os._exit(7)

def publishing():
    def replace(partial, path, real=Path.replace):
        Path.replace = real
        real(partial, path)
        ready()
        time.sleep(1e6)

    Path.replace = replace
    with replacing_all([Path("out/new"), Path("out/kept")]) as partials:
        for partial in partials:
            partial.write_text("whole")
"""
COMMAND = (
    "import sys, jobs, roadtest.cli as cli; "
    "cli.app = lambda **_: getattr(jobs, sys.argv[1])(); cli.main()"
)


def interrupted(job, folder, waiting=1):
    """What `out` holds afterwards."""
    (folder / "jobs.py").write_text(JOBS)
    (folder / "out").mkdir()
    (folder / "out/kept").write_text("earlier")
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND, job],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            said = (line for line in command.stderr if line.strip().isdecimal())
            ids = [int(next(said)) for _ in range(waiting)]
            command.send_signal(signal.SIGINT)
            assert command.wait(60) == -signal.SIGINT
        finally:
            command.kill()
        for each in ids:
            with pytest.raises(ProcessLookupError):
                os.kill(each, 0)
        assert command.stderr.read() == ""
    return {path.name: path.read_text() for path in (folder / "out").iterdir()}


@pytest.mark.parametrize(
    ("job", "waiting"),
    [("kernel", 1), ("swallowing", 1), ("query", 1), ("threads", 2), ("processes", 2)],
)
def test_a_command_ends_and_leaves_what_was_there(job, waiting, tmp_path):
    assert interrupted(job, tmp_path, waiting) == {"kept": "earlier"}


def test_a_forked_child_has_its_signals_to_itself(tmp_path):
    assert interrupted("forking", tmp_path) == {"kept": "earlier", "SIGTERM": "-15", "SIGINT": "7"}


def test_files_that_belong_together_are_all_replaced_once_one_is(tmp_path):
    assert interrupted("publishing", tmp_path) == {"kept": "whole", "new": "whole"}


def test_the_same_in_a_program_of_the_user(tmp_path, monkeypatch):
    def replace(partial, path, real=Path.replace):
        monkeypatch.undo()
        real(partial, path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace)
    paths = [tmp_path / "a", tmp_path / "b"]
    with pytest.raises(KeyboardInterrupt), replacing_all(paths) as partials:
        for partial in partials:
            partial.touch()
    assert sorted(tmp_path.iterdir()) == paths


def test_none_is_replaced_if_the_first_was_never_written(tmp_path):
    with pytest.raises(FileNotFoundError), replacing_all([tmp_path / "a", tmp_path / "b"]) as both:
        both[1].touch()
    assert not list(tmp_path.iterdir())
