"""The base of the Editor: a graph in which each change costs only what it touches."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfops.errors import DTypeError, GraphError, ShapeError
from tfops.graphs import editing, graph_defs
from tfops.graphs.library import Library
from tfops.ir import records
from tfops.ir.nodes import GraphData, NodeIr, OutputIr, functions_of, index_of, origin
from tfops.ir.records import OpIr, Record
from tfops.ir.rewriting.effects import Effects
from tfops.ir.rewriting.rebuilding import rebuild
from tfops.ir.tensors import ConstantIr, TensorIr
from tfops.runtime.registry import describe
from tfops.schema.dtypes import names
from tfops.schema.traits import Trait
from tfops.shapes.expr import never_equal
from tfops.types import Array

_COMMUTATIVE = Trait.COMMUTATIVE  # looked up once, since `has` is called very often
_MOST_PASSED_CONTROLS = 4  # from one node that is taken out to another that may be


def create(op_type: str, *inputs: object, **arguments: object) -> OpIr:
    """Calls `create` of the op's record, whose class is loaded only now."""
    return describe(op_type).record.create(*inputs, **arguments)  # type: ignore[union-attr, no-any-return]


def passing_on(tensors: Sequence[TensorIr]) -> tuple[str, Sequence[object]]:
    """Returns the op, and the inputs for its record, that yield these tensors as they are."""
    if len(tensors) > 1:
        return "IdentityN", [tensors]
    return "Identity" if tensors else "NoOp", tensors


class MutableGraph:
    """A replaced node keeps its control dependencies and its frame. Dead nodes go at once."""

    def __init__(self, graph: GraphData, whole: GraphData | None = None) -> None:
        """Starts to edit `graph`. If that is a function's body, `whole` has the function."""
        self.whole = whole or graph
        self.changes = 0
        self._graph = graph
        self.is_body = whole is not None
        self._effects = Effects(graph)
        self._new_id = graph.new_ids()
        self._reshaped: set[str] = set()  # nodes after which shapes must be inferred again
        self._library = Library(index_of(graph).library.functions.values())
        self._added_functions = Library()
        self._nodes: dict[str, NodeIr] = {}
        self._ranks: dict[str, int] = {}  # no node depends on one of a higher rank
        self._producers: dict[int, str] = {}
        self._consumers: dict[int, dict[str, None]] = {}
        self._controls: dict[str, dict[str, None]] = {}
        self._dependants: dict[str, dict[str, None]] = {}
        self._moved: dict[int, TensorIr] = {}
        # Where Identity nodes led, and their names, so that a long chain is walked only once.
        self._origins: dict[int, TensorIr] = {}
        self._walked: set[str] = set()
        self._stale: set[str] = set()  # nodes whose inputs or control inputs have changed
        self._pending: list[NodeIr] = []
        self._output_ids = {tensor.id for _, tensor in graph.outputs}
        self._held: set[int] = set()  # tensors that a change in progress still needs
        self._targets = {
            n: None for n in graph.targets if whole is None or n in self._effects.guarded
        }
        self.changes += len(self._targets) < len(graph.targets)
        for rank, node in enumerate(graph.nodes):
            self._enter(node, rank)
        # TensorFlow runs the side effects in a function even if nothing depends on them.
        self._unattached: set[str] = set()
        if whole is not None and (acting := [*filter(self._effects.has_effect, graph.nodes)]):
            roots = [*(graph.producer(tensor).name for _, tensor in graph.outputs), *graph.targets]
            needed = graph_defs.reachable(roots, self.dependencies)
            self._unattached = {node.name for node in acting} - needed
        for node in graph.nodes:
            self._drop_if_dead(node.name)

    # Questions.

    def nodes(self, *classes: type[OpIr]) -> Iterator[NodeIr]:
        """Yields the nodes in dependency order, each as it is when its turn comes.

        Given record classes, it yields only their nodes. A node that has been removed is skipped,
        and one that is added meanwhile is left for the next call.
        """
        late = {name for name, node in self._nodes.items() if self.has(node, Trait.BACK_EDGE)}
        for name in graph_defs.in_order({n: self.dependencies(n) for n in self._nodes}, late):
            if name in self._nodes and isinstance(self._nodes[name].operation, classes or OpIr):
                yield self.node(name)

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def node(self, name: str) -> NodeIr:
        """Returns the node of this name as it is now, or raises a GraphError if there is none."""
        if (node := self._nodes.get(name)) is None:
            raise GraphError(f"the graph has no node {name!r}; a change may have removed it")
        if name in self._stale:
            self._stale.remove(name)
            operation = records.rewired(
                node.operation, [*map(self._current, node.inputs)], node.outputs
            )
            node = NodeIr(name, node.device, (*self._controls[name],), operation, node.extra_attrs)
            self._nodes[name] = node
        return node

    def producer(self, tensor: TensorIr) -> NodeIr:
        """Returns the node that yields the tensor now."""
        if (name := self._producers.get(self._current(tensor).id)) is None:
            raise GraphError(f"no node of this graph yields {tensor!r}")
        return self.node(name)

    def consumers(self, tensor: TensorIr) -> tuple[NodeIr, ...]:
        """Returns the nodes that read the tensor now, each once."""
        return tuple(map(self.node, self._consumers.get(self._current(tensor).id, ())))

    def sole_consumer(self, tensor: TensorIr) -> NodeIr | None:
        """Returns the one node that reads the tensor, unless there are more or it is an output."""
        consumers = self._consumers.get((tensor := self._current(tensor)).id, {})
        is_sole = len(consumers) == 1 and tensor.id not in self._output_ids
        return self.node(next(iter(consumers))) if is_sole else None

    def is_used(self, tensor: TensorIr) -> bool:
        """Tells whether a node reads the tensor, or it is an output of the graph."""
        return bool(self._consumers.get(id := self._current(tensor).id)) or id in self._output_ids

    def is_output(self, element: NodeIr | TensorIr) -> bool:
        """Tells whether a tensor is an output of the graph, or a node yields one or is a target."""
        if isinstance(element, TensorIr):
            return self._current(element).id in self._output_ids
        return element.name in self._targets or any(
            t.id in self._output_ids for t in element.outputs
        )

    def dependencies(self, name: str) -> list[str]:
        """Names the nodes that this one reads, and then its control inputs."""
        inputs = map(self._current, self._nodes[name].inputs)
        return [*(self._producers[tensor.id] for tensor in inputs), *self._controls[name]]

    def control_dependants(self, name: str) -> list[str]:
        """Names the nodes that have this one as a control input."""
        return list(self._dependants.get(name, ()))

    def has(self, element: NodeIr | TensorIr, *traits: Trait) -> bool:
        """Tells whether a node's op, or that of a tensor's producer, has any of these traits."""
        if isinstance(element, TensorIr):
            element = self._nodes[self._producers[self._current(element).id]]
        if _COMMUTATIVE in traits and any(x.dtype == tf.string for x in element.outputs):
            traits = tuple(trait for trait in traits if trait is not _COMMUTATIVE)
        return describe(element.op_type).has(*traits)

    def attr(self, node: NodeIr, name: str) -> Any:
        """Returns an attr by its name in the op's definition, or None if there is none."""
        is_known = isinstance(node.operation, Record)
        return records.attrs_of(node.operation).get(name) if is_known else None  # type: ignore[arg-type]

    def origin(self, tensor: TensorIr) -> TensorIr:
        """Follows a tensor back through Identity nodes, but for one that reads a reference."""
        passed: list[int] = []

        def is_open(node: NodeIr) -> bool:
            if node.outputs[0].id in self._origins:
                return False
            if self.is_pinned(node) or any(map(self._is_reference, node.inputs)):
                return False
            passed.extend([node.outputs[0].id] if len(node.outputs) == 1 else [])
            self._walked.add(node.name)
            return True

        tensor = origin(self._current(tensor), self.producer, is_open)
        while (known := self._origins.get(tensor.id)) is not None:
            tensor = origin(self._current(known), self.producer, is_open)
        self._origins.update(dict.fromkeys(passed, tensor))
        return tensor

    def constant(self, tensor: TensorIr) -> Array | None:
        """Returns the read-only value of a constant, seen through Identity nodes, or else None."""
        value = self.constant_ir(tensor)
        return None if value is None else value.numpy()

    def constant_ir(self, tensor: TensorIr) -> ConstantIr | None:
        """Returns the same as `constant` in its stored form, where equal elements take no room."""
        node = self.producer(self.origin(tensor))
        is_known = self.has(node, Trait.CONSTANT) and not self.is_pinned(node)
        return self.attr(node, "value") if is_known else None

    def may_change(self, node: NodeIr) -> bool:
        """Tells whether the node only computes its outputs from its inputs, with a known op."""
        return (
            isinstance(node.operation, Record)
            and self._effects.is_pure(node)
            and not any(map(self._is_reference, node.inputs))
        )

    def is_stateful(self, node: NodeIr) -> bool:
        """Tells whether the node, or a function that it calls, reads or changes any state."""
        return self._effects.is_stateful(node)

    def has_effect(self, node: NodeIr) -> bool:
        """Tells whether running the node does more than yield its outputs."""
        return self._effects.has_effect(node)

    def is_pinned(self, node: NodeIr) -> bool:
        """Tells whether the node may share memory with one that writes in place."""
        return node.name in self._effects.pinned

    def is_ordering(self, name: str) -> bool:
        """Tells whether a control dependency on this node can change what the graph does."""
        return name in self._effects.guarded

    # Changes, one record at a time.

    def add(self, op_type: str, *inputs: object, **attrs: object) -> TensorIr:
        """Makes a node for the next `set_op` or `forward` to use, and returns its first output.

        The arguments are those of the op's record. The node joins the graph with that next change.
        """
        return self._stage(create(op_type, *inputs, **attrs, new_id=self._new_id))

    def add_constant(self, value: object, dtype: object) -> TensorIr:
        """Makes a Const node, as `add` does."""
        return self.add("Const", value=ConstantIr.of(value, dtype), dtype=dtype)  # type: ignore[arg-type]

    def add_copy(self, node: NodeIr, inputs: Sequence[TensorIr]) -> TensorIr:
        """Makes a node like this one that reads other tensors of the same shapes, as `add` does."""
        outputs = [
            TensorIr(self._new_id(), x.shape, x.dtype, provisos=x.provisos) for x in node.outputs
        ]
        return self._stage(records.rewired(node.operation, inputs, outputs))

    def add_variant(
        self, node: NodeIr, inputs: Sequence[TensorIr], **attrs: object
    ) -> tuple[TensorIr, ...]:
        """Makes a node of the same op with other inputs and some other attrs, as `add` does.

        It returns all the new node's outputs, whose dtypes and shapes follow from those inputs.
        """
        assert isinstance(node.operation, Record)
        operation = records.varied(node.operation, inputs, attrs, self._new_id)
        self._stage(operation)
        return records.outputs_of(operation)

    def set_device(self, node: NodeIr, device: str) -> None:
        """Assigns a node to a device. An empty string leaves the choice to TensorFlow."""
        self.changes += self.node(node.name).device != device
        self._nodes[node.name] = dataclasses.replace(self.node(node.name), device=device)

    def set_op(
        self,
        node: NodeIr,
        op_type: str,
        /,
        *inputs: object,
        keep_order: bool = True,
        **attrs: object,
    ) -> None:
        """Gives a node another op. It keeps its name, its device and its output tensors.

        The op must compute the same. The node still runs after the side effects that its old
        inputs followed, and in their frame, unless `keep_order` is false.

        Raises:
            DTypeError: An output has another dtype.
            ShapeError: An output has a shape that conflicts with the old one.
        """
        operation = create(op_type, *inputs, **attrs, new_id=self._new_id)
        try:
            require_fit(node.outputs, records.outputs_of(operation))
        except (DTypeError, ShapeError) as error:
            self._pending = []
            raise error.within(f"node {node.name!r}") from None
        self._set_operation(self.node(node.name), operation, keep_order=keep_order)

    def forward(self, node: NodeIr, *tensors: TensorIr) -> None:
        """Makes the node yield these tensors, and takes it out if it can. See `set_op`."""
        op_type, inputs = passing_on(tensors)
        self.set_op(node, op_type, *inputs)
        self.bypass(self.node(node.name))

    def set_dtypes(self, node: NodeIr, inputs: Sequence[TensorIr], **attrs: object) -> None:
        """Has a node compute in other dtypes, given new inputs and new values for some attrs.

        Its consumers get each output through a Cast to the dtype that it had.
        """
        assert isinstance(node.operation, Record)
        cls, values = type(node.operation), {**records.attrs_of(node.operation), **attrs}
        dtypes = records.field_map_of(cls).signature.outputs.flat_dtypes(values.__getitem__)
        outputs, casts = list(node.outputs), []
        for slot, (old, dtype) in enumerate(zip(node.outputs, dtypes, strict=True)):
            if old.dtype != dtype:
                new = dataclasses.replace(old, id=self._new_id(), dtype=dtype, inside=None)
                cast = create("Cast", new, DstT=old.dtype, new_id=self._new_id)
                casts.append(records.rewired(cast, [new], [old]))
                outputs[slot] = new
        operation = records.assemble(cls, inputs, outputs, values)
        holder = dataclasses.replace(self.node(node.name), operation=operation)
        self._set_operation(holder, operation, keep_order=False)
        added = []
        for cast in casts:
            name = editing.free_name(f"{node.name}/{records.outputs_of(cast)[0].dtype.name}", self)
            self._add(NodeIr(name, node.device, (), cast), self._ranks[node.name])
            added.append(name)
        for name in added:
            self._drop_if_dead(name)

    def split_off(self, tensor: TensorIr) -> NodeIr:
        """Puts an Identity behind one output of a node, and returns it for changing."""
        self.changes += 1
        source, consumers = self.producer(tensor), self._consumers.pop(tensor.id, {})
        name = editing.free_name(f"{source.name}/{source.outputs.index(tensor)}", self)
        self._forget_origins(source.name)
        inner = dataclasses.replace(tensor, id=self._new_id())
        outputs = [inner if each.id == tensor.id else each for each in source.outputs]
        self._nodes[source.name] = dataclasses.replace(
            source, operation=records.rewired(source.operation, source.inputs, outputs)
        )
        self._producers[inner.id], self._consumers[tensor.id] = source.name, consumers
        passing = records.rewired(create("Identity", inner, new_id=self._new_id), [inner], [tensor])
        self._add(NodeIr(name, source.device, (), passing), self._ranks[source.name])
        return self.node(name)

    def bypass(self, node: NodeIr, keep_names: bool = True) -> None:
        """Takes out a node that yields its inputs, unless it does more than that.

        It may give an output its name, unless `keep_names` is false; or hold a tensor on a device,
        or be the control dependency of a branch. It also stays if its control edges would multiply.
        """
        controls = list(node.control_inputs)
        consumers = {name for tensor in node.outputs for name in self._consumers.get(tensor.id, ())}
        dependants, is_output = self.control_dependants(node.name), self.is_output(node)
        sources = [self._nodes[self._producers[tensor.id]] for tensor in node.inputs]
        if len(sources) > 1:  # each output also depended on the other inputs
            controls += [source.name for source in sources if self.is_ordering(source.name)]
        is_named = (keep_names and not self.is_body) or node.name in self._targets
        is_after_switch = any(self.has(source, Trait.SWITCH) for source in sources)
        if (
            not self.may_change(node)
            or (is_output and (controls or is_named))
            or (is_after_switch and (dependants or len(sources) > 1))
            or any(node.device not in ("", source.device) for source in sources)
            or (controls and any(self.has(self._nodes[n], Trait.MERGE) for n in consumers))
            or self._would_multiply(len(controls), len(sources), {*consumers, *dependants})
        ):
            return
        for old, new in zip(node.outputs, node.inputs, strict=False):
            self._moved[old.id] = new
            self._consumers[new.id].update(self._consumers.pop(old.id, {}))
            self._output_ids.update([new.id] * (old.id in self._output_ids))
        for name in consumers:
            self.update_controls(name, add=controls)
        for name in dependants:
            self.update_controls(name, controls + [s.name for s in sources], remove=[node.name])
        self._output_ids.difference_update(tensor.id for tensor in node.outputs)
        self._drop_if_dead(node.name)
        self.changes += 1

    def update_controls(
        self, name: str, add: Iterable[str] = (), remove: Iterable[str] = ()
    ) -> None:
        """Adds and removes control inputs of a node. Those that are added must come before it."""
        self._stale.add(name)
        for other in add:
            self.changes += other not in self._controls[name]
            self._controls[name][other] = self._dependants.setdefault(other, {})[name] = None
        for other in remove:
            del self._controls[name][other], self._dependants[other][name]
            self._drop_if_dead(other)
            self.changes += 1

    def finish(self) -> Any:
        """Returns the changed GraphIr, with its shapes inferred again where they may differ."""
        graph = self._graph
        if not self.changes and len(self._nodes) == len(graph.nodes):
            return graph
        nodes = {name: self.node(name) for name in self._nodes}
        own = {function.name for function in graph.functions}
        added = [each for each in functions_of(self._added_functions) if each.name not in own]
        changed = dataclasses.replace(
            graph,
            nodes=(*nodes.values(),),
            outputs=tuple(OutputIr(name, self._current(tensor)) for name, tensor in graph.outputs),
            targets=(*self._targets,),
            functions=(*graph.functions, *added),
        )
        reshaped = self._reshaped & nodes.keys()
        return rebuild(changed, nodes, {}, reshaped) if reshaped else changed

    # Bookkeeping.

    def _stage(self, operation: OpIr) -> TensorIr:
        self._pending.append(NodeIr("", "", (), operation))
        return records.outputs_of(operation)[0]

    def _with_outputs(self, operation: OpIr, node: NodeIr) -> NodeIr:
        """The node with another record, which takes over its output tensors."""
        operation = records.rewired(operation, records.inputs_of(operation), node.outputs)
        colocations = tuple(pair for pair in node.extra_attrs if pair[0] == "_class")
        return NodeIr(node.name, node.device, (), operation, colocations)

    def _set_operation(
        self, node: NodeIr, operation: OpIr, controls: Sequence[str] = (), keep_order: bool = True
    ) -> list[str]:
        """The pending nodes join the graph, and their names are returned. `controls` name some."""
        pending, self._pending, rank = self._pending, [], self._ranks[node.name]
        own = {tensor.id for helper in pending for tensor in helper.outputs}
        read = [t for each in (*pending, NodeIr("", "", (), operation)) for t in each.inputs]
        kept = {tensor.id: tensor for tensor in read if tensor.id not in own}
        inherited = [*node.control_inputs, *(self._lost_order(node, kept) if keep_order else ())]
        frame = []  # a node with no inputs is in a TensorFlow 1 loop only by a control dependency
        if self._effects.loop_depth(node.name) and any(not helper.inputs for helper in pending):
            frame = inherited[:1] or [self._anchor(next(iter(kept.values())))]
        given: dict[str, str] = {}
        for index, helper in enumerate(pending):
            name = editing.free_name(f"{node.name}/{helper.name or helper.op_type}", self)
            given[helper.name or str(index)] = name
            before = [given[other] for other in helper.control_inputs]
            before += inherited if self.is_stateful(helper) else []
            before += [] if helper.inputs else frame
            self._add(NodeIr(name, node.device, tuple(before), helper.operation), rank)
        before = list(dict.fromkeys([*inherited, *(given[other] for other in controls)]))
        new, released = self._with_outputs(operation, node), self._leave(node.name)
        self._add(NodeIr(new.name, new.device, (*before,), new.operation, new.extra_attrs), rank)
        for name in released:
            self._drop_if_dead(name)
        self.changes += 1
        return list(given.values())

    def _would_multiply(self, controls: int, inputs: int, users: set[str]) -> bool:
        """Taking a node out gives each of its control inputs to each of its users."""
        edges = controls + min(inputs, 1)
        may_go_too = (self.has(self._nodes[name], Trait.IDENTITY, Trait.INERT) for name in users)
        return edges * len(users) > edges + len(users) or (
            controls > _MOST_PASSED_CONTROLS and any(may_go_too)
        )

    def _current(self, tensor: TensorIr) -> TensorIr:
        while tensor.id in self._moved:
            tensor = self._moved[tensor.id]
        return tensor

    def _is_reference(self, tensor: TensorIr) -> bool:
        signature = describe(
            self._nodes[self._producers[self._current(tensor).id]].op_type
        ).installed
        return bool(signature and signature.outputs.has_ref)

    def _forget_origins(self, changed: str) -> None:
        if changed in self._walked:
            self._origins, self._walked = {}, set()

    def _enter(self, node: NodeIr, rank: int) -> None:
        self._forget_origins(node.name)
        self._nodes[node.name], self._ranks[node.name] = node, rank
        self._controls[node.name] = dict.fromkeys(node.control_inputs)
        self._stale.discard(node.name)
        self._producers.update((tensor.id, node.name) for tensor in node.outputs)
        for tensor in node.inputs:
            self._consumers.setdefault(self._current(tensor).id, {})[node.name] = None
            self._stale.update([node.name] * (tensor.id in self._moved))
        for other in node.control_inputs:
            self._dependants.setdefault(other, {})[node.name] = None

    def _add(self, node: NodeIr, rank: int) -> None:
        self._enter(node, rank)
        ids = (self._current(tensor).id for tensor in node.inputs)
        self._effects.note(
            node, (self._nodes[self._producers[i]] for i in ids if i in self._producers)
        )

    def _leave(self, name: str) -> list[str]:
        """Cuts a node off from its dependencies, and returns them."""
        needed = self.dependencies(name)
        for tensor in self._nodes[name].inputs:
            self._consumers[self._current(tensor).id].pop(name, None)
        for other in self._controls.pop(name):
            del self._dependants[other][name]
        return needed

    def _users(self, node: NodeIr) -> int:
        """Counts a node's users. A graph input or output counts as having one more."""
        is_kept = self.is_output(node) or self.has(node, Trait.PLACEHOLDER)
        is_kept |= node.name in self._unattached
        uses = (len(self._consumers.get(x.id, ())) + (x.id in self._held) for x in node.outputs)
        return is_kept + len(self._dependants.get(node.name, ())) + sum(uses)

    def _drop_if_dead(self, first: str) -> None:
        pending = [first]
        while pending:
            if (name := pending.pop()) in self._nodes and not self._users(self._nodes[name]):
                pending += self._leave(name)
                del self._nodes[name]

    def _lost_order(self, node: NodeIr, kept: dict[int, TensorIr]) -> list[str]:
        """The control inputs that stand in for the inputs that it loses, and the nodes that die."""

        def is_passable(source: NodeIr) -> bool:
            is_anchor = any(self.has(each, Trait.SWITCH) for each in source.inputs[:1])
            is_anchor &= self.has(source, Trait.IDENTITY)
            return self._effects.is_pure(source) and not is_anchor

        def adds_nothing(tensor: TensorIr, steps: int) -> bool:
            """Whether it is computed in a few steps from tensors that the node still follows."""
            source = self.producer(tensor)
            if tensor.id in seen or not self.is_ordering(source.name):
                return True
            is_near = steps > 0 and is_passable(source)
            return is_near and all(adds_nothing(each, steps - 1) for each in source.inputs)

        found: list[str] = []
        pending, seen = list(node.inputs), set(kept)
        while pending:
            tensor = pending.pop()
            source = self.producer(tensor)
            if tensor.id in seen or not self.is_ordering(source.name):
                continue
            # A control dependency would keep a node alive after its last reader has gone.
            if (self._users(source) == 1 and is_passable(source)) or adds_nothing(tensor, 4):
                found += source.control_inputs
                pending += source.inputs
            else:
                found.append(self._anchor(tensor))
            seen.add(tensor.id)
        return found

    def _anchor(self, tensor: TensorIr) -> str:
        """Names a node that runs only if the tensor has a value. A Switch itself always runs."""
        source = self.producer(tensor)
        if not self.has(source, Trait.SWITCH):
            return source.name
        name = editing.free_name(f"{source.name}/taken", self)
        taken = NodeIr(name, source.device, (), create("Identity", tensor, new_id=self._new_id))
        self._add(taken, self._ranks[source.name])
        return name


def require_fit(olds: Sequence[TensorIr], news: Sequence[TensorIr]) -> None:
    """Raises an error unless the new tensors have the old dtypes, and may have the old shapes."""
    got, wanted = ([tensor.dtype for tensor in each] for each in (news, olds))
    if got != wanted:
        raise DTypeError(f"the replacement is {names(got)}, but must be {names(wanted)}")
    for old, new in zip(olds, news, strict=True):
        if old.shape is None or new.shape is None:
            continue
        if len(old.shape) != len(new.shape) or any(map(never_equal, old.shape, new.shape)):
            raise ShapeError(f"the replacement is {new.symbolic}, but must be {old.symbolic}")
