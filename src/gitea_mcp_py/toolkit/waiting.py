"""Waits for something to happen on the server. Every tool that has `wait_seconds` goes through here."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field

from gitea_mcp_py.concurrency import gather_all
from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.toolkit.call import LONGEST_WAIT, Call

T = TypeVar("T")

WaitSeconds = Annotated[int, Field(description="Up to 1800")]

Sign = Callable[[], Awaitable[object]]
"""Reads, with one request, a value that changes when a look may be worth its requests."""

FIRST_PAUSE = 0.5
PAUSE_FOR_EACH_SIGN = 4
SECONDS_BETWEEN_LOOKS = 120
# A wait may send this many requests, and then one in this many seconds.
FREE_REQUESTS = 60
SECONDS_FOR_A_REQUEST = 2.5
WHILE_GITEA_RESTARTS = (Code.UNREACHABLE, Code.SERVER, Code.TIMEOUT)


class NotYet(Failure):
    """A task cannot go on until something happens. The message says what, or is empty if it only waits its turn."""

    def __init__(self, message: str = "", signs: Sequence[Sign] = (), code: Code = Code.TIMEOUT) -> None:
        super().__init__(code, message)
        self.signs = signs


async def wait_until(
    call: Call,
    seconds: int,
    look: Callable[[], Awaitable[T]],
    is_done: Callable[[T], object],
    signs: Callable[[T], Sequence[Sign]],
    pins: Callable[[T], Mapping[str, Any]],
) -> T:
    """Look at something until it is done or the time is up, and return its last state.

    A look takes many requests, so it is repeated only when one of the `signs` has changed, or after two minutes.
    Without any signs, it is repeated after each pause.
    If the client would give up first, the call gets a Next line that goes on waiting, with the arguments in `pins`.
    """
    allowed = min(seconds, call.caller.longest_wait)
    state, looked_at = await look(), time.monotonic()
    requests_before, writes, pause = call.journal.request_count, len(call.journal.accepted_writes), FIRST_PAUSE
    last_signs: Sequence[object] = ()
    started, outage = 0.0, None
    while not is_done(state) and (left := allowed - call.progress.seconds) > 0:
        owed = (call.journal.request_count - requests_before - FREE_REQUESTS) * SECONDS_FOR_A_REQUEST
        await asyncio.sleep(min(max(pause, started + owed - call.progress.seconds), left))
        pause = min(2 * pause, PAUSE_FOR_EACH_SIGN * (len(signs(state)) or 2))
        try:
            seen = await gather_all(read() for read in signs(state))
            if not seen or seen != last_signs or time.monotonic() > looked_at + SECONDS_BETWEEN_LOOKS:
                call.gitea.forget_reads()
                state, looked_at, last_signs = await look(), time.monotonic(), seen
            outage = None
        except Failure as failure:
            if failure.code not in WHILE_GITEA_RESTARTS:
                raise
            outage = failure
        if writes != len(call.journal.accepted_writes):  # the look has got something done, so this is a new wait
            requests_before, writes, pause = call.journal.request_count, len(call.journal.accepted_writes), FIRST_PAUSE
            started, last_signs = call.progress.seconds, ()
    if not is_done(state) and allowed < seconds:
        call.journal.remark(f"The wait was cut to {allowed:.0f} s, the most that one call allows here.")
        call.continuation.rest = {**pins(state), "wait_seconds": min(math.ceil(seconds - allowed), LONGEST_WAIT)}
    if outage:
        raise outage
    return state
