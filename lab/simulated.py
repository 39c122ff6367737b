"""A proxy that plays Gitea 28 or Forgejo 17 in front of an older server. Each test says how their answers differ."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from lab.proxy import Answer, Proxy, Seen, running_proxy
from lab.server import LabGitea

Handler = Callable[..., Answer | None]


class Simulation:
    def __init__(self, proxy: Proxy, version: str) -> None:
        self.url, self.seen = proxy.url, proxy.seen
        self.rules: list[tuple[str, str, Handler]] = []
        self._proxy, self._version, self._new_operations = proxy, version, {}
        proxy.rule = self._answer

    def answers(self, method: str, ending: str) -> Callable[[Handler], None]:
        """Register a handler for the paths that end so. It gets the request and the groups, and may return None."""
        return lambda handler: self.rules.append((method, ending, handler))

    def edits(self, ending: str) -> Callable[[Callable[[Any], Any]], None]:
        """Register a function that changes the JSON of the real server's answer."""
        return lambda edit: self.answers("GET", ending)(lambda seen: self._edited(seen, edit))

    def offer(self, method: str, path: str, *fields: str) -> None:
        """Add an operation to the API description, with the fields of its body."""
        body = {"name": "body", "in": "body", "schema": {"properties": {name: {} for name in fields}}}
        self._new_operations.setdefault(path, {})[method.lower()] = {"parameters": [body] if fields else []}

    def _answer(self, seen: Seen) -> Answer | None:
        path = seen.path.partition("?")[0]
        if path == "/api/v1/version":
            return Answer.of({"version": self._version})
        if path == "/swagger.v1.json":
            return self._edited(seen, lambda data: data | {"paths": data["paths"] | self._new_operations})
        for method, ending, handler in self.rules:
            found = re.search(f"{ending}$", path) if method == seen.method else None
            if found and (answer := handler(seen, *found.groups())):
                return answer
        return None

    def _edited(self, seen: Seen, edit: Callable[[Any], Any]) -> Answer:
        headers = {name: value for name, value in seen.headers.items() if name != "accept-encoding"}
        answer = self._proxy.forward(replace(seen, headers=headers))
        return (
            replace(answer, body=json.dumps(edit(json.loads(answer.body))).encode()) if answer.status == 200 else answer
        )


@contextmanager
def simulating(gitea: LabGitea) -> Iterator[Simulation]:
    with running_proxy(urlsplit(gitea.host).port) as proxy:
        yield Simulation(proxy, "17.0.0+gitea-1.22.0" if gitea.is_forgejo else "28.0.0")
