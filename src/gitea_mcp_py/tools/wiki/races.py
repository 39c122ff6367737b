"""Gitea takes no precondition for a page, so two edits at once overwrite each other. Its git history has both."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.merging import merge_texts
from gitea_mcp_py.git.mirror import Mirror, TreeFile
from gitea_mcp_py.git.remote import Update
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.models import WikiPage, WikiRevision
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.trees import blob_sha
from gitea_mcp_py.output.words import one_line
from gitea_mcp_py.polling import poll
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import committer, mirror_if_possible
from gitea_mcp_py.tools.wiki.pages import text_of

RESTORING_SECONDS = 10


class Edited(NamedTuple):
    before: WikiPage
    after: WikiPage
    """As it was read back."""
    text: bytes
    """What we wrote."""
    only_appends: bool

    @property
    def is_rename(self) -> bool:
        return self.before.title != self.after.title


class FileEdit(NamedTuple):
    """Our commit, as git sees it."""

    path: str
    replaced: bytes
    """What the page really held just before it."""
    parent: str
    took_another_page: bool


async def settle_races(call: Call, repo: Repo, edited: Edited, read_at: datetime) -> str:
    """A remark, if another edit had to be merged with ours. Raises if one is lost and cannot be brought back."""
    before, after = edited.before, edited.after
    commit_count = after.commit_count - (0 if edited.is_rename else before.commit_count)
    if (
        commit_count <= 1 and not edited.is_rename
    ):  # a rename starts a new count, which may hide an edit of the old page
        return ""
    mirror = await mirror_if_possible(call, repo, after.revision, wiki=True)
    if mirror and (ours := await _our_edit(mirror, edited)):
        return await _repair_with_git(call, mirror, edited, ours)
    if commit_count > 1:
        route = (repo.api / "wiki" / "revisions").encoded(after.sub_url)
        revisions = (await repo.gitea.get_list(WikiRevision, route))[:commit_count]
        if not edited.is_rename or revisions[1].date >= read_at:  # otherwise that title had a page long ago
            named = ", ".join(f"{revision.sha} by {one_line(revision.author)}" for revision in revisions)
            raise _lost(f"The revisions, newest first: {named}.")
    return ""


async def _repair_with_git(call: Call, mirror: Mirror, edited: Edited, ours: FileEdit) -> str:
    if not ours.took_another_page:
        if ours.replaced == text_of(edited.before) and text_of(edited.after) == edited.text:
            return ""
        if await _restore(call, mirror, edited, ours):
            return "Someone else edited it at the same time. The page now holds both edits."
    raise _lost(f"The text that ours replaced is in the revision {ours.parent}.")


async def _our_edit(mirror: Mirror, edited: Edited) -> FileEdit | None:
    wanted = blob_sha(edited.text, edited.after.revision)
    commits = await mirror.commits(edited.after.revision, beyond=edited.before.revision, first_parent=True)
    for commit in reversed(commits):
        changes = await mirror.changed_paths(commit.parents[0], commit.sha)
        written = [change for change in changes if change.new_sha == wanted]
        removed = [change for change in changes if change.status == "D"]
        if written and bool(removed) == edited.is_rename:
            old_sha = (removed or written)[0].old_sha
            replaced = await mirror.read(old_sha) if old_sha.strip("0") else text_of(edited.before)
            took_another_page = edited.is_rename and written[0].status == "M"
            return FileEdit(written[0].path, replaced, commit.parents[0], took_another_page)
    return None


async def _restore(call: Call, mirror: Mirror, edited: Edited, ours: FileEdit) -> bool:
    """Merges both edits into the page as it now is. A push, unlike the API, can require that it has not moved."""
    repo, base = mirror.remote.repo, text_of(edited.before)
    me = await unless_out_of_scope(committer(call.gitea, repo))
    if not me:
        return False
    async for _ in poll(RESTORING_SECONDS):
        await mirror.fetch_branches()
        branch, tip, _date = (await mirror.list_refs("heads", contains=edited.after.revision))[0]
        entry = await mirror.entry(tip, ours.path)
        if not entry:
            return False
        present = await mirror.read(entry.sha)
        text = await _with_edit(mirror, base, ours.replaced, present, only_appends=edited.only_appends)
        if text is not None:
            text = await _with_edit(mirror, base, edited.text, text, only_appends=edited.only_appends)
        if text is None or text == present:
            return text is not None
        tree = await mirror.changed_tree(tip, {ours.path: TreeFile(entry.mode, await mirror.store(text))})
        commit = await mirror.new_commit(tree, [tip], f"Merge two simultaneous edits of {edited.after.title}", me, me)
        try:
            await mirror.push([Update(branch, tip, commit)])
        except Failure as failure:
            if failure.code not in (Code.CONFLICT, Code.OUTCOME_UNKNOWN):
                return False
    return False


async def _with_edit(mirror: Mirror, base: bytes, version: bytes, text: bytes, *, only_appends: bool) -> bytes | None:
    """`text` with what changes from `base` to `version`. None if that conflicts."""
    if version.startswith(base) and not Counter(version.splitlines()) - Counter(text.splitlines()):
        return text
    # Where both only add lines at the end, there is no wrong way to keep both.
    return await merge_texts(mirror, base, version, text, keeps_both=only_appends and version.startswith(base))


def _lost(where: str) -> Failure:
    return Failure(
        Code.PARTIAL,
        "Someone else wrote to the page at the same time, and one edit may have overwritten the other. "
        f"Read the page, and bring back what is missing. {where}",
    )
