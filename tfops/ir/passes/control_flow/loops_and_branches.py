"""Part of `upgrade_control_flow`: TensorFlow 1 loops and branches become While and If.

Each node has a context: the loops and the sides of branches that it is in. The innermost are
replaced first, so that what an outer one holds is already plain.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tfops import ir
from tfops.errors import GraphError
from tfops.ir import Editor, GraphIr, NodeIr, OutputIr, TensorIr, Trait
from tfops.ir.passes.record_edits import free_name, rewired, sure_shape, yielding

_SMALL = 128  # elements of a constant that is copied into each function that reads it


class _Side(NamedTuple):
    predicate: TensorIr
    is_true: bool


Context: TypeAlias = tuple[str | _Side, ...]  # a loop goes by the name of its frame


def with_functional_control_flow(graph: GraphIr) -> GraphIr:
    editor = Editor(graph)
    if not any(editor.has(node, Trait.OLD_CONTROL_FLOW) for node in graph.nodes):
        return graph
    try:
        return _Upgrade(editor).result()
    except GraphError as error:
        raise GraphError(f"the TensorFlow 1 loops and branches stay, since {error}") from None


class _Body(NamedTuple):
    """The nodes that some results need, up to the border of their loop or branch."""

    nodes: list[NodeIr]
    results: list[TensorIr]
    targets: list[str]


class _Upgrade:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._new = Editor(editor.finish())  # while the first answers for the graph as it was
        self._functions = {function.name: function for function in self._new.whole.functions}
        self._depths: dict[str, int] = {}  # the length of the context of each node's outputs
        self._loops: dict[Context, list[NodeIr]] = {}  # their Enter, Merge, Switch and Exit nodes
        self._branches: dict[tuple[Context, TensorIr, str], list[dict[bool, TensorIr]]] = {}
        self._merges: dict[tuple[Context, TensorIr, str], list[NodeIr]] = {}
        self._stateful = {node.name for node in editor.nodes() if editor.is_stateful(node)}
        self._moved: set[str] = set()  # the stateful nodes that are in a function by now

    def result(self) -> GraphIr:
        self._find_contexts()
        for depth in range(max(self._depths.values()), 0, -1):
            for context, nodes in self._loops.items():
                if len(context) == depth:
                    self._replace_loop(nodes, depth)
            for key, merges in self._merges.items():
                if len(key[0]) + 1 == depth:
                    self._replace_branch(key[1], merges, self._branches[key], depth)
        graph: GraphIr = self._new.finish()
        for node in reversed(graph.nodes):
            if self._depths.get(node.name) or self._editor.has(node, Trait.OLD_CONTROL_FLOW):
                raise GraphError(f"{node.name!r} is used outside its loop or branch")
        return dataclasses.replace(graph, functions=(*self._functions.values(),))

    def _find_contexts(self) -> None:
        editor = self._editor
        tensors: dict[TensorIr, Context] = {}
        places: dict[str, Context] = {}  # for a control dependency on the node
        for node in editor.nodes():
            if editor.has(node, Trait.OLD_CONTROL_FLOW) and node.op_type.startswith("Ref"):
                raise GraphError(f"{node.name!r} passes on a reference variable")
            is_back = [editor.has(x, Trait.BACK_EDGE) for x in node.inputs]
            around = [tensors[x] for x, late in zip(node.inputs, is_back, strict=True) if not late]
            around += [places[name] for name in node.control_inputs]
            if editor.has(node, Trait.MERGE) and not any(is_back):
                around[: len(node.inputs)] = [self._note_merge(node, around)]
            context = max(around, key=len, default=())
            if any(context[: len(other)] != other for other in around):
                raise GraphError(f"{node.name!r} reads from two loops or branches")
            if editor.has(node, Trait.ENTER):
                context += (editor.attr(node, "frame_name"),)
            is_switch = editor.has(node, Trait.SWITCH)
            is_branch = is_switch and not editor.has(node.inputs[1], Trait.LOOP_TEST)
            is_border = editor.has(node, Trait.ENTER, Trait.LOOP_TEST, Trait.EXIT) or any(is_back)
            if is_border or (is_switch and not is_branch):
                self._loops.setdefault(context, []).append(node)
            places[node.name] = context = context[: len(context) - editor.has(node, Trait.EXIT)]
            self._depths[node.name] = len(context) + is_branch
            for slot, tensor in enumerate(node.outputs):
                side = (_Side(editor.origin(node.inputs[1]), bool(slot)),) if is_branch else ()
                tensors[tensor] = context + side

    def _note_merge(self, node: NodeIr, around: Sequence[Context]) -> Context:
        """The Merge nodes of one `tf.cond` share a name scope. Returns their context."""
        first, second = [*around, ()][:2]
        side = first[-1] if first and len(node.inputs) == 2 else ""
        if isinstance(side, str) or second != (*first[:-1], (side.predicate, not side.is_true)):
            raise GraphError(f"{node.name!r} does not join the two sides of a branch")
        key = first[:-1], side.predicate, node.name.rpartition("/")[0] or node.name
        self._merges.setdefault(key, []).append(node)
        sides = dict(zip((side.is_true, not side.is_true), node.inputs, strict=True))
        self._branches.setdefault(key, []).append(sides)
        return first[:-1]

    def _replace_branch(
        self,
        predicate: TensorIr,
        merges: Sequence[NodeIr],
        results: Sequence[Mapping[bool, TensorIr]],
        depth: int,
    ) -> None:
        arguments: dict[TensorIr, None] = {}
        controls: dict[str, None] = {}
        bodies = [
            self._body([each[side] for each in results], [], depth, {}, arguments, controls)
            for side in (True, False)
        ]
        scope = merges[0].name.rpartition("/")[0] or merges[0].name
        pairs = zip(("then_branch", "else_branch"), bodies, strict=True)
        functions = {key: self._function(f"{scope}_{key}", body, arguments) for key, body in pairs}
        outputs = [node.outputs[0] for node in merges]
        cls: Any = ir.IfOpIr if self._has_state(bodies) else ir.StatelessIfOpIr
        record = cls.create(
            predicate,
            list(arguments),
            Tout=[x.dtype for x in outputs],
            output_shapes=list(map(sure_shape, outputs)),
            new_id=self._new.new_id,
            **functions,
        )
        self._put(f"{scope}/If", record, controls, enumerate(merges), depth, bodies)

    def _replace_loop(self, border: Sequence[NodeIr], depth: int) -> None:
        editor = self._editor
        merges, tests, exits = (
            [node for node in border if editor.has(node, trait)]
            for trait in (Trait.MERGE, Trait.LOOP_TEST, Trait.EXIT)
        )
        carried = [node.outputs[0] for node in merges]
        aliases = {n.outputs[1]: n.inputs[0] for n in border if editor.has(n, Trait.SWITCH)}
        ends = [
            sorted(map(editor.producer, node.inputs), key=lambda n: editor.has(n, Trait.BACK_EDGE))
            for node in merges
        ]
        leaving = [editor.producer(node.inputs[0]).inputs[:1] for node in exits]
        if (
            len(tests) != 1
            or not {*aliases.values(), *(x for each in leaving for x in each)} <= {*carried}
            or any(len(pair) != 2 or not editor.has(pair[0], Trait.ENTER) for pair in ends)
            or any(n.control_inputs for n in border if editor.has(n, Trait.MERGE, Trait.EXIT))
        ):
            raise GraphError(f"the loop of {border[0].name!r} is not as tf.while_loop makes one")
        arguments = dict.fromkeys(carried)
        controls = {name: None for enter, _ in ends for name in enter.control_inputs}
        bodies = [
            self._body(
                [node.inputs[0] for node in last],
                [name for node in last for name in node.control_inputs],
                *(depth, aliases, arguments, controls),
                may_be_large=last is not tests,
            )
            for last in (tests, [later for _, later in ends])
        ]
        fixed = list(arguments)[len(carried) :]
        bodies[1].results.extend(fixed)
        scope = tests[0].name.rpartition("/")[0] or "while"
        starts, extras = self._add_counter(scope, bodies[1], depth)
        arguments = dict.fromkeys([*extras, *arguments])
        pairs = zip(("cond", "body"), bodies, strict=True)
        functions = {key: self._function(f"{scope}_{key}", body, arguments) for key, body in pairs}
        cls: Any = ir.WhileOpIr if self._has_state(bodies) else ir.StatelessWhileOpIr
        record = cls.create(
            [*starts, *(enter.inputs[0] for enter, _ in ends), *fixed],
            output_shapes=list(map(sure_shape, arguments)),
            parallel_iterations=editor.attr(ends[0][0], "parallel_iterations"),
            new_id=self._new.new_id,
            **functions,
        )
        slots = [len(extras) + carried.index(x) for [x] in leaving]
        self._put(f"{scope}/While", record, controls, zip(slots, exits, strict=True), depth, bodies)

    def _add_counter(
        self, scope: str, body: _Body, depth: int
    ) -> tuple[list[TensorIr], list[TensorIr]]:
        """TensorFlow's gradient takes a While's first two inputs for a counter and its limit.

        Returns their first values, and the tensors that stand for them inside the functions.
        """
        new = self._new

        def constant(label: str, number: int) -> NodeIr:
            record = ir.ConstOpIr.create(value=number, dtype=tf.int32, new_id=new.new_id)
            return NodeIr(new.free_name(f"{scope}/{label}"), "", (), record)

        starts = [constant("counter", 0), constant("no_limit", -1)]
        for node in starts:
            new.put(node)
            self._depths[node.name] = depth - 1
        counter, limit = (TensorIr(new.new_id(), (), tf.int32) for _ in starts)
        one = constant("counter/step", 1)
        total = ir.AddV2OpIr.create(counter, *one.outputs, new_id=new.new_id)
        body.nodes.extend([one, NodeIr(new.free_name(f"{scope}/count"), "", (), total)])
        body.results[:0] = [total.z, limit]
        return [node.outputs[0] for node in starts], [counter, limit]

    def _body(
        self,
        results: Sequence[TensorIr],
        targets: Sequence[str],
        depth: int,
        aliases: Mapping[TensorIr, TensorIr],
        arguments: dict[TensorIr, None],
        controls: dict[str, None],
        may_be_large: bool = True,
    ) -> _Body:
        """It adds what the body takes from outside to `arguments` and `controls`.

        `may_be_large` says whether a large constant may move into it.
        """
        new, editor = self._new, self._editor
        nodes: dict[str, NodeIr] = {}
        pending: list[NodeIr] = []

        def is_inside(node: NodeIr) -> bool:
            return self._depths[node.name] >= depth and not editor.has(node, Trait.OLD_CONTROL_FLOW)

        def read(tensor: TensorIr) -> TensorIr:
            if (tensor := aliases.get(tensor, tensor)) in arguments:
                return tensor
            if is_inside(node := new.producer(tensor)):
                pending.append(node)
                return tensor
            if self._depths[node.name] >= depth:
                is_entry = editor.has(node, Trait.SWITCH) or editor.attr(node, "is_constant")
                if not is_entry or self._depths[node.name] > depth:
                    raise GraphError(f"{node.name!r} is used outside its loop or branch")
                controls.update(dict.fromkeys(node.control_inputs))
                tensor = node.inputs[0]
            is_shared = tensor in arguments or sum(map(editor.is_used, node.outputs)) > 1
            if constant := self._copy_of(tensor, may_be_large and not is_shared):
                nodes[constant.name] = constant
                return constant.outputs[0]
            arguments[tensor] = None
            return tensor

        def follow(names: Iterable[str]) -> list[str]:
            listed = [new.node(name) for name in names]
            controls.update((n.name, None) for n in listed if self._depths[n.name] < depth)
            for node in (n for n in listed if self._depths[n.name] >= depth and not is_inside(n)):
                if not editor.has(node, Trait.MERGE) and not aliases.keys() & {*node.outputs}:
                    read(node.outputs[0])
            pending.extend(inside := list(filter(is_inside, listed)))
            return [node.name for node in inside]

        results, targets = list(map(read, results)), follow(targets)
        while pending:
            if (node := pending.pop()).name not in nodes:
                if node.name in self._moved:
                    raise GraphError(f"{node.name!r} has state, and would have to run twice")
                self._moved.update(self._stateful & {node.name})
                record = rewired(node.operation, {x: y for x in node.inputs if (y := read(x)) != x})
                extra = tuple(pair for pair in node.extra_attrs if pair[0] != "_class")
                after = tuple(follow(node.control_inputs))
                nodes[node.name] = NodeIr(node.name, node.device, after, record, extra)
        return _Body(list(nodes.values()), results, targets)

    def _copy_of(self, tensor: TensorIr, may_be_large: bool) -> NodeIr | None:
        """A constant is of more use inside a function, if it is small or nothing else reads it."""
        editor = self._editor
        if (value := editor.constant_ir(tensor)) is None:
            return None
        source = editor.producer(editor.origin(tensor))
        is_sole = all(map(editor.sole_consumer, (tensor, *source.outputs)))
        is_free = not editor.is_ordering(editor.producer(tensor).name)
        is_worth_it = (is_sole and may_be_large) or math.prod(value.shape) <= _SMALL
        return NodeIr(source.name, "", (), source.operation) if is_free and is_worth_it else None

    def _function(self, label: str, body: _Body, arguments: Iterable[TensorIr]) -> str:
        new, taken, first = self._new, {node.name for node in body.nodes}, []
        for slot, x in enumerate(arguments):
            record = ir.PlaceholderOpIr.create(
                dtype=x.dtype, shape=sure_shape(x), new_id=new.new_id
            )
            first.append(NodeIr(free_name(f"arg{slot}", taken), "", (), yielding(record, [x])))
        last = []
        for slot, x in enumerate(body.results):
            passing = ir.IdentityOpIr.create(x, new_id=new.new_id)
            last.append(NodeIr(free_name(f"out{slot}", taken), "", (), passing))
        assert isinstance(new.whole, GraphIr)
        graph = dataclasses.replace(
            new.whole,
            nodes=(*first, *body.nodes, *last),
            outputs=tuple(OutputIr(node.name, node.outputs[0]) for node in last),
            targets=tuple(body.targets),
            functions=(*self._functions.values(),),
        )
        name = free_name("f_" + re.sub(r"\W", "_", label, flags=re.ASCII), self._functions)
        self._functions.update((each.name, each) for each in graph.prune().as_function(name))
        return name

    def _has_state(self, bodies: Iterable[_Body]) -> bool:
        return any(node.name in self._stateful for body in bodies for node in body.nodes)

    def _put(
        self,
        wanted: str,
        record: ir.OpIr,
        controls: Iterable[str],
        ends: Iterable[tuple[int, NodeIr]],
        depth: int,
        bodies: Iterable[_Body],
    ) -> None:
        """Adds the If or the While. Each Merge or Exit of `ends` passes on one of its outputs."""
        new = self._new
        new.put(holder := NodeIr(new.free_name(wanted), "", tuple(controls), record))
        self._depths[holder.name] = depth - 1
        self._stateful.update([holder.name] * self._has_state(bodies))
        for slot, node in ends:
            passing = ir.IdentityOpIr.create(holder.outputs[slot], new_id=new.new_id)
            same = yielding(passing, node.outputs[:1])
            new.put(NodeIr(node.name, node.device, node.control_inputs, same))
