"""The session of a model, which may have been made for other devices than this machine has."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tfops.graphs import devices, kernels
from tfops.runtime.registry import describe
from tfops.runtime.tf import sessions
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.sessions.session import Session

_OP_IN_LABEL = re.compile(r" = ([\w>]+)\(")
_COMPILED = ("_XlaRun", "XlaLaunch")
_PLUMBING = re.compile(
    r"_(Host|Device)?(Send|Recv|Arg|Retval)|_SOURCE|_SwitchN|_XlaCompile|Read.*Op"
)
# Such a node hands data on, and so shows nothing of a device's arithmetic.
_NO_WORK = (
    *(Trait.INERT, Trait.IDENTITY, Trait.PLACEHOLDER, Trait.VARIABLE, Trait.ASSIGNS),
    *(Trait.CALL, Trait.BRANCH, Trait.LOOP, Trait.OLD_CONTROL_FLOW, Trait.ASSERTION),
    *(Trait.RESHAPES, Trait.READS_SHAPE, Trait.ONLY_FOR_GRADIENTS),
)


class Executed(NamedTuple):
    """One execution of a node, as TensorFlow's step statistics record it."""

    name: str
    op_type: str
    device: str  # as `devices.short_name` gives it
    is_in_host_memory: bool  # whether its GPU kernel leaves the work to the CPU
    nanoseconds: int

    @property
    def is_on_cpu(self) -> bool:
        return self.device == "the CPU"

    @property
    def is_accelerated(self) -> bool:
        return not (self.is_on_cpu or self.is_in_host_memory)

    @property
    def is_compiled(self) -> bool:
        return self.op_type in _COMPILED

    @property
    def does_work(self) -> bool:
        return not (_PLUMBING.fullmatch(self.op_type) or describe(self.op_type).has(*_NO_WORK))


def executed(metadata: tf.compat.v1.RunMetadata) -> Iterator[Executed]:
    """A node in a loop comes once for each turn."""
    protos: dict[str, NodeDef] = {}
    for part in metadata.partition_graphs:
        protos |= {node.name: node for f in part.library.function for node in f.node_def}
        protos |= {node.name: node for node in part.node}
    for stats in metadata.step_stats.dev_stats:
        device = devices.short_name(stats.device)
        for node in stats.node_stats:
            if op := _OP_IN_LABEL.search(node.timeline_label):
                proto = protos.get(node.node_name) if device != "the CPU" else None
                is_in_host_memory = proto is not None and kernels.works_in_host_memory(proto)
                nanoseconds = node.op_end_rel_nanos - node.op_start_rel_nanos
                yield Executed(node.node_name, op[1], device, is_in_host_memory, nanoseconds)


def uses_gpu(device: str | None) -> bool:
    """Whether a model's session may place nodes there. Asking leaves the GPU untouched."""
    kind = devices.kind_of(device)
    return kind != "CPU" if kind else bool(tf.config.get_visible_devices("GPU"))


class ModelSession(Session):
    """Runs each node where it is assigned, if that device is here and has its kernel.

    The other nodes run on `device`, or else on the CPU. If `device` is the CPU, all of them run
    there, and the session takes no GPU memory. It may change `graph_def`.
    """

    def __init__(self, graph_def: GraphDef, device: str | None, jit: bool) -> None:
        self._settings = config = sessions.config()
        config.allow_soft_placement = True
        if devices.kind_of(device) == "CPU":
            config.device_count["GPU"] = 0
            config.ClearField("gpu_options")
        counts = {"CPU": 1, **config.device_count}
        if "GPU" not in config.device_count or not tf.config.get_visible_devices("GPU"):
            counts["GPU"] = len(tf.config.get_visible_devices("GPU"))
        for _, node in kernels.all_nodes(graph_def):
            if node.device:
                node.device = devices.localised(node.device, counts)
        # The first CPU is then the default anyway, which needs no second copy of the graph.
        super().__init__(graph_def, device=None if device == "cpu" else device, jit=jit)

    def _config(self, graph: tf.Graph) -> tf.compat.v1.ConfigProto:
        return self._settings
