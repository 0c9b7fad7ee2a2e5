"""Keeps a copy of a model that is about to be replaced by one that was made from it."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfops.errors import Error
from tfops.models.writing import folders


@contextlib.contextmanager
def keeping(out: Path, files: Iterable[Path]) -> Iterator[Path | None]:
    """Copies what is at `out` to a free name beside it, if writing there would replace these files.

    It gives that name. The copy is removed if the block raises an error, since a write that
    fails changes nothing.
    """
    target = out.resolve()
    replaced = [target / name for name in folders.REPLACED] if target.is_dir() else [target]
    places = (p for f in files for p in (f.resolve(), f.parent.resolve() / f.name))
    if not any(place.is_relative_to(old) for place in places for old in replaced):
        yield None
        return
    stem, suffix = (target.name, "") if target.is_dir() else (target.stem, target.suffix)
    names = (f"{stem}.orig{index if index > 1 else ''}{suffix}" for index in itertools.count(1))
    copy = next(p for p in map(target.with_name, names) if not os.path.lexists(p))
    draft = target.with_name(folders.scratch_name())
    try:
        if target.is_dir():
            shutil.copytree(target, draft, symlinks=True)
        else:
            shutil.copy2(target, draft)
        draft.rename(copy)
        try:
            yield copy
        except (Error, OSError):
            copy.rename(draft)
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)
