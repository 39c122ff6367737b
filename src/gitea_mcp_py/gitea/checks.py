"""The checks of a commit. Gitea's own summary looks at one page of them, so the state is worked out here."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from gitea_mcp_py.gitea.models import Branch, Status, Work
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.text.words import joined

FAILED = ("failure", "error", "cancelled")
PASSED = ("success", "warning", "skipped")
JOB_PAGE = re.compile(r"/([^/]+/[^/]+)/actions/runs/(\d+)/jobs/(\d+)$")


@dataclass(frozen=True)
class Check:
    name: str
    outcome: str
    description: str = ""
    url: str = ""
    job: Work | None = None
    run: Work | None = None

    @property
    def failed(self) -> bool:
        return self.outcome in FAILED

    @property
    def pending(self) -> bool:
        return self.outcome not in (*FAILED, *PASSED)

    def page(self, repo: Repo) -> tuple[str, str] | None:
        """For a job of Actions, the run and job as its web address numbers them."""
        found = JOB_PAGE.search(self.url)
        return (found[2], found[3]) if found and found[1].lower() == repo.full_name.lower() else None


async def checks_of(repo: Repo, sha: str) -> list[Check]:
    """The latest status of each context."""
    statuses = await repo.gitea.all(Status, (repo.api / "commits" / sha / "statuses").where(sort="highestindex"))
    latest = {status.context: status for status in sorted(statuses, key=lambda status: status.id)}
    return [Check(status.context, status.status, status.description, status.target_url) for status in latest.values()]


def summary(checks: Sequence[Check]) -> str:
    if not checks:
        return "no checks, which is not the same as passing"
    counts = Counter("failed" if check.failed else "pending" if check.pending else check.outcome for check in checks)
    state = "failing" if counts["failed"] else "pending" if counts["pending"] else "passing"
    if counts["skipped"] == len(checks):
        state = "nothing ran"
    words = {"failed": "failed", "pending": "pending", "success": "passed", "warning": "warned", "skipped": "skipped"}
    return f"{state} ({joined(*(counts[key] and f'{counts[key]} {word}' for key, word in words.items()))})"


def is_required(branch: Branch | None, check: Check) -> bool:
    if not branch or not branch.enable_status_check:
        return False
    return not branch.status_check_contexts or any(_names(pattern, check) for pattern in branch.status_check_contexts)


def missing_checks(branch: Branch | None, checks: Sequence[Check]) -> list[str]:
    """Those that the branch's protection requires and that have not reported."""
    patterns = branch.status_check_contexts or ["*"] if branch and branch.enable_status_check else []
    return [pattern for pattern in patterns if not any(_names(pattern, check) for check in checks)]


def _names(pattern: str, check: Check) -> bool:
    return pattern == check.name or fnmatchcase(check.name, pattern)
