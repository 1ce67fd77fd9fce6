import io
import lzma
import pickle
import shutil
import sys

import numpy as np
import polars as pl
import shapely
from support import CASES, REFERENCE, TOLERANCE

import roadtest
from roadtest.formats import pickles

CASE_FOLDERS = {"own": CASES / "navsim"}
if REFERENCE:
    CASE_FOLDERS |= {name: REFERENCE / "cases" / "navsim" / name for name in ("av2", "town")}
TEAM = dict.fromkeys(("team_name", "authors", "email", "institution", "country"), "")
_CONTINUOUS = ("progress", "score", "weight")


class Case:
    def __init__(self, folder, scratch):
        self.folder, self.scenes = folder, roadtest.open(folder / "metric_cache")
        with np.load(folder / "trajectories.npz") as arrays:
            self.tokens, self.poses = arrays["tokens"].tolist(), arrays["poses"]
        self.plans = dict(zip(self.tokens, self.poses))
        options = {"filter": "data"} if sys.version_info >= (3, 12) else {}
        shutil.unpack_archive(next(folder.glob("*.tar.xz")), scratch, **options)
        self.maps = scratch / "maps"
        self.one_stage, self.two_stage = (
            folder / "config" / "train_test_split" / f"{name}_stage.yaml" for name in ("one", "two")
        )

    def expected(self, name):
        table = read_table(next(self.folder.glob(f"expected.{name}.csv*")))
        return table.filter(pl.col("plan") >= 0) if "plan" in table.columns else table

    def first_stage(self, plan):
        return {token: poses[plan] for token, poses in self.plans.items() if len(token) == 16}

    def copy_of_cache(self, folder, name="metric_cache"):
        copy = shutil.copytree(self.folder / name, folder / name, copy_function=shutil.copyfile)
        for path in [copy, *copy.rglob("*/")]:
            path.chmod(0o755)
        return roadtest.open(copy)


def read_table(path):
    names = ("token", "previous_token", "second_stage_token")
    return pl.read_csv(
        path, schema_overrides=dict.fromkeys(names, pl.String), infer_schema_length=None
    )


def assert_column(found, expected, name):
    """Discrete terms are equal."""
    tolerance = TOLERANCE["driving"] if any(word in name for word in _CONTINUOUS) else 0
    np.testing.assert_allclose(found, expected, 0, tolerance, err_msg=name)


def assert_same_table(found, expected):
    found, expected = read_table(found), read_table(expected)
    assert found.columns == expected.columns
    assert found[-1, "token"] == expected[-1, "token"]
    found, expected = found.sort("token"), expected.sort("token")
    assert found["token", "valid"].equals(expected["token", "valid"])
    for name in expected.columns[3:]:
        ours, theirs = (table[name].cast(pl.Float64).to_numpy() for table in (found, expected))
        np.testing.assert_allclose(ours, theirs, 0, TOLERANCE["driving"], err_msg=name)


class Editable:
    """An object of a trusted test pickle, to change and write back."""

    def __init__(self, *arguments):
        self.arguments = list(arguments)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("numpy"):
            newer = np.lib.NumpyVersion(np.__version__) >= "2.0.0"
            return super().find_class(module.replace(".core", "._core" if newer else ".core"), name)
        return type(name, (Editable,), {"named": f"{module}.{name}"})


def editable(path):
    data = path.read_bytes()
    return _Unpickler(io.BytesIO(data if data[0] == 0x80 else lzma.decompress(data))).load()


def writable(value):
    if isinstance(value, Editable):
        if "arguments" in vars(value):
            return pickles.Call(value.named, tuple(map(writable, value.arguments)))
        return pickles.Instance(type(value).named, writable(vars(value)))
    if isinstance(value, dict):
        return {key: writable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)) or getattr(value, "dtype", None) == np.dtype(object):
        return [writable(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def rewrite(path, edit):
    edit(content := editable(path))
    with lzma.open(path, "wb", preset=0) as file:
        pickles.dump(writable(content), file)


def as_training_cache(cache, earned_m):
    """Change an editable cache of NAVSIM 1."""
    type(cache).named = "navsim.planning.metric_caching.train_metric_chache.MetricCache"
    del cache.trajectory
    cache.pdm_progress, cache.unknown_field = np.array([earned_m]), {"any": [1]}
    line = shapely.LineString([(pose.x, pose.y) for pose in cache.centerline.arguments[0]])
    cache.centerline = type("", (Editable,), {"named": "shapely.io.from_wkb"})(line.wkb)
    lists = cache.drivable_area_map.arguments
    lists[2] = [np.array(shapely.from_wkb(p.arguments[0]).exterior.coords) for p in lists[2]]
