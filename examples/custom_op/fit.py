"""Trains a Keras model through RunningMax, once `example_ops` is installed."""

import example_ops
import gradients  # noqa: F401  (it registers the gradient)
import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(256, 6)).astype("float32")
y = np.maximum.accumulate(2 * x, axis=-1)

peaks = keras.layers.Lambda(lambda values: example_ops.example_running_max(values).peaks(), (6,))
model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(6), peaks])
model.compile(keras.optimizers.Adam(0.05), "mse", jit_compile=False)
losses = model.fit(x, y, epochs=20, verbose=0).history["loss"]
print(f"The loss falls from {losses[0]:.2f} to {losses[-1]:.2f}.")
