"""Part of `sink_transposes`: how each op works on its operands as they were before a Transpose."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tfops.ir import Editor, NodeIr, TensorIr, Trait
from tfops.ir.passes.layouts import channels
from tfops.ir.passes.layouts.channels import Order

Moved: TypeAlias = Callable[[TensorIr], TensorIr]

# For each op: the place of the input that names axes, or the places of those with an item for each.
_NAMES_AXES = {"ArgMax": 1, "ArgMin": 1, "ConcatV2": -1, "Cumsum": 1, "ReverseV2": 1, "Split": 0,
               "SplitV": 2}  # fmt: skip
_BY_AXIS = {"MirrorPad": [1], "Pad": [1], "PadV2": [1], "Slice": [1, 2], "Tile": [1]}
_MASKS = ("begin_mask", "end_mask", "shrink_axis_mask")


class Move(NamedTuple):
    operands: Sequence[int]  # the places of the inputs that are taken in the other order
    orders: Sequence[Order]  # for its first outputs: the transposes that give them from the twin's
    add_twin: Callable[[Moved], Sequence[TensorIr]]


def move_of(editor: Editor, node: NodeIr, order: Order) -> Move | None:
    """Returns how the node is computed from operands that have yet to be transposed by `order`."""
    if not editor.may_change(node) or not (move := _move(editor, node, order)):
        return None
    # Where order matters, control dependencies would join the transposes of several outputs.
    if editor.is_ordering(node.name) and any(map(editor.is_used, node.outputs[1:])):
        return None
    ranks = [
        None if (x := node.inputs[place]).shape is None else len(x.shape) for place in move.operands
    ]
    fits = len(order) in ranks and all(rank is not None and rank <= len(order) for rank in ranks)
    return move if fits else None


def _move(editor: Editor, node: NodeIr, order: Order) -> Move | None:
    places, back = range(len(node.inputs)), channels.inverse(order)

    def twin(
        operands: Sequence[int],
        others: Callable[[], Mapping[int, TensorIr]] = dict,
        dropped: Sequence[int] = (),
        **attrs: object,
    ) -> Move:
        def add(moved: Moved) -> Sequence[TensorIr]:
            now = editor.node(node.name)
            inputs = {place: moved(now.inputs[place]) for place in operands} | dict(others())
            return editor.add_variant(
                now, [inputs.get(*each) for each in enumerate(now.inputs)], **attrs
            )

        left = [source for axis, source in enumerate(order) if axis not in dropped]
        return Move(operands, [tuple(map(sorted(left).index, left))] * len(node.outputs), add)

    def given(place: int) -> TensorIr:
        return editor.node(node.name).inputs[place]

    if editor.has(node, Trait.ELEMENTWISE, Trait.BROADCASTS):
        return twin(places) if editor.attr(node, "shape") is None else None
    if node.op_type in _BY_AXIS:
        listed = _BY_AXIS[node.op_type]
        return twin([0], lambda: {p: channels.by_axis(editor, given(p), back) for p in listed})
    if node.op_type in _NAMES_AXES or editor.has(node, Trait.REDUCES):
        place = places[_NAMES_AXES.get(node.op_type, 1)]
        axes = editor.constant(node.inputs[place])
        if (
            axes is None
            or not axes.size
            or (axes < -len(order)).any()
            or (axes >= len(order)).any()
        ):
            return None
        drops = node.op_type.startswith("Arg") or editor.attr(node, "keep_dims") is False
        return twin(
            places[:-1] if node.op_type == "ConcatV2" else [int(place == 0)],
            lambda: {place: editor.add_constant(np.take(order, axes).tolist(), given(place).dtype)},
            (axes.ravel() % len(order)).tolist() * drops,
        )
    if node.op_type == "StridedSlice" and (rows := _slices(editor, node, len(order))) is not None:
        columns = rows[list(back)].T
        return twin(
            [0],
            lambda: {
                p: editor.add_constant(columns[p - 1].tolist(), given(p).dtype) for p in (1, 2, 3)
            },
            np.flatnonzero(rows[:, -1]).tolist(),
            ellipsis_mask=0,
            **{
                n: int(bits @ 2 ** np.arange(len(order)))
                for n, bits in zip(_MASKS, columns[3:], strict=True)
            },
        )
    if node.op_type == "Shape":
        sizes = twin([0]).add_twin
        return Move([0], [], lambda moved: [channels.gathered(editor, sizes(moved)[0], order)])
    if (
        channels.is_channels_first(editor, node)
        and channels.to_channels_first(editor, node) == order
    ):
        return Move(
            [place for place in places if node.inputs[place] in channels.images(node)],
            [order] * channels.yields_an_image(node),
            lambda moved: channels.add_channels_last(editor, editor.node(node.name), order, moved),
        )
    return None


def _slices(editor: Editor, node: NodeIr, rank: int) -> np.ndarray | None:
    """For each axis, a row of its start, end, stride, and its bit of each of `_MASKS`."""
    values = [editor.constant(tensor) for tensor in node.inputs[1:]]
    if editor.attr(node, "new_axis_mask") or any(value is None for value in values):
        return None
    mask = functools.partial(editor.attr, node)
    rows = [
        [*numbers, *(mask(name) >> place & 1 for name in _MASKS)]
        for place, numbers in enumerate(zip(*values, strict=True))
    ]
    at = mask("ellipsis_mask").bit_length() - 1 if mask("ellipsis_mask") else len(rows)
    before, after = rows[:at], rows[at + 1 :]
    whole = [[0, 0, 1, 1, 1, 0]] * (rank - len(before) - len(after))
    return np.array(rows) if len(rows := before + whole + after) == rank else None
