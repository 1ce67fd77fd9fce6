"""Completing maps and matching paths: worked by hand, or against shapely."""

import gc
import itertools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from road_support import junction, path, road
from scene_support import line, share_off_road

from roadtest import InputError
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.formats.tracks.road_graph import map_of
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import crossings, index_shapes
from roadtest.maps.blocks import for_driving
from roadtest.maps.edges import with_oriented_edges
from roadtest.maps.index import MapIndex
from roadtest.maps.outlines import with_outlines
from roadtest.maps.patch import Patch
from roadtest.maps.routing import _cheapest_way, lanes_along, on_lanes
from roadtest.maps.sections import lanes_of, road_edges
from roadtest.model.road_map import Layer
from roadtest.report.maps import draw_map

NAVSIM = [Layer.ROAD, Layer.INTERSECTION, Layer.CAR_PARK]
NUPLAN = [Layer.STREET, Layer.INTERSECTION, Layer.DRIVABLE, Layer.CAR_PARK]
EAST, WEST = [(0, 0), (100, 0)], [(100, 4), (0, 4)]


def edges_of(road_map):
    edges = road_edges(road_map)[1]
    return [edges.chains(row)[0].tolist() for row in range(len(edges))]


def test_a_lane_reaches_halfway_to_the_next_or_to_a_near_kerb():
    whole = with_outlines(junction())
    sides = [
        np.median(bounds.chains(row)[0][:, 1])
        for row in (0, 1)
        for bounds in (whole.right_bounds, whole.left_bounds)
    ]
    # The right kerb is too far for a bound. Each bound overlaps by 3 cm.
    assert sides == pytest.approx([-1.88, 1.53, 1.47, 4.53])


def test_a_polygon_of_the_source_is_kept_and_gives_the_bounds():
    ring = np.array([(0, -1), (100, -1), (100, 2.5), (0, 2.5), (0, -1)], float)
    whole = with_outlines(replace(road([EAST]), areas=Shapes.of_chains([ring])))
    assert whole.areas.points_m.tolist() == ring.tolist()
    assert whole.left_bounds.points_m[:, 1] == pytest.approx(2.53)
    assert whole.right_bounds.points_m[:, 1] == pytest.approx(-1.03)


def test_queries_and_drawing_take_lanes_without_polygons():
    index, ax = MapIndex(junction(without=[9])), Figure().subplots()
    assert index.areas_at(20, 1).tolist() == [0]
    assert index.covers([(20, 4), (20, 6)], Layer.LANE).tolist() == [True, False]
    assert index.crop(Patch(20, 0, 0, 10, 10), Layer.ROAD_EDGE).line.tolist() == [0, 1]
    draw_map(ax, junction())
    assert [artist.get_label() for artist in (*ax.patches, *ax.lines)] == ["lane", "road edge"]


def test_right_edges_are_left_alone_and_wrong_ones_turned():
    south, north = [[0, -2], [100, -2]], [[100, 6], [0, 6]]
    right = road([EAST, WEST], edges=[south, north])
    assert with_oriented_edges(right) is right
    wrong = road([EAST, WEST], edges=[south, north[::-1]])
    assert edges_of(with_oriented_edges(wrong)) == [south, north]


def test_a_kerb_that_is_nearest_to_no_point_is_turned_too():
    south, north, short = [[0, -2], [100, -2]], [[100, 6], [0, 6]], [[50.5, -9], [50.7, -9]]
    wrong = road([EAST, WEST], edges=[south, north[::-1], short[::-1]])
    assert edges_of(with_oriented_edges(wrong)) == [south, north, short]


def test_an_edge_between_two_lanes_becomes_two():
    found = edges_of(with_oriented_edges(road([EAST, WEST], edges=[[(0, 2), (100, 2)]])))
    assert found == [[[0, 2.03], [100, 2.03]], [[100, 1.97], [0, 1.97]]]


def test_both_kerbs_of_a_lane_midway_between_them_are_turned():
    south, north = [[0, -2], [100, -2]], [[100, 2], [0, 2]]
    for drawn in [south, north[::-1]], [south[::-1], north]:
        assert edges_of(with_oriented_edges(road([EAST], edges=drawn))) == [south, north]


def test_the_edges_of_a_bridge_stay_as_they_are():
    def bridge(height_m):
        along = np.arange(-20, 20, 0.5)
        sides = [(2, 0.1, along), (15, -3, along), (15, 3, along[::-1])]
        below = [line(f"a{y}", code, *((x, y) for x in xs)) for code, y, xs in sides]
        above = [line(f"b{y}", code, *((-y, x) for x in xs)) for code, y, xs in sides]
        for one in below + above:
            one.points_m[:, 2] = 1 + height_m * (one in above)
        return map_of("", "bridge", below + above)

    high = bridge(6)
    assert with_oriented_edges(high) is high
    assert edges_of(with_oriented_edges(bridge(0))) != edges_of(high)


def test_kerbs_that_are_drawn_through_a_junction_are_opened():
    kerbs = [[(-50, side), (50, side)] for side in (-2, 2)]
    kerbs += [[(side, -50), (side, 50)] for side in (-2, 2)]
    kerbs.append([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
    lanes = [[(x, 0) for x in range(-9, 10)], [(0, y) for y in range(-9, 10)]]
    found = with_oriented_edges(road([*lanes, [(20, 0)]], edges=kerbs))
    assert share_off_road(found) == 0
    assert not shapely.MultiLineString(edges_of(found)).intersects(shapely.MultiLineString(lanes))


def test_a_map_without_edges_gets_its_outline_open_at_the_ends():
    found = with_oriented_edges(road([EAST, WEST]))
    south, north = sorted(edges_of(found), key=lambda edge: edge[0][1])
    assert np.ravel(south) == pytest.approx([0, -1.88, 100, -1.88], abs=0.4)
    assert np.ravel(north) == pytest.approx([100, 5.88, 0, 5.88], abs=0.4)
    assert found.lines.ids == ["2", "3"]


def test_edges_are_added_where_lanes_run_on_past_the_drawn_ones():
    kerb = [[0, -2], [30, -2]]
    found = with_oriented_edges(road([[(0, 0), (30, 0)], [(60, 20), (60, -80)]], edges=[kerb]))
    assert edges_of(found)[0] == kerb
    assert share_off_road(found) == 0


def test_crossing_lanes_are_connectors_and_lanes_side_by_side_are_blocks():
    done = for_driving(junction())
    block = done.block[:10].tolist()
    assert np.flatnonzero(done.layer == Layer.CONNECTOR).tolist() == [2, 3, 7, 9]
    assert [block.index(row) for row in block] == [0, 0, 2, 2, 4, 4, 6, 7, 8, 9]
    assert done.layer[[block[0], block[2]]].tolist() == [Layer.ROAD, Layer.ROAD_CONNECTOR]
    assert done.successors[block[0]].tolist() == [block[2], block[9]]
    assert done.left_neighbors[0].tolist() == [1]
    assert np.count_nonzero(done.layer == Layer.INTERSECTION) == 1
    assert len(set(done.ids)) == len(done.layer)
    assert for_driving(done) is done


@pytest.mark.parametrize("layers", [NAVSIM, NUPLAN])
def test_the_surface_reaches_the_kerbs_without_slivers(layers):
    index = MapIndex(for_driving(junction()))
    across = np.stack(np.meshgrid(np.arange(0, 120, 0.25), np.arange(-1.5, 4.3, 0.25)), -1)
    assert index.covers(across, layers).all()
    assert index.covers([(20, -3.9), (20, -4.1), (20, 4.6)], layers).tolist() == [1, 0, 0]


def test_lanes_run_out_at_the_rim_but_not_through_a_kerb():
    open_end, closed = road([EAST]), road([EAST], edges=[[(105, -5), (105, 5)]])
    done = for_driving(open_end)
    assert done.center_lines.chains(done.successors[0][0])[0].tolist() == [[100, 0], [200, 0]]
    assert not len(for_driving(closed).successors[0])


def test_a_bridge_over_a_road_is_no_intersection():
    flat = road([[(0, 0), (40, 0)], [(20, -20), (20, 20)]])
    raised = replace(flat.center_lines, z_m=np.array([0, 0, 6, 6.0]))
    assert Layer.INTERSECTION in for_driving(flat).layers
    assert Layer.INTERSECTION not in for_driving(replace(flat, center_lines=raised)).layers


def test_links_pass_over_a_lane_that_is_one_point():
    done = for_driving(road([[(0, 0), (9, 0)], [(9, 0)], [(9, 0), (30, 0)]], [(0, 1), (1, 2)]))
    assert done.successors[0].tolist() == [2]


@pytest.mark.parametrize("lanes", [[], [[(1, 1)]], [[(1, 1), (1, 1)]], [[(0, 0), (0.01, 0)]]])
def test_next_to_nothing_is_no_error(lanes):
    for edges in [], [[(5, 5)]], [[(0, -2), (9, -2)]]:
        for work in with_outlines, with_oriented_edges, for_driving:
            assert len(work(road(lanes, edges=edges)).layer) >= len(lanes)
        assert not len(lanes_along(road(lanes, edges=edges), path((50, 50), (60, 50))))


def test_results_are_remembered_and_go_with_the_map():
    source = junction()
    assert for_driving(source) is for_driving(source)
    watched = weakref.ref(for_driving(source))
    del source
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize(
    ("corners", "lanes"),
    [
        ([(5, 0.4), (110, -0.4)], [0, 2, 4]),
        ([(5, 0), (20, 0), (35, 3), (110, 3)], [0, 1, 3, 5]),
        ([(5, 3), (51, 3), (57, 6), (60, 12), (60, 40)], [1, 9, 8]),
        ([(5, 3), (50, 3), (56, 4.4), (62, 3), (110, 3)], [1, 3, 5]),  # It leans to the turn.
        ([(110, 0), (80, 0)], []),
        ([(5, 30), (20, 30)], []),
    ],
)
def test_a_path_is_matched_as_a_whole(corners, lanes):
    assert lanes_along(for_driving(junction()), path(*corners)).tolist() == lanes


def test_poses_are_checked():
    pose = np.array([(9, 1, 0), (np.nan, 1, 0), (9, 1, np.pi), (9, -5.1, 0)])
    assert on_lanes(junction(), pose[[0, 2, 3]]).tolist() == [True, False, False]
    assert lanes_along(junction(), pose[:2]).tolist() == [0]
    assert lanes_along(junction(), pose[:0]).tolist() == []
    with pytest.raises(InputError, match="x, y and heading"):
        lanes_along(junction(), pose[:, :2])


@given(st.integers(0, 10_000))
def test_the_cheapest_way_is_that_of_trying_all(seed):
    random = np.random.default_rng(seed)
    cost, change = (random.integers(0, 4, shape).astype(float) for shape in [(4, 3), (3, 3)])

    def price(way):
        return cost[range(4), way].sum() + change[way[1:], way[:-1]].sum()

    chosen = np.empty(4, np.int64)
    _cheapest_way(cost.copy(), change, np.empty((4, 3), np.int64), chosen)
    assert price(chosen) == min(map(price, itertools.product(range(3), repeat=4)))


@given(st.integers(0, 10_000))
def test_crossings_are_those_of_shapely(seed):
    random = np.random.default_rng(seed)
    chains, point_m = random.uniform(0, 20, (6, 5, 2)), random.uniform(0, 20, (1, 2))
    angle = random.uniform(0, 7)
    way = np.array([[np.cos(angle), np.sin(angle)]])
    shapes, marks = Shapes.of_chains(list(chains)), np.ones(6, np.uint8)
    grid = index_shapes(shapes, marks, (0.0, 0.0, 20.0, 20.0), 3.0, reach_m=8.0, polygons=False)
    _, shape, _, along_m = crossings(grid, point_m, way, 8.0)
    ray = shapely.LineString(point_m + way * [[-8], [8]])
    for row, chain in enumerate(chains):
        met_m = shapely.get_coordinates(shapely.LineString(chain) & ray)
        assert np.sort(along_m[shape == row]) == pytest.approx(np.sort((met_m - point_m) @ way[0]))


def real_maps(data):
    for name in ["waymo-motion", "scenarionet", "gpudrive", "av2-forecasting", "av2-sensor"]:
        yield from (recording.road_map for recording in open_recordings(data / name))
    for name in "sind", "interaction", "t4-sample":
        yield from (read_lanelet2(path).road_map for path in sorted((data / name).rglob("*.osm")))


def test_real_maps_have_their_lanes_on_the_road(reference):
    maps = list(real_maps(reference / "data"))
    assert len(maps) == 17
    for road_map in maps:
        assert share_off_road(with_oriented_edges(road_map)) < 0.01, road_map
        done = for_driving(road_map)
        points_m = done.center_lines.take(np.flatnonzero(done.block >= 0)).points_m
        for layers in NAVSIM, NUPLAN:
            assert MapIndex(done).covers(points_m, layers).mean() > 0.999, road_map
        whole = with_outlines(road_map)
        for shapes in whole.areas, whole.left_bounds, whole.right_bounds:
            assert np.diff(shapes.shape_start)[lanes_of(whole)[0]].min() > 1
