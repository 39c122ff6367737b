"""Matches a name that someone typed against the valid choices."""

import difflib
import heapq
from collections.abc import Iterable

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import list_some, quote_name

MAX_CHOICES_SHOWN = 20
MAX_COMPARED = 100


def closest_matches(name: str, choices: Iterable[str], limit: int = 3) -> list[str]:
    """Return the choices that are most like a name, ignoring letter case."""
    folded = {choice.casefold(): choice for choice in choices}
    wanted = name.casefold()[:200]
    # difflib is slow on long or many texts, so it sees only those that share most with the name.
    pieces = [wanted[at : at + 3] for at in range(0, len(wanted), len(wanted) // 30 + 1)]
    likely = heapq.nlargest(MAX_COMPARED, folded, key=lambda choice: sum(piece in choice for piece in pieces))
    close = difflib.get_close_matches(wanted, likely, limit)
    containing = [choice for choice in folded if wanted in choice]
    return [folded[choice] for choice in dict.fromkeys(close + containing)][:limit]


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return the sentences that follow "there is no such thing": the closest matches, and any short list."""
    known = list(dict.fromkeys(choices))
    if not known:
        return "There are none."
    close = closest_matches(name, known)
    sentences = [f"Nearest: {list_some(close, 3)}."] if close else []
    if len(close) < len(known) and (not close or len(known) <= MAX_CHOICES_SHOWN):
        sentences.append(f"Choices: {list_some(known, MAX_CHOICES_SHOWN)}.")
    return " ".join(sentences)


def is_same_name(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


def is_among(name: str, choices: Iterable[str]) -> bool:
    return any(is_same_name(name, choice) for choice in choices)


def pick(kind: str, name: str, choices: Iterable[str]) -> str:
    """Return the choice that `name` means, or raise.

    Letter case and outer spaces are ignored unless that is ambiguous.
    """
    known = list(dict.fromkeys(choices))
    if name in known:
        return name
    alike = [choice for choice in known if is_same_name(choice, name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise Failure(Code.INVALID, f"The {kind} {quote_name(name)} is ambiguous. Give one of: {list_some(alike, 5)}.")
    raise Failure(Code.NOT_FOUND, f"There is no {kind} {quote_name(name)}. {suggest(name, known)}")
