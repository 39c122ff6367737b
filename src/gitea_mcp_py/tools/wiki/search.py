"""Searching the wiki, which Gitea's API does not offer."""

import asyncio
import io
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.together import gather_all
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Position, Report, Row
from gitea_mcp_py.output.words import clip, decode, join_parts, list_some, one_line, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.tools.wiki.pages import open_page, text_of

PAGES_AT_ONCE = 24
MAX_ROWS = 2_000
LONGEST_LINE = 300


@dataclass(frozen=True)
class WikiPosition(Position):
    page: int = 0


async def search_wiki(call: Call, repo: Repo, pages: Sequence[WikiPage], query: str) -> Report:
    words = query.replace('"', " ").casefold().split()
    if not words:
        raise Failure(Code.INVALID, "query has no word. Give one, or leave it out to list the pages.")

    unread: list[str] = []

    async def search(index: int) -> list[Row]:
        page = pages[index]
        try:
            if not page.content_base64:  # it is only listed
                page, _ = await open_page(call, repo, page)
        except Failure as failure:
            if failure.code not in (Code.NOT_FOUND, Code.UNSUPPORTED, Code.TOO_LARGE):
                raise
        if not text_of(page):
            unread.append(page.title)
        found = await asyncio.to_thread(list, itertools.islice(_matching_lines(page, words), MAX_ROWS + 1))
        if len(found) > MAX_ROWS:
            found[-1] = f"{one_line(page.title)}: over {MAX_ROWS} lines match. Read the page for the rest."
        return [Row(text, at=WikiPosition(index)) for text in found]

    start = done = call.resume(WikiPosition()).page
    deadline, rows = time.monotonic() + call.step_seconds, list[Row]()
    while done < len(pages) and len(rows) < MAX_ROWS and time.monotonic() <= deadline:
        indexes = range(done, min(done + PAGES_AT_ONCE, len(pages)))
        rows += itertools.chain(*await gather_all(map(search, indexes)))
        done = indexes.stop
    searched = (
        plural(len(pages), "page") if done - start == len(pages) else f"pages {start + 1} to {done} of {len(pages)}"
    )
    more = WikiPosition(done) if done < len(pages) else None
    head = join_parts(
        f"{repo} wiki: {plural(len(rows), 'line')} in {searched}",
        f"Not searched, since Gitea returns no text for them: {list_some(sorted(unread), 10)}" if unread else "",
        by=". ",
    )
    return Report(head, rows, more).with_source(repo)


def _matching_lines(page: WikiPage, words: Sequence[str]) -> Iterator[str]:
    """Yield the lines that have all the words, or else those that have any, if the page as a whole has every word."""
    title, text = one_line(page.title), decode(text_of(page))
    folded = text.casefold()
    if not all(word in folded or word in page.title.casefold() for word in words):
        return
    if not any(word in folded for word in words):
        yield f"{title}: in its title"
    enough = all if next(_lines_with(all, words, text), None) else any
    for number, line in _lines_with(enough, words, text):
        first = min(at for word in words if (at := line.casefold().find(word)) >= 0)
        start = max(first - LONGEST_LINE // 3, 0) if len(line) > LONGEST_LINE else 0
        yield f"{title}:{number}:{'…' if start else ''}{clip(line[start:].rstrip(), LONGEST_LINE)}"


def _lines_with(enough: Callable[[Iterable[bool]], bool], words: Sequence[str], text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(io.StringIO(text), 1):
        if enough(word in line.casefold() for word in words):
            yield number, line.removesuffix("\n")
