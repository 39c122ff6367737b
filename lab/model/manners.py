"""The forms in which models send the same arguments. None of them changes what the call means."""

import json
import re
from typing import Any

from lab.model.snapshot import Json

BLANKS = {"boolean": False, "integer": 0, "number": 0, "string": "", "array": []}
NUMBER = re.compile(r"[1-9]\d*(\.\d+)?")


def plainly(value: Any, _schema: Json) -> Any:
    return value


def with_blanks(value: Any, schema: Json) -> Any:
    """Fill in every argument that is left out, as a model must where its provider makes all of them required."""
    if isinstance(value, list):
        return [with_blanks(item, schema["items"]) for item in value]
    if isinstance(value, dict):
        return {name: _blank(inner) for name, inner in schema["properties"].items()} | {
            name: with_blanks(inner, schema["properties"][name]) for name, inner in value.items()
        }
    return value


def with_numbers(value: Any, schema: Json) -> Any:
    """Send each text that looks like a number as a number."""
    if isinstance(value, list):
        return [with_numbers(item, schema["items"]) for item in value]
    if isinstance(value, dict):
        return {name: with_numbers(inner, schema["properties"][name]) for name, inner in value.items()}
    return json.loads(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value


def _blank(schema: Json) -> Any:
    if schema["type"] == "object":
        return with_blanks({}, schema)
    return schema["enum"][0] if "enum" in schema else BLANKS[schema["type"]]
