"""`tfops compare`, `optimize` and `source`, and `tfops.compare`."""

import functools
import importlib.util
import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import tfops
from tests.ir.test_rewrite import X, captured
from tests.support import ROOT
from tfops import Model, ir, ops
from tfops.graphs import kernels
from tfops.ir import passes

pytestmark = pytest.mark.slow


def saved(path, build, **options):
    captured(build, **options).save(path)
    return path


def network(activation):
    return lambda x: tf.nn.softmax(tf.identity(activation(tf.exp(x, "first"), name="second")) * 3)


def test_compare_finds_where_two_models_diverge(tmp_path, command):
    first = saved(tmp_path / "a.json", network(tf.tanh))
    second = saved(tmp_path / "b.json", network(tf.sigmoid))
    assert command("compare", first, first) == (
        0,
        "y:0: float32[2, 2], error 0.0e+00, agrees Both ran on the CPU. They agree within the "
        "tolerance of 0.0001. No difference was found in 40 trials. Nor was any in 1 more, at the "
        "graphs' boundaries.",
    )
    status, text = command("compare", first, second, "--input", "x=5,2", "--json", tmp_path / "r")
    assert status == 1 and "float32[5, 2]" in text and "first diverge at second (Tanh)" in text
    report = json.loads((tmp_path / "r").read_text())
    assert (report["ok"], report["first_node"]) == (False, "second")
    np.savez(tmp_path / "feeds.npz", x=X)
    expected = [Model.load(path).run({"x": X})["y:0"] for path in (first, second)]
    text = command("compare", first, second, "--feeds", tmp_path / "feeds.npz", "--json")[1]
    typical = np.quantile(expected[0], 0.9, method="nearest")
    error = np.max(np.abs(expected[0] - expected[1]) / (expected[0] + typical))
    assert json.loads(text)["outputs"]["y:0"]["error"] == pytest.approx(error, 1e-3)
    assert command("compare", first, second, "--tolerance", "2")[0] == 0
    assert command("compare", first, second, "--output", "first")[0] == 0


def test_other_shapes_nans_and_integers_differ(tmp_path):
    plain = Model.load(saved(tmp_path / "a.json", lambda x: x + 1))
    for build, words in [(lambda x: x[:1], "against"), (lambda x: tf.sqrt(-x), "NaN")]:
        found = tfops.compare(plain, Model.load(saved(tmp_path / "b.json", build)))
        assert not found and found.error == np.inf and words in str(found)
    best, worst = (Model.load(saved(tmp_path / "c.json", f)) for f in (tf.argmax, tf.argmin))
    assert tfops.compare(best, worst).error == 1


def test_one_model_in_other_ways(zoo, command):
    for way in (["--jit"], ["--device", "cpu:1"], ["--tflite"]):
        assert command("compare", zoo / "convolutional", *way)[0] == 0
    status, text = command("compare", zoo / "lstm", "--tflite")
    assert status == 1 and "TensorFlow Lite cannot convert" in text
    stateful = Model.load(zoo / "stateful")
    stateful.run({"x": np.ones((2, 1, 8))})
    assert tfops.compare(stateful, Model.load(zoo / "stateful"))


def test_a_node_that_differs_in_tensorflow_lite_is_found(tmp_path):
    first, second = (
        Model.load(saved(tmp_path / "m.json", network(f))) for f in (tf.tanh, tf.sigmoid)
    )
    assert tfops.compare(first, second, tflite=True).first_node == "second"


def test_random_feeds_fit_the_graph(tmp_path):
    def build(x):
        pooled = tf.nn.max_pool2d(x, 40, 1, "VALID")
        return pooled[:, 0, 0] @ np.ones((7, 1), "f")

    model = Model.load(saved(tmp_path / "m.json", build, shape=[None] * 4))
    assert tfops.compare(model, model).outputs["y:0"].detail == "float32[2, 1]"


def test_bad_usage(zoo, tmp_path, command):
    (tmp_path / "bad.npz").write_text("text")
    np.savez(tmp_path / "other.npz", z=1)
    model, out = zoo / "tag_sets", tmp_path / "out"
    for arguments, words in [
        (["compare", model, zoo / "attention"], "dtype|int32"),
        (["compare", model, zoo / "composites"], "no input 'x'"),
        (["compare", model, "--jit", "--feeds", tmp_path / "bad.npz"], "no .npz file"),
        (["compare", model, "--device", "gpu:7"], "there is no device"),
        (["optimize", model, "--out", out, "--feeds", tmp_path / "other.npz"], "'z' is no input"),
        (["optimize", model, "--out", out, "--input", "x=1,2"], "not [1, 2]"),
        (["optimize", model, "--out", tmp_path], "and no model"),
        (["source", model, "--out", tmp_path], "is not empty"),
        (["source", tmp_path / "none", "--out", out], "No such file"),
    ]:
        status, text = command(*arguments)
        assert status == 2 and any(each in text for each in words.split("|")), text
    assert not out.exists()


def test_simplify_keeps_the_results_of_every_model(zoo, tmp_path, command):
    for path in sorted(set(zoo.iterdir()) - {zoo / "composites"}):
        status, text = command("optimize", path, "--out", tmp_path / path.name)
        assert status == 0, text
        assert ("The variables stay" in text) == (
            path.name in ("stateful", "shared_state", "checkpoint")
        )
    model = Model.load(zoo / "composites")
    feeds = {"sparse": tf.sparse.from_dense([[0.0, 1, 0]]), "ragged": [[1, 2], [3]]}
    assert tfops.compare(model, model.freeze().transform(passes.simplify), feeds)


def test_optimizing_models_that_others_wrote(outside, packaged, tmp_path, command):
    np.savez(tmp_path / "lstm.npz", keep_prob=1.0)
    np.savez(tmp_path / "cutkum.npz", **{"placeholder/keep_prob": 1.0})
    names = ["counter", "half_plus_two", "half_plus_two_tf2", "regression_checkpoint"]
    for path, *options in [
        *([outside / name] for name in names),
        [outside / "lstm.pb", "--feeds", tmp_path / "lstm.npz"],
        [packaged["guesslang"]],
        [packaged["cutkum"], "--output", "probs", "--feeds", tmp_path / "cutkum.npz"],
    ]:
        status, text = command("optimize", path, "--out", tmp_path / "out", *options)
        assert status == 0, text


def test_optimize_reports_and_writes_only_what_agrees(zoo, tmp_path, command):
    arguments = ["optimize", zoo / "attention", "--out", tmp_path / "m.pb", "--dtype", "float16"]
    status, text = command(*arguments, "--tolerance", "1e-7")
    assert status == 1 and "Nothing was written" in text and not any(tmp_path.iterdir())
    [key] = Model.load(zoo / "attention").signatures["serve"].inputs
    status, text = command(*arguments, "--input", f"{key}=batch,7")
    graph_def = tfops.load_graph_def(tmp_path / "m.pb")
    assert status == 0 and f" {len(list(kernels.all_nodes(graph_def))):,} Bytes" in text
    assert str(ir.GraphIr.from_graph(graph_def).outputs[0].tensor.symbolic) == "[batch, 14, 3]"
    assert command("compare", zoo / "attention", tmp_path / "m.pb", "--input", f"{key}=2,7")[0] == 0


def transformer():
    tokens = keras.Input((None,), dtype="int32", name="tokens")
    x = layers.Embedding(50, 16)(tokens)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))
    return keras.Model(tokens, x)


def mobilenet():
    """With the statistics of some images, or its random weights would give all one result."""
    model = keras.applications.MobileNetV2((96, 96, 3), 0.35, weights=None, classes=10)
    for layer in model.layers:
        layer.momentum = 0.0
    model(np.random.default_rng(0).random((8, 96, 96, 3), "f"), training=True)
    return model


@pytest.mark.parametrize("make", [mobilenet, transformer])
def test_from_keras_to_tensorflow_lite(make, tmp_path, command):
    keras.utils.set_random_seed(0)
    make().export(first := tmp_path / "keras", verbose=False)
    status, text = command("optimize", first, "--out", tmp_path / "lite", "--tflite")
    assert status == 0, text
    assert not {"Erf", "Erfc"} & {n.op_type for n in Model.load(tmp_path / "lite").graph.nodes}
    status, text = command("compare", first, tmp_path / "lite", "--tflite")
    assert status == 0 and "error 0.0e+00" not in text, text


def test_a_tflite_file_and_a_gap_that_remains(tmp_path, command):
    model = saved(tmp_path / "m.json", tf.math.erf)
    assert command("optimize", model, "--out", tmp_path / "m.tflite", "--tflite")[0] == 0
    runner = tf.lite.Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
    assert runner(**{"x:0": X})["y:0"] == pytest.approx(tf.math.erf(X).numpy(), abs=1e-6)
    model = saved(tmp_path / "m.json", lambda x: tf.math.bessel_i0e(x, "gap"))
    status, text = command("optimize", model, "--out", tmp_path / "out", "--tflite")
    assert status == 1 and "no built-in op for gap" in text and not (tmp_path / "out").exists()


def imported(folder):
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    spec.loader.exec_module(package := importlib.util.module_from_spec(spec))
    return package


def unusual(x):
    text = tf.constant(["\"); import os  # '\n\\", "é" * 50, "\0"], name="import")
    lengths = tf.cast(tf.strings.length(text, name="class"), tf.float32)
    narrow = tf.cast(tf.constant(np.arange(20), tf.bfloat16, name="weight")[2:4], tf.float32)
    same = tf.strings.regex_full_match(tf.as_string(x), r"""'"\d*\.?.*""", name="1/ops")
    compiled = tf.function(lambda y: y * np.inf > 0, jit_compile=True)(x)
    mixed = tf.where(same | compiled, ops.risc_transpose(x, [1, 0]), 0.1)
    return (
        mixed + tf.reduce_sum(lengths) + narrow + tf.cast(tf.constant(0.1, tf.float64), "float32")
    )


def check_sources(cases, folder, command):
    """Each passes ruff and mypy, and gives the model's results."""
    for index, (path, signature) in enumerate(cases):
        options = ["--signature", signature] if signature else []
        status, text = command("source", path, "--out", folder / f"model{index}", *options)
        assert status == 0, text
        model, build = Model.load(path), imported(folder / f"model{index}").build
        feeds = model.record(signature=signature).feeds
        call = functools.partial(build, **feeds)
        for way in (call, tf.function(lambda call=call: call(), autograph=False)):
            found = way()
            for key, expected in model.run(feeds, signature).items():
                if expected.dtype == object:
                    assert np.asarray(found[key].numpy(), object).tolist() == expected.tolist()
                else:
                    np.testing.assert_allclose(found[key], expected, 1e-4, 1e-5, err_msg=str(path))
    packages = sorted(folder.glob("model*"))
    if not importlib.util.find_spec("mypy"):  # the text does not depend on TensorFlow's version
        return
    for tool in (
        ["ruff", "check", "--isolated", "--no-cache", "--select", "B,E4,E7,E9,F,UP"],
        ["ruff", "format", "--isolated", "--no-cache", "--diff"],
        ["mypy", "--strict", "--follow-imports=silent"],
    ):
        process = subprocess.run(
            [sys.executable, "-m", *tool, *packages], cwd=ROOT, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout[-3000:] + process.stderr


def test_source_gives_the_results_of_the_model(zoo, tmp_path, command):
    names = [
        "attention",
        "bidirectional",
        "convolutional",
        "nested_control",
        "stateful",
        "tables",
        "text",
    ]
    cases = [*((zoo / name, None) for name in names), (zoo / "shared_state", "add")]
    check_sources([*cases, (saved(tmp_path / "m.json", unusual), None)], tmp_path, command)
    text = (tmp_path / "model2/__init__.py").read_text()
    assert text.count("ops.conv2d(") == 7 and "dilations" not in text and len(text) < 15_000


def test_source_of_models_that_others_wrote(outside, packaged, tmp_path, command):
    paths = [outside / "half_plus_two", outside / "half_plus_two_tf2", packaged["guesslang"]]
    check_sources([(path, None) for path in paths], tmp_path, command)
    assert imported(tmp_path / "model1").build()["y"] == Model.load(paths[1]).run({})["y"]


def test_source_names_an_op_with_no_binding(tmp_path, command):
    graph_def = captured(tf.exp).to_graph_def()
    graph_def.node[1].op = "LabExp"
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    status, text = command("source", tmp_path / "m.pb", "--out", tmp_path / "out")
    assert status == 2 and "is a LabExp, which has no binding" in text


def test_every_model_that_others_wrote_goes_through_the_commands(outside, tmp_path, command):
    """But for the one that is pinned to a GPU, which is only inspected."""
    options = {
        "fsrcnn_checkpoint": ["--input", "IteratorGetNext:0=1,h,w,1", "--output", "NCHW_output"],
        "kws_lstm": ["/LSTM_S.pb"],
        "mtcnn": ["/mtcnn.pb", "--input", "input=h,w,3"],
    }
    for path in sorted(set(outside.iterdir()) - {outside / "README.md"}):
        flags, out = options.get(path.name, []), tmp_path / path.stem
        model = f"{path}{flags.pop(0)}" if flags and flags[0][0] == "/" else path
        runs = [["optimize", model, "--out", out], ["compare", model, out]]
        for arguments in [["inspect", model], *runs * (path.name != "half_plus_two_gpu")]:
            few = ["--trials", "4"] * (arguments[0] != "inspect")
            status, text = command(*arguments, *flags, *few)
            assert status == 0 and "as tfops reads it" not in text, (arguments, text[-1000:])
