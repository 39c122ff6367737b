"""Starting a workflow by hand."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.actions import runs_at
from gitea_mcp_py.gitea.messages import Request
from gitea_mcp_py.gitea.pulls import SETTLING_PAUSES
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.trees import list_folder, read_blob
from gitea_mcp_py.gitea.versions import server_of
from gitea_mcp_py.text.words import joined, pick
from gitea_mcp_py.text.workflows import checked_inputs
from gitea_mcp_py.views.parameters import RepoName

# The first that exists hides the others.
WORKFLOW_FOLDERS = (".gitea/workflows", ".github/workflows")
FORGEJO_FOLDER = ".forgejo/workflows"


@dataclass(frozen=True)
class Input:
    name: str
    value: str


async def run_workflow(
    call: Call,
    workflow: Annotated[str, Field(description="File name, e.g. ci.yml")],
    repo: RepoName = "",
    ref: Annotated[str, Field(description="Branch or tag")] = "",
    inputs: Sequence[Input] = (),
) -> str:
    """Start an Actions workflow that has a workflow_dispatch trigger. Its inputs are checked first."""
    target = await call.repo(repo)
    revision = await target.resolve(ref)
    full_ref = await _full_ref(target, revision)
    file_name, source = await _workflow_file(target, revision.sha, workflow)
    wanted = {
        "ref": full_ref,
        "inputs": checked_inputs(file_name, source, {given.name: given.value for given in inputs}),
    }
    route = (target.api / "actions" / "workflows" / file_name / "dispatches").where(return_run_details=True)
    started = f"Started {file_name} in {target} on {revision}"

    async with call.app.lock(target, "workflow", file_name):
        before, obstacle = await runs_at(target, revision.sha)
        answer = (await call.gitea.answer(Request("POST", route, wanted))).data
        if isinstance(answer, dict) and (run_id := answer.get("workflow_run_id")):  # from Gitea 1.26 on
            return f"{started}: run_id {run_id} {target.link('actions', 'runs', run_id)}"
        if obstacle:
            taken = f"Gitea took the request to run {file_name} on {revision} {target.link('actions')}"
            return f"{taken}\nIts run_id is not known: {obstacle}"
        earlier = {run.id for run in before}
        not_yet_cancelled = {run.id for run in before if run.outcome != "cancelled"}
        for pause in SETTLING_PAUSES:
            runs = [run for run in (await runs_at(target, revision.sha))[0] if run.workflow == file_name]
            if new := next((run for run in runs if run.id not in earlier and run.event == "workflow_dispatch"), None):
                cancelled = [run.id for run in runs if run.id in not_yet_cancelled and run.outcome == "cancelled"]
                return joined(
                    f"{started}: run_id {new.id} {target.link('actions', 'runs', new.run_number)}",
                    cancelled and f"Gitea cancelled the unfinished run_id {', '.join(map(str, cancelled))} for it.",
                    by="\n",
                )
            await asyncio.sleep(pause)
    raise Failure(
        Code.OUTCOME_UNKNOWN, f"Gitea took the request, but no run has appeared. See {target.link('actions')}"
    )


async def _full_ref(repo: Repo, revision: Revision) -> str:
    if revision.is_branch:
        return f"refs/heads/{revision.name}"
    tag = f"refs/tags/{revision.name.removeprefix('refs/tags/')}"
    if not await repo.find_commit(tag):
        raise Failure(Code.INVALID, "A workflow runs on a branch or tag, not on a bare commit. Name one.")
    return tag


async def _workflow_file(repo: Repo, commit: str, workflow: str) -> tuple[str, bytes]:
    for folder in (FORGEJO_FOLDER,) * (await server_of(repo.gitea)).is_forgejo + WORKFLOW_FOLDERS:
        if entries := await list_folder(repo, commit, folder):
            files = {entry.path: entry for entry in entries if entry.path.endswith((".yml", ".yaml"))}
            given = workflow.strip().rpartition("/")[2]
            name = pick("workflow", next((name for name in files if name.rpartition(".")[0] == given), given), files)
            return name, await read_blob(repo, commit, replace(files[name], path=f"{folder}/{name}"))
    raise Failure(Code.NOT_FOUND, f"{repo} has no workflows at that ref. They live in .gitea/workflows.")
