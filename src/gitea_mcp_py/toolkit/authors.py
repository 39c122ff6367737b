"""Who really wrote a text, and whether they can write to the repository."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Authored, Repository, User
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.report import Row, user_text
from gitea_mcp_py.output.words import joined
from gitea_mcp_py.toolkit.call import Call

HIDDEN_ON_THE_WEB = {
    "an HTML comment": re.compile(r"<!--"),
    "a link definition": re.compile(r"(?m)^ {0,3}\[[^\]\n]{1,200}\]:[ \t]*(?:#|<>|\S+[ \t]+[\"'(])"),
    "a folded section": re.compile(r"(?i)<details\b"),
    "a hidden element": re.compile(r"(?i)<(?:script|style|template)\b|<\w+[^<>]{0,300}\b(?:hidden|display:\s*none)"),
    "an image's or link's description": re.compile(r'!\[[^\]\n]{60,2000}\]|\b(?:alt|title)="[^"]{60}|\]\(\S{0,500} "'),
}


@dataclass(frozen=True)
class Authors:
    """What is known about the people who write in a repository."""

    repo: Repo
    info: Repository | None
    writers: set[str] | None

    async def mark(self, call: Call, texts: Sequence[Authored]) -> None:
        """Mark which of these texts were imported, and which were written by outsiders."""
        outsiders = await outsiders_among(call, self.repo, {text.author for text in texts})
        for text in texts:
            if self.info:
                text.mark_if_imported(self.info)
            text.is_outsiders = self.writers is not None and text.author in outsiders


@cached
async def writers_of(repo: Repo) -> set[str] | None:
    """Return the logins of those who can write, or None if that cannot be seen. Gitea adds teams that only read."""
    if not repo.gitea.transport.token:
        return None
    try:
        return {user.login for user in await repo.gitea.get_list(User, repo.api / "assignees")}
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


async def load_authors(repo: Repo) -> Authors:
    return Authors(repo, *await together(unless_out_of_scope(repo.info()), writers_of(repo)))


async def outsiders_among(call: Call, repo: Repo, authors: set[str]) -> set[str]:
    """The guard learns of them here. Where the writers cannot be seen, it takes everyone else for an outsider."""
    writers = await writers_of(repo)
    outsiders = authors - (writers or set())
    if outsiders and call.gitea.transport.token and not (writers and (await repo.info()).can_push):
        outsiders.discard(await unless_out_of_scope(my_login(call.gitea)) or "")
    if outsiders:
        call.guard.memory.note_outsider(repo.full_name)
    return outsiders


def authored_text(heading: str, text: Authored, body: str) -> Row:
    """Whoever reads an outsider's text on the web may not see all that the model does."""
    hidden = [kind for kind, sign in HIDDEN_ON_THE_WEB.items() if text.is_outsiders and sign.search(body)]
    return user_text(
        joined(heading, hidden and f"with text that is hidden on the web page ({', '.join(hidden)})"), body
    )
