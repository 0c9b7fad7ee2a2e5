"""Passes, and pipelines that repeat them until nothing changes."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tfops import progress
from tfops.errors import ArgumentTypeError, Error, GraphError
from tfops.ir.convert import round_trip
from tfops.ir.graph import GraphIr
from tfops.ir.nodes import index_of
from tfops.ir.rewriting import function_bodies, rules
from tfops.ir.rewriting.editor import Editor
from tfops.ir.rewriting.rules import Rule
from tfops.schema.text import printable

Step: TypeAlias = Rule | Callable[[GraphIr], GraphIr]
Observer: TypeAlias = Callable[[str, GraphIr], None]

_MOST_ROUNDS = 50  # not counting those that make the graph smaller than it has been
_MOST_GROWTH = 100  # times the nodes after the first round


class Pass:
    """Makes a function of an `Editor` into a callable from GraphIr to GraphIr.

    The function is called for the graph and for each of its functions' bodies.

    Args:
        function: It changes the graph through the editor, and returns nothing.
        name: For reports and errors. By default it is the function's.

    >>> @ir.Pass
    ... def without_relus(editor: ir.Editor) -> None:
    ...     for node in editor.nodes(ir.ReluOpIr):
    ...         editor.replace(node, lambda: ops.maximum(node.operation.features, 0))
    >>> without_relus(Model.from_function(ops.relu, features=[1.0]).graph).node("Relu").op_type
    'Maximum'
    """

    def __init__(self, function: Callable[[Editor], object], name: str | None = None) -> None:
        if not callable(function):
            raise ArgumentTypeError(f"Pass: expected a function, got {type(function).__name__}")
        functools.update_wrapper(
            self, function, ["__module__", "__name__", "__qualname__", "__doc__"], ()
        )
        del self.__wrapped__  # type: ignore[attr-defined]
        self.name = name or name_of(function)
        self._function = function

    def __call__(self, graph: GraphIr) -> GraphIr:
        """Returns the changed graph. An error names the pass, the function and the node."""
        return self._run(graph)[0]

    def __repr__(self) -> str:
        return f"<Pass {self.name}>"

    def __reduce__(self) -> str | tuple[object, ...]:
        name: str = getattr(self, "__qualname__", "")
        is_decorator = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_decorator else (Pass, (self._function, self.name))

    def _run(self, graph: GraphIr) -> tuple[GraphIr, int]:
        _require_graph(graph, self.name)
        try:
            return function_bodies.edit(graph, self._function)
        except Error as error:
            raise error.within(f"pass {self.name}") from None
        except Exception as error:
            error.add_note(f"in pass {self.name}")
            raise


@dataclass(frozen=True)
class StepReport:
    """What one step of a pipeline did, over all rounds.

    Attributes:
        name: The step's.
        changes: How many it made. A plain function counts one for each call that changed any.
        nodes_before: The nodes when it first ran, with those in functions.
        nodes_after: That number, with all that this step added or removed.
        seconds: Its time.
    """

    name: str
    changes: int
    nodes_before: int
    nodes_after: int
    seconds: float


@dataclass(frozen=True)
class PipelineResult:
    """The final `graph`, and a report for each of the `steps`. It prints as a table."""

    graph: GraphIr
    steps: tuple[StepReport, ...]

    def __str__(self) -> str:
        width = max([4, *(len(printable(step.name)) for step in self.steps)])
        rows = [f"{'Pass':{width}}{'Changes':>10}{'Before':>10}{'After':>10}{'Seconds':>10}"]
        for step in self.steps:
            counts = "".join(
                f"{n:>10,}" for n in (step.changes, step.nodes_before, step.nodes_after)
            )
            rows.append(f"{printable(step.name):{width}}{counts}{step.seconds:>10.2f}")
        return "\n".join(rows)


class Pipeline:
    """Repeats its steps, in order, until none changes the graph. It is itself a pass.

    Args:
        steps: Passes, Rules, and plain functions from GraphIr to GraphIr.
        name: For reports and errors.

    >>> graph = Model.from_function(lambda x: ops.neg(ops.neg(x)), x=[1.0]).graph
    >>> [step.changes > 0 for step in ir.Pipeline(passes.inline, passes.simplify).run(graph).steps]
    [False, True]
    """

    def __init__(self, *steps: Step, name: str = "pipeline") -> None:
        if wrong := [step for step in steps if not (isinstance(step, Rule) or callable(step))]:
            got = type(wrong[0]).__name__
            raise ArgumentTypeError(f"Pipeline: expected passes, Rules or functions, got {got}")
        self.steps = steps
        self.name = self.__name__ = name

    def __call__(self, graph: GraphIr) -> GraphIr:
        """Returns the graph of `run`."""
        return self.run(graph).graph

    def __repr__(self) -> str:
        return f"<Pipeline of {', '.join(map(name_of, self.steps))}>"

    def run(self, graph: GraphIr, observer: Observer | None = None) -> PipelineResult:
        """Returns the final graph, with what each step did.

        Args:
            graph: It is not changed.
            observer: It is given a step's name and its result, whenever one changes the graph.

        Raises:
            GraphError: The steps never finish, as where one undoes another.
        """
        _require_graph(graph, self.name)
        reports: dict[int, StepReport] = {}
        repeat = functools.partial(self._repeat, reports=reports, observer=observer)
        token = function_bodies.idle_editors.set({})
        try:
            graph = round_trip.with_separate_sizes(graph, repeat)
        finally:
            function_bodies.idle_editors.reset(token)
        return PipelineResult(graph, tuple(reports.values()))

    def _repeat(
        self, graph: GraphIr, reports: dict[int, StepReport], observer: Observer | None
    ) -> GraphIr:
        unchanged = 0  # steps in a row
        first = smallest = rounds = 0
        while unchanged < len(self.steps):
            changed = []
            for index, step in enumerate(self.steps):
                if unchanged < len(self.steps):
                    graph, report = run_once(step, graph, observer)
                    reports[index] = _joined(reports.get(index), report)
                    unchanged = 0 if report.changes else unchanged + 1
                    changed += [report.name] * bool(report.changes)
            size = count_nodes(graph)
            first, rounds = first or size, rounds + (size >= smallest)
            smallest = min(smallest or size, size)
            if changed and (rounds > _MOST_ROUNDS or size > _MOST_GROWTH * first):
                culprits = ", ".join(changed)
                raise GraphError(f"{self.name} never finishes: {culprits} went on making changes")
        return graph


def run_once(step: Step, graph: GraphIr, observer: Observer | None) -> tuple[GraphIr, StepReport]:
    name, start = name_of(step), time.perf_counter()
    progress.report(f"Running {name}")
    if isinstance(step, Pipeline):
        found = step.run(graph, observer)
        result, changes, observer = found.graph, sum(each.changes for each in found.steps), None
    elif isinstance(step, Pass):
        result, changes = step._run(graph)
    elif isinstance(step, Rule):
        result, changes = function_bodies.edit(
            graph, functools.partial(rules.apply_all, rules=[step])
        )
    else:
        _require_graph(result := step(graph), f"the result of {name}")
        changes = int(result is not graph and result != graph)
    if changes and observer:
        observer(name, result)
    seconds = time.perf_counter() - start
    return result, StepReport(name, changes, count_nodes(graph), count_nodes(result), seconds)


def name_of(step: object) -> str:
    inner = step.func if isinstance(step, functools.partial) else step
    return str(getattr(inner, "name", None) or getattr(inner, "__name__", type(inner).__name__))


def count_nodes(graph: GraphIr) -> int:
    functions = index_of(graph).library.functions.values()
    return len(graph.nodes) + sum(len(function.node_def) for function in functions)


def _joined(earlier: StepReport | None, later: StepReport) -> StepReport:
    if earlier is None:
        return later
    after = earlier.nodes_after + later.nodes_after - later.nodes_before
    seconds = earlier.seconds + later.seconds
    return StepReport(
        later.name, earlier.changes + later.changes, earlier.nodes_before, after, seconds
    )


def _require_graph(graph: object, role: str) -> None:
    if not isinstance(graph, GraphIr):
        raise ArgumentTypeError(f"{role}: expected a GraphIr, got {type(graph).__name__}")
