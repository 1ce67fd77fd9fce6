import csv
import io
import json
import shutil

import numpy as np
import polars as pl
import pytest
from simulated import World
from support import command, dump, load, refused_quickly

import roadtest
from roadtest import InputError
from roadtest.formats.table_text import latex_text, markdown_text
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.synth.mixed import make_mixed_traffic

NOISE_M = {"good": 0.3, "poor": 0.8, "fair": 0.5}


def scored(world, found, counts=None, **options):
    return world.score(roadtest.score_detection, found, counts, **options)


def with_flags(folder, **flags):
    summary = load(folder / "summary.json")
    summary["coverage"]["meta"] = {f"use_{name}": value for name, value in flags.items()}
    dump(summary, folder / "summary.json")


@pytest.fixture(scope="module")
def world():
    return World(5, scenes=20)


@pytest.fixture(scope="module")
def runs(world, tmp_path_factory):
    home = tmp_path_factory.mktemp("runs")
    for name, noise_m in NOISE_M.items():
        roadtest.save(scored(world, world.detect(1, noise_m)), home / name)
    with_flags(home / "good", camera=True, lidar=True)
    with_flags(home / "poor", camera=True, lidar=False)
    return [home / name for name in NOISE_M]


def test_the_leaderboard(runs):
    found = roadtest.compare(runs)
    assert [each.name for each in found.leaderboard] == ["good", "fair", "poor"]
    assert found.worse == ["poor", "fair"]
    assert roadtest.compare(runs[::-1]).worse == ["poor"]
    good, poor, _ = found.standings
    assert (good.keeps_rank, poor.rank_range) == (1, (3, 3))
    own, base = (load(run / "summary.json")["metrics"] for run in (runs[1], runs[0]))
    difference = poor.differences["nd_score"]
    assert difference.value == pytest.approx(own["nd_score"] - base["nd_score"])
    assert poor.parts["car/ap"].value == pytest.approx(own["car/ap"] - base["car/ap"])
    assert poor.scores["nd_score"] == roadtest.intervals(runs[1])["nd_score"]
    # For an error, less is better.
    assert roadtest.compare(runs, metric="mATE").worse == ["poor", "fair"]


def test_the_scene_and_class_that_differ_are_named(world):
    found = world.detect(1)
    spoiled = (found["scene"] == 7) & (found["label"] == 2)
    other = {name: column[~spoiled] for name, column in found.items()}
    _, second = roadtest.compare([scored(world, found), scored(world, other)]).standings
    assert list(second.parts) == ["barrier/ap"]
    scene, part = next(iter(second.scenes.items()))
    assert scene == "scene-7-0"
    assert part == pytest.approx(second.differences["nd_score"].value)


def test_a_run_equals_itself(runs):
    found = roadtest.compare([runs[0], runs[0]])
    assert [(each.name, each.rank) for each in found.standings] == [("good", 1), ("good (2)", 1)]
    assert found.standings[1].differences["nd_score"] == (0, 0, 0)
    assert not found.worse


def test_flags_filter(runs):
    found = roadtest.compare(runs, uses=["camera"], without="lidar")
    assert found.coverage["runs"] == ["poor"]
    assert [finding.message for finding in found.findings] == [
        "good is left out: use_lidar is true in its meta.",
        "fair is left out: use_camera is not given in its meta.",
    ]
    with pytest.raises(InputError, match="needs the first run"):
        found.check_gate()
    with pytest.raises(InputError, match="No run is left"):
        roadtest.compare(runs, uses="radar")
    with pytest.raises(InputError, match="Did you mean"):
        roadtest.compare(runs, uses="lidr")


def test_other_protocols_and_coverage_are_refused(world, runs):
    found = world.detect(1)
    others = {
        "class_range.bus is inf against absent": scored(world, found, classes=["car"]),
        "the task is detection against tracking": world.score(roadtest.score_tracking, found),
        "scenes is 20 against 19.*only a has": scored(world, found, [0] + [1] * 19),
    }
    for message, other in others.items():
        with pytest.raises(InputError, match=message):
            roadtest.compare({"a": scored(world, found), "b": other})
    # A folder and the run in memory are alike, although JSON has no infinity.
    assert len(roadtest.compare([runs[0], scored(world, found)]).standings) == 2


def test_folders_that_are_not_whole_runs(runs, tmp_path):
    with pytest.raises(InputError, match="is not a run"):
        roadtest.compare([runs[0], tmp_path])
    mixed = shutil.copytree(runs[0], tmp_path / "mixed")
    shutil.copy(runs[1] / "items.parquet", mixed)
    with pytest.raises(InputError, match="not of one run"):
        roadtest.compare([runs[0], mixed])
    (mixed / "items.parquet").write_bytes(b"PAR1 cut off")
    with pytest.raises(InputError, match=r"items\.parquet is damaged"):
        roadtest.compare([runs[0], mixed])
    items = pl.read_parquet(runs[0] / "items.parquet")
    for edited in (items.drop("score"), items.with_columns(score=pl.lit("x")), items.shift()):
        edited.write_parquet(mixed / "items.parquet")
        for read in (roadtest.compare, roadtest.explain, roadtest.intervals):
            with pytest.raises(InputError, match=r"mixed.*core it again"):
                read(mixed)
    dump({"format": 2}, mixed / "summary.json")
    with pytest.raises(InputError, match="Upgrade roadtest"):
        roadtest.compare([runs[0], mixed])


def test_two_splits(runs):
    world = World(6, scenes=15)
    others = [scored(world, world.detect(1, noise_m)) for noise_m in (0.3, 0.5, 0.8)]
    gap = roadtest.compare(runs, other_split=others).gap
    first = [load(run / "summary.json")["metrics"]["nd_score"] for run in runs]
    second = [run.nd_score for run in others]
    assert [each.value for each in gap.gaps.values()] == pytest.approx(np.subtract(second, first))
    assert gap.pearson == pytest.approx(np.corrcoef(first, second)[0, 1])
    assert gap.spearman == pytest.approx(0.5)  # Ranks 1, 3, 2 against 1, 2, 3.
    with pytest.raises(InputError, match="one for each"):
        roadtest.compare(runs, other_split=others[:2])


def test_the_gate_and_the_files(runs, tmp_path):
    good, poor, _ = runs
    named = shutil.copytree(poor, tmp_path / "=1+<b>_50%")
    done = command("compare", good, named, "--fail-if-worse", "--out", tmp_path / "out")
    assert (done.returncode, "NDS is worse than good's" in done.stderr) == (1, True)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out/leaderboard.csv").read_text())))
    assert [row["run"] for row in rows] == ["good", "'=1+<b>_50%"]
    assert r"=1+\textless{}b\textgreater{}\_50\%" in (tmp_path / "out/leaderboard.tex").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert ("<b>" in page, '<line class="zero" x1="100.0%"' in page) == (False, True)
    done = command("compare", poor, good, "--fail-if-worse", "--json")
    assert (done.returncode, json.loads(done.stdout)["metrics"]["good/rank"]) == (0, 1)
    assert command("compare", poor, good, "--out", good).returncode == 2


def test_planners_that_drove_together(tmp_path):
    write_levelx(make_mixed_traffic(1, 25), tmp_path / "drone")
    driven = roadtest.compare_planners(tmp_path / "drone", "human,idm", "closed-loop", scenes=4)
    roadtest.save(driven, tmp_path / "run")
    found = roadtest.compare(tmp_path / "run")
    assert {each.name: each.scores["score"].value for each in found.standings} == {
        name: run.score for name, run in driven.runs["closed-loop"].items()
    }
    assert list(roadtest.intervals(driven)) == ["closed-loop/human/score", "closed-loop/idm/score"]


def test_planners_may_reach_different_second_stages(tmp_path):
    write_levelx(make_mixed_traffic(1, 25), tmp_path)
    staged = [roadtest.drive(tmp_path, name, "pseudo", scenes=2) for name in ("human", "idm")]
    assert staged[0].coverage["scenes"] != staged[1].coverage["scenes"]
    assert len(roadtest.compare(staged).standings) == 2


def test_markup_stays_text():
    rows = [["a|b", "<i>*x*"], ["[1]\n\\input{x}", "[y](z) $~^&#"]]
    assert markdown_text(rows).splitlines() == [
        r"| a\|b | \<i\>\*x\* |",
        "| :-- | --: |",
        r"| [1] \\input{x} | \[y](z) \$\~^\&# |",
    ]
    assert latex_text(rows).splitlines()[4] == (
        r"{[}1{]} \textbackslash{}input\{x\} & "
        r"{[}y{]}(z) \$\textasciitilde{}\textasciicircum{}\&\# \\"
    )


def test_limits_are_refused_quickly(runs, tmp_path):
    with refused_quickly("Give 20 to 100,000 resamples"):
        roadtest.compare(runs, resamples=10**12)
    with refused_quickly("over 4,000 characters"):
        roadtest.slices_of(runs[0], "(" * 10**6 + "score > 0" + ")" * 10**6)
    with refused_quickly(r"0\.2 to 400 MB"):
        roadtest.view(runs[0], tmp_path / "view.html", max_mb=1e9)
    with (tmp_path / "summary.json").open("wb") as file:
        file.truncate(4 << 30)
    with refused_quickly("over the limit of 64 MiB"):
        roadtest.open_run(tmp_path)


def test_a_summary_does_not_name_the_home_folder(town, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(town[0].parent))
    roadtest.save(roadtest.score_detection(town[1], town[0]), tmp_path)
    assert load(tmp_path / "summary.json")["inputs"] == {"data": "~/town/v1.0-town"}
    assert str(town[0].parent) not in (tmp_path / "summary.json").read_text()
    assert not any("dataset" in note for note in roadtest.view(tmp_path, tmp_path / "view.html"))


def test_but_it_keeps_a_name_that_the_items_have_too(town, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    name = f"{tmp_path}/mine.py:Forecaster"
    table = roadtest.compare_forecasters(town[0], {name: "constant-velocity"})
    roadtest.save(table, tmp_path / "run")
    assert load(tmp_path / "run/summary.json")["config"]["forecasters"] == [name]
    assert set(pl.read_parquet(tmp_path / "run/items.parquet")["forecaster"]) == {name}
