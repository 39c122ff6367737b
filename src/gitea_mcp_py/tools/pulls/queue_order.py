"""What a merge queue knows of each pull request, and which of them must wait for which."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from gitea_mcp_py.gitea.ancestry import Ancestry
from gitea_mcp_py.gitea.http.route import Route
from gitea_mcp_py.gitea.lasting import has_known_role, why_lasting
from gitea_mcp_py.gitea.models import Pull, Review
from gitea_mcp_py.gitea.repository import repository_route
from gitea_mcp_py.output.choices import is_among, is_same_name
from gitea_mcp_py.toolkit import Repo
from gitea_mcp_py.toolkit.locks import things_of
from gitea_mcp_py.toolkit.waiting import NotYet
from gitea_mcp_py.toolkit.writes import Writer
from gitea_mcp_py.tools.pulls.after_merge import Tidying
from gitea_mcp_py.tools.pulls.merge_request import (
    MergeOptions,
    merge_refusal,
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
    missed_pushes: int = 0
    """How many looks have found that Gitea has not processed its last push."""
    has_pushed_again: bool = False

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


@dataclass(frozen=True)
class QueueOrder:
    entries: Sequence[Entry]
    ahead: Sequence[Entry]
    """The pull requests of earlier calls that are still under way."""

    def in_repository_of(self, entry: Entry) -> list[Entry]:
        return [other for other in self.entries if is_same_name(other.repo, entry.repo)]

    def is_held_up(self, entry: Entry) -> bool:
        return any(other.holds_the_queue and not other.is_over for other in self._earlier(entry))

    def rest(self, positions: Sequence[int]) -> list[Entry]:
        """Return these entries, and the unmerged ones below them. Without those, they would go into their branches."""
        left = [self.entries[position] for position in positions]
        for entry in left:  # which grows meanwhile
            lowers = self._lowers(entry, entry.pull) if entry.pull else []
            left += [other for other, lower in lowers if not lower.merged and other not in left]
        return [entry for entry in self.entries if entry in left]

    def wait_for_those_before(self, entry: Entry, writer: Writer) -> None:
        """Keep the order for as long as the call may wait. At its end, whatever is ready goes ahead."""
        if writer.may_wait and self.is_held_up(entry):
            raise NotYet

    def wait_for_dependencies(self, entry: Entry, writer: Writer, verdict: MergeVerdict) -> None:
        """Wait for an open dependency that this call is still to merge, and refuse over any other."""
        writer.waits_for += [repository_route(issue.repository) for issue in verdict.blockers if issue.repository]
        coming = [str(other) for other in self.entries[: self.entries.index(entry)] if not other.is_over]
        are_coming = [is_among(f"{issue.repository}#{issue.number}", coming) for issue in verdict.blockers]
        if are_coming and all(are_coming) and writer.may_wait:
            raise NotYet
        if verdict.blockers:  # Gitea would answer with a bare 500
            raise merge_refusal(f"{verdict.by_dependency[0]}. Close that first.")

    async def base_of_merged_lower(self, entry: Entry, repo: Repo, pull: Pull) -> str:
        """Return the base that a pull request should have followed its lower one to, if that was interrupted."""
        bases = [lower.base.ref for _, lower in self._lowers(entry, pull) if lower.merged]
        return bases[0] if bases and not await why_lasting(repo, pull.base.ref) else ""

    async def require_lower_merged(self, entry: Entry, plan: Plan) -> None:
        """Refuse to merge into the branch of one that is to be merged first."""
        for other, lower in self._lowers(entry, plan.pull):
            if lower.merged or await has_known_role(plan.repo, lower.head.label):
                continue
            if not other.is_over:
                entry.holds_the_queue = False  # the lower one may come after it
                raise NotYet(f"Not merged yet: {entry} is stacked on #{lower.number}, which must be merged first.")
            raise merge_refusal(f"it is stacked on #{lower.number}, which was not merged.")

    def _earlier(self, entry: Entry) -> list[Entry]:
        """Return the entries of the same repository that come before this one."""
        neighbours = self.in_repository_of(entry)
        return neighbours[: neighbours.index(entry)]

    def _lowers(self, entry: Entry, pull: Pull) -> list[tuple[Entry, Pull]]:
        """Return the pull requests of this call, or of one ahead of it, on whose branch this one is based."""
        others = [other for other in (*self.ahead, *self.entries) if is_same_name(other.repo, entry.repo)]
        read = [(other, other.pull) for other in others if other.pull]
        return [(other, lower) for other, lower in read if not lower.is_from_fork and lower.head.label == pull.base.ref]
