"""`*` and `owner/*` in place of one repository."""

from typing import NamedTuple

from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.names import find_user, resolve_login


class RepoWildcard(NamedTuple):
    """All the repositories of one owner, or of everyone."""

    owner: str = ""
    owner_id: int = 0
    """0 if the token may not look up the owner."""

    def matches(self, repository: str) -> bool:
        return not self.owner or repository.lower().startswith(f"{self.owner.lower()}/")

    def __str__(self) -> str:
        return f"{self.owner}/*" if self.owner else "all repositories"


async def parse_wildcard(gitea: Gitea, repo: str) -> RepoWildcard | None:
    """Return the wildcard that `repo` is, or None if it names a single repository."""
    owner, _, name = repo.strip().rpartition("/")
    if name != "*" or "/" in owner:
        return None
    if owner in ("", "*"):
        return RepoWildcard()
    login = await resolve_login(gitea, owner)
    user = await find_user(gitea, login)
    return RepoWildcard(user.login, user.id) if user else RepoWildcard(login)
