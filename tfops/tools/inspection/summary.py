"""What `inspect` found, as data and as text. That is no Rich table, which would cut long names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfops.graphs import dot
from tfops.models.signatures import Signature
from tfops.schema.text import printable
from tfops.shapes.expr import Size
from tfops.shapes.graph import GraphShapes
from tfops.shapes.tensor import SymTensor

_MOST_ROWS = 6  # of each section, for a training graph


class Amount(NamedTuple):
    tensors: int
    elements: int
    bytes: int


class Details(NamedTuple):
    """What only the text shows."""

    steps: dict[str, dot.Step]  # by name, without the constants
    inputs: dict[str, str]  # each with its dtype and shape
    outputs: dict[str, str]
    provisos: list[str]
    not_on_gpu: list[str] | None  # None if this TensorFlow cannot tell
    in_host_memory: list[str]
    signatures: dict[str, Signature]  # all that the file has
    shown: str | None  # the one that the rest is about
    parameters: dict[str, Amount]
    is_brief: bool  # whether it is of a training graph's forward pass, and must fit a screen


@dataclass(frozen=True)
class Summary:
    """The result of `inspect`. It prints as `tfops inspect` does.

    Attributes:
        inputs: The symbolic shape of each input, by key.
        outputs: The same for the outputs.
        parameters: The number of elements in its variables, and in the constants that are weights.
        multiply_adds: Those of its matrix products and convolutions in one run: an int, or a
            SymExpr where sizes are open. A loop counts for each iteration, and a branch for its
            larger side. It is None if the rank of an operand is not known.
        shapes: Those of all its tensors, with the conditions on their symbols.
    """

    inputs: Mapping[str, SymTensor]
    outputs: Mapping[str, SymTensor]
    parameters: int
    multiply_adds: Size | None
    shapes: GraphShapes = field(repr=False)
    _details: Details = field(repr=False)

    def to_dot(self) -> str:
        """Returns a Graphviz picture of the nodes but the constants, with shapes on the edges."""
        return "".join(f"{line}\n" for line in dot.lines(self._details.steps))

    def __str__(self) -> str:
        lines = _brief(self._details) if self._details.is_brief else _whole(self, self._details)
        return "\n".join(lines).rstrip("\n")


def _brief(details: Details) -> Iterator[str]:
    def shortened(rows: Mapping[str, str]) -> list[Sequence[str]]:
        more = [(f"and {len(rows) - _MOST_ROWS:,} more", "")] * (len(rows) > _MOST_ROWS)
        return [*list(rows.items())[:_MOST_ROWS], *more]

    yield from _section("Likely outputs", shortened(details.outputs))
    yield from _section("Inputs", shortened(details.inputs))
    yield from _section("Parameters", _parameters(details))
    yield "This is a training graph, shown without its optimiser, saver and summaries."
    yield "`outputs` shows the nodes and shapes for one output, and `whole` shows everything."
    yield ""


def _whole(summary: Summary, details: Details) -> Iterator[str]:
    steps = details.steps.items()
    yield from _section("Shapes", [(n, s.op_type, ", ".join(s.outputs)) for n, s in steps])
    if details.signatures:
        yield from _section("Signatures", _signatures(details))
    yield from _section("Parameters", _parameters(details))
    count = summary.multiply_adds
    text = "not known" if count is None else f"{count:,}" if isinstance(count, int) else str(count)
    yield from _section("Multiply-adds", [[text]])
    yield from _section("Inputs", details.inputs.items())
    yield from _section("Outputs", details.outputs.items())
    yield from _section(
        "Conditions", [(str(c), f"for {c.node}") for c in summary.shapes.conditions]
    )
    if details.provisos:
        yield from _section("For these shapes to hold", [[text] for text in details.provisos])
    if details.in_host_memory:
        title = "Large nodes whose GPU kernel works in host memory, on the CPU"
        yield from _section(title, [[name] for name in details.in_host_memory])
    names = details.not_on_gpu
    unknown = ["not known: this build of TensorFlow has no GPU kernels"]
    yield from _section(
        "Nodes with no GPU kernel", [[n] for n in (unknown if names is None else names)]
    )


def _signatures(details: Details) -> Iterator[Sequence[str]]:
    for name, signature in details.signatures.items():
        keys = f"({', '.join(signature.inputs)}) -> ({', '.join(signature.outputs)})"
        yield name, keys, "shown here" if name == details.shown else ""


def _parameters(details: Details) -> Iterator[Sequence[str]]:
    for kind, (tensors, elements, size) in details.parameters.items():
        noun = kind if tensors > 1 else kind.removesuffix("s")
        yield f"{elements:,} in {tensors:,} {noun}", f"{size:,} bytes"


def _section(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows] or [["none"]]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    yield f"{title}:"
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
