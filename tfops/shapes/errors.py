"""What shape inference raises."""

import enum
from typing import Any

from tfops.errors import ShapeError


class ErrorKind(enum.StrEnum):
    """The kind of mistake that an InferShapesError reports."""

    INPUT_COUNT = "input count"
    RANK = "rank"
    INCOMPATIBLE_SHAPES = "incompatible shapes"
    INVALID_VALUE = "invalid value"


class InferShapesError(ShapeError):
    """The op cannot run on these inputs, whatever the symbols stand for."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.kind = ErrorKind(kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, str(self))


class CannotInferError(Exception):
    """A rule lacks a rank or a value that it needs. The text is the reason."""
