"""An entry that starts the server in Docker."""

import os
import sys
from collections.abc import Mapping
from urllib.parse import urlsplit

from gitea_mcp_py.config.launcher import program_path
from gitea_mcp_py.config.settings import variable_name
from gitea_mcp_py.setup.entries import Launch

LOCAL_PATHS = ("access_token_file", "ca_cert", "client_cert", "client_key", "upload_dir", "unix_socket")
MOUNTS = "/run/gitea/"


def docker_launch(image: str, variables: Mapping[str, str]) -> Launch:
    """Return the command and variables that run the server in Docker, with each local path mounted."""
    command, inside = [program_path("docker"), "run", "--rm", "-i"], dict(variables)
    if "/" not in image:  # a bare name means the image that was built here, never one from a registry
        command += ["--pull", "never"]
    if sys.platform != "win32":  # only its owner can read the token file
        command += ["--user", f"{os.getuid()}:{os.getgid()}"]
    if urlsplit(variables["GITEA_HOST"]).hostname in ("localhost", "127.0.0.1", "::1"):
        command += ["--network", "host"]
    for name, value in variables.items():
        command += ["-e", name]
        if name in map(variable_name, LOCAL_PATHS):
            inside[name] = MOUNTS + name.lower()
            command += ["-v", f"{value}:{inside[name]}:ro"]
    return Launch([*command, image, "-t", "stdio"], inside)
