"""Finds how the same check ended elsewhere: on the base, on an earlier commit, or in another run of this commit."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from gitea_mcp_py.concurrency import gather, gather_all, prefetch
from gitea_mcp_py.gitea.actions import CommitRuns, Job
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import base_branch
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.statuses import JobPage
from gitea_mcp_py.toolkit import Failure, Repo
from gitea_mcp_py.tools.ci.checks import Check, checks_at
from gitea_mcp_py.tools.ci.pipelines import with_job, with_pipeline_jobs
from gitea_mcp_py.tools.ci.workflows import workflows_at

RESULTS = ("success", "failure", "error")


class Base(NamedTuple):
    """The branch that a commit would be merged into."""

    name: str
    merge_base: str = ""

    @classmethod
    def of_pull(cls, pull: Pull) -> Self | None:
        return cls(pull.base.ref, pull.merge_base) if pull.state == "open" else None

    async def commits(self, repo: Repo) -> list[str]:
        """Return its head and then, if that is another commit, the one from which the change started."""
        branch = await base_branch(repo, self.name)
        return list(dict.fromkeys(filter(None, [branch.sha if branch else "", self.merge_base])))


async def result_at(repo: Repo, sha: str, kind: str) -> Check | None:
    """Return how a check ended at a commit: a failure if it had any, or else a pass. None if it had neither."""
    with suppress(Failure):
        results = [check for check in await _checks_at(repo, sha) if check.kind == kind and check.outcome in RESULTS]
        for check in sorted(results, key=lambda check: not check.failed)[:1]:
            return (await with_pipeline_jobs(repo, sha, [check]))[0][0]
    return None


async def results_on_base(repo: Repo, base: Base, kind: str) -> dict[str, Check]:
    """Return the check's result at each commit of the base that has one."""
    shas = await base.commits(repo)
    results, _ = await gather(
        gather_all(result_at(repo, sha, kind) for sha in shas), prefetch(*(workflows_at(repo, sha) for sha in shas))
    )
    return {sha: check for sha, check in zip(shas, results, strict=True) if check}


@cached
async def _checks_at(repo: Repo, sha: str) -> list[Check]:
    return await checks_at(await CommitRuns.read(repo, sha), ())


def has_passed_before(commit: CommitRuns, check: Check) -> bool:
    """Return whether the very same check has passed on this commit, in an earlier attempt or run."""
    namesakes = [status for status in commit.statuses.history if status.context == check.name]
    # Two jobs may have one name. They are current together, or in one run with different pages.
    is_shared = sum(status in commit.statuses.current for status in namesakes) > 1
    if check.job and not check.job.run.pipeline_url:
        runs = [run for run in commit.runs if run.outcome == "success"]
        own = check.job.run
        twins = {run.page for run in runs if (run.workflow, run.event, run.ref) == (own.workflow, own.event, own.ref)}
        namesakes = [
            one for one in namesakes if one.page and (one.page.run in twins or _is_attempt_at(one.page, check.job))
        ]
    return not is_shared and any(status.status == "success" for status in namesakes)


def _is_attempt_at(page: JobPage, job: Job) -> bool:
    """Return whether a page is of an attempt at a job. From Gitea 1.27, each attempt has pages of its own."""
    return page == job.page or (page.run == job.run.page and job.attempt > 1)


async def passing_twin(commit: CommitRuns, checks: Sequence[Check], check: Check) -> Job | None:
    """Return the job of the same check if it has passed on this commit for another event, such as the push."""
    for twin in checks:
        if twin.outcome == "success" and twin.kind == check.kind and twin.name != check.name and not twin.earlier_head:
            with suppress(Failure):
                return twin.job or (await with_job(commit.repo, commit.sha, twin)).job
    return None
