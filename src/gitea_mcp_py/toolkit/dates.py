"""Dates as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import quote_name

UNAMBIGUOUS_SPELLINGS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
AGE = re.compile(r"(\d{1,4}) ?(h|hours?|d|days?|w|weeks?)(?: ago)?", re.IGNORECASE)
HOURS = {"h": 1, "d": 24, "w": 24 * 7}


def parse_date(argument: str, text: str) -> datetime:
    """Parse a date or a timestamp. It is in UTC unless it names a time zone."""
    moment = _try_date_formats(" ".join(text.replace(",", " ").split()))
    if moment is None or not 1970 < moment.year < 9999:
        raise Failure(Code.INVALID, f"{argument}: {quote_name(text)} is not an unambiguous date. Write YYYY-MM-DD.")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_since(text: str) -> datetime | None:
    """Parse a date, or an age such as 7d. Return None for an empty text."""
    if not text:
        return None
    if age := AGE.fullmatch(text.strip()):
        return datetime.now(UTC).replace(microsecond=0) - timedelta(hours=int(age[1]) * HOURS[age[2][0].lower()])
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
