"""The readers of tables: the drone layouts, what spreadsheets do to them, and users' own."""

import csv
import math
import os
import re
import sys
import tarfile

import drone_layouts as layouts
import numpy as np
import polars as pl
import pytest
from drone_layouts import State, assert_equal_recordings, only, save, small_motion
from support import command, refused_quickly

import roadtest
from roadtest import InputError
from roadtest.formats.tracks.inventory import describe_recordings
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.formats.tracks.states import headings_of
from roadtest.geometry.rotations import angle_between
from roadtest.model.lights import Light
from roadtest.model.resampling import resample

LAYOUTS = [layouts.levelx, layouts.highd, layouts.sind, layouts.interaction]
# Each layout's frames in those of the motion, the time of the first, and the step.
CLOCKS = {
    "levelx": (1, 0, 1e6 / 30),
    "highd": (1, 0, 1e6 / 30),
    "sind": (3, 0, 3e6 / 29.97),
    "interaction": (3, 100_000, 100_000),
}


def assert_reads_as(recording, states, layout):
    stride, first_us, step_us = CLOCKS[layout.__name__]
    states = [s for s in states if s.frame % stride == 0]
    states = [s for s in states if layout is not layouts.highd or s.label in ("car", "truck")]
    ids = np.array([int(id.lstrip("P")) for id in recording.ids])[recording.track]
    order = np.lexsort((recording.frame, ids))
    assert [*zip(ids[order], recording.frame[order] * stride)] == [s[:2] for s in states]
    labels = [recording.labels[track].lower() for track in recording.track[order]]
    assert labels == [s.label for s in states]
    _, _, yaw, vx, vy, *size = numbers = np.array([s[3:] for s in states]).T
    np.testing.assert_allclose(recording.time_us, first_us + step_us * recording.frame, 0, 0.5)
    np.testing.assert_allclose(recording.position_m[order], numbers[:2].T, 0, 1e-9)
    np.testing.assert_allclose(recording.velocity_mps[order], numbers[3:5].T, 0, 1e-9)
    size = np.where(np.array(size) > 0, size, np.nan).T
    np.testing.assert_array_equal(recording.size_lwh_m[recording.track[order], :2], size)
    derived = (layout is layouts.highd) | ((stride == 3) & (np.array(labels) == "pedestrian"))
    turn = angle_between(recording.yaw_rad[order], np.where(derived, np.arctan2(vy, vx), yaw))
    assert turn[~derived | (np.hypot(vx, vy) >= 0.2)].max() < 1e-9


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_motion_reads_the_same_from_each_layout(layout, tmp_path):
    file = layout(small_motion(), tmp_path)
    assert_reads_as(only(tmp_path), small_motion(), layout)
    assert_equal_recordings(only(file), only(tmp_path))


def test_the_hetrod_case_reads_the_same_from_each_layout(reference, tmp_path):
    case = reference / "cases/trajectory-formats/hetrod-to-scenarionet/input.tar.xz"
    with tarfile.open(case) as archive:
        for member in (member for member in archive if member.isfile()):
            (path := tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    meta, rows = (
        list(csv.DictReader(next(tmp_path.rglob(f"00_{name}.csv")).read_text().splitlines()))
        for name in ("tracksMeta", "tracks")
    )
    label = {row["trackId"]: row["class"] for row in meta}
    numbers = ("xCenter", "yCenter", "heading", "xVelocity", "yVelocity", "length", "width")
    states = [
        State(
            int(r["trackId"]), int(r["frame"]), label[r["trackId"]], *(float(r[n]) for n in numbers)
        )
        for r in rows
    ]
    states = [s._replace(yaw=math.radians(s.yaw)) for s in states]
    hetrod = only(tmp_path / "levelx")
    assert_reads_as(hetrod, states, layouts.levelx)
    for layout in LAYOUTS[1:]:
        layout(states, tmp_path / "other" / layout.__name__)
        assert_reads_as(only(tmp_path / "other" / layout.__name__), states, layout)
    # The case's map is Tianjin's, moved to Taiwan.
    tianjin = roadtest.open(reference / "data/sind/Tianjin/map_relink_law_save.osm")
    np.testing.assert_allclose(hetrod.road_map.areas.points_m, tianjin.areas.points_m, 0, 1e-4)


def semicolons(text):
    rows = list(csv.reader(text.splitlines()))
    quoted = ([f'"{c}"' if ";" in c else c.replace(".", ",") for c in row] for row in rows)
    return "".join(";".join(row) + "\n" for row in quoted)


def by_lines(change):
    return lambda text: "\n".join(change(text.splitlines())) + "\n"


SPREADSHEETS = {
    "semicolons and decimal commas": semicolons,
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last line end": str.rstrip,
    "spaces": lambda text: text.replace(",", " , "),
    "empty rows": by_lines(lambda rows: [rows[0], "", *rows[1:], "," * rows[0].count(","), ""]),
    "empty columns": by_lines(lambda rows: [f",{row},," for row in rows]),
    "capitals": by_lines(lambda rows: [rows[0].upper(), *rows[1:]]),
    "title": lambda text: f'Export of "tracks, x\n\n{text}',
    "reversed rows": by_lines(lambda rows: [rows[0], *rows[:0:-1]]),
    "reversed columns": by_lines(lambda rows: [",".join(row.split(",")[::-1]) for row in rows]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("change", SPREADSHEETS)
def test_what_a_spreadsheet_saves_reads_like_the_clean_table(layout, change, tmp_path):
    layout(small_motion(), tmp_path)
    clean = only(tmp_path)
    for path in tmp_path.rglob("*.csv"):
        path.write_bytes(SPREADSHEETS[change](path.read_text()).encode())
    assert_equal_recordings(only(tmp_path), clean)


DAMAGE = {
    "Git LFS pointer": lambda text: "version https://git-lfs.github.com/spec/v1\noid sha256:f3\n",
    "is empty": lambda text: "",
    "has no rows": lambda text: text.partition("\n")[0],
    "has no column xCenter": lambda text: text.replace("xCenter", "east"),
    "2 columns named xCenter": lambda text: text.replace("laneletId", "xcenter"),
    "line 37: 7 cells under 9 columns. The file is cut off": lambda text: text[:-8],
    "lacks 2 rows .* track 10. It is cut off": by_lines(lambda rows: rows[:-2]),
    "line 38: track 2 is there twice at one time, as in line 3": by_lines(lambda r: [*r, r[2]]),
    "line 15: xCenter is 'nan'": lambda text: text.replace("7,3,1.5", "7,3,NaN"),
    "line 15: xCenter is 'n/a'": lambda text: text.replace("7,3,1.5", "7,3,n/a"),
    "line 15: xCenter is empty": lambda text: text.replace("7,3,1.5", "7,3,"),
    "line 15: frame is '3.5', not a whole": lambda text: text.replace("7,3,1.5", "7,3.5,1.5"),
    "line 15: 10 cells under 9": lambda text: text.replace("7,3,1.5", "7,3,1,5"),
    "line 15: .* is not in metres": lambda text: text.replace("7,3,1.5", "7,3,1e12"),
    "line 15: .* over the limit": lambda text: text.replace("7,3,1.5", "7,99999999999,1.5"),
    "decimals or thousands": lambda text: semicolons(text).replace("7;3;1,5", "7;3;1.500"),
    "tracksMeta.csv lacks track 8": lambda text: text.replace("7,3,1.5", "8,3,1.5"),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_table_gets_a_message_that_names_the_cause(words, tmp_path):
    path = layouts.levelx(small_motion(), tmp_path)
    path.write_text(DAMAGE[words](path.read_text()))
    with refused_quickly(words):
        only(tmp_path)


def test_sind_s_meta_file_shows_a_cut_at_a_line_end(tmp_path):
    path = layouts.sind(small_motion(), tmp_path)
    save(path.with_name("Veh_tracks_meta.csv"), "trackId Frame_nums", [(2, 5), ("10 ", 5)])
    assert len(only(tmp_path).frame) == 14
    path.write_text(by_lines(lambda rows: rows[:-1])(path.read_text()))
    with pytest.raises(InputError, match=r"9 rows of 10 .* cut off"):
        only(tmp_path)


@pytest.mark.parametrize(
    ("data", "osm"),
    [
        ("data/01_automated_processing", "maps/lanelet2/3/3.osm"),
        ("data", "maps/lanelets/03_site/location3.osm"),
        ("data", "lanelets/location3.osm"),
        ("data", "maps/lanelet/3_site/location3.osm"),
        ("data", "maps/lanelet2/3_site.osm"),
    ],
)
def test_each_levelx_release_finds_its_map(data, osm, tmp_path, capsys):
    layouts.levelx(small_motion(), tmp_path, data, origin=(499_000, -20))
    # In zone 31, (0 N, 3 E) is 500,000 m east and 0 m north.
    text = """<osm><node id="1" lat="0" lon="3"/><node id="2" lat="0.001" lon="3"/>
        <way id="3"><nd ref="1"/><nd ref="2"/><tag k="type" v="curbstone"/></way></osm>"""
    (tmp_path / osm).parent.mkdir(parents=True)
    (tmp_path / osm).write_text(text)
    for other in ("location3_construction.osm", "location33.osm"):
        (tmp_path / osm).with_name(other).write_text("")
    points_m = only(tmp_path).road_map.lines.shapes.points_m
    np.testing.assert_allclose(points_m, [[1000, 20], [1000, 130.53]], 0, 1e-3)
    assert "location3_construction.osm" in capsys.readouterr().err


def test_hetrod_s_two_folders_and_origins(tmp_path):
    for number, origin in (("00", (1, 2)), ("01", (1, 2)), ("02", (5, 2))):
        layouts.levelx(small_motion(), tmp_path, "data/01_automated_processing", number, origin)
    layouts.levelx(small_motion(), tmp_path, "data/02_final")
    found = [(each.name, each.place) for each in roadtest.open(tmp_path)]
    assert found == [("00", "3"), ("01", "3"), ("02", "3-02")]
    assert only(tmp_path / "data/02_final").name == "00"


def test_highd_s_markings_become_lanes_and_a_standing_car_faces_its_way(tmp_path):
    waiting = [State(1, frame, "car", 50.0, -10.0, math.pi, 0.1, 0.1, 4, 2) for frame in range(3)]
    layouts.highd(waiting, tmp_path, ("8;12;16", "20.5;24.5"))
    recording = only(tmp_path)
    lanes = recording.road_map
    assert recording.yaw_rad.tolist() == [math.pi] * 3
    ends_m = [lanes.center_lines.chains(lane)[0][[0, -1]].tolist() for lane in range(3)]
    assert ends_m == [[[70, -14], [30, -14]], [[70, -10], [30, -10]], [[30, -22.5], [70, -22.5]]]
    assert [lanes.right_neighbors[lane].tolist() for lane in range(3)] == [[1], [], []]
    assert [lanes.left_neighbors[lane].tolist() for lane in range(3)] == [[], [0], []]
    assert lanes.speed_limit_mps.tolist() == [33.33] * 3


def test_sind_s_lights_are_sorted_and_start_with_the_row_without_a_time(tmp_path):
    path = layouts.sind(small_motion(), tmp_path).with_name("Traffic_Lights.csv")
    rows = [(42, "", 0, 1), (90, 300, 1, 0), (60, 100.5, 0, 3), (90, 300, 1, 0)]
    save(path, "RawFrameID timestamp(ms) light_1 light_2", rows)
    states = only(tmp_path).lights.at(np.array([0, 100_499, 100_500, 300_000]))
    stop, go, caution = Light.STOP, Light.GO, Light.CAUTION
    assert states.tolist() == [[stop, go], [stop, go], [stop, caution], [go, stop]]


def test_tianjin_s_lights_guard_the_lanes_past_their_stop_lines(reference, tmp_path):
    folder, real = layouts.sind(small_motion(), tmp_path).parent, reference / "data/sind/Tianjin"
    (folder / "TrafficLight.csv").write_bytes((real / "8_2_1/TrafficLight_8_2_1.csv").read_bytes())
    (folder.parent / "a.osm").write_bytes((real / "map_relink_law_save.osm").read_bytes())
    recording = only(tmp_path)
    guarded = [
        sorted(recording.road_map.ids[row] for row in recording.lights.lanes[light])
        for light in range(8)
    ]
    # The lanelets named E_ex_*:gap, N_ex_*:gap, W_ex_*:gap and S_ex_*:gap.
    expected = [(117, 118, 119), (125, 126), (108, 109, 110), (132, 133)]
    assert guarded[1::2] == [[f"-101{id}" for id in ids] for ids in expected]
    assert guarded[::2] == [[]] * 4


def test_interaction_s_cases_are_recordings(tmp_path):
    columns = "case_id track_id frame_id timestamp_ms agent_type x y vx vy psi_rad length width"
    rows = [
        (case, 1, frame, 100 * frame, label, frame, 0, 0, -2, *box, flag)
        for case, label, box, flag in [
            ("2.0", "pedestrian/bicycle", [""] * 3, 0),
            ("1.0", "car", (1, 4, 2), 1),
        ]
        for frame in range(1, 11)
    ]
    save(tmp_path / "test_multi-agent/DR_A_B_obs.csv", f"{columns} track_to_predict", rows)
    car, walker = open_recordings(tmp_path)
    assert (car.name, car.place, car.focus.current_frame) == ("DR_A_B_obs_1", "DR_A_B", 9)
    assert (car.focus.to_predict.tolist(), walker.focus.to_predict.tolist()) == ([0], [])
    assert (car.yaw_rad[0], walker.yaw_rad[0]) == (1, -math.pi / 2)
    assert np.isnan(walker.size_lwh_m).all()


def test_a_derived_heading_is_held_while_still():
    velocity_mps = np.array([[0, 0.1], [-1, 0], [0.1, 0.1], [0, 1], [0.1, 0.1], [0, 0], [0, -1]])
    turns = headings_of(np.array([0, 4, 5, 7]), velocity_mps) / math.pi
    assert turns.tolist() == [1, 1, 1, 0.5, 0, -0.5, -0.5]


OWN = [("b", 1500, 6, 1, 90, "Bus"), ("b", 0, 0, 1, 90, "Bus"), ("b", 500, 1, 1, 90, "Bus")]


@pytest.mark.parametrize("parquet", [False, True])
def test_an_own_table_is_read_by_named_columns(parquet, tmp_path):
    path = save(tmp_path / "own.csv", "who t east north dir Type", OWN)
    if parquet:
        pl.read_csv(path).write_parquet(path := path.with_suffix(".parquet"))
    columns = "id=who,time_ms=t,x=east,y=north,heading_deg=dir,ego=b"
    [found] = roadtest.open(path, columns=columns)
    assert (found.frame_us.tolist(), found.ego_track) == ([0, 500_000, 1_500_000], 0)
    assert found.velocity_mps.tolist() == [[2, 0], [4, 0], [5, 0]]
    assert (found.yaw_rad.tolist(), found.kind.tolist()) == ([math.pi / 2] * 3, [0])


def test_columns_override_a_file_s_name_but_not_a_folder_s_format(tmp_path):
    file = layouts.levelx(small_motion(), tmp_path)
    columns = "hz=10,heading_deg=heading"
    assert only(file, columns=columns).frame_us[1] == 100_000
    assert only(tmp_path, columns=columns).frame_us[1] == 33_333


def test_usual_names_need_no_option_and_scenes_are_apart(tmp_path):
    rows = [
        (scene, "7.0", t, 0, -t * speed) for scene, speed in (("a", 1), ("b", 3)) for t in (0, 2)
    ]
    found = list(open_recordings(save(tmp_path / "own.csv", "scene Track_ID time_s X Y", rows)))
    assert [(each.name, each.velocity_mps[0, 1]) for each in found] == [
        ("own_a", -1),
        ("own_b", -3),
    ]
    assert (found[0].ids, found[0].yaw_rad.tolist()) == (["7"], [-math.pi / 2] * 2)


@pytest.mark.parametrize(
    ("header", "columns", "words"),
    [
        ("id time x y a b", None, "time does not say its unit.*time_ms=time"),
        ("id time_s x y heading b", None, "heading does not say its unit.*heading_deg=heading"),
        ("id time_ms x y yaw_rad b", None, "yaw_rad reaches 90.*heading_deg"),
        ("id frame x y a b", None, "hz=30"),
        ("id time_s x y vx b", None, "vy=NAME"),
        ("id time_s east y a b", None, "x=NAME"),
        ("id time_s x y a b", "x=east", "no column east"),
        ("id time_s x y a b", "time=t", "needs a unit"),
        ("id time_s x y a b", "lenght=a", "Did you mean 'length'"),
        ("id time_ms x y a b", "ego=c", "no track 'c'"),
        ("id time_s x y a b", None, "750 s apart. Name its unit"),
        ("id time_us x y a b", None, "0.00075 s apart.*thousands marks"),
        ("id time_ms x y frame b", "hz=30", "hz is for frames"),
    ],
)
def test_what_is_unclear_in_an_own_table_is_not_guessed(header, columns, words, tmp_path):
    with pytest.raises(InputError, match=words):
        only(save(tmp_path / "own.csv", header, OWN), columns=columns)


def driving(path, **changes):
    """A car that goes north-west at 10 m/s, logged at 10 Hz."""
    step = np.arange(20)
    columns = {"id": 1, "time_s": step / 10, "x": -0.6 * step, "y": 0.8 * step, "class": "car"}
    columns |= {"vx": -6.0, "vy": 8.0, "heading_deg": 126.87, "length": 4.0, "width": 2.0}
    columns |= {name: change(columns[name]) for name, change in changes.items()}
    pl.DataFrame(columns, nan_to_null=True).write_csv(path / "own.csv")
    return only(path / "own.csv")


@pytest.mark.parametrize(
    ("words", "changes"),
    [
        (None, {}),
        ("0.278 times as fast", dict.fromkeys(("vx", "vy"), lambda mps: 3.6 * mps)),
        ("0.833 times as fast", {"time_s": lambda s: s * 30 / 25}),
        ("Are they degrees", dict.fromkeys("xy", lambda m: 24 + m / 111e3)),
        ("100% of the headings", {"heading_deg": lambda deg: 90 - deg}),
        ("100% of the headings", {"heading_deg": math.radians}),
        ("usual length is 400 m", {"length": lambda m: 100 * m}),
        ("usual speed is 1,000 m/s", dict.fromkeys(("x", "y", "vx", "vy"), lambda m: 100 * m)),
    ],
)
def test_other_units_in_an_own_table_are_noticed(words, changes, tmp_path, capsys):
    driving(tmp_path, **changes)
    said = capsys.readouterr().err
    assert words in said if words else not said


def test_columns_that_are_not_read_are_named_if_a_field_is_lacking(tmp_path, capsys):
    only(save(tmp_path / "own.csv", "id time_s x y len(m) width", [(1, 0, 0, 0, 12, 2)]))
    assert re.search(r"known as .*length, so .* among len\(m\),", capsys.readouterr().err)


def test_a_tracker_s_changing_class_and_size(tmp_path, capsys):
    changes = {"class": lambda _: ["pedestrian"] + ["bus"] * 19}
    found = driving(tmp_path, **changes, length=lambda _: np.repeat([np.nan, 10, 13], [2, 6, 12]))
    assert (found.labels, found.size_lwh_m[0, 0]) == (["bus"], 12)
    assert found.state_box_lwh_m()[[0, 2, 8], 0].tolist() == [12, 10, 13]
    assert "class changes in track 1" in capsys.readouterr().err


def test_times_rounded_to_single_precision_keep_every_state(tmp_path):
    found = driving(tmp_path, time_s=lambda s: (s + 100.3).astype(np.float32).astype(float))
    np.testing.assert_array_equal(resample(found).position_m, found.position_m)


def test_no_velocity_is_derived_across_a_gap(tmp_path):
    rows = [(1, 0, 0, 0), (1, 1, 1, 0), (1, 100, 0, 0), (1, 101, 2, 0)]
    found = only(save(tmp_path / "own.csv", "id time_s x y", rows))
    assert found.velocity_mps[:, 0].tolist() == [1, 1, 2, 2]


def test_ids_stay_as_they_are_spelled(tmp_path):
    ids = ["1.000", "1", "007", "7", "1e3", "1000", "NA"]
    found = only(save(tmp_path / "own.csv", "id time_s x y", [(id, 0, 0, 0) for id in ids]))
    assert sorted(found.ids) == sorted(ids)


def test_a_cut_in_the_last_cell_is_noticed(tmp_path, capsys):
    path = layouts.interaction(small_motion(), tmp_path)
    path.write_text(path.read_text()[:-2])
    only(tmp_path)
    assert "not cut off" in capsys.readouterr().err


def test_a_cut_is_refused_in_any_order_of_rows_and_a_gap_is_not(tmp_path, capsys):
    path = layouts.levelx(small_motion(), tmp_path)
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *rows[:3], *rows[4:]]))
    assert len(only(tmp_path).frame) == 35
    assert "lacks 1 row" in capsys.readouterr().err
    path.write_text("".join([header, *rows[:2:-1]]))
    with pytest.raises(InputError, match=r"lacks 3 rows .* cut off"):
        only(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_refused(tmp_path):
    layouts.sind(small_motion(), tmp_path / os.fsdecode("天津".encode("gbk")))
    with pytest.raises(InputError, match=r"8_2_1.*not UTF-8\. Rename"):
        only(tmp_path)


def test_a_path_may_end_in_two_dots(tmp_path):
    folder = layouts.sind(small_motion(), tmp_path).parent
    (folder / "notes").mkdir()
    found = only(folder / "notes" / "..")
    assert (found.name, found.place) == (folder.name, folder.parent.name)


def test_info_describes_a_folder_with_an_unreadable_recording(tmp_path):
    layouts.levelx(small_motion(), tmp_path)
    layouts.levelx(small_motion(), tmp_path, number="01").write_text("version https://git-lfs")
    done = command("info", tmp_path)
    assert done.returncode == 2
    for line in (r"00 +3 +0\.4 +30 +3 +36", r"truck +vehicle +1", r"a map +1", r"01_tracks.*LFS"):
        assert re.search(line, done.stdout)
    found = describe_recordings(open_recordings(tmp_path))
    assert (found.format, found.classes["pedestrian"]) == ("levelX", {"pedestrian": 1})
    with pytest.raises(InputError, match=r"LFS.*To go on without 01"):
        list(roadtest.open(tmp_path))
