"""The kinds of requirement. Each takes the names of inputs or attrs, separated by spaces.

What is not known yet, such as a size of None or the value of a placeholder, meets them all.
"""

from __future__ import annotations

import itertools
import reprlib
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfops.errors import ArgumentValueError, DTypeError, Error, ShapeError

Shape: TypeAlias = tuple[int | None, ...]


class Facts(NamedTuple):
    """What can be seen of one call. An input has an entry for each of its tensors."""

    attrs: Mapping[str, Any]
    shapes: Mapping[str, Sequence[Shape | None]]
    values: Mapping[str, Sequence[Any]]
    dtypes: Mapping[str, Sequence[Any]]
    lists: Container[str]  # the inputs that are lists
    variable_shape: Callable[[str], Shape | None]  # behind the handle that an input is

    def label(self, name: str) -> str:
        return f"{'attr' if name in self.attrs else 'argument'} {name!r}"

    def known_shapes(self, names: Sequence[str]) -> Iterator[tuple[str, Shape]]:
        return ((name, shape) for name in names for shape in self.shapes[name] if shape is not None)

    def values_of(self, name: str) -> Sequence[Any]:
        return [self.attrs[name]] if name in self.attrs else self.values[name]


@dataclass(frozen=True)
class Requirement:
    faults: Callable[[Facts], Iterator[Error]]
    shapes: Sequence[str] = ()  # the inputs whose shapes it reads
    values: Sequence[str] = ()  # the inputs and attrs whose values it reads
    reads_variable: bool = False
    dtypes: Sequence[str] = ()  # the inputs whose dtypes it reads


Table: TypeAlias = dict[str, list[Requirement]]  # by op names, separated by spaces


def rank(names: str, *allowed: int) -> Requirement:
    choices = " or ".join(map(str, allowed))
    return _of_shapes(names, f"must have rank {choices}", lambda shape: len(shape) in allowed)


def rank_at_least(names: str, least: int) -> Requirement:
    return _of_shapes(names, f"must have rank {least} or more", lambda shape: len(shape) >= least)


def not_empty(names: str) -> Requirement:
    return _of_shapes(names, "must not be empty", lambda shape: 0 not in shape)


def one_element(names: str) -> Requirement:
    return _of_shapes(names, "must have one element", lambda shape: {*shape} <= {1, None})


def as_many(names: str, tensors: str) -> Requirement:
    """List attrs with an item for each tensor of a list input."""

    def faults(facts: Facts) -> Iterator[Error]:
        wanted = len(facts.shapes[tensors])
        for name in names.split():
            if (count := len(facts.attrs[name])) < wanted:
                message = f"must have an item for each of the {wanted} {tensors!r}; got {count}"
                yield ArgumentValueError(f"attr {name!r}: {message}")

    return Requirement(faults, shapes=[tensors], values=names.split())


def shaped(patterns: Mapping[str, str]) -> Requirement:
    """From names to their sizes, as in `{"x y": "batch 3"}`. A word is one size throughout."""
    sizes_of = {name: sizes.split() for names, sizes in patterns.items() for name in names.split()}

    def faults(facts: Facts) -> Iterator[Error]:
        seen: dict[str, tuple[int, str]] = {}
        for name, shape in facts.known_shapes([*sizes_of]):
            words = sizes_of[name]
            wanted = f"must have the shape [{', '.join(words)}]"
            if len(shape) != len(words):
                yield _shape_fault(name, wanted, shape)
            for word, size in zip(words, shape, strict=False):
                if size is None:
                    continue
                if word.isdigit() and size != int(word):
                    yield _shape_fault(name, wanted, shape)
                first, source = seen.setdefault(word, (size, name))
                if size != first:
                    because = f"where {word} is {first}, as in {source!r}"
                    yield _shape_fault(name, f"{wanted}, {because}", shape)

    return Requirement(faults, shapes=[*sizes_of])


def at_least(names: str, least: float) -> Requirement:
    """For a number, and for each one in a list or a tensor."""

    def faults(facts: Facts) -> Iterator[Error]:
        for name in names.split():
            for value in (np.asarray(v) for v in facts.values_of(name) if v is not None):
                if value.size and (lowest := value.min()) < least:
                    wanted = f"{'hold no number below' if value.ndim else 'be at least'} {least}"
                    yield ArgumentValueError(f"{facts.label(name)}: must {wanted}, got {lowest}")

    return Requirement(faults, values=names.split())


def length(names: str, *allowed: int) -> Requirement:
    """For list attrs."""

    def faults(facts: Facts) -> Iterator[Error]:
        for name in names.split():
            if (count := len(facts.attrs[name])) not in allowed:
                choices = " or ".join(map(str, allowed))
                yield ArgumentValueError(f"attr {name!r}: must have {choices} items, got {count}")

    return Requirement(faults, values=names.split())


def typed(name: str, like: str) -> Requirement:
    """Each tensor of an input must have the dtype that `like` names, or that is in that attr."""
    is_dtype = hasattr(np, like)

    def faults(facts: Facts) -> Iterator[Error]:
        wanted, why = (like, "") if is_dtype else (facts.attrs[like].name, f", as {like!r} is")
        for dtype in facts.dtypes[name]:
            if dtype.name != wanted:
                yield DTypeError(f"argument {name!r}: must be {wanted}{why}; got {dtype.name}")

    return Requirement(faults, values=[] if is_dtype else [like], dtypes=[name])


def must(name: str, wanted: str, holds: Callable[..., object], reading: str = "") -> Requirement:
    """`wanted` goes on from "must". `reading`, or else its parameters, say what `holds` gets.

    They are `x` for the value of the attr or input x, `rank_of_x`, `shape_of_x`, `sizes_of_x` for a
    shape that may have None in it, and `count_of_x` for the number of tensors in a list. Otherwise
    lists of tensors are read in step, a tensor at a time.
    """
    words = reading.split() or holds.__code__.co_varnames[: holds.__code__.co_argcount]
    reads = [word.rpartition("_of_")[::2] for word in words]
    error = (
        ShapeError if any(what not in ("", "count") for what, _ in reads) else ArgumentValueError
    )

    def faults(facts: Facts) -> Iterator[Error]:
        columns = [_read(facts, *read) for read in reads]
        in_step = [source in facts.lists and what != "count" for what, source in reads]
        for index in range(min(map(len, itertools.compress(columns, in_step)), default=1)):
            found = [column[index * step] for column, step in zip(columns, in_step, strict=True)]
            if all(value is not None for value in found) and not holds(*found):
                shown = (_shown(*read, value) for read, value in zip(reads, found, strict=True))
                yield error(f"{facts.label(name)}: must {wanted}. Here {', '.join(shown)}.")

    return Requirement(
        faults,
        shapes=[source for what, source in reads if what],
        values=[source for what, source in reads if not what],
    )


def _read(facts: Facts, what: str, source: str) -> Sequence[object]:
    """With None for what is not known."""
    if not what:
        return facts.values_of(source)
    shapes = facts.shapes[source]
    readings: dict[str, Sequence[object]] = {
        "count": [len(shapes)],
        "rank": [None if shape is None else len(shape) for shape in shapes],
        "shape": [None if shape is None or None in shape else shape for shape in shapes],
        "sizes": shapes,
    }
    return readings[what]


def _of_shapes(names: str, wanted: str, holds: Callable[[Shape], bool]) -> Requirement:
    def faults(facts: Facts) -> Iterator[Error]:
        found = facts.known_shapes(names.split())
        return (_shape_fault(name, wanted, shape) for name, shape in found if not holds(shape))

    return Requirement(faults, shapes=names.split())


def _shape_fault(name: str, wanted: str, shape: Shape) -> ShapeError:
    sizes = ",".join("?" if size is None else str(size) for size in shape)
    return ShapeError(f"argument {name!r}: {wanted}; got the shape [{sizes}]")


def _shown(what: str, source: str, value: object) -> str:
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    text = reprlib.repr(list(plain) if isinstance(plain, tuple) else plain)
    if what == "count":
        return f"{source!r} has {text} tensors"
    return f"{source!r} {f'has {what}' if what else 'is'} {text}"
