"""Files of forecasts, and their maps, that are too large or damaged."""

import pickle

import numpy as np
import polars as pl
import pytest
from forecast_support import plain_scenario
from support import refused_quickly

import roadtest
from roadtest.formats.forecasts import read_submission
from roadtest.formats.torch_pickles import saved


def test_an_id_beyond_unicode(tmp_path):
    np.savez(tmp_path / "a.npz", track_id=np.array([0x110000], ">u4").view(">U1"))
    with pytest.raises(roadtest.InputError, match=r"a\.npz: .*a string is not text"):
        read_submission(tmp_path / "a.npz")


def test_arrays_that_unpack_to_too_much(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", forecast=np.zeros(1))
    content = bytearray(path.read_bytes())
    at = content.rindex(b"PK\1\2") + 24  # The member's size, in the directory.
    content[at : at + 4] = (1 + (1 << 30)).to_bytes(4, "little")
    path.write_bytes(content)
    with refused_quickly("over the limit of 1024 MiB", megabytes=100):
        read_submission(path)


def test_too_many_modes(tmp_path):
    names = "scenario_id track_id probability predicted_trajectory_x predicted_trajectory_y"
    zeros = pl.repeat(0, 5_000_001, dtype=pl.Int8, eager=True)
    pl.DataFrame(dict.fromkeys(names.split(), zeros)).write_parquet(tmp_path / "a.parquet")
    with refused_quickly("over the limit of 5,000,000 modes"):
        read_submission(tmp_path / "a.parquet")


@pytest.mark.parametrize(("size", "limit"), [(2 << 30, "1024 MiB"), (17 << 30, "16 GiB")])
def test_a_huge_pickle(tmp_path, size, limit):
    with (path := tmp_path / "sd_a.pkl").open("wb") as file:
        file.truncate(size)
    with refused_quickly(f"over the limit of {limit}", megabytes=100):
        saved(path).__enter__() if "GiB" in limit else roadtest.SampleSet(path)


def test_a_map_in_millimetres(tmp_path):
    scenario = plain_scenario()
    scenario["map_features"]["1"]["polyline"] *= 1e7
    (tmp_path / "sd_a.pkl").write_bytes(pickle.dumps(scenario))
    with refused_quickly("km of lines, over the limit of 100,000", seconds=60):
        roadtest.SampleSet(tmp_path)
