"""RiscTranspose, which TensorFlow registers but cannot run, built and run through its Inst."""

import numpy as np
import tensorflow as tf

import tfops
from tfops import ops

with tf.Graph().as_default():
    x = tfops.placeholder(tfops.float32, ["batch", 3], name="x")
    t = ops.risc_transpose(x, [1, 0])

print(t)
print("x:   ", t.x())
print("perm:", t.perm())
print("op:  ", repr(t.op))
print(tfops.run(t, {x: np.arange(6, dtype=np.float32).reshape(2, 3)}))
