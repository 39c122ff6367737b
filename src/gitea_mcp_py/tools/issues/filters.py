"""Turns the filter arguments of list_issues and list_pull_requests into filters.

Gitea ignores a name that it does not know, so each name is looked up first.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from gitea_mcp_py.concurrency import gather, gather_all
from gitea_mcp_py.gitea.client import Gitea, none_if_scope_missing, none_if_unreadable
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.gitea.names import (
    ME,
    Labels,
    find_user,
    labels_of,
    login_by_full_name,
    milestones_of,
    my_login,
    pick_milestone,
    resolve_login,
    users_for,
)
from gitea_mcp_py.output.choices import is_among, is_same_name, suggest
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.toolkit import Code, Failure, Repo
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, repositories_in

Test = Callable[[Any], object]
NamesOf = Callable[[Issue], list[str]]


REPOSITORIES_ASKED = 100


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The filter arguments, as the caller gave them."""

    query: str = ""
    labels: Sequence[str] = ()
    milestone: str = ""
    assignee: str = ""
    author: str = ""
    mentioned: str = ""
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Filter:
    """One condition on issues. Gitea applies it if it has `parameters`. Otherwise this server runs its `test`."""

    test: Test | None = None
    """None for a condition that only Gitea can judge."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    """For Gitea's list of issues, which holds pull requests too."""


@dataclass(frozen=True)
class NameTest:
    """Tests for a label or milestone across repositories, where the name cannot be looked up first."""

    kind: str
    name: str
    names_of: NamesOf
    names_seen: set[str] = field(default_factory=set)

    def __call__(self, issue: Issue) -> bool:
        names = self.names_of(issue)
        self.names_seen.update(names)
        return is_among(self.name, names)

    async def refuse_if_unknown(self, gitea: Gitea, where: RepoWildcard) -> None:
        """Raise if no issue that was looked at has the name, and none of the repositories knows it either."""
        if not self.names_seen or is_among(self.name, self.names_seen):
            return
        repositories = (await none_if_scope_missing(repositories_in(gitea, where)) or []) if where.owner else []
        found = await gather_all(
            none_if_unreadable(self._names_in(Repo.known(gitea, info))) for info in repositories[:REPOSITORIES_ASKED]
        )
        known = self.names_seen.union(*filter(None, found))
        if not is_among(self.name, known):
            choices = suggest(self.name, sorted(known))
            raise Failure(Code.NOT_FOUND, f"None of these has the {self.kind} {quote_name(self.name)}. {choices}")

    async def _names_in(self, repo: Repo) -> list[str]:
        if self.kind == "label":
            return [label.name for label in (await labels_of(repo)).all]
        return [milestone.title for milestone in await milestones_of(repo)]


async def resolve_filters(gitea: Gitea, repo: Repo | None, route: Route, criteria: Criteria) -> list[Filter]:
    """Return the filters for everything but the query. `repo` is None for a search across repositories."""
    filters = []
    if since := criteria.since:
        filters.append(Filter(lambda issue: issue.updated_at >= since, {"since": since}))
    if until := criteria.until:
        filters.append(Filter(lambda issue: issue.updated_at <= until, {"before": until}))
    by_name = await gather(
        _mention_filters(gitea, repo, route, criteria.mentioned),
        _label_filters(repo, criteria.labels),
        _milestone_filters(repo, criteria.milestone),
        _user_filters(gitea, repo, route, "assigned", criteria.assignee, _assignee_names),
        _user_filters(gitea, repo, route, "created", criteria.author, lambda issue: [issue.author]),
    )
    return [*filters, *itertools.chain(*by_name)]


async def _label_filters(repo: Repo | None, names: Sequence[str]) -> list[Filter]:
    if not names:
        return []
    known = await labels_of(repo) if repo else Labels()
    if len(names) == 1 and _means_without(names[0], (label.name for label in known.all)):
        return [Filter(lambda issue: not issue.labels)]
    if not repo:
        return [Filter(NameTest("label", name, _label_names)) for name in names]
    wanted = {label.name for label in known.pick(names)}

    def has_all(issue: Issue) -> bool:
        return all(is_among(name, _label_names(issue)) for name in wanted)

    safe = wanted & _labels_gitea_can_filter_by(known)
    by_gitea = Filter(has_all, {"labels": ",".join(sorted(safe))})
    return [by_gitea] if safe == wanted else [by_gitea, Filter(has_all)]


def _labels_gitea_can_filter_by(labels: Labels) -> set[str]:
    """Leave out an organisation's labels and those with a comma, which Gitea ignores, and names that two share."""
    counts = Counter(label.name.casefold() for label in labels.all)
    return {label.name for label in labels.own if "," not in label.name and counts[label.name.casefold()] == 1}


async def _milestone_filters(repo: Repo | None, title: str) -> list[Filter]:
    if not title:
        return []
    milestones = await milestones_of(repo) if repo else []
    if _means_without(title, (milestone.title for milestone in milestones)):
        return [Filter(lambda issue: not issue.milestone)]
    if not repo:
        return [Filter(NameTest("milestone", title, lambda issue: [issue.milestone.title] if issue.milestone else []))]
    namesakes = [milestone for milestone in milestones if is_same_name(milestone.title, title)]
    ids = [str(milestone.id) for milestone in namesakes or [pick_milestone(title, milestones)]]

    def is_in_it(issue: Issue) -> bool:
        return issue.milestone is not None and str(issue.milestone.id) in ids

    if any(other.title in ids for other in milestones):  # Gitea reads an id as a title first
        return [Filter(is_in_it)]
    return [Filter(is_in_it, {"milestones": ",".join(ids)})]


async def _user_filters(
    gitea: Gitea, repo: Repo | None, route: Route, role: str, name: str, users_of: NamesOf
) -> list[Filter]:
    """Return the filter for an author or assignee. `role` is Gitea's word for it: "created" or "assigned"."""
    if not name:
        return []
    if _means_without(name):
        return [Filter(lambda issue: not users_of(issue))]
    if not repo and name.strip().lower() == ME:
        return [Filter(parameters={role: True})]
    login = await resolve_login(gitea, name)

    def is_theirs(issue: Issue) -> bool:
        return is_among(login, users_of(issue))

    if not repo:
        await find_user(gitea, login)
        return [Filter(is_theirs)]
    await _require_user(repo, route, role, login)
    return [Filter(is_theirs, {f"{role}_by": login})]


async def _mention_filters(gitea: Gitea, repo: Repo | None, route: Route, name: str) -> list[Filter]:
    if not name:
        return []
    if repo:
        login = await resolve_login(gitea, name)
        await _require_user(repo, route, "mentioned", login)
        return [Filter(parameters={"mentioned_by": login})]
    if name.strip().lower() == ME or is_same_name(await resolve_login(gitea, name), await my_login(gitea)):
        return [Filter(parameters={"mentioned": True})]
    raise Failure(Code.INVALID, "Across repositories, Gitea finds only mentions of @me. Name a repository.")


async def _require_user(repo: Repo, route: Route, role: str, login: str) -> None:
    """Refuse an unknown user. The list of issues answers 404 for one, so the scope read:user is not needed."""

    async def is_unknown() -> bool:
        return await repo.gitea.get_or_none(object, route.where(limit=1, **{f"{role}_by": login})) is None

    if await none_if_scope_missing(is_unknown()):
        await repo.info()  # raises if it is the repository that is missing
        known = await users_for(repo, "assignee")
        meant = login_by_full_name(known, login)
        advice = f"Give the login {meant}." if meant else suggest(login, [user.login for user in known])
        raise Failure(Code.NOT_FOUND, f"There is no user {quote_name(login)}. {advice}")


def _label_names(issue: Issue) -> list[str]:
    return [label.name for label in issue.labels]


def _assignee_names(issue: Issue) -> list[str]:
    return [user.login for user in issue.assignees]


def _means_without(given: str, real_names: Iterable[str] = ()) -> bool:
    """Return whether the caller asks for issues without any, and not for something that is really named "none"."""
    return is_same_name(given, "none") and not is_among("none", real_names)
