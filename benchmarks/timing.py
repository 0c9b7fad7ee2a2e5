"""Interleaved timing, and the table that every benchmark prints."""

from __future__ import annotations

import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    what: str
    value: float
    unit: str
    limit: float
    higher_is_better: bool
    detail: str

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.higher_is_better else self.value <= self.limit


def seconds(work: Callable[[], object]) -> float:
    """Garbage from earlier work is collected first; the collector stays on, as it is for users."""
    gc.collect()
    start = time.perf_counter()
    kept = work()  # freed after the clock stops
    elapsed = time.perf_counter() - start
    del kept
    return elapsed


def compare(
    first: Callable[[], object], second: Callable[[], object], rounds: int
) -> tuple[float, float, float]:
    """Times the two in turn. Returns the median of first / second, and the median of each."""
    first(), second()
    pairs = []
    for index in range(rounds):
        if index % 2:
            pairs.append((seconds(first), seconds(second)))
        else:
            later, earlier = seconds(second), seconds(first)
            pairs.append((earlier, later))
    firsts, others = zip(*pairs, strict=True)
    ratio = statistics.median(a / b for a, b in pairs)
    return ratio, statistics.median(firsts), statistics.median(others)


def at_most(
    what: str,
    work: Callable[[], object],
    other: Callable[[], object],
    limit: float,
    rounds: int = 5,
) -> Result:
    """The time of `work` over that of `other`."""
    ratio, first, second = compare(work, other, rounds)
    return Result(what, ratio, "x", limit, False, f"{first:.3f} against {second:.3f} s")


def growth(what: str, work: Callable[[T], object], large: T, tenth: T) -> Result:
    """The ten results are kept, so that the garbage collector has as much to walk on both sides."""
    title = f"{what}, once / ten times on a tenth"
    return at_most(title, lambda: work(large), lambda: [work(tenth) for _ in range(10)], 1.3, 3)


def in_new_process(*arguments: str) -> str:
    """Runs Python with these arguments, and returns what it printed."""
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def report(results: Iterable[Result]) -> bool:
    """Prints each result as it comes; returns whether all met their targets."""
    all_met = True
    for result in results:
        target = f"{'>=' if result.higher_is_better else '<='} {result.limit:g}"
        verdict = "ok" if result.met else "MISSED"
        figure = f"{result.value:.2f} {result.unit}"
        print(f"{result.what:<58}{figure:>8}  {target:<7} {verdict:<7}{result.detail}", flush=True)
        all_met &= result.met
    return all_met
