"""An entry that starts the server in Docker."""

import os
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit

from gitea_mcp_py.config.launcher import program_path
from gitea_mcp_py.config.settings import variable
from gitea_mcp_py.setup.entries import Launch

LOCAL_PATHS = ("access_token_file", "ca_cert", "client_cert", "client_key", "upload_dir", "unix_socket")
MOUNTS = "/run/gitea/"


def in_docker(image: str, variables: Mapping[str, str]) -> Launch:
    """In its variables, each local path is replaced by its mount."""
    command, inside = [program_path("docker"), "run", "--rm", "-i"], dict(variables)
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
    return Launch([*command, image, "-t", "stdio"], inside)
