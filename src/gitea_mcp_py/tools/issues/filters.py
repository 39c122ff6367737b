"""The filters of issues and pull requests. Gitea ignores names that it does not know, so each is resolved here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import unless_out_of_scope
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.http.together import together
from gitea_mcp_py.gitea.models import Issue, User
from gitea_mcp_py.gitea.names import ME, Labels, find_user, labels_of, login_of, milestones_of, my_login, pick_milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.choices import is_among, is_same_name, suggest
from gitea_mcp_py.output.words import quoted
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.everywhere import everywhere
from gitea_mcp_py.tools.issues.queries import parse_query

Filter = Callable[[Any], object]


@dataclass
class IssueFilters:
    """Each filter narrows `route` where Gitea can be trusted with it, and is applied here where it cannot."""

    call: Call
    repo: Repo | None
    route: Route
    """In the list of issues, which holds pull requests too."""
    place: str
    filters: list[Filter] = field(default_factory=list)
    left_to_gitea: list[Filter] = field(default_factory=list)
    """What `route` does already, for a list that is read another way."""
    pin: dict[str, object] = field(default_factory=dict)
    words: list[list[str]] = field(default_factory=list)
    unchecked: list[tuple[str, str, set[str]]] = field(default_factory=list)
    """Each kind and name that no list could confirm, with the names of that kind that were seen."""

    @classmethod
    async def start(cls, call: Call, repo_name: str, kind: str, state: str) -> Self:
        if many := await everywhere(call.gitea, repo_name):
            route = (API / "repos" / "issues" / "search").where(owner=many.owner, type=kind, state=state)
            return cls(call, None, route, str(many))
        repo = await call.repo(repo_name)
        return cls(call, repo, (repo.api / "issues").where(type=kind, state=state), str(repo))

    async def narrow(
        self,
        *,
        query: str = "",
        labels: Sequence[str] = (),
        milestone: str = "",
        assignee: str = "",
        author: str = "",
        mentioned: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> None:
        self.words = parse_query(query)
        if since:
            self.pin["since"] = since
            self._ask(lambda issue: issue.updated_at >= since, since=since)
        if until:
            self.pin["until"] = until
            self._ask(lambda issue: issue.updated_at <= until, before=until)
        await together(
            self._mentioned(mentioned),
            self._labels(labels),
            self._milestone(milestone),
            self._person("assigned", assignee, lambda issue: [user.login for user in issue.assignees]),
            self._person("created", author, lambda issue: [issue.author]),
        )

    def merged_between(self, since: datetime | None, until: datetime | None) -> None:
        if until:
            self.pin["until"] = until
        self.filters.append(lambda pull: pull.status == "merged")
        self.filters.append(lambda pull: (since or pull.ended_at) <= pull.ended_at <= (until or pull.ended_at))

    def _ask(self, same_here: Filter, **parameters: object) -> None:
        self.route = self.route.where(**parameters)
        self.left_to_gitea.append(same_here)

    def _filter_by_name(self, kind: str, name: str, names_of: Callable[[Issue], list[str]]) -> None:
        """Across repositories there is no list to check a name against, but for the names on the issues themselves."""
        seen: set[str] = set()
        self.unchecked.append((kind, name, seen))

        def has_it(issue: Issue) -> bool:
            names = names_of(issue)
            seen.update(names)
            return is_among(name, names)

        self.filters.append(has_it)

    async def _labels(self, names: Sequence[str]) -> None:
        if not names:
            return
        known = await labels_of(self.repo) if self.repo else Labels()
        if len(names) == 1 and _means_without(names[0], (label.name for label in known.all)):
            self.filters.append(lambda issue: not issue.labels)
            return
        if not self.repo:
            for name in names:
                self._filter_by_name("label", name, lambda issue: [label.name for label in issue.labels])
            return
        wanted = {label.name for label in known.pick(names)}

        def has_all(issue: Issue) -> bool:
            return wanted <= {label.name for label in issue.labels}

        # Gitea drops an organisation's label and one with a comma, and finds nothing for a name that two share.
        every_name = [label.name for label in known.all]
        own = {label.name for label in known.own if label.name in wanted}
        safe = {name for name in own if "," not in name and every_name.count(name) == 1}
        self._ask(has_all, labels=",".join(sorted(safe)))
        if wanted - safe:
            self.filters.append(has_all)

    async def _milestone(self, title: str) -> None:
        if not title:
            return
        milestones = await milestones_of(self.repo) if self.repo else []
        if _means_without(title, (milestone.title for milestone in milestones)):
            self.filters.append(lambda issue: not issue.milestone)
            return
        if not self.repo:
            self._filter_by_name("milestone", title, lambda issue: [issue.milestone.title] if issue.milestone else [])
            return
        wanted = pick_milestone(title, milestones)

        def is_in_it(issue: Issue) -> bool:
            return issue.milestone is not None and issue.milestone.id == wanted.id

        if any(other.title == str(wanted.id) for other in milestones):  # Gitea reads an id as a title first
            self.filters.append(is_in_it)
        else:
            self._ask(is_in_it, milestones=wanted.id)

    async def _person(self, role: str, name: str, people_of: Callable[[Issue], list[str]]) -> None:
        if not name:
            return
        if _means_without(name):
            self.filters.append(lambda issue: not people_of(issue))
            return
        if not self.repo and name.strip().lower() == ME:
            self.route = self.route.where(**{role: True})
            return
        login = await login_of(self.call.gitea, name)

        def is_theirs(issue: Issue) -> bool:
            return is_among(login, people_of(issue))

        if not self.repo:
            await find_user(self.call.gitea, login)
            self.filters.append(is_theirs)
            return
        await self._require_user(self.repo, role, login)
        self._ask(is_theirs, **{f"{role}_by": login})

    async def _mentioned(self, name: str) -> None:
        if not name:
            return
        if self.repo:
            login = await login_of(self.call.gitea, name)
            await self._require_user(self.repo, "mentioned", login)
            self.route = self.route.where(mentioned_by=login)
        elif name.strip().lower() == ME or await self._is_me(name):
            self.route = self.route.where(mentioned=True)
        else:
            raise Failure(Code.INVALID, "Across repositories, Gitea finds only mentions of @me. Name a repository.")

    async def _is_me(self, name: str) -> bool:
        return (await login_of(self.call.gitea, name)).lower() == (await my_login(self.call.gitea)).lower()

    async def _require_user(self, repo: Repo, role: str, login: str) -> None:
        """An unknown user is a 404 here, which spares us the read:user scope."""
        if await unless_out_of_scope(self._is_unknown(self.route.where(limit=1, **{f"{role}_by": login}))):
            await repo.info()
            known = [user.login for user in await self.call.gitea.get_list(User, repo.api / "assignees")]
            raise Failure(Code.NOT_FOUND, f"There is no user {quoted(login)}. {suggest(login, known)}")

    async def _is_unknown(self, probe: Route) -> bool:
        return await self.call.gitea.get_or_none(object, probe) is None


def _means_without(given: str, real_names: Iterable[str] = ()) -> bool:
    return is_same_name(given, "none") and not is_among("none", real_names)
