"""Folds the batch norms of a frozen Keras ResNet-50 into its convolutions."""

import dataclasses
import sys
import timeit
from typing import Any

import numpy as np
import tensorflow as tf
from resnet50 import TOLERANCE, keras_resnet

import tfops
from tfops.ir import AddV2OpIr, BiasAddOpIr, ConstOpIr, Conv2DOpIr, GraphIr, MulOpIr, OpIr, TensorIr


def constants(graph: GraphIr) -> dict[TensorIr, Any]:
    """Keras writes a batch norm as arithmetic on its statistics, which is worked out here."""
    names: dict[TensorIr, str] = {}
    for node in graph.nodes:
        if node.op_type != "Placeholder" and all(tensor in names for tensor in node.inputs):
            names.update((tensor, f"{node.name}:{i}") for i, tensor in enumerate(node.outputs))
    with session(graph) as running:
        return dict(zip(names, running.run(list(names.values())), strict=True))


def fold(graph: GraphIr) -> GraphIr:
    known, new_id = constants(graph), graph.new_ids()
    by_channel = {t: v.ravel() for t, v in known.items() if np.shape(v)[-1:] == (np.size(v),)}
    affine: dict[TensorIr, tuple[Conv2DOpIr, Any, Any]] = {}  # each is conv * scale + shift
    for operation in graph.operations:
        match operation:
            case Conv2DOpIr(data_format="NHWC") if operation.filter in known:
                affine[operation.output] = operation, 1, 0
            case AddV2OpIr(x, y, z) | BiasAddOpIr(x, y, z) if x in affine and y in by_channel:
                conv, scale, shift = affine[x]
                affine[z] = conv, scale, shift + by_channel[y]
            case MulOpIr(x, y, z) if x in affine and y in by_channel:
                conv, scale, shift = affine[x]
                affine[z] = conv, scale * by_channel[y], shift * by_channel[y]

    changes: dict[str, list[OpIr]] = {}
    for tensor, (conv, scale, shift) in affine.items():
        if np.ndim(shift) and any(n.outputs[0] not in affine for n in graph.consumers(tensor)):
            kernel = ConstOpIr.create(
                value=known[conv.filter] * scale, dtype=tensor.dtype, new_id=new_id
            )
            bias = ConstOpIr.create(value=shift, dtype=tensor.dtype, new_id=new_id)
            out = dataclasses.replace(conv.output, id=new_id())
            scaled = dataclasses.replace(conv, filter=kernel.output, output=out)
            biased = BiasAddOpIr.create(out, bias.output, new_id=new_id)
            changes[graph.producer(tensor).name] = [kernel, bias, scaled, biased]
    return graph.replace(changes).prune().merge_equal()


def session(graph: GraphIr) -> tfops.Session:
    with tf.Graph().as_default() as imported:
        tf.graph_util.import_graph_def(graph.to_graph_def(), name="")
    return tfops.Session(imported)


def logits(title: str, graph: GraphIr, images: Any) -> Any:
    with session(graph) as running:
        times = timeit.repeat(
            lambda: running.run("Identity:0", {"x:0": images}), number=1, repeat=9
        )
        timing = f"first run {times[0]:.2f} s, best {min(times) * 1e3:.0f} ms"
        print(f"{title}: {len(graph.nodes)} nodes; {timing}")
        return running.run("Identity:0", {"x:0": images})


def main() -> int:
    random = np.random.default_rng(0)
    images = random.normal(size=(1, 224, 224, 3)).astype(np.float32)
    function = tf.function(keras_resnet(random), autograph=False)
    frozen = tfops.freeze(function.get_concrete_function(tf.TensorSpec(images.shape, name="x")))
    graph = GraphIr.from_graph(frozen, outputs=["Identity:0"])
    before, after = logits("Before", graph, images), logits("After", fold(graph), images)
    error = np.abs(after - before).max() / np.abs(before).max()
    print(f"Largest difference: {error:.1e} of the largest logit")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
