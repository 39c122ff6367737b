"""Reads .gitattributes files, and tells the attributes of a path."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gitea_mcp_py.git.diffs import unquote_bytes
from gitea_mcp_py.output.words import decode, is_binary
from gitea_mcp_py.text.patterns import wildmatch

ATTRIBUTES_FILE = ".gitattributes"
RULE = re.compile(rb'[ \t]*("(?:[^"\\]|\\.)*"|[^ \t\r]+)(.*)')
MACRO = b"[attr]"

Values = dict[str, str | bool | None]
"""True is set, False is unset, None is unspecified."""


class _Rule(NamedTuple):
    matches: Callable[[str], bool]
    words: Sequence[str]


class Attributes:
    """The rules of some .gitattributes files. A later line overrides an earlier one, and a deeper file a higher one."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._rules: list[_Rule] = []
        self._macros: dict[str, Sequence[str]] = {"binary": ["-diff", "-merge", "-text"]}
        for pattern, words in _read_rules({path.encode(): text for path, text in files.items()}):
            if pattern.startswith(MACRO):
                self._macros[decode(pattern.removeprefix(MACRO))] = decode(words).split()
            else:
                self._rules.append(_Rule(wildmatch(decode(pattern)), decode(words).split()))

    def get(self, path: str, name: str) -> str | bool | None:
        values: Values = {}
        for matches, words in reversed(self._rules):
            if name not in values and matches(path):
                self._fill(values, words)
        return values.get(name)

    def is_marked_binary(self, path: str) -> bool:
        return self.get(path, "diff") is False

    def is_in_lfs(self, path: str) -> bool:
        return self.get(path, "filter") == "lfs"

    def normalise_line_endings(self, path: str, data: bytes, before: bytes = b"") -> bytes:
        """Return the bytes that `git add` would store. `before` is the file's previous content."""
        text = self.get(path, "text")
        if text is None and self.get(path, "eol") in ("lf", "crlf"):
            text = True
        if text == "auto":
            text = not is_binary(data) and not re.search(rb"\r(?!\n)", data) and b"\r\n" not in before
        return data.replace(b"\r\n", b"\n") if text is True and not self.is_in_lfs(path) else data

    def _fill(self, values: Values, words: Sequence[str]) -> None:
        """Add the attributes that are not decided yet, the last word first, and expand each macro that gets set."""
        for word in reversed(words):
            name, has_value, value = word.lstrip("-!").partition("=")
            if name not in values:
                values[name] = {"-": False, "!": None}.get(word[0], value if has_value else True)
                if values[name] is True:
                    self._fill(values, self._macros.get(name, ()))


def is_attributes_file(path: str) -> bool:
    return path.rpartition("/")[2] == ATTRIBUTES_FILE


def as_one_file(files: Mapping[bytes, bytes]) -> bytes:
    """Return a top-level attributes file that has the same effect as these files, given by their paths."""
    lines = []
    for pattern, words in _read_rules(files):
        quoted = b'"%b"' % re.sub(rb'["\\\x00-\x1f]', lambda byte: b"\\%03o" % byte[0][0], pattern)
        lines.append((pattern if pattern.startswith(MACRO) else quoted) + words + b"\n")
    return b"".join(lines)


def _read_rules(files: Mapping[bytes, bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the pattern and the attributes of each line, weakest first. Each pattern starts at the top folder."""
    for path in sorted(files, key=len):
        folder = re.sub(rb"[*?\[\\]", rb"\\\g<0>", path.removesuffix(ATTRIBUTES_FILE.encode()))
        for line in files[path].removeprefix(codecs.BOM_UTF8).split(b"\n"):
            rule = RULE.match(line)
            pattern = unquote_bytes(rule[1]) if rule and not rule[1].startswith(b"#") else b""
            if not rule or not pattern or pattern.startswith(b"!"):  # git ignores a negative pattern
                continue
            if not pattern.startswith(MACRO):
                at_any_depth = b"" if b"/" in pattern else b"**/"
                yield b"/" + folder + at_any_depth + pattern.removeprefix(b"/"), rule[2]
            elif not folder:  # only the top file may define a macro
                yield pattern, rule[2]
