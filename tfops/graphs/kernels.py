"""What TensorFlow's kernel registry says, which needs no device to be present."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from tfops.errors import DeviceError
from tfops.graphs import devices
from tfops.runtime.registry import describe
from tfops.runtime.tf import op_registry
from tfops.schema.protos import GraphDef, KernelDef, NodeDef
from tfops.schema.traits import Trait

_XLA = "XLA_CPU_JIT"
# XLA takes these as arguments, or makes loops and branches of them.
_AROUND_XLA = (Trait.PLACEHOLDER, Trait.VARIABLE, Trait.OLD_CONTROL_FLOW)


def unregistered(graph_def: GraphDef, device: str) -> list[str]:
    """Names the nodes for which the registry has no kernel on a device, or with "xla"."""
    if device == "xla":
        _register_xla_kernels()
    device_type = _XLA if device == "xla" else devices.parse_device(device).device_type
    is_built_for = any(k.device_type == device_type for k in op_registry.kernels("MatMul"))
    if not (is_built_for or (device_type and tf.config.list_physical_devices(device_type))):
        raise DeviceError(f"this build of TensorFlow has no kernels for the device {device!r}")
    functions = {function.signature.name for function in graph_def.library.function}
    return [
        name
        for name, node in all_nodes(graph_def)
        if not (node.op in functions or has_kernel(node.op, device_type, dtypes_of(node)))
        if not (device == "xla" and describe(node.op).has(*_AROUND_XLA))
    ]


def has_kernel(op_type: str, device_type: str, dtypes: Mapping[str, list[int]]) -> bool:
    """`dtypes` holds the enums of those type attrs that are known."""
    return _kernel(op_type, device_type, dtypes) is not None


def works_in_host_memory(node: NodeDef) -> bool:
    """Whether its GPU kernel is one in name only, as most for int32 are: the CPU does the work."""
    kernel, op_def = _kernel(node.op, "GPU", dtypes_of(node)), op_registry.op_def(node.op)
    if kernel is None or op_def is None or not op_def.input_arg:
        return False
    return {arg.name for arg in (*op_def.input_arg, *op_def.output_arg)} <= {
        *kernel.host_memory_arg
    }


def _kernel(op_type: str, device_type: str, dtypes: Mapping[str, list[int]]) -> KernelDef | None:
    """The device's own comes before one for any device."""
    fitting = (
        kernel
        for kind in ([_XLA] if device_type == _XLA else [device_type, "DEFAULT"])
        for kernel in op_registry.kernels(op_type)
        if kernel.device_type == kind
        and not kernel.label
        and all(
            set(dtypes.get(constraint.name, ())) <= set(constraint.allowed_values.list.type)
            for constraint in kernel.constraint
        )
    )
    return next(fitting, None)


def devices_with_kernel(op_type: str) -> list[str]:
    """Of "CPU", "GPU" and "XLA"."""
    _register_xla_kernels()
    found = {kernel.device_type for kernel in op_registry.kernels(op_type)}
    found |= {"CPU", "GPU"} if "DEFAULT" in found else set()
    found |= {"XLA"} if _XLA in found else set()
    return [device for device in ("CPU", "GPU", "XLA") if device in found]


@functools.cache
def _register_xla_kernels() -> None:
    """They appear in the registry only once something has been compiled."""
    with tf.init_scope(), tf.device("/cpu:0"):
        tf.function(lambda x: x + x, jit_compile=True, autograph=False)(tf.constant(1.0))
    op_registry.kernels.cache_clear()


def all_nodes(graph_def: GraphDef) -> Iterator[tuple[str, NodeDef]]:
    """Those inside functions too, as `function/node`."""
    yield from ((node.name, node) for node in graph_def.node)
    for function in graph_def.library.function:
        yield from ((f"{function.signature.name}/{n.name}", n) for n in function.node_def)


def dtypes_of(node: NodeDef) -> dict[str, list[int]]:
    """As `has_kernel` takes them."""
    op_def = op_registry.op_def(node.op)
    values: dict[str, Any] = {a.name: a.default_value for a in op_def.attr} if op_def else {}
    values.update(node.attr)
    return {name: [v.type] if v.type else list(v.list.type) for name, v in values.items()}
