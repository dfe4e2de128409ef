# SPDX-License-Identifier: MIT
"""A figure that is made from a scenario's runs, and the bound that it should keep."""

from collections.abc import Callable
from dataclasses import dataclass

from .simulator import Runs


@dataclass(frozen=True)
class Target:
    """One with no bound is only shown."""

    name: str
    figure: Callable[[Runs], float]
    least: float | None = None
    most: float | None = None

    def evaluate(self, seeds: list[Runs]) -> "Verdict":
        """A target is met only if it is under every seed."""
        values = [self.figure(runs) for runs in seeds]
        if self.least is not None:
            met = all(value >= self.least for value in values)
            return Verdict(self.name, values, f"{self.least:.3g} or more", met)
        if self.most is not None:
            met = all(value <= self.most for value in values)
            return Verdict(self.name, values, f"{self.most:.3g} or less" if self.most else "0", met)
        return Verdict(self.name, values, None, None)


@dataclass(frozen=True)
class Verdict:
    name: str
    values: list[float]
    """One for each seed."""
    target: str | None
    met: bool | None
