"""Finds the files that a model's path stands for."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

import tensorflow as tf

from tfops.errors import ModelError

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
ASSET_FOLDERS = ("assets", "assets.extra")
# What a SavedModel's folder holds besides its assets.
PARTS = (*SAVED_MODEL_FILES, "variables", "debug", "fingerprint.pb", "keras_metadata.pb")
CHECKPOINT_SUFFIX = re.compile(r"\.(meta|index|data-\d+-of-\d+)$")


def holds_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in SAVED_MODEL_FILES)


def graph_file(path: Path) -> Path:
    """Returns the file that holds the graph.

    The path may also be a SavedModel's folder, a folder of numbered versions, or a checkpoint's
    folder, prefix or any of its files.
    """
    if not path.is_dir():
        prefix = prefix_of(path)
        if path.name.endswith(".meta") or (prefix == os.fspath(path) and path.exists()):
            return path
        if (beside := Path(f"{prefix}.meta")).is_file():
            return beside
        if _has_index(prefix):
            raise _no_graph(path)
        return path
    if found := [path / name for name in SAVED_MODEL_FILES if (path / name).exists()]:
        return found[0]
    graphs = sorted(path.glob("*.meta"))
    latest = [graph for graph in graphs if prefix_of(graph) == _latest(path)]
    if latest or len(graphs) == 1:
        return (latest or graphs)[0]
    inner = sorted(
        each for each in path.iterdir() if os.access(each, os.X_OK) and holds_model(each)
    )
    if versions := [each for each in inner if each.name.isdecimal()]:
        return graph_file(max(versions, key=lambda version: int(version.name)))
    if not graphs and any(path.glob("*.index")):
        raise _no_graph(path)
    others = graphs or [*inner, *sorted(path.glob("*.pb")), *sorted(path.glob("*.pbtxt"))]
    hint = f"; choose one of {', '.join(each.name for each in others[:10])}" if others else ""
    raise ModelError(f"{path} is no SavedModel: it holds no saved_model.pb{hint}")


def prefix_of(file: Path) -> str:
    """Returns what the names of a checkpoint's files start with. It may end with a slash."""
    return CHECKPOINT_SUFFIX.sub("", os.fspath(file))


def checkpoint_prefix(graph: Path, is_saved_model: bool) -> str:
    if is_saved_model:
        return os.fspath(graph.parent / "variables" / "variables")
    own = prefix_of(graph) if graph.name.endswith(".meta") else os.fspath(graph.with_suffix(""))
    return own if os.path.isfile(own) or _has_index(own) else _latest(graph.parent) or own


def checkpoint_files(prefix: str) -> list[Path]:
    """A checkpoint of the oldest format is the one file that the prefix names."""
    patterns = (glob.escape(prefix) + suffix for suffix in ("", ".index", ".data-*-of-*"))
    return [Path(name) for each in patterns for name in glob.glob(each) if os.path.isfile(name)]


def asset_files(folder: Path) -> list[Path]:
    found = (path for name in ASSET_FOLDERS for path in sorted((folder / name).rglob("*")))
    return [path for path in found if path.is_file()]


def files_of(path: Path) -> list[Path]:
    """Returns every file of the model at this path, with the graph's first."""
    graph = graph_file(path)
    is_saved_model = graph.name in SAVED_MODEL_FILES
    has_checkpoint = is_saved_model or graph.name.endswith(".meta")
    weights = checkpoint_files(checkpoint_prefix(graph, is_saved_model)) if has_checkpoint else []
    return [graph, *weights, *(asset_files(graph.parent) if is_saved_model else ())]


def saved_model_around(path: Path) -> Path | None:
    """Returns the SavedModel of which this path is a part, or would be if it were written."""
    for spelling in (Path(os.path.abspath(path)), path.resolve()):
        for inner in (spelling, *spelling.parents):
            if inner.name in (*PARTS, *ASSET_FOLDERS) and holds_model(inner.parent):
                return inner.parent
    return None


def _no_graph(path: Path) -> ModelError:
    return ModelError(
        f"{path} is a checkpoint, which holds weights and no graph: give its SavedModel or its "
        ".meta file, or restore it in its program and call tf.saved_model.save"
    )


def _has_index(prefix: str) -> bool:
    return os.path.exists(f"{prefix}.index")


def _latest(folder: Path) -> str | None:
    """The file `checkpoint` names it, often by a path on the machine that wrote it."""
    state = tf.train.get_checkpoint_state(os.fspath(folder))
    if state is None:
        return None
    name = re.split(r"[/\\]", state.model_checkpoint_path)[-1]
    prefix = prefix_of(folder / f"{name}.index")
    return prefix if _has_index(prefix) else None
