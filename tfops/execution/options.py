"""The arguments that say on which inputs a model runs, and how closely it is judged."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from tfops.errors import ArgumentTypeError, ArgumentValueError, FeedError
from tfops.schema import npz

Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


Ranges: TypeAlias = Mapping[str, tuple[float, float]]
Arrays: TypeAlias = Mapping[str, object] | str | os.PathLike[str]  # or an .npz file of them
Tolerance: TypeAlias = float | Mapping[str, float]


class Options(NamedTuple):
    feeds: Mapping[str, object] = MappingProxyType({})
    shapes: Shapes = MappingProxyType({})
    ranges: Ranges = MappingProxyType({})
    signature: str | None = None
    tolerance: Tolerance | None = None
    seed: int = 0
    trials: int | None = None
    gradients: bool = False

    @classmethod
    def of(
        cls, feeds: Arrays | None, shapes: Shapes | None, ranges: Ranges | None, **others: Any
    ) -> Options:
        """Checks what a caller gave, and reads any file of feeds."""
        options = cls(arrays_of(feeds or {}), shapes or {}, ranges or {}, **others)
        for role in ("feeds", "shapes", "ranges"):
            if not isinstance(given := getattr(options, role), Mapping):
                raise ArgumentTypeError(f"`{role}` must be a dict, got {type(given).__name__}")
        for key, bounds in options.ranges.items():
            is_pair = isinstance(bounds, Sequence) and len(bounds) == 2
            is_finite = is_pair and all(
                isinstance(x, numbers.Real) and math.isfinite(x) for x in bounds
            )
            if not is_finite or bounds[0] > bounds[1]:
                raise FeedError(
                    f"the range of {key!r} must be its least and greatest value, not {bounds}"
                )
        if options.trials is not None and not (
            isinstance(options.trials, int) and options.trials > 0
        ):
            raise ArgumentValueError(f"`trials` must be 1 or more, not {options.trials!r}")
        for limit in options.tolerances().values():
            if not (isinstance(limit, numbers.Real) and float(limit) >= 0):
                raise ArgumentValueError(f"`tolerance` must be 0 or more, not {limit!r}")
        return options

    def tolerances(self) -> Mapping[str, float]:
        """Returns them by the outputs' keys, where "*" stands for all other floats."""
        if self.tolerance is None:
            return {}
        return self.tolerance if isinstance(self.tolerance, Mapping) else {"*": self.tolerance}


def arrays_of(given: Arrays) -> Mapping[str, object]:
    return npz.read(Path(given)) if isinstance(given, str | os.PathLike) else given
