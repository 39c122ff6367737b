"""Starting a workflow by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll
from gitea_mcp_py.gitea.actions import FAILED, PASSED, Run, list_runs, recent_tasks
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.repository import Revision
from gitea_mcp_py.output.words import short_sha
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit import Call, Code, Effect, Failure, RefOrLink, Repo, RepoName, Takes, tool
from gitea_mcp_py.toolkit.writes import Change, Sent, Writer, write_one
from gitea_mcp_py.toolkit.writes.change import Unreadable
from gitea_mcp_py.tools.ci.pipeline_files import pipeline_files
from gitea_mcp_py.tools.ci.reruns import rerun_failed_jobs
from gitea_mcp_py.tools.ci.workflows import Workflow, pick_workflow, read_workflow, workflow_files

SECONDS_FOR_A_RUN_TO_APPEAR = 6


@dataclass(frozen=True)
class Input:
    name: str
    value: LongText


class Started(NamedTuple):
    run: Run | None
    """None if the user may not list runs."""
    others: Sequence[Run] = ()


@tool(
    title="Run a workflow",
    toolset="actions",
    effect=Effect.CHANGES,
    replaces=["POST R/actions/workflows/*/dispatches", "POST R/actions/runs/*/rerun-failed-jobs"],
    links=Takes(LinkKind.REF, LinkKind.RELEASE, LinkKind.RUN),
)
async def run_workflow(
    call: Call,
    workflow: Annotated[str, Field(description="File name, e.g. ci.yml")] = "",
    repo: RepoName = "",
    ref: Annotated[RefOrLink, Field(description="Branch or tag")] = "",
    inputs: Sequence[Input] = (),
    rerun: Annotated[int, Field(description="A run_id: rerun its failed jobs")] = 0,
) -> str:
    """Start an Actions workflow that has a workflow_dispatch trigger."""
    target = await call.repo(repo)
    if not (rerun or (call.link and call.link.run)):
        things = [target.api / "actions", target.api / "branches"]
        return await write_one(call, things, partial(_start_workflow, target, workflow, ref, inputs))
    if workflow or ref or inputs:
        raise Failure(Code.INVALID, "A rerun keeps its run's workflow, ref and inputs. Give rerun alone.")
    return await rerun_failed_jobs(call, target, rerun)


async def _start_workflow(repo: Repo, name: str, ref: str, inputs: Sequence[Input], writer: Writer) -> str:
    """Check the inputs against the workflow file, start it, and return a message with the new run's id."""
    if not name.strip():
        raise Failure(Code.INVALID, "Missing or empty: workflow. Call again with it, or with rerun.")
    revision = await repo.resolve(ref)
    full_ref, workflow = await gather(_full_ref(repo, revision), _find_workflow(repo, revision.sha, name))
    checked_inputs = workflow.check_inputs({given.name: given.value for given in inputs})
    before, obstacle = await list_runs(repo)
    route = repo.api / "actions" / "workflows" / workflow.file
    body = {"ref": full_ref, "inputs": checked_inputs, "return_run_info": True}

    async def read(sent: Sent) -> Started | None:
        if obstacle and sent.error:
            raise Unreadable
        if obstacle:
            return Started(None)
        run_id = sent.get("workflow_run_id") or sent.get("id")  # Gitea tells it from 1.26, and Forgejo does
        return await _find_new_run(repo, run_id, workflow.file, revision.sha, before)

    async def explain(error: Failure) -> Failure:
        if not (isinstance(error, ApiError) and "disabled" in error.detail):
            return error
        enable = f"api_write PUT {route.path}/enable"
        return Failure(Code.CONFLICT, f"{workflow.file} is disabled, so it was not started. To enable it: {enable}")

    request = Request("POST", (route / "dispatches").where(return_run_details=True), body)
    run, others = await writer.make(
        Change(what="the run", before=None, requests=[request], read=read, on_error=explain)
    )
    if not run:
        taken = f"Gitea accepted the request to run {workflow.file} on {revision} {repo.link('actions')}"
        taken += "\nGitea may cancel an unfinished run of that workflow and ref for it, whoever started that."
        return f"{taken}\nIts run_id is not known: {obstacle}"
    place = f"{revision.name} ({short_sha(run.head_sha)})"  # the ref may have moved since it was read
    text = f"Started {workflow.file} in {repo} on {place}: run_id {run.id} {repo.link('actions', 'runs', run.page)}"
    if cancelled := await _cancelled_runs(repo, before, others):
        text += f"\nGitea cancelled the unfinished run_id {', '.join(str(run.id) for run in cancelled)} for it."
    return text


async def _find_new_run(repo: Repo, run_id: int | None, file: str, sha: str, before: Sequence[Run]) -> Started | None:
    """Return the run that the dispatch started, and the other recent runs as they are now."""
    earlier_ids = {run.id for run in before}
    async for _ in poll(SECONDS_FOR_A_RUN_TO_APPEAR):
        runs, _ = await list_runs(repo)
        for run in (run for run in runs if run.id not in earlier_ids):
            is_alike = (run.workflow, run.event, run.head_sha) == (file, "workflow_dispatch", sha)
            if run.id == run_id or (not run_id and is_alike):
                return Started(run, [other for other in runs if other is not run])
    return None


async def _cancelled_runs(repo: Repo, before: Sequence[Run], after: Sequence[Run]) -> list[Run]:
    """Return the runs that were unfinished before the dispatch, and that are now cancelled."""
    finished_ids = {run.id for run in before if run.outcome in (*FAILED, *PASSED)}
    others = [run for run in after if run.id not in finished_ids]
    # Gitea 1.27 lets a running job clean up first, and only its task shows that.
    tasks = await recent_tasks(repo) if any(run.outcome == "in_progress" for run in others) else []
    ending = {task.run.page for task in tasks if task.outcome == "cancelling"}
    return [run for run in others if run.outcome == "cancelled" or run.page in ending]


async def _full_ref(repo: Repo, revision: Revision) -> str:
    if revision.is_branch:
        return f"refs/heads/{revision.name}"
    if not revision.tag_name or not await repo.find_commit(f"refs/tags/{revision.tag_name}"):
        raise Failure(Code.INVALID, "A workflow runs on a branch or tag, not on a bare commit. Name one.")
    return f"refs/tags/{revision.tag_name}"


async def _find_workflow(repo: Repo, commit: str, given: str) -> Workflow:
    files = await workflow_files(repo, commit)
    if not files and await pipeline_files(repo, commit):
        raise Failure(Code.UNSUPPORTED, f"Woodpecker builds {repo}. With WOODPECKER_SERVER set, rerun works.")
    if not files:
        raise Failure(Code.NOT_FOUND, f"{repo} has no workflows at that ref. They live in .gitea/workflows.")
    return await read_workflow(repo, commit, files[pick_workflow(given, files)])
