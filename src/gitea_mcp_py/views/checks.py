"""How checks read, and which of them stand in the way of a merge."""

from collections.abc import Sequence

from gitea_mcp_py.gitea.checks import Check, missing_checks
from gitea_mcp_py.gitea.models import Branch
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.text.words import clip, joined, one_line, some


def worst_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: (not check.failed, not check.pending))


def check_line(repo: Repo, check: Check) -> str:
    page = check.page(repo)
    if check.job and check.run:
        where = f"job_id {check.job.id}, run_id {check.run.id}"
    elif page:
        where = repo.link("actions", "runs", page[0], "jobs", page[1]) if check.failed else ""
    else:
        where = one_line(check.url)
    description = not page and one_line(clip(check.description, 300))  # Actions only says how long it took
    return joined(joined(check.outcome, one_line(check.name), where and f"({where})", by=" "), description, by=": ")


def check_obstacles(checks: Sequence[Check], base: Branch | None) -> list[str]:
    groups = {
        "failing checks": [check.name for check in checks if check.failed],
        "pending checks": [check.name for check in checks if check.pending],
        "required checks that have not reported": missing_checks(base, checks),
    }
    return [f"{kind}: {some(names, 5)}" for kind, names in groups.items() if names]
