"""Exact replacements in a file's bytes. Everything that an edit does not match stays as it was."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.choices import closest_matches
from gitea_mcp_py.output.words import clip, decode, fence, format_size, is_binary
from gitea_mcp_py.text.encodings import as_utf8, encode_like, find_encoding, is_convertible

SHOWN_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
LARGEST_RESULT = 15_000_000
MAX_LINES_COMPARED = 20_000


class AnyLength:
    """Marks a text argument that is stored as it is. Any other is parsed, so its length is limited."""


LongText = Annotated[str, AnyLength]


@dataclass(frozen=True)
class Edit:
    old_string: LongText
    new_string: LongText
    replace_all: bool = False


def apply_edits(data: bytes, edits: Sequence[Edit], where: str) -> bytes:
    """Apply each edit to the result of the one before. `where` names the text in messages."""
    names_bytes = any(SHOWN_BYTE.search(edit.old_string.encode()) for edit in edits)
    if edits and is_convertible(find_encoding(data)) and not names_bytes:
        return encode_like(data, apply_edits(as_utf8(data), edits, where), where)
    if edits and is_binary(data):
        raise Failure(
            Code.INVALID,
            f"{where} is binary, so an edit of its text would corrupt it, and nothing was changed. "
            "Overwrite it whole, as base64.",
        )
    is_utf8 = data.isascii() or data.decode(errors="ignore").encode() == data
    for number, edit in enumerate(edits, 1):
        name = f"Edit {number} of {where}"
        if not edit.old_string:
            raise Failure(Code.INVALID, f"{name} has an empty old_string. Give the text to replace.")
        old, new = edit.old_string.encode(), edit.new_string.encode()
        if not is_utf8:
            old, new = _unescape_bytes(old, name), _unescape_bytes(new, name)
        data = _replace(data, old, new, edit.replace_all, name)
    return data


def restore_shown_bytes(old: bytes, new: bytes, name: str) -> bytes:
    """Return the bytes for a text that replaces all of `old`, undoing whatever a read did to show `old` as UTF-8."""
    if is_convertible(find_encoding(old)):
        return encode_like(old, new, name)
    if is_binary(old) or old.decode(errors="ignore").encode() == old or not SHOWN_BYTE.search(new):
        return new
    return _unescape_bytes(new, name)


def _unescape_bytes(text: bytes, name: str) -> bytes:
    """Turn each \\xNN back into its byte, for an edit of a file that is not UTF-8."""
    if not text.isascii():
        raise Failure(
            Code.INVALID,
            f"{name}: the file is not UTF-8, so the bytes of a non-ASCII character are not known. "
            "Write them as a read shows them, such as \\xe9.",
        )
    return SHOWN_BYTE.sub(lambda found: bytes.fromhex(found[1].decode()), text)


def _replace(data: bytes, old: bytes, new: bytes, replace_all: bool, name: str) -> bytes:
    """Replace `old` with `new`, and keep the file's line endings."""
    # Reads hide the CR of CRLF, so a plain line break stands for either kind.
    is_literal = b"\r\n" in old or b"\r\n" not in data
    finder = re.compile(re.escape(old) if is_literal else rb"\r?\n".join(map(re.escape, old.split(b"\n"))))
    _check_matches(finder, data, old, replace_all, name)
    with_crlf = new if is_literal else re.sub(rb"\r?\n", b"\r\n", new)
    count = data.count(old) if is_literal or b"\n" not in old else sum(1 for _ in finder.finditer(data))
    if len(data) + count * (len(with_crlf) - len(old)) > max(LARGEST_RESULT, len(data)):
        raise Failure(Code.TOO_LARGE, f"{name} would make it larger than {format_size(LARGEST_RESULT)}. Use git.")
    if is_literal or (b"\n" not in old and b"\n" not in new):
        return data.replace(old, new)
    return _replace_keeping_line_endings(finder, data, new, with_crlf)


def _check_matches(finder: re.Pattern[bytes], data: bytes, old: bytes, replace_all: bool, name: str) -> None:
    """Refuse an edit whose text is not found, or is found several times without replace_all."""
    first = finder.search(data)
    if first is None:
        raise Failure(
            Code.CONFLICT,
            f"{name}: old_string is not there, so nothing was changed. {_describe_closest_lines(data, old)}",
        )
    overlapping_from = first.start() + 1 + (old.startswith(b"\n") and first[0].startswith(b"\r"))
    if not replace_all and finder.search(data, overlapping_from):
        raise Failure(
            Code.INVALID,
            f"{name}: old_string is not unique (line {_list_match_lines(finder, data)}), so nothing was changed. "
            "Add the text around it, or set replace_all.",
        )


def _replace_keeping_line_endings(finder: re.Pattern[bytes], data: bytes, with_lf: bytes, with_crlf: bytes) -> bytes:
    """Replace each match with the version of the new text that has the line ending of the match's own line."""
    result, done = bytearray(), 0
    last_break, line_end = data.rfind(b"\n"), -1
    for found in finder.finditer(data):
        if line_end < min(found.start(), last_break):
            line_end = data.find(b"\n", min(found.start(), last_break))
        result += data[done : found.start()]
        result += with_crlf if data[line_end - 1 : line_end] == b"\r" else with_lf
        done = found.end()
    return bytes(result + data[done:])


def _list_match_lines(finder: re.Pattern[bytes], data: bytes) -> str:
    found = list(itertools.islice(finder.finditer(data), 9))
    numbers = [str(data.count(b"\n", 0, match.start()) + 1) for match in found[:8]]
    return ", ".join(numbers) + (" and more" if len(found) > 8 else "")


def _describe_closest_lines(data: bytes, old: bytes) -> str:
    """Return the lines that are most like a text that was not found, or else general advice."""
    present = [
        line.rstrip("\r") for line in decode(data[:2_000_000]).split("\n", MAX_LINES_COMPARED)[:MAX_LINES_COMPARED]
    ]
    trimmed = [line.strip()[:200] for line in present]
    wanted = decode(old).split("\n")
    anchor = max(wanted, key=lambda line: len(line.strip()))
    close = closest_matches(anchor.strip(), trimmed, 1)
    if not close:
        return "Read it again and copy the text exactly."
    first = max(trimmed.index(close[0]) - wanted.index(anchor) - 1, 0)
    shown = present[first : first + min(len(wanted), 10) + 2]
    return "The nearest lines:\n" + fence(
        "\n".join(f"{n}\t{clip(text, 200)}" for n, text in enumerate(shown, first + 1))
    )


def append_text(text: bytes, addition: str) -> bytes:
    """Add to the end of a text on a new line, with the text's own line endings."""
    ending = b"\r\n" if b"\r\n" in text else b"\n"
    joint = ending if text and addition and not text.endswith(b"\n") and not addition.startswith(("\n", "\r")) else b""
    return text + joint + addition.encode().replace(b"\r\n", b"\n").replace(b"\n", ending)
