"""`--cluster` on a real Ray cluster of two nodes on loopback. Only other processes import Ray."""

import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed_support import (
    SMALL_TASKS,
    assert_same_output,
    job_lines,
    run_here,
    write_recordings,
)
from support import COMMAND, command

DRIVER = """
import importlib, json, sys
import ray, roadtest
from roadtest.cli import app

address, constants, lines = json.loads(sys.argv[1])
ray.init(address)

def refusal(run):
    try:
        run()
    except roadtest.InputError as error:
        return str(error)

def set_constants(constants):
    for name, value in constants.items():
        module, _, constant = name.rpartition(".")
        setattr(importlib.import_module(module), constant, value)

def run(line):
    app([*line, "--cluster", address], standalone_mode=False)

def with_an_object():
    with roadtest.distributed(cluster=address):
        roadtest.drive(lines["drive"][1], lambda seen: [], "closed-loop")

set_constants(constants)
for line in lines.values():
    run(line)
drive = ["drive", lines["drive"][1], "--scenes", "1", "--out", "failed", "--planner"]
found = [refusal(with_an_object), refusal(lambda: run([*drive, "absent:Planner"]))]
set_constants({"roadtest.base.cluster.__version__": "0.0.1"})
found.append(refusal(lambda: run([*drive, "idm"])))
print(json.dumps(found))
"""

# It notes each scene that is driven. It starts once both nodes have a task, or a quick node could
# take them all. Then one worker dies, and the last recording waits.
PLANNER = """
import os, signal, sys, time
from roadtest.sim.planners.basic import ConstantVelocity

class Planner(ConstantVelocity):
    def plan(self, observations):
        for seen in observations:
            if "ray" in sys.modules and "noted" not in seen.memory:
                seen.memory["noted"] = True
                self.note(seen.token)
        return super().plan(observations)

    def note(self, token):
        node = sys.modules["ray"].get_runtime_context().get_node_id()
        os.makedirs(f"nodes/{node}", exist_ok=True)
        while len(os.listdir("nodes")) < 2:
            time.sleep(0.05)
        try:
            os.mkdir("killed")
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
        while token.startswith("02") and os.path.exists("wait"):
            time.sleep(0.05)
        with open("driven", "a") as file:
            print(token, file=file)
"""


@pytest.fixture(scope="module")
def cluster():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    # pytest's own folders have names that are too long for Ray's sockets.
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps to loopback.
        }
        line, pipe = [sys.executable, Path(__file__).with_name("ray_nodes.py")], subprocess.PIPE
        with subprocess.Popen(line, env=env, stdin=pipe, stdout=pipe, text=True) as nodes:
            address = nodes.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, env=env)


@pytest.fixture(scope="module")
def drone(tmp_path_factory):
    return write_recordings(tmp_path_factory.mktemp("drone"))


def test_a_cluster_gives_what_one_machine_gives(cluster, small, drone, tmp_path, monkeypatch):
    for name, value in SMALL_TASKS.items():
        monkeypatch.setattr(name, value)
    every = job_lines(small, drone, tmp_path)
    lines = {
        job: every[job] for job in ["label", "score", "drive", "logs", "mined", "interactions"]
    }
    for job, line in lines.items():
        run_here(*line, "--out", tmp_path / "whole" / job)
        line += ["--out", job]
    task = json.dumps([cluster.address, SMALL_TASKS, lines])
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, task],
        env=cluster.env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "Cluster: 2 nodes, 2 cores" in done.stderr
    for job in lines:
        assert_same_output(tmp_path / job, tmp_path / "whole" / job)
    an_object, absent, version = json.loads(done.stdout.splitlines()[-1])
    assert "Give its name, as module:object" in an_object
    assert absent.startswith(f"Node {socket.gethostname()}: Planner absent:Planner: loading it")
    assert "Install 0.0.1 there" in version


def test_a_job_outlives_a_killed_worker_and_a_killed_driver(cluster, drone, tmp_path):
    (tmp_path / "mine.py").write_text(PLANNER)
    line = ["drive", str(drone), "--planner", "mine:Planner", "--scenes", "6"]
    assert command(*line, "--out", "whole", cwd=tmp_path).returncode == 0
    line += ["--out", "out", "--cluster", cluster.address]
    (tmp_path / "wait").touch()
    with subprocess.Popen([*COMMAND, *line], env=cluster.env, cwd=tmp_path) as driver:
        try:
            deadline = time.monotonic() + 600
            while len(list(tmp_path.glob("out/.tasks/1/*.result"))) < 2:
                assert driver.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            driver.kill()
    assert (tmp_path / "killed").exists()
    before = (tmp_path / "driven").read_text().splitlines()
    assert len(before) == 4

    (tmp_path / "wait").unlink()
    done = command(*line, env=cluster.env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_same_output(tmp_path / "out", tmp_path / "whole")
    times = Counter((tmp_path / "driven").read_text().splitlines())
    assert len(times) == 6
    assert all(times[token] == 1 for token in before)
    assert len(list(tmp_path.glob("nodes/*"))) == 2


def test_news_of_a_dead_worker_stays_out_of_the_output(cluster):
    script = f"""
import os, roadtest
from roadtest.base.distribution import distribution

with roadtest.distributed(cluster={cluster.address!r}):
    try:
        list(distribution().cluster.map(os._exit, [1]))
    except roadtest.InputError as error:
        print(error)
"""
    line = [sys.executable, "-c", script]
    done = subprocess.run(line, env=cluster.env, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("The cluster could not finish a task (WorkerCrashedError).")
    assert done.stdout.count("\n") == 1
    assert "worker died" in done.stderr


def test_ctrl_c_ends_a_driver_that_waits_for_its_tasks(cluster):
    script = f"""
import signal, time, roadtest, roadtest.cli as cli
from roadtest.base.distribution import distribution

def job(**_):
    with roadtest.distributed(cluster={cluster.address!r}):
        for _ in distribution().cluster.map(time.sleep, [0, 1e6]):
            print("waiting", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.app = job
cli.main()
"""
    line = [sys.executable, "-c", script]
    with subprocess.Popen(line, env=cluster.env, stdout=subprocess.PIPE, text=True) as driver:
        try:
            assert driver.stdout.readline() == "waiting\n"
            driver.send_signal(signal.SIGINT)
            assert driver.wait(60) == -signal.SIGINT
        finally:
            driver.kill()


def test_an_address_without_a_cluster_is_refused(cluster, drone):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unanswered.getsockname()[1]}"
        # A name with an empty label is refused before anything is looked up.
        cases = {closed: "Cannot join", "local": "Give HOST:PORT", "..:1": "Cannot join"}
        for address, message in cases.items():
            done = command("interactions", drone, "--cluster", address, env=cluster.env)
            assert done.returncode == 2
            assert message in done.stderr
