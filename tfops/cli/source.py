"""Write a model as a typed Python package, whose build() gives its outputs."""

from __future__ import annotations

import argparse

from tfops.cli import options, printing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=options.path, metavar="MODEL", help=options.KINDS)
    parser.add_argument(
        "--out", type=options.path, required=True, metavar="DIR", help="new or empty"
    )
    options.add_model(parser)


def run(args: argparse.Namespace) -> int:
    options.load(args).to_source(args.out, shapes=options.shapes(args), constants=dict(args.set))
    printing.say(f"Wrote {args.out / '__init__.py'}")
    return 0
