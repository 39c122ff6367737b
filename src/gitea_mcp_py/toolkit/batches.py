"""Reads many issues, pull requests or repositories in one call. It stops when its page is full or the time is up."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.addresses import repository_name
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.diagnosis import diagnose
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.place import Place
from gitea_mcp_py.output.report import Position, Report, Row, titled_row
from gitea_mcp_py.output.words import join_parts, plural
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, parse_wildcard, require_repositories

T = TypeVar("T")
R = TypeVar("R")

ITEMS_AT_ONCE = 12
MAX_NUMBERS = 50
SHARE_FOR_ONE_ITEM = 0.15
"""No item is started in this last share of a call's time."""
USABLE_SHARE_OF_A_PAGE = 0.85


@dataclass(frozen=True)
class ItemPosition(Position):
    key: int = 0


async def run_each(
    call: Call, items: Sequence[T], step: Callable[[T], Awaitable[R]], is_enough: Callable[[], bool] = lambda: False
) -> list[tuple[T, R | Failure]]:
    """Run a step on the items in order, a few at a time, until the time is up or `is_enough` says so.

    Return the result of each that was started, which the first always is. A failure does not stop the others.
    """
    results: dict[int, R | Failure] = {}
    waiting = enumerate(items)

    def may_start_another() -> bool:
        return not results or (not is_enough() and has_time_for_an_item(call))

    async def work() -> None:
        while may_start_another() and (taken := next(waiting, None)):
            index, item = taken
            results[index] = await result_or_failure(call, step(item))
            note_progress(call, len(results), len(items))

    await gather_all(work() for _ in items[:ITEMS_AT_ONCE])
    return [(items[index], results[index]) for index in sorted(results)]


async def report_each(
    call: Call,
    head: str,
    items: Sequence[T],
    step: Callable[[T], Awaitable[Sequence[Row]]],
    *,
    name: Callable[[T], str],
    key: Callable[[T], int],
) -> Report:
    """Report the rows that a step gives for each item, in the order of `key`. One that fails is named in a row."""
    start = call.resume(ItemPosition()).key
    waiting = sorted((item for item in items if key(item) >= start), key=key)
    room = page_bytes = call.settings.max_output_bytes * USABLE_SHARE_OF_A_PAGE
    used = 0

    async def read(item: T) -> Sequence[Row]:
        nonlocal used
        rows = await step(item)
        used += _size_of(rows)
        return rows

    rows: list[Row] = []
    shown_items = 0
    for item, result in await run_each(call, waiting, read, lambda: used > page_bytes):
        found = [Row(f"{name(item)} was not read. {result.message}")] if isinstance(result, Failure) else result
        room -= _size_of(found)
        if rows and room < 0:
            break
        rows += [replace(row, at=ItemPosition(start)) for row in found]
        shown_items += 1
    left = waiting[shown_items:]
    head = join_parts(head, f"{len(left)} of {len(items)} are left for the next page" if left else "")
    return Report(head, rows, ItemPosition(key(left[0])) if left else None)


async def report_numbered(
    call: Call, repo: Repo, unit: str, number: int, numbers: Sequence[int], read: Callable[[int], Awaitable[Report]]
) -> Report:
    """Return the report on one issue or pull request, or the reports on several, one after another."""
    wanted = distinct_numbers(number, numbers)
    if len(wanted) == 1:
        return (await read(wanted[0])).with_source(repo.place(unit))

    async def rows_of(one: int) -> list[Row]:
        report = await read(one)
        return [titled_row(f"\n{report.head}", report.title), *report.rows]

    report = await report_each(
        call, f"{repo}, {len(wanted)} numbers", wanted, rows_of, name="#{}".format, key=wanted.index
    )
    await none_if_scope_missing(repo.info())  # raises if it is the repository that is missing
    return report.with_source(repo.place(unit))


async def report_each_repository(
    call: Call, head: str, where: RepoWildcard, step: Callable[[Repo, Repository], Awaitable[Sequence[Row]]]
) -> Report:
    """Report the rows that a step gives for each repository of a wildcard. They are from its code, unless they say."""

    async def read(info: Repository) -> Sequence[Row]:
        try:
            return in_place(Place.of(info.full_name), await step(Repo.known(call.gitea, info), info))
        finally:  # or memory would grow with the number of repositories
            call.gitea.cached_reads.pop(info.full_name.lower(), None)

    found = await require_repositories(call.gitea, where)
    head = f"{head} in {where} ({plural(len(found), 'repository', 'repositories')})"
    return await report_each(call, head, found, read, name=lambda info: info.full_name, key=lambda info: info.id)


def in_place(place: Place, rows: Sequence[Row]) -> list[Row]:
    """Mark the rows that name no place as coming from this one, for a report that has no single source."""
    return [replace(row, shows=row.shows._replace(place=row.shows.place or place)) for row in rows]


async def repositories_named(call: Call, repo: str) -> list[Repo]:
    """Return the repositories that an argument names: one, a comma list, or those of a wildcard."""
    if many := await parse_wildcard(call.gitea, repo):
        return [Repo.known(call.gitea, info) for info in await require_repositories(call.gitea, many)]
    if "," not in repo:
        return [await call.repo(repo)]
    names = [repository_name(name.strip(), call.gitea.site) for name in repo.split(",") if name.strip()]
    return [Repo(call.gitea, name) for name in {name.lower(): name for name in names}.values()]


def has_time_for_an_item(call: Call) -> bool:
    return call.seconds_left > call.app.call_seconds * SHARE_FOR_ONE_ITEM


def note_progress(call: Call, done: int, total: int) -> None:
    if total > 1:
        call.progress.status = f"{done} of {total}"


def distinct_numbers(number: int, numbers: Sequence[int]) -> list[int]:
    wanted = list(dict.fromkeys(filter(None, [number, *numbers])))
    check_batch_size(wanted, MAX_NUMBERS, "numbers")
    if not wanted:
        raise Failure(Code.INVALID, "Give number, or several as numbers.")
    return wanted


def check_batch_size(items: Sequence[object], most: int, what: str) -> None:
    if len(items) > most:
        raise Failure(Code.TOO_LARGE, f"One call takes up to {most} {what}. Split them.")


async def result_or_failure(call: Call, step: Awaitable[R]) -> R | Failure:
    try:
        return await step
    except ApiError as error:
        return await diagnose(call.gitea, error)
    except Failure as failure:
        return failure


def _size_of(rows: Sequence[Row]) -> int:
    return sum(len(f"{row.text}{row.body}".encode()) + (10 if row.fenced else 1) for row in rows)
