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
_Part: TypeAlias = Mapping[str, object] | str | os.PathLike[str]  # or an .npz file of them
Arrays: TypeAlias = _Part | Sequence[_Part]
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
    like: Mapping[str, Any] = MappingProxyType({})  # arrays whose elements these inputs are given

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
    """The files that are given for one key, in several parts of a list, are its samples."""
    if isinstance(given, str | os.PathLike):
        return npz.read(Path(given))
    if not isinstance(given, list | tuple) or not all(
        isinstance(x, Mapping | str | os.PathLike) for x in given
    ):
        return given  # type: ignore[return-value]
    found: dict[str, Any] = {}
    for key, value in (item for part in given for item in arrays_of(part).items()):
        if key in found and not (is_paths(found[key]) and is_paths(value)):
            raise FeedError(f"the input {key!r} is given twice")
        found[key] = [*paths_in(found[key]), *paths_in(value)] if key in found else value
    return found


def is_paths(value: object) -> bool:
    listed = value if isinstance(value, list) else [value]
    return bool(listed) and all(isinstance(each, os.PathLike) for each in listed)


def paths_in(value: Any) -> list[Path]:
    """Returns the files and folders that feeds, or one of their values, name."""
    if isinstance(value, Mapping):
        return [path for each in value.values() if is_paths(each) for path in paths_in(each)]
    if isinstance(value, list | tuple):
        return [path for each in value for path in paths_in(each)]
    return [Path(value)] if isinstance(value, str | os.PathLike) else []
