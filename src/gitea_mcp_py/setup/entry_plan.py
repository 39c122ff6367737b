"""Builds the entry that init writes, and the rules that some clients need beside it."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gitea_mcp_py.config.flags import variable_name
from gitea_mcp_py.config.launcher import program_path
from gitea_mcp_py.config.settings import Settings, as_text, validate
from gitea_mcp_py.config.sources import read_env_file
from gitea_mcp_py.errors import Failure
from gitea_mcp_py.setup import toml
from gitea_mcp_py.setup.clients import Client, KeyValues
from gitea_mcp_py.setup.entries import Launch, ServerEntry
from gitea_mcp_py.toolkit.tool import Effect
from gitea_mcp_py.tools import all_tools

ASK_BEFORE_READS = ("zed", "zed-flatpak", "gemini-cli")
CODEX_TOKENS = 10_000
ZED_RULES = ("agent", "tool_permissions", "tools")
ALLOW_IN_ZED = {"default": "allow"}

TOKEN_FILES = ("access_token_file", "woodpecker_token_file")
LOCAL_PATHS = (*TOKEN_FILES, "ca_cert", "client_cert", "client_key", "upload_dir", "unix_socket")
MOUNTS = "/run/gitea/"

CONNECTION = ("insecure", "ca_cert", "client_cert", "client_key", "unix_socket")
LIMITS = ("readonly", "scopes", "tools", "allowed_repos")
PERMISSIONS = ("allow_dangerous", "allow_private_to_public", "upload_dir")


def plan_launch(
    settings: Settings,
    token_file: Path,
    earlier: ServerEntry,
    command: list[str],
    *,
    docker_image: str | None,
    repository: str,
) -> Launch:
    """Build the command and variables of a new entry, from the settings and from the earlier entry."""
    variables, env_file = _carry_over(earlier, settings.host, may_keep_file=not docker_image)
    variables |= {"GITEA_HOST": settings.host, "GITEA_ACCESS_TOKEN_FILE": str(token_file)}
    if repository:
        variables["GITEA_DEFAULT_REPO"] = repository
    if settings.woodpecker_server:  # an earlier token may be for another Woodpecker
        variables = {name: value for name, value in variables.items() if not name.startswith("WOODPECKER_")}
        variables["WOODPECKER_SERVER"] = settings.woodpecker_server
        if settings.woodpecker_token.get_secret_value():
            variables["WOODPECKER_TOKEN_FILE"] = str(woodpecker_token_file(token_file))
    for setting in (*CONNECTION, *LIMITS, *PERMISSIONS):
        value = getattr(settings, setting)
        is_switch = value is False or setting == "allow_dangerous"
        if value or (env_file and is_switch and setting in settings.model_fields_set):  # the file may say true
            variables[variable_name(setting)] = as_text(value or False)
        elif setting in settings.model_fields_set:  # explicitly switched off
            variables.pop(variable_name(setting), None)
    if docker_image:
        return docker_launch(docker_image, variables)
    return Launch(command + (["--env-file", str(env_file)] if env_file else []), variables)


def woodpecker_token_file(token_file: Path) -> Path:
    """Return where an entry keeps Woodpecker's token, beside the file that has Gitea's."""
    return token_file.with_name(f"{token_file.name}.woodpecker")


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
    addresses = ("host", "default_repo", "woodpecker_server")
    ours = set(map(variable_name, (*addresses, *TOKEN_FILES, *CONNECTION, *LIMITS, *PERMISSIONS)))
    variables = {key: value if key in ours else "(as it was)" for key, value in launch.variables.items()}
    entry = client.format_entry(Launch(launch.command, variables))
    if client.is_toml:
        return toml.with_value("", [client.section, name], entry).strip()
    return json.dumps({client.section: {name: entry}}, indent=2)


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


def rules_to_allow_reads(client: Client, name: str) -> KeyValues:
    """Return the rules that let a client run the reading tools without asking. The user's own rules are kept."""
    reading = [tool.name for tool in all_tools() if tool.effect is Effect.READS]
    if client.key == "gemini-cli":
        listed = _table_at(client, ("tools",)).get("allowed")
        allowed = listed if isinstance(listed, list) else []
        new = [rule for tool in reading if (rule := f"mcp_{name}_{tool}") not in allowed]
        return {("tools", "allowed"): [*allowed, *new]} if new else {}
    rules = [f"mcp:{name}:{tool}" for tool in reversed(reading)]
    return {(*ZED_RULES, rule): ALLOW_IN_ZED for rule in rules if rule not in _table_at(client, ZED_RULES)}


def codex_output_limits(codex: Client, name: str) -> KeyValues:
    """Return higher output limits for Codex, which otherwise cuts long results for a model that it does not know."""
    paged = [(codex.section, name, "tools", tool.name) for tool in all_tools() if "cursor" in tool.parameters]
    return {
        (*keys, "output_token_limit"): CODEX_TOKENS
        for keys in paged
        if "output_token_limit" not in _table_at(codex, keys)
    }


def opencode_ask_rules(opencode: Client, name: str) -> KeyValues:
    """Return rules that make opencode ask before a write. They go in first, so the user's own rules still win."""
    if isinstance(opencode.settings().get("permission"), str):
        return {}
    rules = _table_at(opencode, ("permission",))
    writing = [f"{name}_{tool.name}" for tool in all_tools() if tool.effect is not Effect.READS]
    return {("permission", tool): "ask" for tool in reversed(writing) if tool not in rules}


def values_that_remove(client: Client, name: str) -> KeyValues:
    """Return the changes that take an entry out of a client's file, with every rule that init may have added for it."""
    tools = [tool.name for tool in all_tools()]
    added: dict[tuple[str, ...], object] = {(*ZED_RULES, f"mcp:{name}:{tool}"): ALLOW_IN_ZED for tool in tools}
    added |= {("permission", f"{name}_{tool}"): "ask" for tool in tools if client.key == "opencode"}
    removed = [keys for keys, rule in added.items() if _table_at(client, keys[:-1]).get(keys[-1]) == rule]
    if name in _table_at(client, [client.section]):
        removed.insert(0, (client.section, name))
    values: dict[tuple[str, ...], object] = dict.fromkeys(removed)
    allowed = _table_at(client, ("tools",)).get("allowed")
    if client.key == "gemini-cli" and isinstance(allowed, list):
        values["tools", "allowed"] = [rule for rule in allowed if rule not in (f"mcp_{name}_{tool}" for tool in tools)]
    return values


def _table_at(client: Client, keys: Sequence[str]) -> Mapping[str, object]:
    found: Any = client.settings()
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
