"""The choice that a name means, or the nearest ones."""

import difflib
import heapq
from collections.abc import Iterable

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import joined, quoted, some

MOST_CHOICES_SHOWN = 20
MOST_COMPARED = 100


def nearest(name: str, choices: Iterable[str], most: int = 3) -> list[str]:
    folded = {choice.casefold(): choice for choice in choices}
    wanted = name.casefold()[:200]
    # difflib is slow on long or many texts, so it sees only those that share most with the name.
    pieces = [wanted[at : at + 3] for at in range(0, len(wanted), len(wanted) // 30 + 1)]
    likely = heapq.nlargest(MOST_COMPARED, folded, key=lambda choice: sum(piece in choice for piece in pieces))
    close = difflib.get_close_matches(wanted, likely, most)
    containing = [choice for choice in folded if wanted in choice]
    return [folded[choice] for choice in dict.fromkeys(close + containing)][:most]


def suggest(name: str, choices: Iterable[str]) -> str:
    """The sentences that follow "there is no such thing": the nearest, and all of a short list."""
    known = list(dict.fromkeys(choices))
    close = nearest(name, known)
    return joined(
        close and f"Nearest: {some(close, 3)}.",
        len(close) < len(known)
        and (not close or len(known) <= MOST_CHOICES_SHOWN)
        and f"Choices: {some(known, MOST_CHOICES_SHOWN)}.",
        not known and "There are none.",
        by=" ",
    )


def is_same_name(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


def is_among(name: str, choices: Iterable[str]) -> bool:
    return any(is_same_name(name, choice) for choice in choices)


def pick(kind: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` means. Letter case and outer spaces are forgiven where that is unambiguous."""
    known = list(dict.fromkeys(choices))
    if name in known:
        return name
    alike = [choice for choice in known if is_same_name(choice, name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise Failure(Code.INVALID, f"The {kind} {quoted(name)} is ambiguous. Give one of: {some(alike, 5)}.")
    raise Failure(Code.NOT_FOUND, f"There is no {kind} {quoted(name)}. {suggest(name, known)}")
