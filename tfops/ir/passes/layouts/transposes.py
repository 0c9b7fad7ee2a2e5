"""The pass `sink_transposes`.

A region is a connected set of nodes that can work with their axes in any order. It is moved to the
order from before a Transpose if that leaves fewer transposes at its borders, of no more elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from tfops.ir import Editor, GraphIr, NodeIr, Pass, Pipeline, TensorIr, Trait
from tfops.ir.passes.layouts import channels, joining, reordering
from tfops.ir.passes.layouts.channels import Order
from tfops.ir.passes.layouts.reordering import Move
from tfops.ir.passes.simplifying.constants import fold_constants

_OPEN_SIZE = 32  # what an open size counts as, where tensors are weighed against each other

Region = dict[str, Move]


def sink_transposes(graph: GraphIr) -> GraphIr:
    """Moves transposes through the nodes between them until they cancel. It never adds to them.

    They pass elementwise ops, broadcasts, pads, slices, concats, splits and reductions, and
    channels-first ops, which become channels-last.

    >>> relu = lambda x: tf.transpose(tf.nn.relu(tf.transpose(x, [0, 3, 1, 2])), [0, 2, 3, 1])
    >>> graph = Model.from_function(relu, x=tf.TensorSpec([1, 8, 8, 3])).graph
    >>> any(node.op_type == "Transpose" for node in passes.sink_transposes(graph).nodes)
    False
    """
    steps = joining.join_layouts, fold_constants, move_regions
    return Pipeline(*steps, lambda each: each.merge_equal(in_functions=True))(graph)


def _move_regions(editor: Editor) -> None:
    nodes = list(editor.nodes())
    places = {node.name: place for place, node in enumerate(nodes)}
    seen: set[tuple[str, Order]] = set()
    moved: set[str] = set()
    for name in (node.name for node in nodes if node.op_type == "Transpose"):
        if name not in editor or (order := joining.order_of(editor, editor.node(name))) is None:
            continue
        for start in editor.consumers(editor.node(name).outputs[0]):
            if (start.name, order) in seen or start.name not in editor:
                continue
            whole = _region(editor, start.name, order)
            seen.update((each, order) for each in whole)
            touched = whole.keys() | _border(editor, whole)
            if not whole or not moved.isdisjoint(touched) or touched - places.keys():
                continue  # what this round has changed is for the next
            options = (whole, _between(editor, whole, order))
            if region := next((each for each in options if _gains(editor, each, order)), None):
                moved.update(region, _border(editor, region))
                for each in sorted(region, key=places.__getitem__):
                    _move(editor, editor.node(each), region[each], order)


move_regions = Pass(_move_regions, "sink_transposes")


def _region(editor: Editor, start: str, order: Order) -> Region:
    found: Region = {}
    pending, seen = [start], {start}
    while pending:
        node = editor.node(pending.pop())
        if move := reordering.move_of(editor, node, order):
            found[node.name] = move
            inputs = [node.inputs[place] for place in move.operands]
            tensors = [x for x in inputs if _is_full(x, order) and editor.constant_ir(x) is None]
            near = [editor.producer(x) for x in tensors]
            near = [n for n in near if _results(editor, n, order)]
            # The other readers of a Transpose must move too, if it is to go.
            tensors = [x for x in tensors if joining.order_of(editor, editor.producer(x)) == order]
            near += [
                n for x in tensors + _results(editor, node, order) for n in editor.consumers(x)
            ]
            pending += (new := list(dict.fromkeys(n.name for n in near if n.name not in seen)))
            seen.update(new)
    return found


def _border(editor: Editor, region: Region) -> set[str]:
    """The transposes next to it, each of which can cancel for only one region."""
    nodes = list(map(editor.node, region))
    near = [editor.producer(x) for node in nodes for x in node.inputs]
    near += [other for node in nodes for x in node.outputs for other in editor.consumers(x)]
    return {node.name for node in near if node.op_type == "Transpose"}


def _results(editor: Editor, node: NodeIr, order: Order) -> list[TensorIr]:
    """Its outputs that would have this order."""
    move = reordering.move_of(editor, node, order)
    return (
        [x for x, own in zip(node.outputs, move.orders, strict=False) if own == order]
        if move
        else []
    )


def _between(editor: Editor, region: Region, order: Order) -> Region:
    """Its nodes that are on a path from a Transpose to one that undoes it."""

    def spread(
        step: Callable[[str], Iterable[str]], back: Callable[[str], Iterable[str]], end: Order
    ) -> set[str]:
        found = {
            name
            for name in region
            if any(joining.order_of(editor, editor.node(n)) == end for n in back(name))
        }
        pending = list(found)
        while pending:
            pending += (new := region.keys() & set(step(pending.pop())) - found)
            found |= new
        return found

    def later(name: str) -> list[str]:
        return [n.name for x in editor.node(name).outputs for n in editor.consumers(x)]

    after = spread(later, editor.dependencies, order)
    kept = after & spread(editor.dependencies, later, channels.inverse(order))
    return {name: move for name, move in region.items() if name in kept}


def _gains(editor: Editor, region: Region, order: Order) -> bool:
    added: list[TensorIr] = []
    removed: list[TensorIr] = []
    nodes = [editor.node(name) for name in region]
    orders = {x: o for n in nodes for x, o in zip(n.outputs, region[n.name].orders, strict=False)}

    def leaves(tensor: TensorIr, reader: NodeIr) -> bool:
        """Whether this reader needs the tensor as it is now."""
        places = {place for place, x in enumerate(reader.inputs) if x == tensor}
        is_inside = reader.name in region and places <= set(region[reader.name].operands)
        return not is_inside or orders.get(tensor, order) != order

    operands = {n.inputs[place] for n in nodes for place in region[n.name].operands}
    is_forward, follows_a_layout = True, False
    for tensor in (x for x in operands if orders.get(x) != order):
        if tensor.shape == () or editor.constant_ir(tensor) is not None:
            continue
        source = editor.producer(tensor)
        own = joining.order_of(editor, source)
        if own != order:
            added.append(tensor)
            is_forward = False
        is_needed = any(leaves(tensor, each) for each in editor.consumers(tensor))
        is_needed |= editor.is_output(source) or bool(editor.control_dependants(source.name))
        if own and _is_full(tensor, order) and not is_needed:
            removed.append(tensor)
            follows_a_layout |= editor.has(source.inputs[0], Trait.PRODUCT)
    for tensor, own in orders.items():
        readers = [each for each in editor.consumers(tensor) if leaves(tensor, each)]
        later = [joining.order_of(editor, each) for each in readers]
        removed += [tensor] * later.count(channels.inverse(own))
        if own != tuple(sorted(own)) and (None in later or editor.is_output(tensor)):
            added.append(tensor)
    # One that only moves on, away from a product, lets a batch norm fold into that.
    is_fewer = len(added) < len(removed) + (is_forward and follows_a_layout)
    return bool(removed) and is_fewer and sum(map(_weight, added)) <= sum(map(_weight, removed))


def _move(editor: Editor, node: NodeIr, move: Move, order: Order) -> None:
    """The node keeps its name and its values, as a Transpose of its moved twin."""

    def moved(tensor: TensorIr) -> TensorIr:
        if tensor.shape == ():
            return tensor
        back = channels.inverse(order)
        if own := _is_full(tensor, order) and joining.order_of(editor, editor.producer(tensor)):
            tensor, back = editor.producer(tensor).inputs[0], tuple(own[axis] for axis in back)
        for _ in range(len(order) - len(tensor.shape or order)):
            tensor = editor.add("ExpandDims", tensor, editor.add_constant(0, "int32"))
        return transposed(tensor, back)

    def transposed(tensor: TensorIr, own: Order) -> TensorIr:
        is_same = own == tuple(sorted(own))
        return tensor if is_same else editor.add("Transpose", tensor, channels.indices(editor, own))

    results = move.add_twin(moved)
    if move.orders and not any(map(editor.is_used, node.outputs[1:])):
        last = node if len(results) == 1 else editor.split_off(node.outputs[0])
        editor.set_op(last, "Transpose", results[0], channels.indices(editor, move.orders[0]))
    else:
        first = [transposed(x, own) for x, own in zip(results, move.orders, strict=False)]
        editor.forward(node, *first, *results[len(first) :])


def _is_full(tensor: TensorIr, order: Order) -> bool:
    return tensor.shape is not None and len(tensor.shape) == len(order)


def _weight(tensor: TensorIr) -> int:
    return math.prod(size if isinstance(size, int) else _OPEN_SIZE for size in tensor.shape or ())
