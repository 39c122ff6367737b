"""The words of a search for issues."""

import re

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quote_name

MAX_WORDS = 8
TERM = re.compile(r'"([^"]+)"|(\S+)')
QUALIFIER = re.compile(r"-?(is|label|state|author|assignee|milestone|repo|no|in|sort|type):\S|NOT$")


def parse_query(query: str) -> list[list[str]]:
    """Split a query into groups that must all match. `a b OR c` gives [[a], [b, c]], where either b or c will do."""
    groups: list[list[str]] = []
    is_alternative = False
    for phrase, word in TERM.findall(query):
        if QUALIFIER.match(word):
            raise Failure(
                Code.INVALID, f"query takes plain words, not {quote_name(word)}. Use the other arguments to filter."
            )
        if word in ("OR", "|", "||"):
            is_alternative = bool(groups)
        elif word != "AND" and re.search(r"\w", phrase or word):  # punctuation alone would find nothing
            if not is_alternative:
                groups.append([])
            groups[-1].append(phrase or word.strip("()"))
            is_alternative = False
    if query.strip(" *") and not groups:
        raise Failure(Code.INVALID, "Gitea searches only for words, not for punctuation. Give one.")
    if sum(map(len, groups)) > MAX_WORDS:
        raise Failure(Code.TOO_LARGE, f"A query may have {MAX_WORDS} words, and all must match. Use fewer.")
    return groups
