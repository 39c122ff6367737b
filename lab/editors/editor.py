"""What the clients share: a home of their own, our commands, and a user who answers their questions."""

import json
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar

import psutil

from gitea_mcp_py.setup.clients import known_clients
from gitea_mcp_py.setup.entries import Launch
from lab.editors.model import Json, OfferedTool, ScriptedModel, ToolCall
from lab.server import LabGitea

PATIENCE_SECONDS = 120


class Answer(Enum):
    NONE = auto()
    """The user expects no question."""
    ALLOW = auto()
    REJECT = auto()


class Editor(ABC):
    key: ClassVar[str]
    """For `--client`."""
    settings_path: ClassVar[str]
    """Below the home folder."""
    tool_prefix: ClassVar[str] = ""
    init_flags: ClassVar[tuple[str, ...]] = ()

    def __init__(self, home: Path, gitea: LabGitea, model: ScriptedModel, cleanup: ExitStack) -> None:
        self.home, self.gitea, self.model, self.cleanup = home, gitea, model, cleanup
        self.settings_file = home / self.settings_path
        self.log = home / "client.log"
        self.environment = {"HOME": str(home), "PATH": os.defpath, "SHELL": "/bin/sh", "LANG": "C.UTF-8"}
        self.choice: str | None = "Allow once"
        """What the user chooses in our own form. None dismisses it."""
        self.forms: list[str] = []
        """The message of each form of ours that the client has shown."""
        self.command = self.install()
        self.configure()

    @staticmethod
    @abstractmethod
    def install() -> list[str]:
        """Gives its command. Only the first time needs the network."""

    @abstractmethod
    def configure(self) -> None:
        """Write the settings that a user has before `init`: the model, and nothing about our server."""

    @abstractmethod
    def open(self, folder: Path) -> None:
        """Start work in a folder that the user trusts."""

    @abstractmethod
    def take_turn(self, call: ToolCall, answer: Answer) -> None:
        """Send a prompt, and see the model's call through."""

    def script(self, tool: str, arguments: Json) -> ToolCall:
        """Have the model call one of our tools, as this client offers it."""
        return self.model.will_call(self.tool_prefix + tool, arguments)

    def init(self, *flags: str, folder: Path | None = None) -> None:
        account = {"GITEA_HOST": self.gitea.host, "GITEA_ACCESS_TOKEN": self.gitea.tokens["member"]}
        self._run_ours(["init", "--yes", *self.init_flags, *flags], folder, account)

    def doctor(self, *flags: str, folder: Path | None = None) -> str:
        return self._run_ours(["doctor", *flags], folder, {})

    def edit_entry(self, *, launcher: Sequence[str] = (), **variables: str) -> None:
        """As a user might by hand. The launcher goes before the command."""
        client = replace(known_clients()[self.key], file=self.settings_file)
        earlier = client.launch("gitea")
        launch = Launch([*launcher, *earlier.command], earlier.variables | variables)
        client.save(client.text_with_values(client.entry_values("gitea", launch)))

    def unasked(self, tool: str, /, **arguments: object) -> str:
        """The result that the model gets, with no word from the user."""
        return self._result(self._call(tool, arguments, Answer.NONE))

    def approved(self, tool: str, /, **arguments: object) -> str:
        """The result that the model gets, when the user says yes to any question."""
        return self._result(self._call(tool, arguments, Answer.ALLOW))

    def rejected(self, tool: str, /, **arguments: object) -> None:
        """The client must ask, and the user says no."""
        self._call(tool, arguments, Answer.REJECT)

    @property
    def tools(self) -> dict[str, OfferedTool]:
        """What the model was last offered, with ours under their own names."""
        offered = self.model.tools.items()
        return {name.removeprefix(self.tool_prefix): tool for name, tool in offered}

    def write_json(self, path: str, content: object) -> None:
        file = self.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content, indent=2), encoding="utf-8")

    def start(self, command: list[str], folder: Path, **streams: Any) -> subprocess.Popen[bytes]:
        """It ends with the test, and so does whatever it starts."""
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams
            process = subprocess.Popen(command, cwd=folder, env=self.environment, **streams)
        self.cleanup.enter_context(process)
        self.cleanup.callback(_kill_family, process)
        return process

    def fill_in_form(self, message: str) -> Json:
        self.forms.append(message)
        return {"action": "accept", "content": {"answer": self.choice}} if self.choice else {"action": "cancel"}

    def _call(self, tool: str, arguments: Json, answer: Answer) -> ToolCall:
        call = self.script(tool, arguments)
        self.take_turn(call, answer)
        return call

    def _result(self, call: ToolCall) -> str:
        assert call.result is not None, f"The model got no result of {call.name}. See {self.log}."
        return call.result

    def _run_ours(self, words: list[str], folder: Path | None, variables: dict[str, str]) -> str:
        done = subprocess.run(
            [sys.executable, "-m", "gitea_mcp_py", *words, "--client", self.key],
            cwd=folder or self.home,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def _kill_family(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    parent = psutil.Process(process.pid)
    for member in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            member.kill()
