"""Puts a model into the form in which TensorFlow can trace and differentiate it."""

from __future__ import annotations

from collections.abc import Sequence

from tfops.errors import GraphError
from tfops.execution import porting
from tfops.graphs import freezing, tensor_names
from tfops.ir import GraphIr
from tfops.ir.convert import round_trip
from tfops.models.data import ModelData, without_idle_setup
from tfops.models.freezing import as_variable
from tfops.models.resources import resources_in, variables_in


def prepared(model: ModelData) -> tuple[ModelData, GraphIr]:
    """Returns the model with only a setup that it needs, and its graph for calls.

    In that graph, the variables that nothing writes are constants.
    """
    model = without_idle_setup(model)
    graph = porting.runnable(model, None).model.graph
    in_setup = resources_in(model.setup.graph_def.node if model.setup else ())
    names = [
        n for n, own in variables_in(graph).items() if n in model.weights and own not in in_setup
    ]
    return model, _frozen(graph, model, names)


def _frozen(graph: GraphIr, model: ModelData, names: Sequence[str]) -> GraphIr:
    """Freezes those of them that can be."""
    held = {name: as_variable(name, model.weights[name]) for name in names}
    outputs = [tensor_names.edge(name) for name, _ in graph.outputs]
    try:
        return (
            round_trip.changed(
                graph, lambda nodes, library: freezing.freeze(nodes, library, held, outputs)
            )
            if held
            else graph
        )
    except GraphError:
        if (half := len(names) // 2) == 0:
            return graph
        return _frozen(_frozen(graph, model, names[:half]), model, names[half:])
