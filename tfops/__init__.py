"""Typed graph-builder bindings for TensorFlow. The ops are in `tfops.ops`.

Names load on first use, so that importing this package does not load TensorFlow.
`__init__.pyi` lists the same names for type checkers.
"""

import importlib

from tfops import autograph, dtypes
from tfops.version import __version__ as __version__

_HOMES = {
    "tfops.dtypes": " ".join(dtypes.__all__),
    "tfops.errors": """
        ArgumentTypeError ArgumentValueError ConversionError DeviceError DifferenceError DTypeError
        Error FeedError GraphError ModelError NoNodeError NotFiniteError RunError SessionError
        ShapeError UnavailableFeatureError UnavailableOpError
    """,
    "tfops.graphs.lowering": "lower",
    "tfops.models.concrete_functions": "freeze",
    "tfops.comparison.api": "compare",
    "tfops.comparison.report": "Comparison Difference",
    "tfops.model": "Model",
    "tfops.models.reading.loading": "load_graph_def",
    "tfops.models.signatures": "Signature",
    "tfops.runtime.gradients": "gradient",
    "tfops.runtime.insts.inst": "Input Inst OperandInst",
    "tfops.runtime.lowering.gradients": "with_gradient",
    "tfops.runtime.lowering.registering": "lowers",
    "tfops.runtime.calls.operands": "Operand",
    "tfops.sessions.session": "Session run",
    "tfops.runtime.calls.sources": "constant placeholder",
    "tfops.runtime.insts.wrapping": "wrap",
    "tfops.models.exporting": "export_saved_model",
    "tfops.extensions.control_flow.nests": "while_loop",
    "tfops.extensions.vision.upsample_pair": "UpsampleNearest2dOp",
    "tfops.models.writing.places": "ReportFile",
    "tfops.progress": "show_progress",
    "tfops.schema.text": "printable",
    "tfops.tools.inspection.summary": "Summary",
    "tfops.tools.inspection.surveying": "inspect",
    "tfops.tools.kernel_lists": "nodes_without_kernel",
    "tfops.tools.op_help": "describe_op find_ops",
    "tfops.tools.optimization": "Optimization",
    "tfops.tools.optimizing": "optimize",
    "tfops.tools.profiling": "NodeTime Profile",
    "tfops.tools.recording": "Recording",
    "tfops.user_ops": "load_ops",
    "tfops.types": "DType DTypeLike Output",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
_SUBPACKAGES = ["ir", "layers", "ops", "shapes", "testing"]

__all__ = [*_HOME_OF, *_SUBPACKAGES]


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"tfops.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'tfops' has no attribute {name!r}")
    value = getattr(importlib.import_module(_HOME_OF[name]), name)
    globals()[name] = autograph.leave_alone(value)
    return value


def __dir__() -> list[str]:
    return __all__
