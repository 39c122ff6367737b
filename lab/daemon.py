"""Runs a server program for the length of a block."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lab.project import eventually


@contextmanager
def running_daemon(command: list[str], log: Path, is_ready: Callable[[], bool], **options: Any) -> Iterator[None]:
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        eventually(lambda: process.poll() is not None or is_ready())
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n" + log.read_text(encoding="utf-8")[-2000:])
        yield
    finally:
        process.send_signal(signal.SIGINT)  # to nginx and PostgreSQL alike: stop without waiting for clients
        process.wait()
