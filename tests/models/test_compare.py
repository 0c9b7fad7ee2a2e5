"""`tfops.compare` finds planted faults, and passes right rewrites that round differently."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.models.small import X, module_folder, v1
from tfops import Model, compare, ir, judge, ops, testing
from tfops.ir import passes

ROWS, IMAGES = tf.TensorSpec([None, 8]), tf.TensorSpec([None, None, None, 2])
INTEGERS, FLAG, SCALAR = (
    tf.TensorSpec([None], tf.int32),
    tf.TensorSpec([], tf.bool),
    tf.TensorSpec([]),
)
RANDOM = np.random.default_rng(0)
W, V, KERNEL = (RANDOM.normal(size=s).astype("f") for s in [(8, 8), (8, 8), (3, 3, 2, 4)])
TABLE = RANDOM.normal(size=(50, 4)).astype("f")


def models(first, second, *specs):
    inputs = dict(zip("xyz", specs or [ROWS], strict=False))
    return [Model.from_function(lambda *xs, f=f: f(*xs), **inputs) for f in (first, second)]


def size(x, axis):
    return tf.cast(tf.shape(x)[axis], x.dtype)


def masked(x, scale, mask=-1e9):
    return x * scale + np.float32([0, 0] + [mask] * 6)


def with_bfloat16(scale):
    return lambda x: {"y": x * scale, "other": tf.cast(tf.cast(x, tf.bfloat16), tf.float32)}


def layer_norm(x, epsilon=1e-5):
    centred = x - tf.reduce_mean(x, -1, True)
    return centred * tf.math.rsqrt(tf.reduce_mean(centred**2, -1, True) + epsilon)


def halved(x, limit):
    return tf.while_loop(lambda y: tf.reduce_sum(y) < limit, lambda y: [y * 2], [x])[0]


FAULTS = {
    "abs": (tf.abs, tf.identity),
    "relu6": (tf.nn.relu6, tf.nn.relu),
    "slope": (lambda x: tf.nn.leaky_relu(x, 0.3), lambda x: tf.nn.leaky_relu(x, 0.1)),
    "overflow": (tf.nn.softplus, lambda x: tf.math.log(1 + tf.exp(x))),
    "division": (lambda x: x // 3, lambda x: tf.truncatediv(x, 3), INTEGERS),
    "ties": (lambda x: tf.argmax(x, 1), lambda x: 7 - tf.argmax(x[:, ::-1], 1)),
    "rare value": (lambda x: tf.where(x > 100, 1.0, x), lambda x: tf.where(x > 100, 2.0, x)),
    "far threshold": (lambda x: tf.where(x > 7e4, 1.0, x), lambda x: tf.where(x > 7e4, 2.0, x)),
    "on the threshold": (
        lambda x: tf.where(x > 37.5, 1.0, x),
        lambda x: tf.where(x >= 37.5, 1.0, x),
    ),
    "scalar threshold": (
        lambda x: tf.where(x > 7, 1.0, x),
        lambda x: tf.where(x >= 7, 1.0, x),
        SCALAR,
    ),
    "equality": (lambda x: tf.where(x == 17, 1.0, x), lambda x: tf.where(x == 17, 2.0, x)),
    "true branch": (
        lambda x, y: tf.cond(y, lambda: x, lambda: -x),
        lambda x, y: tf.cond(y, lambda: 2 * x, lambda: -x),
        ROWS,
        FLAG,
    ),
    "false branch": (
        lambda x, y: tf.cond(y, lambda: x, lambda: -x),
        lambda x, y: tf.cond(y, lambda: x, lambda: x),
        ROWS,
        FLAG,
    ),
    "branch on a mean": (
        lambda x: tf.cond(tf.reduce_mean(x) < -500, lambda: x, lambda: -x),
        lambda x: tf.cond(tf.reduce_mean(x) < -500, lambda: 2 * x, lambda: -x),
    ),
    "epsilon": (lambda x: tf.math.log((1 - x) + 1e-9), lambda x: tf.math.log(1 - x)),
    "other epsilon": (layer_norm, lambda x: layer_norm(x, 1e-6)),
    "mask": (lambda x: masked(x, 1), lambda x: masked(x, 1.05)),
    "small mask": (lambda x: masked(x, 1, -1e4), lambda x: masked(x, 1.001, -1e4)),
    "bfloat16 elsewhere": (with_bfloat16(1.0), with_bfloat16(1.01)),
    "height": (lambda x: x * size(x, 1), lambda x: x * size(x, 2), IMAGES),
    "batch": (lambda x: x - tf.reduce_mean(x, 0), lambda x: x - (x[0] + x[-1]) / 2),
    "padding": (
        lambda x: tf.nn.conv2d(x, KERNEL, 2, "SAME"),
        lambda x: tf.nn.conv2d(x, KERNEL, 2, [[0, 0], [0, 1], [0, 1], [0, 0]]),
        IMAGES,
    ),
    "after strides": (
        lambda x: tf.reduce_mean(x[:, ::32, ::32], [1, 2]),
        lambda x: tf.reduce_sum(x[:, ::32, ::32], [1, 2]),
        IMAGES,
    ),
    "in float16": (lambda x: x * 2, lambda x: x * 2.1, tf.TensorSpec([None, 8], tf.float16)),
    "rounding": (tf.round, lambda x: tf.floor(x + 0.5)),
    "sign of zero": (tf.sign, lambda x: tf.where(x >= 0, 1.0, -1.0)),
    "modulo": (lambda x: x % 2.0, lambda x: tf.raw_ops.Mod(x=x, y=2.0)),
    "naive softmax": (tf.nn.softmax, lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), 1, True)),
    "gelu": (tf.nn.gelu, lambda x: tf.nn.gelu(x, approximate=True)),
    "dtype": (lambda x: tf.cast(x, tf.float64), tf.identity),
    "missing output": (lambda x: {"a": x, "b": -x}, lambda x: {"a": x}),
    "last row": (
        lambda x: tf.gather(TABLE, x),
        lambda x: tf.gather(TABLE, tf.minimum(x, 48)),
        INTEGERS,
    ),
    "a failure": (tf.identity, lambda x: tf.debugging.check_numerics(tf.sqrt(x), "") * 0 + x),
    "one sample for two": (
        lambda x: x + tf.random.uniform([8]) - tf.random.uniform([8]),
        lambda x: x + tf.random.uniform([8]) * 0,
    ),
    "upper case": (tf.strings.lower, tf.identity, tf.TensorSpec([None], tf.string)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_and_its_feeds_repeat_it(name):
    first, second = models(*FAULTS[name])
    for seed in range(3):
        found = compare(first, second, seed=seed)
        assert not found.ok, found
    if name != "missing output":
        again = compare(first, second, found.feeds)
        assert not again.ok and again.trials == 1
    assert compare(first, first).ok


def attention(x, scaled_early):
    q, k = x @ W, x @ V
    scores = (
        tf.matmul(q * 0.35, k, transpose_b=True)
        if scaled_early
        else 0.35 * tf.matmul(q, k, transpose_b=True)
    )
    return tf.nn.softmax(scores) @ x


def pixels(x, scale):
    return tf.nn.conv2d(x, KERNEL * scale, 1, "SAME") / scale


REWRITES = {
    "tanh": (tf.tanh, lambda x: 2 * tf.sigmoid(2 * x) - 1),
    "sigmoid": (tf.sigmoid, lambda x: 0.5 * (1 + tf.tanh(x / 2)), SCALAR),
    "complement": (lambda x: tf.sigmoid(-x), lambda x: 1 - tf.sigmoid(x)),
    "softplus": (tf.nn.softplus, lambda x: tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))),
    "products": (lambda x: (x @ W) @ V, lambda x: x @ (W @ V)),
    "sum": (tf.reduce_sum, lambda x: tf.reduce_sum(tf.reduce_sum(x[::-1], 0))),
    "division": (lambda x: x / 3, lambda x: x * (1 / 3)),
    "log softmax": (lambda x: tf.math.log(tf.nn.softmax(x)), tf.nn.log_softmax),
    "softmax": (tf.nn.softmax, lambda x: tf.exp(x - tf.reduce_logsumexp(x, 1, True))),
    "layer norm": (layer_norm, lambda x: layer_norm(x * 3, 9e-5)),
    "attention": (lambda x: attention(x, False), lambda x: attention(x, True)),
    "sine": (lambda x: tf.sin(x * 3 * 7), lambda x: tf.sin(x * 21)),
    "argmax": (
        lambda x: tf.argmax(pixels(x, 1), 3),
        lambda x: tf.argmax(pixels(x, 3), 3),
        tf.TensorSpec([4, 96, 96, 2]),
    ),
    "quantised": (
        lambda x: tf.round(pixels(x, 1) * 7),
        lambda x: tf.round(pixels(x, 3) * 7),
        IMAGES,
    ),
    "undefined for negatives": (lambda x: tf.exp(2 * tf.math.log(x)), tf.square),
    "hard swish": (
        lambda x: x * tf.nn.relu6(x + 3) / 6,
        lambda x: x * tf.clip_by_value(x / 6 + 0.5, 0, 1),
    ),
    "samples": (lambda x: x + tf.random.normal([8]), lambda x: tf.random.normal([8], name="z") + x),
    "float16": (tf.tanh, lambda x: tf.cast(tf.tanh(tf.cast(x, tf.float16)), tf.float32)),
    "indices": (lambda x: tf.gather(TABLE, x), lambda x: tf.one_hot(x, 50) @ TABLE, INTEGERS),
}


@pytest.mark.parametrize("name", REWRITES)
@pytest.mark.slow
def test_a_right_rewrite_agrees(name):
    first, second = models(*REWRITES[name])
    for seed in range(5):
        found = compare(first, second, seed=seed)
        assert found.ok and not found.unproved and found.trials >= 20, found


def test_the_report_says_where_and_how():
    def network(activation):
        return lambda x: tf.identity(activation(tf.add(x, 1, "first")), "second") * 3

    found = compare(*models(network(tf.nn.relu6), network(tf.nn.relu)))
    [difference] = found.outputs.values()
    x = found.feeds["x"][difference.worst.index]
    assert (float(difference.worst.first), float(difference.worst.second)) == pytest.approx(
        (18, 3 * x + 3)
    )
    assert (found.first_node, found.first_op) == ("second", "Identity")
    assert difference.inputs == f"normal at the scale 100; x {list(found.feeds['x'].shape)}"
    assert "DIFFERS" in str(found) and difference.inputs in str(found)


def test_ranges_trials_and_tolerance():
    first, second = models(tf.nn.relu6, tf.nn.relu)
    assert compare(first, second, ranges={"x": (-6, 6)}).ok
    assert not compare(first, second, ranges={"x": (0, 255)}, trials=1).ok
    assert compare(first, second, trials=2).trials == 2
    assert not compare(*models(*REWRITES["division"]), tolerance=0).ok
    for options, words in [
        ({"ranges": {"z": (0, 1)}}, "'z' is no input"),
        ({"ranges": {"x": (1, 0)}}, "least and greatest"),
        ({"trials": 0}, "1 or more"),
        ({"tolerance": float("nan")}, "0 or more"),
        ({"feeds": {"x": X}}, "input 'x'|do not fit"),
    ]:
        with pytest.raises(tfops.Error, match=words):
            compare(first, second, **options)


def test_a_nan_of_the_first_frees_the_second_only_on_drawn_inputs():
    first, second = models(tf.sqrt, lambda x: tf.sqrt(tf.abs(x)))
    assert compare(first, second).ok and not compare(second, first).ok
    assert not compare(first, second, {"x": -np.ones((1, 8))}).ok


def test_an_output_that_shows_nothing_is_unproved_and_inner_tensors_stand_in():
    def detector(weights):
        def detect(x):
            scores = tf.sigmoid(x @ weights, "scores")
            return tf.boolean_mask(scores, scores > 2)

        return detect

    found = compare(*models(detector(W), detector(W)))
    assert found.ok and "empty" in found.unproved["output_0"] and "UNPROVED" in str(found)
    found = compare(*models(detector(W), detector(W * 0)))
    assert not found.ok and "inner tensor" in found.outputs["output_0"].detail
    for function, word in [(lambda x: x * 0, "constant"), (lambda x: x * np.nan, "NaN")]:
        assert word in compare(*models(function, function)).unproved["output_0"]


def test_a_branch_that_is_never_taken_is_named():
    def never(x):
        return tf.cond(tf.reduce_max(tf.tanh(x)) > 2, lambda: x, lambda: -x, name="never")

    assert compare(*models(never, never)).notes == ("Every trial took the same branch at never.",)


def test_a_loop_that_never_ends_on_some_inputs_is_given_up():
    first, second = models(lambda x: halved(x, 100), lambda x: halved(x, 1000))
    assert compare(first, first, ranges={"x": (-1, 1)}, trials=3, seed=3).ok
    assert not compare(first, second).ok


def test_an_input_that_sets_a_size_stays_small():
    first, _ = models(
        *[lambda x: tf.ones([x, x, x])[..., :1] * 2e3] * 2, tf.TensorSpec([], tf.int32)
    )
    assert "x may set sizes" in compare(first, first).notes[0]


def counting(path, step, shown):
    module = tf.Module()
    module.count = tf.Variable(0.0, name="count")

    @tf.function(input_signature=[ROWS])
    def serve(x):
        before = module.count + 0
        module.count.assign_add(step)
        return {"y": x + before * shown}

    tf.saved_model.save(module, str(path), serve)
    return Model.load(path)


@pytest.mark.parametrize(("shown", "key"), [(1, "y"), (0, "state of count")])
def test_state_that_differs_is_a_difference(tmp_path, shown, key):
    first, second = (counting(tmp_path / str(step), step, shown) for step in (1.0, 2.0))
    assert compare(first, first).ok and not compare(first, second).outputs[key].ok


def test_a_table_that_differs_is_a_difference(tmp_path):
    def remembering(path, factor):
        def build(module, x):
            module.table.insert(x, x * factor)
            return x + 0

        table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, 0)
        return Model.load(module_folder(path, build, INTEGERS, table=table))

    first, second = (remembering(tmp_path / str(factor), factor) for factor in (1, 2))
    assert compare(first, first).ok and not compare(first, second).ok


def test_every_signature_is_compared(tmp_path):
    def saved(name, **others):
        functions = {"serving_default": tf.exp, **others}
        traced = {
            k: tf.function(lambda x, f=f: {"y": f(x)}, input_signature=[ROWS])
            for k, f in functions.items()
        }
        tf.saved_model.save(tf.Module(), str(tmp_path / name), traced)
        return Model.load(tmp_path / name)

    first, changed, fewer = saved("a", more=tf.abs), saved("b", more=tf.identity), saved("c")
    found = compare(first, changed)
    assert [d.ok for d in found.outputs.values()] == [True, False] and found.signature == "more"
    assert not compare(first, changed, found.feeds).ok
    assert "no signature 'more'" in compare(first, fewer).outputs["more/y"].detail
    assert compare(first, fewer, signature="serving_default").ok


def test_gradients():
    first, second = models(lambda x: x * x, lambda x: x * tf.stop_gradient(x))
    assert compare(first, second).ok
    assert not compare(first, second, gradients=True).outputs["gradient of x"].ok
    assert not compare(
        *models(tf.nn.softmax, lambda x: tf.stop_gradient(tf.nn.softmax(x))), gradients=True
    )
    for pair in [(tf.nn.relu, lambda x: tf.maximum(x, 0)), REWRITES["tanh"], REWRITES["attention"]]:
        assert compare(*models(*pair), gradients=True).ok


def test_a_model_that_samples_agrees_under_xla_too():
    model, _ = models(*[lambda x: tf.nn.dropout(x, 0.5) * 2] * 2)
    assert compare(model, jit=True, trials=3).ok


def test_each_model_opens_one_session(monkeypatch):
    opened, original = [], v1.Session.__init__
    monkeypatch.setattr(
        v1.Session,
        "__init__",
        lambda self, _, graph, *a: (opened.append(graph), original(self, "", graph, *a))[1],
    )
    assert compare(*models(*REWRITES["attention"])).ok
    assert sum(bool(graph.get_operations()) for graph in opened) == 2


def test_a_model_from_a_function():
    layer = keras.Sequential([keras.Input((None, 3)), keras.layers.GRU(2)])
    model = Model.from_function(layer, x=X[None])
    assert len(model.variables) == 3 and compare(
        model, model.freeze().transform(passes.simplify), gradients=True
    )
    assert model.run({"x": X[None]})["output_0"] == pytest.approx(layer(X[None]).numpy(), abs=1e-6)
    offset = tf.constant(2.0)
    model = Model.from_function(lambda a, b: {"sum": ops.sub(a, b) + offset}, b=SCALAR, a=SCALAR)
    assert model.run({"a": 5, "b": 1}) == {"sum": 6}
    assert list(Model.from_function(lambda x: (x, [ops.neg(x)]), x=X).run({"x": X})) == [
        "output_0",
        "output_1",
    ]


def test_a_model_from_a_graph():
    with tf.Graph().as_default() as graph:
        x = tfops.placeholder(tf.float32, ["n", 3], name="x")
        hidden = ops.tanh(x, name="hidden")
        y = tf.multiply(hidden, tf.Variable(2.0, name="gain"), "y")
        start = v1.global_variables_initializer()
    for session in (tfops.Session(graph), v1.Session(graph=graph)):
        session.run(start)
        model = Model.from_graph(graph, {"input": x}, {"output": y}, session)
        assert model.run({"input": X})["output"] == pytest.approx(np.tanh(X) * 2)
    with pytest.raises(tfops.GraphError, match="'gain' has no value"):
        Model.from_graph(graph, outputs=[y])
    for source in (graph, graph.as_graph_def(), ir.GraphIr.from_graph(graph, [hidden])):
        assert Model.from_graph(source, outputs=["hidden"]).run({"x": X})[
            "hidden"
        ] == pytest.approx(np.tanh(X))


def swish(x):
    return ops.mul(x, ops.sigmoid(x))


@pytest.mark.parametrize("reference", [tf.nn.silu, lambda x: x / (1 + np.exp(-x))])
@pytest.mark.parametrize("x", [ROWS, X])
def test_a_function_is_held_to_a_reference(reference, x):
    testing.assert_function_matches(swish, x, reference=reference)
    with pytest.raises(testing.MismatchError, match=r"output_0: .* DIFFERS"):
        testing.assert_function_matches(lambda x: swish(ops.abs(x)), x, reference=reference)

    def detached(x):
        return ops.mul(x, ops.stop_gradient(ops.sigmoid(x)))

    with pytest.raises(testing.MismatchError, match=r"gradient of input_0: .* DIFFERS"):
        testing.assert_function_matches(detached, x, reference=reference)
    testing.assert_function_matches(detached, x, reference=reference, gradients=False)


def test_differences_are_taken_away_from_kinks():
    testing.assert_function_matches(ops.relu, np.float32([0, 1, -1]), reference=lambda x: x.clip(0))
    testing.assert_function_matches(
        lambda a, b: (ops.maximum(a, b), ops.arg_max(a, 1)),
        ROWS,
        ROWS,
        reference=lambda a, b: (np.maximum(a, b), a.argmax(1)),
    )
    with pytest.raises(testing.MismatchError, match="cannot be measured"):
        testing.assert_function_matches(ops.abs, np.float32([0]), reference=abs)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_a_nudge_keeps_zeros_ties_and_order(dtype):
    x = np.array([0, 1.5, 1.5, -3, np.inf], dtype.as_numpy_dtype)
    up, down = (judge.nudged(x, steps).astype(float) for steps in (2, -2))
    assert up[1] == up[2] and (up[0], up[4]) == (0, np.inf)
    assert (down[1:4] < x[1:4].astype(float)).all() and (x[1:4].astype(float) < up[1:4]).all()
    assert up[1:4] == pytest.approx(down[1:4], 0.05)
