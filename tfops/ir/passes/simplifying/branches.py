"""Part of `simplify`: keeps only the branch that a constant chooses."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfops.errors import GraphError
from tfops.ir import Editor, NodeIr, OpaqueOpIr, Pass, Trait


@Pass
def resolve_branches(editor: Editor) -> None:
    """Keeps only the branch that a constant chooses. A function becomes a call of it."""
    chosen: dict[str, int] = {}
    for node in editor.nodes():
        is_pinned = editor.is_pinned(node) and not editor.has(node, Trait.SWITCH)
        if is_pinned or isinstance(node.operation, OpaqueOpIr):
            continue
        if editor.has(node, Trait.BRANCH) and (choice := _choice(editor, node, 0)) is not None:
            _call(editor, node, choice)
        elif editor.has(node, Trait.SWITCH) and (choice := _choice(editor, node, 1)) is not None:
            chosen[node.name] = int(choice != 0)
    if chosen:
        _cut_switches(editor, chosen)


def _choice(editor: Editor, node: NodeIr, place: int) -> int | None:
    value = editor.constant_ir(node.inputs[place])
    is_plain = value and value.shape == () and (value.dtype.is_integer or value.dtype == tf.bool)
    return int(value.numpy()) if value and is_plain else None


def _call(editor: Editor, node: NodeIr, choice: int) -> None:
    if listed := editor.attr(node, "branches"):
        function = listed[choice if 0 <= choice < len(listed) else -1]
    else:
        function = editor.attr(node, "then_branch" if choice else "else_branch")
    op_type = "StatefulPartitionedCall" if editor.is_stateful(node) else "PartitionedCall"
    dtypes = [tensor.dtype for tensor in node.outputs]
    chooser, *inputs = node.inputs
    if not (skipped := _skipped_inputs(editor, node)):
        editor.set_op(node, op_type, inputs, Tout=dtypes, f=function)
        return
    for slot in skipped:
        inputs[slot] = editor.add("FakeParam", dtype=inputs[slot].dtype, shape=[])
    if editor.is_ordering(source := editor.producer(chooser).name):
        editor.update_controls(node.name, add=[source])
    editor.set_op(
        editor.node(node.name), op_type, inputs, Tout=dtypes, f=function, keep_order=False
    )


def _skipped_inputs(editor: Editor, node: NodeIr) -> list[int]:
    """The arguments with a side effect behind them that TensorFlow does not compute.

    It turns a branch with this mark into Switch and Merge nodes, and prunes what no side reads.
    """
    if "true" not in dict(node.extra_attrs).get("_lower_using_switch_merge", ""):
        return []
    inputs = enumerate(node.inputs[1:])
    unread = [slot for slot, x in inputs if editor.is_ordering(editor.producer(x).name)]
    sides = ("then_branch", "else_branch")
    for function in editor.attr(node, "branches") or [editor.attr(node, key) for key in sides]:
        try:
            body = editor.whole.function(function.name).graph if unread else None
        except GraphError:  # it has an op that is not known here
            return []
        if body is not None:
            live, arguments = Editor(body, editor.whole), [*body.inputs.values()]
            unread = [slot for slot in unread if not live.is_used(arguments[slot])]
    return unread


def _cut_switches(editor: Editor, chosen: dict[str, int]) -> None:
    """Whatever needs a Switch's other output never runs, up to the Merge that has another input."""
    dead = {editor.node(name).outputs[1 - slot].id for name, slot in chosen.items()}
    idle: set[str] = set()
    merges = []
    for node in editor.nodes():
        is_merge = editor.has(node, Trait.MERGE)
        # A loop's later values count for nothing, if its first is dead.
        inputs = [t for t in node.inputs if not (is_merge and editor.has(t, Trait.BACK_EDGE))]
        flags = [tensor.id in dead for tensor in inputs]
        if all(flags) if is_merge else any(flags) or not idle.isdisjoint(node.control_inputs):
            idle.add(node.name)
            dead.update(tensor.id for tensor in node.outputs)
        elif is_merge:
            merges.append(node.name)
    is_stuck = (
        _loses_an_effect(editor, idle, dead)
        or any(editor.is_output(editor.node(name)) for name in idle)
        or any(
            editor.is_output(editor.node(name).outputs[1 - slot]) for name, slot in chosen.items()
        )
    )
    live = {n: [t for t in editor.node(n).inputs if t.id not in dead] for n in merges}
    cut = [name for name in merges if len(live[name]) < len(editor.node(name).inputs)]
    if is_stuck or any(len(live[n]) > 1 or idle & {*editor.node(n).control_inputs} for n in cut):
        return
    for name in cut:
        if name in editor:
            node = editor.node(name)
            index = next(i for i, tensor in enumerate(node.inputs) if tensor.id not in dead)
            _pass_on(editor, node, 0, index, np.int32(index))
    for name, slot in chosen.items():
        if name in editor and not editor.is_used(editor.node(name).outputs[1 - slot]):
            _pass_on(editor, editor.node(name), slot, 0, None)


def _loses_an_effect(editor: Editor, idle: set[str], dead: set[int]) -> bool:
    """What a dead branch takes in is still computed, with any side effects that it has."""
    pending = [node.name for node in editor.nodes() if editor.is_output(node)]
    live = {*pending, *idle}
    while pending:
        node = editor.node(pending.pop())
        sources = (editor.producer(x).name for x in node.inputs if x.id not in dead)
        pending += (new := {*sources, *node.control_inputs} - live)
        live |= new
    lost = (node for node in editor.nodes() if node.name not in live)
    return any(editor.has_effect(node) and not editor.has(node, Trait.SWITCH) for node in lost)


def _pass_on(editor: Editor, node: NodeIr, slot: int, place: int, other: object) -> None:
    """Makes it yield its input `place` as its output `slot`, and a constant as the other."""
    if node.op_type.startswith("Ref") and other is None:  # an Identity passes on no reference
        return
    source = node.inputs[place]
    spare = source if other is None else editor.add_constant(other, node.outputs[1].dtype)
    editor.set_op(node, "IdentityN", [source, spare], keep_order=other is None)
