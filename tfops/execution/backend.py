"""The interface behind which a model runs: a session, TensorFlow Lite, Python, or a recording."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfops.execution.analysis import Analysis
from tfops.execution.state import State
from tfops.ir import GraphIr
from tfops.models.signatures import Signature
from tfops.types import Array

Feeds: TypeAlias = Mapping[str, Any]


Results: TypeAlias = dict[str, list[Array]]  # a sparse or ragged value has several arrays


class Outcome(NamedTuple):
    results: Results
    # Of a model that runs change: its results in the last run, and its state before and after all.
    again: Results | None = None
    state: tuple[State, State] | None = None


class Backend:
    """Each run starts from the stored state."""

    signatures: Mapping[str, Signature]
    is_declared = True  # False if its signature was worked out from a bare graph
    analysis: Analysis | None = None  # of its graph, if it has one
    has_exact_dtypes = True
    place = "on the CPU"  # where its runs so far took place
    fell_back: Sequence[str] = ()  # the nodes that ran on the CPU, although it is on a GPU
    is_elsewhere = False  # whether its results come from a GPU's own kernels, or were recorded
    takes_defaults = True  # whether an optional input may be left out
    varies_defaults = True  # whether one may be given in some runs and left out in others
    takes_empty_batches = True  # TensorFlow Lite's kernels may end the process on one
    is_calibrated = False  # whether it is right only for inputs like those of its calibration
    tolerance = 0.0  # the least that it needs, whatever the dtypes of the graphs
    notes: Sequence[str] = ()
    # For each signature, the outputs that it computes by a translation of cuDNN's ops.
    guessed: Mapping[str, Sequence[str]] = MappingProxyType({})

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        raise NotImplementedError

    def probe(self, signature: str, feeds: Feeds, tensors: Sequence[str]) -> Results:
        """Returns these tensors of its graph, by name."""
        raise NotImplementedError

    def repeater(self, signature: str, feeds: Feeds) -> Callable[[], object]:
        """Returns a function that runs with no reset, to be timed. It has been prepared."""
        raise NotImplementedError

    def off_device(self, signature: str) -> list[str]:
        """Returns the outputs for which no node has run on the GPU that it was asked to use."""
        return []

    def variant(self, change: Callable[[GraphIr], GraphIr]) -> Backend | None:
        """Returns one with a changed graph; or None if nothing changes, or if it samples."""
        return None

    def words(self) -> list[bytes]:
        """Returns some of the strings that the model holds, such as the keys of its tables."""
        return []

    def limit(self, seconds: float) -> None:
        """Ends a later run that loops for longer than this."""

    def differentiate(self, signature: str, outputs: Sequence[str]) -> None:
        """Has later runs give the gradients of these outputs too. Call it before any run."""
        raise NotImplementedError


def parts_of(value: Any) -> list[Array]:
    """Returns copies, since TensorFlow may hand out a variable's own memory."""
    if hasattr(value, "nested_row_splits"):
        value = (value.flat_values, *value.nested_row_splits)
    parts = value if isinstance(value, tuple) else [value]
    return [np.array(part, object if isinstance(part, bytes) else None) for part in parts]
