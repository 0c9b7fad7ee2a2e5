"""Makes a user's own ops known to this process: their packages, and Python that adds to them."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import io
import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from importlib import machinery, util
from pathlib import Path
from typing import TypeAlias

from tfops.errors import ArgumentValueError
from tfops.runtime import packages

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_GENERATOR = "tfops.codegen.command"


def load_ops(own_ops: Paths = (), imports: Sequence[str] = ()) -> list[str]:
    """Loads your own ops, as `--ops` and `--import` do, and returns the names of their packages.

    Args:
        own_ops: A path, or several: of a generated package or project, an op library or a C++ file.
        imports: Python files or modules that register gradients, lowerings or shape rules.

    Raises:
        ArgumentValueError: One of them does not exist, does not compile, or raises an error.
    """
    return load_all(folders(own_ops), [imports] if isinstance(imports, str) else imports)


def folders(paths: Paths) -> list[Path]:
    """The folder of each package. That of a library or a C++ file is generated."""
    given = map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths)
    return [_generate(path) if path.is_file() else _package_in(path.resolve()) for path in given]


def load_all(package_folders: Sequence[Path], imports: Sequence[str]) -> list[str]:
    """Imports the packages, and then the modules, which may use them. Returns the packages."""
    names = [*map(load, package_folders)]
    for module in imports:
        _import(module)
    for package in packages.imported():  # which would wait for the first use of an op
        packages.load_libraries(package)
    return names


def _is_package(folder: Path) -> bool:
    indexes = ("_index.py", "index.json")
    return (folder / "__init__.py").is_file() and any((folder / n).is_file() for n in indexes)


def _package_in(folder: Path) -> Path:
    """A project stands for its one generated package."""
    inner = [*filter(_is_package, folder.iterdir())] if (folder / "pyproject.toml").exists() else []
    return inner[0] if len(inner) == 1 and not _is_package(folder) else folder


def _import(module: str) -> None:
    """A file sees its neighbours, as a script does. A module may be in the working directory."""
    file = Path(os.path.expanduser(module)).resolve()
    is_file = file.suffix == ".py" or file.is_file()
    if is_file and not file.is_file():
        raise ArgumentValueError(f"`imports`: {module} does not exist")
    folder = file.parent if is_file else Path.cwd()
    while is_file and (folder / "__init__.py").exists():
        folder = folder.parent
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        if is_file and folder == file.parent:
            _run(file)
        elif is_file:  # it is part of a package, and may import from that
            importlib.import_module(".".join(file.relative_to(folder).with_suffix("").parts))
        else:
            importlib.import_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        where = "".join([module, *lines[-1:]])
        raise ArgumentValueError(f"`imports`: {where}: {type(error).__name__}: {error}") from error


def _run(file: Path) -> None:
    """Once, and under its own name if that is free, so that no later import runs it again."""
    name = file.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return
        name += "_"
    spec = util.spec_from_loader(name, loader := machinery.SourceFileLoader(name, str(file)))
    assert spec
    sys.modules[name] = util.module_from_spec(spec)
    try:
        loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise


@functools.cache
def load(folder: Path) -> str:
    """Imports a package, with its libraries, and returns its name."""
    init = folder / "__init__.py"
    if not _is_package(folder):
        problem = "is not a generated package" if folder.exists() else "does not exist"
        raise ArgumentValueError(f"`own_ops`: {folder} {problem}")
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
        status = importlib.import_module(_GENERATOR).main(arguments, prog="`own_ops`")
    if status:
        *compilers, own = complaints.getvalue().strip().split("\n")
        sys.stderr.writelines(f"{line}\n" for line in compilers)
        raise ArgumentValueError(own.replace(": error:", ":", 1))
    return out.resolve()
