"""The command line of `tfops inspect`."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfops.cli import model_options, paths
from tfops.schema.text import printable

if TYPE_CHECKING:
    from tfops.models.reading.files import Stored


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog, description="Show a model's inputs, outputs, symbolic shapes and conditions."
    )
    parser.add_argument("model", type=paths.path, metavar="MODEL", help=model_options.KINDS)
    model_options.add(parser)
    parser.add_argument("--dot", type=paths.path, metavar="FILE", help="write a Graphviz picture")
    parser.add_argument(
        "--all", action="store_true", help="of a training graph, show every node and output"
    )
    args = parser.parse_args(argv)
    return model_options.run(prog, args, lambda: _inspect(args, prog))


def _inspect(args: argparse.Namespace, prog: str) -> int:
    from tfops.cli.inspect import report
    from tfops.cli.inspect.survey import survey
    from tfops.graphs import dot
    from tfops.graphs.files import replace
    from tfops.models.reading import files, loading
    from tfops.shapes import InferShapesError

    if args.dot:
        paths.require_report_place("--dot", args.dot, [args.model])
    stored = _with_constants(args) if args.set else files.read(args.model, args.tags)
    try:
        found = survey(stored, args.signature, args.output, dict(args.input), args.all)
    except InferShapesError as error:
        # A conflict inside the graph is a failed check; one with an --input is bad usage.
        if not str(error).startswith("node "):
            raise
        print(f"{prog}: error: {printable(str(error))}", file=sys.stderr)
        return 1
    if args.dot:
        replace(args.dot, (f"{line}\n".encode() for line in dot.lines(found.steps)))
    if found.unknown_ops:
        warnings.warn(f"{loading.about_unknown_ops(found.unknown_ops)}; see --ops", stacklevel=1)
    print("\n".join(report.lines(found)), end="")
    return 0


def _with_constants(args: argparse.Namespace) -> Stored:
    """The model as `--set` leaves it, without the branches that are then never taken."""
    from tfops.ir import passes
    from tfops.models.model import contents_of
    from tfops.models.reading.files import Stored
    from tfops.models.writing import assembly

    model = model_options.load(args.model, args, args.signature).model
    graph_def, about, _ = assembly.assemble(contents_of(model.transform(passes.simplify)))
    return Stored(args.model, graph_def, about)
