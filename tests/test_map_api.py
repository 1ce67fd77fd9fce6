"""The drop-in's Map API against the devkit's recorded answers."""

import copy
import hashlib
import json
import pickle

import map_questions
import numpy as np
import pytest
import shapely
from PIL import Image
from support import CASES, load, unpack

from roadtest import InputError
from roadtest.compat.nuscenes import NuScenes
from roadtest.compat.nuscenes.map_expansion import arcline_path_utils as arclines
from roadtest.compat.nuscenes.map_expansion import utils
from roadtest.compat.nuscenes.map_expansion.bitmap import BitMap
from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap, NuScenesMapExplorer


def opened(content, root):
    map_questions.write_map(content, root)
    return NuScenesMap(root, "boston-seaport")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return opened(map_questions.odd_map(), tmp_path_factory.mktemp("odd"))


@pytest.fixture(scope="module", params=["odd", "town"])
def recorded(request, odd, tmp_path_factory):
    expected = load(CASES / "map" / f"expected.{request.param}.json.gz")
    if request.param == "odd":
        return odd, expected
    return opened(load(CASES / "map" / "town.json.xz"), tmp_path_factory.mktemp("map")), expected


@pytest.fixture
def pyplot():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    yield plt
    plt.close("all")


def test_queries_masks_and_cut_geometry(recorded):
    city, expected = recorded
    for place, answers in expected["places"]:
        for name, found in map_questions.answers(city, *place).items():
            if answers[name] is None and name != "next":  # The devkit crashes there.
                assert found is not None, (place, name)
            elif name.endswith("cut"):
                assert [part[0] for part in found] == [part[0] for part in answers[name]]
                assert_close([part[1:] for part in found], [part[1:] for part in answers[name]])
            else:
                assert found == answers[name], (place, name)


def test_one_record_at_a_time_gives_the_same(recorded):
    city, expected = recorded
    for (x, y, radius, _), answers in expected["places"][:16]:
        window = x - radius, y - radius, x + radius, y + radius
        for mode, key in [("intersect", "meeting"), ("within", "within")]:
            for layer, tokens in answers[key].items():
                known = [record["token"] for record in getattr(city, layer)]
                inside = [t for t in known if city.is_record_in_patch(layer, t, window, mode)]
                assert inside == tokens


def test_masks_drawn_from_geometry_are_the_same(recorded):
    city, expected = recorded
    explorer = NuScenesMapExplorer(city)
    for (x, y, radius, angle), answers in expected["places"][:16]:
        size = radius * 1.2, radius * 2
        geometry = explorer.get_map_geom((x, y, *size), angle, None)
        planes = explorer.map_geom_to_mask(geometry, (0, 0, *size), (120, 200))
        for (layer, _), plane in zip(geometry, planes):
            assert answers[layer] in (None, map_questions.digest(plane))


def test_records_and_lanes(recorded):
    city, expected = recorded
    assert hashlib.sha256(json.dumps(city.json_obj).encode()).hexdigest() == expected["records"]
    sampled = city.discretize_lanes(expected["lanes"], 2)
    for token, lane in expected["lanes"].items():
        paths = city.get_arcline_path(token)
        assert_close(sampled[token], lane["poses"])
        assert_close(arclines.discretize_lane(paths, 2), lane["poses"])
        assert_close(arclines.pose_at_length(paths[0], 3), lane["at_3_m"])
        curvature = arclines.get_curvature_at_distance_along_lane
        assert [curvature(way_m, paths) for way_m in (0.05, 2, 6, 9)] == lane["curvatures"]


def test_look_ups(odd):
    assert odd.get("lane", "east") is odd.lane[1]
    assert odd.get_incoming_lane_ids("west") == ["lost"]
    assert utils.get_disconnected_lanes(odd) == ["lost"]
    assert odd.get_outgoing_lane_ids("east") == ["turn"]
    assert odd.get_bounds("drivable_area", "city") == (10, 5, 95, 70)
    assert odd.extract_polygon("ring").area == 60**2 - 40**2
    assert [len(poses) for poses in odd.discretize_centerlines(1)] == [8 + 9, 16, 17]
    assert odd.get_map_mask((30, 30, 10, 20), 0, None, None).shape == (10, 100, 200)
    assert odd.get_map_mask(None, 0, ["lane"], (20, 30)).shape == (1, 20, 30)
    everything = odd.get_records_in_patch((-np.inf, -np.inf, np.inf, np.inf), ["lane"])
    assert everything == {"lane": ["west", "east"]}


def test_drawing_in_pixels_rounds_polygons_and_truncates_lines():
    square = shapely.MultiPolygon([shapely.box(0.6, 0.6, 2.5, 2.5)])
    mask = NuScenesMapExplorer.mask_for_polygons(square, np.zeros((4, 4), np.uint8))
    assert np.argwhere(mask).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    line = shapely.LineString([(0, 2.9), (9, 2.9)])
    mask = NuScenesMapExplorer.mask_for_lines(line, np.zeros((6, 9), np.uint8))
    assert mask[:, 4].tolist() == [0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda city: NuScenesMap(city.dataroot, "paris"), AssertionError),
        (lambda city: city.get("lanes", "west"), AssertionError),
        (lambda city: city.get_next_roads(0, 0), AssertionError),
        (lambda city: city.get("lane", "north"), KeyError),
        (lambda city: city.get_arcline_path("north"), ValueError),
        (lambda city: city.get_outgoing_lane_ids("north"), ValueError),
        (lambda city: city.record_on_point(0, 0, "road_divider"), ValueError),
        (lambda city: city.get_records_in_patch((0, 0, 1, 1), mode="near"), ValueError),
        (lambda city: city.get_map_mask((0, 0, 1, 1), 0, ["lane_connector"]), ValueError),
    ],
)
def test_errors_are_of_the_devkits_kinds(odd, call, error):
    with pytest.raises(error):
        call(odd)


def test_a_map_goes_to_a_worker_without_its_arrays(odd):
    city = NuScenesMap(odd.dataroot, odd.map_name)
    assert city.get_closest_lane(30, 12) == city.layers_on_point(30, 12)["lane"] == "east"
    assert len(pickle.dumps(city)) < 2000
    for other in (pickle.loads(pickle.dumps(city)), copy.deepcopy(odd)):
        assert other.get_closest_lane(30, 12) == other.get("lane", "east")["token"]


def test_figures_show_what_was_asked_for(odd, pyplot):
    def legend(ax):
        return [text.get_text() for text in ax.get_legend().get_texts()]

    assert legend(odd.render_map_patch((0, 0, 50, 50))[1]) == odd.non_geometric_layers
    assert legend(odd.render_layers(["lane", "walkway"], tokens=["east"])[1]) == ["lane"]
    assert legend(odd.render_next_roads(20, 12)[1]) == ["lane"]
    assert odd.render_record("lane", "east")[1][1].get_xlim() == (20, 45)
    assert len(odd.render_centerlines()[1].collections[0].get_segments()) == 3
    axes = odd.render_map_mask((50, 50, 100, 100), 0, ["lane", "traffic_light", "walkway"])[1]
    assert [ax.get_title() for ax in axes] == ["lane", "walkway"]


def test_bitmap(tmp_path, pyplot):
    (tmp_path / "maps").mkdir()
    picture = Image.fromarray(np.array([[0, 255]], np.uint8))
    picture.save(tmp_path / "maps" / "36092f0b03a857c6a3403e25b4b7aab3.png")
    bitmap = BitMap(tmp_path, "boston-seaport", "semantic_prior")
    assert bitmap.image.tolist() == [[255, 0]]
    bitmap.render((30, 20))
    assert list(pyplot.gca().images[0].get_extent()) == [0, 30, 0, 20]
    with pytest.raises(InputError, match=r"boston-seaport\.png: cannot read"):
        BitMap(tmp_path, "boston-seaport", "basemap")


def test_reference_town(reference, tmp_path):
    case = reference / "cases" / "nuscenes-map" / "town"
    city = NuScenesMap(unpack(case, tmp_path), "boston-seaport")
    with np.load(case / "expected_masks.npz") as file:
        masks = dict(file)
    for number, query in enumerate(load(case / "expected.json.gz")["queries"]):
        x, y = query["x"], query["y"]
        for mode in ("intersect", "within"):
            assert (
                city.get_records_in_radius(x, y, 25, None, mode)
                == query[f"records_in_patch_{mode}"]
            )
        assert city.layers_on_point(x, y) == query["layers_on_point"]
        assert city.get_closest_lane(x, y) == query["closest_lane"]
        if "error" in query["next_roads"]:
            with pytest.raises(AssertionError):
                city.get_next_roads(x, y)
        else:
            assert city.get_next_roads(x, y) == query["next_roads"]
        lane = city.get_arcline_path(query["lane"])
        assert_close(arclines.discretize_lane(lane, 1), query["discretize_1m"])
        assert_close(arclines.length_of_lane(lane), query["lane_length"])
        assert_close(
            np.hstack(arclines.project_pose_to_lane((x, y, 0), lane)),
            np.hstack(query["project_pose"]),
        )
        curvature = arclines.get_curvature_at_distance_along_lane(query["lane_length"] / 2, lane)
        assert curvature == query["curvature_at_half"]
        mask = city.get_map_mask((x, y, 100, 100), query["angle"], None, (200, 200))
        np.testing.assert_array_equal(mask, masks[str(number)])
    with np.load(case / "expected_split_divider.npz") as split:
        mask = city.get_map_mask(
            split["patch_box"], split["patch_angle"], ["road_divider"], (150, 300)
        )
        np.testing.assert_array_equal(mask, split["mask"])


def test_real_drivable_areas(reference):
    case, root = (
        reference / "cases/nuscenes-map/real-drivable-area",
        reference / "data/nuscenes-mini-val",
    )
    with np.load(case / "expected_masks.npz") as masks:
        for number, query in enumerate(load(case / "queries.json")):
            city = NuScenesMap(root, query.pop("map"))
            mask = city.get_map_mask(layer_names=["drivable_area"], **query)
            np.testing.assert_array_equal(mask.squeeze(), masks[str(number)].squeeze())


def test_real_drive_on_its_map(reference, pyplot):
    root = reference / "data" / "nuscenes-mini-val"
    nusc, city = NuScenes("v1.0-mini", root, verbose=False), NuScenesMap(root, "boston-seaport")
    scene = next(scene for scene in nusc.scene if scene["name"] == "scene-0103")
    assert utils.get_egoposes_on_drivable_ratio(nusc, city, scene["token"]) == 1
    assert city.render_egoposes_on_fancy_map(nusc)[0].shape == (scene["nbr_samples"], 2)
    sample = scene["first_sample_token"]
    ax = city.render_map_in_image(nusc, sample, layer_names=["drivable_area", "lane"])[1]
    road = ax.patches[0].get_path()
    assert road.contains_point((800, 850))
    assert not road.contains_point((800, 200))
    with pytest.raises(AssertionError, match="in boston-seaport"):
        NuScenesMap(root, "singapore-onenorth").render_map_in_image(nusc, sample)
