"""Makes a model from a function or a graph of this process, with no file between."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow as tf

from tfops import autograph, ops
from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import editing, elements, freezing, graph_defs
from tfops.graphs.library import Library
from tfops.ir import ConstantIr, GraphIr, NodeIr
from tfops.models import borrowing, concrete_functions, signature_defs, signatures
from tfops.models.data import M, Selection
from tfops.models.freezing import as_variable
from tfops.models.reading import files, loading
from tfops.models.reading.files import Stored
from tfops.models.reading.serving import Names
from tfops.models.resources import variables_in
from tfops.runtime.calls import sources
from tfops.runtime.insts.inst import Inst
from tfops.runtime.insts.wrapping import wrap
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution
from tfops.schema import text
from tfops.schema.protos import MetaGraphDef
from tfops.schema.traits import Trait

Side: TypeAlias = Mapping[str, Any] | Iterable[Any] | None


def keyed(result: object) -> dict[str, object]:
    """A dict gives its own keys. Anything else gets `output_0` and so on, as in a SavedModel."""

    def flat(value: object) -> list[object]:
        if isinstance(value, Inst) or not isinstance(value, list | tuple | Mapping):
            return [] if value is None else [value]
        items = [value[key] for key in sorted(value)] if isinstance(value, Mapping) else value
        return [leaf for item in items for leaf in flat(item)]

    if isinstance(result, Mapping) and all(len(flat(each)) == 1 for each in result.values()):
        return {str(key): flat(value)[0] for key, value in result.items()}
    return {f"output_{index}": value for index, value in enumerate(flat(result))}


def _named_sizes(value: object) -> Sequence[int | str | None] | None:
    """The sizes of an input that is given as a dtype and a shape."""
    is_pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], tf.DType)
    return tuple(value[1]) if is_pair and value[1] is not None else None  # type: ignore[index]


def spec_of(key: str, value: Any) -> tf.TensorSpec:
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], tf.DType):
        with tf.Graph().as_default():
            value = tf.TensorSpec.from_tensor(sources.placeholder(*value))
    if isinstance(value, tf.TensorSpec):
        return tf.TensorSpec(value.shape, value.dtype, key)
    if isinstance(value, tf.TypeSpec):
        raise ArgumentTypeError(f"the input {key!r} must be a TensorSpec or an array, got {value}")
    with execution.eagerly_on_cpu():
        example = sources.to_tensor(value)
    return tf.TensorSpec(example.shape, example.dtype, key)


def from_function(cls: type[M], function: Callable[..., object], inputs: Mapping[str, object]) -> M:
    if not callable(function):
        raise ArgumentTypeError(f"expected a function, got {type(function).__name__}")
    keys: list[str] = []

    is_by_name = _takes(function, inputs)

    @autograph.leave_alone
    def flattened(returned: object) -> list[tf.Tensor]:
        keys[:] = results = keyed(returned)
        return [sources.to_tensor(value) for value in results.values()]

    def call(*tensors: tf.Tensor) -> list[tf.Tensor]:
        if is_by_name:
            return flattened(function(**dict(zip(inputs, tensors, strict=True))))
        return flattened(function(*tensors))

    with execution.eager_mode():
        specs = [spec_of(key, value) for key, value in inputs.items()]
        concrete = tf.function(call).get_concrete_function(*specs)
        graph_def = concrete.graph.as_graph_def()
        nodes = graph_defs.read_nodes(graph_def.node)
        labels, values = concrete_functions.captured(concrete, nodes, borrows=True)
    if not keys:
        raise GraphError("the function returns no tensor")
    for tensor, value in zip(concrete.inputs, inputs.values(), strict=False):
        sizes = [size if isinstance(size, str) else "" for size in _named_sizes(value) or ()]
        if any(sizes):
            nodes[tensor.op.name].proto.attr[sources.DIM_NAMES_ATTR].list.s[:] = map(
                text.to_bytes, sizes
            )
    pairs = zip(concrete.captured_inputs[::-1], concrete.inputs[::-1], strict=False)
    outers = {inner.op.name: outer for outer, inner in pairs}
    loans = {name: loan for name, x in outers.items() if (loan := borrowing.loan_of(x))}
    fixed = {id(v.handle) for v in concrete.variables if not v.trainable and hasattr(v, "handle")}
    names: dict[str, str] = {}
    for name, outer in reversed(outers.items()):
        loan = loans.get(name)
        if label := loan.name if loan else labels.get(name):
            names[name] = editing.free_name(label, {*nodes, *names.values()})
        if loan and loan.nodes:  # a table
            *parts, table = loan.nodes
            inner = {part: f"{names[name]}/{part}" for part in parts} | {table: name}
            nodes |= editing.renamed(loan.nodes, inner)
            nodes[name] = borrowing.with_shared_name(nodes[name], names[name])
            continue
        values[name] = value = loan.value if loan and loan.value else values[name]
        if outer.dtype != tf.resource:
            nodes[name] = freezing.constant(as_variable(name, value).value, nodes[name])
            continue
        nodes[name] = graph_defs.new_node(
            "VarHandleOp",
            [],
            dtype={"type": value.dtype.as_datatype_enum},
            shape={"shape": tf.TensorShape(value.shape).as_proto()},
            shared_name={"s": names[name].encode()},
        )
    graph_def = editing.assembled(
        editing.renamed(nodes, names), Library.of(graph_def.library), graph_def
    )
    editing.name_functions_by_content(graph_def)
    about = _about(
        {key: tensor.name for key, tensor in zip(inputs, concrete.inputs, strict=False)},
        {key: tensor.name for key, tensor in zip(keys, concrete.outputs, strict=False)},
    )
    model = _model(cls, files.Stored(Path(), graph_def, about))
    used = variables_in(model.graph)
    kept = {old: name for old, name in names.items() if name in used}
    untrained = frozenset(
        name
        for old, name in kept.items()
        if (
            loans[old].name in loans[old].owner.untrained
            if old in loans
            else id(outers[old]) in fixed
        )
    )
    weights = {name: values[old] for old, name in kept.items()}
    model = dataclasses.replace(model, weights=weights, untrained=untrained)
    return borrowing.with_setups(model, {names[old]: loan for old, loan in loans.items()})


def from_graph(cls: type[M], graph: object, inputs: Side, outputs: Side, session: Any) -> M:
    if isinstance(graph, GraphIr):
        stored = files.of_ir(Path(), graph)
    else:
        stored = files.Stored(Path(), graph_defs.graph_def_of(graph), MetaGraphDef())
    given, wanted = _names(inputs, graph, "input"), _names(outputs, graph, "output")
    model = _model(cls, stored, given and given.values(), wanted and wanted.values())
    [signature] = model.signatures.values()
    keyed = signature_defs.of_names(
        *(
            {key: own[name] for key, name in keys.items()} if keys else own
            for own, keys in ((signature.inputs, given), (signature.outputs, wanted))
        )
    )
    for node in model.graph.nodes:
        op = describe(node.op_type)
        if session and op.has(Trait.MUTABLE_TABLE) and not op.has(Trait.ANONYMOUS_RESOURCE):
            raise GraphError(
                f"the entries of {node.name!r} would be lost; save the model and load it"
            )
    weights = weights_of(model.graph, session)
    is_declared = isinstance(inputs, Mapping) or isinstance(outputs, Mapping)
    offered = signatures.described({signatures.DEFAULT: keyed}, model.graph)
    return dataclasses.replace(model, signatures=offered, weights=weights, is_declared=is_declared)


def _takes(function: Callable[..., object], given: Mapping[str, object]) -> bool:
    """Whether it has parameters of these names. A Keras model takes any keyword, and has none."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    kinds = [p.kind for p in parameters if p.kind != p.POSITIONAL_ONLY or p.default is p.empty]
    if kinds == [inspect.Parameter.VAR_KEYWORD]:
        return True
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return given.keys() <= {each.name for each in parameters if each.kind in named}


def _about(inputs: Mapping[str, str], outputs: Mapping[str, str]) -> MetaGraphDef:
    return MetaGraphDef(
        signature_def={signatures.DEFAULT: signature_defs.of_names(inputs, outputs)}
    )


def _model(cls: type[M], stored: Stored, inputs: Names = None, outputs: Names = None) -> M:
    model = loading.model_of(cls, stored, "the graph", Selection(inputs=inputs, outputs=outputs))
    definitions = {name: each.definition for name, each in model.signatures.items()}
    return dataclasses.replace(model, signatures=signatures.described(definitions, model.graph))


def _names(side: Side, graph: object, role: str) -> dict[str, str] | None:
    """From each key to the name of its tensor. In a list, the names are the keys."""
    if side is None:
        return None
    if isinstance(side, str | tf.Tensor | Inst):
        side = [side]

    def name(value: object) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(graph, tf.Graph):
            raise ArgumentTypeError(f"the {role}s of a GraphDef or a GraphIr must be tensor names")
        return str(elements.find(value, graph, role).name)

    if isinstance(side, Mapping):
        return {key: name(value) for key, value in side.items()}
    return {each: each for each in map(name, side)}


def weights_of(graph: GraphIr, session: Any) -> dict[str, ConstantIr]:
    if not (names := list(variables_in(graph))):
        return {}
    if session is None:
        raise GraphError(f"the variable {names[0]!r} has no value; pass the session that holds it")
    with session.graph.as_default():
        reads = {name: _read(session.graph, graph.node(name)) for name in names}
    values = session.run(reads)
    return {
        name: ConstantIr.of(values[name], read.dtype.base_dtype) for name, read in reads.items()
    }


def _read(graph: tf.Graph, node: NodeIr) -> tf.Tensor:
    """Every `tf.Variable` has a plain read already, so that a finalized graph will do."""
    op = graph.get_operation_by_name(node.name)
    [handle] = op.outputs
    if handle.dtype != tf.resource:
        return handle
    for reader in handle.consumers():
        if isinstance(wrap(reader), ops.ReadVariableOpInst) and not reader.control_inputs:
            return reader.outputs[0]
    return ops.read_variable_op(handle, dtype=op.get_attr("dtype")).value()
