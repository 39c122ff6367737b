"""Behaviours that take routes, fields and parameters away."""

from lab.profiles.description import Description
from lab.profiles.engine import ANY_REQUEST, NO_ROUTE, Behaviour, Request, edited, on
from lab.proxy import Answer


def unknown_route(request: Request) -> Answer:
    """The router says 405 where the path is known under another method."""
    return Answer(405) if request.profile.description.serving(request.path) else NO_ROUTE


def routes(*globs: str) -> Behaviour:
    """Globs over the names of operations, such as `* R/actions/runs*`."""

    def describe(description: Description) -> None:
        for glob in globs:
            names = description.names(glob)
            if not names:
                raise ValueError(f"No operation matches {glob}")
            for name in names:
                description.remove(name)

    @on(ANY_REQUEST, describe=describe)
    def behaviour(request: Request) -> Answer:
        if request.operation and not request.profile.description.find(request.method, request.path):
            return unknown_route(request)
        return request.send()

    return behaviour


def fields(definition: str, *names: str) -> Behaviour:
    """Ignored in requests, and left out of answers."""

    def describe(description: Description) -> None:
        for name in names:
            del description.definitions[definition]["properties"][name]

    def strip(found: dict[str, object]) -> None:
        for name in names:
            found.pop(name, None)

    @on(ANY_REQUEST, describe=describe)
    def behaviour(request: Request) -> Answer:
        if not request.operation:
            return request.send()
        schema = request.profile.real.body_schema(request.operation)
        if schema.get("$ref") == f"#/definitions/{definition}" and isinstance(body := request.data, dict):
            strip(body)
            request = request.carrying(body)

        def strip_all(data: object) -> None:
            for found in request.objects(data, definition):
                strip(found)

        return edited(request.send(), strip_all)

    return behaviour


def parameters(route: str, *names: str) -> Behaviour:
    """Ignored in silence."""

    def describe(description: Description) -> None:
        operation = description.operation(route)
        operation["parameters"] = [given for given in operation["parameters"] if given["name"] not in names]

    @on(route, describe=describe)
    def behaviour(request: Request) -> Answer:
        return request.where(**dict.fromkeys(names)).send()

    return behaviour
