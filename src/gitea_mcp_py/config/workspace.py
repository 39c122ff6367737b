"""The git remotes of the folder in which the editor started us."""

import os
import subprocess


def remote_urls() -> list[str]:
    """`origin` first, then `upstream`, then the rest. Empty outside a checkout, or without git."""
    # Windows would otherwise run a git.exe that lies in the checkout itself.
    os.environ.setdefault("NoDefaultCurrentDirectoryInExePath", "1")
    try:
        listing = subprocess.run(
            ["git", "remote", "-v"],
            cwd=os.environ.get("CLAUDE_PROJECT_DIR") or None,
            stdin=subprocess.DEVNULL,  # our own is the MCP wire
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=5,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    remotes = [line.split()[:2] for line in listing.splitlines() if " (fetch)" in line]
    return [url for _, url in sorted(remotes, key=lambda remote: (remote[0] != "origin", remote[0] != "upstream"))]
