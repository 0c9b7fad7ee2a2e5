"""`tfops.compare`: checks its arguments, and chooses the two sides."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tfops.comparison.all_signatures import against_record, compared
from tfops.comparison.report import Comparison
from tfops.errors import ArgumentTypeError, ArgumentValueError, ModelError
from tfops.execution.backend import Backend
from tfops.execution.options import Arrays, Options, Ranges, Shapes, Tolerance, arrays_of
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.graphs.io_ops import ALLOW_IO
from tfops.models import collector, fixed_inputs, io_nodes
from tfops.models.data import ModelData, Selection
from tfops.models.reading import formats, loading
from tfops.runtime.registry import describe
from tfops.schema.traits import OUTSIDE
from tfops.tflite import flatbuffers
from tfops.tflite.backends import LiteBackend, LiteFile


@collector.seldom()
def compare(
    first: ModelData | str | os.PathLike[str],
    second: ModelData | str | os.PathLike[str] | None = None,
    feeds: Arrays | None = None,
    *,
    device: str | None = None,
    jit: bool = False,
    tflite: bool = False,
    signature: str | None = None,
    shapes: Shapes | None = None,
    tolerance: Tolerance | None = None,
    seed: int = 0,
    ranges: Ranges | None = None,
    trials: int | None = None,
    gradients: bool = False,
    expect: Mapping[str, object] | str | os.PathLike[str] | None = None,
    allow_io: bool = False,
    constants: Mapping[str, object] | None = None,
    outputs: Sequence[str] | None = None,
    tags: str | Iterable[str] | None = None,
) -> Comparison:
    """Searches for inputs on which two models differ, and says what it proved and what it did not.

    Args:
        first: The reference, a Model or a path, which runs on the CPU. One that is just as it was
            loaded runs as TensorFlow itself loads its file.
        second: A Model or a path, also that of a `.tflite` file. By default it is `first` again.
        feeds: Values for some or all inputs, by key or as an `.npz` file, or a list of such. A
            `Path` stands for an array, image, WAV or TFRecord file, or a folder of them. Trials
            draw the other inputs.
        device: Where the second runs, such as "gpu". By default on the CPU.
        jit: Whether XLA compiles the second.
        tflite: Whether the second is converted, and run in TensorFlow Lite.
        signature: The only signature to compare. By default all are.
        shapes: Sizes for drawn inputs, by key. None or a name leaves a size open. The name of
            an inner tensor cuts the models that are given as paths there.
        tolerance: In place of the default, which follows the dtypes of each output's computation.
            A dict has one for each output's key, and under "*" one for the other floats. For an
            output that is no float, it is the share of a trial's elements that may differ.
        seed: Of the drawn inputs.
        ranges: The least and the greatest value of drawn inputs, by key.
        trials: How many sets of inputs to try. The default is 20, and fewer for a large model.
            If it is given, inputs with `feeds` are also tried in other open sizes.
        gradients: Whether to compare the gradients of the float inputs too.
        expect: Results for `feeds` that were recorded elsewhere, by key, in place of `second`.
        allow_io: Whether to run the nodes that write files or open sockets. By default they are
            left out, and a warning names them.
        constants: Values for inputs, as for `Model.with_constants`. The second may lack some.
        outputs: For models that are given as paths, as for `Model.load`.
        tags: The same.

    Returns:
        A Comparison, which is true if no difference was found.

    Raises:
        FeedError: A feed, a shape or a range fits no input.
        RunError: The first model runs on none of the inputs.

    >>> relu6, relu = (Model.from_function(f, x=[[1.0]]) for f in (tf.nn.relu6, tf.nn.relu))
    >>> tfops.compare(relu6, relu).ok, tfops.compare(relu6, relu, ranges={"x": (-6, 6)}).ok
    (False, True)
    """
    given = (first,) if second is None else (first, second)
    if not all(isinstance(each, ModelData | str | os.PathLike) for each in given):
        raise ArgumentTypeError("compare: expected Models, or the paths of models")
    has_second = second is not None or device or jit or tflite
    if expect is not None and has_second:
        raise ArgumentValueError("`expect` takes the place of a second model")
    if expect is None and not has_second:
        raise ArgumentValueError("give a second model, or `device`, `jit`, `tflite` or `expect`")
    options = Options.of(
        feeds,
        shapes,
        ranges,
        signature=signature,
        tolerance=tolerance,
        seed=seed,
        trials=trials,
        gradients=gradients,
    )
    selection = Selection(tags, None, outputs, signature, list(options.shapes))
    own = fixed_inputs.with_constants(_loaded(first, selection), constants or {})
    io_nodes.warn_of_io(own, allow_io, "the first model")
    reference = SessionBackend(own, Settings(allow_io=allow_io), original=own)
    if expect is not None:
        return against_record(reference, arrays_of(expect), options)
    settings = Settings(device or "cpu", jit, allow_io)
    is_file = isinstance(second, str | os.PathLike) and formats.is_tflite(Path(second))
    if (tflite or is_file) and (device or jit):
        raise ArgumentValueError("TensorFlow Lite takes no `device` or `jit`")
    if is_file and isinstance(second, str | os.PathLike):
        return compared(reference, _lite_file(second, allow_io), options, (trials or 0) > 1)
    other = own
    if second is not None:
        cuts = own.source.selection.cuts if not isinstance(first, ModelData) else ()
        other = _loaded(
            second, Selection(tags, None, outputs, signature if outputs or cuts else None, cuts)
        )
        keys = {
            key
            for each in other.signatures.values()
            for key in constants or ()
            if each.input_key(key)
        }
        other = fixed_inputs.with_constants(other, {key: (constants or {})[key] for key in keys})
        io_nodes.warn_of_io(other, allow_io, "the second model")
    backend = LiteBackend(other) if tflite else SessionBackend(other, settings, reference.turns)
    return compared(reference, backend, options, (trials or 0) > 1)


def _loaded(model: ModelData | str | os.PathLike[str], selection: Selection) -> ModelData:
    if not isinstance(model, ModelData):
        return loading.load(ModelData, model, selection)
    if selection.tags is not None or selection.outputs is not None:
        raise ArgumentValueError("`tags` and `outputs` are for paths; give them to Model.load")
    return model


def _lite_file(model: str | os.PathLike[str], allow_io: bool) -> Backend:
    content = Path(model).read_bytes()
    try:
        for op_type in () if allow_io else sorted(flatbuffers.select_ops(content)):
            if describe(op_type).has(*OUTSIDE):
                raise ModelError(f"it has a {op_type}, which runs only with {ALLOW_IO}")
        return LiteFile(content)
    except ModelError as error:
        raise error.within(str(model)) from None
