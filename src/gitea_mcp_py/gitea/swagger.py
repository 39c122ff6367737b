"""The instance's own description of its API."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.output.choices import suggest
from gitea_mcp_py.output.words import quote_name

PAGING = ("page", "limit")
MAY_HOLD_SLASHES = re.compile(r"\{(filepath|ref|branch|tag|archive|basehead|head)\}$")


class Parameter(NamedTuple):
    name: str
    kind: str
    required: bool
    description: str


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    query: list[Parameter]
    body: list[Parameter] | None
    """None unless the body is an object with named fields."""

    @property
    def field_names(self) -> list[str]:
        return [parameter.name for parameter in self.body or ()]

    @cached_property
    def route(self) -> Route:
        """Return the path as a route, with its placeholders still in it."""
        return Route.parse(self.path)

    def matches(self, route: Route) -> bool:
        return bool(self._pattern.fullmatch(route.path))

    def check(self, request: Request, *, may_lack_fields: bool = False) -> None:
        """Refuse a request with an unknown or missing name. Gitea would ignore an unknown one and report success."""
        asked = [name for name, _ in request.route.query if name not in PAGING]
        _check_names("query parameter", asked, self.query)
        if self.body is not None:
            if not isinstance(request.body, dict | None):
                raise Failure(Code.INVALID, f"The body of {request} must be a JSON object.")
            required = [field.name for field in self.body if field.required] if may_lack_fields else []
            _check_names("body field", [*(request.body or {}), *required], self.body)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        path = re.sub(r"\{.+?\}", "[^/]+", MAY_HOLD_SLASHES.sub("(?:.+)", self.path.replace(".", r"\.")))
        return re.compile(path, re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ApiDescription:
    operations: list[Operation]
    terms: frozenset[str]
    """Each `Definition.field`, `Definition.field=choice` and `operationId.parameter`."""

    @classmethod
    def read(cls, swagger: Mapping[str, Any]) -> Self:
        terms = set()
        for definition, about in swagger["definitions"].items():
            for name, schema in about.get("properties", {}).items():
                terms.add(f"{definition}.{name}")
                terms.update(f"{definition}.{name}={choice}" for choice in schema.get("enum", ()))
        for methods in swagger["paths"].values():
            for about in methods.values():
                terms.update(f"{about.get('operationId')}.{given['name']}" for given in about.get("parameters", ()))
        return cls(list(read_operations(swagger)), frozenset(terms))

    def offers(self, method: str, pattern: str) -> bool:
        return any(found.method == method and found.route.matches(pattern) for found in self.operations)

    def find(self, request: Request) -> Operation | None:
        """Return the operation for a request. If several match, the one with the most literal path wins."""
        first = f"/{request.route.segments[0].lower()}"
        near = (found for found in self.operations if found.method == request.method and found.path.startswith(first))
        fitting = [found for found in near if found.matches(request.route)]
        return max(fitting, key=lambda found: len(re.sub(r"\{.+?\}", "", found.path)), default=None)


def read_operations(swagger: Mapping[str, Any]) -> Iterator[Operation]:
    """Yield each operation of an API description, with its query parameters and body fields."""

    def follow_reference(schema: Mapping[str, Any]) -> Mapping[str, Any]:
        return swagger["definitions"].get(schema["$ref"].rpartition("/")[2], {}) if "$ref" in schema else schema

    def kind(schema: Mapping[str, Any]) -> str:
        schema = follow_reference(schema)
        if "enum" in schema:
            return "|".join(filter(None, map(str, schema["enum"])))
        if "items" in schema:
            return f"[{kind(schema['items']) or 'text'}]"
        if "properties" in schema:
            return "{" + ", ".join(schema["properties"]) + "}"
        names = {"date-time": "RFC3339", "string": "", "integer": "int", "boolean": "bool"}
        return names.get(schema.get("format", ""), names.get(schema.get("type", ""), "object"))

    def parameter(name: str, schema: Mapping[str, Any], required: bool) -> Parameter:
        return Parameter(name, kind(schema), required, " ".join(schema.get("description", "").split()))

    for path, methods in swagger["paths"].items():
        for method, about in methods.items():
            given = about.get("parameters", [])
            query = [parameter(p["name"], p, p.get("required", False)) for p in given if p["in"] == "query"]
            body = follow_reference(next((p["schema"] for p in given if p["in"] == "body"), {}))
            fields = [
                parameter(name, inner, name in body.get("required", ()))
                for name, inner in body.get("properties", {}).items()
            ]
            takes_other_body = bool(body) and not fields
            yield Operation(method.upper(), path, about.get("summary", ""), query, None if takes_other_body else fields)


def _check_names(kind: str, given: list[str], declared: list[Parameter]) -> None:
    names = [parameter.name for parameter in declared]
    for name in given:
        if name not in names:
            raise Failure(
                Code.INVALID, f"There is no {kind} {quote_name(name)}, so nothing was sent. {suggest(name, names)}"
            )
    if missing := [parameter.name for parameter in declared if parameter.required and parameter.name not in given]:
        raise Failure(Code.INVALID, f"The {kind} {', '.join(missing)} is required, so nothing was sent. Add it.")
