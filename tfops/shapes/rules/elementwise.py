"""Ops that work element by element, and others that keep their input's shape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tfops.shapes.context import Op, moved
from tfops.shapes.errors import CannotInferError
from tfops.shapes.expr import Size, least, maximum, minimum
from tfops.shapes.rule import FunctionRule, rule
from tfops.shapes.tensor import FOLLOWED_DTYPES, OPEN_RANK, SymShape, SymTensor


@rule("""
    Acos Acosh Angle AsString Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0
    BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Bucketize Ceil CheckNumerics
    CheckNumericsV2 ComplexAbs Conj Cos Cosh DataFormatDimMap DataFormatVecPermute Dawsn Digamma Elu
    EncodeBase64 Erf Erfc Erfinv Exp Expint Expm1 FakeQuantWithMinMaxArgs Floor FresnelCos
    FresnelSin HSVToRGB Imag Inv Invert IsFinite IsInf IsNan LRN LeakyRelu Lgamma Log Log1p
    LogSoftmax Ndtri PopulationCount RGBToHSV RandomShuffle Real Reciprocal Relu Relu6 Rint Round
    Rsqrt Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Spence Sqrt StaticRegexFullMatch
    StaticRegexReplace StringLength StringLower StringStrip StringToHashBucket
    StringToHashBucketFast StringToNumber StringUpper Tan Tanh
    FFT FFT2D FFT3D IFFT IFFT2D IFFT3D
""")
def unary(op: Op, x: SymTensor) -> SymTensor:
    return SymTensor(x.shape, reason=x.reason)


@rule("""
    AdjustContrastv2 AdjustHue AdjustSaturation ClipByValue Cumprod Cumsum CumulativeLogsumexp
    DrawBoundingBoxes DrawBoundingBoxesV2 FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
    InplaceAdd InplaceSub InplaceUpdate LRNGrad MatrixBandPart MatrixSetDiag MatrixSetDiagV2
    MatrixSetDiagV3 QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4
    RegexFullMatch RegexReplace Reverse ReverseSequence Roll ScatterNdNonAliasingAdd
    StatelessShuffle TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub
    TensorScatterUpdate TensorStridedSliceUpdate
    AssignAdd AssignSub CholeskyGrad Dequantize FakeQuantWithMinMaxArgsGradient Print
    UniformDequantize UniformQuantize UniformQuantizedClipByValue UniformRequantize
    InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad
""")
def like_first(op: Op, x: SymTensor, *others: SymTensor) -> SymTensor:
    return unary(op, x)


@rule(
    """
    DebugGradientIdentity DeepCopy GuaranteeConst Identity LoopCond PreventGradient RefIdentity
    Snapshot StopGradient
""",
    inside=True,
)
def identity(op: Op, x: SymTensor) -> SymTensor:
    return x


@rule("IdentityN", inside=True)
def identities(op: Op, *inputs: SymTensor) -> list[SymTensor]:
    return list(inputs)


@rule("EnsureShape")
def ensure_shape(op: Op, x: SymTensor) -> SymTensor:
    declared = op["shape"]
    if x.shape is None or declared is None:
        return x if declared is None else op.declared(declared)
    pairs = zip(op.shape(x, len(declared)), declared, strict=True)
    return SymTensor(tuple(a if b is None else op.gen.equal(a, b) for a, b in pairs), x.values)


@rule("""
    Atan2 BitwiseAnd BitwiseOr BitwiseXor Complex DivNoNan Igamma IgammaGradA Igammac LeftShift
    MulNoNan NextAfter Polygamma Pow RandomGammaGrad RealDiv RightShift SquaredDifference Xdivy
    Xlog1py Xlogy Zeta
""")
def binary(op: Op, x: SymTensor, y: SymTensor) -> SymShape:
    return op.broadcast(op.shape(x), op.shape(y))


@rule("Betainc")
def variadic(op: Op, first: SymTensor, *others: SymTensor) -> SymShape:
    return functools.reduce(op.broadcast, map(op.shape, others), op.shape(first))


@rule("""
    AddN ApproximateEqual Cross EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad
    SoftplusGrad SoftsignGrad
""")
def all_alike(op: Op, first: SymTensor, *others: SymTensor) -> SymShape:
    known = [x.shape for x in (first, *others) if x.shape is not None]
    return functools.reduce(op.same, known or [op.shape(first)])


@rule("Assign")
def assign(op: Op, reference: SymTensor, value: SymTensor) -> SymTensor:
    """It yields the variable, which another node may write to before it is read."""
    return unary(op, reference) if op["validate_shape"] else SymTensor.unknown(OPEN_RANK)


@rule("QuantizeDownAndShrinkRange QuantizedRelu QuantizedRelu6 Requantize")
def with_range(op: Op, x: SymTensor, *ranges: SymTensor) -> list[Any]:
    return [unary(op, x), (), ()]


@rule("QuantizeV2")
def quantize(op: Op, x: SymTensor, low: SymTensor, high: SymTensor) -> list[Any]:
    return [unary(op, x), *[() if op["axis"] == -1 else op.shape(low, 1)] * 2]


@rule("Select")
def select(op: Op, condition: SymTensor, x: SymTensor, y: SymTensor) -> SymShape:
    return all_alike(op, x, y)


@rule("BiasAdd BiasAddV1")
def bias_add(op: Op, x: SymTensor, bias: SymTensor) -> SymShape:
    shape = list(op.shape(x, least=2))
    axis = channel_axis(op, len(shape))
    shape[axis] = op.gen.equal(shape[axis], op.shape(bias, 1)[0])
    return tuple(shape)


@rule("BiasAddGrad")
def bias_add_grad(op: Op, grad: SymTensor) -> SymShape:
    shape = op.shape(grad, least=2)
    return (shape[channel_axis(op, len(shape))],)


@rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(op: Op, x: SymTensor, scale: SymTensor, *others: SymTensor) -> list[Any]:
    """The shapes of the last three outputs, the reserve spaces, depend on the kernel."""
    shape = bias_add(op, x, scale)
    channels = (shape[channel_axis(op, len(shape))],)
    return [shape, channels, channels, *[_RESERVED] * 3]


@rule("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad(op: Op, grad: SymTensor, x: SymTensor, *others: SymTensor) -> list[Any]:
    shape = all_alike(op, grad, x)
    channels = bias_add_grad(op, SymTensor(shape))
    return [shape, channels, channels, _RESERVED, _RESERVED]


_RESERVED = SymTensor.unknown(OPEN_RANK)


def channel_axis(op: Op, rank: int) -> int:
    channels_first = op.attrs.get("data_format", "").startswith(("NC", "CHANNELS_FIRST"))
    if op.attrs.get("data_format") == "NCHW_VECT_C":
        raise CannotInferError("the format NCHW_VECT_C has no rule")
    return 1 if channels_first else rank - 1


@rule("Bitcast")
def bitcast(op: Op, x: SymTensor) -> SymShape:
    return bitcast_shape(op, x, op["T"].size, op["type"].size)


def bitcast_shape(op: Op, x: SymTensor, before: int, after: int) -> SymShape:
    """From elements of `before` bytes to ones of `after`."""
    if before < after:
        *shape, last = op.shape(x, least=1)
        op.gen.equal(last, after // before)
        return tuple(shape)
    return op.shape(x) + ((before // after,) if before > after else ())


# Ops whose values are followed. A truth value is 0 or 1.


def _less(a: Size, b: Size) -> Size:
    return minimum(maximum(b - a, 0), 1)


def _differ(a: Size, b: Size = 0) -> Size:
    return _less(a, b) + _less(b, a)


def _unsigned(function: Callable[[Size, Size], Size]) -> Callable[[Size, Size], Size | None]:
    """Rounding toward zero is rounding down where nothing is negative."""
    return lambda a, b: function(a, b) if min(least(a), least(b)) >= 0 else None


def compute(function: Callable[..., Size | None], *operands: Size | None) -> Size | None:
    """None where an operand is unknown, or the result undefined or beyond int32."""
    if None in operands:
        return None
    try:
        result = function(*operands)
    except ZeroDivisionError:
        return None
    return None if isinstance(result, int) and not -(2**31) <= result < 2**31 else result


def _computed(op: Op, function: Callable[..., Size | None], *inputs: SymTensor) -> SymTensor:
    shape = variadic(op, *inputs)
    if any(x.values is None for x in inputs):
        return SymTensor(shape)
    each = np.frompyfunc(functools.partial(compute, function), len(inputs), 1)
    return moved(shape, each, *inputs)


def _always_broadcast(x: SymTensor, y: SymTensor) -> bool:
    if x.shape is None or y.shape is None:
        return () in (x.shape, y.shape)
    return all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))


def _follow_unary(op_types: str, function: Callable[[Size], Size]) -> None:
    rule(op_types)(lambda op, x: _computed(op, function, x))


def _follow_binary(op_types: str, function: Callable[[Size, Size], Size | None]) -> None:
    def infer(op: Op, x: SymTensor, y: SymTensor) -> SymTensor:
        if not op.attrs.get("incompatible_shape_error", True) and not _always_broadcast(x, y):
            raise CannotInferError(OPEN_RANK)  # shapes that do not broadcast give a scalar
        result = _computed(op, function, x, y)
        may_grow = function in (operator.add, operator.sub, operator.mul)
        return op.unless_overflowing(result) if may_grow else result

    rule(op_types)(infer)


_follow_unary("Abs", lambda a: maximum(a, -a))
_follow_unary("LogicalNot", lambda a: 1 - a)
_follow_unary("Neg", operator.neg)
rule("Square")(lambda op, x: op.unless_overflowing(_computed(op, lambda a: a * a, x)))
_follow_binary("Add AddV2", operator.add)
_follow_binary("Sub", operator.sub)
_follow_binary("Mul LogicalAnd", operator.mul)
_follow_binary("FloorDiv", operator.floordiv)
_follow_binary("FloorMod", operator.mod)
_follow_binary("Div TruncateDiv", _unsigned(operator.floordiv))
_follow_binary("Mod TruncateMod", _unsigned(operator.mod))
_follow_binary("Maximum LogicalOr", maximum)
_follow_binary("Minimum", minimum)
_follow_binary("Less", _less)
_follow_binary("Greater", lambda a, b: _less(b, a))
_follow_binary("LessEqual", lambda a, b: 1 - _less(b, a))
_follow_binary("GreaterEqual", lambda a, b: 1 - _less(a, b))
_follow_binary("NotEqual", _differ)
_follow_binary("Equal", lambda a, b: 1 - _differ(a, b))


@rule("SelectV2")
def select_v2(op: Op, condition: SymTensor, x: SymTensor, y: SymTensor) -> SymTensor:
    return _computed(op, lambda flag, a, b: b + flag * (a - b), condition, x, y)


@rule("Cast")
def cast(op: Op, x: SymTensor) -> SymTensor:
    if x.values is None or (dtype := op["DstT"].name) not in FOLLOWED_DTYPES:
        return unary(op, x)
    if dtype == "bool":
        return _computed(op, _differ, x)
    result = _computed(op, lambda a: a, x)
    return op.unless_overflowing(result, "DstT") if op["SrcT"].size > op["DstT"].size else result


@rule("ZerosLike")
def zeros_like(op: Op, x: SymTensor) -> SymTensor:
    return unary(op, x) if x.values is None else SymTensor(x.shape, (0,) * len(x.values))


@rule("OnesLike")
def ones_like(op: Op, x: SymTensor) -> SymTensor:
    return unary(op, x) if x.values is None else SymTensor(x.shape, (1,) * len(x.values))


class UnaryOp(FunctionRule):
    """One input, and one output of its shape."""

    def __init__(self) -> None:
        super().__init__(unary, {})


class BinaryOp(FunctionRule):
    """Two inputs that broadcast against each other, as in NumPy and ONNX."""

    def __init__(self) -> None:
        super().__init__(binary, {})


class VariadicOp(FunctionRule):
    """One or more inputs that all broadcast against each other."""

    def __init__(self) -> None:
        super().__init__(variadic, {})
