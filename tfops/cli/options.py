"""The options that several commands share, and the library's arguments that they stand for."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tfops

KINDS = "a SavedModel, GraphDef, MetaGraph or IR file"


def path(text: str) -> Path:
    """A shell leaves the `~` in `--out=~/net` as it is."""
    return Path(os.path.expanduser(text))


def add_own_ops(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ops",
        action="append",
        default=[],
        type=path,
        dest="own_ops",
        metavar="PATH",
        help="your own ops: a generated package or project, an op library, or a C++ file",
    )
    parser.add_argument(
        "--import",
        action="append",
        default=[],
        dest="imports",
        metavar="FILE_OR_MODULE",
        help="Python that registers your gradients, lowerings or shape rules",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_input,
        metavar="NAME=SIZES",
        help="an input's shape, such as x=n,h,w,3, where ? leaves a size as it is; "
        "naming an inner tensor, with or without sizes, cuts the model there",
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
    add_own_ops(parser)


def add_feeds(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--feeds",
        action="append",
        default=[],
        type=_feeds,
        metavar="[KEY=]FILE",
        help="an .npz of inputs by key; or for one key an .npy, an image, a WAV or a TFRecord "
        "file, or a folder of them. The other inputs are drawn",
    )
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        type=_range,
        metavar="NAME=LOW,HIGH",
        help="confine a drawn input, such as x=0,255",
    )
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the drawn inputs")
    parser.add_argument(
        "--allow-io", action="store_true", help="also run nodes that write files or use the network"
    )


def add_search(parser: argparse.ArgumentParser) -> None:
    add_feeds(parser)
    parser.add_argument(
        "--tolerance",
        action="append",
        default=[],
        type=_tolerance,
        metavar="[KEY=]X",
        help="of an element's magnitude plus the output's typical one (default: by dtype); "
        "with the key of an integer output, the share that may differ",
    )
    parser.add_argument(
        "--trials", type=at_least(1), metavar="N", help="(default: 20, or fewer for a large model)"
    )
    parser.add_argument("--strict", action="store_true", help="fail if an output is unproved")
    parser.add_argument(
        "--save-feeds", type=path, metavar="FILE.npz", help="write the inputs that differ"
    )


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it cannot be {'negative' if not least else text}")
        return int(text)

    return number


def _feeds(text: str) -> Path | dict[str, Path]:
    key, _, file = text.partition("=")
    return {key: path(file)} if key and file and not path(text).exists() else path(text)


def feed_files(args: argparse.Namespace) -> list[Path]:
    return [p for each in args.feeds for p in (each.values() if isinstance(each, dict) else [each])]


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, bounds = text.rpartition("=")
    with contextlib.suppress(ValueError):
        low, high = map(float, bounds.split(","))
        if name:
            return name, (low, high)
    raise argparse.ArgumentTypeError(f"{text!r} is not like x=0,255")


def _tolerance(text: str) -> tuple[str, float]:
    key, _, number = text.rpartition("=")
    with contextlib.suppress(ValueError):
        return key or "*", float(number)
    raise argparse.ArgumentTypeError(f"{text!r} is not like 0.01 or scores=0.01")


def _setting(text: str) -> tuple[str, str]:
    name, mark, value = text.partition("=")
    if not (name and mark):
        raise argparse.ArgumentTypeError(f"{text!r} is not like training=False")
    return name, value


def renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not like input_1=image")
    return old, new


def _input(text: str) -> tuple[str, list[int | str | None] | None]:
    if re.fullmatch(r"[\w./:>-]+", text):
        return text, None
    name, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")] if listed else []
    if not name or not all(s.isdecimal() or s.isidentifier() or s in ("?", "-1") for s in sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not like x=n,h,w,3")
    if any(size.isdecimal() and (len(size) > 19 or int(size) >= 2**63) for size in sizes):
        raise argparse.ArgumentTypeError(f"a size of the input {name!r} does not fit in 64 bits")
    return name, [
        int(s) if s.isdecimal() else None if s in ("?", "-1", "None") else s for s in sizes
    ]


def shapes(args: argparse.Namespace) -> dict[str, list[int | str | None]]:
    return {name: sizes for name, sizes in args.input if sizes is not None}


def load(args: argparse.Namespace) -> tfops.Model:
    """Returns the part of the model that the options choose."""
    tfops.load_ops(args.own_ops, args.imports)
    cuts = [name for name, _ in args.input]
    return tfops.Model.load(
        args.model, args.tags, outputs=args.output, signature=args.signature, cuts=cuts
    )


def search(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the arguments that `compare` and `optimize` share."""
    return {
        "feeds": args.feeds,
        "shapes": shapes(args),
        "ranges": dict(args.range),
        "constants": dict(args.set),
        "tolerance": dict(args.tolerance),
        "trials": args.trials,
        "seed": args.seed,
        "allow_io": args.allow_io,
    }


def report_file(flag: str, place: Path | None, *inputs: Path | None) -> tfops.ReportFile | None:
    try:
        return tfops.ReportFile(place, inputs) if place else None
    except tfops.Error as error:
        raise error.within(flag) from None
