"""Compiles the test device into the environment of the Python that runs this."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

plugin = Path(sysconfig.get_path("purelib"), "tensorflow-plugins", "libtfops_test_device.so")
plugin.parent.mkdir(exist_ok=True)
plugin.unlink(missing_ok=True)  # or TensorFlow would load the earlier one

import tensorflow as tf  # noqa: E402

if tf.test.is_built_with_gpu_support():
    sys.exit("The test device needs tensorflow-cpu: this build would run its CUDA kernels on it.")
source = Path(__file__).with_name("device.cc")
command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-O1", source, "-o", plugin]
subprocess.run(
    [*command, *tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()], check=True
)
