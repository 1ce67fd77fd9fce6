"""The drop-in's evaluators, compared with the output of nuscenes-devkit."""

import copy
import functools
import gzip
import lzma
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import CASES, REFERENCE, TOLERANCE, assert_same, load, unpack

from roadtest import InputError
from roadtest.compat.nuscenes import NuScenes
from roadtest.compat.nuscenes.eval import tracking
from roadtest.compat.nuscenes.eval.common import loaders
from roadtest.compat.nuscenes.eval.common.config import config_factory
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBox, EvalBoxes
from roadtest.compat.nuscenes.eval.common.utils import center_distance
from roadtest.compat.nuscenes.eval.detection.algo import accumulate, calc_ap, calc_tp
from roadtest.compat.nuscenes.eval.detection.constants import TP_METRICS
from roadtest.compat.nuscenes.eval.detection.data_classes import (
    DetectionBox,
    DetectionMetricDataList,
    DetectionMetrics,
)
from roadtest.compat.nuscenes.eval.detection.evaluate import NuScenesEval
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingBox
from roadtest.compat.nuscenes.eval.tracking.evaluate import TrackingEval
from roadtest.compat.nuscenes.eval.tracking.loaders import create_tracks
from roadtest.compat.nuscenes.utils import splits

OFFICIAL = {"detection": "detection_cvpr_2019", "tracking": "tracking_nips_2019"}
REAL = {
    "det-camera-cc3dt": "mini_val",
    "det-lidar-trelpy": "mini_val",
    "det-perturbed-train": "mini_train",
    "trk-cars-train": "mini_train",
    "trk-cc3dt-greedy": "mini_val",
    "trk-perturbed-val": "mini_val",
}
PERFECT = CASES / "detection" / "perfect"


def cases_of(task, prefix):
    """The reference's generated cases include the repository's."""
    home = REFERENCE / "cases" / f"nuscenes-{task}" if REFERENCE else CASES / task
    folders = [path.parent for path in sorted(home.glob("*/results.json*"))]
    if REFERENCE:
        folders += [home.with_name("nuscenes-real") / n for n in REAL if n.startswith(prefix)]
    return [pytest.param(folder, id=folder.name) for folder in folders]


def unpacked(path, folder):
    opener = {".gz": gzip.open, ".xz": lzma.open}.get(path.suffix, open)
    with opener(path, "rb") as file:
        (folder / "results.json").write_bytes(file.read())
    return str(folder / "results.json")


@functools.cache
def dataset_of(case, base):
    """Unpacked and indexed once for all tests, which do not change its files."""
    return unpack(case, base / f"compat-{case.parent.name}-{case.name}")


def job_of(case, task, folder):
    config = config_factory(OFFICIAL[task])
    if (case / "config.json").exists():
        config = config.deserialize(load(case / "config.json"))
    if case.name in REAL:
        split, version, results = REAL[case.name], "v1.0-mini", case / "submission.json.gz"
        root = REFERENCE / "data" / f"nuscenes-{split.replace('_', '-')}"
    else:
        about, root = load(case / "case.json"), dataset_of(case, folder.parent)
        split, version = about["eval_set"], about["version"]
        results = next(case.glob("results.json*"), None)
    return SimpleNamespace(
        nusc=NuScenes(version, str(root), verbose=False),
        config=config,
        results=results and unpacked(results, folder),
        split=split,
        out=folder / "out",
    )


def detection_eval(job, verbose=False):
    return NuScenesEval(job.nusc, job.config, job.results, job.split, str(job.out), verbose)


def tracking_eval(job, verbose=False):
    where = job.nusc.version, job.nusc.dataroot
    return TrackingEval(job.config, job.results, job.split, str(job.out), *where, verbose)


def load_own(evaluator, job, box_cls, true_cls):
    """What the subclasses of BEVFormer and the like do in place of `__init__`."""
    evaluator.nusc, evaluator.cfg, evaluator.verbose = job.nusc, job.config, False
    evaluator.output_dir = evaluator.plot_dir = str(job.out)
    evaluator.eval_set, limit = job.split, job.config.max_boxes_per_sample
    if splits.is_predefined_split(job.split):
        found, evaluator.meta = loaders.load_prediction(job.results, limit, box_cls)
        truth = loaders.load_gt(job.nusc, job.split, true_cls)
    else:
        tokens = loaders.get_samples_of_custom_split(job.split, job.nusc)
        found, evaluator.meta = loaders.load_prediction_of_sample_tokens(
            job.results, limit, box_cls, tokens
        )
        truth = loaders.load_gt_of_sample_tokens(job.nusc, tokens, true_cls)
    for boxes in (truth, found):
        loaders.add_center_dist(job.nusc, boxes)
        loaders.filter_eval_boxes(job.nusc, boxes, job.config.class_range)
    evaluator.sample_tokens = truth.sample_tokens
    return copy.deepcopy(truth), copy.deepcopy(found)


class VisibleBox(DetectionBox):
    def __init__(self, *arguments, visibility=None, **options):
        super().__init__(*arguments, **options)
        self.visibility = visibility


class OwnDetectionEval(NuScenesEval):
    def __init__(self, job, distance=center_distance):
        self.gt_boxes, self.pred_boxes = load_own(self, job, DetectionBox, VisibleBox)
        self.distance = distance

    def evaluate(self):
        cfg, curves, metrics = self.cfg, DetectionMetricDataList(), DetectionMetrics(self.cfg)
        for name in cfg.class_names:
            for limit in cfg.dist_ths:
                data = accumulate(self.gt_boxes, self.pred_boxes, name, self.distance, limit)
                curves.set(name, limit, data)
                metrics.add_label_ap(name, limit, calc_ap(data, cfg.min_recall, cfg.min_precision))
            scored = {"traffic_cone": 2, "barrier": 3}.get(name, 5)
            for place, error in enumerate(TP_METRICS):
                value = calc_tp(curves[name, cfg.dist_th_tp], cfg.min_recall, error)
                metrics.add_label_tp(name, error, value if place < scored else np.nan)
        metrics.add_runtime(0)
        return metrics, curves


class OwnTrackingEval(TrackingEval):
    def __init__(self, job):
        truth, found = load_own(self, job, TrackingBox, TrackingBox)
        self.tracks_gt = create_tracks(truth, job.nusc, job.split, gt=True)
        self.tracks_pred = create_tracks(found, job.nusc, job.split, gt=False)


def touched(evaluator, attribute):
    assert len(getattr(evaluator, attribute)) > 0
    return evaluator


def leaves(content, path=()):
    if not isinstance(content, dict):
        return {path: content}
    return {at: x for key in content for at, x in leaves(content[key], (*path, key)).items()}


@pytest.fixture
def perfect(tmp_path):
    return job_of(PERFECT, "detection", tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(detection_eval, id="columns"),
        pytest.param(lambda job: touched(detection_eval(job), "gt_boxes"), id="objects"),
        pytest.param(OwnDetectionEval, id="subclass"),
        pytest.param(
            lambda job: OwnDetectionEval(job, lambda a, b: center_distance(a, b)), id="own-distance"
        ),
    ],
)
@pytest.mark.parametrize("case", cases_of("detection", "det"))
def test_detection_case(case, make, tmp_path):
    job = job_of(case, "detection", tmp_path)
    returned = make(job).main(render_curves=False)
    summary, expected = (
        load(job.out / "metrics_summary.json"),
        load(case / "expected.metrics_summary.json"),
    )
    assert returned["nd_score"] == summary["nd_score"]
    assert_same({**summary, "eval_time": 0}, {**expected, "eval_time": 0})
    assert_same(
        load(job.out / "metrics_details.json"), load(case / "expected.metrics_details.json.gz")
    )


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(tracking_eval, id="columns"),
        pytest.param(lambda job: touched(tracking_eval(job), "tracks_pred"), id="objects"),
        pytest.param(OwnTrackingEval, id="subclass"),
    ],
)
@pytest.mark.parametrize("case", cases_of("tracking", "trk"))
def test_tracking_case(case, make, tmp_path):
    job = job_of(case, "tracking", tmp_path)
    make(job).main(render_curves=False)
    for name in ("metrics_summary.json", "metrics_details.json"):
        found = leaves(load(job.out / name))
        expected = leaves(load(next(case.glob(f"expected.{name}*"))))
        assert found.keys() == expected.keys()  # The devkit's order of curves varies by run.
        for path, value in expected.items():
            if path[0] in ("cfg", "meta"):
                assert found[path] == value, path
            elif path != ("eval_time",):
                kind = "distances" if {"motp", "amotp"} & {*path} else "tracking"
                np.testing.assert_allclose(found[path], value, 0, TOLERANCE[kind], err_msg=path)


@pytest.mark.parametrize(
    "path", sorted((CASES / "detection" / "validation" / "results").iterdir()), ids=lambda p: p.name
)
def test_loaders_refuse_what_the_devkit_refuses(path, tmp_path):
    name, job = path.name.partition(".")[0], job_of(path.parents[1], "detection", tmp_path)
    job.results, expected = unpacked(path, tmp_path), load(path.parents[1] / "expected.json")[name]
    if expected["accepted"]:
        assert_same(OwnDetectionEval(job).evaluate()[0].tp_errors, expected["tp_errors"])
    elif name == "all-empty":
        assert OwnDetectionEval(job).evaluate()[0].mean_ap == 0
    else:
        # Comparing the samples is the evaluator's part.
        make = detection_eval if name.endswith("-sample") else OwnDetectionEval
        with pytest.raises(InputError) as refusal:
            make(job).evaluate()
        assert isinstance(refusal.value, AssertionError)


@pytest.mark.parametrize(
    ("task", "make"), [("detection", detection_eval), ("tracking", tracking_eval)]
)
def test_printed_table(reference, task, make, tmp_path, capsys):
    case = reference / "cases" / f"nuscenes-{task}" / "mini-val"
    make(job_of(case, task, tmp_path), verbose=True).main(render_curves=False)
    found, expected = (
        re.sub(r"Eval time: \S+", "", text)
        for text in (capsys.readouterr().out, (case / "expected.stdout.txt").read_text())
    )
    assert found.endswith(expected)


def test_filter_counts_are_the_same_from_columns_and_objects(tmp_path, capsys):
    case = CASES / "detection" / "bike-rack"
    job, about = job_of(case, "detection", tmp_path), load(case / "case.json")
    evaluator = detection_eval(job, verbose=True)
    from_columns = capsys.readouterr().out
    assert from_columns.endswith(f"=> After bike rack filtering: {about['gt_boxes_kept']}\n")
    assert f"=> After bike rack filtering: {about['pred_boxes_kept']}\n" in from_columns
    made = evaluator.gt_boxes, evaluator.pred_boxes
    evaluator._load_objects()
    assert from_columns.partition("\n")[2] == capsys.readouterr().out
    assert made == (evaluator.gt_boxes, evaluator.pred_boxes)


def test_no_box_becomes_an_object_unasked(perfect, monkeypatch):
    monkeypatch.setattr(EvalBox, "__init__", None)
    assert detection_eval(perfect).main(render_curves=False)["mean_ap"] == pytest.approx(1)


def test_changed_boxes_count(perfect):
    evaluator = detection_eval(perfect)
    for box in evaluator.pred_boxes.all:
        if box.detection_name == "bus":
            box.translation = (0, 0, 0)
    aps = evaluator.evaluate()[0].mean_dist_aps
    assert (aps["bus"], aps["car"]) == pytest.approx((0, 1))


def test_replaced_boxes_count(perfect):
    evaluator = detection_eval(perfect)
    evaluator.gt_boxes = EvalBoxes()
    assert evaluator.evaluate()[0].mean_ap == 0


def test_settings_changed_after_loading_count(perfect):
    evaluator = detection_eval(perfect)
    evaluator.cfg.dist_ths, evaluator.cfg.dist_th_tp = [0.0, 1.0], 1.0
    evaluator.cfg.class_names = ["car"]
    aps = evaluator.evaluate()[0].serialize()["label_aps"]
    assert aps == {"car": {0.0: 0, 1.0: pytest.approx(1)}}


def test_changed_tracks_count(tmp_path):
    evaluator = tracking_eval(job_of(CASES / "tracking" / "perfect", "tracking", tmp_path))
    for frames in evaluator.tracks_pred.values():
        for boxes in frames.values():
            boxes.clear()
    assert evaluator.main(render_curves=False)["amota"] == 0


def test_an_edited_split_counts(perfect, monkeypatch):
    monkeypatch.setattr(splits, perfect.split, [])
    with pytest.raises(InputError, match="do not share the samples"):
        detection_eval(perfect)


def test_an_edited_truth_is_refused(perfect):
    record = perfect.nusc.sample_annotation[0]
    record.update(note="harmless", translation=np.array(record["translation"]))
    assert detection_eval(perfect).main(render_curves=False)["mean_ap"] == pytest.approx(1)
    record["translation"][0] += 100
    with pytest.raises(InputError, match=r"nusc\.sample_annotation was changed in memory"):
        detection_eval(perfect)


def test_a_replaced_step_is_refused(perfect, monkeypatch):
    step = "nuscenes.eval.detection.utils.category_to_detection_name"
    monkeypatch.setattr(f"roadtest.compat.{step}", lambda category: "car")
    with pytest.raises(InputError, match=f"{step} was replaced"):
        detection_eval(perfect)


def test_the_devkits_own_objects_will_do(perfect):
    """They have no store, and their class names are a view of a dict."""
    perfect.nusc = SimpleNamespace(version=perfect.nusc.version, dataroot=perfect.nusc.dataroot)
    settings = perfect.config.serialize()
    perfect.config = SimpleNamespace(
        **settings,
        class_names=settings["class_range"].keys(),
        dist_fcn_callable=center_distance,
        serialize=settings.copy,
    )
    assert detection_eval(perfect).main(render_curves=False)["mean_ap"] == pytest.approx(1)


def options_of(job):
    line = [job.results, "--dataroot", job.nusc.dataroot, "--version", job.nusc.version]
    return [*line, "--eval_set", job.split, "--output_dir", str(job.out)]


def module_command(task, job, *options):
    line = [sys.executable, "-m", f"roadtest.compat.nuscenes.eval.{task}.evaluate"]
    line += [*options_of(job), *options]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def test_detection_command(perfect):
    done = module_command("detection", perfect, "--plot_examples", "0", "--render_curves", "0")
    assert "mAP: 1.0000\n" in done.stdout, done.stderr


def test_detection_draws(perfect):
    evaluator = detection_eval(perfect)
    evaluator.cfg.class_names, evaluator.cfg.dist_ths = ["car"], [0.5, 2.0]
    evaluator.main(plot_examples=2)
    assert len(list(perfect.out.glob("examples/*.png"))) == 2
    drawn = {path.stem for path in perfect.out.glob("plots/*.pdf")}
    assert drawn == {"summary", "car_pr", "car_tp", "dist_pr_0.5", "dist_pr_2.0"}


def test_tracking_command_draws(tmp_path, monkeypatch, capsys):
    job = job_of(CASES / "tracking" / "perfect", "tracking", tmp_path)
    monkeypatch.setattr(sys, "argv", ["evaluate", *options_of(job)])
    assert len(tracking.evaluate.LEGACY_METRICS) == 12
    for module in (tracking.evaluate, tracking.render):
        monkeypatch.setattr(module, "LEGACY_METRICS", ["mota", "ids"])
    tracking.evaluate._command()
    assert "\nAMOTA\t1.000\n" in capsys.readouterr().out
    assert {path.stem for path in job.out.glob("plots/*.pdf")} == {"summary", "mota", "ids"}


def test_command_refuses_without_a_traceback(perfect, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    done = module_command("detection", perfect, "--config_path", str(tmp_path / "config.json"))
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "class_range" in done.stderr
