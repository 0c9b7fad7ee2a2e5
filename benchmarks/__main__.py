"""`python -m benchmarks [NAME ...]` runs the benchmarks, and exits 1 if a target is missed."""

import argparse
import importlib
import os
import sys

from benchmarks import vision
from benchmarks.timing import report

NAMES = [
    "building",
    "routes",
    "eager",
    "sessions",
    "startup",
    "shapes",
    "ir",
    "models",
    "simplifying",
    "optimizing",
    "faster",
    "deploying",
    "comparing",
    "faults",
    "vision",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES + vision.PARTS)}"
)
chosen = parser.parse_args().names or NAMES
if unknown := set(chosen) - {*NAMES, *vision.PARTS}:
    parser.error(f"no such benchmark: {', '.join(unknown)}")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
met = [
    report(vision.results(name))
    if name in vision.PARTS
    else report(importlib.import_module(f"benchmarks.{name}").results())
    for name in chosen
]
sys.exit(0 if all(met) else 1)
