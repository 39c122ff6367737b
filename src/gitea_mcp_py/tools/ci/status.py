"""The checks of a commit, and why they failed."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.together import ahead, each, together
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Run, Task
from gitea_mcp_py.gitea.pulls import settled_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.report import Report, Row, lines, user_text
from gitea_mcp_py.output.words import joined, one_line, plural, quoted, short, size
from gitea_mcp_py.toolkit.authors import attribute, load_authors
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import Ref, RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.causes import find_cause
from gitea_mcp_py.tools.ci.checks import FAILED, Check
from gitea_mcp_py.tools.ci.failed_step import MARGIN, FailedStep
from gitea_mcp_py.tools.ci.log_chunks import LogChunker
from gitea_mcp_py.tools.ci.log_sources import feed_log, log_route
from gitea_mcp_py.tools.ci.rendering import check_line, run_line, worst_first
from gitea_mcp_py.tools.ci.runs import artifacts_of, note_authors, run_at_page
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, verdict_on_commit, verdict_on_pull, verdict_on_run
from gitea_mcp_py.tools.issues.discussion import timeline

POLL_SECONDS = 1.5
LOGS_READ = 8


class Subject(NamedTuple):
    words: str
    judge: Callable[[], Awaitable[CheckVerdict]]
    pin: Mapping[str, object]


@tool(
    title="Checks, and why they failed",
    scope="actions",
    replaces=["GET R/commits/*/statuses", "GET R/statuses/*", "GET R/commits/*/status"],
    links=Takes(LinkKind.PULL, LinkKind.RUN, LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, number="pull_number"),
)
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
    subject, judge, pin = await _subject(call, target, pull_number, ref, run_id)

    deadline = time.monotonic() + min(wait_seconds, call.seconds_left * 0.75)
    verdict = await judge()
    # A run appears about a second after its push, so no checks at all is also worth the wait.
    while (verdict.may_change or not verdict.checks) and time.monotonic() < deadline:
        call.progress.status = f"Checks: {verdict}"
        await asyncio.sleep(min(POLL_SECONDS, deadline - time.monotonic()))
        verdict = await judge()

    call.progress.status = "Reading logs"
    checks = verdict.checks
    runs_here = f"/{target}/actions/runs/".lower()  # an external CI keeps its logs to itself
    failed = [check for check in checks if check.failed and (check.run or check.page or runs_here in check.url.lower())]
    causes, artifacts, _ = await together(
        each(_cause(call, target, check) for check in failed[:LOGS_READ]),
        _artifact_lines(target, checks),
        note_authors(call, target, [check.run for check in failed if check.run and not pull_number]),
    )
    rerun = next((check.run.id for check in failed if check.job and check.run), None)
    can_rerun = rerun is not None and await can(call.gitea, Ability.RERUN)
    return Report(
        f"{subject}: {verdict}",
        [
            *lines(*(check_line(target, check) for check in checks if check.failed)),
            *(cause for cause in causes if cause),
            *lines(*(check_line(target, check) for check in worst_first(checks) if not check.failed)),
            *lines(
                *artifacts,
                None in causes and f"A log is out of reach: {verdict.log_obstacle or 'its run was not found.'}",
                len(failed) > LOGS_READ and f"Only {LOGS_READ} logs were read. For the others, use get_job_log.",
                can_rerun and f"To rerun the failed jobs: run_workflow with rerun {rerun}",
                not checks and "A push starts its runs within seconds. A workflow file with a mistake starts none.",
            ),
        ],
    ).about(target, **pin)


async def _subject(call: Call, repo: Repo, pull_number: int, ref: str, run_id: int) -> Subject:
    if pull_number and not (call.link and call.link.run):
        pull, _, _ = await together(
            settled_pull(repo, pull_number), load_authors(repo), ahead(timeline(repo, pull_number))
        )
        await attribute(call, repo, [pull])  # its author decides what its logs say
        return Subject(f"{repo}#{pull_number} at {short(pull.head.sha)}", partial(verdict_on_pull, repo, pull), {})
    if call.link and call.link.run:
        run = await run_at_page(repo, call.link.run)
        if pull_number or ref or run_id not in (0, run.id):
            raise Failure(Code.INVALID, "The link names a run, and another argument names something else. Give one.")
    elif run_id:
        run = await call.gitea.get(Run, repo.api / "actions" / "runs" / run_id)
    else:
        revision = await repo.resolve(ref)
        return Subject(f"{repo} at {revision}", partial(verdict_on_commit, repo, revision), {"ref": revision.sha})
    return Subject(f"{repo} {run_line(run)}", partial(verdict_on_run, repo, run), {})


async def _artifact_lines(repo: Repo, checks: Sequence[Check]) -> list[str]:
    runs = {check.run.id: check.run for check in worst_first(checks) if check.run and not isinstance(check.run, Task)}
    found = itertools.chain(*await each(artifacts_of(repo, run) for run in list(runs.values())[:LOGS_READ]))
    return [
        f"Artifact /{repo}/actions/artifacts/{artifact.id} ({size(artifact.size_in_bytes)}): {one_line(artifact.name)}"
        for artifact in found
    ]


async def _cause(call: Call, repo: Repo, check: Check) -> Row | None:
    """None if the log is out of reach."""
    route = await log_route(repo, check.job.id if check.job else 0, check.page)
    if not route:
        return None

    steps = [step for step in check.job.steps if step.conclusion in FAILED] if check.job else []
    started, ended = (steps[0].started_at, steps[-1].completed_at) if steps else (None, None)

    async def consume(reply: Reply) -> FailedStep:
        step = FailedStep((started, ended) if started and ended and started <= ended else None)
        await feed_log(reply, LogChunker(MARGIN), step.take)
        return step

    name = f"Log of {one_line(check.name)}"
    try:
        async with asyncio.timeout(call.seconds_left):
            step = await call.gitea.download(route, consume)
    except TimeoutError:
        return Row(f"{name}: not read in time. Use get_job_log.")
    except Failure as failure:
        is_absent = isinstance(failure, ApiError) and failure.status in (404, 500) and check.job is not None
        return Row(f"{name}: {'there is none' if is_absent else f'not read. {failure.message}'}")
    cause = await asyncio.to_thread(find_cause, step.lines())
    facts = joined(
        plural(step.line_count, "line"),
        len(steps) == 1 and f"step {quoted(steps[0].name)}",
        not cause.is_sure and "no clear error, so this is a guess",
    )
    return user_text(f"{name} ({facts})", cause.text)
