"""Replaces a pattern in each line of a text, and keeps every other byte."""

import codecs
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import decode, format_size
from gitea_mcp_py.text.edits import LARGEST_RESULT
from gitea_mcp_py.text.patterns import LinePattern, compile_for_lines

GROUP_REFERENCE = re.compile(rb"\\(\d)|\$(\d)|\\g<(\w+)>|\$\{(\w+)\}|\\([nt\\$])")
ESCAPED = {b"n": b"\n", b"t": b"\t"}
MARKER = "boundary_"
MAX_REPLACEMENTS = 100_000


class ChangedLine(NamedTuple):
    number: int
    new: bytes


class _Line(NamedTuple):
    text: bytes
    whole_text: bytes
    """With LF for each CRLF."""
    offset: int
    is_done: bool

    def has_around(self, start: int, matched: bytes, replacement: bytes) -> bool:
        """Return whether the text around a match already reads as its replacement.

        That proves nothing if the replacement only adds one more level, as four spaces do to two, or `](../../` to
        `](../`. Such a text may well be one that needs a further level.
        """
        if replacement == matched or not matched or (replacement.count(matched) != 1 and not replacement.isalnum()):
            return False
        before, _, after = replacement.partition(matched)
        added = before + after
        if not added.isalnum() and matched.startswith(before) and matched.endswith(after):
            return False
        firsts = (self.offset + start - found.start() for found in re.finditer(re.escape(matched), replacement))
        return any(first >= 0 and self.whole_text.startswith(replacement, first) for first in firsts)


@dataclass
class Replaced:
    text: bytes = b""
    lines: list[ChangedLine] = field(default_factory=list)
    count: int = 0
    inserted: Counter[bytes] = field(default_factory=Counter)
    """What took the place of the matches."""
    inside_words: int = 0
    """How many matches are part of a longer word. They are left alone if only whole words are wanted."""
    already_done: int = 0
    """How many matches were left alone because they are part of the replacement itself, as `foo` is of `foo_bar`."""


class Replacer:
    def __init__(self, pattern: str, replacement: str, *, regex: bool, whole_word: bool) -> None:
        self._replacement, self._is_regex, self._whole_word = replacement.encode(), regex, whole_word
        self._for_ascii = compile_for_lines(pattern, regex=regex, boundary="{mark}")
        # RE2's \b knows only ASCII. In other lines an empty group marks its place, which is then checked here.
        self._marked = compile_for_lines(pattern, regex=regex, boundary=f"(?P<{MARKER}{{letter}}{{place}}>)")
        names = {_as_text(name): number for name, number in self._marked.groupindex.items()}
        self._markers = {number: name[len(MARKER)] == "b" for name, number in names.items() if name.startswith(MARKER)}
        own = [number for number in range(self._marked.groups + 1) if number not in self._markers]
        self._own_groups = own
        self._group_places = {str(place): place for place in range(len(own))}
        self._group_places |= {name: own.index(number) for name, number in names.items() if number in own}
        self._finder = LinePattern(pattern, regex=regex)
        self.shortens = bool(replacement) and replacement != pattern and replacement in pattern
        """Whether what is left of a longer run of the pattern can match again, as when `../../` becomes `../`."""
        self.goes_beyond_ascii = self._finder.goes_beyond_ascii
        for reference in GROUP_REFERENCE.finditer(self._replacement) if regex else ():
            if not reference[5] and _group_name(reference) not in self._group_places:
                raise Failure(
                    Code.INVALID,
                    f"The pattern has no group for the replacement's {decode(reference[0])}. "
                    "Write \\$ for a dollar sign.",
                )

    def may_match(self, text: bytes) -> bool:
        """Return whether any line of a text that ends in a line break matches, quickly."""
        lines = text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        return next(self._finder.lines(lines), None) is not None

    def apply(self, text: bytes, count_so_far: int = 0, done_lines: Collection[bytes] = ()) -> Replaced:
        """Replace in each line but the `done_lines`. Raise if the text grows too large, or there are too many."""
        mark = codecs.BOM_UTF8 if text.startswith(codecs.BOM_UTF8) else b""
        result, has_crlf = Replaced(), b"\r\n" in text
        output, plain, offset = bytearray(mark), text[len(mark) :].replace(b"\r\n", b"\n"), 0
        for number, line in enumerate(io.BytesIO(text[len(mark) :]), 1):
            bare, start = line.removesuffix(b"\n").removesuffix(b"\r"), len(output)
            for piece in self._new_pieces(_Line(bare, plain, offset, bare in done_lines), result):
                output += piece
                _check_limits(count_so_far + result.count, len(output), len(text))
            offset += len(bare) + 1
            if (new := bytes(output[start:])) != bare:
                result.lines.append(ChangedLine(number, new))
                is_unterminated = line == bare
                ends_in_crlf = has_crlf if is_unterminated else line.removesuffix(b"\n") != bare
                if ends_in_crlf:
                    output[start:] = new.replace(b"\n", b"\r\n")
            output += line[len(bare) :]
        result.text = bytes(output)
        return result

    def _new_pieces(self, line: _Line, result: Replaced) -> Iterator[bytes]:
        """Yield the pieces of the new line, and count the matches in `result`."""
        done = 0
        for start, end, groups in self._matches(line.text):
            new = self._expand(groups)
            is_inside = _is_within_word(line.text, start) or _is_within_word(line.text, end)
            if line.is_done or line.has_around(start, groups[0], new):
                result.already_done += 1
                continue
            result.inside_words += is_inside
            if not (is_inside and self._whole_word):
                result.count += 1
                result.inserted[new] += 1
                yield line.text[done:start] + new
                done = end
        yield line.text[done:]

    def _matches(self, line: bytes) -> Iterator[tuple[int, int, list[bytes]]]:
        """Yield the start, the end and the groups of each match. As in sed, an empty one may not touch the last."""
        is_marked = bool(self._markers) and not line.isascii()
        compiled, at, last_end = self._marked if is_marked else self._for_ascii, 0, -1
        while at <= len(line) and (found := compiled.search(line, at)):
            start, end = found.span()
            at = start + 1
            if end != last_end and (not is_marked or self._has_boundaries(line, found)):
                numbers = self._own_groups if is_marked else range(len(self._own_groups))
                yield start, end, [found.group(number) or b"" for number in numbers]
                at, last_end = max(end, at), end
            while line[at : at + 1] and line[at] & 0xC0 == 0x80:  # the middle of a character
                at += 1

    def _has_boundaries(self, line: bytes, found: Any) -> bool:
        places = {number: found.start(number) for number in self._markers}
        return all(at < 0 or _is_boundary(line, at) == self._markers[number] for number, at in places.items())

    def _expand(self, groups: list[bytes]) -> bytes:
        def value_of(reference: re.Match[bytes]) -> bytes:
            if escaped := reference[5]:
                return ESCAPED.get(escaped, escaped)
            return groups[self._group_places[_group_name(reference)]]

        return GROUP_REFERENCE.sub(value_of, self._replacement) if self._is_regex else self._replacement


def _check_limits(count: int, new_size: int, old_size: int) -> None:
    if count > MAX_REPLACEMENTS:
        raise Failure(Code.TOO_LARGE, f"That is over {MAX_REPLACEMENTS} replacements. Narrow it with glob.")
    if new_size > max(LARGEST_RESULT, old_size):
        raise Failure(Code.TOO_LARGE, f"That would make a file larger than {format_size(LARGEST_RESULT)}. Use git.")


def _group_name(reference: re.Match[bytes]) -> str:
    return next(filter(None, reference.groups())).decode()


def _as_text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _word_characters_around(line: bytes, at: int) -> tuple[bool, bool]:
    """Return whether the characters before and after a place are letters, digits or underscores, in any script."""
    before = line[max(at - 4, 0) : at].decode(errors="replace")[-1:]
    after = line[at : at + 4].decode(errors="replace")[:1]
    first, second = (bool(one) and (one == "_" or unicodedata.category(one)[0] in "LMN") for one in (before, after))
    return first, second


def _is_within_word(line: bytes, at: int) -> bool:
    return all(_word_characters_around(line, at))


def _is_boundary(line: bytes, at: int) -> bool:
    return sum(_word_characters_around(line, at)) == 1
