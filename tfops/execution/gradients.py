"""The gradient of one weighted sum of a signature's outputs, which is the same sum in any model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfops.errors import GraphError


def key_for(input_key: str) -> str:
    return f"gradient of {input_key}"


def is_gradient(key: str) -> bool:
    return key.startswith(key_for(""))


def weights_like(output: tf.Tensor, position: int) -> tf.Tensor:
    """They vary from element to element. Ones would give a softmax no gradient at all."""
    angles = tf.cast(tf.range(tf.size(output)), tf.float64) * 1.7 + position
    return tf.reshape(tf.cast(tf.cos(angles), output.dtype), tf.shape(output))


def add(graph: tf.Graph, inputs: Mapping[str, str], outputs: Sequence[str]) -> dict[str, str]:
    """Adds the gradient of each float input, and returns the names of those tensors."""
    with graph.as_default():
        xs = {key: graph.get_tensor_by_name(name) for key, name in inputs.items()}
        xs = {key: x for key, x in xs.items() if x.dtype.is_floating}
        ys = dict(enumerate(map(graph.get_tensor_by_name, outputs)))
        ys = {position: y for position, y in ys.items() if y.dtype.is_floating}
        if not (xs and ys):
            return {}
        weights = [weights_like(y, position) for position, y in ys.items()]
        try:
            found = tf.gradients(list(ys.values()), list(xs.values()), weights)
        except (LookupError, AttributeError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise GraphError(f"TensorFlow cannot differentiate the model: {cause}") from None
        return {
            key_for(key): (tf.zeros_like(x) if slope is None else tf.convert_to_tensor(slope)).name
            for (key, x), slope in zip(xs.items(), found, strict=True)
        }
