"""Starting a workflow by hand."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.links import LinkKind
from gitea_mcp_py.gitea.models import Run
from gitea_mcp_py.gitea.pulls import SETTLING_PAUSES
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.trees import read_blob
from gitea_mcp_py.output.words import joined
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import MAY_BE_DONE, Accounted, Stored
from gitea_mcp_py.toolkit.parameters import RepoName
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.tools.ci.reruns import rerun_failed_jobs
from gitea_mcp_py.tools.ci.runs import run_at_page, runs_at
from gitea_mcp_py.tools.ci.workflow_files import pick_workflow, workflow_files
from gitea_mcp_py.tools.ci.workflows import Workflow


@dataclass(frozen=True)
class Input:
    name: str
    value: str


@tool(
    title="Run a workflow",
    scope="actions",
    effect=Effect.CHANGES,
    replaces=["POST R/actions/workflows/*/dispatches", "POST R/actions/runs/*/rerun-failed-jobs"],
    links=Takes(LinkKind.REF, LinkKind.RELEASE, LinkKind.RUN),
)
async def run_workflow(
    call: Call,
    workflow: Annotated[str, Field(description="File name, e.g. ci.yml")] = "",
    repo: RepoName = "",
    ref: Annotated[str, Field(description="Branch or tag")] = "",
    inputs: Sequence[Input] = (),
    rerun: Annotated[int, Field(description="A run_id: rerun its failed jobs")] = 0,
) -> str:
    """Start an Actions workflow that has a workflow_dispatch trigger."""
    target = await call.repo(repo)
    page = call.link.run if call.link else ""
    if not (rerun or page):
        return await _start(call, target, workflow, ref, inputs)
    if workflow or ref or inputs:
        raise Failure(Code.INVALID, "A rerun keeps its run's workflow, ref and inputs. Give rerun alone.")
    linked = (await run_at_page(target, page)).id if page else rerun
    if rerun not in (0, linked):
        raise Failure(Code.INVALID, "The link names another run than rerun does. Give one.")
    return await rerun_failed_jobs(call, target, linked)


async def _start(call: Call, target: Repo, workflow: str, ref: str, inputs: Sequence[Input]) -> str:
    if not workflow.strip():
        raise Failure(Code.INVALID, "Missing or empty: workflow. Call again with it, or with rerun.")
    revision = await target.resolve(ref)
    full_ref = await _full_ref(target, revision)
    file = await _workflow(target, revision.sha, workflow)
    wanted = {"ref": full_ref, "inputs": file.checked_inputs({given.name: given.value for given in inputs})}
    async with call.app.lock(target, "workflow", file.file):
        before, obstacle = await runs_at(target, revision.sha)
        run_id, error = await _dispatch(target, file.file, wanted)
        started = f"Started {file.file} in {target} on {revision}"
        if run_id:
            return f"{started}: run_id {run_id} {target.link('actions', 'runs', run_id)}"
        if obstacle and not error:
            taken = f"Gitea took the request to run {file.file} on {revision} {target.link('actions')}"
            return f"{taken}\nIts run_id is not known: {obstacle}"
        found = None if obstacle else await _new_run(target, revision.sha, file.file, before)
    if not found:
        raise error or Accounted(
            Code.OUTCOME_UNKNOWN, f"Gitea took the request, but no run has appeared. See {target.link('actions')}"
        )
    run, cancelled = found
    return joined(
        f"{started}: run_id {run.id} {target.link('actions', 'runs', run.page)}",
        cancelled and f"Gitea cancelled the unfinished run_id {', '.join(map(str, cancelled))} for it.",
        by="\n",
    )


async def _dispatch(repo: Repo, file: str, wanted: Mapping[str, object]) -> Stored[int | None]:
    """Gitea names the run from 1.26 on."""
    route = (repo.api / "actions" / "workflows" / file / "dispatches").where(return_run_details=True)
    try:
        answer = (await repo.gitea.request_json(Request("POST", route, wanted))).data
    except Failure as failure:
        if isinstance(failure, ApiError) and "disabled" in failure.detail:
            enable = f"api_write PUT {(repo.api / 'actions' / 'workflows' / file).path}/enable"
            raise Failure(Code.CONFLICT, f"{file} is disabled, so it was not started. To enable it: {enable}") from None
        if failure.code not in MAY_BE_DONE:
            raise
        return Stored(None, failure)
    return Stored(answer.get("workflow_run_id") if isinstance(answer, dict) else None, None)


async def _new_run(repo: Repo, sha: str, file: str, before: Sequence[Run]) -> tuple[Run, list[int]] | None:
    """The run that has appeared, and the ids of those that Gitea cancelled for it."""
    earlier = {run.id: run.outcome for run in before}
    for pause in SETTLING_PAUSES[:5]:
        runs = [run for run in (await runs_at(repo, sha))[0] if run.workflow == file]
        new = [run for run in runs if run.id not in earlier and run.event == "workflow_dispatch"]
        if new:
            cancelled = [run.id for run in runs if run.outcome == "cancelled" and earlier.get(run.id) != "cancelled"]
            return new[0], [run_id for run_id in cancelled if run_id != new[0].id]
        await asyncio.sleep(pause)
    return None


async def _full_ref(repo: Repo, revision: Revision) -> str:
    if revision.is_branch:
        return f"refs/heads/{revision.name}"
    tag = f"refs/tags/{revision.name.removeprefix('refs/tags/')}"
    if not await repo.find_commit(tag):
        raise Failure(Code.INVALID, "A workflow runs on a branch or tag, not on a bare commit. Name one.")
    return tag


async def _workflow(repo: Repo, commit: str, given: str) -> Workflow:
    files = await workflow_files(repo, commit)
    if not files:
        raise Failure(Code.NOT_FOUND, f"{repo} has no workflows at that ref. They live in .gitea/workflows.")
    name = pick_workflow(given, files)
    return Workflow.parse(name, await read_blob(repo, commit, files[name]))
