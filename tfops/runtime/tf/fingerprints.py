"""The fingerprint of a SavedModel."""

from __future__ import annotations

from collections.abc import Callable

from tfops.runtime.tf.lookup import private

# Writes `fingerprint.pb` into a finished folder. A model loads without one.
write: Callable[[str], None] = private("saved_model.fingerprinting_utils:write_fingerprint") or (
    lambda folder: None
)
