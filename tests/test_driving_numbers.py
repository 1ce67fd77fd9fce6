"""Everything here is compared with the output of NAVSIM."""

import lzma

import numpy as np
import pytest
from driving_support import CASE_FOLDERS, assert_column, assert_same_table
from support import TOLERANCE, command

import roadtest
from roadtest.benchmarks.driving.job import Job
from roadtest.formats.navsim.split import read_split
from roadtest.geometry.rotations import angle_between
from roadtest.metrics.driving.rules import EC, V1, V2, WAIVABLE

TERMS = [name for name in V2.terms if name != EC]
# Two leaders tie twice over there, and NAVSIM's choice follows no known rule.
DOUBLE_TIE = "1dd3a0a0986be3fd"


def check_rows(case, expected, names, scenes=None, **options):
    """`names` maps a column of ours to the table's."""
    for (token,), rows in expected.group_by("token"):
        poses = case.plans[token][None, rows["plan"].to_numpy()]
        scores = roadtest.score_plans(scenes or case.scenes, [token], poses, **options)
        for ours, theirs in names.items():
            assert_column(scores[ours][0], rows[theirs].to_numpy(), ours)


@pytest.mark.parametrize("traffic", ["replay", "reactive"])
def test_every_plan(case, traffic):
    names = {"unfiltered_" * (name in WAIVABLE) + name: name for name in TERMS}
    names |= {name: name for name in ("pdm_score", "progress_m", "collision_step", "ttc_step")}
    names |= {"score": "filtered_score", "unfiltered_score": "pdm_score"}
    check_rows(case, case.expected(traffic), names, traffic=traffic, maps=case.maps, details=True)


def test_batch_wide_progress(case):
    names = {"ego_progress": "batch_ego_progress"}
    check_rows(case, case.expected("replay"), names, progress="batch")


def test_the_filter_before_its_fix(case):
    names = {"score": "pdm_score", "corrected_score": "filtered_score"}
    check_rows(case, case.expected("replay"), names, protocol="navsim-v2.1.2")


def test_version_1(case):
    if case.folder.name == "town":
        assert not (case.folder / "metric_cache_v1").exists()
        return
    names = {name: name for name in (*V1.terms, "score", "progress_m")}
    check_rows(case, case.expected("v1"), names, case.folder / "metric_cache_v1")


def test_the_human(case):
    for row in case.expected("human").iter_rows(named=True):
        poses = case.scenes[row["token"]].human.pose[None]
        options = {"traffic": row["traffic"], "maps": case.maps}
        scores = roadtest.score_plans(case.scenes, [row["token"]], poses, **options)
        for name in WAIVABLE:
            assert scores[f"unfiltered_{name}"] == row[name]
            assert scores[name] == (row[name] or 1)


def test_two_frame_comfort(case):
    for (token, before), rows in case.expected("two_frame").group_by("token", "previous_token"):
        now, previous = (
            case.plans[each][None, rows["plan"].to_numpy()] for each in (token, before)
        )
        scores = roadtest.score_plans(case.scenes, [token], now, previous=([before], previous))
        assert scores[EC][0].tolist() == rows[EC].to_list()


def test_states_flags_and_reactive_vehicles(case):
    with np.load(case.folder / "expected.states.npz") as arrays:
        expected = dict(arrays)
    job = Job.of(case.scenes, None, "reactive", case.maps)
    rollouts = 0
    for token in {key.split("/")[0] for key in expected}:
        plans = expected[f"{token}/plans"]
        scores = roadtest.score_plans(case.scenes, [token], case.plans[token][None], details=True)
        states = scores["states"][0, plans[plans >= 0]]
        np.testing.assert_allclose(
            states, expected[f"{token}/simulated"][plans >= 0], 0, TOLERANCE["states"]
        )
        flags = np.stack([scores[name][0] for name in ("multi_lane", "off_road", "off_route")], -1)
        assert np.array_equal(flags, expected[f"{token}/areas"][1:])
        if f"{token}/vehicles" in expected and token != DOUBLE_TIE:
            tracks = job.load(token)[1].around(states[-1].T)
            rows = [tracks.ids.index(name) for name in expected[f"{token}/vehicle_tokens"]]
            ours, theirs = tracks.pose[:, rows].transpose(1, 0, 2), expected[f"{token}/vehicles"]
            np.testing.assert_allclose(ours[..., :2], theirs[..., :2], 0, TOLERANCE["states"])
            assert np.nanmax(angle_between(ours[..., 2], theirs[..., 2])) < TOLERANCE["states"]
            rollouts += 1
    assert rollouts >= 2


def test_official_tables(case, tmp_path):
    for table in (case.folder / "expected.official").iterdir():
        name, two_stages = table.stem, table.stem.startswith("two_stage")
        version_1, results = name.startswith("v1_"), tmp_path / "plans.npz"
        if "submission" in name:
            results = case.folder / ("submission_v1.pkl" if version_1 else "submission.pkl")
        elif "human" in name:
            tokens = list(case.first_stage(0))
            np.savez(results, tokens=tokens, poses=[case.scenes[t].human.pose[0] for t in tokens])
        else:
            np.savez(results, tokens=case.tokens, poses=case.poses[:, 0])
        line = ["score", "driving", results, "--out", tmp_path / name, "--maps", case.maps]
        line += ["--data", case.folder / ("metric_cache_v1" if version_1 else "metric_cache")]
        line += ["--split", case.two_stage if two_stages else case.one_stage]
        line += ["--protocol", "navsim-v2.1.2"] * name.startswith("v2.1.2")
        done = command(*line, *["--traffic", "reactive"] * ("reactive" in name))
        assert done.returncode == 0, done.stderr
        assert_same_table(tmp_path / name / "scores.csv", table)


def test_second_stage_weights(case):
    if case.folder == CASE_FOLDERS["own"]:
        run = roadtest.score_driving(
            case.folder / "submission.pkl", case.scenes, split=case.two_stage, maps=case.maps
        )
        assert run.scores["weight"][run.scores["stage"] == 2].sum() == pytest.approx(2)
        return
    tokens = [token for group in read_split(case.two_stage).groups for token in group.tokens]
    for (plan,), rows in case.expected("weights").group_by("plan"):
        plans = {token: case.plans[token][plan] for token in tokens}
        run = roadtest.score_driving(plans, case.scenes, split=case.two_stage, traffic="replay")
        at = [run.tokens.index(token) for token in rows["second_stage_token"]]
        assert run.scores["first_stage_token"][at].tolist() == rows["token"].to_list()
        assert_column(run.scores["weight"][at], rows["weight"].to_numpy(), "weight")


def test_the_real_vocabulary(reference):
    with lzma.open(reference / "data" / "navsim-vocabulary" / "8192.npy.xz") as file:
        vocabulary = np.load(file)
    files = list(CASE_FOLDERS["av2"].glob("expected.vocabulary_*.npz"))
    assert files
    for path in files:
        with np.load(path) as expected:
            token, poses = str(expected["token"]), vocabulary[None, expected["rows"]]
            scores = roadtest.score_plans(
                path.parent / "metric_cache", [token], poses, progress="batch"
            )
            for name in (*TERMS, "pdm_score"):
                assert_column(
                    scores.get(f"unfiltered_{name}", scores[name])[0], expected[name], name
                )
