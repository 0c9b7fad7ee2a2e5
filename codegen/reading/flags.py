"""A user's include and link flags. A package keeps them, so that a later build needs none."""

import dataclasses
import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from ..errors import GeneratorError
from ..writing.output import MARK

FILE = "_flags.toml"
_INCLUDES = ("-I", "-isystem", "-iquote", "-idirafter")
_WITH_PATH = re.compile(f"({'|'.join(_INCLUDES)}|-L|(?!-))(.+)", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Flags:
    include: list[str]
    link: list[str]

    @classmethod
    def given(cls, include: Sequence[str], link: Sequence[str]) -> Self:
        """Those of the command line, and those in CXXFLAGS and LDFLAGS."""
        own = [flag for flag in words("CXXFLAGS") if flag.startswith(_INCLUDES)]
        return cls([*include, *own], [*link, *words("LDFLAGS")])

    def or_kept(self, package: Path) -> Self:
        """Takes from the package each kind of which none is given."""
        if not (file := package / FILE).exists():
            return self
        try:
            kept = tomllib.loads(file.read_text("utf-8-sig"))
            include, link = (_moved(kept[kind], package, Path()) for kind in ("include", "link"))
        except (ValueError, KeyError, TypeError) as error:
            raise GeneratorError(f"{file} cannot be read ({error}); delete it") from None
        return dataclasses.replace(self, include=self.include or include, link=self.link or link)

    def files(self, package: Path) -> dict[str, str]:
        """Paths are kept relative to the package, but for those of the system's folders."""
        lines = [
            f"# {MARK}",
            "# The libraries are built with these. Delete this file to drop them.",
        ]
        for kind, flags in dataclasses.asdict(self).items():
            lines.append(
                f"{kind} = {json.dumps(_moved(flags, Path(), package), ensure_ascii=False)}"
            )
        return {FILE: "\n".join(lines) + "\n"} if self.include or self.link else {}


def words(variable: str) -> list[str]:
    """Returns the flags in an environment variable. A folder is joined to its flag."""
    text = os.environ.get(variable, "").replace(os.sep, "/")  # a backslash would be an escape
    try:
        return list(_joined(iter(shlex.split(text))))
    except ValueError as error:
        raise GeneratorError(f"the variable {variable} cannot be read: {error}") from None


def _joined(flags: Iterator[str]) -> Iterator[str]:
    for flag in flags:
        yield flag + next(flags, "") if flag in (*_INCLUDES, "-L", "-l") else flag


def _moved(flags: Sequence[str], start: Path, end: Path) -> list[str]:
    """Makes the paths that are relative to one folder relative to another."""

    def moved(flag: str) -> str:
        if not (found := _WITH_PATH.fullmatch(flag)):
            return flag
        path = (start / found[2]).resolve()
        if not path.exists() or (os.path.isabs(found[2]) and not path.is_relative_to(Path.cwd())):
            return flag
        return found[1] + Path(os.path.relpath(path, end.resolve())).as_posix()

    return [*map(moved, flags)]
