"""Finds the ops that a `tf.*` function builds, by calling it in a graph that never runs."""

import contextlib
import inspect
import itertools
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfops.schema.traits import Trait, stock_traits

# Only functions on tensors are called. They are told by their module and their first parameter.
_MODULES = re.compile(
    r"tensorflow\.python\.ops\.(?!check_ops|control_flow|ctc|gradient|numpy|summary).*"
)
_FIRST = {"a", "features", "image", "images", "input", "input_tensor", "inputs", "labels", "logits"}
_FIRST |= {"condition", "matrix", "params", "shape", "t", "tensor", "value", "values", "x"}
# Arguments are guessed from their parameters' names. Any other is a tensor of floats.
_PLAIN = {"axis": 0, "axes": 1, "dtype": tf.int32, "ksize": 1, "num_or_size_splits": 2}
_PLAIN |= {"padding": "SAME", "rate": 0.5, "repeats": 2, "stride": 1, "strides": 1, "num": 3}
_INTEGERS = ("ids", "indices", "output_shape", "shape", "size")
_LISTS = ("inputs", "tensors", "values")
_OPERANDS = ("x", "y")  # which are given even where they are optional


def ops_built_by(function: Callable[..., Any]) -> list[str]:
    """Returns the ops between its inputs and its result; none if no guess at arguments works."""
    parameters = inspect.signature(function).parameters.values()
    named = (p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD)
    names = [p.name for p in named if p.default is p.empty or p.name in _OPERANDS]
    if "quantize" in function.__name__ or not (
        names and names[0] in _FIRST and _MODULES.fullmatch(function.__module__)
    ):
        return []
    for rank, lists in itertools.product((2, 4, 3), ((), _LISTS)):
        with tf.Graph().as_default(), contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            arguments: Mapping[str, object] = {
                name: [_guess(name, rank)] * 2 if name in lists else _guess(name, rank)
                for name in names
            }
            if built := _between(tf.nest.flatten(function(**arguments))):
                return built
    return []


def _guess(name: str, rank: int) -> object:
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _INTEGERS:
        return tf.compat.v1.placeholder(tf.int32, [rank if name == "output_shape" else 2])
    dtype = tf.bool if name in ("condition", "mask") else tf.float32
    return tf.compat.v1.placeholder(dtype, [2] * rank)


def _between(results: list[tf.Tensor]) -> list[str]:
    nodes = results[0].graph.get_operations()
    needed = {result.op for result in results}
    for node in reversed(nodes):
        needed.update(x.op for x in node.inputs if node in needed)
    fed = {node for node in nodes if Trait.PLACEHOLDER in stock_traits(node.type)}
    for node in nodes:
        if node.type != "Shape" and any(x.op in fed for x in node.inputs):
            fed.add(node)
    return [*dict.fromkeys(n.type for n in nodes if n.inputs and n in needed and n in fed)]
