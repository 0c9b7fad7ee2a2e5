"""An Inst in place of its outputs: operators, indexing, unpacking, truth and NumPy."""

import operator

import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import ops
from tfops.runtime import registry

A, B = np.float32([[1, -2], [3, 4]]), np.float32([[2, 1], [3, 2]])
ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lt",
    "le",
    "gt",
    "ge",
]


def test_operators_on_either_side(mode):
    def results(a, b):
        left, right = ops.identity(a), ops.identity(b)
        pairs = [(left, right), (left, b), (a, right), (left, B), (A, right)]
        return [[getattr(operator, name)(*pair) for pair in pairs] for name in ARITHMETIC]

    for name, found in zip(ARITHMETIC, mode(results, A, B), strict=True):
        np.testing.assert_allclose(found, [getattr(operator, name)(A, B)] * 5, 1e-6, err_msg=name)


def test_numbers_logic_and_unary_operators(mode):
    def results(a):
        x, positive = ops.identity(a), ops.greater(a, 0)
        return [2 - x, x / 2, 2**x, np.float32(2) * x, -x, abs(x), ~positive, True ^ positive,
                positive & (x < 4), positive | False]  # fmt: skip

    expected = [2 - A, A / 2, 2**A, 2 * A, -A, abs(A), A < 0, A < 0, (A > 0) & (A < 4), A > 0]
    np.testing.assert_allclose(mode(results, A), expected, 1e-6)


def test_indexing_takes_insts(mode):
    def results(a):
        x, one = ops.identity(a), ops.rank(a[0])
        return [x[1], x[one], x[:, one], x[one:, None][0, 0], x[..., ::-1][0]]

    np.testing.assert_equal(mode(results, A), [[3, 4], [3, 4], [-2, 4], [3, 4], [-2, 1]])


def test_unpacking(mode):
    def results(a):
        values, indices = ops.top_k_v2(a, 1)
        left, right = ops.split(1, a, num_split=2)
        rows, columns = ops.shape(a[:1])
        (splits,), flat = ops.ragged_gather([[0, 1, 2]], a[0], [1], OUTPUT_RAGGED_RANK=1)
        return [values, indices, left, right, ops.unpack(a, num=2)[-1], rows, columns, splits, flat]

    expected = [[[1], [4]], [[0], [1]], [[1], [3]], [[-2], [4]], [3, 4], 1, 2, [0, 1], [-2]]
    np.testing.assert_equal(list(mode(results, A)), list(map(np.array, expected)))


def test_unpacking_needs_a_known_first_size(graph):
    for shape in ([], [None], None):
        with pytest.raises(tfops.ArgumentTypeError, match="first axis, whose size must be known"):
            _, _ = ops.neg(tfops.placeholder(tfops.float32, shape))


def test_every_inst_with_one_output_has_output():
    for op in map(registry.describe, set(registry.spellings().values())):
        outputs = op.signature.outputs
        if len(outputs) == 1:
            hiding = [m for m in op.signature.members() if m.python_name == "output"]
            assert callable(op.inst.output) and hiding in ([], [outputs[0]]), op.op_type
    total = ops.add_v2(1, 2)
    assert total.output() is total.z()
    parts = ops.dynamic_partition([1, 2], [1, 0], num_partitions=2)
    assert [part.numpy().tolist() for part in parts.output()] == [[2], [1]]


def test_truth_is_that_of_the_output():
    def magnitude(x):
        return -x if ops.less(x, 0.0) else x

    assert [float(magnitude(tf.constant(x))) for x in (5.0, -5.0)] == [5, 5]
    with pytest.raises(tfops.GraphError, match=r"\.output\(\) to an `if` in a tf\.function"):
        tf.function(magnitude)(tf.constant(5.0))
    assert not (ops.size(np.zeros(0)) or ops.add_v2(0.0, 0.0) or ops.identity(""))
    assert ops.size([7]) and ops.identity([2.5]) and ops.top_k_v2([0], 1) and ops.no_op()
    for values in ([1, 1], np.zeros(0)):
        with pytest.raises(ValueError, match="neither true nor false"):
            bool(ops.identity(values))
    assert 4 in ops.square([1, 2]) and 2 not in ops.square([1, 2])


def test_a_node_has_no_value(graph):
    for inst in (ops.less(1, 2), ops.add_v2(0, 0)):
        for read in (bool, np.asarray, float, int, complex):
            with pytest.raises(tfops.GraphError, match=r"is in a graph.*ops\.if_"):
                read(inst)


@pytest.mark.parametrize("compare", [operator.eq, operator.ne])
def test_equality_is_elementwise(mode, compare):
    def results(scores, labels):
        best, wanted = ops.arg_max(scores, 1), ops.cast(labels, DstT=tf.int64)
        pairs = [(best, wanted), (best, wanted.y()), (best, ops.zeros_like(best)), (best, best)]
        hits = [compare(*pair) for pair in pairs]
        return [tf.cast(each, tf.float32) for each in hits], ops.select_v2(hits[0], 1, 0), ~hits[0]

    found, chosen, negated = mode(results, A, np.int32([0, 0]))
    expected = compare(np.array([0, 1]), 0)
    np.testing.assert_equal(np.array(found), [expected] * 3 + [compare(expected, expected)])
    assert chosen.tolist() == expected.tolist() == (~negated).tolist()


def test_a_traced_branch_on_equality_goes_by_values():
    def sign(x):
        return tf.constant(1.0) if ops.abs(x) == ops.identity(x) else tf.constant(-1.0)

    for function in (sign, tf.function(sign)):
        assert [float(function(tf.constant(x))) for x in (2.0, -2.0)] == [1, -1]
    with pytest.raises(tfops.GraphError, match=r"no truth yet; use ops\.equal"):
        tf.function(sign, autograph=False)(tf.constant(2.0))


def test_containers_find_the_insts_of_a_graph_by_node(graph):
    a, b, pair = ops.neg(1.0), ops.neg(1.0), ops.top_k_v2([1], 1)
    count = len(graph.get_operations())
    assert tfops.wrap(a.op) == a and a != b and tfops.wrap(pair.op) == pair and pair != a
    assert a in [pair, b, a] and a not in [b, pair] and [b, a].index(a) == 1
    assert {a: 1, b: 2}[tfops.wrap(b.op)] == 2 and len({a, b, tfops.wrap(a.op)}) == 2
    assert len(graph.get_operations()) == count
    with pytest.raises(TypeError, match=r"ops\.equal"):
        tf.cast(pair == pair, tf.float32)


@pytest.mark.parametrize("data", [0, 0.5, True, np.float32(0), np.zeros(2), [2, 3]], ids=repr)
def test_equality_with_data_is_an_error(data):
    inst = ops.abs([0.0, 1.0])
    for compare in (operator.eq, operator.ne):
        for pair in ((inst, data), (data, inst)):
            with pytest.raises(TypeError, match=r"use ops\.equal"):
                compare(*pair)
    with pytest.raises(TypeError, match=r"use ops\.equal"):
        operator.eq(ops.as_string(1), "1")
    assert inst in [inst] and inst not in [None, "name", (inst,)]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda one: tf.gather(A, [1], axis=one(1)),
        lambda one: tf.pad(A, [[1, 0], [0, 1]], constant_values=one(1.0)),
        lambda one: tf.linalg.lstsq(A, B, l2_regularizer=one(1.0)),
        lambda one: tf.function(lambda x: tf.add(x, A))(one(1.0)),
    ],
    ids=["gather", "pad", "lstsq", "function"],
)
def test_tensorflow_may_probe_an_inst_before_converting_it(use, traced):
    result = (tf.function if traced else lambda f: f)(lambda: use(ops.identity))()
    np.testing.assert_allclose(result, use(lambda value: value), rtol=1e-6)


def test_a_function_receives_an_inst_with_its_accessors():
    assert tf.function(lambda inst: inst.y() + inst.x().tensor * 3)(ops.neg(1.0)).numpy() == 2


def test_autograph_does_not_pass_for_tensorflow():
    @tf.function
    def misuse(read):
        return read(ops.neg(1.0))

    with pytest.raises(tfops.GraphError, match="is in a graph"):
        misuse(np.asarray)
    with pytest.raises(TypeError, match=r"use ops\.equal"):
        misuse(lambda inst: operator.eq(inst, 0))


def test_numpy_and_python_read_an_eager_value():
    array = np.asarray(ops.neg(A))
    assert array.dtype == np.float32 and array.tolist() == (-A).tolist()
    assert np.array(ops.neg(A), np.int64).tolist() == [[-1, 2], [-3, -4]]
    assert (float(ops.neg(1.5)), int(ops.neg(1.5)), "abc"[ops.rank([0])]) == (-1.5, -1, "b")
    kept = ops.neg(A)
    np.array(kept)[:] = 0
    assert np.asarray(kept)[0, 0] == -1


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    "use",
    [tf.stack, lambda ys: tf.concat(ys, 0), lambda ys: tf.add(*ys), sum],
    ids=["stack", "concat", "add", "sum"],
)
def test_tensorflow_keeps_the_gradient_of_an_inst(use, traced):
    """It would lose it if it read the Inst as an array."""
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = ops.square(x)
        total = (tf.function if traced else lambda f: f)(lambda: tf.reduce_sum(use([y, y])))()
    assert tape.gradient(total, x).numpy().tolist() == [4, 8]
