"""write_wiki_page. Gitea's own edit can silently rename a page, empty it, or overwrite someone else's edit."""

import base64
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus

from pydantic import Field

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.trees import LONGEST_FILE_NAME
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import count_lines, decode, format_size, join_parts, plural, quote_name
from gitea_mcp_py.text.edits import Edit, LongText, append_text, apply_edits, restore_shown_bytes
from gitea_mcp_py.text.encodings import as_utf8, encode_like, find_encoding, is_convertible, keeps_doubtful_text
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.parameters import clean_title
from gitea_mcp_py.toolkit.writes import Change, NewText, Sent, Waiver, Writer, write_one
from gitea_mcp_py.toolkit.writes.change import differences
from gitea_mcp_py.tools.wiki.concurrent_edits import PageEdit, check_concurrent_edits
from gitea_mcp_py.tools.wiki.pages import (
    empty_page_error,
    open_page,
    page_at_title,
    pages_titled,
    pick_page,
    text_of,
    wiki_pages,
)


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
    replaced: NewText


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

    async def write(writer: Writer) -> str:
        read_at = call.gitea.transport.now.replace(microsecond=0) - timedelta(seconds=1)
        plan = await _plan_page(call, target, wanted)
        before = plan.before
        if before and (plan.text, plan.title) == (text_of(before), before.title):
            return f"No change: {quote_name(plan.title)} in the wiki of {target} is already up to date."
        after = await writer.make(_describe_change(call, target, plan, message))
        writer.summary = _summarise(target, before, after, is_replaced=bool(content))
        edited = PageEdit(before, after, plan.text, only_appends=not (content or edits)) if before else None
        remark = await check_concurrent_edits(writer, target, edited, read_at) if edited else ""
        if not remark:
            writer.not_done += differences({"text": decode(plan.text)}, {"text": decode(text_of(after))})
        return join_parts(writer.summary, remark, by="\n")

    return await write_one(call, [target.api / "wiki"], write)


async def _plan_page(call: Call, repo: Repo, wanted: PageChange) -> PagePlan:
    """Read the page if it exists, and work out its new title and text."""
    _, pages, exact, limits = await gather(
        repo.require_writable("wiki"), wiki_pages(call, repo), page_at_title(repo, wanted.title), call.gitea.limits()
    )
    listed = _page_to_write(pages, wanted.title, wanted.new_title, may_be_new=bool(wanted.content))
    before, route = await open_page(call, repo, listed, exact) if listed else (None, repo.api / "wiki" / "new")
    old = text_of(before) if before else b""
    if not old and not wanted.content:
        raise await empty_page_error(repo, wanted.title)
    title = wanted.new_title or (before.title if before else wanted.title)
    text = wanted.content.encode() or _edit_page(old, wanted, quote_name(title))
    if not before or wanted.new_title:
        _check_file_name(title)
    _check_text(text, limits.default_max_blob_size)
    name, shows = f"the existing page {quote_name(before.title if before else title)}", Shown(repo.place("wiki"))
    if wanted.content and (not is_convertible(find_encoding(old)) or keeps_doubtful_text(old, text)):
        text = restore_shown_bytes(old, text, name)
    replaced = NewText(name, decode(as_utf8(old)), decode(as_utf8(text)), shows, "get_wiki_page", not wanted.content)
    return PagePlan(before, route, title, text, None if wanted.new_title else listed, replaced)


def _edit_page(old: bytes, wanted: PageChange, name: str) -> bytes:
    edited = apply_edits(old, wanted.edits, name)
    return encode_like(edited, append_text(as_utf8(edited), wanted.append), name) if wanted.append else edited


def _describe_change(call: Call, repo: Repo, plan: PagePlan, message: str) -> Change[WikiPage]:
    """Describe the write of a page. Its text is compared afterwards, since someone else's edit may have to join it."""
    body = {"title": plan.title, "content_base64": base64.b64encode(plan.text).decode(), "message": message}
    old_revision = plan.before.revision if plan.before else ""

    async def read(sent: Sent) -> WikiPage | None:
        page = await _read_back(call, repo, plan.title, plan.listed)
        return None if page and sent.error and text_of(page) != plan.text else page

    return Change(
        what="the page",
        before=plan.before,
        requests=[Request("PATCH" if plan.before else "POST", plan.route, body)],
        read=read,
        expected={"title": plan.title},
        fields=lambda page: {"title": page.title},
        problems=lambda page: ["a new revision of the page"] if page.revision == old_revision else [],
        may_outlive_a_refusal=True,  # Gitea 1.22 stores a page, and then looks for it on the wrong branch
        texts=[plan.replaced],
        waives=[Waiver.OWN_CHECKS],
    )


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
    if may_be_new and not new_title and not pages_titled(title, pages):
        return None
    page = pick_page(title, pages)
    if may_be_new and page.title.count("-") > title.count("-"):  # Gitea would keep the two apart
        problem = f"Nothing was written: {quote_name(title)} may mean the page {quote_name(page.title)}, or a new one."
        raise Failure(Code.CONFLICT, f"{problem} Give that title to replace it, or one that differs more.")
    if new_title and any(other is not page for other in pages_titled(new_title, pages)):
        raise Failure(Code.CONFLICT, f"A page {quote_name(new_title)} already exists. Choose another new_title.")
    return page


def _check_file_name(title: str) -> None:
    """Refuse a title whose file could not be checked out. Gitea would store it, and then no clone would work."""
    if not title.strip("./ "):  # Gitea would call the page "unnamed"
        raise Failure(Code.INVALID, "A page's title needs more than dots and slashes.")
    if len(f"{quote_plus(title)}{'.-' if '-' in title else ''}.md") > LONGEST_FILE_NAME:
        raise Failure(
            Code.INVALID,
            f"Gitea would give that page a file name of over {LONGEST_FILE_NAME} bytes, which no clone can check out. "
            "Shorten the title. A character outside ASCII takes up to twelve bytes there.",
        )


def _check_text(text: bytes, largest: int) -> None:
    """Refuse a page that is blank, or too large for Gitea to show."""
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
