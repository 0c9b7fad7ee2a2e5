"""Finds a call that a user's op takes, from what its shape function and its kernel refuse.

Both check one thing after another. So a change that brings a new error has passed a check, and the
search goes on from there.
"""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence

from tfops.schema.signature import Signature
from tfops.verify.own_cases import FILLS, Plan, choices
from tfops.verify.running import RefusedError

_RANKS = (2, 1, 0, 3, 4, 5)  # in the order in which they are tried
_SIZE, _OTHER_SIZES, _LARGEST_SIZE = 3, (2, 4, 1), 64
_MOST_TRIES = 4000
_OPERANDS = re.compile(r"\.? Here .*", re.DOTALL)
_FIGURES = re.compile(r"\[[^]]*\]|-?[\d.]+")


def plan(
    signature: Signature,
    takes_rank: Callable[[Plan, int], bool],
    refusal: Callable[[Plan], str | None],
) -> Plan:
    """Raises RefusedError if it finds none.

    Args:
        signature: The op's.
        takes_rank: Whether the shape function allows the rank that a plan gives one argument.
        refusal: The error of a plan, or None if it runs.
    """
    count = len(signature.inputs)

    def square(ranks: Sequence[int]) -> Plan:
        return Plan(tuple((_SIZE,) * rank for rank in ranks), (None,) * count, {})

    ranks = [
        [rank for rank in _RANKS if takes_rank(square([rank] * count), index)] or list(_RANKS)
        for index in range(count)
    ]
    start = square([allowed[0] for allowed in ranks])
    if (last := refusal(start)) is None:
        return start
    pending, tried, seen = deque([(start, last)]), {repr(start)}, set(_kinds(last))
    while pending and len(tried) < _MOST_TRIES:
        for changed in _changes(signature, *pending.popleft(), ranks):
            if repr(changed) in tried:
                continue
            tried.add(repr(changed))
            if (error := refusal(changed)) is None:
                return changed
            exact, kind = _kinds(error)
            if kind not in seen:
                pending.appendleft((changed, last := error))
            elif exact not in seen:
                pending.append((changed, error))
            seen |= {exact, kind}
    raise RefusedError(f"no case yet: {last}")


def _kinds(error: str) -> tuple[str, str]:
    """Returns its cause, with and without the figures."""
    cause = _OPERANDS.sub("", error)
    return cause, _FIGURES.sub("", cause)


def _changes(
    signature: Signature, old: Plan, error: str, ranks: Sequence[Sequence[int]]
) -> Iterator[Plan]:
    """Yields the plans that differ in one thing. The sizes that the error names come first."""
    places = range(len(old.shapes))

    def shaped(new: Mapping[int, tuple[int, ...]]) -> Plan:
        return old._replace(shapes=tuple(new.get(*each) for each in enumerate(old.shapes)))

    for rank in _RANKS:
        for chosen in [places, *([index] for index in places)]:
            yield shaped({i: (_SIZE,) * rank for i in chosen if rank in ranks[i]})
    named = (int(n) for n in re.findall(r"\b\d+\b", _kinds(error)[0]))
    for size in dict.fromkeys([*(n for n in named if 0 < n <= _LARGEST_SIZE), *_OTHER_SIZES]):
        for index, shape in enumerate(old.shapes):
            for axis in reversed(range(len(shape))):
                yield shaped({index: (*shape[:axis], size, *shape[axis + 1 :])})
        yield shaped({i: (*shape[:-1], size) for i, shape in enumerate(old.shapes) if shape})
        yield shaped({i: (size,) * len(shape) for i, shape in enumerate(old.shapes)})
    for rank, size, index in itertools.product(_RANKS, _OTHER_SIZES, places):
        if rank and rank in ranks[index]:  # one check often asks for a rank and a last size
            yield shaped({index: (*(_SIZE,) * (rank - 1), size)})
    for name, attr in signature.passed_attrs.items():
        for value in choices(attr.definition):
            yield old._replace(attrs={**old.attrs, name: value})
    for fill in FILLS:
        for index in places:
            yield old._replace(fills=(*old.fills[:index], fill, *old.fills[index + 1 :]))
