"""Gives a program a network of its own, with nothing in it but 127.0.0.1. For Linux.

TensorFlow's servers listen on every interface, whatever address they are given, and run any graph
that they are sent.
"""

import fcntl
import os
import socket
import struct
import sys

_MARK = "IN_PRIVATE_NETWORK"
_SET_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP


def enter() -> None:
    """Starts the program again in a new network namespace, which its children then share."""
    if _MARK not in os.environ:
        command = ["unshare", "--net", "--map-root-user", sys.executable, *sys.argv]
        os.execvpe(command[0], command, {**os.environ, _MARK: "1"})
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP))
