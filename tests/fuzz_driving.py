"""NAVSIM's and nuPlan's files, for `fuzzing.py`."""

from fuzz_readers import copies, first, reader
from support import CASES, unpack

from roadtest.formats.navsim.metric_cache import read_metric_cache
from roadtest.formats.nuplan_map import read_map
from roadtest.selftest.tasks import INPUTS


@reader
def geopackage(folder):
    (path,) = first(unpack(INPUTS, folder, "cuts"), "map.gpkg")
    return [path], lambda path, out: read_map(path)


@reader
def metric_cache(folder):
    (path,) = copies(folder, *first(CASES / "navsim/metric_cache", "*.pkl"))
    return [path], lambda path, out: read_metric_cache(path, "token", "log")
