"""Records what a real server answers during a test, so that the test can run again without that server.

A recording has two parts. The test's own steps (REST, web pages and git) are replayed in order. The product's requests
are answered by address, from what the server said at that point of the test, so the product may reorder or drop them.
"""

import base64
import copy
import json
import lzma
import re
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from lab.proxy import Answer, Proxy, Seen, running_proxy
from lab.server import SITE_ADMIN, USERS, LabGitea

FOLDER = Path(__file__).parents[1] / "tests" / "data" / "recordings"
ADDRESS = "http://recorded.test"
"""Stands for the server's address in a recording."""
DESCRIPTION = "/swagger.v1.json"
KEPT_HEADERS = ("content-type", "content-disposition", "date", "location", "x-total-count", "x-gitea-object-type")
# Of the API description, only the names and types are kept.
PROSE = ("description", "summary", "example", "responses", "tags", "operationId", "produces", "consumes", "info")

Json = dict[str, Any]


class Recorder(httpx.BaseTransport):
    """Passes everything on to a real server, and keeps the answers."""

    def __init__(self, gitea: LabGitea, proxy: Proxy, project_name: str) -> None:
        self.recording: Json = {"version": gitea.version, "project": project_name, "steps": [], "answers": []}
        self.description = b""
        self._gitea, self._proxy = gitea, proxy
        self._http = httpx.HTTPTransport()
        self._writes = 0

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        response = self._http.handle_request(request)
        answer = Answer(response.status_code, response.read(), response.headers)
        self.recording["steps"].append({"request": f"{request.method} {request.url.path}", **self._stored(answer)})
        return response

    def close(self) -> None:
        self._http.close()

    def run_git(self, folder: Path, *arguments: str, check: bool = True) -> str:
        output = self._gitea.run_git(folder, *arguments, check=check)
        self.recording["steps"].append({"request": f"git {arguments[0]}", "text": output})
        return output

    def answer(self, request: Seen) -> Answer:
        key = _key(request, self._gitea.tokens, len(self.recording["steps"]) + self._writes)
        self._writes += request.method != "GET"
        answer = self._proxy.forward(request)
        if request.path == DESCRIPTION:
            self.description = answer.body
        else:
            self.recording["answers"].append({"request": key, **self._stored(answer)})
        return _with_address(answer, self._gitea.url, self._proxy.url)

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        _write(file, self.recording)
        if self.description:
            _write(file.with_name("description.json.xz"), _without_prose(json.loads(self.description)))

    def differences_from(self, file: Path) -> list[str]:
        """Return the requests for which the server no longer gives the recorded status and fields."""
        recorded = _read(file)
        if recorded["version"] != self.recording["version"]:
            return []
        now = _shapes(self.recording)
        return [request for request, then in _shapes(recorded).items() if then.isdisjoint(now.get(request, then))]

    def _stored(self, answer: Answer) -> Json:
        for url in (self._gitea.url, self._proxy.url):
            answer = _with_address(answer, url, ADDRESS)
        headers = {name.lower(): value for name, value in answer.headers.items() if name.lower() in KEPT_HEADERS}
        stored = {"status": answer.status, "headers": headers}
        if headers.get("content-type", "").startswith("text/html") and len(answer.body) > 2_000:
            return stored | {"text": ""}  # a web page, of which no test reads the text
        try:
            return stored | {"text": answer.body.decode()}
        except UnicodeDecodeError:
            return stored | {"base64": base64.b64encode(answer.body).decode()}


class ReplayedGitea(LabGitea):
    """Stands in for a server, with the answers of one recording."""

    def __init__(self, file: Path, home: Path, proxy: Proxy) -> None:
        recording = _read(file)
        self.project_name = recording["project"]
        self.version, self.home, self.proxy = recording["version"], home, proxy
        self.url = self.host = proxy.url
        self.password = ""
        self.tokens = {user: f"replayed-token-of-{user}" for user in (SITE_ADMIN, *USERS)}
        self.transport = httpx.MockTransport(self._next_response)
        self.http = self.new_client("/api/v1")
        self.unrecorded: list[str] = []
        self._description_file = file.with_name("description.json.xz")
        self._steps = deque(recording["steps"])
        self._answers: dict[str, deque[Json]] = defaultdict(deque)
        for stored in recording["answers"]:
            self._answers[stored["request"]].append(stored)
        self._position = 0
        self._lock = threading.Lock()

    def run_git(self, _folder: Path, *arguments: str, **_options: bool) -> str:
        return self._next_step(f"git {arguments[0]}")["text"]

    def flush_queues(self) -> None:
        """Do nothing, since a recording has no background work."""

    def answer(self, request: Seen) -> Answer:
        if request.path == DESCRIPTION:
            return Answer.of(_read(self._description_file))
        with self._lock:
            key = _key(request, self.tokens, self._position)
            queue = self._answers[key] or self._answers_across_a_write(request)
            self._position += request.method != "GET"
            if not queue:
                self.unrecorded.append(key)
                return Answer.of({"message": f"{key} is not in the recording"}, 418)
            return self._restored(queue.popleft() if len(queue) > 1 else queue[0])

    def _answers_across_a_write(self, request: Seen) -> deque[Json]:
        """Find a read on the other side of a write, since one that is sent beside it may arrive before or after it."""
        writes = {int(key.split()[0]) for key, stored in self._answers.items() if stored and key.split()[2] != "GET"}
        for write, position in ((self._position, self._position + 1), (self._position - 1, self._position - 1)):
            queue = self._answers.get(_key(request, self.tokens, position))
            if queue and write in writes and request.method == "GET":
                return queue
        return deque()

    def _next_step(self, request: str) -> Json:
        step = self._steps.popleft()
        assert step["request"] == request, f"The test has changed: {step['request']} was recorded here, not {request}"
        self._position += 1
        return step

    def _next_response(self, request: httpx.Request) -> httpx.Response:
        answer = self._restored(self._next_step(f"{request.method} {request.url.path}"))
        return httpx.Response(answer.status, headers=dict(answer.headers), content=answer.body)

    def _restored(self, stored: Json) -> Answer:
        body = stored["text"].encode() if "text" in stored else base64.b64decode(stored["base64"])
        return _with_address(Answer(stored["status"], body, stored["headers"]), ADDRESS, self.url)


@contextmanager
def recording(gitea: LabGitea, project_name: str) -> Iterator[tuple[LabGitea, Recorder]]:
    """Yield a view of the server through which all traffic is recorded."""
    with running_proxy(gitea.port) as proxy:
        recorder = Recorder(gitea, proxy, project_name)
        view = copy.copy(gitea)
        view.host, view.proxy, view.transport, view.run_git = proxy.url, proxy, recorder, recorder.run_git
        view.http = view.new_client("/api/v1")
        proxy.rule = recorder.answer
        with view.http:
            yield view, recorder


@contextmanager
def replaying(file: Path, home: Path) -> Iterator[ReplayedGitea]:
    with running_proxy(upstream_port=0) as proxy:
        gitea = ReplayedGitea(file, home, proxy)
        proxy.rule = gitea.answer
        yield gitea


def _key(request: Seen, tokens: Mapping[str, str], position: int) -> str:
    """Name a request by the point in the test, the user and the address. A time in the query differs in each run."""
    sent = request.headers.get("authorization", "").removeprefix("token ")
    user = next((user for user, token in tokens.items() if token == sent), "someone")
    return f"{position} {user} {request.method} {re.sub(r'since=[^&]+', 'since=TIME', request.path)}"


def _with_address(answer: Answer, old: str, new: str) -> Answer:
    headers = {name: value.replace(old, new) for name, value in answer.headers.items()}
    return replace(answer, body=answer.body.replace(old.encode(), new.encode()), headers=headers)


def _shapes(recording: Json) -> dict[str, set[tuple[int, frozenset[str]]]]:
    """Return each status and set of fields with which each kind of request was answered."""
    shapes = defaultdict(set)
    for stored in recording["answers"]:
        is_json = "json" in stored["headers"].get("content-type", "")
        data = json.loads(stored["text"] or "{}") if is_json else {}
        item = data[0] if isinstance(data, list) and data else data
        request = re.sub(r"[0-9a-f]{40}|\d+", "N", stored["request"].partition(" ")[2])
        shapes[request].add((stored["status"], frozenset(item if isinstance(item, dict) else ())))
    return shapes


def _without_prose(data: Any, is_field_list: bool = False) -> Any:
    if isinstance(data, list):
        return [_without_prose(item) for item in data]
    if not isinstance(data, dict):
        return data
    kept = {key: value for key, value in data.items() if is_field_list or not (key in PROSE or key.startswith("x-"))}
    return {key: _without_prose(value, key == "properties" and not is_field_list) for key, value in kept.items()}


def _read(file: Path) -> Json:
    return json.loads(lzma.decompress(file.read_bytes()))


def _write(file: Path, data: Json) -> None:
    file.write_bytes(lzma.compress(json.dumps(data, sort_keys=True).encode()))
