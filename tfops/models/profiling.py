"""Where a model's time goes, from TensorFlow's own step statistics."""

from __future__ import annotations

import re
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from tfops.models.comparing.backends import Feeds, SessionBackend
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait

_MOST_RUNS, _SECONDS = 9, 5.0
_ROWS = 10
_OP_IN_LABEL = re.compile(r" = ([\w>]+)\(")


def lines(model: SessionBackend, signature: str, feeds: Feeds) -> Iterator[str]:
    """Each node's time is its median over the runs. In a loop, it is that of all its iterations."""
    model.repeater(signature, feeds)  # the first run also optimises the graph
    runs: list[Counter[tuple[str, str]]] = []
    start = time.perf_counter()
    while len(runs) < _MOST_RUNS and (not runs or time.perf_counter() - start < _SECONDS):
        runs.append(_nanoseconds(model, signature, feeds))
    times = {key: statistics.median(run[key] for run in runs) for key in set().union(*runs)}
    by_op: dict[str, list[float]] = defaultdict(list)
    for (_, op_type), spent in times.items():
        by_op[op_type].append(spent)
    total = sum(times.values()) or 1

    def row(spent: float, what: str) -> str:
        return f"  {spent / 1e6:9.3f} ms {spent / total:6.1%}  {what}"

    yield f"Its kernels take {total / 1e6:.3f} ms, as TensorFlow optimises it ({len(runs)} runs)."
    yield "By op type:"
    for op_type in sorted(by_op, key=lambda op_type: -sum(by_op[op_type]))[:_ROWS]:
        yield row(sum(by_op[op_type]), f"{op_type} ({len(by_op[op_type])})")
    yield "The slowest nodes:"
    for name, op_type in sorted(times, key=lambda key: -times[key])[:_ROWS]:
        yield row(times[name, op_type], f"{name} ({op_type})")


def _nanoseconds(model: SessionBackend, signature: str, feeds: Feeds) -> Counter[tuple[str, str]]:
    """By name and op. A node that calls a function is left out, since that one's nodes count."""
    found: Counter[tuple[str, str]] = Counter()
    for device in model.traced(signature, feeds).step_stats.dev_stats:
        for node in device.node_stats:
            op = _OP_IN_LABEL.search(node.timeline_label)
            if op and not describe(op[1]).has(Trait.CALL, Trait.BRANCH, Trait.LOOP):
                found[node.node_name, op[1]] += node.op_end_rel_nanos - node.op_start_rel_nanos
    return found
