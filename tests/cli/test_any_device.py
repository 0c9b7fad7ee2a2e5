"""The commands on models from a GPU, from training, and on their way to TensorFlow Lite."""

import importlib.util
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tfops
from tests.ir.test_layouts import normal
from tests.ir.test_rewrite import op_types
from tests.shapes.test_loops import control_flow
from tfops import Model

pytestmark = pytest.mark.slow

v1 = tf.compat.v1
X = normal(3, 4)


def built(folder):
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.build


def test_a_model_that_is_pinned_to_a_gpu(outside, tmp_path, command):
    path = outside / "half_plus_two_gpu"
    model = Model.load(path)
    assert tfops.nodes_without_kernel(model.graph, "cpu")
    assert model.run({"x": [[1.0]]})["y"] == 2.5
    status, text = command("run", path)
    assert status == 0 and "It ran on the CPU" in text
    for flags, is_pinned in [((), False), (("--device", "gpu"), True)]:
        assert command("optimize", path, "--out", tmp_path / "out", *flags)[0] == 0
        assert (
            bool(tfops.nodes_without_kernel(Model.load(tmp_path / "out").graph, "cpu")) == is_pinned
        )
        assert command("compare", path, tmp_path / "out")[0] == 0
    assert command("source", path, "--out", tmp_path / "source")[0] == 0
    assert built(tmp_path / "source")(x=[[1.0]])["y"] == 2.5


@pytest.fixture(params=[False, True], ids=["references", "resources"])
def training(request, tmp_path):
    """A checkpoint with two kinds of dropout and two moving means, and its result in serving."""
    with tf.Graph().as_default() as graph, control_flow(True):
        x, keep = (
            v1.placeholder(tf.float32, [None, 4], "x"),
            v1.placeholder(tf.float32, name="keep"),
        )
        flag = v1.placeholder(tf.bool, [], "training")

        def centred(y, name):
            mean = v1.get_variable(name, initializer=normal(4), use_resource=request.param)

            def update():
                with tf.control_dependencies([v1.assign_sub(mean, tf.reduce_mean(y, 0) / 9)]):
                    return tf.nn.dropout(y, 0.5)

            return tf.cond(flag, update, lambda: y - mean)

        y = centred(tf.tanh(centred(x, "a")), "b")
        y = y / keep * tf.floor(keep + tf.random.uniform(tf.shape(y)))
        tf.identity(tf.nn.dropout(y, 1 - keep), "y")
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, str(tmp_path / "training/model"))
            values = {v.op.name: session.run(v) for v in v1.global_variables()}
            expected = session.run("y:0", {x: X, keep: 1, flag: False})
    return tmp_path / "training", expected, graph.as_graph_def(), values


SERVING = "--output", "y", "--set", "training=false", "--set", "keep=1"


def test_set_takes_the_training_parts_out(training, tmp_path, command):
    path, expected, *_ = training
    text = command(
        "optimize", path, "--output", "y", "--out", tmp_path / "kept", "--range", "keep=0.5,1"
    )[1]
    assert "The variables stay" in text and "--set training=False" in text
    status, text = command("optimize", path, *SERVING, "--out", tmp_path / "frozen.pb")
    assert status == 0 and re.search(r"Time +[\d.]+ ms +[\d.]+ ms", text), text
    model = Model.load(tmp_path / "frozen.pb")
    assert set(op_types(model.graph)) <= {"Placeholder", "Const", "Sub", "Tanh", "Identity"}
    np.testing.assert_allclose(model.run({"x": X})["y:0"], expected, 1e-6)
    assert command("compare", path, tmp_path / "frozen.pb", *SERVING)[0] == 0
    assert command("compare", path, tmp_path / "frozen.pb", *SERVING[:-1], "keep=0.5")[0] == 1
    assert command("run", path, *SERVING)[0] == 0
    status, text = command("inspect", path, *SERVING)
    assert status == 0 and "Tanh" in text and "Switch" not in text
    assert command("source", path, *SERVING, "--out", tmp_path / "source")[0] == 0
    np.testing.assert_allclose(built(tmp_path / "source")(**{"x:0": X})["y"], expected, 1e-6)
    library = Model.load(path, outputs=["y"]).optimize(constants={"training": False, "keep": 1})
    assert not library.variables and list(library.signatures["serving_default"].inputs) == ["x:0"]


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("nothing=1", "is no input"),
        ("keep=a b", "is no value"),
        ("x=1", "is [x[0], 4]"),
        ("keep", "not like"),
    ],
)
@pytest.mark.parametrize("training", [True], indirect=True)
def test_a_wrong_setting_is_named(training, command, setting, words):
    status, text = command("run", training[0], "--output", "y", "--set", setting)
    assert status == 2 and words in text


@pytest.mark.parametrize("training", [False], indirect=True)
def test_a_training_graph_as_the_old_freezer_left_it(training, tmp_path, command):
    _, expected, graph_def, values = training
    graph_def = v1.graph_util.extract_sub_graph(graph_def, ["y"])
    for node in (node for node in graph_def.node if node.name in values):
        node.CopyFrom(v1.NodeDef(name=node.name, op="Const"))
        node.attr["dtype"].type = tf.float32.as_datatype_enum
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values[node.name]))
    with pytest.raises(ValueError, match="float_ref"), tf.Graph().as_default():
        tf.graph_util.import_graph_def(graph_def)
    (path := tmp_path / "old.pb").write_bytes(graph_def.SerializeToString())
    with pytest.warns(UserWarning, match="store nothing"):
        found = Model.load(path).run({"x": X, "keep": 1, "training": False})
    np.testing.assert_allclose(found["y:0"], expected, 1e-6)
    assert command("optimize", path, *SERVING, "--out", tmp_path / "new.pb")[0] == 0


def exported(folder, shape, *stack):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(batch_shape=shape, name="x"), *stack])
    model.export(folder / "model", verbose=False, input_signature=[tf.TensorSpec(shape, name="x")])
    return folder / "model"


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: [layers.LSTM(4)], (None, None, 3)),
        (lambda: [layers.GRU(4, return_sequences=True)], (2, 5, 3)),
        (
            lambda: [layers.Masking(), layers.Bidirectional(layers.LSTM(4, return_sequences=True))],
            (None, None, 3),
        ),
    ],
    ids=["LSTM", "GRU", "Bidirectional"],
)
def test_keras_recurrent_layers_run_in_tensorflow_lite(tmp_path, command, make, shape):
    path = exported(tmp_path, shape, *make())
    status, text = command("optimize", path, "--tflite", "--out", tmp_path / "a.tflite")
    assert status == 0 and "Flex" not in (tmp_path / "a.tflite").read_text("latin-1"), text


def test_tensorflows_converter_takes_a_recurrent_model_that_was_saved_again(tmp_path, command):
    path = exported(tmp_path, (2, 5, 3), layers.LSTM(4))
    Model.load(path).save(tmp_path / "again")
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "again"))
    (tmp_path / "a.tflite").write_bytes(converter.convert())
    for other in ("again", "a.tflite"):
        assert command("compare", path, tmp_path / other)[0] == 0


def test_quantised_files_are_smaller_and_checked_on_each_sample(tmp_path, command):
    path = exported(tmp_path, (1, 64), layers.Dense(256, "relu"), layers.Dense(64))
    np.savez(feeds := tmp_path / "feeds.npz", x=normal(12, 64))
    sizes = {}
    for kind in ("", "float16", "dynamic", "int8"):
        flags, out = ["--quantize", kind] if kind else ["--tflite"], tmp_path / f"a{kind}.tflite"
        status, text = command("optimize", path, *flags, "--feeds", feeds, "--out", out)
        sizes[kind] = out.stat().st_size
        assert status == 0 and "in 12 trials" in text and f"{sizes[kind]:,}" in text, text
    assert (
        sizes["float16"] < 0.6 * sizes[""]
        and max(sizes["dynamic"], sizes["int8"]) < 0.4 * sizes[""]
    )
    np.savez(
        feeds, x=np.concatenate([normal(12, 64), 50 * normal(1, 64)])
    )  # beyond the calibration
    assert command("compare", path, out, "--feeds", feeds)[0] == 1
    status, text = command("optimize", path, "--quantize", "int8", "--out", out)
    assert status == 2 and "needs --feeds" in text


def test_select_ops_are_named(tmp_path, command):
    Model.from_function(lambda x: tf.linalg.det(tf.math.erf(x[:, :3]) / 4 + np.eye(3)), x=X).save(
        path := tmp_path / "m"
    )
    assert command("optimize", path, "--tflite", "--out", tmp_path / "a.tflite")[0] == 1
    status, text = command(
        "optimize", path, "--tflite", "--select-ops", "--out", tmp_path / "a.tflite"
    )
    assert status == 0 and "TensorFlow's own kernels for MatrixDeterminant." in text, text


@pytest.mark.parametrize("thresholds", [[0.6, 0.7, 0.7], [0, 0, 0]])
def test_a_face_detector_with_loops_and_growing_arrays(outside, tmp_path, command, thresholds):
    feeds = {"input": np.random.default_rng(0).uniform(0, 255, (64, 80, 3)), "min_size": 40}
    feeds = {
        k: np.float32(x) for k, x in {**feeds, "factor": 0.709, "thresholds": thresholds}.items()
    }
    np.savez(tmp_path / "feeds.npz", **feeds)
    path = outside / "mtcnn/mtcnn.pb"
    ends = [word for name in ("box", "prob", "landmarks") for word in ("--output", name)]
    flags = "--tflite", "--feeds", tmp_path / "feeds.npz", "--out", tmp_path / "a.tflite"
    status, text = command("optimize", path, *ends, *flags)
    assert status == 0, text
    assert command("source", path, *ends, "--out", tmp_path / "source")[0] == 0
    expected = Model.load(path, outputs=ends[1::2]).run(feeds)
    assert bool(expected["box"].size) == (not any(thresholds))
    for key, found in built(tmp_path / "source")(**{f"{k}:0": x for k, x in feeds.items()}).items():
        np.testing.assert_allclose(found, expected[key.removesuffix(":0")], 1e-4, 1e-3)


def test_an_input_whose_default_is_a_training_pipeline_is_always_fed(tmp_path, command):
    with tf.Graph().as_default() as graph:
        batches = v1.data.Iterator.from_string_handle(v1.placeholder(tf.string), tf.float32, [2, 3])
        tf.tanh(v1.placeholder_with_default(batches.get_next(), [None, 3], "x") * 1, "y")
    (path := tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    status, text = command("optimize", path, "--output", "y", "--out", tmp_path / "out.pb")
    assert status == 0 and "refused" not in text, text


def test_probabilities_in_16_bits_are_judged_like_their_logits():
    weights = normal(64, 300)
    spec = tf.TensorSpec([None, 64])
    model, short, swapped = (
        Model.from_function(lambda x, w=w: tf.nn.softmax(x @ w), x=spec)
        for w in (weights, weights, weights[::-1])
    )
    halve = lambda graph: tfops.ir.passes.cast_floats(graph, tf.float16)  # noqa: E731
    found = tfops.compare(model, short.transform(halve), ranges={"x": (0, 4)})
    assert found.ok and found.error > 0 and not found.notes
    assert not tfops.compare(model, swapped.transform(halve), ranges={"x": (0, 4)}).ok
