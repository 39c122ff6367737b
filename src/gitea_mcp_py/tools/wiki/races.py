"""Gitea takes no precondition for a page, so two edits at once overwrite each other. Its git history has both."""

import asyncio
import random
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
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import committer, mirror_if_possible
from gitea_mcp_py.tools.wiki.pages import text_of

RESTORING_PAUSES = (0.1, 0.3, 0.5, 0.9, 1.3)


class Edited(NamedTuple):
    before: WikiPage
    after: WikiPage
    """As it was read back."""
    text: bytes
    """What we wrote."""
    only_appends: bool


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
    is_renamed = before.title != after.title
    commits = after.commit_count - (0 if is_renamed else before.commit_count)
    if commits <= 1 and not is_renamed:  # a rename starts a new count, so it may hide an edit of the old page
        return ""
    mirror = await mirror_if_possible(call, repo, after.revision, wiki=True)
    ours = await _our_edit(mirror, edited) if mirror else None
    if mirror and ours:
        is_untouched = ours.replaced == text_of(before) and text_of(after) == edited.text
        if is_untouched and not ours.took_another_page:
            return ""
        if not ours.took_another_page and await _restore(call, mirror, edited, ours):
            return "Someone else edited it at the same time. The page now holds both edits."
        raise _lost(f"The text that ours replaced is in the revision {ours.parent}.")
    if commits > 1:
        route = (repo.api / "wiki" / "revisions").encoded(after.sub_url)
        revisions = (await repo.gitea.get_list(WikiRevision, route))[:commits]
        if not is_renamed or revisions[1].date >= read_at:  # else that title had a page long ago
            named = ", ".join(f"{revision.sha} by {one_line(revision.author)}" for revision in revisions)
            raise _lost(f"The revisions, newest first: {named}.")
    return ""


async def _our_edit(mirror: Mirror, edited: Edited) -> FileEdit | None:
    wanted = blob_sha(edited.text, edited.after.revision)
    for commit in await mirror.commits(
        "--reverse", "--first-parent", f"{edited.before.revision}..{edited.after.revision}"
    ):
        raw = await mirror.git.text("diff-tree", "-r", "-z", "--no-renames", commit.parents[0], commit.sha)
        parts = raw.split("\0")
        changes = [(facts.split(), path) for facts, path in zip(parts[::2], parts[1::2], strict=False)]
        written = [(facts, path) for facts, path in changes if facts[3] == wanted]
        removed = [facts for facts, _ in changes if facts[4] == "D"]
        if written and bool(removed) == (edited.before.title != edited.after.title):
            facts, path = written[0]
            was = (removed[0] if removed else facts)[2]
            replaced = await mirror.read(was) if was.strip("0") else text_of(edited.before)
            return FileEdit(path, replaced, commit.parents[0], took_another_page=bool(removed) and facts[4] == "M")
    return None


async def _restore(call: Call, mirror: Mirror, edited: Edited, ours: FileEdit) -> bool:
    """Merges both edits into the page as it now is. A push, unlike the API, can require that it has not moved."""
    repo, base = mirror.remote.repo, text_of(edited.before)
    me = await unless_out_of_scope(committer(call.gitea, repo))
    if not me:
        return False
    for pause in RESTORING_PAUSES:
        await mirror.remote.fetch(mirror.git, "+refs/heads/*:refs/heads/*")
        ref, tip = next(iter((await mirror.refs("heads", f"--contains={edited.after.revision}")).items()))
        entry = await mirror.entry(tip, ours.path)
        if not entry:
            return False
        present = await mirror.read(entry.sha)
        text: bytes | None = present
        for version in (ours.replaced, edited.text):
            text = (
                None
                if text is None
                else await _with_edit(mirror, base, version, text, only_appends=edited.only_appends)
            )
        if text is None or text == present:
            return text is not None
        tree = await mirror.changed_tree(tip, {ours.path: TreeFile(entry.mode, await mirror.store(text))})
        commit = await mirror.new_commit(tree, [tip], f"Merge two simultaneous edits of {edited.after.title}", me, me)
        try:
            await mirror.remote.push(mirror.git, [Update(ref.removeprefix("refs/heads/"), tip, commit)])
        except Failure as failure:
            if failure.code not in (Code.CONFLICT, Code.OUTCOME_UNKNOWN):
                return False
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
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
