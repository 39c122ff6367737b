"""The entry that init writes, from the settings and from what an earlier entry held."""

import json
from contextlib import suppress
from pathlib import Path

from gitea_mcp_py.config.launcher import installed_command
from gitea_mcp_py.config.settings import Settings, as_text, validate, variable
from gitea_mcp_py.config.sources import read_env_file
from gitea_mcp_py.errors import Failure
from gitea_mcp_py.setup import toml
from gitea_mcp_py.setup.clients import Client
from gitea_mcp_py.setup.docker import MOUNTS, in_docker
from gitea_mcp_py.setup.entries import Launch, ServerEntry

CONNECTION = ("insecure", "ca_cert", "client_cert", "client_key", "unix_socket")
LIMITS = ("readonly", "scopes", "tools", "allowed_repos")
PERMISSIONS = ("allow_dangerous", "allow_private_to_public", "upload_dir")


def planned_launch(
    settings: Settings, token_file: Path, earlier: ServerEntry, *, docker_image: str | None, repository: str
) -> Launch:
    variables, env_file = _kept(earlier, settings.host, may_keep_file=not docker_image)
    variables |= {"GITEA_HOST": settings.host, "GITEA_ACCESS_TOKEN_FILE": str(token_file)}
    if repository:
        variables["GITEA_DEFAULT_REPO"] = repository
    for setting in (*CONNECTION, *LIMITS, *PERMISSIONS):
        value = getattr(settings, setting)
        if value or (env_file and value is False and setting in settings.model_fields_set):  # the file may say true
            variables[variable(setting)] = as_text(value)
        elif setting in settings.model_fields_set:  # switched off in so many words
            variables.pop(variable(setting), None)
    if docker_image:
        return in_docker(docker_image, variables)
    return Launch(installed_command() + (["--env-file", str(env_file)] if env_file else []), variables)


def _kept(earlier: ServerEntry, host: str, *, may_keep_file: bool) -> tuple[dict[str, str], Path | None]:
    """What the user has added to the entry stays, and so does its env file. For another Gitea only its limits do."""
    in_file = read_env_file(earlier.env_file) if earlier.env_file else {}
    limits = set(map(variable, LIMITS))
    every = {name.upper(): value for name, value in in_file.items() if value.strip()} | earlier.as_variables
    is_same_gitea = False
    with suppress(Failure):
        is_same_gitea = validate({"host": every.get("GITEA_HOST", "").strip()}).host == host
    kept = {name: value for name, value in every.items() if name in limits}
    if not is_same_gitea:
        return kept, None
    own = {name: value for name, value in earlier.as_variables.items() if not value.startswith(MOUNTS)}
    for name in ("GITEA_ACCESS_TOKEN", "MCP_MODE"):
        own.pop(name, None)
    return (own, earlier.env_file) if may_keep_file else (own | kept, None)


def shown(client: Client, name: str, launch: Launch) -> str:
    """A variable that we did not set ourselves may hold a secret."""
    ours = set(map(variable, ("host", "access_token_file", "default_repo", *CONNECTION, *LIMITS, *PERMISSIONS)))
    variables = {key: value if key in ours else "(as it was)" for key, value in launch.variables.items()}
    entry = client.shaped(Launch(launch.command, variables))
    if client.is_toml:
        return toml.with_value("", [client.section, name], entry).strip()
    return json.dumps({client.section: {name: entry}}, indent=2)
