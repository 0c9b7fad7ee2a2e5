"""Joins preprocessing, a frozen backbone and a new head; trains the head; and writes a .tflite.

Usage: python examples/retrain.py [OUT.tflite]
"""

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfops import Model, ops

SIZE = 16


def someone_elses_backbone() -> Model:
    """It stands for a file: frozen, with a batch of 1, and for pixels in [-1, 1]."""
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.BatchNormalization(),
        keras.layers.GlobalAveragePooling2D(),
    ]
    network = keras.Sequential([keras.Input((SIZE, SIZE, 3)), *layers])
    spec = tf.TensorSpec([1, SIZE, SIZE, 3])
    return Model.from_function(lambda x: {"features": network(x)}, x=spec).optimize()


def stripes(count: int, random: np.random.Generator) -> tuple[Any, Any]:
    """Returns noisy images whose stripes lie (label 0) or stand (label 1)."""
    labels = random.integers(2, size=count)
    lying = np.broadcast_to(np.arange(SIZE)[:, None, None] % 2, (SIZE, SIZE, 3))
    images = np.where(labels[:, None, None, None], lying.swapaxes(0, 1), lying)
    return (images * 150 + random.integers(100, size=images.shape)).astype(np.uint8), labels


def main(out: str) -> None:
    random = np.random.default_rng(0)
    backbone = someone_elses_backbone().with_shapes({"x": ["batch", SIZE, SIZE, 3]})
    kernel, bias = (
        tf.Variable(tf.zeros([16, 2]), name="head"),
        tf.Variable([0.0, 0], name="head_bias"),
    )

    def classify(image: tf.Tensor) -> dict[str, Any]:
        scaled = ops.cast(image, DstT=tf.float32) / 127.5 - 1
        return {"logits": ops.mat_mul(backbone(x=scaled)["features"], kernel) + bias}

    spec = (tf.uint8, ["batch", SIZE, SIZE, 3])
    module = Model.from_function(classify, image=spec).to_module(trainable="head*")
    optimiser = keras.optimizers.Adam(0.1)
    for _ in range(40):
        images, labels = stripes(32, random)
        with tf.GradientTape() as tape:
            logits = module(image=images)["logits"]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimiser.apply(tape.gradient(loss, module.variables), module.variables)

    trained = Model.from_function(module, image=spec)
    images, labels = stripes(200, random)
    accuracy = np.mean(trained.run({"image": images})["logits"].argmax(1) == labels)
    trained.to_tflite(out)
    print(f"Trained {len(module.variables)} variables to {accuracy:.0%} accuracy; wrote {out}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "stripes.tflite")
