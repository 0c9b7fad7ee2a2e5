"""Keeps the sessions in which `Model.run` serves a model, with the state that its runs leave."""

from __future__ import annotations

import threading
import warnings

from tfops.execution import porting, weights
from tfops.execution.runner import Runner, loaded
from tfops.models.data import ModelData
from tfops.sessions.placement import ModelSession


class Runners:
    def __init__(self) -> None:
        self._runners: dict[tuple[str | None, bool], Runner] = {}
        self._lock = threading.Lock()

    def get(self, model: ModelData, device: str | None, jit: bool) -> Runner:
        with self._lock:
            if (device, jit) not in self._runners:
                model, notes, *_ = porting.runnable(model, device)
                for note in notes:
                    warnings.warn(note, stacklevel=3)
                prepared = weights.as_constants(loaded(model))
                runner = Runner(
                    prepared, ModelSession(prepared.graph_def, device, jit), model.graph
                )
                runner.start()
                self._runners[device, jit] = runner
        return self._runners[device, jit]
