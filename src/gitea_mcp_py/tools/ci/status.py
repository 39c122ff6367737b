"""The checks of a commit, and why they failed."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all, prefetch, skip
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import Job, list_artifacts
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.paging import PAGE_SIZE
from gitea_mcp_py.gitea.pulls import as_shown, base_branch, get_current_pull
from gitea_mcp_py.gitea.repository import PULL_REF
from gitea_mcp_py.gitea.site import can, server_of
from gitea_mcp_py.gitea.statuses import CombinedStatus
from gitea_mcp_py.gitea.woodpecker import status_of_pipeline
from gitea_mcp_py.output.report import Shown, ShownPull, View, as_rows
from gitea_mcp_py.output.words import (
    compact_json,
    format_size,
    one_line,
    short_sha,
)
from gitea_mcp_py.session.reads import obstacle_facts
from gitea_mcp_py.toolkit import Call, Code, Failure, NumberOrLink, Ref, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.toolkit.authors import mark_authors
from gitea_mcp_py.toolkit.checkout import current_branch
from gitea_mcp_py.toolkit.waiting import Sign, WaitSeconds, wait_until
from gitea_mcp_py.tools.ci.checks import (
    EXPECTED,
    REQUIRED,
    WOODPECKER,
    Check,
    check_line,
    run_line,
    sort_worst_first,
)
from gitea_mcp_py.tools.ci.earlier_results import Base
from gitea_mcp_py.tools.ci.failures import failure_rows
from gitea_mcp_py.tools.ci.job_logs import note_authors
from gitea_mcp_py.tools.ci.onset import onset_rows
from gitea_mcp_py.tools.ci.runs import run_in_link, runs_with_id
from gitea_mcp_py.tools.ci.verdict import (
    CheckVerdict,
    verdict_on_branch,
    verdict_on_commit,
    verdict_on_pull,
    verdict_on_run,
)

RUNS_WITH_ARTIFACTS = 8
EVENTS_WITH_STATUSES = ("push", "pull_request", "pull_request_target")


class Subject(NamedTuple):
    """What get_ci_status is asked about: its name, its verdict, and the arguments that pin it."""

    words: str
    verdict: CheckVerdict
    pin: Mapping[str, object]
    base: Base | None = None
    pull: ShownPull | None = None
    branch: str = ""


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
    branch), the log lines that explain each failure, whether it is new, and since when a branch is red. A wait ends
    when one fails or all have passed."""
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
    failures, onset, artifacts, rerun_hint, _ = await gather(
        failure_rows(call, repo, verdict, subject.base),
        onset_rows(call, repo, verdict) if subject.branch else skip(),
        _artifact_lines(repo, checks),
        _rerun_hint(repo, failed_jobs),
        note_authors(call, repo, [] if is_pull else [job.run for job in failed_jobs]),
    )
    others = [check_line(repo, check) for check in checks if not check.failed]
    rows = [*failures, *(onset or ()), *as_rows(*others, *verdict.notes, *artifacts, rerun_hint)]
    return Report(
        f"{subject.words}: {verdict}",
        rows,
        shows=Shown(pull=subject.pull, facts=obstacle_facts(repo, verdict.failures)),
    )


def check_signs(repo: Repo, verdict: CheckVerdict) -> list[Sign]:
    """Return the signs that a commit's checks have a new verdict. A run that reports no statuses gives none."""

    async def state_and_count() -> object:
        route = (repo.api / "commits" / verdict.sha / "status").where(limit=PAGE_SIZE)
        combined = await repo.gitea.get(CombinedStatus, route)
        return combined.state, len(combined.statuses)

    async def state_of_pipeline(number: int) -> object:  # no status tells of one that is cancelled in its queue
        return await status_of_pipeline(repo, number)

    pending = [check for check in verdict.checks if check.pending]
    runs = {check.job.run for check in pending if check.job}
    is_reported_here = all(run.event in EVENTS_WITH_STATUSES and run.head_sha == verdict.sha for run in runs)
    if not is_reported_here or any(check.name.startswith(WOODPECKER) for check in pending):
        return []
    return [state_and_count, *(partial(state_of_pipeline, run.number) for run in runs if run.pipeline_url)]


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


async def _judge_subject(call: Call, repo: Repo, pull_number: int, ref: str, run_id: int) -> Subject:
    """Judge the run, the pull request or the ref that the arguments name.

    The server's version is read on the way, since the places of workflows and logs depend on it.
    """
    link = call.link
    if link and link.run:
        run = await run_in_link(repo, link)
        if pull_number or ref or run_id not in (0, run.id or run.number):
            raise Failure(Code.INVALID, "The link names a run, and another argument names something else. Give one.")
    elif run_id:
        run, *pipelines = await runs_with_id(repo, run_id)
        if pipelines:
            call.journal.remark(f"For Woodpecker's pipeline {run_id}, pass {pipelines[0].pipeline_url} as repo.")
        if run.id and run.page != str(run_id):
            call.journal.remark(f"In links, this is run {run.page}. If {run_id} came from a link, pass that as repo.")
    elif pull_number:
        pull, _ = await gather(get_current_pull(repo, pull_number), prefetch(server_of(call.gitea)))
        # Its author decides what its logs say.
        verdict, _ = await gather(verdict_on_pull(repo, pull), mark_authors(call, repo, [pull]))
        words = f"{repo}#{pull_number} at {short_sha(pull.head.sha)}"
        return Subject(words, verdict, {}, Base.of_pull(pull), as_shown(repo, pull, View.CHECKS))
    else:
        revision, info, _ = await gather(repo.resolve(ref), repo.info(), prefetch(server_of(call.gitea)))
        is_a_base = revision.name in (info.default_branch, info.default_base)
        base = info.default_base if revision.is_branch and not is_a_base else ""
        verdict, _ = await gather(
            (verdict_on_branch if base else verdict_on_commit)(repo, revision),
            prefetch(base_branch(repo, base)) if base else skip(),
        )
        return Subject(
            f"{repo} at {revision}",
            verdict,
            {"ref": revision.sha},
            Base(base) if base else None,
            branch=revision.name if revision.is_branch else "",
        )
    verdict, _ = await gather(verdict_on_run(repo, run), prefetch(server_of(call.gitea)))
    return Subject(f"{repo} {run_line(run)}", verdict, {})


async def _artifact_lines(repo: Repo, checks: Sequence[Check]) -> list[str]:
    runs = list(dict.fromkeys(check.job.run for check in checks if check.job and check.job.run.id))
    found = itertools.chain(*await gather_all(list_artifacts(repo, run) for run in runs[:RUNS_WITH_ARTIFACTS]))
    return [
        f"Artifact /{repo}/actions/artifacts/{artifact.id} ({format_size(artifact.size_in_bytes)}): "
        f"{one_line(artifact.name)}"
        for artifact in found
    ]


async def _rerun_hint(repo: Repo, failed_jobs: Sequence[Job]) -> str:
    runs = [job.run for job in failed_jobs if job.has_runner and job.name]
    if links := [
        run.pipeline_url for run in runs if run.pipeline_url and repo.gitea.woodpecker and repo.gitea.woodpecker.token
    ]:
        return f"To run it again: run_workflow {compact_json({'repo': links[0]})}"
    run_ids = [job.run.id for job in failed_jobs if job.id and not job.run.attempt]
    if run_ids and await can(repo.gitea, Ability.RERUN):
        return f"To rerun the failed jobs: run_workflow {compact_json({'rerun': run_ids[0]})}"
    return ""
