"""The command line of `tfops generate` and `python -m codegen`."""

import argparse
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from . import output
from .errors import GeneratorError

_CHECKOUT_PACKAGE = Path(__file__).resolve().parent.parent / "tfops"


def main(argv: Sequence[str], prog: str) -> int:
    """Runs the generator and returns the exit status."""
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Generate typed bindings for the installed TensorFlow's ops, and our own.",
    )
    in_checkout = _CHECKOUT_PACKAGE.is_dir()
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        required=not in_checkout,
        default=_CHECKOUT_PACKAGE / "ops",
        help="the package to write" + (" (default: tfops/ops)" if in_checkout else ""),
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing; exit 1 if DIR is out of date"
    )
    args = parser.parse_args(argv)
    try:
        return _generate(args.out, args.check)
    except (GeneratorError, OSError) as error:
        print(f"{prog}: error: {error}", file=sys.stderr)
        return 2


def _generate(out: Path, check: bool) -> int:
    # Imported late, so that --help does not wait for TensorFlow and its log level is ours to set.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from . import own_ops, registry, render

    definitions, left_out = registry.read()
    definitions = [*definitions, *own_ops.read()]
    files = render.package(definitions)
    if check:
        drift = output.drift(out, files)
        for name, state in drift.items():
            print(f"{state}: {out / name}")
        print(f"{out} is {'out of' if drift else 'up to'} date ({len(definitions)} ops).")
        return 1 if drift else 0

    output.write(out, files)
    for reason, names in left_out.items():
        print(f"Left out {len(names)}, {reason}:")
        print(textwrap.indent(textwrap.fill(" ".join(names), 98), "  "))
    families = {definition.family for definition in definitions}
    print(f"Wrote {len(definitions)} ops in {len(families)} families to {out}.")
    return 0
