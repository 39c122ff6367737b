"""Texts that are not in UTF-8. Each is shown, searched and edited as UTF-8, and stored in its own encoding."""

import codecs
from collections.abc import AsyncIterator, Callable

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import is_binary

SAMPLE_BYTES = 8_000
UNKNOWN_ENCODING = "unknown"
WIDE_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Among all that Python knows, a short text fits many that nobody uses. Of two that fit alike, the first wins.
LIKELY_ENCODINGS = ["cp1252", "gb18030", "cp932", "cp949", "big5", "euc_jp", "cp1251", "koi8_r", "cp1253", "cp1255"]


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
    as_utf8 = codecs.utf_8_decode(sample, "replace")[0]
    if 2 * as_utf8.count("\ufffd") <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
        return ""  # UTF-8, with at most some stray bytes

    from charset_normalizer import from_bytes  # slow to load, and few files need it

    matches = from_bytes(sample, cp_isolation=LIKELY_ENCODINGS)
    best = matches.best()
    ties = {
        match.encoding for match in matches if best and (match.chaos, match.coherence) == (best.chaos, best.coherence)
    }
    return min(ties, key=LIKELY_ENCODINGS.index, default=UNKNOWN_ENCODING)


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
    """Convert UTF-8 text to the encoding of the file that it replaces. Raise if that would change any other byte."""
    encoding = find_encoding(old)
    if not is_convertible(encoding):
        return text
    try:
        if old.decode(encoding).encode(encoding) == old:
            has_mark = as_utf8(old).startswith(codecs.BOM_UTF8)
            return (("\ufeff" if has_mark else "") + text.decode().removeprefix("\ufeff")).encode(encoding)
        problem = "not all of its bytes survive a conversion"
    except UnicodeEncodeError as error:
        problem = f"that has no {error.object[error.start]!r}"
    except UnicodeDecodeError:
        problem = "some of its bytes are not"
    raise Failure(
        Code.INVALID, f"{name} is in {encoding}, and {problem}, so nothing was changed. Overwrite it whole, as base64."
    )
