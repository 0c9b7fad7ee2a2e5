"""Who reads a constant. A pass that changed a weight for only some readers would store it twice."""

from __future__ import annotations

from tfops.ir import ConstantIr, Editor, NodeIr, TensorIr, Trait

SMALL_BYTES = 1024  # a constant of no more is no weight, and may be copied
STRING_BYTES = 32  # for each string, beside its text


def stored_size(value: ConstantIr) -> int:
    data = value.data
    return len(data) if isinstance(data, bytes) else sum(STRING_BYTES + len(s) for s in data)


def readers(editor: Editor, tensor: TensorIr) -> list[NodeIr] | None:
    """The nodes that read a constant's values, through Identity nodes. None if it is an output."""
    found: dict[str, NodeIr] = {}
    pending = [editor.origin(tensor)]
    while pending:
        if editor.is_output(each := pending.pop()):
            return None
        for node in editor.consumers(each):
            if editor.has(node, Trait.IDENTITY):
                pending += (y for x, y in zip(node.inputs, node.outputs, strict=True) if x == each)
            elif not editor.has(node, Trait.READS_SHAPE):
                found[node.name] = node
    return list(found.values())


def is_shared_weight(editor: Editor, tensor: TensorIr) -> bool:
    """Whether it is a large constant that stays in the graph when one of its readers goes."""
    value = editor.constant_ir(tensor)
    if value is None or stored_size(value) <= SMALL_BYTES:
        return False
    found = readers(editor, tensor)
    return found is None or len(found) > 1
