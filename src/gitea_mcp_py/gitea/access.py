"""Who has access to a repository. Gitea's own answer leaves out the rights that a team has for single units."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.client import Gitea, none_if_unreadable
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Model, User, nested
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among
from gitea_mcp_py.output.words import join_parts, quote_name

LEVELS = ("none", "read", "write", "admin", "owner")


class OrganisationTeam(Model):
    id: int
    name: str
    organisation: str = nested("organization", "username")
    includes_all_repositories: bool = False
    permission: str = "none"
    units_map: dict[str, str] = {}  # noqa: RUF012

    @property
    def level(self) -> str:
        """Return the team's access to the code."""
        return self.permission if self.permission in ("admin", "owner") else self.units_map.get("repo.code", "none")

    @property
    def further_rights(self) -> str:
        """Name the rights that go beyond its access to the code, as in "write on issues releases"."""
        units = defaultdict(list)
        for unit, level in sorted(self.units_map.items()):
            if level in LEVELS and LEVELS.index(level) > LEVELS.index(self.level) and "ext_" not in unit:
                units[level].append(unit.removeprefix("repo."))
        return ", ".join(f"{level} on {' '.join(names)}" for level, names in units.items())

    def describe_access(self) -> str:
        repositories = "all repositories" if self.includes_all_repositories else "its repositories"
        access = "no access to the code of" if self.level == "none" else f"{self.level} access to"
        return join_parts(f"That team has {access} {repositories}", self.further_rights, by=", and ") + "."

    def __str__(self) -> str:
        return f"the team {quote_name(self.name)} of {self.organisation}"


class DeployKey(Model):
    title: str
    read_only: bool


class _Permission(Model):
    permission: str


class Grant(NamedTuple):
    level: str
    logins: Sequence[str] | None
    """None for a team whose members the user may not see."""
    team: str = ""
    """Empty for access that was given to the user directly."""
    further_rights: str = ""


async def team_at(gitea: Gitea, route: Route) -> OrganisationTeam | None:
    """Return the team that a route names by its id, if it names one that can be read."""
    if not route.matches("teams/*/**"):
        return None
    team = API / "teams" / route.segments[1]
    return await gitea.site_reads.once(team.path, lambda: none_if_unreadable(gitea.get(OrganisationTeam, team)))


async def access_to(repo: Repo) -> list[Grant]:
    """Return each grant of access to a repository, by its level for the code, the strongest first."""
    gitea = repo.gitea
    teams, collaborators = await gather(
        gitea.get_or_none(list[OrganisationTeam], repo.api / "teams", absent=(404, 405)),
        gitea.get_all(User, repo.api / "collaborators"),
    )
    members, permissions = await gather(
        gather_all(_members_of(repo, team.id) for team in teams or ()),
        gather_all(
            gitea.get(_Permission, repo.api / "collaborators" / user.login / "permission") for user in collaborators
        ),
    )
    grants = [
        Grant(team.level, logins, team.name, team.further_rights)
        for team, logins in zip(teams or (), members, strict=True)
    ]
    grants += [Grant(found.permission, [user.login]) for user, found in zip(collaborators, permissions, strict=True)]
    if teams is None:
        grants.append(Grant("owner", [repo.owner]))
    grants = [grant for grant in grants if grant.level != "none" or grant.further_rights]
    return sorted(grants, key=lambda grant: -LEVELS.index(grant.level))


async def grants_of(repo: Repo, login: str) -> str:
    """Describe one user's access to a repository, or return "" if they were given none."""
    grants = [grant for grant in await access_to(repo) if is_among(login, grant.logins or ())]
    return " and ".join(
        join_parts(
            "" if grant.level == "none" else f"{grant.level} access",
            f"({grant.further_rights})" if grant.further_rights else "",
            f"through the team {grant.team}" if grant.team else "directly",
            by=" ",
        )
        for grant in grants
    )


async def deploy_keys_of(repo: Repo) -> list[DeployKey]:
    return await none_if_unreadable(repo.gitea.get_all(DeployKey, repo.api / "keys")) or []


async def _members_of(repo: Repo, team_id: int) -> list[str] | None:
    async def read() -> list[str]:
        return [user.login for user in await repo.gitea.get_all(User, API / "teams" / team_id / "members")]

    return await repo.gitea.site_reads.once(("team", team_id), lambda: none_if_unreadable(read()))
