"""Git's diff format: reading it, showing it with line numbers, and making diffs and patches."""

import base64
import codecs
import re
import string
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gitea_mcp_py.output.report import Position, Row
from gitea_mcp_py.output.words import decode, join_parts, one_line, plural

BYTES_IN_A_LINE = 52
LENGTH_LETTERS = string.ascii_uppercase + string.ascii_lowercase

PIECE = re.compile(rb"[^\n]{0,63}\n|[^\n]{1,64}")
RENAME_SIMILARITY = 0.5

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
    """The numbers of added and removed lines, if `hunks` holds only a part of the diff."""
    first_numbers: tuple[int, int] = (0, 0)
    """The old and new line number at which that part starts."""

    @property
    def added(self) -> int:
        return self.counts[0] if self.counts else self.hunks.count(b"\n+")

    @property
    def removed(self) -> int:
        return self.counts[1] if self.counts else self.hunks.count(b"\n-")

    @property
    def summary(self) -> str:
        status = f"{self.status} from {one_line(self.old_path)}" if self.old_path else self.status
        remark = join_parts(status if status != "modified" else "", self.note)
        return join_parts(
            one_line(self.path),
            f"({remark})" if remark else "",
            f"+{self.added} -{self.removed}" if self.added or self.removed else "",
            by=" ",
        )

    def lines(self) -> Iterator[tuple[int, int, bytes]]:
        """Yield each line of the hunks with its old and new number. The number is 0 on a side that lacks the line."""
        old, new = self.first_numbers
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
        heading = join_parts(f"File {self.summary}", "(continued)" if self.first_numbers != (0, 0) else "", by=" ")
        return Row(heading, self.body(self.lines()), at=at, name=self.path)

    def body(self, lines: Iterable[tuple[int, int, bytes]]) -> str:
        """Show some of this file's lines, each after its number."""
        body = b"".join(b"%d%b\n" % (new or old, line) if old or new else line + b"\n" for old, new, line in lines)
        # Where every line ends in CRLF the CR is noise; where only some do, it may be the change itself.
        uniform = b"\r" in body and all(line.endswith(b"\r") for old, new, line in self.lines() if old or new)
        return decode(body.replace(b"\r\n", b"\n" if uniform else "␍\n".encode())[:-1])

    def numbers_after(self) -> tuple[int, int]:
        """Return the old and new line number at which the next part of the diff starts."""
        old, new = self.first_numbers
        headers = list(HUNK_LINE.finditer(self.hunks))
        if headers:
            old, new = int(headers[-1][1]), int(headers[-1][2])
        rest = self.hunks[headers[-1].end() :] if headers else b"\n" + self.hunks
        same = rest.count(b"\n ")
        return old + same + rest.count(b"\n-"), new + same + rest.count(b"\n+")


def parse_diff(diff: bytes) -> list[FileDiff]:
    return [parse_file_diff(section) for section in FILE_START.split(diff)[1:]]


def describe_totals(files: Sequence[FileDiff]) -> str:
    return f"{plural(len(files), 'file')}, +{sum(f.added for f in files)} -{sum(f.removed for f in files)}"


def reading_order(path: str) -> tuple[bool, str]:
    """Return a sort key that puts source files before lock files and generated files."""
    return bool(GENERATED.search(path)), path


def format_ranges(numbers: list[int]) -> str:
    """Format 1, 2, 3, 7 as "1-3, 7"."""
    present = set(numbers)
    starts = [number for number in numbers if number - 1 not in present]
    ends = [number for number in numbers if number + 1 not in present]
    return ", ".join(f"{start}-{end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True))


def parse_file_diff(section: bytes) -> FileDiff:
    header, separator, hunks = section.partition(b"\n@@ ")
    hunks = separator[1:] + hunks
    facts = {key.decode(): value for key, value in HEADER.findall(header)}
    note = join_parts(
        "binary" if b"\nBinary files " in header else "",
        "symlink" if re.search(rb"(?m)^(?:new file mode|index \S+) 120000$", header) else "",
        f"mode {decode(facts.get('old mode', b''))} to {decode(facts['new mode'])}" if "new mode" in facts else "",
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
    return decode(unquote_bytes(name))


def unquote_bytes(name: bytes) -> bytes:
    """Undo the C-style quoting that git gives an unusual path."""
    if len(name) > 1 and name.startswith(b'"') and name.endswith(b'"'):
        name = re.sub(rb'\\([0-3][0-7]{2}|[abfnrtv"\\])', _unescape, name[1:-1])
    return name


def _unescape(escape: re.Match[bytes]) -> bytes:
    return codecs.decode(escape[0], "unicode_escape").encode("latin-1")


def diff_bytes(old: bytes, new: bytes, *, as_text: bool = False) -> FileDiff:
    """Compare two versions of a file as git does. The result has no path."""
    import pygit2  # slow to load, and few calls need it

    options = pygit2.enums.DiffOption
    flag = options.INDENT_HEURISTIC | (options.FORCE_TEXT if as_text else options.NORMAL)
    patch = pygit2.Patch.create_from(old, new, flag=flag)
    return next(iter(parse_diff(patch.data)), FileDiff(""))


def changed_lines(old: bytes, new: bytes) -> tuple[set[int], set[int]]:
    """Return the indexes of the old lines that were removed, and of the new lines that were added."""
    lines = list(diff_bytes(old, new, as_text=True).lines())
    return {was - 1 for was, now, _ in lines if was and not now}, {now - 1 for was, now, _ in lines if now and not was}


def find_renames(deleted: Mapping[str, bytes], added: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    """Pair deleted and added files that share at least half of their bytes, the most similar first."""
    before = {path: _count_pieces(data) for path, data in deleted.items()}
    scored = []
    for new_path, data in added.items():
        after = _count_pieces(data)
        for old_path, pieces in before.items():
            shared = sum(len(piece) * min(pieces[piece], after[piece]) for piece in pieces.keys() & after.keys())
            scored.append((-shared / max(len(data), len(deleted[old_path]), 1), old_path, new_path))
    taken: set[str] = set()
    for negated, old_path, new_path in sorted(scored):
        if -negated >= RENAME_SIMILARITY and taken.isdisjoint((old_path, new_path)):
            taken |= {old_path, new_path}
            yield old_path, new_path


def _count_pieces(data: bytes) -> Counter[bytes]:
    return Counter(PIECE.findall(data.replace(b"\r\n", b"\n")))


def deletion_patch(path: str, mode: str, sha: str) -> str:
    """Return a patch that deletes a file. It applies only while the file has this SHA."""
    return f"{_patch_header(path)}deleted file mode {mode}\nindex {sha}..{'0' * len(sha)}\nBinary files differ\n"


def addition_patch(path: str, mode: str, sha: str, data: bytes | None) -> str:
    """Return a patch that adds a file. It is binary, because Gitea has git change the whitespace in text hunks.

    Without `data`, the repository must already hold the blob.
    """
    header = f"{_patch_header(path)}new file mode {mode}\nindex {'0' * len(sha)}..{sha}\n"
    if data is None:
        return f"{header}Binary files differ\n"
    packed = zlib.compress(data)
    pieces = (packed[at : at + BYTES_IN_A_LINE] for at in range(0, len(packed), BYTES_IN_A_LINE))
    lines = (f"{LENGTH_LETTERS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"{header}GIT binary patch\nliteral {len(data)}\n{''.join(lines)}\n"


def _patch_header(path: str) -> str:
    escaped = "".join(f"\\{byte:03o}" if byte != ord("/") else "/" for byte in path.encode())
    return f'diff --git "a/{escaped}" "b/{escaped}"\n'
