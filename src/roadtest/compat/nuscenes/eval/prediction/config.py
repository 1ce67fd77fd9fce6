"""Which metrics to compute."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from roadtest.base.errors import InputError, shortened
from roadtest.base.files import read_small_text
from roadtest.benchmarks.forecast.protocol import NUSCENES
from roadtest.compat.nuscenes.eval.prediction import metrics as kinds

_OFFICIAL = "predict_2020_icra.json"


class PredictionConfig:
    def __init__(
        self, metrics: Sequence[kinds.Metric], seconds: int = 6, frequency: int = 2
    ) -> None:
        self.metrics, self.seconds, self.frequency = metrics, seconds, frequency

    def serialize(self) -> dict[str, Any]:
        return {"metrics": [metric.serialize() for metric in self.metrics], "seconds": self.seconds}

    @classmethod
    def deserialize(cls, content: Mapping[str, Any], helper: Any) -> PredictionConfig:
        metrics = [kinds.deserialize_metric(metric, helper) for metric in content["metrics"]]
        return cls(metrics, content["seconds"])


def load_prediction_config(helper: Any, config_name: str = _OFFICIAL) -> PredictionConfig:
    """Any other name is a path."""
    if config_name != _OFFICIAL:
        text = read_small_text(Path(config_name))
        try:
            return PredictionConfig.deserialize(json.loads(text), helper)
        except (LookupError, RecursionError, TypeError, ValueError) as error:
            raise InputError(
                f"{config_name}: this is no configuration ({shortened(repr(error))}). Write what "
                "PredictionConfig.serialize gives."
            ) from None
    how = list(NUSCENES.counts), [kinds.RowMean()]
    errors = kinds.MinFDEK(*how), kinds.MinADEK(*how), kinds.MissRateTopK(*how, tolerance=2)
    return PredictionConfig([*errors, kinds.OffRoadRate(helper, how[1])])
