"""The result of scoring one plan in each scene."""

from __future__ import annotations

import csv
import dataclasses
import io
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from roadtest.benchmarks.driving.columns import Columns
from roadtest.benchmarks.driving.evaluation import STAGES, Evaluation
from roadtest.benchmarks.driving.explanation import Explanation, explain
from roadtest.benchmarks.driving.job import Job
from roadtest.benchmarks.driving.protocol import cache_version
from roadtest.benchmarks.driving.scope import Scope
from roadtest.formats.navsim.submission import Submission
from roadtest.metrics.driving.rules import EC, Rules
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class DrivingRun:
    task: ClassVar[str] = "driving"

    job: Job
    plans: Submission
    split: str | None
    scope: Scope
    evaluation: Evaluation
    findings: list[Finding]
    workers: int | None

    def __repr__(self) -> str:
        return f"<DrivingRun: {self.score_name} {self.score:.4f}>"

    @property
    def protocol(self) -> Rules:
        return self.job.rules

    @property
    def score(self) -> float:
        return self.metrics["score"]

    @property
    def score_name(self) -> str:
        return "PDMS" if cache_version(self.protocol) == 1 else "EPDMS"

    @property
    def metrics(self) -> dict[str, float]:
        """The mean of each column. With two stages, terms end in `_stage_one` or `_stage_two`."""
        return self.evaluation.metrics

    @property
    def tokens(self) -> list[str]:
        return self.evaluation.tokens

    @property
    def scores(self) -> Columns:
        """An array for each column, in the order of `tokens`."""
        return self.evaluation.scores

    @cached_property
    def coverage(self) -> dict[str, Any]:
        scope, comfort = self.scope, self.scores.get(EC)
        second = sum(2 * len(group.pairs) for group in scope.groups)
        return {
            "split": self.split,
            "complete": len(scope.tokens) == scope.wanted,
            "stages": 2 if scope.groups else 1,
            "traffic": self.job.traffic,
            "scenes": len(scope.tokens),
            "scenes_wanted": scope.wanted,
            "first_stage_scenes": len(scope.tokens) - second,
            "second_stage_scenes": second,
            "scenes_without_plan": len(scope.without_plan),
            "scenes_without_cache": len(scope.without_cache),
            "plans_unused": scope.unused_plans,
            "scenes_with_two_frame_comfort": 0 if comfort is None else int((comfort >= 0).sum()),
        }

    def config(self) -> dict[str, Any]:
        return dataclasses.asdict(self.protocol)

    def explain(self, token: str) -> Explanation:
        """Drive one scene again, and say what fails, when, and against what."""
        return explain(self.job, token, self.plans[token])

    def items(self) -> pl.DataFrame:
        """A row for each scene. What is absent or never fails is null."""
        import polars as pl

        logs = [self.job.scenes.log_of(token) for token in self.tokens]
        columns = [pl.Series("token", self.tokens), pl.Series("log", logs)]
        for name, values in self.scores.items():
            if values.dtype == object:
                columns.append(pl.Series(name, [text or None for text in values], pl.String))
            else:
                column = pl.Series(name, values, nan_to_null=True)
                columns.append(column.scatter(np.flatnonzero(values < 0), None))
        return pl.DataFrame(columns)

    def official_files(self) -> dict[str, str]:
        return {"scores.csv": self.official_table()}

    def official_table(self) -> str:
        """NAVSIM's CSV."""
        terms, scores, metrics = self.protocol.terms, self.scores, self.metrics
        if self.scope.groups:
            names = [term + stage for stage in STAGES for term in terms]
            columns = [
                np.where(scores["stage"] == stage, scores[term], np.nan)
                for stage in (1, 2)
                for term in terms
            ]
            means = {
                f"extended_pdm_score{stage or '_combined'}": [
                    *(metrics[name] if name.endswith(stage) else math.nan for name in names),
                    metrics["score" + stage],
                ]
                for stage in (*STAGES, "")
            }
        else:
            names, columns = list(terms), [scores[term] for term in terms]
            label = "average" if cache_version(self.protocol) == 1 else "average_all_frames"
            means = {label: [metrics[name] for name in (*terms, "score")]}
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["", "token", "valid", *names, "score"])
        rows = zip(self.tokens, np.column_stack([*columns, scores["score"]]).tolist())
        for at, (token, values) in enumerate([*rows, *means.items()]):
            inert = "'" * token.startswith(("=", "+", "-", "@")) + token  # No formula in a sheet.
            writer.writerow([at, inert, True, *("" if math.isnan(v) else v for v in values)])
        return text.getvalue()
