"""`tfops optimize`."""

from __future__ import annotations

import argparse
import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import track

from tfops.cli import model_options, paths
from tfops.errors import FeedError, GraphError, RunError
from tfops.schema.text import printable

if TYPE_CHECKING:
    from tfops.ir import GraphIr
    from tfops.models.comparing.comparison import Comparison
    from tfops.models.model import Model


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog,
        description="Freeze and simplify a model, and write it if it agrees with the original.",
    )
    parser.add_argument("model", type=paths.path, metavar="MODEL", help=model_options.KINDS)
    parser.add_argument(
        "--out",
        type=paths.path,
        required=True,
        metavar="PATH",
        help="a folder, or a .pb, .pbtxt or .json; with --tflite, also a .tflite",
    )
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], help="to compute in")
    parser.add_argument(
        "--tflite", action="store_true", help="use only what TensorFlow Lite has built in"
    )
    model_options.add(parser)
    model_options.add_feeds(parser)
    args = parser.parse_args(argv)
    if args.out.suffix.lower() == ".tflite" and not args.tflite:
        parser.error("a .tflite file needs --tflite")
    if args.tflite and args.dtype:
        parser.error("TensorFlow Lite's built-in ops compute in float32; leave out --dtype")
    return model_options.run(prog, args, _Job(args).run)


class _Job:
    _original: Model
    _model: Model

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._notes: list[str] = []
        self._checks: dict[str, Comparison] = {}
        self._lite = b""

    def run(self) -> int:
        from tfops.graphs import files
        from tfops.ir import passes
        from tfops.models.writing import saving

        args = self._args
        if args.out.suffix.lower() != ".tflite":
            saving.require_place(args.out)
        paths.require_model_place(args.out, [args.model, args.feeds])
        steps: list[Callable[[], None]] = [self._load, self._freeze, self._pass(passes.simplify)]
        if args.tflite:
            steps += [self._pass(passes.for_tflite), self._pass(passes.simplify), self._convert]
        if args.dtype:
            steps.append(self._pass(functools.partial(passes.cast_floats, dtype=args.dtype)))
        console = Console(stderr=True)
        shown, quiet = [*steps, self._compare], not console.is_terminal
        for step in track(shown, "Optimising", console=console, transient=True, disable=quiet):
            step()
        self._report()
        if wrong := [name for name, found in self._checks.items() if not found.ok]:
            print(f"{self._checks[wrong[0]]}\nNothing was written.", file=sys.stderr)
            return 1
        with paths.keeping_inputs(args.out, [args.model, args.feeds]) as original:
            if args.out.suffix.lower() == ".tflite":
                args.out.parent.mkdir(parents=True, exist_ok=True)
                files.replace(args.out, [self._lite])
            else:
                self._model.save(args.out)
        print(printable(f"Wrote {args.out}"))
        if original:
            print(printable(f"The original is kept as {original}"))
        return 0

    def _load(self) -> None:
        import tensorflow as tf

        from tfops.models import narrowing
        from tfops.models.comparing.feeds import require_room
        from tfops.models.model import Model, contents_of

        self._feeds = model_options.feeds(self._args.feeds)
        loaded = model_options.load(self._args.model, self._args, self._args.signature).model
        model_options.warn_of_io(loaded, self._args.model, self._args)
        self._original = Model(narrowing.with_shapes(contents_of(loaded), dict(self._args.input)))
        for key, shape in self._args.input:
            require_room(key, shape, tf.int8)
        keys = {key for each in loaded.signatures.values() for key in each.inputs}
        if wrong := [key for key in self._feeds if not {key, f"{key}:0"} & keys]:
            raise FeedError(f"{wrong[0]!r} is no input; the inputs are {sorted(keys)}")

    def _freeze(self) -> None:
        try:
            self._model = self._original.freeze()
        except GraphError as error:
            self._model = self._original
            self._notes.append(f"The variables stay, since {error}.")

    def _pass(self, change: Callable[[GraphIr], GraphIr]) -> Callable[[], None]:
        def step() -> None:
            self._model = self._model.transform(change)

        return step

    def _convert(self) -> None:
        from tfops.models.comparing.ways import converted
        from tfops.models.model import contents_of

        self._lite = converted(contents_of(self._model))

    def _compare(self) -> None:
        from tfops.models.comparing.comparison import compare

        seen = []
        for name, signature in self._original.signatures.items():
            if signature in seen:
                continue
            seen.append(signature)
            feeds = {k: v for k, v in self._feeds.items() if {k, f"{k}:0"} & {*signature.inputs}}
            try:
                self._checks[name] = compare(
                    self._original,
                    self._model,
                    feeds,
                    signature=name,
                    tolerance=self._args.tolerance,
                    allow_io=self._args.allow_io,
                    tflite=self._args.out.suffix.lower() == ".tflite",
                )
            except RunError as error:
                hint = "if the feeds are to blame, give --feeds, --input or --signature"
                raise error.within(f"cannot check the signature {name!r} ({hint})") from None

    def _report(self) -> None:
        before, after = map(_size, (self._original, self._model))
        error = max(found.error for found in self._checks.values())
        rows = [("Nodes", before[0], after[0]), ("Bytes", before[1], after[1])]
        print(f"{'':6}{'Before':>14}{'After':>14}")
        print(*(f"{title:6}{old:>14,}{new:>14,}" for title, old, new in rows), sep="\n")
        print(f"{'Error':6}{0:>14}{error:>14.1e}", *map(printable, self._notes), sep="\n")


def _size(model: Model) -> tuple[int, int]:
    """Its nodes, with those in functions; and the bytes of its graph and its variables."""
    from tfops.graphs import kernels

    graph_def = model.graph.to_graph_def()
    weights = sum(value.nbytes for value in model.variables.values())
    nodes = sum(node.ByteSize() for node in graph_def.node) + graph_def.library.ByteSize()
    return sum(1 for _ in kernels.all_nodes(graph_def)), nodes + weights
