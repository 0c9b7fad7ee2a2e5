"""`tfops compare`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfops.cli import model_options, paths
from tfops.schema.text import printable

if TYPE_CHECKING:
    from tfops.models.comparing.comparison import Progress
    from tfops.models.comparing.report import Comparison

_STDOUT = Path("-")


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Search for inputs on which two models differ, or one model run in two ways. "
        "The first runs on the CPU, as TensorFlow itself loads it.",
    )
    parser.add_argument("first", type=paths.path, metavar="FIRST", help=model_options.KINDS)
    parser.add_argument(
        "second", type=paths.path, metavar="SECOND", nargs="?", help="or a .tflite (default: FIRST)"
    )
    parser.add_argument("--device", help="for the second, such as gpu")
    parser.add_argument("--jit", action="store_true", help="compile the second with XLA")
    parser.add_argument("--tflite", action="store_true", help="run it in TensorFlow Lite")
    parser.add_argument(
        "--expect", type=paths.path, metavar="FILE.npz", help="recorded results, in place of SECOND"
    )
    parser.add_argument("--gradients", action="store_true", help="of the float inputs too")
    parser.add_argument(
        "--json", type=paths.path, metavar="FILE", nargs="?", const=_STDOUT, help="write the report"
    )
    model_options.add(parser)
    model_options.add_search(parser)
    args = parser.parse_args(argv)
    has_second = args.second or args.device or args.jit or args.tflite
    if not (has_second or args.expect):
        parser.error("give a second model, or --device, --jit, --tflite or --expect")
    if has_second and args.expect:
        parser.error("--expect takes the place of a second model")
    return model_options.run(prog, args, lambda: _report(args, prog, argv))


def _report(args: argparse.Namespace, prog: str, argv: Sequence[str]) -> int:
    from tfops.cli import searching
    from tfops.graphs import files
    from tfops.models.comparing import report

    read = [args.first, args.second, args.feeds, args.expect]
    for flag, path in (("--json", args.json), ("--save-feeds", args.save_feeds)):
        if path not in (None, _STDOUT):
            paths.require_report_place(flag, path, read)
    with searching.progress("Loading") as progress:
        found = _compare(args, progress)
    repeat = searching.save_counterexample(found, args, prog, argv)
    as_json = report.as_json(found, repeat=repeat)
    print(as_json if args.json == _STDOUT else found)
    if repeat and args.json != _STDOUT:
        print(printable(f"To repeat it: {repeat}"))
    if args.json not in (None, _STDOUT):
        files.replace(args.json, [as_json.encode(), b"\n"])
    return 0 if searching.passes(found, args) else 1


def _compare(args: argparse.Namespace, progress: Progress) -> Comparison:
    from tfops.cli import searching
    from tfops.models.comparing import api, comparison
    from tfops.models.comparing.backends import SessionBackend, Settings
    from tfops.models.model import contents_of
    from tfops.models.reading import formats
    from tfops.schema import npz

    options, chosen = searching.options(args), args.signature if args.output else None
    first, stored, cuts = model_options.load(args.first, args, args.signature)
    model_options.warn_of_io(first, args.first, args)
    reference = SessionBackend(contents_of(first), Settings(allow_io=args.allow_io), stored)
    if args.expect:
        return comparison.against_record(reference, npz.read(args.expect), options)
    second = args.second or first
    if args.second and not formats.is_tflite(args.second):
        second = model_options.load(
            args.second, args, chosen or (args.signature if cuts else None), cuts
        ).model
        model_options.warn_of_io(second, args.second, args)
    other = api.backend_for(second, Settings(args.device, args.jit, args.allow_io), args.tflite)
    return comparison.compared(reference, other, options, progress)
