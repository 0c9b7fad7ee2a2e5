"""The tests of this folder need a GPU: real hardware, or the test device of `make test-device`."""

import os

import pytest
import tensorflow as tf

GPUS = tf.config.list_physical_devices("GPU")
IS_TEST_DEVICE = "TFOPS_TEST_DEVICE" in os.environ


@pytest.fixture(autouse=True)
def _gpu():
    if not GPUS:
        assert not IS_TEST_DEVICE, "the test device did not load"
        pytest.skip("there is no GPU")


@pytest.fixture
def log(tmp_path, monkeypatch):
    """For the tests that need the test device's faults or its log. Gives the new lines."""
    if not IS_TEST_DEVICE:
        pytest.skip("this is not the test device")
    (file := tmp_path / "device.log").touch()
    monkeypatch.setenv("TFOPS_DEVICE_LOG", str(file))

    def read():
        lines = file.read_text().splitlines()
        file.write_text("")
        return lines

    return read
