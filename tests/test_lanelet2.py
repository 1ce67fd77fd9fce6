"""Lanelet2 both ways, and the layouts that are written with it."""

from dataclasses import replace

import drone_layouts as layouts
import numpy as np
import pytest
import shapely
from drone_layouts import State, assert_equal_recordings, only, small_motion
from lanelet_support import STREET, relation, way
from support import load

from roadtest import InputError, Layer
from roadtest.formats.tracks.interaction_writer import write_interaction
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.lanelet2_writer import write_lanelet2
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.formats.tracks.osm import read_osm
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.model.road_map import Style

CITIES = {"Chongqing": "Chongqing", "Tianjin": "Tianjin", "Xian": "Xi'an"}


@pytest.fixture
def street(tmp_path):
    (tmp_path / "street.osm").write_text(STREET)
    return read_lanelet2(tmp_path / "street.osm").road_map


def linked(road_map, field):
    links = getattr(road_map, field)
    return [[road_map.ids[other] for other in links[row]] for row in range(len(road_map.ids))]


def assert_equal_maps(found, expected):
    assert sorted(found.ids) == sorted(expected.ids)
    rows = np.array([found.ids.index(id) for id in expected.ids])
    for field in ("successors", "left_neighbors", "right_neighbors"):
        assert [linked(found, field)[row] for row in rows] == linked(expected, field)
    for field in ("layer", "style", "speed_limit_mps"):
        np.testing.assert_allclose(getattr(found, field)[rows], getattr(expected, field), 0, 1e-6)
    for field in ("areas", "center_lines", "left_bounds", "right_bounds"):
        shapes = getattr(found, field).take(rows), getattr(expected, field)
        np.testing.assert_allclose(shapes[0].points_m, shapes[1].points_m, 0, 1e-5)
    lines = [
        sorted(zip(each.layer, each.style, each.shapes.bounds_m.round(2).tolist()))
        for each in (found.lines, expected.lines)
    ]
    assert lines[0] == lines[1]


def test_a_street_worked_by_hand(street):
    layers = [Layer.LANE, Layer.LANE, Layer.CONNECTOR, Layer.BIKE_LANE, Layer.CAR_PARK]
    assert street.layer.tolist() == layers
    ends_m = [street.center_lines.chains(row)[0][[0, -1]].ravel().tolist() for row in range(4)]
    assert ends_m == [[10, 2, 20, 2], [10, 6, 20, 6], [20, 2, 30, 2], [20, 10, 10, 10]]
    assert np.abs(street.areas.ring_area_m2).tolist() == [40] * 5
    assert linked(street, "successors") == [["3"], [], [], [], []]
    assert linked(street, "left_neighbors") == [["2"], [], [], [], []]
    assert linked(street, "right_neighbors") == [[], ["1"], [], [], []]
    np.testing.assert_allclose(street.speed_limit_mps, [10, 11.176, *[np.nan] * 3])
    assert list(zip(street.lines.layer, street.lines.style)) == [
        (Layer.ROAD_EDGE, Style.BOUNDARY),
        (Layer.LANE_DIVIDER, Style.BROKEN_WHITE),
        (Layer.ROAD_DIVIDER, Style.SOLID_YELLOW),
    ]


def test_a_bound_of_several_ways_is_joined_in_any_order_and_direction(tmp_path):
    members = [("left", 102), ("left", 108), ("left", 109), ("right", 104), ("right", 100)]
    more = [way(108, [22, 32]), way(109, [11, 12]), relation(7, members, type="lanelet")]
    (tmp_path / "street.osm").write_text(STREET.replace("</osm>", "".join([*more, "</osm>"])))
    found = read_lanelet2(tmp_path / "street.osm").road_map
    row = found.ids.index("7")
    assert found.left_bounds.chains(row)[0].tolist() == [[10, 4], [10, 8], [20, 8], [30, 8]]
    assert found.right_bounds.chains(row)[0].tolist() == [[10, 0], [20, 0], [30, 0]]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</osm>", "", "not valid XML"),
        ('<nd ref="33"/>', '<nd ref="77"/>', "way 106 needs node '77'"),
        ('<way id="104">', '<way id="204">', "relation 3 needs way 104"),
        (
            'role="right" ref="100"',
            'role="left" ref="100"',
            "lanelet 1 needs one left way, or several",
        ),
        ('v="30"', 'v="NaN"', "node 30 has no valid local_x"),
    ],
)
def test_a_damaged_map_gets_a_message(old, new, words, tmp_path):
    (tmp_path / "street.osm").write_text(STREET.replace(old, new))
    with pytest.raises(InputError, match=words):
        read_lanelet2(tmp_path / "street.osm")


@pytest.mark.parametrize("city", CITIES)
def test_real_maps_match_lanelet2_and_survive_writing(city, reference, tmp_path):
    expected = load(reference / f"cases/trajectory-formats/lanelet2/expected_{city}.json.gz")
    [path] = (reference / "data/sind" / CITIES[city]).glob("*.osm")
    osm, found, points = read_osm(path), read_lanelet2(path).road_map, expected["points"]
    assert sorted(osm.node_ids) == sorted(points)
    np.testing.assert_allclose(osm.points_m, [points[id] for id in osm.node_ids], 0, 1e-4)
    assert sorted(found.ids) == sorted(expected["lanelets"])
    for row, (id, successors) in enumerate(zip(found.ids, linked(found, "successors"))):
        own = expected["lanelets"][id]
        left_m, right_m = ([points[str(node)] for node in own[side]] for side in ("left", "right"))
        ring_m = [*right_m, *left_m[::-1], right_m[0]]
        np.testing.assert_allclose(found.areas.chains(row)[0], ring_m, 0, 1e-4)
        assert sorted(map(int, successors)) == sorted(own["following"])
        assert (found.layer[row] == Layer.LANE) == own["vehicle_can_pass"]
        if own["vehicle_can_pass"]:
            np.testing.assert_allclose(found.left_bounds.chains(row)[0], left_m, 0, 1e-4)
            center = shapely.points(found.center_lines.chains(row)[0])
            assert shapely.distance(shapely.LineString(own["centerline"]), center).max() < 1
    assert not write_lanelet2(found, tmp_path / "again.osm")
    assert_equal_maps(read_lanelet2(tmp_path / "again.osm").road_map, found)


def test_lanes_that_nearly_meet_are_joined_when_written(street, tmp_path):
    def moved(bounds, east_m):
        lane = np.repeat(np.arange(len(bounds)), np.diff(bounds.shape_start))
        return replace(bounds, points_m=bounds.points_m + (lane == 2)[:, None] * [east_m, 0])

    for gap_m, successors in ((0.5, ["3"]), (4, [])):
        left, right = moved(street.left_bounds, gap_m), moved(street.right_bounds, gap_m)
        path = tmp_path / f"{gap_m}.osm"
        lost = write_lanelet2(replace(street, left_bounds=left, right_bounds=right), path)
        assert linked(read_lanelet2(path).road_map, "successors")[0] == successors
        assert sum(lost.values()) == 1 - len(successors)


def test_levelx_reads_back_as_it_was_written(street, tmp_path):
    recording = replace(only(layouts.levelx(small_motion(), tmp_path / "in")), road_map=street)
    assert not write_levelx(recording, tmp_path / "out")
    found = only(tmp_path / "out")
    assert_equal_recordings(found, recording, 1e-5)
    assert_equal_maps(found.road_map, street)


def test_interaction_holds_whole_cases_of_road_users_and_says_what_it_lost(street, tmp_path):
    states = [
        State(id, frame, label, frame / 3, id, 0.5, 10.0, 0.0, 2.0, 1.0)
        for id, label in enumerate(["bus", "motorcycle", "animal"])
        for frame in range(255)
        if id != 1 or not 30 <= frame < 60
    ]
    recording = replace(only(layouts.levelx(states, tmp_path / "in")), road_map=street)
    files, lost = write_interaction(recording, tmp_path / "out")
    assert [file.parent.name for file in files] == ["train", "maps"]
    assert lost == {
        "frames after the last whole case of 40": 5,
        "tracks that are not road users": 1,
        "two-wheelers, written as pedestrian/bicycle": 1,
        "identities after a gap, where a new track begins": 1,
        "class": 1,
    }
    first, second = open_recordings(tmp_path / "out")
    assert (first.ids, first.track_start.tolist()) == (["0", "1", "3"], [0, 40, 50, 70])
    assert second.labels == ["car", "pedestrian/bicycle"]
    assert second.position_m.tolist() == [[x, y] for y in (0, 1) for x in range(40, 80)]
    assert (second.yaw_rad.tolist(), second.size_lwh_m[0, 0]) == ([0.5] * 80, 2)
    assert second.frame_us.tolist() == list(range(100_000, 4_000_001, 100_000))
    assert_equal_maps(second.road_map, street)
