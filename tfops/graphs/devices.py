"""The names that users and models give devices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfops.errors import DeviceError

_NO_GPU = (
    " This TensorFlow sees no GPU; on Linux with an NVIDIA driver, "
    "pip install 'tensorflow[and-cuda]' adds what it needs."
)


def parse_device(device: object) -> tf.DeviceSpec:
    """Takes "cpu", "gpu" or a TensorFlow device string."""
    text = f"/device:{device.upper()}:0" if device in ("cpu", "gpu", "CPU", "GPU") else device
    try:
        if isinstance(text, str) and text:
            return tf.DeviceSpec.from_string(text)
    except ValueError:
        pass
    raise DeviceError(
        f"device {device!r} is not 'cpu', 'gpu' or a device string such as '/device:GPU:1'"
    )


def matching(wanted: tf.DeviceSpec, available: Sequence[str]) -> list[tf.DeviceSpec]:
    specs = map(tf.DeviceSpec.from_string, available)
    return [spec for spec in specs if spec.make_merged_spec(wanted) == spec]


def require_device(wanted: tf.DeviceSpec, available: Sequence[str]) -> None:
    if matching(wanted, available):
        return
    no_gpu = wanted.device_type == "GPU" and not any("GPU" in name for name in available)
    raise DeviceError(
        f"there is no device {wanted.to_string()}; there are {', '.join(available)}."
        + _NO_GPU * no_gpu
    )


def kind_of(device: str | None) -> str | None:
    """Returns "CPU", "GPU" or another type; or None if the choice is left to TensorFlow."""
    return parse_device(device).device_type if device else None


def localised(device: str, counts: Mapping[str, int]) -> str:
    """Keeps as much of an assignment as holds on a machine with this many devices of each type."""
    spec = tf.DeviceSpec.from_string(device)
    if not (count := counts.get(spec.device_type or "", 0)):
        return ""
    index = spec.device_index if (spec.device_index or 0) < count else None
    return str(tf.DeviceSpec(device_type=spec.device_type, device_index=index).to_string())


def is_portable(device: str) -> bool:
    """Whether an assignment holds on every machine."""
    spec = tf.DeviceSpec.from_string(device)
    is_local = spec.job in (None, "localhost") and not (spec.replica or spec.task)
    return is_local and spec.device_type in (None, "CPU") and not spec.device_index


def short_name(device: str) -> str:
    """Returns "the CPU", or a name such as "GPU:0"."""
    spec = parse_device(device)
    is_cpu = spec.device_type == "CPU"
    return "the CPU" if is_cpu else f"{spec.device_type}:{spec.device_index or 0}"
