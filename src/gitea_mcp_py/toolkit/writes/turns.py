"""Runs each of a call's tasks once, side by side where they allow that.

Each task runs under the call's lock until its first write. When all have got that far, the user is asked once for all
of them. Then each goes on in its turn, and is planned again first if its plan may be out of date.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import reading_afresh
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.transport import RateLimited
from gitea_mcp_py.session.permissions import texts_in
from gitea_mcp_py.toolkit.batches import (
    ITEMS_AT_ONCE,
    has_time_for_an_item,
    note_progress,
    result_or_failure,
)
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.locks import overlap
from gitea_mcp_py.toolkit.waiting import NotYet
from gitea_mcp_py.toolkit.writes.writer import Writer

TASKS_PLANNED_AT_ONCE = 24
FRESH_SECONDS = 1
"""For how long a plan may wait for its turn. An older one is made again."""
LARGEST_PLANS = 40_000_000
"""The most text that the waiting requests of one call may hold. Further tasks are left to its Next line."""


@dataclass(frozen=True)
class Task:
    """The work on one issue, repository or request."""

    name: str
    things: Sequence[Route]
    """What it writes to. They are locked against other calls, and tasks on the same thing run in their order."""
    run: Callable[[Writer], Awaitable[str]]
    """Reads, makes its changes, and returns its line of the result, or "" if it has nothing to say.

    It may be stopped at its first change and run again, so it must have no other effect before that.
    If it raises NotYet, or Gitea is away, a call that waits runs it again later.
    """


class _PlanAgain(Exception):
    """Stops a task at its first change, so that it is run again from its start."""


class _Postponed(Exception):
    """Stops a task before its first change, and leaves it to the Next line."""


class _Turn:
    """Where one task stands."""

    def __init__(self, task: Task, writer: Writer) -> None:
        self.task, self.writer = task, writer
        self.is_planned, self.is_finished = asyncio.Event(), asyncio.Event()
        self.result: str | Failure | None = None
        self.has_begun = False
        """Whether its turn has come."""
        self.is_left = False
        """Whether it is left to the Next line."""
        self.after: Sequence[_Turn] = ()
        """The earlier tasks that it must not overtake."""
        self.counters: set[str] = set()
        self._slot: asyncio.Semaphore | None = None

    async def take_slot(self, slots: asyncio.Semaphore) -> None:
        await slots.acquire()
        self._slot = slots

    def release_slot(self) -> None:
        if self._slot:
            self._slot.release()
        self._slot = None

    @property
    def only_creates(self) -> bool:
        """Return whether its plan rests on no state that someone could change."""
        changes = self.writer.planned.values()
        return bool(changes) and all(change.before is None for change in changes)

    @property
    def bodies(self) -> list[object]:
        return [request.body for change in self.writer.planned.values() for request in change.all_requests]


class Turns:
    def __init__(
        self,
        call: Call,
        tasks: Sequence[tuple[Task, Writer]],
        refusing: Collection[Code],
        *,
        in_order: bool,
        may_wait: bool,
    ) -> None:
        self.rate_limit: Failure | None = None
        self._call, self._refusing, self._in_order = call, refusing, in_order
        self._turns = [_Turn(task, writer) for task, writer in tasks]
        for position, turn in enumerate(self._turns):
            turn.writer.begin(partial(self._wait_for_turn, position), may_wait=may_wait)
        self._planning, self._writing = asyncio.Semaphore(TASKS_PLANNED_AT_ONCE), asyncio.Semaphore(ITEMS_AT_ONCE)
        self._is_allowed = asyncio.Event()
        self._refusals: dict[int, Failure] = {}
        self._half_time, self._planned_size = call.seconds_left / 2, 0
        self._has_begun, self._is_stopped, self._finished = False, False, 0

    async def run(self) -> list[str | Failure | None]:
        """Return what each task has returned or raised, or None for one that was left."""
        running = [asyncio.create_task(self._run(position)) for position in range(len(self._turns))]
        try:
            await gather_all(turn.is_planned.wait() for turn in self._turns)
            await gather_all(job for job in running if job.done())  # an error that is no Failure ends the call here
            if self._refusals:
                raise self._explain_refusal(min(self._refusals))
            if self._finished < len(self._turns):
                await self._call.guard.require()
            self._is_allowed.set()
            await gather_all(running)
            return [turn.result for turn in self._turns]
        finally:
            for job in running:
                job.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _explain_refusal(self, position: int) -> Failure:
        failure, name = self._refusals[position], self._turns[position].task.name
        if len(self._turns) > 1 and (self._in_order or len(self._refusals) < len(self._turns)):
            return Failure(failure.code, f"Nothing was sent, because of {name}: {failure.message}")
        return failure

    async def _run(self, position: int) -> None:
        turn = self._turns[position]
        try:
            result = await self._plan_and_write(position)
            problem = turn.writer.conclude(result).problem
            if not isinstance(problem, RateLimited) or len(self._turns) == 1:
                turn.result = result
                return
            self.rate_limit = problem
            self._is_stopped |= turn.has_begun  # if only a plan was refused, the others may still get through
        except _Postponed:
            pass
        finally:
            self._finished += 1
            note_progress(self._call, self._finished, len(self._turns))
            turn.release_slot()
            for event in (turn.is_planned, turn.writer.has_sent, turn.is_finished):
                event.set()
        turn.is_left = True

    async def _plan_and_write(self, position: int) -> str | Failure:
        call, turn = self._call, self._turns[position]
        await turn.take_slot(self._planning)
        is_too_much = call.seconds_left < self._half_time or self._planned_size > LARGEST_PLANS
        if is_too_much and position and not self._refusing:
            raise _Postponed
        try:
            result = await result_or_failure(call, turn.task.run(turn.writer))
        except _PlanAgain:
            return await self._run_again(turn)

        if turn.has_begun:
            return result
        if isinstance(result, Failure) and result.code in self._refusing and not isinstance(result, NotYet):
            self._refusals[position] = result
        elif self._earlier_on_its_things(position):  # which may cure its failure, or give it something to do
            await self._queue(position)
            return await self._run_again(turn)
        return result

    async def _run_again(self, turn: _Turn) -> str | Failure:
        turn.writer.forget_plan()
        with reading_afresh():
            return await result_or_failure(self._call, turn.task.run(turn.writer))

    async def _wait_for_turn(self, position: int) -> None:
        turn, journal = self._turns[position], self._call.journal
        if not turn.has_begun:
            planned_at, writes_before = time.monotonic(), journal.finished_writes
            await self._queue(position)
            if _is_stale(turn, time.monotonic() - planned_at, journal.finished_writes - writes_before):
                raise _PlanAgain
        if not (turn.only_creates or turn.writer.has_sent.is_set()):  # or it could disturb their read-backs
            await gather_all(earlier.is_finished.wait() for earlier in turn.after)

    async def _queue(self, position: int) -> None:
        """Wait until all tasks are allowed, those before this one are far enough, and few enough are under way."""
        turn = self._turns[position]
        turn.after = self._earlier_on_its_things(position)
        turn.counters = {counter for change in turn.writer.planned.values() for counter in change.counters}
        self._planned_size += sum(map(len, texts_in(turn.bodies)))
        turn.release_slot()
        turn.is_planned.set()
        await self._is_allowed.wait()

        for earlier in turn.after:
            await (earlier.writer.has_sent if self._in_order else earlier.is_finished).wait()
        for earlier in self._earlier_on_its_last_counters(position):
            await earlier.writer.has_sent.wait()
        await turn.take_slot(self._writing)
        is_late = self._has_begun and not has_time_for_an_item(self._call)
        if is_late or self._is_stopped or any(earlier.is_left for earlier in turn.after):
            raise _Postponed
        turn.has_begun = self._has_begun = True

    def _earlier_on_its_things(self, position: int) -> list[_Turn]:
        turn, earlier = self._turns[position], self._turns[:position]
        things = [*turn.task.things, *turn.writer.waits_for]
        return earlier if self._in_order else [other for other in earlier if overlap(other.task.things, things)]

    def _earlier_on_its_last_counters(self, position: int) -> list[_Turn]:
        """Return the earlier tasks that touch a counter for which this one is the last.

        On PostgreSQL, writes that overlap leave Gitea's counts wrong. A last one on its own recalculates them.
        """
        own = self._turns[position].counters
        last_for = own and own.difference(*(later.counters for later in self._turns[position + 1 :]))
        return [earlier for earlier in self._turns[:position] if earlier.counters & last_for] if last_for else []


def _is_stale(turn: _Turn, seconds: float, writes: int) -> bool:
    """Return whether a plan must be made again after it has waited for this long, and for this many of our writes."""
    if turn.only_creates:
        return False
    if turn.after or seconds > FRESH_SECONDS:
        return True
    # A whole text would undo what someone else has written meanwhile, so that does not wait even for a moment.
    return bool(writes) and any(isinstance(body, dict) and body.keys() & {"title", "body"} for body in turn.bodies)
