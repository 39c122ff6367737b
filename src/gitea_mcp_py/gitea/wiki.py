"""A wiki's pages."""

from gitea_mcp_py.gitea.diagnosis import switched_off
from gitea_mcp_py.gitea.messages import Refusal
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import Repo


async def wiki_pages(repo: Repo) -> list[WikiPage]:
    route = repo.api / "wiki" / "pages"
    try:
        return await repo.gitea.all(WikiPage, route)
    except Refusal as refusal:
        if refusal.status != 404 or switched_off(await repo.info(), route):
            raise
        return []  # a wiki comes into being with its first page
