"""The command that starts this same installation. Desktop apps have no shell, and after uvx we are not on PATH."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.errors import Code, Failure


def installed_command() -> list[str]:
    """Return the command that starts this installation from anywhere."""
    # uvx runs us from its cache, which it marks as disposable. There, only uv can bring us back.
    if _runs_from_a_cache():
        return [program_path("uv", os.environ.get("UV")), "tool", "run", "--from", _install_source(), NAME]
    script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "gitea_mcp_py"]  # -P: import nothing from the project


def lasting_command() -> list[str]:
    """Return the command for a client's entry, which must start offline. `install_for_good` makes it exist."""
    if not _runs_from_a_cache():
        return installed_command()
    script = f"{NAME}.exe" if sys.platform == "win32" else NAME
    return [str(Path(_run_uv("tool", "dir", "--bin").strip(), script).absolute())]


def install_for_good() -> bool:
    """Install this version as one of uv's tools, if it runs from uv's cache. Return whether it did."""
    if _runs_from_a_cache():
        # On an Intel Mac, the newest cryptography has no wheel.
        _run_uv("tool", "install", "--force", "--no-build-package", "cryptography", "--from", _install_source(), NAME)
    return _runs_from_a_cache()


def _run_uv(*arguments: str) -> str:
    command = [program_path("uv", os.environ.get("UV")), "--color", "never", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", stdin=subprocess.DEVNULL)
    if done.returncode:
        raise Failure(Code.SETUP, f"{shell_line(command)} failed, so no entry was written: {done.stderr.strip()}")
    return done.stdout


def with_runnable_commands(message: str, command: Sequence[str] = ()) -> str:
    """Replace `gitea-mcp-py` in a message with a command that works in the user's shell."""
    if f"`{NAME} " not in message:
        return message
    with suppress(Failure):
        command = command or installed_command()
        on_path = shutil.which(NAME)
        # `uv run` and uvx put us on the PATH of this process alone.
        if on_path and "UV" not in os.environ and not _runs_from_a_cache() and Path(on_path).samefile(command[0]):
            return message
        return message.replace(f"`{NAME} ", f"`{shell_line(command)} ")
    return message


def shell_line(words: Sequence[str]) -> str:
    """Join words into a line for the user's shell. On Windows, that may be cmd, PowerShell or Git Bash."""
    return " ".join(map(_quote_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _quote_for_windows(word: str) -> str:
    word = word.replace("\\", "/")  # bash drops backslashes
    if re.fullmatch(r"[\w./:=+-]+", word):
        return word
    # PowerShell takes a line that starts with a quote for a string, so a path's quote starts after its root.
    rest = re.sub(r"^(\w:/|/+)", "", word)
    root = word.removesuffix(rest)
    # Inside double quotes, PowerShell and bash still expand these two. Only cmd lacks single quotes.
    if "$" in rest or "`" in rest:
        return root + '"\'"'.join(f"'{part}'" for part in rest.split("'"))
    return f'{root}"{rest}"'


def _runs_from_a_cache() -> bool:
    return any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).resolve().parents)


def _install_source() -> str:
    """Return where this installation came from, as PEP 610 records it. Without a record, it was a package index.

    It is pinned no more than the user pinned it, or `uv tool upgrade` would find nothing newer.
    """
    record = json.loads(metadata.distribution(NAME).read_text("direct_url.json") or "{}")
    if not record:
        return f"{NAME}>={__version__}"
    url, subdirectory = record["url"], record.get("subdirectory")
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}"
        if revision := vcs.get("requested_revision"):
            url += f"@{revision}"
    return f"{url}#subdirectory={subdirectory}" if subdirectory else str(url)


def program_path(name: str, known_path: str | None = None) -> str:
    # The one on PATH first: a package manager keeps that link, while the file behind it moves with each upgrade.
    if found := shutil.which(name) or known_path:
        return str(Path(found).absolute())
    raise Failure(Code.NOT_FOUND, f"{name} is not on PATH, and the client's entry needs it. Install it first.")
