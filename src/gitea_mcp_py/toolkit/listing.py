"""Turns one of Gitea's lists into a report, with a line for each item and the total."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gitea_mcp_py.concurrency import to_thread_if
from gitea_mcp_py.gitea.client import MANY_ITEMS, Batch
from gitea_mcp_py.gitea.http.paging import LONGEST_LIST, PAGE_SIZE
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Attachment
from gitea_mcp_py.output.place import UNKNOWN_PLACE
from gitea_mcp_py.output.report import Position, Report, Row, Shown
from gitea_mcp_py.output.words import format_size, one_line
from gitea_mcp_py.session.audiences import place_of
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")


@dataclass(frozen=True)
class PagePosition(Position):
    page: int = 1


async def list_report(
    call: Call,
    model: type[T],
    route: Route,
    show: Callable[[T], str | Row],
    *,
    head: str,
    filters: Sequence[Callable[[T], object]] = (),
    order: Callable[[T], Any] | None = None,
    limit: int = 0,
    row_bytes: int = 50,
    ends_at: Callable[[T], bool] | None = None,
) -> Report:
    """Fetch about one page of a list, and return it as a report. With `filters` or `order`, the whole list is read.

    The list ends before the first item for which `ends_at` is true.
    """
    first_page = call.resume(PagePosition()).page
    scans = bool(filters or order or (call.gitea.policy.allowed_repos and not route.repository))
    if scans:
        batch = await _scan(call, model, route, first_page)
    else:
        batch = await call.gitea.get_pages(model, route, page=first_page, count=_count_for_page(call, limit, row_bytes))
    if ends_at:
        batch = batch.up_to(ends_at)

    found = [(page, item) for page, items in batch.pages.items() for item in items if passes_all(filters, item)]
    if order:
        found = [(first_page, item) for _, item in sorted(found, key=lambda pair: order(pair[1]))]

    def row(page: int, item: T) -> Row:
        line = show(item)
        return replace(line, at=PagePosition(page)) if isinstance(line, Row) else Row(line, at=PagePosition(page))

    return Report(
        f"{head}: {_describe_total(batch, len(found), scans=scans, from_start=first_page == 1, is_sorted=bool(order))}",
        await to_thread_if(len(found) > MANY_ITEMS, lambda: list(itertools.starmap(row, found))),
        more=PagePosition(batch.next_page) if batch.next_page else None,
        limit=limit,
        is_list=True,
    ).with_source(place_of(route) if route.repository else UNKNOWN_PLACE)


def passes_all(filters: Iterable[Callable[[T], object]], item: T) -> bool:
    return all(passes(item) for passes in filters)


async def _scan(call: Call, model: type[T], route: Route, first_page: int) -> Batch[T]:
    """Read as much of a list as the limits and the time allow."""
    batch = await call.gitea.get_pages(model, route, page=first_page, count=LONGEST_LIST, seconds=call.step_seconds)
    if not batch.next_page:  # otherwise the report's head says how far it got
        call.journal.note_scan(route, len(batch.items))
    return batch


def _count_for_page(call: Call, limit: int, row_bytes: int) -> int:
    """Return how many items to fetch in order to fill one page of the result."""
    fitting = max(call.settings.max_output_bytes // row_bytes, PAGE_SIZE)
    count = min(limit or fitting, fitting) + 1  # one row more than is shown anchors the next cursor
    return count + PAGE_SIZE if call.is_continued else count  # a later page may start anywhere in Gitea's page


def _describe_total(batch: Batch[T], found: int, *, scans: bool, from_start: bool, is_sorted: bool) -> str:
    if from_start and not batch.next_page:
        return str(found)
    if not scans:
        return str(batch.total) if batch.total is not None else f"at least {found}"
    looked_at = f"the {'first' if from_start else 'next'} {batch.seen}" + (f" of {batch.total}" if batch.total else "")
    return f"{found} among {looked_at} that were read" + (", sorted among these only" if is_sorted else "")


def attachment_rows(assets: Sequence[Attachment]) -> list[Row]:
    return [
        Row(f"{_attachment_address(asset)}: {one_line(asset.name)}", shows=Shown(attachment=asset.uuid))
        for asset in assets
    ]


def _attachment_address(asset: Attachment) -> str:
    if asset.external_url:
        return f"Linked {one_line(asset.external_url)}"
    return f"Attached /attachments/{asset.uuid} ({format_size(asset.size)})"
