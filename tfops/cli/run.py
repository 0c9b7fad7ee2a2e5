"""Run a model once, and record its results for `compare --expect`."""

from __future__ import annotations

import argparse

import tfops
from tfops.cli import options, printing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=options.path, metavar="MODEL", help=options.KINDS)
    parser.add_argument(
        "--out",
        type=options.path,
        metavar="FILE.npz",
        help="write the outputs, and any drawn inputs",
    )
    parser.add_argument("--device", help="cpu or gpu (default: a GPU, if there is one)")
    parser.add_argument("--jit", action="store_true", help="compile it with XLA")
    parser.add_argument(
        "--check-finite",
        action="store_true",
        help="name the first node that makes a NaN or an infinity, and exit 1",
    )
    parser.add_argument(
        "--profile", action="store_true", help="list the time by op type, and the slowest nodes"
    )
    options.add_model(parser)
    options.add_feeds(parser)


def run(args: argparse.Namespace) -> int:
    out = options.report_file("--out", args.out, args.model, *options.feed_files(args))
    model = options.load(args).with_constants(dict(args.set))
    place = {"device": args.device, "jit": args.jit, "allow_io": args.allow_io}
    recording = model.record(
        args.feeds, shapes=options.shapes(args), ranges=dict(args.range), seed=args.seed, **place
    )
    print(recording)
    if out:
        out.write_arrays(recording.arrays)
        printing.say(f"Wrote {args.out}")
    if args.profile:
        print(model.profile(recording.feeds, **place))
    if args.check_finite:
        try:
            model.check_finite(recording.feeds, **place)
        except tfops.NotFiniteError as error:
            print(error)
            return 1
        print("No node makes a NaN or an infinity.")
    return 0
