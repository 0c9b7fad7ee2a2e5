"""Puts a SavedModel in a folder, so that a save that fails leaves what was there."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from tfops.models.reading.locating import PARTS, SAVED_MODEL_FILES, holds_model

# What belongs to a model that is replaced. Anything else in its folder stays. TensorFlow Serving
# would apply the last two to the new model.
REPLACED = (
    *PARTS,
    "assets",
    "assets.extra/saved_model_config.pb",
    "assets.extra/tf_serving_warmup_requests",
)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[str]:
    """Gives an empty folder to write in, whose files come to `path` if the block succeeds."""
    if "://" in os.fspath(path):  # one of TensorFlow's own file systems, which cannot swap folders
        yield os.fspath(path)
        return
    target = Path(path).resolve()
    with contextlib.ExitStack() as stack:
        is_new = not target.exists()
        if not is_new:
            stack.enter_context(_locked(target))
        scratch = (target.parent if is_new or _may_swap(target) else target) / scratch_name()
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        draft = scratch / "new"
        tf.io.gfile.makedirs(os.fspath(draft))
        yield os.fspath(draft)
        files = sorted(file for file in draft.rglob("*") if file.is_file())
        for file in files:
            with file.open("ab") as opened:
                os.fsync(opened.fileno())
        if is_new:
            try:
                draft.rename(target)
                return
            except OSError:
                if not target.is_dir():
                    raise
            stack.enter_context(_locked(target))  # another save has come first
        if not (_may_swap(target) and _swap(draft, target)):
            _move_in([file.relative_to(draft) for file in files], draft, target, scratch / "old")


def scratch_name() -> str:
    return f".tfops-{uuid.uuid4().hex}"


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Has other saves to this folder wait, in any process, where its file system can lock."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    while True:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(descriptor), folder.stat()):  # or it was swapped meanwhile
                yield
                return
        finally:
            os.close(descriptor)


def _may_swap(target: Path) -> bool:
    return (
        holds_model(target)
        and os.access(target.parent, os.W_OK)
        and not (os.path.ismount(target) or Path.cwd().is_relative_to(target))
    )


def _swap(draft: Path, target: Path) -> bool:
    """In one step, which only Linux has, and not on every file system."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if exchange is None:
        return False

    def link(source: str, place: str) -> None:
        if not os.path.lexists(place):
            os.link(source, place)

    old = {target / name for name in REPLACED}
    if (extra := target / "assets.extra").is_dir() and old.issuperset(extra.iterdir()):
        old.add(extra)
    try:
        shutil.copytree(
            target,
            draft,
            symlinks=True,
            ignore=lambda folder, names: [n for n in names if Path(folder, n) in old],
            copy_function=link,
            dirs_exist_ok=True,
        )
    except OSError:
        return False
    return not exchange(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE)


def _move_in(files: list[Path], draft: Path, target: Path, old: Path) -> None:
    """The graph goes first and comes last, so that it never stands beside other weights."""
    files.sort(key=lambda file: str(file) in SAVED_MODEL_FILES)
    replaced = [*map(Path, REPLACED), *files] if holds_model(target) else files
    moves = [(target / name, old / name) for name in replaced]
    moves += [(draft / name, target / name) for name in files]
    done = []
    try:
        for source, place in moves:
            if os.path.lexists(source):
                place.parent.mkdir(parents=True, exist_ok=True)
                source.replace(place)
                done.append((source, place))
    except BaseException:
        for source, place in reversed(done):
            place.replace(source)
        raise
