"""Turns variables into constants, following their handles into loops, branches and calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing
from tfops.graphs.graph_defs import Node, Nodes, new_node
from tfops.graphs.library import GROUP_ATTR, Library
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, FunctionDef, NodeDef, OpDef, TensorProto
from tfops.schema.traits import Trait

# For each op that only reads a variable: the op that does the same with a plain tensor, and that
# op's attrs, each with the attr that it comes from. `dtype` is the variable's.
_READS = {
    "ReadVariableOp": ("Identity", {"T": "dtype"}),
    "ResourceGather": (
        "GatherV2",
        {"Tparams": "dtype", "Tindices": "Tindices", "batch_dims": "batch_dims"},
    ),
    "ResourceGatherNd": ("GatherNd", {"Tparams": "dtype", "Tindices": "Tindices"}),
    "VariableShape": ("Shape", {"T": "dtype", "out_type": "out_type"}),
}
# What TensorFlow notes about handles, and so no longer holds.
_NOTES = ("_output_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")
_WRITING_WORDS = ("Assign", "Apply", "Scatter", "CountUpTo", "Destroy")  # only for the message


class Variable(NamedTuple):
    name: str  # for messages
    value: TensorProto


Held: TypeAlias = dict[int, Variable]  # among the inputs or outputs of a node


def freeze(
    nodes: Nodes, library: Library, variables: Mapping[str, Variable], outputs: list[Edge]
) -> Nodes:
    """Each node named in `variables` becomes a Const. Adds the functions that take the values."""
    held = {(name, 0): variable for name, variable in variables.items() if name in nodes}
    references = {
        edge for edge in held if library.output_dtypes(nodes[edge[0]].proto) != [tf.resource]
    }
    constants = {name: constant(variables[name].value, nodes[name]) for name, _ in held}
    result = _Freezer(library).body(nodes | constants, held, references)
    for edge in outputs:
        if edge in held and edge not in references:
            raise GraphError(f"the handle of the variable {held[edge].name!r} is an output")
    return result


def constant(value: TensorProto, old: Node) -> Node:
    node = new_node("Const", [], old.controls, dtype={"type": value.dtype})
    node.proto.attr["value"].tensor.CopyFrom(value)
    node.proto.device = old.proto.device
    return node


class _Freezer:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._made: dict[object, tuple[str, Held]] = {}

    def body(self, nodes: Nodes, held: dict[Edge, Variable], references: set[Edge]) -> Nodes:
        """`held` are the edges that were handles or `references`; it adds those that it finds."""
        result: Nodes = {}
        for name, node in nodes.items():
            given = {
                slot: held[edge]
                for slot, edge in enumerate(node.inputs)
                if edge in held and (edge not in references or self._takes_reference(node, slot))
            }
            if not given:
                result[name] = node
                continue
            if node.proto.op in _READS:
                result.update(self._read(name, node, given[0], nodes))
            elif describe(node.proto.op).has(Trait.ASKS_IF_INITIALISED):
                result[name] = constant(tf.make_tensor_proto(True), node)._replace(
                    controls=node.needs
                )
            else:
                result[name] = node._replace(proto=_without_notes(node.proto))
                passed = self._pass_on(name, result[name].proto, given)
                held.update(((name, slot), variable) for slot, variable in passed.items())
                if result[name].proto.op != node.proto.op and node.inputs[0] in references:
                    references.update((name, slot) for slot in passed)
        for name, node in result.items():  # only now are the loops' back edges known
            if describe(node.proto.op).has(Trait.MERGE) and (name, 0) in held:
                _require_alike(name, [{0: held[e]} if e in held else {} for e in node.inputs])
        return result

    def _takes_reference(self, node: Node, slot: int) -> bool:
        signature = self._library.signature(node.proto.op)
        if signature is None or not signature.inputs.has_ref:
            return False
        spans = signature.inputs.spans(signature.attr_reader(node.proto.attr))
        return any(arg.is_ref and slot in spans[arg.name] for arg in signature.inputs)

    def _read(
        self, name: str, node: Node, variable: Variable, nodes: Nodes
    ) -> Iterator[tuple[str, Node]]:
        op_type, sources = _READS[node.proto.op]
        old = {**node.proto.attr, "dtype": AttrValue(type=variable.value.dtype)}
        new = new_node(op_type, list(node.inputs), node.controls)
        new.proto.device = node.proto.device
        for key, source in (sources | {"_output_shapes": "_output_shapes"}).items():
            if source in old:
                new.proto.attr[key].CopyFrom(old[source])
        if "batch_dims" in sources:  # the control input puts the axis into the node's frame
            axis = editing.free_name(f"{name}/axis", nodes)
            value = tf.make_tensor_proto(old.get("batch_dims", AttrValue()).i, tf.int32)
            yield axis, constant(value, node)._replace(controls=[node.inputs[0][0]])
            new.inputs.append((axis, 0))
            new.proto.attr["Taxis"].type = value.dtype
        yield name, new

    def _pass_on(self, name: str, proto: NodeDef, given: Held) -> Held:
        """Changes a node that hands variables on. Returns those among its outputs."""
        op, first = describe(proto.op), next(iter(given.values()))
        if op.has(Trait.IDENTITY, Trait.PASSES_REFERENCE, Trait.OLD_CONTROL_FLOW):
            proto.op = proto.op.removeprefix("Ref")
            if proto.attr["T"].HasField("list"):
                _retype(proto.attr["T"], given)
                return given
            proto.attr["T"].type = first.value.dtype
            return dict.fromkeys([0, 1] if op.has(Trait.SWITCH) else [0], first)
        if proto.op in self._library.functions:
            proto.op, passed = self._function(proto.op, given)
            return passed
        if not op.has(Trait.CALL, Trait.BRANCH, Trait.LOOP):
            is_writer = any(word in proto.op for word in _WRITING_WORDS)
            raise GraphError(
                f"the variable {first.name!r} cannot be frozen: it is "
                f"{'written' if is_writer else 'used as a variable'} by {name!r} ({proto.op})"
            )
        if op.has(Trait.BRANCH):  # the first input chooses the branch
            given = {slot - 1: variable for slot, variable in given.items()}
        results = {}
        for key, value in proto.attr.items():
            for index, function in enumerate([value.func] if value.func.name else value.list.func):
                function.name, results[key, index] = self._function(function.name, given)
        passed = given if op.has(Trait.LOOP) else next(iter(results.values()))
        _require_alike(name, [passed, *(r for (key, _), r in results.items() if key != "cond")])
        if op.has(Trait.LOOP):
            _retype(proto.attr["T"], given)
        else:
            _retype(proto.attr["Tin"], given)
            _retype(proto.attr["Tout"], passed)
        if "output_shapes" in proto.attr and (shapes := proto.attr["output_shapes"].list.shape):
            for slot, variable in passed.items():
                is_same = all(r.get(slot, variable) is variable for r in results.values())
                shape = tf.TensorShape(variable.value.tensor_shape if is_same else None)
                shapes[slot].CopyFrom(shape.as_proto())
        return passed

    def _function(self, name: str, given: Held) -> tuple[str, Held]:
        """A copy that takes the values of these arguments; and the variables that it returns."""
        key = (name, *((slot, id(variable)) for slot, variable in given.items()))
        if name not in self._library.functions:
            raise GraphError(f"the function {name!r} is not in the graph's library")
        if key in self._made:
            return self._made[key]
        new_name = editing.free_name(f"{name}_frozen", self._library.functions)
        self._made[key] = new_name, {}  # for a call of itself
        function = self._library.functions[new_name] = FunctionDef()
        function.CopyFrom(self._library.functions[name])
        function.signature.name = new_name
        body = self._library.body(name)
        held = {(body.arguments[slot], 0): variable for slot, variable in given.items()}
        nodes = self.body(body.nodes, held, set())
        passed = {slot: held[edge] for slot, edge in enumerate(body.results) if edge in held}
        signature = function.signature
        for args, variables in ((signature.input_arg, given), (signature.output_arg, passed)):
            for slot, variable in variables.items():
                args[slot].CopyFrom(OpDef.ArgDef(name=args[slot].name, type=variable.value.dtype))
        for slot in given:
            function.arg_attr.pop(slot, None)
            function.resource_arg_unique_id.pop(slot, None)
        function.attr.pop("_input_shapes", None)
        # The other functions of its group still take handles.
        function.attr.pop(GROUP_ATTR, None)
        function.CopyFrom(self._library.definition(function, body._replace(nodes=nodes)))
        self._made[key] = new_name, passed
        return new_name, passed


def _without_notes(proto: NodeDef) -> NodeDef:
    copy = NodeDef(op=proto.op, device=proto.device, attr=proto.attr)
    for key in _NOTES:
        copy.attr.pop(key, None)
    return copy


def _retype(types: AttrValue, variables: Held) -> None:
    for slot, variable in variables.items():
        types.list.type[slot] = variable.value.dtype


def _require_alike(name: str, choices: list[Held]) -> None:
    """Whichever branch runs, the same outputs must be variables, of the same dtypes."""
    forms = [{slot: variable.value.dtype for slot, variable in c.items()} for c in choices]
    if any(form != forms[0] for form in forms):
        variable = next(variable for choice in choices for variable in choice.values())
        raise GraphError(
            f"the variable {variable.name!r} cannot be frozen: {name!r} chooses between its "
            "handle and another resource"
        )
