"""Helpers for the passes that work on records of any op."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfops import ir
from tfops.ir import NodeIr, OpIr, Rule, TensorIr


def free_name(wanted: str, taken: Container[str]) -> str:
    names = (f"{wanted}_{number}" if number else wanted for number in range(2**31))
    return next(name for name in names if name not in taken)


def rewired(operation: OpIr, tensors: Mapping[TensorIr, TensorIr], **changes: object) -> OpIr:
    """Returns the record with these tensors in place of those of its own, and these attrs."""
    record: Any = operation
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if isinstance(value, TensorIr) and value in tensors:
            changes[field.name] = tensors[value]
        elif isinstance(value, tuple) and any(
            isinstance(x, TensorIr) and x in tensors for x in value
        ):
            changes[field.name] = tuple(tensors.get(x, x) for x in value)
    return dataclasses.replace(record, **changes) if changes else operation


def yielding(operation: OpIr, outputs: Iterable[TensorIr]) -> OpIr:
    """Returns a new record with these outputs, so that their readers need no change."""
    own = NodeIr("", "", (), operation).outputs
    return rewired(operation, dict(zip(own, outputs, strict=True)))


def sure_shape(tensor: TensorIr) -> tuple[int | None, ...] | None:
    return None if tensor.provisos else tensor.symbolic.static_shape


def rule_for(op_type: str, function: Callable[..., object]) -> Rule:
    """Returns the rule that replaces an op with `function(record, *inputs)`."""

    def replacement(record: OpIr) -> object:
        return function(record, *map(tf.convert_to_tensor, NodeIr("", "", (), record).inputs))

    return Rule(getattr(ir, f"{op_type}OpIr"), replacement, name=op_type)
