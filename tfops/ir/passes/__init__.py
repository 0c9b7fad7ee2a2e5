"""Each pass is a function from a GraphIr to one that computes the same, in its functions too."""

from tfops import autograph
from tfops.ir.passes.control_flow.upgrading import upgrade_control_flow
from tfops.ir.passes.cpu.translating import for_cpu
from tfops.ir.passes.layouts.transposes import sink_transposes
from tfops.ir.passes.loops.fusing import fuse_recurrent_layers
from tfops.ir.passes.loops.hoisting import speed_up_loops
from tfops.ir.passes.precision import cast_floats
from tfops.ir.passes.simplifying.batch_norms import fold_batch_norms
from tfops.ir.passes.simplifying.constants import fold_constants
from tfops.ir.passes.simplifying.pipeline import inline, simplify
from tfops.ir.passes.tflite.translating import for_tflite

__all__ = [
    "cast_floats",
    "fold_batch_norms",
    "fold_constants",
    "for_cpu",
    "for_tflite",
    "fuse_recurrent_layers",
    "inline",
    "simplify",
    "sink_transposes",
    "speed_up_loops",
    "upgrade_control_flow",
]

for _name in __all__:
    autograph.leave_alone(globals()[_name])
