"""The one way to verify a write: against what Gitea then holds, whatever it answered."""

from collections.abc import Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import clip, joined, one_line

T = TypeVar("T")

MAY_BE_DONE = (Code.OUTCOME_UNKNOWN, Code.SERVER)


class Accounted(Failure):
    """Its message already says what was done and what was not."""


class Stored(NamedTuple, Generic[T]):
    """What Gitea holds after a write, and the error that the write met, if any."""

    state: T
    error: Failure | None


async def change(write: Awaitable[object], read: Callable[[], Awaitable[T]]) -> Stored[T]:
    """Send the write, then read the state. An error does not tell whether it was done, so it is read then too."""
    error = None
    try:
        await write
    except Failure as failure:
        error = failure
    try:
        return Stored(await read(), error)
    except Failure as failure:
        raise (error or failure) from None


async def create(
    write: Awaitable[T], read: Callable[[T], Awaitable[T]], look_for: Callable[[], Awaitable[T | None]]
) -> T:
    """The new thing as Gitea holds it. `read` takes Gitea's echo; after an error, `look_for` must find it unaided."""
    try:
        echo = await write
    except Failure as error:
        if error.code not in MAY_BE_DONE:
            raise
        try:
            found = await look_for()
        except Failure:
            raise Failure(Code.OUTCOME_UNKNOWN, error.message) from None
        if found is None:
            raise Failure(error.code, f"{error.message} Read back just now, it is not there.") from None
        return found
    return await read(echo)


def settled(done: str, not_done: list[str], error: Failure | None, *, is_changed: bool = True, advice: str = "") -> str:
    """`done`, if all that was asked is stored: then an error on the way does not matter."""
    if not not_done:
        return done
    if error and not is_changed:
        raise error
    is_in_doubt = error is not None and error.code is Code.OUTCOME_UNKNOWN
    raise Accounted(
        Code.OUTCOME_UNKNOWN if is_in_doubt else Code.PARTIAL,
        joined(done, *(f"Not done: {missed}" for missed in not_done), error.message if error else advice, by="\n"),
    )


def confirmed(done: str, not_done: list[str], advice: str = "") -> str:
    return settled(done, not_done, None, advice=advice)


def differences(**fields: tuple[object, object]) -> list[str]:
    """Each field is (asked, stored). None was not asked."""
    return [
        f"{name}: asked for {_shown(asked)}, stored {_shown(stored)}"
        for name, (asked, stored) in fields.items()
        if asked is not None and asked != stored
    ]


def _shown(value: object) -> str:
    if isinstance(value, set):
        return f"[{', '.join(sorted(value))}]"
    return clip(one_line(str(value)), 300) or "nothing"
