"""How much faster `optimize` makes a model, by default, tuned, and in TensorFlow Lite."""

from __future__ import annotations

import functools
import importlib.util
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tfops
from benchmarks.timing import Result, at_most, compare
from tfops import Model

layers = keras.layers
ROUNDS = 15


def encoder(x: Any) -> Any:
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(8, 32)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "relu")(x)))
    return x


def recurrent(kind: Any, units: int) -> Callable[[Any], Any]:
    return lambda x: kind(units, return_sequences=True)(x)


def image_model(x: Any) -> Any:
    return keras.applications.MobileNetV2(x.shape[1:], weights=None)(x)


# With the input's shape, and the targets by default and tuned.
MODELS = {
    "LSTM(64)": (recurrent(layers.LSTM, 64), (1, 100, 32), 0.85, 0.35),
    "LSTM(256)": (recurrent(layers.LSTM, 256), (1, 200, 128), 0.85, 0.35),
    "LSTM(256), batch 16": (recurrent(layers.LSTM, 256), (16, 100, 128), 0.9, 0.7),
    "GRU(128)": (recurrent(layers.GRU, 128), (1, 100, 64), 0.9, 0.6),
    "An attention encoder": (encoder, (1, 128, 256), 1.0, 0.8),
    "MobileNetV2": (image_model, (1, 96, 96, 3), 1.05, 1.05),
}


def exported(build: Callable[[Any], Any], shape: tuple[int | None, ...], path: Path) -> Path:
    keras.utils.set_random_seed(0)
    x = keras.Input(shape[1:], name="x")
    spec = [tf.TensorSpec(shape, name="x")]
    keras.Model(x, build(x)).export(path, input_signature=spec, verbose=False)
    return path


def served(path: Path, x: tf.Tensor) -> Callable[[], object]:
    loaded = tf.saved_model.load(path)
    return lambda: [loaded.signatures["serving_default"](x=x) for _ in range(5)]


def in_onnxruntime(path: Path, x: tf.Tensor) -> Callable[[], object] | None:
    """By way of tf2onnx, where both are installed."""
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tf2onnx"))):
        return None
    convert, runtime = map(importlib.import_module, ("tf2onnx.convert", "onnxruntime"))
    loaded, spec = tf.saved_model.load(path), [tf.TensorSpec(x.shape, name="x")]
    function = tf.function(lambda x: loaded.signatures["serving_default"](x=x), autograph=False)
    proto, _ = convert.from_function(function, spec, opset=17)
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = runtime.InferenceSession(proto.SerializeToString(), options)
    return lambda: [session.run(None, {"x": x.numpy()}) for _ in range(5)]


def models(folder: Path) -> Iterator[Result]:
    for name, (build, shape, *targets) in MODELS.items():
        original = exported(build, shape, folder / name)
        x = tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)
        before, peer = served(original, x), in_onnxruntime(original, x)
        beside = f"onnxruntime {compare(peer, before, ROUNDS)[0]:.2f}" if peer else "no onnxruntime"
        for tune, target in zip((False, True), targets, strict=True):
            out = folder / f"{name} {tune}"
            result = tfops.optimize(Model.load(original), out, tune=tune, trials=2, timed=False)
            ratio, after, _ = compare(served(out, x), before, ROUNDS)
            kept = next((each.name for each in result.candidates if each.verdict == "kept"), beside)
            title = f"{name}, {'tuned' if tune else 'default'} / original"
            yield Result(title, ratio, "x", target, False, f"{after * 200:.2f} ms; {kept}")


def in_lite(content: bytes, steps: int) -> Callable[[], object]:
    runner = tf.lite.Interpreter(model_content=content).get_signature_runner("serving_default")
    return functools.partial(runner, x=np.ones((1, steps, 32), np.float32))


def lite(folder: Path) -> Iterator[Result]:
    fixed = exported(recurrent(layers.LSTM, 64), (1, 800, 32), folder / "fixed")
    frozen = folder / "frozen"  # the stock converter leaves Keras's variables without values
    Model.load(fixed).freeze().save(frozen)
    stock = tf.lite.TFLiteConverter.from_saved_model(str(frozen)).convert()
    own = Model.load(fixed).to_tflite(trials=2)
    title = "TensorFlow Lite, 800 steps / the stock converter's"
    yield at_most(title, in_lite(own, 800), in_lite(stock, 800), 1.2, ROUNDS)
    path = exported(recurrent(layers.LSTM, 64), (None, None, 32), folder / "open")
    content = Model.load(path).to_tflite(trials=2)
    long, short = in_lite(content, 1600), in_lite(content, 160)
    title = "Open sizes, 1,600 steps / ten times 160"
    yield at_most(title, long, lambda: [short() for _ in range(10)], 1.3, ROUNDS)


def results() -> Iterator[Result]:
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        yield from models(Path(scratch))
        yield from lite(Path(scratch))
