"""What a comparison found."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfops.comparison.excuses import EXCUSES
from tfops.execution.usage import about_fallbacks
from tfops.schema.text import printable


@dataclass(frozen=True)
class Element:
    """The element of an output that is furthest off, with its value in each model."""

    index: tuple[int, ...]
    first: str
    second: str


@dataclass(frozen=True)
class Difference:
    """How far apart the two models are in one output.

    Attributes:
        error: For floats, the largest distance of an element over the sum of its magnitude and the
            output's typical one, less what rounding explains. For other values, the share that
            differ. It is infinite for another shape or dtype, a NaN, or a failure.
        ok: Whether no difference was found.
        detail: The dtype and the shape, or how they differ.
        tolerance: The error that was allowed.
        worst: The element that is furthest off, if values differ.
        inputs: The family and the sizes of the inputs that showed a difference.
        excuses: The names of the reasons for which elements that were off did not count.
    """

    error: float
    ok: bool
    detail: str
    tolerance: float = 0.0
    worst: Element | None = None
    inputs: str | None = None
    excuses: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.detail}, error {self.error:.1e}"


@dataclass(frozen=True)
class Comparison:
    """The result of `tfops.compare`. It is true if no difference was found.

    Attributes:
        outputs: A Difference for each output. Those of other signatures than the default one have
            the keys `signature/key`. State is listed where it differs.
        tolerance: The largest of the outputs' tolerances.
        first_node: The first node whose results differ, among those of one name in both models.
        first_op: That node's op.
        random_node: A node whose random numbers could not be made the same in both models.
        feeds: The inputs on which the models differ, or None. Passing them as `feeds` repeats it.
        signature: The signature to which `feeds` belong.
        unproved: For each output in which no trial could have shown a difference, the reason.
        trials: On how many sets of inputs a signature was run, at the most.
        notes: What else limits the result, such as a branch that was never taken.
        sample: The name of a signature, and the inputs of its first trial.
        places: Where each model ran, such as "on the CPU" and "on GPU:0".
        fell_back: The second model's nodes that ran on the CPU, although it was to run on a GPU.
        boundary_trials: On how many further sets of inputs, at the graphs' boundaries, it was run.
        not_tried: The boundaries that were too large to try.
    """

    outputs: Mapping[str, Difference]
    tolerance: float
    first_node: str | None = None
    first_op: str | None = None
    random_node: str | None = None
    feeds: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    signature: str | None = None
    unproved: Mapping[str, str] = field(default_factory=dict)
    trials: int = 1
    notes: tuple[str, ...] = ()
    sample: tuple[str, Mapping[str, Any]] | None = field(default=None, repr=False, compare=False)
    places: tuple[str, str] = ("on the CPU", "on the CPU")
    fell_back: tuple[str, ...] = ()
    boundary_trials: int = 0
    not_tried: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no difference was found. An unproved output does not count against it."""
        return all(difference.ok for difference in self.outputs.values())

    @property
    def error(self) -> float:
        """The largest of the outputs' errors."""
        return max((difference.error for difference in self.outputs.values()), default=0.0)

    @property
    def excuses(self) -> dict[str, str]:
        """The reasons, by their names, for which elements that were off did not count."""
        used = {name for each in self.outputs.values() for name in each.excuses}
        return {name: excuse.reason for name, excuse in EXCUSES.items() if name in used}

    def passes(self, strict: bool = False) -> bool:
        """Tells whether no difference was found; and if `strict`, whether each output is proved."""
        return self.ok and not (strict and self.unproved)

    def to_json(self, **more: object) -> str:
        """Returns the report, with any further fields and no feeds. An infinite error is null."""
        bare = dataclasses.replace(self, feeds=None, sample=None)
        report = {"ok": self.ok, **dataclasses.asdict(bare), **more}
        del report["feeds"], report["sample"]
        for output in report["outputs"].values():
            output["error"] = output["error"] if math.isfinite(output["error"]) else None
        return json.dumps(report, indent=2)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([*map(printable, self._outputs()), self.summary()])

    def summary(self) -> str:
        """Returns the verdict and what limits it, without the line for each output."""
        return "\n".join(map(printable, self._verdict()))

    def _outputs(self) -> Iterator[str]:
        for key, found in self.outputs.items():
            verdict = "UNPROVED" if key in self.unproved else "agrees"
            yield f"{key}: {found}, {verdict if found.ok else 'DIFFERS'}"
            if worst := found.worst:
                yield f"  at {list(worst.index)}: {worst.first} against {worst.second}"
            if found.inputs:
                yield f"  inputs: {found.inputs}"

    def _verdict(self) -> Iterator[str]:
        first, second = self.places
        both = first if first == second else ""
        yield f"Both ran {both}." if both else f"The first ran {first}; the second ran {second}."
        yield from about_fallbacks(self.fell_back)
        yield from (f"{key} is unproved: {reason}." for key, reason in self.unproved.items())
        limits = [each.tolerance for each in self.outputs.values() if not each.ok]
        limit = max(limits, default=0) or self.tolerance
        yield f"They {'agree within' if self.ok else 'differ beyond'} the tolerance of {limit:g}."
        if self.ok:
            trials = f"{self.trials} trial{'s' * (self.trials != 1)}"
            rest = ", but not every output is proved" * bool(self.unproved)
            yield f"No difference was found in {trials}{rest}."
            if self.boundary_trials:
                yield f"Nor was any in {self.boundary_trials} more, at the graphs' boundaries."
            yield from (f"Not tried, since it is too large: {what}." for what in self.not_tried)
        if self.first_node is not None:
            yield f"They first diverge at {self.first_node} ({self.first_op})."
        if self.random_node is not None:
            yield f"{self.random_node} draws random numbers, so runs may differ anyway."
        yield from (f"Excused as {name}: {reason}." for name, reason in self.excuses.items())
        yield from self.notes
