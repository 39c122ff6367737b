"""The typed settings, and what counts as a valid value of each."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from gitea_mcp_py import NAME
from gitea_mcp_py.config.flags import variable_name
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.redaction import remember_secret

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
SECRET_HEADER = re.compile(r"(?i)auth|token|secret|key|password|cookie|jwt|signature")
TOKEN = re.compile(r"[!-~]+")


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _expand_home(value: str | Path) -> Path:
    try:
        return Path(value).expanduser().absolute()
    except RuntimeError as error:
        raise ValueError("names a home folder that does not exist") from error


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]
File = Annotated[FilePath, BeforeValidator(_expand_home)]
Folder = Annotated[DirectoryPath, BeforeValidator(_expand_home)]
AnyPath = Annotated[Path, AfterValidator(_expand_home)]


class Settings(BaseModel):
    """Each field is a variable: `host` is GITEA_HOST. docs/configuration.md describes them."""

    model_config = ConfigDict(extra="ignore", hide_input_in_errors=True, defer_build=True)

    host: str = ""
    access_token: SecretStr = SecretStr("")
    access_token_file: File | None = None

    insecure: bool = False
    ca_cert: File | None = None
    client_cert: File | None = None
    client_key: File | None = None
    unix_socket: AnyPath | None = None
    extra_headers: Annotated[dict[str, str], NoDecode] = Field({}, repr=False)
    timeout: float = Field(20, gt=0, le=600)

    readonly: bool = False
    scopes: Names = ()
    tools: Names = ()
    allowed_repos: Names = ()
    allow_dangerous: Names = ()
    allow_private_to_public: bool = False
    upload_dir: Folder | None = None
    browser: bool = True

    woodpecker_server: str = Field("", validation_alias="woodpecker_server")
    woodpecker_token: SecretStr = Field(SecretStr(""), validation_alias="woodpecker_token")
    woodpecker_token_file: File | None = Field(None, validation_alias="woodpecker_token_file")

    default_repo: str = ""
    max_output_bytes: int = Field(24_000, ge=2_000, le=1_000_000)
    max_inline_attachment_bytes: int = Field(5 * 2**20, ge=0)
    max_search_mb: int = Field(1_000, gt=0)
    max_mirror_mb: int = Field(2_000, gt=0)
    cache_mb: int = Field(2_000, gt=0)
    cache_dir: AnyPath | None = None
    state_dir: AnyPath | None = None
    debug: bool = False

    mcp_mode: Literal["stdio", "http"] = Field("stdio", validation_alias="mcp_mode")
    mcp_bind: str = "127.0.0.1"
    mcp_port: int = Field(8080, ge=1, le=65_535)
    mcp_allowed_hosts: Names = ()
    mcp_oauth: bool = False
    mcp_public_url: str = ""

    @field_validator("host", "mcp_public_url", "woodpecker_server")
    @classmethod
    def _normalise_site_url(cls, value: str) -> str:
        """Add a missing https://, and remove a trailing slash or the path of the API."""
        if not value:
            return value
        try:
            url = urlsplit(value if "://" in value else f"https://{value}")
            valid = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"\s", value)
        except ValueError:
            valid = False
        if not valid:
            raise ValueError("must be an address such as https://gitea.example.com")
        if "@" in url.netloc:
            raise ValueError("must not hold a user or password; the token has a variable of its own")
        path = re.sub(r"(?i)/api(/v1)?$", "", url.path.rstrip("/"))
        return f"{url.scheme}://{url.netloc.lower()}{path}"

    @field_validator("mcp_mode", mode="before")
    @classmethod
    def _lower_case(cls, value: str) -> str:
        return value.lower()

    @field_validator("allow_dangerous", mode="before")
    @classmethod
    def _read_switch_or_list(cls, value: object) -> object:
        """Turn any spelling of true into ("true",), and false into (). A list of kinds is checked later."""
        try:
            return ("true",) if TypeAdapter(bool).validate_python(value) else ()
        except ValidationError:
            return value.lower() if isinstance(value, str) else value

    @field_validator("extra_headers", mode="before")
    @classmethod
    def _parse_headers(cls, value: object) -> object:
        headers = json.loads(value) if isinstance(value, str) else value
        if not isinstance(headers, dict) or not all(
            HEADER_NAME.fullmatch(name) and isinstance(text, str) and HEADER_VALUE.fullmatch(text)
            for name, text in headers.items()
        ):
            raise ValueError('must be a JSON object of ASCII headers, such as {"X-Team": "core"}')
        return {name: text.strip() for name, text in headers.items()}

    @field_validator("allowed_repos")
    @classmethod
    def _check_repository_patterns(cls, patterns: tuple[str, ...], /) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[\w.-]+/([\w.-]+|\*)", pattern, re.ASCII) for pattern in patterns):
            raise ValueError("must be a comma list of owner/name or owner/*")
        return patterns

    @field_validator("allowed_repos", "scopes", "tools", mode="before")
    @classmethod
    def _refuse_empty_list(cls, value: object) -> object:
        # A lone comma would otherwise read as "no limit".
        if value and not _split_commas(value):
            raise ValueError("names nothing; fill it in or remove it")
        return value

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        """Check the settings that depend on each other, and read each token from its file."""
        if self.client_key and not self.client_cert:
            raise ValueError("GITEA_CLIENT_KEY needs GITEA_CLIENT_CERT")
        if self.mcp_oauth and self.mcp_mode != "http":
            raise ValueError("GITEA_MCP_OAUTH needs the transport http")
        if self.unix_socket and not self.host:
            self.host = "http://localhost"
        self.access_token = _checked_token("GITEA_ACCESS_TOKEN", self.access_token, self.access_token_file)
        self.woodpecker_token = _checked_token("WOODPECKER_TOKEN", self.woodpecker_token, self.woodpecker_token_file)
        for name, value in self.extra_headers.items():
            if SECRET_HEADER.search(name):
                remember_secret(value)
        return self

    @property
    def state_folder(self) -> Path:
        return self.state_dir or platformdirs.user_state_path(NAME, appauthor=False)

    @property
    def token(self) -> str:
        return self.access_token.get_secret_value()


def _checked_token(variable: str, given: SecretStr, file: Path | None) -> SecretStr:
    """Return the token of a variable, or else that in its file, and have it hidden from now on."""
    token = given.get_secret_value()
    if file and not token:
        variable = f"{variable}_FILE"
        token = _read_token(variable, file)
    if token and not TOKEN.fullmatch(token):
        raise ValueError(f"{variable} must hold the token alone, without spaces or other text")
    remember_secret(token)
    return SecretStr(token)


def _read_token(variable: str, file: Path) -> str:
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"{variable} {describe_read_error(error)}") from error
    if not token:
        raise ValueError(f"{variable} names an empty file")
    return token


def describe_read_error(error: OSError | UnicodeError) -> str:
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else "must be saved as UTF-8"


def validate(values: Mapping[str, Any], kind: type[Settings] = Settings) -> Settings:
    """Build the settings from these values, or raise an error that names the invalid variable."""
    try:
        return kind(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ")
        raise Failure(
            Code.SETUP, f"{variable_name(str(problem['loc'][0]))}: {reason}." if problem["loc"] else f"{reason}."
        ) from None


def as_text(value: object) -> str:
    """Format a setting's value as it would be written in its variable."""
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
