"""Every error that tfops raises. Each is also the built-in exception that a caller would expect."""

from typing import Any, NoReturn, Self


class Error(Exception):
    """The base of all tfops errors."""

    @property
    def ag_error_metadata(self) -> NoReturn:
        """AutoGraph would raise its StagingError in place of an error that has this attribute."""
        raise AttributeError("ag_error_metadata")

    @ag_error_metadata.setter
    def ag_error_metadata(self, metadata: Any) -> None:
        """Notes the user's line, for which the traceback has that of AutoGraph's translation."""
        for frame in metadata.translated_stack[-1:]:
            if frame.is_converted:
                place = f'File "{frame.filename}", line {frame.lineno}, in {frame.function_name}'
                self.add_note(f"  {place}\n    {(frame.code or '').strip()}")

    def __str__(self) -> str:
        # Run-time errors also inherit from TensorFlow's, whose text would leave out our context.
        return str(self.args[0]) if self.args else ""

    def within(self, context: str) -> Self:
        """Puts `context`, such as the op's name, in front of the message."""
        self.args = (f"{context}: {self}",)
        return self


class ArgumentTypeError(Error, TypeError):
    """An argument is the wrong kind of thing: a string for an int, a tensor for a list."""


class DTypeError(ArgumentTypeError):
    """An operand or attr has a dtype that the op does not allow there."""


class ArgumentValueError(Error, ValueError):
    """An argument is of the right kind but its value is not allowed."""


class ShapeError(ArgumentValueError):
    """The operands' shapes do not fit each other or the attrs."""


class GraphError(Error, ValueError):
    """The operands, or the op, do not belong in the graph at hand."""


class NoValueError(GraphError, TypeError):
    """A value was asked of something in a graph. Code that tries `int(x)` expects a TypeError."""


class NoNodeError(Error, AttributeError):
    """An op that ran eagerly was asked for its graph node."""


class UnavailableOpError(Error, ValueError):
    """The installed TensorFlow lacks the op or one of its attrs."""


class UnavailableFeatureError(Error, RuntimeError):
    """The installed TensorFlow lacks a private name that this feature of tfops needs."""


class FeedError(Error, ValueError):
    """A feed is missing, or does not fit its tensor."""


class ModelError(Error, ValueError):
    """A file holds no model or IR that can be read, or a model does not fit its file."""


class DifferenceError(GraphError):
    """An optimised model differs from its original. Its `comparison` says how."""

    comparison: Any = None


class ConversionError(GraphError):
    """TensorFlow Lite cannot take the model with its built-in ops."""


class NotFiniteError(Error, ArithmeticError):
    """A node makes a NaN or an infinity. Its `node` is that one's name."""

    node = ""


class DeviceError(Error, ValueError):
    """The device asked for is not there."""


class SessionError(Error, RuntimeError):
    """The session is closed."""


class RunError(Error):
    """A kernel failed. The instance is also of the `tf.errors` class that TensorFlow raised."""
