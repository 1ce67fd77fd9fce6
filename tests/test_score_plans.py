import multiprocessing
import pickle
from dataclasses import replace

import numpy as np
import pytest
import shapely

from roadtest import InputError, score_plans
from roadtest.geometry.plane import placed
from roadtest.geometry.shapes import Shapes
from roadtest.metrics.driving.rules import DAC, EP, HC, LK, NC, TTC, V2
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import PACIFICA, Plans, Scenario, Tracks, Vehicle
from roadtest.sim.scorer import judge
from roadtest.sim.traffic import Replay


def assert_identical(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


@pytest.mark.parametrize(("traffic", "plans"), [("replay", 2200), ("reactive", 40)])
def test_threads_and_batches_change_no_bit(small, traffic, plans):
    random, tokens = np.random.default_rng(0), small.tokens[:2]
    poses = small.poses[:2, random.integers(32, size=plans)] * random.uniform(
        0.8, 1.2, (2, plans, 1, 3)
    )
    options = {"traffic": traffic, "maps": small.maps, "details": True}
    whole = score_plans(small.scenes, tokens, poses, workers=1, **options)
    assert_identical(score_plans(small.scenes, tokens, poses, workers=3, **options), whole)
    for part in (slice(0, 1), slice(3, 10), slice(17, 230)):
        alone = score_plans(small.scenes, tokens[1:], poses[1:, part], **options)
        assert_identical(alone, {name: values[1:, part] for name, values in whole.items()})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_in_the_workers_of_a_loader(small, method):
    poses = np.tile(small.poses[:2], (1, 40, 1, 1))
    expected = score_plans(small.scenes, small.tokens[:2], poses)
    with multiprocessing.get_context(method).Pool(1) as pool:
        pending = pool.apply_async(score_plans, (small.scenes, small.tokens[:2], poses))
        assert_identical(pending.get(timeout=120), expected)
    assert len(pickle.dumps(small.scenes)) < 1000


def test_lists_and_shared_plans(small):
    expected = score_plans(small.scenes, small.tokens, small.poses[[0] * len(small.tokens)])
    found = score_plans(small.scenes, np.array(small.tokens), small.poses[:1].tolist())
    assert_identical(found, expected)


def test_weights(small):
    scores = score_plans(small.scenes, small.tokens, small.poses, weights={EP: 10, LK: 0})
    gates = np.prod([scores[name] for name in V2.gates], axis=0)
    expected = gates * (10 * scores[EP] + 5 * scores[TTC] + 2 * scores[HC]) / 17
    np.testing.assert_allclose(scores["score"], expected)


def test_absurd_plans_just_fail(small):
    poses = (
        np.random.default_rng(0).normal(0, 1, (1, 64, 8, 3))
        * np.geomspace(30, 1e7, 64)[:, None, None]
    )
    for traffic in ("replay", "reactive"):
        scores = score_plans(
            small.scenes, small.tokens[:1], poses, traffic=traffic, maps=small.maps
        )
        assert np.isfinite(scores["score"]).all()
        assert not scores[HC].any()


def spoiled(poses):
    poses = poses.copy()
    poses[1, 4, 2, 0] = np.nan
    return poses


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: {"poses": spoiled(c.poses)}, r"poses\[1, 4, 2\], in scene \w+, is \[nan"),
        (lambda c: {"poses": c.poses[:, 0]}, r"shape \(8, 8, 3\). Give \(B, K, T, 3\)"),
        (lambda c: {"poses": c.poses[..., :2]}, "x, y and heading"),
        (lambda c: {"poses": c.poses[:3]}, "for 8 tokens"),
        (lambda c: {"poses": c.poses[:, :0]}, "at least one plan"),
        (lambda c: {"poses": np.zeros((1, 1, 9, 3))}, "leave it out"),
        (lambda c: {"poses": placed(c.scenes[c.tokens[0]].ego[:3], c.poses)}, "map's frame"),
        (lambda c: {"tokens": [*c.tokens[1:], "abc"]}, "lacks 1 scene: abc"),
        (lambda c: {"tokens": c.tokens[0]}, "a list"),
        (lambda c: {"protocol": "navsim-2.2"}, "Did you mean 'navsim-v2.2'"),
        (lambda c: {"protocol": "navsim-v1.1"}, "is a NAVSIM 2 cache"),
        (lambda c: {"weights": {"progress": 1}}, "It weighs ego_progress"),
        (lambda c: {"weights": {EP: -1}}, "0 or more"),
        (lambda c: {"traffic": "reactive"}, "--maps"),
        (lambda c: {"previous": (c.tokens, c.poses)}, "is not the frame before"),
    ],
)
def test_bad_arguments(small, change, words):
    with pytest.raises(InputError, match=words):
        score_plans(small.scenes, **{"tokens": small.tokens, "poses": small.poses, **change(small)})


def straight_road(vehicle, step_s, steps, kind):
    """Road from y = -1 to 1 m. The ego does 10 m/s towards a 1 m square at x = 20 m."""
    ring = np.array([[-10.0, -1], [99, -1], [99, 1], [-10, 1], [-10, -1]])
    layers = np.array([Layer.ROAD, Layer.LANE], np.uint8)
    pose = np.tile([20.0, 0, 0], (steps + 1, 1, 1))
    return Scenario(
        token="straight",
        log="",
        time_us=0,
        step_s=step_s,
        vehicle=vehicle,
        ego=np.array([0.0, 0, 0, 10, 0, 0, 0, 0, 0, 0, 0]),
        history=None,
        tracks=Tracks(["it"], np.array([kind], np.uint8), np.ones((1, 2)), np.zeros(1), pose),
        seen_now=None,
        signals=None,
        road_map=RoadMap("", ["road", "lane"], layers, Shapes.of_chains([ring, ring])),
        on_route=np.array([False, True]),
        center_line=Shapes.of_chains([np.array([[-10.0, 0], [99, 0]])]),
        human=None,
        reference=None,
    )


@pytest.mark.parametrize(
    ("vehicle", "step_s", "steps", "kind", "expected"),
    [
        # The nose is 4.049 m ahead of the axle, and meets x = 19.5 m after 1.5451 s.
        (PACIFICA, 0.1, 40, 0, (0, 16, 7, 0, 40)),
        # The nose is 1.6 m ahead: 1.79 s, and 0.89 s for the look ahead.
        (Vehicle(2.0, 0.8, 1.3, 0.6), 0.05, 120, 3, (0.5, 36, 18, 1, 60)),
    ],
)
def test_any_vehicle_step_and_horizon(vehicle, step_s, steps, kind, expected):
    scenario = straight_road(vehicle, step_s, steps, kind)
    plan = Plans(np.outer(np.arange(1, 7), [10.0, 0, 0])[None], 1.0)
    verdict = judge(scenario, plan, replace(V2, steps=steps), Replay(scenario, drop_touching=True))
    found = (
        verdict.terms[NC],
        verdict.steps[NC],
        verdict.steps[TTC],
        verdict.terms[DAC],
        verdict.progress_m,
    )
    assert np.concatenate(found) == pytest.approx(expected, abs=1e-3)


def test_the_object_that_is_hit(small):
    scores = score_plans(small.scenes, small.tokens, small.poses, details=True)
    hits = np.argwhere(scores["collision_step"] >= 0)
    assert len(hits) > 50
    for row, plan in hits:
        scenario = small.scenes[small.tokens[row]]
        axle = scores["states"][row, plan, scores["collision_step"][row, plan], :3]
        ego = placed(
            axle,
            np.array(
                [[4.049, 1.1485, 0], [-1.127, 1.1485, 0], [-1.127, -1.1485, 0], [4.049, -1.1485, 0]]
            ),
        )
        other = placed(
            scenario.ego[:3], np.pad(scores["collision_corners_m"][row, plan], [(0, 0), (0, 1)])
        )
        assert shapely.Polygon(ego[:, :2]).intersects(shapely.Polygon(other[:, :2]))
        assert scores["collision_object"][row, plan] in scenario.tracks.ids
    assert np.isnan(scores["collision_corners_m"][scores["collision_step"] < 0]).all()
