"""What a server calls itself."""

from lab.profiles.description import Description
from lab.profiles.engine import Behaviour, Request, edited, on
from lab.proxy import Answer


def version(number: str) -> Behaviour:
    def describe(description: Description) -> None:
        description.document["info"]["version"] = number

    @on("GET /version", describe=describe)
    def behaviour(request: Request) -> Answer:
        return edited(request.send(), lambda data: data.update(version=number))

    return behaviour


def forgejo(number: str) -> Behaviour:
    """Forgejo's name, and the route that only it has."""

    def describe(description: Description) -> None:
        about = "This documentation describes the Forgejo API."
        description.document["info"].update(title="Forgejo API", description=about, version=number)

    @on("GET /version", "GET SITE/api/forgejo/v1/version", describe=describe)
    def behaviour(request: Request) -> Answer:
        return edited(request.to("GET /version").send(), lambda data: data.update(version=number))

    return behaviour


enterprise = version("25.5.0")
"""Gitea Enterprise's number for 1.25.5."""
