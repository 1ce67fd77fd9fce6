"""Scenarios made from logs, against NAVSIM's own metric caches."""

from dataclasses import replace

import numpy as np
import pytest
from driving_support import CASE_FOLDERS
from support import TOLERANCE

import roadtest
from roadtest.base.errors import InputError
from roadtest.formats.navsim.logs import open_logs
from roadtest.metrics.driving.rules import V1
from roadtest.model.episode import Observation
from roadtest.sim.planners.pdm import PdmPlanner
from roadtest.sim.preparation import scenario_of


def logs_of(case):
    return open_logs(case.maps.parent, None, None, workers=1)


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, 0, TOLERANCE["distances"])


def assert_same_poses(found, expected):
    """Whole turns of a heading make no difference."""
    turns = np.nan_to_num(np.rint((found - expected)[..., 2] / (2 * np.pi)))
    assert_close(found - 2 * np.pi * turns[..., None] * (np.arange(found.shape[-1]) == 2), expected)


def assert_same_world(found, expected):
    assert (found.time_us, found.vehicle) == (expected.time_us, pytest.approx(expected.vehicle))
    assert_same_poses(found.ego, expected.ego)
    assert list(found.tracks.ids) == list(expected.tracks.ids)
    assert_same_poses(found.tracks.pose, expected.tracks.pose)
    for field in ("kind", "size_lw_m", "first_speed_mps"):
        assert_close(getattr(found.tracks, field), getattr(expected.tracks, field))
    assert list(found.road_map.ids) == list(expected.road_map.ids)
    assert found.road_map.layer.tolist() == expected.road_map.layer.tolist()
    assert found.on_route.tolist() == expected.on_route.tolist()
    assert_close(found.road_map.areas.points_m, expected.road_map.areas.points_m)
    assert_close(found.center_line.points_m, expected.center_line.points_m)
    assert found.reference.time_us.tolist() == expected.reference.time_us.tolist()
    assert_same_poses(found.reference.pose, expected.reference.pose)


def test_scenarios_equal_the_caches_of_navsim_2(case):
    logs = logs_of(case)
    for token, expected in case.scenes.items():
        found = scenario_of(logs.episode(token))
        assert_same_world(found, expected)
        assert_same_poses(found.history, expected.history)
        assert found.seen_now.tolist() == expected.seen_now.tolist()
        ours, theirs = (
            dict(zip(signals.ids, signals.red.T.tolist()))
            for signals in (found.signals, expected.signals)
        )
        assert ours == theirs
        assert (found.human is None) == (len(token) == 17)
        if found.human:
            assert_same_poses(found.human.pose, expected.human.pose)


@pytest.mark.parametrize("case", sorted({"own", "av2"} & set(CASE_FOLDERS)), indirect=True)
def test_scenarios_equal_the_caches_of_navsim_1(case):
    logs = logs_of(case)
    for token, expected in roadtest.open(case.folder / "metric_cache_v1").items():
        assert_same_world(scenario_of(logs.episode(token, 10), V1), expected)


def test_a_log_that_ends_too_soon_is_refused(small):
    episode = logs_of(small).episode(small.tokens[0], 6)
    with pytest.raises(InputError, match=f"{episode.token} has 3.0 s of log after its start"):
        scenario_of(episode)


def test_history_is_as_long_as_the_log_has(small):
    episode = logs_of(small).episode(small.tokens[0])
    for kept in (0, 4):
        timed = ("time_us", "ego", "pose", "velocity_mps", "lights")
        cut = {name: getattr(episode, name)[episode.now - kept :] for name in timed}
        history = scenario_of(replace(episode, now=kept, **cut)).history
        assert_close(history, episode.ego[episode.now - kept : episode.now])


def test_routes_and_proposals_equal_navsims(case):
    logs = logs_of(case)
    with np.load(case.folder / "expected.states.npz") as expected:
        for token, cached in case.scenes.items():
            episode = logs.episode(token)
            place = episode.vehicle, episode.road_map, episode.route, episode.lit_lanes
            seen = Observation(token, *place, episode.moment_at(episode.now), (), closed_loop=False)
            assert_same_poses(PdmPlanner().plan([seen])[0].pose, cached.reference.pose)
            if f"{token}/route" in expected:
                driver = PdmPlanner().driver_for(replace(seen, memory={}))
                route = [episode.road_map.ids[block] for block in driver.route]
                assert route == expected[f"{token}/route"].tolist()
                assert_close(driver.choose(seen.now).scores, expected[f"{token}/proposal_scores"])
