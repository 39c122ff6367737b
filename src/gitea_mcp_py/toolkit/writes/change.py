"""A change as a tool describes it: the state that it was planned from, its requests, and the state that it expects."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.clone import Clone
from gitea_mcp_py.git.remote import RefUpdate, Remote
from gitea_mcp_py.gitea.http.messages import Request
from gitea_mcp_py.gitea.transport import RateLimited
from gitea_mcp_py.output.report import Shown
from gitea_mcp_py.output.words import clip, one_line

S = TypeVar("S")

ANY_VALUE = object()
"""Expected of a field that is meant to change, and that is checked in some other way."""


class ExplainedFailure(Failure):
    """A failure whose message already says what was done and what was not."""


class Unreadable(Exception):
    """The API cannot show whether a change was stored, or not to this token."""


def may_be_done(error: Failure) -> bool:
    """Return whether a write may have been carried out in spite of its error."""
    return error.code in (Code.OUTCOME_UNKNOWN, Code.SERVER) and not isinstance(error, RateLimited)


class SetChange(NamedTuple):
    """Names to add to a set and to remove from it, such as labels. Other names in the set are left alone."""

    add: frozenset[str] = frozenset()
    remove: frozenset[str] = frozenset()

    def apply(self, present: Iterable[str]) -> set[str]:
        return (set(present) - self.remove) | self.add

    @property
    def names(self) -> frozenset[str]:
        return self.add | self.remove


@dataclass(frozen=True)
class Push:
    """Updates branches from a clone, all of them or none."""

    clone: Clone
    remote: Remote
    updates: Sequence[RefUpdate]

    @property
    def request(self) -> Request:
        return self.remote.push_request(self.updates[0].branch)


class Sent(NamedTuple):
    """Gitea's answer to the last request of a change. It only helps to find what was stored, and proves nothing."""

    status: int = 0
    answer: Any = None
    error: Failure | None = None
    is_refused: bool = False
    """Whether Gitea has plainly carried out none of the requests."""

    def get(self, key: str) -> Any:
        """Return a field of the answer, or None if the answer was lost or lacks it."""
        return self.answer.get(key) if isinstance(self.answer, dict) else None


class NewText(NamedTuple):
    """A text that takes the place of another."""

    name: str
    current: str
    new: str
    shows: Shown
    reader: str
    """The tool that reads the current text."""
    is_edit: bool = False
    """Whether it changes only parts that the caller named. The current text then need not have been read."""


class CommitMessage(NamedTuple):
    """The message of a new commit. Gitea shows it on the issues that it names, and in the branch's pull requests."""

    text: str
    branch: str = ""
    merged_pull: int = 0


def own_fields(state: Any) -> Mapping[str, object]:
    return dict(state) if isinstance(state, BaseModel | Mapping) else {}


async def as_it_is(error: Failure) -> Failure | None:
    return error


@dataclass(frozen=True, kw_only=True)
class Change(Generic[S]):
    """One step of a write. A change whose expected state is there already is not sent."""

    what: str
    """Completes "Not done: ...". The changes of one task have different ones."""
    before: S | None
    """The state that the change was planned from, or None if it creates something."""
    requests: Sequence[Request | Push | list[Request]]
    """They are sent in order, and those of an inner list side by side."""
    read: Callable[[Sent], Awaitable[S | None]]
    """Reads what Gitea holds afterwards. It returns None if a new thing is not there, and may raise Unreadable.

    If the answer was lost, it must not take an older thing for the new one.
    """
    expected: Mapping[str, object] = field(default_factory=dict)
    """The values that `fields` must then have. A SetChange names only some members, and None expects nothing."""
    fields: Callable[[S], Mapping[str, object]] = own_fields
    """Returns the values of a state. Those that are not expected to change must not be erased."""
    problems: Callable[[S], Iterable[str]] | None = None
    """Says what else a state lacks, where no value can express that."""
    on_error: Callable[[Failure], Awaitable[Failure | None]] = as_it_is
    """Explains the error of a change that left no trace, or returns None to have a plain refusal sent again."""
    may_outlive_a_refusal: bool = False
    """Whether a new thing may be ours although its request was refused. Otherwise it is taken for someone else's."""
    note: Callable[[S], str] = lambda _: ""
    """Returns a sentence for the result from the stored state, such as how to undo the change."""

    is_edit: bool = False
    """Whether the new body in its request changes only parts that the caller named."""
    texts: Sequence[NewText] = ()
    """The texts that it replaces, other than fields of its requests."""
    hidden_texts: Sequence[str | bytes] = ()
    """The texts that it publishes, although no request shows them."""
    kept_texts: Sequence[str | bytes] = ()
    """The texts that it sends again, and that the repository holds already."""
    message: CommitMessage | None = None
    counters: frozenset[str] = frozenset()
    """The counts that Gitea recalculates for it, such as a label's issues. Writes that overlap can leave one wrong."""

    waives: Collection["Waiver"] = ()

    @property
    def all_requests(self) -> list[Request]:
        flat = [one for step in self.requests for one in (step if isinstance(step, list) else [step])]
        return [one.request if isinstance(one, Push) else one for one in flat]

    @property
    def is_done(self) -> bool:
        return self.before is not None and not self.missing_from(self.before)

    def missing_from(self, state: S) -> list[str]:
        """Describe what a state lacks of the expected one."""
        return [*differences(self.expected, self.fields(state)), *(self.problems(state) if self.problems else ())]

    def erased_from(self, state: S) -> dict[str, str]:
        """Describe each value that the change was not meant to touch, and that is now gone, by its name."""
        before, after = {} if self.before is None else self.fields(self.before), self.fields(state)
        erased = [name for name, value in before.items() if value and not after.get(name) and not self.expects(name)]
        return {name: f"keeping {name}, which was {_format_value(before[name])} and is now erased" for name in erased}

    def expects(self, name: str) -> bool:
        return self.expected.get(name) not in (None, SetChange())


class Waiver(Enum):
    """A rule of the executor that a change may set aside, by naming it."""

    OWN_CHECKS = auto()
    """The change was planned with the checks that `plain` or a special tool has for its kind of request.

    Deletions, pushes, and requests that Gitea gets wrong without an error are refused without this.
    """
    HARMLESS = auto()
    """The table of risks does not apply, since it only tightens a protection or removes what this process made."""


def differences(expected: Mapping[str, object], stored: Mapping[str, Any]) -> list[str]:
    """Describe each field whose stored value is not the expected one."""
    found = []
    for name, wanted in expected.items():
        value = wanted.apply(stored[name]) if isinstance(wanted, SetChange) else wanted
        if value not in (None, ANY_VALUE) and value != stored[name]:
            found.append(describe_difference(name, value, stored[name]))
    return found


def describe_difference(name: str, asked: object, stored: object) -> str:
    return f"{name}: asked for {_format_value(asked)}, stored {_format_value(stored)}"


def _format_value(value: object) -> str:
    if isinstance(value, set):
        return f"[{', '.join(sorted(value))}]"
    return clip(one_line(str(value)), 300) or "nothing"
