"""Freezes a traced function."""

from __future__ import annotations

import re
from typing import TypeAlias

import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, GraphError
from tfops.graphs import editing, freezing, graph_defs, importing, inlining, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir import ConstantIr, constants
from tfops.ir.constants import constant_of
from tfops.models.borrowing import loan_of
from tfops.models.freezing import as_variable, require_room
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution, variables
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction


def freeze(function: ConcreteFunction) -> GraphDef:
    """Returns a function's graph, with its variables as constants and its calls inlined.

    Args:
        function: A ConcreteFunction. Its outputs become the nodes `Identity`, `Identity_1`, etc.

    Raises:
        GraphError: The function writes a variable.

    >>> gain = tf.Variable(2.0)
    >>> frozen = tfops.freeze(tf.function(lambda: gain * 3).get_concrete_function())
    >>> any(node.op == "ReadVariableOp" for node in frozen.node)
    False
    """
    if not isinstance(function, tf.types.experimental.ConcreteFunction):
        raise ArgumentTypeError(
            "freeze: expected a ConcreteFunction, as from tf.function(f).get_concrete_function(); "
            f"got {type(function).__name__}"
        )
    try:
        with execution.eager_mode():
            return _freeze(function)
    except Error as error:
        raise error.within("freeze") from None


def _freeze(function: ConcreteFunction) -> GraphDef:
    graph_def = function.graph.as_graph_def()
    nodes, library = graph_defs.read_nodes(graph_def.node), Library.of(graph_def.library)
    fetches = [*function.inputs, *function.outputs]
    roots = [*(t.op.name for t in fetches), *(op.name for op in function.graph.control_outputs)]
    nodes = inlining.inline(editing.needed(nodes, roots), library)
    labels, values = captured(function, nodes)
    values |= _own_variables(nodes, graph_def)
    require_room(values)
    for name in values.keys() - labels.keys():
        if describe(nodes[name].proto.op).has(Trait.PLACEHOLDER):  # it was a plain tensor
            nodes[name] = freezing.constant(as_variable(name, values.pop(name)).value, nodes[name])
    held = {name: as_variable(labels.get(name, name), value) for name, value in values.items()}
    outputs = [tensor_names.edge(tensor.name) for tensor in function.outputs]
    nodes = freezing.freeze(nodes, library, held, outputs)
    result = editing.assembled(_with_named_outputs(nodes, function), library, graph_def)
    editing.name_functions_by_content(result)
    return constants.put_weights_back(result)


def captured(
    function: ConcreteFunction, nodes: Nodes, borrows: bool = False
) -> tuple[dict[str, str], dict[str, ConstantIr]]:
    """The names of the variables, and the values of all that it captures, by their placeholders.

    If it `borrows`, what called models have lent is left out.
    """
    try:
        used = function.variables  # which it refers to only weakly
    except AssertionError:
        raise GraphError(
            "the function's variables are gone; keep the model that owns them in a name"
        ) from None
    outers = function.captured_inputs
    if any(map(variables.graphs_of, used)) or not all(hasattr(t, "numpy") for t in outers):
        raise GraphError(
            "the function's variables or tensors are in a tf.Graph, so only a session has their "
            "values; use export_saved_model"
        )
    parts = [part for variable in used for part in getattr(variable, "values", [variable])]
    known = {id(part.handle): part for part in parts}
    labels, values = {}, {}
    for outer, inner in zip(outers[::-1], function.inputs[::-1], strict=False):
        name, variable = inner.op.name, known.get(id(outer))
        if borrows and loan_of(outer):
            continue
        if outer.dtype == tf.resource:
            dtype = variables.dtype_behind(outer) if variable is None else variable.dtype
            if dtype is None or not tf.raw_ops.VarIsInitializedOp(resource=outer):
                reader = next((n for n, node in nodes.items() if (name, 0) in node.inputs), name)
                raise GraphError(
                    f"{reader!r} uses a resource that is no variable, such as a table, which a "
                    "GraphDef cannot hold; save the function, and use tfops.Model.load"
                )
            labels[name] = name if variable is None else tensor_names.short(variable.name)
            outer = tf.raw_ops.ReadVariableOp(resource=outer, dtype=dtype)
        values[name] = constant_of(outer)
    return labels, values


def _own_variables(nodes: Nodes, like: GraphDef) -> dict[str, ConstantIr]:
    """A function from TensorFlow 1 has nodes for its reference variables, found by their names."""
    own = {n: node for n, node in nodes.items() if describe(node.proto.op).has(Trait.VARIABLE)}
    own = {
        n: node for n, node in own.items() if Library().output_dtypes(node.proto) != [tf.resource]
    }
    if not own:
        return {}
    graph_def = editing.assembled(
        {n: x._replace(controls=[]) for n, x in own.items()}, Library(), like
    )
    found = importing.apply(graph_def, dict, [tensor_names.of(name) for name in own], "")
    return dict(zip(own, map(constant_of, found), strict=True))


def _with_named_outputs(nodes: Nodes, function: ConcreteFunction) -> Nodes:
    """An output's own Identity takes the name, and any other node that has it gives it up."""
    returned = tf.nest.flatten(function.structured_outputs, expand_composites=True)
    outputs = function.outputs[: sum(item is not None for item in returned)]  # a tape adds more
    wanted = [f"Identity_{index}" if index else "Identity" for index in range(len(outputs))]
    nodes, names = dict(nodes), {}
    for name, tensor in zip(wanted, outputs, strict=True):
        end = tensor.op.name
        if not _is_bare_identity(tensor) or end in names:
            end = editing.free_name(f"{end}/output", nodes)
            dtype = tensor.dtype.base_dtype.as_datatype_enum
            nodes[end] = graph_defs.passing_on([tensor_names.edge(tensor.name)], [dtype])
        names[end] = name
    taken = {*nodes, *wanted}
    for name in wanted:
        if name in nodes and name not in names:
            names[name] = editing.free_name(name, taken)
            taken.add(names[name])
    return editing.renamed(nodes, names)


def _is_bare_identity(tensor: tf.Tensor) -> bool:
    """Whether TensorFlow made it for the output. A name that a user chose stays in the graph."""
    is_identity = describe(tensor.op.type).has(Trait.IDENTITY) and len(tensor.op.outputs) == 1
    return is_identity and bool(re.fullmatch(r"Identity(_\d+)?", tensor.op.name))
