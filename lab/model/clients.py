"""An MCP client for each user, connected to the product under test."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mcp.types import ElicitResult

from lab.server import LabGitea
from lab.session import Session, connected, in_memory, our_process


class Clients(ExitStack):
    def __init__(self, gitea: LabGitea, folder: Path, checkout: Path | None = None) -> None:
        """Test the server in this process, or that of another checkout over stdio. `folder` takes its cache."""
        super().__init__()
        self.gitea, self.folder, self.checkout = gitea, folder, checkout
        self.questions: list[str] = []
        self._sessions: dict[str, Session] = {}

    def of(self, user: str) -> Session:
        if user not in self._sessions:
            self._sessions[user] = self.enter_context(self._connect(user))
        return self._sessions[user]

    def _connect(self, user: str) -> Any:
        settings = {
            "host": self.gitea.host,
            "access_token": self.gitea.tokens[user],
            "cache_dir": str(self.folder / user / "cache"),
            "state_dir": str(self.folder / user / "state"),
        }
        if not self.checkout:
            return in_memory(client={"elicitation_callback": self._allow}, **settings)
        variables = {f"GITEA_{name.upper()}": value for name, value in settings.items()}
        variables |= {"PYTHONPATH": str(self.checkout.resolve() / "src"), "PYTHONDONTWRITEBYTECODE": "1"}
        return connected(our_process(variables, cwd=self.folder), elicitation_callback=self._allow)

    async def _allow(self, _context: object, question: Any) -> ElicitResult:
        self.questions.append(question.message)
        return ElicitResult(action="accept", content={"answer": "Allow once"})
