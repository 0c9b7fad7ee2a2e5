"""What `optimize` made and found."""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from tfops.comparison.report import Comparison
from tfops.errors import DifferenceError
from tfops.ir import PipelineResult
from tfops.models.data import M
from tfops.schema.text import printable
from tfops.tools import tuning
from tfops.tools.tuning import Candidate


@dataclass(frozen=True)
class Optimization(Generic[M]):
    """The result of `tfops.optimize`. It prints as the command does.

    Attributes:
        model: The frozen and simplified model.
        tflite: Its content for TensorFlow Lite, if that was asked for, and otherwise empty.
        comparison: Of the original with the result.
        steps: What each pass did.
        ok: Whether the check passed. Only then was anything written.
        notes: What a user of the result should know.
        culprit: If it differs, the first pass after which it does.
        nodes: Their number before and after, with those in functions.
        bytes: The size before and after.
        seconds: The time of a run before and after; empty if that was not measured.
        kept: The copy of the original, if the result took its place.
        candidates: With `tune`, each form's `name`, `seconds`, `verdict` and what it `needs`.
    """

    model: M
    tflite: builtins.bytes = field(repr=False)
    comparison: Comparison
    steps: PipelineResult = field(repr=False)
    ok: bool
    notes: Sequence[str]
    culprit: str | None
    nodes: tuple[int, int]
    bytes: tuple[int, int]
    seconds: Sequence[float]
    kept: Path | None
    candidates: Sequence[Candidate] = ()

    def __str__(self) -> str:
        tuned = [*tuning.table(self.candidates), ""] if self.candidates else []
        lines = [str(self.steps), "", *tuned, f"{'':6}{'Before':>14}{'After':>14}"]
        for title, (old, new) in (("Nodes", self.nodes), ("Bytes", self.bytes)):
            lines.append(f"{title:6}{old:>14,}{new:>14,}")
        if self.seconds:
            lines.append("Time  " + "".join(f"{each * 1000:>11,.2f} ms" for each in self.seconds))
        lines += [f"{'Error':6}{0:>14}{self.comparison.error:>14.1e}", *map(printable, self.notes)]
        lines.append(self.comparison.summary() if self.ok else str(self.comparison))
        if self.culprit:
            lines.append(printable(f"They first differ after {self.culprit}."))
        return "\n".join(lines)


def accepted(result: Optimization[M]) -> Optimization[M]:
    """Raises an error if the check failed, and otherwise warns of what the command would print."""
    found = result.comparison
    if not result.ok:
        where = f", first after {result.culprit}" if result.culprit else ""
        problem = "is not proved" if found.ok else f"differs from the original{where}"
        notes = "".join(f"\n{note}" for note in result.notes)
        error = DifferenceError(f"optimize: the result {problem}.\n{found}{notes}")
        error.comparison = found
        raise error
    unproved = (f"{key} is unproved: {reason}" for key, reason in found.unproved.items())
    left = (f"Not tried, since it is too large: {what}" for what in found.not_tried)
    for note in (*result.notes, *unproved, *left, *found.notes):
        warnings.warn(note, stacklevel=3)
    if result.kept:
        warnings.warn(f"The original is kept as {result.kept}", stacklevel=3)
    return result
