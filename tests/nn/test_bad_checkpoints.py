import zipfile

import pytest

pytest.importorskip("torch")

from fuzzing import harmful

from roadtest import InputError
from roadtest.nn import load_forecaster


def test_a_seeded_share_of_the_fuzzing(tmp_path):
    assert harmful("checkpoint", tmp_path, range(6)) == []


def test_a_damaged_header_in_a_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        archive.writestr("roadtest.json", '{"format": 1, "kind": "", "step": 1, "settings": {}}')
        archive.writestr("a.npy", b"\x93NUMPY\1\0\2\0{(")
    with pytest.raises(InputError, match=r"model\.npz: this is no checkpoint"):
        load_forecaster(tmp_path / "model.npz")
