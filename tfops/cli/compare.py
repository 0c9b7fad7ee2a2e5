"""Search for inputs on which two models differ, or one model run in two ways.

The first runs on the CPU, as TensorFlow itself loads it.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import tfops
from tfops.cli import options, printing

_STDOUT = Path("-")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=options.path, metavar="FIRST", help=options.KINDS)
    parser.add_argument(
        "second",
        type=options.path,
        metavar="SECOND",
        nargs="?",
        help="or a .tflite (default: FIRST)",
    )
    parser.add_argument("--device", help="for the second, such as gpu (default: cpu)")
    parser.add_argument("--jit", action="store_true", help="compile the second with XLA")
    parser.add_argument("--tflite", action="store_true", help="run it in TensorFlow Lite")
    parser.add_argument(
        "--expect",
        type=options.path,
        metavar="FILE.npz",
        help="recorded results, in place of SECOND",
    )
    parser.add_argument("--gradients", action="store_true", help="of the float inputs too")
    parser.add_argument(
        "--json",
        type=options.path,
        metavar="FILE",
        nargs="?",
        const=_STDOUT,
        help="write the report",
    )
    options.add_model(parser)
    options.add_search(parser)


def run(args: argparse.Namespace) -> int:
    inputs = args.first, args.second, *options.feed_files(args), args.expect
    report = options.report_file("--json", None if args.json == _STDOUT else args.json, *inputs)
    feeds = options.report_file("--save-feeds", args.save_feeds, *inputs)
    tfops.load_ops(args.own_ops, args.imports)
    with tfops.show_progress():
        found = tfops.compare(
            args.first, args.second, device=args.device, jit=args.jit, tflite=args.tflite,
            expect=args.expect, gradients=args.gradients, signature=args.signature,
            outputs=args.output, tags=args.tags, **options.search(args),
        )  # fmt: skip
    repeat = printing.repeat_command(found, args, feeds)
    as_json = found.to_json(repeat=repeat)
    printing.show(as_json if args.json == _STDOUT else found)
    if repeat and args.json != _STDOUT:
        printing.say(f"To repeat it: {repeat}")
    if report:
        report.write(printing.with_flags(as_json) + "\n")
    return 0 if found.passes(args.strict) else 1
