"""Small pieces of wording that every result shares."""

import base64
import difflib
import heapq
import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from gitea_mcp_py.errors import Code, Failure

LINE_BREAKING = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")
MOST_CHOICES_SHOWN = 20
MOST_COMPARED = 100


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


def content_bytes(content: str, encoding: str, name: str) -> bytes:
    """The bytes of a `content` argument. Its encoding is stated, never guessed."""
    try:
        return base64.b64decode("".join(content.split()), validate=True) if encoding == "base64" else content.encode()
    except ValueError:
        raise Failure(
            Code.INVALID, f"The content of {name} is not base64. For plain text, leave encoding out."
        ) from None


def clip(text: str, most_bytes: int) -> str:
    data = text[: most_bytes + 1].encode(errors="replace")
    return text if len(data) <= most_bytes else data[: max(most_bytes - 3, 0)].decode(errors="ignore") + "…"


def fence(text: str) -> str:
    """Enclose what a user wrote in a fence that nothing inside it can close."""
    bar = min((mark * max([2, *map(len, re.findall(f"{mark}+", text))]) + mark for mark in "`~"), key=len)
    return f"{bar}\n{text}\n{bar}"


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


def quoted(name: str) -> str:
    return json.dumps(clip(name, 200), ensure_ascii=False)


def pick(kind: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` means. Letter case and outer spaces are forgiven where that is unambiguous."""
    known = list(dict.fromkeys(choices))
    if name in known:
        return name
    alike = [choice for choice in known if choice.strip().casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise Failure(Code.INVALID, f"The {kind} {quoted(name)} is ambiguous. Give one of: {some(alike, 5)}.")
    raise Failure(Code.NOT_FOUND, f"There is no {kind} {quoted(name)}. {suggest(name, known)}")
