"""The folders in which the user works, and their git remotes."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

MAX_IGNORED_FILES = 100
LARGEST_IGNORED_FILE = 50_000
MAC_STUB = "/usr/bin/git"
XCODE_SELECT = "/usr/bin/xcode-select"
MAC_PACKAGE_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin")
SSH_SETTINGS_FILE = re.compile(r"""\s-F\s*(?:"([^"]+)"|'([^']+)'|(\S+))""")


class Workspace(NamedTuple):
    folders: Sequence[Path] = ()
    doubt: str = ""
    """Why these folders may not be where the user works. Empty if they are certain."""


def working_directory() -> Workspace:
    return Workspace([Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".")])


def remote_urls(folder: Path) -> dict[str, str]:
    """Return a checkout's remotes by name, with `origin` and `upstream` first. Empty without a checkout or git."""
    listing = run_git(folder, "remote", "-v")
    remotes = [line.split()[:2] for line in listing.splitlines() if " (fetch)" in line]
    return dict(
        sorted(((name, url) for name, url in remotes), key=lambda pair: (pair[0] != "origin", pair[0] != "upstream"))
    )


def checkout_root(folder: Path) -> Path | None:
    top = run_git(folder, "rev-parse", "--show-toplevel").strip()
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


def run_git(folder: Path, *arguments: str, stdin: str = "") -> str:
    """Run git in the user's folder, and return its output. Any error gives ""."""
    program = find_git()
    return _run(folder, [program, *arguments], stdin) if program else ""


def _run(folder: Path, command: Sequence[str], stdin: str = "") -> str:
    try:
        return subprocess.run(
            command,
            cwd=folder,
            input=stdin,  # it must not inherit our own stdin, which carries MCP messages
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
    found = run_git(folder, "grep", *options, "HEAD", "--", ":/", stdin="\n".join(texts))
    pairs = (line.removeprefix("HEAD:").partition("\0") for line in found.splitlines())
    return [(path, text) for path, _, text in pairs]


def ignored_files(folder: Path) -> dict[str, str]:
    """Return the text of the small files that git ignores in a checkout, such as .env. Ignored folders are left out."""
    listed = run_git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", ":/")
    texts = {}
    for path in sorted(listed.split("\0"), key=len)[:MAX_IGNORED_FILES]:
        with suppress(OSError, UnicodeError):
            if (folder / path).is_file() and (folder / path).stat().st_size <= LARGEST_IGNORED_FILE:
                texts[path] = (folder / path).read_text(encoding="utf-8-sig", errors="replace")
    return texts


def git_setting(folder: Path, name: str) -> str:
    return run_git(folder, "config", "--get", name).strip()


def ssh_hostname(folder: Path, alias: str) -> str:
    """Return the host that git's ssh would reach under this name, or "". `ssh -G` only reads its settings."""
    program = shutil.which("ssh") if find_git() else None  # which also keeps Windows from looking in the checkout
    if not program:
        return ""
    command = os.environ.get("GIT_SSH_COMMAND") or git_setting(folder, "core.sshCommand")
    options = []
    if named := SSH_SETTINGS_FILE.search(command):
        file = folder / Path(named[named.lastindex or 0]).expanduser()
        # Such a file can run commands, and a checkout's own settings may be a stranger's.
        if not file.is_file() or re.search(rb"(?im)^\s*(match|include)\b", file.read_bytes()):
            return ""
        options = ["-F", str(file.resolve())]
    found = re.search(r"(?m)^hostname (\S+)", _run(folder, [program, "-G", *options, "--", alias]))
    return found[1] if found else ""
