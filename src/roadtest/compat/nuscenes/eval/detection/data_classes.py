"""The configuration, boxes, curves and scores of the detection task."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Collection, KeysView, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import some_of
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common._bases import RecallCurves, Settings
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBox, MetricData, shared
from roadtest.compat.nuscenes.eval.detection._watch import Watched
from roadtest.compat.nuscenes.eval.detection.constants import (
    ATTRIBUTE_NAMES,
    DETECTION_NAMES,
    TP_METRICS,
)
from roadtest.metrics.detection import error_scores

__all__ = [
    "ATTRIBUTE_NAMES",
    "DETECTION_NAMES",
    "TP_METRICS",
    "DetectionBox",
    "DetectionConfig",
    "DetectionMetricData",
    "DetectionMetricDataList",
    "DetectionMetrics",
    "EvalBox",
    "MetricData",
]

_Data = TypeVar("_Data", bound="DetectionMetricData")
_Scores = TypeVar("_Scores", bound="DetectionMetrics")
_List = TypeVar("_List", bound="DetectionMetricDataList")
_ERROR_CURVES = ("trans_err", "vel_err", "scale_err", "orient_err", "attr_err")
_CURVES = ("recall", "precision", "confidence", *_ERROR_CURVES)


class _Keys(KeysView[str]):
    """`dict.keys()`, but it can be pickled and copied."""

    _mapping: Mapping[str, float]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Keys, (self._mapping,)

    def __repr__(self) -> str:
        return repr(self._mapping.keys())


class DetectionConfig(Settings):
    _keys = (
        *("class_range", "dist_fcn", "dist_ths", "dist_th_tp"),
        *("min_recall", "min_precision", "max_boxes_per_sample", "mean_ap_weight"),
    )

    def __init__(
        self,
        class_range: dict[str, float],
        dist_fcn: str,
        dist_ths: list[float],
        dist_th_tp: float,
        min_recall: float,
        min_precision: float,
        max_boxes_per_sample: int,
        mean_ap_weight: float,
    ) -> None:
        if unlike := sorted(set(class_range) ^ set(DETECTION_NAMES)):
            raise UsageError(
                f"class_range and DETECTION_NAMES differ in {some_of(unlike, 10)}. Give a range "
                "for each class; roadtest.score_detection takes any classes."
            )
        if dist_th_tp not in dist_ths:
            raise UsageError(f"dist_th_tp is {dist_th_tp}. Give one of dist_ths, {dist_ths}.")
        self.class_range = class_range
        self.class_names: Collection[str] = _Keys(class_range)
        self.dist_fcn = dist_fcn
        self.dist_ths, self.dist_th_tp = dist_ths, dist_th_tp
        self.min_recall, self.min_precision = min_recall, min_precision
        self.max_boxes_per_sample = max_boxes_per_sample
        self.mean_ap_weight = mean_ap_weight


class DetectionBox(Watched):
    _task_fields = ("detection_name", "detection_score", "attribute_name")

    def __init__(
        self,
        sample_token: str = "",
        translation: Sequence[float] = (0, 0, 0),
        size: Sequence[float] = (0, 0, 0),
        rotation: Sequence[float] = (0, 0, 0, 0),
        velocity: Sequence[float] = (0, 0),
        ego_translation: Sequence[float] = (0, 0, 0),
        num_pts: int = -1,
        detection_name: str = "car",
        detection_score: float = -1.0,
        attribute_name: str = "",
    ) -> None:
        super().__init__(
            sample_token, translation, size, rotation, velocity, ego_translation, num_pts
        )
        if detection_name not in DETECTION_NAMES:
            raise UsageError(
                f"There is no class {detection_name!r}. Give one of {DETECTION_NAMES}."
            )
        if attribute_name != "" and attribute_name not in ATTRIBUTE_NAMES:
            raise UsageError(
                f"There is no attribute {attribute_name!r}. Give '' or one of {ATTRIBUTE_NAMES}."
            )
        if math.isnan(detection_score):
            raise UsageError("detection_score is NaN. Give a number from 0 to 1.")
        self.detection_name = detection_name
        self.detection_score = detection_score
        self.attribute_name = attribute_name

    @classmethod
    def deserialize(cls, content: Mapping[str, Any]) -> Any:
        return cls._from_content(
            content,
            detection_name=shared(content["detection_name"]),
            detection_score=float(content.get("detection_score", -1)),
            attribute_name=shared(content["attribute_name"]),
        )


class DetectionMetricData(RecallCurves):
    """One class at one threshold, sampled at `nelem` recalls."""

    nelem = 101

    def __init__(
        self,
        recall: F64,
        precision: F64,
        confidence: F64,
        trans_err: F64,
        vel_err: F64,
        scale_err: F64,
        orient_err: F64,
        attr_err: F64,
    ) -> None:
        self.recall, self.precision, self.confidence = recall, precision, confidence
        self.trans_err, self.vel_err, self.scale_err = trans_err, vel_err, scale_err
        self.orient_err, self.attr_err = orient_err, attr_err
        for name in _CURVES:
            if (count := len(getattr(self, name))) != self.nelem:
                raise UsageError(f"{name} has {count} values. Give {self.nelem}.")
        if not np.less_equal(recall[:-1], recall[1:]).all():
            raise UsageError("recall falls. Give the points in order of rising recall.")
        if not np.greater_equal(confidence[:-1], confidence[1:]).all():
            raise UsageError("confidence rises with recall. Give scores from 0 to 1.")

    def serialize(self) -> dict[str, list[float]]:
        return {name: getattr(self, name).tolist() for name in _CURVES}

    @classmethod
    def deserialize(cls: type[_Data], content: Mapping[str, Any]) -> _Data:
        return cls(**{name: np.array(content[name]) for name in _CURVES})

    @classmethod
    def no_predictions(cls: type[_Data]) -> _Data:
        errors = {name: np.ones(cls.nelem) for name in _ERROR_CURVES}
        precision, confidence = np.zeros((2, cls.nelem))
        return cls(np.linspace(0, 1, cls.nelem), precision, confidence, **errors)

    @classmethod
    def random_md(cls: type[_Data]) -> _Data:
        recall = np.linspace(0, 1, cls.nelem)
        precision, *errors = np.random.random((6, cls.nelem))  # noqa: NPY002 - callers seed it.
        return cls(recall, precision, recall[::-1].copy(), *errors)


class DetectionMetricDataList:
    """Curves by class and threshold."""

    def __init__(self) -> None:
        self.md: dict[tuple[str, float], DetectionMetricData] = {}

    def __getitem__(self, key: tuple[str, float]) -> DetectionMetricData:
        return self.md[key]

    def __eq__(self, other: object) -> bool:
        return bool(self.md == getattr(other, "md", None))

    def get_class_data(self, detection_name: str) -> list[tuple[DetectionMetricData, float]]:
        return [(self.md[key], key[1]) for key in self.md if key[0] == detection_name]

    def get_dist_data(self, dist_th: float) -> list[tuple[DetectionMetricData, str]]:
        return [(self.md[key], key[0]) for key in self.md if key[1] == dist_th]

    def set(self, detection_name: str, match_distance: float, data: DetectionMetricData) -> None:
        self.md[detection_name, match_distance] = data

    def serialize(self) -> dict[str, Any]:
        return {f"{name}:{limit!s}": data.serialize() for (name, limit), data in self.md.items()}

    @classmethod
    def deserialize(cls: type[_List], content: Mapping[str, Any]) -> _List:
        made = cls()
        for key in content:
            name, _, limit = key.rpartition(":")
            made.set(name, float(limit), DetectionMetricData.deserialize(content[key]))
        return made


class DetectionMetrics:
    """AP and errors by class, and their means. What was never added counts as 0."""

    def __init__(self, cfg: DetectionConfig) -> None:
        self.cfg = cfg
        zeros: Any = functools.partial(defaultdict, float)  # A lambda would not pickle.
        self._label_aps: dict[str, dict[float, float]] = defaultdict(zeros)
        self._label_tp_errors: dict[str, dict[str, float]] = defaultdict(zeros)
        self.eval_time: float | None = None

    def __eq__(self, other: object) -> bool:
        names = ("_label_aps", "_label_tp_errors", "eval_time", "cfg")
        return all(getattr(self, name) == getattr(other, name, None) for name in names)

    def add_label_ap(self, detection_name: str, dist_th: float, ap: float) -> None:
        self._label_aps[detection_name][dist_th] = ap

    def get_label_ap(self, detection_name: str, dist_th: float) -> float:
        return self._label_aps[detection_name][dist_th]

    def add_label_tp(self, detection_name: str, metric_name: str, tp: float) -> None:
        self._label_tp_errors[detection_name][metric_name] = tp

    def get_label_tp(self, detection_name: str, metric_name: str) -> float:
        return self._label_tp_errors[detection_name][metric_name]

    def add_runtime(self, eval_time: float) -> None:
        self.eval_time = eval_time

    @property
    def mean_dist_aps(self) -> dict[str, Any]:
        return {name: np.mean([*aps.values()]) for name, aps in self._label_aps.items()}

    @property
    def mean_ap(self) -> float:
        return float(np.mean([*self.mean_dist_aps.values()]))

    @property
    def tp_errors(self) -> dict[str, float]:
        classes = self.cfg.class_names
        return {
            error: float(np.nanmean([self.get_label_tp(name, error) for name in classes]))
            for error in TP_METRICS
        }

    @property
    def tp_scores(self) -> dict[str, float]:
        return {name: float(error_scores(error)) for name, error in self.tp_errors.items()}

    @property
    def nd_score(self) -> float:
        weight, scores = self.cfg.mean_ap_weight, self.tp_scores
        return float(weight * self.mean_ap + sum(scores.values())) / (weight + len(scores))

    def serialize(self) -> dict[str, Any]:
        return {
            "label_aps": self._label_aps,
            **{name: getattr(self, name) for name in ("mean_dist_aps", "mean_ap")},
            "label_tp_errors": self._label_tp_errors,
            **{n: getattr(self, n) for n in ("tp_errors", "tp_scores", "nd_score", "eval_time")},
            "cfg": self.cfg.serialize(),
        }

    @classmethod
    def deserialize(cls: type[_Scores], content: Mapping[str, Any]) -> _Scores:
        made = cls(DetectionConfig.deserialize(content["cfg"]))
        made.add_runtime(content["eval_time"])
        for name, aps in content["label_aps"].items():
            made._label_aps[name].update({float(limit): float(aps[limit]) for limit in aps})
        for name, errors in content["label_tp_errors"].items():
            made._label_tp_errors[name].update({key: float(errors[key]) for key in errors})
        return made
