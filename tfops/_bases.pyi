# Read by mypy alone. Without stubs for TensorFlow its classes are Any, and so would every subclass
# be, which hides all dtype errors. With stubs, the real classes win over the empty ones below.
# mypy: ignore-errors
from tensorflow import *  # noqa: F403

class Tensor: ...
class DType: ...
