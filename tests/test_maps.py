"""Native maps: worked by hand on the odd map, or against shapely."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from map_questions import odd_map, square, write_map
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from roadtest import InputError
from roadtest.formats.nuscenes.map_expansion import open_map
from roadtest.geometry.arcs import Arcs
from roadtest.geometry.rigid import Pose
from roadtest.geometry.shapes import Shapes
from roadtest.maps.camera import in_image
from roadtest.maps.earth import from_wgs84, to_utm, to_wgs84
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import Patch, as_lines, as_polygons
from roadtest.model.road_map import Layer, RoadMap
from roadtest.report.maps import draw_map, draw_map_on_image

# Two metres up, looking along the map's x.
CAMERA_FROM_MAP = Pose.of((0, 0, 2), (0.5, -0.5, 0.5, -0.5)).inverse()
INTRINSIC = np.array([[100.0, 0, 100], [0, 100, 50], [0, 0, 1]])


@pytest.fixture(scope="module")
def road_map(tmp_path_factory):
    root = tmp_path_factory.mktemp("odd")
    write_map(odd_map(), root)
    return open_map(root, "boston-seaport")


@pytest.fixture(scope="module")
def index(road_map):
    return MapIndex(road_map)


def ids(table, rows):
    return [table.ids[row] for row in rows]


def test_layers_links_and_centre_lines(road_map):
    west, east = road_map.ids.index("west"), road_map.ids.index("east")
    assert road_map.layers == [layer for layer in list(Layer)[:14] if layer != Layer.BIKE_LANE]
    assert road_map.layer[road_map.ids.index("junction")] == Layer.INTERSECTION
    assert ids(road_map, road_map.successors[east]) == ["turn"]
    assert ids(road_map, road_map.predecessors[east]) == ["west"]
    assert ids(road_map, road_map.predecessors[west]) == []  # Its link leads nowhere.
    (line_m,) = road_map.center_lines.chains(west)
    np.testing.assert_allclose(line_m, [(10 + step / 2, 12) for step in range(31)])


def test_a_quarter_circle_then_a_straight():
    arcs = Arcs(np.zeros((1, 3)), np.array([[0.5, 0, -0.5]]), np.array([[math.pi, math.pi, 0]]))
    root, right = math.sqrt(2), math.pi / 2
    expected = [(0, 0, 0), (root, 2 - root, right / 2), (2, 2, right)]
    expected += [(2, 2 + right, right), (2, 2 + math.pi, right)]
    np.testing.assert_allclose(arcs.sample(1.6)[0], expected, atol=1e-12)


def test_one_layer_needs_no_list(index):
    assert index.covers([(35, 35), (25, 25)], Layer.DRIVABLE).tolist() == [True, False]
    assert len(index.areas_at(35, 35, Layer.DRIVABLE)) == 1
    patch = Patch(35, 35, 0, 1, 1)
    assert index.mask(patch, Layer.DRIVABLE, (1, 1)).tolist() == [[[True]]]
    assert len(index.crop(patch, Layer.DRIVABLE).area) == 1
    with pytest.raises(InputError, match="'lane' is not a layer"):
        index.areas_at(35, 35, "lane")


def test_islands_overlaps_and_knots_are_drivable(index):
    on = [(35, 35), (50, 50), (67, 15), (102, 80)]
    off = [(25, 25), (108, 72), (10, 30), (np.nan, 0), (np.inf, 1e300)]  # The third is on an edge.
    assert index.covers(on + off, [Layer.DRIVABLE]).tolist() == [True] * 4 + [False] * 5
    assert [len(index.areas_at(x, y, [Layer.DRIVABLE])) for x, y in on + off[:3]] == [
        1,
        1,
        2,
        1,
        0,
        0,
        0,
    ]
    mask = index.mask(Patch(40, 40, 0, 40, 40), [Layer.DRIVABLE], (40, 40))[0]
    assert mask[10:20, 10:20].all()
    assert mask.sum() == 2 * 10 * 10


def test_a_mask_turns_with_its_patch(index):
    planes = index.mask(
        Patch(30, 16, math.pi / 2, 8, 2), [Layer.LANE, Layer.ROAD_DIVIDER], (1, 8), line_width_m=2
    )
    assert planes[:, 0].astype(int).tolist() == [[1, 1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 1, 0, 0, 0]]


def test_windows(index):
    assert ids(index.road_map, index.areas_in((25, 0, 30, 10), [Layer.LANE])) == ["west", "east"]
    assert ids(index.road_map, index.areas_in((10, 10, 30, 14), [Layer.LANE], within=True)) == [
        "west"
    ]
    assert ids(index.lines, index.lines_in((60, 15, 61, 17))) == ["long"]  # Between its nodes.
    assert ids(index.lines, index.lines_in((30, 0, 50, 20), within=True)) == ["light"]


def test_a_crop_gives_each_piece_in_the_patchs_frame(index):
    crop = index.crop(Patch(25, 92, 0, 50, 6), [Layer.CAR_PARK])
    assert ids(index.road_map, crop.area) == ["comb"] * 3
    assert sorted(crop.polygons.bounds_m.tolist()) == [
        [-20, -3, -15, 3],
        [-5, -3, 5, 3],
        [15, -3, 20, 3],
    ]
    crop = index.crop(Patch(85, 50, math.pi / 2, 80, 24), [Layer.WALKWAY, Layer.ROAD_DIVIDER])
    np.testing.assert_allclose(abs(crop.polygons.ring_area_m2), [100, 100])  # The bow tie's wings.
    np.testing.assert_allclose(crop.lines.points_m, [(-34, 12), (-34, -12)])
    assert len(index.crop(Patch(-50, -50, 0, 1, 1)).polygons) == 0


@given(st.lists(st.tuples(*[st.integers(0, 400).map(lambda step: step / 4)] * 2), max_size=40))
def test_batches_equal_shapely(index, points):
    road_map, points_m = index.road_map, np.reshape(points, (-1, 2))
    held = shapely.contains_xy(as_polygons(road_map.areas)[:, None], *points_m.T)
    for layer in (Layer.DRIVABLE, Layer.WALKWAY, Layer.LANE):
        assert (index.covers(points_m, [layer]) == held[road_map.layer == layer].any(axis=0)).all()
    lines, places = as_lines(road_map.center_lines), shapely.points(points_m)
    away_m = np.nanmin(shapely.distance(lines[:, None], places), axis=0)
    found = index.nearest_lanes(points_m, reach_m=40.1)
    np.testing.assert_allclose(
        found.distance_m, np.where(away_m <= 40.1, away_m, np.nan), atol=1e-9
    )


def test_nearest_lanes(index):
    found = index.nearest_lanes([[(28.2, 13), (25, 11)], [(28, 30), (np.nan, 0)]])
    assert ids(index.road_map, found.area[0]) == ["east", "west"]
    assert found.area[1].tolist() == [-1, -1]
    np.testing.assert_allclose(found.station_m, [[3.2, 15], [np.nan, np.nan]])


def test_threads_share_an_index(road_map):
    index = MapIndex(road_map)
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda _: len(index.areas_at(67, 15)), range(200))
    assert set(found) == {2}


def test_a_map_of_areas_alone():
    ring_m = np.array([*square(0, 0, 4, 4), (0, 0)], float)
    bare = RoadMap("bare", ["a"], np.zeros(1, np.uint8), Shapes.of_chains([ring_m]))
    index = MapIndex(bare)
    assert index.mask(Patch(4, 2, 0, 4, 2), [Layer.LANE, Layer.LANE_DIVIDER], (1, 2)).sum() == 1
    assert len(index.lines_in((0, 0, 9, 9))) == len(index.crop(Patch(0, 0, 0, 2, 2)).lines) == 0
    for call, message in [
        (lambda: index.nearest_lanes([0, 0]), "no centre lines"),
        (lambda: to_wgs84(bare, [0, 0]), "where on Earth"),
        (lambda: index.covers([0, 0], ["lane"]), "not a layer"),
        (lambda: index.covers(np.zeros((2, 5)), [Layer.LANE]), r"shape \(2, 5\)"),
        (lambda: index.areas_in((5, 0, 0, 5)), "least x and y"),
        (lambda: Patch(0, 0, 0, 0, 1), "no rectangle"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_latitude_and_longitude_are_those_of_export_poses(road_map):
    expected = (42.344931927790896, -71.03597626974938)
    np.testing.assert_allclose(to_wgs84(road_map, (1800, 900)), expected, rtol=0, atol=1e-10)
    np.testing.assert_allclose(from_wgs84(road_map, [expected]), [(1800, 900)], rtol=0, atol=1e-6)


def test_utm(road_map):
    # On a zone's central meridian at the equator, the scale is 0.9996.
    centred = replace(road_map, projection="+proj=aeqd +R=6378137 +lat_0=0 +lon_0=105")
    utm_m, code = to_utm(centred, [(0, 0), (100, 0)])
    np.testing.assert_allclose(utm_m, [(500_000, 0), (500_099.96, 0)], rtol=0, atol=1e-6)
    assert (code, to_utm(road_map, (0, 0))[1]) == (32648, 32619)


def test_the_ground_in_an_image():
    ahead, behind = (np.array([*square(x, -2, 20, 2), (x, -2)], float) for x in (-30, 30))
    rings = Shapes.of_chains([behind * [-1, 1], ahead])
    seen = in_image(rings, CAMERA_FROM_MAP, INTRINSIC, (200, 100))
    assert len(seen.chains(0)[0]) == 0
    corners = {tuple(pixel) for pixel in seen.chains(1)[0].round(6).tolist()}
    assert corners == {(90, 60), (110, 60), (150, 100), (50, 100)}


def is_painted(ax, points):
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    return [bool(pixels[y, x].min() < 255) for x, y in ax.transData.transform(points).astype(int)]


def test_drawings_keep_holes_and_islands(road_map):
    ax = Figure().subplots()
    draw_map(ax, road_map, [Layer.DRIVABLE], window=(0, 0, 100, 100))
    assert is_painted(ax, [(15, 40), (25, 25), (35, 35), (67, 15)]) == [True, False, True, True]
    ax, white = Figure().subplots(), np.ones((100, 200, 3))
    camera_from_map = CAMERA_FROM_MAP @ Pose.of((-15, -35, 0))
    draw_map_on_image(ax, road_map, white, camera_from_map, INTRINSIC, [Layer.DRIVABLE])
    # 4.4, 10 and 20 m ahead: the ring, its hole and an island. Then the sky.
    assert is_painted(ax, [(100, 95), (100, 70), (100, 60), (100, 20)]) == [
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.update(version="1.2"), "version is 1.2"),
        (lambda file: file.pop("connectivity"), "no 'connectivity'"),
        (lambda file: file["node"][0].update(x=math.nan), "node '30,30' is not at a finite"),
        (lambda file: file["node"][0].pop("y"), "of node is malformed .*field `y`"),
        (lambda file: file["node"].pop(0), "drivable_area 'city' has the polygon 'early island'"),
        (lambda file: file["lane"][0].update(polygon_token="gone"), "lane 'west' has the polygon"),
        (lambda file: file["lane"][0].update(token="\ud800"), "of lane is malformed"),
        (lambda file: file["node"][0].update(x=1e30), "node '30,30' is not at a finite"),
        (lambda file: file["polygon"][0].update(holes=None), "of polygon is malformed"),
        (lambda file: file["arcline_path_3"]["east"][0].update(radius=0), "of arcline_path_3"),
        (
            lambda file: file["arcline_path_3"]["east"][0].update(segment_length=[0, 1e12, 0]),
            r"\['east'\] has a number",
        ),
    ],
)
def test_a_faulty_file_is_named(tmp_path, spoil, message):
    content = odd_map()
    spoil(content)
    write_map(content, tmp_path)
    with pytest.raises(InputError, match=rf"boston-seaport\.json: .*{message}"):
        open_map(tmp_path, "boston-seaport")


def test_the_cache_follows_the_file(tmp_path):
    content = odd_map()
    path = write_map(content, tmp_path)
    assert "zebra" in open_map(tmp_path, "boston-seaport").ids
    content["ped_crossing"] = []
    path.write_text(json.dumps(content), encoding="utf-8-sig")
    assert "zebra" not in open_map(tmp_path, "boston-seaport").ids
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="not a whole JSON"):
        open_map(tmp_path, "boston-seaport")
    with pytest.raises(InputError, match="Did you mean 'boston-seaport'"):
        open_map(tmp_path, "boston_seaport")
