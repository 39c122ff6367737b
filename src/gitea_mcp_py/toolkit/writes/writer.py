"""Makes the changes of one task: checks each, sends it, reads afresh, compares, and keeps the account."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gitea_mcp_py.concurrency import Once, gather_all, skip
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.client import reading_afresh
from gitea_mcp_py.gitea.http.messages import ApiError, Reply, Request
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.permit import Permit
from gitea_mcp_py.gitea.repository import repo_of
from gitea_mcp_py.gitea.timelines import CLOCK_MARGIN, fields_edited_by_others
from gitea_mcp_py.output.words import decode, join_parts
from gitea_mcp_py.session.permissions import PermissionNeeded
from gitea_mcp_py.toolkit.batches import result_or_failure
from gitea_mcp_py.toolkit.call import Call
from gitea_mcp_py.toolkit.writes.change import Change, ExplainedFailure, Push, Sent, Unreadable, may_be_done
from gitea_mcp_py.toolkit.writes.plain import plan_request
from gitea_mcp_py.toolkit.writes.rules import apply_rules, remember_change, remember_texts, require_proper_plan

S = TypeVar("S")

MAX_ATTEMPTS = 12


IN_PART = "in part"


class Outcome(NamedTuple):
    """What a task has done, in words. If it is not all that was asked, `problem` has the code."""

    text: str
    problem: Failure | None = None
    has_changed: bool = False
    counted_as: str | None = None
    """The words under which the head counts it apart, "" if it counts as done, or None if it does not count."""


class Writer:
    """The only way for a tool to write. Each task gets its own."""

    def __init__(self, call: Call, shared: Once) -> None:
        self.call = call
        self.summary = ""
        """What has been done so far. If a later step fails, the error starts with it."""
        self.advice = ""
        """What to do about a value that Gitea accepted and did not store."""
        self.counted_as = ""
        """How the head of a batch counts this task if it has ended in another way than the usual, as "scheduled"."""
        self.has_done_main_step: bool | None = None
        """If a batch's head counts one step, such as the merge, whether that is done. None if it counts them all."""
        self.may_wait = False
        """Whether the task is run again later if it raises NotYet."""
        self.not_done: list[str] = []
        self.waits_for: list[Route] = []
        """Other things that this task depends on. The call's earlier tasks on those are finished first."""
        self.planned: dict[str, Change[Any]] = {}
        """The changes that were checked and are not made yet, by `what`."""
        self.has_sent = asyncio.Event()
        self._made: dict[str, str] = {}
        """The note of each change that has left a trace, by `what`."""
        self._has_been_accepted = False
        self._error: Failure | None = None
        self._last_sent = ""
        self._wait_for_turn: Callable[[], Awaitable[None]] = skip
        self._shared = shared
        self._started = call.gitea.transport.now - CLOCK_MARGIN

    @property
    def has_changed(self) -> bool:
        return bool(self._made)

    async def send(self, method: str, route: Route, body: object = None) -> Any:
        """Make any request of the API as a change, and return the JSON that Gitea then holds."""
        stored = await self.make(await plan_request(self.call, Request(method, route, body)))
        if route.repository:  # so that the task's later reads see it
            repo_of(self.call.gitea, route).cache.results.clear()
        return stored.data

    async def check(self, *changes: Change[Any] | None) -> None:
        """Apply the rules to changes that the task will make, so that a refusal comes before its first write.

        The task has not succeeded until it has made each of them.
        """
        given = [change for change in changes if change and self.planned.get(change.what) is not change]
        new = [change for change in given if not change.is_done]
        self.planned |= {change.what: change for change in new}
        with self._noting_errors():
            for change in given:
                require_proper_plan(self.call, change)
            await gather_all(apply_rules(self.call, change) for change in new)

    def begin(self, wait_for_turn: Callable[[], Awaitable[None]], *, may_wait: bool) -> None:
        """Prepare for the task to run, for the first time or after a wait. What it has done so far still counts."""
        self._wait_for_turn, self.may_wait, self.has_sent = wait_for_turn, may_wait, asyncio.Event()
        self.forget_plan()

    def forget_plan(self) -> None:
        """Prepare for the task to run again."""
        self.planned, self.not_done, self.waits_for, self._error = {}, [], [], None

    async def wait_for_turn(self) -> None:
        """Wait until all tasks are planned and allowed, and it is this one's turn. Making a change does this too."""
        await self._wait_for_turn()

    async def make(self, change: Change[S]) -> S:
        """Make a change, and return the state that Gitea then holds. Raise if it has left no trace because of an error.

        Whatever is missing from that state makes the task fail at its end, even if the tool catches the error.
        """
        return await self._make(change, self.has_sent.set)

    async def make_once(self, changes: Sequence[Change[S]]) -> list[S]:
        """Make changes that prepare the task, such as new labels. Those that another task has made are not repeated."""

        async def make_one(change: Change[S]) -> S:
            # A failure is shared too: the change may be stored all the same, and must not be made twice.
            making = partial(self._make, change, lambda: None)
            key = f"{change.all_requests[0].route.repository} {change.what}".casefold()
            result = await self._shared.once(key, lambda: result_or_failure(self.call, making()))
            if isinstance(result, Failure):
                raise result
            self.planned.pop(change.what, None)
            return result

        await self.check(*changes)
        await self.wait_for_turn()
        return await gather_all(map(make_one, changes))

    async def attempt(self, change: Change[S]) -> Failure | None:
        """Make a change that the task can do without, and return the error if it is not stored in full."""
        known = len(self.not_done)
        try:
            with self.optional(change):
                await self.make(change)
                missing = self.not_done[known:]
        except Failure as failure:
            if isinstance(failure, PermissionNeeded):
                raise
            return failure
        return ExplainedFailure(Code.PARTIAL, f"Not done: {'; '.join(missing)}") if missing else None

    @contextmanager
    def optional(self, change: Change[Any]) -> Iterator[None]:
        """Keep a change that is made in this block from failing the task. The tool must say what came of it."""
        not_done, earlier_error = list(self.not_done), self._error
        try:
            yield
        finally:
            self.planned.pop(change.what, None)
            self.not_done, self._error = not_done, earlier_error

    async def undo(self, change: Change[S]) -> bool:
        """Try a change that removes what a failed one has left. It does not count as something that was done."""
        made = dict(self._made)
        error = await self.attempt(change)
        self._made = made
        return error is None

    def conclude(self, result: str | Failure) -> Outcome:
        """Word the outcome of a task that has returned this text, or raised this error."""
        error = result if isinstance(result, Failure) else self._error
        not_done = [*self.not_done, *self.planned]
        text = result if isinstance(result, str) else self.summary
        notes = self._made.values()
        if isinstance(result, str) and not not_done:
            line = join_parts(text, *notes, by="\n")
            return Outcome(line, None, self.has_changed, self.counted_as if line else None)
        if error and not self._made:
            return Outcome("", error)
        if not (self._made or self._has_been_accepted):
            return Outcome("", Failure(Code.INTERNAL, f"Nothing was sent, although this was planned: {not_done[0]}."))

        if not self._made:
            text = "Gitea accepted the request, but stored none of it."
        elif not text:
            text = f"Done: {'; '.join(self._made)}."
        lines = [text, *notes, *(f"Not done: {what}" for what in not_done), error.message if error else self.advice]
        code = Code.OUTCOME_UNKNOWN if error and error.code is Code.OUTCOME_UNKNOWN else Code.PARTIAL
        counted_as = IN_PART if self._made and self.has_done_main_step is None else None
        if self.has_done_main_step:
            counted_as = self.counted_as
        return Outcome("", ExplainedFailure(code, join_parts(*lines, by="\n")), True, counted_as)

    async def _make(self, change: Change[S], on_sent: Callable[[], None]) -> S:
        await self.check(change)
        await self.wait_for_turn()
        if change.before is not None and change.is_done:
            self.planned.pop(change.what, None)
            return change.before
        is_retry, self._last_sent = self._last_sent == change.what, change.what
        with self._noting_errors():
            await self.call.guard.require()
            sent, state = await self._send_until_stored(change, on_sent)
        del self.planned[change.what]
        self._has_been_accepted = True

        missing, erased = change.missing_from(state), await self._erased_by_us(change, state)
        if erased or _has_left_a_trace(change, state, sent):
            self._made[change.what] = change.note(state)
            remember_texts(self.call, change, sent)
        if missing:
            self._error = sent.error or self._error
        else:
            self._error = None if is_retry else self._error
            remember_change(self.call, change, sent)
        self.not_done += [*missing, *erased]
        return state

    async def _send_until_stored(self, change: Change[S], on_sent: Callable[[], None]) -> tuple[Sent, S]:
        """Send a change and read it back. It is sent again only if it left no trace, and `on_error` asks for that."""
        for _ in range(MAX_ATTEMPTS):
            sent = await self._send(change)
            if not sent.error:
                on_sent()
            try:
                state, afterwards = await self._read_back(change, sent), "A read just afterwards showed no change."
            except Unreadable:
                state, afterwards = None, ""
            if state is not None and (not sent.error or _has_left_a_trace(change, state, sent)):
                return sent, state
            if not sent.error:
                raise ExplainedFailure(
                    Code.OUTCOME_UNKNOWN,
                    f"{change.all_requests[0].server} accepted the request for {change.what}, but does not show it.",
                )
            with reading_afresh():
                error = await change.on_error(sent.error)
            if error is None and sent.error.code is not Code.OUTCOME_UNKNOWN:
                continue
            if error in (None, sent.error) and may_be_done(sent.error):
                raise Failure(sent.error.code, join_parts(sent.error.message, afterwards, by=" "))
            raise error or sent.error
        raise Failure(Code.CONFLICT, f"Gitea kept refusing {change.what}, since others write there too. Try again.")

    async def _send(self, change: Change[Any]) -> Sent:
        """Send the requests until one is refused. After a lost answer, the others are still sent."""
        answers: list[Sent] = []
        for step in change.requests:
            answers += await gather_all(map(self._send_one, step if isinstance(step, list) else [step]))
            if any(sent.is_refused for sent in answers):
                break
        errors = [sent.error for sent in answers if sent.error]
        error = max(errors, key=may_be_done, default=None)
        return answers[-1]._replace(error=error, is_refused=all(sent.is_refused for sent in answers))

    async def _send_one(self, step: Request | Push) -> Sent:
        gitea = self.call.gitea

        async def read_answer(reply: Reply) -> Sent:
            is_json = "json" in reply.media_type and reply.headers.get("content-length") != "0"
            return Sent(reply.status, (await gitea.read_json(reply)).data if is_json else decode(await reply.read()))

        try:
            if isinstance(step, Request):
                return await gitea.transport_for(step.route).send(step, read_answer, Permit())
            await step.remote.push(step.clone.git, step.updates, Permit())
        except Failure as failure:
            return Sent(error=failure, is_refused=not may_be_done(failure))
        return Sent()

    async def _read_back(self, change: Change[S], sent: Sent) -> S | None:
        """Read the state after a change. That is done after an error too, since Gitea may have stored a part."""
        if sent.is_refused and change.before is None and not change.may_outlive_a_refusal:
            return None
        try:
            with reading_afresh():
                return await change.read(sent)
        except ExplainedFailure:
            raise
        except Failure as failure:
            if sent.is_refused or (isinstance(failure, ApiError) and failure.is_not_found and change.before is None):
                return None
            told = (
                sent.error.message
                if sent.error
                else f"{change.all_requests[0].server} accepted the request for {change.what}."
            )
            raise ExplainedFailure(
                Code.OUTCOME_UNKNOWN,
                f"{told} It could not be read back: {failure.message} Read the current state before you repeat it.",
            ) from None

    async def _erased_by_us(self, change: Change[S], state: S) -> list[str]:
        """Describe the values that a change has erased. Only of an issue can we tell that someone else did that."""
        erased, route = change.erased_from(state), change.all_requests[0].route
        by_others: set[str] = set()
        if erased and route.matches("R/issues|pulls/*/**") and route.segments[4].isdecimal():
            repo = repo_of(self.call.gitea, route)
            by_others = await fields_edited_by_others(repo, int(route.segments[4]), self._started)
        return [description for name, description in erased.items() if name not in by_others]

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Remember an error for the task's outcome, in case the tool catches it."""
        try:
            yield
        except Failure as failure:
            self._error = failure
            raise


def _has_left_a_trace(change: Change[S], state: S, sent: Sent) -> bool:
    """Return whether a change has altered anything that it was about, even if not as it was asked to."""
    if change.before is None:
        return True
    missing, was_missing = change.missing_from(state), change.missing_from(change.before)
    if sent.is_refused:  # Gitea may save one field before it refuses the next. Any other new value is someone else's.
        return len(missing) < len(was_missing)
    old, new = change.fields(change.before), change.fields(state)
    return missing != was_missing or any(old[name] != new[name] for name in change.expected if change.expects(name))
