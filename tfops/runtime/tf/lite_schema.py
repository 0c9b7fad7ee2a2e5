"""TensorFlow's reader of TensorFlow Lite files."""

from __future__ import annotations

from typing import Any

from tfops.runtime.tf.lookup import private


def model_in(content: bytes | bytearray) -> Any:
    """The root table of the flatbuffer. Its arrays are views of `content`."""
    path, feature = "schema_py_generated:Model.GetRootAs", "reading a TensorFlow Lite file"
    return private(path, feature, package="tensorflow.lite.python")(content)
