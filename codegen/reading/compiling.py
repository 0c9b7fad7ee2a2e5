"""Compiles C++ and CUDA files into one op library, with TensorFlow's flags."""

import concurrent.futures
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from ..errors import GeneratorError
from . import cuda
from .flags import Flags, words

EXTENSIONS = (".cc", ".cpp", ".cxx", ".c++", ".cu")
CACHE = ".tfops-build"
_CUDA = (".cu", ".cu.cc")


def library(
    sources: Sequence[Path], cache: Path, flags: Flags, warn: Callable[[str], None]
) -> Path:
    """Returns the library, in `cache`. A file is compiled only if what the compiler sees changed.

    Linking is quick, and may read any file that the flags lead to, so it is always done.
    """
    sources = list(dict.fromkeys(source.resolve(strict=True) for source in sources))
    compiler, toolkit = _compiler(), _toolkit(sources, warn)
    cache.mkdir(parents=True, exist_ok=True)
    (cache / ".gitignore").write_text("*\n")

    def compiled(source: Path) -> str:
        return _compile(_command(source, compiler, toolkit, flags), source, cache)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, sources))
    libraries = [*_link_flags(sys.platform), *flags.link, *(toolkit.link_flags if toolkit else ())]
    result = cache / ("kernels.dll" if sys.platform == "win32" else "kernels.so")
    command = [*compiler, "-shared", *objects, *libraries, "-o", str(result)]
    _run(command, "the library does not link")
    return result


def _compiler() -> list[str]:
    given = words("CXX")
    # On Windows, only Clang takes these flags and has the ABI that TensorFlow was built with.
    usual = ["clang++"] if sys.platform == "win32" else ["c++", "g++", "clang++"]
    if found := next(filter(shutil.which, given[:1] or usual), None):
        return [found, *given[1:]]
    raise GeneratorError(
        f"CXX names the compiler {given[0]!r}, which is not installed"
        if given
        else f"no C++ compiler was found; install {' or '.join(usual[-2:])}, "
        "or name one in the variable CXX"
    )


def _toolkit(sources: Sequence[Path], warn: Callable[[str], None]) -> cuda.Toolkit | None:
    """By TensorFlow's convention, a `.cu.cc` file is also plain C++ where there is no CUDA."""
    files = [source for source in sources if source.name.lower().endswith(_CUDA)]
    toolkit = cuda.find() if files else None
    for file in () if toolkit else files:
        if file.suffix.lower() == ".cu":
            raise GeneratorError(f"{file.name} needs nvcc, which was not found; {cuda.HOW_TO_GET}")
        warn(f"{file.name} is compiled without CUDA, since nvcc was not found; {cuda.HOW_TO_GET}")
    return toolkit


def _command(
    source: Path, compiler: list[str], toolkit: cuda.Toolkit | None, own: Flags
) -> list[str]:
    # As system headers, TensorFlow's give no warnings.
    flags = [re.sub("^-I", "-isystem", flag) for flag in tf.sysconfig.get_compile_flags()]
    flags += ["-O2", "-DNDEBUG", *own.include, *["-DGOOGLE_CUDA=1"] * bool(toolkit)]
    host = ["-DNOMINMAX"] if sys.platform == "win32" else ["-fPIC"]
    if not (toolkit and source.name.lower().endswith(_CUDA)):
        return [
            *compiler,
            *flags,
            *host,
            *(toolkit.host_flags if toolkit else ()),
            *words("CXXFLAGS"),
        ]
    flags += [flag for flag in words("CXXFLAGS") if flag.startswith(("-D", "-U"))]
    flags = [re.sub("^-i(system|quote|dirafter)", "-isystem=", flag) for flag in flags]
    flags += ["-x", "cu", "--expt-relaxed-constexpr", *(f"-Xcompiler={flag}" for flag in host)]
    return [*toolkit.compiler, *flags, *words("NVCCFLAGS")]


def _link_flags(platform: str) -> list[str]:
    if platform == "win32":  # a DLL names the libraries of all that it imports
        folder = Path(tf.sysconfig.get_lib())
        return [str(file) for part in (folder, folder / "python") for file in part.glob("*.lib")]
    # Some of TensorFlow's symbols are only in the process that loads the library.
    late = ["-undefined", "dynamic_lookup"] if platform == "darwin" else []
    return [*tf.sysconfig.get_link_flags(), *late]


def _compile(command: list[str], source: Path, cache: Path) -> str:
    """Returns the path of the object file."""
    command = [*command, str(source)]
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
    macros = "-Xcompiler=-dD" if "--expt-relaxed-constexpr" in command else "-dD"  # for nvcc
    done = subprocess.run([*command, "-E", macros], capture_output=True)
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
