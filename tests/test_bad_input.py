"""Damaged input gives a result or an `InputError`. `fuzzing.py` tries far more of it."""

import json
import pickle
import sqlite3
import zipfile
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
from fuzzing import READERS, harmful
from support import CASES, refused_quickly

from roadtest import InputError
from roadtest.formats.arrays import read_npy
from roadtest.formats.nuscenes.plans import read_plans
from roadtest.formats.nuscenes.sensor_files import read_lidar, read_radar
from roadtest.formats.torch_pickles import saved

# Checkpoints are in nn/, with all that needs torch.
QUICK = [
    name for name in READERS if name != "checkpoint" and (name != "coco" or find_spec("hotcoco"))
]


def sound(name, folder):
    """A reader's files by name, and its call."""
    (folder / "inputs").mkdir()
    files, call = READERS[name](folder / "inputs")
    return {path.name: path for path in files}, lambda: call(files[0], folder / "out")


@pytest.mark.parametrize("name", QUICK)
def test_a_seeded_share_of_the_fuzzing(name, tmp_path):
    assert harmful(name, tmp_path, range(6)) == []


def test_a_tensor_on_an_empty_storage_reads_no_stray_memory(tmp_path):
    path = tmp_path / "empty.pt"
    with zipfile.ZipFile(CASES / "torch-pickles/zip.pt") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, b"" if "/data/" in name else old.read(name))
    with saved(path) as file, pytest.raises(ValueError, match="outside its storage"):
        file.array(file.content["float"])


@pytest.mark.parametrize("table", ["sample_data.json", "surface_ann.json"])
def test_half_a_character_in_a_key(table, tmp_path):
    files, call = sound("nuimages", tmp_path)
    first, *rest = json.loads(files[table].read_text())
    files[table].write_text(json.dumps([{**first, "\ud800": 1}, *rest]))
    with pytest.raises(InputError, match=f"{table}: record '{first['token']}'"):
        call()


def test_a_mask_that_is_not_utf8(tmp_path):
    files, call = sound("nuimages", tmp_path)
    path = files["surface_ann.json"]
    path.write_bytes(path.read_bytes().replace(b'"counts": "', b'"counts": "\xff'))
    with pytest.raises(InputError, match=r"surface_ann\.json: this is not UTF-8"):
        call()


def test_an_unknown_task_names_the_results(tmp_path):
    _, call = sound("panoptic", tmp_path)
    for path in (tmp_path / "inputs").rglob("submission.json"):
        path.write_text('{"meta": {"task": true}}')
    with pytest.raises(InputError, match=r"inputs.*: meta\.task"):
        call()


def test_an_infinite_id_in_a_geopackage(tmp_path):
    files, call = sound("geopackage", tmp_path)
    with closing(sqlite3.connect(files["map.gpkg"])) as database, database:
        database.execute("update lane_connectors set exit_lane_fid = 9e999")
    with pytest.raises(InputError, match="not a whole nuPlan map"):
        call()


@pytest.mark.parametrize(("width", "depth"), [(2, 40), (100, 7)])
def test_a_pickle_that_repeats_one_list_is_refused(width, depth, tmp_path):
    plan = 0.0
    for _ in range(depth):
        plan = [plan] * width
    (tmp_path / "plans.pkl").write_bytes(pickle.dumps({"a": plan}))
    with refused_quickly(r"plans\.pkl: the plan of 'a'"):
        read_plans(tmp_path / "plans.pkl")


@pytest.mark.parametrize("read", [read_lidar, read_radar])
def test_a_huge_scan_is_refused_unread(read, tmp_path):
    with (tmp_path / "scan").open("wb") as file:
        file.truncate(600 << 20)
    with refused_quickly("scan: over the limit of 512 MiB", megabytes=100):
        read(tmp_path / "scan")


@pytest.mark.parametrize(("old", "new"), [(b"<f8", b",f8"), (b" 'shape", b"b'shape"), (b"}", b"(")])
def test_a_damaged_header_of_an_array(old, new, tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones(3))
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=r"a\.npy: this is not a whole"):
        read_npy(path)


def test_half_a_character_in_the_name_of_a_segment(tmp_path):
    files, call = sound("vector_map_truth", tmp_path)
    segment, *_ = json.loads(files["gt_challenge.json"].read_text()).values()
    files["gt_challenge.json"].write_text(json.dumps({"\ud800": segment}))
    with pytest.raises(InputError, match=r"gt_challenge\.json: it is malformed"):
        call()
