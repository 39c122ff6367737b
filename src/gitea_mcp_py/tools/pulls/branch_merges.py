"""Merging a pull request's base with its branch: whether that conflicts, and doing it with resolutions."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.merging import NoMerge, Resolution, merge
from gitea_mcp_py.git.mirror import Mirror
from gitea_mcp_py.git.remote import Remote, Update
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.together import nothing, together
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import get_pull, settled_pull
from gitea_mcp_py.gitea.repository import Repo, has_nothing_beyond
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.mirror import committer, mirror_if_possible, mirrors_of, open_mirror, push_commit
from gitea_mcp_py.toolkit.outcome import Stored, change
from gitea_mcp_py.tools.history.conflicts import PendingResolutions, unresolved
from gitea_mcp_py.tools.issues.drafts import is_draft

PAUSES_BEFORE_FETCHING = (0.3, 0.5, 0.7, 1)
PAUSES_FOR_GITEA = (0.3, 0.7, 1, 1)


async def checked_pull(call: Call, repo: Repo, number: int) -> tuple[Pull, list[str] | None]:
    """With the files that conflict, if git was asked.

    `mergeable` is false while Gitea checks, too. For an idle pull request, our own request has just started that.
    """
    pull = await settled_pull(repo, number)
    if _is_in_doubt(pull) and not await call.app.part(mirrors_of).has(repo):
        pull = await _after_the_check(repo, pull, PAUSES_BEFORE_FETCHING)
    if not _is_in_doubt(pull):
        return pull, None
    conflicts = None
    with suppress(NoMerge):
        if mirror := await mirror_if_possible(call, repo, pull.head.sha, pull.base.sha, seconds=10):
            conflicts = [conflict.path for conflict in (await merge(mirror, pull.head.sha, pull.base.sha)).conflicts]
    return pull if conflicts else await _after_the_check(repo, pull, PAUSES_FOR_GITEA), conflicts


@dataclass(frozen=True)
class ResolvedMerge:
    mirror: Mirror
    remote: Remote
    update: Update


async def prepare_merge(
    call: Call, repo: Repo, pull: Pull, base: str, resolutions: Sequence[Resolution]
) -> ResolvedMerge | None:
    """None where Gitea can make the merge itself. A conflict is raised here, before anything is written."""
    if not pull.has_branch or not pull.head.repository:
        raise Failure(Code.INVALID, f"#{pull.number} has no branch that you can update. Its author must push again.")
    if pull.mergeable and base == pull.base.ref and not resolutions:
        return None
    pending = PendingResolutions(resolutions)
    branch, me = await together(repo.branch(base), committer(call.gitea, repo) if resolutions else nothing())
    await call.guard.check_texts(pull.head.repository, pending.texts)
    commits = (pull.head.sha, branch.sha)
    mirror = await (open_mirror(call, repo, *commits) if resolutions else mirror_if_possible(call, repo, *commits))
    if not mirror:
        return None
    merged = await pending.applied_to(mirror, await merge(mirror, *commits))
    if merged.conflicts:
        raise unresolved(merged.conflicts, f"#{pull.number}", pull.head.label, base, call.settings.max_output_bytes)
    pending.require_all_used()
    if not me:
        return None
    is_fork = pull.head.repository != pull.base.repository
    remote = await Remote.of(Repo(call.gitea, pull.head.repository)) if is_fork else mirror.remote
    commit = await mirror.new_commit(merged.tree, commits, f"Merge branch '{base}' into {pull.head.label}", me, me)
    return ResolvedMerge(mirror, remote, Update(pull.head.label, pull.head.sha, commit))


async def merge_base_in(repo: Repo, pull: Pull, resolved: ResolvedMerge | None) -> tuple[bool, Stored[Pull]]:
    """Whether it is still behind its base afterwards."""
    if resolved:
        stored = await change(
            push_commit(resolved.mirror, resolved.remote, resolved.update), lambda: get_pull(repo, pull.number)
        )
        return stored.error is not None, stored
    base_tip = (await repo.branch(pull.base.ref)).sha
    if await has_nothing_beyond(repo, base_tip, pull.head.sha):
        return False, Stored(pull, None)
    route = repo.api / "pulls" / pull.number / "update"
    pull, error = await change(repo.gitea.write("POST", route), lambda: settled_pull(repo, pull.number))
    if isinstance(error, ApiError) and error.status == 409:
        error = Failure(
            Code.CONFLICT, f"It conflicts with {pull.base.ref}. get_pull_request_diff with conflicts shows where."
        )
    return not await has_nothing_beyond(repo, base_tip, pull.head.sha), Stored(pull, error)


def _is_in_doubt(pull: Pull) -> bool:
    return pull.state == "open" and not pull.mergeable and not is_draft(pull)


async def _after_the_check(repo: Repo, pull: Pull, pauses: Sequence[float]) -> Pull:
    for pause in pauses:
        await asyncio.sleep(pause)
        pull = await get_pull(repo, pull.number)
        if not _is_in_doubt(pull):
            break
    return pull
