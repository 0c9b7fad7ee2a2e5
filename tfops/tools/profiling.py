"""Where a model's time goes, from TensorFlow's own step statistics."""

from __future__ import annotations

import statistics
import time
from collections import Counter, defaultdict
from typing import NamedTuple, Unpack

from tfops.execution.backend import Feeds
from tfops.execution.options import Arrays
from tfops.execution.session_backend import SessionBackend
from tfops.models.data import ModelData
from tfops.runtime.registry import describe
from tfops.schema.text import printable
from tfops.schema.traits import Trait
from tfops.tools import recording
from tfops.tools.recording import RunOptions

_MOST_RUNS, _SECONDS = 9, 5.0
_ROWS = 10


class NodeTime(NamedTuple):
    """A node's time in one run, which is the median of several. In a loop, it is the sum."""

    name: str
    op_type: str
    seconds: float


class Profile(list[NodeTime]):
    """The result of `Model.profile`: each node, the slowest first. It prints as a table."""

    place = "on the CPU"  # where the model ran

    def __str__(self) -> str:
        by_op: dict[str, list[float]] = defaultdict(list)
        for node in self:
            by_op[node.op_type].append(node.seconds)
        total = sum(node.seconds for node in self)

        def row(seconds: float, what: str) -> str:
            return printable(f"  {seconds * 1000:9.3f} ms {seconds / (total or 1):6.1%}  {what}")

        op_types = sorted(by_op, key=lambda op_type: -sum(by_op[op_type]))[:_ROWS]
        lines = [
            f"Its kernels take {total * 1000:.3f} ms {self.place}, as TensorFlow optimises it.",
            "By op type:",
        ]
        lines += [row(sum(by_op[each]), f"{each} ({len(by_op[each])})") for each in op_types]
        lines += ["The slowest nodes:"]
        lines += [row(node.seconds, f"{node.name} ({node.op_type})") for node in self[:_ROWS]]
        return "\n".join(lines)


def profile(model: ModelData, feeds: Arrays | None, **options: Unpack[RunOptions]) -> Profile:
    first = recording.first_run(model, feeds, True, **options)  # which also optimises the graph
    runs: list[Counter[tuple[str, str]]] = []
    start = time.perf_counter()
    while len(runs) < _MOST_RUNS and (not runs or time.perf_counter() - start < _SECONDS):
        runs.append(_nanoseconds(first.backend, first.signature, first.feeds))
    nodes = (
        NodeTime(*key, statistics.median(run[key] for run in runs) / 1e9)
        for key in set().union(*runs)
    )
    result = Profile(sorted(nodes, key=lambda node: (-node.seconds, node.name)))
    result.place = first.backend.place
    return result


def _nanoseconds(model: SessionBackend, signature: str, feeds: Feeds) -> Counter[tuple[str, str]]:
    """By name and op. A node that calls a function is left out, since that one's nodes count."""
    found: Counter[tuple[str, str]] = Counter()
    for node in model.traced(signature, feeds):
        if not describe(node.op_type).has(Trait.CALL, Trait.BRANCH, Trait.LOOP):
            found[node.name, node.op_type] += node.nanoseconds
    return found
