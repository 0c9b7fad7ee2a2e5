"""`tfops optimize`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfops.cli import model_options, paths
from tfops.schema.text import printable

if TYPE_CHECKING:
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
        "--keep",
        action="append",
        default=[],
        metavar="GLOB",
        help="with --dtype, nodes or op types that stay float32",
    )
    parser.add_argument(
        "--tflite", action="store_true", help="use only what TensorFlow Lite has built in"
    )
    parser.add_argument(
        "--quantize",
        choices=["int8", "dynamic", "float16"],
        help="a .tflite; int8 is calibrated on --feeds",
    )
    parser.add_argument(
        "--select-ops",
        action="store_true",
        help="with --tflite, allow TensorFlow's kernels for the ops that are left",
    )
    parser.add_argument(
        "--device", choices=["cpu", "gpu"], default="cpu", help="gpu keeps devices and layouts"
    )
    model_options.add(parser)
    model_options.add_search(parser)
    args = parser.parse_args(argv)
    is_lite_file = args.out.suffix.lower() == ".tflite"
    args.tflite |= bool(args.quantize or args.select_ops)
    if is_lite_file and not args.tflite:
        parser.error("a .tflite file needs --tflite")
    if args.quantize and not is_lite_file:
        parser.error("--quantize writes a .tflite file")
    if args.quantize == "int8" and not args.feeds:
        parser.error("--quantize int8 needs --feeds, with real inputs to calibrate on")
    if args.keep and not args.dtype:
        parser.error("--keep needs --dtype")
    if args.tflite and args.dtype:
        parser.error("TensorFlow Lite's built-in ops compute in float32; leave out --dtype")
    return model_options.run(prog, args, lambda: _optimize(args, prog, argv))


def _optimize(args: argparse.Namespace, prog: str, argv: Sequence[str]) -> int:
    import tensorflow as tf

    from tfops.cli import searching
    from tfops.graphs import files
    from tfops.models import optimizing, timing
    from tfops.models.model import Model, contents_of
    from tfops.models.writing import originals, saving

    is_lite_file, read = args.out.suffix.lower() == ".tflite", [args.model, args.feeds]
    if not is_lite_file:
        saving.require_place(args.out)
    paths.require_model_place(args.out, read)
    if args.save_feeds:
        paths.require_report_place("--save-feeds", args.save_feeds, read)
    with searching.progress("Optimising") as progress:
        options = searching.options(args)
        model, stored, _ = model_options.load(args.model, args, args.signature)
        model_options.warn_of_io(model, args.model, args)
        target = optimizing.Target(
            dtype=args.dtype and tf.as_dtype(args.dtype),
            tflite=args.tflite,
            is_lite_file=is_lite_file,
            device=args.device,
            keep=args.keep,
            quantize=args.quantize,
            takes_select_ops=args.select_ops,
        )
        result = optimizing.optimized(
            contents_of(model), target, options, args.allow_io, stored, progress
        )
    found = result.comparison
    before, after = _size(model), _size(Model(result.contents))
    size = len(result.lite) if is_lite_file else after[1]
    rows = [("Nodes", before[0], after[0]), ("Bytes", before[1], size)]
    print(result.steps, end="\n\n")
    print(f"{'':6}{'Before':>14}{'After':>14}")
    print(*(f"{title:6}{old:>14,}{new:>14,}" for title, old, new in rows), sep="\n")
    if found.ok and (times := timing.seconds(result, options, is_lite_file, args.allow_io)):
        print("Time  " + "".join(f"{seconds * 1000:>11,.2f} ms" for seconds in times))
    print(f"{'Error':6}{0:>14}{found.error:>14.1e}", *map(printable, result.notes), sep="\n")
    if not searching.passes(found, args):
        repeat = searching.save_counterexample(found, args, prog, argv)
        hint = [printable(f"They first differ after {result.culprit}.")] if result.culprit else []
        hint += [printable(f"To repeat it: {repeat}")] if repeat else []
        print(found, *hint, "Nothing was written.", sep="\n", file=sys.stderr)
        return 1
    print(found.summary())
    with originals.keeping(args.out, paths.files_of(read)) as original:
        if is_lite_file:
            args.out.parent.mkdir(parents=True, exist_ok=True)
            files.replace(args.out, [result.lite])
        else:
            saving.save(result.contents, args.out)
    print(printable(f"Wrote {args.out}"))
    if original:
        print(printable(f"The original is kept as {original}"))
    return 0


def _size(model: Model) -> tuple[int, int]:
    """Its nodes, with those in functions; and the bytes of its graph and its variables."""
    from tfops.graphs import kernels

    graph_def = model.graph.to_graph_def()
    weights = sum(value.nbytes for value in model.variables.values())
    nodes = sum(node.ByteSize() for node in graph_def.node) + graph_def.library.ByteSize()
    return sum(1 for _ in kernels.all_nodes(graph_def)), nodes + weights
