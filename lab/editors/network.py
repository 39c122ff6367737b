"""A network with only loopback, so that a client can reach neither its maker nor a real model."""

import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNET = 0x40000000


@contextmanager
def only_loopback() -> Iterator[None]:
    """Holds for this thread, and for the threads and processes that it starts."""
    libc = ctypes.CDLL(None, use_errno=True)  # os.unshare needs Python 3.12
    with Path("/proc/thread-self/ns/net").open("rb") as earlier:
        if libc.unshare(CLONE_NEWNET):
            raise RuntimeError(
                f"No network namespace could be made: {os.strerror(ctypes.get_errno())}. "
                "Run `unshare --map-root-user uv run pytest -m editors`."
            )
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert [name for _, name in socket.if_nameindex()] == ["lo"]
            yield
        finally:
            libc.setns(earlier.fileno(), CLONE_NEWNET)  # refused in a user namespace, where we stay cut off
