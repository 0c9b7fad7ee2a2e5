"""Joins a model's graph, its setup and nodes that save and restore it, as a session needs them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import tensorflow as tf

from tfops.graphs import editing, graph_defs, kernels, tensor_names
from tfops.graphs.graph_defs import Node, new_node
from tfops.graphs.library import Library, called_functions
from tfops.ir import ConstantIr, GraphIr
from tfops.ir.convert import export, round_trip
from tfops.models.data import ModelData, Setup, require_no_callbacks
from tfops.models.resources import resource_of, resources_in
from tfops.models.writing import loops
from tfops.runtime.registry import describe
from tfops.runtime.tf import op_registry
from tfops.schema.protos import AttrValue, GraphDef, MetaGraphDef, NodeDef, SaverDef, VariableDef
from tfops.schema.traits import Trait


class Assembly(NamedTuple):
    graph_def: GraphDef  # which only refers to its large constants
    about: MetaGraphDef  # all but the graph
    restored: dict[str, str]  # for each variable, the tensor that the checkpoint gives it


def assemble(model: ModelData, keys: Mapping[str, str] | None = None) -> Assembly:
    """`keys` are those of the variables in the checkpoint, by default their names."""
    graph_def = serving_graph(model)
    about = MetaGraphDef(signature_def={name: s.definition for name, s in model.signatures.items()})
    info = about.meta_info_def
    info.tags.extend(model.tags)
    info.tensorflow_version = tf.__version__
    info.tensorflow_git_version = tf.version.GIT_VERSION
    _read_references(graph_def, about)
    if not model.is_declared:
        _add_defaults(model.graph, about)
    if model.setup:
        require_no_callbacks(model.setup.graph_def)
        _add_setup(graph_def, about, model.setup)
    keys = keys or {name: name for name in model.weights}
    restored = _add_saver(graph_def, about, model, keys) if model.weights else {}
    return Assembly(graph_def, about, restored)


def prepare_for_other_tools(graph_def: GraphDef, about: MetaGraphDef, model: ModelData) -> None:
    """Adds what TensorFlow's own writer adds, and what a session alone would not need."""
    names = {node.name for node in graph_def.node}
    for node in list(graph_def.node):  # `convert_variables_to_constants` looks for these reads
        read = f"{node.name}/Read/ReadVariableOp"
        if describe(node.op).has(Trait.VARIABLE) and _is_resource(node) and read not in names:
            dtype = node.attr["dtype"]
            editing.add_nodes(
                graph_def, {read: new_node("ReadVariableOp", [(node.name, 0)], dtype=dtype)}
            )
    for asset in about.asset_file_def:  # where runtimes before 1.13 look
        about.collection_def["saved_model_assets"].any_list.value.add().Pack(asset)
    loops.unshare(graph_def, about.signature_def)
    # An older runtime refuses an attr that it does not know, even at its default.
    export.drop_defaults(graph_def)
    about.meta_info_def.stripped_default_attrs = True
    unknown = {op.name: op for op in model.ops}
    for op_type in sorted({node.op for _, node in kernels.all_nodes(graph_def)}):
        if definition := unknown.get(op_type) or op_registry.op_def(op_type):
            about.meta_info_def.stripped_op_list.op.append(definition)


def _is_resource(variable: NodeDef) -> bool:
    return Library().output_dtypes(variable) == [tf.resource]


def _add_defaults(graph: GraphIr, about: MetaGraphDef) -> None:
    """Those who call a signature must give each input for which it states no default."""
    for signature in about.signature_def.values():
        for key, info in signature.inputs.items():
            source = graph.producer(graph.tensor(info.name)) if info.name else None
            if source and describe(source.op_type).has(Trait.HAS_DEFAULT):
                value = graph.constant(source.inputs[0])
                if value is not None and key not in signature.defaults:
                    ConstantIr.of(value, source.inputs[0].dtype).write(signature.defaults[key])


def serving_graph(model: ModelData) -> GraphDef:
    """Its outputs note their signatures' shapes, which TensorFlow may not infer by itself."""
    graph = model.graph
    graph_def = round_trip.with_recorded_shapes(graph)
    require_no_callbacks(graph_def)
    nodes, library = {node.name: node for node in graph_def.node}, Library.of(graph_def.library)
    if any(describe(node.op).has(Trait.WRONG_STATIC_SHAPE) for node in graph_def.node):
        return graph_def  # TensorFlow would refuse the right shape
    for info in (
        i for each in model.signatures.values() for i in each.definition.outputs.values() if i.name
    ):
        (name, index), tensor = tensor_names.edge(info.name), graph.tensor(info.name)
        known, count = tensor.symbolic.static_shape, len(library.output_dtypes(nodes[name]))
        is_true = tf.TensorShape(known).is_subtype_of(tf.TensorShape(info.tensor_shape))
        if is_true and index < count and not tensor.provisos:
            shapes = nodes[name].attr["_output_shapes"].list.shape
            shapes.extend([tf.TensorShape(None).as_proto()] * (count - len(shapes)))
            if shapes[index].unknown_rank:
                shapes[index].CopyFrom(tf.TensorShape(info.tensor_shape).as_proto())
    return graph_def


def _read_references(graph_def: GraphDef, about: MetaGraphDef) -> None:
    """`tf.saved_model.load` makes a function of each signature, which cannot return a reference."""
    nodes = {node.name: node for node in graph_def.node}
    for info in (i for each in about.signature_def.values() for i in each.outputs.values()):
        node = nodes.get(tensor_names.node_of(info.name))
        signature = node and describe(node.op).installed
        if node and signature and signature.outputs.has_ref:
            edge, name = (
                tensor_names.edge(info.name),
                editing.free_name(f"{node.name}/value", nodes),
            )
            dtype = Library().output_dtypes(node)[edge[1]].as_datatype_enum
            editing.add_nodes(graph_def, {name: graph_defs.passing_on([edge], [dtype])})
            nodes[name], info.name = graph_def.node[-1], tensor_names.of(name)


def _add_setup(graph_def: GraphDef, about: MetaGraphDef, setup: Setup) -> None:
    nodes, present = graph_defs.read_nodes(setup.graph_def.node), resources_in(graph_def.node)
    shared = {
        name: present[found]
        for name, node in nodes.items()
        if (found := resource_of(name, node.proto)) and found in present
    }
    used = {node.name for node in graph_def.node}
    taken, names = used | nodes.keys(), {}
    for name in nodes:
        names[name] = shared.get(name) or (editing.free_name(name, taken) if name in used else name)
        taken.add(names[name])
    editing.add_nodes(
        graph_def, editing.renamed({n: x for n, x in nodes.items() if n not in shared}, names)
    )
    library = Library.of(setup.graph_def.library)
    own = {function.signature.name for function in graph_def.library.function}
    library.write(library.functions.keys() - own, graph_def.library)
    about.collection_def["saved_model_main_op"].node_list.value.append(names[setup.target])
    for name, node in nodes.items():  # TensorFlow.js's converter looks only here
        called = (
            library.functions[f].node_def for f in library.used_by(called_functions([node.proto]))
        )
        if any(describe(n.op).has(Trait.FILLS_TABLE) for n in chain([node.proto], *called)):
            about.collection_def["table_initializer"].node_list.value.append(names[name])
    for tensor, file in setup.assets.items():
        name, index = tensor_names.edge(tensor)
        about.asset_file_def.add(filename=file).tensor_info.name = tensor_names.of(
            names[name], index
        )


def _add_saver(
    graph_def: GraphDef, about: MetaGraphDef, model: ModelData, keys: Mapping[str, str]
) -> dict[str, str]:
    protos = {node.name: node for node in graph_def.node}
    scope = editing.free_name("save", {name.partition("/")[0] for name in protos})
    dtypes = [model.weights[name].dtype.as_datatype_enum for name in keys]
    where = [(f"{scope}/{name}", 0) for name in ("prefix", "keys", "parts")]
    texts: list[object] = ["model", list(keys.values()), [""] * len(keys)]
    nodes = {name: _text(value) for (name, _), value in zip(where, texts, strict=True)}
    nodes[f"{scope}/restore"] = new_node("RestoreV2", where, dtypes={"list": {"type": dtypes}})
    values, assignments, restored = [], [], {}
    for index, (name, enum) in enumerate(zip(keys, dtypes, strict=True)):
        value, assignment = f"{scope}/read_{index}", f"{scope}/assign_{index}"
        inputs, dtype = [(name, 0), (f"{scope}/restore", index)], AttrValue(type=enum)
        is_resource = _is_resource(protos[name])
        if is_resource:
            nodes[value] = new_node("ReadVariableOp", inputs[:1], dtype=dtype)
            nodes[assignment] = new_node("AssignVariableOp", inputs, dtype=dtype)
        else:
            nodes[value] = new_node("Identity", inputs[:1], T=dtype)
            nodes[assignment] = new_node("Assign", inputs, T=dtype)
        values.append((value, 0))
        assignments.append(assignment)
        restored[name] = f"{scope}/restore:{index}"
        definition = VariableDef(
            variable_name=tensor_names.of(name),
            initializer_name=assignment,
            snapshot_name=tensor_names.of(value),
            is_resource=is_resource,
            trainable=name not in model.untrained,
        )
        for key in ["variables", "trainable_variables"][: 1 + definition.trainable]:
            about.collection_def[key].bytes_list.value.append(definition.SerializeToString())
    nodes[f"{scope}/restore_all"] = new_node("NoOp", [], assignments)
    nodes[f"{scope}/save"] = new_node("SaveV2", where + values, dtypes={"list": {"type": dtypes}})
    string = tf.string.as_datatype_enum
    nodes[f"{scope}/saved"] = graph_defs.passing_on(where[:1], [string], [f"{scope}/save"])
    editing.add_nodes(graph_def, nodes)
    about.saver_def.CopyFrom(
        SaverDef(
            filename_tensor_name=f"{scope}/prefix:0",
            save_tensor_name=f"{scope}/saved:0",
            restore_op_name=f"{scope}/restore_all",
            version=SaverDef.V2,
        )
    )
    return restored


def _text(value: object) -> Node:
    tensor = tf.make_tensor_proto(value, tf.string)
    return new_node("Const", [], dtype={"type": tensor.dtype}, value={"tensor": tensor})
