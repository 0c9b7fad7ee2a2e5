"""`tfops source`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tfops.cli import model_options, paths
from tfops.schema.text import printable


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Write a model as a typed Python package, whose build() gives its outputs.",
    )
    parser.add_argument("model", type=paths.path, metavar="MODEL", help=model_options.KINDS)
    parser.add_argument("--out", type=paths.path, required=True, metavar="DIR", help="new or empty")
    model_options.add(parser)
    args = parser.parse_args(argv)
    return model_options.run(prog, args, lambda: _write(args))


def _write(args: argparse.Namespace) -> int:
    from tfops.ir import passes
    from tfops.models import narrowing, transforming
    from tfops.models.model import contents_of
    from tfops.models.source import package

    paths.require_model_place(args.out, [args.model])
    contents = contents_of(model_options.load(args.model, args, args.signature).model)
    contents = narrowing.with_shapes(contents, dict(args.input))
    if args.set:  # so that what the constants turn off is not written
        contents = transforming.with_graph(contents, passes.simplify(contents.graph))
    for note in package.write(contents, None, args.out):
        print(printable(note))
    print(printable(f"Wrote {args.out / '__init__.py'}"))
    return 0
