"""Run each binding and its reference, and compare the two."""

from __future__ import annotations

import argparse
import shlex

import tfops
from tfops.cli import options, printing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ops",
        nargs="*",
        metavar="OP",
        help="names or globs (default: all; with --ops, all of yours)",
    )
    options.add_own_ops(parser)
    parser.add_argument(
        "--feeds", type=options.path, metavar="FILE", help="an .npz of inputs and attrs, for one op"
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help="where the ops run")
    parser.add_argument("--jit", action="store_true", help="also compare XLA's results")
    parser.add_argument("--thorough", action="store_true", help="try every dtype with a kernel")
    parser.add_argument(
        "--seed", type=options.at_least(0), default=0, metavar="N", help="of the inputs"
    )
    parser.add_argument(
        "--json", type=options.path, metavar="FILE", help="write each op's verdict here"
    )


def run(args: argparse.Namespace) -> int:
    report = options.report_file("--json", args.json, args.feeds)
    with tfops.show_progress():
        found = tfops.testing.verify(
            args.ops, own_ops=args.own_ops, imports=args.imports, feeds=args.feeds,
            device=args.device, jit=args.jit, thorough=args.thorough, seed=args.seed,
        )  # fmt: skip
    for op_type, verdict in found.verdicts.items():
        if verdict.status == "fail":
            printing.show(f"FAIL {op_type}: {verdict.reason}")
            printing.say("  " + shlex.join(["tfops", "verify", op_type, *_flags(args)]))
        elif verdict.is_wanting:
            printing.show(f"NOT RUN {op_type}: {verdict.reason}")
            printing.say("  Give a case with --feeds, or with testing.add_case in an --import.")
        elif verdict.status == "skip" and len(found.verdicts) <= 20:
            printing.show(f"skip {op_type}: {verdict.reason}")
        for what in verdict.unchecked:
            printing.show(tfops.printable(f"{op_type}: not checked: {what}"))
    printing.show(found)
    if report:
        report.write(printing.with_flags(found.to_json()) + "\n")
    return 0 if found.ok else 1


def _flags(args: argparse.Namespace) -> list[str]:
    flags = ["--device", args.device, "--seed", str(args.seed)]
    flags += [f"--{name}" for name in ("jit", "thorough") if getattr(args, name)]
    flags += [word for path in args.own_ops for word in ("--ops", str(path))]
    flags += [word for module in args.imports for word in ("--import", module)]
    return [*flags, "--feeds", str(args.feeds)] if args.feeds else flags
