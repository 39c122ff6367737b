"""Runs the tasks of a call that writes. A single task is a batch of one.

Each task runs under the call's lock until its first write. When all have got that far, the user is asked once for all
of them. Then each goes on in its turn, and is planned again first if its plan may be out of date.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from gitea_mcp_py.concurrency import Once, gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import reading_afresh
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.gitea.transport import RateLimited
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.session.permissions import PermissionNeeded, texts_in
from gitea_mcp_py.toolkit.batches import (
    ITEMS_AT_ONCE,
    has_time_for_an_item,
    note_progress,
    repositories_named,
    result_or_failure,
)
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.locks import overlap
from gitea_mcp_py.toolkit.writes.change import Change, ExplainedFailure
from gitea_mcp_py.toolkit.writes.writer import Outcome, Writer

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
    """


async def write_one(call: Call, things: Sequence[Route], run: Callable[[Writer], Awaitable[str]]) -> str:
    """Run one task, and return its result. Raise unless all of its changes are stored."""
    return await write_each(call, [Task("", things, run)])


async def write_each(
    call: Call,
    tasks: Sequence[Task],
    *,
    head: str = "",
    rest: Callable[[Sequence[int]], Mapping[str, Any]] | None = None,
    refusing: Collection[Code] = (),
    in_order: bool = False,
    also_locks: Sequence[Route] = (),
) -> str:
    """Run tasks, and return a line for each. Raise unless all of their changes are stored.

    `head` has {} where the count goes. `rest` gets the positions of the tasks for which no time was left, and returns
    the arguments that do them. If a plan fails with one of the `refusing` codes, no task writes anything.
    With `in_order`, each task is sent after the one before it, whatever they write to.
    """
    batch = _Batch(call, tasks, refusing, in_order)
    async with call.app.locks.hold([*also_locks, *(thing for task in tasks for thing in task.things)]):
        outcomes = await batch.run()
    left = [position for position, outcome in enumerate(outcomes) if outcome is None]
    if left and rest:
        call.continuation.rest = rest(left)
    only_problem = outcomes[0].problem if len(outcomes) == 1 and outcomes[0] else None
    if only_problem and (not head or isinstance(only_problem, PermissionNeeded)):
        raise only_problem
    return _word_result(
        head, list(zip(tasks, outcomes, strict=True)), batch.why_stopped or "The time ran out", has_next_line=bool(rest)
    )


async def write_in_each_repository(
    call: Call, repo: str, run: Callable[[Repo, Writer], Awaitable[str]], *, part: str = ""
) -> str:
    """Run a task in each repository that `repo` names, such as `owner/*`. Of several, archived ones are skipped.

    The whole repository is locked, or only its `part`, such as "branches".
    """
    repos = await repositories_named(call, repo)
    idle = []

    async def run_in(target: Repo, writer: Writer) -> str:
        if len(repos) > 1 and (await target.info()).archived:
            return f"{target}: skipped, since it is archived"
        text = await run(target, writer)
        if not text:
            idle.append(str(target))
        return text

    try:
        return await write_each(
            call,
            [
                Task(str(target), [target.api / part if part else target.api], partial(run_in, target))
                for target in repos
            ],
            head="Finished {} repositories" if len(repos) > 1 else "",
            rest=lambda left: {"repo": ",".join(str(repos[position]) for position in left)},
        )
    finally:
        if idle:
            call.journal.remark(f"No match in {list_some(sorted(idle), 10)}.")


def _word_result(head: str, results: Sequence[tuple[Task, Outcome | None]], why: str, *, has_next_line: bool) -> str:
    """Return the head and a line for each task, or raise with them if any has failed."""
    ended = [(task, outcome) for task, outcome in results if outcome]
    problems = [outcome.problem for _, outcome in ended if outcome.problem]
    done = [outcome.text for _, outcome in ended if outcome.text]
    left = [task.name for task, outcome in results if not outcome]
    # Failures come first, so that the output budget cannot cut them off.
    lines = [_describe_failure(task, outcome.problem) for task, outcome in ended if outcome.problem] + done
    if left:
        advice = "The Next line does those." if has_next_line else "Call again for those."
        lines.append(f"{why} before {list_some(left, 10)}. {advice}")
    count = f"{len(done)} of {len(done) + len(problems) + len(left)}"
    text = join_parts(head.replace("{}", count, 1), *lines, by="\n")
    if any(problem.code is Code.OUTCOME_UNKNOWN for problem in problems):
        raise ExplainedFailure(Code.OUTCOME_UNKNOWN, text)
    if problems:
        has_changed = any(outcome.has_changed for _, outcome in ended)
        raise ExplainedFailure(Code.PARTIAL if has_changed else problems[0].code, text)
    return text


def _describe_failure(task: Task, problem: Failure) -> str:
    if isinstance(problem, ExplainedFailure):
        text = problem.message.replace("\nNot done: ", "\n  Not done: ")
        return text if text.startswith(task.name) else f"{task.name}: {text}"
    advice = " Call again for it, and the user is asked." if isinstance(problem, PermissionNeeded) else ""
    return f"{task.name}: {problem}{advice}"


class _PlanAgain(Exception):
    """Stops a task at its first change, so that it is run again from its start."""


class _Postponed(Exception):
    """Stops a task before its first change, and leaves it to the Next line."""


class _Turn:
    """Where one task stands."""

    def __init__(self, task: Task, writer: Writer) -> None:
        self.task, self.writer = task, writer
        self.is_planned, self.is_finished = asyncio.Event(), asyncio.Event()
        self.has_begun = False
        """Whether its turn has come."""
        self.slot: asyncio.Semaphore | None = None
        self.counters: set[str] = set()

    async def take_slot(self, slots: asyncio.Semaphore) -> None:
        await slots.acquire()
        self.slot = slots

    def release_slot(self) -> None:
        if self.slot:
            self.slot.release()
        self.slot = None

    @property
    def edits(self) -> list[Change[Any]]:
        """Return the planned changes that rest on a state, which someone may change."""
        return [change for change in self.writer.planned.values() if change.before is not None]


class _Batch:
    def __init__(self, call: Call, tasks: Sequence[Task], refusing: Collection[Code], in_order: bool) -> None:
        self.why_stopped = ""
        self._call, self._refusing, self._in_order = call, refusing, in_order
        shared = Once()
        self._turns = [_Turn(task, Writer(call, self._wait_for_turn, shared)) for task in tasks]
        self._planning, self._writing = asyncio.Semaphore(TASKS_PLANNED_AT_ONCE), asyncio.Semaphore(ITEMS_AT_ONCE)
        self._is_allowed = asyncio.Event()
        self._refusals: dict[_Turn, Failure] = {}
        self._half_time, self._planned_size = call.seconds_left / 2, 0

    async def run(self) -> list[Outcome | None]:
        """Return the outcome of each task, or None for one that was left."""
        running = [asyncio.create_task(self._run(turn)) for turn in self._turns]
        try:
            await gather_all(turn.is_planned.wait() for turn in self._turns)
            await gather_all(job for job in running if job.done())  # an error that is no Failure ends the call here
            for turn in filter(self._refusals.__contains__, self._turns):
                raise self._explain_refusal(turn)
            if not all(turn.is_finished.is_set() for turn in self._turns):
                await self._call.permissions.require()
            self._is_allowed.set()
            return await gather_all(running)
        finally:
            for job in running:
                job.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _explain_refusal(self, turn: _Turn) -> Failure:
        failure = self._refusals[turn]
        if self._in_order and len(self._turns) > 1:
            return Failure(failure.code, f"Nothing was sent, because of {turn.task.name}: {failure.message}")
        return failure

    async def _run(self, turn: _Turn) -> Outcome | None:
        try:
            outcome = turn.writer.conclude(await self._plan_and_write(turn))
            if isinstance(outcome.problem, RateLimited) and len(self._turns) > 1:
                self.why_stopped = f"{outcome.problem.message} So the call stopped"
                return None
            return outcome
        except _Postponed:
            return None
        finally:
            turn.release_slot()
            for event in (turn.is_planned, turn.writer.has_sent, turn.is_finished):
                event.set()
            note_progress(self._call, sum(other.is_finished.is_set() for other in self._turns), len(self._turns))

    async def _plan_and_write(self, turn: _Turn) -> str | Failure:
        call, task = self._call, turn.task
        await turn.take_slot(self._planning)
        is_too_much = call.seconds_left < self._half_time or self._planned_size > LARGEST_PLANS
        if is_too_much and turn is not self._turns[0] and not self._refusing:
            raise _Postponed
        with suppress(_PlanAgain):
            result = await result_or_failure(call, task.run(turn.writer))
            if turn.has_begun:
                return result
            if isinstance(result, Failure) and result.code in self._refusing:
                self._refusals[turn] = result
            if turn in self._refusals or not self._comes_after(turn):
                return result
            await self._queue(turn)  # an earlier task may cure its failure, or give it something to do
        turn.writer.planned.clear()
        with reading_afresh():
            return await result_or_failure(call, task.run(turn.writer))

    async def _wait_for_turn(self, writer: Writer) -> None:
        turn = next(turn for turn in self._turns if turn.writer is writer)
        if not turn.has_begun:
            planned_at, writes_before = time.monotonic(), self._call.journal.finished_writes
            await self._queue(turn)
            is_old = time.monotonic() > planned_at + FRESH_SECONDS
            has_waited = self._call.journal.finished_writes > writes_before
            if self._follows_writes(turn) or (turn.edits and is_old) or (has_waited and _overwrites(turn.edits)):
                raise _PlanAgain
        if turn.edits and not writer.has_sent.is_set():  # or it could disturb the read-backs of those before it
            await gather_all(earlier.is_finished.wait() for earlier in self._comes_after(turn))

    async def _queue(self, turn: _Turn) -> None:
        """Wait until all tasks are allowed, those before this one are far enough, and few enough are under way."""
        changes = turn.writer.planned.values()
        turn.counters = {counter for change in changes for counter in change.counters}
        bodies = [request.body for change in changes for request in change.all_requests]
        self._planned_size += sum(map(len, texts_in(bodies)))
        turn.release_slot()
        turn.is_planned.set()
        await self._is_allowed.wait()

        for earlier in self._comes_after(turn):
            await (earlier.writer.has_sent if self._in_order else earlier.is_finished).wait()
        # On PostgreSQL, writes that overlap leave Gitea's counts wrong. A last one on its own recalculates them.
        position = self._turns.index(turn)
        last_for = turn.counters.difference(*(later.counters for later in self._turns[position + 1 :]))
        for earlier in self._turns[:position]:
            if earlier.counters & last_for:
                await earlier.writer.has_sent.wait()

        await turn.take_slot(self._writing)
        is_first = not any(other.has_begun for other in self._turns)
        if self.why_stopped or not (is_first or has_time_for_an_item(self._call)):
            raise _Postponed
        turn.has_begun = True

    def _comes_after(self, turn: _Turn) -> list[_Turn]:
        """Return the earlier tasks that this one must not overtake."""
        earlier, things = self._turns[: self._turns.index(turn)], [*turn.task.things, *turn.writer.waits_for]
        return earlier if self._in_order else [other for other in earlier if overlap(other.task.things, things)]

    def _follows_writes(self, turn: _Turn) -> bool:
        """Return whether earlier tasks may have changed the state that this one was planned from."""
        only_creates = bool(turn.writer.planned) and not turn.edits
        return bool(self._comes_after(turn)) and not only_creates


def _overwrites(changes: Sequence[Change[Any]]) -> bool:
    """Return whether a change writes a whole text, which would undo what someone else has written since its plan."""
    bodies = [request.body for change in changes for request in change.all_requests]
    return any(isinstance(body, dict) and ("title" in body or "body" in body) for body in bodies)
