"""Reads .gitattributes files, and tells the attributes of a path."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gitea_mcp_py.errors import Failure
from gitea_mcp_py.output.words import decode, is_binary
from gitea_mcp_py.text.patterns import glob_matcher

ATTRIBUTES_FILE = ".gitattributes"
RULE = re.compile(r'\s*(?:"((?:[^"\\]|\\.)*)"|(\S+))(.*)')

Values = dict[str, str | bool | None]
"""True is set, False is unset, None is unspecified."""


class _Rule(NamedTuple):
    folder: str
    matches: Callable[[str], bool]
    values: Values


class Attributes:
    """The rules of some .gitattributes files. A later line overrides an earlier one, and a deeper file a higher one."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._rules: list[_Rule] = []
        self._macros: dict[str, Values] = {"binary": {"diff": False, "merge": False, "text": False}}
        for path in sorted(files, key=len):
            for line in decode(files[path]).removeprefix("\ufeff").splitlines():
                if (rule := RULE.match(line)) and not line.lstrip().startswith("#"):
                    self._add(path.removesuffix(ATTRIBUTES_FILE), rule[1] or rule[2] or "", rule[3].split())

    def get(self, path: str, name: str) -> str | bool | None:
        for folder, matches, values in reversed(self._rules):
            if name in values and path.startswith(folder) and matches(path[len(folder) :]):
                return values[name]
        return None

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

    def _add(self, folder: str, pattern: str, words: Sequence[str]) -> None:
        """Add one line of a .gitattributes file, which is a rule or the definition of a macro."""
        values: Values = {}
        for word in words:
            name, has_value, value = word.lstrip("-!").partition("=")
            values[name] = value if has_value else {"-": False, "!": None}.get(word[0], True)
            if values[name] is True:
                values |= self._macros.get(name, {})
        if pattern.startswith("[attr]"):
            self._macros[pattern.removeprefix("[attr]")] = values
            return
        with suppress(Failure):  # git ignores a broken pattern too
            self._rules.append(_Rule(folder, glob_matcher(pattern.replace("{", "\\{")), values))


def is_attributes_file(path: str) -> bool:
    return path.rpartition("/")[2] == ATTRIBUTES_FILE
