"""What there is to know about one op, and the ops that match a glob or some words."""

from __future__ import annotations

import fnmatch
import inspect
import io
import re

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfops.graphs import kernels
from tfops.runtime import other_names, packages, prose, registry
from tfops.runtime.registry import binding_of, describe
from tfops.runtime.tf.gradients import has_gradient
from tfops.schema.attrs import Attr
from tfops.schema.signature import Arg
from tfops.schema.text import printable


def find_ops(query: str) -> dict[str, str]:
    """Returns the name and the summary of each op's function that matches a glob, or some words.

    Those that match by name come first. The ops of your own packages count, once they are imported.

    >>> "resize_bilinear" in tfops.find_ops("resize*")
    True
    """
    query, is_glob = query.lower(), bool(re.search(r"[*?\[]", query))
    words = [re.compile(rf"\b{re.escape(word)}", re.IGNORECASE) for word in query.split()]
    known_as = {op for op_types in other_names.lookup(query).values() for op in op_types}
    by_name: dict[str, str] = {}
    by_summary = {}
    for op_type in sorted(set(registry.spellings(*packages.imported()).values())):
        function = binding_of(op_type)
        name, summary = function.__name__, prose.summary(function)
        if is_glob:
            if any(fnmatch.fnmatchcase(spelling, query) for spelling in (name, op_type.lower())):
                by_name[name] = summary
        elif op_type in known_as:
            by_name = {name: summary} | by_name
        elif words and all(word in name or word in op_type.lower() for word in query.split()):
            by_name[name] = summary
        elif words and all(word.search(summary) for word in words):
            by_summary[name] = summary
    return by_name | by_summary


def describe_op(name: str) -> str:
    """Returns an op's binding, accessors, kernels and documentation, as `tfops show` prints them.

    Args:
        name: That of the op, such as "TopKV2", or of its function; or one from another library,
            such as "tf.reduce_sum", "np.clip" or "torch.cat".

    Raises:
        ArgumentValueError: There is no such op. The message names similar ones.
    """
    op_type = registry.spellings(*packages.imported()).get(name := other_names.shortened(name))
    if op_type is None:
        if "." not in name or not (found := other_names.lookup(name)):
            raise registry.no_such_op(name)
        return f"{packages.advice_on(name)}\n\n{describe_op(found[name][0])}"
    op = describe(op_type)
    function, cls, signature = op.function, op.inst, op.signature
    assert function and cls and signature
    console = Console(file=(written := io.StringIO()), color_system=None, highlight=False)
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
    return written.getvalue().removesuffix("\n")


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
