"""Checks and converts a tool's arguments, which models often send in the wrong form."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.words import clip, compact_json, quote_name
from gitea_mcp_py.toolkit.schema import ANY_LENGTH, IS_BOOLEAN, MAY_BE_EMPTY, NOT_GIVEN
from gitea_mcp_py.toolkit.tool import Tool

Schema = Mapping[str, Any]

LARGEST_INTEGER = 2**53
MAX_ITEMS = 1_000
LONGEST_VALUE = 10_000
SURROGATE = re.compile("[\ud800-\udfff]")
WANTED = {
    "integer": "a whole number of 0 or more",
    "number": "a number",
    "boolean": "true or false",
    "object": "an object",
}
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def clean_arguments(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check the arguments against the schema, and drop those that are not given or have their default.

    Null, "", [], 0 and the choice "unset" mean "not given". Inside an object, such as an edit, "" is an ordinary text.
    """
    may_be_empty = tool.marked(MAY_BE_EMPTY)
    given = {name: None if value == "" and name not in may_be_empty else value for name, value in arguments.items()}
    given = _clean_object(given, tool.schema, "")
    return {name: value for name, value in given.items() if value != tool.parameters[name].default}


def convert_arguments(tool: Tool, checked: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each object to its dataclass, and check each number against its bounds."""
    typed = {}
    for name, value in checked.items():
        try:
            typed[name] = _adapter(tool.parameters[name].annotation).validate_python(value)
        except ValidationError as error:
            raise Failure(Code.INVALID, f"{name}: {error.errors()[0]['msg']}.") from None
    return typed


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _clean_object(given: Mapping[str, Any], schema: Schema, where: str) -> dict[str, Any]:
    """Check an object's keys against its schema, and clean each value."""
    properties, cleaned = schema["properties"], {}
    for name, value in given.items():
        if name not in properties:
            advice = (
                "Give repo as owner/name." if name == "owner" and "repo" in properties else suggest(name, properties)
            )
            raise Failure(Code.INVALID, f"There is no argument {quote_name(where + name)}. {advice}")
        is_text = properties[name]["type"] == "string" and "enum" not in properties[name]
        if value is None or value == [] or (value == "" and not is_text):
            continue
        value = _clean_value(value, properties[name], where + name)
        is_optional_number = properties[name]["type"] in ("integer", "number") and name not in schema.get(
            "required", ()
        )
        if value not in ([], None) and not (is_optional_number and value == 0):
            cleaned[name] = value
    if missing := [where + name for name in schema.get("required", ()) if name not in cleaned]:
        raise Failure(Code.INVALID, f"Missing or empty: {', '.join(missing)}. Call again with it.")
    return cleaned


def _clean_value(value: Any, schema: Schema, name: str) -> Any:
    """Convert a value to its schema's type. A list or object may come as JSON text, and a list as one item."""
    kind = schema["type"]
    if kind in ("array", "object") and isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_ITEMS:
            raise Failure(Code.TOO_LARGE, f"{name} may have {MAX_ITEMS} items. Split the call.")
        return [
            _clean_value(item, schema["items"], f"{name}[{i}]")
            for i, item in enumerate(items)
            if item not in (None, "")
        ]
    if kind == "object" and isinstance(value, dict):
        return _clean_object(value, schema, f"{name}.")
    text = _clean_text(value, schema, name)
    return text if kind == "string" and "enum" not in schema else _clean_scalar(value, schema, name)


def _clean_text(value: object, schema: Schema, name: str) -> str:
    if isinstance(value, float) and schema["type"] == "string":  # 1.10 and 1.1 are the same number
        raise Failure(
            Code.INVALID, f"{name} is a text, but came as the number {value}, which may have lost a 0. Quote it."
        )
    # Hosts decode text that looks like JSON: a title of 123, a body that is an object.
    text = value if isinstance(value, str) else compact_json(value)
    if len(text) > LONGEST_VALUE and not schema.get(ANY_LENGTH):
        raise Failure(Code.TOO_LARGE, f"{name} is far too long, with {len(text)} characters. Shorten it.")
    if not text.isascii() and SURROGATE.search(text):
        raise Failure(Code.INVALID, f"{name} contains a lone surrogate. Send valid Unicode.")
    return text


def _clean_scalar(value: object, schema: Schema, name: str) -> object:
    """Convert a value to the schema's boolean, number or choice, or raise. The choice for "not given" gives None."""
    kind, word = schema["type"], str(value).strip().lower()
    if (kind == "boolean" or schema.get(IS_BOOLEAN)) and word in BOOLEANS:
        return BOOLEANS[word]
    for option in schema.get("enum", ()):
        if _word_stem(option) == _word_stem(word):
            return None if option == NOT_GIVEN else option
    whole = re.fullmatch(r"#?([0-9]{1,16})(\.0)?", word)
    if kind == "integer" and whole and int(whole[1]) < LARGEST_INTEGER:
        return int(whole[1])
    if kind == "number" and re.fullmatch(r"-?[0-9]{0,16}\.?[0-9]{1,20}(e[+-]?[0-9]{1,2})?", word):
        return float(word)
    wanted = WANTED.get(kind) or f"one of {', '.join(schema['enum'])}"
    raise Failure(Code.INVALID, f"{name} must be {wanted}, not {clip(json.dumps(value), 80)}.")


def _word_stem(word: str) -> str:
    """Return the same stem for "APPROVED" and "approve", "tags" and "tag", "request-changes" and "request_changes"."""
    return re.sub("[ _-]|(ed|es|e|s)$", "", word.lower())
