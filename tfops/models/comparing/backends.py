"""The two sides of a comparison, and the side that runs a model in a TensorFlow session."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfops.errors import Error
from tfops.graphs import outside
from tfops.models import porting, signatures
from tfops.models.comparing import gradients, sampling, state
from tfops.models.comparing.analysis import Analysis
from tfops.models.comparing.stored import as_stored
from tfops.models.contents import Contents
from tfops.models.reading.files import Stored
from tfops.models.running import Loaded, Runner, loaded
from tfops.runtime.registry import describe
from tfops.schema.protos import SignatureDef
from tfops.schema.traits import Trait
from tfops.sessions.checking import BlockedError, CheckingSession
from tfops.types import Array

Feeds: TypeAlias = Mapping[str, Any]
Results: TypeAlias = dict[str, list[Array]]  # a sparse or ragged value has several arrays


class Outcome(NamedTuple):
    results: Results
    # Of a model that runs change: its results in a second run, and its state before and after both.
    again: Results | None = None
    state: tuple[state.State, state.State] | None = None


class Backend:
    """One side of a comparison. Each run starts from the stored state."""

    signatures: Mapping[str, SignatureDef]
    is_declared = True  # False if its signature was worked out from a bare graph
    analysis: Analysis | None = None  # of its graph, if it has one
    has_exact_dtypes = True
    is_elsewhere = False  # whether its results come from a GPU, or were recorded
    takes_defaults = True  # whether an optional input may be left out
    varies_defaults = True  # whether one may be given in some runs and left out in others
    tolerance = 0.0  # the least that it needs, whatever the dtypes of the graphs
    notes: Sequence[str] = ()
    # For each signature, the outputs that it computes by a translation of cuDNN's ops.
    guessed: Mapping[str, Sequence[str]] = MappingProxyType({})

    def run(self, signature: str, feeds: Feeds, twice: bool = False) -> Outcome:
        raise NotImplementedError

    def probe(self, signature: str, feeds: Feeds, tensors: Sequence[str]) -> Results:
        """Returns these tensors of its graph, by name."""
        raise NotImplementedError

    def repeater(self, signature: str, feeds: Feeds) -> Callable[[], object]:
        """Runs once, and returns a function that runs again with no reset, to be timed."""
        raise NotImplementedError

    def limit(self, seconds: float) -> None:
        """Ends a later run that loops for longer than this."""

    def differentiate(self, signature: str, outputs: Sequence[str]) -> None:
        """Has later runs give the gradients of these outputs too. Call it before any run."""
        raise NotImplementedError


class Settings(NamedTuple):
    device: str | None = "cpu"
    jit: bool = False
    allow_io: bool = False
    is_optimised: bool = False  # by TensorFlow's default optimiser, as in a server


class SessionBackend(Backend):
    def __init__(
        self, contents: Contents, settings: Settings, stored: Stored | None = None
    ) -> None:
        """Given the file that the model was read from, it runs that, wherever TensorFlow can."""
        given = contents.graph
        contents, notes, guessed = porting.runnable(contents, settings.device)
        self.notes = notes
        self.is_elsewhere = "gpu" in (settings.device or "").lower()
        self.guessed = {
            name: [
                key
                for key, info in signature.outputs.items()
                if any(
                    given.producer(given.tensor(x)).name in guessed
                    for x in signatures.names_in(info)
                )
            ]
            for name, signature in contents.signatures.items()
            if guessed
        }
        self.signatures = contents.signatures
        self.is_declared = contents.is_declared
        self.analysis = Analysis(contents.graph)
        self._contents = contents
        self._settings = settings
        self._stored = stored
        self._stored_has_run = False
        self._differentiated: dict[str, Sequence[str]] = {}
        self._seconds = 0.0
        used = {node.op_type for _, node in self.analysis.with_bodies(contents.graph.nodes)}
        self.has_state = any(map(state.changes_state, used))
        self._has_loop = any(describe(op).has(Trait.LOOP, Trait.LOOP_TEST) for op in used)
        used |= {node.op for node in contents.setup.graph_def.node} if contents.setup else set()
        self.samples = any(map(sampling.samples, used))

    @functools.cached_property
    def loaded(self) -> Loaded:
        """Its graph may be changed until the first run."""
        return loaded(self._contents)

    def run(self, signature: str, feeds: Feeds, twice: bool = False) -> Outcome:
        if self._stored is None:
            return self._own.run(signature, feeds, twice, self._timeout)
        try:
            outcome = self._as_stored.run(signature, feeds, twice, self._timeout)
        except Error as error:
            if self._stored_has_run or isinstance(error, BlockedError):
                raise
            outcome = self._own.run(signature, feeds, twice, self._timeout)
            cause = str(error).strip().partition("\n")[0][:200]
            # A translation has its own note, which gives the cause.
            self.notes = self.notes or [
                f"The reference is the model as tfops reads it, since {cause}."
            ]
            self._stored = None
        self._stored_has_run = True
        return outcome

    def probe(self, signature: str, feeds: Feeds, tensors: Sequence[str]) -> Results:
        probing = signatures.fetching(self.signatures[signature], {name: name for name in tensors})
        return self._own.fresh_results(probing, feeds, self._timeout)

    def repeater(self, signature: str, feeds: Feeds) -> Callable[[], object]:
        self._own.run(signature, feeds, False, self._timeout)
        return functools.partial(self._own.runner.run, self.signatures[signature], feeds)

    def traced(self, signature: str, feeds: Feeds) -> tf.compat.v1.RunMetadata:
        """Runs with no reset, and returns TensorFlow's statistics of each node."""
        with self._own.session.tracing() as metadata:
            self._own.runner.run(self.signatures[signature], feeds)
        return metadata

    def words(self) -> list[bytes]:
        """Returns some of the strings that the model holds, such as the keys of its tables."""
        graph, setup = self._contents.graph, self._contents.setup
        values = [graph.constant(x) for n in graph.nodes for x in n.outputs if x.dtype == tf.string]
        for node in setup.graph_def.node if setup else ():
            if describe(node.op).has(Trait.CONSTANT):
                values.append(np.array(node.attr["value"].tensor.string_val, object))
        values += (
            np.array(data[:100_000].splitlines(), object) for data in self._contents.files.values()
        )
        # Of a long vocabulary, words from all over it.
        flat = (value.ravel() for value in values if value is not None)
        return [w for each in flat for w in each[:: 1 + each.size // 100] if len(w) < 100]

    def limit(self, seconds: float) -> None:
        self._seconds = seconds

    def differentiate(self, signature: str, outputs: Sequence[str]) -> None:
        self._differentiated[signature] = outputs
        self._stored = None  # TensorFlow has no gradient for a call that was imported

    @property
    def _timeout(self) -> float:
        return self._seconds if self._has_loop else 0.0

    @functools.cached_property
    def _own(self) -> _Open:
        return self._open(self.loaded, self.signatures)

    @functools.cached_property
    def _as_stored(self) -> _Open:
        assert self._stored is not None
        model, offered = as_stored(self._stored, self._contents)
        if self.samples and not sampling.copy_seeds(self.loaded.graph_def, model.graph_def):
            raise Error("its random nodes are inside calls, where they cannot be given seeds")
        return self._open(model, offered)

    def _open(self, model: Loaded, offered: Mapping[str, SignatureDef]) -> _Open:
        device, jit, allow_io, is_optimised = self._settings
        graph_def = model.graph_def if allow_io else outside.made_harmless(model.graph_def)
        names = {node.name for node in self._contents.graph.nodes} if self.has_state else set()
        readers = state.add_readers(graph_def, names)
        if device == "cpu" and not tf.config.list_physical_devices("GPU"):
            device = None  # which is the same here, and needs no second copy of the graph
        session = CheckingSession(graph_def, device, jit, is_optimised)
        offered = dict(offered)
        for name, keys in self._differentiated.items():
            own = offered[name]
            inputs = {key: info.name for key, info in own.inputs.items() if info.name}
            outputs = [own.outputs[key].name for key in keys if own.outputs[key].name]
            offered[name] = signatures.of_names({}, gradients.add(session.graph, inputs, outputs))
            offered[name].MergeFrom(own)
        return _Open(Runner(model, session), session, offered, readers if self.has_state else None)


class _Open:
    """A model in its session. `readers` is None if runs do not change it."""

    def __init__(
        self,
        runner: Runner,
        session: CheckingSession,
        offered: Mapping[str, SignatureDef],
        readers: Mapping[str, list[str]] | None,
    ) -> None:
        self.runner = runner
        self.session = session
        self._signatures = offered
        self._readers = readers
        self._at_start = state.read(session, readers) if readers else {}
        self._is_fresh = True

    def run(self, name: str, feeds: Feeds, twice: bool, timeout: float) -> Outcome:
        results = self.fresh_results(self._signatures[name], feeds, timeout)
        if not twice:
            return Outcome(results)
        again = self._results(self._signatures[name], feeds)
        at_end = state.read(self.session, self._readers) if self._readers else {}
        return Outcome(results, again, (self._at_start, at_end))

    def fresh_results(self, signature: SignatureDef, feeds: Feeds, timeout: float) -> Results:
        if not self._is_fresh:
            self.session.restart()
            self.session.limit(0)
            self.runner.start()
        self._is_fresh = self._readers is None
        self.session.limit(timeout)
        return self._results(signature, feeds)

    def _results(self, signature: SignatureDef, feeds: Feeds) -> Results:
        return {key: parts_of(value) for key, value in self.runner.run(signature, feeds).items()}


def parts_of(value: Any) -> list[Array]:
    """Returns copies, since TensorFlow may hand out a variable's own memory."""
    if hasattr(value, "nested_row_splits"):
        value = (value.flat_values, *value.nested_row_splits)
    parts = value if isinstance(value, tuple) else [value]
    return [np.array(part, object if isinstance(part, bytes) else None) for part in parts]
