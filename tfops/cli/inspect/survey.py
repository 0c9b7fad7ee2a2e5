"""What there is to tell about a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfops.cli.inspect.part import part
from tfops.errors import DeviceError
from tfops.graphs import graph_defs, kernels
from tfops.graphs.dot import Step
from tfops.graphs.graph_defs import Node
from tfops.graphs.library import Library
from tfops.graphs.tagged import Tag, lowered_parts
from tfops.models import signatures
from tfops.models.reading.files import Stored
from tfops.models.reading.serving import declared, unknown_ops
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.shapes.conditions import Condition
from tfops.shapes.graph import GraphShapes, infer
from tfops.shapes.records import recorded_shapes
from tfops.shapes.tensor import MAX_VALUES


@dataclass(frozen=True)
class Survey:
    steps: dict[str, Step]  # by name, without the constants
    inputs: dict[str, str]
    outputs: dict[str, str]
    conditions: Sequence[Condition]
    provisos: list[str]
    not_on_gpu: list[str] | None  # None if this TensorFlow cannot tell
    in_host_memory: list[str]
    signatures: dict[str, signatures.Signature]  # all that the file has
    shown: str | None  # the one that the rest is about
    parameters: dict[str, Amount]
    unknown_ops: list[str]
    is_brief: bool  # whether it is of a training graph's forward pass, and must fit a screen


class Amount(NamedTuple):
    tensors: int
    elements: int
    bytes: int


def survey(
    stored: Stored,
    signature: str | None,
    wanted: list[str] | None,
    given: Mapping[str, Sequence[int | str | None]],
    is_whole: bool = False,
) -> Survey:
    """`wanted` and `given` may use the keys of the signature."""
    model = part(stored, signature, wanted, list(given), is_whole)
    graph_def = model.graph_def
    shapes = infer(graph_def, {model.inputs.get(key, key): shape for key, shape in given.items()})
    nodes, library = graph_defs.read_nodes(graph_def.node), Library(graph_def.library.function)

    def typed(name: str, index: int) -> str:
        dtypes = library.output_dtypes(nodes[name].proto)[index:]
        return f"{dtypes[0].base_dtype.name if dtypes else ''}{shapes[f'{name}:{index}']}"

    steps = {}
    for name, node in _without_constants_and_parts(nodes).items():
        tag = Tag.of(node)
        count = len(shapes.outputs_of(name))
        outputs = [typed(name, i) for i in (tag.output_slots if tag else range(count)) if i < count]
        steps[name] = Step(
            tag.op_type if tag else node.proto.op,
            tag.inputs if tag else node.inputs,
            node.controls,
            outputs,
        )
    used = {need for node in nodes.values() for need in node.needs}
    inputs = model.inputs or {
        n: n for n in steps if describe(steps[n].op_type).has(Trait.PLACEHOLDER)
    }
    ends = model.outputs or {
        f"{name}:{index}" if index else name: f"{name}:{index}"
        for name in steps
        if name not in used and name not in inputs
        for index in range(len(steps[name].outputs))
    }
    try:
        not_on_gpu = kernels.nodes_without_kernel(graph_def, "gpu")
    except DeviceError:
        not_on_gpu = None
    return Survey(
        steps,
        {key: typed(*graph_defs.edge(name)) for key, name in inputs.items()},
        {key: typed(*graph_defs.edge(name)) for key, name in ends.items()},
        shapes.conditions,
        sorted(map(str, {proviso for tensor in shapes.values() for proviso in tensor.provisos})),
        not_on_gpu,
        large_in_host_memory(graph_def, shapes),
        {name: signatures.view(each) for name, each in declared(stored).items()},
        model.signature,
        _parameters(graph_def),
        unknown_ops(graph_def),
        model.is_guessed,
    )


def _parameters(graph_def: GraphDef) -> dict[str, Amount]:
    """A constant counts if it is an array of floats, or a large one of other numbers."""
    found: dict[str, list[tuple[int, int]]] = {"variables": [], "constants": []}
    for _, node in kernels.all_nodes(graph_def):
        if describe(node.op).has(Trait.VARIABLE):
            kind, shape = "variables", node.attr["shape"].shape
        elif describe(node.op).has(Trait.CONSTANT):
            kind, shape = "constants", node.attr["value"].tensor.tensor_shape
        else:
            continue
        dtype, count = tf.as_dtype(node.attr["dtype"].type), tf.TensorShape(shape).num_elements()
        is_number = dtype not in (tf.string, tf.variant, tf.resource)
        is_weight = dtype.is_floating or (count or 0) > MAX_VALUES
        if is_number and count and (kind == "variables" or (is_weight and shape.dim)):
            found[kind].append((count, count * dtype.size))
    return {
        kind: Amount(len(rows), *map(sum, zip(*rows, strict=True)))
        for kind, rows in found.items()
        if rows
    }


def large_in_host_memory(graph_def: GraphDef, shapes: GraphShapes) -> list[str]:
    """Leaves out the arithmetic on shapes, which belongs there, and nodes that do no work."""

    def is_small(name: str, node: NodeDef) -> bool:
        if f"{name}:0" in shapes:
            found = [output.static_shape for output in shapes.outputs_of(name)]
        else:  # inside a function
            found = recorded_shapes(node.attr)
        counts = (tf.TensorShape(shape).num_elements() for shape in found)
        return all(count is not None and count <= MAX_VALUES for count in counts)

    return [
        name
        for name, node in kernels.all_nodes(graph_def)
        if not describe(node.op).has(Trait.IDENTITY, Trait.OLD_CONTROL_FLOW)
        and not is_small(name, node)
        and kernels.works_in_host_memory(node)
    ]


def _without_constants_and_parts(nodes: Mapping[str, Node]) -> dict[str, Node]:
    constants: set[str] = set()
    for name, node in nodes.items():
        if describe(node.proto.op).has(Trait.INERT) and constants.issuperset(node.needs):
            constants.add(name)
    parts = lowered_parts(nodes, {n: tag for n, node in nodes.items() if (tag := Tag.of(node))})
    return {n: node for n, node in nodes.items() if n not in constants and n not in parts}
