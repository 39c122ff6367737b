"""Passes a test's traffic on to a real server, and keeps the answers."""

import copy
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from lab.proxy import Answer, Proxy, Seen, running_proxy
from lab.recordings import files
from lab.recordings.model import (
    ADDRESS,
    ANYONE,
    DESCRIPTION,
    IN_WOODPECKER,
    STRANGER,
    TEST,
    Json,
    Recording,
    Request,
    Step,
    sent_json,
    stored,
    with_address,
)
from lab.recordings.states import is_constant
from lab.server import ORGANISATION, USERS, LabGitea

SITE_READS = ("/api/v1/version", "/api/v1/settings/api")
USER_READ = "/api/v1/user"
FIRST_PAGE = "limit=50&page=1"
# Of the API description, only the names and types are kept.
PROSE = ("description", "summary", "example", "responses", "tags", "operationId", "produces", "consumes", "info")
# The tokens that a test is given die with its server, but a scanner would take them for leaks.
TOKEN_FIELD = re.compile(rb'("(?:sha1|token|\w+_token)": ?")[\w.-]{32,}"', re.IGNORECASE)
TOKEN_STAND_IN = b"0000000000000000000000000000000000facade"


class Recorder(httpx.BaseTransport):
    """If the recording `is_for_saving`, requests pass one at a time, and common reads are added to each state."""

    def __init__(self, gitea: LabGitea, proxy: Proxy, project_name: str, is_for_saving: bool) -> None:
        self.recording = Recording(gitea.version, project_name)
        self._gitea, self._proxy, self._is_for_saving = gitea, proxy, is_for_saving
        self._http = httpx.HTTPTransport()
        # A read that overlapped a write would belong to neither state.
        self._turn = threading.Lock() if is_for_saving else nullcontext()
        self._callers: dict[str, str] = {}
        """The authorization of each user whom the product has acted as since the test's last step."""
        self._paths_read: dict[Request, str] = {}

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._turn:
            self._end_turn_of_product()
            response = self._http.handle_request(request)
            answer = Answer(response.status_code, without_tokens(response.read()), response.headers)
            self._add_step(Step(Request(TEST, request.method, request.url.path), self._stored(answer)), answer)
        return response

    def close(self) -> None:
        self._http.close()

    def run_git(self, folder: Path, *arguments: str, check: bool = True) -> str:
        with self._turn:
            self._end_turn_of_product()
            output = self._gitea.run_git(folder, *arguments, check=check)
            answer = {"lines": output.split("\n")} if output else {}
            self.recording.steps.append(Step(Request(TEST, "git", arguments[0]), answer))
        return output

    def answer(self, seen: Seen) -> Answer:
        """Answer a request of the product."""
        request = Request.of_product(seen, self._gitea.tokens)
        with self._turn:
            if (authorization := seen.headers.get("authorization")) and request.sender != IN_WOODPECKER:
                self._callers[request.sender] = authorization
            if request.is_write:
                self._add_common_reads()
            answer = self._proxy.forward(seen)
            if request.is_write:
                self._add_step(Step(request, self._stored(answer), sent_json(seen)), answer)
            elif request.target != DESCRIPTION:
                self.recording.reads.setdefault(request, {})[len(self.recording.steps)] = self._stored(answer)
                self._paths_read[request] = seen.path
                self._note_time(answer)
        return with_address(answer, self._gitea.url, self._proxy.url)

    def save(self, file: Path) -> None:
        """Write the recording, and beside it the files that its series shares."""
        self._end_turn_of_product()
        files.save(file, without_waiting(self.recording))
        shared = {f"{ANYONE} GET {path}": self._get(path, self._authorization("member")) for path in SITE_READS}
        shared |= {f"{user} GET {USER_READ}": self._get(USER_READ, self._authorization(user)) for user in USERS}
        files.write_json(file.with_name(files.SHARED_FILE), dict(sorted(shared.items())))
        description = self._get(DESCRIPTION, self._authorization("member"))["json"]
        files.write_json(file.with_name(files.DESCRIPTION_FILE), _without_prose(description))

    def differences_from(self, file: Path) -> list[str]:
        """Return the requests for which the server no longer gives the recorded status and fields."""
        recorded = files.load(file)
        if recorded.version != self.recording.version:
            return []
        now = _shapes(self.recording)
        return [request for request, then in _shapes(recorded).items() if then.isdisjoint(now.get(request, then))]

    def _add_step(self, step: Step, answer: Answer) -> None:
        self.recording.steps.append(step)
        self._note_time(answer)

    def _note_time(self, answer: Answer) -> None:
        if date := httpx.Headers(answer.headers).get("date"):
            self.recording.clock[len(self.recording.steps)] = date

    def _end_turn_of_product(self) -> None:
        self._add_common_reads()
        self._callers.clear()

    def _add_common_reads(self) -> None:
        """Add to the present state what a later version of the product is likely to read in it."""
        if not self._is_for_saving:
            return
        state = len(self.recording.steps)
        for user, authorization in self._callers.items():
            for path in self._common_paths(user, authorization):
                answers = self.recording.reads.setdefault(Request.of(user, "GET", path), {})
                if state not in answers:
                    answers[state] = self._get(path, authorization)

    def _common_paths(self, user: str, authorization: str) -> Iterator[str]:
        yield from (path for read, path in self._paths_read.items() if read.sender == user and not is_constant(read))
        if user == STRANGER:  # the shared answers may not hold for its token
            yield from (*SITE_READS, USER_READ)
        repo = f"/api/v1/repos/{ORGANISATION}/{self.recording.project}"
        yield repo
        for branch in self._list(f"{repo}/branches?{FIRST_PAGE}", authorization):
            yield f"{repo}/branches/{quote(branch['name'])}"
            ref = quote(f"refs/heads/{branch['name']}", safe="")
            yield f"{repo}/git/commits/{ref}?stat=false&verification=false&files=false"
        for issue in self._list(f"{repo}/issues?state=all&{FIRST_PAGE}", authorization):
            yield f"{repo}/issues/{issue['number']}"
            if issue["pull_request"]:
                yield f"{repo}/pulls/{issue['number']}"

    def _list(self, path: str, authorization: str) -> list[Json]:
        """Return the items of a list, or none if the user may not see it."""
        data = self._get(path, authorization).get("json")
        return data if isinstance(data, list) else []

    def _get(self, path: str, authorization: str) -> Json:
        return self._stored(self._proxy.forward(Seen("GET", path, {"authorization": authorization}, b"")))

    def _authorization(self, user: str) -> str:
        return f"token {self._gitea.tokens[user]}"

    def _stored(self, answer: Answer) -> Json:
        for url in (self._gitea.url, self._proxy.url):
            answer = with_address(answer, url, ADDRESS)
        return stored(answer)


@contextmanager
def recording(gitea: LabGitea, project_name: str, is_for_saving: bool) -> Iterator[tuple[LabGitea, Recorder]]:
    """Yield a view of the server through which all traffic is recorded."""
    with running_proxy(gitea.port) as proxy:
        recorder = Recorder(gitea, proxy, project_name, is_for_saving)
        view = copy.copy(gitea)
        view.host, view.proxy, view.transport, view.run_git = proxy.url, proxy, recorder, recorder.run_git
        view.http = view.new_client("/api/v1")
        proxy.rule = recorder.answer
        with view.http:
            yield view, recorder


def without_tokens(body: bytes) -> bytes:
    return TOKEN_FIELD.sub(rb"\g<1>" + TOKEN_STAND_IN + b'"', body)


def without_waiting(whole: Recording) -> Recording:
    """Return a recording in which the test, when it polls, reads the old answer once before it gets the new one."""
    states_with_reads = {state for answers in whole.reads.values() for state in answers}
    kept: list[int] = []
    for number, step in enumerate(whole.steps, 1):
        while len(kept) > 1 and states_with_reads.isdisjoint(kept[-2:]):
            first, repeat = whole.steps[kept[-2] - 1], whole.steps[kept[-1] - 1]
            is_polled = step.request.method == "GET" and step.request == repeat.request and step != repeat
            if not (is_polled and first == repeat):
                break
            kept.pop()
        kept.append(number)
    new_state = {old: new for new, old in enumerate([0, *kept])}
    return Recording(
        whole.version,
        whole.project,
        [whole.steps[number - 1] for number in kept],
        {read: {new_state[old]: answer for old, answer in answers.items()} for read, answers in whole.reads.items()},
        {new_state[old]: date for old, date in whole.clock.items() if old in new_state},
    )


def _shapes(whole: Recording) -> dict[str, set[tuple[int, frozenset[str]]]]:
    """Return each status and set of fields with which each kind of request from the product was answered."""
    answers = [(step.request, step.answer) for step in whole.steps if step.request.sender != TEST]
    answers += [(read, answer) for read, by_state in whole.reads.items() for answer in by_state.values()]
    shapes = defaultdict(set)
    for request, answer in answers:
        data = answer.get("json")
        item = data[0] if isinstance(data, list) and data else data
        kind = re.sub(r"[0-9a-f]{40}|\d+", "N", str(request))
        shapes[kind].add((answer["status"], frozenset(item if isinstance(item, dict) else ())))
    return shapes


def _without_prose(data: Any, is_field_list: bool = False) -> Any:
    if isinstance(data, list):
        return [_without_prose(item) for item in data]
    if not isinstance(data, dict):
        return data
    kept = sorted(key for key in data if is_field_list or not (key in PROSE or key.startswith("x-")))
    return {key: _without_prose(data[key], key == "properties" and not is_field_list) for key in kept}
