"""A wiki's pages."""

import base64
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote_plus

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.git.process import GitUnavailable
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.addresses import wiki_title
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST, PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import disabled_unit_error
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.choices import is_same_name, pick
from gitea_mcp_py.output.words import format_size, quote_name
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.clones import empty_clone, open_clone


async def wiki_pages(call: Call, repo: Repo) -> list[WikiPage]:
    return await _list_remaining_pages(repo, await _list_first_pages(call, repo))


async def read_page(call: Call, repo: Repo, title: str) -> WikiPage:
    """Read a page by its title. A long wiki is listed in full only if the title is not exact."""
    first, exact = await gather(_list_first_pages(call, repo), page_at_title(repo, title))
    if exact and (first.total or 0) > first.seen:
        return exact
    page, _ = await open_page(call, repo, pick_page(title, await _list_remaining_pages(repo, first)), exact)
    return page


async def page_at_title(repo: Repo, title: str) -> WikiPage | None:
    """Read the page at the address that Gitea gives this exact title. That needs no list, but may find nothing."""
    address = f"{quote_plus(title)}.-" if "-" in title else quote_plus(title.replace(" ", "-"))
    with suppress(Failure):
        page = await repo.gitea.get(WikiPage, (repo.api / "wiki" / "page").add_encoded(address))
        if page.title == title:
            return page
    return None


async def _list_first_pages(call: Call, repo: Repo) -> Batch[WikiPage]:
    route = repo.api / "wiki" / "pages"
    try:
        return await repo.gitea.get_pages(WikiPage, route, count=0)
    except ApiError as error:
        if not error.is_not_found or disabled_unit_error(await repo.info(), route):
            raise
    # A wiki does not exist until it has a page. But before 1.24, the API finds none that is not on `master`.
    pages = [] if await can(repo.gitea, Ability.WIKI_ON_ANY_BRANCH) else await _list_with_git(call, repo)
    return Batch({1: pages}, len(pages), len(pages), None)


async def _list_with_git(call: Call, repo: Repo) -> list[WikiPage]:
    """List a wiki's pages from its git repository, for a server whose API cannot see them."""
    try:
        async with empty_clone(call, repo, wiki=True) as clone:
            head = await clone.remote_head()
    except GitUnavailable as failure:
        call.journal.remark(f"This Gitea shows a wiki that is not on the branch master only to git. {failure.message}")
        return []
    if not head:
        return []
    files = await (await open_clone(call, repo, head, wiki=True)).top_files(head)
    addresses = {file: file.removesuffix(".md").replace(" ", "+") for file in files if file.endswith(".md")}
    return [
        WikiPage(title=wiki_title(address), sub_url=address, file_in_git=(head, file))
        for file, address in addresses.items()
    ]


async def _read_with_git(call: Call, repo: Repo, listed: WikiPage, head: str, file: str) -> WikiPage:
    clone = await open_clone(call, repo, head, wiki=True)
    text, history = await gather(clone.read_file(head, file), clone.commits(head, path=file))
    details = {
        "content_base64": base64.b64encode(text).decode(),
        "author": history[0].author.name,
        "date": datetime.fromtimestamp(int(history[0].author.date.split()[0]), UTC),
        "revision": history[0].sha,
        "commit_count": len(history),
    }
    return listed.model_copy(update=details)


async def _list_remaining_pages(repo: Repo, first: Batch[WikiPage]) -> list[WikiPage]:
    """Return all the wiki's pages, given the first batch of the list."""
    gitea, route = repo.gitea, repo.api / "wiki" / "pages"
    if (total := first.total or 0) <= first.seen:
        return first.items
    if total > LONGEST_LIST:
        raise Failure(Code.TOO_LARGE, f"The wiki has over {LONGEST_LIST} files. Use git.")
    # Images count towards a page of this list and are then dropped from it, so even an empty one is not the last.
    page_size = min((await gitea.limits()).max_response_items, PAGE_SIZE)
    routes = (route.where(page=number, limit=page_size) for number in range(2, math.ceil(total / page_size) + 1))
    rest = await gather_all(gitea.get_list(WikiPage, further) for further in routes)
    gitea.journal.note_scan(route, total)
    return [*first.items, *itertools.chain(*rest)]


async def open_page(call: Call, repo: Repo, listed: WikiPage, read: WikiPage | None = None) -> tuple[WikiPage, Route]:
    """Return a listed page with its text, and its route. `read` is a page that was just read, and may be this one."""
    route = (repo.api / "wiki" / "page").add_encoded(listed.sub_url)
    if listed.file_in_git:
        return await _read_with_git(call, repo, listed, *listed.file_in_git), route
    page = read if read and read.sub_url == listed.sub_url else await repo.gitea.get_or_none(WikiPage, route)
    if page and page.title == listed.title:
        return page, route
    if page:  # a proxy has turned %2B into a plus sign, which stands for a space
        raise Failure(
            Code.UNSUPPORTED, f"A proxy in front of Gitea changes the address of {quote_name(listed.title)}. Use git."
        )
    # For a file that came through git with a space or bracket in its name, Gitea lists an address that it cannot open.
    route = repo.api / "wiki" / "page" / f"{listed.title}.md"
    return await repo.gitea.get(WikiPage, route), route


async def empty_page_error(repo: Repo, title: str) -> Failure:
    limit = format_size((await repo.gitea.limits()).default_max_blob_size)
    return Failure(
        Code.TOO_LARGE,
        f"Gitea returns no text for {quote_name(title)}: it is empty, "
        f"or over the limit of {limit} (DEFAULT_MAX_BLOB_SIZE). "
        "Read it with git, or replace it whole with content.",
    )


def pages_titled(title: str, pages: Sequence[WikiPage]) -> list[WikiPage]:
    """Return the pages that a title could mean. A hyphen matches a space, since addresses write one as the other."""
    return [page for page in pages if is_same_name(page.title.replace("-", " "), title.replace("-", " "))]


def pick_page(title: str, pages: Sequence[WikiPage]) -> WikiPage:
    """Return the page that a title means, or raise."""
    alike = [page.title for page in pages_titled(title, pages)]
    title = alike[0] if len(alike) == 1 else pick("wiki page", title, (page.title for page in pages))
    page, *duplicates = (page for page in pages if page.title == title)
    if duplicates:
        raise Failure(Code.CONFLICT, f"Two files of the wiki have the title {quote_name(title)}. Rename one with git.")
    return page


def text_of(page: WikiPage) -> bytes:
    return base64.b64decode(page.content_base64)
