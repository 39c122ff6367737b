"""Passes each request through a chain of behaviours, and then to the real Gitea."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from lab.profiles.description import API, Description, Json, path_pattern, split
from lab.proxy import Answer, Proxy, Seen
from lab.server import SITE_ADMIN, LabGitea

NO_ROUTE = Answer(404, b"404 page not found\n", {"Content-Type": "text/plain; charset=utf-8"})
ANY_REQUEST = "*"


@dataclass(frozen=True)
class Request:
    profile: "Profile"
    ahead: tuple["Behaviour", ...]
    method: str
    path: str
    query: tuple[tuple[str, str], ...]
    headers: Mapping[str, str]
    body: bytes
    operation: str | None = None
    """Its name in the real Gitea's description."""
    values: Mapping[str, str] = field(default_factory=dict)
    """What the path holds for each name in the behaviour's route."""

    @property
    def gitea(self) -> LabGitea:
        return self.profile.gitea

    @property
    def repository(self) -> str:
        return f"{self.values['owner']}/{self.values['repo']}"

    @property
    def data(self) -> Any:
        return json.loads(self.body) if self.body and "json" in self.headers.get("content-type", "") else None

    def parameter(self, name: str) -> str:
        return dict(self.query).get(name, "")

    def where(self, **parameters: object) -> "Request":
        """None removes a parameter."""
        kept = [pair for pair in self.query if pair[0] not in parameters]
        return replace(self, query=(*kept, *((k, str(v)) for k, v in parameters.items() if v is not None)))

    def carrying(self, data: object) -> "Request":
        headers = {**self.headers, "content-type": "application/json"}
        return replace(self, body=json.dumps(data).encode(), headers=headers)

    def to(self, name: str) -> "Request":
        """Another request by the same caller, such as `GET R/pulls/1`."""
        method, path = split(name)
        path = API + path.format_map(self.values)
        operation = self.profile.real.find(method, path)
        return replace(self, method=method, path=path, query=(), body=b"", operation=operation)

    def as_site_admin(self) -> "Request":
        return replace(self, headers={**self.headers, "authorization": f"token {self.gitea.tokens[SITE_ADMIN]}"})

    def send(self) -> Answer:
        """Hand the request to the next behaviour that wants it, or to Gitea."""
        for index, behaviour in enumerate(self.ahead):
            values = behaviour.match(self)
            if values is not None:
                return behaviour.answer(replace(self, ahead=self.ahead[index + 1 :], values=values))
        address = f"{self.path}?{urlencode(self.query)}" if self.query else self.path
        return self.profile.proxy.forward(Seen(self.method, address, self.headers, self.body))

    def every_item(self, key: str = "") -> list[Json]:
        """All pages of a list, which may stand under a key."""
        items: list[Json] = []
        page = 1
        while data := read(self.where(page=page, limit=50).send()):
            found = data[key] if key else data
            if not found:
                break
            items += found
            page += 1
        return items

    def page_of(self, items: list[Json]) -> list[Json]:
        size = min(int(self.parameter("limit") or 30), 50)
        start = (max(int(self.parameter("page") or 1), 1) - 1) * size
        return items[start : start + size]

    def objects(self, data: Any, *definitions: str) -> Iterator[Json]:
        """The objects of these definitions in the real answer to this request."""
        schema = self.profile.real.answer_schema(self.operation) if self.operation else {}
        return (found for name, found in self.profile.real.objects(data, schema) if name in definitions)


Handler = Callable[[Request], Answer]
Edit = Callable[[Description], None]


@dataclass(frozen=True)
class Behaviour:
    routes: tuple[str, ...] = ()
    """Names of operations. `GET SITE/…` is a path outside the API."""
    answer: Handler = Request.send
    describe: Edit | None = None

    def match(self, request: Request) -> dict[str, str] | None:
        for route in self.routes:
            if route == ANY_REQUEST:
                return {}
            method, path = split(route)
            template = path.removeprefix("SITE") if path.startswith("SITE") else API + path
            found = path_pattern(template).fullmatch(request.path)
            if found and method == request.method:
                return {name: unquote(value) for name, value in found.groupdict().items()}
        return None


def on(*routes: str, describe: Edit | None = None) -> Callable[[Handler], Behaviour]:
    """Makes a behaviour of a function that answers these routes."""
    return lambda answer: Behaviour(routes, answer, describe)


def adds(summaries: Mapping[str, str], **body: str) -> Callable[[Handler], Behaviour]:
    """Like `on`, for operations that the real Gitea lacks."""

    def describe(description: Description) -> None:
        for name, summary in summaries.items():
            description.add(name, summary, body)

    return on(*summaries, describe=describe)


class Profile:
    """A rule for the proxy. The Gitea behind it must keep its data in SQLite."""

    def __init__(self, proxy: Proxy, gitea: LabGitea, *behaviours: Behaviour) -> None:
        self.proxy, self.gitea, self.behaviours = proxy, gitea, behaviours
        document = gitea.http.get(f"{gitea.url}/swagger.v1.json").raise_for_status().json()
        self.real = Description(document)
        self.description = Description(copy.deepcopy(document))
        for behaviour in behaviours:
            if behaviour.describe:
                behaviour.describe(self.description)

    def __call__(self, seen: Seen) -> Answer:
        path, _, query = seen.path.partition("?")
        if path == "/swagger.v1.json":
            return Answer.of(self.description.document)
        pairs, operation = tuple(parse_qsl(query, keep_blank_values=True)), self.real.find(seen.method, path)
        answer = Request(self, self.behaviours, seen.method, path, pairs, seen.headers, seen.body, operation).send()
        if not is_json(answer):
            return answer
        # The played server's ROOT_URL is the proxy.
        return replace(answer, body=answer.body.replace(f'"{self.gitea.url}/'.encode(), f'"{self.proxy.url}/'.encode()))


def is_json(answer: Answer) -> bool:
    return bool(answer.body) and answer.headers.get("Content-Type", "").startswith("application/json")


def read(answer: Answer) -> Any:
    """The data of a successful answer, else None."""
    return json.loads(answer.body) if answer.status < 300 and is_json(answer) else None


def edited(answer: Answer, edit: Callable[[Any], object]) -> Answer:
    """A successful answer after `edit` has changed its data in place. Any other answer stays as it is."""
    data = read(answer)
    if data is None:
        return answer
    edit(data)
    return replace(answer, body=json.dumps(data).encode())


def listed(data: object, total: int) -> Answer:
    return Answer(200, json.dumps(data).encode(), {"Content-Type": "application/json", "X-Total-Count": str(total)})


def refusal(status: int, message: str = "") -> Answer:
    """A 500 has no message for those who are not site admins."""
    return Answer.of({"message": message, "url": "/api/swagger"}, status)
