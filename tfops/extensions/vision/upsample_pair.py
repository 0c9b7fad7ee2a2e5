"""Nearest-neighbour upsampling and its adjoint, as one object."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfops import ops
from tfops.dtypes import Int32, Int64
from tfops.errors import Error
from tfops.extensions.vision.upsample import require_size_or_scale
from tfops.runtime.calls.operands import Operand


@dataclass(frozen=True, kw_only=True)
class UpsampleNearest2dOp:
    """Holds exactly one of `scale` and `size`, so that the two directions agree on the rule."""

    scale: float | Sequence[float] | None = None
    size: Operand[Int32] | Operand[Int64] | None = None
    exact: bool = False

    def __post_init__(self) -> None:
        try:
            require_size_or_scale(self.size is not None, self.scale is not None)
        except Error as error:
            raise error.within("UpsampleNearest2dOp") from None

    def forward(self, x: Operand[Any], *, name: str | None = None) -> ops.UpsampleNearest2dInst:
        """Resizes `x`, and returns the Inst, as `ops.upsample_nearest2d` does."""
        size: Any = self.size
        return ops.upsample_nearest2d(x, size, scale=self._scale, exact=self.exact, name=name)

    def backward(
        self, out_grad: Operand[Any], input_size: Operand[Any], *, name: str | None = None
    ) -> ops.UpsampleNearest2dBackwardInst:
        """Returns the gradient for an input whose (height, width) is `input_size`."""
        return ops.upsample_nearest2d_backward(
            out_grad, input_size, scale=self._scale, exact=self.exact, name=name
        )

    @property
    def _scale(self) -> float | Sequence[float]:
        return () if self.scale is None else self.scale
