"""Every interface takes a model's output as it leaves the model: on a GPU, with gradients."""

import json

import numpy as np
import pytest

import roadtest
from roadtest.base.arrays import as_array


class Tensor:
    """Refuses to become an array for the reasons that torch does."""

    def __init__(self, values, *obstacles):
        self.values, self.obstacles = values, set(obstacles)
        self.dtype = "torch.bfloat16" if "bfloat16" in obstacles else values.dtype

    def _without(self, obstacle):
        return Tensor(self.values, *self.obstacles - {obstacle})

    def detach(self):
        return self._without("gradient")

    def cpu(self):
        return self._without("gpu")

    def float(self):
        return self._without("bfloat16")

    def __array__(self, dtype=None, copy=None):
        if self.obstacles:
            raise TypeError(self.obstacles)
        return self.values


def tensor(values):
    values = np.asarray(values)
    return Tensor(values, "gpu", *["gradient", "bfloat16"] * (values.dtype == np.float32))


def coarse(values):
    """Rounded to what bfloat16 holds."""
    return (np.array(values, np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)


def detection(wrap, folder):
    random = np.random.default_rng(0)
    center_m, rest = coarse(random.normal(0, 9, (9, 3))), coarse(random.random((9, 5)) + 1)

    def boxes(wrap, shift_m, **more):
        return roadtest.Boxes.from_arrays(
            ["frame"] * 9,
            center_m=wrap(coarse(center_m + shift_m)),
            size_lwh_m=wrap(rest[:, :3]),
            yaw_rad=wrap(rest[:, 3]),
            label=["car"] * 9,
            **more,
        )

    found = boxes(wrap, 0.5, score=wrap(rest[:, 4] / 2))
    return roadtest.score_detection(found, boxes(np.asarray, 0)).metrics


def lidarseg(wrap, folder):
    truth = np.repeat([4, 7, 11], 100)
    return roadtest.score_lidarseg([("scene", wrap(truth), wrap(np.roll(truth, 5)))]).metrics


def panoptic(wrap, folder):
    truth = np.repeat([4001, 7002, 11000], 100)
    return roadtest.score_panoptic([("scene", wrap(truth), wrap(np.roll(truth, 5)))] * 2).metrics


def occupancy(wrap, folder):
    truth = np.full((200, 200, 16), 17, np.uint8)
    truth[:, :, 1], truth[120:130, 90:110, 2:6] = 11, 4
    frame = roadtest.OccupancyFrame(
        "frame",
        wrap(np.roll(truth, 4, axis=0)),
        truth=wrap(truth),
        mask=wrap(np.ones(truth.shape, bool)),
        origins_m=wrap(coarse([[1, 0, 2]])),
    )
    return roadtest.score_occupancy([frame]).metrics


def vector_map(wrap, folder):
    lines = coarse([[[-1.75, -30], [-1.75, 30]], [[1.75, -30], [1.75, 30]]])
    frame = {"vectors": wrap(lines), "scores": wrap(coarse([0.9, 0.5])), "labels": wrap([0, 0])}
    tokens = roadtest.open(folder / "town").texts("sample", "token")
    frames = ((token, frame) for token in tokens)
    return roadtest.score_vector_map(frames, folder / "town", protocol="maptr").metrics


def bev_map(wrap, folder):
    with np.load(folder / "town-map-grids.npz") as grids:
        frames = ((token, wrap(coarse(grids[token]))) for token in grids)
        return roadtest.score_bev_map(frames, folder / "town").metrics


def open_loop(wrap, folder):
    plans = json.loads((folder / "town-open-loop.json").read_text())
    plans = {token: wrap(coarse(plan)) for token, plan in plans.items()}
    return roadtest.score_open_loop(plans, folder / "town").metrics


def forecast(wrap, folder):
    modes_m = coarse(np.random.default_rng(0).normal(size=(8, 2, 60, 2)))
    given = modes_m, coarse(np.full((8, 2), 0.5)), modes_m[::-1, 0].copy()
    return roadtest.forecast_errors(*map(wrap, given), valid=wrap(np.ones((8, 60), bool)))


@pytest.mark.parametrize(
    "score", [detection, lidarseg, panoptic, occupancy, vector_map, bev_map, open_loop, forecast]
)
def test_tensors_score_as_arrays_do(score, demo):
    np.testing.assert_equal(score(tensor, demo[0]), score(np.asarray, demo[0]))


def test_plans_as_a_tensor_or_a_list_of_them(small):
    poses = coarse(small.poses)
    expected = roadtest.score_plans(small.scenes, small.tokens, poses)
    for given in (tensor(poses), [*map(tensor, poses)]):
        np.testing.assert_equal(roadtest.score_plans(small.scenes, small.tokens, given), expected)


def test_tensors_in_nested_lists_and_in_a_table_of_pairs():
    rows = [[tensor(np.float32(x)), tensor(np.float32(x + 1))] for x in (0, 2)]
    assert as_array(rows).tolist() == [[0, 1], [2, 3]]
    # Bumpers 6 m apart close at 3 m/s.
    pair = {"x": (0, 10), "y": (0, 0), "vx": (3, 0), "vy": (0, 0), "yaw": (0, 0)}
    pair |= {"length": (4, 4), "width": (2, 2)}
    table = {
        f"{name}_{side}": tensor(np.float32([value]))
        for name, values in pair.items()
        for side, value in zip("ij", values)
    }
    assert roadtest.measure_pairs(table)["ttc_s"].tolist() == [2]
