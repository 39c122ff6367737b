"""What a recording holds, and how its requests and answers are spelt."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lab.proxy import Answer, Seen

ADDRESS = "http://recorded.test"
"""Stands for the server's address in a recording."""
DESCRIPTION = "/swagger.v1.json"
TEST = "test"
"""The sender of the test's own steps. The product's requests are named after the user whose token they carry."""
STRANGER = "someone"
"""The sender of a request without a token, or with one that the test made."""
IN_WOODPECKER = "woodpecker-user"
"""The sender of a request with any token of Woodpecker's."""
ANYONE = "anyone"
"""The sender of a read whose answer is the same for all users."""
KEPT_HEADERS = ("content-type", "content-disposition", "location", "x-total-count", "x-gitea-object-type")
JSON_TYPE = "application/json;charset=utf-8"
"""The content type of a stored answer that has JSON and names no other type."""
LONGEST_WEB_PAGE = 2_000

Json = dict[str, Any]


class Request(NamedTuple):
    sender: str
    method: str
    """An HTTP method, or `git`."""
    target: str
    """A path with its query, or a command of git."""

    def __str__(self) -> str:
        return " ".join(self)

    @classmethod
    def of(cls, sender: str, method: str, address: str) -> "Request":
        """Spell a request so that neither the order of its query nor a time in it matters."""
        path, mark, query = re.sub(r"since=[^&]+", "since=TIME", address).partition("?")
        parameters = sorted(query.split("&"), key=lambda parameter: parameter.partition("=")[0])
        return cls(sender, method, path + mark + "&".join(parameters))

    @classmethod
    def of_product(cls, seen: Seen, tokens: Mapping[str, str]) -> "Request":
        sent = seen.headers.get("authorization", "").removeprefix("token ")
        if sent.startswith("Bearer "):
            return cls.of(IN_WOODPECKER, seen.method, seen.path)
        user = next((user for user, token in tokens.items() if token == sent), STRANGER)
        return cls.of(user, seen.method, seen.path)

    @property
    def is_write(self) -> bool:
        return self.target == "push" if self.method == "git" else self.method != "GET"


class Step(NamedTuple):
    request: Request
    answer: Json
    sent: Any = None
    """The JSON body of a write by the product."""


@dataclass
class Recording:
    """One test's traffic. A state is a number: that of the last step before it, counted from 1."""

    version: str
    project: str
    steps: list[Step] = field(default_factory=list)
    reads: dict[Request, dict[int, Json]] = field(default_factory=dict)
    """For each read, the last answer that it had in each state."""
    clock: dict[int, str] = field(default_factory=dict)
    """The server's `Date` header, from each state on."""


def sent_json(seen: Seen) -> Any:
    """Return the body of a request if it is JSON, or else None."""
    with suppress(ValueError):
        return json.loads(seen.body)
    return None


def stored(answer: Answer) -> Json:
    """Return an answer as a recording holds it: the status, some headers, and `json`, `lines` or `base64`."""
    headers = {name.lower(): value for name, value in answer.headers.items()}
    kept = {"status": answer.status} | {name: headers[name] for name in KEPT_HEADERS if name in headers}
    content_type = headers.get("content-type", "")
    is_stored_file = "content-disposition" in headers or "x-gitea-object-type" in headers
    is_web_page = content_type.startswith("text/html") and len(answer.body) > LONGEST_WEB_PAGE
    if not answer.body or (is_web_page and not is_stored_file):  # no test reads the text of a web page
        return kept
    if "json" in content_type and not is_stored_file:
        data = json.loads(answer.body)
        return {name: value for name, value in kept.items() if value != JSON_TYPE} | {"json": data}
    try:
        return kept | {"lines": answer.body.decode().split("\n")}
    except UnicodeDecodeError:
        return kept | {"base64": base64.b64encode(answer.body).decode()}


def restored(kept: Json) -> Answer:
    """Return the answer that `stored` was given."""
    headers = {name: kept[name] for name in KEPT_HEADERS if name in kept}
    if "json" in kept:
        return Answer(kept["status"], json.dumps(kept["json"]).encode(), {"content-type": JSON_TYPE} | headers)
    if "base64" in kept:
        return Answer(kept["status"], base64.b64decode(kept["base64"]), headers)
    return Answer(kept["status"], "\n".join(kept.get("lines", [])).encode(), headers)


def with_address(answer: Answer, old: str, new: str) -> Answer:
    headers = {name: value.replace(old, new) for name, value in answer.headers.items()}
    return replace(answer, body=answer.body.replace(old.encode(), new.encode()), headers=headers)
