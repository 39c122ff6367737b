"""Searches for issues and pull requests: by filters, by words, or by similarity to another issue."""

import asyncio
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.gitea.abilities import Ability
from gitea_mcp_py.gitea.client import Batch, none_if_unreadable
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.models import Issue, Pull, Repository
from gitea_mcp_py.gitea.pulls import get_pull
from gitea_mcp_py.gitea.repository import disabled_unit_error
from gitea_mcp_py.gitea.site import can
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import Row
from gitea_mcp_py.output.words import list_some, one_line, quote_name
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, Report, list_report
from gitea_mcp_py.toolkit.batches import repositories_named
from gitea_mcp_py.toolkit.listing import passes_all
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, parse_wildcard
from gitea_mcp_py.tools.issues.filters import Criteria, Filter, NameTest, Test, resolve_filters
from gitea_mcp_py.tools.issues.rendering import issue_row

MAX_WORDS = 8
TERM = re.compile(r'"([^"]+)"|(\S+)')
QUALIFIER = re.compile(r"-?(is|label|state|author|assignee|milestone|repo|no|in|sort|type):\S|NOT$")

FEW_PULLS = 36
LARGEST_ID = 2**32 - 1

MAX_SIMILAR_ISSUES = 10
LONGEST_BODY = 3_000
MAX_COMPARED_WORDS = 150
TITLE_WEIGHT = 3
SHARE_OF_THE_BEST = 0.2
SHARE_OF_A_DUPLICATE = 0.7
CANDIDATES_FOR_A_DUPLICATE = 20
STEM_LENGTH = 5
# Thai, Lao, Burmese, Khmer, Japanese, Chinese, and Korean, which attaches its particles to words.
UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# These words are ignored. Among only a few issues, they would count as rare.
FILLERS = frozenset({"a", "an", "and", "for", "in", "is", "it", "of", "on", "the", "to", "when", "with"})


@dataclass(frozen=True)
class IssueSearch:
    call: Call
    repo: Repo | None
    """None for a search across repositories."""
    place: str
    unfiltered_route: Route
    words: Sequence[Sequence[str]]
    filters: Sequence[Filter]
    among: RepoWildcard | None = None

    @classmethod
    async def create(cls, call: Call, repo_name: str, kind: str, state: str, criteria: Criteria) -> Self:
        """Look up the names in the criteria. `kind` is "issues" or "pulls"."""
        listed = await repositories_named(call, repo_name) if "," in repo_name else []
        names = [info.full_name for info in await gather_all(one.info() for one in listed)]
        owners = {name.partition("/")[0] for name in names}
        if names:
            repo_name = f"{owners.pop()}/*" if len(owners) == 1 else "*"
        if many := await parse_wildcard(call.gitea, repo_name):
            repo, route = None, (API / "repos" / "issues" / "search").where(owner=many.owner, type=kind, state=state)
        else:
            repo = await call.repo(repo_name)
            route = (repo.api / "issues").where(type=kind, state=state)
        words = parse_query(criteria.query)
        lists_open_work = many and many.owner_id and state == "open" and not words and not names
        filters, not_archived = await gather(
            resolve_filters(call.gitea, repo, route, criteria),
            _leave_out_archived(call, many) if many and lists_open_work else skip(),
        )
        filters += [Filter(lambda issue: issue.repository in names)] if names else not_archived or []
        return cls(call, repo, list_some(names, 5) or str(many or repo), route, words, filters, many)

    def with_filters(self, *filters: Filter) -> Self:
        return replace(self, filters=[*self.filters, *filters])

    @property
    def route(self) -> Route:
        """Return the list of issues, with the filters that Gitea applies."""
        route = self.unfiltered_route
        for condition in self.filters:
            route = route.where(**condition.parameters)
        return route

    @property
    def local_tests(self) -> list[Test]:
        """Return the filters that this server must apply to what `route` lists."""
        return [condition.test for condition in self.filters if condition.test and not condition.parameters]

    @property
    def all_tests(self) -> list[Test]:
        return [condition.test for condition in self.filters if condition.test]

    async def newest_matches(self) -> tuple[list[Issue], Batch[Issue]]:
        """Read as many of the newest issues as there is time for. Return those that match, and all that were read."""
        tests = [*self.local_tests, *map(membership_test, await gather_all(map(self._search_terms, self.words)))]
        batch = await self.call.gitea.get_pages(Issue, self.route, count=LONGEST_LIST, seconds=self.call.step_seconds)
        return [issue for issue in batch.items if passes_all(tests, issue)], batch

    async def all_matches(self) -> list[Issue]:
        """Return the matches, newest first, with a remark if there were too many issues to read them all."""
        matches, batch = await self.newest_matches()
        if batch.next_page:
            self.call.journal.remark(f"Only the newest {batch.seen} were looked at. Narrow the filters.")
        if not matches:
            await self.explain_empty_result()
        return matches

    def matches_only_in_comments(self, issue: Issue) -> bool:
        text = f"{issue.title}\n{issue.body}".casefold() if self.words and issue.comments else None
        return text is not None and not all(any(term.casefold() in text for term in terms) for terms in self.words)

    async def report_issues(
        self, head: str, show: Callable[[Issue], Row], order: Callable[[Issue], Any] | None = None, limit: int = 0
    ) -> Report:
        """Run the search, and return a report with a line for each match."""
        head = f"{head} in {self.place}"
        # Gitea searches for one phrase, so each term is a search of its own. The longest is likely the rarest.
        groups = sorted(self.words, key=lambda terms: (len(terms), -len(terms[0])))
        if groups and len(groups[0]) > 1:
            first, *others = await gather_all(map(self._search_terms, groups))
            tests = [*self.local_tests, *map(membership_test, others)]
            found = [issue for issue in first if passes_all(tests, issue)]
            found.sort(key=order or (lambda issue: (-issue.created_at.timestamp(), -issue.id)))
            report = Report(f"{head}: {len(found)}", [*map(show, found)], limit=limit, is_list=True)
        else:
            route = self.route.where(q=await self._exact_query(groups[0][0])) if groups else self.route
            tests = [*self.local_tests, *map(membership_test, await gather_all(map(self._search_terms, groups[1:])))]
            if groups and groups[0][0].isdecimal():
                tests.append(partial(_matches_beyond_number, groups[0][0]))
            report = await list_report(
                self.call, Issue, route, show, head=head, filters=tests, order=order, limit=limit
            )
        if not (report.rows or report.more or self.call.is_continued):
            await self.explain_empty_result()
        return report.with_source(self.repo.place("issues") if self.repo else UNKNOWN_PLACE)

    async def report_pulls(self, head: str, route: Route, show: Callable[[Pull], Row], limit: int = 0) -> Report:
        """Report on a repository's own list of pull requests, which has their branches but takes few filters."""
        assert self.repo
        info, matches, few = await gather(
            self.repo.info(), gather_all(map(self._search_terms, self.words)), self._few_matches()
        )
        by_words = [*map(membership_test, matches)]
        head = f"{head} in {self.repo}"

        def line(pull: Pull) -> Row:
            pull.mark_if_imported(info)
            return show(pull)

        short_lists = [found for found in (*matches, few) if found is not None and len(found) <= FEW_PULLS]
        if not short_lists:
            route = route.where(poster=dict(self.route.query).get("created_by"))
            tests = [*self.all_tests, *by_words]
            return await list_report(self.call, Pull, route, line, head=head, filters=tests, limit=limit)
        numbers = [issue.number for issue in min(short_lists, key=len) if passes_all(by_words, issue)]
        pulls = await gather_all(get_pull(self.repo, number) for number in sorted(numbers, reverse=True))
        rows = [line(pull) for pull in pulls if passes_all(self.local_tests, pull)]
        return Report(f"{head}: {len(rows)}", rows, limit=limit, is_list=True).with_source(self.repo.place("issues"))

    async def _few_matches(self) -> list[Issue] | None:
        """Return the matches if Gitea's filters leave only a few. Reading each is then quicker than scanning all."""
        if self.words or not any(condition.parameters for condition in self.filters):
            return None
        batch = await self.call.gitea.get_pages(Issue, self.route, count=FEW_PULLS + 1)
        return None if batch.next_page else batch.items

    async def _search_terms(self, terms: Sequence[str]) -> list[Issue]:
        """Return the issues that match any of these terms."""

        async def search(term: str) -> list[Issue]:
            found = await self.call.gitea.get_all(Issue, self.route.where(q=await self._exact_query(term)))
            return [issue for issue in found if _matches_beyond_number(term, issue)]

        return list({issue.id: issue for found in await gather_all(map(search, terms)) for issue in found}.values())

    async def _exact_query(self, term: str) -> str:
        """Return a query for exactly this term. Without quotes, Forgejo finds "Locker" for "docker"."""
        if not await can(self.call.gitea, Ability.QUERY_OPERATORS):
            return term
        escaped = term.replace("\\", "\\\\").replace('"', '\\"')
        return f'"{escaped}"'

    async def explain_empty_result(self) -> None:
        """Raise an error if nothing could have been found: issues are switched off, or a name is misspelt."""
        if self.repo and (off := disabled_unit_error(await self.repo.info(), self.route)):
            raise off
        for test in self.local_tests:
            if isinstance(test, NameTest):
                await test.refuse_if_unknown(self.call.gitea, self.among or RepoWildcard())


async def _leave_out_archived(call: Call, where: RepoWildcard) -> list[Filter]:
    """Return a filter against the open issues of an owner's archived repositories, which nobody can work on."""
    route = (API / "repos" / "search").where(uid=where.owner_id, exclusive=True, archived=True)
    found = await none_if_unreadable(call.gitea.get_all(Repository, route)) or ()
    names = {info.full_name for info in found if info.archived and (info.open_issues_count or info.open_pr_counter)}
    if not names:
        return []
    call.journal.remark(f"Archived repositories are left out: {list_some(sorted(names), 5)}.")
    return [Filter(lambda issue: issue.repository not in names)]


def newest_first(issue: Issue) -> int:
    """Return a key for `report_each` that puts the newest first, and stays the same when others are closed."""
    return LARGEST_ID - issue.id


def _matches_beyond_number(term: str, issue: Issue) -> bool:
    """Return False for the issue that a server found only because a bare number in the query is that issue's."""
    return term != str(issue.number) or term in issue.title or term in issue.body


def membership_test(issues: Sequence[Issue]) -> Test:
    """Return a test for whether an issue or pull request is one of these."""
    # A pull request has one id as an issue and another as a pull request.
    keys = {(issue.repository, issue.number) for issue in issues}
    return lambda issue: (issue.base.repository if isinstance(issue, Pull) else issue.repository, issue.number) in keys


async def similar_issues(search: IssueSearch, number: int, limit: int) -> Report:
    """Report the likely duplicates of an issue, best first."""
    repo = search.repo
    if not repo:
        raise Failure(Code.INVALID, "similar_to is a number in one repository. Name the repository.")
    original, (matches, batch) = await gather(
        repo.gitea.get(Issue, repo.api / "issues" / number), search.newest_matches()
    )
    others = [issue for issue in matches if issue.number != number]
    best = (await asyncio.to_thread(rank_by_similarity, original, others))[: limit or MAX_SIMILAR_ISSUES]
    how_far = f"the newest {batch.seen} of {batch.total or 'more'}" if batch.next_page else f"all {batch.seen}"
    return Report(
        f"Issues like {repo}#{number} {quote_name(original.title)}, best first, from {how_far}: {len(best)}",
        [issue_row(issue, repo, "" if is_strong_match(original, issue) else "weak match") for issue in best],
        is_list=True,
        title=original.title,
    ).with_source(repo.place("issues"))


def rank_by_similarity(original: Issue, others: Sequence[Issue]) -> list[Issue]:
    """Rank issues by the words that they share with the original, using BM25. Rare words count for more."""
    scores = Counter[int]()
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE issues USING fts5(title, body, content='', tokenize='porter unicode61')")
        texts = ((at, _spaced(issue.title), _spaced(issue.body[:LONGEST_BODY])) for at, issue in enumerate(others))
        index.executemany("INSERT INTO issues (rowid, title, body) VALUES (?, ?, ?)", texts)
        for text, weight in ((original.title, TITLE_WEIGHT), (original.body[:LONGEST_BODY], 1)):
            words = _words_of(text)
            query = " OR ".join(f'"{word}"' for word in words[:MAX_COMPARED_WORDS]) or '""'
            ranking = "SELECT rowid, -bm25(issues, ?, 1) FROM issues WHERE issues MATCH ?"
            scores.update({at: weight * score for at, score in index.execute(ranking, (TITLE_WEIGHT, query))})
    least = max(scores.values(), default=0) * SHARE_OF_THE_BEST
    return [others[at] for at, score in scores.most_common() if score >= least]


async def search_for_title(repo: Repo, title: str) -> list[Issue]:
    """Return one page of the issues that have a title's longest word, which is likely its rarest."""
    route = (repo.api / "issues").where(type="issues", state="all", page=1, limit=CANDIDATES_FOR_A_DUPLICATE)
    with suppress(Failure):
        return await repo.gitea.get_list(Issue, route.where(q=max(_words_of(title), key=len, default="")))
    return []


def describe_duplicate(new: Issue, others: Sequence[Issue]) -> str:
    """Name an issue whose title shares nearly all its words with a new one's, or return ""."""
    for other in others:
        stems, other_stems = _stems_of(new.title), _stems_of(other.title)
        shared = len(stems & other_stems)
        if other.number < new.number and shared >= max(SHARE_OF_A_DUPLICATE * max(len(stems), len(other_stems)), 2):
            return f"Likely a duplicate of the {other.state} #{other.number}: {one_line(other.title)}"
    return ""


def is_strong_match(original: Issue, other: Issue) -> bool:
    """Return whether an issue has at least half of the words in the original's title."""
    stems, found = _stems_of(original.title), _stems_of(f"{other.title} {other.body[:LONGEST_BODY]}")
    return len(stems & found) >= max(len(stems) / 2, min(len(stems), 2), 1)


def _stems_of(text: str) -> set[str]:
    return {word[:STEM_LENGTH] for word in _words_of(text)}


def _words_of(text: str) -> list[str]:
    words = re.findall(r"[^\s!-/:-@\[-`{-~]+", _spaced(text).lower())
    return [word for word in dict.fromkeys(words) if word not in FILLERS and any(map(str.isalnum, word))]


def _spaced(text: str) -> str:
    """Split each run of a script that has no spaces into overlapping pairs of characters, which then count as words."""

    def pairs(run: re.Match[str]) -> str:
        return " ".join(["", *(run[0][at : at + 2] for at in range(max(len(run[0]) - 1, 1))), ""])

    return UNSPACED_SCRIPT.sub(pairs, text)


def parse_query(query: str) -> list[list[str]]:
    """Split a query into groups that must all match. `a b OR c` gives [[a], [b, c]], where either b or c will do."""
    groups: list[list[str]] = []
    is_alternative = False
    for phrase, word in TERM.findall(query):
        if QUALIFIER.match(word):
            raise Failure(
                Code.INVALID, f"query takes plain words, not {quote_name(word)}. Use the other arguments to filter."
            )
        if word in ("OR", "|", "||"):
            is_alternative = bool(groups)
        elif word != "AND" and re.search(r"\w", phrase or word):  # punctuation alone would find nothing
            if not is_alternative:
                groups.append([])
            groups[-1].append(phrase or word.strip("()"))
            is_alternative = False
    if query.strip(" *") and not groups:
        raise Failure(Code.INVALID, "Gitea searches only for words, not for punctuation. Give one.")
    if sum(map(len, groups)) > MAX_WORDS:
        raise Failure(Code.TOO_LARGE, f"A query may have {MAX_WORDS} words, and all must match. Use fewer.")
    return groups
