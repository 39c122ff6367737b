"""The folders in which the user works, and their git remotes."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Workspace(NamedTuple):
    folders: Sequence[Path] = ()
    doubt: str = ""
    """Why these folders may not be where the user works. Empty if they are certain."""


def working_directory() -> Workspace:
    return Workspace([Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".")])


def remote_urls(folder: Path) -> dict[str, str]:
    """Return a checkout's remotes by name, with `origin` and `upstream` first. Empty without a checkout or git."""
    listing = _run_git(folder, "remote", "-v")
    remotes = [line.split()[:2] for line in listing.splitlines() if " (fetch)" in line]
    return dict(
        sorted(((name, url) for name, url in remotes), key=lambda pair: (pair[0] != "origin", pair[0] != "upstream"))
    )


def checkout_root(folder: Path) -> Path | None:
    top = _run_git(folder, "rev-parse", "--show-toplevel").strip()
    return Path(top) if top else None


def find_git() -> str | None:
    # Windows would otherwise run a git.exe that lies in the checkout itself.
    os.environ.setdefault("NoDefaultCurrentDirectoryInExePath", "1")
    folders = [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
    return shutil.which("git", path=os.pathsep.join(folders)) if folders else None


def _run_git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git in the user's folder, and return its output. Any error gives ""."""
    program = find_git()
    if not program:
        return ""
    try:
        return subprocess.run(
            [program, *arguments],
            cwd=folder,
            input=stdin,  # git must not inherit our own stdin, which carries MCP messages
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=5,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def grep_checkout(folder: Path, texts: Sequence[str]) -> list[tuple[str, str]]:
    """Return each of these texts that a committed file of a checkout contains, with that file's path."""
    options = ["--fixed-strings", "--only-matching", "-I", "--null", "--full-name", "-f", "-"]
    found = _run_git(folder, "grep", *options, "HEAD", "--", ":/", stdin="\n".join(texts))
    pairs = (line.removeprefix("HEAD:").partition("\0") for line in found.splitlines())
    return [(path, text) for path, _, text in pairs]
