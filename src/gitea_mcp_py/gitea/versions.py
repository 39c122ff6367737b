"""Which server this is, and the version that each newer route needs."""

import re
from dataclasses import dataclass

from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.models import Version
from gitea_mcp_py.gitea.route import API, Route

# Pattern, first Gitea, first Forgejo. None: not known to be in any.
FIRST_VERSIONS = (
    ("R/actions/runs/*/cancel|force-cancel|approve", "newer than 1.27", "16"),
    ("R/projects/**", "newer than 1.27", None),
    ("R/pulls/*/comments/*/replies", "1.27", None),
    ("R/issues/*/assignees", "1.27", None),
    ("R/actions/workflows/*/runs", "1.27", None),
    ("token", "1.27", None),
    ("R/actions/runs/*/rerun|rerun-failed-jobs", "1.26", None),
    ("R/actions/runs/*/jobs/*/rerun", "1.26", None),
    ("R/pulls/comments/*/resolve|unresolve", "1.26", None),
    ("R/actions/runs/*/jobs", "1.25", "16"),
    ("R/actions/runs/**", "1.25", "12"),
    ("R/actions/jobs/*/logs", "1.24", "16"),
    ("R/actions/jobs/**", "1.25", None),
    ("R/contents-ext/**", "1.25", None),
    ("R/actions/workflows/*/dispatches", "1.24", "11"),
    ("R/actions/workflows/**", "1.24", None),
    ("R/actions/artifacts/**", "1.24", "16"),
    ("R/file-contents", "1.24", None),
    ("R/issues/*/lock", "1.24", None),
    ("R/actions/tasks", "1.23", "11"),
    ("R/compare/**", "1.22", "11"),
)


@dataclass(frozen=True)
class Server:
    version: str

    @property
    def is_forgejo(self) -> bool:
        return "+gitea-" in self.version

    def is_gitea_since(self, *first: int) -> bool:
        # After 1.27 comes 28.0, which compares as it should.
        return not self.is_forgejo and tuple(map(int, re.findall(r"\d+", self.version)[:2])) >= first

    def lacks(self, route: Route) -> str:
        """Why this server does not know the route, if a newer one does."""
        for pattern, gitea, forgejo in FIRST_VERSIONS:
            if route.matches(pattern):
                needed = f"Forgejo {forgejo}" if self.is_forgejo and forgejo else f"Gitea {gitea}"
                return f"That needs {needed}; this server is {self}."
        return ""

    def __str__(self) -> str:
        return f"Forgejo {self.version.partition('+')[0]}" if self.is_forgejo else f"Gitea {self.version}"


async def server_of(gitea: Gitea) -> Server:
    return Server((await gitea.get(Version, API / "version")).version)
