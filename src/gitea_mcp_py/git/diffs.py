"""Reads git's diff format, and shows it with the line numbers that a review comment needs."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gitea_mcp_py.output.report import Position, Row
from gitea_mcp_py.output.words import decode, joined, one_line, plural

Side = Literal["new", "old"]

FILE_START = re.compile(rb"^diff --git ", re.MULTILINE)
HUNK = re.compile(rb"@@ -(\d{1,10})(?:,\d+)? \+(\d{1,10})(?:,\d+)? @@ ?(.*)")
HUNK_LINE = re.compile(b"(?m)^" + HUNK.pattern)
HEADER = re.compile(rb"^(new file mode|deleted file mode|old mode|new mode|(?:rename|copy) (?:from|to)) (.*)", re.M)
GENERATED = re.compile(
    r"(^|/)(vendor|node_modules|dist)/|(^|/)go\.sum$|(\.lock|[.-]lock\.(json|yaml)|\.lockb|\.min\.(js|css)|\.map|\.snap"
    r"|\.pb\.go|_pb2\.pyi?|[._]generated\.\w+)$"
)
LEGEND = 'A "-" line has its old number (side: old); other lines have their new one.'


@dataclass(frozen=True)
class FileDiff:
    path: str
    status: Literal["added", "deleted", "modified", "renamed", "copied"] = "modified"
    old_path: str = ""
    note: str = ""
    hunks: bytes = b""
    counts: tuple[int, int] | None = None
    """Lines added and removed, where `hunks` holds only a part of them."""
    first: tuple[int, int] = (0, 0)
    """The old and new number at which such a part starts."""

    @property
    def added(self) -> int:
        return self.counts[0] if self.counts else self.hunks.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.counts[1] if self.counts else self.hunks.count(b"\n-")

    @property
    def summary(self) -> str:
        status = f"{self.status} from {one_line(self.old_path)}" if self.old_path else self.status
        remark = joined(status != "modified" and status, self.note)
        return joined(
            one_line(self.path),
            remark and f"({remark})",
            (self.added or self.removed) and f"+{self.added} -{self.removed}",
            by=" ",
        )

    def lines(self) -> Iterator[tuple[int, int, bytes]]:
        """Each line of the hunks with its old and new number; 0 on a side where it does not stand."""
        old, new = self.first
        for line in self.hunks.removesuffix(b"\n").split(b"\n") if self.hunks else ():
            if hunk := HUNK.match(line):
                old, new = int(hunk[1]), int(hunk[2])
                yield 0, 0, (b"@@ " + hunk[3]).rstrip()
            elif line.startswith(b"\\"):
                yield 0, 0, b"\\ no final newline"
            elif line.startswith(b"+"):
                yield 0, new, line
                new += 1
            elif line.startswith(b"-"):
                yield old, 0, line
                old += 1
            else:
                yield old, new, line
                old, new = old + 1, new + 1

    def numbers(self, side: Side) -> list[int]:
        numbers = (new if side == "new" else old for old, new, _ in self.lines())
        return [number for number in numbers if number]

    def row(self, at: Position | None = None) -> Row:
        numbered = list(self.lines())
        body = b"\n".join(b"%d%b" % (new or old, line) if old or new else line for old, new, line in numbered)
        # Where every line ends in CRLF the CR is noise; where only some do, it may be the change itself.
        uniform = b"\r" in body and all(line.endswith(b"\r") for old, new, line in numbered if old or new)
        body = (body + b"\n").replace(b"\r\n", b"\n" if uniform else "␍\n".encode())[:-1]
        heading = joined(f"File {self.summary}", self.first != (0, 0) and "(continued)", by=" ")
        return Row(heading, decode(body), at=at, name=self.path)

    def numbers_after(self) -> tuple[int, int]:
        """Where the part that follows this one starts."""
        old, new = self.first
        headers = list(HUNK_LINE.finditer(self.hunks))
        if headers:
            old, new = int(headers[-1][1]), int(headers[-1][2])
        rest = self.hunks[headers[-1].end() :] if headers else b"\n" + self.hunks
        same = rest.count(b"\n ")
        return old + same + rest.count(b"\n-"), new + same + rest.count(b"\n+")


def parse_diff(diff: bytes) -> list[FileDiff]:
    return [parse_file(section) for section in FILE_START.split(diff)[1:]]


def totals(files: Sequence[FileDiff]) -> str:
    return f"{plural(len(files), 'file')}, +{sum(f.added for f in files)} -{sum(f.removed for f in files)}"


def reading_order(path: str) -> tuple[bool, str]:
    """Source comes before lock files and generated ones."""
    return bool(GENERATED.search(path)), path


def spans(numbers: list[int]) -> str:
    """1, 2, 3, 7 as "1-3, 7"."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    return ", ".join(f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True))


def parse_file(section: bytes) -> FileDiff:
    header, separator, hunks = section.partition(b"\n@@ ")
    hunks = separator[1:] + hunks
    facts = {key.decode(): value for key, value in HEADER.findall(header)}
    note = joined(
        b"\nBinary files " in header and "binary",
        "new mode" in facts and f"mode {decode(facts.get('old mode', b''))} to {decode(facts['new mode'])}",
    )
    for verb in ("rename", "copy"):
        if f"{verb} to" in facts and f"{verb} from" in facts:
            path, old_path = unquote_path(facts[f"{verb} to"]), unquote_path(facts[f"{verb} from"])
            return FileDiff(path, "renamed" if verb == "rename" else "copied", old_path, note, hunks)
    # Without a rename the first line is "a/NAME b/NAME", so its second half is the name, spaces or not.
    names = header.partition(b"\n")[0]
    path = unquote_path(names[len(names) // 2 + 1 :]).removeprefix("b/")
    if "new file mode" in facts:
        return FileDiff(path, "added", "", note, hunks)
    return FileDiff(path, "deleted" if "deleted file mode" in facts else "modified", "", note, hunks)


def unquote_path(name: bytes) -> str:
    if len(name) > 1 and name.startswith(b'"') and name.endswith(b'"'):
        name = re.sub(rb'\\([0-3][0-7]{2}|[abfnrtv"\\])', _unescape, name[1:-1])
    return decode(name)


def _unescape(escape: re.Match[bytes]) -> bytes:
    return codecs.decode(escape[0], "unicode_escape").encode("latin-1")
