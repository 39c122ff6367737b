"""Runs one step on many issues, pull requests, repositories or requests.

A read stops when its page is full. A write first plans every item, so that one permission covers them all, and then
says exactly what was done. If time runs out, either leaves the rest to its Next line.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from gitea_mcp_py.concurrency import gather, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import none_if_scope_missing
from gitea_mcp_py.gitea.diagnosis import diagnose
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import API, Route
from gitea_mcp_py.gitea.journal import Journal
from gitea_mcp_py.gitea.models import Repository
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.report import Position, Report, Row, titled_row
from gitea_mcp_py.output.words import join_parts, list_some, plural
from gitea_mcp_py.session.permissions import PermissionNeeded
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.repo_argument import RepoWildcard, require_repositories
from gitea_mcp_py.toolkit.writes import ExplainedFailure, mention_writes

T = TypeVar("T")
R = TypeVar("R")

ITEMS_AT_ONCE = 12
MAX_NUMBERS = 50
SHARE_FOR_ONE_ITEM = 0.15
"""No item is started in this last share of a call's time."""
USABLE_SHARE_OF_A_PAGE = 0.85


class Outcome(NamedTuple, Generic[T, R]):
    item: T
    result: R | Failure


@dataclass(frozen=True)
class ItemPosition(Position):
    key: int = 0


class Done(NamedTuple):
    """What a write did to one item."""

    text: str
    problem: Failure | None = None
    changed_anything: bool = True


Finish = Callable[[], Awaitable[Done]]
"""Reads back what an item has written. It runs beside the following items, so it must not write."""


async def run_each(
    call: Call,
    items: Sequence[T],
    step: Callable[[T], Awaitable[R]],
    *,
    is_enough: Callable[[], bool] = lambda: False,
    counts_progress: bool = True,
) -> list[Outcome[T, R]]:
    """Run a step on the items in order, a few at a time, until the time is up or `is_enough` says so.

    Return the outcome of each that was started, which the first always is. A failure does not stop the others.
    """
    outcomes: dict[int, Outcome[T, R]] = {}
    waiting = enumerate(items)

    def may_start_another() -> bool:
        return not outcomes or (not is_enough() and _has_time_for_an_item(call))

    async def work() -> None:
        while may_start_another() and (taken := next(waiting, None)):
            index, item = taken
            outcomes[index] = Outcome(item, await _result_or_failure(call, step(item)))
            if counts_progress:
                _note_progress(call, len(outcomes), len(items))

    await gather_all(work() for _ in items[:ITEMS_AT_ONCE])
    return [outcomes[index] for index in sorted(outcomes)]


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
    for item, result in await run_each(call, waiting, read, is_enough=lambda: used > page_bytes):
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
    call: Call, repo: Repo, number: int, numbers: Sequence[int], read: Callable[[int], Awaitable[Report]]
) -> Report:
    """Return the report on one issue or pull request, or the reports on several, one after another."""
    wanted = list(dict.fromkeys(filter(None, [number, *numbers])))
    check_batch_size(wanted, MAX_NUMBERS, "numbers")
    if not wanted:
        raise Failure(Code.INVALID, "Give number, or several as numbers.")
    if len(wanted) == 1:
        return (await read(wanted[0])).with_source(repo)

    async def rows_of(one: int) -> list[Row]:
        report = await read(one)
        return [titled_row(f"\n{report.head}", report.title), *report.rows]

    report = await report_each(
        call, f"{repo}, {len(wanted)} numbers", wanted, rows_of, name="#{}".format, key=wanted.index
    )
    await none_if_scope_missing(repo.info())  # raises if it is the repository that is missing
    return report.with_source(repo)


async def report_each_repository(
    call: Call, head: str, where: RepoWildcard, step: Callable[[Repo, Repository], Awaitable[Sequence[Row]]]
) -> Report:
    """Report the rows that a step gives for each repository of a wildcard."""

    async def read(info: Repository) -> Sequence[Row]:
        try:
            return in_repository(info.full_name, await step(Repo.known(call.gitea, info), info))
        finally:  # or memory would grow with the number of repositories
            call.gitea.cached_reads.pop(info.full_name.lower(), None)

    found = await require_repositories(call.gitea, where)
    head = f"{head} in {where} ({plural(len(found), 'repository', 'repositories')})"
    return await report_each(call, head, found, read, name=lambda info: info.full_name, key=lambda info: info.id)


def in_repository(name: str, rows: Sequence[Row]) -> list[Row]:
    """Mark rows as coming from one repository, for a report that has no single source."""
    return [replace(row, shows=row.shows._replace(repo=row.shows.repo or name)) for row in rows]


async def write_each(
    call: Call,
    items: Sequence[T],
    write: Callable[[T], Awaitable[Done | Finish]],
    *,
    head: str,
    name: Callable[[T], str],
    rest: Callable[[Sequence[T]], Mapping[str, Any]],
    is_single: bool = False,
    place: Callable[[T], Route] = lambda _: API,
    order: Callable[[T], int] = lambda _: 0,
) -> str:
    """Write each item, once the permissions that were noted for all are given. Raise unless all were written whole.

    `head` has {} where the count goes. With `is_single` there is no head, and the item's failure is raised as it is.
    `rest` returns the arguments that write the items for which no time was left. `order` sorts the lines.
    `write` may return a `Finish` instead of its result, to let the next item start sooner.
    `place` returns the route below which an item writes. Items in one place are written in order, and different places
    side by side.
    """
    await call.permissions.require()

    async def write_one(item: T) -> Finish:
        accepted = len(call.journal.accepted_writes)
        result = await _result_or_failure(call, write(item))
        own_writes = [sent for sent in call.journal.accepted_writes[accepted:] if sent.route.is_below(place(item))]
        return partial(finish_one, item, result, Journal(own_writes))

    async def finish_one(item: T, written: Done | Finish | Failure, own_writes: Journal) -> Done:
        result = await _result_or_failure(call, written()) if callable(written) else written
        if isinstance(result, Done):
            return result
        if is_single:
            raise result
        return _failed_item(name(item), result, own_writes)

    results = await _run_by_place(call, items, write_one, place)
    done = [results[index] for index in sorted(results, key=lambda index: (order(items[index]), index))]
    problems = [one.problem for one in done if one.problem]
    # Failures come first, so that the output budget cannot cut them off.
    lines = [one.text for one in sorted(done, key=lambda one: not one.problem)]
    if left := [item for index, item in enumerate(items) if index not in results]:
        call.progress.rest = rest(left)
        lines.append(f"The time ran out before {list_some([*map(name, left)], 10)}. The Next line does those.")
    count = f"{len(done) - len(problems)} of {len(items)}"
    text = join_parts("" if is_single else head.replace("{}", count, 1), *lines, by="\n")
    if problems:
        raise ExplainedFailure(_code_of_batch(done, problems), text)
    return text


def _code_of_batch(done: Sequence[Done], problems: Sequence[Failure]) -> Code:
    if any(problem.code is Code.OUTCOME_UNKNOWN for problem in problems):
        return Code.OUTCOME_UNKNOWN
    return Code.PARTIAL if any(one.changed_anything for one in done) else problems[0].code


def _failed_item(name: str, error: Failure, own_writes: Journal) -> Done:
    failure = mention_writes(error, own_writes)
    advice = " Call again for it, and the user is asked." if isinstance(error, PermissionNeeded) else ""
    return Done(f"{name}: {failure}{advice}", failure, changed_anything=failure.code is Code.PARTIAL)


async def _run_by_place(
    call: Call, items: Sequence[T], step: Callable[[T], Awaitable[Finish]], place: Callable[[T], Route]
) -> dict[int, Done]:
    """Run a step on the items of each place in order, until the time is up. Return the results by index."""
    queues: dict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        queues[place(item).path.lower()].append(index)
    results: dict[int, Done] = {}

    async def keep_result(index: int, finish: Finish) -> None:
        results[index] = await finish()
        _note_progress(call, len(results), len(items))

    async def run_queue(queue: Sequence[int]) -> None:
        index, *later = queue
        finish = await step(items[index])
        await gather(keep_result(index, finish), run_queue(later) if later and _has_time_for_an_item(call) else skip())

    for _, result in await run_each(call, list(queues.values()), run_queue, counts_progress=False):
        if isinstance(result, Failure):
            raise result
    return results


def _has_time_for_an_item(call: Call) -> bool:
    return call.seconds_left > call.app.call_seconds * SHARE_FOR_ONE_ITEM


def _note_progress(call: Call, done: int, total: int) -> None:
    if total > 1:
        call.progress.status = f"{done} of {total}"


def check_batch_size(items: Sequence[object], most: int, what: str) -> None:
    if len(items) > most:
        raise Failure(Code.TOO_LARGE, f"One call takes up to {most} {what}. Split them.")


async def _result_or_failure(call: Call, step: Awaitable[R]) -> R | Failure:
    try:
        return await step
    except ApiError as error:
        return await diagnose(call.gitea, error)
    except Failure as failure:
        return failure


def _size_of(rows: Sequence[Row]) -> int:
    return sum(len(f"{row.text}{row.body}".encode()) + (10 if row.fenced else 1) for row in rows)
