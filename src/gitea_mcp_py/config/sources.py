"""Settings from flags, the environment and an explicit env file, in that order of precedence."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic.fields import FieldInfo
from pydantic_settings import (
    BaseSettings,
    DotEnvSettingsSource,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from gitea_mcp_py.config.flags import OUR_VARIABLES, variable_name
from gitea_mcp_py.config.settings import Settings, describe_read_error, validate
from gitea_mcp_py.errors import Code, Failure

PLACEHOLDER = re.compile(r"\$\{[\w.:-]{1,60}\}|\{env:\w{1,60}\}|^\$[A-Z_]{2,60}\b|^%[A-Z_]{2,60}%")


class EnvFile(DotEnvSettingsSource):
    def _read_env_file(self, file_path: Path) -> Mapping[str, str | None]:
        return {name.lower(): value for name, value in read_env_file(file_path).items()}


class TrimmedSource(PydanticBaseSettingsSource):
    """Wraps a source of settings. It trims spaces, drops blank values and refuses unexpanded placeholders."""

    def __init__(self, source: PydanticBaseSettingsSource) -> None:
        super().__init__(source.settings_cls)
        self.source = source
        self.values: dict[str, str] = {}

    def get_field_value(self, field: FieldInfo, field_name: str) -> tuple[Any, str, bool]:
        return self.source.get_field_value(field, field_name)

    def __call__(self) -> dict[str, Any]:
        if isinstance(self.source, EnvSettingsSource):
            _check_spelling(self.source.env_vars)
        given = self.source()
        self.values = {name: given[name].strip() for name in Settings.model_fields if (given.get(name) or "").strip()}
        for token in ("access_token", "woodpecker_token"):
            if f"{token}_file" in self.current_state:  # a token and its file are one setting
                self.values.pop(token, None)
        for name, value in self.values.items():
            if name not in self.current_state and (found := PLACEHOLDER.search(value)):
                raise _placeholder_error(variable_name(name), found[0])
        return self.values


def load_settings(
    flags: Mapping[str, str], env_file: Path | None = None, entry: Mapping[str, str] | None = None
) -> tuple[Settings, dict[str, str]]:
    """Return the settings, and the source of each. If `entry` is given, its variables replace the environment's."""
    if env_file and (env_file.is_dir() or not env_file.exists()):  # the library would silently skip it
        raise Failure(Code.SETUP, f"--env-file {env_file} cannot be read: there is no such file.")
    sources: dict[str, TrimmedSource] = {}

    class FromSources(Settings, BaseSettings):
        model_config = SettingsConfigDict(env_prefix="GITEA_", validate_default=False)

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,  # noqa: ARG003
            file_secret_settings: PydanticBaseSettingsSource,  # noqa: ARG003
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            sources["flag"] = TrimmedSource(init_settings)
            sources["environment" if entry is None else "client's entry"] = TrimmedSource(env_settings)
            sources["env file"] = TrimmedSource(
                EnvFile(settings_cls, env_file=env_file, dotenv_filtering="only_existing")
            )
            return tuple(sources.values())

    with nullcontext() if entry is None else _replace_environment(entry):
        settings = validate(flags, FromSources)
    return settings, {name: label for label, source in reversed(sources.items()) for name in source.values}


@contextmanager
def _replace_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Temporarily replace our environment variables with those that a client would give us."""
    saved = dict(os.environ)
    for name in saved:
        if name.upper().startswith(OUR_VARIABLES):
            del os.environ[name]
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)


def read_env_file(file: Path) -> dict[str, str]:
    """Read the variables of an env file, and raise if a line is malformed."""
    try:
        content = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise Failure(Code.SETUP, f"--env-file {file} {describe_read_error(error)}.") from None
    # The library would silently skip a broken line, which may hold a restriction.
    for name, value, (text, first_line), is_broken in parse_stream(StringIO(content)):
        if is_broken or (name and value is None):
            line = first_line + text.removesuffix(text.lstrip()).count("\n")
            raise Failure(Code.SETUP, f"--env-file {file}: line {line} must be NAME=value, with any quote closed.")
    values = {name: value or "" for name, value in dotenv_values(stream=StringIO(content)).items()}
    for name, written in dotenv_values(stream=StringIO(content), interpolate=False).items():
        if name.upper().startswith(OUR_VARIABLES) and not values[name] and (found := PLACEHOLDER.search(written or "")):
            raise _placeholder_error(name, found[0])
    return values


def _placeholder_error(name: str, placeholder: str) -> Failure:
    return Failure(
        Code.SETUP,
        f"{name}: it contains the placeholder {placeholder}, which was not expanded. Write the value itself.",
    )


def _check_spelling(variables: Mapping[str, str | None]) -> None:
    """Refuse a variable that is nearly one of ours, so that GITEA_READ_ONLY does not leave writing on."""
    given = {name.upper() for name, value in variables.items() if value and value.strip()}
    not_given = {_spelling_key(name): name for name in map(variable_name, Settings.model_fields) if name not in given}
    for name in sorted(given):
        if meant := not_given.get(_spelling_key(name)):
            raise Failure(Code.SETUP, f"{name.strip()} is not a setting. Write {meant}.")


def _spelling_key(name: str) -> str:
    return re.sub(r"[\s_-]|S$", "", name)
