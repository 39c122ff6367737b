"""What several routes need: the type of either peer, and the reading that a model does in its head."""

import re
from datetime import UTC, datetime, timedelta

from bench.peers.adapter import File
from bench.peers.forgejo_mcp import ForgejoMcp
from bench.peers.gitea_mcp import GiteaMcp

Peer = GiteaMcp | ForgejoMcp
LOG_LINES = 20
"""The end of a log that is enough where the failure is the last thing in it."""


def days_ago(days: int) -> str:
    """Return a time as the lab's Gitea writes them, so that the texts can be compared."""
    return f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"


def files_in(diff: str) -> dict[str, list[str]]:
    """Return the lines of each file's hunks, by its path."""
    parts = re.findall(r"(?ms)^diff --git \S+ b/(\S+)\n.*?^(@@ .*?)(?=^diff --git |\Z)", diff)
    return {path: hunks.splitlines() for path, hunks in parts}


def patched(file: File, lines: list[str]) -> File:
    """Apply the lines of a file's hunks."""
    text = file.text
    for hunk in re.split(r"(?m)^@@ .*\n", "\n".join(lines))[1:]:
        before, after = ("".join(f"{line[1:]}\n" for line in hunk.splitlines() if line[:1] != sign) for sign in "+-")
        text = text.replace(before, after, 1)
    return file._replace(text=text)
