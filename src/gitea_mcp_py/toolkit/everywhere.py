"""`*` and `owner/*` in place of one repository."""

from typing import NamedTuple

from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.names import find_user, login_of


class Everywhere(NamedTuple):
    owner: str = ""
    owner_id: int = 0
    """0 where the token may not look the owner up."""

    def holds(self, repository: str) -> bool:
        return not self.owner or repository.lower().startswith(f"{self.owner.lower()}/")

    def __str__(self) -> str:
        return f"{self.owner}/*" if self.owner else "all repositories"


async def everywhere(gitea: Gitea, repo: str) -> Everywhere | None:
    """None if `repo` names a single repository."""
    owner, _, name = repo.strip().rpartition("/")
    if name != "*" or "/" in owner:
        return None
    if owner in ("", "*"):
        return Everywhere()
    login = await login_of(gitea, owner)
    user = await find_user(gitea, login)
    return Everywhere(user.login, user.id) if user else Everywhere(login)
