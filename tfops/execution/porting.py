"""Makes a model that was written for a GPU run on this machine's CPU."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfops.graphs import devices, graph_defs, kernels
from tfops.ir import GraphIr
from tfops.ir.nodes import index_of, needs
from tfops.ir.passes.cpu.translating import translate
from tfops.models import transforming
from tfops.models.data import M, ModelData
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait


class Ported(NamedTuple):
    model: ModelData
    notes: list[str]
    guessed: set[str]  # the nodes that follow from a translation which nothing here can check


def runnable(model: ModelData, device: str | None) -> Ported:
    """Returns the plainest translation, if the model must run on the CPU and cannot as it is."""
    kind = devices.parse_device(device).device_type if device else None
    if kind not in (None, "CPU") or (kind is None and tf.config.list_physical_devices("GPU")):
        return Ported(model, [], set())
    if not (reasons := obstacles(model)):
        return Ported(model, [], set())
    note = f"It runs here as for_cpu translates it, since it has {reasons}."
    return Ported(for_cpu(model, translate), [note], _after_cudnn(model.graph))


def obstacles(model: ModelData) -> str:
    """Says what keeps the model from running on any CPU. If nothing does, it is empty."""
    graph = model.graph
    facts = {(n.op_type, n.device, getattr(n.operation, "data_format", "")) for n in graph.nodes}
    protos = [n for f in index_of(graph).library.functions.values() for n in f.node_def]
    protos += [n for _, n in kernels.all_nodes(model.setup.graph_def)] if model.setup else []
    facts |= {(node.op, node.device, kernels.layout_of(node)) for node in protos}
    return " and ".join(sorted({kernels.cpu_obstacle(*each) for each in facts} - {""}))


def for_cpu(model: M, change: Callable[[GraphIr], GraphIr]) -> M:
    return without_setup_devices(transforming.with_graph(model, change(model.graph)))


def without_setup_devices(model: M) -> M:
    if (setup := model.setup) is None:
        return model
    graph_def = GraphDef()
    graph_def.CopyFrom(setup.graph_def)
    for _, node in kernels.all_nodes(graph_def):
        node.ClearField("device")
    return dataclasses.replace(model, setup=setup._replace(graph_def=graph_def))


def _after_cudnn(graph: GraphIr) -> set[str]:
    """Names the cuDNN nodes, those that call one, and all that depend on them."""
    library, readers = index_of(graph).library, dict[str, list[str]]()
    inner = {node.op for function in library.functions.values() for node in function.node_def}
    is_called = any(describe(op_type).has(Trait.CUDNN_RECURRENCE) for op_type in inner)
    callers = (Trait.CALL, Trait.BRANCH, Trait.LOOP) if is_called else ()
    starts = []
    for node in graph.nodes:
        starts += [node.name] * describe(node.op_type).has(Trait.CUDNN_RECURRENCE, *callers)
        for source in needs(node, index_of(graph).producers):
            readers.setdefault(source, []).append(node.name)
    return graph_defs.reachable(starts, lambda name: readers.get(name, ()))
