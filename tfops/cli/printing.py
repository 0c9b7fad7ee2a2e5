"""Prints the library's messages as a command's: with flags in place of the names of arguments."""

from __future__ import annotations

import argparse
import contextlib
import re
import shlex
import sys
import warnings
from collections.abc import Iterator
from typing import TextIO

import tfops

_FLAGS = {
    "constants": "--set",
    "cuts": "--input",
    "imports": "--import",
    "outputs": "--output",
    "own_ops": "--ops",
    "ranges": "--range",
    "shapes": "--input",
    "tune": "--tune",
    "whole": "--all",
    "Model.to_tflite": "tfops optimize --tflite",
    "tfops.load_ops": "--ops",
    "allow_io": "--allow-io",
    **{name: f"--{name}" for name in ("device", "dtype", "expect", "feeds", "jit", "keep")},
    **{
        name: f"--{name}"
        for name in ("quantize", "rename", "tflite", "tags", "thorough", "tolerance", "trials")
    },
}


def with_flags(text: str) -> str:
    """Turns `ranges` into --range, and `constants={'on': False}` into --set on=False."""

    def flag(found: re.Match[str]) -> str:
        if found[1] not in _FLAGS:
            return found[0]
        value = re.sub(r"^\{'(.*)': (.*)\}$", r"\1=\2", found[2] or "True").strip("'")
        return _FLAGS[found[1]] if value == "True" else f"{_FLAGS[found[1]]} {value}"

    return re.sub(r"`([\w.]+)(?:=([^`]+))?`", flag, text)


def show(report: object, file: TextIO | None = None) -> None:
    """The library's reports are safe to print as they are."""
    print(with_flags(str(report)), file=file)


def say(line: str, file: TextIO | None = None) -> None:
    """For a line with a user's text in it."""
    print(tfops.printable(line), file=file)


def show_error(prog: str, error: Exception) -> None:
    """TensorFlow's messages have several lines. In any other, a line break is the user's text."""
    lines = str(error).split("\n") if isinstance(error, tfops.RunError) else [str(error)]
    lines = [line.expandtabs(2).rstrip() for line in lines] if len(lines) > 1 else lines
    text = "\n".join(map(tfops.printable, filter(None, lines)))
    show(f"{prog}: error: {text}", sys.stderr)


@contextlib.contextmanager
def warnings_as(prog: str) -> Iterator[None]:
    shown = set()

    def show_warning(message: Warning | str, category: type[Warning], *details: object) -> None:
        if category is UserWarning and str(message) not in shown:
            shown.add(str(message))
            show(f"{prog}: warning: {tfops.printable(str(message))}", sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def repeat_command(
    found: tfops.Comparison, args: argparse.Namespace, feeds: tfops.ReportFile | None
) -> str | None:
    """Writes the inputs that differ to `feeds`, and returns the command that shows them again."""
    if found.feeds is None:
        return None
    if feeds is None:  # the search is seeded, so the same command finds the same inputs
        return shlex.join(["tfops", *args.argv, "--save-feeds", "feeds.npz"])
    feeds.write_arrays(found.feeds)
    dropped = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--save-feeds", "--feeds", "--range", "--trials"):
        dropped.add_argument(flag)
    kept = dropped.parse_known_args(args.argv)[1]
    if found.signature and not args.signature and any("/" in key for key in found.outputs):
        kept += ["--signature", found.signature]
    return shlex.join(["tfops", *kept, "--feeds", str(feeds.path)])
