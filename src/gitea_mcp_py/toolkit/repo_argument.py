"""What the `repo` argument means when it is left out, or is `*` or `owner/*`."""

from pathlib import Path
from typing import NamedTuple

from gitea_mcp_py.config.workspace import Workspace
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.checkout_remotes import repositories_of_checkout
from gitea_mcp_py.gitea.client import Gitea
from gitea_mcp_py.gitea.http.route import API
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.names import find_user, resolve_login
from gitea_mcp_py.output.words import list_some


class RepoWildcard(NamedTuple):
    """All the repositories of one owner, or of everyone."""

    owner: str = ""
    owner_id: int = 0
    """0 if the token may not look up the owner."""

    def matches(self, repository: str) -> bool:
        return not self.owner or repository.lower().startswith(f"{self.owner.lower()}/")

    def __str__(self) -> str:
        return f"{self.owner}/*" if self.owner else "all repositories"


class DefaultRepo(NamedTuple):
    name: str = ""
    doubt: str = ""
    """Why it may be the wrong repository. If this is set, a write must name its repository."""


async def guess_repo(gitea: Gitea, workspace: Workspace) -> DefaultRepo:
    """Guess the default repository from the git remotes of the user's folders."""
    guesses = [await _guess_from_checkout(gitea, folder) for folder in workspace.folders]
    found = {guess.name.lower(): guess for guess in guesses if guess.name}
    if not found:
        return DefaultRepo()
    first, *others = found.values()
    if others:
        return DefaultRepo(first.name, f"the workspace also holds {list_some([other.name for other in others], 5)}")
    return DefaultRepo(first.name, first.doubt or workspace.doubt)


async def _guess_from_checkout(gitea: Gitea, folder: Path) -> DefaultRepo:
    names = await repositories_of_checkout(gitea, folder)
    if not names:
        return DefaultRepo()
    (first, name), *others = names.items()
    for remote, other in others:
        if other.lower() != name.lower() and (remote == "upstream" or first not in ("origin", "upstream")):
            return DefaultRepo(name, f"the checkout's {first} is {name}, and its {remote} is {other}")
    return DefaultRepo(name)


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


async def repositories_in(gitea: Gitea, where: RepoWildcard) -> list[Repository]:
    """Return the repositories that a wildcard stands for, in the order of their ids."""
    route = (API / "repos" / "search").where(sort="id", order="asc")
    if where.owner and not where.owner_id and (owner := await find_user(gitea, where.owner)):
        where = RepoWildcard(owner.login, owner.id)
    if where.owner_id:
        route = route.where(uid=where.owner_id, exclusive=True)
    found = [info for info in await gitea.get_all(Repository, route) if where.matches(info.full_name)]
    return sorted(found, key=lambda info: info.id)


async def require_repositories(gitea: Gitea, where: RepoWildcard) -> list[Repository]:
    if found := await repositories_in(gitea, where):
        return found
    raise Failure(Code.NOT_FOUND, f"You can see no repository in {where}. search_repos lists them.")
