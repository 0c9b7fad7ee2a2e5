"""`tfops run`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tfops.cli import model_options, paths
from tfops.schema.text import printable


def main(argv: Sequence[str], prog: str) -> int:
    parser = argparse.ArgumentParser(
        prog=prog, description="Run a model once, and record its results for `compare --expect`."
    )
    parser.add_argument("model", type=paths.path, metavar="MODEL", help=model_options.KINDS)
    parser.add_argument(
        "--out", type=paths.path, metavar="FILE.npz", help="write the outputs, and any drawn inputs"
    )
    parser.add_argument("--device", help="such as gpu")
    parser.add_argument("--jit", action="store_true", help="compile it with XLA")
    parser.add_argument(
        "--check-finite",
        action="store_true",
        help="name the first node that makes a NaN or an infinity, and exit 1",
    )
    parser.add_argument(
        "--profile", action="store_true", help="list the time by op type, and the slowest nodes"
    )
    model_options.add(parser)
    model_options.add_feeds(parser)
    args = parser.parse_args(argv)
    return model_options.run(prog, args, lambda: _run(args))


def _run(args: argparse.Namespace) -> int:
    import numpy as np
    import tensorflow as tf

    from tfops.graphs import files
    from tfops.models import finite, profiling, signatures
    from tfops.models.comparing import comparison, recorded
    from tfops.models.comparing.backends import SessionBackend, Settings
    from tfops.models.comparing.planning import Options
    from tfops.models.model import contents_of
    from tfops.schema import npz

    if args.out:
        paths.require_report_place("--out", args.out, [args.model, args.feeds])
    model = model_options.load(args.model, args, args.signature).model
    model_options.warn_of_io(model, args.model, args)
    name = signatures.choose(model.signatures, args.signature, args.model)
    given = model_options.feeds(args.feeds)
    settings = Settings(args.device, args.jit, args.allow_io)
    backend = SessionBackend(contents_of(model), settings)
    options = Options(given, dict(args.input), dict(args.range), name, seed=args.seed)
    feeds, results = comparison.run_once(backend, options)
    drawn = {key: x for key, x in feeds.items() if not {key, key.removesuffix(":0")} & given.keys()}
    for key, array in recorded.as_arrays(results, {}).items():
        shown = " ".join(np.array2string(array.ravel(), precision=5, threshold=8).split())
        print(printable(f"{key}: {tf.as_dtype(array.dtype).name}{list(array.shape)} {shown[:200]}"))
    for note in backend.notes:
        print(printable(note))
    if drawn:
        print(printable(f"These inputs were drawn at random: {', '.join(drawn)}"))
    if args.out:
        files.replace(args.out, [npz.to_bytes(recorded.as_arrays(results, drawn))])
        print(printable(f"Wrote {args.out}"))
    if args.profile:
        served = SessionBackend(contents_of(model), settings._replace(is_optimised=True))
        print(*map(printable, profiling.lines(served, name, feeds)), sep="\n")
    fault = (
        finite.first_fault(contents_of(model), backend, name, feeds) if args.check_finite else []
    )
    if args.check_finite:
        print(*map(printable, fault or ["No node makes a NaN or an infinity."]), sep="\n")
    return 1 if fault else 0
