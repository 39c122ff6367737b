"""Builds the entry that init writes, and the rules that some clients need beside it."""

import json
from contextlib import suppress
from pathlib import Path

from gitea_mcp_py.config.launcher import installed_command
from gitea_mcp_py.config.settings import Settings, as_text, validate, variable_name
from gitea_mcp_py.config.sources import read_env_file
from gitea_mcp_py.errors import Failure
from gitea_mcp_py.setup import toml
from gitea_mcp_py.setup.clients import Client
from gitea_mcp_py.setup.docker import MOUNTS, docker_launch
from gitea_mcp_py.setup.entries import Launch, ServerEntry

CONNECTION = ("insecure", "ca_cert", "client_cert", "client_key", "unix_socket")
LIMITS = ("readonly", "scopes", "tools", "allowed_repos")
PERMISSIONS = ("allow_dangerous", "allow_private_to_public", "upload_dir")


def plan_launch(
    settings: Settings, token_file: Path, earlier: ServerEntry, *, docker_image: str | None, repository: str
) -> Launch:
    """Build the command and variables of a new entry, from the settings and from the earlier entry."""
    variables, env_file = _carry_over(earlier, settings.host, may_keep_file=not docker_image)
    variables |= {"GITEA_HOST": settings.host, "GITEA_ACCESS_TOKEN_FILE": str(token_file)}
    if repository:
        variables["GITEA_DEFAULT_REPO"] = repository
    for setting in (*CONNECTION, *LIMITS, *PERMISSIONS):
        value = getattr(settings, setting)
        if value or (env_file and value is False and setting in settings.model_fields_set):  # the file may say true
            variables[variable_name(setting)] = as_text(value)
        elif setting in settings.model_fields_set:  # explicitly switched off
            variables.pop(variable_name(setting), None)
    if docker_image:
        return docker_launch(docker_image, variables)
    return Launch(installed_command() + (["--env-file", str(env_file)] if env_file else []), variables)


def _carry_over(earlier: ServerEntry, host: str, *, may_keep_file: bool) -> tuple[dict[str, str], Path | None]:
    """Return the variables and env file to keep from an earlier entry.

    If the host differs, only restrictions are kept.
    """
    in_file = read_env_file(earlier.env_file) if earlier.env_file else {}
    limits = set(map(variable_name, LIMITS))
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


def format_for_display(client: Client, name: str, launch: Launch) -> str:
    """Format an entry for the terminal.

    The values of variables that we did not set are hidden, as they may be secret.
    """
    ours = set(map(variable_name, ("host", "access_token_file", "default_repo", *CONNECTION, *LIMITS, *PERMISSIONS)))
    variables = {key: value if key in ours else "(as it was)" for key, value in launch.variables.items()}
    entry = client.format_entry(Launch(launch.command, variables))
    if client.is_toml:
        return toml.with_value("", [client.section, name], entry).strip()
    return json.dumps({client.section: {name: entry}}, indent=2)
