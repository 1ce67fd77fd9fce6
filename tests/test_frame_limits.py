"""The limits and the names of the frame-by-frame tasks and of `derive`, and what fuzzing found."""

import gzip
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from support import capped, dump, load, refused_quickly

import roadtest
from roadtest import InputError, OccupancyFrame
from roadtest.formats.occupancy import read_result
from roadtest.formats.ray_submission import open_rays
from roadtest.synth.map_expansion import write_map_expansion
from roadtest.synth.point_labels import write_point_example
from roadtest.synth.town import make_town

GRID = np.full((200, 200, 16), 17, np.uint8)
LINE = {"vectors": [np.eye(2)], "scores": [1], "labels": [0]}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    town = make_town(scenes=2, seconds=1)
    root, results = write_point_example(town, tmp_path_factory.mktemp("points"), every=32)
    write_map_expansion(town.road_map, root)
    return root, results


@pytest.fixture
def root(example, tmp_path):
    return shutil.copytree(example[0], tmp_path / "data")


def change(root, table, **fields):
    """The first record."""
    path = root / f"v1.0-town/{table}.json"
    first, *rest = load(path)
    dump([first | fields, *rest], path)


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def bomb(path, member, megabytes):
    """A zip that says it unpacks to so much."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(member, b"0")
        archive.getinfo(member).file_size = megabytes << 20
    return path


def test_too_many_points(example, tmp_path):
    root, results = example[0], shutil.copytree(example[1], tmp_path / "results")
    roadtest.derive_panoptic(root, tmp_path / "truth")
    hollow(scan := min(results.rglob("*.bin")), 2**24 + 1)
    with refused_quickly("bin: over the limit of 16,777,216 points"):
        roadtest.score_lidarseg(results, root)
    with refused_quickly("zip: over the limit of 16 MiB"):
        roadtest.score_lidarseg(bomb(tmp_path / "a.zip", scan.name, 17), root, missing="skip")
    bomb(min(results.rglob("*.npz")), "data.npy", 129)
    with refused_quickly("npz: over the limit of 128 MiB"):
        roadtest.score_panoptic(results, root, truth=tmp_path / "truth")
    labels = np.broadcast_to(4001, 2**40)
    with refused_quickly("'a/0': over the limit of 16,777,216 points", megabytes=100):
        roadtest.score_panoptic([("a", labels, labels)])


def test_too_high_an_index(root, example):
    change(root, "category", index=65)
    with refused_quickly("no `index` of its own from 0 to 64"):
        roadtest.score_lidarseg(example[1], root)


def test_too_large_a_grid(tmp_path):
    with refused_quickly("over the limit of 64 MiB", megabytes=50):
        read_result(bomb(tmp_path / "a.npz", "pred.npy", 65), flow=False)
    truth = {"a": np.ones((6, 2, 2), bool)}
    (tmp_path / "each").mkdir()
    for results in (hollow(tmp_path / "each/a.npy", 257 << 20).parent, tmp_path / "a.npz"):
        bomb(tmp_path / "a.npz", "a.npy", 257)
        with refused_quickly("over the limit of 256 MiB", megabytes=200):
            roadtest.score_bev_map(results, truth=truth, workers=1)


def test_too_many_rays(tmp_path, monkeypatch):
    path = tmp_path / "rays.gz"
    path.write_bytes(gzip.compress(b"\x80\x04" + pickle.BINBYTES8 + (2**40).to_bytes(8, "little")))
    with refused_quickly("over the limit of 16 MiB", megabytes=50), open_rays(path):
        pass
    monkeypatch.setattr("roadtest.formats.ray_submission._MOST_IN_ARRAYS", 1000)
    path.write_bytes(gzip.compress(pickle.dumps([np.zeros(100), np.ones(100)])))
    with refused_quickly("GiB in arrays", megabytes=50), open_rays(path):
        pass


def test_too_many_lines():
    frame = {name: values * 2001 for name, values in LINE.items()}
    with refused_quickly("2,001 lines.*at most 2,000"):
        roadtest.score_vector_map({"a": frame}, truth={"a": LINE}, protocol="maptr")
    zigzag = LINE | {"vectors": [[(-4000, 0), (4000, 0)] * 10_000]}
    with refused_quickly("runs over 5,000 m"):
        roadtest.score_vector_map({"a": zigzag}, truth={"a": LINE}, protocol="challenge")


def test_the_longest_lines_need_little_memory():
    """Sampled all at once, they would take 270 MB."""
    long = {
        name: values * 32 for name, values in (LINE | {"vectors": [[(0, 9), (4999, 9)]]}).items()
    }
    results, truth = (dict.fromkeys(map(str, range(32)), frame) for frame in (long, LINE))
    roadtest.score_vector_map(truth, truth=truth, protocol="challenge", workers=1)  # It compiles.
    with capped(seconds=20, megabytes=200):
        run = roadtest.score_vector_map(results, truth=truth, protocol="challenge", workers=1)
    assert run.mean_ap == 0


def test_too_large_a_file_of_plans(example, tmp_path):
    with refused_quickly("over the limit of 64 MiB"):
        roadtest.score_open_loop(hollow(tmp_path / "plans.json", 65 << 20), example[0])


def test_too_wide_a_basemap(root, tmp_path):
    change(root, "ego_pose", translation=[1e7, 1e7, 0])
    with refused_quickly(r"The limit is 13\.1"):
        roadtest.derive_basemap(root, tmp_path / "out")


@pytest.mark.parametrize("name", ["../../../x", "{}/x", "..", "..\\x", "C:x", "a\0b"])
def test_no_name_leaves_the_folder(name, root, tmp_path):
    name, out, store = name.format(tmp_path), tmp_path / "deep/down/out", roadtest.open(root)
    for table, field, derive in [
        ("sample_data", "token", roadtest.derive_panoptic),
        ("sample", "token", roadtest.derive_occupancy),
        ("scene", "name", roadtest.derive_occupancy),
    ]:
        old = store.texts(table, field)[0]
        sound = {path: path.read_text() for path in store.folder.iterdir()}
        for path, text in sound.items():
            path.write_text(text.replace(f'"{old}"', json.dumps(name)))
        with pytest.raises(InputError, match=rf"{table}\.json: .*(cannot name a file|U\+0000)"):
            derive(root, out)
        for path, text in sound.items():
            path.write_text(text)
    assert list(tmp_path.iterdir()) == [root]


def test_a_location_is_escaped_in_the_name_of_its_basemap(root, tmp_path):
    change(root, "log", location="../x")
    roadtest.derive_basemap(root, tmp_path / "out", split="town-0000")
    assert sorted(tmp_path.iterdir()) == [root, tmp_path / "out"]
    assert (tmp_path / "out/..%2Fx.png").exists()


def test_grids_from_elsewhere_are_not_overwritten(root, tmp_path):
    store = roadtest.open(root)
    theirs = tmp_path / "occ3d/gts/town-0000" / store.texts("sample", "token")[0] / "labels.npz"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("official")
    with pytest.raises(InputError, match="holds grids that were not derived here"):
        roadtest.derive_occupancy(root, tmp_path / "occ3d")
    assert theirs.read_text() == "official"


def test_a_stopped_run_says_so_and_can_be_repeated(root, tmp_path):
    scan, out = root / load(root / "v1.0-town/sample_data.json")[-1]["filename"], tmp_path / "out"
    scan.rename(tmp_path / "away")
    with pytest.raises(InputError, match=scan.name):
        roadtest.derive_occupancy(root, out)
    assert not load(out / "occupancy.json")["finished"]
    (tmp_path / "away").rename(scan)
    assert roadtest.derive_occupancy(root, out).frames == len(list(out.rglob("labels.npz"))) == 4
    assert load(out / "occupancy.json")["finished"]


@pytest.mark.parametrize("table", ["ego_pose", "calibrated_sensor"])
@pytest.mark.parametrize("pose", [{"rotation": [0, 0, 0, 0]}, {"translation": [np.nan, 0, 0]}])
def test_a_pose_that_places_nothing_is_named(table, pose, root, tmp_path):
    change(root, table, **pose)
    samples = roadtest.open(root).texts("sample", "token")
    for call in [
        lambda: roadtest.score_vector_map(dict.fromkeys(samples, LINE), root, protocol="maptr"),
        lambda: roadtest.score_open_loop(dict.fromkeys(samples, np.ones((6, 2))), root),
        lambda: roadtest.score_occupancy([OccupancyFrame(samples[0], GRID, truth=GRID)], root),
        lambda: roadtest.derive_panoptic(root, tmp_path / "out"),
        lambda: roadtest.derive_basemap(root, tmp_path / "out"),
    ]:
        with pytest.raises(InputError, match=rf"{table}\.json: record .* has no usable pose"):
            call()


@pytest.mark.parametrize("scene", ["", "lost"])
def test_a_sample_of_no_scene_is_named(scene, root, example):
    change(root, "sample", scene_token=scene)
    with pytest.raises(InputError, match=r"sample\.json: record .* scene_token is empty or points"):
        roadtest.score_lidarseg(example[1], root)


@pytest.mark.parametrize(
    "fields",
    [
        {"labels": [[1], []]},
        {"mask": [[1], []]},
        {"origins_m": [["x", "y", "z"]]},
        {"origins_m": np.ones((1001, 3))},
    ],
)
def test_an_unusable_array_is_named(fields):
    frame = OccupancyFrame("a", GRID, truth=GRID, mask=GRID, origins_m=[[0, 0, 1]])
    with pytest.raises(InputError, match="frame 'a'"):
        roadtest.score_occupancy([frame._replace(**fields)])


def test_a_slice_counts_frames(example):
    found = roadtest.slices_of(
        roadtest.score_lidarseg(example[1], example[0]), ["scene = 'town-0000'", "class = 'car'"]
    )
    assert [figures["count"] for figures in found.values()] == [2, 4]
