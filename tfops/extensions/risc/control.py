"""RiscCondition and RiscWhile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfops.extensions.checks import Checks, Value
from tfops.extensions.control_flow import callables
from tfops.extensions.control_flow.callables import Function
from tfops.extensions.extension import FunctionCut, extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks
from tfops.schema.traits import Trait
from tfops.shapes.context import Op
from tfops.shapes.rules import control as rules
from tfops.shapes.tensor import SymTensor
from tfops.types import FunctionLike, Shape, Tensors

_LOOP_EXTRAS = 2  # tracing puts a counter and its limit before the loop's own state


def _check_condition(checks: Checks, pred: Value) -> None:
    checks.require_scalar("pred", pred)


def _condition(
    pred: tf.Tensor,
    input_true: tf.Tensor,
    input_false: tf.Tensor,
    *,
    func_true: FunctionLike,
    func_false: FunctionLike,
    DstT: tf.DType,
) -> Tensors:
    _check_condition(TensorChecks(), pred)
    flag = pred if pred.shape.rank == 0 else tf.reshape(pred, [])
    branches = [Function("func_true", func_true), Function("func_false", func_false)]
    return callables.choose(flag, branches, [[input_true], [input_false]], [DstT], None)


def _condition_rule(op: Op, pred: SymTensor, x: SymTensor, y: SymTensor) -> list[SymTensor]:
    _check_condition(SymbolicChecks(op), pred)
    return rules.choose_by_flag(op, pred, [(op["func_true"], [x]), (op["func_false"], [y])])


def _condition_cases(sample: Sampler) -> Iterator[NumpyCase]:
    x, y = sample.distinct(2, 2, 3)
    attrs = {
        "func_true": lambda a: tf.cast(a * a, tf.float64),
        "func_false": lambda b: tf.cast(-b, tf.float64),
        "DstT": tf.float64,
    }
    for flag in np.array([True, False]):
        yield NumpyCase(lambda pred, a, b: a * a if pred else -b, [flag, x, y], attrs)


def _condition_cuts(own: Sequence[object], traced: Sequence[object]) -> dict[str, FunctionCut]:
    """Each traced branch takes the inputs of both."""
    passed = list(traced[1:])
    return {
        attr: FunctionCut([passed.index(x) if x in passed else None], [0], "SrcT")
        for attr, x in zip(["func_true", "func_false"], own[1:], strict=True)
    }


extend(
    "RiscCondition",
    _condition,
    _condition_rule,
    _condition_cases,
    function_attrs={"func_true": "then_branch", "func_false": "else_branch"},
    function_cuts=_condition_cuts,
)


def _while(
    input: Tensors,
    *,
    cond: FunctionLike,
    body: FunctionLike,
    output_shapes: Sequence[Shape],
    parallel_iterations: int,
) -> Tensors:
    return callables.loop(
        input,
        cond=Function("cond", cond),
        body=Function("body", body),
        output_shapes=output_shapes,
        parallel_iterations=parallel_iterations,
        name=None,
    )


def _while_cases(sample: Sampler) -> Iterator[NumpyCase]:
    doubling = {"cond": lambda x, n: n > 0, "body": lambda x, n: (x + x, n - 1)}
    state = [sample.distinct(2, 3), np.int32(3)]
    yield NumpyCase(lambda state: (state[0] * 2.0 ** state[1], 0), [state], doubling)


def _while_cuts(own: Sequence[object], traced: Sequence[object]) -> dict[str, FunctionCut]:
    state = range(_LOOP_EXTRAS, _LOOP_EXTRAS + len(own))
    return {"cond": FunctionCut(state, [0]), "body": FunctionCut(state, state)}


extend(
    "RiscWhile", _while, rules.while_, _while_cases, function_cuts=_while_cuts, traits=[Trait.LOOP]
)
