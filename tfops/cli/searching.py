"""What `compare` and `optimize` share: a search's options, progress and counterexample."""

from __future__ import annotations

import argparse
import contextlib
import shlex
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.progress import Progress

from tfops.cli import model_options
from tfops.graphs import files
from tfops.models.comparing import comparison
from tfops.models.comparing.planning import Options
from tfops.models.comparing.report import Comparison
from tfops.schema import npz


def options(args: argparse.Namespace) -> Options:
    return Options(
        model_options.feeds(args.feeds),
        dict(args.input),
        dict(args.range),
        args.signature,
        args.tolerance,
        args.seed,
        args.trials,
        getattr(args, "gradients", False),
    )


@contextlib.contextmanager
def progress(title: str) -> Iterator[comparison.Progress]:
    """Shows a bar, on a terminal only."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(
            task, description="Comparing", completed=done, total=total
        )


def passes(found: Comparison, args: argparse.Namespace) -> bool:
    return found.ok and not (args.strict and found.unproved)


def save_counterexample(
    found: Comparison, args: argparse.Namespace, prog: str, argv: Sequence[str]
) -> str | None:
    """Writes the feeds where `--save-feeds` says, and returns the command that shows them again."""
    if found.feeds is None:
        return None
    if not args.save_feeds:  # the search is seeded, so the same command finds the same inputs
        return shlex.join([*prog.split(), *argv, "--save-feeds", "feeds.npz"])
    arrays = {key: np.asarray(value) for key, value in found.feeds.items()}
    files.replace(args.save_feeds, [npz.to_bytes(arrays)])
    dropped = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--save-feeds", "--feeds", "--range", "--trials"):
        dropped.add_argument(flag)
    kept = dropped.parse_known_args(argv)[1]
    has_several = any("/" in key for key in found.outputs) and not args.signature
    kept += ["--signature", found.signature] if has_several and found.signature else []
    return shlex.join([*prog.split(), *kept, "--feeds", str(args.save_feeds)])
