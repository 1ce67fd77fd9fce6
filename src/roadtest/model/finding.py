"""What a check has to say about a submission or a dataset."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from roadtest.base.errors import InputError

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """Something wrong or odd in an input, and its fix. It never changes a score."""

    check: str  # A stable name, such as "size-swapped".
    severity: Severity
    message: str
    fix: str
    file: str | None = None
    record: str | None = None  # The first record that shows it.
    field: str | None = None
    metrics_if_fixed: dict[str, float] | None = None

    def __str__(self) -> str:
        place = ".".join(filter(None, [self.record, self.field])) if self.record else None
        return ": ".join(filter(None, [self.file, place, f"{self.message} {self.fix}"]))


def log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        logging.getLogger("roadtest").warning("%s: %s", finding.severity, finding)


def raise_errors(findings: Iterable[Finding]) -> None:
    """Raise one error that lists every finding of severity "error", if there is any."""
    errors = [str(finding) for finding in findings if finding.severity == "error"]
    if len(errors) == 1:
        raise InputError(errors[0])
    if errors:
        raise InputError("\n- ".join([f"{len(errors)} problems:", *errors]))
