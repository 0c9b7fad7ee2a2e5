import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("CXXFLAGS", "-O0")  # the tests' kernels then compile sooner

import pytest
import tensorflow as tf
from hypothesis import settings

from tests.models.fixtures import command, outside, packaged, tensorflow_alone, zoo  # noqa: F401
from tests.support import MODES
from tfops.runtime import registry
from tfops.runtime.calls import prepared
from tfops.shapes import rule
from tfops.verify import own_cases

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Two CPU devices, so that placement can be tested for real on any machine.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True)
def _own_rules_and_lowerings(monkeypatch):
    """What a test or the manual registers ends with that test."""
    monkeypatch.setattr(rule, "_registered", dict(rule._registered))
    monkeypatch.setattr(own_cases, "added", own_cases.added.copy())
    before = dict(registry.user_lowerings)
    monkeypatch.setattr(registry, "user_lowerings", dict(before))
    yield
    for op_type, lowering in registry.user_lowerings.items():
        if lowering is not before.get(op_type):
            prepared.forget(op_type)


@pytest.fixture
def graph():
    with tf.Graph().as_default() as active:
        yield active


@pytest.fixture(params=MODES)
def mode(request):
    """Runs the test eagerly, in a tf.Graph and in a tf.function."""
    return MODES[request.param]
