"""A survey as text. It is no Rich table, which would cut long names to fit the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfops.cli.inspect.survey import Survey
from tfops.schema.text import printable

_MOST_ROWS = 6  # of each section, for a training graph


def lines(survey: Survey) -> Iterator[str]:
    return _brief(survey) if survey.is_brief else _whole(survey)


def _brief(survey: Survey) -> Iterator[str]:
    def shortened(rows: Mapping[str, str]) -> list[Sequence[str]]:
        more = [(f"and {len(rows) - _MOST_ROWS:,} more", "")] * (len(rows) > _MOST_ROWS)
        return [*list(rows.items())[:_MOST_ROWS], *more]

    yield from _section("Likely outputs", shortened(survey.outputs))
    yield from _section("Inputs", shortened(survey.inputs))
    yield from _section("Parameters", _parameters(survey))
    yield "This is a training graph, shown without its optimiser, saver and summaries."
    yield "--output NAME shows the nodes and shapes for one output, and --all shows everything."
    yield ""


def _whole(survey: Survey) -> Iterator[str]:
    steps = survey.steps.items()
    yield from _section("Shapes", [(n, s.op_type, ", ".join(s.outputs)) for n, s in steps])
    if survey.signatures:
        yield from _section("Signatures", _signatures(survey))
    yield from _section("Parameters", _parameters(survey))
    yield from _section("Inputs", survey.inputs.items())
    yield from _section("Outputs", survey.outputs.items())
    yield from _section("Conditions", [(str(c), f"for {c.node}") for c in survey.conditions])
    if survey.provisos:
        yield from _section("For these shapes to hold", [[text] for text in survey.provisos])
    if survey.in_host_memory:
        title = "Large nodes whose GPU kernel works in host memory, on the CPU"
        yield from _section(title, [[name] for name in survey.in_host_memory])
    names = survey.not_on_gpu
    unknown = ["not known: this build of TensorFlow has no GPU kernels"]
    yield from _section(
        "Nodes with no GPU kernel", [[n] for n in (unknown if names is None else names)]
    )


def _signatures(survey: Survey) -> Iterator[Sequence[str]]:
    for name, signature in survey.signatures.items():
        keys = f"({', '.join(signature.inputs)}) -> ({', '.join(signature.outputs)})"
        yield name, keys, "shown here" if name == survey.shown else ""


def _parameters(survey: Survey) -> Iterator[Sequence[str]]:
    for kind, (tensors, elements, size) in survey.parameters.items():
        noun = kind if tensors > 1 else kind.removesuffix("s")
        yield f"{elements:,} in {tensors:,} {noun}", f"{size:,} bytes"


def _section(title: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    cells = [[printable(cell) for cell in row] for row in rows] or [["none"]]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    yield f"{title}:"
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
