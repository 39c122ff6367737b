"""Filters that really filter. Gitea ignores names that it does not know, so each is resolved or applied here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gitea_mcp_py.app import Call
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.diagnosis import switched_off
from gitea_mcp_py.gitea.models import Issue, User
from gitea_mcp_py.gitea.names import ME, Labels, find_user, labels_of, login_of, milestones_of, pick_milestone
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.route import API, Route
from gitea_mcp_py.gitea.together import each, together
from gitea_mcp_py.text.budget import Report
from gitea_mcp_py.text.words import quoted, suggest
from gitea_mcp_py.views.listing import listing
from gitea_mcp_py.views.parameters import EVERYWHERE

MOST_WORDS = 8
QUALIFIER = re.compile(r"-?(is|label|state|author|assignee|milestone|repo|no|in|sort|type):\S")


def _means_without(given: str, real_names: Iterable[str] = ()) -> bool:
    return given.strip().lower() == "none" and "none" not in map(str.lower, real_names)


def _among(issues: Sequence[Issue]) -> Callable[[Issue], bool]:
    ids = {issue.id for issue in issues}
    return lambda issue: issue.id in ids


@dataclass
class IssueSearch:
    """Each filter narrows `route` where Gitea can be trusted with it, and adds a test where it cannot."""

    call: Call
    repo: Repo | None
    route: Route
    tests: list[Callable[[Issue], object]] = field(default_factory=list)
    _unchecked: list[tuple[str, str, set[str]]] = field(default_factory=list)

    @classmethod
    async def start(cls, call: Call, repo_name: str, kind: str, state: str) -> "IssueSearch":
        repo = None if repo_name.strip() == EVERYWHERE else await call.repo(repo_name)
        route = repo.api / "issues" if repo else API / "repos" / "issues" / "search"
        return cls(call, repo, route.where(type=kind, state=state))

    async def narrow(
        self, *, labels: Sequence[str] = (), milestone: str = "", assignee: str = "", author: str = "", since: str = ""
    ) -> None:
        self._ask(since=self.call.since(since))
        await together(
            self._labels(labels),
            self._milestone(milestone),
            self._person("assigned", assignee, lambda issue: [user.login for user in issue.assignees]),
            self._person("created", author, lambda issue: [issue.author]),
        )

    async def words(self, query: str) -> None:
        """Gitea searches for one phrase, so each word is a search of its own. Punctuation alone would find nothing."""
        words = sorted((word for word in dict.fromkeys(query.split()) if re.search(r"\w", word)), key=len, reverse=True)
        if query.strip(" *") and not words:
            raise Failure(Code.INVALID, "Gitea searches only for words, not for punctuation. Give one.")
        if qualifier := next(filter(QUALIFIER.match, words), None):
            raise Failure(
                Code.INVALID,
                f"query takes plain words, not {quoted(qualifier)}. Use the other arguments to filter.",
            )
        if len(words) > MOST_WORDS:
            raise Failure(Code.TOO_LARGE, f"A query may have {MOST_WORDS} words, and all must match. Use fewer.")
        for found in await each(self.call.gitea.all(Issue, self.route.where(q=word)) for word in words[1:]):
            self.tests.append(_among(found))
        self._ask(q=words[0] if words else None)

    async def report(
        self, head: str, show: Callable[[Issue], str], order: Callable[[Issue], Any] | None = None, limit: int = 0
    ) -> Report:
        report = await listing(
            self.call,
            Issue,
            self.route,
            show,
            head=f"{head} in {self.repo or 'all repositories'}",
            tests=self.tests,
            order=order,
            limit=limit,
        )
        if not report.rows and not report.more and not self.call.position:
            await self._explain_nothing()
        return report

    async def _explain_nothing(self) -> None:
        if self.repo and (off := switched_off(await self.repo.info(), self.route)):
            raise off
        for kind, name, seen in self._unchecked:
            if seen and name.strip().casefold() not in map(str.casefold, seen):
                raise Failure(
                    Code.NOT_FOUND, f"None of these has the {kind} {quoted(name)}. {suggest(name, sorted(seen))}"
                )

    def _ask(self, **parameters: object) -> None:
        self.route = self.route.where(**parameters)

    def _test_by_name(self, kind: str, name: str, names_of: Callable[[Issue], list[str]]) -> None:
        """Across repositories there is no list to check a name against, but for the names on the issues themselves."""
        seen: set[str] = set()
        self._unchecked.append((kind, name, seen))

        def has_it(issue: Issue) -> bool:
            seen.update(names := names_of(issue))
            return name.strip().casefold() in map(str.casefold, names)

        self.tests.append(has_it)

    async def _labels(self, names: Sequence[str]) -> None:
        known = await labels_of(self.repo, wanted=names) if self.repo else Labels()
        if len(names) == 1 and _means_without(names[0], (label.name for label in known.all)):
            self.tests.append(lambda issue: not issue.labels)
            return
        if not self.repo:
            for name in names:
                self._test_by_name("label", name, lambda issue: [label.name for label in issue.labels])
            return
        wanted = {label.name for label in known.pick(names)}
        # Gitea drops an organisation's label and one with a comma, and finds nothing for a name that two share.
        every_name = [label.name for label in known.all]
        safe = {label.name for label in known.own if label.name in wanted and "," not in label.name}
        safe = {name for name in safe if every_name.count(name) == 1}
        self._ask(labels=",".join(sorted(safe)))
        if wanted - safe:
            self.tests.append(lambda issue: wanted <= {label.name for label in issue.labels})

    async def _milestone(self, title: str) -> None:
        milestones = await milestones_of(self.repo) if title and self.repo else []
        if _means_without(title, (milestone.title for milestone in milestones)):
            self.tests.append(lambda issue: not issue.milestone)
        elif title and not self.repo:
            self._test_by_name("milestone", title, lambda issue: [issue.milestone.title] if issue.milestone else [])
        elif title:
            wanted = pick_milestone(title, milestones)
            if any(other.title == str(wanted.id) for other in milestones):  # Gitea reads an id as a title first
                self.tests.append(lambda issue: issue.milestone and issue.milestone.id == wanted.id)
            else:
                self._ask(milestones=wanted.id)

    async def _person(self, role: str, name: str, people_of: Callable[[Issue], list[str]]) -> None:
        if not name:
            return
        if _means_without(name):
            self.tests.append(lambda issue: not people_of(issue))
            return
        if not self.repo and name.strip().lower() == ME:
            self._ask(**{role: True})
            return
        login = await login_of(self.call.gitea, name)
        if not self.repo:
            self.tests.append(lambda issue: login.lower() in map(str.lower, people_of(issue)))
            await find_user(self.call.gitea, login)
            return
        # An unknown user is a 404 here, which spares us the read:user scope.
        if await self.call.gitea.find(list[Issue], self.route.where(limit=1, **{f"{role}_by": login})) is None:
            await self.repo.info()
            known = [user.login for user in await self.call.gitea.unpaged(User, self.repo.api / "assignees")]
            raise Failure(Code.NOT_FOUND, f"There is no user {quoted(login)}. {suggest(login, known)}")
        self._ask(**{f"{role}_by": login})
