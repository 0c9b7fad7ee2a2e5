"""`tfops show OP`: what there is to know about one op; or the ops that match a glob or a word."""

from __future__ import annotations

import argparse
import fnmatch
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfops.cli import own_ops
from tfops.errors import Error
from tfops.schema.text import printable

if TYPE_CHECKING:
    from tfops.schema.attrs import Attr
    from tfops.schema.signature import Arg

_NAME_WIDTH = 36  # a longer name pushes its own summary along


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(prog=prog, description="Describe an op, or search for one.")
    parser.add_argument(
        "op", metavar="OP", help="its name, TopKV2 or top_k_v2; or a glob or words to search for"
    )
    own_ops.add_option(parser)
    args = parser.parse_args(argv)
    from tfops.runtime import registry  # late, so that --help does not load TensorFlow

    try:
        spellings = registry.spellings(
            *own_ops.load_all(own_ops.folders(args.own_ops), args.imports)
        )
        if args.op in spellings:
            _show(spellings[args.op])
        elif found := _search(args.op, sorted(set(spellings.values()))):
            _list(found)
        else:
            raise registry.no_such_op(args.op)
    except Error as error:
        print(f"{prog}: error: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


def _search(query: str, op_types: Sequence[str]) -> dict[str, str]:
    """Each function's name and summary. Those that match by name come first."""
    from tfops.runtime import prose
    from tfops.runtime.registry import binding_of

    query, is_glob = query.lower(), bool(re.search(r"[*?\[]", query))
    words = [re.compile(rf"\b{re.escape(word)}", re.IGNORECASE) for word in query.split()]
    by_name, by_summary = {}, {}
    for op_type in op_types:
        function = binding_of(op_type)
        name, summary = function.__name__, prose.summary(function)
        if is_glob:
            if any(fnmatch.fnmatchcase(spelling, query) for spelling in (name, op_type.lower())):
                by_name[name] = summary
        elif words and all(word in name or word in op_type.lower() for word in query.split()):
            by_name[name] = summary
        elif words and all(word.search(summary) for word in words):
            by_summary[name] = summary
    return by_name | by_summary


def _list(found: Mapping[str, str]) -> None:
    console, width = Console(highlight=False), min(max(map(len, found)), _NAME_WIDTH)
    for name, summary in found.items():
        line = Text.assemble((name.ljust(width), "bold"), "  ", printable(summary))
        line.rstrip()
        if console.is_terminal:
            line.truncate(console.width, overflow="ellipsis")
        console.print(line, soft_wrap=True)


def _show(op_type: str) -> None:
    from tfops.graphs import kernels
    from tfops.runtime.registry import describe
    from tfops.runtime.tf.gradients import has_gradient

    op = describe(op_type)
    function, cls, signature = op.function, op.inst, op.signature
    assert function and cls and signature
    console = Console(highlight=False)
    package = function.__module__.split(".")[-2]
    parameters = [_parameter(p) for p in inspect.signature(function).parameters.values()]
    parameters.insert(len(signature.inputs), "*")
    console.print(
        Text(f"{package}.{function.__name__}({', '.join(parameters)}) -> {cls.__name__}\n", "bold")
    )

    table = Table("accessor", "is", "of", box=None, pad_edge=False)
    described = [
        *(("input", _arg(arg)) for arg in signature.inputs),
        *(("output", _arg(arg)) for arg in signature.outputs),
        *(("attr", _attr(attr)) for attr in signature.attrs.values()),
    ]
    for member, (role, text) in zip(signature.members(), described, strict=True):
        table.add_row(Text(f"{member.python_name}()"), role, Text(text))
    console.print(table)

    devices = ", ".join(kernels.devices_with_kernel(op_type))
    if not devices and op.lowering:
        devices, gradient = "none; it is lowered to stock nodes", "that of its lowering"
    else:
        gradient = "yes" if has_gradient(op_type) else "no"
    console.print(
        Text(f"\nop:       {op_type}\nkernels:  {devices or 'none'}\ngradient: {gradient}")
    )
    lines = map(printable, (inspect.getdoc(function) or "").splitlines())
    console.print(Text("\n".join(["", *lines])), soft_wrap=True)


def _parameter(parameter: inspect.Parameter) -> str:
    given = parameter.default is not parameter.empty
    return f"{parameter.name}={parameter.default!r}" if given else parameter.name


def _arg(arg: Arg) -> str:
    dtype = arg.dtype.name if arg.dtype else arg.type_attr or arg.type_list_attr
    count = f"{arg.number_attr} x " if arg.number_attr else ""
    return f"{count}{'ref ' if arg.is_ref else ''}{dtype}"


def _attr(attr: Attr) -> str:
    kind = attr.definition.type
    choices = [
        repr(item.decode()) if isinstance(item, bytes) else item.name for item in attr.allowed
    ]
    least = f", at least {attr.minimum}" if attr.minimum else ""
    return f"{kind}{least}: {', '.join(choices)}" if choices else f"{kind}{least}"
