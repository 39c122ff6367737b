"""Keeps tokens out of everything that leaves the program: results, errors, logs and the terminal.

A token can come back from anywhere. Forgejo repeats a rejected one in its error, and a file may hold one.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

REDACTED_TOKEN = "[token]"
SHORTEST_SECRET = 8
"""Replacing a shorter text would garble ordinary words."""

_secrets: set[str] = set()


def remember_secret(secret: str) -> None:
    """Have `redact` hide this text from now on. The settings call this for each secret that they are given."""
    _secrets.add(secret)


def redact(text: str, callers_token: str = "") -> str:
    """Replace each known secret with `[token]`. Over HTTP, each call brings a token of its own."""
    for secret in sorted({callers_token, *_secrets}, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, REDACTED_TOKEN)
    return text


@contextmanager
def redacted_terminal() -> Iterator[None]:
    """Redact whatever is printed within the block, and print it as UTF-8, which a pipe on Windows is not."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with redirect_stdout(_RedactingStream(sys.stdout)), redirect_stderr(_RedactingStream(sys.stderr)):
        yield


class _RedactingStream(io.TextIOBase):
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def isatty(self) -> bool:
        return self._stream.isatty()

    def flush(self) -> None:
        if not self._stream.closed:
            self._stream.flush()
