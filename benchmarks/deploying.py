"""ResNet-50 as a converter emits it, and in 16 bits."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.timing import Result, at_most
from tfops import Model
from tfops.ir.passes import cast_floats, simplify

IMAGES = [1, 224, 224, 3]


def trained_like(model: keras.Model) -> keras.Model:
    """Its batch norms get the statistics of images from 0 to 255, as training would give them."""
    images = np.random.default_rng(0).uniform(0, 255, [4, *IMAGES[1:]])
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model


def channels_first(model: keras.Model, x: tf.Tensor) -> Any:
    """The same network on NCHW tensors, with each convolution and pool between two transposes."""
    values = {model.inputs[0].name: tf.transpose(x, [0, 3, 1, 2])}
    for layer in model.layers[1:]:
        inputs = [values[each.name] for each in tf.nest.flatten(layer.input)]
        if isinstance(layer, keras.layers.BatchNormalization):
            gamma, beta, mean, variance = (tf.reshape(w, [-1, 1, 1]) for w in layer.weights)
            y = tf.nn.batch_normalization(inputs[0], mean, variance, beta, gamma, layer.epsilon)
        elif isinstance(layer, keras.layers.ZeroPadding2D):
            y = tf.pad(inputs[0], [[0, 0], [0, 0], *layer.padding])
        elif isinstance(layer, keras.layers.GlobalAveragePooling2D):
            y = tf.reduce_mean(inputs[0], [2, 3])
        elif isinstance(layer, keras.layers.Conv2D | keras.layers.MaxPooling2D):
            y = tf.transpose(layer(tf.transpose(inputs[0], [0, 2, 3, 1])), [0, 3, 1, 2])
        else:
            y = layer(inputs if len(inputs) > 1 else inputs[0])
        values[layer.output.name] = y
    return y


def count(model: Model, *op_types: str) -> int:
    return sum(node.op_type in op_types for node in model.graph.nodes)


def size(model: Model) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.pb"))
        return path.stat().st_size


def results() -> Iterator[Result]:
    keras.utils.set_random_seed(0)
    network, spec = trained_like(keras.applications.ResNet50(weights=None)), tf.TensorSpec(IMAGES)
    twin = Model.from_function(network, x=spec).freeze().transform(simplify)
    emitted = Model.from_function(lambda x: channels_first(network, x), x=spec)
    sunk = emitted.optimize(ranges={"x": (0, 255)})
    detail = f"of {count(emitted, 'Transpose')}"
    yield Result("Transposes left in ResNet-50", count(sunk, "Transpose"), "", 2, False, detail)
    yield Result("Its batch norms that are not folded", count(sunk, "Mul"), "", 0, False, "")
    feeds = {"x": np.random.default_rng(1).uniform(0, 255, IMAGES).astype("f")}
    title = "Its run, time / that of its channels-last twin"
    yield at_most(title, lambda: sunk.run(feeds), lambda: twin.run(feeds), 1.05, 41)
    short = twin.transform(lambda graph: cast_floats(graph, tf.float16))
    yield Result("Its file in float16 / in float32", size(short) / size(twin), "x", 0.52, False, "")
