"""`tfops.while_loop`: a loop over any nest of tensors, whose sizes may grow."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, TypeVarTuple, overload

import tensorflow as tf

from tfops.dtypes import Bool, Int32
from tfops.errors import ArgumentValueError, DTypeError, Error, ShapeError
from tfops.extensions.control_flow.callables import (
    iteration_limit,
    keep_whole_if_growing,
    unshifted,
)
from tfops.runtime.calls.operands import Operand
from tfops.runtime.calls.sources import to_tensor
from tfops.runtime.tf import functions
from tfops.schema.dtypes import dtype_and_shape

State = TypeVar("State")
Parts = TypeVarTuple("Parts")


class _ShapesChangedError(Exception):
    """Ends a trace, which starts again with the shapes that are its argument."""


@overload
def while_loop(
    cond: Callable[[State], Operand[Bool]],
    body: Callable[[State], State],
    state: State,
    maximum_iterations: Operand[Int32] | None = None,
) -> State: ...
@overload
def while_loop(
    cond: Callable[[*Parts], Operand[Bool]],
    body: Callable[[*Parts], tuple[*Parts]],
    state: tuple[*Parts],
    maximum_iterations: Operand[Int32] | None = None,
) -> tuple[*Parts]: ...
def while_loop(
    cond: Callable[..., object],
    body: Callable[..., object],
    state: object,
    maximum_iterations: Operand[Int32] | None = None,
) -> object:
    """Applies `body` to a state for as long as `cond` holds, and returns the last state.

    Sizes may change from turn to turn. Each time that `body` changes one that was known, it is
    traced again with that size open.

    Args:
        cond: From the state to a scalar bool.
        body: From the state to the next one, with the same structure and dtypes.
        state: Any nest of tuples, lists, dicts and dataclasses, with operands, TensorArrays and
            None in it. A function with several parameters gets a tuple's items one by one.
        maximum_iterations: Stops the loop after so many turns. XLA needs it for the gradient.

    >>> def note(s):
    ...     return {"turn": s["turn"] + 1, "seen": ops.concat_v2([s["seen"], [s["turn"]]], 0)}
    >>> end = tfops.while_loop(lambda s: s["turn"] < 3, note, {"turn": 0, "seen": np.int32([])})
    >>> tfops.run(end["seen"])
    array([0, 1, 2], dtype=int32)
    """
    try:
        limit = None if maximum_iterations is None else iteration_limit(maximum_iterations)
        places, first = _flat(state, state, "state")
        values = [_tensor(place, x, None) for place, x in zip(places, first, strict=True)]

        def goes_on(*flat: object) -> tf.Tensor:
            flag = _tensor("the result of 'cond'", _call(cond, _packed(state, iter(flat))), tf.bool)
            if not flag.shape.is_compatible_with([]):
                raise ShapeError(f"'cond' must return a scalar, got {dtype_and_shape(flag)}")
            return flag if flag.shape.rank == 0 else tf.ensure_shape(flag, [])

        def step(*flat: object) -> list[Any]:
            _, new = _flat(_call(body, _packed(state, iter(flat))), state, "state")
            return [*map(_tensor, places, new, (x.dtype for x in values))]

        return _packed(state, iter(_loop(goes_on, step, values, limit)))
    except Error as error:
        raise error.within("while_loop") from None


def _loop(
    goes_on: Callable[..., tf.Tensor],
    step: Callable[..., list[Any]],
    values: list[Any],
    limit: tf.Tensor | None,
) -> Sequence[object]:
    if tf.executing_eagerly():
        for _ in itertools.count() if limit is None else range(limit):
            if not goes_on(*values):
                break
            values = step(*values)
        return values
    shapes = [x.shape if isinstance(x, tf.Tensor) else None for x in values]

    def checked(*flat: object) -> list[Any]:
        new = step(*flat)
        pairs = zip(shapes, new, strict=True)
        wider = [s if s is None else s.most_specific_compatible_shape(x.shape) for s, x in pairs]
        if wider != shapes:
            raise _ShapesChangedError(wider)
        return unshifted(new, flat)

    while True:
        try:
            options = {"maximum_iterations": limit, "name": "while"}
            outputs = list(functions.while_loop(goes_on, checked, values, shapes, 10, **options))
            keep_whole_if_growing(values, shapes, outputs)
            return outputs
        except _ShapesChangedError as change:
            [shapes] = change.args


def _tensor(place: str, value: object, dtype: tf.DType | None) -> Any:
    try:
        if isinstance(value, tf.TensorArray):
            if dtype is not None and dtype != value.dtype:
                raise DTypeError(f"must stay {dtype.name}, got {value.dtype.name}")
            return value
        return to_tensor(value, dtype)
    except Error as error:
        raise error.within(place) from None


def _call(function: Callable[..., object], state: object) -> object:
    parameters = inspect.signature(function).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
    takes_items = len(needed) > 1 or any(p.kind == p.VAR_POSITIONAL for p in needed)
    return function(*state) if takes_items and isinstance(state, tuple | list) else function(state)


def _children(nest: Any) -> dict[Any, Any] | None:
    """By their keys, or None for a leaf."""
    if dataclasses.is_dataclass(nest):
        return {field.name: getattr(nest, field.name) for field in dataclasses.fields(nest)}
    if isinstance(nest, tuple | list):
        return dict(enumerate(nest))
    return {} if nest is None else dict(nest) if isinstance(nest, Mapping) else None


def _flat(nest: object, like: object, place: str) -> tuple[list[str], list[object]]:
    """Returns the places and the values of its leaves, which are where those of `like` are."""
    wanted, found = _children(like), _children(nest)
    if wanted is None and found is None:
        return [place], [nest]
    if wanted is None or found is None or wanted.keys() != found.keys():
        had, got = ("one tensor" if x is None else f"the keys {list(x)}" for x in (wanted, found))
        raise ArgumentValueError(
            f"'body' must keep the structure: {place} has {had}, and gets {got}"
        )
    parts = [_flat(found[key], child, f"{place}[{key!r}]") for key, child in wanted.items()]
    return [x for part in parts for x in part[0]], [x for part in parts for x in part[1]]


def _packed(like: Any, leaves: Iterator[object]) -> Any:
    if (children := _children(like)) is None:
        return next(leaves)
    new = {key: _packed(child, leaves) for key, child in children.items()}
    if dataclasses.is_dataclass(like):
        made = copy.copy(like)
        for name, value in new.items():
            object.__setattr__(made, name, value)  # it may be frozen
        return made
    if isinstance(like, Mapping):
        return like | new if isinstance(like, dict) else new
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(new.values())
    return None if like is None else [*new.values()]
