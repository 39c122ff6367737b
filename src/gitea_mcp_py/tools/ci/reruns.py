"""Running a run's failed jobs again."""

from collections.abc import Sequence

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Job, Run
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.site import server_of
from gitea_mcp_py.output.words import some
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.outcome import change, settled
from gitea_mcp_py.tools.ci.checks import FAILED
from gitea_mcp_py.tools.ci.rendering import run_line


async def rerun_failed_jobs(call: Call, repo: Repo, run_id: int) -> str:
    (await server_of(call.gitea)).require(Ability.RERUN, "rerun jobs through its API")
    route = repo.api / "actions" / "runs" / run_id
    async with call.app.lock(repo, "run", run_id):
        _, run, before = await together(
            repo.writable("actions"), call.gitea.get(Run, route), call.gitea.get_all(Job, route / "jobs")
        )
        failed = [job for job in before if job.outcome in FAILED]
        if run.status != "completed":
            raise Failure(Code.CONFLICT, f"{run_line(run)} has not ended. get_ci_status can wait for it.")
        if not failed:
            raise Failure(Code.CONFLICT, f"{run_line(run)} has no failed job, so nothing was rerun.")
        write = call.gitea.write("POST", route / "rerun-failed-jobs")
        after, error = await change(write, lambda: call.gitea.get_all(Job, route / "jobs"))
    # A job that is run again differs from its old self, even if it has already failed once more.
    untouched = [job for job in failed if job in after]
    return settled(
        f"Rerunning {_names([job for job in failed if job not in untouched]) or 'nothing'} of {repo} {run_line(run)} "
        + repo.link("actions", "runs", run.page),
        [f"rerunning {_names(untouched)}"] if untouched else [],
        error,
        is_changed=untouched != failed,
    )


def _names(jobs: Sequence[Job]) -> str:
    return some([job.name for job in jobs], 10)
