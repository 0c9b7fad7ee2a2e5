"""`passes.simplify` beside Grappler, TensorFlow's own optimiser."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.grappler import tf_optimizer

import tfops
from benchmarks.faults import OUTSIDE
from benchmarks.timing import Result, at_most, growth, in_new_process, seconds
from tfops import ops
from tfops.graphs import editing, graph_defs, kernels, tensor_names
from tfops.graphs.library import Library
from tfops.ir import GraphIr
from tfops.ir.passes import simplify
from tfops.schema.protos import GraphDef, MetaGraphDef

OPTIMISERS = [
    "function", "constfold", "shape", "common_subgraph_elimination", "arithmetic", "dependency",
    "loop", "pruning",
]  # fmt: skip


def for_grappler(graph: GraphIr) -> MetaGraphDef:
    """Its loops are to stay whole, as ours do: taken apart, they have more nodes."""
    meta_graph = MetaGraphDef(graph_def=graph.to_graph_def())
    for _, node in kernels.all_nodes(meta_graph.graph_def):
        if node.op.endswith(("While", "If", "Case")):
            node.attr.pop("_lower_using_switch_merge", None)
    ends = [*graph.inputs, *(name for name, _ in graph.outputs)]
    meta_graph.collection_def["train_op"].node_list.value.extend(map(tensor_names.source_of, ends))
    return meta_graph


def run_grappler(meta_graph: MetaGraphDef) -> GraphDef:
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(OPTIMISERS)
    config.graph_options.rewrite_options.min_graph_nodes = -1
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def grappler(graph: GraphIr) -> GraphDef:
    return run_grappler(for_grappler(graph))


def count(graph_def: GraphDef) -> int:
    """The nodes, with those of the functions that they need."""
    nodes, library = graph_defs.read_nodes(graph_def.node), Library.of(graph_def.library)
    return sum(1 for _ in kernels.all_nodes(editing.assembled(nodes, library, graph_def)))


def frozen(model: keras.Model, folder: Path) -> tfops.Model:
    """With weights that are not all ones and zeros, as a new model's biases and batch norms are."""
    random = np.random.default_rng(0)
    model.set_weights([w + random.uniform(0, 0.01, w.shape) for w in model.get_weights()])
    model.export(folder, verbose=False)
    return tfops.Model.load(folder).freeze()


def stored_models(folder: Path) -> Iterator[tuple[str, tfops.Model]]:
    """Those of the tests, with any that TFOPS_MODELS names or that `make models` has fetched."""
    in_new_process("-m", "tests.models.zoo", str(folder))
    for archive in sorted(Path(".models").glob("*")):
        shutil.unpack_archive(
            archive, folder / ".packages", "zip" if archive.suffix == ".whl" else None
        )
    outside = Path(os.environ.get("TFOPS_MODELS", folder))
    packaged = [
        *folder.glob(".packages/*/*/frozen_model.pb"),
        *folder.glob(".packages/*/data/model"),
    ]
    for path in sorted({*folder.glob("[!.]*"), *outside.glob("[!.]*"), *packaged}):
        if path.suffix == ".md":
            continue
        own = (item for item in OUTSIDE.items() if outside / Path(item[0]).parts[0] == path)
        name, ends = next(own, (None, None))
        model = tfops.Model.load(outside / name if name else path, None, *ends or ())
        with contextlib.suppress(tfops.GraphError):
            model = model.freeze()
        yield path.name, model


def nodes_left(models: Iterable[tuple[str, tfops.Model]]) -> Iterator[Result]:
    counts = {
        name: (count(simplify(model.graph).to_graph_def()), count(grappler(model.graph)))
        for name, model in models
    }
    ours, theirs = map(sum, zip(*counts.values(), strict=True))
    title = f"Nodes left in {len(counts)} models, simplify / Grappler"
    yield Result(title, ours / theirs, "x", 0.999, False, f"{ours:,} against {theirs:,}")
    name, (ours, theirs) = max(counts.items(), key=lambda item: item[1][0] / item[1][1])
    yield Result(
        "The same for the worst",
        ours / theirs,
        "x",
        1.05,
        False,
        f"{name}: {ours} against {theirs}",
    )


def run_times(name: str, model: tfops.Model, shape: Sequence[int]) -> Iterator[Result]:
    """A first run opens the session, in which TensorFlow's own optimiser runs on both sides."""
    [(key, tensor)] = model.signatures["serving_default"].inputs.items()
    feeds = {key: np.ones(shape, model.graph.tensor(tensor).dtype.as_numpy_dtype)}
    after = model.transform(simplify)

    def first_run(each: tfops.Model) -> object:
        return dataclasses.replace(each).run(feeds)

    yield at_most(
        f"{name}, first run, after / before",
        lambda: first_run(after),
        lambda: first_run(model),
        1.05,
        3,
    )
    repeats = range(math.ceil(0.03 / min(seconds(lambda: after.run(feeds)) for _ in range(3))))
    yield at_most(
        f"{name}, steady run, after / before",
        lambda: [after.run(feeds) for _ in repeats],
        lambda: [model.run(feeds) for _ in repeats],
        1.05,
        41,
    )


def blocks(count: int) -> GraphIr:
    """Each has something for every part of `simplify`."""
    with tf.Graph().as_default() as graph:
        y = tfops.placeholder(tfops.float32, ["n", 4])
        for index in range(count):
            y = ops.mat_mul(y, np.eye(4, dtype="f") + index) * ops.sqrt([2.0] * 4) + 1
            y = ops.tanh(ops.transpose(ops.identity(ops.transpose(y, [1, 0])), [1, 0])) * 1
    return GraphIr.from_graph(graph)


def asserts(count: int) -> GraphIr:
    """Each follows the last by control dependencies on Identity nodes."""
    with tf.Graph().as_default() as graph:
        y = tfops.placeholder(tfops.float32, [])
        for index in range(count):
            with tf.control_dependencies([tf.raw_ops.Assert(condition=y > index, data=[y])]):
                y = tf.identity(y)
    return GraphIr.from_graph(graph)


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        resnet = frozen(keras.applications.ResNet50(weights=None), folder / ".resnet")
        mobile = frozen(keras.applications.MobileNetV2(weights=None), folder / ".mobile")
        models = {"ResNet-50": resnet, "MobileNetV2": mobile, **dict(stored_models(folder))}
    yield from nodes_left(models.items())
    prepared = for_grappler(resnet.graph)
    title = "simplify of ResNet-50, time / Grappler's"
    yield at_most(title, lambda: simplify(resnet.graph), lambda: run_grappler(prepared), 2, 3)
    yield growth("simplify of 30,000 nodes", simplify, blocks(2000), blocks(200))
    yield growth("simplify of 2,000 asserts in a chain", simplify, asserts(2000), asserts(200))
    images = [1, 224, 224, 3]
    shapes = {"ResNet-50": images, "MobileNetV2": images, "attention": [8, 64], "lstm": [8, 64, 8]}
    for name, shape in shapes.items():
        yield from run_times(name, models[name], shape)
