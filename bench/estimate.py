"""Figures with their uncertainty, for results that are a small difference of two noisy times."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Verdict = bool | Literal["unclear"]


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # two standard errors

    @staticmethod
    def mean_of(figures: Iterable[float]) -> "Estimate":
        """Not the median, which jumps when a machine has a fast and a slow state, as a shared core does."""
        values = list(figures)
        margin = 2 * statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.inf
        return Estimate(statistics.mean(values), margin)

    def __add__(self, term: float) -> "Estimate":
        return Estimate(self.value + term, self.margin)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.margin * abs(factor))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, math.hypot(self.margin, ratio * other.margin) / abs(other.value))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.margin:{spec}}"

    def at_most(self, target: float) -> Verdict:
        return "unclear" if abs(self.value - target) < self.margin else self.value <= target
