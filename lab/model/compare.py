"""Finds where a state differs from the one that was expected."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from lab.model.mirror import Commit, Mirror, PredictedCommit

Place = tuple[Any, ...]
"""The keys that lead to a value in a state."""
ABSENT = "(absent)"


class NewItem(dict[str, Any]):
    """An item that a call should add. The server chooses the fields that are left out here."""


class Difference(NamedTuple):
    place: Place
    expected: Any
    actual: Any

    def __str__(self) -> str:
        expected, actual = repr(self.expected), repr(self.actual)
        return f"{' > '.join(map(str, self.place))}: expected {expected[:300]}, found {actual[:300]}"

    def overlaps(self, other: "Difference") -> bool:
        return all(one == two for one, two in zip(self.place, other.place, strict=False))


def differences(mirror: Mirror, expected: Any, actual: Any, place: Place = ()) -> Iterator[Difference]:
    if isinstance(expected, Commit) and isinstance(actual, Commit):
        in_files = list(differences(mirror, expected.files, actual.files, place))
        yield from in_files or _in_history(mirror, expected, actual, (*place, "(history)"))
    elif isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected if isinstance(expected, NewItem) else {**expected, **actual}:
            if not str(key).startswith("_"):
                yield from differences(mirror, expected.get(key, ABSENT), actual.get(key, ABSENT), (*place, key))
    elif expected != actual:
        yield Difference(place, expected, actual)


def _in_history(mirror: Mirror, expected: Commit, actual: Commit, place: Place) -> Iterator[Difference]:
    if not isinstance(expected, PredictedCommit):
        if expected.sha != actual.sha:
            yield Difference(place, expected.sha, actual.sha)
        return
    for sha in sorted(expected.keeps):
        if not mirror.contains(actual.sha, sha):
            yield Difference(place, f"a history with {sha}", actual.sha)
    for sha in sorted(expected.drops):
        if mirror.contains(actual.sha, sha):
            yield Difference(place, f"a history without {sha}", actual.sha)
    messages = mirror.messages(actual.sha, expected.keeps)
    for message in expected.messages:
        if message not in messages:
            yield Difference(place, message, messages)
