"""Freeze and simplify a model, and write it if it agrees with the original."""

from __future__ import annotations

import argparse
import sys

import tfops
from tfops.cli import options, printing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=options.path, metavar="MODEL", help=options.KINDS)
    parser.add_argument(
        "--out",
        type=options.path,
        required=True,
        metavar="PATH",
        help="a folder, or a .pb, .pbtxt or .json; with --tflite, also a .tflite",
    )
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], help="to compute in")
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="GLOB",
        help="with --dtype, nodes or op types that stay float32",
    )
    parser.add_argument(
        "--tflite", action="store_true", help="use only what TensorFlow Lite has built in"
    )
    parser.add_argument(
        "--quantize",
        choices=["int8", "dynamic", "float16"],
        help="a .tflite; int8 is calibrated on --feeds",
    )
    parser.add_argument(
        "--select-ops",
        action="store_true",
        help="with --tflite, allow TensorFlow's kernels for the ops that are left",
    )
    parser.add_argument(
        "--device", choices=["cpu", "gpu"], default="cpu", help="gpu keeps devices and layouts"
    )
    parser.add_argument(
        "--tune",
        action="store_true",
        help="also time forms that only TensorFlow runs, on your shapes, and keep the fastest",
    )
    parser.add_argument(
        "--rename",
        action="append",
        default=[],
        type=options.renaming,
        metavar="OLD=NEW",
        help="the key of an input or an output; other options use the old one",
    )
    options.add_model(parser)
    options.add_search(parser)


def run(args: argparse.Namespace) -> int:
    feeds = options.report_file(
        "--save-feeds", args.save_feeds, args.model, *options.feed_files(args)
    )
    with tfops.show_progress():
        result = tfops.optimize(
            options.load(args), args.out, dtype=args.dtype, keep=args.keep, device=args.device,
            tflite=args.tflite, quantize=args.quantize, select_ops=args.select_ops,
            strict=args.strict, rename=dict(args.rename), tune=args.tune, **options.search(args),
        )  # fmt: skip
    printing.show(result)
    if not result.ok:
        if repeat := printing.repeat_command(result.comparison, args, feeds):
            printing.say(f"To repeat it: {repeat}")
        printing.say("Nothing was written.", sys.stderr)
        return 1
    printing.say(f"Wrote {args.out}")
    if result.kept:
        printing.say(f"The original is kept as {result.kept}")
    return 0
