"""Finds how the same check ended elsewhere: on the base, on an earlier commit, or in another run of this commit."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from gitea_mcp_py.concurrency import gather, gather_all, prefetch
from gitea_mcp_py.gitea.actions import CommitRuns, Job
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.pulls import base_branch
from gitea_mcp_py.gitea.repository import cached
from gitea_mcp_py.gitea.statuses import JobPage, Status
from gitea_mcp_py.gitea.woodpecker import get_pipeline
from gitea_mcp_py.toolkit import Failure, Repo
from gitea_mcp_py.tools.ci.checks import Check, checks_at
from gitea_mcp_py.tools.ci.pipelines import with_job, with_pipeline_jobs
from gitea_mcp_py.tools.ci.workflows import workflows_at

MATRIX_PLACE = re.compile(r"/\d+$")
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


async def result_at(repo: Repo, sha: str, like: Check) -> Check | None:
    """Return how a check ended at a commit: a failure if it had any, or else a pass. None if it had neither."""
    with suppress(Failure):
        results = [check for check in await _checks_at(repo, sha) if check.outcome in RESULTS]
        for check in sorted(await _same_checks(repo, sha, like, results), key=lambda check: not check.failed)[:1]:
            return (await with_pipeline_jobs(repo, sha, [check]))[0][0]
    return None


async def _same_checks(repo: Repo, sha: str, like: Check, checks: Sequence[Check]) -> list[Check]:
    """Return the checks of the same kind. Woodpecker names those of a matrix by their place, which may change."""
    stem = MATRIX_PLACE.sub("", like.kind)
    if not (like.pipeline and like.job) or stem == like.kind:
        return [check for check in checks if check.kind == like.kind]
    of_matrix = await gather_all(with_job(repo, sha, one) for one in checks if MATRIX_PLACE.sub("", one.kind) == stem)
    return [check for check in of_matrix if check.job and check.job.name == like.job.name]


async def results_on_base(repo: Repo, base: Base, like: Check) -> dict[str, Check]:
    """Return the check's result at each commit of the base that has one."""
    shas = await base.commits(repo)
    results, _ = await gather(
        gather_all(result_at(repo, sha, like) for sha in shas), prefetch(*(workflows_at(repo, sha) for sha in shas))
    )
    return {sha: check for sha, check in zip(shas, results, strict=True) if check}


@cached
async def _checks_at(repo: Repo, sha: str) -> list[Check]:
    return await checks_at(await CommitRuns.read(repo, sha), ())


async def has_passed_before(commit: CommitRuns, check: Check) -> bool:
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
    elif check.pipeline:
        namesakes = await _for_the_same_ref(commit.repo, check, [one for one in namesakes if one.status == "success"])
    return not is_shared and any(status.status == "success" for status in namesakes)


async def _for_the_same_ref(repo: Repo, check: Check, statuses: Sequence[Status]) -> list[Status]:
    """Return the statuses whose pipeline ran for the same ref as a check's. Only Woodpecker knows that."""
    same = []
    for status in statuses:
        with suppress(Failure):
            if check.job and status.pipeline:
                run = (await get_pipeline(repo, status.pipeline.number)).run
                same += [status] if (run.ref, run.event) == (check.job.run.ref, check.job.run.event) else []
    return same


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
