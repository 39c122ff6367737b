"""Settings from flags, the environment and an explicit env file, in that order of precedence."""

import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic_settings import EnvSettingsSource

from gitea_mcp_py.config.settings import Settings, unreadable, validate, variable
from gitea_mcp_py.errors import Code, Failure


def load(
    flags: Mapping[str, str], env_file: Path | None = None, entry: Mapping[str, str] | None = None
) -> tuple[Settings, dict[str, str]]:
    """The settings, and where each came from. The variables of a client's `entry` stand in for the environment."""
    origin, variables = ("environment", os.environ) if entry is None else ("client's entry", entry)
    layers: dict[str, Mapping[str, Any]] = {
        "env file": _by_field(read_env_file(env_file)) if env_file else {},
        origin: _by_field(variables),
        "flag": flags,
    }
    values: dict[str, str] = {}
    sources: dict[str, str] = {}
    for source, layer in layers.items():
        given = {field: text for field in Settings.model_fields if (text := (layer.get(field) or "").strip())}
        if "access_token_file" in given:  # the token and its file are one setting, so it replaces a weaker source's
            values.pop("access_token", None)
        values |= given
        sources |= dict.fromkeys(given, source)
    return validate(values), {field: sources[field] for field in values}


def _by_field(variables: Mapping[str, str]) -> Mapping[str, Any]:
    _check_spelling(variables)
    source = EnvSettingsSource(Settings)
    source.env_vars = {name.lower(): value for name, value in variables.items()}
    return source()


def read_env_file(file: Path) -> dict[str, str]:
    try:
        content = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Failure(Code.SETUP, f"--env-file {file} {unreadable(error)}.") from None
    # The library would pass over a broken line, and with it over any limit that stands there.
    for name, value, (text, first_line), is_broken in parse_stream(StringIO(content)):
        if is_broken or (name and value is None):
            line = first_line + text.removesuffix(text.lstrip()).count("\n")
            raise Failure(Code.SETUP, f"--env-file {file}: line {line} must be NAME=value, with any quote closed.")
    return {name: value or "" for name, value in dotenv_values(stream=StringIO(content)).items()}


def _check_spelling(variables: Mapping[str, str]) -> None:
    """GITEA_READ_ONLY must not leave the server writing. Names that are further off belong to other programs."""
    given = {name.upper() for name, value in variables.items() if value.strip()}
    not_given = {_root(name): name for name in map(variable, Settings.model_fields) if name not in given}
    for name in sorted(given):
        if meant := not_given.get(_root(name)):
            raise Failure(Code.SETUP, f"{name.strip()} is not a setting. Write {meant}.")


def _root(name: str) -> str:
    return re.sub(r"[\s_-]|S$", "", name)
