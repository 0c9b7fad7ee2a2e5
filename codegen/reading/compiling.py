"""Compiles C++ files into one op library, with TensorFlow's flags."""

import concurrent.futures
import hashlib
import json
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
    """Returns the library, in `cache`. A step runs only if its command or its inputs changed."""
    sources = list(dict.fromkeys(source.resolve(strict=True) for source in sources))
    compiler = _compiler()
    cache.mkdir(parents=True, exist_ok=True)
    (cache / ".gitignore").write_text("*\n")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda source: _compile(compiler, source, cache), sources))
    flags = [*tf.sysconfig.get_link_flags(), *_words("LDFLAGS")]
    step = _Step([*compiler, "-shared", *objects, *flags], cache / "kernels.so")
    if not step.is_current():
        step.run("the library does not link")
        step.record(objects)
    return step.result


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
    """Returns the name of the object file."""
    # As system headers, TensorFlow's give no warnings and are not listed as inputs.
    flags = [re.sub("^-I", "-isystem", flag) for flag in tf.sysconfig.get_compile_flags()]
    flags += ["-O2", "-DNDEBUG", "-fPIC", *_words("CXXFLAGS"), "-MMD", "-MT", "inputs"]
    name = f"{hashlib.sha256(bytes(source)).hexdigest()[:16]}.o"
    listing = cache / f"{name}.d"
    step = _Step([*compiler, *flags, "-c", str(source)], cache / name)
    if not step.is_current():
        print(f"Compiling {source.name}", flush=True)
        step.run(f"{source} does not compile", "-MF", str(listing))
        rule = os.fsdecode(listing.read_bytes()).replace("\\\n", " ").replace("$$", "$")
        words = re.findall(r"(?:\\[ #]|\S)+", rule)[1:]
        step.record([os.path.abspath(re.sub(r"\\([ #])", r"\1", word)) for word in words])
    return name


class _Step:
    """A command that makes one file in the cache, and the record of its last run."""

    def __init__(self, command: list[str], result: Path) -> None:
        self._command = command
        self.result = result
        self._record = result.with_name(f"{result.name}.json")

    def is_current(self) -> bool:
        try:
            record = json.loads(self._record.read_bytes())
            return self.result.exists() and record == self._facts(record["inputs"])
        except (OSError, ValueError):
            return False

    def run(self, failure: str, *more: str) -> None:
        """The compiler's own words are passed on as they are."""
        self._record.unlink(missing_ok=True)
        words = [self._located(word) for word in self._command]
        done = subprocess.run(
            [*words, *more, "-o", str(self.result)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        sys.stderr.write(done.stdout)
        if done.returncode:
            raise GeneratorError(failure)

    def record(self, inputs: Sequence[str]) -> None:
        self._record.write_text(json.dumps(self._facts(inputs)))

    def _facts(self, inputs: Sequence[str]) -> dict[str, object]:
        digests = {
            name: hashlib.sha256((self.result.parent / name).read_bytes()).hexdigest()
            for name in inputs
        }
        return {"tensorflow": tf.__version__, "command": self._command, "inputs": digests}

    def _located(self, word: str) -> str:
        """Object files are recorded by name alone, so that a copy of the cache is current too."""
        path = self.result.parent / word
        return str(path) if word.endswith(".o") and path.exists() else word


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise GeneratorError(f"the variable {variable} cannot be read: {error}") from None
