"""Seeded random feeds, of sizes at which the graph can run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfops.errors import FeedError
from tfops.graphs import graph_defs
from tfops.ir import GraphIr, NodeIr
from tfops.models.comparing.texts import WORDS, Texts
from tfops.models.running import needs_a_feed
from tfops.schema import limits
from tfops.schema.protos import SignatureDef
from tfops.shapes import InferShapesError
from tfops.shapes.expr import SymExpr, evaluate
from tfops.shapes.graph import GraphShapes, infer
from tfops.types import Array

T = TypeVar("T")
Shapes = Mapping[str, Sequence[int | str | None]]

_BATCH = 2
_SIZES = (16, 32, 64, 128, 224, 256, 12, 6, 3, 2, 1)  # tried in turn for all other open sizes
_GATHERS = ("Gather", "GatherV2", "ResourceGather")


def candidates(
    graph: GraphIr, signature: SignatureDef, given: Mapping[str, object], shapes: Shapes, seed: int
) -> list[dict[str, object]]:
    """With a random value for each input that is not given, but for scalars with a default.

    Inference does not see all that a graph needs, so there are several choices of sizes to try.
    """
    keys = sorted(signature.inputs)
    given, shapes = _by_key(given, keys), _by_key(shapes, keys)
    if wrong := [key.removesuffix(":0") for key in (*given, *shapes) if key not in keys]:
        raise FeedError(f"{wrong[0]!r} is no input; the inputs are {keys}")
    names = {key: signature.inputs[key].name for key in keys}
    missing = [key for key in keys if key not in given]
    if composite := [key for key in missing if not names[key]]:
        raise FeedError(f"the input {composite[0]!r} is sparse or ragged; give it a value")
    # A scalar with a default is most often a switch, such as a dropout rate.
    missing = [
        key
        for key in missing
        if key in shapes
        or graph.tensor(names[key]).shape
        or (key not in signature.defaults and needs_a_feed(graph, names[key], names.values()))
    ]
    if not missing:
        return [dict(given)]
    for key, shape in shapes.items():
        require_room(key, shape, graph.tensor(names[key]).dtype)
    stated = {names[k]: np.asarray(v).shape for k, v in given.items() if names[k]}
    try:
        found = infer(graph, stated | {names[key]: shapes[key] for key in shapes})
    except InferShapesError as error:
        raise FeedError(f"the inputs do not fit the graph: {error}") from None
    results = []
    for rank, sizes in enumerate(_sizes(found, [names[key] for key in missing])):
        random, made = np.random.default_rng(seed), {}
        for key in missing:
            known = found[names[key]].shape
            shape = [_BATCH] * rank if known is None else [evaluate(s, sizes) or 0 for s in known]
            require_room(key, shape, graph.tensor(names[key]).dtype)
            made[key] = _random(random, graph, names[key], shape)
        results.append({**given, **made})
    return results


def _by_key(values: Mapping[str, T], keys: list[str]) -> dict[str, T]:
    """A key that is a tensor's name may lack its `:0`."""
    return {key if key in keys else f"{key}:0": value for key, value in values.items()}


def _sizes(found: GraphShapes, inputs: list[str]) -> list[dict[str, int]]:
    """With a small batch, and with all alike; if it can, so that nothing fails or is emptied."""
    axes = [(axis, size) for name in inputs for axis, size in enumerate(found[name].shape or ())]
    symbols = {s: axis for axis, size in axes if isinstance(size, SymExpr) for s in size.symbols}
    fixed = {
        next(iter(c.left.symbols)): c.right
        for c in found.conditions
        if c.relation in ("equals", "broadcasts_with") and isinstance(c.right, int)
        if isinstance(c.left, SymExpr) and c.left == SymExpr(next(iter(c.left.symbols)))
    }
    open_sizes = {s for x in found.values() for s in x.shape or () if isinstance(s, SymExpr)}
    choices = [
        [
            {symbol: size if axis else batch or size for symbol, axis in symbols.items()} | fixed
            for batch in batches
            for size in _SIZES
        ]
        for batches in ([_BATCH, 1], [0])
    ]

    def works(values: dict[str, int]) -> bool:
        counts = (evaluate(size, values) for size in open_sizes)
        is_met = all(condition.holds(values) is not False for condition in found.conditions)
        return is_met and all(count is None or count > 0 for count in counts)

    return [next(filter(works, each), each[0]) for each in choices]


def _random(random: np.random.Generator, graph: GraphIr, name: str, shape: list[int]) -> Array:
    dtype = graph.tensor(name).dtype
    if dtype == tf.string:
        maker = Texts(graph, _readers(graph, name))
        texts = [
            maker.draw(random, WORDS, lambda d, n: random.random(n).astype(d.as_numpy_dtype))
            for _ in range(int(np.prod(shape)))
        ]
        return np.array(texts, object).reshape(shape)
    if dtype.is_floating or dtype.is_complex:
        return np.asarray(random.random(shape), dtype.as_numpy_dtype)
    if not (dtype.is_integer or dtype == tf.bool):
        raise FeedError(f"there are no random values of {dtype.name}; give {name!r} one")
    return np.asarray(random.integers(_limit(graph, name), size=shape), dtype.as_numpy_dtype)


def require_room(key: str, shape: Sequence[object], dtype: tf.DType) -> None:
    """Refuses an input that is too large to draw. Only the sizes that are numbers count."""
    size = math.prod(n for n in shape if isinstance(n, int)) * dtype.size
    if size > limits.FEED_BYTES:
        raise FeedError(
            f"the input {key!r} would take {size:,} bytes, and the limit is 2 GB; "
            "give it smaller sizes with --input"
        )


def _readers(graph: GraphIr, name: str) -> list[NodeIr]:
    """Of the input, and of all that is made from it before any floats are."""

    def onward(node: str) -> list[str]:
        whole = (t for t in graph.node(node).outputs if not t.dtype.is_floating)
        return [reader.name for tensor in whole for reader in graph.consumers(tensor)]

    start = graph.producer(graph.tensor(name)).name
    found = graph_defs.reachable([start], onward)
    return [node for node in graph.nodes if node.name in found]


def _limit(graph: GraphIr, name: str) -> int:
    """Integers may be indices: into the embeddings that they reach, if there are any."""
    dtype = graph.tensor(name).dtype
    tables = [
        node.inputs[0].variable_shape or node.inputs[0].symbolic.static_shape
        for node in _readers(graph, name)
        if node.op_type in _GATHERS
        if node.outputs[0].dtype.is_floating
    ]
    rows = [shape[0] for shape in tables if shape and shape[0]]
    return (
        2
        if dtype == tf.bool
        else min(
            [*rows, np.iinfo(dtype.as_numpy_dtype).max]
            if rows
            else [256 if dtype == tf.uint8 else 2]
        )
    )
