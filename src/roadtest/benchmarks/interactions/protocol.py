"""The choices behind the statistics. No official tool fixes them, so every result carries them."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass

from roadtest.base.errors import InputError, whole_number

BANDS = 5


@dataclass(frozen=True)
class Choices:
    threshold_s: float = 2.0  # A pair interacts if its least TTC is above 0 and below this.
    horizon_s: float = 5.0  # The greatest TTC and PET that are kept.
    window_s: float = 8.0
    rate_hz: float = 10.0
    raw_classes: bool = False
    windows: int | None = None  # How many to sample from each dataset, or None for all.
    seed: int = 0

    def __post_init__(self) -> None:
        plain = vars(self)  # JSON does not take NumPy's numbers.
        most = {"threshold_s": 60, "horizon_s": 60, "window_s": 86_400, "rate_hz": 100}
        for name, limit in most.items():
            value = getattr(self, name)
            if not (isinstance(value, numbers.Real) and 0.1 <= float(value) <= limit):
                raise InputError(f"{name} is {value!r}. Give 0.1 to {limit:,}.")
            plain[name] = float(value)
        if self.threshold_s > self.horizon_s:
            raise InputError(
                f"The threshold, {self.threshold_s:g} s, is beyond the horizon, "
                f"{self.horizon_s:g} s. Raise the horizon too."
            )
        if self.windows is not None:
            plain["windows"] = whole_number("windows", self.windows, 1)
        plain.update(seed=whole_number("seed", self.seed, 0), raw_classes=bool(self.raw_classes))

    @property
    def name(self) -> str:
        return "box-ttc" if self == Choices() else "box-ttc-custom"

    @property
    def step_us(self) -> int:
        return round(1e6 / self.rate_hz)

    @property
    def window_frames(self) -> int:
        """Both ends count, so 8 s at 10 Hz is 81."""
        return math.floor(self.window_s * self.rate_hz + 1e-6) + 1

    @property
    def band_s(self) -> float:
        return self.horizon_s / BANDS
