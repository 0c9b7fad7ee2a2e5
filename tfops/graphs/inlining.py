"""Replaces calls with the bodies of their functions."""

from __future__ import annotations

import math
from collections.abc import Iterator

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs
from tfops.graphs.effects import has_effect
from tfops.graphs.graph_defs import Node, Nodes
from tfops.graphs.library import GROUP_ATTR, Body, Library, called_functions, is_marked_stateful
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema import limits
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait

# A call stays a call if it or its function has one of these: XLA, TensorFlow Lite or the choice of
# an implementation goes by them.
_KEEP_WHOLE = ("_noinline", "_XlaMustCompile", "_implements", GROUP_ATTR)
_MOST_COPIED = 256  # elements of a constant that each call gets a copy of


def inline(nodes: Nodes, library: Library) -> Nodes:
    """Also inlines the calls in the loops and branches that remain, by changing the library.

    A call's name goes to a node that yields its results once all its effects have happened.
    """
    inliner = _Inliner(library)
    result = inliner.inlined(nodes)
    for name in sorted(library.used_by(called_functions(node.proto for node in result.values()))):
        body = inliner.body(name)
        if body is not None and body.nodes is not library.body(name).nodes:
            library.functions[name] = library.definition(library.functions[name], body)
    library.body.cache_clear()
    return result


class _Inliner:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._bodies: dict[str, Body | None] = {}
        self._depth = 0

    def body(self, name: str) -> Body | None:
        """With its own calls inlined. None if it cannot be read, and for a call of itself."""
        if name not in self._bodies:
            self._bodies[name] = None
            self._depth += 1
            try:
                body = self._library.body(name)
                self._bodies[name] = body._replace(nodes=self.inlined(body.nodes))
            except GraphError:
                pass
            self._depth -= 1
        return self._bodies[name]

    def inlined(self, nodes: Nodes) -> Nodes:
        calls = {name: body for name, node in nodes.items() if (body := self._callee(node.proto))}
        if not calls or sum(len(body.nodes) for body in calls.values()) > limits.INLINED_NODES:
            return nodes
        result: Nodes = {}
        taken, is_strict = set(nodes), _has_old_control_flow(nodes)
        acting: set[str] = set()  # the nodes that have a side effect, or come after one
        weights: dict[int, str] = {}  # the node that holds each large constant of a function
        for name, node in nodes.items():
            found = [(name, node)]
            if name in calls:
                depended_on = self._depended_on(node, calls[name], acting)
                call = node._replace(controls=node.controls + depended_on * (not is_strict))
                found = list(self._expanded(name, call, calls[name], taken, is_strict))
                found = found if is_strict else [_shared(*each, weights) for each in found]
            for own, each in found:
                result[own] = each
                if has_effect(each.proto.op, self._library) or not acting.isdisjoint(each.needs):
                    acting.add(own)
        return result

    def _depended_on(self, call: Node, body: Body, acting: set[str]) -> list[str]:
        """A call runs after all its inputs, also those that it ignores or reads only late."""
        pairs = zip(body.arguments, call.inputs, strict=False)
        if not (sources := {argument: name for argument, (name, _) in pairs if name in acting}):
            return []
        inner = (node for name, node in body.nodes.items() if name not in body.arguments)
        is_pure = not is_marked_stateful(inner, self._library)
        read = editing.needed(body.nodes, [source for source, _ in body.results] * is_pure)
        return list(
            dict.fromkeys(name for argument, name in sources.items() if argument not in read)
        )

    def _callee(self, call: NodeDef) -> Body | None:
        name = _function_of(call)
        function = self._library.functions.get(name)
        if function is None or function.signature.attr or name in self._library.gradients:
            return None
        for attrs in (call.attr, function.attr):
            if any(key in attrs and (attrs[key].b or attrs[key].s) for key in _KEEP_WHOLE):
                return None
        return self.body(name) if self._depth < limits.INLINED_DEPTH else None

    def _expanded(
        self, name: str, call: Node, body: Body, taken: set[str], is_strict: bool
    ) -> Iterator[tuple[str, Node]]:
        """In TensorFlow 1 control flow, no node of a call may run before all its inputs have."""
        signature = self._library.functions[_function_of(call.proto)].signature
        if len(call.inputs) != len(body.arguments):
            raise GraphError(
                f"node {name!r}: {signature.name!r} takes {len(body.arguments)} inputs, "
                f"got {len(call.inputs)}"
            )
        given = dict(zip(body.arguments, call.inputs, strict=True))
        scope = name
        while any(f"{scope}/{inner}" in taken for inner in body.nodes):
            scope += "_"
        names = {inner: f"{scope}/{inner}" for inner in body.nodes}
        taken.update(names.values())
        names.update((argument, source) for argument, (source, _) in given.items())

        gates = call.controls
        if (is_strict and given) or len(gates) > 1:
            gate = editing.free_name(f"{scope}/start", taken)
            taken.add(gate)
            dtypes = [arg.type for arg in signature.input_arg] if is_strict else []
            yield gate, graph_defs.passing_on(call.inputs[: len(dtypes)], dtypes, gates)
            gates = [gate]

        def edge(inner: Edge) -> Edge:
            return given.get(inner[0]) or (names[inner[0]], inner[1])

        for inner, node in body.nodes.items():
            if inner not in given:
                is_first = all(need in given for need in node.needs)
                controls = [names[control] for control in node.controls] + gates * is_first
                proto = _moved(node.proto, scope, names, call.proto.device)
                yield names[inner], Node(proto, [*map(edge, node.inputs)], controls)
        effects = [names[effect] for effect in self._effects(body)]
        dtypes = [arg.type for arg in signature.output_arg]
        end = graph_defs.passing_on([*map(edge, body.results)], dtypes, effects + gates)
        end.proto.device = call.proto.device
        if "_output_shapes" in call.proto.attr:
            end.proto.attr["_output_shapes"].CopyFrom(call.proto.attr["_output_shapes"])
        yield name, end

    def _effects(self, body: Body) -> list[str]:
        """TensorFlow runs every stateful node of a function, also one that nothing depends on."""
        if _has_old_control_flow(body.nodes):  # such a node may be in a branch that is not taken
            return body.effects
        roots = [*body.effects, *body.arguments, *(source for source, _ in body.results)]
        depended_on = editing.needed(body.nodes, roots)
        loose = (name for name in body.nodes if name not in depended_on)
        return body.effects + [
            n for n in loose if is_marked_stateful([body.nodes[n]], self._library)
        ]


def _shared(name: str, node: Node, weights: dict[int, str]) -> tuple[str, Node]:
    """A function that is called again reads its large constants from the first call's nodes."""
    if not describe(node.proto.op).has(Trait.CONSTANT):
        return name, node
    value = node.proto.attr["value"].tensor
    if math.prod(dim.size for dim in value.tensor_shape.dim) <= _MOST_COPIED:
        return name, node
    first = weights.setdefault(id(node.proto), name)
    if first == name:
        return name, node._replace(controls=[])
    return name, graph_defs.passing_on([(first, 0)], [value.dtype], node.controls)


def _function_of(call: NodeDef) -> str:
    is_indirect = describe(call.op).has(Trait.CALL) and "f" in call.attr
    return str(call.attr["f"].func.name if is_indirect else call.op)


def _has_old_control_flow(nodes: Nodes) -> bool:
    return any(describe(node.proto.op).has(Trait.OLD_CONTROL_FLOW) for node in nodes.values())


def _moved(proto: NodeDef, scope: str, names: dict[str, str], device: str) -> NodeDef:
    """The node, with what it says of its place made true of the caller's graph."""
    is_enter = describe(proto.op).has(Trait.ENTER)
    if not (device or is_enter or "_class" in proto.attr):
        return proto
    moved = NodeDef()
    moved.CopyFrom(proto)
    if device:
        outer, inner = map(tf.DeviceSpec.from_string, (device, proto.device))
        moved.device = outer.make_merged_spec(inner).to_string()
    if is_enter:
        moved.attr["frame_name"].s = f"{scope}/".encode() + proto.attr["frame_name"].s
    graph_defs.move_colocations(moved, names.get)
    return moved
