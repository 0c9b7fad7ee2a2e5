from tfops import ir as ir, layers as layers, ops as ops, shapes as shapes, testing as testing
from tfops.comparison.api import compare as compare
from tfops.comparison.report import Comparison as Comparison, Difference as Difference
from tfops.dtypes import *  # noqa: F403
from tfops.errors import (
    ArgumentTypeError as ArgumentTypeError,
    ArgumentValueError as ArgumentValueError,
    ConversionError as ConversionError,
    DeviceError as DeviceError,
    DifferenceError as DifferenceError,
    DTypeError as DTypeError,
    Error as Error,
    FeedError as FeedError,
    GraphError as GraphError,
    ModelError as ModelError,
    NoNodeError as NoNodeError,
    NotFiniteError as NotFiniteError,
    RunError as RunError,
    SessionError as SessionError,
    ShapeError as ShapeError,
    UnavailableFeatureError as UnavailableFeatureError,
    UnavailableOpError as UnavailableOpError,
)
from tfops.extensions.control_flow.nests import while_loop as while_loop
from tfops.extensions.vision.upsample_pair import UpsampleNearest2dOp as UpsampleNearest2dOp
from tfops.graphs.lowering import lower as lower
from tfops.model import Model as Model
from tfops.models.concrete_functions import freeze as freeze
from tfops.models.exporting import export_saved_model as export_saved_model
from tfops.models.reading.loading import load_graph_def as load_graph_def
from tfops.models.signatures import Signature as Signature
from tfops.models.writing.places import ReportFile as ReportFile
from tfops.progress import show_progress as show_progress
from tfops.runtime.calls.operands import Operand as Operand
from tfops.runtime.calls.sources import constant as constant, placeholder as placeholder
from tfops.runtime.gradients import gradient as gradient
from tfops.runtime.insts.inst import Input as Input, Inst as Inst, OperandInst as OperandInst
from tfops.runtime.insts.wrapping import wrap as wrap
from tfops.runtime.lowering.gradients import with_gradient as with_gradient
from tfops.runtime.lowering.registering import lowers as lowers
from tfops.schema.text import printable as printable
from tfops.sessions.session import Session as Session, run as run
from tfops.tools.inspection.summary import Summary as Summary
from tfops.tools.inspection.surveying import inspect as inspect
from tfops.tools.kernel_lists import nodes_without_kernel as nodes_without_kernel
from tfops.tools.op_help import describe_op as describe_op, find_ops as find_ops
from tfops.tools.optimization import Optimization as Optimization
from tfops.tools.optimizing import optimize as optimize
from tfops.tools.profiling import NodeTime as NodeTime, Profile as Profile
from tfops.tools.recording import Recording as Recording
from tfops.types import DType as DType, DTypeLike as DTypeLike, Output as Output
from tfops.user_ops import load_ops as load_ops

__version__: str
