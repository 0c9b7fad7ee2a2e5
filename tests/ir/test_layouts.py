"""`sink_transposes` and `for_cpu`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.ir.test_rewrite import captured, op_types, run
from tests.support import python
from tfops import Model, ir
from tfops.ir import passes
from tfops.runtime import packages
from tfops.runtime.registry import describe
from tfops.schema.traits import stock_traits

raw = tf.raw_ops


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype("f")


def first(x):
    rank = len(x.shape)
    return tf.transpose(x, [0, rank - 1, *range(1, rank - 1)])


def last(x):
    return tf.transpose(x, [0, *range(2, len(x.shape)), 1])


IMAGES = normal(2, 5, 6, 4)
BETWEEN = {
    "relu": tf.nn.relu,
    "by channel": lambda y: y * normal(4, 1, 1) + normal(6) - normal(1, 4, 5, 6),
    "a fork": lambda y: tf.where(y > 0, tf.exp(y), y * tf.tanh(y)),
    "pads": lambda y: tf.pad(tf.pad(y, [[0, 0], [1, 0], [0, 2], [3, 1]]), [[0, 1]] * 4, "REFLECT"),
    "slices": lambda y: tf.slice(y[:, 1:, ..., ::-2], [0, 1, 2, 0], [-1, 2, 2, 3]),
    "a computed slice": lambda y: tf.slice(y, [0] * 4, tf.shape(y) - [1, 2, 0, 1]),
    "a split": lambda y: tf.concat(tf.split(y, [1, 3], 1)[::-1] + tf.split(y, 2, -3), 1),
    "reductions": lambda y: y * tf.reduce_mean(y, [2, -1], True) - tf.reduce_max(y, 1, True),
    "along an axis": lambda y: tf.tile(tf.cumsum(tf.reverse(y, [1, 3]), 2), [1, 2, 1, 3]),
    "a bias": lambda y: tf.nn.bias_add(y, normal(4), "NCHW"),
}


@pytest.mark.parametrize("shape", [(2, 5, 6, 4), ("n", 5, 6, 4)], ids=str)
@pytest.mark.parametrize("name", BETWEEN)
def test_transposes_cancel(name, shape):
    before = captured(lambda x: last(BETWEEN[name](first(x))), shape=shape)
    for change in (passes.sink_transposes, passes.simplify):
        after = change(before)
        assert "Transpose" not in op_types(after)
        np.testing.assert_allclose(run(after, IMAGES), run(before, IMAGES), 1e-5, 1e-5, strict=True)
        assert change(after) == after


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (lambda x: tf.reduce_mean(tf.exp(first(x)), [2, 3]), 0),
        (lambda x: tf.argmax(first(x), 1), 0),
        (lambda x: first(x)[:, 2], 0),
        (lambda x: tf.transpose(tf.reduce_sum(first(x), 2), [0, 2, 1]), 0),
        (lambda x: tf.exp(first(x)) + first(x * x), 1),
        # Moving these would take more transposes, or larger ones.
        (lambda x: tf.nn.softmax(tf.exp(y := first(x))) + tf.nn.softmax(tf.sin(y)), 1),
        (lambda x: first(x[:, :1]) * first(x[:, :, :1]), 2),
        (lambda x: tf.nn.softmax(last(tf.exp(first(x)) + tf.reshape(x, [2, 4, 5, 6]))), 1),
    ],
)
def test_no_graph_gains_a_transpose(build, count):
    before = captured(build, shape=IMAGES.shape)
    after = passes.simplify(before)
    assert op_types(after).count("Transpose") == count
    np.testing.assert_allclose(run(after, IMAGES), run(before, IMAGES), 1e-5, 1e-5, strict=True)


def test_a_converters_residual_network_loses_its_transposes_and_its_batch_norms():
    def block(y):
        y = first(tf.nn.conv2d(last(y), normal(3, 3, 4, 4) / 6, 1, "SAME"))
        return y * normal(4, 1, 1) + normal(1, 4, 1, 1)

    def network(x):
        y = block(x)
        for _ in range(3):
            y = tf.nn.relu(y + block(tf.nn.relu(block(y))))
        return block(first(tf.nn.max_pool2d(last(y), 2, 2, "SAME")))

    x = normal(2, 4, 6, 6)
    after = passes.simplify(before := captured(network, shape=("n", 4, "h", "w")))
    assert op_types(after).count("Transpose") == 2 and "Mul" not in op_types(after)
    np.testing.assert_allclose(run(after, x), run(before, x), 1e-4, 1e-4)


ELEMENTWISE = [
    op_type
    for op_type in packages.op_types()
    if ir.Trait.ELEMENTWISE in stock_traits(op_type) and hasattr(raw, op_type)
    if op_type != "AccumulateNV2"  # it has no kernel, since graphs rewrite it
]
WORDS = np.array([["12", "7", " 3"], ["40", "5", "68"]], object)
OPERANDS = {
    "DataFormatDimMap": np.int32([[0, 1, 2], [3, 1, 0]]),
    "DecodeBase64": WORDS[:, :1] + np.array(["AA", "BB", "CC"], object),
    "DecodeJSONExample": '{"features": {"feature": {"' + WORDS + '": {}}}}',
    "UnicodeScript": np.int32([[65, 945, 1040], [48, 1488, 66]]),
}
ATTRS = {
    "DstT": tf.float64, "shape": None, "boundaries": [0.1, 0.2], "message": "", "pattern": "1",
    "rewrite": "9", "num_buckets": 99, "key": [1, 2], "input_encoding": "UTF-8",
    "output_encoding": "UTF-8",
}  # fmt: skip


@pytest.mark.parametrize("op_type", ELEMENTWISE)
def test_an_elementwise_op_commutes_with_a_transpose(op_type):
    signature, x = describe(op_type).signature, np.abs(normal(2, 3)) / 4
    is_integer = op_type in ("Invert", "PopulationCount")
    x = x > 0.1 if op_type == "LogicalNot" else (x * 99).astype("i") if is_integer else x
    x = x + 1j * x**2 if op_type in ("Angle", "ComplexAbs", "Conj", "Imag", "Real") else x
    x = OPERANDS.get(op_type, WORDS if signature.inputs[0].dtype is tf.string else x)
    attrs = {name: ATTRS[name] for name in signature.passed_attrs if name in ATTRS}

    def apply(y):
        given = {arg.name: [y, y] if arg.is_list else y for arg in signature.inputs}
        return getattr(raw, op_type)(**given, **attrs).numpy()

    found, expected = apply(x.T), apply(x).T
    assert (found == expected).all() or np.allclose(found, expected, 1e-5, 0, equal_nan=True)


def spatial(layout, *sizes):
    return [1, 1, *sizes] if layout[1] == "C" else [1, *sizes, 1]


def shape_like(x, layout, channels, *sizes):
    batch = tf.shape(x)[0]
    return [batch, channels, *sizes] if layout[1] == "C" else [batch, *sizes, channels]


def norm(x, layout):
    vectors = normal(4), normal(4) + 1, normal(4) - 1, np.abs(normal(4))
    return tfops.ops.fused_batch_norm_v3(x, *vectors, is_training=False, data_format=layout).y()


def explicit(x, f):
    margins = [[0, 0], [0, 0], [1, 2], [0, 3]] if f == "NCHW" else [[0, 0], [1, 2], [0, 3], [0, 0]]
    return tf.nn.conv2d(x, normal(2, 3, 4, 2), 1, margins, f, spatial(f, 2, 1))


LAYERS = {
    "NCW": {
        "conv": lambda x, f: tf.nn.conv1d(x, normal(3, 4, 2), 2, "SAME", f),
        "stack": lambda x, f: tf.nn.conv1d(
            tf.tanh(tf.nn.conv1d(x, normal(3, 4, 2), 1, "SAME", f)), normal(2, 2, 3), 1, "VALID", f
        ),
        "pool": lambda x, f: tf.nn.bias_add(tf.nn.avg_pool1d(x, 2, 2, "SAME", f), normal(4), f),
    },
    "NCHW": {
        "conv": lambda x, f: tf.nn.conv2d(x, normal(2, 3, 4, 2), [2, 1], "SAME", f),
        "explicit": explicit,
        "depthwise": lambda x, f: tf.nn.depthwise_conv2d(
            x, normal(2, 3, 4, 2), [1] * 4, "VALID", f
        ),
        "transposed": lambda x, f: tf.nn.conv2d_transpose(
            x, normal(2, 3, 2, 4), shape_like(x, f, 2, 10, 6), [2, 1], "SAME", f
        ),
        "network": lambda x, f: tf.nn.depth_to_space(
            tf.nn.max_pool2d(
                tf.nn.relu(norm(tf.nn.bias_add(x, normal(4), f), f)), [2, 3], 1, "SAME", f
            ),
            2,
            f,
        ),
        "to depth": lambda x, f: tf.nn.space_to_depth(
            tf.nn.avg_pool2d(x, [2, 1], 1, "VALID", f), 2, f
        ),
        "pool of tensors": lambda x, f: tfops.ops.max_pool_v2(
            x, spatial(f, 2, 3), spatial(f, 1, 2), padding="SAME", data_format=f
        ).output(),
        "gradient": lambda x, f: tf.gradients(tf.nn.max_pool2d(x, [2, 3], 2, "SAME", f) ** 2, x)[0],
    },
    "NCDHW": {
        "conv": lambda x, f: tf.nn.conv3d(x, normal(1, 2, 3, 4, 2), spatial(f, 1, 2, 1), "SAME", f),
        "pools": lambda x, f: tf.nn.avg_pool3d(
            tf.nn.max_pool3d(norm(x, f), [1, 2, 3], 1, "SAME", f), [2, 1, 2], 2, "SAME", f
        ),
    },
}


@pytest.mark.parametrize(("layout", "name"), [(f, name) for f in LAYERS for name in LAYERS[f]])
def test_a_channels_first_op_gives_the_values_of_its_twin(layout, name):
    layer, x = LAYERS[layout][name], normal(2, 4, *[3, 5, 6][5 - len(layout) :])
    shape, other = ("n", *x.shape[1:]), f"N{layout[2:]}C"
    twin = captured(lambda x: first(layer(last(x), other)), shape=shape)
    before = captured(lambda x: layer(x, layout), shape=shape)
    after = passes.for_cpu(before)
    assert tfops.nodes_without_kernel(before, "cpu") and not tfops.nodes_without_kernel(
        after, "cpu"
    )
    assert not any(
        getattr(record, "data_format", "").startswith("NC") for record in after.operations
    )
    sources = 2 if name == "gradient" else 1  # a gradient also starts from a Fill of ones
    assert op_types(passes.simplify(after)).count("Transpose") <= sources + 1
    np.testing.assert_allclose(run(after, x), run(twin, x), 1e-5, 1e-5, strict=True)


WITHOUT_ONEDNN = """
import sys, tensorflow as tf, tfops
from tests.ir import test_layouts as cases
from tfops import cli
from tfops.sessions.checking import CheckingSession

x = cases.normal(2, 4, 5, 6)
for name, layer in {**cases.LAYERS["NCHW"], "norm": cases.norm, "bias": cases.BIAS}.items():
    graph = cases.captured(lambda x: layer(x, "NCHW"), shape=x.shape)
    with CheckingSession(graph.to_graph_def(), None, False, False) as session:
        try:
            runs = session.run("y", {"x": x}) is not None
        except tfops.RunError:
            runs = False
    assert runs == (not tfops.nodes_without_kernel(graph, "cpu")), name
    tfops.Model.from_graph(graph).run({"x": x})
cases.captured(lambda x: cases.LAYERS["NCHW"]["network"](x, "NCHW"), shape=x.shape).save("a.json")
sys.exit(cli.main(["optimize", "a.json", "--out", "b.json"]))
"""
BIAS = lambda x, f: tf.nn.bias_add(x, normal(4), f)  # noqa: E731


@pytest.mark.slow
def test_without_onednn_the_nodes_without_a_kernel_are_those_that_fail(tmp_path):
    process = python("-c", WITHOUT_ONEDNN, cwd=tmp_path, TF_ENABLE_ONEDNN_OPTS="0")
    assert process.returncode == 0, process.stderr[-2000:]
    assert "as for_cpu translates it, since it has channels-first ops" in process.stdout


def test_devices_go_in_functions_too_and_simplify_keeps_them():
    def build(x):
        with tf.device("/gpu:0"):
            return tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [tf.exp(y)], [x * x])[0]

    before = captured(build)
    assert tfops.nodes_without_kernel(passes.simplify(before), "cpu")
    after = passes.for_cpu(before)
    assert not any(n.device for g in (after, *(f.graph for f in after.functions)) for n in g.nodes)
    x = np.float32([[2, 0]])
    np.testing.assert_allclose(Model.from_graph(before).run({"x": x})["y:0"], np.exp(x * x), 1e-6)


def cudnn(layer, op_type, x, lengths=None, **attrs):
    """The node that does on a GPU what this Keras layer does. It takes and gives batches first."""
    with tf.init_scope():
        kernel, recurrent, bias = layer.get_weights()
    is_lstm = isinstance(layer, keras.layers.LSTM)
    order, biases = (range(4), [0 * bias, bias]) if is_lstm else ([1, 0, 2], bias)
    parts = [
        np.split(w.T, len(order))[gate] for w in (kernel, recurrent, *biases) for gate in order
    ]
    is_time_major = attrs.get("time_major", True)
    state = tf.expand_dims(tf.tanh(x[:, 0, :1] + tf.zeros(layer.units)), 0 if is_time_major else 1)
    results = getattr(raw, op_type)(
        input=tf.transpose(x, [1, 0, 2]) if is_time_major else x,
        input_h=state,
        input_c=-state if is_lstm else 0.0,
        params=np.concatenate([part.ravel() for part in parts]),
        rnn_mode="lstm" if is_lstm else "gru",
        **{} if lengths is None else {"sequence_lengths": lengths},
        **attrs,
    )
    y = tf.transpose(results[0], [1, 0, 2]) if is_time_major else results[0]
    return y, *(tf.reshape(each, [-1, layer.units]) for each in results[1 : 2 + is_lstm])


def recurrent_layer(kind):
    layer = kind(4, return_sequences=True, return_state=True)
    layer.build((None, None, 3))
    layer.set_weights([normal(*weight.shape) for weight in layer.weights])
    return layer


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize("kind", [keras.layers.LSTM, keras.layers.GRU])
@pytest.mark.parametrize(
    ("op_type", "attrs"),
    [
        ("CudnnRNN", {}),
        ("CudnnRNNV2", {}),
        ("CudnnRNNV3", {}),
        ("CudnnRNNV3", {"time_major": False}),
    ],
)
def test_cudnns_layers_give_the_values_of_keras(kind, op_type, attrs):
    layer, x = recurrent_layer(kind), normal(2, 5, 3)
    lengths = np.int32([5, 2]) if op_type.endswith("3") else None
    model = Model.from_function(
        lambda x: cudnn(layer, op_type, x, lengths, **attrs), x=tf.TensorSpec([None, None, 3])
    )
    mask = np.arange(5) < (np.int32([5, 5]) if lengths is None else lengths)[:, None]
    state = np.tanh(x[:, 0, :1] + np.zeros(4, "f"))
    y, *final = layer(x, [state, -state][: 1 + (kind is keras.layers.LSTM)], mask=tf.constant(mask))
    assert tfops.nodes_without_kernel(model.graph, "cpu")
    for each in (model, model.transform(passes.for_cpu)):
        for found, expected in zip(
            each.run({"x": x}).values(), [y * mask[..., None], *final], strict=True
        ):
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


def test_a_translation_of_cudnn_is_unproved_until_results_are_given():
    layer, x = recurrent_layer(keras.layers.GRU), normal(2, 5, 3)
    model = Model.from_function(lambda x: {"y": cudnn(layer, "CudnnRNN", x)[0], "z": x + 1}, x=x)
    with pytest.warns(UserWarning, match="y is unproved: cuDNN cannot run here"):
        optimized = model.optimize(tflite=True)
    assert list(tfops.compare(model, optimized).unproved) == ["y"]
    y = layer(x, [np.tanh(x[:, 0, :1] + np.zeros(4, "f"))])[0].numpy()
    found = tfops.compare(model, feeds={"x": x}, expect={"y": y, "z": x + 1})
    assert found.ok and not found.unproved
    assert not tfops.compare(model, feeds={"x": x}, expect={"y": y[:, ::-1], "z": x + 1}).ok


def test_what_for_cpu_cannot_express_stays_and_is_named():
    def build(x):
        states = dict.fromkeys(["input_h", "input_c"], tf.zeros([2, 5, 4]))
        options = {"params": tf.ones(288), "direction": "bidirectional", "name": "both"}
        return raw.CudnnRNN(input=x, **states, **options)[0]

    with pytest.warns(UserWarning, match=r"'both' \(CudnnRNN\), since it is bidirectional"):
        assert "CudnnRNN" in op_types(passes.for_cpu(captured(build, shape=(2, 5, 3))))
    unranked = captured(lambda x: raw.BiasAdd(value=x, bias=[1.0], data_format="NCHW"), shape=None)
    with pytest.warns(UserWarning, match="rank is unknown"):
        assert passes.for_cpu(unranked) == unranked
