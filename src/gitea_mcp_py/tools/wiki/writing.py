"""write_wiki_page. Gitea's own edit can silently rename a page, empty it, or overwrite someone else's edit."""

import base64
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.edits import Edit, LongText, apply_edits
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.words import count_lines, decode, format_size, plural, quote_name
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import ExplainedFailure, differences, result_or_raise, write_and_read
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.wiki.pages import empty_page_error, open_page, pick_page, text_of, wiki_pages
from gitea_mcp_py.tools.wiki.races import PageEdit, check_concurrent_edits


class PageChange(NamedTuple):
    title: str
    new_title: str
    content: str
    append: str
    edits: Sequence[Edit]


class PagePlan(NamedTuple):
    before: WikiPage | None
    route: Route
    title: str
    text: bytes
    listed: WikiPage | None
    """The page's entry in the list of pages, if that entry will still be right after the write."""


@tool(
    title="Write a wiki page",
    toolset="wiki",
    effect=Effect.CHANGES,
    replaces=["POST PUT PATCH R/wiki/**"],
    links=Takes(LinkKind.WIKI_PAGE),
)
async def write_wiki_page(
    call: Call,
    title: str,
    repo: RepoName = "",
    content: Annotated[LongText, Field(description="Creates the page, or replaces all of it")] = "",
    append: Annotated[LongText, Field(description="Text to add at the end")] = "",
    edits: Sequence[Edit] = (),
    new_title: str = "",
    message: LongText = "",
) -> str:
    """Create, replace, append to, edit or rename a wiki page. append and edits need no read first, and the title
    may be in any letter case."""
    target = await call.repo(repo)
    title, new_title = clean_title(title), clean_title(new_title) if new_title else ""
    if (content and (append or edits)) or not any([content, append, edits, new_title]):
        raise Failure(Code.INVALID, "Give content for the whole page, or any of append, edits and new_title.")
    wanted = PageChange(title, new_title, content, append, edits)

    async with call.app.lock(target, "wiki"):
        read_at = call.gitea.transport.now.replace(microsecond=0) - timedelta(seconds=1)
        plan = await _plan_page(call, target, wanted)
        before = plan.before
        if before and (plan.text, plan.title) == (text_of(before), before.title):
            return f"No change: {quote_name(plan.title)} in the wiki of {target} is already up to date."
        after = await _write_page(call, target, plan, message)
        done = _summarise(target, before, after, is_replaced=bool(content))
        edited = PageEdit(before, after, plan.text, only_appends=not (content or edits)) if before else None
        not_done = differences(text=(decode(plan.text), decode(text_of(after))))
        return await _verify_page(call, target, edited, read_at, done, not_done)


async def _plan_page(call: Call, repo: Repo, wanted: PageChange) -> PagePlan:
    """Read the page if it exists, and work out its new title and text."""
    _, pages, limits = await gather(repo.require_writable("wiki"), wiki_pages(call, repo), call.gitea.limits())
    listed = _page_to_write(pages, wanted.title, wanted.new_title, may_be_new=bool(wanted.content))
    before, route = await open_page(call, repo, listed) if listed else (None, repo.api / "wiki" / "new")
    old = text_of(before) if before else b""
    call.guard.exempt_existing(old)
    if not old and not wanted.content:
        raise await empty_page_error(repo, wanted.title)
    title = wanted.new_title or (before.title if before else wanted.title)
    text = wanted.content.encode() or _append_text(apply_edits(old, wanted.edits, quote_name(title)), wanted.append)
    _check_text(text, limits.default_max_blob_size)
    return PagePlan(before, route, title, text, None if wanted.new_title else listed)


async def _write_page(call: Call, repo: Repo, plan: PagePlan, message: str) -> WikiPage:
    """Send the page, and return it as Gitea then holds it."""
    body = {"title": plan.title, "content_base64": base64.b64encode(plan.text).decode(), "message": message}
    write = call.gitea.write("PATCH" if plan.before else "POST", plan.route, body)
    after, error = await write_and_read(write, lambda: _read_back(call, repo, plan.title, plan.listed))
    if not after or (error and text_of(after) != plan.text):
        raise error or ExplainedFailure(
            Code.OUTCOME_UNKNOWN, f"Gitea accepted the write, but lists no page {quote_name(plan.title)}."
        )
    return after


async def _verify_page(
    call: Call, repo: Repo, edited: PageEdit | None, read_at: datetime, done: str, not_done: list[str]
) -> str:
    try:
        remark = await check_concurrent_edits(call, repo, edited, read_at) if edited else ""
    except Failure as failure:
        raise ExplainedFailure(Code.PARTIAL, f"{done}\n{failure.message}") from None
    return f"{done}\n{remark}" if remark else result_or_raise(done, not_done)


def _summarise(repo: Repo, before: WikiPage | None, after: WikiPage, *, is_replaced: bool) -> str:
    length = plural(count_lines(text_of(after)), "line")
    verb = "Updated" if before else "Created"
    if before and is_replaced:
        verb, length = "Replaced", f"{length}, in place of {count_lines(text_of(before))}"
    if before and before.title != after.title:
        length = f"{length}, renamed from {quote_name(before.title)}"
    return f"{verb} {quote_name(after.title)} ({length}) {repo.link('wiki')}/{after.sub_url}"


def _page_to_write(pages: Sequence[WikiPage], title: str, new_title: str, *, may_be_new: bool) -> WikiPage | None:
    """Return the existing page to change, or None to create one."""
    if may_be_new and not new_title and not is_among(title, (page.title for page in pages)):
        return None
    page = pick_page(title, pages)
    if new_title and is_among(new_title, (other.title for other in pages if other is not page)):
        raise Failure(Code.CONFLICT, f"A page {quote_name(new_title)} already exists. Choose another new_title.")
    return page


def _check_text(text: bytes, largest: int) -> None:
    if not text.strip():
        raise Failure(Code.INVALID, "That would empty the page. To delete it, use api_write.")
    if len(text) > largest:
        raise Failure(
            Code.TOO_LARGE,
            f"Gitea shows a page over {format_size(largest)} (DEFAULT_MAX_BLOB_SIZE) as empty. Split this one.",
        )


async def _read_back(call: Call, repo: Repo, title: str, listed: WikiPage | None) -> WikiPage | None:
    if not listed or listed.file_in_git:
        listed = next((page for page in await wiki_pages(call, repo) if page.title == title), None)
    return (await open_page(call, repo, listed))[0] if listed else None


def _append_text(text: bytes, addition: str) -> bytes:
    ending = b"\r\n" if b"\r\n" in text else b"\n"
    joint = ending if addition and not text.endswith(b"\n") and not addition.startswith(("\n", "\r")) else b""
    return text + joint + addition.encode().replace(b"\r\n", b"\n").replace(b"\n", ending)
