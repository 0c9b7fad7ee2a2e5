"""Each pass is a function from a GraphIr to one that computes the same, in its functions too."""

from tfops import autograph
from tfops.ir.passes.batch_norms import fold_batch_norms
from tfops.ir.passes.constants import fold_constants
from tfops.ir.passes.control_flow import upgrade_control_flow
from tfops.ir.passes.devices import for_cpu
from tfops.ir.passes.precision import cast_floats
from tfops.ir.passes.simplifying import inline, simplify
from tfops.ir.passes.tflite import for_tflite
from tfops.ir.passes.transposes import sink_transposes

__all__ = [
    "cast_floats",
    "fold_batch_norms",
    "fold_constants",
    "for_cpu",
    "for_tflite",
    "inline",
    "simplify",
    "sink_transposes",
    "upgrade_control_flow",
]

for _name in __all__:
    autograph.leave_alone(globals()[_name])
