"""What `roadtest view` puts in its page. test_pages.py drives the page."""

import base64
import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
import shapely
from PIL import Image
from support import CASES, command, dump, load, unpack
from view_support import add_camera, boxes_in, clips_in, planted_run

import roadtest
from roadtest import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.model.episode import Camera, Sensing
from roadtest.report.player.rigs import navsim_sensed
from roadtest.report.player.scenery import Crop
from roadtest.report.text import without_folders
from roadtest.synth.nuscenes import write_detection_example
from roadtest.synth.town import make_town


@pytest.fixture
def page(tmp_path):
    return tmp_path / "out" / "page.html"


def test_planted_errors_are_shown_where_they_are(tmp_path, page):
    report = roadtest.save(planted_run(), tmp_path / "run")
    notes = roadtest.view(tmp_path / "run", page)
    assert "The run names no dataset, so there is no map and no ego." in notes
    [clip] = clips_in(page)
    assert clips_in(report) == [clip]
    assert (clip["frames"][clip["start"]], clip["trouble"]) == ("c", [0, 0, 2])
    assert [event["text"] for event in clip["events"]] == ["1 missed, 1 false"]
    shown = sorted((box["role"], box["x_m"], box["y_m"]) for box in boxes_in(clip))
    right = [(role, x_m, 0) for role in ("found", "matched") for x_m in (-10, -10, -10, 10, 10)]
    assert shown == [("false", 0, 8), *right, ("missed", 10, 0)]


def test_a_dataset_is_shown_as_its_tables_have_it(town, page):
    [tables] = town[0].glob("v1.*")
    roadtest.view(town[0], page, scene="town-0001")
    [clip] = clips_in(page)
    shown = {(clip["frames"][int(box["step"])], box["id"]): box for box in boxes_in(clip)}
    given = [
        a for a in load(tables / "sample_annotation.json") if a["sample_token"] in clip["frames"]
    ]
    assert len(shown) == len(given) + len(clip["frames"]) > 100  # And the ego.
    for each in given:
        box = shown[each["sample_token"], each["instance_token"]]
        found = [box[name] for name in ("x_m", "y_m", "z_m", "width_m", "length_m", "height_m")]
        np.testing.assert_allclose(found, each["translation"] + each["size"], 0, 0.0051)
    assert {"lane", "crosswalk"} <= {area["layer"] for area in clip["areas"]}


def test_cameras_and_lidar_fill_the_room_that_is_left(own_town, page):
    for path in add_camera(own_town[0]):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.tile(np.float32([0, 10, 0.16, 0, 0]), 20_000).tofile(path)  # The lidar's y is ahead.
    notes = roadtest.view(own_town[0], page, max_mb=1)
    assert 0.8e6 < page.stat().st_size <= 1e6
    assert "More did not fit: choose one --scene, or raise --max-mb." in notes
    for clip in clips_in(page):
        ego = next(box for box in boxes_in(clip) if box["role"] == "ego" and box["step"] == 0)
        sensed, ahead = clip["sensed"]["0"], np.exp(1j * ego["yaw_rad"])
        # Tables that are not nuScenes' own have the ego's box on its origin.
        place = complex(ego["x_m"], ego["y_m"]) - complex(*clip["origin"])
        x_cm, y_cm, z_cm = np.frombuffer(base64.b64decode(sensed["lidar"]), "<i2")[:3]
        offset = (complex(x_cm, y_cm) / 100 + complex(*sensed["at"]) - place) / ahead
        rear = 10.94 - offset.real
        assert min(abs(rear), abs(rear - 1.385)) < 0.03
        assert (offset.imag, z_cm) == pytest.approx((0, 200), abs=1)
        point = place + ahead * complex(10 - rear, 5)  # 10 m ahead and 5 m to the left.
        u, v, depth = np.array(sensed["cameras"][0]["matrix"]) @ [point.real, point.imag, 1.5, 1]
        assert (u / depth, v / depth, depth) == pytest.approx((0.25, 0.5, 10), abs=0.02)

    (own_town[0] / "front.jpg").write_bytes(b"no image")
    assert any("front.jpg" in note for note in roadtest.view(own_town[0], page, seconds=1))


def test_a_long_busy_log_is_cut_to_the_limit(tmp_path, page):
    frame, car = np.divmod(np.arange(200_000), 100)
    table = {"id": car, "time_s": frame / 25, "x": frame / 5 + car, "y": 4.0 * car, "class": "car"}
    pl.DataFrame(table).write_parquet(tmp_path / "log.parquet")
    notes = " ".join(roadtest.view(tmp_path / "log.parquet", page, start_s=40, max_mb=0.3))
    assert page.stat().st_size <= 300_000
    assert re.search(r"Of 1 scene, only \d s or less is shown. Frames are thinned", notes)
    assert clips_in(page)[0]["times"][:2] == [40, 40.08]
    with pytest.raises(InputError, match=r"ends at 80\.0 s"):
        roadtest.view(tmp_path / "log.parquet", page, start_s=100)


def test_a_run_finds_its_dataset_after_a_move(own_town, tmp_path, page):
    roadtest.save(roadtest.score_detection(own_town[1], own_town[0]), tmp_path / "run")
    roadtest.view(tmp_path / "run", page)
    before, moved = clips_in(page), own_town[0].rename(tmp_path / "moved")
    done = command("view", tmp_path / "run", "--out", page)
    assert (done.returncode, "Give its place as --data" in done.stderr) == (2, True)
    assert command("view", tmp_path / "run", "--out", page, "--data", moved).returncode == 0
    assert clips_in(page) == before
    with pytest.raises(InputError, match="lacks the run's frames"):
        roadtest.view(tmp_path / "run", page, data=CASES / "av2-detection" / "val")
    with pytest.raises(InputError, match="would change the input"):
        roadtest.view(tmp_path / "run", moved / "page.html", data=moved)
    with pytest.raises(InputError, match="would change the input"):
        roadtest.view(tmp_path / "run", tmp_path / "run" / "report.html", data=moved)
    pl.DataFrame({"other": [1]}).write_parquet(tmp_path / "run" / "items.parquet")
    with pytest.raises(InputError, match="run is not as this version"):
        roadtest.view(tmp_path / "run", page, data=moved)


def test_a_damaged_map_costs_a_report_only_its_map(own_town, tmp_path):
    next(own_town[0].glob("maps/expansion/*.json")).write_text("{")
    report = roadtest.save(roadtest.score_detection(own_town[1], own_town[0]), tmp_path / "run")
    assert [clip["areas"] for clip in clips_in(report)] == [[], []]
    assert "the dataset is at fault" in report.read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scene": "town-001"}, "Did you mean 'town-0001'"),
        ({"out": "page.svg"}, "ends in .html, .png or .gif"),
        ({"scenes": 0}, "1 or more scenes"),
        ({"seconds": float("nan")}, "times of 0 or more"),
        ({"max_mb": 1e9}, "0.2 to 400 MB"),
        ({"data": "elsewhere"}, "is not a run folder"),
        ({"out": "one.png", "scene": ["town-0000", "town-0001"]}, "a picture of one scene"),
        ({"out": "one.png"}, "neither is on PATH"),
    ],
)
def test_bad_options(town, tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=words):
        roadtest.view(town[0], **options)
    assert not any(tmp_path.iterdir())


def test_any_scene_of_a_stored_driving_run_is_driven_again(small, tmp_path, page):
    run = roadtest.score_driving(small.first_stage(3), small.scenes)
    in_report = clips_in(roadtest.save(run, tmp_path / "run"))
    roadtest.view(tmp_path / "run", page, scenes=len(in_report))
    assert clips_in(page) == in_report
    best = run.tokens[run.scores["score"].argmax()]
    roadtest.view(tmp_path / "run", page, scene=best)
    assert [clip["title"] for clip in clips_in(page)] == [best]


def test_navsims_logs_and_cache_show_the_same_scene(small, page):
    token, shown = next(iter(small.first_stage(0))), []
    for data in small.scenes.folder, small.maps.parent:
        roadtest.view(data, page, scene=token)
        boxes = boxes_in(clips_in(page)[0])
        shown.append({box["id"]: (box["x_m"], box["y_m"]) for box in boxes if box["step"] == 20})
    assert len(shown[0]) > 1
    assert shown[1] == {name: pytest.approx(place, abs=0.02) for name, place in shown[0].items()}


def test_argoverse_boxes_are_moved_onto_the_city(reference, tmp_path, page):
    results = reference / "cases/nuscenes-real/av2-det-perturbed/detections.feather"
    data = reference / "data/av2-sensor"
    roadtest.save(roadtest.score_av2_detection(results, data), tmp_path / "run")
    roadtest.view(tmp_path / "run", page, scenes=1, start_s=5, seconds=0)
    [clip] = clips_in(page)
    roadtest.view(data, page, scene=clip["title"], start_s=5, seconds=0)
    logged, truth = (
        sorted(
            (box["x_m"], box["y_m"]) for box in boxes_in(each) if box.get("source") != "prediction"
        )
        for each in (clips_in(page)[0], clip)
    )
    np.testing.assert_allclose(truth, logged, 0, 0.011)


@pytest.mark.parametrize(
    "name",
    [
        *("av2-forecasting", "gpudrive", "interaction", "lyft-level5", "nuscenes-keyframe"),
        *("scenarionet", "sind", "t4-sample", "waymo-motion"),
    ],
)
def test_real_datasets(reference, page, name):
    roadtest.view(reference / "data" / name, page, scenes=2, seconds=1)
    clip = clips_in(page)[0]
    assert boxes_in(clip)
    roadtest.view(reference / "data" / name, page, scene=clip["title"], seconds=1)
    assert clips_in(page) == [clip]


def test_every_run_of_the_demo_can_be_viewed(demo, page):
    roles = {}
    for summary in {*demo[0].glob("*/summary.json")} - {demo[0] / "audit" / "summary.json"}:
        roadtest.view(summary.parent, page, scenes=1, sensors=False)
        [clip] = clips_in(page)
        assert clip["events"] or clip["image"], summary
        roles[summary.parent.name] = {
            it["role"] for it in clip["lines"] + clip["dots"] + boxes_in(clip)
        }
        assert (
            str(demo[0].parent)
            not in page.read_text() + summary.with_name("report.html").read_text()
        )
    wanted = {
        "tracking": {"found", "matched", "missed"},
        "open-loop": {"plan", "human", "vehicle"},
        "vector-map": {"matched", "mapped", "unmapped"},
        "forecast": {"target", "likeliest", "human"},
        "planners": {"plan", "driven"},
        "interactions": {"pair"},
        "occupancy": {"ego", "mislabelled"},
        "lidarseg": {"mislabelled"},
        "panoptic": {"mislabelled"},
        "bev-map": {"lacking", "extra"},
    }
    assert {name: roles[name] & each for name, each in wanted.items()} == wanted


def test_plans_and_map_lines_lie_at_the_ego(demo, page):
    for name, role, reach_m in ("open-loop", "plan", 1), ("vector-map", "mapped", 35):
        roadtest.view(demo[0] / name, page, scenes=1, seconds=0, sensors=False)
        [clip] = clips_in(page)
        [ego] = [box for box in boxes_in(clip) if box["role"] == "ego"]
        place = complex(ego["x_m"], ego["y_m"]) - complex(*clip["origin"])
        for line in (line for line in clip["lines"] if line["role"] == role):
            local = (np.reshape(line["points"], (-1, 2)) @ [1, 1j] - place) / np.exp(
                1j * ego["yaw_rad"]
            )
            assert abs(local[0]) < reach_m
            assert role == "plan" or np.abs(local.imag).max() < 15.1  # MapTR's 60 m by 30 m.


def test_one_bad_file_is_named_and_the_rest_shown(tmp_path, page):
    (data := tmp_path / "logs").mkdir()
    for name, x_m in ("bad", "east"), ("good", 1):
        (data / f"{name}.csv").write_text(f"id,time_s,x,y,class\n1,0,0,0,car\n1,1,{x_m},0,car\n")
    notes = roadtest.view(data, page)
    assert [clip["title"] for clip in clips_in(page)] == ["good"]
    assert any("Left out as unreadable: 1" in note and "bad.csv" in note for note in notes)


@pytest.mark.parametrize("seed", range(20))
def test_a_cropped_outline_is_the_same_inside_the_crop(seed):
    random = np.random.default_rng(seed)
    ring = np.exp(2j * np.pi * np.arange(200) / 200) * random.uniform(20, 300, 200)
    ring_m = np.column_stack([ring.real, ring.imag])[np.r_[:200, 0]]
    crop = Crop(random.uniform(-50, 50, 2), np.array([40.0, 30.0]))
    [[points]] = crop.chains(Shapes.of_chains([ring_m]), np.array([0]))
    inside = random.uniform(-1, 1, (500, 2)) * crop.reach_m
    drawn, whole = shapely.Polygon(np.reshape(points, (-1, 2))), shapely.Polygon(ring_m)
    differs = shapely.contains_xy(drawn, inside) != shapely.contains_xy(
        whole, inside + crop.middle_m
    )
    assert (shapely.distance(drawn.exterior, shapely.points(inside[differs])) < 0.01).all()


def test_navsims_camera_and_lidar_are_placed_at_the_ego(tmp_path):
    (image := tmp_path / "front.jpg").touch()
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 1\nDATA binary\n"
    (scan := tmp_path / "now.pcd").write_bytes(header.encode() + np.float32([10, 0, 1]).tobytes())
    ahead = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
    front = Camera(image, np.diag([100.0, 100, 1]), np.zeros(5), ahead, np.array([2.0, 0, 1]))
    cameras = {"cam_f0": front, "cam_b0": front._replace(path=tmp_path / "absent.jpg")}
    sensed = navsim_sensed(
        Sensing(np.zeros(4), cameras, scan), np.array([50, 70, np.pi / 2]), tmp_path
    )
    np.testing.assert_allclose(sensed.points_m, [[50, 80, 1]], 0, 1e-9)
    [camera] = sensed.cameras  # It faces north, so east is to its right.
    np.testing.assert_allclose(camera.pixels_from_map @ [54, 80, 1, 1], [400, 0, 8], 0, 1e-9)


@pytest.mark.parametrize("score", [roadtest.score_detection, roadtest.score_tracking])
def test_a_run_without_predictions_misses_everything(town, document, tmp_path, score):
    document["results"] = {sample: [] for sample in document["results"]}
    run = score(dump(document, tmp_path / "none.json"), town[0])
    for clip in clips_in(roadtest.save(run, tmp_path / "run")):
        assert {box["role"] for box in boxes_in(clip)} - {"ignored"} == {"ego", "missed"}


def test_a_switch_is_an_event(tmp_path):
    def track(ids, **more):
        shape = {"size_lwh_m": [[4, 2, 1]] * 4, "yaw_rad": [0.5] * 4, "label": ["car"] * 4}
        centers_m = [[x_m, 0, 0] for x_m in range(4)]
        return roadtest.Boxes.from_arrays(
            [*"abcd"], center_m=centers_m, track_id=ids, **shape, **more
        )

    times_s = dict(zip("abcd", range(4)))
    run = roadtest.score_tracking(track([*"xxyy"], score=[1] * 4), track([*"tttt"]), time_s=times_s)
    [clip] = clips_in(roadtest.save(run, tmp_path / "run"))
    events = [(event["step"], event["text"]) for event in clip["events"]]
    assert events == [(2, "1 switched"), (2, "Track y takes over a car.")]
    assert {(box["yaw_rad"], box["length_m"]) for box in boxes_in(clip)} == {(0.5, 4)}


def test_the_players_counts_are_those_of_the_explanation(town, document, tmp_path, page):
    for boxes in document["results"].values():
        for box in boxes:  # Scores that differ only past the third digit.
            box["detection_score"] = 0.5 + box["detection_score"] / 2000
    run = roadtest.score_detection(dump(document, tmp_path / "close.json"), town[0])
    explained = roadtest.explain(run)
    report = roadtest.save(run, tmp_path / "run", explained=explained)
    roadtest.view(tmp_path / "run", page)
    shown = Counter((it["class"], it["role"]) for clip in clips_in(page) for it in boxes_in(clip))
    for name, own in explained.losses["counts"].items():
        found = [shown[name, role] for role in ("matched", "false", "missed")]
        assert found == [own["best_tp"], own["best_fp"], own["best_fn"]]
    assert [it["note"] for it in clips_in(report)] == [it["note"] for it in clips_in(page)]


def test_pages_name_no_folder_of_this_machine(tmp_path, page):
    home = tmp_path / "Jane Doe"
    root, results = write_detection_example(make_town(scenes=1, seconds=2), home)
    next(root.glob("maps/expansion/*.json")).write_text("{")
    document = load(results)
    for box in (box for boxes in document["results"].values() for box in boxes):
        box["size"][:2] = box["size"][1::-1]
    run = roadtest.score_detection(dump(document, results), root)
    assert "Jane" in run.findings[0].file
    text = roadtest.save(run, home / "run").read_text()
    assert (results.name in text, "at fault" in text, "Jane" in text) == (True, True, False)
    assert without_folders("1 m/s, a / b, /no/such/place") == "1 m/s, a / b, /no/such/place"


@pytest.mark.parametrize("name", ["../private.jpg", "{}/private.jpg", "link.jpg"])
@pytest.mark.parametrize("channel", ["front.jpg", ".pcd.bin"])
def test_a_run_cannot_bring_other_files_into_a_page(own_town, tmp_path, page, name, channel):
    root = own_town[0]
    add_camera(root)
    private = (root / "front.jpg").rename(tmp_path / "private.jpg")
    if channel != "front.jpg":
        np.ones(500, np.float32).tofile(private)
    (root / "link.jpg").symlink_to(private)
    [table] = root.glob("v1.*/sample_data.json")
    named = {"filename": name.format(tmp_path)}
    dump([it | named if it["filename"].endswith(channel) else it for it in load(table)], table)
    roadtest.save(roadtest.score_detection(own_town[1], root), tmp_path / "run")
    for data in None, root:
        notes = roadtest.view(tmp_path / "run", page, scenes=1, seconds=0, data=data)
        followed = data is not None and name == "link.jpg"
        assert bool(clips_in(page)[0]["sensed"]) == followed
        assert any("are left out" in note for note in notes) != followed


def test_nuimages_is_shown_as_its_tables_have_it(tmp_path, page):
    data = roadtest.open(unpack(CASES / "nuimages", tmp_path / "data"))
    roadtest.view(data.root, page)
    assert len(clips_in(page)) == len(data.images)
    for clip in clips_in(page):
        wanted = [each["bbox"][:2] for each in data.objects(clip["title"])]
        assert [[it["left_px"], it["top_px"]] for it in boxes_in(clip)] == wanted
        assert clip["sensed"]["0"]["cameras"]


@pytest.mark.parametrize("field", ["bbox", "segmentation"])
def test_a_2d_run_shows_its_worst_image_and_no_file_unasked(tmp_path, page, field):
    pytest.importorskip("hotcoco")

    def square(left):  # 10 pixels wide, and as high as the image.
        mask = {"size": [20, 100], "counts": [20 * left, 200, 20 * (90 - left)]}
        return {"category_id": 1, "bbox": [left, 0, 10, 20], "segmentation": mask}

    truth = {
        "images": [{"id": at, "file_name": "a.jpg", "width": 100, "height": 20} for at in (1, 2)],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [
            {"id": at, "image_id": image, "area": 200, **square(left)}
            for at, (image, left) in enumerate([(1, 5), (2, 5), (2, 30)], 1)
        ],
    }
    results = [
        {"image_id": image, "category_id": 1, "score": score, field: square(left)[field]}
        for image, left, score in [(1, 5, 0.8), (2, 6, 0.8), (2, 60, 0.9), (2, 80, 0.1)]
    ]
    (data := tmp_path / "data").mkdir()
    Image.new("RGB", (100, 20)).save(data / "a.jpg")
    run = roadtest.score_boxes_2d(results, dump(truth, data / "truth.json"))
    roadtest.save(run, tmp_path / "run")
    for given in None, data:
        roadtest.view(tmp_path / "run", page, data=given)
        worst, _ = clips_in(page)
        shown = sorted((box["left_px"], box["role"]) for box in boxes_in(worst))
        assert shown == [(5, "found"), (6, "matched"), (30, "missed"), (60, "false")]
        assert bool(worst["sensed"]) == bool(given)


def test_a_wrong_voxel_is_drawn_where_it_is(town, tmp_path, page):
    [tables] = town[0].glob("v1.*")
    sample = load(tables / "sample.json")[0]
    truth = np.full((200, 200, 16), 17, np.uint8)
    truth[:, :, 0] = 11
    result = truth.copy()
    result[125, 110, 3] = 4  # From 10 m ahead and 4 m to the left.
    run = roadtest.score_occupancy(
        [(sample["token"], result, None, truth)], mask="none", rays=False
    )
    run.scenes, run.inputs = ["town-0000"], {"data": str(town[0])}
    roadtest.save(run, tmp_path / "run")
    roadtest.view(tmp_path / "run", page, seconds=0)
    [clip] = clips_in(page)
    [dots], pose = clip["dots"], load(tables / "ego_pose.json")[0]
    ahead = complex(pose["rotation"][0], pose["rotation"][3]) ** 2
    place = complex(*dots["points"]) + complex(*clip["origin"]) - complex(*pose["translation"][:2])
    assert (dots["role"], place / ahead) == ("mislabelled", pytest.approx(10.2 + 4.2j, abs=0.02))
