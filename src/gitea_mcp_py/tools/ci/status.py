"""The checks of a commit, and why they failed."""

import asyncio
import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all, prefetch, skip
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import FAILED, Job, find_run, get_run, list_artifacts, log_route, why_no_log
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.pulls import as_shown, base_branch, get_current_pull
from gitea_mcp_py.gitea.repository import PULL_REF
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.statuses import EVENT_SUFFIX, CombinedStatus, read_statuses
from gitea_mcp_py.output.report import Row, Shown, ShownPull, View, as_rows, user_text
from gitea_mcp_py.output.words import (
    clip,
    compact_json,
    format_size,
    join_parts,
    list_some,
    one_line,
    plural,
    quote_name,
    short_sha,
)
from gitea_mcp_py.session.reads import obstacle_facts
from gitea_mcp_py.toolkit import Call, Code, Failure, NumberOrLink, Ref, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.authors import mark_authors
from gitea_mcp_py.toolkit.checkout import current_branch
from gitea_mcp_py.toolkit.waiting import Sign, WaitSeconds, wait_until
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
from gitea_mcp_py.tools.ci.verdict import (
    CheckVerdict,
    verdict_on_branch,
    verdict_on_commit,
    verdict_on_pull,
    verdict_on_run,
)

LOGS_READ = 8
EVENTS_WITH_STATUSES = ("push", "pull_request", "pull_request_target")
COMMAND_LINES = 6
ECHO = re.compile(r"""\b(echo|printf) +((?:"[^"]*"|'[^']*'|[^;|&"'])+)""")
# A shell reports a signal as 128 and its number, and the runner as -1.
EXIT_CODES = {"124": "timed out", "137": "killed, perhaps for lack of memory", "143": "killed", "-1": "killed"}


class Subject(NamedTuple):
    """What get_ci_status is asked about: its name, its verdict, and the arguments that pin it."""

    words: str
    verdict: CheckVerdict
    pin: Mapping[str, object]
    base: str = ""
    """The branch that it would be merged into."""
    pull: ShownPull | None = None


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
    wait_seconds: WaitSeconds = 0,
) -> Report:
    """Find whether CI is green, or why it is red: every check of a pull request, ref or run (default: your checkout's
    branch), and the log lines that explain each failure. A wait ends when one fails or all have passed."""
    target = await call.repo(repo)
    if sum(map(bool, (pull_number, ref, run_id))) > 1:
        raise Failure(Code.INVALID, "Give one of pull_number, ref and run_id.")
    if PULL_REF.fullmatch(ref.strip()):
        pull_number, ref = int(ref.strip()[1:]), ""
    is_run = bool(run_id or (call.link and call.link.run))
    if not (pull_number or ref or is_run):
        target, pull_number, ref = await _own_work(call, target)

    call.progress.status = "Waiting for the checks"
    pins = {"repo": repo if call.link else target.full_name, "pull_number": pull_number or None, "ref": ref or None}
    subject = await wait_until(
        call,
        wait_seconds,
        partial(_judge_subject, call, target, pull_number, ref, run_id),
        is_done=lambda subject: subject.verdict.is_decided,
        signs=lambda subject: [] if is_run else check_signs(target, subject.verdict),
        pins=lambda _: pins,
    )
    report = await _report_checks(call, target, subject, is_pull=bool(pull_number))
    return report.with_source(target.place("actions"), pull_number=pins["pull_number"], **subject.pin)


async def _report_checks(call: Call, repo: Repo, subject: Subject, *, is_pull: bool) -> Report:
    verdict = subject.verdict
    checks = [check for check in sort_worst_first(verdict.checks) if check.outcome not in (REQUIRED, EXPECTED)]
    failed_jobs = [check.job for check in checks if check.failed and check.job]
    failures, artifacts, rerun_hint, _ = await gather(
        failure_rows(call, repo, verdict, subject.base),
        _artifact_lines(repo, checks),
        _rerun_hint(repo, failed_jobs),
        note_authors(call, repo, [] if is_pull else [job.run for job in failed_jobs]),
    )
    others = [check_line(repo, check) for check in checks if not check.failed]
    rows = failures + as_rows(*others, *verdict.notes, *artifacts, rerun_hint)
    return Report(
        f"{subject.words}: {verdict}",
        rows,
        shows=Shown(pull=subject.pull, facts=obstacle_facts(repo, verdict.failures)),
    )


def check_signs(repo: Repo, verdict: CheckVerdict) -> list[Sign]:
    """Return the sign that a commit's checks have a new verdict. A run that reports no statuses gives none."""

    async def state_and_count() -> object:
        route = (repo.api / "commits" / verdict.sha / "status").where(limit=PAGE_SIZE)
        combined = await repo.gitea.get(CombinedStatus, route)
        return combined.state, len(combined.statuses)

    runs = [check.job.run for check in verdict.checks if check.pending and check.job]
    is_reported_here = all(run.event in EVENTS_WITH_STATUSES and run.head_sha == verdict.sha for run in runs)
    return [state_and_count] if is_reported_here else []


async def failure_rows(call: Call, repo: Repo, verdict: CheckVerdict, base: str) -> list[Row]:
    """Return a line for each failed check, the causes from their logs, and which of them fail on the base too."""
    failed = [check for check in verdict.checks if check.failed]
    call.progress.status = "Reading logs"
    (causes, notes), on_base = await gather(_explain_failures(call, repo, failed), _also_failing(repo, failed, base))
    return [*as_rows(*(check_line(repo, check) for check in failed)), *causes, *as_rows(*notes, on_base)]


async def _also_failing(repo: Repo, failed: Sequence[Check], base: str) -> str:
    """Name the checks that fail at the head of the base branch too, whatever event started them there."""
    branch = await base_branch(repo, base) if failed and base else None
    if not branch:
        return ""
    current = (await read_statuses(repo, branch.sha)).current
    red = {EVENT_SUFFIX.sub("", status.context) for status in current if status.status in FAILED}
    names = [check.name for check in failed if EVENT_SUFFIX.sub("", check.name) in red]
    return f"Also failing on {base}: {list_some(names, 5)}" if names else ""


async def _own_work(call: Call, repo: Repo) -> tuple[Repo, int, str]:
    """Return the repository and the pull request or ref that the user has checked out. All empty without a checkout."""
    branch = await current_branch(call, repo)
    if not branch:
        return repo, 0, ""
    ref, pull = await gather(branch.require_pushed(), branch.find_pull())
    if not pull:
        return branch.repo, 0, ref
    call.journal.remark(f"That is the pull request of your {branch}.")
    return Repo(call.gitea, pull.base.repository), pull.number, ""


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


async def _judge_subject(call: Call, repo: Repo, pull_number: int, ref: str, run_id: int) -> Subject:
    """Judge the run, the pull request or the ref that the arguments name.

    The server's version is read on the way, since the places of workflows and logs depend on it.
    """
    link = call.link
    if link and link.run:
        run = await find_run(repo, link.run, attempt=link.attempt, job=link.job)
        if pull_number or ref or run_id not in (0, run.id):
            raise Failure(Code.INVALID, "The link names a run, and another argument names something else. Give one.")
    elif run_id:
        run = await get_run(repo, run_id)
        if run.page not in ("", str(run_id)):
            call.journal.remark(f"In links, this is run {run.page}. If {run_id} came from a link, pass that as repo.")
    elif pull_number:
        pull, _ = await gather(get_current_pull(repo, pull_number), prefetch(server_of(call.gitea)))
        # Its author decides what its logs say.
        verdict, _ = await gather(verdict_on_pull(repo, pull), mark_authors(call, repo, [pull]))
        words = f"{repo}#{pull_number} at {short_sha(pull.head.sha)}"
        return Subject(
            words, verdict, {}, pull.base.ref if pull.state == "open" else "", as_shown(repo, pull, View.CHECKS)
        )
    else:
        revision, info, _ = await gather(repo.resolve(ref), repo.info(), prefetch(server_of(call.gitea)))
        is_a_base = revision.name in (info.default_branch, info.default_base)
        base = info.default_base if revision.is_branch and not is_a_base else ""
        verdict, _ = await gather(
            (verdict_on_branch if base else verdict_on_commit)(repo, revision),
            prefetch(base_branch(repo, base)) if base else skip(),
        )
        return Subject(f"{repo} at {revision}", verdict, {"ref": revision.sha}, base)
    verdict, _ = await gather(verdict_on_run(repo, run), prefetch(server_of(call.gitea)))
    return Subject(f"{repo} {run_line(run)}", verdict, {})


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
