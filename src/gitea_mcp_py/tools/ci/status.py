"""The checks of a commit, and why they failed."""

import asyncio
import itertools
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, gather_all, poll, prefetch
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import FAILED, Job, find_run, get_run, list_artifacts, log_route, why_no_log
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.pulls import get_current_pull
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.report import Report, Row, as_rows, user_text
from gitea_mcp_py.output.words import (
    clip,
    compact_json,
    format_size,
    join_parts,
    one_line,
    plural,
    quote_name,
    short_sha,
)
from gitea_mcp_py.toolkit.authors import load_authors
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import NumberOrLink, Ref, RepoName
from gitea_mcp_py.toolkit.tool import Takes, tool
from gitea_mcp_py.tools.ci.causes import MARGIN, evidence_in
from gitea_mcp_py.tools.ci.checks import EXPECTED, REQUIRED, Check, check_line, job_link, run_line, sort_worst_first
from gitea_mcp_py.tools.ci.failed_step import (
    FailedStep,
    LogSplitter,
    PlannedStep,
    Section,
    failed_step_times,
    find_failed_steps,
    plans_for,
)
from gitea_mcp_py.tools.ci.job_logs import note_authors
from gitea_mcp_py.tools.ci.log_chunks import LogChunker, feed_log
from gitea_mcp_py.tools.ci.verdict import CheckVerdict, verdict_on_commit, verdict_on_pull, verdict_on_run
from gitea_mcp_py.tools.issues.discussion import read_timeline

LOGS_READ = 8
COMMAND_LINES = 6
ECHO = re.compile(r"""\b(echo|printf) +((?:"[^"]*"|'[^']*'|[^;|&"'])+)""")
# A shell reports a signal as 128 and its number, and the runner as -1.
EXIT_CODES = {"124": "timed out", "137": "killed, perhaps for lack of memory", "143": "killed", "-1": "killed"}


class Subject(NamedTuple):
    """What get_ci_status is asked about: its name, how to judge it, and the arguments that pin it."""

    words: str
    judge: Callable[[], Awaitable[CheckVerdict]]
    pin: Mapping[str, object]


@tool(
    title="Checks, and why they failed",
    toolset="actions",
    replaces=["GET R/commits/*/statuses", "GET R/statuses/*", "GET R/commits/*/status"],
    links=Takes(LinkKind.PULL, LinkKind.RUN, LinkKind.REF, LinkKind.COMMIT, LinkKind.RELEASE, number="pull_number"),
)
async def get_ci_status(
    call: Call,
    repo: RepoName = "",
    pull_number: NumberOrLink = 0,
    ref: Ref = "",
    run_id: NumberOrLink = 0,
    wait_seconds: Annotated[int, Field(description="Wait up to 30 s for pending checks")] = 0,
) -> Report:
    """Find why CI is red: every check of a pull request, ref or run, and the log lines that explain each failure."""
    target = await call.repo(repo)
    if sum(map(bool, (pull_number, ref, run_id))) > 1:
        raise Failure(Code.INVALID, "Give one of pull_number, ref and run_id.")
    subject, judge, pin = await _find_subject(call, target, pull_number, ref, run_id)

    verdict = await _wait_for_verdict(call, judge, wait_seconds)

    call.reads.note_obstacles(target, verdict.failures)
    call.progress.status = "Reading logs"
    checks = [check for check in sort_worst_first(verdict.checks) if check.outcome not in (REQUIRED, EXPECTED)]
    failed = [check for check in checks if check.failed]
    failed_jobs = [check.job for check in failed if check.job]
    (causes, log_notes), artifacts, rerun_hint, _ = await gather(
        _explain_failures(call, target, failed),
        _artifact_lines(target, checks),
        _rerun_hint(target, failed_jobs),
        note_authors(call, target, [] if pull_number else [job.run for job in failed_jobs]),
    )
    rows = [*as_rows(*(check_line(target, check) for check in failed)), *causes]
    rows += as_rows(*(check_line(target, check) for check in checks if not check.failed))
    rows += as_rows(*verdict.notes, *artifacts, *log_notes, rerun_hint)
    return Report(f"{subject}: {verdict}", rows).with_source(target, **pin)


async def _wait_for_verdict(call: Call, judge: Callable[[], Awaitable[CheckVerdict]], seconds: float) -> CheckVerdict:
    async for _ in poll(min(seconds, call.step_seconds)):
        verdict = await judge()
        # Without any checks, another CI system may yet send its first. A note says why none will come.
        if not verdict.is_pending and (verdict.checks or verdict.notes):
            break
        call.progress.status = f"Checks: {verdict}"
    return verdict


async def _explain_failures(call: Call, repo: Repo, failed: Sequence[Check]) -> tuple[list[Row], list[str]]:
    """Return the cause of each failed job, and notes about the logs that were not read."""
    jobs = [(check.name, check.job) for check in failed if check.job]
    causes = await gather_all(_explain_failure(call, repo, name, job) for name, job in jobs[:LOGS_READ])
    notes = []
    if None in causes:
        _, unread_job = jobs[causes.index(None)]
        notes.append(f"A log cannot be read: {await why_no_log(repo, job_link(repo, unread_job))}")
    if len(jobs) > LOGS_READ:
        notes.append(f"Only {LOGS_READ} logs were read. For the others, use get_job_log.")
    return list(itertools.chain(*filter(None, causes))), notes


async def _find_subject(call: Call, repo: Repo, pull_number: int, ref: str, run_id: int) -> Subject:
    """Work out from the arguments whether the checks of a run, a pull request or a ref are wanted."""
    link = call.link
    if link and link.run:
        run = await find_run(repo, link.run, attempt=link.attempt, job=link.job)
        if pull_number or ref or run_id not in (0, run.id):
            raise Failure(Code.INVALID, "The link names a run, and another argument names something else. Give one.")
    elif run_id:
        run = await get_run(repo, run_id)
    elif pull_number:
        pull, authors, _ = await gather(
            get_current_pull(repo, pull_number), load_authors(repo), prefetch(read_timeline(repo, pull_number))
        )
        await authors.mark(call, [pull])  # its author decides what its logs say
        return Subject(f"{repo}#{pull_number} at {short_sha(pull.head.sha)}", partial(verdict_on_pull, repo, pull), {})
    else:
        revision = await repo.resolve(ref)
        return Subject(f"{repo} at {revision}", partial(verdict_on_commit, repo, revision), {"ref": revision.sha})
    return Subject(f"{repo} {run_line(run)}", partial(verdict_on_run, repo, run), {})


async def _artifact_lines(repo: Repo, checks: Sequence[Check]) -> list[str]:
    runs = list(dict.fromkeys(check.job.run for check in checks if check.job and check.job.run.id))
    found = itertools.chain(*await gather_all(list_artifacts(repo, run) for run in runs[:LOGS_READ]))
    return [
        f"Artifact /{repo}/actions/artifacts/{artifact.id} ({format_size(artifact.size_in_bytes)}): "
        f"{one_line(artifact.name)}"
        for artifact in found
    ]


async def _rerun_hint(repo: Repo, failed_jobs: Sequence[Job]) -> str:
    run_ids = [job.run.id for job in failed_jobs if job.id and not job.run.attempt]
    if run_ids and await can(repo.gitea, Ability.RERUN):
        return f"To rerun the failed jobs: run_workflow {compact_json({'rerun': run_ids[0]})}"
    return ""


async def _explain_failure(call: Call, repo: Repo, check_name: str, job: Job) -> list[Row] | None:
    """Return the lines of a job's log that say why it failed. None if the log is out of reach."""
    route, plans = await gather(log_route(repo, job), plans_for(repo, job))
    if not route:
        return None
    action_titles = [step.name for plan in plans for step in plan if step.uses]
    times = failed_step_times(job.steps, plans[0] if plans else [])

    async def split(reply: Reply) -> LogSplitter:
        splitter = LogSplitter(action_titles, times)
        await feed_log(reply, LogChunker(MARGIN), splitter.take)
        return splitter

    heading = f"Log of {one_line(check_name)}"
    try:
        async with asyncio.timeout(call.seconds_left):
            splitter = await call.gitea.download(route, split)
    except TimeoutError:
        return [Row(f"{heading}: not read in time. Use get_job_log.")]
    except Failure as failure:
        is_absent = isinstance(failure, ApiError) and failure.status in (404, 500) and job.id
        return [Row(f"{heading}: there is none" if is_absent else f"{heading}: not read. {failure.message}")]
    return await asyncio.to_thread(_cause_rows, heading, splitter, plans, job)


def _cause_rows(heading: str, splitter: LogSplitter, plans: Sequence[Sequence[PlannedStep]], job: Job) -> list[Row]:
    """Return a row with the likely cause for each step that failed the job."""
    ending = splitter.finish()
    failed_steps = find_failed_steps(splitter.sections, plans, job.steps)
    if not failed_steps:
        names = [step.name for step in job.steps if step.conclusion in FAILED]
        failed_steps = [FailedStep(Section(), ending, names[0] if len(names) == 1 else "")]
    facts = plural(splitter.line_count, "line")
    if len(failed_steps) > 1:
        facts += ", one of two steps that failed"
    return [_step_row(heading, facts, step, job) for step in failed_steps]


def _step_row(heading: str, log_facts: str, step: FailedStep, job: Job) -> Row:
    """Format a failed step: its name, how it ended, the start of its script, and the lines that explain it."""
    facts = [log_facts]
    if step.name:
        facts.append(f"step {quote_name(step.name)}")
    if ending := _describe_ending(step.cause.text.rpartition("\n")[2], job):
        facts.append(ending)
    elif not step.cause.is_sure:
        facts.append("no clear error, so this is a guess")
    return user_text(
        f"{heading} ({', '.join(facts)})", join_parts(*_script_lines(step.section), step.cause.text, by="\n")
    )


def _describe_ending(last_line: str, job: Job) -> str:
    """Say how a step ended, if it did not end by itself. The runner prints the same for a timeout as for a cancel."""
    if "this step has been cancelled" in last_line or "context deadline exceeded" in last_line:
        return "cancelled" if job.outcome == "cancelled" else "timed out"
    exit_code = re.search(r"(?:exit code |exitcode ')(-?\d+)", last_line)
    return EXIT_CODES.get(exit_code[1], "") if exit_code else ""


def _script_lines(section: Section) -> list[str]:
    """Return the start of a step's script. An error message that it would echo is left out, as it may not have."""

    def without_error(echo: re.Match[str]) -> str:
        return f"{echo[1]} …" if evidence_in(echo[2]) else echo[0]

    numbered = [(number, line) for number, line in enumerate(section.script, section.first_line + 1) if line.strip()]
    shown = [f"{number}\t$ {clip(ECHO.sub(without_error, line), 200)}" for number, line in numbered[:COMMAND_LINES]]
    if len(numbered) > COMMAND_LINES:
        shown[-1] = f"{numbered[COMMAND_LINES - 1][0]}\t$ …"
    return shown
