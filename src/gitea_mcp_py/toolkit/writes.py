"""Verifies a write by reading back what Gitea stored, whatever Gitea answered."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.journal import Journal
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import clip, join_parts, list_some, one_line
from gitea_mcp_py.session.audiences import Place
from gitea_mcp_py.session.secrets import credentials_in, random_words, secret_values
from gitea_mcp_py.toolkit.call import Call

T = TypeVar("T")

MAY_BE_DONE = (Code.OUTCOME_UNKNOWN, Code.SERVER)


class SetChange(NamedTuple):
    """Names to add to a set and to remove from it, such as labels. Other names in the set are left alone."""

    add: frozenset[str] = frozenset()
    remove: frozenset[str] = frozenset()

    def apply(self, present: Iterable[str]) -> set[str]:
        return (set(present) - self.remove) | self.add

    def wanted_and_stored(self, stored: set[str]) -> tuple[set[str], set[str]]:
        """Return the set as it should be and as it is, for `differences`."""
        return self.apply(stored), stored

    @property
    def names(self) -> frozenset[str]:
        return self.add | self.remove


class ExplainedFailure(Failure):
    """A failure whose message already says what was done and what was not."""


class WriteResult(NamedTuple, Generic[T]):
    """What Gitea holds after a write, and the error that the write raised, if any."""

    state: T
    error: Failure | None


async def write_and_read(write: Awaitable[object], read: Callable[[], Awaitable[T]]) -> WriteResult[T]:
    """Send a write, and then read the state. It is read after an error too, since the write may have been done."""
    error = None
    try:
        await write
    except Failure as failure:
        error = failure
    try:
        return WriteResult(await read(), error)
    except Failure as failure:
        raise (error or failure) from None


async def create_and_read(
    write: Awaitable[T], read: Callable[[T], Awaitable[T]], look_for: Callable[[], Awaitable[T | None]]
) -> T:
    """Create something, and return it as Gitea stored it.

    `read` gets Gitea's answer. If that answer is lost, `look_for` must find the new thing without it.
    """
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
            raise Failure(error.code, f"{error.message} A read just afterwards did not find it.") from None
        return found
    return await read(echo)


async def as_answered(echo: T) -> T:
    """Return Gitea's answer as it is. Pass this to `create_and_read` if the new thing is read back later."""
    return echo


def result_or_raise(
    done: str, not_done: list[str], error: Failure | None = None, *, changed_anything: bool = True, advice: str = ""
) -> str:
    """Return the success message, or raise PARTIAL with what was not stored.

    If all was stored, the write's own `error` is ignored. If the write changed nothing, that error is raised as it is.
    """
    if not not_done:
        return done
    if error and not changed_anything:
        raise error
    is_in_doubt = error is not None and error.code is Code.OUTCOME_UNKNOWN
    raise ExplainedFailure(
        Code.OUTCOME_UNKNOWN if is_in_doubt else Code.PARTIAL,
        join_parts(done, *(f"Not done: {missed}" for missed in not_done), error.message if error else advice, by="\n"),
    )


def mention_writes(failure: Failure, journal: Journal) -> Failure:
    """Add the call's writes to an error, so that it does not read as if nothing had happened."""
    if isinstance(failure, ExplainedFailure) or not journal.has_written:
        return failure
    lines = [failure.message]
    if journal.accepted_writes:
        lines.append(f"Gitea had accepted: {list_some(list(map(str, journal.accepted_writes)), 10)}.")
    if journal.unanswered_writes:
        lines.append(f"Sent, but not answered: {list_some(list(map(str, journal.unanswered_writes)), 10)}.")
    lines.append("Read the current state before you repeat the call.")
    is_unknown = journal.unanswered_writes or failure.code is Code.OUTCOME_UNKNOWN
    return Failure(Code.OUTCOME_UNKNOWN if is_unknown else Code.PARTIAL, "\n".join(lines))


def differences(**fields: tuple[object, object]) -> list[str]:
    """Describe each field whose stored value is not the requested one. Each is (requested, stored), or None to skip."""
    return [
        f"{name}: asked for {_format_value(asked)}, stored {_format_value(stored)}"
        for name, (asked, stored) in fields.items()
        if asked is not None and asked != stored
    ]


def _format_value(value: object) -> str:
    if isinstance(value, set):
        return f"[{', '.join(sorted(value))}]"
    return clip(one_line(str(value)), 300) or "nothing"


async def check_new_text(
    call: Call, name: str, current: str, new: str, shows: Shown, *, reader: str, is_edit: bool
) -> None:
    """Apply the session's rules to a text that is about to replace `current`. `reader` is the tool that reads it.

    An edit changes only what it names, so it needs no read first.
    """
    call.guard.exempt_existing(Place.of(shows.repo), current)
    if is_edit:
        call.reads.note_edit(current, new, shows)
    else:
        await call.reads.require_read(name, current, new, shows, reader)


def remark_on_removed_secret(call: Call, before: str, after: str, how_to_delete: str) -> None:
    """Say that a secret is still in the edit history, if an edit has taken one out of a body or comment."""
    removed = [
        value
        for value in (*credentials_in(before), *secret_values(before), *random_words(before))
        if value not in after
    ]
    if removed:
        call.journal.remark(
            "The removed text looks secret, and the edit history still shows it to every reader. "
            f"Change that secret, and {how_to_delete}"
        )


def note_created(call: Call, route: Route) -> None:
    """Record that this process made the thing at this route. Deleting it again then needs no permission."""
    call.reads.record.remember(_creation_key(call, route))


async def was_created_here(call: Call, route: Route) -> bool:
    return all(await call.reads.record.recall(_creation_key(call, route)))


def _creation_key(call: Call, route: Route) -> str:
    return call.reads.record.key("created", call.app.process, route.path.lower())
