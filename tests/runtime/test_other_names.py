"""Ops under their names in `tf`, NumPy and torch, and each claim about how they differ."""

import functools
import inspect
import operator
import re
import tomllib

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT
from tfops import ops
from tfops.ops._index import OTHER_NAMES
from tfops.runtime.registry import binding_of

TABLE = tomllib.loads((ROOT / "codegen/definitions/other_names.toml").read_text("utf-8"))
X = np.float32([[0.5, -1.5, 2.5], [0.25, 0.75, -3]])
Y = np.float32([[2, 0.4, 2.5], [-1, 3, 2]])
IMAGE = np.arange(18, dtype="f").reshape(1, 3, 3, 2)


def same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    return found.shape == expected.shape and np.allclose(found, expected, 1e-5, 1e-6, True)


def refuses(call, *inputs):
    with pytest.raises((TypeError, ValueError, tfops.Error, tf.errors.OpError)):
        call(*inputs)
    return True


def reduces(name, x):
    own, theirs = getattr(ops, name), getattr(np, name)
    return refuses(own, x) and same(own(x, [0, 1]), theirs(x))


def needs_an_axis(own, theirs):
    return refuses(own, X) and same(own(X, 0), theirs(X, 0)) and np.ndim(theirs(X)) < 2


def on_last_axis(own, logarithm):
    expected = logarithm(np.exp(X) / np.exp(X).sum(-1, keepdims=True))
    return same(own(X), expected) and "axis" not in inspect.signature(own).parameters


CLAIMS = {
    "All": lambda: reduces("all", X > 0),
    "Any": lambda: reduces("any", X > 0),
    "ArgMax": lambda: needs_an_axis(ops.arg_max, np.argmax),
    "ArgMin": lambda: needs_an_axis(ops.arg_min, np.argmin),
    "BatchMatMulV2": lambda: refuses(ops.batch_mat_mul_v2, X, X[0]) and (X @ X[0]).shape == (2,),
    "ConcatV2": lambda: refuses(ops.concat_v2, [X, Y]) and same(ops.concat_v2([X, Y], 0), [*X, *Y]),
    "Conv2D": lambda: same(
        ops.conv2d(IMAGE, X[None, None], strides=[1] * 4, padding="VALID"), IMAGE @ X
    ),
    "Cumprod": lambda: needs_an_axis(ops.cumprod, np.cumprod),
    "Cumsum": lambda: needs_an_axis(ops.cumsum, np.cumsum),
    "GatherV2": lambda: refuses(ops.gather_v2, X, [0]) and refuses(ops.gather_v2, X, [-1], 0),
    "LeakyRelu": lambda: same(ops.leaky_relu(-1.0), -0.2),
    "LogSoftmax": lambda: on_last_axis(ops.log_softmax, np.log),
    "MatrixBandPart": lambda: same(
        [ops.matrix_band_part(X, *band) for band in ((-1, 0), (0, -1))], [np.tril(X), np.triu(X)]
    ),
    "Max": lambda: reduces("max", X),
    "MaxPool": lambda: same(
        ops.max_pool(IMAGE, ksize=[1, 3, 3, 1], strides=[1] * 4, padding="VALID"), [[[[16, 17]]]]
    ),
    "Mean": lambda: reduces("mean", X) and same(ops.mean([1, 2], 0), 1),
    "Min": lambda: reduces("min", X),
    "Pad": lambda: same(ops.pad(X, [[1, 0], [0, 2]]), np.pad(X, [[1, 0], [0, 2]])),
    "Prod": lambda: reduces("prod", X),
    "Range": lambda: refuses(ops.range, 0, 3) and same(ops.range(0, 3, 1), np.arange(3)),
    "RealDiv": lambda: same(ops.real_div(X, Y), X / Y) and same(ops.identity(1) / 2, 0.5),
    "Round": lambda: same(ops.round([0.5, 1.5, -2.5]), [0, 2, -2]),
    "Softmax": lambda: on_last_axis(ops.softmax, lambda x: x),
    "Split": lambda: (
        same([*ops.split(1, X, num_split=3)], np.split(X, 3, 1))
        and refuses(lambda: ops.split(1, X, num_split=2))
    ),
    "Sum": lambda: reduces("sum", X),
    "TopKV2": lambda: same(ops.top_k_v2(X, 3).values(), np.sort(X)[:, ::-1]),
    "Transpose": lambda: refuses(ops.transpose, X) and same(ops.transpose(X, [1, 0]), X.T),
    "Unique": lambda: same(ops.unique([3, 1, 3]).y(), [3, 1]) and same(np.unique([3, 1]), [1, 3]),
    "UpsampleLinear": lambda: same(ops.upsample_linear([[[0.0, 4]]], scale=2), [[[0, 1, 3, 4]]]),
}


@pytest.mark.parametrize("op_type", sorted({*TABLE["differs"], *CLAIMS}))
def test_each_claim_holds_and_is_in_the_docstring(op_type):
    assert CLAIMS[op_type]()
    assert TABLE["differs"][op_type] in " ".join(binding_of(op_type).__doc__.split())


def test_what_the_claims_say_of_torch():
    torch = pytest.importorskip("torch")
    functional, x = torch.nn.functional, torch.tensor(X)
    assert same(functional.leaky_relu(torch.tensor(-1.0)), -0.01)
    assert same(functional.pad(x, [0, 2, 1, 0]), ops.pad(X, [[1, 0], [0, 2]]))
    assert same(functional.interpolate(x[None], scale_factor=2), X[None].repeat(2, 2))
    assert same(functional.conv2d(x[None, None], torch.ones(4, 1, 1, 1)).shape, [1, 4, 2, 3])
    assert same(functional.max_pool2d(x[None, None], 2), [[[[0.75]]]])
    assert same(torch.unique(torch.tensor([3, 1])), [1, 3]) and same(x.sort()[0], np.sort(X))
    assert same(x.round(), X.round()) and same(x @ x[0], X @ X[0])


@pytest.mark.parametrize("library", ["np", "torch"])
def test_the_names_exist_and_the_elementwise_ones_agree(library):
    module, count = np if library == "np" else pytest.importorskip("torch"), 0
    if library == "np" and not hasattr(np, "unstack"):
        pytest.skip("the names are those of NumPy 2.1 and later")
    for op_type, names in TABLE["names"].items():
        own = binding_of(op_type)
        inputs = [name for name in inspect.signature(own).parameters if name != "name"]
        for name in (each for each in names.split() if each.startswith(f"{library}.")):
            theirs = operator.attrgetter(name.partition(".")[2])(module)
            if set(inputs) <= {"x", "y"}:
                arrays = [x > 0 if "Logical" in op_type else x for x in (X, Y)[: len(inputs)]]
                with np.errstate(all="ignore"):
                    assert same(own(*arrays), theirs(*map(module.asarray, arrays))), name
                count += 1
    assert count > 35


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("tf.reduce_sum", "sum"),
        ("tf.stack", "pack"),
        ("tf.math.top_k", "top_k_v2"),
        ("tf.nn.conv2d_transpose", "conv2d_backprop_input"),
        ("tf.image.resize", "resize_bilinear"),
        ("tf.sparse.reshape", "sparse_reshape"),
        ("tf.strings.join", "string_join"),
        ("tf.nn.depthwise_conv2d", "depthwise_conv2d_native"),
        ("numpy.clip", "clip_by_value"),
        ("torch.cat", "concat_v2"),
        ("torch.nn.functional.embedding", "gather_v2"),
    ],
)
def test_an_op_is_shown_under_another_name(name, function):
    text = tfops.describe_op(name)
    assert f"see ops.{function}." in text and f"ops.{function}(" in text
    assert f".{name.rpartition('.')[2]}`" in getattr(ops, function).__doc__


@pytest.mark.parametrize("name", ["tf.signal.frame", "tf.image.stateless_random_crop"])
def test_an_op_with_similar_letters_is_not_named(name):
    with pytest.raises(tfops.ArgumentValueError):
        tfops.describe_op(name)


def test_each_name_belongs_to_a_library_and_those_of_tf_exist():
    rows = [line.split() for line in OTHER_NAMES.splitlines()]
    if tf.__version__.startswith("2.18."):
        rows = [row for row in rows if row[1] not in ("DecodeJxl", "DecodeWebP")]  # They are newer.
    names = [name.split(".") for name, *_ in rows]
    assert {library for library, *_ in names} == {"tf", "np", "F", "torch", "torchvision"}
    paths = [path for library, *path in names if library == "tf"]
    assert all(callable(functools.reduce(getattr, path, tf)) for path in paths)


def test_errors_and_searches_name_the_op():
    with pytest.raises(AttributeError, match=r"For tf\.reduce_sum or .*, see ops\.sum\."):
        ops.reduce_sum  # noqa: B018
    with pytest.raises(AttributeError, match=r"the ops that it builds: ops\.mul, ops\.sigmoid"):
        ops.silu  # noqa: B018
    with pytest.raises(TypeError, match=r"For tf\.stack, use pack\."):
        ops.stack([X, Y])
    with pytest.raises(tfops.ArgumentValueError, match=r"torch\.cat, see ops\.concat_v2"):
        tfops.describe_op("jnp.cat")
    assert next(iter(tfops.find_ops("unsqueeze"))) == "expand_dims"


@pytest.mark.parametrize("function", [ops.relu, ops.sqrt, ops.elu, ops.round, ops.l2_loss])
def test_each_listed_dtype_runs(function):
    [listed] = re.findall(r"T: ([\w, ]+)\.", " ".join(function.__doc__.split()))
    for name in listed.split(", "):
        x = tf.bitcast(tf.ones([2], tf.int8), tf.qint8) if name == "qint8" else tf.ones([2], name)
        assert function(x).output().dtype == name
