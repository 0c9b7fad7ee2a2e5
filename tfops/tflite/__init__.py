"""TensorFlow Lite: `converting` a model, and running the result as one of the `backends`."""
