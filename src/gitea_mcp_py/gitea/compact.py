"""Turns any answer of the API into compact JSON, without credentials."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.words import decode, is_binary, quote_name

REDACTED = "[redacted]"
CREDENTIAL_KEY = re.compile(r"(^|_)(secret|token|password|authorization_header)$|^sha1$")
USER_IN_URL = re.compile(r"(?<=://)[^/@\s]+@")
NOISE = ("avatar_url", "languages_url", "_links", "git_url", "login_name", "source_id", "verification")


def without_credentials(data: Any, *, keep: Sequence[str] = (), hook_url: str = "") -> Any:
    """Return an answer with its credentials replaced. `hook_url` is the address of the webhook that it is part of."""
    if isinstance(data, str) and hook_url:
        # The path of a chat service's webhook is its password, and Forgejo repeats the address in other fields.
        return data.replace(hook_url, re.sub(r"(://[^/?]+)[/?].+", rf"\1/{REDACTED}", hook_url))
    if isinstance(data, list):
        return [without_credentials(item, keep=keep, hook_url=hook_url) for item in data]
    if not isinstance(data, dict):
        return data
    if isinstance(config := data.get("config"), dict) and isinstance(config.get("url"), str):
        hook_url = config["url"]
    safe = {}
    for key, value in data.items():
        value = without_credentials(value, keep=keep, hook_url=hook_url)
        if isinstance(value, str) and value and CREDENTIAL_KEY.search(key) and key not in keep:
            value = REDACTED
        elif isinstance(value, str) and key.endswith(("url", "address")):
            value = USER_IN_URL.sub(f"{REDACTED}@", value)
        safe[key] = value
    return safe


def compact(data: Any, fields: Sequence[str] = ()) -> Any:
    """Drop the empty and noisy fields of an answer.

    With `fields`, keep only those keys, such as `title` or `head.sha`.
    """
    if fields and isinstance(data, dict):
        return {
            field: _compact(value, is_nested=True) for field in fields if (value := _value_at(data, field)) is not None
        }
    return _compact(data, is_nested=False)


def check_fields(sample: Any, fields: Sequence[str]) -> None:
    for field in fields if isinstance(sample, dict) else ():
        if field.partition(".")[0] not in sample:
            raise Failure(Code.INVALID, f"fields: the answer has no key {quote_name(field)}. {suggest(field, sample)}")


def _value_at(data: Any, field: str) -> Any:
    key, _, rest = field.partition(".")
    if isinstance(data, list):
        return [_value_at(item, field) for item in data]
    value = data.get(key) if isinstance(data, dict) else None
    return _value_at(value, rest) if rest else value


def _compact(data: Any, *, is_nested: bool) -> Any:
    """Drop empty fields and API links, and replace a nested user or repository with its name."""
    if isinstance(data, list):
        return [_compact(item, is_nested=is_nested) for item in data]
    if not isinstance(data, dict):
        return data
    if is_nested and (name := _short_name(data)):
        return name
    kept = {}
    for key, value in _decode_base64_fields(data).items():
        is_api_link = key.endswith("url") and isinstance(value, str) and "/api/v1/" in value
        if (
            key not in NOISE
            and not is_api_link
            and (value := _compact(value, is_nested=True)) not in (None, "", [], {})
        ):
            kept[key] = value
    return kept


def _short_name(data: dict[str, Any]) -> object:
    """Return the name of a repository, user or organisation, which is shown instead of the whole object."""
    if "full_name" not in data:
        return None
    return data["full_name"] if "owner" in data else data.get("login") or data.get("username")


def _decode_base64_fields(data: dict[str, Any]) -> dict[str, Any]:
    keys = ("content",) if data.get("encoding") == "base64" else ("content_base64", "sidebar", "footer")
    if not isinstance(data.get(keys[0]), str):
        return data
    decoded = {key.removesuffix("_base64"): base64.b64decode(data.get(key) or "") for key in keys}
    rest = {key: value for key, value in data.items() if key not in (*keys, "encoding")}
    return rest | {key: "(binary)" if is_binary(value) else decode(value) for key, value in decoded.items()}
