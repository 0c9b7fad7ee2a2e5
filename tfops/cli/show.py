"""Describe an op, or search for one."""

from __future__ import annotations

import argparse
from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

import tfops
from tfops.cli import options

_NAME_WIDTH = 36  # a longer name pushes its own summary along


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "op",
        metavar="OP",
        help="its name, as TopKV2, top_k_v2, tf.math.top_k or torch.topk; or a glob or words",
    )
    options.add_own_ops(parser)


def run(args: argparse.Namespace) -> int:
    tfops.load_ops(args.own_ops, args.imports)
    try:
        print(tfops.describe_op(args.op))
    except tfops.ArgumentValueError:
        if not (found := tfops.find_ops(args.op)):
            raise
        _list(found)
    return 0


def _list(found: Mapping[str, str]) -> None:
    console, width = Console(highlight=False), min(max(map(len, found)), _NAME_WIDTH)
    for name, summary in found.items():
        line = Text.assemble((name.ljust(width), "bold"), "  ", tfops.printable(summary))
        line.rstrip()
        if console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)
