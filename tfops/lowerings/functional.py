"""If, Case and While when their functions are Python callables, which may capture tensors.

Given functions that are complete as they stand, the node is built just as the caller says.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tensorflow as tf

from tfops import ops
from tfops.lowerings import callables
from tfops.lowerings.callables import Function
from tfops.runtime.attrs import ConcreteFunction, function_proto
from tfops.runtime.lowering import Tensors, lowers, with_gradient
from tfops.types import Shape


@lowers("If", "StatelessIf")
def if_(
    cond: tf.Tensor,
    input: Tensors,
    *,
    Tout: Sequence[tf.DType] | None,
    then_branch: Any,
    else_branch: Any,
    output_shapes: Sequence[Shape],
    name: str | None,
) -> Any:
    branches = [Function("then_branch", then_branch), Function("else_branch", else_branch)]
    if Tout is not None and _complete(branches, input, Tout):
        return NotImplemented
    outputs = callables.choose(cond, branches, [input, input], Tout, name)
    return callables.with_shapes(outputs, output_shapes)


@lowers("Case", "StatelessCase")
def case(
    branch_index: tf.Tensor,
    input: Tensors,
    *,
    Tout: Sequence[tf.DType] | None,
    branches: Sequence[Any],
    output_shapes: Sequence[Shape],
    name: str | None,
) -> Any:
    functions = [Function(f"branches[{i}]", branch) for i, branch in enumerate(branches)]
    if Tout is not None and _complete(functions, input, Tout):
        return NotImplemented
    outputs = callables.switch(branch_index, functions, input, Tout, name)
    return callables.with_shapes(outputs, output_shapes)


def _while(
    build_node: Callable[..., Any],
    input: Tensors,
    *,
    cond: Any,
    body: Any,
    name: str | None,
    **options: Any,
) -> Any:
    test, step = Function("cond", cond), Function("body", body)
    loop: Callable[..., list[tf.Tensor]] = partial(callables.loop, cond=test, body=step, **options)
    if not (_complete([test], input, None) and _complete([step], input, [t.dtype for t in input])):
        return loop(input, name=name)
    if not (callable(cond) and callable(body)) or name is None or test.captures or step.captures:
        return NotImplemented
    if cond.function_def.signature.is_stateful or body.function_def.signature.is_stateful:
        return loop(input, name=name)

    # TensorFlow's gradient of a While takes its first input for an iteration counter, and is
    # silently wrong otherwise. This node has none, so its gradient replays the loop with one.
    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> Any:
        starts = [tf.identity(tensor) for tensor in inputs]
        pairs = zip(loop(starts, name=None), grads, strict=True)
        ends, seeds = zip(*(pair for pair in pairs if pair[1] is not None), strict=True)
        return tf.gradients(list(ends), starts, list(seeds))

    def forward() -> Any:
        references = {"cond": function_proto(cond), "body": function_proto(body)}
        return build_node(input, **references, **options, name=name)

    return with_gradient(forward, input, backward, name)


lowers("While")(partial(_while, ops.while_))
lowers("StatelessWhile")(partial(_while, ops.stateless_while))


def _complete(
    functions: Sequence[Function], inputs: Tensors, results: Sequence[tf.DType] | None
) -> bool:
    """Whether the op can take the functions as they are.

    Eagerly, whatever can be called is, since tapes cannot see into the node.
    """
    for function in functions:
        if not callable(function.value):
            continue
        if not isinstance(function.value, ConcreteFunction):
            return False
        takes_all = len(function.value.inputs) == len(inputs)
        if not takes_all or (tf.executing_eagerly() and not function.captures):
            return False
        function.check_signature(inputs, results)
    return True
