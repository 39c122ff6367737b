"""Small pieces of wording that every result shares."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime

LINE_BREAKING = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")


def plural(number: int, noun: str, many: str = "") -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {many or noun + 's'}"


def size(byte_count: int) -> str:
    if byte_count < 10_000:
        return f"{byte_count} B"
    return f"{byte_count / 1e3:.0f} KB" if byte_count < 1e6 else f"{byte_count / 1e6:.1f} MB"


def day(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d")


def minute(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M")


def short(sha: str) -> str:
    return sha[:10]


def joined(*parts: object, by: str = ", ") -> str:
    """Join the parts that hold something, so that `flag and "words"` can stand as a part."""
    return by.join(str(part) for part in parts if part)


def some(names: Sequence[str], most: int) -> str:
    rest = len(names) - most
    return ", ".join(map(one_line, names[:most])) + (f" and {rest} more" if rest > 0 else "")


def one_line(text: str) -> str:
    """A title or file name as it is, or as a JSON string where it could start a line of its own."""
    if not LINE_BREAKING.search(text):
        return text
    return LINE_BREAKING.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000]  # git's own test


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 show as \\xNN, so that nothing is guessed and nothing is lost."""
    return data.decode("utf-8", "backslashreplace")


def clip(text: str, most_bytes: int) -> str:
    data = text[: most_bytes + 1].encode(errors="replace")
    return text if len(data) <= most_bytes else data[: max(most_bytes - 3, 0)].decode(errors="ignore") + "…"


def fence(text: str) -> str:
    """Enclose what a user wrote in a fence that nothing inside it can close."""
    bar = min((mark * max([2, *map(len, re.findall(f"{mark}+", text))]) + mark for mark in "`~"), key=len)
    return f"{bar}\n{text}\n{bar}"


def quoted(name: str) -> str:
    return json.dumps(clip(name, 200), ensure_ascii=False)


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + bool(data and not data.endswith(b"\n"))
