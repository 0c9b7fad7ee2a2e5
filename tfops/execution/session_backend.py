"""Runs a model in a TensorFlow session: on the CPU, on a device, or with XLA."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfops import progress
from tfops.errors import Error, SessionError
from tfops.execution import gradients, porting, seeds, state, stored_model, weights
from tfops.execution.analysis import Analysis
from tfops.execution.backend import Backend, Feeds, Outcome, Results, parts_of
from tfops.execution.runner import Loaded, Runner, loaded
from tfops.execution.usage import Usage
from tfops.graphs import devices, io_ops
from tfops.ir import GraphIr
from tfops.ir.nodes import op_types
from tfops.models import signature_defs, signatures, transforming
from tfops.models.data import ModelData, weight_bytes
from tfops.models.signatures import Signature
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.sessions import placement
from tfops.sessions.checking import BlockedError, CheckingSession
from tfops.sessions.placement import Executed

_LARGE_BYTES = 2**23  # of the weights that a session frees while another runs


class Settings(NamedTuple):
    device: str | None = "cpu"
    jit: bool = False
    allow_io: bool = False
    is_optimised: bool = False  # by TensorFlow's default optimiser, as in a server
    copies_weights: bool = False  # whether its large constants stay constants, which costs memory


class Turns:
    """The sessions that share one hold their weights one at a time."""

    def __init__(self) -> None:
        self._holder: Callable[[], _Open | None] = lambda: None

    def give(self, taker: _Open | None) -> None:
        if (holder := self._holder()) is not taker:
            if holder is not None:
                holder.release()
            self._holder = weakref.ref(taker) if taker else lambda: None


class SessionBackend(Backend):
    def __init__(
        self,
        model: ModelData,
        settings: Settings,
        turns: Turns | None = None,
        original: ModelData | None = None,
    ) -> None:
        """Given the `original` as it was loaded, it runs that one's file, where TensorFlow can."""
        given = model.graph
        model, notes, guessed, is_misrun = porting.runnable(model, settings.device)
        self.notes = notes
        self._usage = Usage(model.graph) if placement.uses_gpu(settings.device) else None
        self.is_elsewhere = bool(self._usage) and not guessed
        self.guessed = {
            name: [
                key
                for key in signature.outputs
                if any(
                    given.producer(given.tensor(x)).name in guessed
                    for x in signature.output_tensors([key])
                )
            ]
            for name, signature in model.signatures.items()
            if guessed
        }
        self.signatures = model.signatures
        self.is_declared = model.is_declared
        self.analysis = Analysis(model.graph)
        self.turns = turns or Turns()
        self._model = model
        self._settings = settings
        self._original = original if original and original.is_as_loaded and not is_misrun else None
        self._has_run = False
        self._differentiated: dict[str, Sequence[str]] = {}
        self._seconds = 0.0
        used = op_types(model.graph)
        self.has_state = any(map(state.changes_state, used))
        self._has_loop = any(describe(op).has(Trait.LOOP, Trait.LOOP_TEST) for op in used)
        # oneDNN gives the convolution of an empty batch the shape of its input.
        self.takes_empty_batches = not any(describe(op).has(Trait.CONVOLUTION) for op in used)
        used |= {node.op for node in model.setup.graph_def.node} if model.setup else set()
        self.samples = any(map(seeds.samples, used))

    @functools.cached_property
    def loaded(self) -> Loaded:
        """Its graph may be changed until the first run."""
        return loaded(self._model)

    @property
    def place(self) -> str:  # type: ignore[override]
        used = " and ".join(self._usage.accelerators if self._usage else ())
        if self._usage and not self._usage.has_run:  # it failed there
            used = devices.short_name(self._settings.device or "gpu")
        return f"on {used or 'the CPU'}" + ", with XLA" * self._settings.jit

    @property
    def fell_back(self) -> Sequence[str]:  # type: ignore[override]
        return list(self._usage.on_cpu) if self._usage else ()

    def off_device(self, signature: str) -> list[str]:
        own, usage = self.signatures[signature], self._usage
        assert self.analysis is not None
        return [
            key
            for key in own.outputs
            if usage
            and not usage.is_accelerated(self.analysis.ancestors(own.output_tensors([key])))
        ]

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        if self._original is None:
            self._has_run = True
            return self._own.run(signature, feeds, runs, self._timeout)
        try:
            outcome = self._as_stored.run(signature, feeds, runs, self._timeout)
        except Error as error:
            if self._has_run or isinstance(error, BlockedError):
                raise
            outcome = self._own.run(signature, feeds, runs, self._timeout)
            cause = str(error).strip().partition("\n")[0][:200]
            # A translation has its own note, which gives the cause.
            self.notes = self.notes or [
                f"The reference is the model as tfops reads it, since {cause}."
            ]
            self._original = None
        self._has_run = True
        return outcome

    def probe(self, signature: str, feeds: Feeds, tensors: Sequence[str]) -> Results:
        probing = signatures.fetching(self.signatures[signature], {name: name for name in tensors})
        return self._own.fresh_results(probing, feeds, self._timeout)

    def repeater(self, signature: str, feeds: Feeds) -> Callable[[], object]:
        if not self._has_run:  # the first run also prepares the graph
            self.run(signature, feeds)
        opened = self._own if self._original is None else self._as_stored
        opened.start()
        return functools.partial(opened.runner.run, opened.signatures[signature], feeds)

    def variant(self, change: Callable[[GraphIr], GraphIr]) -> Backend | None:
        if self.samples or (graph := change(self._model.graph)) is self._model.graph:
            return None
        result = SessionBackend(
            transforming.with_graph(self._model, graph), self._settings, self.turns
        )
        result.has_state = self.has_state  # so that its random nodes do not restart its session
        return result

    def words(self) -> list[bytes]:
        graph, setup = self._model.graph, self._model.setup
        values = [graph.constant(x) for n in graph.nodes for x in n.outputs if x.dtype == tf.string]
        for node in setup.graph_def.node if setup else ():
            if describe(node.op).has(Trait.CONSTANT):
                values.append(np.array(node.attr["value"].tensor.string_val, object))
        values += (
            np.array(data[:100_000].splitlines(), object) for data in self._model.files.values()
        )
        # Of a long vocabulary, words from all over it.
        flat = (value.ravel() for value in values if value is not None)
        return [w for each in flat for w in each[:: 1 + each.size // 100] if len(w) < 100]

    def traced(self, signature: str, feeds: Feeds) -> Iterator[Executed]:
        """Runs with no reset, and returns each execution of a node."""
        with self._own.session.tracing() as metadata:
            self._own.runner.run(self.signatures[signature], feeds)
        return placement.executed(metadata)

    def limit(self, seconds: float) -> None:
        self._seconds = seconds

    def differentiate(self, signature: str, outputs: Sequence[str]) -> None:
        self._differentiated[signature] = outputs
        self._original = None  # TensorFlow has no gradient for a call that was imported

    @property
    def _timeout(self) -> float:
        return self._seconds if self._has_loop else 0.0

    @functools.cached_property
    def _own(self) -> _Open:
        return self._open(self.loaded, self.signatures, self._model.graph)

    @functools.cached_property
    def _as_stored(self) -> _Open:
        assert self._original is not None
        self.turns.give(None)
        model, offered = stored_model.as_stored(self._original)
        if self.samples and not seeds.copy_seeds(self.loaded.graph_def, model.graph_def):
            raise Error("its random nodes are inside calls, where they cannot be given seeds")
        return self._open(model, offered, None)

    def _open(
        self, model: Loaded, offered: Mapping[str, Signature], graph: GraphIr | None
    ) -> _Open:
        progress.report("Opening a session")
        device, jit, allow_io, is_optimised, copies_weights = self._settings
        graph_def = model.graph_def if allow_io else io_ops.made_harmless(model.graph_def)
        names = {node.name for node in self._model.graph.nodes} if self.has_state else set()
        readers = state.add_readers(graph_def, names)
        model = model._replace(graph_def=graph_def)
        model = weights.as_constants(model) if copies_weights else weights.as_variables(model)
        is_large = weight_bytes(self._model) > _LARGE_BYTES and self._model.setup is None
        release = weights.add_release(model.graph_def) if is_large else None
        session = CheckingSession(model.graph_def, device, jit, is_optimised)
        offered = dict(offered)
        for name, keys in self._differentiated.items():
            own = offered[name]
            inputs = {key: x for key, x in own.inputs.items() if key not in own.input_parts}
            outputs = [own.outputs[key] for key in keys if key not in own.output_parts]
            both = signature_defs.of_names({}, gradients.add(session.graph, inputs, outputs))
            both.MergeFrom(own.definition)
            offered[name] = Signature.of(both)
        runner = Runner(model, session, graph)
        state_readers = readers if self.has_state else None
        return _Open(runner, session, offered, state_readers, self.turns, release, self._usage)


@dataclass(eq=False)
class _Open:
    """A model in its session."""

    runner: Runner
    session: CheckingSession
    signatures: Mapping[str, Signature]
    readers: Mapping[str, list[str]] | None  # of its state; None if runs do not change it
    turns: Turns
    releaser: str | None  # the node that frees its weights, if they are worth freeing
    usage: Usage | None  # None if it has only the CPU
    is_started: bool = False
    is_used: bool = False  # whether a run has changed its state

    def run(self, name: str, feeds: Feeds, runs: int, timeout: float) -> Outcome:
        self.start()
        at_start = self._state() if runs > 1 else {}
        results = self.fresh_results(self.signatures[name], feeds, timeout)
        if runs == 1:
            return Outcome(results)
        for _ in range(runs - 2):
            self.runner.run(self.signatures[name], feeds)
        again = self._results(self.signatures[name], feeds)
        return Outcome(results, again, (at_start, self._state()))

    def fresh_results(self, signature: Signature, feeds: Feeds, timeout: float) -> Results:
        self.start()
        self.is_used = self.readers is not None
        self.session.limit(timeout)
        return self._results(signature, feeds)

    def release(self) -> None:
        if self.releaser and self.is_started:
            with contextlib.suppress(SessionError):  # it was closed, since a node blocked
                self.session.run(self.session.graph.get_operation_by_name(self.releaser))
            self.is_started = False

    def start(self) -> None:
        self.turns.give(self)
        if self.is_used:
            self.session.restart()
        if self.is_used or not self.is_started:
            self.session.limit(0)
            self.runner.start()
        self.is_started, self.is_used = True, False

    def _state(self) -> state.State:
        return state.read(self.session, self.readers) if self.readers else {}

    def _results(self, signature: Signature, feeds: Feeds) -> Results:
        if self.usage is None:
            found = self.runner.run(signature, feeds)
        else:
            with self.session.tracing() as metadata:
                found = self.runner.run(signature, feeds)
            self.usage.note(placement.executed(metadata))
        return {key: parts_of(value) for key, value in found.items()}
