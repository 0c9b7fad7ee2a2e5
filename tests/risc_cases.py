"""A NumPy reference and sample calls for each Risc op."""

from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from tfops import ops

RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    """`inputs` that are float64 or complex128 arrays are converted to the dtype under test."""

    op: str
    reference: object
    inputs: list
    attrs: dict = field(default_factory=dict)
    differentiable: bool = True

    def __str__(self):
        shown = [str(v) for v in self.attrs.values() if not callable(v)]
        return "-".join([self.op, *shown])

    def build(self, *inputs):
        if self.op == "risc_concat":
            inputs = [inputs[:-1], inputs[-1]]
        elif self.op == "risc_while":
            return ops.risc_while(inputs, **self.attrs).output()[0]
        return getattr(ops, self.op)(*inputs, **self.attrs)


def sample(*shape):
    """Distinct multiples of 1/16 that are not whole: exact in every dtype, and off any kink."""
    values = np.array([n for n in range(-63, 64) if n % 16]) / 16
    return RANDOM.permutation(values)[: np.prod(shape, dtype=int)].reshape(shape)


def windows(x, size, strides, dilations=(1, 1)):
    spans = [(k - 1) * d + 1 for k, d in zip(size, dilations, strict=True)]
    view = sliding_window_view(x, spans, axis=(1, 2))
    return view[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def in_format(data_format, function):
    if data_format == "NHWC":
        return function
    return lambda x, *rest: function(x.transpose(0, 2, 3, 1), *rest).transpose(0, 3, 1, 2)


def spatial(data_format, height, width):
    return [1, height, width, 1] if data_format == "NHWC" else [1, 1, height, width]


def conv_case(data_format, strides, dilations):
    def convolve(x, kernel):
        return np.einsum("nhwcij,ijco->nhwo", windows(x, (2, 2), strides, dilations), kernel)

    attrs = {
        "strides": spatial(data_format, *strides),
        "dilations": spatial(data_format, *dilations),
        "data_format": data_format,
    }
    image = sample(1, 5, 4, 2) if data_format == "NHWC" else sample(1, 2, 5, 4)
    return Case("risc_conv", in_format(data_format, convolve), [image, sample(2, 2, 2, 3)], attrs)


def pool_case(data_format, kind, reduce):
    attrs = {
        "ksize": spatial(data_format, 3, 2),
        "strides": spatial(data_format, 2, 1),
        "pooling_type": kind,
        "data_format": data_format,
    }
    reference = in_format(data_format, lambda x: reduce(windows(x, (3, 2), (2, 1)), (4, 5)))
    return Case(
        "risc_pool",
        reference,
        [sample(2, 5, 3, 3) if data_format == "NHWC" else sample(2, 3, 5, 3)],
        attrs,
    )


def scatter(indices, updates, shape):
    result = np.zeros(shape, updates.dtype)
    np.add.at(result, indices[:, 0], updates)
    return result


def cholesky(x):
    return np.linalg.cholesky((x + x.T) / 2)


def ints(*values):
    return np.array(values, np.int32)


X, Y = sample(2, 2, 3)
POSITIVE = abs(X) + 0.5
TIED = np.where(X > 0, X, Y)
SPECIAL = np.array([1, np.inf, -np.inf, np.nan])
COMPLEX = X + 1j * Y
FLAGS = [np.array([True, True, False, False]), np.array([True, False, True, False])]
MATRIX = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 5]])
AXIS = np.int32

UNARY = {"abs": np.abs, "ceil": np.ceil, "cos": np.cos, "exp": np.exp, "floor": np.floor,
         "log": np.log, "neg": np.negative, "sign": np.sign}  # fmt: skip
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "rem": np.fmod,
          "min": np.minimum, "pow": np.power}  # fmt: skip
COMPARISONS = {"EQ": np.equal, "NE": np.not_equal, "GE": np.greater_equal, "GT": np.greater,
               "LE": np.less_equal, "LT": np.less}  # fmt: skip
UNARY_BY_ATTR = {"ABL" if name == "abs" else name.upper(): f for name, f in UNARY.items()} | {
    "REAL": np.real,
    "IMAG": np.imag,
}


def first_operand(name):
    return POSITIVE if name.lower() in ("log", "pow") else X


CASES = [
    *(Case(f"risc_{name}", f, [first_operand(name)]) for name, f in UNARY.items()),
    *(Case("risc_unary", f, [first_operand(k)], {"op_type": k}) for k, f in UNARY_BY_ATTR.items()),
    *(Case(f"risc_{name}", f, [first_operand(name), Y]) for name, f in BINARY.items()),
    *(
        Case("risc_binary_arithmetic", f, [first_operand(name), Y], {"op_type": name.upper()})
        for name, f in BINARY.items()
    ),
    *(
        Case("risc_binary_comparison", f, [X, TIED], {"op_type": name}, False)
        for name, f in COMPARISONS.items()
    ),
    Case("risc_max", np.maximum, [X, Y]),
    Case("risc_is_finite", np.isfinite, [SPECIAL], {}, False),
    Case("risc_logical_and", np.logical_and, FLAGS, {}, False),
    Case("risc_logical_or", np.logical_or, FLAGS, {}, False),
    Case("risc_logical_not", np.logical_not, FLAGS[:1], {}, False),
    *(
        Case(f"risc_{f.__name__}", f, [COMPLEX], {"Tout": dtype})
        for f in (np.real, np.imag)
        for dtype in (tf.float32, tf.float64)
    ),
    Case("risc_fft", np.fft.fft, [COMPLEX]),
    Case("risc_cast", np.trunc, [X], {"DstT": tf.int16}, False),
    Case("risc_cast", np.asarray, [X], {"DstT": tf.float64}),
    Case("risc_bitcast", lambda x: x.view(np.uint32), [ints(-1, 2)], {"DstT": tf.uint32}, False),
    Case("risc_broadcast", np.broadcast_to, [sample(2, 1), ints(3, 2, 4)]),
    Case("risc_concat", lambda a, b, axis: np.concatenate([a, b], axis), [X, Y[:, :1], AXIS(-1)]),
    Case("risc_gather", np.take, [X, ints(2, 0, 2), AXIS(1)]),
    Case(
        "risc_gather",
        np.take_along_axis,
        [X, ints([2, 2], [0, 1]), AXIS(1)],
        {"batch_dims": 1},
    ),
    Case(
        "risc_pad",
        lambda x, paddings, value: np.pad(x, paddings, constant_values=value),
        [X, ints([1, 0], [2, 1]), np.array(1.5)],
    ),
    Case("risc_reshape", np.reshape, [X, ints(3, -1)]),
    Case("risc_reverse", np.flip, [X, ints(-1)]),
    Case("risc_scatter", scatter, [ints([2], [2]), X, ints(4, 3)]),
    Case("risc_shape", np.shape, [X], {"out_type": tf.int64}, False),
    Case("risc_slice", lambda x, begin, size: x[1:, 1:3], [X, ints(1, 1), ints(-1, 2)]),
    Case("risc_squeeze", lambda x: x[:, :, 0], [sample(1, 3, 1)], {"squeeze_dims": [2]}),
    Case("risc_transpose", np.transpose, [sample(2, 3, 4), ints(2, 0, 1)]),
    Case("risc_reduce", np.sum, [X, AXIS(-1)], {"reduce_type": "SUM"}),
    Case(
        "risc_reduce",
        lambda x, axes: x.mean(tuple(axes)),
        [sample(2, 3, 2), ints(0, 2)],
        {"reduce_type": "MEAN"},
    ),
    Case("risc_sort", np.sort, [sample(3, 2, 4), AXIS(0)], {"direction": "ASCENDING"}),
    Case("risc_sort", lambda x, a: -np.sort(-x, a), [X, AXIS(-1)], {"direction": "DESCENDING"}),
    Case("risc_dot", lambda a, b: a.T @ b, [X, Y], {"transpose_a": True}),
    Case("risc_dot", lambda a, b: a @ b.T, [X, Y], {"transpose_b": True, "transpose_a": False}),
    Case("risc_cholesky", cholesky, [MATRIX]),
    Case("risc_triangular_solve", lambda a, b: np.linalg.solve(np.tril(a), b), [MATRIX, X.T]),
    Case(
        "risc_triangular_solve",
        lambda a, b: np.linalg.solve(np.triu(a).T, b),
        [MATRIX, X.T],
        {"lower": False, "adjoint": True},
    ),
    *(
        conv_case(data_format, *steps)
        for data_format in ("NHWC", "NCHW")
        for steps in [((2, 1), (1, 1)), ((1, 1), (2, 1)), ((2, 2), (2, 2))]
    ),
    *(
        pool_case(data_format, *kind)
        for data_format in ("NHWC", "NCHW")
        for kind in [("MAX", np.max), ("AVG", np.mean)]
    ),
    *(
        Case(
            "risc_condition",
            lambda flag, a, b: a * a if flag else -b,
            [np.bool_(flag), X, Y],
            {
                "func_true": lambda a: ops.cast(a * a, DstT=tf.float64),
                "func_false": lambda b: ops.cast(-b, DstT=tf.float64),
                "DstT": tf.float64,
            },
        )
        for flag in (True, False)
    ),
    Case(
        "risc_while",
        lambda x, count: x * 2.0**count,
        [X, np.int32(3)],
        {"cond": lambda x, n: n > 0, "body": lambda x, n: (x + x, n - 1)},
    ),
]
