"""Codex, through the app server on which its own interfaces run."""

import json
from pathlib import Path
from typing import ClassVar

import tomlkit

from lab.editors.editor import Answer
from lab.editors.model import Json, ToolCall
from lab.editors.piped import PipedEditor
from lab.programs import CODEX, node_tool


class Codex(PipedEditor):
    key = "codex"
    settings_path = ".codex/config.toml"
    model_name = "scripted"  # a model that Codex does not know is offered every tool directly
    mode: ClassVar[Json] = {}

    @staticmethod
    def install() -> list[str]:
        return node_tool(CODEX, "codex")

    def configure(self) -> None:
        provider = {"name": "Scripted", "base_url": f"{self.model.url}/v1", "wire_api": "responses"}
        settings = {"model": self.model_name, "model_provider": "scripted", "model_providers": {"scripted": provider}}
        self.settings_file.parent.mkdir()
        self.settings_file.write_text(tomlkit.dumps(self.mode | settings), encoding="utf-8")

    def open(self, folder: Path) -> None:
        with self.settings_file.open("a", encoding="utf-8") as file:
            file.write("\n" + tomlkit.dumps({"projects": {str(folder): {"trust_level": "trusted"}}}))
        self.connect(["app-server"], folder)
        self.request("initialize", clientInfo={"name": "lab", "version": "1"})
        self.send(method="initialized")
        self._thread = self.request("thread/start", cwd=str(folder))["thread"]["id"]
        self.receive(_server_has_started)

    def prompt(self) -> None:
        self.request("turn/start", threadId=self._thread, input=[{"type": "text", "text": "Go on."}])
        self.receive(lambda message: message.get("method") == "turn/completed")

    def decision(self, question: Json, *, allows: bool) -> Json:
        assert question["method"] == "mcpServer/elicitation/request", question
        if question["params"].get("requestedSchema", {}).get("required"):  # ours, and not Codex's own about the call
            return self.fill_in_form(question["params"]["message"])
        return {"action": "accept", "content": {}} if allows else {"action": "decline"}


class CodexInSandbox(Codex):
    """It never asks, and would refuse our writing tools outright unless the user had approved them for good."""

    mode: ClassVar[Json] = {"approval_policy": "never", "sandbox_mode": "workspace-write"}

    def open(self, folder: Path) -> None:
        settings = tomlkit.parse(self.settings_file.read_text(encoding="utf-8"))
        settings["mcp_servers"]["gitea"]["default_tools_approval_mode"] = "approve"
        self.settings_file.write_text(tomlkit.dumps(settings), encoding="utf-8")
        super().open(folder)


class CodexWithFullAccess(Codex):
    mode: ClassVar[Json] = {"approval_policy": "never", "sandbox_mode": "danger-full-access"}


class CodexInCodeMode(Codex):
    """OpenAI's own models are offered none of our tools. They find and call them from JavaScript."""

    model_name = "gpt-6.2-sol"

    def script(self, tool: str, arguments: Json) -> ToolCall:
        result = f"await tools.mcp__gitea__{tool}({json.dumps(arguments)})"
        return self.model.will_call("exec", f"text(({result}).content[0].text)")

    def evaluate(self, expression: str) -> str:
        call = self.model.will_call("exec", f"text({expression})")
        self.take_turn(call, Answer.NONE)
        return self._result(call)


def _server_has_started(message: Json) -> bool:
    return message.get("method") == "mcpServer/startupStatus/updated" and message["params"]["status"] != "starting"
