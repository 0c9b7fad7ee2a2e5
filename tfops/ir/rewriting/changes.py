"""The Editor's changes that take records, or their arguments, and build no tf.Graph."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tfops.errors import DTypeError, ShapeError
from tfops.graphs import editing
from tfops.ir import records
from tfops.ir.constants import ConstantIr
from tfops.ir.nodes import NodeIr, OutputIr, functions_of
from tfops.ir.records import OpIr, Record
from tfops.ir.rewriting.rebuilding import rebuild
from tfops.ir.rewriting.view import GraphView
from tfops.ir.tensors import TensorIr
from tfops.runtime.lowering import tags
from tfops.runtime.registry import describe
from tfops.schema.dtypes import names
from tfops.schema.traits import Trait
from tfops.shapes.expr import never_equal

_MOST_PASSED_CONTROLS = 4  # from one node that is taken out to another that may be


def create(op_type: str, *inputs: object, **arguments: object) -> OpIr:
    """Calls `create` of the op's record, whose class is loaded only now."""
    return describe(op_type).record.create(*inputs, **arguments)  # type: ignore[union-attr, no-any-return]


def passing_on(tensors: Sequence[TensorIr]) -> tuple[str, Sequence[object]]:
    """Returns the op, and the inputs for its record, that yield these tensors as they are."""
    if len(tensors) > 1:
        return "IdentityN", [tensors]
    return "Identity" if tensors else "NoOp", tensors


class RecordChanges(GraphView):
    """A replaced node keeps its control dependencies and its frame. Dead nodes go at once."""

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

    def set_inputs(self, node: NodeIr, inputs: Sequence[TensorIr]) -> None:
        """Has a node read other tensors of the same dtypes. Its outputs' shapes stay."""
        now = self.node(node.name)
        self._set_operation(now, records.rewired(now.operation, inputs, now.outputs))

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
            name = self.free_name(f"{node.name}/{records.outputs_of(cast)[0].dtype.name}")
            self._add(NodeIr(name, node.device, (), cast), self._ranks[node.name])
            added.append(name)
        for name in added:
            self._drop_if_dead(name)

    def split_off(self, tensor: TensorIr) -> NodeIr:
        """Puts an Identity behind one output of a node, and returns it for changing."""
        self.changes += 1
        source, consumers = self.producer(tensor), self._consumers.pop(tensor.id, {})
        name = self.free_name(f"{source.name}/{source.outputs.index(tensor)}")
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

    # Changes with records that the caller has made.

    def new_id(self) -> int:
        """Returns an id that no tensor has, as a record's `create` needs."""
        return self._new_id()

    def free_name(self, wanted: str) -> str:
        """Returns this name, or one like it, that no node has."""
        return editing.free_name(wanted, self)

    def put(self, node: NodeIr) -> None:
        """Adds a node, or puts it in the place of the one with its name, with no check.

        This is for changes that give tensors other dtypes, or nodes other TensorFlow 1 frames.
        The graph needs to hold together only at `finish`, which then removes the unused nodes.
        """
        rank = self._ranks.get(node.name, len(self._ranks))
        if node.name in self:
            self._leave(node.name)
        self._enter(node, rank)
        self._is_loose = True
        self.changes += 1

    def set_records(self, node: NodeIr, operations: Sequence[OpIr]) -> list[str]:
        """Gives a node the last record, and makes nodes of the others. Returns all their names.

        Each record keeps the outputs that it has, so the caller must redirect the node's readers.
        """
        old, (*helpers, last) = self.node(node.name), operations
        is_same = records.op_type_of(last) == old.op_type
        extra = tuple(pair for pair in old.extra_attrs if is_same and not tags.is_tag_attr(pair[0]))
        new = NodeIr(old.name, old.device, (), last, extra)
        is_framed = self._effects.frames.is_conditional(old.name)
        is_framed &= not self.has(new, Trait.OLD_CONTROL_FLOW)
        read = {
            x for each in operations for x in records.inputs_of(each) if x.id in self._producers
        }
        for source in map(self.producer, read if is_framed else ()):
            is_new = not (source.control_inputs or self._users(source))
            if is_new and self.has(source, Trait.CONSTANT):  # it joins the frame
                frame = [*old.control_inputs, *map(self._anchor, old.inputs)]
                self.update_controls(source.name, add=frame)
        counts = Counter[str]()
        for helper in helpers:
            label = type(helper).__name__.removesuffix("OpIr")
            self._pending.append(NodeIr(f"{label}_{counts[label]}", "", (), helper))
            counts[label] += 1
        added = self._set_node(old, new, keep_order=is_framed)
        for name in added:
            self.update_controls(name, add=old.control_inputs)
        return [*added, old.name]

    def finish(self) -> Any:
        """Returns the changed GraphIr, with its shapes inferred again where they may differ."""
        graph = self._graph
        if self._is_loose:
            self._drop_unreachable()
        if not self.changes and len(self._nodes) == len(graph.nodes):
            return graph
        nodes = self._by_name()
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

    def _set_operation(
        self, node: NodeIr, operation: OpIr, controls: Sequence[str] = (), keep_order: bool = True
    ) -> list[str]:
        """Gives the node another record, which takes over its output tensors."""
        operation = records.rewired(operation, records.inputs_of(operation), node.outputs)
        colocations = tuple(pair for pair in node.extra_attrs if pair[0] == "_class")
        new = NodeIr(node.name, node.device, (), operation, colocations)
        return self._set_node(node, new, controls, keep_order)

    def _set_node(
        self, node: NodeIr, new: NodeIr, controls: Sequence[str] = (), keep_order: bool = True
    ) -> list[str]:
        """The pending nodes join the graph, and their names are returned. `controls` name some."""
        pending, self._pending, rank = self._pending, [], self._ranks[node.name]
        own = {tensor.id for helper in pending for tensor in helper.outputs}
        read = [t for each in (*pending, new) for t in each.inputs]
        kept = {tensor.id: tensor for tensor in read if tensor.id not in own}
        inherited = [*node.control_inputs, *(self._lost_order(node, kept) if keep_order else ())]
        frame = []  # a node with no inputs is in a TensorFlow 1 loop only by a control dependency
        if self._effects.frames.loops(node.name) and any(not helper.inputs for helper in pending):
            frame = inherited[:1] or [self._anchor(next(iter(kept.values())))]
        given: dict[str, str] = {}
        for index, helper in enumerate(pending):
            name = self.free_name(f"{node.name}/{helper.name or helper.op_type}")
            given[helper.name or str(index)] = name
            before = [given[other] for other in helper.control_inputs]
            before += inherited if self.is_stateful(helper) else []
            before += [] if helper.inputs else frame
            self._add(
                self._like(node, NodeIr(name, node.device, (*before,), helper.operation)), rank
            )
        before = list(dict.fromkeys([*inherited, *(given[other] for other in controls)]))
        released = self._leave(node.name)
        self._add(
            self._like(
                node, NodeIr(new.name, new.device, (*before,), new.operation, new.extra_attrs)
            ),
            rank,
        )
        for name in released:
            self._drop_if_dead(name)
        self.changes += 1
        return list(given.values())

    def _like(self, old: NodeIr, new: NodeIr) -> NodeIr:
        """A loop that replaces one is run as that was. Without the mark, short turns are slower."""
        marks = {key: value for key, value in old.extra_attrs if key == "_lower_using_switch_merge"}
        if not (marks and self.has(old, Trait.LOOP) and self.has(new, Trait.LOOP)):
            return new
        return dataclasses.replace(
            new, extra_attrs=(*sorted((marks | dict(new.extra_attrs)).items()),)
        )

    def _would_multiply(self, controls: int, inputs: int, users: set[str]) -> bool:
        """Taking a node out gives each of its control inputs to each of its users."""
        edges = controls + min(inputs, 1)
        may_go_too = (self.has(self._nodes[name], Trait.IDENTITY, Trait.INERT) for name in users)
        return edges * len(users) > edges + len(users) or (
            controls > _MOST_PASSED_CONTROLS and any(may_go_too)
        )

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
        name = self.free_name(f"{source.name}/taken")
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
