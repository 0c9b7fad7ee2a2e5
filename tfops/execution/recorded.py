"""Results in an .npz file, as `Model.record` gives them and `compare` expects them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tfops.execution.backend import Backend, Feeds, Outcome, Results
from tfops.models import signature_defs
from tfops.models.signatures import Signature
from tfops.schema import npz
from tfops.schema.protos import SignatureDef
from tfops.types import Array

_INPUT = "input/"  # in front of the key of an input that was drawn, and so is recorded too


def as_arrays(results: Results, drawn: Feeds) -> dict[str, Array]:
    """The parts of a sparse or ragged output have the keys `key[0]`, `key[1]` and so on."""
    return {
        f"{key}[{index}]" if len(parts) > 1 else key: part
        for key, parts in results.items()
        for index, part in enumerate(parts)
    } | npz.flattened({_INPUT + key: value for key, value in drawn.items()})


def inputs_in(arrays: Mapping[str, object]) -> dict[str, object]:
    return {k.removeprefix(_INPUT): v for k, v in arrays.items() if k.startswith(_INPUT)}


class Recorded(Backend):
    """It gives the same results whatever it is fed. Another framework's dtypes may be wider."""

    has_exact_dtypes = False
    is_elsewhere = True
    place = "elsewhere, and was recorded"

    def __init__(self, arrays: Mapping[str, object], name: str, like: Signature) -> None:
        self._results: Results = {}
        for key, value in arrays.items():
            if not key.startswith(_INPUT) or key in like.outputs:
                whole = key.rpartition("[")[0]
                parts = self._results.setdefault(whole if whole in like.outputs else key, [])
                parts.append(np.asarray(value))
        signature = signature_defs.of_names({}, {key: key for key in self._results})
        signature.MergeFrom(SignatureDef(inputs=like.definition.inputs))
        self.signatures = {name: Signature.of(signature)}

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        return Outcome(self._results)
