"""A change to a set of names, such as labels or reviewers."""

from collections.abc import Iterable
from typing import NamedTuple


class SetChange(NamedTuple):
    """Names to add to a set and to remove from it. What others do to the rest of the set is theirs."""

    add: frozenset[str] = frozenset()
    remove: frozenset[str] = frozenset()

    def applied_to(self, present: Iterable[str]) -> set[str]:
        return (set(present) - self.remove) | self.add

    def compared_with(self, stored: set[str]) -> tuple[set[str], set[str]]:
        """For `differences`."""
        return self.applied_to(stored), stored

    @property
    def names(self) -> frozenset[str]:
        return self.add | self.remove
