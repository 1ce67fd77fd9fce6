import hashlib
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roadtest import InputError
from roadtest.geometry.rigid import Pose
from roadtest.sensors.dataset import Sensors
from roadtest.synth.lidar import GROUND, Solids, cast, scan
from roadtest.synth.long_tail.dataset import write_long_tail_town


def solids(center_m, half_m, is_round, yaw_rad=None):
    yaw_rad = np.zeros(len(is_round)) if yaw_rad is None else yaw_rad
    return Solids(
        np.array(center_m, float),
        np.array(half_m, float),
        yaw_rad,
        np.array(is_round),
        yaw_rad * 0 + 20,
    )


def marched(things, origin_m, ray, step_m):
    """The first of many points along the ray that is below ground or in a solid."""
    far_m = np.arange(0, 30, step_m)
    at_m = origin_m + far_m[:, None] * ray
    stopped = at_m[:, 2] < 0
    for center, half, yaw, is_round in zip(
        things.center_m, things.half_m, things.yaw_rad, things.round
    ):
        flat = (at_m - center).dot([1, 1j, 0]) * np.exp(-1j * yaw)
        local = np.column_stack([flat.real, flat.imag, at_m[:, 2] - center[2]]) / half
        stopped |= np.linalg.norm(local, 2 if is_round else np.inf, axis=1) <= 1
    return far_m[stopped.argmax()] if stopped.any() else 30


def test_the_nearest_surface_stops_a_ray():
    things = solids(
        [[10, 0, 1], [5, 0, 1], [0, 4, 1]], [[1, 1, 1], [1, 1, 1], [1, 2, 1]], [False, False, True]
    )
    rays = np.array([[[1, 0, 0]], [[0, 1, 0]], [[-0.8, 0, -0.6]], [[-1, 0, 0]]], float)
    range_m, hit = cast(things, np.array([0, 0, 1.0]), rays)
    assert range_m.ravel() == pytest.approx([4, 2, 1 / 0.6, np.inf])
    assert hit.ravel()[:3].tolist() == [1, 2, GROUND]


@given(st.integers(0, 1000))
def test_casting_equals_marching(seed):
    random, origin_m = np.random.default_rng(seed), np.array([0, 0, 1.8])
    around = random.uniform(4, 12, 6) * np.exp(1j * random.uniform(0, 1.5, 6))
    center_m = np.column_stack([around.real, around.imag, random.uniform(0, 2, 6)])
    things = solids(
        center_m, random.uniform(0.3, 2, (6, 3)), random.random(6) < 0.5, random.uniform(0, 7, 6)
    )
    bearing = np.exp(1j * (random.uniform(0, 1.5, (2, 1)) + random.normal(0, 0.1, (2, 2))))
    rays = np.stack([bearing.real, bearing.imag, random.uniform(-0.3, 0.1, (2, 2))], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    expected_m = [marched(things, origin_m, ray, 0.005) for ray in rays.reshape(-1, 3)]
    assert cast(things, origin_m, rays)[0].clip(max=30).ravel() == pytest.approx(
        expected_m, abs=0.006
    )


def test_a_wall_casts_a_shadow():
    wall = solids([[10, 0, 5]], [[0.5, 100, 10]], [False])
    points = scan(wall, Pose.of((0, 0, 2)), np.random.default_rng(0))
    assert 9.5 < points[:, 0].max() < 9.65
    assert points[points[:, 0] < 9, 2] == pytest.approx(-2, abs=0.06)


def test_the_tables_count_the_points_in_the_files(tmp_path):
    sensors = Sensors(write_long_tail_town(tmp_path, train_scenes=1, val_scenes=1))
    assert len(sensors) == 4
    lidar = sensors[3]["LIDAR_TOP"]
    boxes = lidar.boxes("ego")
    assert lidar.points("ego").inside(boxes).sum(axis=1).tolist() == boxes.num_points.tolist()
    assert (boxes.num_points == 0).any()
    assert np.unique(lidar.points(sweeps=3).age_s) == pytest.approx([0, 0.1, 0.2])


def test_a_scene_depends_on_the_seed_alone(tmp_path):
    def val_scans(name, **options):
        root = write_long_tail_town(tmp_path / name, val_scenes=1, **options)
        return hashlib.sha256(max(root.glob("samples/*/*")).read_bytes()).digest()

    first = val_scans("a", train_scenes=1, workers=1)
    assert first == val_scans("b", train_scenes=2, workers=2)
    assert first != val_scans("c", train_scenes=1, seed=1)
    with pytest.raises(InputError, match="not empty"):
        val_scans("a")


def test_generating_needs_no_torch_and_training_says_that_it_does(tmp_path):
    def without_torch(*words):
        program = "import sys; sys.modules['torch'] = None; from roadtest.cli import main; main()"
        return subprocess.run(
            [sys.executable, "-c", program, *words], capture_output=True, text=True
        )

    assert without_torch("generate", tmp_path, "--train-scenes=1", "--val-scenes=1").returncode == 0
    refused = without_torch("train", "detector", "--data", tmp_path, "--out", tmp_path / "a.npz")
    assert refused.returncode == 2
    assert refused.stderr.startswith("error: ")
    assert refused.stderr.endswith("pip install torch\n")
