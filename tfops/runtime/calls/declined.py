"""Opens the shortcut to the ops that call functions, whose lowerings often have nothing to do.

With no tape recording, whether such a lowering declines depends only on the call's functions,
dtypes and attrs. A call like one that it has declined needs no second look.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfops.errors import Error
from tfops.runtime.tf.gradients import no_tape_is_recording
from tfops.runtime.tf.tensors import EagerTensor, eager_dtype_enum
from tfops.schema.signature import Signature

_REMEMBERED = 256  # calls of one op


class Declined:
    def __init__(self, signature: Signature) -> None:
        self.calls: set[tuple[object, ...]] = set()
        self._function_attrs = signature.function_attrs

    def remember(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        if no_tape_is_recording():
            if len(self.calls) >= _REMEMBERED:
                self.calls.clear()
            self.calls.add(self._likeness(inputs, attrs))

    def check(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """As a guard's: an error sends the call down the checked route."""
        if not no_tape_is_recording() or self._likeness(inputs, attrs) not in self.calls:
            raise Error("the lowering has to see this call")

    def _likeness(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> tuple[object, ...]:
        """Functions go by name, so that none is kept alive."""
        found: list[object] = [
            (*map(eager_dtype_enum, x),)
            if type(x) is list
            else type(x) is EagerTensor and eager_dtype_enum(x)
            for x in inputs
        ]
        for name, value in attrs.items():
            if name not in self._function_attrs:
                found.append(value)
            else:
                found.append((*[f.name for f in value],) if type(value) is tuple else value.name)
        return tuple(found)
