"""What Woodpecker adds to a verdict. Its statuses leave out a pipeline that is broken, filtered or cancelled early."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.actions import FAILED, CommitRuns, worst_outcome
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.statuses import Status
from gitea_mcp_py.gitea.woodpecker import NOT_SET, Pipeline, get_pipeline, list_pipelines, project_of
from gitea_mcp_py.output.words import clip, one_line
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.tools.ci.checks import EXPECTED, MISSING, WOODPECKER, Check
from gitea_mcp_py.tools.ci.earlier_heads import earlier_statuses
from gitea_mcp_py.tools.ci.expectations import TOGETHER, Outlook, changed_paths
from gitea_mcp_py.tools.ci.pipeline_files import Chance, PipelineFile, Trigger, is_pipeline_file, pipeline_files
from gitea_mcp_py.tools.ci.pushes import FRESH, Push, age_of
from gitea_mcp_py.tools.ci.workflows import Event

SKIP_MARKER = re.compile(r"(?i)\[(?:ci *skip|skip *ci)\]")
RECENT_PULLS = 10


async def with_pipeline_jobs(repo: Repo, sha: str, checks: Sequence[Check]) -> tuple[list[Check], list[str]]:
    """Give each of Woodpecker's checks that has not passed its job, or return a note on why that cannot be had."""
    notes: list[str] = []

    async def complete(check: Check) -> Check:
        if not check.pipeline or check.passed:
            return check
        if not repo.gitea.woodpecker:
            lacking = "the log" if check.failed else "whether a pending pipeline was cancelled"
            notes.append(f"Only Woodpecker has {lacking}, and {NOT_SET}")
            return check
        try:
            return await with_job(repo, check.earlier_head or sha, check)
        except Failure as failure:
            notes.append(f"{'There is no log: ' if check.failed else ''}{failure.message}")
            return check

    return await gather_all(map(complete, checks)), sorted(set(notes))[:1]


async def with_job(repo: Repo, sha: str, check: Check) -> Check:
    """Give a check the job that it links to. Raise unless that is of this repository and this commit."""
    link = check.pipeline
    if link and link.project == (await project_of(repo)).id:
        pipeline = await get_pipeline(repo, link.number)
        for job in pipeline.jobs if pipeline.commit == sha else ():
            if job.page and job.page.job == str(link.part):
                description = "its pipeline ended before it could start" if job.outcome == "skipped" else ""
                if pipeline.status in ("blocked", "declined"):
                    description = check.description
                outcome = worst_outcome([job.outcome, check.outcome])
                return replace(check, job=job, outcome=outcome, description=description)
    raise Failure(Code.NOT_FOUND, f"{one_line(check.name)} links to no pipeline of this commit on WOODPECKER_SERVER.")


def check_of_pipeline(pipeline: Pipeline) -> Check:
    """Return a check for a pipeline as a whole, with what is wrong with its configuration."""
    name, error = f"{WOODPECKER} ({pipeline.event})", clip(pipeline.error, 600)
    return Check(name, pipeline.run.outcome, error, pipeline.url, tells_cause=bool(error))


async def predict_pipelines(commit: CommitRuns, push: Push) -> Outlook:
    """Find the pipelines that this push should have started, and that have reported nothing."""
    repo, outlook = commit.repo, Outlook()
    files = await pipeline_files(repo, commit.sha)
    reported = [status for status in commit.statuses.history if status.pipeline]
    if not files and commit.statuses.history and not reported:
        return outlook
    outlook.checks += await _due_for_the_new_base(repo, push, files, reported)
    due = {}
    for trigger, event in _unreported_triggers(push, reported):
        chance = await _chance_of(repo, push, files, trigger, event, has_reported=bool(reported))
        if chance is not Chance.NONE and (marker := SKIP_MARKER.search(trigger.message)):
            where = "the title" if event.action else "the commit's message"
            outlook.why_no_run.append(f"{where} has {marker[0]}")
            outlook.lacks_pipeline = True
        elif chance is not Chance.NONE:
            due[trigger] = chance
    if due:
        await _add_unreported(outlook, commit, push, due, files)
    return outlook


def triggers_of(push: Push) -> list[tuple[Trigger, Event]]:
    """Return the events of a push, each as Woodpecker sees it."""
    triggers, message = [], push.commit.details.message
    for event in (event for event in push.events if event.name != "pull_request_target"):
        if event.name == "pull_request" and push.pull:
            trigger = Trigger(event.name, event.branch, f"refs/pull/{push.pull.number}/head", push.pull.title)
        elif event.tag:
            trigger = Trigger("tag", "", f"refs/tags/{event.tag}", "")
        else:
            trigger = Trigger(event.name, event.branch, event.branch and f"refs/heads/{event.branch}", message)
        triggers.append((trigger, event))
    return triggers


async def _due_for_the_new_base(
    repo: Repo, push: Push, files: Sequence[PipelineFile], reported: Sequence[Status]
) -> list[Check]:
    """Return the workflows that only a pull request's new base calls for. A change of base starts no pipeline."""
    named = {
        part for status in reported if status.pipeline_event == "pull_request" for part in status.context.split("/")
    }
    if not push.has_new_base or named.isdisjoint(file.name for file in files):  # an admin may name statuses otherwise
        return []
    trigger, event = triggers_of(push)[0]
    trigger = replace(trigger, paths=await changed_paths(repo, push, event))
    why = f"it runs for {one_line(trigger.branch)}, and has not since the base changed. Push a commit"
    due = [file for file in files if file.name not in named and file.chance_of(trigger) is Chance.SURE]
    return [Check(f"{WOODPECKER} ({trigger.event}) {file.name}", MISSING, why, tells_cause=True) for file in due]


def _unreported_triggers(push: Push, reported: Sequence[Status]) -> list[tuple[Trigger, Event]]:
    """Return the events of a push that have no status. All workflows of one event report together."""
    events = {status.pipeline_event for status in reported}
    triggers = [(trigger, event) for trigger, event in triggers_of(push) if trigger.event not in events]
    # If the names do not tell the event, the pipelines are counted. That of a push comes first.
    unnamed = {status.pipeline.number for status in reported if status.pipeline and not status.pipeline_event}
    return triggers[: max(len(triggers) - len(unnamed), 0)]


async def _chance_of(
    repo: Repo, push: Push, files: Sequence[PipelineFile], trigger: Trigger, event: Event, *, has_reported: bool
) -> Chance:
    """Judge by the configuration or, if that is not in its usual place, by what Woodpecker has reported before."""
    is_main_event = event is push.events[0]
    if not files:
        bases = [push.pull.base.sha, push.pull.merge_base] if push.pull and is_main_event and not has_reported else []
        of_heads, of_bases = await gather(_reports_at(repo, push.earlier_heads), _reports_at(repo, bases))
        events = {status.pipeline_event for status in of_heads}
        return Chance.UNKNOWN if trigger.event in events or (of_bases and not events) else Chance.NONE
    may_hide_a_mistake = is_main_event and not has_reported
    needs_paths = may_hide_a_mistake or any(file.filters_by_path for file in files)
    paths = await changed_paths(repo, push, event) if needs_paths and not event.tag else []
    chance = max(file.chance_of(replace(trigger, paths=paths)) for file in files)
    if chance is Chance.NONE and may_hide_a_mistake and any(map(is_pipeline_file, paths)):
        return Chance.FILTERED
    # A status shows that Woodpecker has read the configuration, so here a filter cannot hide a mistake in it.
    return Chance.NONE if chance is Chance.FILTERED and has_reported else chance


async def _add_unreported(
    outlook: Outlook, commit: CommitRuns, push: Push, due: Mapping[Trigger, Chance], files: Sequence[PipelineFile]
) -> None:
    """Ask Woodpecker about each pipeline that is due. If it cannot be asked, lean towards one that is missing."""
    repo, obstacle = commit.repo, ""
    try:
        project = await project_of(repo)
        due = {one: due[one] for one in due if project.active and (project.allow_pr or one.event != "pull_request")}
        lists = await gather_all(list_pipelines(repo, trigger.ref) for trigger in due)
    except Failure as failure:
        if files and not await _has_ever_reported(commit, push):  # the files may be meant for another forge
            return
        obstacle, lists = failure.message, [[] for _ in due]
    age = await age_of(repo, push)
    mistakes = [f"{file.path}: {file.mistake}" for file in files if file.mistake and file.mistake.is_certain]
    for (trigger, chance), pipelines in zip(due.items(), lists, strict=True):
        name = f"{WOODPECKER} ({trigger.event})"
        is_brief = chance is Chance.FILTERED or push.has_new_base or bool(mistakes)
        if own := [one for one in pipelines if (one.commit, one.event) == (commit.sha, trigger.event)]:
            check = check_of_pipeline(own[0])
            outlook.checks.append(check if check.outcome in (*FAILED, "success") else Check(name, EXPECTED))
        elif age < (TOGETHER if is_brief else FRESH):
            outlook.checks.append(Check(name, EXPECTED))
        elif not obstacle and chance is not Chance.SURE:
            outlook.why_no_run.append("Woodpecker's filters leave this change out")
            outlook.lacks_pipeline = True
        else:
            _add_missing(outlook, push, name, _describe_absence(chance, mistakes, obstacle))


def _describe_absence(chance: Chance, mistakes: Sequence[str], obstacle: str) -> str:
    if not obstacle:
        return "it should have run, and Woodpecker has made no pipeline. Check the repository's webhook"
    if mistakes:
        return f"it has not run. {mistakes[0]}"
    guess = "its configuration may be broken" if chance is Chance.SURE else "a filter or a broken configuration"
    return f"it has reported nothing ({guess}). Only Woodpecker can tell, but {obstacle.removesuffix('.')}"


def _add_missing(outlook: Outlook, push: Push, name: str, description: str) -> None:
    """Stop a pull request with a pipeline that has not reported. For a branch, only mention it."""
    if push.pull:
        outlook.checks.append(Check(name, MISSING, description, tells_cause=True))
    else:
        outlook.notes.append(f"{name}: {one_line(description)}.")


async def _has_ever_reported(commit: CommitRuns, push: Push) -> bool:
    """Return whether Woodpecker has reported for this commit, those before it, or the recent pull requests."""
    repo = commit.repo
    bases = [push.pull.base.sha, push.pull.merge_base] if push.pull else []
    if await _reports_at(repo, [commit.sha, *push.earlier_heads, *bases]):
        return True
    route = (repo.api / "pulls").where(state="all", sort="recentupdate", page=1, limit=RECENT_PULLS)
    pulls = await repo.gitea.get_or_none(list[Pull], route, absent=(403, 404))
    return bool(await _reports_at(repo, [pull.head.sha for pull in pulls or ()]))


async def _reports_at(repo: Repo, shas: Sequence[str]) -> list[Status]:
    histories = await gather_all(earlier_statuses(repo, sha) for sha in dict.fromkeys(shas) if sha)
    return [status for status in itertools.chain(*histories) if status.pipeline]
