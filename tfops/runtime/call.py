"""One checked call, as guards and lowerings see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfops.runtime.inference import Plan
from tfops.runtime.signature import Signature


@dataclass(slots=True)
class Call:
    signature: Signature
    plan: Plan
    inputs: list[tf.Tensor]  # flat
    attrs: dict[str, Any]  # the checked values of those that the caller passes
    literal: list[int]  # the positions of the inputs that did not come as tensors
    name: str | None  # of the node; None in an eager call

    def grouped_inputs(self) -> list[Any]:
        return self.signature.inputs.group(self.inputs, self.plan.attrs.__getitem__)

    def input(self, name: str) -> Any:
        names = [arg.name for arg in self.signature.inputs.all]
        return self.grouped_inputs()[names.index(name)]
