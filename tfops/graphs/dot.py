"""A graph as a Graphviz picture, with shapes on the edges."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tfops.graphs.tensor_names import Edge
from tfops.schema.text import printable


@dataclass(frozen=True)
class Step:
    """A node, or all the nodes of a lowered op."""

    op_type: str
    inputs: list[Edge]
    controls: list[str]
    outputs: list[str]  # each as its dtype and shape


def lines(steps: Mapping[str, Step]) -> Iterator[str]:
    """An edge from a node that is not among the steps is left out."""
    ids = {name: f"n{index}" for index, name in enumerate(steps)}
    read = {edge for step in steps.values() for edge in step.inputs}
    yield "digraph model {"
    yield "  node [shape=box, style=rounded];"
    for name, step in steps.items():
        yield f"  {ids[name]} [label={_label(name, step.op_type)}];"
        for source, index in step.inputs:
            if source in ids:
                shown = steps[source].outputs[index : index + 1]
                yield f"  {ids[source]} -> {ids[name]} [label={_label(*shown)}];"
        for source in step.controls:
            if source in ids:
                yield f"  {ids[source]} -> {ids[name]} [style=dashed];"
        if not any((name, index) in read for index in range(len(step.outputs))):
            for index, output in enumerate(step.outputs):
                yield f"  {ids[name]}_{index} [shape=point];"
                yield f"  {ids[name]} -> {ids[name]}_{index} [label={_label(output)}];"
    yield "}"


def _label(*rows: str) -> str:
    """Graphviz reads backslash escapes and HTML entities in a label."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(row).translate(escapes) for row in rows) + '"'
