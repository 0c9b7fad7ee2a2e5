"""`compare`: a search for inputs on which two models, or two ways to run one, differ."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfops.errors import ArgumentTypeError, ArgumentValueError, ModelError, RunError
from tfops.graphs.outside import HARMFUL
from tfops.models import signatures
from tfops.models.comparing import lite, recorded, sampling
from tfops.models.comparing.backends import Backend, Feeds, Results, SessionBackend, Settings
from tfops.models.comparing.feeds import Ranges, Shapes
from tfops.models.comparing.planning import Options, Planner
from tfops.models.comparing.report import Comparison, Difference
from tfops.models.comparing.search import Search
from tfops.models.model import Model, contents_of
from tfops.models.reading import formats
from tfops.runtime.registry import describe

__all__ = ["Comparison", "Difference", "compare"]

Progress = Callable[[int, int], None]  # is told the trials that are done, and their total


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
    allow_io: bool = True,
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
        allow_io: If false, nodes that write files or open sockets are left out.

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
    for op_type in () if settings.allow_io else sorted(lite.select_ops(content)):
        if describe(op_type).has(*HARMFUL):
            raise ModelError(f"{model} has a {op_type}, which runs only with --allow-io")
    try:
        return lite.LiteFile(content)
    except ModelError as error:
        raise error.within(str(model)) from None


def against_record(first: Backend, arrays: Mapping[str, object], options: Options) -> Comparison:
    """Compares with results that were recorded for the feeds, or for inputs recorded with them."""
    name = signatures.choose(first.signatures, options.signature, "the model")
    options = options._replace(
        feeds={**recorded.inputs_in(arrays), **options.feeds}, signature=name
    )
    return compared(first, recorded.Recorded(arrays, name, first.signatures[name]), options)


def compared(
    first: Backend, second: Backend, options: Options, progress: Progress | None = None
) -> Comparison:
    planner = Planner(first, second, options)
    sessions = [side for side in (first, second) if isinstance(side, SessionBackend)]
    if len(sessions) == 2 and any(side.samples for side in sessions):
        sampling.share_seeds(*(side.loaded.graph_def for side in sessions))
    plans = planner.plans(runs_twice=any(side.has_state for side in sessions))
    total, done = sum(plan.trials for plan in plans), 0

    def on_trial() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done, total)

    outputs: dict[str, Difference] = {}
    unproved: dict[str, str] = {}
    notes: list[str] = []
    culprit: dict[str, Any] = {}
    for pair, search, count, small in plans:
        keys = sorted(first.signatures[pair.first].outputs)
        lack = f"has no signature {pair.first!r}" if search is None else "has no such output"
        if search is None and not second.is_declared:
            unproved |= {pair.prefix + key: f"the second model {lack}" for key in keys}
            continue
        found = {key: Difference(math.inf, False, f"the second model {lack}") for key in keys}
        if search is not None:
            _run(search, count, on_trial, pair.first if len(plans) > 1 else None)
            found |= search.differences
            unproved |= {pair.prefix + key: reason for key, reason in search.unproved.items()}
            notes += search.notes
            if small and count > 1:
                notes.append(f"{', '.join(small)} may set sizes, and stayed small; see --range.")
            if search.counterexample and not culprit:
                node = search.first_divergence()
                culprit = {"first_node": node.name, "first_op": node.op_type} if node else {}
                culprit |= {"feeds": search.counterexample.feeds, "signature": pair.first}
        outputs |= {pair.prefix + key: difference for key, difference in found.items()}
    if culprit and len(sessions) == 1 and sessions[0].samples:
        nodes = sampling.random_nodes(sessions[0].loaded.graph_def)
        culprit["random_node"] = next((node.name for node in nodes), None)
    searches = [plan.search for plan in plans if plan.search]
    return Comparison(
        outputs,
        max((search.tolerance for search in searches), default=options.tolerance or 0.0),
        unproved=unproved,
        trials=max((len(search.trials) for search in searches), default=0),
        notes=tuple(dict.fromkeys([*planner.notes, *notes, *first.notes])),
        **culprit,
    )


def run_once(model: Backend, options: Options) -> tuple[Feeds, Results]:
    """Runs one signature on its feeds, and draws any that are missing as a first trial would."""
    planner = Planner(model, model, options)
    [pair] = planner.pairs
    drawer, refusals = planner.drawer(pair), []
    if drawer.draws:
        planner.prepare(drawer, pair)
    for trial in drawer.attempts(0):
        try:
            return trial.feeds, model.run(pair.first, trial.feeds).results
        except RunError as error:
            refusals.append(error)
    raise refusals[0]


def _run(search: Search, count: int, on_trial: Callable[[], None], name: str | None) -> None:
    try:
        search.run(count, on_trial)
    except RunError as error:
        which = f"the signature {name!r}" if name else "the model"
        hint = "if the feeds are to blame, give --feeds, --range or --input"
        raise error.within(f"cannot run {which} ({hint})") from None
