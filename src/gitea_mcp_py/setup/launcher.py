"""The command with which a client starts this same installation. Desktop apps have no shell, and so no PATH."""

import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from gitea_mcp_py import NAME, __version__
from gitea_mcp_py.config.settings import variable
from gitea_mcp_py.errors import Code, Failure

LOCAL_PATHS = ("access_token_file", "ca_cert", "client_cert", "client_key", "upload_dir", "unix_socket")
MOUNTS = "/run/gitea/"


def installed_command() -> list[str]:
    # uvx runs us from its cache, which it marks as disposable. There, only uv can bring us back.
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).resolve().parents):
        return [_program("uv", os.environ.get("UV")), "tool", "run", "--from", _origin(), NAME]
    script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "gitea_mcp_py"]  # -P: import nothing from the project


def in_docker(image: str, variables: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command, and the variables with each local path replaced by its mount."""
    command, inside = [_program("docker"), "run", "--rm", "-i"], dict(variables)
    if "/" not in image:  # a bare name is the one that was built here, not whoever has it in a registry
        command += ["--pull", "never"]
    if sys.platform != "win32":  # the token's file is for its owner alone
        command += ["--user", f"{os.getuid()}:{os.getgid()}"]
    if urlsplit(variables["GITEA_HOST"]).hostname in ("localhost", "127.0.0.1", "::1"):
        command += ["--network", "host"]
    for name, value in variables.items():
        command += ["-e", name]
        if name in map(variable, LOCAL_PATHS):
            inside[name] = MOUNTS + name.lower()
            command += ["-v", f"{value}:{inside[name]}:ro"]
    return [*command, image, "-t", "stdio"], inside


def _origin() -> str:
    """Where this installation came from, as PEP 610 records it. Without a record, that was a package index."""
    record = json.loads(metadata.distribution(NAME).read_text("direct_url.json") or "{}")
    if not record:
        return f"{NAME}=={__version__}"
    vcs, subdirectory = record.get("vcs_info"), record.get("subdirectory")
    url = f"{vcs['vcs']}+{record['url']}@{vcs['commit_id']}" if vcs else record["url"]
    return f"{url}#subdirectory={subdirectory}" if subdirectory else str(url)


def _program(name: str, known_path: str | None = None) -> str:
    # The one on PATH first: a package manager keeps that link, while the file behind it moves with each upgrade.
    if found := shutil.which(name) or known_path:
        return str(Path(found).absolute())
    raise Failure(Code.NOT_FOUND, f"{name} is not on PATH, and the client's entry needs it. Install it first.")
