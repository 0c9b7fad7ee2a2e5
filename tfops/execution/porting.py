"""Makes a model that was written for a GPU run on what this machine has."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from tfops.execution import obstacles
from tfops.graphs import devices, graph_defs, kernels
from tfops.ir import GraphIr, NodeIr
from tfops.ir.nodes import index_of, needs
from tfops.ir.passes.cpu.translating import translate
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.models import transforming
from tfops.models.data import M, ModelData
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.sessions import placement


class Ported(NamedTuple):
    model: ModelData
    notes: list[str]
    guessed: set[str]  # the nodes that follow from a translation which nothing here can check
    is_misrun: bool = False  # whether TensorFlow's own kernels might get the original wrong


def runnable(model: ModelData, device: str | None) -> Ported:
    """Returns the plainest translation of the nodes that the CPU must run, and cannot as they are.

    Assignments to devices are left to the session.
    """
    stays = _runs_on_gpu if placement.uses_gpu(device) else None
    kinds = {
        kind
        for _, node, kind in obstacles.in_graph(model.graph)
        if kind != obstacles.DEVICES and not (stays and stays(node))
    }
    if not kinds:
        return Ported(model, [], set())
    note = f"It runs here as for_cpu translates it, since it has {' and '.join(sorted(kinds))}."
    result = transforming.with_graph(model, translate(model.graph, stays))
    guessed = _after_cudnn(model.graph) if obstacles.CUDNN in kinds else set()
    return Ported(result, [note], guessed, obstacles.CONVOLUTIONS in kinds)


def _runs_on_gpu(node: NodeIr | NodeDef) -> bool:
    proto = light_node_def(node) if isinstance(node, NodeIr) else node
    has_kernel = kernels.has_kernel(proto.op, "GPU", kernels.dtypes_of(proto))
    return has_kernel and devices.kind_of(node.device) != "CPU"


def reasons(model: ModelData) -> str:
    """Says what keeps the model from running on any CPU. If nothing does, it is empty."""
    kinds = {kind for _, _, kind in obstacles.in_graph(model.graph)}
    setup = kernels.all_nodes(model.setup.graph_def) if model.setup else ()
    kinds.update(obstacles.DEVICES for _, node in setup if not devices.is_portable(node.device))
    return " and ".join(sorted(kinds))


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
    is_called = any(describe(op_type).has(Trait.CUDNN) for op_type in inner)
    callers = (Trait.CALL, Trait.BRANCH, Trait.LOOP) if is_called else ()
    starts = []
    for node in graph.nodes:
        starts += [node.name] * describe(node.op_type).has(Trait.CUDNN, *callers)
        for source in needs(node, index_of(graph).producers):
            readers.setdefault(source, []).append(node.name)
    return graph_defs.reachable(starts, lambda name: readers.get(name, ()))
