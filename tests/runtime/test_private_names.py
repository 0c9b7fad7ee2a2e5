"""A private name that a release lacks costs only the feature that needs it."""

import json

import pytest

from tests.support import python

pytestmark = pytest.mark.slow

# Any other name costs none of the features that are tried.
COSTS = {
    "eager.context:context": {"eager", "handles", "session"},
    "eager:execute": {"eager", "handles"},
    "eager.context:eager_mode": {"freeze"},
    "eager.context:anonymous_name": {"handles"},
    "eager.record:record_operation": {"lowered", "branch"},
    "eager.record:stop_recording": {"lowered", "branch"},
    "framework.kernels:get_registered_kernels_for_op": {"kernels"},
    "framework.op_def_library:_apply_op_helper": {"verify"},
    "framework.ops:gradient_registry": {"verify"},
    "framework.ops:Operation._set_attr": {"lowered", "loop", "branch"},
    "ops.cond_v2:cond_v2": {"branch"},
    "ops.while_v2:while_loop": {"loop"},
    "ops.handle_data_util:create_handle_data": {"handles"},
    "ops.handle_data_util:set_handle_data": {"handles"},
    "ops.resource_variable_ops:variable_accessed": {"handles"},
}


def test_each_name_costs_only_its_feature():
    process = python("-m", "tests.runtime.without_private_names")
    assert process.returncode == 0, process.stderr
    failures = json.loads(process.stdout)
    costs = {p.removeprefix("tensorflow.python."): set(f) for p, f in failures.items() if f}
    assert costs == COSTS and len(failures) > 40
    for path, found in failures.items():
        for message in found.values():
            assert message.startswith("UnavailableFeatureError: ")
            assert f"needs {path.replace(':', '.')}, which TensorFlow" in message


def test_without_its_builder_only_the_verify_command_fails():
    script = """
from tensorflow.python.framework import op_def_library
del op_def_library._apply_op_helper
from tfops import cli, ops
print(ops.add_v2(1, 2).z().numpy(), cli.main(["verify", "AddV2"]))
"""
    process = python("-c", script)
    assert process.stdout.split() == ["3", "2"], process.stderr
    assert "error: verifying against TensorFlow needs tensorflow.python" in process.stderr
