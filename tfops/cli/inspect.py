"""Show a model's inputs, outputs, parameters, multiply-adds, symbolic shapes and conditions."""

from __future__ import annotations

import argparse

import tfops
from tfops.cli import options, printing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=options.path, metavar="MODEL", help=options.KINDS)
    options.add_model(parser)
    parser.add_argument("--dot", type=options.path, metavar="FILE", help="write a Graphviz picture")
    parser.add_argument(
        "--all", action="store_true", help="of a training graph, show every node and output"
    )


def run(args: argparse.Namespace) -> int:
    picture = options.report_file("--dot", args.dot, args.model)
    tfops.load_ops(args.own_ops, args.imports)
    try:
        summary = tfops.inspect(
            args.model, dict(args.input), signature=args.signature, outputs=args.output,
            constants=dict(args.set), tags=args.tags, whole=args.all,
        )  # fmt: skip
    except tfops.shapes.InferShapesError as error:
        # A conflict inside the graph is a failed check; one with an --input is bad usage.
        printing.show_error("tfops inspect", error)
        return 1 if str(error).startswith("node ") else 2
    if picture:
        picture.write(summary.to_dot())
    printing.show(summary)
    return 0
