"""Gemini CLI."""

from pathlib import Path

from lab.editors.piped import AcpEditor
from lab.programs import GEMINI_CLI, node_tool


class GeminiCli(AcpEditor):
    key = "gemini-cli"
    settings_path = ".gemini/settings.json"
    tool_prefix = "mcp_gitea_"
    init_flags = ("--allow-reads",)

    @staticmethod
    def install() -> list[str]:
        return node_tool(GEMINI_CLI, "gemini")

    def configure(self) -> None:
        self.environment |= {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": self.model.url}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-pro"},  # or another model is first asked to choose one
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write_json(self.settings_path, settings)

    def open(self, folder: Path) -> None:
        self.write_json(".gemini/trustedFolders.json", {str(folder): "TRUST_FOLDER"})
        self.start_session(["--acp"], folder)
