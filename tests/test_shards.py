"""`--shard` and `--merge` give what one run gives, and refuse what does not belong together."""

import os
import pickle
import shutil
import sys
from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
from distributed_support import (
    SMALL_TASKS,
    assert_same_output,
    job_lines,
    run_here,
    write_recordings,
)

import roadtest
from roadtest import InputError
from roadtest.base.files import locked, write_once
from roadtest.base.kept_tasks import kept_map
from roadtest.base.plain_data import from_bytes, to_bytes

JOBS = "label label.pkl score drive stages logs logs-closed convert mined interactions"


@pytest.fixture(scope="module")
def drone(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp("drone"))


@pytest.fixture
def lines(small, drone, tmp_path, monkeypatch):
    for name, value in SMALL_TASKS.items():
        monkeypatch.setattr(name, value)
    return job_lines(small, drone, tmp_path)


@pytest.mark.parametrize("job", JOBS.split())
def test_shards_give_what_one_run_gives(job, lines, tmp_path):
    whole, out = tmp_path / "whole" / job, tmp_path / "shards" / job
    run_here(*lines[job], "--out", whole)
    run_here(*lines[job], "--out", out, "--shard", "2/2")
    with pytest.raises(InputError, match=r"lacks \d+ of \d+ tasks, which begin with \w"):
        run_here(*lines[job], "--out", out, "--merge")
    run_here(*lines[job], "--out", out, "--shard", "1/2")
    run_here(*lines[job], "--out", out, "--merge")
    assert_same_output(out, whole)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("job", ["label", "convert"])
def test_shards_share_their_folder_with_each_other_only(job, lines, tmp_path):
    (out := tmp_path / "out").mkdir()
    with locked(out, shared=True):
        run_here(*lines[job], "--out", out, "--shard", "1/1")
        with pytest.raises(InputError, match="another run"):
            run_here(*lines[job], "--out", out, "--merge")


def test_another_job_is_refused_by_what_differs(lines, drone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "import numpy\ndef plan(seen): return numpy.zeros((len(seen), 8, 3))\n"
    (tmp_path / "mine.py").write_text(source)
    data = shutil.copytree(drone, tmp_path / "data")
    line = ["drive", data, "--planner", "mine.py:plan", "--scenes", 3, "--out", "out"]
    with pytest.raises(InputError, match="holds no shards"):
        run_here(*line, "--merge")
    run_here(*line, "--shard", "1/1")
    with pytest.raises(InputError, match=r"differs in: mode or traffic\."):
        run_here(*line, "--traffic", "reactive", "--merge")
    (tmp_path / "mine.py").write_text(source.replace("zeros", "ones"))
    os.utime(next(data.rglob("01_tracks.csv")), (0, 0))
    with pytest.raises(InputError, match=r"differs in: planner, data\."):
        run_here(*line, "--shard", "1/1")


def test_other_plans_are_refused(small, tmp_path):
    with roadtest.distributed(shard=(1, 1), out=tmp_path):
        roadtest.score_driving(small.first_stage(0), small.scenes)
        pytest.fail("A shard ends its block.")
    merging = roadtest.distributed(merge=True, out=tmp_path)
    with pytest.raises(InputError, match=r"differs in: plans\."), merging:
        roadtest.score_driving(small.first_stage(1), small.scenes)


def squares(out, tasks=7, job="a", **how):
    """The results, and the tasks that were done for them."""
    done, found = [], None

    def square(number):
        done.append(number)
        return number**2

    with roadtest.distributed(out=out, **how):
        named = {"settings": lambda: {"job": job}, "name": "task-{}".format}
        found = list(kept_map(square, range(tasks), 1, processes=False, **named))
    return found, done


def test_each_task_is_done_once_however_the_shards_are_cut(tmp_path):
    assert squares(tmp_path, shard=(2, 3)) == (None, [1, 4])
    assert squares(tmp_path, shard=(2, 3)) == (None, [])
    assert squares(tmp_path, shard=(9, 9)) == (None, [])
    assert squares(tmp_path, shard=(1, 2)) == (None, [0, 2, 6])
    with pytest.raises(InputError, match=r"lacks 2 of 7 tasks, which begin with task-3, task-5\."):
        squares(tmp_path, merge=True)
    assert squares(tmp_path, shard=(2, 2)) == (None, [3, 5])
    assert squares(tmp_path, merge=True) == ([0, 1, 4, 9, 16, 25, 36], [])
    assert not any(tmp_path.iterdir())


def test_many_tasks_share_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("roadtest.base.kept_tasks._MOST_FILES", 3)
    assert squares(tmp_path, shard=(1, 2))[1] == [0, 1, 2, 6]
    assert squares(tmp_path, shard=(2, 2))[1] == [3, 4, 5]
    assert squares(tmp_path, merge=True)[0] == [0, 1, 4, 9, 16, 25, 36]


@pytest.mark.parametrize("fault", ["empty", "cut", "changed", "pickle", "other task", "other job"])
def test_a_bad_result_is_refused_by_name(fault, tmp_path):
    for job in "ab":
        squares(tmp_path / job, job=job, shard=(1, 1))
    path, other = (tmp_path / job / ".tasks" / "1" / "0003.result" for job in "ab")
    content = {
        "empty": b"",
        "cut": path.read_bytes()[:-1],
        "changed": path.read_bytes()[:-1] + b"\x08",
        "pickle": pickle.dumps([9]),
        "other task": path.with_name("0002.result").read_bytes(),
        "other job": other.read_bytes(),
    }
    path.write_bytes(content[fault])
    with pytest.raises(InputError, match=r"0003\.result is damaged, or of another job"):
        squares(tmp_path / "a", merge=True)


class Pair(NamedTuple):
    first: object
    second: object


def test_kept_values_keep_their_types():
    task = object()
    plain = [Counter(b=2, a=1), {("a", 1): {"x"}}, np.float32(0.1), np.str_(""), np.True_, None]
    arrays = [np.arange(6).reshape(2, 3).T, np.empty((0, 4)), np.array([["a"], [None]], object)]
    data = to_bytes(Pair(task, [*plain, *arrays, float("nan")]), [Pair], task)
    found = from_bytes(data, [Pair], task)
    assert repr(found) == repr(Pair(task, [*plain, *arrays, float("nan")]))
    assert all(array.flags.writeable for array in found.second[len(plain) : -1])
    with pytest.raises(KeyError):
        from_bytes(data, [], task)


def test_the_first_of_two_runs_that_start_at_once_wins(tmp_path, monkeypatch):
    path, link = tmp_path / "job.json", os.link
    monkeypatch.setattr("os.link", lambda *names: (path.write_text("first"), link(*names)))
    write_once(path, "second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shard", "0/4"], "I from 1 to N"),
        (["--shard", "5/4"], "I from 1 to N"),
        (["--shard", "3"], "such as 1/8"),
        (["--shard", "1/2", "--merge"], "a shard or the merge"),
        (["--shard", "1/2"], "as --out"),
    ],
)
def test_bad_options(options, message, drone):
    with pytest.raises(InputError, match=message):
        run_here("interactions", drone, *options)


def test_a_cluster_without_ray_says_what_to_install(drone, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r'pip install "\.\[ray\]"'):
        run_here("interactions", drone, "--cluster", "auto")


def test_a_result_with_an_odd_type_and_a_fitting_checksum(tmp_path, monkeypatch):
    odd = msgspec.msgpack.encode(["numpy", None, ",1", b""])
    monkeypatch.setattr("roadtest.base.kept_tasks.to_bytes", lambda *_: odd)
    squares(tmp_path, shard=(1, 1))
    with pytest.raises(InputError, match=r"0000\.result is damaged"):
        squares(tmp_path, merge=True)
