"""What a loop without side effects does: which of its values change, and how often it turns."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tfops import ir
from tfops.errors import GraphError
from tfops.ir import Editor, GraphIr, NodeIr, TensorIr, Trait

Tensor: TypeAlias = tf.Tensor
Known: TypeAlias = dict[TensorIr, Tensor]
# For a tensor of a body: those that it is now made from, and how.
Recipe: TypeAlias = tuple[Sequence[TensorIr], Callable[..., Tensor]]

SUMS = ("Add", "AddV2", "BiasAdd")
_HARMLESS_ATTRS = ("_class", "_has_manual_control_dependencies", "_output_shapes")


class Row(NamedTuple):
    """A turn reads one item of something that the loop does not change."""

    source: TensorIr  # outside the loop, with the items along its first axis
    place: TensorIr


def loops_in(editor: Editor) -> Iterator[Loop]:
    """Yields the innermost ones that only compute."""
    for node in editor.nodes(ir.WhileOpIr, ir.StatelessWhileOpIr):
        if editor.is_stateful(node) or any(x.dtype == tf.resource for x in node.inputs):
            continue
        whole: Any = editor.whole
        try:
            graphs = [whole.function(editor.attr(node, key).name).graph for key in ("cond", "body")]
        except GraphError:  # it has an op that is not known here, or this pass has just made it
            continue
        if all(_is_plain(each) for graph in graphs for each in graph.nodes):
            yield Loop(editor, node, *graphs)


def _is_plain(node: NodeIr) -> bool:
    record: Any = node.operation
    calls = any(hasattr(record, key) for key in ("f", "body", "then_branch", "branches"))
    is_marked = any(name not in _HARMLESS_ATTRS for name, _ in node.extra_attrs)
    return not (calls or is_marked or node.device or isinstance(record, ir.OpaqueOpIr))


class Loop:
    """Its values go by their slots: their places among the node's inputs."""

    def __init__(self, editor: Editor, node: NodeIr, cond: GraphIr, body: GraphIr) -> None:
        self.editor, self.node, self.cond, self.body = editor, node, cond, body
        self.arguments = list(body.inputs.values())
        self.results = [origin(body, tensor) for _, tensor in body.outputs]
        slots = range(len(self.arguments))
        self.fixed = [slot for slot in slots if self.results[slot] == self.arguments[slot]]
        self._bounds: list[tuple[int, TensorIr]] = []
        starts = {slot: self._start_of_counter(slot) for slot in slots}
        self.counters = {slot: start for slot, start in starts.items() if start is not None}
        if not self._counts(cond.outputs[0].tensor):
            self.counters = {}
        self.carried = [s for s in slots if s not in self.fixed and s not in self.counters]
        self.invariant = _following_only(body, (self.arguments[slot] for slot in self.fixed))
        self.rows = {n.outputs[0]: row for n in body.nodes if (row := self._row(n))}

    def trips(self) -> Tensor:
        """Builds the number of its turns. It must have `counters`."""
        given = dict(zip(self.cond.inputs.values(), self.outer(), strict=True))
        bounds = evaluate(self.cond, [bound for _, bound in self._bounds], given)
        pairs = zip(self._bounds, bounds, strict=True)
        counts = [tf.cast(bound, tf.int32) - self.counters[slot] for (slot, _), bound in pairs]
        return tf.maximum(functools.reduce(tf.minimum, counts), 0)

    def outer(self) -> list[Tensor]:
        return [*map(tf.convert_to_tensor, self.node.inputs)]

    def is_turn(self, tensor: TensorIr) -> bool:
        """Whether a tensor of the body is the number of the turn, from 0."""
        tensor = origin(self.body, tensor)
        return any(
            self.arguments[slot] == tensor and not start for slot, start in self.counters.items()
        )

    def written(self, slot: int) -> Any:
        """Returns the record that sets an item of a new list in each turn, if no other uses it."""
        write, argument = self.body.producer(self.results[slot]), self.arguments[slot]
        first = self.editor.producer(self.editor.origin(self.node.inputs[slot]))
        is_new = isinstance(first.operation, ir.TensorListReserveOpIr)
        is_write = (
            isinstance(write.operation, ir.TensorListSetItemOpIr) and write.inputs[0] == argument
        )
        is_private = (
            len(self.body.consumers(argument)) == 1 and self.results.count(self.results[slot]) == 1
        )
        is_unread = not self.cond.consumers([*self.cond.inputs.values()][slot]) and all(
            self.editor.has(reader, Trait.IDENTITY)
            for reader in self.body.consumers(self.results[slot])
        )
        return write.operation if is_new and is_write and is_private and is_unread else None

    def reserved(self, slot: int) -> Any:
        """Returns the record that makes the list which is `written`."""
        return self.editor.producer(self.editor.origin(self.node.inputs[slot])).operation

    def outputs(self, trips: Tensor | None, carried: Mapping[int, Tensor]) -> list[Tensor]:
        """Returns all the node's results, given those of the slots that change."""
        return [
            carried[slot]
            if slot in carried
            else x + tf.cast(trips, x.dtype)
            if slot in self.counters
            else x
            for slot, x in enumerate(self.outer())
        ]

    def shape_of(self, slot: int) -> tf.TensorShape:
        """What holds of a value in every turn."""
        stated = self.editor.attr(self.node, "output_shapes")
        own = self.node.inputs[slot].get_shape()
        return own.most_specific_compatible_shape(tf.TensorShape(stated[slot] if stated else None))

    def _start_of_counter(self, slot: int) -> int | None:
        argument, step = self.arguments[slot], self.body.producer(self.results[slot])
        start = self.editor.known_value(self.node.inputs[slot])
        if not argument.dtype.is_integer or start is None or start.ndim or step.op_type not in SUMS:
            return None
        others = [self.body.constant(x) for x in step.inputs if origin(self.body, x) != argument]
        return (
            int(start)
            if len(others) == 1 and others[0] is not None and others[0].tolist() == 1
            else None
        )

    def _counts(self, test: TensorIr) -> bool:
        """Whether the condition only holds counters below bounds, which it notes."""
        node, arguments = self.cond.producer(origin(self.cond, test)), [*self.cond.inputs.values()]
        if node.op_type == "LogicalAnd":
            return all(map(self._counts, node.inputs))
        if node.op_type != "Less" or node.inputs[0].dtype != tf.int32:
            return False
        counter, bound = (origin(self.cond, x) for x in node.inputs)
        slot = arguments.index(counter) if counter in arguments else -1
        self._bounds.append((slot, bound))
        return slot in self.counters and bound in _following_only(
            self.cond, (arguments[s] for s in self.fixed)
        )

    def _row(self, node: NodeIr) -> Row | None:
        is_list = isinstance(node.operation, ir.TensorListGetItemOpIr)
        is_gather = isinstance(node.operation, ir.GatherV2OpIr) and not node.operation.batch_dims
        if not (is_list or is_gather) or node.outputs[0] in self.invariant:
            return None
        table, index = origin(self.body, node.inputs[0]), node.inputs[1]
        if table not in self.arguments or (slot := self.arguments.index(table)) not in self.fixed:
            return None
        source = self.node.inputs[slot]
        if is_list:
            return Row(items, index) if (items := _items_of(self.editor, source)) else None
        axis = self.body.constant(node.inputs[2])
        return Row(source, index) if axis is not None and not axis and self.is_turn(index) else None


def _items_of(editor: Editor, handle: TensorIr) -> TensorIr | None:
    """Returns the tensor whose rows are all the items of a list."""

    def maker(tensor: TensorIr) -> Any:
        node = editor.producer(editor.origin(tensor))
        return node.operation if editor.may_change(node) else None

    if isinstance(record := maker(handle), ir.TensorListFromTensorOpIr):
        return record.tensor
    # TensorFlow 1 scatters them into a new list, in order.
    if not (
        isinstance(record, ir.TensorListScatterIntoExistingListOpIr)
        and isinstance(new := maker(record.input_handle), ir.TensorListReserveOpIr)
    ):
        return None
    count, places = editor.known_value(new.num_elements), editor.known_value(record.indices)
    if count is not None and places is not None:
        return record.tensor if places.tolist() == list(range(int(count))) else None
    is_in_order = (
        isinstance(steps := maker(record.indices), ir.RangeOpIr)
        and editor.origin(steps.limit) == editor.origin(new.num_elements)
        and [editor.known_value(x) for x in (steps.start, steps.delta)] == [0, 1]
    )
    return record.tensor if is_in_order else None


def origin(graph: GraphIr, tensor: TensorIr) -> TensorIr:
    while isinstance((node := graph.producer(tensor)).operation, ir.IdentityOpIr):
        tensor = node.inputs[0]
    return tensor


def _following_only(graph: GraphIr, arguments: Iterable[TensorIr]) -> set[TensorIr]:
    """Returns the tensors that are made from these and from constants."""
    found = set(arguments)
    for node in graph.nodes:
        if not isinstance(node.operation, ir.PlaceholderOpIr) and found.issuperset(node.inputs):
            found.update(node.outputs)
    return found


def needed(
    graph: GraphIr,
    wanted: Iterable[TensorIr],
    known: Iterable[TensorIr],
    recipes: Mapping[TensorIr, Recipe],
) -> set[TensorIr]:
    """Returns what the wanted tensors are made from, up to and with those that are known."""
    found, pending, ends = set(), list(wanted), set(known)
    while pending:
        if (tensor := pending.pop()) not in found:
            found.add(tensor)
            if tensor not in ends:
                pending += (
                    recipes[tensor][0] if tensor in recipes else graph.producer(tensor).inputs
                )
    return found


def evaluate(
    graph: GraphIr,
    wanted: Sequence[TensorIr],
    given: Known,
    recipes: Mapping[TensorIr, Recipe] | None = None,
) -> list[Tensor]:
    """Builds the nodes between the tensors that are given and those that are wanted."""
    recipes, known = recipes or {}, dict(given)
    missing = needed(graph, wanted, given, recipes) - given.keys()
    for node in graph.nodes:
        for tensor in (x for x in node.outputs if x in missing and x in recipes):
            sources, build = recipes[tensor]
            known[tensor] = build(*(known[x] for x in sources))
        if any(x in missing and x not in known for x in node.outputs):
            if isinstance(node.operation, ir.PlaceholderOpIr):
                raise GraphError(f"{node.name!r} has no value here")
            made = Editor.build_like(node, [known[x] for x in node.inputs])
            known |= {x: y for x, y in zip(node.outputs, made, strict=True) if x not in known}
    return [known[tensor] for tensor in wanted]
