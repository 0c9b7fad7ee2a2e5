"""Every private TensorFlow name that tfops uses, and nothing that works without one."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import (
    AttrValue as AttrValue,
    NameAttrList as NameAttrList,
)
from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
from tensorflow.core.framework.graph_pb2 import GraphDef as GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef as NodeDef
from tensorflow.core.framework.op_def_pb2 import OpDef as OpDef
from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto as TensorShapeProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModel
from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.client.session import SessionInterface as SessionInterface
from tensorflow.python.eager import context, core, execute as eager_execute, record
from tensorflow.python.framework import (
    convert_to_constants,
    error_interpolation,
    errors_impl,
    function_def_to_graph,
    kernels,
    op_callbacks,
    op_def_library,
    op_def_registry,
    ops,
)
from tensorflow.python.framework.indexed_slices import IndexedSlicesValue as IndexedSlicesValue
from tensorflow.python.ops import (
    cond_v2,
    control_flow_util,
    handle_data_util,
    resource_variable_ops,
    while_v2,
)
from tensorflow.python.util import _tf_stack, tf_stack

F = TypeVar("F", bound=Callable[..., Any])

EagerTensor = ops.EagerTensor
SymbolicTensor = ops.SymbolicTensor
FuncGraph = tf.__internal__.FuncGraph
InaccessibleTensorError = errors_impl.InaccessibleTensorError

# Numbers for dtypes, without the detour through DType objects.
eager_dtype_enum: Callable[[tf.Tensor], int] = EagerTensor._datatype_enum

default_graph: Callable[[], tf.Graph] = ops.get_default_graph
registered_op_def: Callable[[str], OpDef | None] = op_def_registry.get
variable_accessed: Callable[[tf.Variable], None] = resource_variable_ops.variable_accessed
anonymous_resource_name: Callable[[], str] = context.anonymous_name
no_tape_is_recording: Callable[[], bool] = pywrap_tfe.TFE_Py_TapeSetIsEmpty
apply_op = op_def_library._apply_op_helper
record_gradient = tf.__internal__.record_gradient
record_operation = record.record_operation
stop_recording = record.stop_recording

# The functional forms of control flow, whatever `disable_control_flow_v2` says.
cond = cond_v2.cond_v2
case = cond_v2.indexed_case
while_loop = while_v2.while_loop


def binding(function: F) -> F:
    """Keeps AutoGraph out: inside a `tf.function` it would rewrite the function on each trace."""
    function.__dict__["autograph_info__"] = None
    return function


# Eager execution


# `build` reads `eager_state._context` and its `_thread_local_data.is_eager` itself, as an eager op
# has no time for one more call.
eager_state = context
eager_mode = context.eager_mode  # a block that is eager even inside `graph.as_default()`
fast_execute = pywrap_tfe.TFE_Py_FastPathExecute
NotExecuted = core._FallbackException
ExecutionFailed = core._NotOkStatusException
as_op_error: Callable[[Exception], tf.errors.OpError] = core._status_to_exception


def eager_context() -> Any:
    """TensorFlow's context if this thread executes eagerly, else None."""
    current = context.context()
    return current if current._thread_local_data.is_eager else None


def eager_tensor(current: Any, value: object, dtype_enum: int) -> tf.Tensor:
    """The tensor may share an array's memory."""
    if current._context_handle is None:
        current.ensure_initialized()
    return EagerTensor(value, current._thread_local_data.device_name, dtype_enum)


def execute(current: Any, op_type: str, name: str | None, arguments: list[Any]) -> Any:
    """Runs an op on eager inputs followed by alternating attr names and values.

    Tapes and op callbacks see it. Returns None, one output, or a list with an item per output;
    or NotImplemented for an attr that needs `execute_slowly`, such as a shape of unknown rank.
    """
    try:
        current.ensure_initialized()
        return fast_execute(current, op_type, name, *arguments)
    except ExecutionFailed as error:
        raise as_op_error(error) from None
    except NotExecuted:
        return NotImplemented


def execute_slowly(
    current: Any, op_type: str, inputs: list[tf.Tensor], attrs: list[Any], output_count: int
) -> list[tf.Tensor]:
    """Takes flat inputs, and the attrs that they determine along with the others."""
    outputs = eager_execute.execute(op_type.encode(), output_count, inputs, tuple(attrs), current)
    if outputs and not no_tape_is_recording():
        record_gradient(op_type, inputs, tuple(attrs), outputs)
    return outputs or []


# Adding nodes

Inputs = Sequence[Any]  # a tensor or a list of tensors for each argument


def can_add_directly(graph: tf.Graph) -> bool:
    """Whether `add_node` does here all that `Graph.create_op` would, once inputs are captured."""
    return (
        FAST_PATH
        and _is_ordinary(graph.__class__)
        and graph._control_flow_context is None
        and not (graph._building_function and getattr(graph, "capture_by_value", False))
        and not context.context()._thread_local_data.op_callbacks
    )


def in_v1_control_flow(tensor: tf.Tensor) -> bool:
    """Such a tensor may be used in few places, and `create_op` knows which."""
    return tensor.op._control_flow_context is not None


@functools.cache
def _is_ordinary(graph_class: Any) -> bool:
    ordinary = (tf.Graph._create_op_internal, FuncGraph._create_op_internal)
    return graph_class._create_op_internal in ordinary


def has_scopes(graph: tf.Graph) -> bool:
    """Whether any `with` block but a name scope has a say in the graph's new nodes."""
    return bool(
        graph._control_dependencies_stack
        or graph._device_function_stack._stack
        or graph._colocation_stack._stack
        or graph._attr_scope_map
        or graph._op_to_kernel_label_map
        or graph._gradient_override_map
        or graph._gradient_function_map
        or graph._container
        or graph._default_original_op
    )


def add_node(
    graph: tf.Graph,
    op_type: str,
    name: str,
    inputs: Inputs,
    attrs: Mapping[str, bytes],
    trace: object,
    controls: Sequence[tf.Operation] = (),
) -> tf.Operation:
    """Adds a node through the C API, which infers the attrs of inputs and fills in defaults.

    `attrs` are serialised AttrValues. This is for a graph without `has_scopes`.
    """
    description = c_api.TF_NewOperation(graph, op_type, name)
    for value in inputs:
        if type(value) is list:
            c_api.TF_AddInputList(description, [tensor._as_tf_output() for tensor in value])
        else:
            c_api.TF_AddInput(description, value._as_tf_output())
    for key, serialized in attrs.items():
        c_api.TF_SetAttrValueProto(description, key, serialized)
    for control in controls:
        c_api.TF_AddControlInput(description, control._c_op)
    c_op = c_api.TF_FinishOperation(description)
    c_api.TF_SetOpStackTrace(c_op, trace)
    return tf.Operation._from_c_op(c_op, graph)


def add_node_in_scopes(
    graph: tf.Graph,
    op_type: str,
    name: str,
    inputs: Inputs,
    attrs: Mapping[str, bytes],
    trace: object,
) -> tf.Operation:
    """`add_node`, with control dependencies, devices, colocation and the like applied."""
    controls = graph._control_dependencies_for_inputs({t.op for t in tf.nest.flatten(inputs)})
    with graph._mutation_lock():  # a session must not take the node in before it is complete
        op = add_node(graph, op_type, name, inputs, attrs, trace, controls)
        op._original_op = graph._default_original_op
        graph._create_op_helper(op)
    return op


def user_stack(binding_file: str) -> object:
    """The stack trace for `add_node`, less the frames of tfops and of the binding that was called.

    It is what run-time errors show, so they end at the user's line.
    """
    thread = threading.get_ident()
    hidden = tf_stack._source_filter_stacks[thread][-1].get_filtered_filenames()
    source_map = tf_stack._source_mapper_stacks[thread][-1].internal_map
    return _tf_stack.extract_stack(source_map, _file_set(frozenset(hidden), binding_file), 0)


@functools.lru_cache(512)
def _file_set(hidden: frozenset[str], binding_file: str) -> object:
    files = _tf_stack.PyBindFileSet()
    files.update_to({*hidden, binding_file, *_own_files()})
    return files


@functools.cache
def _own_files() -> list[str]:
    return [str(path) for path in Path(__file__).parent.parent.rglob("*.py")]


def note_inputs(op: tf.Operation, inputs: Sequence[tf.Tensor]) -> None:
    """Fills the cache behind `op.inputs`, which `tf.function` reads for every node."""
    op._inputs_val = tuple(inputs)


def xla_cluster() -> AbstractContextManager[Any]:
    """A block whose new nodes XLA is to compile together, and apart from any others."""
    graph = default_graph()
    scope = graph.unique_name("fused").encode()
    marks = {"_XlaCompile": AttrValue(b=True), "_XlaScope": AttrValue(s=scope)}
    return graph._attr_scope(marks)  # type: ignore[no-any-return]


def in_xla_context() -> bool:
    """Whether the graph being built is for `jit_compile=True` or a TPU."""
    return bool(control_flow_util.GraphOrParentsInXlaContext(default_graph()))


def unique_name_under(graph: tf.Graph, scope: str, name: str) -> str:
    """`unique_name` as if inside the name scope `scope`, at a tenth of that block's cost."""
    outer, graph._name_stack = graph._name_stack, scope
    try:
        return str(graph.unique_name(name))
    finally:
        graph._name_stack = outer


def has_op_callbacks() -> bool:
    return bool(context.context().op_callbacks)


def run_op_callbacks(op: tf.Operation) -> Sequence[tf.Tensor] | None:
    """Shows a new node to debuggers and profilers, which may return outputs to use instead."""
    if not op_callbacks.should_invoke_op_callbacks():
        return None
    outputs: Sequence[tf.Tensor] | None = op_callbacks.invoke_op_callbacks(
        op.type, tuple(op.inputs), dict(op.node_def.attr), tuple(op.outputs), op.name, op.graph
    )
    return outputs


def _probe_fast_path() -> bool:
    """Tries the private names above once; a release that lacks one gets the public builder."""
    try:
        graph = tf.Graph()
        _is_ordinary(graph.__class__)
        has_scopes(graph)
        op = add_node_in_scopes(graph, "NoOp", "probe", [], {}, user_stack(""))
        note_inputs(op, op._inputs_val or ())
        return op._control_flow_context is graph._control_flow_context
    except (AttributeError, TypeError):
        return False


FAST_PATH = _probe_fast_path()


# Nodes that exist


def read_attr(op: tf.Operation, name: str) -> AttrValue | None:
    """One attr of a node, without parsing the others as `op.node_def` would."""
    buffer = c_api.TF_NewBuffer()
    try:
        c_api.TF_OperationGetAttrValueProto(op._c_op, name, buffer)
        return AttrValue.FromString(c_api.TF_GetBuffer(buffer))
    except tf.errors.InvalidArgumentError:
        return None
    finally:
        c_api.TF_DeleteBuffer(buffer)


def set_attr(op: tf.Operation, name: str, value: AttrValue) -> None:
    op._set_attr(name, value)


def set_gradient(op: tf.Operation, gradient: Callable[..., Any]) -> None:
    """Overrides the gradient of one node, for `tf.gradients` and for the enclosing function's."""
    op._gradient_function = gradient


def allow_fetching(op: tf.Operation) -> None:
    op.graph._unfetchable_ops.discard(op)


def explain_with(graph: tf.Graph, message: str) -> str:
    """Puts in front of a run-time error where the nodes that it names were built."""
    return str(error_interpolation.interpolate_graph(message, graph))


def variable_dtype(handle: tf.Tensor) -> tf.DType | None:
    """The dtype of the variable behind a resource tensor, where TensorFlow knows it."""
    data = resource_variable_ops.get_eager_safe_handle_data(handle)
    known = data is not None and data.is_set and len(data.shape_and_type) == 1
    return tf.as_dtype(data.shape_and_type[0].dtype) if known else None


def set_variable_type(handle: tf.Tensor, dtype: tf.DType, shape: Any) -> None:
    data = handle_data_util.create_handle_data(tf.TensorShape(shape), dtype)
    handle_data_util.set_handle_data(handle, data)


def variable_reference(variable: tf.Variable) -> tf.Tensor | None:
    """The mutable tensor of a TensorFlow 1 reference variable; None for any other variable."""
    return None if resource_variable_ops.is_resource_variable(variable) else variable._ref()


def variable_graphs(variable: tf.Variable) -> list[tf.Graph]:
    """The graph that a variable lives in, or none if it was made eagerly."""
    return [variable.graph] if getattr(variable, "_in_graph_mode", True) else []


# Functions and sessions


def function_reference(function: Any) -> NameAttrList:
    """The NameAttrList of a ConcreteFunction, attrs included."""
    return function._as_name_attr_list


def with_variables_as_constants(function: Any) -> Any:
    """A ConcreteFunction like this one, with its calls inlined and its loops left whole."""
    return convert_to_constants.convert_variables_to_constants_v2(
        function, lower_control_flow=False
    )


def find_function(graph: tf.Graph, name: str) -> FunctionDef | None:
    """Looks in the library of `graph`, then in those of the graphs around it."""
    while graph is not None:
        if (function := graph._get_function(name)) is not None:
            return function.cached_definition
        graph = getattr(graph, "outer_graph", None)
    return None


def function_as_graph_def(function: FunctionDef) -> tuple[GraphDef, dict[str, str]]:
    """The body with a placeholder per argument, and a map from its tensor names to the graph's."""
    graph_def, names = function_def_to_graph.function_def_to_graph_def(function)
    return graph_def, names


@functools.cache
def registered_kernels(op_type: str) -> Sequence[Any]:
    return list(kernels.get_registered_kernels_for_op(op_type).kernel)


def has_gradient(op_type: str) -> bool:
    try:
        return ops.gradient_registry.lookup(op_type) is not None
    except LookupError:
        return False


def session_config() -> tf.compat.v1.ConfigProto:
    """The process's settings (logical devices, threads, GPU memory), as a Session takes them."""
    return context.context().config
