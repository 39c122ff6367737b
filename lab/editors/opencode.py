"""opencode."""

from pathlib import Path

from lab.editors.piped import AcpEditor
from lab.programs import OPENCODE, node_tool


class Opencode(AcpEditor):
    key = "opencode"
    settings_path = ".config/opencode/opencode.json"
    tool_prefix = "gitea_"

    @staticmethod
    def install() -> list[str]:
        _node, program = node_tool(OPENCODE, "opencode")
        return [program]  # a native one

    def configure(self) -> None:
        self.environment |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "none"},
            "models": {"scripted": {}},
        }
        settings = {"model": "scripted/scripted", "provider": {"scripted": provider}, "autoupdate": False}
        self.write_json(self.settings_path, settings)

    def open(self, folder: Path) -> None:
        self.start_session(["acp"], folder)
