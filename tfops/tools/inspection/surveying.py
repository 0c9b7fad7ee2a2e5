"""Gathers what there is to tell about a model, without reading its variables."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from tfops.errors import DeviceError
from tfops.execution.options import Shapes
from tfops.graphs import graph_defs, kernels, tensor_names
from tfops.graphs.dot import Step
from tfops.graphs.graph_defs import Node
from tfops.graphs.library import Library
from tfops.graphs.tagged import Tag, lowered_parts
from tfops.ir import passes
from tfops.models import fixed_inputs, transforming
from tfops.models.data import ModelData, Selection
from tfops.models.reading import files, loading
from tfops.models.reading.files import Stored, declared
from tfops.models.reading.serving import unknown_ops
from tfops.models.signatures import Signature
from tfops.models.writing import assembly
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.shapes.graph import GraphShapes, infer
from tfops.shapes.records import recorded_shapes
from tfops.shapes.tensor import MAX_VALUES
from tfops.tools.inspection import multiply_adds
from tfops.tools.inspection.part import Part, part
from tfops.tools.inspection.summary import Amount, Details, Summary


def inspect(
    model: ModelData | str | os.PathLike[str],
    shapes: Mapping[str, Sequence[int | str | None] | None] | None = None,
    *,
    signature: str | None = None,
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, object] | None = None,
    tags: str | Iterable[str] | None = None,
    whole: bool = False,
) -> Summary:
    """Returns a model's inputs, outputs, parameters, multiply-adds and symbolic shapes.

    Args:
        model: A Model or a path. Given a path, it reads no variables, so they may be missing.
        shapes: Sizes or names for the inputs' sizes, by key. An inner tensor cuts the model there,
            and may have None in place of sizes.
        signature: The one to show. By default it is `serving_default`, or the first.
        outputs: Keys of that signature, or names of tensors. Only what they need is shown.
        constants: Values for inputs, as for `Model.with_constants`.
        tags: For a path, as for `Model.load`.
        whole: Whether to show all of a training graph, and not only its forward pass.

    Raises:
        shapes.InferShapesError: A node cannot run with these shapes.
    """
    given = shapes or {}
    selection = Selection(tags, None, outputs, signature, list(given))
    if constants:  # without the branches that are then never taken
        own = model if isinstance(model, ModelData) else loading.load(ModelData, model, selection)
        own = fixed_inputs.with_constants(own, constants)
        selection = selection if isinstance(model, ModelData) else Selection(cuts=list(given))
        model = transforming.with_graph(own, passes.simplify(own.graph))
    stored = _as_a_file(model) if isinstance(model, ModelData) else files.read(model, tags)
    with loading.blaming(stored.path):
        shown = part(stored, selection, whole)
    if unknown := unknown_ops(shown.graph_def):
        warnings.warn(loading.about_unknown_ops(unknown), stacklevel=2)
    stated = {shown.inputs.get(key, key): x for key, x in given.items() if x is not None}
    return _summary(stored, shown, stated)


def _as_a_file(model: ModelData) -> Stored:
    _, *cut = model.source.selection
    stored = None if any(cut) else loading.read_again(model)
    return stored or Stored(Path(model.source.path or "the model"), *assembly.assemble(model)[:2])


def _summary(stored: Stored, model: Part, given: Shapes) -> Summary:
    graph_def = model.graph_def
    shapes = infer(graph_def, given)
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
        tensor_names.reference((name, index)): tensor_names.of(name, index)
        for name in steps
        if name not in used and name not in inputs
        for index in range(len(steps[name].outputs))
    }
    try:
        not_on_gpu = kernels.unregistered(graph_def, "gpu")
    except DeviceError:
        not_on_gpu = None
    details = Details(
        steps,
        {key: typed(*tensor_names.edge(name)) for key, name in inputs.items()},
        {key: typed(*tensor_names.edge(name)) for key, name in ends.items()},
        sorted(map(str, {proviso for tensor in shapes.values() for proviso in tensor.provisos})),
        not_on_gpu,
        large_in_host_memory(graph_def, shapes),
        {name: Signature.of(each) for name, each in declared(stored).items()},
        model.signature,
        _parameters(graph_def),
        model.is_guessed,
    )
    return Summary(
        {key: shapes[name] for key, name in inputs.items()},
        {key: shapes[name] for key, name in ends.items()},
        sum(amount.elements for amount in details.parameters.values()),
        multiply_adds.count(graph_def, given),
        shapes,
        details,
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
        if tensor_names.of(name) in shapes:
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
