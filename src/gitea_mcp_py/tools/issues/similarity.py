"""Likely duplicates of an issue, ranked by SQLite's BM25."""

import asyncio
import re
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import gather
from gitea_mcp_py.gitea.models import Issue
from gitea_mcp_py.output.report import Report, as_rows
from gitea_mcp_py.output.words import quote_name
from gitea_mcp_py.tools.issues.rendering import issue_line
from gitea_mcp_py.tools.issues.search import IssueSearch

MAX_SIMILAR_ISSUES = 10
LONGEST_BODY = 3_000
MAX_COMPARED_WORDS = 150
TITLE_WEIGHT = 3
SHARE_OF_THE_BEST = 0.2
# These words are ignored. Among only a few issues, they would count as rare.
FILLERS = frozenset({"a", "an", "and", "for", "in", "is", "it", "of", "on", "the", "to", "when", "with"})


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
        as_rows(*(issue_line(issue, repo) for issue in best)),
        is_list=True,
    ).with_source(repo)


def rank_by_similarity(original: Issue, others: Sequence[Issue]) -> list[Issue]:
    """Rank issues by the words that they share with the original, using BM25. Rare words count for more."""
    scores = Counter[int]()
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE issues USING fts5(title, body, content='', tokenize='porter unicode61')")
        texts = ((at, issue.title, issue.body[:LONGEST_BODY]) for at, issue in enumerate(others))
        index.executemany("INSERT INTO issues (rowid, title, body) VALUES (?, ?, ?)", texts)
        for text, weight in ((original.title, TITLE_WEIGHT), (original.body[:LONGEST_BODY], 1)):
            words = [word for word in dict.fromkeys(re.findall(r"[^\W_]+", text.lower())) if word not in FILLERS]
            query = " OR ".join(f'"{word}"' for word in words[:MAX_COMPARED_WORDS]) or '""'
            ranking = "SELECT rowid, -bm25(issues, ?, 1) FROM issues WHERE issues MATCH ?"
            scores.update({at: weight * score for at, score in index.execute(ranking, (TITLE_WEIGHT, query))})
    least = max(scores.values(), default=0) * SHARE_OF_THE_BEST
    return [others[at] for at, score in scores.most_common() if score >= least]
