"""`--ops PATH`: makes a user's own ops known to a command."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import functools
import importlib
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib import util
from pathlib import Path

from tfops.cli import paths
from tfops.errors import ArgumentValueError

_GENERATOR = "tfops.codegen.command"


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ops",
        action="append",
        default=[],
        type=paths.path,
        dest="own_ops",
        metavar="PATH",
        help="your own ops: a generated package, or an op library",
    )


def folders(paths: Sequence[Path]) -> list[Path]:
    """The folder of each package. That of a library is generated."""
    return [_generate(path) if path.is_file() else path.resolve() for path in paths]


@functools.cache
def load(folder: Path) -> str:
    """Imports a package, with its libraries, and returns its name."""
    from tfops.runtime import packages  # late, so that --help does not load TensorFlow

    init = folder / "__init__.py"
    if not (init.is_file() and (folder / "index.json").is_file()):
        problem = "is not a generated package" if folder.exists() else "does not exist"
        raise ArgumentValueError(f"--ops: {folder} {problem}")
    name = re.sub(r"\W", "_", folder.name)
    while (taken := util.find_spec(name)) and Path(taken.origin or "").resolve() != init:
        name += "_"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, init)
        assert spec and spec.loader
        sys.modules[name] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    packages.load_libraries(name)
    return name


def _generate(source: Path) -> Path:
    parent = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, parent, ignore_errors=True)  # its modules are loaded on demand
    out, complaints = parent / re.sub(r"\W|^(?=\d)", "_", source.stem), io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(complaints):
        arguments = [str(source.absolute()), "--out", str(out)]
        status = importlib.import_module(_GENERATOR).main(arguments, prog="--ops")
    if status:
        raise ArgumentValueError(complaints.getvalue().strip().replace(": error:", ":", 1))
    return out.resolve()
