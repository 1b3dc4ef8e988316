"""A measured value beside its baseline, and how to take and print one."""

import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Effort:
    """How long to measure."""

    quick: bool

    def rounds(self, full: int) -> int:
        return max(2, full // 8) if self.quick else full

    def size(self, full: int) -> int:
        """Of a file, a population or a wait."""
        return max(1, full // 5) if self.quick else full


@dataclass
class Figure:
    """`target` bounds the ratio of `value` to `baseline`; a figure without one is only reported."""

    name: str
    unit: str
    value: float
    baseline: float
    baseline_name: str
    target: float | None
    at_least: bool = False
    percentiles: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of_times(
        cls,
        name: str,
        times: Sequence[float],
        baseline_name: str,
        baseline: Sequence[float],
        target: float | None,
    ) -> "Figure":
        """Compares the medians of two lists of milliseconds."""
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        medians = statistics.median(times), statistics.median(baseline)
        tail = {"p90": cuts[89], "p99": cuts[98]}
        return cls(name, "ms", *medians, baseline_name, target, percentiles=tail)

    @property
    def ratio(self) -> float:
        return self.value / self.baseline

    @property
    def holds(self) -> bool:
        if self.target is None:
            return True
        return self.ratio >= self.target if self.at_least else self.ratio <= self.target

    def as_json(self) -> dict[str, object]:
        numbers = {"value": self.value, "baseline": self.baseline, "ratio": self.ratio}
        return {
            "name": self.name,
            **{key: round(number, 3) for key, number in (numbers | self.percentiles).items()},
            "target": self.target,
            "holds": self.holds,
            "unit": self.unit,
            "baseline_name": self.baseline_name,
        }

    def as_row(self) -> str:
        """A row of the table in docs/performance.md."""
        value = f"{self.value:,.1f} {self.unit}"
        if self.percentiles:
            value += " (p90 {p90:,.1f}, p99 {p99:,.1f})".format(**self.percentiles)
        target = ""
        if self.target is not None:
            bound = "at least" if self.at_least else "at most"
            target = f"{bound} {self.target:g}: {'holds' if self.holds else '**missed**'}"
        baseline = f"{self.baseline:,.1f} {self.unit}, {self.baseline_name}"
        return f"| {self.name} | {value} | {baseline} | {self.ratio:.2f} | {target} |"


TABLE_HEADING = "| Figure | Berth | Baseline | Ratio | Target |\n|---|---|---|---|---|"


def number(pattern: str, text: str) -> float:
    found = re.search(pattern, text)
    assert found, text
    return float(found[1])


def timed(action: Callable[[], object]) -> float:
    """Milliseconds."""
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def cpu_seconds(pid: int) -> float:
    """Of all its threads, by the clock that clock_getcpuclockid() gives."""
    return time.clock_gettime(~pid << 3 | 2)


def alternate(rounds: int, *trials: Callable[[], float]) -> list[list[float]]:
    """Takes the trials in turn, so that a change in the machine's load falls on all alike.

    A first round is thrown away.
    """
    results = [[trial() for trial in trials] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*results[1:], strict=True)]
