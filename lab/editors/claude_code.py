"""Claude Code, through the stream of JSON that its Agent SDK uses."""

import uuid
from pathlib import Path

from lab.editors.editor import PATIENCE_SECONDS
from lab.editors.model import Json
from lab.editors.piped import PipedEditor
from lab.programs import CLAUDE_CODE, node_tool
from lab.project import eventually


class ClaudeCode(PipedEditor):
    key = "claude-code"
    settings_path = ".claude.json"
    tool_prefix = "mcp__gitea__"

    @staticmethod
    def install() -> list[str]:
        return node_tool(CLAUDE_CODE, "claude")[1:]  # it is a native program

    def configure(self) -> None:
        self.environment |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }
        self.write_json(self.settings_path, {"hasCompletedOnboarding": True})

    def open(self, folder: Path) -> None:
        streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        self.connect(["--print", *streams, "--permission-prompt-tool", "stdio"], folder)
        eventually(self._is_connected, PATIENCE_SECONDS)

    def _is_connected(self) -> bool:
        self._write({"type": "control_request", "request_id": uuid.uuid4().hex, "request": {"subtype": "mcp_status"}})
        servers = self.receive(lambda message: message["type"] == "control_response")["response"]["response"]
        return any(server["status"] == "connected" for server in servers["mcpServers"])

    def prompt(self) -> None:
        self._write({"type": "user", "message": {"role": "user", "content": "Go on."}})
        self.receive(lambda message: message["type"] == "result")

    def respond(self, message: Json) -> None:
        if message["type"] == "control_request":
            response = {
                "subtype": "success",
                "request_id": message["request_id"],
                "response": self.decide(message["request"]),
            }
            self._write({"type": "control_response", "response": response})

    def decision(self, question: Json, *, allows: bool) -> Json:
        if question["subtype"] == "elicitation":
            return self.fill_in_form(question["message"])
        assert question["subtype"] == "can_use_tool", question
        return (
            {"behavior": "allow", "updatedInput": question["input"]}
            if allows
            else {"behavior": "deny", "message": "No"}
        )
