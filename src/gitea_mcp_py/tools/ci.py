"""The checks of a commit, and why they failed."""

import asyncio
import time
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.actions import Checked, checks_of_run, checks_with_jobs
from gitea_mcp_py.gitea.checks import Check, summary
from gitea_mcp_py.gitea.messages import Refusal, Reply
from gitea_mcp_py.gitea.models import Work
from gitea_mcp_py.gitea.pulls import get_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.route import SITE
from gitea_mcp_py.gitea.together import each
from gitea_mcp_py.gitea.versions import server_of
from gitea_mcp_py.text.budget import Report, Row, lines, quote
from gitea_mcp_py.text.causes import MARGIN, CauseFinder
from gitea_mcp_py.text.logs import Stretcher
from gitea_mcp_py.text.words import joined, one_line, plural, short
from gitea_mcp_py.views.checks import check_line, worst_first
from gitea_mcp_py.views.logs import feed_log, log_route
from gitea_mcp_py.views.parameters import Ref, RepoName

POLL_SECONDS = 1.5
LOGS_READ = 8


async def get_ci_status(
    call: Call,
    repo: RepoName = "",
    pull_number: int = 0,
    ref: Ref = "",
    run_id: int = 0,
    wait_seconds: Annotated[int, Field(description="Wait up to 30 s for pending checks")] = 0,
) -> Report:
    """Why is CI red? Every check of a pull request, ref or run, and for each failed job the log lines that say why."""
    target = await call.repo(repo)
    if sum(map(bool, (pull_number, ref, run_id))) > 1:
        raise Failure(Code.INVALID, "Give one of pull_number, ref and run_id.")
    if pull_number:
        sha = (await get_pull(target, pull_number)).head.sha
        subject = f"{target}#{pull_number} at {short(sha)}"
    elif run_id:
        sha, subject = "", f"{target} run {run_id}"
    else:
        revision = await call.revision(target, ref)
        sha, subject = revision.sha, f"{target} at {revision}"

    async def look() -> Checked:
        if sha:
            return await checks_with_jobs(target, sha)
        return await checks_of_run(target, await call.gitea.get(Work, target.api / "actions" / "runs" / run_id))

    deadline = time.monotonic() + min(wait_seconds, call.patience * 0.75)
    checks, obstacle = await look()
    # A run appears about a second after its push, so no checks at all is also worth the wait.
    while (not checks or any(check.pending for check in checks)) and time.monotonic() < deadline:
        call.status = f"Checks: {summary(checks)}"
        await asyncio.sleep(min(POLL_SECONDS, deadline - time.monotonic()))
        checks, obstacle = await look()

    call.status = "Reading logs"
    runs_here = f"/{target}/actions/runs/".lower()  # an external CI keeps its logs to itself
    failed = [check for check in checks if check.failed and (check.run or runs_here in check.url.lower())]
    causes = await each(_cause(call, target, check) for check in failed[:LOGS_READ])
    rerun = next((check.run.id for check in failed if check.job and check.run), None)
    can_rerun = rerun and (await server_of(call.gitea)).is_gitea_since(1, 26)
    return Report(
        f"{subject}: {summary(checks)}",
        [
            *lines(*(check_line(target, check) for check in checks if check.failed)),
            *(cause for cause in causes if cause),
            *lines(*(check_line(target, check) for check in worst_first(checks) if not check.failed)),
            *lines(
                None in causes and f"A log is out of reach: {obstacle or 'its run was not found.'}",
                len(failed) > LOGS_READ and f"Only {LOGS_READ} logs were read. For the others, use get_job_log.",
                can_rerun and f"To rerun: api_write POST {target.api.path}/actions/runs/{rerun}/rerun-failed-jobs",
                not checks and "A push starts its runs within seconds. A workflow file with a mistake starts none.",
            ),
        ],
    )


async def _cause(call: Call, repo: Repo, check: Check) -> Row | None:
    """None if the log is out of reach."""
    if check.job:
        route = log_route(repo, check.job.id)
    elif (page := check.page(repo)) and not (await repo.info()).private:
        route = SITE / repo.owner / repo.name / "actions" / "runs" / page[0] / "jobs" / page[1] / "logs"
    else:
        return None

    async def consume(reply: Reply) -> CauseFinder:
        finder = CauseFinder()
        await feed_log(reply, Stretcher(MARGIN), finder.take)
        return finder

    name = f"Log of {one_line(check.name)}"
    try:
        async with asyncio.timeout(call.patience):
            finder = await call.gitea.download(route, consume)
    except TimeoutError:
        return Row(f"{name}: not read in time. Use get_job_log.")
    except Failure as failure:
        is_absent = isinstance(failure, Refusal) and failure.status in (404, 500)
        return Row(f"{name}: {'there is none' if is_absent else f'not read. {failure.message}'}")
    excerpt, is_recognised = finder.cause()
    remark = not is_recognised and "no error recognised, so its end"
    return quote(f"{name} ({joined(plural(finder.line_count, 'line'), remark)})", excerpt)
