"""Finds an edit of a wiki page that ours has overwritten, and merges the two."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from gitea_mcp_py.concurrency import poll
from gitea_mcp_py.git.clone import Clone, TreeFile
from gitea_mcp_py.git.merging import merge_texts
from gitea_mcp_py.git.remote import RefUpdate
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.models import WikiPage, WikiRevision
from gitea_mcp_py.gitea.trees import blob_sha
from gitea_mcp_py.output.words import one_line
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.clones import get_committer, optional_clone
from gitea_mcp_py.toolkit.writes import Change, Push, Sent, Waiver, Writer
from gitea_mcp_py.tools.wiki.pages import text_of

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


async def check_concurrent_edits(writer: Writer, repo: Repo, edited: PageEdit, read_at: datetime) -> str:
    """Find an edit that was made at the same time as ours, and merge the two. Raise if one of them is lost.

    Gitea cannot reject an edit that is based on an old version of a page, but its git history has both edits.
    """
    before, after = edited.before, edited.after
    commit_count = after.commit_count - (0 if edited.is_rename else before.commit_count)
    if (
        commit_count <= 1 and not edited.is_rename
    ):  # a rename starts a new count, which may hide an edit of the old page
        return ""
    clone = await optional_clone(writer.call, repo, after.revision, wiki=True)
    if clone and (ours := await _find_our_edit(clone, edited)):
        return await _repair_with_git(writer, clone, edited, ours)
    if commit_count > 1:
        route = (repo.api / "wiki" / "revisions").add_encoded(after.sub_url)
        revisions = (await repo.gitea.get_list(WikiRevision, route))[:commit_count]
        if not edited.is_rename or revisions[1].date >= read_at:  # otherwise that title had a page long ago
            named = ", ".join(f"{revision.sha} by {one_line(revision.author)}" for revision in revisions)
            raise _lost_edit_error(f"The revisions, newest first: {named}.")
    return ""


async def _repair_with_git(writer: Writer, clone: Clone, edited: PageEdit, ours: FileEdit) -> str:
    if not ours.took_another_page:
        if ours.replaced == text_of(edited.before) and text_of(edited.after) == edited.text:
            return ""
        if await _push_merged_page(writer, clone, edited, ours):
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


async def _push_merged_page(writer: Writer, clone: Clone, edited: PageEdit, ours: FileEdit) -> bool:
    """Merge both edits into the current page, and return whether that worked.

    Unlike the API, a push fails if it moved.
    """
    repo, base = clone.remote.repo, text_of(edited.before)
    me = await none_if_scope_missing(get_committer(repo.gitea, repo))
    if not me:
        return False
    async for _ in poll(RESTORING_SECONDS):
        await clone.set_refs(await clone.remote.branches(clone.git))
        branch, tip, *_ = (await clone.list_refs("heads", contains=[edited.after.revision]))[0]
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
        error = await writer.attempt(_plan_push(clone, RefUpdate(branch, tip, commit)))
        if error and error.code not in (Code.CONFLICT, Code.OUTCOME_UNKNOWN):
            return False
    return False


def _plan_push(clone: Clone, update: RefUpdate) -> Change[str]:
    async def read(_: Sent) -> str | None:
        return update.new if update.new in (await clone.remote.branches(clone.git)).values() else None

    requests = [Push(clone, clone.remote, [update])]
    return Change(what="merging both edits", before=None, requests=requests, read=read, waives=[Waiver.OWN_CHECKS])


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
