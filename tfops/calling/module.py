"""A model as a `tf.Module`, whose variables can be trained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfops import autograph
from tfops.calling import weights
from tfops.calling.functions import Caller
from tfops.calling.preparing import prepared
from tfops.ir.passes.loops.lifting import lift_weights
from tfops.models.data import ModelData


@autograph.leave_alone
class ModelModule(tf.Module):  # type: ignore[misc]
    """The result of `Model.to_module`. It is called as the model is."""

    def __init__(self, model: ModelData, trainable: str | Sequence[str]) -> None:
        super().__init__(name="model")
        model, graph = prepared(model)
        graph = lift_weights(graph)
        self._caller = Caller(model, graph, weights.chosen(model, graph, trainable))
        self._weights = list(self._caller.state.trained)
        self._state = self._caller.state.tracked

    def __call__(self, signature: str | None = None, /, **inputs: object) -> dict[str, Any]:
        return self._caller(signature, inputs)
