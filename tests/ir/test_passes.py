"""Each pass on the cases that it is for, and all of them on random graphs."""

import functools
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import Phase, example, given, settings, strategies as st
from keras import layers

import tfops
from tests.ir.test_rewrite import X, captured, checked, op_types, run
from tests.shapes.test_loops import control_flow
from tests.support import python
from tfops import ir, judge, ops
from tfops.ir import GraphIr, Rule, passes

pytestmark = pytest.mark.slow


def floats(*shape):
    return np.random.default_rng(sum(shape)).uniform(0.5, 1.5, shape).astype("f")


def simplified(build, x=X, change=passes.simplify, **options):
    """The ops that are left, but for inputs, constants and the output. The result is the same."""
    before = captured(build, **{"shape": ("n", *x.shape[1:])} | options)
    after = change(before)
    np.testing.assert_allclose(run(after, x), run(before, x), 1e-5, 1e-5, strict=True)
    return [op for op in op_types(after) if op not in ("Placeholder", "Const", "Identity")]


def test_constants_and_solved_shapes_are_folded():
    build = lambda x: tf.reshape(x, tf.shape(x)[1:] * 2) * tf.sqrt(tf.range(4.0))  # noqa: E731
    assert simplified(build, change=passes.fold_constants) == ["Reshape", "Mul"]


def test_what_is_never_folded():
    def build(x):
        large = ops.fill([1000, 1000], 0.5).output() + tf.range(1000.0)
        quantised = tf.quantization.fake_quant_with_min_max_args(X)
        failing = tf.cond(x[0, 0] > 9, lambda: tf.gather(X, 7), lambda: X[0])
        return x + large[0, 0] + tf.random.uniform([], 0, 1e-9) + quantised + failing

    kept = {"Fill", "RandomUniform", "FakeQuantWithMinMaxArgs", "GatherV2"}
    assert kept <= set(op_types(passes.fold_constants(captured(build))))


NORMS = {
    "fused": lambda y, c: ops.fused_batch_norm_v3(y, *[floats(c)] * 4, is_training=False).y(),
    "arithmetic": lambda y, c: tf.nn.batch_normalization(y + floats(c), *floats(4, c), 1e-3),
    "one factor for all": lambda y, c: 1 - y * [2.0] / 4 + [1.0],
}
LINEAR = {
    "Conv2D": (lambda x: tf.nn.conv2d(x, floats(2, 2, 3, 2), 2, "SAME"), 2),
    "DepthwiseConv2dNative": (
        lambda x: tf.nn.depthwise_conv2d(x, floats(2, 2, 3, 2), [1] * 4, "SAME"),
        6,
    ),
    "Conv2DBackpropInput": (
        lambda x: tf.nn.conv2d_transpose(x, floats(2, 2, 5, 3), [2, 8, 8, 5], 2),
        5,
    ),
    "BatchMatMulV2": (lambda x: ops.batch_mat_mul_v2(x, floats(4, 3), adj_y=True).output(), 4),
}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("op_type", LINEAR)
def test_batch_norms_are_folded(op_type, norm):
    linear, channels = LINEAR[op_type]
    build = lambda x: NORMS[norm](linear(x), channels)  # noqa: E731
    assert simplified(build, floats(2, 4, 4, 3), passes.fold_batch_norms) == [op_type, "BiasAdd"]


def test_batch_norms_that_must_stay():
    conv = LINEAR["Conv2D"][0]
    for build, op_type in [
        (lambda x: ops.fused_batch_norm_v3(conv(x), *[floats(2)] * 4).y(), "FusedBatchNormV3"),
        (lambda x: conv(x) * floats(2, 1), "Mul"),
        (lambda x: (y := conv(x)) * floats(2) + y, "Mul"),
        (lambda x: floats(2) / conv(x), "RealDiv"),
    ]:
        assert op_type in simplified(build, floats(2, 4, 4, 3))


def test_batch_norms_as_keras_writes_them():
    kinds = [layers.Conv1D(4, 3), layers.Conv1D(4, 2, dilation_rate=2), layers.Dense(5)]
    model = keras.Sequential([keras.Input((9, 3))])
    for layer in kinds:
        for each in (layer, layers.BatchNormalization(), layers.ReLU()):
            model.add(each)
    model.set_weights([floats(*w.shape) for w in model.weights])
    function = tf.function(lambda x: tf.identity(model(x), "y"))
    graph_def = tfops.freeze(function.get_concrete_function(tf.TensorSpec([2, 9, 3], name="x")))
    before = GraphIr.from_graph(graph_def, ["y"])
    after = passes.simplify(before)
    assert not {"Mul", "AddV2"} & set(op_types(after))
    np.testing.assert_allclose(run(after, floats(2, 9, 3)), run(before, floats(2, 9, 3)), 1e-5)


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: tf.stop_gradient(-tf.negative(x) * 1 + np.zeros(2, "f"))[:, :] / 1, []),
        (lambda x: x + np.zeros((3, 1, 1), "f"), ["AddV2"]),
        (lambda x: x[::-1], ["StridedSlice"]),
        (lambda x: tf.exp(x) - tf.exp(x), ["Exp", "Sub"]),
        (lambda x: tf.transpose(tf.identity(tf.transpose(x))), []),
        (
            lambda x: tf.transpose(tf.transpose(x[..., None], [1, 2, 0]), [1, 2, 0]),
            ["StridedSlice", "Transpose"],
        ),
        (lambda x: tf.squeeze(tf.reshape(x, [-1, 2, 1]), 2), []),
        (lambda x: tf.reshape(tf.expand_dims(x, 0), [tf.shape(x)[0] * 2]), ["Reshape"]),
    ],
)
def test_what_simplify_takes_out(build, left):
    assert simplified(build) == left


@pytest.mark.parametrize("is_old", [True, False])
def test_a_dead_branch_goes(is_old):
    def build(x):
        looped = lambda: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * y + 1], [x])[0]  # noqa: E731
        flag = ops.greater(ops.shape(x)[1], ops.identity(ops.const(value=1, dtype=tf.int32))).z()
        inner = lambda: tf.cond(~flag, looped, lambda: tf.exp(x))  # noqa: E731
        return tf.cond(flag, inner, lambda: checked(x))

    assert simplified(build, is_old=is_old) == ["Exp"]


@pytest.mark.parametrize("is_old", [True, False])
def test_what_only_a_dead_branch_reads_still_has_its_effects(is_old):
    def build(x):
        early, flag = checked(x), ops.greater(ops.shape(x)[1], 1).z()
        return tf.cond(flag, lambda: tf.exp(x), lambda: -early)

    assert "Assert" in op_types(passes.simplify(captured(build, is_old=is_old)))


@pytest.mark.parametrize(
    ("first", "second", "count"), [([0.3, 7], 0.5, 1), ([0.3, 7], 0.3, 2), ([3e38, 1], 4, 2)]
)
def test_a_power_of_two_moves_into_a_constant_factor(first, second, count):
    before = captured(lambda x: np.float32(first) * tf.tanh(x) * second)
    after = passes.simplify(before)
    assert op_types(after).count("Mul") == count
    np.testing.assert_array_equal(run(after, floats(3, 2) / 100), run(before, floats(3, 2) / 100))


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
@pytest.mark.parametrize(("first", "second"), [(-100, -30), (-130, 30), (30, -130)])
def test_factors_are_not_joined_where_a_subnormal_is_flushed_to_zero(dtype, first, second):
    def build(x):
        a, c = (tf.constant(2.0**power, dtype) for power in (first, second))
        return a * tf.cast(x, dtype) * c

    assert op_types(passes.simplify(captured(build))).count("Mul") == 2


def test_the_origin_of_a_tensor_follows_edits():
    with tf.Graph().as_default() as graph:
        tf.identity(tf.identity(tf.identity(tf.constant(1.0), "a"), "b"), "c")
    editor = ir.Editor(GraphIr.from_graph(graph))
    [result] = editor.node("c").outputs
    assert editor.constant(result) == 1
    editor.set_op(editor.node("b"), "Neg", *editor.node("a").outputs)
    assert editor.constant(result) is None


# Random graphs. Each tensor is float32[n, 2].


class RandomGraph:
    def __init__(self, random, x, is_old):
        self.random, self.x = random, x
        self.total = tf.compat.v1.get_variable("total", initializer=[1.0, 2.0], use_resource=True)
        self.old = tf.compat.v1.get_variable("old", initializer=[1.0, 2.0], use_resource=False)
        self.steps = (
            [self.plain] * 4 + [self.spatial] * 2 + [self.branch, self.loop, self.call, self.state]
        )
        self.is_top = True
        self.kinds = random.choice([1, 1, 3])  # passes leave much alone near the other two
        self.last = []  # the step with state before this one, so that their order is fixed

    def grow(self, values, count):
        values = list(values)
        for _ in range(count):
            pick = lambda: self.random.choice(values[-3:])  # noqa: E731
            values.append(self.random.choice(self.steps)(pick(), pick()))
        return values[-1]

    def inner(self, *values):
        was_top, self.is_top = self.is_top, False
        steps, self.steps = self.steps, self.steps[: -1 if was_top else 6] + self.steps[-1:]
        try:
            return self.grow(values, self.random.randint(0, 3))
        finally:
            self.is_top, self.steps = was_top, steps

    def plain(self, a, b):
        weights = np.float32([[0.5, -0.25], [0.125, 0.5]])
        return self.random.choice([
            lambda: a * 1, lambda: 0 + a, lambda: tf.identity(a), lambda: -ops.neg(a),
            lambda: a - b,
            lambda: tf.tanh(a * b * [0.3, 3] * 0.5), lambda: a @ weights,
            lambda: a * [0.5, 2] + [1, -1],
            lambda: tf.transpose(tf.transpose(a)), lambda: tf.identity_n([a, b])[1],
            lambda: tf.reshape(tf.reshape(a, [-1]), tf.shape(b)), lambda: tf.zeros_like(a),
            lambda: tf.zeros(tf.shape(a)) + tf.cast(tf.shape(b)[1], tf.float32),
            lambda: a + tf.exp(tf.constant(0.5) * 2), lambda: tf.math.erf(a), lambda: a[::-1],
            lambda: tf.scan(lambda total, row: tf.tanh(total + row), a),
            lambda: tf.clip_by_value(a, -1.0, 1.0) + tf.math.atan(b),
        ])()  # fmt: skip

    def spatial(self, a, b):
        """Spreads the rows over images of 3 x 4 x 2, applies a few layers, and reduces them."""
        x = a[:, None, None] * (floats(3, 4, 2) - 0.75)
        skip = b[:, None, None] + (floats(3, 4, 2) - 1)
        scale, mean, kernel = floats(2), np.float32([0.25, -0.5]), floats(2, 3, 2, 2) / 4 - 0.2

        def first(layer, *images):
            moved = layer(*(tf.transpose(each, [0, 3, 1, 2]) for each in images))
            return tf.transpose(moved, [0, 2, 3, 1])

        norm = functools.partial(tf.compat.v1.nn.fused_batch_norm, is_training=False)
        layers = [
            lambda: tf.nn.conv2d(x, kernel, 1, "SAME"), lambda: tf.nn.bias_add(x, mean),
            lambda: tf.nn.depthwise_conv2d(x, kernel[..., :1], [1] * 4, "SAME"),
            lambda: norm(x, scale, mean, mean, scale)[0], lambda: x * scale - mean,
            lambda: tf.nn.batch_normalization(x, mean, scale, mean, scale, 1e-3),
            lambda: tf.nn.max_pool2d(x, 2, 1, "SAME"), lambda: first(tf.nn.relu, x),
            lambda: first(tf.add, x, skip), lambda: first(lambda y: y * scale[:, None, None], x),
            lambda: first(lambda y: y - tf.reduce_mean(y, [2, -1], keepdims=True), x),
            lambda: first(lambda y: tf.pad(y, [[0, 0], [0, 0], [1, 0], [0, 2]])[:, :, :3, 2:], x),
            lambda: first(lambda y: tf.concat(tf.split(y, 2, 1)[::-1], -3), x),
            lambda: first(lambda y: y + tf.reduce_max(y, 1)[:, None], x),
            lambda: first(lambda y: tf.nn.bias_add(y, mean, "NCHW"), x),
            lambda: first(lambda y: norm(y, scale, mean, mean, scale, data_format="NCHW")[0], x),
        ]  # fmt: skip
        for _ in range(self.random.randint(1, 4)):
            x = self.random.choice(layers)()
        return self.random.choice([
            lambda: tf.reduce_mean(x, [1, 2]), lambda: tf.reduce_max(x, [-3, 2]),
            lambda: tf.reduce_sum(tf.transpose(x, [0, 3, 1, 2]), [2, 3]) / 8,
            lambda: tf.transpose(tf.reduce_mean(tf.transpose(x, [3, 1, 0, 2]), [1, 3])),
        ])()  # fmt: skip

    def branch(self, a, b):
        flags = [lambda: tf.shape(self.x)[0] > 2, lambda: ops.less(ops.size(a[0]), 3).z()]
        flags.append(lambda: ops.logical_not(ops.size(a[0]) > 0).y())
        return tf.cond(self.random.choice(flags)(), lambda: self.inner(a), lambda: self.inner(a, b))

    def loop(self, a, b):
        count = self.random.choice([0, 2, tf.shape(b)[0]])
        body = lambda i, y: (i + 1, tf.ensure_shape(self.inner(b, y), [None, 2]))  # noqa: E731
        shapes = [tf.TensorShape([]), tf.TensorShape([None, 2])]
        return tf.while_loop(lambda i, y: i < count, body, [0, a], shapes, parallel_iterations=1)[1]

    def call(self, a, b):
        return tf.function(lambda a, b: self.plain(self.plain(a, b), b), autograph=False)(a, b)

    def state(self, a, b):
        if not self.is_top:  # it adds a constant, so that its order does not matter
            with tf.control_dependencies([self.count.assign_add(1)]):
                return tf.identity(a)
        with tf.control_dependencies(self.last):
            kind = self.random.randrange(self.kinds)
            if kind == 2:
                own = tf.raw_ops.DeepCopy(x=a) * 1
                earlier = own * 1 + 0.5
                with tf.control_dependencies([earlier]):
                    return earlier + tf.raw_ops.InplaceAdd(x=own, i=[0], v=[[1.0, 1.0]])
            variable = [self.total, self.old][kind]
            earlier = (variable.read_value() + 1) * 1
            with tf.control_dependencies([earlier]):
                self.last = [variable.assign_add(tf.tanh(a[0]))]
        with tf.control_dependencies(self.last):
            return tf.zeros_like(b) + earlier if self.random.random() < 0.5 else tf.identity(b) * 1


PASSES = [
    (passes.inline, 1e-5),
    (passes.fold_constants, 1e-5),
    (passes.fold_batch_norms, 1e-5),
    (passes.simplify, 1e-5),
    (passes.sink_transposes, 1e-5),
    (passes.for_cpu, 1e-5),
    (passes.upgrade_control_flow, 1e-5),
    (lambda graph: passes.simplify(passes.upgrade_control_flow(passes.simplify(graph))), 1e-5),
    (passes.for_tflite, 1e-4),
    (functools.partial(passes.cast_floats, dtype=tf.float16), 0.1),
    (
        lambda graph: graph.rewrite(
            Rule(lambda x: x * 1, lambda x: x), Rule(lambda a, b: a - b, lambda a, b: a + -b)
        ),
        1e-5,
    ),
]


def results(graph, names):
    """Of three runs in one session, with the state after each. TensorFlow optimises nothing."""
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    graph_def = graph.to_graph_def()
    for nodes in (graph_def.node, *(function.node_def for function in graph_def.library.function)):
        for node in nodes:  # a lowered If skips the effects behind an input that it does not read
            node.attr.pop("_lower_using_switch_merge", None)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.graph_util.import_graph_def(graph_def, name="")
        session.run("init")
        found = []
        for rows in (1, 3, 2):
            found += [session.run("y:0", {"x:0": floats(rows, 2) - 1}), *session.run(names)]
    return found


@settings(max_examples=36, phases=[Phase.generate])  # a smaller seed is no simpler
@given(st.integers(0, 2**32), st.booleans())
@example(16, False)  # two regions count on one transpose
@example(7545360, True)  # only a dead Switch reads the result of a side effect
@example(1077932, False)  # nothing in a loop's body depends on a side effect there
@example(23, True)  # a control dependency keeps a batch norm alive
def test_every_pass_keeps_the_results_of_a_random_graph(seed, is_old):
    with tf.Graph().as_default() as graph, control_flow(is_old):
        x = tfops.placeholder(tf.float32, ["n", 2], name="x")
        maker = RandomGraph(random.Random(seed), x, is_old)
        maker.count = tf.compat.v1.get_variable("count", initializer=0, use_resource=True)
        tf.identity(maker.grow([x], 12), "y")
        names = [v.read_value().name for v in (maker.total, maker.old, maker.count)]
        tf.compat.v1.global_variables_initializer()
    before = GraphIr.from_graph(graph, ["y", *names, "^init"])
    expected = results(before, names)
    for change, tolerance in PASSES:
        for a, b in zip(results(change(before), names), expected, strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape), change
            assert judge.errors(b, a, least=1).max() <= tolerance, change


GROUPED = """
import numpy as np, tensorflow as tf
from tests.ir.test_rewrite import captured, op_types, run
from tfops.ir import passes

random = np.random.default_rng(0)
kernel, scale, shift, x = (random.random(s, "f") for s in [(3, 3, 3, 4), 4, 4, (1, 5, 5, 6)])
before = captured(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME") * scale + shift, shape=x.shape)
for change in (passes.fold_batch_norms, passes.simplify):
    assert "Mul" not in op_types(after := change(before))
    np.testing.assert_allclose(run(after, x), run(before, x), 1e-5)
"""


def test_a_grouped_convolution_still_runs_without_onednn():
    process = python("-c", GROUPED, TF_ENABLE_ONEDNN_OPTS="0")
    assert process.returncode == 0, process.stderr[-2000:]
