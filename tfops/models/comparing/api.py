"""`tfops.compare`: checks its arguments, and chooses the two sides."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from tfops.errors import ArgumentTypeError, ArgumentValueError, ModelError
from tfops.graphs import lite_files
from tfops.graphs.outside import ALLOW_IO
from tfops.models import safety
from tfops.models.comparing import lite
from tfops.models.comparing.backends import Backend, SessionBackend, Settings
from tfops.models.comparing.comparison import against_record, compared
from tfops.models.comparing.feeds import Ranges, Shapes
from tfops.models.comparing.planning import Options
from tfops.models.comparing.report import Comparison
from tfops.models.model import Model, contents_of
from tfops.models.reading import formats
from tfops.runtime.registry import describe
from tfops.schema.traits import OUTSIDE


def compare(
    first: Model,
    second: Model | str | os.PathLike[str] | None = None,
    feeds: Mapping[str, object] | None = None,
    *,
    device: str | None = None,
    jit: bool = False,
    tflite: bool = False,
    signature: str | None = None,
    shapes: Shapes | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    ranges: Ranges | None = None,
    trials: int | None = None,
    gradients: bool = False,
    expect: Mapping[str, object] | None = None,
    allow_io: bool = False,
) -> Comparison:
    """Searches for inputs on which two models differ, and says what it proved and what it did not.

    Args:
        first: The reference, which runs on the CPU.
        second: A Model, or the path of a `.tflite` file. By default it is `first` again.
        feeds: Values for some or all inputs, by key. Each trial draws the others.
        device: Where the second runs, such as "gpu".
        jit: Whether XLA compiles the second.
        tflite: Whether the second is converted, and run in TensorFlow Lite.
        signature: The only signature to compare. By default all are.
        shapes: Sizes for drawn inputs, by key. None or a name leaves a size open.
        tolerance: In place of the default, which follows the dtypes of each output's computation.
        seed: Of the drawn inputs.
        ranges: The least and the greatest value of drawn inputs, by key.
        trials: How many sets of inputs to try. The default is 20, and fewer for a large model.
        gradients: Whether to compare the gradients of the float inputs too.
        expect: Results for `feeds` that were recorded elsewhere, by key, in place of `second`.
        allow_io: Whether to run the nodes that write files or open sockets. By default they are
            left out, and a warning names them.

    Returns:
        A Comparison, which is true if no difference was found.

    Raises:
        FeedError: A feed, a shape or a range fits no input.
        RunError: The first model runs on none of the inputs.
    """
    if not isinstance(first, Model) or not isinstance(second, Model | str | os.PathLike | None):
        raise ArgumentTypeError("compare: expected Models, as from Model.load")
    options = Options(
        feeds or {}, shapes or {}, ranges or {}, signature, tolerance, seed, trials, gradients
    )
    for label, model in (("the first model", first), ("the second model", second)):
        if isinstance(model, Model):
            safety.warn_of_io(contents_of(model), label, allow_io)
    reference = SessionBackend(contents_of(first), Settings(allow_io=allow_io))
    if expect is not None:
        if second is not None or device or jit or tflite:
            raise ArgumentValueError("compare: `expect` takes the place of a second model")
        return against_record(reference, expect, options)
    if second is None and not (device or jit or tflite):
        raise ArgumentValueError("compare: give a second model, or `device`, `jit` or `tflite`")
    other = backend_for(
        first if second is None else second, Settings(device, jit, allow_io), tflite
    )
    return compared(reference, other, options)


def backend_for(model: Model | str | os.PathLike[str], settings: Settings, tflite: bool) -> Backend:
    if isinstance(model, Model) and not tflite:
        return SessionBackend(contents_of(model), settings)
    if settings.device or settings.jit:
        raise ArgumentValueError("compare: TensorFlow Lite takes no `device` or `jit`")
    if isinstance(model, Model):
        return lite.LiteBackend(contents_of(model))
    if not formats.is_tflite(Path(model)):
        raise ArgumentTypeError(f"compare: {model} is no .tflite file; read it with Model.load")
    content = Path(model).read_bytes()
    try:
        for op_type in () if settings.allow_io else sorted(lite_files.select_ops(content)):
            if describe(op_type).has(*OUTSIDE):
                raise ModelError(f"it has a {op_type}, which runs only with {ALLOW_IO}")
        return lite.LiteFile(content)
    except ModelError as error:
        raise error.within(str(model)) from None
