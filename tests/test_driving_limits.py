"""The limits that the docs state, and what fuzzing found."""

import json
import lzma
import pickle
import shutil

import numpy as np
import pytest
from driving_support import editable, rewrite
from support import refused_quickly

import roadtest
from roadtest import InputError
from roadtest.formats.navsim.log_file import read_sensing
from roadtest.formats.navsim.split import read_split
from roadtest.formats.nuplan_map import INDEX, find_map

STRAIGHT = np.arange(1, 9)[:, None] * np.array([4.0, 0, 0])


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def test_files_over_a_gibibyte(small, tmp_path):
    scenes, token, size = small.copy_of_cache(tmp_path), small.tokens[0], (1 << 30) + 1
    with refused_quickly(r"metric_cache\.pkl: over the limit of 1024 MiB", megabytes=200):
        scenes[sparse(scenes.path(token), size).parent.name]
    with refused_quickly(r"plans\.pkl: over the limit of 1024 MiB", megabytes=200):
        roadtest.score_driving(sparse(tmp_path / "plans.pkl", size), small.scenes)
    with refused_quickly(r"plans\.npy: over the limit of 1024 MiB", megabytes=200):
        roadtest.label(sparse(tmp_path / "plans.npy", size), small.scenes, tmp_path / "labels")


def test_a_split_that_is_too_large_or_too_deep(tmp_path):
    (tmp_path / "packed.xz").write_bytes(lzma.compress(bytes(1 << 20), preset=0) * 4096)
    for path in (sparse(tmp_path / "plain.yaml", 4 << 30), tmp_path / "packed.xz"):
        with refused_quickly(f"{path.name}: over the limit of 64 MiB", megabytes=400):
            read_split(path)
    (tmp_path / "deep.yaml").write_text("[" * 10_000_000)
    with refused_quickly(r"deep\.yaml: .*nest"):
        read_split(tmp_path / "deep.yaml")


def test_a_plan_of_too_many_poses(small):
    endless = np.broadcast_to(np.zeros(3), (1, 1, 10**9, 3))
    with refused_quickly(r"shape \(1, 1, 1000000000, 3\)", megabytes=200):
        roadtest.score_plans(small.scenes, small.tokens[:1], endless, step_s=0.001)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tokens": None}, r"labels\.json: `roadtest label` did not write this"),
        ({"shard_scenes": 0}, r"labels\.json: `roadtest label` did not write this"),
        ({"tokens": ["other"]}, r"shard-000000\.npz: it does not hold the labels"),
        ({"plans": 2}, r"shard-000000\.npz: it does not hold the labels"),
    ],
)
def test_labels_that_do_not_fit_their_manifest(small, tmp_path, change, words):
    path = roadtest.label(STRAIGHT[None], small.scenes, tmp_path) / "labels.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=words):
        dict(roadtest.Labels(tmp_path))


def first_seen(cache):
    return cache.current_tracked_objects[0].tracked_objects.tracked_objects[0]


@pytest.mark.parametrize(
    ("holder", "field", "value", "words"),
    [
        (lambda cache: first_seen(cache)._box._center, "x", np.nan, "pose now is not finite"),
        (lambda cache: first_seen(cache)._box, "_width", -2.0, "a negative one"),
        (
            lambda cache: cache.human_trajectory.trajectory_sampling,
            "interval_length",
            1e-300,
            "step",
        ),
        (lambda cache: cache.map_parameters, "map_name", 7, "expected str"),
    ],
)
def test_a_cache_with_an_impossible_field(small, tmp_path, holder, field, value, words):
    scenes, token = small.copy_of_cache(tmp_path), small.tokens[0]

    def spoil(cache):
        setattr(holder(cache), field, value)
        del cache.future_tracked_objects, cache.observation._detections_tracks  # Slow to write.

    rewrite(scenes.path(token), spoil)
    with pytest.raises(InputError, match=rf"metric_cache\.pkl: .*{words}"):
        scenes[token]


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [
        ("log_name", lambda _: "\ud800", "can't encode"),
        ("roadblock_ids", lambda _: np.frombuffer(b"\xff" * 4, "<U1"), "not text"),
        ("timestamp", lambda time_us: time_us * 1000, "not in microseconds"),
        ("anns", lambda seen: seen | {"gt_boxes": -seen["gt_boxes"]}, "negative size"),
        ("map_location", lambda _: "x" * 300, "maps"),
    ],
)
def test_a_log_with_an_impossible_field(small, tmp_path, field, change, words):
    shutil.copytree(small.maps.parent, tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.glob("navsim_logs/test/*.pkl")
    frames = [frame | {field: change(frame[field])} for frame in editable(path)]
    path.write_bytes(pickle.dumps(frames))
    with pytest.raises(InputError, match=words):
        roadtest.open_logs(tmp_path)[small.tokens[0]]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("data_path", "a\0.jpg", "cannot be a file's name"),
        ("cam_intrinsic", [["1"] * 3] * 3, "cam_intrinsic is not numbers"),
        ("sensor2lidar_translation", np.zeros(2), r"translation is not numbers of shape \(3,\)"),
    ],
)
def test_a_log_with_an_impossible_camera(small, tmp_path, field, value, words):
    frame = editable(next(small.maps.parent.glob("navsim_logs/test/*.pkl")))[0]
    frame["cams"]["CAM_F0"][field] = value
    (tmp_path / "log.pkl").write_bytes(pickle.dumps([frame]))
    with pytest.raises(InputError, match=rf"log\.pkl: .*{words}"):
        read_sensing(tmp_path / "log.pkl", tmp_path)


def test_an_index_of_maps_that_is_too_deep(tmp_path):
    for version in "12":
        (tmp_path / "town" / version).mkdir(parents=True)
        (tmp_path / "town" / version / "map.gpkg").touch()
    (tmp_path / INDEX).write_text("[" * 1_000_000)
    with pytest.raises(InputError, match="several versions"):
        find_map(tmp_path, "town")


def test_tokens_that_are_not_text(small, tmp_path):
    np.savez(tmp_path / "plans.npz", tokens=["\ud800"], poses=[STRAIGHT])
    with pytest.raises(InputError, match=r"plans\.npz: .* cannot be a token"):
        roadtest.score_driving(tmp_path / "plans.npz", small.scenes)
