"""What a repository needs from those who may merge there."""

from collections.abc import Collection, Sequence

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.drafts import is_draft
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Pull, Repository, Review, User
from gitea_mcp_py.gitea.names import my_login
from gitea_mcp_py.gitea.pulls import base_branch, reviews_of
from gitea_mcp_py.gitea.statuses import CombinedStatus
from gitea_mcp_py.output.report import Row, Shown
from gitea_mcp_py.output.words import format_age, join_parts, list_some, one_line
from gitea_mcp_py.toolkit import Call, Repo
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard
from gitea_mcp_py.tools.ci.verdict import verdict_on_commit, verdict_on_pull
from gitea_mcp_py.tools.issues.rendering import issue_row

PULLS_LOOKED_AT = 50
VERDICTS = ("APPROVED", "REQUEST_CHANGES")


async def maintained_repositories(call: Call, where: Repo | RepoWildcard | None) -> list[Repository]:
    """Return the repositories that the user works in and may push to. That leaves out a site admin's other ones."""
    if isinstance(where, Repo):
        found = [await where.info()]
    else:
        me = await call.gitea.get(User, API / "user")
        mine = await call.gitea.get_all(Repository, (API / "repos" / "search").where(uid=me.id, sort="id", order="asc"))
        found = [info for info in mine if not where or where.matches(info.full_name)]
    return [info for info in found if info.can_push and not (info.archived or info.mirror or info.empty)]


async def maintainer_rows(repo: Repo, listed: Collection[tuple[str, int]]) -> list[Row]:
    """Return the rows for one repository. `listed` has the pull requests that the inbox shows for another reason."""
    info = await repo.info()
    red, of_pulls = await gather(_red_branch_rows(repo, info), _pull_rows(repo, info, listed))
    return [*red, *of_pulls]


async def _red_branch_rows(repo: Repo, info: Repository) -> list[Row]:
    if not info.has_code:
        return []
    # Gitea's own summary takes one request, so only a branch that it does not call green or running is judged.
    route = (repo.api / "commits" / info.default_branch / "status").where(limit=PAGE_SIZE)
    summary = await repo.gitea.get(CombinedStatus, route)
    if not any(status.status in ("failure", "error", "warning") for status in summary.statuses):
        return []
    revision, may_merge = await gather(
        repo.resolve(f"refs/heads/{info.default_branch}"), _may_merge(repo, info.default_branch)
    )
    failed = [check.name for check in (await verdict_on_commit(repo, revision)).checks if check.failed]
    text = f"{repo} {one_line(info.default_branch)} is red: {list_some(failed, 3)}"
    return [Row(text, shows=Shown(repo.place()))] if failed and may_merge else []


async def _pull_rows(repo: Repo, info: Repository, listed: Collection[tuple[str, int]]) -> list[Row]:
    if not (info.open_pr_counter and info.has_pull_requests):
        return []
    route = (repo.api / "pulls").where(state="open")
    batch, me = await gather(repo.gitea.get_pages(Pull, route, count=PULLS_LOOKED_AT), my_login(repo.gitea))
    if batch.next_page:
        repo.gitea.journal.remark(f"Of the open pull requests of {repo}, the newest {batch.seen} were looked at.")

    async def row_of(pull: Pull) -> Row | None:
        pull.repository = info.full_name
        may_wait_for_me = (pull.repository, pull.number) not in listed and not is_draft(pull)
        age = format_age(repo.gitea.transport.now - pull.created_at)
        reasons = join_parts(
            "a run awaits approval"
            if pull.is_from_fork and (await verdict_on_pull(repo, pull)).may_need_approval
            else "",
            _describe_wait(pull, await reviews_of(repo, pull.number), me, age) if may_wait_for_me else "",
        )
        is_mine_to_do = reasons and await _may_merge(repo, pull.base.ref)
        return issue_row(pull, None, f"pull request by {pull.author_label}", reasons) if is_mine_to_do else None

    return list(filter(None, await gather_all(row_of(pull) for pull in batch.items if pull.author != me)))


def _describe_wait(pull: Pull, reviews: Sequence[Review], me: str, age: str) -> str:
    """Say why a pull request waits for the user, although nobody has asked them, or return ""."""
    verdicts = [review for review in reviews if review.author == me and review.state in VERDICTS]
    if verdicts and (verdicts[-1].stale or (verdicts[-1].dismissed and verdicts[-1].commit_id != pull.head.sha)):
        return "pushed to since your review"
    is_asked_for = pull.requested_reviewers or pull.requested_reviewers_teams
    is_reviewed = any(review.author != pull.author and review.state != "PENDING" for review in reviews)
    return "" if is_asked_for or is_reviewed else f"no reviewer after {age}"


async def _may_merge(repo: Repo, branch_name: str) -> bool:
    branch = await base_branch(repo, branch_name)
    return bool(branch and branch.user_can_merge)
