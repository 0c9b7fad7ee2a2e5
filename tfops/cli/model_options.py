"""The options of the commands that take a model. Only their use loads TensorFlow."""

from __future__ import annotations

import argparse
import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tfops.cli import own_ops, paths
from tfops.errors import Error, RunError
from tfops.schema.text import printable

if TYPE_CHECKING:
    from tfops.models.model import Model
    from tfops.models.reading.files import Stored

KINDS = "a SavedModel, GraphDef, MetaGraph or IR file"


def add(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_input,
        metavar="NAME=SIZES",
        help="an input's shape, such as x=n,h,w,3, where ? leaves a size as it is; "
        "naming an inner tensor cuts the model there",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_setting,
        metavar="NAME=VALUE",
        help="make an input a constant, such as training=False or scales=1,0.5",
    )
    parser.add_argument("--signature", help="of a SavedModel")
    parser.add_argument("--tags", help="of a SavedModel's MetaGraph, such as serve,gpu")
    parser.add_argument(
        "--output", action="append", metavar="NAME", help="take only what this tensor needs"
    )
    own_ops.add_option(parser)


def add_feeds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--feeds", type=paths.path, metavar="FILE.npz", help="inputs by key; the others are drawn"
    )
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        type=_range,
        metavar="NAME=LOW,HIGH",
        help="confine a drawn input, such as x=0,255",
    )
    parser.add_argument("--seed", type=_at_least(0), default=0, help="of the drawn inputs")
    parser.add_argument(
        "--allow-io", action="store_true", help="also run nodes that write files or use the network"
    )


def add_search(parser: argparse.ArgumentParser) -> None:
    add_feeds(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="of an element's magnitude plus the output's typical one (default: by dtype)",
    )
    parser.add_argument(
        "--trials", type=_at_least(1), metavar="N", help="(default: 20, or fewer for a large model)"
    )
    parser.add_argument("--strict", action="store_true", help="fail if an output is unproved")
    parser.add_argument(
        "--save-feeds", type=paths.path, metavar="FILE.npz", help="write the inputs that differ"
    )


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it cannot be {'negative' if not least else text}")
        return int(text)

    return number


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.rpartition("=")
    with contextlib.suppress(ValueError):
        low, high = map(float, bounds.split(","))
        if name:
            return name, (low, high)
    raise argparse.ArgumentTypeError(f"{text!r} is not like x=0,255")


def _setting(text: str) -> tuple[str, str]:
    name, mark, value = text.partition("=")
    if not (name and mark):
        raise argparse.ArgumentTypeError(f"{text!r} is not like training=False")
    return name, value


def _input(text: str) -> tuple[str, list[int | str | None]]:
    name, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")] if listed else []
    if not name or not all(s.isdecimal() or s.isidentifier() or s in ("?", "-1") for s in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=n,h,w,3")
    if any(size.isdecimal() and (len(size) > 19 or int(size) >= 2**63) for size in sizes):
        raise argparse.ArgumentTypeError(f"a size of the input {name!r} does not fit in 64 bits")
    return name, [
        int(s) if s.isdecimal() else None if s in ("?", "-1", "None") else s for s in sizes
    ]


def run(prog: str, args: argparse.Namespace, work: Callable[[], int]) -> int:
    """The exit status of `work`. Its warnings and errors are printed as a command's."""
    from tfops.models.comparing.lite import ConversionError

    try:
        with _warnings_as(prog):
            own_ops.load_all(own_ops.folders(args.own_ops), args.imports)
            return work()
    except BrokenPipeError:
        raise
    except (Error, OSError) as error:
        # TensorFlow's messages have several lines. In any other, a line break is the user's text.
        lines = str(error).split("\n") if isinstance(error, RunError) else [str(error)]
        lines = [line.expandtabs(2).rstrip() for line in lines] if len(lines) > 1 else lines
        text = "\n".join(map(printable, filter(None, lines)))
        print(f"{prog}: error: {text}", file=sys.stderr)
        return 1 if isinstance(error, ConversionError) else 2


@contextlib.contextmanager
def _warnings_as(prog: str) -> Iterator[None]:
    shown = set()

    def show(message: Warning | str, category: type[Warning], *details: object) -> None:
        if category is UserWarning and str(message) not in shown:
            shown.add(str(message))
            print(f"{prog}: warning: {printable(str(message))}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        yield


class Source(NamedTuple):
    model: Model
    stored: Stored | None  # None if `--set` has made it another model
    cuts: list[str]  # the inner tensors that `--input` has made inputs


def load(
    path: Path, args: argparse.Namespace, signature: str | None, cuts: list[str] | None = None
) -> Source:
    """With only this signature, if one is named, and only the outputs that `--output` names.

    A second model is given the first one's `cuts`, in place of the names that `--input` gives. It
    may lack an input of `--set`, as an optimised one does.
    """
    from tfops.models import narrowing, signatures
    from tfops.models.model import Model
    from tfops.models.reading import files, loading, serving

    stored, is_second = files.read(path, args.tags), cuts is not None
    offered = serving.declared(stored)
    cuts = serving.inner_names(stored, [name for name, _ in args.input] if cuts is None else cuts)
    only = signatures.choose(offered, signature, path) if offered and signature else None
    outputs = None if offered else args.output
    contents = loading.contents_of_file(stored, path, None, outputs, only, cuts)
    if signature is not None or (offered and args.output):
        with loading.blaming(path):
            contents = narrowing.to_signature(contents, signature, args.output if offered else None)
    keys = {k for each in contents.signatures.values() for k in each.inputs}
    texts = {k: text for k, text in args.set if not is_second or {k, f"{k}:0"} & keys}
    contents = narrowing.with_constants(contents, narrowing.parsed(contents, texts))
    return Source(Model(contents), None if texts else stored, cuts)


def warn_of_io(model: Model, path: Path, args: argparse.Namespace) -> None:
    from tfops.models import safety
    from tfops.models.model import contents_of

    safety.warn_of_io(contents_of(model), path, args.allow_io)


def feeds(path: Path | None) -> dict[str, object]:
    from tfops.schema import npz

    return {} if path is None else dict(npz.read(path))
