"""Refuses a call that would use a variable, an accumulator or a table in the wrong dtype.

TensorFlow's kernels end the process on that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfops.errors import DTypeError
from tfops.runtime.calls.plans import VARIABLE_DTYPE_ATTRS
from tfops.runtime.registry import describe
from tfops.runtime.tf import nodes, variables
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor, eager_dtype_enum
from tfops.schema.signature import Signature
from tfops.schema.traits import Trait


class Check(Protocol):
    def check(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """Raises an error for a call that must not reach TensorFlow as it is."""


class VariableGuard:
    """For the ops that take variables, and those that take an accumulator."""

    __slots__ = ("_attr", "_handles", "_names", "_operands", "_other", "_takes_variables")

    def __init__(self, signature: Signature, other: Check | None) -> None:
        """`other` has the op's further checks."""
        self._takes_variables = describe(signature.op_type).has(Trait.TYPED_LIKE_VARIABLE)
        self._attr = next(name for name in VARIABLE_DTYPE_ATTRS if name in signature.attrs)
        inputs = list(enumerate(signature.inputs))
        self._handles = [i for i, arg in inputs if arg.dtype is tf.resource or arg.is_ref]
        self._operands = [i for i, arg in inputs if arg.type_attr == self._attr]
        self._names = [arg.name for arg in signature.inputs]
        self._other = other

    def check(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """`inputs` are grouped: tensors, arrays and numbers. `attrs` are checked."""
        for position in self._operands:
            if type(operand := inputs[position]) is EagerTensor:
                wanted = eager_dtype_enum(operand)
                break
        else:
            passed = attrs.get(self._attr)
            wanted = (self._dtype(inputs) if passed is None else passed).as_datatype_enum
        for position in self._handles:
            if (held := variables.enum_behind(inputs[position])) != wanted:
                self._look_closer(inputs[position], position, held, tf.as_dtype(wanted))
        if self._other is not None:
            self._other.check(inputs, attrs)

    def _dtype(self, inputs: Sequence[Any]) -> tf.DType:
        operands = tf.nest.flatten([inputs[position] for position in self._operands])
        return next(tf.as_dtype(x.dtype).base_dtype for x in operands if hasattr(x, "dtype"))

    def _look_closer(self, handle: tf.Tensor, position: int, held: int, wanted: tf.DType) -> None:
        """A handle passes if nothing tells its dtype."""
        held = held or _makers_dtype(handle, "dtype")
        can_try = self._takes_variables and type(handle) is EagerTensor
        if held == wanted.as_datatype_enum:
            return
        if not held and (not can_try or variables.confirm(handle, wanted)):
            return
        source = f"argument {self._names[self._operands[0]]!r}" if self._operands else ""
        own = f"{tf.as_dtype(held).name}, like" if held else "of the dtype of"
        kind = "variable" if self._takes_variables else "accumulator"
        raise DTypeError(
            f"{source or f'attr {self._attr!r}'}: must be {own} the {kind} "
            f"{self._names[position]!r}; got {wanted.name}"
        )


class ExportGuard:
    """For the ops that export a table. The others that take one check its dtypes themselves."""

    def check(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        [handle], keys, values = inputs, attrs["Tkeys"], attrs["Tvalues"]
        if type(handle) is EagerTensor:
            is_right = _finds(handle, keys, values)
        else:
            pairs = ("key_dtype", keys), ("value_dtype", values)
            is_right = all(_makers_dtype(handle, n) in (0, d.as_datatype_enum) for n, d in pairs)
        if not is_right:
            raise DTypeError(
                "attrs 'Tkeys' and 'Tvalues': must be the dtypes of the table's keys and values; "
                f"got {keys.name} and {values.name}"
            )


def _finds(table: tf.Tensor, keys: tf.DType, values: tf.DType) -> bool:
    """Whether a lookup of no keys passes the table's own check of its dtypes."""
    if getattr(table, "_tfops_dtypes", None) == (keys, values):  # a lookup takes ten exports' time
        return True
    try:
        with tf.init_scope():
            nothing, default = tf.zeros([0], keys), tf.zeros([], values)
            tf.raw_ops.LookupTableFindV2(table_handle=table, keys=nothing, default_value=default)
    except tf.errors.OpError as error:
        return "Signature mismatch" not in error.message
    table._tfops_dtypes = keys, values
    return True


def _makers_dtype(handle: tf.Tensor, attr: str) -> int:
    """The enum in this attr of the node that makes the resource, or 0."""
    if type(handle) is not SymbolicTensor:
        return 0
    while describe(handle.op.type).has(Trait.IDENTITY, Trait.PASSES_REFERENCE, Trait.ENTER):
        handle = handle.op.inputs[handle.value_index]
    is_maker = nodes.read_attr(handle.op, "shared_name") is not None
    return int(getattr(nodes.read_attr(handle.op, attr), "type", 0)) if is_maker else 0
