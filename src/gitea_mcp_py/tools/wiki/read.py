"""get_wiki_page: reads a page, lists the pages, or searches them, which Gitea's API cannot do."""

import asyncio
import io
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.gitea.addresses import LinkKind
from gitea_mcp_py.gitea.models import WikiPage
from gitea_mcp_py.output.report import Position, Row, titled_row, user_text
from gitea_mcp_py.output.words import clip, decode, format_day, join_parts, list_some, one_line, plural
from gitea_mcp_py.text.encodings import as_utf8, find_encoding, is_convertible, is_mostly_utf8, may_be_misread
from gitea_mcp_py.toolkit import Call, Code, Failure, Repo, RepoName, Report, Takes, tool
from gitea_mcp_py.tools.wiki.pages import empty_page_error, open_page, read_page, text_of, wiki_pages

PAGES_AT_ONCE = 24
MAX_ROWS = 2_000
LONGEST_LINE = 300


@dataclass(frozen=True)
class WikiPosition(Position):
    page: int = 0


@tool(title="Read the wiki", toolset="wiki", replaces=["GET R/wiki/page|pages/**"], links=Takes(LinkKind.WIKI_PAGE))
async def get_wiki_page(call: Call, repo: RepoName = "", title: str = "", query: str = "") -> Report:
    """Read a wiki page. With query, find lines with those words in all pages. With neither, list them."""
    target = await call.repo(repo)
    if query:
        pages = [await read_page(call, target, title)] if title else await wiki_pages(call, target)
        return await search_wiki(call, target, pages, query)
    if not title:
        pages = await wiki_pages(call, target)
        return Report(f"Wiki pages of {target}: {len(pages)}", [*map(_page_row, pages)], is_list=True).with_source(
            target.place("wiki")
        )
    page = await read_page(call, target, title)
    if not text_of(page):
        raise await empty_page_error(target, page.title)
    changed = join_parts("Last changed by", one_line(page.author), format_day(page.date) if page.date else "", by=" ")
    if _is_in_doubt(text_of(page)):
        changed += ". It is not UTF-8, and its encoding is in doubt, so text beyond ASCII may be shown wrongly"
    row = user_text(changed, decode(as_utf8(text_of(page))), f"wiki page {target} {page.title}")
    return Report(f"{target} wiki: {one_line(page.title)}", [row], title=page.title).with_source(target.place("wiki"))


def _is_in_doubt(text: bytes) -> bool:
    encoding = find_encoding(text)
    return may_be_misread(text, encoding) if is_convertible(encoding) else not is_mostly_utf8(text)


def _page_row(page: WikiPage) -> Row:
    return titled_row(join_parts(format_day(page.date) if page.date else "", one_line(page.title), by=" "), page.title)


async def search_wiki(call: Call, repo: Repo, pages: Sequence[WikiPage], query: str) -> Report:
    """Search these pages for lines with the query's words, until there are enough or the time is up."""
    words = query.replace('"', " ").casefold().split()
    if not words:
        raise Failure(Code.INVALID, "query has no word. Give one, or leave it out to list the pages.")

    unread: list[str] = []
    doubtful: list[str] = []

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
        elif not query.isascii() and await asyncio.to_thread(_is_in_doubt, text_of(page)):
            doubtful.append(page.title)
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
        f"In an encoding that is in doubt, so text beyond ASCII may be missed: {list_some(sorted(doubtful), 10)}"
        if doubtful
        else "",
        by=". ",
    )
    return Report(head, rows, more).with_source(repo.place("wiki"))


def _matching_lines(page: WikiPage, words: Sequence[str]) -> Iterator[str]:
    """Yield the lines that have all the words, or else those that have any, if the page as a whole has every word."""
    title, text = one_line(page.title), decode(as_utf8(text_of(page)))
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
