"""What is worked out for an op on its first call, and kept for the later ones."""

from __future__ import annotations

import inspect
from collections.abc import Mapping

from tfops.errors import Error
from tfops.runtime.calls import adjustments, attr_forms, guards
from tfops.runtime.calls.call import Call
from tfops.runtime.calls.checking import Checker
from tfops.runtime.calls.declined import Declined
from tfops.runtime.calls.shortcut import Shortcut
from tfops.runtime.insts.inst import Inst, signature_of
from tfops.runtime.insts.views import View
from tfops.runtime.lowering import applying
from tfops.runtime.registry import describe
from tfops.runtime.tf import fast_path

_prepared: dict[type[Inst], PreparedOp] = {}
shortcuts: dict[type[Inst], Shortcut] = {}  # of the ops that can take one, once they have run


class PreparedOp:
    def __init__(self, cls: type[Inst]) -> None:
        self.signature = signature = signature_of(cls)
        self.binding_file = inspect.getfile(cls)
        op = describe(signature.op_type)
        self.checker = Checker(op, signature)
        self.completion = op.completion
        self._lowering = op.lowering
        self._is_users = op.has_user_lowering
        changes = adjustments.for_op(op, signature)
        self.guard = guards.for_op(op, signature)
        self._steps = [guards.require_graph] * guards.needs_graph(op, signature) + changes
        self.intercepts = bool(self._steps or self._lowering)
        may_decline = self._lowering and signature.function_attrs and not self._is_users
        self.declined = Declined(signature) if may_decline else None
        self.can_take_shortcut = fast_path.is_available() and not (
            (self._lowering and not self.declined)
            or guards.needs_graph(op, signature)
            or self.checker.unknown_attrs
            or signature.has_tensor_attr
        )

    def intercept(self, call: Call) -> View | None:
        """Runs the adjustments, then the lowering. None if the op is still to be built."""
        for step in self._steps:
            step(call)
        if self._lowering is None:
            return None
        return applying.apply(self._lowering, call, check_outputs=self._is_users)

    def node_attrs(self, attrs: Mapping[str, object]) -> dict[str, bytes]:
        """Serialised, and without the defaults, which TensorFlow fills in."""
        serialized = {}
        for name, value in attrs.items():
            attr = self.signature.attrs[name]
            if value is not attr.default and name not in self.checker.unknown_attrs:
                try:
                    serialized[name] = attr_forms.for_node(attr, value)
                except Error as error:
                    raise error.within(f"attr {name!r}") from None
        return serialized

    def eager_attrs(self, call: Call) -> tuple[object, ...]:
        """The names and values of all the call's attrs in turn, for eager execution and tapes."""
        flat: list[object] = []
        for name, value in (call.plan.attrs | call.attrs).items():
            if name not in self.checker.unknown_attrs:
                try:
                    flat += name, attr_forms.for_eager(self.signature.attrs[name], value)
                except Error as error:
                    raise error.within(f"attr {name!r}") from None
        return tuple(flat)


def for_class(cls: type[Inst]) -> PreparedOp:
    if (op := _prepared.get(cls)) is None:
        op = _prepared[cls] = PreparedOp(cls)
    return op


def forget(op_type: str) -> None:
    """For an op whose lowering has changed."""
    for cls, op in list(_prepared.items()):
        if op.signature.op_type == op_type:
            shortcuts.pop(cls, None)
            _prepared.pop(cls, None)
