"""A change to a set of names, such as labels or reviewers."""

from collections.abc import Iterable
from typing import NamedTuple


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
