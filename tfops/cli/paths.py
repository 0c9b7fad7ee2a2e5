"""The paths that commands are given, and the guards that keep them from losing a model."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from tfops.errors import ArgumentValueError, Error

# A file with such a name is taken for a model even if it is damaged.
_MODEL_SUFFIXES = (".pb", ".pbtxt", ".ckpt", ".tflite", ".onnx", ".keras", ".h5")


def path(text: str) -> Path:
    """For argparse. A shell leaves the `~` in `--out=~/net` as it is."""
    return Path(os.path.expanduser(text))


def require_report_place(option: str, report: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuses to put a report, a picture or arrays onto an input, or onto any model's file."""
    from tfops.models.reading import locating

    if report.is_dir() or not report.resolve().parent.is_dir():
        raise ArgumentValueError(f"{option}: cannot write a file at {report}")
    if report.exists() and any(map(report.samefile, files_of(inputs))):
        raise ArgumentValueError(f"{option} would overwrite {report}, which is an input")
    if folder := locating.saved_model_around(report):
        raise ArgumentValueError(f"{option} would overwrite {report}, part of the model {folder}")
    if report.is_file() and _is_model_file(report.resolve()):
        raise ArgumentValueError(f"{option} would overwrite {report}, which is a model's file")


def require_model_place(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuses to write a model into the parts of another, or onto an input that is no graph."""
    from tfops.models.reading import locating

    files = files_of(inputs)
    if out.is_file() and files and out.samefile(files[0]) and out.name != "saved_model.pb":
        return
    if folder := locating.saved_model_around(out):
        raise ArgumentValueError(f"--out: {out} is part of the SavedModel {folder}; give a folder")
    if out.is_file() and any(map(out.samefile, files)):
        raise ArgumentValueError(f"--out would overwrite {out}, which is an input")


def files_of(inputs: Iterable[Path | None]) -> list[Path]:
    from tfops.models.reading import locating

    found = []
    for each in filter(None, inputs):
        with contextlib.suppress(Error, OSError):  # the command reports that when it reads it
            found += [file for file in locating.files_of(each) if file.exists()]
    return found


def _is_model_file(file: Path) -> bool:
    from tfops.models.reading import files, formats, locating

    head = formats.head_of(file)
    if not head or head.startswith((b'{\n  "ok"', b"digraph")):  # an earlier report
        return False
    if known := formats.recognised(head):
        return known.is_model
    if file.suffix.lower() in _MODEL_SUFFIXES or locating.CHECKPOINT_SUFFIX.search(file.name):
        return True
    if head.startswith(b"model_checkpoint_path:"):
        return True
    with contextlib.suppress(Error), warnings.catch_warnings(action="ignore"):
        return bool(files.read_all(file))
    return False
