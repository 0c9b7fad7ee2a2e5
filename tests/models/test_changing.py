"""Other shapes, keys and signatures for a model; and the editor's and the rules' part in that."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tfops import Model, ir, ops

RANDOM = np.random.default_rng(0)
W = RANDOM.normal(size=(3, 8, 8)).astype("f") / 3


def attention(x):
    batch = x.shape[0]

    def heads(w):
        y = tf.reshape(tf.reshape(x, [batch * 5, 8]) @ w, [batch, 5, 2, 4])
        return tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [batch * 2, 5, 4])

    q, k, v = map(heads, W)
    y = tf.reshape(tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v, [batch, 2, 5, 4])
    return tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [batch, -1])


def time_major(x):
    steps = tf.reshape(tf.transpose(x, [1, 0, 2]), [5 * x.shape[0], 8]) @ W[0]
    return tf.transpose(tf.cumsum(tf.reshape(steps, [5, x.shape[0], 8])), [1, 0, 2])


def with_token(x):
    token = np.broadcast_to(W[0, :1], [x.shape[0], 1, 8])
    return tf.slice(tf.concat([token, x], 1), [0, 0, 0], [x.shape[0], 3, 8]) + tf.ones(
        [x.shape[0], 3, 8]
    )


def upsampled(x):
    return tf.nn.conv2d_transpose(x[..., None], tf.ones([2, 2, 1, 1]), [x.shape[0], 10, 16, 1], 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("old", "new", "rows"), [(1, "n", 3), (4, 1, 1), (4, None, 7)])
@pytest.mark.parametrize("function", [attention, time_major, with_token, upsampled, "LSTM", "MHA"])
def test_a_baked_batch_changes(function, old, new, rows, tmp_path):
    if function == "LSTM":
        layers = [keras.layers.LSTM(4, return_sequences=True), keras.layers.Flatten()]
        function = keras.Sequential([keras.Input((5, 8)), *layers])
    elif function == "MHA":
        y = keras.layers.MultiHeadAttention(2, 4)(x := keras.Input((5, 8)), x)
        function = keras.Model(x, keras.layers.LayerNormalization()(y))
    model = Model.from_function(function, x=tf.TensorSpec([old, 5, 8]))
    model = model.optimize() if old == 4 else model  # which folds the arithmetic on shapes
    model.with_shapes({"x": [new, 5, 8]}).save(tmp_path / "m")
    x = tf.constant(RANDOM.normal(size=(rows, 5, 8)), tf.float32)
    found = tf.saved_model.load(tmp_path / "m").signatures["serving_default"](x=x)["output_0"]
    np.testing.assert_allclose(found, function(x), 1e-4, 1e-5)
    assert model.graph.inputs["x:0"].shape[0] == old


@pytest.mark.parametrize("old", [1, 4])
@pytest.mark.parametrize(
    "mix",
    [
        lambda x: x - tf.reduce_mean(x, 0, name="mix"),
        lambda x: tf.cumsum(x, name="mix"),
        lambda x: tf.reduce_max(x, name="mix"),
        lambda x: tf.reverse(x, [0], name="mix"),
    ],
)
def test_a_node_that_mixes_rows_is_named(mix, old):
    model = Model.from_function(lambda x: tf.exp(mix(tf.tanh(x))), x=tf.TensorSpec([old, 3]))
    with pytest.raises(tfops.GraphError, match=r"'mix' .* mixes its rows"):
        model.with_shapes({"x": ["n", 3]})


def test_other_sizes_change_where_nothing_needs_them():
    def pooled(x):
        return tf.nn.max_pool2d(x, 2, 2, "VALID")

    spec, wanted = tf.TensorSpec([1, 4, 4, 1]), {"x": ["n", "h", 6, 1]}
    model = Model.from_function(pooled, x=spec).with_shapes(wanted)
    assert model.run({"x": np.ones((2, 8, 6, 1))})["output_0"].shape == (2, 4, 3, 1)
    flat = Model.from_function(lambda x: tf.reshape(pooled(x), [1, 4], "flat"), x=spec)
    with pytest.raises(tfops.Error, match="flat"):
        flat.with_shapes({"x": [1, 8, 6, 1]})


def test_the_command_opens_a_batch_and_renames_keys(tmp_path, command):
    for first in (1, None):
        baked = Model.from_function(
            lambda x: attention(tf.reshape(x, [1, 5, 8])), x=tf.TensorSpec([first, 5, 8])
        )
        baked.save(tmp_path / "m")
        flags = (
            "--input",
            "x=n,5,8",
            "--rename",
            "x=steps",
            "--rename",
            "output_0=y",
            "--range",
            "x=-2,2",
        )
        status, text = command("optimize", tmp_path / "m", "--out", tmp_path / "o", *flags)
        assert status == 0, text
        assert Model.load(tmp_path / "o").run({"steps": np.ones((3, 5, 8))})["y"].shape == (3, 40)
    for out, rename, words in [("o", "z=y", "no key"), ("o.pb", "x=y", "single file")]:
        status, text = command(
            "optimize", tmp_path / "m", "--out", tmp_path / out, "--rename", rename
        )
        assert status == 2 and words in text


def test_a_signature_may_start_at_an_inner_tensor(tmp_path):
    gain = tf.Variable(3.0, name="gain")
    model = Model.from_function(lambda x: tf.add(tf.multiply(x, gain, "h"), 1, "y"), x=[1.0])
    ends = {"inputs": {"h": "h:0"}, "outputs": {"y": "y:0"}}
    model.with_signature("head", **ends).save(tmp_path / "m")
    served = tf.saved_model.load(tmp_path / "m").signatures
    assert (
        served["head"](h=tf.ones(1))["y"] == 2
        and served["serving_default"](x=tf.ones(1))["output_0"] == 4
    )
    head = model.with_signature("serving_default", **ends)
    assert not head.variables and head.run({"h": [5]})["y"] == 6


def test_insert_after():
    model = Model.from_function(lambda x: [y := tf.exp(x, "e"), y + x], x=[0.0, 0.0])

    def inserted(name, build):
        step = ir.Pass(lambda editor: editor.insert_after(editor.node(name).outputs[0], build))
        return [y.tolist() for y in model.transform(step).run({"x": [0, 0]}).values()]

    assert inserted("e", lambda y: ops.mul(y, 3)) == [[3, 3], [3, 3]]
    assert inserted("x", lambda x: x[:1] - np.inf) == [[0], [-np.inf]]
    assert inserted("e", lambda y: None) == [[1, 1], [1, 1]]
    with pytest.raises(tfops.DTypeError, match="at node 'e'"):
        inserted("e", lambda y: y > 0)


def rewritten(function, rule):
    graph = Model.from_function(function, x=tf.TensorSpec([2, 3, 4])).graph
    return [node.op_type for node in graph.rewrite(rule).nodes]


@pytest.mark.parametrize(
    ("axis", "matches"), [(-1, 1), ([-1], 1), (2, 1), ([2], 1), (1, 0), ([1, 2], 0)]
)
def test_a_rule_matches_an_axis_however_it_is_spelt(axis, matches):
    rule = ir.Rule(lambda x: ops.exp(x) / ops.sum(ops.exp(x), -1, keep_dims=True), ops.softmax)
    found = rewritten(lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), axis, True), rule)
    assert found.count("Softmax") == matches


def test_a_parameter_matches_equal_subexpressions():
    rule = ir.Rule(lambda x: x * x, ops.square)
    assert "Square" in rewritten(
        lambda x: (tf.reduce_max(x, 2) + 1) * (1 + tf.reduce_max(x, [-1])), rule
    )
    assert "Square" not in rewritten(lambda x: (x + 1) * (x + 2), rule)
    assert "Square" not in rewritten(lambda x: tf.random.normal([4]) * tf.random.normal([4]), rule)


def test_a_pattern_may_leave_an_attr_open():
    def twice(x, alpha):
        return ops.leaky_relu(x, alpha=alpha**2)

    rule = ir.Rule(lambda x: ops.leaky_relu(ops.leaky_relu(x)), twice, open_attrs=["alpha"])
    for second, count in [(0.5, 1), (0.3, 2)]:
        found = rewritten(lambda x, a=second: tf.nn.leaky_relu(tf.nn.leaky_relu(x, 0.5), a), rule)
        assert found.count("LeakyRelu") == count
