"""Compiles running_max.cc into the folder given, and writes the package `example_ops` beside it."""

import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from tfops import cli


def main(folder: Path) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    source, library = Path(__file__).with_name("running_max.cc"), folder / "running_max.so"
    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-DNDEBUG", "-w", source, "-o", library, *flags], check=True
    )
    return cli.main(["generate", str(library), "--out", str(folder / "example_ops")])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else "build")))
