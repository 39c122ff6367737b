"""What the adapters share: calls, pages, and the operations for which both peers have the same tool."""

import base64
import copy
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Self

from bench.cost import Meter
from bench.measure import Wire
from gitea_mcp_py.session.permissions import texts_in

PAGE = 50
"""The most rows that Gitea sends at once."""
READ_RESOURCE = "resources/read"
FAILURE = "Error: "
MERGE_TRIES, SECONDS_BETWEEN_TRIES = 100, 0.2
Json = dict[str, Any]


class RefusedError(Exception):
    """The peer answered a call with an error."""


class File(NamedTuple):
    text: str
    sha: str


class Commit(NamedTuple):
    sha: str
    author: str
    date: str
    message: str


class Pull(NamedTuple):
    number: int
    author: str
    head: str
    is_merged: bool
    created: str
    updated: str


class CiJob(NamedTuple):
    id: int
    name: str
    commit: str
    has_failed: bool


class Adapter:
    """A peer's operations in one repository. An operation that a peer lacks is absent from its subclass."""

    flags: ClassVar[tuple[str, ...]]
    """The program's arguments. The last takes the host."""
    who_am_i: ClassVar[str]
    page_size: ClassVar[str]
    """The name of the argument."""
    only_for: ClassVar[tuple[str, ...]] = ()
    """The jobs to which it is limited, if it is."""

    def __init__(self, meter: Meter, repo: str) -> None:
        self.meter, self.repo = meter, repo
        self.seen: list[str] = []
        """The texts in its results, without JSON's escapes and base64."""

    @property
    def owner(self) -> str:
        return self.repo.partition("/")[0]

    def at(self, repo: str) -> Self:
        """Return the same peer's operations in another repository."""
        other = copy.copy(self)
        other.repo = repo
        return other

    def call(self, tool: str, /, **arguments: object) -> Any:
        text = self.meter(tool, **arguments)
        if text.startswith(FAILURE):
            raise RefusedError(f"{tool}: {text}")
        result: Any = text
        with suppress(ValueError):
            result, _ = json.JSONDecoder().raw_decode(text)
        self.seen += [text] if tool == READ_RESOURCE else texts_in(result)
        return result.get("Result", result) if isinstance(result, dict) else result

    def ask(self, tool: str, /, **arguments: object) -> Any:
        """Call a tool on the repository."""
        return self.call(tool, owner=self.owner, repo=self.repo.partition("/")[2], **arguments)

    def pages(self, ask: Callable[..., Any], tool: str, /, **arguments: object) -> Iterator[Any]:
        """Yield the rows of a list, and ask for each page only when it is needed."""
        for page in itertools.count(1):
            rows = ask(tool, **arguments, page=page, **{self.page_size: PAGE}) or []
            yield from rows
            if len(rows) < PAGE:
                return

    def decode(self, content: str) -> str:
        self.seen.append(base64.b64decode(content).decode())
        return self.seen[-1]

    def merge_when_possible(self, tool: str, /, **arguments: object) -> None:
        """Gitea answers 405 while it checks a pull request. Those tries count as time, and not as calls."""
        for _ in range(MERGE_TRIES):
            try:
                self.ask(tool, **arguments)
                return
            except RefusedError as error:
                if "405" not in str(error):
                    raise
            self.meter.forgive_last_call()
            self.meter.wait(lambda: time.sleep(SECONDS_BETWEEN_TRIES))
        self.ask(tool, **arguments)

    def list_repos(self) -> list[Json]:
        """List the repositories of this one's owner."""
        repos = self.pages(self.call, "list_my_repos")
        return [repo for repo in repos if repo["full_name"].startswith(f"{self.owner}/")]

    def list_branches(self) -> list[Json]:
        return list(self.pages(self.ask, "list_branches"))

    def create_branch(self, name: str, start: str) -> None:
        self.ask("create_branch", branch=name, old_branch=start)

    def delete_branch(self, name: str) -> None:
        self.ask("delete_branch", branch=name)


def call_over(wire: Wire, tool: str, /, **arguments: object) -> str:
    """Call a tool or read a resource. Return the text, or that of the error, which the peers send as JSON-RPC's."""
    if tool == READ_RESOURCE:
        message = wire.exchange(tool, **arguments)
    else:
        message = wire.exchange("tools/call", name=tool, arguments=arguments)
    if "error" in message:
        return f"{FAILURE}{message['error']['message']}"
    result = message["result"]
    text = "\n".join(part["text"] for part in result.get("content") or result["contents"])
    return f"{FAILURE}{text}" if result.get("isError") else text
