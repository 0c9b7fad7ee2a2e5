"""Every op that verify can call eagerly, with tensors, beside `tf.raw_ops`."""

from __future__ import annotations

import contextlib
import os
import statistics
import tempfile
import timeit
from collections.abc import Iterator, Mapping, Sequence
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


def results() -> Iterator[Result]:
    op_types = [op for op in sorted(set(registry.spellings().values())) if hasattr(tf.raw_ops, op)]
    found = workers.run_all(ratio, op_types, 1, _BLOCKED_SECONDS)
    ratios = {op: value for op, value in found if isinstance(value, float)}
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


def ratio(op_type: str) -> float | None:
    """None for an op that TensorFlow cannot run eagerly, many times, on verify's first case."""
    found: list[float] = []

    def measure(
        op_def: OpDef, inputs: Sequence[Any], attrs: Mapping[str, Any], name: str
    ) -> reference.Built:
        signature = reference.signature(op_def)
        named = {arg.name: value for arg, value in zip(signature.inputs, inputs, strict=True)}
        raw = getattr(tf.raw_ops, op_type)
        theirs = partial(raw, **reference.raw_arguments(op_def, named | dict(attrs)))
        passed = {signature.attrs[key].python_name: value for key, value in attrs.items()}
        ours = partial(registry.binding_of(op_type), *inputs, **passed)
        theirs(), ours(), ours()
        count = max(round(_ROUND_SECONDS * 3 / timeit.timeit(theirs, number=3)), 1)
        pairs = [
            {
                work: timeit.timeit(work, number=count)
                for work in [ours, theirs][:: 1 if turn % 2 else -1]
            }
            for turn in range(_ROUNDS)
        ]
        found.append(statistics.median(pair[ours] / pair[theirs] for pair in pairs))
        raise StopIteration  # the rest of the case is of no use here

    if verdicts.reason_to_skip(op_type, Target()):
        return None
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Exception):
        Trial(verdicts.stock_cases(op_type, 0)[0], measure, Path(folder), False)
    return found[0] if found else None


def _traces(op_type: str) -> bool:
    signature = describe(op_type).signature
    return signature is not None and signature.has_tensor_attr
