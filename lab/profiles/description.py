"""An API description to look things up in and to edit.

An operation is named as in `GET R/pulls/{index}`, where R is a repository. Other paths start with a slash.
"""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

API = "/api/v1"
REPOSITORY = "/repos/{owner}/{repo}"
MAY_HOLD_SLASHES = re.compile(r"\{(filepath|basehead|archive)\}$|(branches|tags|refs)/\{\w+\}$")

Json = dict[str, Any]


def split(name: str) -> tuple[str, str]:
    method, path = name.split(" ")
    return method, REPOSITORY + path[1:] if path.startswith("R") else path


@cache
def path_pattern(template: str) -> re.Pattern[str]:
    """Matches a path, with a group for each value."""
    pieces = re.split(r"\{([^}]+)\}", template)
    pattern = re.escape(pieces[0])
    for index in range(1, len(pieces), 2):
        takes_the_rest = index == len(pieces) - 2 and MAY_HOLD_SLASHES.search(template)
        name = pieces[index].replace("-", "_")
        pattern += f"(?P<{name}>{'.+' if takes_the_rest else '[^/]+'})" + re.escape(pieces[index + 1])
    return re.compile(pattern)


class Description:
    def __init__(self, document: Json) -> None:
        self.document = document
        self.paths: Json = document["paths"]
        self.definitions: Json = document["definitions"]

    def names(self, *globs: str) -> list[str]:
        every = [_name(method, path) for path, methods in self.paths.items() for method in methods]
        return [name for name in every if any(fnmatchcase(name, glob) for glob in globs)]

    def operation(self, name: str) -> Json:
        method, path = split(name)
        return self.paths[path][method.lower()]

    def serving(self, path: str) -> list[str]:
        """The operations that fit a request's path, under any method. The most literal come first."""
        fitting = [template for template in self.paths if path_pattern(API + template).fullmatch(path)]
        fitting.sort(key=lambda template: len(re.sub(r"\{[^}]+\}", "", template)), reverse=True)
        return [_name(method, template) for template in fitting for method in self.paths[template]]

    def find(self, method: str, path: str) -> str | None:
        return next((name for name in self.serving(path) if name.startswith(f"{method} ")), None)

    def parameters(self, name: str) -> set[str]:
        return {given["name"] for given in self.operation(name).get("parameters", []) if given["in"] == "query"}

    def body_schema(self, name: str) -> Json:
        return next((p["schema"] for p in self.operation(name).get("parameters", []) if p["in"] == "body"), {})

    def answer_schema(self, name: str) -> Json:
        answers = [answer for status, answer in self.operation(name)["responses"].items() if status.startswith("2")]
        return next((answer["schema"] for answer in map(self.resolved, answers) if "schema" in answer), {})

    def resolved(self, schema: Json) -> Json:
        if "$ref" not in schema:
            return schema
        _, section, name = schema["$ref"].split("/")
        return self.document[section][name]

    def objects(self, data: Any, schema: Json) -> Iterator[tuple[str, Json]]:
        """Each object in `data`, at any depth, with the name of its definition."""
        shape = self.resolved(schema)
        if isinstance(data, list):
            for item in data:
                yield from self.objects(item, shape.get("items", {}))
        elif isinstance(data, dict) and "properties" in shape:
            yield schema.get("$ref", "").rpartition("/")[2], data
            for key in data.keys() & shape["properties"].keys():
                yield from self.objects(data[key], shape["properties"][key])

    def remove(self, name: str) -> None:
        method, path = split(name)
        del self.paths[path][method.lower()]
        if not self.paths[path]:
            del self.paths[path]

    def add(self, name: str, summary: str, body: Mapping[str, str] | None = None) -> None:
        """`body` gives the type of each field."""
        method, path = split(name)
        values = re.findall(r"\{([^}]+)\}", path)
        parameters: list[Json] = [{"name": value, "in": "path", "type": "string", "required": True} for value in values]
        identifier = method.lower() + "".join(word.title() for word in re.findall(r"[a-z]+", name))
        if body:
            self.definitions[f"{identifier}Options"] = {"type": "object", "properties": {}}
            self.add_fields(f"{identifier}Options", **body)
            parameters.append({"name": "body", "in": "body", "schema": {"$ref": f"#/definitions/{identifier}Options"}})
        self.paths.setdefault(path, {})[method.lower()] = {
            "tags": ["repository"],
            "summary": summary,
            "operationId": identifier,
            "parameters": parameters,
            "responses": {"200": {"description": "Success"}},
        }

    def add_fields(self, definition: str, /, **types: str) -> None:
        for field, kind in types.items():
            items = {"items": {"type": "string"}} if kind == "array" else {}
            self.definitions[definition]["properties"][field] = {"type": kind, **items}

    def add_parameters(self, name: str, /, **types: str) -> None:
        self.operation(name)["parameters"] += [{"name": key, "in": "query", "type": t} for key, t in types.items()]


def _name(method: str, path: str) -> str:
    return f"{method.upper()} {path.replace(REPOSITORY, 'R')}"
