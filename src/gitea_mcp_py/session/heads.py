"""Which head of each pull request a conversation has been shown. An approval or a merge applies to that head only."""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.gitea.models import Pull
from gitea_mcp_py.gitea.repository import Repo, is_same_sha
from gitea_mcp_py.output.report import Activity, ShownPull, View
from gitea_mcp_py.output.words import compact_json, join_parts, list_some, short_sha
from gitea_mcp_py.session.conversation import Conversation

MAX_OWN_PUSHES = 200
SHORTEST_SHA = 7
PRINTED_SHA = re.compile(r"\b[0-9a-f]{10,64}\b")


class MovedHead(Failure):
    """A pull request has another head than the one that was shown."""


class KnownPull(NamedTuple):
    head: str
    base: str
    merge_base: str
    has_diff: bool
    first_seen: Activity | None

    @classmethod
    def first(cls, shown: ShownPull) -> "KnownPull":
        return cls(shown.head, shown.base, shown.merge_base, shown.view >= View.PART_OF_DIFF, shown.activity)

    def after(self, shown: ShownPull) -> "KnownPull":
        """Return what is known once the pull request has been shown again."""
        is_diff = shown.view >= View.PART_OF_DIFF
        known = self._replace(
            base=shown.base, has_diff=self.has_diff or is_diff, first_seen=self.first_seen or shown.activity
        )
        if self.is_moved_by(shown.view) or (is_diff and shown.head == self.head):
            return known._replace(head=shown.head, merge_base=shown.merge_base)
        return known

    def is_moved_by(self, view: View) -> bool:
        return view is View.DIFF or (view is View.OVERVIEW and not self.has_diff)


@dataclass(frozen=True)
class Heads:
    conversation: Conversation

    def note_pull(self, shown: ShownPull) -> None:
        """Record what a result shows of a pull request. Only some views move a head that is known already."""

        def store(connection: sqlite3.Connection) -> None:
            known = self._known(connection, shown.repo, shown.number)
            new = known.after(shown) if known else KnownPull.first(shown)
            self.conversation.set(connection, "pull", shown.repo.lower(), shown.number, value=new)
            if new.has_diff:
                self.conversation.set(connection, "has read a diff")

        if shown.view is not View.CHECKS:
            self.conversation.record.database.submit(store)

    async def known_pull(self, repository: str, number: int) -> KnownPull | None:
        return await self.conversation.record.database.query(
            lambda connection: self._known(connection, repository, number)
        )

    def note_new_base(self, repo: Repo, number: int, base: str) -> None:
        """Record that we changed the base of a pull request. If it was never shown, it stays unread."""
        self.conversation.update(
            "pull", repo.full_name.lower(), number, change=lambda known: known and KnownPull(*known)._replace(base=base)
        )

    def note_push(self, parent: str, commit: str) -> None:
        """Record that this conversation has pushed a commit on top of `parent`."""
        self.conversation.remember("pushed", commit, value=parent)

    def note_update(self, head: str, commit: str) -> None:
        """Record that a commit of ours only merges the base into `head`, so that it may stand for that head."""
        self.note_push(head, commit)
        self.conversation.remember("updated", commit, value=head)

    def note_printed(self, text: str, given: str) -> None:
        """Record the SHAs in a result, other than those `given` to its call. The model could use one as head_sha."""

        def store(connection: sqlite3.Connection) -> None:
            if self.conversation.get(connection, "has read a diff"):
                named = given.lower()
                for sha in set(map(short_sha, PRINTED_SHA.findall(text))):
                    if sha[:SHORTEST_SHA] not in named:
                        self.conversation.set(connection, "printed", sha)

        self.conversation.record.database.submit(store)

    async def stands_for_shown_head(self, known: KnownPull, commit: str) -> bool:
        """Return whether a commit is the head that was shown, or has only our own commits on top of that."""
        return known.head in (commit, *await self._pushed_onto("pushed", commit))

    async def describe_moved(self, pulls: Iterable[ShownPull]) -> str:
        """Say which of these pull requests someone has pushed to since they were shown, or return ""."""
        moved = []
        for shown in {(pull.repo, pull.number): pull for pull in pulls}.values():
            known = await self.known_pull(shown.repo, shown.number)
            if known and not await self.stands_for_shown_head(known, shown.head):
                moved.append((shown, known))
        if len(moved) != 1:
            names = list_some([f"{shown.repo}#{shown.number}" for shown, _ in moved], 20)
            return f"Someone has pushed to {names} since you read them." if moved else ""
        [(shown, known)] = moved
        is_being_read = known.is_moved_by(shown.view) or shown.view is View.PART_OF_DIFF
        return join_parts(
            f"Someone has pushed to #{shown.number} since you read it.",
            "" if is_being_read else f"To read the push: {_diff_call(shown.repo, shown.number, known.head)}",
            by=" ",
        )

    async def require_shown_head(self, repo: Repo, pull: Pull, head_sha: str, *, must_be_shown: bool) -> None:
        """Raise unless a pull request still has the head and base that were last shown.

        `head_sha` overrides the head, unless it is only one that we have printed since the diff was read.
        With `must_be_shown`, it also raises if the pull request was never shown and there is no `head_sha`.
        """
        known = await self.known_pull(repo.full_name, pull.number)
        if known and known.base != pull.base.ref:
            raise Failure(
                Code.CONFLICT,
                f"The base of #{pull.number} has changed from {known.base} since you read it, so nothing was done. "
                "Read it again with get_pull_request.",
            )
        if head_sha.strip():
            updated = await self._pushed_onto("updated", pull.head.sha)
            named = next((sha for sha in updated if is_same_sha(head_sha, sha, "head_sha")), pull.head.sha)
            if named == pull.head.sha:
                require_head(repo, pull, head_sha)
            if not (known and known.has_diff and await self.conversation.recall("printed", short_sha(named))):
                return
        if known and not await self.stands_for_shown_head(known, pull.head.sha):
            raise _moved_head_error(repo, pull, known.head)
        if must_be_shown and not known and not await self._pushed_onto("pushed", pull.head.sha):
            raise Failure(
                Code.CONFLICT,
                f"You have not read #{pull.number}, so nothing was done. "
                "Read it with get_pull_request, or give the head_sha that the user means.",
            )

    def _known(self, connection: sqlite3.Connection, repository: str, number: int) -> KnownPull | None:
        stored: list[Any] | None = self.conversation.get(connection, "pull", repository.lower(), number)
        known = KnownPull(*stored) if stored else None
        return known._replace(first_seen=Activity(*known.first_seen)) if known and known.first_seen else known

    async def _pushed_onto(self, kind: str, commit: str) -> list[str]:
        """Return the parents of the unbroken line of our own commits of this kind that ends in this one."""

        def follow(tip: str, connection: sqlite3.Connection) -> list[str]:
            parents: list[str] = []
            while len(parents) < MAX_OWN_PUSHES and (tip := self.conversation.get(connection, kind, tip)):
                parents.append(tip)
            return parents

        return await self.conversation.record.database.query(partial(follow, commit))


def require_head(repo: Repo, pull: Pull, head_sha: str) -> None:
    """Raise if `head_sha` is given and is no longer the pull request's head."""
    if head_sha.strip() and not is_same_sha(head_sha, pull.head.sha, "head_sha"):
        raise _moved_head_error(repo, pull, head_sha.strip())


def _moved_head_error(repo: Repo, pull: Pull, expected: str) -> Failure:
    # The new head is not named, or a model would simply call again with it.
    return MovedHead(
        Code.CONFLICT,
        f"Someone has pushed to #{pull.number} since you read it, so nothing was done. "
        f"Read the new changes first: {_diff_call(repo.full_name, pull.number, expected)}",
    )


def _diff_call(repository: str, number: int, since: str) -> str:
    return f"get_pull_request_diff {compact_json({'repo': repository, 'number': number, 'since': since})}"
