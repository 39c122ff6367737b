"""How checks read."""

from collections.abc import Sequence

from gitea_mcp_py.gitea.models import Run, Task
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import clip, joined, one_line, short
from gitea_mcp_py.tools.ci.checks import Check


def worst_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: (not check.failed, not check.pending))


def check_line(repo: Repo, check: Check) -> str:
    if check.job and check.run:
        where = f"job_id {check.job.id}, run_id {check.run.id}"
    elif check.page:
        where = repo.link("actions", "runs", check.page.run, "jobs", check.page.job) if check.failed else ""
    else:
        where = one_line(check.url)
    # Of a job of Actions, the description says only how long it took.
    description = "" if check.page else one_line(clip(check.description, 300))
    return joined(joined(check.outcome, one_line(check.name), where and f"({where})", by=" "), description, by=": ")


def run_line(run: Run) -> str:
    number = f"run {run.page}" if isinstance(run, Task) else f"run_id {run.id}"
    return f"{number} ({joined(one_line(run.workflow), run.event, one_line(run.ref))} at {short(run.head_sha)})"
