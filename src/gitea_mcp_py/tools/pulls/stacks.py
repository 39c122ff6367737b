"""Pull requests that are based on the branch of another. Gitea merges one into that branch even after it is dead."""

from gitea_mcp_py.concurrency import gather
from gitea_mcp_py.gitea.ancestry import commits_beyond, own_commits
from gitea_mcp_py.gitea.lasting import has_known_role, has_unseen_rule, stated_role
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import base_branch, pulls_with_heads
from gitea_mcp_py.output.words import compact_json, plural, quote_name, short_sha
from gitea_mcp_py.toolkit import Call, Failure, Repo
from gitea_mcp_py.toolkit.writes import Writer
from gitea_mcp_py.tools.issues.fields import Expected
from gitea_mcp_py.tools.pulls.edits import plan_pull_edit
from gitea_mcp_py.tools.pulls.merge_request import merge_refusal


async def require_live_base(repo: Repo, pull: Pull) -> None:
    """Refuse to merge into a branch that has itself been merged, and has had no push since."""
    info = await repo.info()
    if pull.base.ref in (info.default_branch, info.default_base):
        return
    base, at_its_head = await gather(base_branch(repo, pull.base.ref), pulls_with_heads(repo, [pull.base.sha]))
    below = [one for one in at_its_head if one.merged and not one.is_from_fork and one.head.label == pull.base.ref]
    if not base or not below or stated_role(base, info):
        return
    if has_unseen_rule(base) and await has_known_role(repo, base.name):
        return
    onward = below[0].base.ref
    raise merge_refusal(
        f"its base {base.name} was itself merged with #{below[0].number}, so the change might never reach {onward}. "
        f"Say where it should go: base {quote_name(onward)}, or {quote_name(base.name)} if work goes on there."
    )


async def require_shown_commits(call: Call, repo: Repo, pull: Pull) -> None:
    """Refuse if the head that was shown would now bring more commits, as it does when its base is rewritten."""
    shown = await call.heads.known_pull(repo.full_name, pull.number)
    if not shown or shown.merge_base in ("", pull.base.sha):
        return
    commits, were_shown = await gather(
        commits_beyond(repo, shown.head, pull.base.sha), commits_beyond(repo, shown.head, shown.merge_base)
    )
    shas = {commit.sha for commit in were_shown}
    if {commit.sha for commit in commits} <= shas or await own_commits(repo, shown.head, pull.base.sha) <= shas:
        return
    arguments = compact_json({"repo": repo.full_name, "number": pull.number})
    raise merge_refusal(
        f"what #{pull.number} is based on has changed, so its diff is no longer the one that was shown. "
        f"To keep that diff, rebase the commits after {short_sha(shown.merge_base)} with git rebase --onto. "
        f"To merge the new one, read it first: get_pull_request_diff {arguments}"
    )


async def require_same_diff(repo: Repo, pull: Pull, name: str) -> None:
    """Refuse a new base for which a pull request has other commits than the ones that were shown."""
    base = await repo.get_branch(name)
    shown, own = await gather(
        commits_beyond(repo, pull.head.sha, pull.base.sha), own_commits(repo, pull.head.sha, base.sha)
    )
    shas = {commit.sha for commit in shown}
    if shas == own or own == await own_commits(repo, pull.head.sha, pull.base.sha):
        return
    difference = f"bring {plural(len(own - shas), 'more commit')}" if own - shas else "leave out some of its commits"
    arguments = compact_json({"repo": repo.full_name, "number": pull.number, "base": name})
    raise merge_refusal(
        f"into {name}, #{pull.number} would {difference}, so that is not the diff that was shown. "
        f"Merge what it is stacked on first, or call update_pull_request {arguments} and read it again."
    )


async def move_to_base(writer: Writer, repo: Repo, pull: Pull, base: str) -> Failure | None:
    """Give a pull request a new base, and return the error if that fails."""
    error = await writer.attempt(plan_pull_edit(repo, pull, Expected(), base))
    if not error:
        writer.call.heads.note_new_base(repo, pull.number, base)
    return error
