"""Reads the log of a failed job, and finds the steps that failed it and the lines that say why."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.actions import FAILED, Job, PipelineStep, log_route, why_no_log
from gitea_mcp_py.gitea.http.messages import ApiError, Reply
from gitea_mcp_py.gitea.woodpecker import download_log, place_of_logs
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Row, user_text
from gitea_mcp_py.output.words import clip, join_parts, one_line, plural, quote_name
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo
from gitea_mcp_py.toolkit.batches import in_place
from gitea_mcp_py.tools.ci.causes import MARGIN, evidence_in
from gitea_mcp_py.tools.ci.checks import job_link
from gitea_mcp_py.tools.ci.failed_step import (
    FailedStep,
    LogSplitter,
    Section,
    failed_step_times,
    find_failed_steps,
    plans_for,
)
from gitea_mcp_py.tools.ci.log_chunks import LogChunker, feed_log
from gitea_mcp_py.tools.ci.pipeline_files import pipeline_files
from gitea_mcp_py.tools.ci.symptoms import Symptoms, symptoms_in

COMMAND_LINES = 6
STEPS_READ = 3
ECHO = re.compile(r"""\b(echo|printf) +((?:"[^"]*"|'[^']*'|[^;|&"'])+)""")
# A shell reports a signal as 128 and its number, and the runner as -1.
EXIT_CODES = {"124": "timed out", "137": "killed, perhaps for lack of memory", "143": "killed", "-1": "killed"}


class ClosedLog(Failure):
    """No log of this repository can be read with this token."""


@dataclass(frozen=True)
class StepLog:
    step: FailedStep
    facts: str
    """Describes the log, the step and how it ended."""


@dataclass(frozen=True)
class JobLog:
    """What a job's log says about its failure."""

    steps: Sequence[StepLog]
    place: Place
    sections: Sequence[Section] = ()
    """Every step that it shows, where one log has them all."""
    later_failures: Sequence[FailedStep] = ()

    @cached_property
    def symptoms(self) -> Symptoms:
        explanations = [step.explanation for step in (*(log.step for log in self.steps), *self.later_failures)]
        excerpt = [line.partition("\t")[2] for one in explanations for line in one.cause.text.split("\n")]
        output = [line for one in explanations for line in one.output]
        return symptoms_in(output, excerpt, is_complete=all(one.is_complete for one in explanations))

    def rows(self, heading: str) -> list[Row]:
        """Return a row for each failed step: the start of its script, and the lines that explain it."""
        texts = [join_parts(*_script_lines(log.step.section), log.step.cause.text, by="\n") for log in self.steps]
        rows = [user_text(f"{heading} ({log.facts})", text) for log, text in zip(self.steps, texts, strict=True)]
        return in_place(self.place, rows)


async def read_failure(call: Call, repo: Repo, job: Job) -> JobLog | Failure:
    """Read a job's log, or return why it cannot be read. A call does that once for each job."""

    async def read() -> JobLog | Failure:
        try:
            async with asyncio.timeout(call.seconds_left):
                return await (_read_steps if job.run.pipeline_url else _read_whole_log)(repo, job)
        except TimeoutError:
            return Failure(Code.TIMEOUT, "not read in time. Use get_job_log.")
        except ClosedLog as failure:
            return failure
        except Failure as failure:
            is_absent = isinstance(failure, ApiError) and failure.status in (404, 500) and job.id
            return Failure(failure.code, "there is none" if is_absent else f"not read. {failure.message}")

    return await repo.cache.once(("log", job.run.page, job.id, job.page, job.name), read)


async def read_symptoms(call: Call, repo: Repo, job: Job | None) -> Symptoms | None:
    """Return what a job's log shows, or None if it cannot be read."""
    log = await read_failure(call, repo, job) if job else None
    return await asyncio.to_thread(lambda: log.symptoms) if isinstance(log, JobLog) and log.steps else None


async def _read_whole_log(repo: Repo, job: Job) -> JobLog:
    """Read a log of Actions, which has all the steps of its job."""
    route, plans = await gather(log_route(repo, job), plans_for(repo, job))
    if not route:
        raise ClosedLog(Code.FORBIDDEN, await why_no_log(repo, job_link(repo, job)))
    action_titles = [step.name for plan in plans for step in plan if step.uses]
    times = failed_step_times(job.steps, plans[0] if plans else [])
    splitter = await repo.gitea.download(route, partial(_split, lambda: LogSplitter(action_titles, times)))

    def find_steps() -> tuple[list[FailedStep], list[FailedStep]]:
        ending = splitter.finish()
        names = [step.name for step in job.steps if step.conclusion in FAILED]
        whole = FailedStep(Section(), ending, names[0] if len(names) == 1 else "")
        first, later = find_failed_steps(splitter.sections, plans, job.steps)
        return first or [whole], later

    steps, later = await asyncio.to_thread(find_steps)
    facts = join_parts(plural(splitter.line_count, "line"), "one of two steps that failed" if len(steps) > 1 else "")
    logs = [StepLog(step, _describe_step(facts, step, _describe_ending(step, job))) for step in steps]
    return JobLog(logs, repo.place("actions"), splitter.sections, later)


async def _read_steps(repo: Repo, job: Job) -> JobLog:
    """Read the logs of Woodpecker's failed steps."""

    async def read(step: PipelineStep) -> StepLog:
        splitter = await download_log(repo, job.run, step, partial(_split, LogSplitter))
        failed = FailedStep(Section(), await asyncio.to_thread(splitter.finish), step.name)
        ending = one_line(clip(step.error, 300)) or EXIT_CODES.get(str(step.exit_code), "")
        if step.conclusion == "cancelled":
            ending = "cancelled"
        lines = plural(splitter.line_count, "line") if splitter.line_count else "Woodpecker has no line of it"
        return StepLog(failed, _describe_step(lines, failed, ending))

    steps = await failed_steps_of(repo, job)
    if not steps:
        raise Failure(Code.NOT_FOUND, f"No step has failed. {one_line(clip(job.error, 300))}".strip())
    logs, place = await gather(gather_all(map(read, steps[:STEPS_READ])), place_of_logs(repo))
    return JobLog(logs, place)


def pipeline_steps(job: Job) -> list[PipelineStep]:
    return [step for step in job.steps if isinstance(step, PipelineStep)]


async def failed_steps_of(repo: Repo, job: Job) -> list[PipelineStep]:
    """Return the steps that failed a workflow of Woodpecker, in their order."""
    steps = [step for step in pipeline_steps(job) if not step.is_service]
    failed = [step for step in steps if step.conclusion in ("failure", "error")]
    if len(failed) > 1:
        files = [
            file for file in await pipeline_files(repo, job.run.head_sha) if file.name == job.name.partition(" (")[0]
        ]
        failed = [step for step in failed if not any(file.is_forgiven(step.name) for file in files)] or failed
    return failed or [step for step in steps if step.conclusion == "cancelled"][:1]


async def _split(new_splitter: Callable[[], LogSplitter], reply: Reply) -> LogSplitter:
    splitter = new_splitter()
    await feed_log(reply, LogChunker(MARGIN), splitter.take)
    return splitter


def _describe_step(log_facts: str, step: FailedStep, ending: str) -> str:
    guess = "" if step.cause.is_sure else "no clear error, so this is a guess"
    return join_parts(log_facts, f"step {quote_name(step.name)}" if step.name else "", ending or guess)


def _describe_ending(step: FailedStep, job: Job) -> str:
    """Say how a step ended, if it did not end by itself. The runner prints the same for a timeout as for a cancel."""
    last_line = step.cause.text.rpartition("\n")[2]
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
