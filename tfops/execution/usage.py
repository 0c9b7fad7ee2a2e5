"""Keeps track of where a model's nodes ran, from TensorFlow's own step statistics."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tfops.graphs.library import called_functions
from tfops.ir import GraphIr, NodeIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.sessions.placement import Executed

_MOST_NAMED = 8


class Usage:
    """Only the nodes that do work count."""

    def __init__(self, graph: GraphIr) -> None:
        self._names = {node.name for node in graph.nodes}
        self._accelerated: dict[str, Executed] = {}
        self.on_cpu: dict[str, None] = {}
        self.has_run = False

    def note(self, nodes: Iterable[Executed]) -> None:
        self.has_run = True
        for node in (each for each in nodes if each.does_work):
            if node.is_accelerated:
                self._accelerated[node.name] = node
            elif node.is_on_cpu:
                self.on_cpu[f"{node.name} ({node.op_type})"] = None

    @property
    def accelerators(self) -> list[str]:
        return sorted({node.device for node in self._accelerated.values()})

    def is_accelerated(self, nodes: Collection[NodeIr]) -> bool:
        """Whether an accelerator ran one of these nodes, or one inside their functions."""
        names = {node.name for node in nodes}
        has_calls = any(called_functions(map(light_node_def, nodes)))
        return any(
            owner in names if (owner := self._owner(name)) else has_calls or node.is_compiled
            for name, node in self._accelerated.items()
        )

    def _owner(self, name: str) -> str:
        """A function's node has its caller's name in front, if TensorFlow has inlined it."""
        while name and name not in self._names:
            name = name.rpartition("/")[0]
        return name


def about_fallbacks(nodes: Collection[str]) -> list[str]:
    """Returns the line that a report has for the nodes that fell back to the CPU, if any did."""
    more = f" and {len(nodes) - _MOST_NAMED} more" * (len(nodes) > _MOST_NAMED)
    shown = ", ".join([*nodes][:_MOST_NAMED])
    return [f"These nodes fell back to the CPU: {shown}{more}."] * bool(nodes)
