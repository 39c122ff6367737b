"""write_wiki_page. Gitea's own edit can silently rename a page, empty it, or overwrite someone else's edit."""

import base64
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.clone import Clone, TreeFile
from gitea_mcp_py.git.merging import merge_texts
from gitea_mcp_py.git.remote import RefUpdate
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import WikiPage, WikiRevision
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import LONGEST_FILE_NAME, blob_sha
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import count_lines, decode, format_size, one_line, plural, quote_name
from gitea_mcp_py.text.edits import Edit, LongText, append_text, apply_edits, restore_shown_bytes
from gitea_mcp_py.text.encodings import as_utf8, encode_like, find_encoding, is_convertible
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.clones import get_committer, optional_clone
from gitea_mcp_py.toolkit.parameters import RepoName, clean_title
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import ExplainedFailure, check_new_text, differences, result_or_raise, write_and_read
from gitea_mcp_py.tools.wiki.pages import (
    empty_page_error,
    open_page,
    page_at_title,
    pages_titled,
    pick_page,
    text_of,
    wiki_pages,
)

RESTORING_SECONDS = 10


class PageEdit(NamedTuple):
    before: WikiPage
    after: WikiPage
    """The page as it was read back."""
    text: bytes
    """What we wrote."""
    only_appends: bool

    @property
    def is_rename(self) -> bool:
        return self.before.title != self.after.title


class FileEdit(NamedTuple):
    """Our edit, as git recorded it."""

    path: str
    replaced: bytes
    """The text that the page really had just before our edit."""
    parent: str
    took_another_page: bool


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
    name, shows = f"the existing page {quote_name(before.title if before else title)}", Shown(repo.full_name, "wiki")
    if wanted.content and not is_convertible(find_encoding(old)):
        text = restore_shown_bytes(old, text, name)
    await check_new_text(
        call,
        name,
        decode(as_utf8(old)),
        decode(as_utf8(text)),
        shows,
        reader="get_wiki_page",
        is_edit=not wanted.content,
    )
    return PagePlan(before, route, title, text, None if wanted.new_title else listed)


def _edit_page(old: bytes, wanted: PageChange, name: str) -> bytes:
    edited = apply_edits(old, wanted.edits, name)
    return encode_like(edited, append_text(as_utf8(edited), wanted.append), name) if wanted.append else edited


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
    if may_be_new and not new_title and not pages_titled(title, pages):
        return None
    page = pick_page(title, pages)
    if new_title and any(other is not page for other in pages_titled(new_title, pages)):
        raise Failure(Code.CONFLICT, f"A page {quote_name(new_title)} already exists. Choose another new_title.")
    return page


def _check_file_name(title: str) -> None:
    """Refuse a title whose file could not be checked out. Gitea would store it, and then no clone would work."""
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


async def check_concurrent_edits(call: Call, repo: Repo, edited: PageEdit, read_at: datetime) -> str:
    """Find an edit that was made at the same time as ours, and merge the two. Raise if one of them is lost.

    Gitea cannot reject an edit that is based on an old version of a page, but its git history has both edits.
    """
    before, after = edited.before, edited.after
    commit_count = after.commit_count - (0 if edited.is_rename else before.commit_count)
    if (
        commit_count <= 1 and not edited.is_rename
    ):  # a rename starts a new count, which may hide an edit of the old page
        return ""
    clone = await optional_clone(call, repo, after.revision, wiki=True)
    if clone and (ours := await _find_our_edit(clone, edited)):
        return await _repair_with_git(call, clone, edited, ours)
    if commit_count > 1:
        route = (repo.api / "wiki" / "revisions").add_encoded(after.sub_url)
        revisions = (await repo.gitea.get_list(WikiRevision, route))[:commit_count]
        if not edited.is_rename or revisions[1].date >= read_at:  # otherwise that title had a page long ago
            named = ", ".join(f"{revision.sha} by {one_line(revision.author)}" for revision in revisions)
            raise _lost_edit_error(f"The revisions, newest first: {named}.")
    return ""


async def _repair_with_git(call: Call, clone: Clone, edited: PageEdit, ours: FileEdit) -> str:
    if not ours.took_another_page:
        if ours.replaced == text_of(edited.before) and text_of(edited.after) == edited.text:
            return ""
        if await _push_merged_page(call, clone, edited, ours):
            return "Someone else edited it at the same time. The page now holds both edits."
    raise _lost_edit_error(f"The text that ours replaced is in the revision {ours.parent}.")


async def _find_our_edit(clone: Clone, edited: PageEdit) -> FileEdit | None:
    """Find our commit in the wiki's history, and return which text it replaced."""
    wanted = blob_sha(edited.text, edited.after.revision)
    commits = await clone.commits(edited.after.revision, beyond=edited.before.revision, first_parent=True)
    for commit in reversed(commits):
        changes = await clone.changed_paths(commit.parents[0], commit.sha)
        written = [change for change in changes if change.new_sha == wanted]
        removed = [change for change in changes if change.status == "D"]
        if written and bool(removed) == edited.is_rename:
            old_sha = (removed or written)[0].old_sha
            replaced = await clone.read_blob(old_sha) if old_sha.strip("0") else text_of(edited.before)
            took_another_page = edited.is_rename and written[0].status == "M"
            return FileEdit(written[0].path, replaced, commit.parents[0], took_another_page)
    return None


async def _push_merged_page(call: Call, clone: Clone, edited: PageEdit, ours: FileEdit) -> bool:
    """Merge both edits into the current page, and return whether that worked.

    Unlike the API, a push fails if it moved.
    """
    repo, base = clone.remote.repo, text_of(edited.before)
    me = await none_if_scope_missing(get_committer(call.gitea, repo))
    if not me:
        return False
    async for _ in poll(RESTORING_SECONDS):
        await clone.set_refs(await clone.remote.branches(clone.git))
        branch, tip, _date = (await clone.list_refs("heads", contains=[edited.after.revision]))[0]
        entry = await clone.entry(tip, ours.path)
        if not entry:
            return False
        present = await clone.read_blob(entry.sha)
        text = await _merge_edit(clone, base, ours.replaced, present, only_appends=edited.only_appends)
        if text is not None:
            text = await _merge_edit(clone, base, edited.text, text, only_appends=edited.only_appends)
        if text is None or text == present:
            return text is not None
        tree = await clone.write_tree(tip, {ours.path: TreeFile(entry.mode, await clone.write_blob(text))})
        commit = await clone.new_commit(tree, [tip], f"Merge two simultaneous edits of {edited.after.title}", me, me)
        try:
            await clone.push([RefUpdate(branch, tip, commit)])
        except Failure as failure:
            if failure.code not in (Code.CONFLICT, Code.OUTCOME_UNKNOWN):
                return False
    return False


async def _merge_edit(clone: Clone, base: bytes, version: bytes, text: bytes, *, only_appends: bool) -> bytes | None:
    """Apply the change from `base` to `version` to `text`. Return None if that conflicts."""
    if version.startswith(base) and not Counter(version.splitlines()) - Counter(text.splitlines()):
        return text
    # Where both only add lines at the end, there is no wrong way to keep both.
    return await merge_texts(clone, base, version, text, keeps_both=only_appends and version.startswith(base))


def _lost_edit_error(where: str) -> Failure:
    return Failure(
        Code.PARTIAL,
        "Someone else wrote to the page at the same time, and one edit may have overwritten the other. "
        f"Read the page, and bring back what is missing. {where}",
    )
