"""Explains a verdict's failed checks: the cause of each, and whether it is new, also on the base, or flaky."""

import itertools
from collections.abc import Sequence

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.actions import Job
from gitea_mcp_py.output.report import Row, as_rows
from gitea_mcp_py.output.words import clip, join_parts, one_line, quote_name, short_sha
from gitea_mcp_py.toolkit import Call, Failure, Repo
from gitea_mcp_py.tools.ci.checks import Check, check_line, sort_worst_first
from gitea_mcp_py.tools.ci.earlier_results import Base, has_passed_before, passing_twin, results_on_base
from gitea_mcp_py.tools.ci.failure_logs import ClosedLog, JobLog, read_failure, read_symptoms
from gitea_mcp_py.tools.ci.symptoms import UNNAMED, Symptoms, compare
from gitea_mcp_py.tools.ci.verdict import CheckVerdict

LOGS_READ = 8
BYTES_OF_BLAME = 300
"""What all the checks together may say about whose fault they are."""
LONGEST_NAME = 90
NEW = "new here"
FLAKY = "flaky, as this commit has passed it"

Blame = dict[str, list[str]]
"""The causes of a failure, by what is said of them."""


async def failure_rows(call: Call, repo: Repo, verdict: CheckVerdict, base: Base | None) -> list[Row]:
    """Return a line for each failed check, and the causes from their logs."""
    failed = [check for check in sort_worst_first(verdict.checks) if check.failed]
    with_logs = worth_reading(failed)
    read = with_logs[:LOGS_READ]
    call.progress.status = "Reading logs"
    logs, blames = await gather(
        gather_all(read_failure(call, repo, job) for _, job in read),
        gather_all(_blame(call, repo, verdict, check, base) for check in failed[:LOGS_READ]),
    )
    share = BYTES_OF_BLAME // max(sum(map(bool, blames)), 1)
    lines = [
        join_parts(check_line(repo, check), _describe_blame(blame or {}, share), by=": ")
        for check, blame in itertools.zip_longest(failed, blames)
    ]
    notes = [f"A log cannot be read: {log.message}" for log in logs if isinstance(log, ClosedLog)][:1]
    if len(with_logs) > LOGS_READ:
        notes.append(f"Only {LOGS_READ} logs were read. For the others, use get_job_log.")
    causes = [row for (check, _), log in zip(read, logs, strict=True) for row in _log_rows(check, log)]
    return [*as_rows(*lines), *causes, *as_rows(*notes)]


def worth_reading(failed: Sequence[Check]) -> list[tuple[Check, Job]]:
    """Return the checks that have a log, without those that were only cancelled because another of their run failed."""
    jobs = [(check, check.job) for check in failed if check.job and check.job.name]
    failed_runs = {job.run for check, job in jobs if check.outcome != "cancelled"}
    started = [(check, job) for check, job in jobs if job.has_runner or not job.run.pipeline_url or job.error]
    return [(check, job) for check, job in started if job.outcome != "cancelled" or job.run not in failed_runs]


def _log_rows(check: Check, log: JobLog | Failure) -> list[Row]:
    heading = f"Log of {one_line(check.name)}"
    if isinstance(log, Failure):
        return [] if isinstance(log, ClosedLog) else [Row(f"{heading}: {log.message}")]
    return log.rows(heading)


async def _blame(call: Call, repo: Repo, verdict: CheckVerdict, check: Check, base: Base | None) -> Blame:
    """Sort the causes of a failed check by whose fault they are. Those for which that is not known are left out."""
    if check.outcome not in ("failure", "error") or (check.job and check.job.outcome not in ("failure", "error")):
        return {}
    is_flaky, on_base = await gather(
        is_flaky_here(call, repo, verdict, check), _read_base(call, repo, base, check) if base else skip()
    )
    if not (is_flaky or on_base):
        return {}
    own = await read_symptoms(call, repo, check.job)
    if is_flaky:
        return {FLAKY: own.names if own and own.names else [UNNAMED]}
    return _compare_with_base(own, on_base or ())


async def is_flaky_here(call: Call, repo: Repo, verdict: CheckVerdict, check: Check) -> bool:
    """Return whether the same commit has passed a check. For another event, it must have run the steps that failed."""
    if not verdict.commit or check.earlier_head:
        return False
    if await has_passed_before(verdict.commit, check):
        return True
    if not check.job or not (twin := await passing_twin(verdict.commit, verdict.checks, check)):
        return False
    own, passed = await gather(
        read_failure(call, repo, check.job), skip() if twin.run.pipeline_url else read_failure(call, repo, twin)
    )
    # A step that names no test may well look at the event, such as a check of the pull request's title.
    if not isinstance(own, JobLog) or isinstance(passed, Failure) or not own.symptoms.names:
        return False
    if not passed:
        return {log.step.name for log in own.steps} <= {one.name for one in twin.steps if one.conclusion == "success"}
    scripts = [(section.title, section.script) for section in passed.sections]
    return all((log.step.section.title, log.step.section.script) in scripts for log in own.steps)


async def _read_base(call: Call, repo: Repo, base: Base, check: Check) -> list[tuple[str, bool, Symptoms | None]]:
    """Return what to say of a cause that a commit of the base has too, whether the check failed there, and how."""
    results, head = await results_on_base(repo, base, check), (await base.commits(repo))[:1]
    symptoms = await gather_all(read_symptoms(call, repo, one.job if one.failed else None) for one in results.values())
    on_base = f"also on {one_line(base.name)}"
    return [
        (on_base if sha in head else f"{on_base} at the merge base {short_sha(sha)}", result.failed, found)
        for (sha, result), found in zip(results.items(), symptoms, strict=True)
    ]


def _compare_with_base(own: Symptoms | None, on_base: Sequence[tuple[str, bool, Symptoms | None]]) -> Blame:
    """Call a cause old if a commit of the base has it, and new if none has."""
    comparisons = [(words, compare(own, other) if own and other else {}) for words, failed, other in on_base if failed]
    if not comparisons:
        return {NEW: own.names if own and own.names else [UNNAMED]}
    blame: Blame = {NEW: []}
    for cause in dict.fromkeys(cause for _, shared in comparisons for cause in shared):
        if old := [words for words, shared in comparisons if shared.get(cause)]:
            blame.setdefault(old[0], []).append(cause)
        elif all(shared.get(cause) is False for _, shared in comparisons):
            blame[NEW].append(cause)
    return {words: causes for words, causes in blame.items() if causes}


def _describe_blame(blame: Blame, max_bytes: int) -> str:
    """Name as many causes of each kind as fit."""
    for count in (3, 2, 1, 0):
        text = "; ".join(join_parts(words, name_causes(causes, count), by=": ") for words, causes in blame.items())
        if len(text.encode()) + len(": ") <= max_bytes:
            break
    return text


def name_causes(causes: Sequence[str], count: int) -> str:
    """Quote the first few names, since they come from a log. A cause has no line number, as that may differ."""
    names = [quote_name(clip(cause.replace(":0:", ":"), LONGEST_NAME)) for cause in causes if cause != UNNAMED]
    rest = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(names[:count]) + rest if count else ""
