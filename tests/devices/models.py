"""Small models for a GPU."""

import numpy as np
import tensorflow as tf

from tfops import Model

X = np.array([[-1.5, 2, 3], [0.5, -2, 1]], "f")


def model(function, device=None):
    def assigned(x):
        with tf.device(device):
            return function(x)

    return Model.from_function(assigned, x=tf.TensorSpec([None, 3]))


def through_text(x):
    """No GPU has kernels for strings."""
    return tf.strings.to_number(tf.strings.as_string(x, 8, name="print"), name="parse")


def channels_first(x):
    image = tf.transpose(tf.reshape(tf.tile(x, [1, 16]), [-1, 4, 4, 3]), [0, 3, 1, 2])
    image = tf.nn.conv2d(tf.nn.relu(image), tf.ones([1, 1, 3, 2]), 1, "SAME", "NCHW")
    return tf.transpose(tf.nn.max_pool2d(image, 2, 2, "VALID", "NCHW"), [0, 2, 3, 1])
