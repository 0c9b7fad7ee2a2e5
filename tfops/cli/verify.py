"""`tfops verify`: runs the checks and reports."""

from __future__ import annotations

import argparse
import fnmatch
import json
import os
import platform
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

import tfops
from tfops.cli import own_ops, paths
from tfops.errors import ArgumentValueError, Error
from tfops.verify import workers

if TYPE_CHECKING:
    from tfops.verify.verdicts import Verdict

_TIMEOUT = 300  # seconds for one op


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog, description="Run each binding and its reference, and compare the two."
    )
    parser.add_argument(
        "ops",
        nargs="*",
        metavar="OP",
        help="names or globs (default: all; with --ops, all of yours)",
    )
    own_ops.add_option(parser)
    parser.add_argument(
        "--feeds", type=paths.path, metavar="FILE", help="an .npz of inputs and attrs, for one op"
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--jit", action="store_true", help="also compare XLA's results")
    parser.add_argument("--thorough", action="store_true", help="try every dtype with a kernel")
    parser.add_argument("--seed", type=_natural, default=0, metavar="N", help="of the inputs")
    parser.add_argument(
        "--json", type=paths.path, metavar="FILE", help="write each op's verdict here"
    )
    args = parser.parse_intermixed_args(argv)
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser.error(f"--json: cannot write a file at {args.json}")
    try:
        if args.json:
            paths.require_report_place("--json", args.json, [args.feeds])
        verdicts = _verify(args, own_ops.folders(args.own_ops))
        if args.feeds and (verdict := next(iter(verdicts.values()))).status == "skip":
            raise ArgumentValueError(
                f"--feeds: not run: {verdict.reason.removeprefix('no case yet: ')}"
            )
        _summarise(verdicts, args)
        if args.json:
            from tfops.graphs import files

            report = json.dumps(_report(verdicts, args), indent=1)
            files.replace(args.json, [report.encode(), b"\n"])
    except (Error, OSError) as error:
        print(f"{prog}: error: {error}", file=sys.stderr)
        return 2
    return int(any(verdict.status == "fail" for verdict in verdicts.values()))


def _natural(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _verify(args: argparse.Namespace, folders: Sequence[Path]) -> dict[str, Verdict]:
    # Imported late, so that --help does not load TensorFlow.
    from tfops.runtime import packages
    from tfops.runtime.registry import describe
    from tfops.verify import given_case, stock
    from tfops.verify.running import Target
    from tfops.verify.verdicts import Verdict, check_op

    own = own_ops.load_all(folders, args.imports)
    op_types = _select(args.ops, own or (packages.imported() if args.imports else []))
    if args.feeds and len(op_types) != 1:
        raise ArgumentValueError(f"--feeds is for one op, but {len(op_types)} are chosen")
    given = given_case.read(args.feeds, op_types[0], args.seed) if args.feeds else None
    stock.require_builder()
    target = Target(args.device, args.jit)
    target.require_device()
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # the workers share a GPU
    check = partial(check_op, target=target, seed=args.seed, thorough=args.thorough, given=given)
    work = partial(_with_packages, folders, args.imports, check)
    op_types.sort(key=lambda op_type: describe(op_type).extension is None)  # the slowest first
    jobs = min((os.cpu_count() or 1) + 1, 8)  # some ops wait for a timer or a file
    results = workers.run_all(work, op_types, jobs, _TIMEOUT)
    console = Console(stderr=True)
    progress = track(
        results,
        "Verifying",
        len(op_types),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    return {
        op_type: Verdict("fail", str(result)) if isinstance(result, workers.Failure) else result
        for op_type, result in sorted(progress)
    }


def _with_packages(
    folders: Sequence[Path], imports: Sequence[str], check: Callable[[str], Verdict], op_type: str
) -> Verdict:
    own_ops.load_all(folders, imports)  # a worker has imported none of them
    return check(op_type)


def _select(patterns: Sequence[str], own: Sequence[str]) -> list[str]:
    from tfops.runtime import packages, registry

    if not patterns:
        return sorted({op for name in own or [packages.BUILT_IN] for op in packages.op_types(name)})
    spellings, chosen = registry.spellings(*own), set()
    for pattern in patterns:
        matches = {op for name, op in spellings.items() if fnmatch.fnmatchcase(name, pattern)}
        if not matches:
            raise registry.no_such_op(pattern)
        chosen |= matches
    return sorted(chosen)


def _summarise(verdicts: Mapping[str, Verdict], args: argparse.Namespace) -> None:
    console = Console(highlight=False)
    flags = ["--device", args.device, "--seed", str(args.seed), *["--jit"] * args.jit]
    flags += ["--thorough"] * args.thorough
    flags += [word for path in args.own_ops for word in ("--ops", str(path))]
    flags += [word for module in args.imports for word in ("--import", module)]
    flags += ["--feeds", str(args.feeds)] if args.feeds else []
    for op_type, verdict in verdicts.items():
        if verdict.status == "fail":
            console.print(
                Text.assemble(("FAIL ", "red"), f"{op_type}: {verdict.reason}"), soft_wrap=True
            )
            console.print(
                Text("  " + shlex.join(["tfops", "verify", op_type, *flags])), soft_wrap=True
            )
        elif verdict.status == "skip" and len(verdicts) <= 20:
            console.print(Text(f"skip {op_type}: {verdict.reason}"), soft_wrap=True)

    passed = [verdict for verdict in verdicts.values() if verdict.status == "pass"]
    cases, gradients = sum(v.cases for v in passed), sum(v.gradients for v in passed)
    skips = Counter(v.reason.partition(":")[0] for v in verdicts.values() if v.status == "skip")
    table = Table("result", "ops", "", box=None, pad_edge=False)
    table.columns[1].justify = "right"
    table.add_row("pass", str(len(passed)), f"in {cases} cases; {gradients} with gradients")
    for compared, count in Counter(verdict.compared for verdict in passed).most_common():
        table.add_row("", str(count), f"compared by {compared}")
    for mode, count in Counter(mode for v in passed for mode in v.modes).most_common():
        table.add_row("", str(count), f"in the mode {mode}")
    if passed:
        table.add_row("", str(sum(len(v.dtypes) for v in passed)), "pairs of op and dtype")
    table.add_row("fail", str(len(verdicts) - len(passed) - skips.total()))
    for reason, count in skips.most_common():
        table.add_row("skip", str(count), Text(reason))
    console.print(table)


def _report(verdicts: Mapping[str, Verdict], args: argparse.Namespace) -> dict[str, object]:
    import numpy as np
    import tensorflow as tf

    return {
        "versions": {
            "tfops": tfops.__version__,
            "tensorflow": tf.__version__,
            "numpy": np.__version__,
            "python": platform.python_version(),
        },
        "device": args.device,
        "jit": args.jit,
        "thorough": args.thorough,
        "seed": args.seed,
        "ops": {op_type: asdict(verdict) for op_type, verdict in verdicts.items()},
    }
