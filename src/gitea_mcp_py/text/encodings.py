"""Texts that are not in UTF-8. Each is shown, searched and edited as UTF-8, and stored in its own encoding."""

import codecs
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import is_binary
from gitea_mcp_py.text.likely_encodings import likely_encodings

SAMPLE_BYTES = 8_000
UNKNOWN_ENCODING = "unknown"
WIDE_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")
WAY_ON = "Add only ASCII, or ask the user which encoding it is and replace it whole (a file as base64)."


def find_encoding(start: bytes) -> str:
    """Return the encoding of a file from its first bytes, or UNKNOWN_ENCODING. Return "" for UTF-8 and binary data."""
    sample = start[:SAMPLE_BYTES]
    for mark, name in WIDE_MARKS.items():
        if sample.startswith(mark):
            return name
    if sample.isascii() or is_binary(sample):
        return ""
    if len(start) >= SAMPLE_BYTES:  # or the last character could be cut in two
        sample = sample[: sample.rfind(b"\n") + 1] or sample
    return "" if is_mostly_utf8(sample) else next(iter(likely_encodings(sample)), UNKNOWN_ENCODING)


def is_mostly_utf8(data: bytes) -> bool:
    """Return whether a text is UTF-8, with at most some stray bytes."""
    if data.isascii():
        return True
    text = codecs.utf_8_decode(data, "replace")[0]
    strays = text.count("\ufffd") - data.count("\ufffd".encode())
    return 2 * strays <= len(text) - len(text.encode("ascii", "ignore"))


def may_be_misread(data: bytes, encoding: str) -> bool:
    """Return whether a text that was converted from this encoding would read differently in another likely one."""
    if not is_convertible(encoding) or encoding in WIDE_MARKS.values():
        return False
    return {data.decode(name, "replace") for name in likely_encodings(data)} != {data.decode(encoding, "replace")}


def keeps_doubtful_text(old: bytes, new: bytes) -> bool:
    """Return whether a new text repeats words of an old one as they were shown, which may have been misread."""
    shown, written = (BEYOND_ASCII.findall(text.decode(errors="ignore")) for text in (as_utf8(old), new))
    return may_be_misread(old, find_encoding(old)) and not set(shown).isdisjoint(written)


def is_convertible(encoding: str) -> bool:
    return encoding not in ("", UNKNOWN_ENCODING)


def utf8_converter(encoding: str) -> Callable[[bytes], bytes]:
    """Return a function that converts each chunk of one stream to UTF-8."""
    if not is_convertible(encoding):
        return bytes
    decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
    return lambda chunk: decoder.decode(chunk).encode(errors="backslashreplace")


async def converted_chunks(encoding: str, start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    convert = utf8_converter(encoding)
    if start:
        yield convert(start)
    async for chunk in rest:
        yield convert(chunk)


def as_utf8(data: bytes) -> bytes:
    """Return a file as a read shows it."""
    encoding = find_encoding(data)
    return utf8_converter(encoding)(data) if is_convertible(encoding) else data


def encode_like(old: bytes, text: bytes, name: str) -> bytes:
    """Convert UTF-8 text to the encoding of the file that it replaces.

    Raise if that would change any other byte, or if the bytes of the new characters are in doubt.
    """
    encoding = find_encoding(old)
    if not is_convertible(encoding):
        if not is_mostly_utf8(old) and _added_characters(old.decode(errors="ignore"), text.decode(errors="ignore")):
            raise _doubt_error(name, [])
        return text
    try:
        shown = old.decode(encoding)
        if shown.encode(encoding) == old:
            new = ("\ufeff" if shown.startswith("\ufeff") else "") + text.decode().removeprefix("\ufeff")
            if encoding not in WIDE_MARKS.values():
                _check_certain(old, encoding, _added_characters(shown, new), name)
            return new.encode(encoding)
        problem = "not all of its bytes survive a conversion"
    except UnicodeEncodeError as error:
        problem = f"that has no {error.object[error.start]!r}"
    except UnicodeDecodeError:
        problem = "some of its bytes are not"
    raise Failure(
        Code.INVALID, f"{name} is in {encoding}, and {problem}, so nothing was changed. Overwrite it whole, as base64."
    )


def _added_characters(old: str, new: str) -> str:
    """Return the new text beyond ASCII. What is only kept or moved gets its own bytes back, even if it was misread."""
    before, after = BEYOND_ASCII.findall(old), BEYOND_ASCII.findall(new)
    return "" if "".join(before) == "".join(after) else "".join(Counter(after) - Counter(before))


def _check_certain(old: bytes, encoding: str, added: str, name: str) -> None:
    """Refuse to add characters whose bytes depend on which of the likely encodings the file is in."""
    if not added:
        return
    likely = likely_encodings(old)
    if not likely:
        raise _doubt_error(name, [])
    for other in likely:
        # An encoding that reads the file alike, and only lacks a character, is no reason for doubt.
        reads_alike = old.decode(other, "replace") == old.decode(encoding)
        for char in set(added):
            stored = char.encode(other, "ignore")
            if stored != char.encode(encoding, "ignore") and (stored or not reads_alike):
                raise _doubt_error(name, [encoding, other])


def _doubt_error(name: str, encodings: list[str]) -> Failure:
    which = f"may be in {' or '.join(encodings)}" if encodings else "its encoding is unknown"
    return Failure(
        Code.INVALID,
        f"{name} is not UTF-8, and {which}. The new text could be garbled, so nothing was changed. {WAY_ON}",
    )
