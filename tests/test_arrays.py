import copy
import json
import math
import pickle

import numpy as np
import pytest
from support import CASES, assert_same, checks, dump, in_frame, load, unpack

import roadtest
from roadtest import Boxes, DetectionProtocol, Detections, InputError


def collected(results, frame="global"):
    found = Detections(frame)
    for token, boxes in results.items():
        found.add(
            token,
            center_m=[box["translation"] for box in boxes],
            size_lwh_m=[[box["size"][axis] for axis in (1, 0, 2)] for box in boxes],
            rotation_wxyz=[box["rotation"] for box in boxes],
            velocity_mps=[box["velocity"] for box in boxes],
            label=[box["detection_name"] for box in boxes],
            score=[box["detection_score"] for box in boxes],
            attribute=[box["attribute_name"] for box in boxes],
        )
    return found


@pytest.mark.parametrize("name", ["crowded", "empty-samples", "score-ties-reversed"])
def test_batches_give_the_official_numbers(name, tmp_path):
    case = CASES / "detection" / name
    found = collected(load(next(case.glob("results.json*")))["results"])
    summary = roadtest.score_detection(found, unpack(case, tmp_path)).official_summary()
    for key in ("label_aps", "label_tp_errors", "nd_score"):
        assert_same(summary[key], load(case / "expected.metrics_summary.json")[key])


@pytest.mark.parametrize("frame", ["global", "ego", "lidar"])
def test_each_frame_scores_and_writes_as_the_file(town, document, frame, tmp_path):
    expected = roadtest.score_detection(town[1], town[0])
    local = document if frame == "global" else in_frame(town, document, frame)
    found = collected(local["results"], frame)
    found.write(tmp_path / "r.json", town[0], meta=document["meta"])
    for results in (found, tmp_path / "r.json"):
        run = roadtest.score_detection(results, town[0])
        assert_same(run.metrics, expected.metrics)
        assert checks(run) == []
    assert load(tmp_path / "r.json")["meta"] == document["meta"]


def test_writing_finds_the_version_in_a_root_with_several(own_town, document, tmp_path):
    root = unpack(CASES / "detection" / "perfect", own_town[0])
    token, boxes = next(iter(document["results"].items()))
    expected = [box["translation"] for box in boxes]
    found = collected(in_frame([root / "v1.0-town"], document, "ego")["results"], "ego")
    found.write(tmp_path / "r.json", root, meta={})
    assert_same(
        [box["translation"] for box in load(tmp_path / "r.json")["results"][token]], expected
    )


def test_every_path_can_start_with_a_tilde(town, document, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    collected(document["results"]).write("~/r.json", meta={})
    dump({"class_range": {"car": 50}}, tmp_path / "c.json")
    dump(["town-0001"], tmp_path / "s.json")
    run = roadtest.score_detection("~/r.json", town[0], split="~/s.json", protocol="~/c.json")
    assert (run.scenes, run.protocol.classes) == (("town-0001",), ("car",))


def test_a_wrongly_declared_frame_is_named(town, document):
    run = roadtest.score_detection(
        collected(in_frame(town, document, "lidar")["results"], "ego"), town[0]
    )
    assert "in the lidar frame, not the ego frame" in run.findings[-1].message


def test_ranks_merge_whatever_their_number(tmp_path):
    case = CASES / "detection" / "score-ties"
    root, listed = unpack(case, tmp_path), list(load(case / "results.json")["results"].items())
    for count in (2, 3):
        padded = [*listed, *listed[:1]]
        ranks = [pickle.dumps(collected(dict(padded[rank::count]))) for rank in range(count)]
        merged = Detections.merge(*map(pickle.loads, reversed(ranks)))
        merged.write(tmp_path / "r.json", root, meta={})
        for results in (merged, tmp_path / "r.json"):
            run = roadtest.score_detection(results, root)
            assert_same(run.nd_score, load(case / "expected.metrics_summary.json")["nd_score"])
            assert "repeated-sample" not in checks(run)


def cars(sample, xs, **columns):
    count = len(xs)
    return {
        "sample": sample,
        "center_m": np.array([[x, 0, 0] for x in xs], np.float32).reshape(-1, 3),
        "size_lwh_m": np.ones((count, 3)),
        "yaw_rad": np.zeros(count),
        "label": ["car"] * count,
        **columns,
    }


def test_adding_copies_and_goes_on_after_scoring():
    found, batch = Detections("ego"), cars("a", [1], score=np.array([0.5]))
    found.add(**batch)
    first = found.boxes
    found.add(**batch)
    batch["score"][:] = 0.9
    with pytest.raises(InputError, match="'a' was already added"):
        found.add(**batch)
    found.add(**{**batch, "sample": "b"})
    assert (first.score.tolist(), found.boxes.score.tolist()) == ([0.5], [0.5, 0.9])


def test_plain_arrays_worked_by_hand():
    """Two of four are found, 0.25 m and 1.5 m off, and they outrank the one false box."""
    names = {"classes": ["forklift"]}
    truth = Boxes.from_arrays(**cars([7, 8, 7, 9], [100, 10, 20, 30], label=[0] * 4, **names))
    found = Boxes.from_arrays(
        **cars([8, 7, 6], [11.5, 100.25, 0], label=[0] * 3, score=[0.8, 0.9, 0.1], **names)
    )
    run = roadtest.score_detection(found, truth, scenes={6: "x", 7: "x", 8: "y", 9: "y"})
    # Precision is 1 below the recall reached, and at it, that after the last box.
    near, far = (14 * 0.9 + 1 / 3 - 0.1) / 81, (39 * 0.9 + 2 / 3 - 0.1) / 81
    assert run.mean_ap == pytest.approx((near + far) / 2)
    assert math.isnan(run.metrics["vel_err"])
    assert run.coverage["absent_terms"] == ["vel_err", "attr_err"]
    assert (run.coverage["samples_missing"], run.coverage["samples_without_truth"]) == (1, 1)
    assert run.truth.boxes.center_m[:, 0].tolist() == [10, 100, 20, 30]
    assert run.predicted.match.tolist() == [[-1, 1, -1]] * 2 + [[0, 1, -1]] * 2
    assert run.truth.match.tolist() == [[-1, 1, -1, -1]] * 2 + [[0, 1, -1, -1]] * 2
    assert [run.scenes[scene] for scene in run.predicted.scene] == ["y", "x", "x"]
    assert run.items()["match@1.0"].to_list() == [None, 5, None, None, None, 1, None]

    ranged = {"protocol": DetectionProtocol({"forklift": 50})}
    assert roadtest.score_detection(found, truth, **ranged).coverage["truth"]["kept"] == 3
    ego_m = dict.fromkeys((6, 7, 8, 9), (65, 0))
    run = roadtest.score_detection(found, truth, ego_m=ego_m, **ranged)
    assert run.truth.removed.astype(bool).tolist() == [True, False, False, False]


def test_concatenated_parts_can_share_a_sample():
    """Each of three boxes is found where it is."""
    parts = [("a", [0]), ("b", [5]), ("a", [10]), ("c", [])]
    truth = Boxes.concatenate(Boxes.from_arrays(**cars(*part)) for part in parts)
    found = Boxes.concatenate(
        Boxes.from_arrays(**cars(sample, xs, score=[0.5] * len(xs))) for sample, xs in parts
    )
    assert (truth.samples, truth.sample_start.tolist()) == (("a", "b", "c"), [0, 2, 3, 3])
    assert truth.center_m[:, 0].tolist() == [0, 10, 5]
    assert roadtest.score_detection(found, truth).mean_ap == pytest.approx(1)


def test_plain_truth_follows_the_protocols_categories():
    """The only box found is the van: recall reaches 0.5 at precision 1."""
    truth = Boxes.from_arrays(**cars("a", [0, 10], label=["car", "van"]))
    found = Boxes.from_arrays(**cars("a", [10], score=[1]))
    protocol = DetectionProtocol({"car": 50}, categories={"van": "car"})
    assert roadtest.score_detection(found, truth, protocol=protocol).mean_ap == pytest.approx(
        40 / 90
    )


def test_corrected_score_worked_by_hand():
    """The better of two matches has no velocity; the other is 1 m/s off."""
    truth = Boxes.from_arrays(**cars("a", [0, 10], velocity_mps=np.zeros((2, 2))))
    found = Boxes.from_arrays(
        **cars("a", [0, 10], score=[0.9, 0.8], velocity_mps=[[np.nan] * 2, [1, 0]])
    )
    metrics = roadtest.score_detection(found, truth).metrics
    official = sum(range(1, 51)) / 50 / 90  # 0 up to recall 0.5, then rising to 1.
    assert metrics["vel_err"] == pytest.approx(official)
    assert metrics["nd_score"] - metrics["nd_score_corrected"] == pytest.approx((1 - official) / 10)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"center_m": [[1, 2]]}, r"center_m has shape \(1, 2\). Give \(1, 3\)"),
        ({"label": [3]}, "Pass `classes`"),
        ({"label": [-1], "classes": ["car"]}, "from 0 to 0"),
        ({"label": ["cars"]}, "Did you mean 'car'"),
        ({"label": ["tram"]}, "give a protocol that lists them"),
        ({"score": [np.nan]}, r"boxes\['a'\]\[0\].score"),
        ({"sample": "b"}, "share no sample"),
        ({"rotation_wxyz": [[1, 0, 0, 0]]}, "either yaw_rad or rotation_wxyz"),
    ],
)
def test_bad_arrays_are_named(change, words):
    truth = Boxes.from_arrays(**cars("a", [1]))
    with pytest.raises(InputError, match=words):
        roadtest.score_detection(
            Boxes.from_arrays(**{**cars("a", [1], score=[1]), **change}), truth
        )


@pytest.mark.parametrize("classes", [{"bus": 1, "car": 0}, {0: "car"}, {"bus", "car"}, "car", [0]])
def test_classes_must_be_a_list_of_names(classes):
    with pytest.raises(InputError, match="Give a list of names"):
        Boxes.from_arrays(**cars("a", [1], label=[0], classes=classes))
    with pytest.raises(InputError, match="Give a list of names"):
        Detections("ego", classes=classes)


def test_names_from_numpy_can_be_written(tmp_path):
    found = Detections("global", classes=np.array(["bus", "car"]), attributes=[])
    found.add(**cars("a", [1], score=[1], label=[1]))
    found.write(tmp_path / "r.json", meta={})
    assert load(tmp_path / "r.json")["results"]["a"][0]["detection_name"] == "car"


@pytest.mark.parametrize("sample", [7, 7.0, np.array(7), b"7", np.array([b"7", b"7"]), [7.0, 7.0]])
def test_sample_ids_of_any_type_agree(sample):
    boxes = Boxes.from_arrays(**cars(sample, [1, 2]))
    assert (boxes.samples, boxes.sample_start.tolist()) == (("7",), [0, 2])


def test_writing_warns_of_what_the_devkit_would_fail_on(tmp_path, caplog):
    found = Detections("global")
    found.add(**cars("a", [1], score=[0.5]))
    found.write(tmp_path / "r.json", meta={})
    assert not caplog.text
    found.add(**cars("b", [1], score=[-2], size_lwh_m=[[0, 1, 1]]))
    found.write(tmp_path / "r.json", meta={})
    assert "boxes['b'][0].size_lwh_m: A side is 0 or less" in caplog.text
    assert "apply a sigmoid" in caplog.text


def test_protocols_copy_and_load(tmp_path):
    protocol = DetectionProtocol({"tram": 80}, dist_ths=[1, 2.0], categories={"rail.tram": "tram"})
    assert pickle.loads(pickle.dumps(protocol)) == copy.deepcopy(protocol) == protocol
    assert DetectionProtocol.load(dump(protocol.config(), tmp_path / "c.json")) == protocol
    assert (protocol.official, DetectionProtocol.load("detection_cvpr_2019").official) == (
        False,
        True,
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"dist_th_tp": 3}, "one of dist_ths"),
        ({"min_recall": "0.1"}, "min_recall"),
        ({"dist_thresholds": [2]}, "Did you mean 'dist_th"),
        ({"class_range": {"car": 50, "bus": "50"}}, r"class_range\['bus'\] is '50'"),
        ({"class_range": {"car": 50, "bus": math.nan}}, r"class_range\['bus'\] is nan"),
        ({"class_range": {}}, "Give 1 to 2,000"),
    ],
)
def test_bad_protocols_are_named(change, words, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"class_range": {"car": 50}, **change}))
    with pytest.raises(InputError, match=f"c.json: .*{words}"):
        DetectionProtocol.load(tmp_path / "c.json")
