"""Chooses the open sizes of a signature's inputs, so that the graph can run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfops.graphs import tensor_names
from tfops.shapes.conditions import Condition
from tfops.shapes.expr import Size, SymExpr, evaluate
from tfops.shapes.graph import GraphShapes

Choice = dict[str, list[int]]  # a shape for each input's tensor

_BATCH = 2
_SIZES = (16, 32, 64, 128, 224, 256, 12, 6, 3, 2, 1)  # tried in turn for all other open sizes
_RANKS = (2, 0, 1, 4, 3)  # tried in turn for an input that states none
_SHAPES_OF_ANY_RANK = ([3, 5], [7], [1, 4], [2, 3, 4], [5, 6])  # one for each varied choice
_MOST_ROOMY_VALUES = 2**19
_SLACK = 33  # by which a size may have to grow before the graph takes it


def _symbols(*sizes: Size | None) -> set[str]:
    return {symbol for size in sizes if isinstance(size, SymExpr) for symbol in size.symbols}


class Sizes:
    """What shape inference knows of a whole graph, indexed for each signature's questions."""

    def __init__(self, found: GraphShapes) -> None:
        self._found = found
        self._conditions: dict[str, list[Condition]] = defaultdict(list)
        self._sizes: dict[str, set[SymExpr]] = defaultdict(set)
        for condition in found.conditions:
            for symbol in _symbols(condition.left, condition.right):
                self._conditions[symbol].append(condition)
        for size in {s for x in found.values() for s in x.shape or () if isinstance(s, SymExpr)}:
            for symbol in size.symbols:
                self._sizes[symbol].add(size)

    def choices(
        self, inputs: Sequence[str], random: np.random.Generator
    ) -> tuple[list[Choice], list[Choice]]:
        """Returns the plain choices, of which one should run, and then varied ones.

        The varied ones are odd and even, and unequal to each other wherever the graph allows it.
        Inference does not see all that a graph needs, so any of them may fail.
        """
        axes = self._axes(inputs)
        fixed, groups = self._constraints(axes)

        def options(batches: Iterable[int]) -> list[dict[str, int]]:
            return [
                {symbol: size if axis else batch or size for symbol, axis in axes.items()} | fixed
                for batch in batches
                for size in _SIZES
            ]

        base, alike = (
            next(filter(self._works, each), each[0]) for each in map(options, ([_BATCH, 1], [0]))
        )
        plain = [self._shapes(inputs, base, [_BATCH] * rank) for rank in _RANKS]
        plain.append(self._shapes(inputs, alike, [_BATCH] * _RANKS[0]))
        # After several strides a small image is one pixel, and then a mean is also a sum.
        roomy = (
            values
            for values in options([_BATCH, 1])
            if sum(map(math.prod, self._shapes(inputs, values, []).values())) <= _MOST_ROOMY_VALUES
            if self._works(values, least=2)
        )
        # The first axis may be a height, and no batch.
        is_cheap = sum(map(math.prod, plain[-1].values())) <= _MOST_ROOMY_VALUES // 32
        starts = [base, large := next(roomy, base), base, large, alike if is_cheap else base]
        varied = [
            self._shapes(inputs, self._varied(starts[turn], groups, axes, turn, random), shape)
            for turn, shape in enumerate(_SHAPES_OF_ANY_RANK)
        ]
        # Inference does not see that a band or a top-k needs a longer axis.
        last = self._shapes(inputs, options([_BATCH])[_SIZES.index(256)], [_BATCH] * _RANKS[0])
        plain += [last] * (sum(map(math.prod, last.values())) <= _MOST_ROOMY_VALUES)
        return _distinct(plain), _distinct(varied)

    def reaching(self, start: Choice, size: int, is_deep: bool) -> Iterator[list[Choice]]:
        """Yields the choices in which other axes have this size, and then those for the batch.

        A size grows a little where the graph needs it, as to a multiple. If it `is_deep`, there is
        also a choice in which the size is reached behind the graph's strides.
        """
        axes, values = self._axes(start), self._values(start)
        groups = self._constraints(axes)[1]
        batches, others = ([g for g in groups if (axes[g[0]] > 0) == kind] for kind in (0, 1))
        together = [[symbol for group in others for symbol in group]] * (len(others) > 1)
        for selections in filter(None, (others + together, batches)):
            found = []
            for symbols in selections:
                for least in dict.fromkeys([size, self._deep(values, symbols, size) * is_deep]):
                    options = (values | dict.fromkeys(symbols, least + n) for n in range(_SLACK))
                    chosen = next(filter(self._works, options), None) if least else None
                    found += [start | self._open_shapes(start, chosen)] if chosen else []
            yield found

    def empty(self, start: Choice) -> Choice | None:
        """Returns the choice with no rows, if the first axes are open and the graph allows it."""
        axes = self._axes(start)
        batch = [s for group in self._constraints(axes)[1] if not axes[group[0]] for s in group]
        values = self._values(start) | dict.fromkeys(batch, 0)
        return (
            start | self._open_shapes(start, values) if batch and self._works(values, 0) else None
        )

    def elements(self, nodes: Iterable[str], choice: Choice, unknown: int = 1) -> int:
        """Estimates how many values these nodes yield, for inputs of these shapes."""
        values = self._values(choice)
        shapes = (self._found[n].shape or () for n in nodes if tensor_names.of(n) in self._found)
        return sum(math.prod(evaluate(n, values) or unknown for n in shape) for shape in shapes)

    def _axes(self, inputs: Iterable[str]) -> dict[str, int]:
        return {
            symbol: axis
            for name in inputs
            for axis, size in enumerate(self._found[name].shape or ())
            for symbol in sorted(_symbols(size))
        }

    def _values(self, choice: Choice) -> dict[str, int]:
        return {
            str(size): number
            for name, shape in choice.items()
            for size, number in zip(self._found[name].shape or (), shape, strict=False)
            if isinstance(size, SymExpr)
        }

    def _open_shapes(self, start: Choice, values: Mapping[str, int]) -> Choice:
        return self._shapes([n for n in start if self._found[n].shape is not None], values, [])

    def _deep(self, values: Mapping[str, int], symbols: Sequence[str], size: int) -> int:
        """Returns the first of some multiples at which all that follows has this size, or 0."""
        inner = {each for symbol in symbols for each in self._sizes[symbol]}
        for multiple in (size << power for power in range(6)):
            grown = {**values, **dict.fromkeys(symbols, multiple)}
            if all((evaluate(each, grown) or size) >= size for each in inner):
                return multiple
        return 0

    def _constraints(self, axes: Mapping[str, int]) -> tuple[dict[str, int], list[list[str]]]:
        """The symbols that must have one value, and the groups of others that must be alike."""
        fixed, group_of = {}, {symbol: [symbol] for symbol in axes}
        for condition in (c for symbol in axes for c in self._conditions[symbol]):
            left, right = (
                next((s for s in _symbols(side) if s in axes and side == SymExpr(s)), None)
                for side in (condition.left, condition.right)
            )
            if not left or condition.relation not in ("equals", "broadcasts_with"):
                continue
            if isinstance(condition.right, int):
                fixed[left] = condition.right
            elif right and group_of[left] is not group_of[right]:
                joined = group_of[left] + group_of[right]
                group_of.update(dict.fromkeys(joined, joined))
        groups = list({id(group): group for group in group_of.values()}.values())
        fixed = {
            s: fixed[known] for group in groups for known in group if known in fixed for s in group
        }
        return fixed, [group for group in groups if group[0] not in fixed]

    def _varied(
        self,
        base: Mapping[str, int],
        groups: Sequence[list[str]],
        axes: Mapping[str, int],
        turn: int,
        random: np.random.Generator,
    ) -> dict[str, int]:
        values = dict(base)
        for index, group in enumerate(groups):
            size = base[group[0]]
            if not axes[group[0]] and size <= _BATCH:
                options = [(3, 4, 1, 5, 2)[(turn + index) % 5]]
            else:  # all odd in the first turn, all even in the second, and then mixed
                parity = (turn + 1 + index * (turn > 1)) % 2
                near = [size + int(step) for step in random.permutation(np.arange(-3, 10))]
                options = [*sorted(near, key=lambda n: n % 2 != parity), size + 16, size * 2]
                options.sort(key=lambda n: n in values.values())
            changed = (values | dict.fromkeys(group, option) for option in options if option > 0)
            values = next(filter(self._works, changed), values)
        return values

    def _works(self, values: Mapping[str, int], least: int = 1) -> bool:
        """Whether no condition fails, and no size that depends on these falls below `least`."""
        conditions = (condition for symbol in values for condition in self._conditions[symbol])
        counts = (evaluate(size, values) for symbol in values for size in self._sizes[symbol])
        is_met = all(condition.holds(values) is not False for condition in conditions)
        return is_met and all(count is None or count >= least for count in counts)

    def _shapes(self, inputs: Sequence[str], values: Mapping[str, int], other: list[int]) -> Choice:
        known = {name: self._found[name].shape for name in inputs}
        return {
            name: other if shape is None else [evaluate(size, values) or 0 for size in shape]
            for name, shape in known.items()
        }


def _distinct(choices: list[Choice]) -> list[Choice]:
    return list({str(choice): choice for choice in choices}.values())
