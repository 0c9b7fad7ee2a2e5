"""Ops that call functions.

If, Case and While take Python callables, which may capture tensors. Given functions that take
exactly the op's inputs, the node is built just as the caller says, unless its gradient would
be wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentTypeError, GraphError
from tfops.extensions.control_flow import callables
from tfops.extensions.control_flow.callables import Function
from tfops.extensions.extension import extend
from tfops.runtime.calls.attr_forms import function_reference
from tfops.runtime.lowering.gradients import with_gradient
from tfops.runtime.registry import describe
from tfops.runtime.tf import functions
from tfops.runtime.tf.gradients import no_tape_is_recording
from tfops.schema.dtypes import is_continuous
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait
from tfops.types import FunctionLike, Shape, Tensors

_SUMS = ("Add", "AddV2")


def if_(
    cond: tf.Tensor,
    input: Tensors,
    *,
    Tout: Sequence[tf.DType] | None,
    then_branch: FunctionLike,
    else_branch: FunctionLike,
    output_shapes: Sequence[Shape],
    name: str | None,
) -> object:
    branches = [Function("then_branch", then_branch), Function("else_branch", else_branch)]
    if Tout is not None and _complete(branches, input, Tout):
        return NotImplemented
    outputs = callables.choose(cond, branches, [input, input], Tout, name)
    return callables.with_shapes(outputs, output_shapes)


def case(
    branch_index: tf.Tensor,
    input: Tensors,
    *,
    Tout: Sequence[tf.DType] | None,
    branches: Sequence[FunctionLike],
    output_shapes: Sequence[Shape],
    name: str | None,
) -> object:
    choices = [Function(f"branches[{i}]", branch) for i, branch in enumerate(branches)]
    if Tout is not None and _complete(choices, input, Tout):
        return NotImplemented
    outputs = callables.switch(branch_index, choices, input, Tout, name)
    return callables.with_shapes(outputs, output_shapes)


def _while(
    input: Tensors,
    *,
    cond: FunctionLike,
    body: FunctionLike,
    name: str | None,
    output_shapes: Sequence[Shape],
    parallel_iterations: int,
) -> object:
    test, step = Function("cond", cond), Function("body", body)
    loop = partial(
        callables.loop,
        cond=test,
        body=step,
        output_shapes=output_shapes,
        parallel_iterations=parallel_iterations,
    )
    if not (_complete([test], input, None) and _complete([step], input, [t.dtype for t in input])):
        return loop(input, name=name)
    if name is None:
        return NotImplemented
    is_concrete = callable(cond) and callable(body) and not (test.captures or step.captures)
    if is_concrete and (_is_stateful(cond) or _is_stateful(body)):
        return loop(input, name=name)  # which may read variables, and so has their gradients
    if not any(map(_carries_gradient, input)) or _counts_iterations(input, body):
        return NotImplemented
    # Tracing adds the counter that TensorFlow's gradient needs.
    if test.captures or step.captures:
        raise GraphError(
            "a loop whose functions capture tensors has no right gradient unless its first input "
            "counts the iterations from 0; leave the captured tensors out of 'input'"
        )
    return loop(input, name=name)


def _counts_iterations(inputs: Tensors, body: object) -> bool:
    """Whether the first input starts at 0 and grows by 1, and a second is there to be the limit.

    TensorFlow's gradient of a While takes that for granted, and is silently wrong otherwise.
    """
    if isinstance(body, tf.types.experimental.ConcreteFunction):
        function = body.function_def
    else:
        name = function_reference(body).name
        function = functions.find(tf.compat.v1.get_default_graph(), name)
    if function is None:
        return True  # TensorFlow refuses the node
    if len(inputs) < 2 or not inputs[0].dtype.is_integer:
        return False
    start = inputs[0].op
    if not (describe(start.type).has(Trait.CONSTANT) and _is_scalar(start.node_def, 0)):
        return False
    nodes = {node.name: node for node in function.node_def}

    def origin(reference: str) -> str:
        name = reference.partition(":")[0]
        is_passed_on = name in nodes and describe(nodes[name].op).has(Trait.IDENTITY)
        is_alone = is_passed_on and sum(each[0] != "^" for each in nodes[name].input) == 1
        return origin(nodes[name].input[0]) if is_alone else name

    counter, result = function.signature.input_arg[0].name, function.signature.output_arg[0].name
    total = nodes.get(origin(function.ret[result]))
    if total is None or total.op not in _SUMS:
        return False
    others = [name for name in map(origin, total.input[:2]) if name != counter]
    return len(others) == 1 and others[0] in nodes and _is_scalar(nodes[others[0]], 1)


def _is_scalar(node: NodeDef, number: int) -> bool:
    is_constant = describe(node.op).has(Trait.CONSTANT)
    return is_constant and tf.make_ndarray(node.attr["value"].tensor).tolist() == number


def _call(
    build_node: Callable[..., object],
    args: Tensors,
    *,
    f: FunctionLike,
    Tout: Sequence[tf.DType] | None,
    name: str | None,
    **attrs: object,
) -> object:
    """TensorFlow has no gradient for a call that `tf.function` did not make."""
    if Tout is None:
        raise ArgumentTypeError("attr 'Tout': expected a list of dtypes, got None")
    if not isinstance(f, tf.types.experimental.ConcreteFunction):
        return NotImplemented
    function = Function("f", f)
    function.check_signature(args, Tout)
    is_unwatched = tf.executing_eagerly() and no_tape_is_recording()
    if is_unwatched or _is_stateful(f) or function.captures:
        return NotImplemented
    node = partial(build_node, args, f=function_reference(f), Tout=Tout, **attrs, name=name)
    return with_gradient(node, args, partial(_replay, partial(function, dtypes=None)), name)


extend("If", if_)
extend("StatelessIf", if_)
extend("Case", case)
extend("StatelessCase", case)
extend("While", _while)
extend("StatelessWhile", _while)
extend("PartitionedCall", partial(_call, ops.partitioned_call))
extend("StatefulPartitionedCall", partial(_call, ops.stateful_partitioned_call))


def _replay(
    compute: Callable[[Tensors], Tensors], inputs: Tensors, _: Tensors, grads: Tensors
) -> list[tf.Tensor | None]:
    """Differentiates a stateless computation by doing it again under a tape."""
    starts = [tf.identity(tensor) for tensor in inputs]
    sources = [start for start in starts if _carries_gradient(start)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        pairs = zip(compute(starts), grads, strict=True)
    seeded = [(end, grad) for end, grad in pairs if grad is not None and _carries_gradient(end)]
    found = iter(tape.gradient([end for end, _ in seeded], sources, [grad for _, grad in seeded]))
    return [next(found) if _carries_gradient(start) else None for start in starts]


def _carries_gradient(tensor: tf.Tensor) -> bool:
    return is_continuous(tensor.dtype) or tensor.dtype is tf.variant


def _is_stateful(function: tf.types.experimental.ConcreteFunction) -> bool:
    return bool(function.function_def.signature.is_stateful)


def _complete(
    given: Sequence[Function], inputs: Tensors, results: Sequence[tf.DType] | None
) -> bool:
    """Whether the op can take the functions as they are.

    Under an eager tape, whatever can be called is, since the tape cannot see into the node.
    """
    is_watched = tf.executing_eagerly() and not no_tape_is_recording()
    for function in given:
        if not callable(function.value):
            continue
        if not isinstance(function.value, tf.types.experimental.ConcreteFunction):
            return False
        takes_all = len(function.value.inputs) == len(inputs)
        if not takes_all or (is_watched and not function.captures):
            return False
        function.check_signature(inputs, results)
    return True
