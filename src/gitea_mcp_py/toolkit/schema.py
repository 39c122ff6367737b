"""Turns a function's signature into a flat input schema, in the part of JSON Schema that all clients accept."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import annotated_types
from pydantic.fields import FieldInfo

from gitea_mcp_py.text.edits import AnyLength

PLAIN_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
BOUNDS = {
    annotated_types.Ge: ("ge", "minimum"),
    annotated_types.Gt: ("gt", "exclusiveMinimum"),
    annotated_types.Le: ("le", "maximum"),
    annotated_types.Lt: ("lt", "exclusiveMaximum"),
}


class MayBeLink:
    """Marks an argument into which a web link may be pasted. The link then fills in the arguments that it names."""


class MayBeHead:
    """Marks an argument that takes a ref. HEAD then stands for the branch of the user's checkout."""


class MayBeEmpty:
    """Marks a required text for which "" is a value, and does not mean "not given"."""


ANY_LENGTH = "x-any-length"
MAY_BE_EMPTY = "x-may-be-empty"
MAY_BE_LINK = "x-may-be-link"
MAY_BE_HEAD = "x-may-be-head"
IS_BOOLEAN = "x-is-boolean"
"""Marks the choice that stands for `bool | None`."""
MARK_KEYWORDS: dict[object, str] = {
    AnyLength: ANY_LENGTH,
    MayBeLink: MAY_BE_LINK,
    MayBeEmpty: MAY_BE_EMPTY,
    MayBeHead: MAY_BE_HEAD,
}
NOT_GIVEN = "unset"
"""The first choice of an optional argument. A model that must fill in every argument picks it, as it would `false`."""


def without_marks(schema: Any) -> Any:
    """Return a copy of a schema without the keywords that only this server reads."""
    if not isinstance(schema, dict):
        return schema
    return {key: without_marks(value) for key, value in schema.items() if not key.startswith("x-")}


def object_schema(parameters: Iterable[inspect.Parameter], owner: str) -> dict[str, Any]:
    """Return the schema for these parameters, or raise TypeError. `owner` names the function or class in the error."""
    properties, required = {}, []
    for parameter in parameters:
        where = f"{owner}.{parameter.name}"
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise TypeError(f"{where}: each argument of a tool needs a name of its own.")
        properties[parameter.name] = _type_schema(parameter.annotation, where)
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        elif isinstance(parameter.default, FieldInfo):
            raise TypeError(f"{where}: write Annotated[type, Field(...)] = default.")
        elif parameter.default != (blank := _blank_of(properties[parameter.name], parameter.default)):
            raise TypeError(
                f"{where}: a model that must fill in every argument sends {blank!r}, so that must mean the default. "
                "Make the default None, or the first choice."
            )
        elif parameter.default and "enum" not in properties[parameter.name]:
            properties[parameter.name]["default"] = parameter.default
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    return schema  # without additionalProperties, on which Google's SDK fails: the server refuses unknown keys itself


def _blank_of(schema: dict[str, Any], default: object) -> object:
    """Return what an optional argument becomes if it is sent as a blank. A 0 or "" is dropped for the default."""
    if "enum" in schema:
        return None if schema["enum"][0] == NOT_GIVEN else schema["enum"][0]
    return False if schema["type"] == "boolean" else default


def _type_schema(annotation: Any, where: str) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_schema(arguments[0], where) | _annotation_keywords(arguments[1:], where)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        return _with_a_blank(_type_schema(next(argument for argument in arguments if argument is not NoneType), where))
    if origin is Literal and all(isinstance(choice, str) for choice in arguments):
        return {"type": "string", "enum": list(arguments)}
    if origin in (Sequence, list):
        return {"type": "array", "items": _type_schema(arguments[0], where)}
    if annotation in PLAIN_TYPES:
        return {"type": PLAIN_TYPES[annotation]}
    if isinstance(annotation, type) and is_dataclass(annotation):
        return object_schema(inspect.signature(annotation, eval_str=True).parameters.values(), where)
    raise TypeError(
        f"{where}: {annotation} has no flat schema. Use str, int, float, bool, a Literal of strings, a dataclass or a "
        "Sequence of one of these. For a map, take a Sequence of dataclasses with a name and a value."
    )


def _with_a_blank(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of a type that may be None. A boolean or a choice has no blank of its own, so it gets one."""
    if schema["type"] == "boolean":
        return {"type": "string", "enum": [NOT_GIVEN, "true", "false"], IS_BOOLEAN: True}
    return schema | {"enum": [NOT_GIVEN, *schema["enum"]]} if "enum" in schema else schema


def _annotation_keywords(metadata: Iterable[object], where: str) -> dict[str, Any]:
    """Return the schema keywords for the description, bounds and marks in an Annotated type."""
    keywords: dict[str, Any] = {}
    for item in metadata:
        if isinstance(item, FieldInfo) and not item.alias and item.is_required():
            if item.description:
                keywords["description"] = item.description
            keywords |= _annotation_keywords(item.metadata, where)
        elif isinstance(item, type) and item in MARK_KEYWORDS:
            keywords[MARK_KEYWORDS[item]] = True
        elif type(item) in BOUNDS:
            attribute, keyword = BOUNDS[type(item)]
            keywords[keyword] = getattr(item, attribute)
        else:
            raise TypeError(f"{where}: {item} would not reach the model. A Field takes description, ge, gt, le and lt.")
    return keywords
