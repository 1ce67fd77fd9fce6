import fcntl
import json
import os
import sys

import hypothesis
import pytest
from driving_support import CASE_FOLDERS, Case
from support import REFERENCE, command

from roadtest.synth.nuscenes import write_detection_example
from roadtest.synth.town import make_town

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# One browser and one Ray will do.
collect_ignore = ["test_pages.py", "test_cluster.py"] if sys.version_info < (3, 10) else []


def pytest_collection_modifyitems(items):
    """The demo compiles most kernels, so the tests that follow it find them ready."""
    items.sort(key=lambda item: "demo" not in item.fixturenames)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if REFERENCE and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"With ROADTEST_REFERENCE set, a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory, shared_folder):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["NUMBA_CACHE_DIR"] = str(shared_folder / "kernels")


@pytest.fixture(scope="session")
def reference():
    if REFERENCE is None:
        pytest.skip("ROADTEST_REFERENCE is not set")
    return REFERENCE


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """The data root and the result file of two short scenes. Do not change them."""
    return write_detection_example(make_town(scenes=2, seconds=10), tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="session")
def demo(shared_folder):
    """The folder that `roadtest demo` writes, and what it prints. Do not change it."""
    with (shared_folder / "demo.txt").open("a+") as printed:
        fcntl.flock(printed, fcntl.LOCK_EX)
        if not printed.seek(0, os.SEEK_END):
            done = command("demo", cwd=shared_folder)
            assert done.returncode == 0, done.stderr
            printed.write(done.stdout)
        printed.seek(0)
        return shared_folder / "roadtest-demo", printed.read()


@pytest.fixture
def own_town(tmp_path):
    """The same, to change at will."""
    return write_detection_example(make_town(scenes=2, seconds=10), tmp_path)


@pytest.fixture
def document(town):
    return json.loads(town[1].read_text())


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("roadtest.formats.json_pieces.PIECE_BYTES", 16)


@pytest.fixture(scope="session", params=CASE_FOLDERS)
def case(request, tmp_path_factory):
    """Each NAVSIM case in turn."""
    return Case(CASE_FOLDERS[request.param], tmp_path_factory.mktemp("maps"))


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The NAVSIM case that the repository holds."""
    return Case(CASE_FOLDERS["own"], tmp_path_factory.mktemp("maps"))
