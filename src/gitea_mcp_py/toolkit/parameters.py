"""The arguments that several tools share, and their checks. Descriptions are short to keep the tool list small."""

import base64
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import Field

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import LINE_BREAKING, quote_name
from gitea_mcp_py.toolkit.schema import MayBeHead, MayBeLink

UNAMBIGUOUS_SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
AGE = re.compile(r"(\d{1,4}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?", re.IGNORECASE)
HOURS = {"h": 1, "d": 24, "w": 24 * 7}

NumberOrLink = Annotated[int, MayBeLink]
TextOrLink = Annotated[str, MayBeLink]
RepoName = Annotated[TextOrLink, Field(description="owner/name or link")]
Repositories = Annotated[TextOrLink, Field(description="owner/name, owner/* or a comma list")]
RepoOrEverywhere = Annotated[TextOrLink, Field(description="owner/name, owner/* or *")]
BranchName = Annotated[str, MayBeHead]
RefOrLink = Annotated[TextOrLink, MayBeHead]
Ref = Annotated[RefOrLink, Field(description="Branch, tag or SHA")]
Glob = Annotated[str, Field(description="Paths, e.g. *.py, src/**/test_*, !docs")]
Since = Annotated[str, Field(description="YYYY-MM-DD or an age: 7d")]
Context = Annotated[int, Field(description="Lines before and after")]
State = Literal["open", "closed", "all"]
Encoding = Literal["text", "base64"]

LONGEST_TITLE = 255
MAX_CONTEXT = 200


def check_context(context: int) -> None:
    if context > MAX_CONTEXT:
        raise Failure(
            Code.TOO_LARGE, f"A match may have {MAX_CONTEXT} lines of context. For more, read a range of lines."
        )


def clean_title(title: str) -> str:
    """Return a trimmed title, or raise. Gitea would accept a blank one, and silently cut a long one."""
    title = title.strip()
    if not title or LINE_BREAKING.search(title) or len(title) > LONGEST_TITLE:
        raise Failure(
            Code.INVALID, f"A title is one line of 1 to {LONGEST_TITLE} characters. Put the rest in the body."
        )
    return title


def content_bytes(content: str, encoding: str, name: str) -> bytes:
    """Decode a `content` argument with the encoding that the caller stated."""
    try:
        return base64.b64decode("".join(content.split()), validate=True) if encoding == "base64" else content.encode()
    except ValueError:
        raise Failure(
            Code.INVALID, f"The content of {name} is not base64. For plain text, leave encoding out."
        ) from None


def parse_date(argument: str, text: str) -> datetime:
    """Parse a date or a timestamp. It is in UTC unless it names a time zone."""
    moment = _try_date_formats(" ".join(text.replace(",", " ").split()))
    if moment is None or not 1970 < moment.year < 9999:
        raise Failure(Code.INVALID, f"{argument}: {quote_name(text)} is not an unambiguous date. Write YYYY-MM-DD.")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_age(text: str) -> timedelta | None:
    """Parse a length of time such as 7d. Return None for any other text."""
    found = AGE.fullmatch(text.strip())
    return timedelta(hours=int(found[1]) * HOURS[found[2][0].lower()]) if found else None


def parse_since(text: str) -> datetime | None:
    """Parse a date, or an age such as 7d. Return None for an empty text."""
    if not text:
        return None
    if (age := parse_age(text)) is not None:
        return datetime.now(UTC).replace(microsecond=0) - age
    return parse_date("since", text).replace(microsecond=0)


def parse_until(text: str) -> datetime | None:
    """Parse the end of a period. A date without a time includes that whole day."""
    if not text or AGE.fullmatch(text.strip()):
        return parse_since(text)
    moment = parse_date("until", text).replace(microsecond=0)
    return moment if ":" in text else moment + timedelta(days=1, seconds=-1)


def parse_period(since: str, until: str) -> tuple[datetime | None, datetime | None]:
    first, last = parse_since(since), parse_until(until)
    if first and last and last < first:
        raise Failure(Code.INVALID, "until comes before since. Swap them.")
    return first, last


def _try_date_formats(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    for spelling in UNAMBIGUOUS_SPELLINGS:
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    return None
