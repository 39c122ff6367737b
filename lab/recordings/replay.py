"""Stands in for a server, with the answers of one recording."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx

from lab.proxy import Answer, Proxy, Seen, running_proxy
from lab.recordings import files
from lab.recordings.model import (
    ADDRESS,
    ANYONE,
    DESCRIPTION,
    TEST,
    Json,
    Request,
    restored,
    sent_json,
    with_address,
)
from lab.recordings.states import nearest_answer, subject_of
from lab.server import SITE_ADMIN, USERS, LabGitea

NOT_RECORDED = 418


class ReplayedGitea(LabGitea):
    def __init__(self, file: Path, home: Path, proxy: Proxy) -> None:
        self._recording = files.load(file)
        self.project_name = self._recording.project
        self.version, self.home, self.proxy = self._recording.version, home, proxy
        self.url = self.host = proxy.url
        self.password = ""
        self.tokens = {user: f"replayed-token-of-{user}" for user in (SITE_ADMIN, *USERS)}
        self.transport = httpx.MockTransport(self._answer_test)
        self.http = self.new_client("/api/v1")
        self.unrecorded: list[str] = []
        """A sentence for each request of the product that could not be answered."""
        self._description_file = file.with_name(files.DESCRIPTION_FILE)
        self._shared = files.read_json(file.with_name(files.SHARED_FILE))
        self._steps_left = dict(enumerate(self._recording.steps, 1))
        self._state = 0
        self._lock = threading.Lock()

    def run_git(self, _folder: Path, *arguments: str, **_options: bool) -> str:
        return "\n".join(self._next_step(Request(TEST, "git", arguments[0])).get("lines", []))

    def flush_queues(self) -> None:
        """Do nothing, since a recording has no background work."""

    def answer(self, seen: Seen) -> Answer:
        """Answer a request of the product."""
        request = Request.of_product(seen, self.tokens)
        with self._lock:
            if request.target == DESCRIPTION:
                return self._dated(Answer.of(files.read_json(self._description_file)))
            found = self._write(request, sent_json(seen)) if request.is_write else self._read(request)
            if found:
                return self._dated(with_address(restored(found), ADDRESS, self.url))
            message = f"{request} is not in the recording after step {self._state}"
            self.unrecorded.append(message)
            return Answer.of({"message": message}, NOT_RECORDED)

    def _read(self, request: Request) -> Json | None:
        return (
            nearest_answer(self._recording, request, self._state_for(request))
            or self._shared.get(str(request))
            or self._shared.get(str(request._replace(sender=ANYONE)))
        )

    def _state_for(self, read: Request) -> int:
        """Return the state to read from. If a write was overtaken, its subject is still as it was before it."""
        on_subject = [
            number
            for number, step in enumerate(self._recording.steps[: self._state], 1)
            if step.request.is_write and subject_of(step.request) == subject_of(read)
        ]
        state = self._state
        while on_subject and on_subject[-1] in self._steps_left:
            state = on_subject.pop() - 1
        return state

    def _write(self, request: Request, sent: Any) -> Json | None:
        """Take any of the writes that come before the test's next step, by preference one with the same body."""
        matches = []
        for number, step in self._steps_left.items():
            if step.request.sender == TEST:
                break
            if step.request == request:
                matches.append(number)
        if not matches:
            return None
        same_body = [number for number in matches if self._steps_left[number].sent == sent]
        return self._take((same_body or matches)[0])

    def _next_step(self, request: Request) -> Json:
        with self._lock:
            assert self._steps_left, f"The recording ends before {request}"
            number, step = next(iter(self._steps_left.items()))
            assert step.request == request, "\n".join(
                [f"Step {number} of the recording is {step.request}, not {request}", *self.unrecorded]
            )
            return self._take(number)

    def _take(self, number: int) -> Json:
        self._state = max(self._state, number)
        return self._steps_left.pop(number).answer

    def _answer_test(self, request: httpx.Request) -> httpx.Response:
        found = self._next_step(Request(TEST, request.method, request.url.path))
        answer = with_address(restored(found), ADDRESS, self.url)
        return httpx.Response(answer.status, headers=dict(answer.headers), content=answer.body)

    def _dated(self, answer: Answer) -> Answer:
        """Give an answer the recorded time, from which the product tells how old things are."""
        dates = [date for state, date in self._recording.clock.items() if state <= self._state]
        return replace(answer, headers={**answer.headers, "date": dates[-1]}) if dates else answer


@contextmanager
def replaying(file: Path, home: Path) -> Iterator[ReplayedGitea]:
    with running_proxy(upstream_port=0) as proxy:
        gitea = ReplayedGitea(file, home, proxy)
        proxy.rule = gitea.answer
        yield gitea
