"""Elementwise Risc ops. Those with two operands do not broadcast."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions.checks import Checks, Value
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks
from tfops.runtime.insts.inst import OperandInst
from tfops.schema.traits import Trait
from tfops.shapes.context import Op
from tfops.shapes.errors import ErrorKind
from tfops.shapes.rules import elementwise as rules
from tfops.shapes.tensor import SymShape, SymTensor
from tfops.types import Array

Stock = Callable[..., OperandInst]

_ELEMENTWISE, _COMMUTATIVE = [Trait.ELEMENTWISE], [Trait.COMMUTATIVE]


# The inputs of a case, from two arrays of distinct numbers.


def _numbers(x: Array, y: Array) -> list[Array]:
    return [x, y]


def _positive(x: Array, y: Array) -> list[Array]:
    return [abs(x) + 0.5, y]


def _indivisible(x: Array, y: Array) -> list[Array]:
    """Odd sixteenths never divide by even ones, where the remainder would jump."""
    return [(np.floor(x * 8) * 2 + 1) / 16, np.ceil(abs(y) * 8) * np.sign(y) / 8]


def _with_ties(x: Array, y: Array) -> list[Array]:
    return [x, np.where(np.eye(2, 3), x, y)]


def _flags(x: Array, y: Array) -> list[Array]:
    return list(np.array([[True, True, False, False], [True, False, True, False]]))


def _extremes(x: Array, y: Array) -> list[Array]:
    return [np.array([1, np.inf, -np.inf, np.nan])]


class _Function(NamedTuple):
    stock: Stock
    reference: Callable[..., object]
    inputs: Callable[[Array, Array], list[Array]] = _numbers
    traits: Sequence[Trait] = ()

    def case(self, sample: Sampler, arity: int, **attrs: object) -> NumpyCase:
        inputs = self.inputs(*sample.distinct(2, 2, 3))[:arity]
        differentiable = np.asarray(self.reference(*inputs)).dtype != bool
        return NumpyCase(self.reference, inputs, attrs, differentiable)


def _remainder(x: tf.Tensor, y: tf.Tensor, name: str | None) -> OperandInst:
    """C's fmod, from FloorMod: Mod has no gradient, and no float kernel on the GPU."""
    one = ops.ones_like(x)
    sign = ops.select_v2(ops.less(x, 0), ops.neg(one), one)  # not Sign, whose 0 would lose d/dx
    return ops.mul(sign, ops.floor_mod(ops.mul(sign, x), ops.abs(y)))


_UNARY = {
    "RiscAbs": _Function(ops.abs, np.abs),
    "RiscCeil": _Function(ops.ceil, np.ceil),
    "RiscCos": _Function(ops.cos, np.cos),
    "RiscExp": _Function(ops.exp, np.exp),
    "RiscFloor": _Function(ops.floor, np.floor),
    "RiscIsFinite": _Function(ops.is_finite, np.isfinite, _extremes),
    "RiscLog": _Function(ops.log, np.log, _positive),
    "RiscLogicalNot": _Function(ops.logical_not, np.logical_not, _flags),
    "RiscNeg": _Function(ops.neg, np.negative),
    "RiscSign": _Function(ops.sign, np.sign),
}
_BINARY = {
    "RiscAdd": _Function(ops.add_v2, np.add, traits=_COMMUTATIVE),
    "RiscDiv": _Function(ops.real_div, np.divide),
    "RiscLogicalAnd": _Function(ops.logical_and, np.logical_and, _flags, _COMMUTATIVE),
    "RiscLogicalOr": _Function(ops.logical_or, np.logical_or, _flags, _COMMUTATIVE),
    "RiscMax": _Function(ops.maximum, np.maximum, traits=[*_COMMUTATIVE, Trait.CLAMPS]),
    "RiscMin": _Function(ops.minimum, np.minimum, traits=[*_COMMUTATIVE, Trait.CLAMPS]),
    "RiscMul": _Function(ops.mul, np.multiply, traits=_COMMUTATIVE),
    "RiscPow": _Function(ops.pow, np.power, _positive),
    "RiscRem": _Function(_remainder, np.fmod, _indivisible),
    "RiscSub": _Function(ops.sub, np.subtract),
}
# Three ops pick their function by the attr `op_type`.
_UNARY_CHOICES = {
    "ABL": _UNARY["RiscAbs"],  # as the definition spells it
    **{
        n.upper(): _UNARY[f"Risc{n}"] for n in ("Ceil", "Cos", "Exp", "Floor", "Log", "Neg", "Sign")
    },
    "IMAG": _Function(ops.zeros_like, np.imag),
    "REAL": _Function(ops.identity, np.real),
}
_ARITHMETIC = {
    n.upper(): _BINARY[f"Risc{n}"] for n in ("Add", "Div", "Min", "Mul", "Pow", "Rem", "Sub")
}
_COMPARISONS = {
    "EQ": _Function(ops.equal, np.equal, _with_ties),
    "GE": _Function(ops.greater_equal, np.greater_equal, _with_ties),
    "GT": _Function(ops.greater, np.greater, _with_ties),
    "LE": _Function(ops.less_equal, np.less_equal, _with_ties),
    "LT": _Function(ops.less, np.less, _with_ties),
    "NE": _Function(ops.not_equal, np.not_equal, _with_ties),
}


def _check_binary(checks: Checks, x: Value, y: Value) -> None:
    if not checks.may_match(x, y, "unequal_shapes_need_risc_broadcast"):
        same_rank = checks.rank(x) == checks.rank(y)
        raise checks.error(
            ErrorKind.INCOMPATIBLE_SHAPES if same_rank else ErrorKind.RANK,
            f"'x' and 'y' must have equal shapes, got {checks.show(x)} and {checks.show(y)}; "
            "use risc_broadcast first",
        )


def _binary(stock: Stock, x: tf.Tensor, y: tf.Tensor, *, name: str | None) -> object:
    checks = TensorChecks()
    _check_binary(checks, x, y)
    if not checks.pending:
        return stock(x, y, name=name)
    with checks.passed():
        result = tf.convert_to_tensor(stock(x, y, name=name))
    result.set_shape(x.shape.merge_with(y.shape))
    return result


def _binary_rule(op: Op, x: SymTensor, y: SymTensor) -> SymShape:
    _check_binary(SymbolicChecks(op), x, y)
    return rules.all_alike(op, x, y)


def _chosen_unary(x: tf.Tensor, *, op_type: str, name: str | None) -> OperandInst:
    return _UNARY_CHOICES[op_type].stock(x, name=name)


def _chosen_binary(x: tf.Tensor, y: tf.Tensor, *, op_type: str, name: str | None) -> object:
    return _binary((_ARITHMETIC | _COMPARISONS)[op_type].stock, x, y, name=name)


def _one_case(function: _Function, arity: int, sample: Sampler) -> list[NumpyCase]:
    return [function.case(sample, arity)]


def _case_per_choice(
    choices: Mapping[str, _Function], arity: int, sample: Sampler
) -> list[NumpyCase]:
    return [function.case(sample, arity, op_type=key) for key, function in choices.items()]


for _op, _function in _UNARY.items():
    _cases = partial(_one_case, _function, 1)
    extend(_op, _function.stock, rules.unary, _cases, traits=_ELEMENTWISE)
for _op, _function in _BINARY.items():
    _cases, _traits = partial(_one_case, _function, 2), [*_ELEMENTWISE, *_function.traits]
    extend(_op, partial(_binary, _function.stock), _binary_rule, _cases, traits=_traits)
_cases = partial(_case_per_choice, _UNARY_CHOICES, 1)
extend("RiscUnary", _chosen_unary, rules.unary, _cases, traits=_ELEMENTWISE)
for _op, _choices in [
    ("RiscBinaryArithmetic", _ARITHMETIC),
    ("RiscBinaryComparison", _COMPARISONS),
]:
    _cases = partial(_case_per_choice, _choices, 2)
    extend(_op, _chosen_binary, _binary_rule, _cases, traits=_ELEMENTWISE)


def _part(stock: Stock, input: tf.Tensor, *, Tout: tf.DType, name: str | None) -> OperandInst:
    """The stock kernels give only the complex dtype's own precision."""
    own = input.dtype.real_dtype
    if Tout == own:
        return stock(input, Tout=own, name=name)
    return ops.cast(stock(input, Tout=own), DstT=Tout)


def _part_cases(reference: Callable[..., object], sample: Sampler) -> Iterator[NumpyCase]:
    x, y = sample.distinct(2, 2, 3)
    for dtype in (tf.float32, tf.float64):
        yield NumpyCase(reference, [x + 1j * y], {"Tout": dtype})


def _extend_part(op_type: str, stock: Stock, reference: Callable[..., object]) -> None:
    cases = partial(_part_cases, reference)
    extend(op_type, partial(_part, stock), rules.unary, cases, traits=_ELEMENTWISE)


_extend_part("RiscReal", ops.real, np.real)
_extend_part("RiscImag", ops.imag, np.imag)
