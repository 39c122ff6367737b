"""Finds out who really wrote a text, and whether they can write to the repository."""

import re
from collections.abc import Sequence

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Authored
from gitea_mcp_py.gitea.names import my_login, users_for
from gitea_mcp_py.gitea.repository import Repo, cached
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Row, user_text
from gitea_mcp_py.output.words import join_parts
from gitea_mcp_py.session.audiences import is_open_to_strangers
from gitea_mcp_py.toolkit.call import Call

ACTIONS_BOTS = frozenset({"gitea-actions", "forgejo-actions"})
HIDDEN_ON_THE_WEB = {
    "an HTML comment": re.compile(r"<!--"),
    "a link definition": re.compile(r"(?m)^ {0,3}\[[^\]\n]{1,200}\]:[ \t]*(?:#|<>|\S+[ \t]+[\"'(])"),
    "a folded section": re.compile(r"(?i)<details\b"),
    "a hidden element": re.compile(r"(?i)<(?:script|style|template)\b|<\w+[^<>]{0,300}\b(?:hidden|display:\s*none)"),
    "an image's or link's description": re.compile(r'!\[[^\]\n]{60,2000}\]|\b(?:alt|title)="[^"]{60}|\]\(\S{0,500} "'),
}


async def mark_authors(call: Call, repo: Repo, texts: Sequence[Authored]) -> None:
    """Mark which of these texts were imported, and which were written by outsiders."""
    info, outsiders = await gather(
        none_if_scope_missing(repo.info()), find_outsiders(call, repo, {text.author for text in texts})
    )
    are_writers_known = await writers_of(repo) is not None
    for text in texts:
        if info:
            text.mark_if_imported(info)
        text.is_by_outsider = are_writers_known and text.author in outsiders


@cached
async def writers_of(repo: Repo) -> set[str] | None:
    """Return the logins of those who can write, or None if that cannot be seen. Gitea adds teams that only read."""
    if not repo.gitea.transport.token:
        return None
    try:
        return {user.login for user in await users_for(repo, "assignee")}
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


async def find_outsiders(call: Call, repo: Repo, authors: set[str]) -> set[str]:
    """Return the authors who cannot write where anyone can post, and tell the guard.

    If the writers are not known, all authors but the caller count.
    """
    writers = await writers_of(repo)
    outsiders = authors - (writers or set()) - ACTIONS_BOTS
    if outsiders and call.gitea.transport.token and not (writers and (await repo.info()).can_push):
        outsiders.discard(await none_if_scope_missing(my_login(call.gitea)) or "")
    if not outsiders or not await is_open_to_strangers(repo):
        return set()
    call.guard.sources.note_outsider(repo.full_name)
    return outsiders


async def note_unknown_author(call: Call, place: Place) -> None:
    """Tell the guard of a text whose author is not known. Where anyone can post, that may be an outsider."""
    if place.unit in ("issues", "pulls") and await is_open_to_strangers(Repo(call.gitea, place.repo), place.unit):
        call.guard.sources.note_outsider(place.repo)


def authored_text(heading: str, text: Authored, body: str) -> Row:
    """Return a row with someone's text.

    If an outsider's text has parts that the web page hides, the heading says so.
    """
    hidden = [kind for kind, sign in HIDDEN_ON_THE_WEB.items() if text.is_by_outsider and sign.search(body)]
    remark = f"with text that is hidden on the web page ({', '.join(hidden)})" if hidden else ""
    return user_text(join_parts(heading, remark), body, text.text_name)
