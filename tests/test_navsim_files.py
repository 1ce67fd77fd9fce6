import lzma
import pickle
import shutil
import sqlite3
import sys
import types
from functools import partial

import numpy as np
import polars as pl
import pyproj
import pytest
from driving_support import TEAM, as_training_cache, assert_column, read_table, rewrite
from hypothesis import given
from hypothesis import strategies as st
from support import command

import roadtest
from roadtest import InputError
from roadtest.formats import pickles
from roadtest.formats.navsim import names
from roadtest.formats.navsim.metric_cache import read_metric_cache
from roadtest.formats.navsim.split import read_split
from roadtest.formats.navsim.submission import read_submission
from roadtest.formats.nuplan_map import CONNECTOR_AREAS, find_map, read_map
from roadtest.formats.pickle_thinning import without_lists


def test_a_pickle_that_names_anything_else_runs_nothing(small, tmp_path):
    class Harmful:
        def __reduce__(self):
            return shutil.copyfile, (__file__, str(tmp_path / "ran"))

    scenes = small.copy_of_cache(tmp_path)
    content = {"first_stage_predictions": [Harmful()], "_detections_tracks": [Harmful(), Harmful()]}
    (tmp_path / "plans.pkl").write_bytes(pickle.dumps(content, 5))
    scenes.path(small.tokens[0]).write_bytes(
        lzma.compress(pickle.dumps({"_detections_tracks": content["_detections_tracks"]}, 5))
    )
    with pytest.raises(InputError, match=r"names 'shutil\.copyfile'"):
        read_submission(tmp_path / "plans.pkl")
    with pytest.raises(InputError, match=r"names 'shutil\.copyfile'"):
        scenes[small.tokens[0]]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_numpy_in_every_protocol(tmp_path, protocol):
    rows = np.arange(24.0).reshape(8, 3)
    arrays = [rows, np.asfortranarray(rows), rows[::2], rows.astype(">f4"), rows.astype(np.int16)]
    numbers = [np.float64(0.1), np.float32(2.5), np.int64(-3), np.str_("token")]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps([arrays, numbers], protocol))
    found = pickles.load(tmp_path / "a.pkl", (), list)
    assert [pickles.array_of(one).tolist() for one in found[0]] == [one.tolist() for one in arrays]
    assert list(map(pickles.number_of, found[1])) == numbers


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_numpy_strings_as_keys(tmp_path, protocol):
    """As looping over an array of tokens gives them."""
    content = [np.float64(0.5), dict(zip(np.array(["ab", "b", "cdé"]), np.arange(3.0)))]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content, protocol))
    number, found = pickles.load(tmp_path / "a.pkl", (), list)
    assert pickles.number_of(number) == 0.5
    assert {key: pickles.number_of(n) for key, n in found.items()} == {"ab": 0, "b": 1, "cdé": 2}


values = st.recursive(
    st.none() | st.floats(allow_nan=False) | st.sampled_from(["a", "unused", b"\x94](", int, 300]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=12,
)


@given(values, st.lists(values, min_size=2, max_size=4), values, st.booleans())
def test_thinning_changes_nothing_else(before, unused, after, shares):
    unused.append([1, 2])
    content = {
        "before": before,
        "unused": unused,
        "after": after,
        "same": unused[-1] if shares else 0,
    }
    found = pickle.loads(without_lists(pickle.dumps(content, 5), ["unused"]))
    assert found.pop("unused") in ([unused] if shares else [[], unused])
    assert found == {key: value for key, value in content.items() if key != "unused"}


def test_thinning_halves_a_metric_cache(small):
    data = lzma.decompress(small.scenes.path(small.tokens[0]).read_bytes())
    unused = ["_detections_tracks", "past_detections_tracks", "future_tracked_objects"]
    assert len(without_lists(data, unused)) < 0.8 * len(data)


def test_damaged_caches_give_an_error_or_a_scene(small, tmp_path):
    packed, random = small.scenes.path(small.tokens[0]).read_bytes(), np.random.default_rng(0)
    data, path = lzma.decompress(packed), tmp_path / "metric_cache.pkl"
    for content in (b"", packed[:-20], data[:-1], b"version https://git-lfs", pickle.dumps({})):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"metric_cache\.pkl: this is not"):
            read_metric_cache(path, "", "")
    refused = 0
    for at in random.integers(len(data), size=60):
        path.write_bytes(data[:at] + data[at + 1 :])
        try:
            read_metric_cache(path, "", "")
        except InputError:
            refused += 1
    assert refused > 30


def test_a_training_cache(small, tmp_path):
    """As iPad and DrivoR write it, but with the map in float64 so that NAVSIM 1's values hold."""
    scenes = small.copy_of_cache(tmp_path, "metric_cache_v1")
    table = read_table(small.folder / "expected.v1.csv.gz")
    for token in scenes:
        own = table.filter(pl.col("token") == token)
        reference = own.filter(pl.col("plan") == -1).row(0, named=True)
        gates = reference["no_at_fault_collisions"] * reference["drivable_area_compliance"]
        earned_m = reference["progress_m"] * gates
        rewrite(scenes.path(token), partial(as_training_cache, earned_m=earned_m))
        assert scenes[token].reference is None
        scores = roadtest.score_plans(scenes, [token], small.plans[token][None])
        assert_column(
            scores["score"][0], own.filter(pl.col("plan") >= 0)["score"].to_numpy(), "score"
        )


def test_a_changed_cache_without_the_lists_of_objects(small, tmp_path):
    scenes, token = small.copy_of_cache(tmp_path), small.tokens[0]
    expected = roadtest.score_plans(scenes, [token], small.poses[:1])["score"]

    def strip(cache):
        del (
            cache.past_detections_tracks,
            cache.current_tracked_objects,
            cache.future_tracked_objects,
        )

    rewrite(scenes.path(token), strip)
    assert roadtest.score_plans(scenes, [token], small.poses[:1])["score"] == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="reactive traffic needs"):
        roadtest.score_plans(scenes, [token], small.poses[:1], traffic="reactive", maps=small.maps)


def test_our_cache_is_smaller_exact_and_heals(case, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for folder in case.folder.glob("metric_cache*"):
        scenes, tokens = roadtest.open(folder), list(roadtest.open(folder))[:3]
        first = roadtest.score_plans(scenes, tokens, case.poses[:1], details=True)
        entries = [next(tmp_path.rglob(token)) for token in tokens]
        assert sum(e.stat().st_size for e in entries) < sum(
            scenes.path(t).stat().st_size for t in tokens
        )
        entries[0].write_bytes(entries[0].read_bytes()[:-100])
        entries[1].write_bytes(b"")
        again = roadtest.score_plans(scenes, tokens, case.poses[:1], details=True)
        for name in first:
            np.testing.assert_array_equal(again[name], first[name])
        shutil.rmtree(tmp_path / "roadtest" / "scenes")


def test_a_cache_that_cannot_be_written(small, tmp_path, monkeypatch):
    expected = roadtest.score_plans(small.scenes, small.tokens, small.poses)["score"]
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    found = roadtest.score_plans(small.scenes.folder, small.tokens, small.poses)["score"]
    assert np.array_equal(found, expected)


def test_a_scene_folder_without_its_file(small, tmp_path):
    scenes = small.copy_of_cache(tmp_path)
    *_, before_last, last = scenes
    for token in (before_last, last):
        scenes.path(token).unlink()
    with pytest.raises(InputError, match=f"missing from 2 scene folders, first .*{before_last}"):
        roadtest.label(small.poses[0], scenes, tmp_path / "labels")
    assert not (tmp_path / "labels").exists()
    with pytest.raises(InputError, match=f"{last}. Run NAVSIM's metric caching again"):
        roadtest.score_plans(scenes, [last], small.poses[:1])


def test_finding_the_cache(small):
    with pytest.raises(InputError, match=r"Try .*metric_cache"):
        roadtest.score_plans(small.folder, small.tokens, small.poses)
    assert "Try " in command("info", small.folder).stderr
    done = command("info", small.scenes.folder)
    assert "NAVSIM 2 metric cache" in done.stdout
    assert "Second-stage scenes  4" in done.stdout


def test_a_written_submission_loads_with_the_official_classes(small, tmp_path, monkeypatch):
    for name in (names.TRAJECTORY, names.SAMPLING):
        *packages, own = name.split(".")
        for depth in range(len(packages)):
            monkeypatch.setitem(sys.modules, ".".join(packages[: depth + 1]), types.ModuleType(""))
        setattr(sys.modules[".".join(packages)], own, type(own, (), {}))
    plans = {
        token: plan.pose[0]
        for token, plan in read_submission(small.folder / "submission.pkl").items()
    }
    roadtest.write_submission(tmp_path / "out.pkl", plans, **TEAM)
    data = (tmp_path / "out.pkl").read_bytes()
    assert b"_core" not in data
    ours = pickle.loads(data)
    theirs = pickles.load(small.folder / "submission.pkl", (names.TRAJECTORY, names.SAMPLING), dict)
    assert set(ours) == set(theirs)
    for stage in ("first_stage_predictions", "second_stage_predictions"):
        assert list(ours[stage][0]) == list(theirs[stage][0])
        for token, trajectory in ours[stage][0].items():
            assert trajectory.poses.tolist() == plans[token].tolist()
            assert vars(trajectory.trajectory_sampling) == vars(
                theirs[stage][0][token].trajectory_sampling
            )
    assert read_submission(tmp_path / "out.pkl").keys() == plans.keys()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"poses": np.zeros((1, 8, 3))}, "Give `tokens`"),
        ({"tokens": ["a"], "poses": np.zeros((1, 2, 8, 3))}, "2 plans for each scene"),
        ({"tokens": ["a"], "poses": np.zeros((1, 8, 2))}, r"shape \(1, 8, 2\)"),
        ({"tokens": ["a"], "poses": np.zeros((1, 6, 3))}, "step_s"),
        ({"tokens": ["a", "a"], "poses": np.zeros((2, 8, 3))}, "several plans for a"),
        ({"tokens": ["a"], "poses": np.full((1, 8, 3), np.inf)}, "Pose 0 of a"),
        ({"tokens": np.array(["a"], object), "poses": np.zeros((1, 8, 3))}, "dtype=object"),
    ],
)
def test_bad_npz(tmp_path, arrays, words):
    np.savez(tmp_path / "plans.npz", **arrays)
    with pytest.raises(InputError, match=rf"plans\.npz: .*{words}"):
        read_submission(tmp_path / "plans.npz")


@pytest.mark.parametrize(("given", "step_s"), [(np.float32(0.1), 0.1), (1 / 3, 1 / 3), ([1], 1)])
def test_the_step_of_an_npz(tmp_path, given, step_s):
    np.savez(tmp_path / "plans.npz", tokens=["a"], poses=np.zeros((1, 12, 3)), step_s=given)
    assert read_submission(tmp_path / "plans.npz")["a"].step_s == step_s


def test_a_split_with_its_filter_beside_it(tmp_path):
    (tmp_path / "scene_filter").mkdir()
    (tmp_path / "scene_filter" / "mine.yaml").write_bytes(
        b"\xef\xbb\xbflog_names: null\r\ntokens:\r\n- 0123456701234567\r\n- 1234567890123e45\r\n"
    )
    (tmp_path / "a.yaml").write_text("defaults:\n  - scene_filter: mine\ndata_split: test\n")
    split = read_split(tmp_path / "a.yaml")
    assert (split.tokens, split.logs) == (("0123456701234567", "1234567890123e45"), None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a split"),
        ("tokens: [a", "not YAML"),
        ("data_split: test", "no scene_filter"),
        ("defaults: [{scene_filter: gone}]", r"gone\.yaml, which is not there.*copy both"),
        ("tokens: abc", "Give a list"),
        ("max_scenes: 5", "max_scenes"),
        ("tokens: &a [b]\nlog_names: *a", "line 2 has an alias"),
        ("[" * 100, "nests over"),
        ("tokens: null\nreactive_all_mapping: [[a, b, [[c]]]]", r"reactive_all_mapping\[0\]"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_splits(tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        read_split(tmp_path / "a.yaml")


def test_a_split_given_by_name(tmp_path):
    with pytest.raises(InputError, match=r"navtest is not a file\. Give the path of a YAML"):
        read_split(tmp_path / "navtest")


def test_a_map_agrees_with_the_cache_that_was_made_from_it(case):
    around = case.scenes[case.tokens[0]].road_map
    whole = read_map(find_map(case.maps, around.name))
    place = {key: at for at, key in enumerate(zip(whole.layer, whole.ids))}
    for area, key in enumerate(zip(around.layer, around.ids)):
        for ours, theirs in zip(whole.areas.chains(place[key]), around.areas.chains(area)):
            np.testing.assert_allclose(ours, theirs, 0, 1e-6)


def test_a_map_with_its_own_system_and_a_stray_area(small, tmp_path):
    path = find_map(shutil.copytree(small.maps, tmp_path / "maps"), "las_vegas")
    path.chmod(0o644)
    expected, database = read_map(path), sqlite3.connect(path, isolation_level=None)
    for (trigger,) in list(database.execute("select name from sqlite_master where type='trigger'")):
        database.execute(f'drop trigger "{trigger}"')
    database.execute(
        "insert into gpkg_spatial_ref_sys "
        "(srs_name, srs_id, organization, organization_coordsys_id, definition) "
        "values ('', 100000, 'NONE', 100000, ?)",
        [pyproj.CRS(4326).to_wkt("WKT1_ESRI")],
    )
    database.execute("update gpkg_geometry_columns set srs_id = 100000")
    database.execute(f"insert into {CONNECTOR_AREAS} (lane_connector_fid) values (null)")
    database.close()
    found = read_map(path)
    assert found.ids == expected.ids
    np.testing.assert_allclose(found.areas.points_m, expected.areas.points_m, 0, 1e-6)


def test_damaged_maps(small, tmp_path):
    path = find_map(shutil.copytree(small.maps, tmp_path / "maps"), "las_vegas")
    path.chmod(0o644)
    database = sqlite3.connect(path)
    database.execute("drop table baseline_paths")
    database.close()
    with pytest.raises(InputError, match="baseline_paths"):
        read_map(path)
    path.write_text("not a database")
    with pytest.raises(InputError, match="not a whole nuPlan map"):
        read_map(path)
