"""A plan gives each operand of a call its dtype, and has the attrs that the operands determine.

It depends only on the operands' types, so each combination of those is worked out once.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, DTypeError, Error
from tfops.runtime.calls import operands
from tfops.runtime.calls.operands import Handle, OperandType
from tfops.schema import literals
from tfops.schema.dtypes import REF_OFFSET, names
from tfops.schema.signature import Arg, Signature
from tfops.schema.traits import POSITIONS_ATTR

# For each argument: the type of its operand, or for a list argument a tuple of them.
Key: TypeAlias = tuple[OperandType | tuple[OperandType, ...], ...]

CACHE_SIZE = 256  # plans for one op
# The attrs by which resource ops name their variable's dtype.
VARIABLE_DTYPE_ATTRS = ("dtype", "T")


class Slot(NamedTuple):
    """One flat input."""

    arg: Arg
    item: int | None  # within a list argument
    type: OperandType

    @property
    def label(self) -> str:
        return repr(self.arg.name if self.item is None else f"{self.arg.name}[{self.item}]")

    @property
    def node_name(self) -> str:
        """For the constant that holds a literal here."""
        return self.arg.name if self.item is None else f"{self.arg.name}_{self.item}"

    @property
    def group(self) -> tuple[str, int | None]:
        """Slots of one group share a dtype."""
        if self.arg.type_list_attr:
            return self.arg.type_list_attr, self.item
        return self.arg.type_attr, None


class Plan(NamedTuple):
    slots: list[Slot]
    dtypes: list[tf.DType]  # one per slot
    attrs: dict[str, Any]
    places: list[int | slice]  # where each argument lies among the slots


def plan(signature: Signature, key: Key) -> Plan:
    slots: list[Slot] = []
    lengths: dict[str, tuple[Arg, int]] = {}
    for arg, types in zip(signature.inputs, key, strict=True):
        if isinstance(types, int | str | Handle):
            slots.append(Slot(arg, None, types))
        else:
            _check_length(signature, arg, len(types), lengths)
            slots += [Slot(arg, index, item) for index, item in enumerate(types)]

    groups: dict[tuple[str, int | None], list[Slot]] = {}
    for slot in slots:
        if slot.arg.dtype is None:
            groups.setdefault(slot.group, []).append(slot)
        elif not operands.matches(slot.type, slot.arg.dtype):
            raise _at(slot, DTypeError(f"must be {slot.arg.dtype.name}, got {_given(slot)}"))
        if slot.arg.is_ref and not _is_reference(slot.type):
            raise _at(slot, ArgumentTypeError(
                f"must be a mutable (ref) tensor, as ops.variable_v2 gives; got {_given(slot)}"
            ))  # fmt: skip
    handles = (slot.type for slot in slots if isinstance(slot.type, Handle))
    variable = next((tf.as_dtype(handle.variable_dtype) for handle in handles), None)
    if positions := groups.get((POSITIONS_ATTR, None)):
        _type_positions(positions, groups["T", None])
    settled = {group: _settle(signature, members, variable) for group, members in groups.items()}

    attrs: dict[str, Any] = {name: dtype for (name, at), dtype in settled.items() if at is None}
    for name, (arg, length) in lengths.items():
        attrs[name] = length if arg.number_attr else tuple(settled[name, i] for i in range(length))
    for arg in signature.inputs:
        if arg.type_attr and arg.type_attr not in attrs:  # its lists are all empty
            attr = signature.attrs[arg.type_attr]
            if not attr.has_default:
                raise ArgumentValueError(f"argument {arg.name!r}: an empty list has no dtype")
            attrs[attr.name] = attr.default
    dtypes = [slot.arg.dtype or settled[slot.group] for slot in slots]
    spans = zip(signature.inputs, signature.inputs.spans(attrs.get).values(), strict=True)
    places = [slice(span.start, span.stop) if arg.is_list else span.start for arg, span in spans]
    return Plan(slots, dtypes, attrs, places)


def _type_positions(positions: list[Slot], data: list[Slot]) -> None:
    """Literals are float64 beside data of float64, and else float32. Literal data follows them."""
    for own, other in ((positions, data), (data, positions)):
        is_literal = all(isinstance(slot.type, str) for slot in own)
        given = next((slot for slot in other if not isinstance(slot.type, str)), None)
        if is_literal and given and (own is data or operands.matches(given.type, tf.float64)):
            own.insert(0, given)
            return


def _check_length(
    signature: Signature, arg: Arg, length: int, seen: dict[str, tuple[Arg, int]]
) -> None:
    attr = signature.attrs[arg.length_attr]
    first, expected = seen.setdefault(attr.name, (arg, length))
    if length != expected:
        raise ArgumentValueError(
            f"argument {arg.name!r}: must have as many tensors as {first.name!r}, "
            f"{expected}, got {length}"
        )
    if length < (attr.minimum or 0):
        raise ArgumentValueError(
            f"argument {arg.name!r}: needs at least {attr.minimum} tensors, got {length}"
        )


def _settle(signature: Signature, slots: list[Slot], variable: tf.DType | None) -> tf.DType:
    """The dtype of one group: its first tensor's, else the variable's, else its literals'."""
    attr = signature.attrs[slots[0].group[0]]
    first = next((slot for slot in slots if not isinstance(slot.type, str)), None)
    if first is not None:
        dtype = operands.dtype_of(first.type)
        if attr.allowed and dtype not in attr.allowed:
            raise _at(first, attr.not_allowed(dtype))
        reason = f"like {first.label}"
    elif (
        variable and attr.name in VARIABLE_DTYPE_ATTRS and variable in (attr.allowed or [variable])
    ):
        dtype, reason = variable, "like the variable"
    else:
        kind = literals.join([str(slot.type) for slot in slots])
        dtype = attr.natural_dtype(kind)
        if not literals.fits(kind, dtype):
            given, allowed = operands.type_name(kind), names(attr.allowed)
            raise _at(slots[0], DTypeError(f"got {given}; use one of {allowed}"))
        reason = "like the other literals"
    for slot in slots:
        if not operands.matches(slot.type, dtype):
            raise _at(slot, DTypeError(f"must be {dtype.name}, {reason}; got {_given(slot)}"))
    return dtype


def _is_reference(operand_type: OperandType) -> bool:
    return isinstance(operand_type, int) and operand_type >= REF_OFFSET


def _given(slot: Slot) -> str:
    return operands.type_name(slot.type)


def _at(slot: Slot, error: Error) -> Error:
    return error.within(f"argument {slot.label}")
