"""Starting a workflow by hand, and running a run's failed jobs again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gitea_mcp_py.concurrency import gather, poll
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.actions import FAILED, PASSED, Job, Run, find_run, get_run, jobs_of, list_runs, recent_tasks
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.http.messages import ApiError, Request
from gitea_mcp_py.gitea.repository import Repo, Revision
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import list_some
from gitea_mcp_py.text.edits import LongText
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.parameters import RepoName, TextOrLink
from gitea_mcp_py.toolkit.tool import Effect, Takes, tool
from gitea_mcp_py.toolkit.writes import MAY_BE_DONE, ExplainedFailure, WriteResult, result_or_raise, write_and_read
from gitea_mcp_py.tools.ci.checks import run_line
from gitea_mcp_py.tools.ci.workflows import Workflow, pick_workflow, read_workflow, workflow_files

SECONDS_FOR_A_RUN_TO_APPEAR = 6


@dataclass(frozen=True)
class Input:
    name: str
    value: LongText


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
    ref: Annotated[TextOrLink, Field(description="Branch or tag")] = "",
    inputs: Sequence[Input] = (),
    rerun: Annotated[int, Field(description="A run_id: rerun its failed jobs")] = 0,
) -> str:
    """Start an Actions workflow that has a workflow_dispatch trigger."""
    target = await call.repo(repo)
    page = call.link.run if call.link else ""
    if not (rerun or page):
        return await _start_workflow(call, target, workflow, ref, inputs)
    if workflow or ref or inputs:
        raise Failure(Code.INVALID, "A rerun keeps its run's workflow, ref and inputs. Give rerun alone.")
    (await server_of(call.gitea)).require(Ability.RERUN, "rerun jobs through its API")
    run_id = (await find_run(target, page)).id if page else rerun
    if rerun not in (0, run_id):
        raise Failure(Code.INVALID, "The link names another run than rerun does. Give one.")
    return await _rerun_failed_jobs(call, target, run_id)


async def _start_workflow(call: Call, repo: Repo, name: str, ref: str, inputs: Sequence[Input]) -> str:
    """Check the inputs against the workflow file, start it, and return a message with the new run's id."""
    if not name.strip():
        raise Failure(Code.INVALID, "Missing or empty: workflow. Call again with it, or with rerun.")
    revision = await repo.resolve(ref)
    full_ref, workflow = await gather(_full_ref(repo, revision), _find_workflow(repo, revision.sha, name))
    checked_inputs = workflow.check_inputs({given.name: given.value for given in inputs})
    async with call.app.lock(repo, "workflow", workflow.file):
        before, obstacle = await list_runs(repo)
        run_id, error = await _dispatch(repo, workflow.file, full_ref, checked_inputs)
        if obstacle and error:
            raise error
        if obstacle:
            taken = f"Gitea accepted the request to run {workflow.file} on {revision} {repo.link('actions')}"
            return f"{taken}\nIts run_id is not known: {obstacle}"
        run, after = await _find_new_run(repo, run_id, workflow.file, revision.sha, before)
    if not run:
        raise error or ExplainedFailure(
            Code.OUTCOME_UNKNOWN, f"Gitea accepted the request, but no run has appeared. See {repo.link('actions')}"
        )
    text = f"Started {workflow.file} in {repo} on {revision}: run_id {run.id} {repo.link('actions', 'runs', run.page)}"
    if cancelled := await _cancelled_runs(repo, before, [other for other in after if other.id != run.id]):
        text += f"\nGitea cancelled the unfinished run_id {', '.join(str(run.id) for run in cancelled)} for it."
    return text


async def _dispatch(repo: Repo, file: str, ref: str, inputs: Mapping[str, str]) -> WriteResult[int | None]:
    """Send the request, and return the new run's id if the server tells it. Gitea does from 1.26, and Forgejo does."""
    route = (repo.api / "actions" / "workflows" / file / "dispatches").where(return_run_details=True)
    request = Request("POST", route, {"ref": ref, "inputs": inputs, "return_run_info": True})
    try:
        answer = (await repo.gitea.request_json(request)).data or {}
    except Failure as failure:
        if isinstance(failure, ApiError) and "disabled" in failure.detail:
            enable = f"api_write PUT {(repo.api / 'actions' / 'workflows' / file).path}/enable"
            raise Failure(Code.CONFLICT, f"{file} is disabled, so it was not started. To enable it: {enable}") from None
        if failure.code not in MAY_BE_DONE:
            raise
        return WriteResult(None, failure)
    return WriteResult(answer.get("workflow_run_id") or answer.get("id"), None)


async def _find_new_run(
    repo: Repo, run_id: int | None, file: str, sha: str, before: Sequence[Run]
) -> tuple[Run | None, list[Run]]:
    """Return the run that the dispatch started, and all recent runs as they are now."""
    earlier_ids = {run.id for run in before}
    async for _ in poll(SECONDS_FOR_A_RUN_TO_APPEAR):
        runs, _ = await list_runs(repo)
        for run in runs:
            is_alike = (run.workflow, run.event, run.head_sha) == (file, "workflow_dispatch", sha)
            if run.id == run_id or (not run_id and is_alike and run.id not in earlier_ids):
                return run, runs
    return None, []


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
    if not files:
        raise Failure(Code.NOT_FOUND, f"{repo} has no workflows at that ref. They live in .gitea/workflows.")
    return await read_workflow(repo, commit, files[pick_workflow(given, files)])


async def _rerun_failed_jobs(call: Call, repo: Repo, run_id: int) -> str:
    """Rerun a finished run's failed jobs. Raise if reading the jobs back shows that any was not restarted."""
    async with call.app.lock(repo, "run", run_id):
        _, run = await gather(repo.require_writable("actions"), get_run(repo, run_id))
        if run.outcome not in (*FAILED, *PASSED):
            raise Failure(Code.CONFLICT, f"{run_line(run)} has not ended. get_ci_status can wait for it.")
        failed = [job for job in await jobs_of(repo, run) if job.outcome in FAILED]
        if not failed:
            raise Failure(Code.CONFLICT, f"{run_line(run)} has no failed job, so nothing was rerun.")
        write = call.gitea.write("POST", repo.api / "actions" / "runs" / run_id / "rerun-failed-jobs")
        after, error = await write_and_read(write, lambda: jobs_of(repo, run))
    # A restarted job has a new id or new times, even if it has already failed once more.
    untouched = [job for job in failed if job in after]
    started = _list_job_names([job for job in failed if job not in untouched]) or "nothing"
    return result_or_raise(
        f"Rerunning {started} of {repo} {run_line(run)} {repo.link('actions', 'runs', run.page)}",
        [f"rerunning {_list_job_names(untouched)}"] if untouched else [],
        error,
        changed_anything=untouched != failed,
    )


def _list_job_names(jobs: Sequence[Job]) -> str:
    return list_some([job.name for job in jobs], 10)
