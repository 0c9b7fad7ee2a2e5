"""`tfops compare`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfops.cli import model_options, paths

if TYPE_CHECKING:
    from tfops.models.comparing.comparison import Comparison


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Run two models, or one in two ways, and show where they part. "
        "The first runs on the CPU.",
    )
    parser.add_argument("first", type=paths.path, metavar="FIRST", help=model_options.KINDS)
    parser.add_argument(
        "second", type=paths.path, metavar="SECOND", nargs="?", help="(default: FIRST)"
    )
    parser.add_argument("--device", help="for the second, such as gpu")
    parser.add_argument("--jit", action="store_true", help="compile the second with XLA")
    parser.add_argument("--tflite", action="store_true", help="run it in TensorFlow Lite")
    parser.add_argument("--seed", type=int, default=0, help="of the random feeds")
    parser.add_argument(
        "--json",
        type=paths.path,
        metavar="FILE",
        nargs="?",
        const=Path("-"),
        help="write the report",
    )
    model_options.add(parser)
    model_options.add_feeds(parser)
    args = parser.parse_args(argv)
    if not (args.second or args.device or args.jit or args.tflite):
        parser.error("give a second model, or --device, --jit or --tflite")
    if args.seed < 0:
        parser.error("--seed cannot be negative")
    return model_options.run(prog, args, lambda: _compare(args))


def _compare(args: argparse.Namespace) -> int:
    from tfops.graphs import files
    from tfops.models.comparing.comparison import compare

    if args.json not in (None, Path("-")):
        paths.require_report_place("--json", args.json, [args.first, args.second, args.feeds])
    chosen = args.signature if args.output else None
    first, _, cuts = model_options.load(args.first, args, chosen)
    second = args.second and model_options.load(args.second, args, chosen, cuts).model
    model_options.warn_of_io(first, args.first, args)
    if second:
        model_options.warn_of_io(second, args.second, args)
    found = compare(
        first,
        second,
        model_options.feeds(args.feeds),
        device=args.device,
        jit=args.jit,
        tflite=args.tflite,
        signature=args.signature,
        shapes=dict(args.input),
        tolerance=args.tolerance,
        seed=args.seed,
        allow_io=args.allow_io,
    )
    print(_as_json(found) if args.json == Path("-") else found)
    if args.json not in (None, Path("-")):
        files.replace(args.json, [_as_json(found).encode(), b"\n"])
    return 0 if found.ok else 1


def _as_json(found: Comparison) -> str:
    """JSON has no infinity, so such an error is null."""
    report = {"ok": found.ok, **dataclasses.asdict(found)}
    for output in report["outputs"].values():
        output["error"] = output["error"] if math.isfinite(output["error"]) else None
    return json.dumps(report, indent=2)
