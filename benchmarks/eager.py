"""Every op that verify can call eagerly, with tensors, beside `tf.raw_ops`."""

from __future__ import annotations

import os
import statistics
import tempfile
import textwrap
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.timing import Result
from tfops.runtime import registry
from tfops.runtime.registry import describe
from tfops.schema.protos import OpDef
from tfops.verify import tensorflow_builder as reference, verdicts, workers
from tfops.verify.running import Target
from tfops.verify.trial import Trial

_ROUNDS, _ROUND_SECONDS = 15, 0.001
_BLOCKED_SECONDS = 5  # an op that empties or fills a queue waits for ever when it is repeated
_OURS, _THEIRS = "tfops raises", "tf.raw_ops raises"


class _DoneError(Exception):
    """Ends a case, whose rest is of no use here, with the ratio or the reason for none."""


def results() -> Iterator[Result]:
    op_types = [op for op in sorted(set(registry.spellings().values())) if hasattr(tf.raw_ops, op)]
    found = workers.run_all(ratio, op_types, 1, _BLOCKED_SECONDS)
    outcomes = dict(found)
    ratios = {op: value for op, value in outcomes.items() if isinstance(value, float)}
    untimed = {op: str(why) for op, why in sorted(outcomes.items()) if op not in ratios}
    for cause in sorted(set(untimed.values())):
        names = [op for op, why in untimed.items() if why == cause]
        print(textwrap.fill(f"Not timed, since {cause} ({len(names)}): {' '.join(names)}", 120))
    ours = [op for op, why in untimed.items() if why.startswith(_OURS)]
    detail = f"{', '.join(ours) or 'none'}; {len(untimed)} of {len(op_types)} ops were not timed"
    yield Result("eager ops that fail only through tfops", len(ours), "", 0, False, detail)
    if os.environ.get("VERBOSE"):
        print(
            *(f"{op} {ratios[op]:.2f}" for op in sorted(ratios, key=ratios.__getitem__)), sep="\n"
        )
    median, near = statistics.median(ratios.values()), sum(r <= 1.3 for r in ratios.values())
    detail = f"{near} of {len(ratios)} ops; the median ratio is {median:.2f}"
    yield Result(
        "eager ops within 1.3 of raw_ops' time", 100 * near / len(ratios), "%", 99, True, detail
    )
    tracing = [op for op in ratios if _traces(op)]
    worst = max(ratios.keys() - tracing, key=ratios.__getitem__)
    detail = f"{worst}; left out, since they trace: {', '.join(tracing) or 'none'}"
    yield Result("the slowest eager op, time / raw_ops'", ratios[worst], "x", 1.5, False, detail)


def ratio(op_type: str) -> float | str:
    """Or why the op cannot run eagerly, many times, on verify's first case."""

    def measure(
        op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str
    ) -> reference.Built:
        signature = reference.signature(op_def)
        named = {arg.name: value for arg, value in zip(signature.inputs, inputs, strict=True)}
        raw = getattr(tf.raw_ops, op_type)
        theirs = partial(raw, **reference.raw_arguments(op_def, named | dict(attrs)))
        passed = {signature.attrs[key].python_name: value for key, value in attrs.items()}
        ours = partial(registry.binding_of(op_type), *inputs, **passed)
        try:
            theirs()
            count = max(round(_ROUND_SECONDS * 3 / timeit.timeit(theirs, number=3)), 1)
        except Exception as error:
            raise _DoneError(f"{_THEIRS} {type(error).__name__}") from None
        raise _DoneError(_timed(ours, theirs, count))

    if verdicts.reason_to_skip(op_type, Target()):
        return "verify skips it"
    with tempfile.TemporaryDirectory() as folder:
        try:
            Trial(verdicts.stock_cases(op_type, 0)[0], measure, Path(folder), False)
        except _DoneError as done:
            return done.args[0]  # type: ignore[no-any-return]
        except Exception as error:
            return f"making its inputs eagerly raises {type(error).__name__}"
    raise AssertionError(f"the case of {op_type} never called it")


def _timed(ours: Callable[[], object], theirs: Callable[[], object], count: int) -> float | str:
    pairs = []
    try:
        ours(), ours()
        for turn in range(_ROUNDS):
            order = [ours, theirs][:: 1 if turn % 2 else -1]
            pairs.append({work: timeit.timeit(work, number=count) for work in order})
    except Exception as error:
        return f"{_OURS if _runs(theirs) else _THEIRS} {type(error).__name__}"
    return statistics.median(pair[ours] / pair[theirs] for pair in pairs)


def _runs(work: Callable[[], object]) -> bool:
    try:
        work()
    except tf.errors.OpError:
        return False
    return True


def _traces(op_type: str) -> bool:
    signature = describe(op_type).signature
    return signature is not None and signature.has_tensor_attr
