"""`roadtest convert`."""

import json
import os
import pickle
import shutil
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from scene_support import FORK, fork, read_all, share_off_road
from support import command

import roadtest
from roadtest.base.errors import InputError
from roadtest.base.files import locked
from roadtest.benchmarks.convert import folder
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.formats.tracks.scenarionet_writer import write_scenario
from roadtest.mining.scenarios import mine
from roadtest.model.lights import Light
from roadtest.model.resampling import resample
from roadtest.model.road_map import Layer
from roadtest.synth.mixed import make_mixed_traffic

FORMATS = ("scenarionet", "waymo", "gpudrive")
EVERYONE = ("vehicle", "two-wheeler", "pedestrian")
REAL = (
    "waymo-motion",
    "scenarionet",
    "gpudrive",
    "av2-forecasting",
    "interaction",
    "sind/Xi'an",
    "sind/Chongqing",
    "av2-sensor",
    "nuscenes-mini-val",
    "lyft-level5",
    "t4-sample",
)


@pytest.fixture(scope="module")
def drone(tmp_path_factory):
    """Two recordings of 20 s. Do not change them."""
    root = tmp_path_factory.mktemp("drone")
    for number in range(2):
        write_levelx(
            make_mixed_traffic(number, 20, density=0.5), root, number=number, location=number + 1
        )
    return root


def dataset(root, *scenes):
    root.mkdir(exist_ok=True)
    for number, scene in enumerate(scenes):
        with (root / f"sd_{number}.pkl").open("wb") as file:
            write_scenario(scene if isinstance(scene, Scene) else Scene.of(scene), file, "x", {})
    return root


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def contents(out):
    files = (path for path in out.rglob("*") if path.is_file() and ".roadtest" not in path.parts)
    return {str(path.relative_to(out)): path.read_bytes() for path in files}


def exported(out):
    """Each scenario's line in the manifest, and what is read from its file."""
    found = {recording.name: recording for recording in read_all(out)}
    return [(entry, found[entry["scenario"]]) for entry in manifest(out)["scenarios"]]


def has_lanes(recording):
    return recording.road_map is not None and Layer.LANE in recording.road_map.layer


def assert_holds(found, source, entry, to):
    """All that the format holds of the source, at the scenario's times."""
    source, losses = resample(source), entry["losses"]
    first = int(np.searchsorted(source.frame_us, entry["start_us"]))
    source = source.window(first, len(found.frame_us))
    steps = len(source.frame_us)
    if not losses.get("track") and not losses.get("other-object"):
        assert sorted(found.ids) == sorted(source.ids)
    assert found.ids[found.ego_track] == entry["ego"]
    tracks = [source.ids.index(name) for name in found.ids]
    close = {"rtol": 1e-7 if to == "waymo" else 0, "atol": 1e-6}

    def assert_same(own, theirs):
        np.testing.assert_allclose(
            found.dense(own)[:steps], source.dense(theirs)[:, tracks], **close
        )

    assert_same(found.position_m, source.position_m)
    assert_same(found.velocity_mps, source.velocity_mps)
    assert_same(np.exp(1j * found.yaw_rad), np.exp(1j * source.yaw_rad))
    if source.z_m is not None:
        assert_same(found.z_m, source.z_m)
    if to == "gpudrive":
        np.testing.assert_array_equal(found.size_lwh_m, source.box_lwh_m[tracks])
    else:
        assert_same(found.state_box_lwh_m(), source.state_box_lwh_m())
        assert np.array_equal(found.frame_us[:steps], source.frame_us - source.frame_us[0])
    most = 9 if to == "scenarionet" else 3
    assert np.array_equal(found.kind.clip(max=most), source.kind[tracks].clip(max=most))
    if source.focus is not None:
        asked = {source.ids[track] for track in source.focus.to_predict}
        assert {found.ids[track] for track in found.focus.to_predict} == asked
    if source.lights is not None and not {"light", "unplaced-light"} & set(losses):
        own, theirs = found.lights.at(found.frame_us[:steps]), source.lights.at(source.frame_us)
        seen = {tuple(states) for states in theirs.T if set(states) != {Light.UNSEEN}}
        assert {tuple(states) for states in own.T} == seen
    if to != "waymo" and has_lanes(source):  # Waymo's divides long segments.
        ours, theirs = found.road_map.center_lines, source.road_map.center_lines
        np.testing.assert_array_equal(ours.points_m, theirs.points_m)
    if to == "scenarionet":
        assert found.labels == source.labels
    if to == "scenarionet" and has_lanes(source):
        assert len(found.road_map.successors.rows) == len(source.road_map.successors.rows)


@pytest.mark.parametrize("to", FORMATS)
def test_a_long_recording_is_covered_by_windows(drone, tmp_path, to):
    done = roadtest.convert(drone, tmp_path, to=to)
    assert (done.recordings, done.scenarios) == (2, 4)
    sources = {recording.name: recording for recording in read_all(drone)}
    found = exported(tmp_path)
    assert [entry["start_us"] for entry, _ in found] == [0, 9_100_000] * 2
    for entry, scenario in found:
        assert_holds(scenario, sources[entry["recording"]], entry, to)
        assert scenario.kind[scenario.ego_track] == 0
    assert share_off_road(scenario.road_map) < 0.01


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize("data", REAL)
def test_real_files_are_the_same_after_export(reference, tmp_path, data, to):
    data = reference / "data" / data
    many = {"mine": 1} if "sind" in data.parts else {}
    roadtest.convert(data, tmp_path, to=to, egos=EVERYONE, **many)
    sources = {recording.name: recording for recording in read_all(data)}
    found = exported(tmp_path)
    assert len(found) == len(sources)
    for entry, scenario in found:
        assert_holds(scenario, sources[entry["recording"]], entry, to)
        assert not has_lanes(scenario) or share_off_road(scenario.road_map) < 0.01


@pytest.mark.parametrize("to", FORMATS)
def test_lanes_are_left_of_their_edges_on_every_real_map(reference, tmp_path, to):
    maps = [read_lanelet2(path).road_map for path in sorted(reference.glob("data/sind/*/*.osm"))]
    maps += [recording.road_map for recording in read_all(reference / "data/av2-sensor")]
    scenes = [replace(fork(lights=()), name=str(n), road_map=one) for n, one in enumerate(maps)]
    roadtest.convert(dataset(tmp_path / "data", *scenes), tmp_path / "out", to=to)
    shares = [share_off_road(found.road_map) for found in read_all(tmp_path / "out")]
    assert len(shares) >= 5
    assert max(shares) < 0.01


def test_the_authors_windows_ego_and_frame(reference, tmp_path):
    for archive in (reference / "cases/trajectory-formats/hetrod-to-scenarionet").glob("*.xz"):
        with tarfile.open(archive) as file:
            file.extraction_filter = getattr(tarfile, "data_filter", None)
            file.extractall(tmp_path)
    roadtest.convert(tmp_path / "levelx", tmp_path / "out", to="scenarionet", windows="authors")
    pairs = list(zip(read_all(tmp_path / "out"), read_all(tmp_path / "scenarionet")))
    assert len(pairs) == len(manifest(tmp_path / "out")["scenarios"]) == 2
    for found, expected in pairs:
        assert (found.name, found.ids) == (expected.name, expected.ids)
        assert found.ego_track == expected.ego_track
        for name in ("frame", "kind", "position_m", "yaw_rad", "velocity_mps"):
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-3)
        known = ~np.isnan(expected.size_lwh_m)
        np.testing.assert_allclose(found.size_lwh_m[known], expected.size_lwh_m[known], atol=1e-3)
        crosswalks = found.road_map.layer == Layer.CROSSWALK
        assert crosswalks.any()  # The authors make lanes of them.
        theirs_m = expected.road_map.center_lines.bounds_m
        for bounds_m in found.road_map.center_lines.bounds_m[~crosswalks]:
            assert np.nanmin(np.abs(theirs_m - bounds_m).max(axis=1)) < 1


@pytest.mark.parametrize("times_s", [np.arange(40) / 2, np.r_[0:100, 900:1000] / 10])
def test_the_authors_windows_of_slow_or_broken_recordings_are_at_10_hz(tmp_path, times_s):
    table = tmp_path / "tracks.csv"
    table.write_text("id,time_s,x,y\n" + "".join(f"a,{at},{at},0\n" for at in times_s))
    roadtest.convert(table, tmp_path / "out", to="scenarionet", windows="authors")
    first = pickle.loads(min((tmp_path / "out").glob("sd_*_seg1_*")).read_bytes())
    np.testing.assert_allclose(first["metadata"]["ts"], np.arange(91) / 10)
    np.testing.assert_allclose(first["tracks"]["a"]["state"]["position"][:, 0], np.arange(91) / 10)


@pytest.mark.parametrize(
    ("options", "words"), [({}, "no road users"), ({"windows": "authors"}, "Leave out --windows")]
)
def test_an_empty_export_is_refused_with_its_cause(tmp_path, options, words):
    table = tmp_path / "tracks.csv"
    table.write_text("id,time_s,x,y,class\na,0,0,0,traffic_cone\n")
    with pytest.raises(InputError, match=words):
        roadtest.convert(table, tmp_path / "out", to="interaction", **options)


def test_mining_takes_the_best_of_the_whole_dataset(drone, tmp_path):
    picks = [pick for recording in read_all(drone) for pick in mine(recording)]
    for tag in (None, "overtake"):
        best = sorted((p for p in picks if not tag or tag in p.tags), key=lambda p: -p.score)[:5]
        out = tmp_path / str(tag)
        roadtest.convert(drone, out, to="scenarionet", mine=5, tag=tag)
        found = {entry["scenario"]: entry for entry in manifest(out)["scenarios"]}
        if tag is None:
            assert {n: e["tags"] for n, e in found.items()} == {p.name: list(p.tags) for p in best}
        else:
            assert manifest(out)["tags"][tag] == len(found) >= len(best) > 0
        summary = pickle.loads((out / "dataset_summary.pkl").read_bytes())
        mapping = pickle.loads((out / "dataset_mapping.pkl").read_bytes())
        assert mapping == {path.name: "" for path in out.glob("sd_*")}
        assert {name: one["scenario_id"] for name, one in summary.items()} == {
            entry["file"]: name for name, entry in found.items()
        }


def test_interactions_layout(drone, tmp_path):
    roadtest.convert(drone, tmp_path, to="interaction")
    cases, sources = read_all(tmp_path), [resample(one) for one in read_all(drone)]
    assert len(cases) == sum(len(source.frame_us) // 40 for source in sources)
    assert all(case.road_map is not None for case in cases)
    assert sum(len(case.frame) for case in cases) == sum(
        (source.frame < len(source.frame_us) // 40 * 40).sum() for source in sources
    )


def test_windows_without_an_ego_are_counted(tmp_path):
    rows = [f"a,{n / 10},{n},0,car" for n in range(100)]
    rows += [f"b,{n / 10},0,{n / 10},pedestrian" for n in range(280)]
    table = tmp_path / "tracks.csv"
    table.write_text("\n".join(["id,time_s,x,y,class", *rows]))
    done = command("convert", table, "--to", "waymo", "--out", tmp_path / "out")
    assert "1 scenario from 1 recording" in done.stdout
    assert "2  windows left out" in done.stdout
    losses = manifest(tmp_path / "out")["losses"]
    assert [losses[name] for name in ("no-ego", "remainder", "no-map", "footprint")] == [2, 7, 1, 2]
    with pytest.raises(InputError, match="gives no scenario: no two-wheeler"):
        roadtest.convert(table, tmp_path / "other", to="gpudrive", egos=["two-wheeler"])
    assert roadtest.convert(table, tmp_path / "other", to="gpudrive", egos=EVERYONE).scenarios == 3


@pytest.mark.parametrize("to", FORMATS)
def test_far_coordinates_keep_their_precision(tmp_path, to):
    far = Scene.of(fork()).seen_from(np.array([-302_000.123, -2_770_000.456, 0]))
    roadtest.convert(dataset(tmp_path / "data", far), tmp_path / "out", to=to)
    ((entry, found),) = exported(tmp_path / "out")
    assert entry["origin"] == ([0, 0, 0] if to == "scenarionet" else [302_000, 2_770_000, 0])
    for place_m, x in ((found.position_m[0], 5), (found.lights.stop_m[0, :2], 20)):
        expected_m = 302_000.123 + x, 2_770_000.456
        np.testing.assert_allclose(place_m + entry["origin"][:2], expected_m, rtol=0, atol=1e-4)


@pytest.mark.parametrize("to", [*FORMATS, "interaction"])
def test_ids_decide_no_path(tmp_path, to):
    names = ["../../x", "/x", "same", "same", "SAME", "é" * 300]
    data, out = dataset(tmp_path / "data", *(fork(name=name) for name in names)), tmp_path / "a/b"
    assert roadtest.convert(data, out, to=to).scenarios == len(read_all(out)) / (
        2 if to == "interaction" else 1
    )
    assert len({entry["file"].lower() for entry in manifest(out)["scenarios"]}) == len(names)
    assert sorted(path.name for path in tmp_path.glob("*")) == ["a", "data"]
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("to", [*FORMATS, "interaction"])
def test_a_stopped_run_goes_on(tmp_path, monkeypatch, to):
    data = dataset(tmp_path / "data", *(fork(name=name, steps=310) for name in "ab"))
    roadtest.convert(data, tmp_path / "whole", to=to)
    out, publish = tmp_path / "out", folder.Slot.publish

    def stop_in_second_recording(slot, name, **options):
        size = publish(slot, name, **options)
        if len(list(slot.record("").parent.glob("*.journal"))) == 2:
            raise KeyboardInterrupt
        return size

    with monkeypatch.context() as patch:
        patch.setattr(folder.Slot, "publish", stop_in_second_recording)
        with pytest.raises(KeyboardInterrupt):
            roadtest.convert(data, out, to=to)
    whole, early = contents(tmp_path / "whole"), contents(out)
    assert "manifest.json" not in early
    assert all(content == whole[name] for name, content in early.items())
    first = out / manifest(tmp_path / "whole")["scenarios"][0]["file"]
    os.utime(first, ns=(0, 0))
    roadtest.convert(data, out, to=to)
    assert contents(out) == whole
    assert first.stat().st_mtime_ns == 0
    first.unlink()
    roadtest.convert(data, out, to=to)
    assert contents(out) == whole


@pytest.mark.parametrize("kind", ["mined", "receipt", "summary"])
def test_the_work_of_a_damaged_record_is_done_again(tmp_path, kind):
    data, out = dataset(tmp_path / "data", fork()), tmp_path / "out"
    roadtest.convert(data, out, to="scenarionet", mine=np.int64(1))
    whole, (record,) = contents(out), out.glob(f".roadtest/*.{kind}")
    damaged = record.read_bytes().replace(b'"score":0', b'"score":7')
    record.write_bytes(damaged.replace(b"score", b"scorn") if kind == "summary" else damaged)
    roadtest.convert(data, out, to="scenarionet", mine=1)
    assert contents(out) == whole


def test_a_journal_removes_nothing_outside_and_damaged_settings_are_refused(tmp_path):
    data, out = dataset(tmp_path / "data", fork()), tmp_path / "out"
    roadtest.convert(data, out, to="waymo")
    with next(out.glob(".roadtest/*.journal")).open("a") as journal:
        journal.write(f"../data/sd_0.pkl\n{data}/sd_0.pkl\na\0.pkl\n")
    next(out.glob("*.tfrecord")).unlink()
    assert roadtest.convert(data, out, to="waymo").scenarios == 1
    (out / ".roadtest/settings.json").write_text('{"to":' + "[" * 5000)
    with pytest.raises(InputError, match="holds a conversion that differs"):
        roadtest.convert(data, out, to="waymo")


def test_changed_input_is_converted_again(drone, tmp_path):
    data, out = dataset(tmp_path / "data", fork(name="a"), fork(name="b")), tmp_path / "out"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    roadtest.convert(data, out, to="scenarionet")
    roadtest.convert(dataset(data, fork(name="other")), out, to="scenarionet")
    assert sorted(recording.name for recording in read_all(out)) == ["b", "other"]
    assert (out / "notes.txt").read_text() == "mine"

    data, out = shutil.copytree(drone, tmp_path / "drone"), tmp_path / "mapped"
    roadtest.convert(data, out, to="scenarionet")
    shutil.rmtree(data / "maps")
    assert roadtest.convert(data, out, to="scenarionet").losses["no-map"] == 4


def test_scenarios_whose_source_has_gone_are_not_removed(tmp_path):
    data, out = dataset(tmp_path / "data", fork(name="a"), fork(name="b")), tmp_path / "out"
    roadtest.convert(data, out, to="scenarionet")
    before = contents(out)
    (data / "sd_1.pkl").unlink()
    with pytest.raises(InputError, match=r"sd_1\.pkl.*now lacks"):
        roadtest.convert(data, out, to="scenarionet")
    for receipt in out.glob(".roadtest/*.receipt"):
        receipt.write_text("{}")
    with pytest.raises(InputError, match="receipt is damaged"):
        roadtest.convert(data, out, to="scenarionet")
    assert contents(out) == before


def test_a_shared_map_outlives_the_recording_that_brought_it(tmp_path):
    data, out = dataset(tmp_path / "data", fork(name="a"), fork(name="b")), tmp_path / "out"
    roadtest.convert(data, out, to="interaction")
    roadtest.convert(dataset(data, fork(features=[], lights=())), out, to="interaction")
    assert [case.road_map is None for case in read_all(out)].count(False) == 2


def test_interaction_reports_what_became_of_tracks(tmp_path):
    table = tmp_path / "tracks.csv"
    table.write_text(
        "\n".join(["id,time_s,x,y,class", *(f"a,{n / 2},{n},0,bus" for n in range(8))])
    )
    done = roadtest.convert(table, tmp_path / "out", to="interaction")
    assert manifest(tmp_path / "out")["scenarios"][0]["file"].endswith("_tracks_train.csv")
    assert done.losses == dict.fromkeys(["rate", "class", "track-id", "footprint", "no-map"], 1)


def test_interaction_gets_no_map_without_lanes(tmp_path):
    data = dataset(tmp_path / "data", fork(features=FORK[3:7], lights=()))
    done = roadtest.convert(data, tmp_path / "out", to="interaction")
    assert done.losses["maps left out that have no lanes"] == 1
    assert not (tmp_path / "out/maps").exists()


def test_a_recording_without_vehicles_has_other_egos(tmp_path):
    rows = [f"a,{n / 10},0,{n / 10},pedestrian" for n in range(190)]
    table = tmp_path / "tracks.csv"
    table.write_text("\n".join(["id,time_s,x,y,class", *rows]))
    done = roadtest.convert(table, tmp_path / "out", to="gpudrive")
    assert "2  scenarios whose ego is no vehicle" in str(done)
    with pytest.raises(InputError, match="no vehicle"):
        roadtest.convert(table, tmp_path / "other", to="gpudrive", egos="vehicle")


def test_what_is_not_ours_is_left_alone(tmp_path):
    data, out = dataset(tmp_path / "data", fork()), tmp_path / "out"
    roadtest.convert(data, out, to="scenarionet")
    before = contents(out)
    with pytest.raises(InputError, match="differs in: to"):
        roadtest.convert(data, out, to="waymo")
    with locked(out), pytest.raises(InputError, match="another run"):
        roadtest.convert(data, out, to="scenarionet")
    assert contents(out) == before
    for number, name in enumerate(before):
        other = tmp_path / str(number)
        other.mkdir()
        (other / name).write_bytes(b"mine")
        with pytest.raises(InputError, match=name):
            roadtest.convert(data, other, to="scenarionet")
        assert contents(other) == {name: b"mine"}
    with pytest.raises(InputError, match="inside the dataset"):
        roadtest.convert(data, data / "out", to="waymo")


def test_processes_write_the_same_files(tmp_path, monkeypatch):
    data = dataset(tmp_path / "data", *(replace(fork(), name=name) for name in "abc"))
    roadtest.convert(data, tmp_path / "one", to="scenarionet", workers=1)
    monkeypatch.setattr("roadtest.base.parallel._START_S", 1e-9)
    roadtest.convert(data, tmp_path / "two", to="scenarionet", workers=2)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"to": "nuplan"}, "one of scenarionet"),
        ({"tag": "u_turn"}, "--mine N"),
        ({"mine": 0}, "1 or more"),
        ({"mine": 2.5}, "a whole number"),
        ({"mine": 1, "windows": "authors"}, "one option"),
        ({"egos": ["car"]}, "vehicle"),
        ({"to": "interaction", "frame": "ego"}, "--frame source"),
    ],
)
def test_options_are_checked_before_anything_is_written(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        roadtest.convert(tmp_path, tmp_path / "out", **{"to": "waymo", **options})
    assert not list(tmp_path.iterdir())
