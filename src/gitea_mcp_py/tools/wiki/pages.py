"""A wiki's pages."""

import base64
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote_plus

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST, PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import each
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import Repo, switched_off
from gitea_mcp_py.output.choices import is_same_name, pick
from gitea_mcp_py.output.words import quoted, size


async def wiki_pages(repo: Repo) -> list[WikiPage]:
    return await _with_the_rest(repo, await _first_listed(repo))


async def read_page(repo: Repo, title: str) -> WikiPage:
    """In a long wiki, only a title that does not open as it is written needs the whole list."""
    first = await _first_listed(repo)
    if (first.total or 0) > first.seen:
        address = f"{quote_plus(title)}.-" if "-" in title else quote_plus(title.replace(" ", "-"))
        with suppress(Failure):
            page = await repo.gitea.get(WikiPage, (repo.api / "wiki" / "page").encoded(address))
            if page.title == title:
                return page
    page, _ = await open_page(repo, page_titled(title, await _with_the_rest(repo, first)))
    return page


async def _first_listed(repo: Repo) -> Batch[WikiPage]:
    route = repo.api / "wiki" / "pages"
    try:
        return await repo.gitea.get_pages(WikiPage, route, count=0)
    except ApiError as error:
        if not error.is_absent or switched_off(await repo.info(), route):
            raise
        return Batch({}, 0, 0, None)  # a wiki comes into being with its first page


async def _with_the_rest(repo: Repo, first: Batch[WikiPage]) -> list[WikiPage]:
    gitea, route = repo.gitea, repo.api / "wiki" / "pages"
    if (total := first.total or 0) <= first.seen:
        return first.items
    if total > LONGEST_LIST:
        raise Failure(Code.TOO_LARGE, f"The wiki has over {LONGEST_LIST} files. Use git.")
    # Images count towards a page of this list and are then dropped from it, so even an empty one is not the last.
    page_size = min((await gitea.limits()).max_response_items, PAGE_SIZE)
    routes = (route.where(page=number, limit=page_size) for number in range(2, math.ceil(total / page_size) + 1))
    rest = await each(gitea.get_list(WikiPage, further) for further in routes)
    gitea.note_read_whole(route, total)
    return [*first.items, *itertools.chain(*rest)]


async def open_page(repo: Repo, listed: WikiPage) -> tuple[WikiPage, Route]:
    """The page with its text, and its address."""
    route = (repo.api / "wiki" / "page").encoded(listed.sub_url)
    page = await repo.gitea.get_or_none(WikiPage, route)
    if page and page.title == listed.title:
        return page, route
    if page:  # a proxy has turned %2B into a plus sign, which stands for a space
        raise Failure(Code.UNSUPPORTED, f"A proxy before Gitea changes the address of {quoted(listed.title)}. Use git.")
    # For a file that came through git with a space or bracket in its name, Gitea lists an address that it cannot open.
    route = repo.api / "wiki" / "page" / f"{listed.title}.md"
    return await repo.gitea.get(WikiPage, route), route


async def reads_as_empty(repo: Repo, title: str) -> Failure:
    limit = size((await repo.gitea.limits()).default_max_blob_size)
    return Failure(
        Code.TOO_LARGE,
        f"Gitea gives no text for {quoted(title)}: it is empty, or over the limit of {limit} (DEFAULT_MAX_BLOB_SIZE). "
        "Read it with git, or replace it whole with content.",
    )


def page_titled(title: str, pages: Sequence[WikiPage]) -> WikiPage:
    """An address writes a space as a hyphen, so people mix the two up."""
    alike = [page.title for page in pages if is_same_name(page.title.replace("-", " "), title.replace("-", " "))]
    title = alike[0] if len(alike) == 1 else pick("wiki page", title, (page.title for page in pages))
    page, *twins = (page for page in pages if page.title == title)
    if twins:
        raise Failure(Code.CONFLICT, f"Two files of the wiki have the title {quoted(title)}. Rename one with git.")
    return page


def text_of(page: WikiPage) -> bytes:
    return base64.b64decode(page.content_base64)
