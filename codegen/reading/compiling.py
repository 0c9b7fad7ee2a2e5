"""Compiles C++ files into one op library, with TensorFlow's flags."""

import concurrent.futures
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from ..errors import GeneratorError

EXTENSIONS = (".cc", ".cpp", ".cxx", ".c++")
CACHE = ".tfops-build"


def library(sources: Sequence[Path], cache: Path) -> Path:
    """Returns the library, in `cache`. A file is compiled only if what the compiler sees changed.

    Linking is quick, and may read any file that the flags lead to, so it is always done.
    """
    sources = list(dict.fromkeys(source.resolve(strict=True) for source in sources))
    compiler = _compiler()
    cache.mkdir(parents=True, exist_ok=True)
    (cache / ".gitignore").write_text("*\n")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda source: _compile(compiler, source, cache), sources))
    flags, result = [*tf.sysconfig.get_link_flags(), *_words("LDFLAGS")], cache / "kernels.so"
    _run([*compiler, "-shared", *objects, *flags, "-o", str(result)], "the library does not link")
    return result


def _compiler() -> list[str]:
    given = _words("CXX")
    if found := next(filter(shutil.which, given[:1] or ["c++", "g++", "clang++"]), None):
        return [found, *given[1:]]
    raise GeneratorError(
        f"CXX names the compiler {given[0]!r}, which is not installed"
        if given
        else "no C++ compiler was found; install g++ or clang++, or name one in the variable CXX"
    )


def _compile(compiler: list[str], source: Path, cache: Path) -> str:
    """Returns the path of the object file."""
    # As system headers, TensorFlow's give no warnings.
    flags = [re.sub("^-I", "-isystem", flag) for flag in tf.sysconfig.get_compile_flags()]
    command = [*compiler, *flags, "-O2", "-DNDEBUG", "-fPIC", *_words("CXXFLAGS"), str(source)]
    result = cache / f"{hashlib.sha256(bytes(source)).hexdigest()[:16]}.o"
    record, digest = result.with_suffix(".sha256"), _digest(command)
    if not (result.exists() and record.exists() and record.read_bytes() == digest):
        print(f"Compiling {source.name}", flush=True)
        record.unlink(missing_ok=True)
        _run([*command, "-c", "-o", str(result)], f"{source} does not compile")
        record.write_bytes(digest)
    return str(result)


def _digest(command: list[str]) -> bytes:
    """Of the command, and of the source with all its headers and the compiler's own macros."""
    done = subprocess.run([*command, "-E", "-dD"], capture_output=True)
    listed = [Path(word[1:]) for word in command if word.startswith("@")]  # files of further flags
    parts = [repr((command, done.returncode)).encode(), done.stdout]
    parts += [file.read_bytes() for file in listed if file.is_file()]
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()


def _run(command: list[str], failure: str) -> None:
    """The compiler's own words are passed on as they are."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    sys.stderr.write(done.stdout)
    if done.returncode:
        raise GeneratorError(failure)


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise GeneratorError(f"the variable {variable} cannot be read: {error}") from None
