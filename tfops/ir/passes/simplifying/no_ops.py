"""Part of `simplify`: takes out nodes that yield an input, and needless control dependencies."""

from __future__ import annotations

from collections.abc import Callable

from tfops.ir import Editor, NodeIr, Pass, TensorIr, Trait
from tfops.ir.passes.simplifying.signed_zeros import SignedZeros

# Gives the input that the node would yield, if its shape is also the result's.
Finder = Callable[[Editor, NodeIr], TensorIr | None]


def is_all(editor: Editor, tensor: TensorIr, number: int) -> bool:
    """A constant of equal elements holds just one of them."""
    source = editor.producer(editor.origin(tensor))
    if source.op_type in ("Fill", "Cast") and number in (0, 1) and editor.may_change(source):
        return is_all(editor, source.inputs[-1], number)
    value = editor.constant_ir(tensor)
    if value is None or not isinstance(value.data, bytes) or len(value.data) != value.dtype.size:
        return False
    return bool(value.numpy().flat[0] == number)


def _first(editor: Editor, node: NodeIr) -> TensorIr:
    return node.inputs[0]


def _unless_changed_by(number: int, *orders: tuple[int, int]) -> Finder:
    """Each order is the place of the operand, and of the constant that leaves it as it is."""
    return lambda editor, node: next(
        (node.inputs[x] for x, other in orders if is_all(editor, node.inputs[other], number)), None
    )


def _if_alone(count: int, place: int = 0) -> Finder:
    return lambda editor, node: node.inputs[place] if len(node.inputs) == count else None


def _twice(editor: Editor, node: NodeIr) -> TensorIr | None:
    inner = editor.producer(editor.origin(node.inputs[0]))
    return inner.inputs[0] if inner.op_type == node.op_type and editor.may_change(inner) else None


def _selected(editor: Editor, node: NodeIr) -> TensorIr | None:
    flag, if_true, if_false = node.inputs
    return if_true if is_all(editor, flag, 1) else if_false if is_all(editor, flag, 0) else None


def _ensured(editor: Editor, node: NodeIr) -> TensorIr | None:
    same = node.inputs[0].symbolic.static_shape == node.outputs[0].symbolic.static_shape
    return node.inputs[0] if same else None


_EITHER = (0, 1), (1, 0)
_SUMS = ("Add", "AddV2", "BiasAdd", "Sub")
_FINDERS: dict[str, Finder] = {
    op_type: finder
    for op_types, finder in {
        "Add AddV2 LogicalOr": _unless_changed_by(0, *_EITHER),
        "LogicalAnd Mul": _unless_changed_by(1, *_EITHER),
        "BiasAdd Pad PadV2 Sub": _unless_changed_by(0, (0, 1)),
        "Div Pow RealDiv Tile": _unless_changed_by(1, (0, 1)),
        "StridedSlice": _unless_changed_by(1, (0, 3)),
        "AddN": _if_alone(1),
        "ConcatV2": _if_alone(2),
        "Split": lambda editor, node: node.inputs[1],
        "LogicalNot Neg": _twice,
        "Select SelectV2": _selected,
        "EnsureShape": _ensured,
        "All Any BroadcastTo Cast Max Mean Min Prod Reshape Slice SplitV Squeeze Sum": _first,
    }.items()
    for op_type in op_types.split()
}


@Pass
def remove_identities(editor: Editor) -> None:
    """Takes out Identity nodes, NoOps and needless control dependencies, at the outputs too."""
    for node in editor.nodes():
        _drop_needless_controls(editor, node)
        if editor.has(node, Trait.IDENTITY, Trait.INERT) and (node.inputs or not node.outputs):
            editor.bypass(editor.node(node.name), keep_names=False)


@Pass
def remove_no_ops(editor: Editor) -> None:
    """Takes out the nodes that yield an input. A graph with variables keeps its gradients."""
    is_trainable = any(editor.has(node, Trait.VARIABLE) for node in editor.whole.nodes)
    zeros = SignedZeros(editor)
    for node in editor.nodes():
        _drop_needless_controls(editor, node)
        node = editor.node(node.name)
        if editor.has(node, Trait.ASSERTION):
            if node.inputs[0].shape == () and is_all(editor, node.inputs[0], 1):
                editor.set_op(node, "NoOp")
        elif not editor.may_change(node):
            continue
        elif editor.has(node, Trait.IDENTITY, Trait.ONLY_FOR_GRADIENTS):
            is_custom = "_gradient_op_type" in dict(node.extra_attrs)
            if not (is_trainable and (is_custom or editor.has(node, Trait.ONLY_FOR_GRADIENTS))):
                editor.bypass(node)
        elif editor.has(node, Trait.INERT):
            _pass_controls_on(editor, node)
        elif node.op_type in _FINDERS and len(node.outputs) == 1:
            found = _FINDERS[node.op_type](editor, node)
            if found is None or not _can_stand_for(editor, found, node):
                continue
            if not (node.op_type in _SUMS and zeros.matter_after(node, found)):
                editor.forward(node, found)


def _can_stand_for(editor: Editor, tensor: TensorIr, node: NodeIr) -> bool:
    """Where the rank is not known, only a scalar operand leaves the shape as it is."""
    [result] = node.outputs
    if tensor.dtype != result.dtype or not result.provisos <= tensor.provisos:
        return False
    if tensor.shape is not None:
        return tensor.shape == result.shape
    others = [x for x in node.inputs if x != tensor]
    is_elementwise = editor.has(node, Trait.BROADCASTS) or node.op_type == "Cast"
    return is_elementwise and all(x.shape == () for x in others)


def _drop_needless_controls(editor: Editor, node: NodeIr) -> None:
    """A node already depends on those that it reads, unless it is a Merge."""
    if node.control_inputs:
        is_merge = editor.has(node, Trait.MERGE)
        read = {editor.producer(t).name for t in node.inputs if not is_merge}
        idle = [n for n in node.control_inputs if not editor.is_ordering(n) or n in read]
        editor.update_controls(node.name, remove=idle)


def _pass_controls_on(editor: Editor, node: NodeIr) -> None:
    """A control dependency on a constant or a NoOp is one on that node's own control inputs."""
    if not node.outputs:
        editor.bypass(node)
    elif len(node.control_inputs) == 1:
        for name in editor.control_dependants(node.name):
            editor.update_controls(name, add=node.control_inputs, remove=[node.name])
