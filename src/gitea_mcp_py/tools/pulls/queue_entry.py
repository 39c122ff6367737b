"""What a merge queue knows of one pull request."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from gitea_mcp_py.gitea.ancestry import Ancestry
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.repository import repository_route
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.tools.pulls.after_merge import Tidying
from gitea_mcp_py.tools.pulls.merge_request import (
    MergeOptions,
)
from gitea_mcp_py.tools.pulls.merge_verdict import MergeVerdict


class Plan(NamedTuple):
    """What a step has read."""

    repo: Repo
    pull: Pull
    reviews: Sequence[Review]
    verdict: MergeVerdict
    ancestry: Ancestry
    options: MergeOptions
    tidying: Tidying
    needs_its_base: bool
    """Whether Gitea would lose a change unless we first merge the base into it."""


@dataclass(eq=False)
class Entry:
    """One pull request of the call, and what is known of it from one look to the next."""

    repo: str
    number: int
    head: str = ""
    """The head that may be merged. Until it has been checked, "" stands for the one that was shown."""
    base: str = ""
    """The base for which that head was shown."""
    is_checked: bool = False
    may_be_updated: bool = False
    """Whether an update was planned while the user could still be asked about it."""
    pull: Pull | None = None
    """As it was last read."""
    is_over: bool = False
    holds_the_queue: bool = True
    """Whether the later ones of its repository wait for it."""
    may_get_checks_until: datetime | None = None
    steps: list[str] = field(default_factory=list)
    """A sentence on each change that has prepared it."""
    sent: Plan | None = None
    """The plan of a merge that Gitea may have made."""
    sent_at: float = 0

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"

    @property
    def pinned(self) -> str:
        """Return its name as `pulls` takes it, with its head and base."""
        head = f"@{self.head}" if self.head else ""
        return f"{self}{head}:{self.base}" if head and self.base else f"{self}{head}"

    @property
    def things(self) -> list[Route]:
        """Return what its merge locks. That is every branch, so the merges of one repository run one at a time."""
        return things_of(repository_route(self.repo) / "pulls" / self.number / "merge")
