"""Figures with their uncertainty, for results that are a small difference of two noisy times."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Verdict = bool | Literal["inconclusive"]

# Student's t for 95%, from one degree of freedom up. It soon comes close to 2.
STUDENT = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.1)


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float  # of the 95% interval

    @staticmethod
    def mean_of(figures: Iterable[float]) -> "Estimate":
        """Not the median, which jumps when a machine has a fast and a slow state, as a shared core does."""
        values = list(figures)
        if len(values) == 1:
            return Estimate(values[0], math.inf)
        factor = STUDENT[min(len(values) - 1, len(STUDENT)) - 1]
        return Estimate(statistics.mean(values), factor * statistics.stdev(values) / math.sqrt(len(values)))

    def __add__(self, term: float) -> "Estimate":
        return Estimate(self.value + term, self.margin)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.margin * abs(factor))

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, math.hypot(self.margin, ratio * other.margin) / abs(other.value))

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, math.hypot(self.margin, other.margin))

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.margin:{spec}}"

    def at_most(self, target: float) -> Verdict:
        return "inconclusive" if abs(self.value - target) < self.margin else self.value <= target
