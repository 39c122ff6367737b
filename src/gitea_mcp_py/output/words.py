"""Formatting helpers that all results share."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

LINE_BREAKING = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")


def plural(number: int, noun: str, many: str = "") -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {many or noun + 's'}"


def format_size(byte_count: int) -> str:
    if byte_count < 10_000:
        return f"{byte_count} B"
    return f"{byte_count / 1e3:.0f} KB" if byte_count < 1e6 else f"{byte_count / 1e6:.1f} MB"


def format_day(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d")


def format_minute(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M")


def format_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7_200 else f"{seconds / 3_600:.1f} h"


def format_age(age: timedelta) -> str:
    hours = max(age // timedelta(hours=1), 0)
    return plural(hours // 24, "day") if hours >= 48 else f"{hours} h"


def short_sha(sha: str) -> str:
    return sha[:10]


def join_parts(*parts: str, by: str = ", ") -> str:
    """Join the parts that are not empty."""
    return by.join(filter(None, parts))


def list_some(names: Sequence[str], limit: int) -> str:
    """List the first `limit` names, followed by "and N more"."""
    rest = len(names) - limit
    return ", ".join(map(one_line, names[:limit])) + (f" and {rest} more" if rest > 0 else "")


def one_line(text: str) -> str:
    """Return a title or file name unchanged, or as a JSON string if it has a line break or a control character."""
    if not LINE_BREAKING.search(text):
        return text
    return LINE_BREAKING.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]  # git's own test


def decode(data: bytes) -> str:
    """Decode UTF-8. Any invalid byte is shown as \\xNN, so nothing is guessed or lost."""
    return data.decode("utf-8", "backslashreplace")


def clip(text: str, max_bytes: int) -> str:
    """Shorten a text to at most `max_bytes` of UTF-8, and end it with an ellipsis if it was cut."""
    data = text[: max_bytes + 1].encode(errors="replace")
    return text if len(data) <= max_bytes else data[: max(max_bytes - 3, 0)].decode(errors="ignore") + "…"


def fence(text: str) -> str:
    """Put a user's text in a code fence that nothing inside it can close."""
    bar = min((mark * max([2, *map(len, re.findall(f"{mark}+", text))]) + mark for mark in "`~"), key=len)
    return f"{bar}\n{text}\n{bar}"


def quote_name(name: str) -> str:
    return json.dumps(clip(name, 200), ensure_ascii=False)


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + bool(data and not data.endswith(b"\n"))
