import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import pytest
import tensorflow as tf
from hypothesis import settings

from tests.support import MODES
from tfops.shapes import rule

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Two CPU devices, so that placement can be tested for real on any machine.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True)
def _own_shape_rules(monkeypatch):
    """A rule that a test or the manual registers ends with that test."""
    monkeypatch.setattr(rule, "_factories", dict(rule._factories))


@pytest.fixture
def graph():
    with tf.Graph().as_default() as active:
        yield active


@pytest.fixture(params=MODES)
def mode(request):
    """Runs the test eagerly, in a tf.Graph and in a tf.function."""
    return MODES[request.param]
