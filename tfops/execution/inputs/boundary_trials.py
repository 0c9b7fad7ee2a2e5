"""The trials that go to either side of the graphs' boundaries."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from tfops.execution.analysis import Analysis
from tfops.execution.inputs import families
from tfops.execution.inputs.boundaries import Boundary, Kind
from tfops.execution.inputs.generator import InputGenerator, Trial
from tfops.execution.inputs.sizes import Choice, Sizes
from tfops.ir import NodeIr

_MOST_VALUES = 4 * 10**8  # that the nodes of one trial may yield
_MOST_IN_ALL = 2 * 10**9
_MOST_TRIALS = 64  # of sizes
_MOST_RUNS = 5000
_LONGEST_UNSEEN = 5000  # the most of a size, where the work inside functions cannot be estimated
_TRIED_ANYWAY = 8  # a size below this is passed in the ordinary trials


class BoundaryTrials:
    def __init__(
        self,
        boundaries: Sequence[Boundary],
        generator: InputGenerator,
        sizes: Sizes | None,
        analysis: Analysis,
        nodes: Sequence[NodeIr],
        tries_empty: bool,
    ) -> None:
        """`sizes` is None if nothing is drawn. The first model is made of these `nodes`."""
        self._boundaries, self._generator, self._sizes = boundaries, generator, sizes
        self._names = [node.name for node in nodes]
        self._has_bodies = bool(analysis.graph.functions)
        self._tries_empty = tries_empty
        self._room = _MOST_IN_ALL
        self.not_tried: list[str] = []

    def __iter__(self) -> Iterator[Trial]:
        """It starts from the sizes on which the first model has run."""
        generator, start = self._generator, self._generator.safe_sizes
        for boundary in self._of(Kind.SPECIAL) if self._sizes else ():
            yield generator.trial(families.with_special(boundary.number), start, is_special=True)
        if self._sizes and self._tries_empty and (empty := self._sizes.empty(start)):
            yield generator.trial(families.UNIT, empty)
        yield from generator.beyond_tables()
        tried: list[Choice] = [start]
        for boundary in self._of(Kind.SIZE):
            for choice in self._choices(boundary, start, tried):
                yield generator.trial(families.SIGNED if len(tried) % 2 else families.UNIT, choice)
        for boundary in self._of(Kind.RUNS):
            runs = int(boundary.number) + 2
            if runs <= _MOST_RUNS and self._affords(start, runs):
                yield generator.trial(families.UNIT, start)._replace(runs=runs)
            elif boundary.is_limit:
                self.not_tried.append(f"{boundary.number:,} runs in a row, for {boundary.node}")

    def _of(self, kind: Kind) -> list[Boundary]:
        return sorted(
            (each for each in self._boundaries if each.kind is kind),
            key=lambda each: (each.is_shared, not each.is_limit, each.number),
        )

    def _choices(self, boundary: Boundary, start: Choice, tried: list[Choice]) -> Iterator[Choice]:
        """Two beyond it comes first, where even the last position is past it."""
        if not self._sizes or (boundary.is_shared and boundary.number < _TRIED_ANYWAY):
            return
        for step in (2, 0) if boundary.is_shared else (2, 0, 1, -1):
            kinds = self._sizes.reaching(start, int(boundary.number) + step, is_deep=step == 2)
            for index, choices in enumerate(kinds):
                for choice in choices:
                    if choice not in tried and len(tried) <= _MOST_TRIALS and self._affords(choice):
                        tried.append(choice)
                        yield choice
                is_left_out = choices and not any(choice in tried for choice in choices)
                if is_left_out and boundary.is_limit and (step, index) == (2, 0):
                    self.not_tried.append(f"a size beyond {boundary.number:,}, for {boundary.node}")

    def _affords(self, choice: Choice, runs: int = 1) -> bool:
        """Takes the trial's work from what is left, if there is enough."""
        values = sum(map(math.prod, choice.values()))
        if self._sizes and runs == 1:
            start = self._generator.safe_sizes
            pairs = (pair for key in choice for pair in zip(choice[key], start[key], strict=True))
            longest = max((new for new, old in pairs if new != old), default=1)
            if self._has_bodies and longest > _LONGEST_UNSEEN:
                return False
            values += self._sizes.elements(self._names, choice, unknown=math.isqrt(longest) * 4)
        elif self._sizes:
            values += self._sizes.elements(self._names, choice)
        if is_affordable := values * runs <= min(_MOST_VALUES, self._room):
            self._room -= values * runs
        return is_affordable
