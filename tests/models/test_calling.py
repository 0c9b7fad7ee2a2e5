"""Models called on tensors: joined, differentiated and trained."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfops
from tests.support import ROOT, python
from tfops import Model, ir, ops

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 64)).astype("f")


def dense(seed=0):
    w = tf.Variable(np.random.default_rng(seed).normal(size=(64, 64)).astype("f") / 8, name="w")
    return Model.from_function(lambda x: {"y": tf.tanh(x @ w)}, x=(tf.float32, ["n", 64]))


def slope(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x := tf.constant(x))
        y = function(x)
    return tape.gradient(y, x).numpy()


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_call_and_its_gradient_in_every_mode(mode, is_frozen):
    w = (model := dense()).variables["w"]
    model = model.freeze() if is_frozen else model
    np.testing.assert_allclose(
        mode(lambda x: model(x=ops.neg(x))["y"], X), np.tanh(-X @ w), 1e-4, 1e-6
    )
    [found] = mode.gradients(lambda x: model(x=x)["y"], X)
    np.testing.assert_allclose(found, slope(lambda x: tf.tanh(x @ w), X), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"z": X}, "'z' is no input"),
        ({}, "'x' needs a value"),
        ({"x": tf.ones([1, 64], tf.int32)}, "int32"),
        ({"x": X.T}, r"shape \(64, 2\)"),
    ],
)
def test_a_wrong_call_lists_the_signature(inputs, words):
    with pytest.raises(tfops.Error, match=words + r".*takes \(x: float32\[n, 64\]\)"):
        dense()(**inputs)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_joined_models_share_their_weights_and_hold_each_once(is_frozen, tmp_path):
    a, b = (each.freeze() if is_frozen else each for each in (dense(0), dense(1)))
    chain = tf.function(lambda x: a(x=b(x=a(x=x)["y"])["y"]))
    expected = chain(X)["y"]  # traced before the join
    joined = Model.from_function(chain, x=tf.TensorSpec([2, 64]))

    def weights(model):
        values = (getattr(node.operation, "value", None) for node in model.graph.nodes)
        found = (v for v in (*model.weights.values(), *values) if isinstance(v, ir.ConstantIr))
        return [value for value in found if value.shape == (64, 64)]

    assert sorted(map(id, weights(joined))) == sorted(map(id, weights(a) + weights(b)))
    joined.save(tmp_path / "m")
    served = tf.saved_model.load(tmp_path / "m").signatures["serving_default"]
    np.testing.assert_allclose(served(x=tf.constant(X))["y"], expected, 1e-5, 1e-6)


def vocabulary(folder, words):
    (file := folder.with_suffix(".d") / "words.txt").parent.mkdir()
    file.write_text("\n".join(words))
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(str(file), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(lines, -1, name="table")
    serve = tf.function(lambda x: {"y": module.table[x]}, [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, folder, serve)
    return Model.load(folder)


def test_tables_and_assets_of_the_same_names(tmp_path):
    a, b = vocabulary(tmp_path / "a", ["x", "y"]), vocabulary(tmp_path / "b", ["z", "y", "x"])
    assert a(x=["y"])["y"].numpy().tolist() == [1]
    spec, words = tf.TensorSpec([None], tf.string), tf.constant(["x", "z"])
    joined = Model.from_function(lambda x: 10 * a(x=x)["y"] + b(x=x)["y"], x=spec)
    again = Model.from_function(lambda x: joined(x=x)["output_0"], x=spec)
    again.save(tmp_path / "m")
    module = joined.to_module([])
    tf.saved_model.save(module, tmp_path / "n", tf.function(lambda x: module(x=x), [spec]))
    assert again.run({"x": ["x", "z"]})["output_0"].tolist() == [2, -10]
    for name in "mn":
        served = tf.saved_model.load(tmp_path / name)
        assert served.signatures["serving_default"](x=words)["output_0"].numpy().tolist() == [
            2,
            -10,
        ]


def test_a_tensorflow_1_loop_is_called_and_differentiated():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None], "x")
        gain = v1.get_variable("gain", initializer=3.0, use_resource=False)
        v1.disable_control_flow_v2()
        try:
            y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * y * gain), [0, x])[1]
        finally:
            v1.enable_control_flow_v2()
    with v1.Session(graph=graph) as session:
        session.run(gain.initializer)
        model = Model.from_graph(graph, {"x": x}, {"y": y}, session)
    assert slope(lambda x: model(x=x)["y"], [2.0]).tolist() == [27 * 4 * 8]
    joined = Model.from_function(lambda x: model(x=model(x=x)["y"] / 27), x=[1.0])
    assert joined.run({"x": [1]})["y"].tolist() == [27] and list(joined.variables) == ["gain"]


def test_state_is_kept_between_calls_and_the_model_stays(outside):
    model = Model.load(outside / "counter")
    model("incr_counter"), model("incr_counter")
    assert float(model("get_counter")["output"]) == 2
    assert float(model.run({}, "get_counter")["output"]) == 0


def test_a_sparse_input_and_output(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.sparse_placeholder(tf.float32)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x}, {"y": x * 2})
    model = Model.load(tmp_path / "m")
    found = model(x=tf.sparse.from_dense([[0, 1.0]]))["y"]
    assert tf.sparse.to_dense(found).numpy().tolist() == [[0, 2]]
    assert tfops.compare(model, model).passes(strict=True)
    assert model.record({"x": np.float32([[0, 3]])}).arrays["y[1]"].tolist() == [6]


@pytest.fixture(scope="module")
def network():
    x = keras.Input((6,), dtype="int32", name="x")
    y = keras.layers.Embedding(9, 4, name="embed")(x)
    y = keras.layers.BatchNormalization(name="norm")(keras.layers.Conv1D(4, 2, name="conv")(y))
    y = keras.layers.Dense(1, name="head")(keras.layers.LSTM(3, name="lstm")(y))
    return keras.Model(x, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_module_has_exactly_the_weights_and_their_gradients(network, is_frozen):
    model = Model.from_function(network, x=tf.TensorSpec([None, 6], tf.int32))
    module = (model.freeze() if is_frozen else model).to_module()
    own = {weight.path: weight for weight in network.trainable_weights}
    assert sorted(v.name[:-2] for v in module.variables) == sorted(own)
    x = tf.constant(RANDOM.integers(9, size=(2, 6)), tf.int32)
    with tf.GradientTape(persistent=True) as tape:
        found, expected = module(x=x)["output_0"], network(x)
    for variable in module.variables:
        pair = tape.gradient(found, variable), tape.gradient(expected, own[variable.name[:-2]])
        np.testing.assert_allclose(*map(tf.convert_to_tensor, pair), 1e-3, 1e-6)
    assert [v.name for v in model.to_module("head/*").variables] == ["head/kernel:0", "head/bias:0"]
    with pytest.raises(tfops.ArgumentValueError, match=r"matches no weight.*head/kernel"):
        model.to_module("*moving*")


def test_training_changes_the_module_alone_and_the_result_saves(tmp_path):
    model = dense().freeze()
    before, module = model.run({"x": X})["y"], model.to_module()
    module.variables[0].assign(np.zeros((64, 64), "f"))
    spec = tf.TensorSpec([None, 64])
    assert not Model.from_function(module, x=spec).run({"x": X})["y"].any()
    assert not model.with_variables({v.name: v for v in module.variables}).run({"x": X})["y"].any()
    tf.saved_model.save(module, tmp_path, tf.function(lambda x: module(x=x), [spec]))
    assert not Model.load(tmp_path).run({"x": X})["y"].any()
    np.testing.assert_array_equal(model.run({"x": X})["y"], before)


def test_with_variables_refuses_what_does_not_fit():
    for values, words in [({"v": 0}, "nearest are .*'w'"), ({"w": X}, r"\[64, 64\].*\[2, 64\]")]:
        with pytest.raises(tfops.Error, match=words):
            dense().with_variables(values)


@pytest.mark.slow
def test_a_decoder_goes_in_front_of_the_face_detector(outside, tmp_path):
    detector = Model.load(outside / "mtcnn/mtcnn.pb", outputs=["box", "prob"])
    others = {"min_size": 20.0, "factor": 0.709, "thresholds": [0.0, 0.0, 0.0]}

    def detect(png):
        return detector(input=tf.cast(tf.io.decode_png(png, 3), tf.float32), **others)

    Model.from_function(detect, png=tf.TensorSpec([], tf.string)).save(tmp_path / "m")
    pixels = RANDOM.integers(256, size=(48, 40, 3), dtype=np.uint8)
    served = tf.saved_model.load(tmp_path / "m").signatures["serving_default"]
    expected = detector.run({"input": pixels, **others})["box"]
    assert len(expected)
    np.testing.assert_allclose(served(png=tf.io.encode_png(pixels))["box"], expected, 1e-4, 1e-3)


@pytest.mark.slow
def test_a_frozen_lstm_is_fine_tuned(outside):
    module = Model.load(outside / "lstm.pb", outputs=["output"]).to_module()
    x, labels = RANDOM.random((8, 784), "f"), np.arange(8)
    optimiser, losses = keras.optimizers.Adam(0.003), []
    for _ in range(10):
        with tf.GradientTape() as tape:
            logits = module(X=x, keep_prob=1.0)["output"]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimiser.apply_gradients(
            zip(tape.gradient(loss, module.variables), module.variables, strict=True)
        )
        losses.append(float(loss))
    assert losses[-1] < 0.8 * losses[0], losses


@pytest.mark.slow
def test_the_example_trains_a_head_and_writes_a_tflite(tmp_path):
    done = python(ROOT / "examples/retrain.py", tmp_path / "m.tflite")
    assert "Trained 2 variables to 100% accuracy" in done.stdout, done.stdout + done.stderr[-2000:]
    assert (tmp_path / "m.tflite").read_bytes()[4:8] == b"TFL3"
