"""The time that `tfops.compare` takes."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfops
from benchmarks.timing import Result, at_most, growth
from tfops import Model
from tfops.ir.passes import simplify


def single_draw(*models: Model) -> None:
    """The least that a comparison can do: each model runs once, in a new session."""
    x = np.random.default_rng(0).random((2, 224, 224, 3))
    for model in models:
        [key] = model.signatures["serving_default"].inputs
        dataclasses.replace(model).run({key: x})


def with_signatures(path: Path, count: int) -> Model:
    spec = [tf.TensorSpec([None, 4], name="x")]
    functions = {
        f"s{i}": tf.function(lambda x, i=i: {"y": tf.tanh(x + i) * x}, input_signature=spec)
        for i in range(count)
    }
    tf.saved_model.save(tf.Module(), str(path), functions)
    return Model.load(path)


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        keras.utils.set_random_seed(0)
        keras.applications.ResNet50(weights=None).export(folder / "resnet", verbose=False)
        first = Model.load(folder / "resnet")
        second = first.freeze().transform(simplify)
        yield at_most(
            "Comparing ResNet-50, the search / a single draw",
            lambda: tfops.compare(first, second),
            lambda: single_draw(first, second),
            3,
            3,
        )
        feeds = first.record().feeds
        yield at_most(
            "The same on given inputs / one run of each on those",
            lambda: tfops.compare(first, second, feeds),
            lambda: [dataclasses.replace(each).run(feeds) for each in (first, second)],
            3,
            3,
        )
        many, few = (with_signatures(folder / str(count), count) for count in (200, 20))
        yield growth("Comparing 200 signatures", lambda m: tfops.compare(m, m), many, few)
