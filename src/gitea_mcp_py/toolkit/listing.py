"""One of Gitea's lists as a report: a line for each item, with the total."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gitea_mcp_py.gitea.client import MANY_ITEMS, Batch
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST, PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.http.together import aside_if
from gitea_mcp_py.output.report import Position, Report, Row
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")


@dataclass(frozen=True)
class PagePosition(Position):
    page: int = 1


async def listing(
    call: Call,
    shape: type[T],
    route: Route,
    show: Callable[[T], str],
    *,
    head: str,
    filters: Sequence[Callable[[T], object]] = (),
    order: Callable[[T], Any] | None = None,
    limit: int = 0,
    row_bytes: int = 50,
    repo_of: Callable[[T], str] | None = None,
    ends_at: Callable[[T], bool] | None = None,
) -> Report:
    """Fetches about a page's worth. Where we must filter or sort for Gitea, it looks through the whole list.

    `repo_of` is for rows that show content, and tells whose it is. The list ends before an item for which
    `ends_at` is true.
    """
    first_page = call.resume(PagePosition()).page
    scans = bool(filters or order or (call.gitea.policy.allowed_repos and not route.repository))
    if scans:
        batch = await _scan(call, shape, route, first_page)
    else:
        batch = await call.gitea.get_pages(shape, route, page=first_page, count=_count_for_page(call, limit, row_bytes))
    if ends_at:
        batch = batch.up_to(ends_at)

    found = [(page, item) for page, items in batch.pages.items() for item in items if passes_all(filters, item)]
    if order:
        found = [(first_page, item) for _, item in sorted(found, key=lambda pair: order(pair[1]))]

    def row(page: int, item: T) -> Row:
        return Row(show(item), at=PagePosition(page), repo=repo_of(item) if repo_of else "")

    return Report(
        f"{head}: {_total(batch, len(found), scans=scans, from_start=first_page == 1, is_sorted=bool(order))}",
        await aside_if(len(found) > MANY_ITEMS, lambda: list(itertools.starmap(row, found))),
        more=PagePosition(batch.next_page) if batch.next_page else None,
        limit=limit,
        is_list=repo_of is None,
    ).about(route.repository or "")


def passes_all(filters: Iterable[Callable[[T], object]], item: T) -> bool:
    return all(passes(item) for passes in filters)


async def _scan(call: Call, shape: type[T], route: Route, first_page: int) -> Batch[T]:
    """Read as much of a list as the limits and the time allow."""
    batch = await call.gitea.get_pages(shape, route, page=first_page, count=LONGEST_LIST, seconds=call.step_seconds)
    if not batch.next_page:  # otherwise the report's head says how far it got
        call.journal.note_scan(route, len(batch.items))
    return batch


def _count_for_page(call: Call, limit: int, row_bytes: int) -> int:
    """Return how many items to fetch in order to fill one page of the result."""
    fitting = max(call.settings.max_output_bytes // row_bytes, PAGE_SIZE)
    count = min(limit or fitting, fitting) + 1  # one row more than is shown anchors the next cursor
    return count + PAGE_SIZE if call.is_continued else count  # a later page may start anywhere in Gitea's page


def _total(batch: Batch[T], found: int, *, scans: bool, from_start: bool, is_sorted: bool) -> str:
    if from_start and not batch.next_page:
        return str(found)
    if not scans:
        return str(batch.total) if batch.total is not None else f"at least {found}"
    looked_at = f"the {'first' if from_start else 'next'} {batch.seen}" + (f" of {batch.total}" if batch.total else "")
    return f"{found} among {looked_at} that were looked at" + (", sorted among these only" if is_sorted else "")
