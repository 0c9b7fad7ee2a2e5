"""Refuses the calls that do not meet their op's requirements, before TensorFlow sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.errors import GraphError
from tfops.runtime.calls.call import Call
from tfops.runtime.calls.resource_dtypes import Check, ExportGuard, VariableGuard
from tfops.runtime.registry import OpDescription, describe
from tfops.runtime.tf import variables
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor, eager_shape, eager_value
from tfops.schema.requirements.language import Facts, Requirement, Shape
from tfops.schema.signature import Signature
from tfops.schema.traits import Trait
from tfops.types import Array

_REMEMBERED_CALLS = 256  # for one op
_REMEMBERED_BYTES = 512  # of one value


class Guard:
    """It remembers the calls that passed, since checking one takes as long as a small kernel."""

    __slots__ = ("_attrs", "_dtypes", "_inputs", "_lists", "_passed", "_remembers", "_requirements",
                 "_shapes", "_values")  # fmt: skip

    def __init__(self, requirements: Sequence[Requirement], signature: Signature) -> None:
        self._requirements = requirements
        shapes = {name for requirement in requirements for name in requirement.shapes}
        values = {name for requirement in requirements for name in requirement.values}
        inputs = list(enumerate(arg.name for arg in signature.inputs))
        self._attrs = [name for name in signature.attrs if name in values]
        self._shapes = {position: name for position, name in inputs if name in shapes}
        self._values = {position: name for position, name in inputs if name in values}
        dtypes = {name for requirement in requirements for name in requirement.dtypes}
        self._dtypes = {position: name for position, name in inputs if name in dtypes}
        self._inputs = signature.inputs
        self._lists = {arg.name for arg in signature.inputs if arg.is_list}
        self._passed: set[tuple[object, ...]] = set()
        self._remembers = not any(r.reads_variable for r in requirements) and all(
            signature.attrs[name].kind.cacheable for name in self._attrs
        )

    def check(self, inputs: Sequence[Any], attrs: Mapping[str, object]) -> None:
        """`inputs` are grouped: tensors, arrays and numbers. `attrs` are checked."""
        if not self._remembers:
            return self._check(inputs, attrs)
        seen: list[object] = []
        for name in self._attrs:
            seen.append(attrs[name])
        for position in self._shapes:
            item = inputs[position]
            seen.append(eager_shape(item) if type(item) is EagerTensor else _shapes_of(item))
        for position in self._dtypes:
            seen.append(_dtypes_of(inputs[position]))
        # Values are read each time, since an eager tensor may share the memory of an array.
        for position in self._values:
            item = inputs[position]
            for each in item if type(item) is list else (item,):
                value = eager_value(each) if type(each) is EagerTensor else _value(each)
                if value is None:
                    seen.append(None)
                elif value.nbytes > _REMEMBERED_BYTES or value.dtype.hasobject:
                    return self._check(inputs, attrs)
                else:
                    seen += value.shape, value.dtype, value.tobytes()
            seen.append(position)
        if (key := tuple(seen)) not in self._passed:
            self._check(inputs, attrs)
            if len(self._passed) >= _REMEMBERED_CALLS:
                self._passed.clear()
            self._passed.add(key)

    def _check(self, inputs: Sequence[Any], attrs: Mapping[str, object]) -> None:
        shapes = {name: _shapes_of(inputs[position]) for position, name in self._shapes.items()}
        values = {name: _values_of(inputs[position]) for position, name in self._values.items()}

        def variable_shape(name: str) -> Shape | None:
            return variables.shape_behind(inputs[self._inputs.position(name)])

        dtypes = {name: _dtypes_of(inputs[position]) for position, name in self._dtypes.items()}
        facts = Facts(attrs, shapes, values, dtypes, self._lists, variable_shape)
        for requirement in self._requirements:
            for fault in requirement.faults(facts):
                raise fault


def for_op(op: OpDescription, signature: Signature) -> Check | None:
    """A user's lowering takes the place of the kernel that the requirements are for."""
    if op.has_user_lowering:
        return None
    guard = Guard(op.requirements, signature) if op.requirements else None
    if op.has(Trait.TYPED_LIKE_VARIABLE, Trait.TYPED_LIKE_ACCUMULATOR):
        return VariableGuard(signature, guard)
    return ExportGuard() if op.has(Trait.EXPORTS_TABLE) else guard


def needs_graph(op: OpDescription, signature: Signature) -> bool:
    return signature.has_ref or (op.has(Trait.PLACEHOLDER) and not op.has(Trait.HAS_DEFAULT))


def require_graph(call: Call) -> None:
    if call.node_name is None:
        raise GraphError("this op cannot run eagerly; build it in `with tf.Graph().as_default():`")


def _shapes_of(argument: object) -> tuple[Shape | None, ...]:
    return (*map(_shape, argument),) if isinstance(argument, list) else (_shape(argument),)


def _dtypes_of(argument: Any) -> tuple[tf.DType, ...]:
    """The shortcut leaves a number as it is only where it would be an int32."""
    items = argument if isinstance(argument, list) else [argument]
    return (*(tf.as_dtype(getattr(item, "dtype", tf.int32)) for item in items),)


def _values_of(argument: object) -> list[Array | None]:
    return [*map(_value, argument)] if isinstance(argument, list) else [_value(argument)]


def _shape(item: Any) -> Shape | None:
    if type(item) is EagerTensor:
        return eager_shape(item)
    if type(item) is SymbolicTensor:
        return None if item.shape.rank is None else tuple(item.shape.as_list())
    return getattr(item, "shape", ())


def _value(item: Any) -> Array | None:
    """`tf.get_static_value` would do, but a tensor that it has read may no longer be fed."""
    if type(item) is not SymbolicTensor:
        return eager_value(item) if type(item) is EagerTensor else np.asarray(item)
    is_constant = describe(item.op.type).has(Trait.CONSTANT)
    return tf.make_ndarray(item.op.get_attr("value")) if is_constant else None
