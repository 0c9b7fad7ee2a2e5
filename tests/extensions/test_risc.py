"""The Risc ops against NumPy, beyond `tfops verify`: eagerly, with unknown shapes, at edges."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import MODES, RISC_CASES as CASES, UNKNOWN_RANK, UNKNOWN_SIZES, XLA, first_output
from tfops import ops
from tfops.runtime import registry
from tfops.runtime.insts.inst import inputs_of
from tfops.verify import differences

FLOATS = [tf.float64, tf.float32, tf.float16, tf.bfloat16]
TOLERANCE = {"float64": 1e-9, "float32": 1e-5, "float16": 4e-3, "bfloat16": 4e-2}
EVERY_DTYPE = [
    dtype
    for dtype in (getattr(tfops, name) for name in tfops.__all__)
    # TensorFlow has no kernel that reads or writes the newest experimental dtypes.
    if isinstance(dtype, tf.DType)
    and dtype.is_numpy_compatible
    and not dtype.name.endswith(("fnuz", "e2m1fn", "int2"))
]
each_case = pytest.mark.parametrize("case", CASES, ids=str)


def assert_close(actual, expected, dtype):
    single = np.asarray(actual).dtype in (np.float32, np.complex64)
    tolerance = max(TOLERANCE[dtype.name], TOLERANCE["float32"] * single)
    actual, expected = np.asarray(actual).astype(complex), np.asarray(expected).astype(complex)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual, expected, tolerance, tolerance * abs(expected).max(initial=0)
    )


def test_every_risc_op_has_a_case():
    registered = {name for name in registry.spellings().values() if name.startswith("Risc")}
    assert len(registered) == 49
    assert registered == {case.op_type for case in CASES} | {"RiscRandomUniform"}


@each_case
@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_values(case, dtype):
    result = MODES["eager"](first_output(case), *case.in_dtype(dtype).arrays)
    assert_close(result, case.expected()[0], dtype)


@each_case
@pytest.mark.parametrize("mode", [UNKNOWN_SIZES, UNKNOWN_RANK, XLA], ids=["sizes", "rank", "xla"])
def test_values_with_unknown_shapes_and_under_xla(case, mode):
    arrays = case.in_dtype(tf.float32).arrays
    # XLA needs sizes and axes as constants.
    result = (
        mode(lambda: first_output(case)(*arrays))
        if mode is XLA
        else mode(first_output(case), *arrays)
    )
    assert_close(result, case.expected()[0], tf.float32)


@each_case
def test_static_shape_and_logical_view(case, graph):
    inputs = [
        tfops.placeholder(x.dtype, x.shape) if x.dtype.kind in "fcb" else tfops.constant(x)
        for x in case.arrays
    ]
    output = tf.convert_to_tensor(first_output(case)(*inputs))
    assert output.shape == np.shape(case.expected()[0])
    assert not any(op.type.startswith("Risc") for op in graph.get_operations())
    inst = tfops.wrap(output.op)
    assert type(inst) is getattr(ops, case.op_type + "Inst")
    assert [id(t) for t in inputs_of(inst)] == [id(t) for t in inputs]
    for name, value in case.attrs.items():
        if not callable(value):
            assert getattr(inst, name)() == (tuple(value) if isinstance(value, list) else value)


@pytest.mark.parametrize("case", [case for case in CASES if case.differentiable], ids=str)
def test_gradients(case):
    shape = np.shape(case.expected()[0])
    weights = np.random.default_rng(1).integers(1, 5, shape) / 2
    expected = [s.middle for s in differences.of_case(case, [weights, 0][: len(case.expected())])]

    def loss(*inputs):
        output = tf.convert_to_tensor(first_output(case)(*inputs))
        return tf.math.real(output * weights.astype(output.dtype.as_numpy_dtype))

    runs = [*((MODES["eager"], d) for d in FLOATS), (MODES["function"], tf.float32),
            (MODES["graph"], tf.float64), (UNKNOWN_SIZES, tf.float32)]  # fmt: skip
    for mode, dtype in runs:
        found = mode.gradients(loss, *case.in_dtype(dtype).arrays)
        for actual, wanted in zip(found, expected, strict=True):
            loose = tf.float32 if dtype == tf.float64 else dtype  # differences are not exact
            assert_close(np.zeros_like(wanted) if actual is None else actual, wanted, loose)


@pytest.mark.parametrize("dtype", EVERY_DTYPE, ids=lambda dtype: dtype.name)
def test_ops_that_take_any_dtype(mode, dtype):
    values = np.array([[[0, 1, 1], [1, 0, 0]]])
    convert = {"string": str, "bool": bool}.get(dtype.name, int)
    literal = np.vectorize(convert, [object])(values).tolist()

    def moved():
        x = tfops.constant(literal, dtype)
        squeezed = ops.risc_squeeze(x)
        results = [
            squeezed,
            ops.risc_transpose(squeezed, [1, 0]),
            ops.risc_broadcast(x, [2, 2, 3]),
            ops.risc_concat([x, x], 1),
            ops.risc_gather(x, [2, 0], 2),
            ops.risc_bitcast(x, DstT=dtype),
        ]
        assert {tf.convert_to_tensor(result).dtype for result in results} == {dtype}
        if dtype == tf.string:
            return [tf.strings.to_number(result) for result in results]
        return [ops.risc_cast(result, DstT=tf.float32) for result in results]

    expected = [values[0], values[0].T, np.tile(values, (2, 1, 1)), np.tile(values, (1, 2, 1)),
                values[..., [2, 0]], values]  # fmt: skip
    assert [result.tolist() for result in mode(moved)] == [array.tolist() for array in expected]


def test_cast_between_all_numeric_dtypes():
    numeric = [dtype for dtype in EVERY_DTYPE if dtype != tf.string]
    for source, target in itertools.product(numeric, numeric):
        x = ops.risc_cast([0.0, 1.0], DstT=source)
        y = ops.risc_cast(x, DstT=target).y()
        assert y.dtype == target
        assert ops.risc_cast(y, DstT=tf.float32).y().numpy().tolist() == [0, 1], (source, target)
    with pytest.raises(tfops.DTypeError, match=r"RiscCast: string cannot be cast"):
        ops.risc_cast("1", DstT=tf.int32)


def test_bitcast_changes_the_last_axis(mode):
    assert mode(lambda: ops.risc_bitcast(np.uint16(0x0102), DstT=tf.uint8)).tolist() == [2, 1]
    assert mode(lambda: ops.risc_bitcast([True, True], DstT=tf.int16)) == 0x0101
    assert mode(lambda: ops.risc_bitcast(np.uint16(1), DstT=tf.bool)).tolist() == [True, False]


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_random_uniform(graph, dtype):
    seeded = ops.risc_random_uniform(tfops.constant([100, 100], dtype), seed=7)
    free = ops.risc_random_uniform([8])
    first, second = (tfops.run([seeded, free]) for _ in range(2))
    assert seeded.output().shape == (100, 100) and first[0].dtype == np.float32
    assert 0 <= first[0].min() < 0.01 and 0.99 < first[0].max() < 1
    assert abs(first[0].mean() - 0.5) < 0.02
    assert (first[0] == second[0]).all() and (first[1] != second[1]).any()


INDEXED = [case for case in CASES if any(x.dtype == np.int32 for x in case.arrays)]


@pytest.mark.parametrize("case", [c for c in INDEXED if c.differentiable], ids=str)
def test_int64_indices(case):
    arrays = [x.astype(np.int64) if x.dtype == np.int32 else x for x in case.arrays]
    for mode in (MODES["eager"], UNKNOWN_RANK):
        assert_close(mode(first_output(case), *arrays), case.expected()[0], tf.float64)
    assert MODES["graph"].gradients(first_output(case), *arrays)[0] is not None


def test_remainder_at_the_edges(mode):
    x = np.array([0, -0.0, -4, 5.5, -5.5, 3, np.inf, 1, 1e300])
    y = np.array([2, 2, 2, -2, -2, np.inf, 2, 0, 7])
    result = mode(ops.risc_rem, x, y)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, np.fmod(x, y))
    assert np.signbit(result[:3]).tolist() == [False, True, True]
    assert mode.gradients(ops.risc_rem, x[:1], y[:1])[0] == 1


@pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.name)
def test_sort_puts_nan_last_and_takes_empty_input(mode, dtype):
    def ascending(x):
        return ops.risc_sort(x, 0, direction="ASCENDING")

    x = np.array([2, np.nan, -np.inf, -np.nan, np.inf, -1, 0])
    result = mode(ascending, x.astype(dtype.as_numpy_dtype))
    np.testing.assert_array_equal(result.astype(float), np.sort(x))
    for shape in [(0, 2), (2, 0)]:
        assert mode(ascending, np.zeros(shape, dtype.as_numpy_dtype)).shape == shape


UNEQUAL = [((2, 3), (3,)), ((2, 1), (2, 3)), ((1,), ()), ((1, 1), (1,)), ((0,), (1,))]


@pytest.mark.parametrize("shapes", UNEQUAL)
@pytest.mark.parametrize(
    "build",
    [ops.risc_add, ops.risc_rem, lambda x, y: ops.risc_binary_comparison(x, y, op_type="LT")],
)
def test_unequal_shapes_point_to_risc_broadcast(build, shapes):
    for mode in (*MODES.values(), UNKNOWN_SIZES, UNKNOWN_RANK):
        with pytest.raises(tfops.Error, match="risc_broadcast"):
            mode(build, *map(np.ones, shapes))


def test_unequal_shapes_fail_under_xla_too():
    spec = tf.TensorSpec([None])
    add = tf.function(lambda x, y: ops.risc_add(x, y).z(), [spec, spec], jit_compile=True)
    assert add([1.0, 2.0], [1.0, 2.0]).numpy().tolist() == [2, 4]
    with pytest.raises(tf.errors.InvalidArgumentError):
        add([1.0, 2.0], [1.0])


def test_equal_shapes_complete_each_other(graph):
    x, y = (tfops.placeholder(tfops.float32, shape) for shape in ([None, 1], [4, None]))
    assert ops.risc_add(x, y).z().shape == (4, 1)


IMAGE = np.ones((1, 3, 3, 1), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.risc_sort([1.0], 1, direction="ASCENDING"), "RiscSort: argument 'axis'"),
        (lambda: ops.risc_sort([1.0], [0], direction="ASCENDING"), "RiscSort: argument 'axis'"),
        (
            lambda: ops.risc_sort(
                1.0, tf.random.uniform([], 0, 1, tf.int32), direction="ASCENDING"
            ),
            "RiscSort",
        ),
        (lambda: ops.risc_conv(IMAGE, IMAGE, strides=[1, 1]), "RiscConv: attr 'strides'"),
        (lambda: ops.risc_conv(IMAGE, IMAGE, strides=[1, 0, 1, 1]), "RiscConv: attr 'strides'"),
        (lambda: ops.risc_conv(IMAGE[0], IMAGE, strides=[1] * 4), "RiscConv: argument 'input'"),
        (lambda: ops.risc_transpose(IMAGE, [0, 1]), "RiscTranspose: .*'perm'"),
        (lambda: ops.risc_unary(1.0, op_type="ABS"), "RiscUnary: attr 'op_type'.*'ABL'"),
    ],
)
def test_bad_calls_name_the_risc_op(mode, call, message):
    with pytest.raises(tfops.Error, match=message):
        mode(call)


def test_sort_refuses_a_bad_axis_at_run_time():
    with pytest.raises(tfops.RunError, match="out of bounds"):
        UNKNOWN_RANK(
            lambda x, axis: ops.risc_sort(x, axis, direction="ASCENDING"), np.ones(2), np.int32(1)
        )
