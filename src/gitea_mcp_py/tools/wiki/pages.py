"""A wiki's pages."""

import base64
import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote_plus

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.process import NoGit
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST, PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.links import wiki_title
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import Repo, switched_off
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.choices import is_same_name, pick
from gitea_mcp_py.output.words import quoted, size
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import empty_mirror, open_mirror


async def wiki_pages(call: Call, repo: Repo) -> list[WikiPage]:
    return await _with_the_rest(repo, await _first_listed(call, repo))


async def read_page(call: Call, repo: Repo, title: str) -> WikiPage:
    """In a long wiki, only a title that does not open as it is written needs the whole list."""
    first = await _first_listed(call, repo)
    if (first.total or 0) > first.seen:
        address = f"{quote_plus(title)}.-" if "-" in title else quote_plus(title.replace(" ", "-"))
        with suppress(Failure):
            page = await repo.gitea.get(WikiPage, (repo.api / "wiki" / "page").encoded(address))
            if page.title == title:
                return page
    page, _ = await open_page(call, repo, page_titled(title, await _with_the_rest(repo, first)))
    return page


async def _first_listed(call: Call, repo: Repo) -> Batch[WikiPage]:
    route = repo.api / "wiki" / "pages"
    try:
        return await repo.gitea.get_pages(WikiPage, route, count=0)
    except ApiError as error:
        if not error.is_absent or switched_off(await repo.info(), route):
            raise
    # A wiki comes into being with its first page. But before 1.24, the API finds none that is not on `master`.
    pages = [] if await can(repo.gitea, Ability.WIKI_ON_ANY_BRANCH) else await _list_with_git(call, repo)
    return Batch({1: pages}, len(pages), len(pages), None)


async def _list_with_git(call: Call, repo: Repo) -> list[WikiPage]:
    try:
        async with empty_mirror(call, repo, wiki=True) as mirror:
            head = await mirror.remote_head()
    except NoGit as failure:
        call.journal.remark(f"This Gitea shows a wiki that is not on the branch master only to git. {failure.message}")
        return []
    if not head:
        return []
    files = await (await open_mirror(call, repo, head, wiki=True)).top_files(head)
    addresses = {file: file.removesuffix(".md").replace(" ", "+") for file in files if file.endswith(".md")}
    return [
        WikiPage(title=wiki_title(address), sub_url=address, file_in_git=(head, file))
        for file, address in addresses.items()
    ]


async def _read_with_git(call: Call, repo: Repo, listed: WikiPage, head: str, file: str) -> WikiPage:
    mirror = await open_mirror(call, repo, head, wiki=True)
    text, history = await together(mirror.file(head, file), mirror.commits(head, path=file))
    details = {
        "content_base64": base64.b64encode(text).decode(),
        "author": history[0].author.name,
        "date": datetime.fromtimestamp(int(history[0].author.date.split()[0]), UTC),
        "revision": history[0].sha,
        "commit_count": len(history),
    }
    return listed.model_copy(update=details)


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
    gitea.journal.note_scan(route, total)
    return [*first.items, *itertools.chain(*rest)]


async def open_page(call: Call, repo: Repo, listed: WikiPage) -> tuple[WikiPage, Route]:
    """The page with its text, and its address."""
    route = (repo.api / "wiki" / "page").encoded(listed.sub_url)
    if listed.file_in_git:
        return await _read_with_git(call, repo, listed, *listed.file_in_git), route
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
