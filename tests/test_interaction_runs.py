"""`roadtest interactions`: its statistics, its pair table and its files."""

import json
import math
import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import assert_same_items, checks, command, load, refused_quickly
from traffic_support import User, recording_of

import roadtest
from roadtest import InputError
from roadtest.benchmarks.interactions import datasets
from roadtest.benchmarks.interactions.measure import interactions
from roadtest.benchmarks.interactions.mine import maneuvers, mine
from roadtest.formats.tracks.recordings import open_recordings

# Two windows. In the first, a comes within 1.1 s of b, and c within 1.175 s of d. e and f overlap.
STREET = recording_of(
    User("car", [(0, 0, 0), (1.6, 16, 0), (17, 16, 0)]),
    User("truck", [(0, 30, 0), (17, 30, 0)]),
    User("car", [(0, 0, 20), (1.7, 17, 20), (17, 17, 20)]),
    User("pedestrian", [(0, 30, 20), (8, 30, 20)]),
    User("pedestrian", [(0, 40, 10), (17, 40, 10)]),
    User("pedestrian", [(0, 40, 10.25), (0.4, 40, 10.25)]),
    User("bollard", [(0, 20, 0), (17, 20, 0)]),
    name="street",
)
QUIET = recording_of(
    User("car", [(0, 0, 0), (8, 0, 0)]),
    User("motorcycle", [(0, 10, 10), (8, 10, 10)]),
    name="quiet",
)


def write_table(recording, path):
    columns = {
        "id": np.array(recording.ids)[recording.track],
        "class": np.array(recording.labels)[recording.track],
        "time_s": recording.time_us / 1e6,
        **dict(zip(("x", "y"), recording.position_m.T)),
        **dict(zip(("vx", "vy"), recording.velocity_mps.T)),
        **dict(zip(("length", "width"), recording.state_box_lwh_m().T)),
        "heading_rad": recording.yaw_rad,
    }
    pl.DataFrame(columns).write_csv(path)
    return path


def test_statistics_worked_by_hand():
    run = interactions(STREET)
    assert run.metrics == pytest.approx(
        {
            "interaction_density": 1,
            "interaction_scale": 2,
            "heterogeneous_scale": 1,
            "geographical_density": (6 / 800 + 4 / 480) / 2,
            "type_diversity": (1 / 2 + 3 / 8) / 2,
            "interaction_density_per_pair": 2 / (15 + 6),
            "interaction_scale_per_hour": 2 * 3600 / 16.2,
            "heterogeneous_scale_per_hour": 3600 / 16.2,
            "geographical_density_pooled": 10 / 1280,
            "type_diversity_pooled": 1 / 2,
            "crossings": 0,
            "pair_frames": 5 * 15 + 76 * 10 + 81 * 6,
            "pair_frames_below_threshold": 9 + 9,
            "overlapping_pairs": 1,
            "overlapping_pair_frames": 5,
        }
    )
    in_second_band = [0, 1, 0, 0, 0]
    assert run.chords["street"] == {
        ("pedestrian", "vehicle"): in_second_band,
        ("vehicle", "vehicle"): in_second_band,
    }
    covered = run.coverage["datasets"]["street"]
    assert (covered["frames_after_the_last_window"], covered["objects_left_out"]) == (
        9,
        {"bollard": 1},
    )


def test_the_pair_table_worked_by_hand():
    names = "id_i id_j ttc_s drac_mps2 gap_m time_s x_m interactions overlapping_frames pet_s"
    assert interactions(STREET).items().select(names.split()).rows() == [
        pytest.approx(("a", "b", 1.1, 10 / 2.2, 11, 1.5, 22.5, 1, 0, None)),
        pytest.approx(("c", "d", 1.175, 10 / 2.35, 11.75, 1.6, 23, 1, 0, None)),
        ("e", "f", None, None, 0, 0, 40, 0, 5, 0),
    ]


def test_a_pair_with_only_a_pet_says_who_was_first():
    users = (
        User("car", [(0, 49.7, -69.8), (10, 49.7, 30.2)]),
        User("car", [(0, 0, 0), (10, 100, 0)]),
    )
    run = interactions([STREET, recording_of(*users)])
    found = run.items().filter(recording="made")
    assert found.select("ttc_s", "pet_s", "pet_kind", "pet_first", "pet_time_s").rows() == [
        (None, 1.5, "crossing", "b", 6.7)
    ]
    assert run.metrics["crossings"] == 1


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ({"raw_classes": True}, "heterogeneous_scale", 2),
        ({"raw_classes": True}, "type_diversity_pooled", 1 - 14 / 36),
        ({"site_area_m2": 1000}, "geographical_density", 5 / 1000),
        ({"threshold_s": 1.15}, "interaction_scale", 1),
        ({"window_s": 1}, "interaction_scale", 4),
        ({"rate_hz": 5}, "pair_frames_below_threshold", 4 + 5),
    ],
)
def test_choices(options, name, expected):
    assert interactions(STREET, **options).metrics[name] == pytest.approx(expected)


def test_a_sample_is_seeded_and_leaves_scales_whole():
    runs = [interactions(STREET, windows=1, seed=seed).metrics for seed in (*range(8), 0)]
    assert {each["interaction_density"] for each in runs} == {0, 2}
    assert {each["interaction_scale"] for each in runs} == {2}
    assert runs[0] == runs[-1]


def test_several_datasets_are_normalised_and_get_equally_many_windows():
    run = interactions({"one": [STREET, STREET], "two": QUIET})
    assert run.metrics["one/interaction_scale_normalised"] == 1
    assert run.metrics["two/interaction_scale_normalised"] == 0
    assert run.metrics["one/geographical_density_normalised"] == pytest.approx(
        (6 / 800 + 4 / 480) / 2 / (2 / 100)
    )
    assert run.chord_windows == 1
    assert sum(map(sum, run.chords["one"].values())) in (0, 2)
    assert run.windows()["dataset"].to_list() == ["one"] * 4 + ["two"]


def test_what_is_left_out_is_said(tmp_path):
    short = STREET.window(0, 40)
    short.velocity_mps[0] = np.nan
    run = interactions(short)
    assert checks(run) == ["shorter-than-a-window", "incomplete-states", "not-road-users"]
    assert math.isnan(run.metrics["interaction_scale"])
    assert run.items()["ttc_s"].count() == 2
    assert "absent" in roadtest.save(run, tmp_path).read_text(encoding="utf-8")


def test_recordings_with_next_to_nothing_change_nothing():
    bollard = recording_of(User("bollard", [(0, 0, 0), (5, 0, 0)]))
    little = [STREET.window(0, 0), bollard, STREET.window(30, 1)]
    assert interactions([*little, STREET]).metrics["interaction_density"] == 1
    assert mine(little).height == maneuvers(little).height == 0


@pytest.mark.parametrize(
    "options",
    [
        {"threshold_s": 6},
        {"threshold_s": math.nan},
        {"rate_hz": 1e9},
        {"windows": 0},
        {"windows": 2.5},
        {"window_s": "8"},
        {"seed": -1},
        {"site_area_m2": "9"},
        {"site_area_m2": 0},
        {"site_area_m2": [1, 2]},
    ],
)
def test_bad_choices_are_refused(options):
    with pytest.raises(InputError):
        interactions(STREET, **options)


def test_data_that_cannot_be_measured_is_refused():
    with pytest.raises(InputError, match=r"no vehicle.*bollard"):
        interactions(recording_of(User("bollard", [(0, 0, 0), (9, 0, 0)])))


@pytest.mark.parametrize(
    "change",
    [
        {"frame": QUIET.frame + 1},
        {"frame": QUIET.frame[::-1]},
        {"frame": QUIET.frame * 1.0},
        {"track_start": QUIET.track_start * 2},
        {"kind": QUIET.kind + 50},
        {"yaw_rad": QUIET.yaw_rad[1:]},
    ],
)
def test_arrays_that_do_not_fit_reach_no_kernel(change):
    with pytest.raises(InputError, match="arrays of quiet do not fit"):
        interactions(replace(QUIET, **change))


def test_the_limits():
    with refused_quickly("limit of 10,000,000 even frames"):
        interactions(replace(QUIET, frame_us=QUIET.frame_us * 10**7))
    crowd = recording_of(*[User("car", [(0, 0, 0), (0.1, 0, 0)])] * 4500)
    with refused_quickly("limit of 50,000,000 states"):
        interactions(replace(crowd, frame_us=crowd.frame_us * 12_000))
    with refused_quickly("limit of 40 raw classes"):
        interactions(replace(crowd, labels=crowd.ids), raw_classes=True)
    with refused_quickly("limit of 10,000,000 close encounters"):
        interactions(crowd)


def test_choices_may_be_numpy_s_numbers(tmp_path):
    two = np.int64(2)
    run = interactions(STREET, threshold_s=np.float32(2), windows=two, seed=two, site_area_m2=two)
    roadtest.save(run, tmp_path)
    assert load(tmp_path / "summary.json")["metrics"]["geographical_density"] == 5 / 2


def test_batches_and_processes_change_nothing(tmp_path, monkeypatch):
    for number, recording in enumerate([QUIET, STREET, QUIET, STREET]):
        write_table(recording, tmp_path / f"{number}.csv")
    alone = interactions(tmp_path, raw_classes=True, windows=4, workers=1)
    monkeypatch.setattr("roadtest.benchmarks.interactions.datasets._BATCH_PARTS", 3)
    shared = interactions(tmp_path, raw_classes=True, windows=4, workers=2)
    assert (alone.metrics, alone.chords) == (shared.metrics, shared.chords)
    assert_same_items(alone.items(), shared.items())
    assert alone.metrics["interaction_scale"] == 4


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_small_files_of_many_rows_are_not_read_at_once(suffix, tmp_path, monkeypatch):
    table = pl.DataFrame({"id": 1, "time_s": np.arange(5_000), "x": 0, "y": 0, "class": "car"})
    for name in "ab":
        (table.write_csv if suffix == ".csv" else table.write_parquet)(tmp_path / (name + suffix))
    monkeypatch.setattr(datasets, "_BATCH_BYTES", 1)
    monkeypatch.setattr(datasets, "_TABLE_BYTES_AT_ONCE", 1 << 20)  # Over twice either file.
    threads = datasets.map_batches(
        lambda _: threading.current_thread(), open_recordings(tmp_path), "", 2, True
    )
    assert list(threads) == [threading.current_thread()] * 2


@pytest.mark.parametrize("data", [iter([STREET]), pl.DataFrame({"x": [1]})])
def test_what_is_no_dataset_gets_a_message(data):
    with pytest.raises(InputError, match="A dataset is a path"):
        interactions(data)


def test_the_command(tmp_path):
    marked = replace(STREET, ids=["<script>alert(1)</script>", *STREET.ids[1:]])
    tables = write_table(marked, tmp_path / "a.csv"), write_table(QUIET, tmp_path / "b.csv")
    done = command("interactions", *tables, "--threshold-s", 1.5, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "below 1.5 s" in done.stdout
    assert "Normalised" in done.stdout
    summary = load(tmp_path / "out/summary.json")
    assert (summary["task"], summary["metrics"]["a.csv/interaction_scale"]) == ("interactions", 2)
    assert pl.read_parquet(tmp_path / "out/items.parquet").height == 3
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert" in page
    assert "<script>alert" not in page


def test_reference_statistics(reference):
    path = reference / "cases/interactions/scenario-statistics/expected.json"
    names = {"two-wheeler": "CYCLIST", "pedestrian": "PEDESTRIAN", "vehicle": "VEHICLE"}
    for file, expected in json.loads(path.read_text()).items():
        (scene,) = open_recordings(next((reference / "data/scenarionet").rglob(file)))
        run = interactions({"scene": scene.window(0, 81)})
        (window,) = run.windows().to_dicts()
        agents = run.coverage["datasets"]["scene"]["road_users_by_type"]
        assert {names[name]: count for name, count in agents.items()} == expected.pop("agents")
        assert expected.pop("chord") == {
            "-".join(sorted(map(names.get, types))): counts
            for types, counts in run.chords["scene"].items()
        }
        found = {**window, **run.metrics}
        found["pair_frames_ttc_below_2s"] = found["pair_frames_below_threshold"]
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_a_readers_warning_is_kept_with_the_run(tmp_path):
    rows = [f"{track},{step / 10},{step},{5 * track}\n" for track in (1, 2) for step in range(90)]
    (tmp_path / "tracks.csv").write_text("id,time_s,x,y\n" + "".join(rows))
    [finding] = roadtest.interactions(tmp_path / "tracks.csv").findings
    assert finding.check == "read-with-warnings"
    assert "has no column of classes" in finding.message
