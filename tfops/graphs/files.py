"""Writes a file so that it is never half of one."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path


def replace(path: str | os.PathLike[str], chunks: Iterable[bytes]) -> None:
    """The file is written beside its place and then moved there."""
    if Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout
        with open(path, "wb") as stream:
            stream.writelines(chunks)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
