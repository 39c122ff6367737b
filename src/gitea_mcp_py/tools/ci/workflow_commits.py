"""Checks the workflows in a commit of ours, since Gitea ignores a workflow with a mistake and tells nobody."""

from collections.abc import Mapping, Sequence
from string import digits

from gitea_mcp_py.concurrency import gather_all, poll
from gitea_mcp_py.gitea.actions import CommitRuns
from gitea_mcp_py.gitea.trees import find_entry
from gitea_mcp_py.gitea.yaml_files import Mistake, as_list, as_mapping
from gitea_mcp_py.output.words import list_some, one_line
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.tools.ci.expectations import SKIP_MARKER, has_started
from gitea_mcp_py.tools.ci.workflows import (
    Event,
    Workflow,
    disabled_workflows,
    is_folder_read,
    local_action_folder,
    parse_workflow,
    read_workflow,
    workflow_file_name,
    workflow_files,
)

SECONDS_FOR_RUNS_TO_START = 6


async def parse_new_workflows(
    repo: Repo, files: Mapping[str, bytes], parent: str | None, moves: Sequence[tuple[str | None, str | None]]
) -> list[Workflow]:
    """Parse the workflows among the files of a planned commit. Refuse a new mistake that the server is sure to reject.

    `moves` has the old and the new path of every file in the commit, with None where it has none.
    """
    paths = [path for path in files if workflow_file_name(path)]
    if not paths or not (await repo.info()).has_actions:
        return []
    workflows = [await parse_workflow(repo, path, files[path]) for path in paths]
    old_paths, removed = {new: old for old, new in moves if new}, {old for old, _ in moves if old}
    for workflow in workflows:
        if (
            workflow.mistake
            and workflow.mistake.is_certain
            and await is_folder_read(repo, workflow.path, parent, old_paths, removed)
            and not await _had_mistake(repo, parent, old_paths[workflow.path], workflow.mistake)
        ):
            path = one_line(workflow.path)
            raise Failure(Code.INVALID, f"Gitea could not parse {path}, so nothing was committed. {workflow.mistake}.")
    return workflows


async def _had_mistake(repo: Repo, commit: str | None, path: str | None, mistake: Mistake) -> bool:
    """Return whether a file had this mistake already, on whichever line."""
    if not commit or not path or not (entry := await find_entry(repo, commit, path)):
        return False
    old = (await read_workflow(repo, commit, entry)).mistake
    return old is not None and old.text.rstrip(digits) == mistake.text.rstrip(digits)


async def remarks_on_workflows(
    repo: Repo, workflows: Sequence[Workflow], commit: str, *, branch: str, message: str, paths: Sequence[str]
) -> list[str]:
    """Say what will keep the committed workflows from running, and which of them the server has not started."""
    if not workflows:
        return []
    remarks = []
    for workflow in workflows:
        if workflow.mistake:
            remarks.append(f"The server may reject {one_line(workflow.path)}. {workflow.mistake}.")
        if remark := workflow.remark_on_needs():
            remarks.append(remark)
        if absent := await _absent_local_uses(repo, commit, workflow):
            remarks.append(f"{one_line(workflow.file)} uses what this commit does not have: {list_some(absent, 5)}.")

    event = Event("push", branch)
    due = [workflow for workflow in workflows if workflow.runs_on(event, paths) and not SKIP_MARKER.search(message)]
    return remarks + await _remarks_on_runs(repo, commit, due, event)


async def _absent_local_uses(repo: Repo, commit: str, workflow: Workflow) -> list[str]:
    steps = [as_mapping(step) for job in workflow.jobs.values() for step in as_list(job.get("steps"))]
    used = [str(part.get("uses", "")) for part in (*workflow.jobs.values(), *steps)]
    paths = {uses: path for uses in used if (path := local_action_folder(uses))}
    entries = await gather_all(find_entry(repo, commit, path) for path in paths.values())
    return [uses for uses, entry in zip(paths, entries, strict=True) if not entry]


async def _remarks_on_runs(repo: Repo, commit: str, due: Sequence[Workflow], event: Event) -> list[str]:
    if not due:
        return []
    active = {entry.path for entry in (await workflow_files(repo, commit)).values()}
    disabled = await disabled_workflows(repo)
    awaited = [workflow for workflow in due if workflow.path in active and workflow.file not in disabled]
    async for _ in poll(SECONDS_FOR_RUNS_TO_START):
        runs = await CommitRuns.read(repo, commit)
        awaited = [workflow for workflow in awaited if not has_started(workflow, event, runs, {event.branch})]
        if not awaited:
            break
    remarks = []
    if awaited:
        remarks.append(
            f"Gitea has started no run of {list_some([workflow.file for workflow in awaited], 5)} within "
            f"{SECONDS_FOR_RUNS_TO_START} s, although this push should start one. It may have rejected the file. "
            "Its Actions page gives the reason."
        )
    # Forgejo answers a workflow that it cannot parse with a run that has failed from the start.
    if failed := [run.workflow for run in runs.runs if run.outcome == "failure"]:
        remarks.append(
            f"The run of {list_some(failed, 5)} has failed already. If it has no log, the file was rejected."
        )
    return remarks
