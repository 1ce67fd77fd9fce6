"""The drop-in's boxes, settings and helper functions, on values worked by hand."""

import copy
import json
import math
import pickle
import weakref

import numpy as np
import pytest

from roadtest import InputError
from roadtest.compat.nuscenes.eval.common import utils
from roadtest.compat.nuscenes.eval.common.config import config_factory
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.common.loaders import load_prediction
from roadtest.compat.nuscenes.eval.detection.algo import accumulate, calc_ap, calc_tp
from roadtest.compat.nuscenes.eval.detection.data_classes import (
    DetectionBox,
    DetectionMetricData,
    DetectionMetricDataList,
    DetectionMetrics,
)
from roadtest.compat.nuscenes.eval.tracking.algo import TrackingEvaluation
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingBox

UNIT = {"sample_token": "s", "size": (1, 1, 1), "rotation": (1, 0, 0, 0), "detection_score": 0.5}


def box(**fields):
    return DetectionBox(**{**UNIT, **fields})


def listed(*boxes):
    made = EvalBoxes()
    made.add_boxes("s", boxes)
    return made


@pytest.mark.parametrize("name", ["detection_cvpr_2019", "tracking_nips_2019"])
def test_configs_pickle_and_copy(name):
    config = config_factory(name)
    pickled = [pickle.loads(pickle.dumps(config, protocol)) for protocol in range(6)]
    for twin in (copy.deepcopy(config), *pickled):
        assert twin == config
        assert list(twin.class_names) == list(config.class_names)
        twin.class_range["car"] = 1
        assert twin != config == config_factory(name)


def test_class_names_follow_class_range():
    config = copy.deepcopy(config_factory("detection_cvpr_2019"))
    del config.class_range["car"]
    assert next(iter(config.class_names)) == "truck"


def test_accumulate_sees_changes_in_place():
    truth, found = (
        listed(box(translation=[0, 0, 0])),
        listed(box(translation=np.array([1.0, 0, 0]))),
    )

    def error():
        return calc_tp(accumulate(truth, found, "car", utils.center_distance, 2), 0.1, "trans_err")

    assert error() == 1
    truth["s"][0].translation[0] = 0.75
    assert error() == 0.25
    found["s"][0].translation[0] = 1.25
    assert error() == 0.5
    truth["s"].append(box(translation=(1.25, 0, 0)))
    assert error() == 0


class Computed(DetectionBox):
    x = 1.0
    translation = property(lambda self: (self.x, 0, 0), lambda self, value: None)


NEAR = (0.25, 0, 0)


def set_through_old_dict(found, score):
    fields = vars(found["s"][0])
    score()
    fields["translation"] = NEAR


def swap_in(found, score, made, change):
    found["s"][0] = made
    assert score() == 0
    change(made)


CHANGES = {
    "assigned": lambda found, _: setattr(found["s"][0], "translation", NEAR),
    "past-setattr": lambda found, _: object.__setattr__(found["s"][0], "translation", NEAR),
    "through-dict": lambda found, _: vars(found["s"][0]).update(translation=NEAR),
    "through-old-dict": set_through_old_dict,
    "class": lambda found, _: setattr(found["s"][1], "detection_name", "car"),
    "token": lambda found, _: setattr(found["s"][2], "sample_token", "s"),
    "appended": lambda found, _: found["s"].append(box(translation=NEAR)),
    "new-dict": lambda found, _: setattr(found, "boxes", {"s": [box(translation=NEAR)]}),
    "replaced": lambda found, _: found["s"].__setitem__(0, box(translation=NEAR)),
    "computed": lambda *both: swap_in(*both, Computed(**UNIT), lambda b: setattr(b, "x", 0.25)),
    "in-a-tuple": lambda *both: swap_in(
        *both, box(translation=(np.array(1.0), 0, 0)), lambda b: b.translation[0].fill(0.25)
    ),
}


@pytest.mark.parametrize("change", [*CHANGES, "same-length"])
def test_accumulate_is_never_stale(change, monkeypatch):
    """Nothing lies within half a metre of the one true car, until the change."""
    monkeypatch.setattr("roadtest.compat.nuscenes.eval.detection._watch.Watched._exposed", False)
    truth, spare = listed(box()), [box(translation=NEAR)]
    found = listed(
        box(translation=(1, 0, 0)),
        box(translation=NEAR, detection_name="bus"),
        box(translation=NEAR, sample_token="other"),
    )

    def reached():
        return accumulate(truth, found, "car", utils.center_distance, 0.5).max_recall

    assert reached() == reached() == 0
    if change == "same-length":
        found["s"][0] = spare[0]  # No box is made or assigned to.
    else:
        CHANGES[change](found, reached)
    assert reached() == 1


def test_accumulate_keeps_no_box_alive():
    truth, found = listed(box()), listed(box())
    assert accumulate(truth, found, "car", utils.center_distance, 1).max_recall == 1
    alive = weakref.ref(found["s"][0])
    del found
    assert alive() is None


def test_own_distance_decides_the_match_but_not_the_error():
    truth = listed(box(translation=(0, 0, 5)), box(translation=(3, 4, 0)))

    def center_distance(true, found):
        return abs(true.translation[2] - found.translation[2])

    data = accumulate(truth, listed(box()), "car", center_distance, 1)
    assert calc_tp(data, 0.1, "trans_err") == 5
    assert calc_ap(data, 0.1, 0.1) == pytest.approx(40 / 90)


def test_copied_boxes_share_nothing_that_can_change():
    one = box(translation=[1, 2, 3], velocity=np.zeros(2))
    one.history = ([1],)
    twin = copy.deepcopy(listed(one, one))
    assert twin == listed(one, one)
    assert twin["s"][0] is twin["s"][1] is not one
    one.translation[0] = one.velocity[0] = one.history[0][0] = 9
    assert (twin["s"][0].translation, twin["s"][0].history) == ([1, 2, 3], ([1],))
    assert twin["s"][0].velocity[0] == 0
    assert twin["other"] == []


def test_frames_in_a_gap_of_the_truth_count_unless_empty():
    def car(x, name):
        return [TrackingBox(translation=(x, 0, 0), tracking_id=name, tracking_name="car")]

    config = config_factory("tracking_nips_2019")
    truth = dict(enumerate([car(0, "a"), [], car(0, "a"), [], [], [], car(0, "a")]))
    found = dict(enumerate([[], car(9, "x"), car(0, "b"), *[car(9, "x")] * 3, car(0, "b")]))
    for emptied, longest_s in (((), 1.5), ((3, 4), 1.0)):
        frames = {time: [] if time in emptied else boxes for time, boxes in found.items()}
        settings = utils.center_distance, 2, 0.1, 40, config.metric_worst
        data = TrackingEvaluation({"s": truth}, {"s": frames}, "car", *settings).accumulate()
        assert (data.tid[-1], data.lgd[-1]) == (1.0, longest_s)


def test_round_trips():
    def through_json(value):
        return json.loads(json.dumps(value.serialize()))

    boxes = listed(box(velocity=(math.nan, 0), attribute_name="vehicle.parked", num_pts=3))
    assert EvalBoxes.deserialize(through_json(boxes), DetectionBox) == boxes
    curves, metrics = (
        DetectionMetricDataList(),
        DetectionMetrics(config_factory("detection_cvpr_2019")),
    )
    curves.set("car", 0.5, DetectionMetricData.random_md())
    metrics.add_label_ap("car", 0.5, 0.25)
    assert DetectionMetricDataList.deserialize(through_json(curves)) == curves
    assert DetectionMetrics.deserialize(through_json(metrics)) == metrics
    assert pickle.loads(pickle.dumps(metrics)).nd_score == (5 * 0.25 + 5) / 10


def test_errors_of_one_pair():
    true = box(size=(1, 2, 3), velocity=(1, 1), attribute_name="vehicle.moving")
    found = box(translation=(3, 4, 9), size=(2, 2, 2), rotation=(1, 0, 0, 3), velocity=(1, 3))
    turn = 2 * math.atan(3)
    assert utils.center_distance(true, found) == 5
    assert utils.velocity_l2(true, found) == 2
    assert utils.scale_iou(true, found) == 4 / 10
    assert utils.yaw_diff(true, found) == pytest.approx(turn)
    assert utils.yaw_diff(true, found, math.pi) == pytest.approx(math.pi - turn)
    assert utils.attr_acc(true, found) == 0
    assert math.isnan(utils.attr_acc(found, true))
    assert utils.cummean(np.array([np.nan, 1, np.nan, 2])).tolist() == [0, 1, 1, 1.5]


def test_boxes_to_sensor():
    pose = {"translation": [10, 0, 0], "rotation": [0.5**0.5, 0, 0, 0.5**0.5]}
    calibration = {"translation": [1, 0, 2], "rotation": [1, 0, 0, 0]}
    (moved,) = utils.boxes_to_sensor([box(translation=(10, 5, 0))], pose, calibration)
    assert moved.center == pytest.approx([4, 0, -2])
    assert utils.quaternion_yaw(moved.orientation) == pytest.approx(-math.pi / 2)


def test_a_refusal_names_the_box(tmp_path):
    results = listed(box(), box()).serialize()
    results["s"][1]["size"] = [1, 1]
    (tmp_path / "r.json").write_text(json.dumps({"meta": {}, "results": results}))
    with pytest.raises(InputError, match=r"r.json: results\['s'\]\[1\]: size is \(1, 1\)"):
        load_prediction(tmp_path / "r.json", 500, DetectionBox)
