"""Lists of the issues or pull requests that pass some filters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Batch
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import each, together
from gitea_mcp_py.gitea.models import Issue, Pull
from gitea_mcp_py.gitea.pulls import get_pull
from gitea_mcp_py.gitea.repository import switched_off
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.choices import is_among, suggest
from gitea_mcp_py.output.report import Report, lines
from gitea_mcp_py.output.words import quoted
from gitea_mcp_py.toolkit.listing import listing
from gitea_mcp_py.tools.issues.filters import Filter, IssueFilters

FEW_PULLS = 36


class IssueSearch(IssueFilters):
    async def candidates(self) -> Batch[Issue]:
        """The newest, as many as there is time for. `keeps` tells which of them pass the filters."""
        self.filters += map(among, await each(map(self._matching, self.words)))
        seconds = self.call.seconds_left * 0.7
        return await self.call.gitea.get_pages(Issue, self.route, count=LONGEST_LIST, seconds=seconds)

    def keeps(self, issue: Issue) -> bool:
        return all(keeps(issue) for keeps in self.filters)

    async def issues(
        self, head: str, show: Callable[[Issue], str], order: Callable[[Issue], Any] | None = None, limit: int = 0
    ) -> Report:
        head = f"{head} in {self.place}"
        # Gitea searches for one phrase, so each term is a search of its own. The longest is likely the rarest.
        groups = sorted(self.words, key=lambda terms: (len(terms), -len(terms[0])))
        if groups and len(groups[0]) > 1:
            first, *others = await each(map(self._matching, groups))
            filters = [*self.filters, *map(among, others)]
            found = [issue for issue in first if all(keeps(issue) for keeps in filters)]
            found.sort(key=order or (lambda issue: (-issue.created_at.timestamp(), -issue.id)))
            report = Report(f"{head}: {len(found)}", lines(*map(show, found)), limit=limit, is_list=True)
        else:
            route = self.route.where(q=await self._as_typed(groups[0][0])) if groups else self.route
            filters = [*self.filters, *map(among, await each(map(self._matching, groups[1:])))]
            if groups and groups[0][0].isdecimal():
                filters.append(partial(_is_not_only_its_number, groups[0][0]))
            report = await listing(self.call, Issue, route, show, head=head, filters=filters, order=order, limit=limit)
        return (await self._explained(report)).about(self.repo or "", **self.pin)

    async def pulls(self, head: str, route: Route, show: Callable[[Pull], str], limit: int = 0) -> Report:
        """From a repository's list of pull requests, which has their branches but takes few filters."""
        assert self.repo
        info, matches, few = await together(
            self.repo.info(), each(map(self._matching, self.words)), self._few_if_narrowed()
        )
        by_words = [*map(among, matches)]
        filters = [*self.filters, *self.left_to_gitea, *by_words]
        head = f"{head} in {self.repo}"

        def line(pull: Pull) -> str:
            pull.mark_if_imported(info)
            return show(pull)

        known = [found for found in (*matches, few) if found is not None and len(found) <= FEW_PULLS]
        if known:
            numbers = [issue.number for issue in min(known, key=len) if all(keeps(issue) for keeps in by_words)]
            pulls = await each(get_pull(self.repo, number) for number in sorted(numbers, reverse=True))
            rows = lines(*(line(pull) for pull in pulls if self.keeps(pull)))
            report = Report(f"{head}: {len(rows)}", rows, limit=limit, is_list=True).about(self.repo)
        else:
            route = route.where(poster=dict(self.route.query).get("created_by"))
            report = await listing(self.call, Pull, route, line, head=head, filters=filters, limit=limit)
        return report.pinning(**self.pin)

    async def _few_if_narrowed(self) -> list[Issue] | None:
        """If the list of issues leaves only a few, it is quicker to read each than to look through them all."""
        if not self.left_to_gitea or self.words:
            return None
        batch = await self.call.gitea.get_pages(Issue, self.route, count=FEW_PULLS + 1)
        return None if batch.next_page else batch.items

    async def _matching(self, terms: Sequence[str]) -> list[Issue]:
        async def search(term: str) -> list[Issue]:
            found = await self.call.gitea.get_all(Issue, self.route.where(q=await self._as_typed(term)))
            return [issue for issue in found if _is_not_only_its_number(term, issue)]

        return list({issue.id: issue for found in await each(map(search, terms)) for issue in found}.values())

    async def _as_typed(self, term: str) -> str:
        """Return a query for exactly this term. Without quotes, Forgejo finds "Locker" for "docker"."""
        if not await can(self.call.gitea, Ability.QUERY_OPERATORS):
            return term
        escaped = term.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'

    async def _explained(self, report: Report) -> Report:
        """Nothing found may mean that nothing could be."""
        if report.rows or report.more or self.call.is_continued:
            return report
        if self.repo and (off := switched_off(await self.repo.info(), self.route)):
            raise off
        for kind, name, seen in self.unchecked:
            if seen and not is_among(name, seen):
                choices = suggest(name, sorted(seen))
                raise Failure(Code.NOT_FOUND, f"None of these has the {kind} {quoted(name)}. {choices}")
        return report


def _is_not_only_its_number(term: str, issue: Issue) -> bool:
    """Return False for the issue that a server found only because a bare number in the query is that issue's."""
    return term != str(issue.number) or term in issue.title or term in issue.body


def among(issues: Sequence[Issue]) -> Filter:
    # A pull request has one id as an issue and another as a pull request.
    keys = {(issue.repository, issue.number) for issue in issues}
    return lambda issue: (issue.base.repository if isinstance(issue, Pull) else issue.repository, issue.number) in keys
