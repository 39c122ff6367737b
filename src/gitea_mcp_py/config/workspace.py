"""The folders in which the user works, and their git remotes."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

MAC_STUB = "/usr/bin/git"
XCODE_SELECT = "/usr/bin/xcode-select"
MAC_PACKAGE_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin")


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


def find_git(search_path: str | None = None) -> str | None:
    """Return the path of git, looking in `search_path` or else on our own PATH."""
    # Windows would otherwise run a git.exe that lies in the checkout itself.
    os.environ.setdefault("NoDefaultCurrentDirectoryInExePath", "1")
    listed = os.get_exec_path() if search_path is None else search_path.split(os.pathsep)
    # A desktop app on macOS starts us without the folders that the user's shell adds.
    folders = [*listed, *MAC_PACKAGE_FOLDERS] if sys.platform == "darwin" else listed
    for folder in folders:
        program = shutil.which("git", path=folder) if Path(folder).is_absolute() else None
        if program and not (sys.platform == "darwin" and program == MAC_STUB and not _has_developer_tools()):
            return program
    return None


@cache
def _has_developer_tools() -> bool:
    """Return whether Apple's git is installed. Without it, /usr/bin/git only opens a dialog that offers to do that."""
    try:
        return not subprocess.run([XCODE_SELECT, "-p"], capture_output=True, stdin=subprocess.DEVNULL).returncode
    except OSError:
        return False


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


class LocalHead(NamedTuple):
    sha: str
    branch: str
    """Empty if HEAD is detached."""
    upstream: str = ""
    """The name that the branch's upstream has on its remote, unless a local branch has that name too."""


def local_head(folder: Path) -> LocalHead | None:
    """Return what is checked out in a folder, or None if that is no checkout or has no commit."""
    columns = "--format=%(HEAD)%09%(objectname)%09%(refname:lstrip=2)%09%(upstream:remoteref)"
    rows = [line.split("\t") for line in _run_git(folder, "for-each-ref", columns, "refs/heads").splitlines()]
    for mark, sha, branch, upstream in rows:
        if mark == "*":
            upstream = upstream.removeprefix("refs/heads/")
            return LocalHead(sha, branch, "" if any(row[2] == upstream for row in rows) else upstream)
    sha = _run_git(folder, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    return LocalHead(sha, "") if sha else None


def count_unpushed(folder: Path, pushed_sha: str) -> int:
    """Count the commits of HEAD that a commit on the server lacks. If that is unknown here, ask the last fetch."""
    count = _run_git(folder, "rev-list", "--count", f"{pushed_sha}..HEAD") if pushed_sha else ""
    return int(count or _run_git(folder, "rev-list", "--count", "HEAD", "--not", "--remotes") or 0)
