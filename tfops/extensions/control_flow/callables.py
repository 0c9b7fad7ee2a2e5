"""Branches and loops over Python callables: run as Python eagerly, traced in a graph.

Tracing is TensorFlow's own, which passes captured tensors as further inputs, gives loops the
counter that their gradient needs, and picks the stateless node where the functions allow it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentValueError, DTypeError, Error, ShapeError
from tfops.runtime.bindings import LimitedCondition
from tfops.runtime.calls.sources import to_tensor
from tfops.runtime.insts.inst import Inst, outputs_of
from tfops.runtime.registry import describe
from tfops.runtime.tf import functions, nodes
from tfops.schema import kinds
from tfops.schema.dtypes import dtype_and_shape, names
from tfops.schema.protos import AttrValue, NameAttrList
from tfops.schema.traits import Trait
from tfops.types import Shape, Tensors

DTypes = Sequence[tf.DType] | None


@dataclass(frozen=True)
class Function:
    """The value of a function attr: a callable, or the name of a function in the graph."""

    attr: str
    value: Any

    @property
    def captures(self) -> bool:
        return isinstance(self.value, tf.types.experimental.ConcreteFunction) and bool(
            self.value.captured_inputs
        )

    def __call__(self, inputs: Tensors, dtypes: DTypes, is_body: bool = False) -> list[tf.Tensor]:
        """Returns the results as tensors, which must have `dtypes` if those are given."""
        if isinstance(self.value, tf.types.experimental.ConcreteFunction):
            self.check_signature([*inputs, *self.value.captured_inputs], dtypes)
        try:
            result = self.value(*inputs) if callable(self.value) else _inline(self.value, inputs)
            results = _next_state(result, inputs) if is_body else _flatten(result)
            if dtypes is not None and len(results) != len(dtypes):
                raise ArgumentValueError(f"must return {len(dtypes)} tensors, got {len(results)}")
            return [_result(i, value, dtypes and dtypes[i]) for i, value in enumerate(results)]
        except Error as error:
            error.within(f"attr {self.attr!r}")
            raise

    def check_signature(self, inputs: Tensors, results: DTypes) -> None:
        """For a ConcreteFunction, whose `inputs` include what it captures."""
        # Not `outputs`, which grows when a tape differentiates the function.
        returned = tf.nest.flatten(self.value.structured_outputs, expand_composites=True)
        gives = [tensor.dtype for tensor in returned if tensor is not None]
        takes = [tensor.dtype for tensor in self.value.inputs]
        given = [tensor.dtype.base_dtype for tensor in inputs]
        if takes != given:
            raise DTypeError(f"attr {self.attr!r}: takes ({names(takes)}), got ({names(given)})")
        if results is not None and gives != [dtype.base_dtype for dtype in results]:
            raise DTypeError(
                f"attr {self.attr!r}: must return ({names(results)}), got ({names(gives)})"
            )


def choose(
    cond: tf.Tensor,
    branches: Sequence[Function],
    inputs: Sequence[Tensors],
    dtypes: DTypes,
    name: str | None,
) -> list[tf.Tensor]:
    """The first branch on the first inputs if `cond`, else the second on the second."""
    flag = _truth(cond)
    if tf.executing_eagerly():
        taken = 0 if flag else 1
        return branches[taken](inputs[taken], dtypes)
    # The node takes the name only if it takes `cond` itself.
    return _trace_branches(
        lambda traced, name: functions.cond(flag, *traced, name=name),
        list(zip(branches, inputs, strict=True)),
        dtypes,
        name if flag is cond else None,
    )


def switch(
    index: tf.Tensor,
    branches: Sequence[Function],
    inputs: Tensors,
    dtypes: DTypes,
    name: str | None,
) -> list[tf.Tensor]:
    """The branch at `index`, or the last one if there is no such branch."""
    if index.shape.rank not in (0, None):
        raise ShapeError(f"argument 'branch_index': must be a scalar, got {dtype_and_shape(index)}")
    if tf.executing_eagerly():
        return branches[int(index) if 0 <= index < len(branches) else -1](inputs, dtypes)
    return _trace_branches(
        lambda traced, name: functions.case(index, traced, name=name),
        [(branch, inputs) for branch in branches],
        dtypes,
        name,
    )


def loop(
    inputs: Tensors,
    *,
    cond: Function,
    body: Function,
    output_shapes: Sequence[Shape],
    parallel_iterations: int,
    name: str | None,
) -> list[tf.Tensor]:
    """Applies `body` while `cond` holds. `output_shapes` say which sizes may change."""
    limit = None
    if isinstance(cond.value, LimitedCondition):
        limit, cond = iteration_limit(cond.value.limit), _condition(cond.value.cond)
    dtypes = [tensor.dtype.base_dtype for tensor in inputs]
    invariants = _invariants(inputs, output_shapes)

    def proceed(*state: tf.Tensor) -> tf.Tensor:
        results = cond(state, None)
        if len(results) != 1:
            raise ArgumentValueError(f"attr 'cond': must return 1 tensor, got {len(results)}")
        return _truth(results[0])

    def step(*state: tf.Tensor) -> list[tf.Tensor]:
        results = body(state, dtypes, is_body=True)
        for position, (result, invariant) in enumerate(zip(results, invariants, strict=True)):
            if not result.shape.is_compatible_with(invariant):
                raise ShapeError(
                    f"attr 'body': result {position} is {dtype_and_shape(result)}, but must keep "
                    f"the shape {invariant}; give None in 'output_shapes' for a size that changes"
                )
        return unshifted([*map(_narrow, results, invariants)], state)

    if tf.executing_eagerly():
        state = list(inputs)
        for _ in itertools.count() if limit is None else range(limit):
            if not proceed(*state):
                break
            state = step(*state)
        return state
    outputs = functions.while_loop(
        proceed,
        step,
        list(inputs),
        invariants,
        parallel_iterations,
        maximum_iterations=limit,
        name=name or "while",
    )
    keep_whole_if_growing(inputs, invariants, outputs)
    return list(outputs)


def keep_whole_if_growing(
    inputs: Sequence[Any], shapes: Sequence[tf.TensorShape | None], outputs: Sequence[Any]
) -> None:
    """Keeps TensorFlow from taking apart a loop in which several known sizes change.

    Its optimiser would then take values that start alike to keep the same shape.
    """
    rows = zip(inputs, shapes, outputs, strict=True)
    grown = [y for x, shape, y in rows if shape is not None and shape != x.shape]
    if grown[1:]:
        node = grown[0].op
        node = node.inputs[0].op if describe(node.type).has(Trait.IDENTITY) else node
        nodes.set_attr(node, "_lower_using_switch_merge", AttrValue(b=False))


def unshifted(results: Sequence[Any], state: Sequence[object]) -> list[Any]:
    """Copies each value that a body only moves to another place in the state.

    TensorFlow's gradient would take it for one that never changes.
    """
    if tf.executing_eagerly():
        return list(results)
    given = {id(x) for x in state if isinstance(x, tf.Tensor)}
    pairs = zip(results, state, strict=True)
    return [tf.identity(new) if id(new) in given and new is not old else new for new, old in pairs]


def with_shapes(outputs: list[tf.Tensor], shapes: Sequence[Shape]) -> list[tf.Tensor]:
    """Checks `output_shapes`, and adds what they say to the outputs' static shapes."""
    for output, shape in zip(outputs, _invariants(outputs, shapes), strict=True):
        if shapes and not tf.executing_eagerly():
            output.set_shape(shape)
            if describe(output.op.type).has(Trait.IDENTITY):  # which tracing puts after the node
                output.op.inputs[output.value_index].set_shape(shape)
    return outputs


def _invariants(tensors: Tensors, shapes: Sequence[Shape]) -> list[tf.TensorShape]:
    if not shapes:
        return [tensor.shape for tensor in tensors]
    fit = len(shapes) == len(tensors) and all(
        tensor.shape.is_compatible_with(shape)
        for tensor, shape in zip(tensors, shapes, strict=True)
    )
    if not fit:
        found = ", ".join(map(dtype_and_shape, tensors))
        raise ShapeError(f"attr 'output_shapes': {list(shapes)} does not fit [{found}]")
    return [tf.TensorShape(shape) for shape in shapes]


def _narrow(tensor: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
    """TensorFlow refuses a loop body whose result is less well known than its input."""
    known = tensor.shape.is_subtype_of(shape)
    return tensor if known else ops.ensure_shape(tensor, shape=shape).output()


def _truth(value: tf.Tensor) -> tf.Tensor:
    """A scalar counts as true if it is not zero or empty, any other tensor if it has elements."""
    if value.dtype == tf.bool and value.shape.rank == 0:
        return value
    if value.dtype == tf.bool and value.shape.rank is None:
        # XLA has no ToBool, and an unknown rank is nearly always a scalar's.
        scalar = ops.equal(ops.rank(value), 0)
        filled = ops.greater(ops.size(value), 0)
        return ops.reshape(ops.select_v2(scalar, tf.reduce_all(value), filled), []).output()
    flag = ops.to_bool(value).output()
    flag.set_shape([])
    return flag


def _trace_branches(
    trace: Callable[[list[Callable[[], Any]], str], Any],
    branches: Sequence[tuple[Function, Tensors]],
    dtypes: DTypes,
    name: str | None,
) -> list[tf.Tensor]:
    def closure(branch: Function, inputs: Tensors) -> Callable[[], Any]:
        def call() -> list[tf.Tensor]:
            nonlocal dtypes
            # Captured even if unused, so that each logical input is an input of the node.
            results = branch([tf.compat.v1.get_default_graph().capture(t) for t in inputs], dtypes)
            dtypes = [result.dtype for result in results]  # later branches must agree
            return results

        return call

    outputs = trace([closure(*branch) for branch in branches], name or "branch")
    if name:
        with contextlib.suppress(KeyError):  # under a higher-order tape, it is inside a call
            nodes.allow_fetching(tf.compat.v1.get_default_graph().get_operation_by_name(name[:-1]))
    return list(outputs)


def iteration_limit(value: object) -> tf.Tensor:
    try:
        limit = to_tensor(value, tf.int32)
        if not limit.shape.is_compatible_with([]):
            raise ShapeError(f"must be a scalar, got {dtype_and_shape(limit)}")
        if isinstance(value, int) and value < 0:
            raise ArgumentValueError(f"must be at least 0, got {value}")
    except Error as error:
        raise error.within("argument 'maximum_iterations'") from None
    return limit if limit.shape.rank == 0 else tf.reshape(limit, [])


def _condition(value: object) -> Function:
    try:
        return Function("cond", kinds.check_function(value))
    except Error as error:
        raise error.within("attr 'cond'") from None


def _flatten(result: object) -> list[object]:
    leaves = [] if result is None else tf.nest.flatten(result)
    return [x for leaf in leaves for x in (outputs_of(leaf) if isinstance(leaf, Inst) else [leaf])]


def _next_state(result: object, state: Tensors) -> list[object]:
    """A list among a loop's inputs is one stacked tensor, and so it is among its body's results."""
    flat = _flatten(result)
    if not isinstance(result, list | tuple):
        return flat
    if len(flat) != len(state):
        is_one_list = len(state) == 1 and len(result) != 1 and state[0].shape[:1] == [len(result)]
        return [result] if is_one_list else list(result) if len(result) == len(state) else flat
    if len(result) != len(state):
        return flat
    # A list of one may also be what `ops.if_` gave. The rank tells.
    return [
        item if _is_flatter(leaf, old) else leaf
        for item, leaf, old in zip(result, flat, state, strict=True)
    ]


def _is_flatter(value: object, like: tf.Tensor) -> bool:
    rank = value.shape.rank if isinstance(value, tf.Tensor) else len(getattr(value, "shape", ()))
    return rank is not None and rank < (like.shape.rank or 0)


def _result(position: int, value: object, dtype: tf.DType | None) -> tf.Tensor:
    try:
        return to_tensor(value, dtype or None)
    except Error as error:
        raise error.within(f"result {position}") from None


def _inline(reference: NameAttrList, inputs: Tensors) -> list[tf.Tensor]:
    """Copies the body of a library function into the default graph."""
    function = functions.find(tf.compat.v1.get_default_graph(), reference.name)
    if function is None or tf.executing_eagerly():
        raise ArgumentValueError(f"the graph has no function called {reference.name!r}")
    arguments = [arg.name for arg in function.signature.input_arg]
    if len(arguments) != len(inputs):
        raise ArgumentValueError(f"takes {len(arguments)} tensors, got {len(inputs)}")
    body, tensor_names = functions.as_graph_def(function)
    for node in body.node[: len(arguments)]:  # a placeholder left in a function wants a feed
        node.op = "Identity"
        node.input.append(f"{node.name}/outer:0")
        node.attr["T"].type = node.attr["dtype"].type
        for key in set(node.attr) - {"T"}:
            del node.attr[key]
    results = [tensor_names[function.ret[arg.name]] for arg in function.signature.output_arg]
    imported = tf.graph_util.import_graph_def(
        body,
        input_map={f"{name}/outer:0": t for name, t in zip(arguments, inputs, strict=True)},
        return_elements=[*results, *function.control_ret.values()],
    )
    with tf.control_dependencies(imported[len(results) :] if imported else []):
        return [tf.identity(tensor) for tensor in (imported or [])[: len(results)]]
