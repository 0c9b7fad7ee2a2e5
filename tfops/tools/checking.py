"""The checks that `optimize` makes of its result, and the timing of both models."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import timeit
import warnings
from collections.abc import Callable, Sequence

from tfops import progress
from tfops.comparison.all_signatures import compared
from tfops.comparison.report import Comparison
from tfops.errors import Error
from tfops.execution.backend import Backend, Feeds
from tfops.execution.inputs import batches, files
from tfops.execution.options import Options
from tfops.execution.session_backend import SessionBackend, Settings
from tfops.ir import GraphIr
from tfops.ir.rewriting.pipelines import Observer
from tfops.models import transforming
from tfops.models.data import ModelData
from tfops.tflite import flatbuffers
from tfops.tflite.backends import LiteFile, runs_select_ops
from tfops.tools import overflow

_ROUNDS, _RUNS_PER_TURN = 10, 10
_MOST_SECONDS, _MOST_SECONDS_PER_TURN = 1.0, 0.25


class Check:
    def __init__(
        self,
        original: ModelData,
        loaded: ModelData | None,
        options: Options,
        allow_io: bool,
        device: str,
    ) -> None:
        """The file of `loaded` is the reference, if that computes the same as `original`.

        The reference runs on the CPU, and the result on `device`.
        """
        self._original, self._loaded, self._options = original, loaded, options
        self._plain = Settings(allow_io=allow_io)
        self._placed = self._plain._replace(device=device)
        self._served = self._placed._replace(is_optimised=True)
        self._reference = SessionBackend(original, self._plain, original=loaded)
        self._result: Backend | None = None  # as it will run
        self._options = options._replace(feeds=files.read_all(self._reference, options))
        self.samples = batches.split(self._reference, self._options)

    def of_model(self, result: ModelData, overflows: list[str] | None) -> Comparison:
        """It adds to `overflows` a note on the nodes that do not fit their 16 bits."""
        backend = self._backend(result, self._placed)
        found = compared(self._reference, backend, self._options, other_sizes=True)
        if overflows is not None and (found.feeds or self._options.feeds):
            options = self._options._replace(signature=found.signature)
            overflows += overflow.notes(
                backend, options, [found.feeds] if found.feeds else self.samples
            )
        del backend  # and its session
        return self._as_served(result, found) if found.ok else found

    def of_file(self, content: bytes, result: ModelData, notes: list[str]) -> Comparison:
        """It checks `result` instead if the file cannot run here, and adds a note on that."""
        if not flatbuffers.select_ops(content) or runs_select_ops():
            self._result = LiteFile(content)
            return compared(self._reference, self._result, self._options, other_sizes=True)
        notes.append("No interpreter here has those, so the graph was checked, not the file.")
        found = compared(self._reference, self._backend(result, self._plain), self._options)
        reason = "no interpreter here can run the file"
        return dataclasses.replace(found, unproved=dict.fromkeys(found.outputs, reason))

    def first_wrong(
        self, start: ModelData, run: Callable[[Observer], object], found: Comparison
    ) -> str | None:
        """Runs the passes again, and tries each one's graph on the inputs that differed.

        Both run on the CPU, so that no pass is blamed for a GPU's kernel.
        """
        options = self._options._replace(
            feeds=found.feeds or self._options.feeds, signature=found.signature
        )
        wrong: list[str] = []

        def check(name: str, graph: GraphIr) -> None:
            if not wrong:  # new sessions each time, since a comparison gives both their seeds
                models = self._original, transforming.with_graph(start, graph)
                first, second = (self._backend(each, self._plain) for each in models)
                wrong.extend([] if compared(first, second, options).ok else [name])

        check("freeze", start.graph)
        if not wrong:
            with warnings.catch_warnings(action="ignore"):  # the first run has given them
                run(check)
        return wrong[0] if wrong else None

    def seconds(self, found: Comparison) -> list[float]:
        """Returns the best time of each, as a server runs them; or none, if one fails."""
        progress.report("Timing both models")
        if found.sample is None or (result := self._result) is None:
            return []
        original = self._backend(self._original, self._served, self._loaded)
        with contextlib.suppress(Error):
            return best_times([original, result], *found.sample)
        return []

    def runner(self, model: ModelData, found: Comparison) -> Callable[[], object]:
        """Returns a function that runs the model on the first trial's inputs, as a server would."""
        assert found.sample is not None
        name, feeds = found.sample
        own = {key: x for key, x in feeds.items() if key in model.signatures[name].inputs}
        return SessionBackend(model, self._served._replace(copies_weights=True)).repeater(name, own)

    def use(self, result: ModelData) -> None:
        """Has `seconds` time this result."""
        self._result = self._backend(result, self._served)

    def _as_served(self, result: ModelData, found: Comparison) -> Comparison:
        """Runs the result once under TensorFlow's default optimiser, as a server will.

        What that optimiser does to the original too is no fault of the result.
        """
        once = self._options._replace(feeds=self.samples[0], trials=1)
        self._result = self._backend(result, self._served)
        if (wrong := compared(self._reference, self._result, once)).ok:
            return found
        if compared(self._reference, self._backend(self._original, self._served), once).ok:
            note = (
                "The result differs only under TensorFlow's default optimiser, which a server uses."
            )
            return dataclasses.replace(wrong, notes=(*wrong.notes, note))
        note = "TensorFlow's default optimiser changes the results of both models."
        return dataclasses.replace(found, notes=(*found.notes, note))

    def _backend(
        self, model: ModelData, settings: Settings, loaded: ModelData | None = None
    ) -> SessionBackend:
        return SessionBackend(model, settings, self._reference.turns, loaded)


def best_times(models: Sequence[Backend], name: str, feeds: Feeds) -> list[float]:
    """The models take turns, so that a busy moment of the machine does not count against one."""
    start, rounds = time.perf_counter(), list[list[float]]()
    while not rounds or (len(rounds) < _ROUNDS and time.perf_counter() - start < _MOST_SECONDS):
        rounds.append([_best_time(model, name, feeds) for model in models])
    return [min(times) for times in zip(*rounds, strict=True)]


def _best_time(model: Backend, name: str, feeds: Feeds) -> float:
    own = model.signatures[name]
    feeds = {key: value for key, value in feeds.items() if key in own.inputs}
    run, times = model.repeater(name, feeds), list[float]()
    while not times or (len(times) < _RUNS_PER_TURN and sum(times) < _MOST_SECONDS_PER_TURN):
        times.append(timeit.timeit(run, number=1))
    return min(times)
