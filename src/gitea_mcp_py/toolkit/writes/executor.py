"""Runs the tasks of a call that writes. A single task is a batch of one.

A task that raises NotYet is run again when there is news, for as long as the call may wait. No lock is held meanwhile.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gitea_mcp_py.concurrency import Once
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.messages import ApiError
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.repository import Repo
from gitea_mcp_py.output.words import join_parts, list_some
from gitea_mcp_py.session.permissions import PermissionNeeded
from gitea_mcp_py.toolkit.batches import (
    has_time_for_an_item,
    repositories_named,
)
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.waiting import WHILE_GITEA_RESTARTS, NotYet, Sign, wait_until
from gitea_mcp_py.toolkit.writes.change import ExplainedFailure
from gitea_mcp_py.toolkit.writes.turns import Task, Turns
from gitea_mcp_py.toolkit.writes.writer import IN_PART, Outcome, Writer

MAX_SIGNS = 6
WAITING = "still waiting"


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
    wait_seconds: int = 0,
) -> str:
    """Run tasks, and return a line for each. Raise unless all of their changes are stored.

    `head` has {} where the count goes. `rest` gets the positions of the tasks for which no time was left, and returns
    the arguments that do them. If a plan fails with one of the `refusing` codes, no task writes anything.
    With `in_order`, each task is sent after the one before it, whatever they write to.
    """
    batch = _Batch(call, tasks, refusing, in_order, also_locks)
    if wait_seconds:
        await wait_until(
            call,
            wait_seconds,
            look=lambda: batch.run(batch.unfinished, may_wait=True),
            is_done=lambda _: not batch.unfinished,
            signs=lambda _: batch.signs,
            pins=lambda _: {},
        )
    is_cut = call.continuation.rest is not None
    if not is_cut:
        await batch.run_to_the_end()

    outcomes = batch.outcomes(goes_on=is_cut)
    left = batch.unfinished if is_cut else batch.postponed
    if left and rest:
        call.continuation.rest = {**(call.continuation.rest or {}), **rest(left)}
    only_problem = outcomes[0].problem if len(outcomes) == 1 and outcomes[0] else None
    if only_problem and (not head or isinstance(only_problem, PermissionNeeded)):
        raise only_problem
    text = _word_result(head, list(zip(tasks, outcomes, strict=True)), batch.rate_limit, has_next_line=bool(rest))
    has_changed = call.journal.has_written or any(outcome and outcome.has_changed for outcome in outcomes)
    if not has_changed and not text.startswith(("No ", "Not ")):  # whatever a task's line may suggest
        call.journal.remark("Nothing was written.")
    return text


def is_outage(failure: Failure) -> bool:
    """Return whether an error may only mean that Gitea is restarting."""
    if isinstance(failure, ApiError):
        return failure.status in (502, 503, 504)
    if isinstance(failure, ExplainedFailure):
        return failure.code is Code.OUTCOME_UNKNOWN
    return failure.code in (*WHILE_GITEA_RESTARTS, Code.OUTCOME_UNKNOWN)


@dataclass
class _Batch:
    """A call's tasks, and what each has come to so far."""

    call: Call
    tasks: Sequence[Task]
    refusing: Collection[Code]
    in_order: bool
    also_locks: Sequence[Route]

    def __post_init__(self) -> None:
        shared = Once()
        self._writers = [Writer(self.call, shared) for _ in self.tasks]
        self._results: list[str | Failure | None] = [None] * len(self.tasks)
        self.rate_limit: Failure | None = None

    @property
    def unfinished(self) -> list[int]:
        """Return the positions of the tasks that were left, or that wait for something."""
        return [
            position
            for position, result in enumerate(self._results)
            if result is None or (isinstance(result, Failure) and is_outage(result))
        ]

    @property
    def postponed(self) -> list[int]:
        """Return the positions of the tasks for which no time was left."""
        return [position for position, result in enumerate(self._results) if result is None]

    @property
    def signs(self) -> Sequence[Sign]:
        """Return the signs that a task may go on. There are none if one must simply be tried again."""
        waits = [self._results[position] for position in self.unfinished]
        signs = [wait.signs for wait in waits if isinstance(wait, NotYet) and wait.message]
        if not all(signs) or not all(isinstance(wait, NotYet) for wait in waits):
            return []
        return [partial(_read_sign, sign) for some in signs for sign in some][:MAX_SIGNS]

    async def run_to_the_end(self) -> None:
        """Run the unfinished tasks a last time, and again those that may only have waited for another of them."""
        positions = self.unfinished
        while positions:
            await self.run(positions, may_wait=False)
            waiting = [position for position in positions if isinstance(self._results[position], NotYet)]
            has_progressed = any(isinstance(self._results[position], str) for position in positions)
            positions = waiting if has_progressed and has_time_for_an_item(self.call) else []

    async def run(self, positions: Sequence[int], *, may_wait: bool) -> None:
        tasks = [(self.tasks[position], self._writers[position]) for position in positions]
        turns = Turns(self.call, tasks, self.refusing, in_order=self.in_order, may_wait=may_wait)
        if any(self._results):
            self.call.gitea.forget_reads()
        async with self.call.app.locks.hold([*self.also_locks, *(thing for task, _ in tasks for thing in task.things)]):
            try:
                results = await turns.run()
            except Failure as failure:
                if not self.call.journal.has_written or not any(self._results):
                    raise
                results = [failure] * len(tasks)  # what was done before the wait must still be told
        self.rate_limit = turns.rate_limit
        for position, result in zip(positions, results, strict=True):
            self._results[position] = result

    def outcomes(self, *, goes_on: bool) -> list[Outcome | None]:
        """Return each task's outcome, or None for one that was left. If the wait `goes_on`, waiting is no error."""
        outcomes: list[Outcome | None] = []
        for writer, result in zip(self._writers, self._results, strict=True):
            reason = result.message if isinstance(result, Failure) else ""
            is_waiting = result is None or (goes_on and isinstance(result, NotYet))
            if result is not None and not is_waiting:
                outcomes.append(writer.conclude(result))
            elif text := join_parts(reason, writer.summary if writer.has_changed else "", by=" "):
                outcomes.append(Outcome(text, None, writer.has_changed, WAITING))
            else:
                outcomes.append(None)
        return outcomes


async def _read_sign(sign: Sign) -> object:
    """Read a sign. An error counts as news, since the task must meet it itself."""
    try:
        return await sign()
    except Failure:
        return object()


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


def _word_result(
    head: str, results: Sequence[tuple[Task, Outcome | None]], rate_limit: Failure | None, *, has_next_line: bool
) -> str:
    """Return the head and a line for each task, or raise with them if any has failed."""
    ended = [(task, outcome) for task, outcome in results if outcome]
    problems = [outcome.problem for _, outcome in ended if outcome.problem]
    done = [outcome.text for _, outcome in ended if outcome.text]
    left = [task.name for task, outcome in results if not outcome]
    # Failures come first, so that the output budget cannot cut them off.
    lines = [_describe_failure(task, outcome.problem) for task, outcome in ended if outcome.problem] + done
    if left:
        advice = "The Next line does those." if has_next_line else "Call again for those."
        why = f"{rate_limit.message} So the call stopped" if rate_limit else "The time ran out"
        lines.append(f"{why} before {list_some(left, 10)}. {advice}")
    counts = Counter(outcome.counted_as for _, outcome in ended if outcome.counted_as is not None)
    count = f"{counts.pop('', 0)} of {len(done) + len(problems) + len(left)}"
    if partly_done := counts.pop(IN_PART, 0):
        count += f" (and {partly_done} {IN_PART})"
    apart = [f"{number} {words}" for words, number in counts.items()] if head else []
    text = join_parts(join_parts(head.replace("{}", count, 1), *apart), *lines, by="\n")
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
