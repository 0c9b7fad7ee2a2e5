"""How much a small input may ask for. Each limit is far above what real models bring."""

from tfops.errors import ArgumentValueError

LIST_LENGTH = 100_000  # tensors in one list argument, such as the outputs of Unpack
CONSTANT_BYTES = 2**31 - 1  # the most that a proto can hold
GRAPH_BYTES = CONSTANT_BYTES - 2**20  # which leaves room for what is saved with a graph
FEED_BYTES = 2**31  # of one input, whether it is drawn at random or read from an .npz file
# A proto may list just a constant's first elements. The IR spells out the rest, unless that would
# take more than this many bytes, and more than this many times the proto's size.
SPELT_OUT_BYTES, SPELT_OUT_FACTOR = 2**24, 1000
# Calls stay calls where inlining would give one body more nodes than this, or nest deeper.
INLINED_NODES, INLINED_DEPTH = 1_000_000, 100


def require_list_length(length: int) -> int:
    if length > LIST_LENGTH:
        raise ArgumentValueError(f"a list holds at most {LIST_LENGTH:,} tensors, not {length:,}")
    return length


def require_constant_size(size: int) -> None:
    if size > CONSTANT_BYTES:
        raise ArgumentValueError(
            f"a graph cannot hold a constant of 2 GB or more; feed these {size:,} bytes instead"
        )
