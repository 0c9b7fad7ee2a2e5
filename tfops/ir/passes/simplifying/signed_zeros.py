"""Where -0.0 and 0.0 lead to different results. Adding 0 makes the first into the second."""

from __future__ import annotations

from tfops.ir import Editor, NodeIr, TensorIr, Trait

_DIVISIONS = ("Div", "FloorDiv", "Inv", "RealDiv", "Reciprocal", "TruncateDiv", "Xdivy")
_OTHERS = ("AsString", "Atan2", "Bitcast", "Complex", "Digamma", "Fingerprint", "Pow", "Rsqrt",
           "SerializeTensor", "StringFormat")  # fmt: skip
_LOSE_THE_SIGN = ("Abs", "Cos", "Cosh", "Exp", "Sigmoid", "Softmax", "Softplus", "Square")


class SignedZeros:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._cleared: set[str] = set()  # the nodes after which nothing tells the two apart

    def matter_after(self, node: NodeIr, operand: TensorIr) -> bool:
        """Whether a later node could tell that this one's result is `operand`, and not `+ 0`."""
        editor = self._editor
        if not operand.dtype.is_floating or editor.has(editor.origin(operand), Trait.PRODUCT):
            return False
        seen, pending = set(), list(node.outputs)
        while pending:
            tensor = pending.pop()
            if editor.is_output(tensor) and editor.is_body:
                return True
            for reader in editor.consumers(tensor):
                if _tells_apart(editor, reader, tensor):
                    return True
                if reader.name not in seen and reader.name not in self._cleared:
                    seen.add(reader.name)
                    if not (reader.op_type in _LOSE_THE_SIGN or editor.has(reader, Trait.PRODUCT)):
                        pending += (x for x in reader.outputs if not x.dtype.is_integer)
        self._cleared |= seen
        return False


def _tells_apart(editor: Editor, reader: NodeIr, tensor: TensorIr) -> bool:
    if reader.op_type in _DIVISIONS:
        return reader.inputs[-1] == tensor
    return reader.op_type in _OTHERS or editor.has(reader, Trait.CALL, Trait.BRANCH, Trait.LOOP)
