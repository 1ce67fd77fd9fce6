"""The loop, the IDM planner, reactive traffic and the score against nuplan-devkit's."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from closed_loop_support import read_episodes
from support import CASES, REFERENCE, TOLERANCE

from roadtest.metrics.closed_loop import HETROD, score_drive
from roadtest.metrics.closed_loop.protocols import MULTIPLE_LANES, SCORE, TERMS, VRU_SIDES
from roadtest.model.drive import Drive
from roadtest.model.scenario import TWO_WHEELER, VEHICLE
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.planners.basic import Human
from roadtest.sim.planners.idm import IdmPlanner

FOLDERS = {"own": CASES / "closed-loop"}
if REFERENCE:
    FOLDERS |= {path.name: path for path in (REFERENCE / "cases/closed-loop").glob("*/")}
    FOLDERS.pop("README.md", None)
PLANNERS = {"log_future": Human(), "idm": IdmPlanner()}
MOTION = "x", "y", "heading", "vx", "vy"
TIED_M = {("reactive", "slow_lead"): 0.05}  # Where GEOS chooses between equally near leaders.


class Official:
    def __init__(self, folder, scratch):
        self.episodes = read_episodes(folder, scratch)
        self.tables = {
            path.stem.removeprefix("expected_"): getattr(pl, f"read_{path.suffix[1:]}")(path)
            for path in folder.glob("expected_*")
        }

    def runs(self, **wanted):
        keys = self.tables["scores"].filter(True, **wanted).select("traffic", "scenario", "planner")
        assert len(keys)
        return keys.rows(named=True)

    def table(self, name, key):
        return self.tables[name].filter(**key)

    def drive(self, key):
        episode, steps = self.episodes[key["scenario"]], self.table("steps", key)
        drive = Drive.replayed(episode, steps[:, "x":"yaw_acceleration"].to_numpy(order="c"))
        if key["traffic"] == "replay":
            return drive
        motion, driven = (
            np.dstack([drive.pose, drive.velocity_mps]),
            self.table("reactive_vehicles", key),
        )
        motion[:, np.isin(episode.kind, (VEHICLE, TWO_WHEELER))] = np.nan
        motion[driven["step"].to_numpy(), [*map(episode.ids.index, driven["track"])]] = driven[
            MOTION
        ]
        return replace(drive, pose=motion[..., :3].copy(), velocity_mps=motion[..., 3:].copy())


@pytest.fixture(scope="module", params=FOLDERS)
def official(request, tmp_path_factory):
    return Official(FOLDERS[request.param], tmp_path_factory.mktemp("closed-loop"))


def test_scores_from_the_driven_states(official):
    counts = "ego_progress_m", "expert_progress_m", "at_fault_count", "straddle_steps"
    series = {"ttc_s": "ttc", "direction_m": "direction", "overspeed_mps": "overspeed"}
    for key in official.runs():
        drive, steps = official.drive(key), official.table("steps", key)
        found, row = score_drive(drive), official.table("scores", key).row(0, named=True)
        for name in SCORE, *TERMS, MULTIPLE_LANES, *VRU_SIDES, *counts:
            assert found.values[name] == pytest.approx(row[name], abs=1e-9), (key, name)
        without = pytest.approx(row["score_without_drivable_area"], abs=1e-9)
        assert score_drive(drive, HETROD).score == without, key

        names, ids = drive.episode.road_map.ids, drive.episode.ids
        edges = [" ".join(names[edge] for edge in step) for step in found.edges]
        assert edges == steps["edges"].fill_null("").to_list(), key
        assert found.series["in_one_lane"].tolist() == steps["in_one_lane"].to_list(), key
        for ours, theirs in series.items():  # Theirs are float32.
            np.testing.assert_allclose(
                found.series[ours], steps[theirs], 1e-6, 1e-8, err_msg=str(key)
            )
        contacts = official.table("contacts", key)["step", "track", "kind", "at_fault", "side"]
        named = [contact._replace(track=ids[contact.track]) for contact in found.contacts]
        assert sorted(named) == sorted(contacts.rows()), key


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize(("traffic", "name"), [("replay", "replay"), ("nuplan", "reactive")])
def test_drives_in_one_batch(official, planner, traffic, name):
    keys = official.runs(traffic=name, planner=planner)
    episodes = [official.episodes[key["scenario"]] for key in keys]
    for key, drive in zip(keys, drive_episodes(episodes, PLANNERS[planner], traffic)):
        expected, near = official.drive(key), TOLERANCE["states"]
        np.testing.assert_allclose(drive.states, expected.states, 0, near, err_msg=str(key))
        for (step,), plan in official.table("plans", key).group_by("step"):
            np.testing.assert_allclose(drive.plans[step].pose, plan[MOTION[:3]], 0, near)
        near = TIED_M.get((name, key["scenario"]), near)
        np.testing.assert_allclose(drive.pose, expected.pose, 0, near, err_msg=str(key))
        np.testing.assert_allclose(drive.velocity_mps, expected.velocity_mps, 0, near)
