"""Clients whose user interface can be a program, which speaks JSON to them over stdio."""

import itertools
import json
import queue
import subprocess
import threading
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

from lab.editors.editor import PATIENCE_SECONDS, Answer, Editor
from lab.editors.model import Json, ToolCall

REQUEST_IDS = itertools.count(1)


class PipedEditor(Editor):
    @abstractmethod
    def prompt(self) -> None:
        """Returns when the turn is over."""

    @abstractmethod
    def decision(self, question: Json, *, allows: bool) -> Json:
        """The reply to a request for approval."""

    def take_turn(self, call: ToolCall, answer: Answer) -> None:
        self._answer, self._questions = answer, 0
        self.prompt()
        assert call.was_made, f"{call.name} is not among {list(self.model.tools)}. See {self.log}."
        if answer is Answer.NONE:
            assert not self._questions, f"{self.key} asked before {call.name}."
        if answer is Answer.REJECT:
            assert self._questions, f"{self.key} ran {call.name} unasked: {call.result}"

    def connect(self, arguments: list[str], folder: Path) -> None:
        process = self.start([*self.command, *arguments], folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._input = process.stdin
        self._lines: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, args=[process], daemon=True).start()

    def send(self, **message: object) -> None:
        self._write({"jsonrpc": "2.0", **message})

    def _write(self, message: Json) -> None:
        self._input.write(json.dumps(message).encode() + b"\n")
        self._input.flush()

    def request(self, method: str, **params: object) -> Json:
        number = next(REQUEST_IDS)
        self.send(id=number, method=method, params=params)
        reply = self.receive(lambda message: "method" not in message and message["id"] == number)
        assert "error" not in reply, f"{method}: {reply['error']}. See {self.log}."
        return reply["result"]

    def receive(self, is_wanted: Callable[[Json], bool]) -> Json:
        """Answers the client's questions on the way."""
        while line := self._lines.get(timeout=PATIENCE_SECONDS):
            with self.log.open("ab") as log:
                log.write(line)
            message = json.loads(line)
            if is_wanted(message):
                return message
            self.respond(message)
        raise RuntimeError(f"{self.key} has ended. See {self.log}.")

    def respond(self, message: Json) -> None:
        if "method" in message and "id" in message:
            self.send(id=message["id"], result=self.decide(message))

    def decide(self, question: Json) -> Json:
        self._questions += 1
        return self.decision(question, allows=self._answer is Answer.ALLOW)

    def _listen(self, process: subprocess.Popen[bytes]) -> None:
        try:
            for line in process.stdout:
                self._lines.put(line)
        except ValueError:  # the test is over, and has closed the pipe
            return
        self._lines.put(b"")


class AcpEditor(PipedEditor):
    """Speaks the Agent Client Protocol."""

    def start_session(self, arguments: list[str], folder: Path) -> None:
        self.connect(arguments, folder)
        self.request("initialize", protocolVersion=1, clientCapabilities={})
        self._session = self.request("session/new", cwd=str(folder), mcpServers=[])["sessionId"]

    def prompt(self) -> None:
        self.request("session/prompt", sessionId=self._session, prompt=[{"type": "text", "text": "Go on."}])

    def decision(self, question: Json, *, allows: bool) -> Json:
        assert question["method"] == "session/request_permission", question
        options = {option["kind"]: option["optionId"] for option in question["params"]["options"]}
        return {"outcome": {"outcome": "selected", "optionId": options["allow_once" if allows else "reject_once"]}}
