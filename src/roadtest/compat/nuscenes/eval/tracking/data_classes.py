"""The configuration, boxes, curves and scores of the tracking task."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64
from roadtest.base.errors import some_of
from roadtest.benchmarks.tracking.protocol import NUSCENES_RANGES_TRACKED
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common._bases import RecallCurves, Settings
from roadtest.compat.nuscenes.eval.common.data_classes import _TaskBox
from roadtest.compat.nuscenes.eval.tracking.constants import AMOT_METRICS, TRACKING_METRICS

# The classes that a `TrackingBox` may have. As in the devkit, the newest configuration sets them.
TRACKING_NAMES = sorted(NUSCENES_RANGES_TRACKED)
SUMMED_METRICS = ("mt", "ml", "tp", "fp", "fn", "ids", "frag")

_Data = TypeVar("_Data", bound="TrackingMetricData")
_Scores = TypeVar("_Scores", bound="TrackingMetrics")
_List = TypeVar("_List", bound="TrackingMetricDataList")


class TrackingConfig(Settings):
    _keys = (
        *("tracking_names", "pretty_tracking_names", "tracking_colors", "class_range", "dist_fcn"),
        *("dist_th_tp", "min_recall", "max_boxes_per_sample", "metric_worst", "num_thresholds"),
    )

    def __init__(
        self,
        tracking_names: list[str],
        pretty_tracking_names: dict[str, str],
        tracking_colors: dict[str, str],
        class_range: dict[str, float],
        dist_fcn: str,
        dist_th_tp: float,
        min_recall: float,
        max_boxes_per_sample: float,
        metric_worst: dict[str, float],
        num_thresholds: int,
    ) -> None:
        if unlike := sorted(set(class_range) ^ set(tracking_names)):
            raise UsageError(
                f"class_range and tracking_names differ in {some_of(unlike, 10)}. "
                "Give a range for each class."
            )
        self.tracking_names, self.class_range = tracking_names, class_range
        self.class_names = sorted(class_range)
        self.pretty_tracking_names, self.tracking_colors = pretty_tracking_names, tracking_colors
        self.dist_fcn, self.dist_th_tp = dist_fcn, dist_th_tp
        self.min_recall, self.num_thresholds = min_recall, num_thresholds
        self.max_boxes_per_sample = max_boxes_per_sample
        self.metric_worst = metric_worst
        TRACKING_NAMES[:] = tracking_names
        TrackingMetricData.set_nelem(num_thresholds)


class TrackingBox(_TaskBox):
    _task_fields = ("tracking_id", "tracking_name", "tracking_score")

    def __init__(
        self,
        sample_token: str = "",
        translation: Sequence[float] = (0, 0, 0),
        size: Sequence[float] = (0, 0, 0),
        rotation: Sequence[float] = (0, 0, 0, 0),
        velocity: Sequence[float] = (0, 0),
        ego_translation: Sequence[float] = (0, 0, 0),
        num_pts: int = -1,
        tracking_id: str = "",
        tracking_name: str = "",
        tracking_score: float = -1.0,
    ) -> None:
        super().__init__(
            sample_token, translation, size, rotation, velocity, ego_translation, num_pts
        )
        if tracking_name not in TRACKING_NAMES:
            raise UsageError(f"There is no class {tracking_name!r}. Give one of {TRACKING_NAMES}.")
        if math.isnan(tracking_score):
            raise UsageError("tracking_score is NaN. Give a number from 0 to 1.")
        self.tracking_id = tracking_id
        self.tracking_name = tracking_name
        self.tracking_score = tracking_score

    @classmethod
    def deserialize(cls, content: Mapping[str, Any]) -> Any:
        return cls._from_content(
            content,
            tracking_id=content["tracking_id"],
            tracking_name=content["tracking_name"],
            tracking_score=float(content.get("tracking_score", -1)),
        )


class TrackingMetricData(RecallCurves):
    """One class at `nelem` score thresholds, highest recall first. Each metric is an attribute."""

    nelem: ClassVar[int] = 40
    metrics: ClassVar[list[str]] = [name for name in TRACKING_METRICS if name not in AMOT_METRICS]
    recall_hypo: F64  # The recall that each threshold was chosen for.

    def __init__(self) -> None:
        for name in self._names():
            self.set_metric(name, np.full(self.nelem, np.nan))

    def __setattr__(self, name: str, values: Any) -> None:
        if len(values) != self.nelem:
            raise UsageError(f"{name} has {len(values)} values. Give {self.nelem}.")
        super().__setattr__(name, np.array(values))

    @classmethod
    def _names(cls) -> list[str]:
        return ["confidence", "recall_hypo", *cls.metrics]

    @classmethod
    def set_nelem(cls, nelem: int) -> None:
        cls.nelem = nelem

    def set_metric(self, metric_name: str, values: ArrayLike) -> None:
        setattr(self, metric_name, values)

    def get_metric(self, metric_name: str) -> F64:
        values: F64 = getattr(self, metric_name)
        return values

    def serialize(self) -> dict[str, list[float]]:
        return {name: self.get_metric(name).tolist() for name in self._names()}

    @classmethod
    def deserialize(cls: type[_Data], content: Mapping[str, Any]) -> _Data:
        made = cls()
        for name in cls._names():
            made.set_metric(name, content[name])
        return made

    @classmethod
    def no_predictions(cls: type[_Data]) -> _Data:
        return cls._filled(np.zeros(cls.nelem), np.zeros((len(cls.metrics), cls.nelem)))

    @classmethod
    def random_md(cls: type[_Data]) -> _Data:
        values = np.random.random((len(cls.metrics), cls.nelem))  # noqa: NPY002 - callers seed it.
        return cls._filled(np.linspace(1, 0, cls.nelem), values)

    @classmethod
    def _filled(cls: type[_Data], confidence: F64, values: F64) -> _Data:
        given = {"confidence": confidence, "recall": np.linspace(0, 1, cls.nelem)}
        return cls.deserialize({**vars(cls()), **dict(zip(cls.metrics, values)), **given})


class TrackingMetricDataList:
    """Curves by class."""

    def __init__(self) -> None:
        self.md: dict[str, TrackingMetricData] = {}

    def __getitem__(self, key: str) -> TrackingMetricData:
        return self.md[key]

    def __eq__(self, other: object) -> bool:
        return bool(self.md == getattr(other, "md", None))

    def set(self, tracking_name: str, data: TrackingMetricData) -> None:
        self.md[tracking_name] = data

    def serialize(self) -> dict[str, Any]:
        return {name: self.md[name].serialize() for name in self.md}

    @classmethod
    def deserialize(cls: type[_List], content: Mapping[str, Any], metric_data_cls: Any) -> _List:
        made = cls()
        made.md = {name: metric_data_cls.deserialize(content[name]) for name in content}
        return made


class TrackingMetrics:
    """Each metric by class, NaN until it is added."""

    def __init__(self, cfg: TrackingConfig) -> None:
        self.cfg, self.class_names = cfg, cfg.class_names
        self.metric_names = list(TRACKING_METRICS)
        self.label_metrics = {n: dict.fromkeys(cfg.class_names, np.nan) for n in TRACKING_METRICS}
        self.eval_time: float | None = None

    def __eq__(self, other: object) -> bool:
        names = ("label_metrics", "eval_time", "cfg")
        return all(getattr(self, name) == getattr(other, name, None) for name in names)

    def add_label_metric(self, metric_name: str, tracking_name: str, value: float) -> None:
        self.label_metrics[metric_name][tracking_name] = float(value)

    def add_runtime(self, eval_time: float) -> None:
        self.eval_time = eval_time

    def compute_metric(self, metric_name: str, class_name: str = "all") -> float:
        """For "all", the sum of a count or the mean of anything else, over the known values."""
        by_class = self.label_metrics[metric_name]
        if class_name != "all":
            return float(by_class[class_name])
        known = [value for value in by_class.values() if not math.isnan(value)]
        if metric_name in SUMMED_METRICS:
            return float(sum(known))
        return float(np.mean(known)) if known else np.nan

    def serialize(self) -> dict[str, Any]:
        return {
            "label_metrics": self.label_metrics,
            "eval_time": self.eval_time,
            "cfg": self.cfg.serialize(),
            **{name: self.compute_metric(name) for name in self.label_metrics},
        }

    @classmethod
    def deserialize(cls: type[_Scores], content: Mapping[str, Any]) -> _Scores:
        made = cls(TrackingConfig.deserialize(content["cfg"]))
        made.label_metrics, made.eval_time = content["label_metrics"], content["eval_time"]
        return made
