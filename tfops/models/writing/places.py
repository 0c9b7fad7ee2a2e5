"""The guards that keep a model or a report from being written over another model, or an input."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tfops.errors import ArgumentValueError, Error, ModelError
from tfops.graphs import files
from tfops.models.reading import formats, locating
from tfops.models.reading.files import read_all
from tfops.schema import npz

_FILE_SUFFIXES = (".pb", ".pbtxt", ".json")


# A folder with such a name would pass for a file of another format.
_FOREIGN_SUFFIXES = """
    .bin .ckpt .engine .gguf .gz .h5 .hdf5 .keras .lite .meta .mlmodel .mlpackage .npy .npz .onnx
    .pkl .pt .pth .safetensors .tar .tflite .tgz .zip
""".split()  # noqa: SIM905


def is_single_file(path: Path) -> bool:
    return path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir()


def require_place(path: Path) -> None:
    """Raises a ModelError if no model can be saved at this path."""
    if path.name in locating.SAVED_MODEL_FILES:
        raise ModelError(f"{path} is part of a SavedModel; give the folder instead")
    if folder := locating.saved_model_around(path):
        raise ModelError(f"{path} is part of the SavedModel {folder}; give a folder of its own")
    if path.is_dir():
        others = sorted(each.name for each in path.glob("[!.]*"))
        if others and not locating.holds_model(path):
            problem = f"{path} holds {others[0]!r} and no model"
            raise ModelError(f"{problem}; choose a new or empty folder")
    elif path.suffix.lower() in _FOREIGN_SUFFIXES:
        raise ModelError(
            f"{path}: tfops writes no {path.suffix} model here. It writes a SavedModel folder, a "
            ".pb, a .pbtxt or an IR .json, and `Model.to_tflite` writes a .tflite"
        )


# A file with such a name is taken for a model even if it is damaged.
_MODEL_SUFFIXES = (".pb", ".pbtxt", ".ckpt", ".tflite", ".onnx", ".keras", ".h5")


def _is_model_file(file: Path) -> bool:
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
        return bool(read_all(file))
    return False


def require_no_input(out: Path, model: Sequence[Path], others: Sequence[Path] = ()) -> None:
    """Refuses to write a model into the parts of another, or onto an input but the graph's file.

    `model` holds the files that it was read from, with the graph's first.
    """
    if folder := locating.saved_model_around(out):
        raise ArgumentValueError(f"{out} is part of the SavedModel {folder}; give a folder")
    if out.is_file() and any(
        file.exists() and out.samefile(file) for file in (*model[1:], *others)
    ):
        raise ArgumentValueError(f"it would overwrite {out}, which is an input")


class ReportFile:
    """The place for a report, a picture or arrays, which is never an input or a model's file.

    Args:
        path: It is checked at once, before any long work.
        inputs: The paths of the models and the other files that the work reads.

    Raises:
        ArgumentValueError: Writing there would lose a file, or its folder does not exist.
    """

    def __init__(
        self, path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str] | None] = ()
    ) -> None:
        self.path = place = Path(path)
        if place.is_dir() or not place.resolve().parent.is_dir():
            raise ArgumentValueError(f"cannot write a file at {place}")
        if place.exists() and any(map(place.samefile, _files_of(inputs))):
            raise ArgumentValueError(f"it would overwrite {place}, which is an input")
        if folder := locating.saved_model_around(place):
            raise ArgumentValueError(f"it would overwrite {place}, part of the model {folder}")
        if place.is_file() and _is_model_file(place.resolve()):
            raise ArgumentValueError(f"it would overwrite {place}, which is a model's file")

    def write(self, text: str) -> None:
        """Writes text as UTF-8. If that fails, a file that was there is left as it was."""
        files.replace(self.path, [text.encode()])

    def write_arrays(self, arrays: Mapping[str, object]) -> None:
        """Writes an `.npz` file, which `feeds` and `expect` read. It may hold strings too."""
        files.replace(self.path, [npz.to_bytes(npz.flattened(arrays))])


def _files_of(inputs: Iterable[str | os.PathLike[str] | None]) -> list[Path]:
    found = []
    for each in filter(None, inputs):
        found += [Path(each)] * Path(each).is_file()
        with contextlib.suppress(Error, OSError):  # that is reported when it is read
            found += [file for file in locating.files_of(Path(each)) if file.exists()]
    return found
