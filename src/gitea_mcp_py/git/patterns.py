"""Patterns that a model writes. They run on RE2, in linear time, so none can hang the server."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import re2

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import decode, quoted

LONGEST_PATTERN = 1_000
NEVER = r"(?:\b\B)"
LISTED_GLOB = re2.compile(r"(?s)(?:\{[^}]*\}|\\.|[^,])+")
REGEX_PART = re2.compile(r"(?s)\\Q.*?\\E|\\.|\(\?-m\)|\[\^?\]?(?:\\.|[^\]])*\]|.")
GLOB_PART = re2.compile(r"(?s)\*\*/|\*\*|\[[!^]?[^\]]+\]|\\.|.")


class LinePattern:
    """Finds the lines that match, in a block of many."""

    def __init__(self, pattern: str, *, regex: bool = True, ignore_case: bool = False) -> None:
        _check_length(pattern)
        if "\n" in pattern:
            raise Failure(Code.INVALID, "A pattern matches within one line. Remove its line break.")
        source = f"(?m){_with_anchors(pattern, '^', '$')}".encode() if regex else re2.escape(pattern.encode())
        self._pattern, self._ignores_case = pattern, ignore_case
        self.has_text_anchors = regex and _with_anchors(pattern, "^", "$") != pattern
        self._compiled = _compile(source, pattern, never_nl=True, case_sensitive=not ignore_case)

    def lines(self, block: bytes) -> Iterator[int]:
        """The offset at which each matching line starts. What follows the last line break is not a line."""
        start, end = 0, block.rfind(b"\n")
        while start <= end and (hit := self._find(block, start, end)) >= 0:
            yield block.rfind(b"\n", 0, hit) + 1
            start = block.find(b"\n", hit) + 1

    def matches_in_place(self, line: bytes, *, at_start: bool, at_end: bool) -> bool:
        """`lines` takes \\A and \\Z for the ends of any line. Here they hold only where they are said to."""
        source = _with_anchors(self._pattern, "^" if at_start else NEVER, "$" if at_end else NEVER)
        return bool(_compile(source.encode(), self._pattern, case_sensitive=not self._ignores_case).search(line))

    def column(self, line: bytes) -> int:
        return max(self._find(line, 0, len(line)), 0)

    def _find(self, block: bytes, start: int, end: int) -> int:
        found = self._compiled.search(block, start, end)
        return found.start() if found else -1


def _with_anchors(pattern: str, start: str, end: str) -> str:
    anchors = {"\\A": start, "\\z": end, "\\Z": end}
    if "(?-m)" in pattern:
        anchors |= {"(?-m)": "", "^": start, "$": end}
    return "".join(anchors.get(part, part) for part in REGEX_PART.findall(pattern))


def path_filter(globs: str) -> Callable[[str], bool]:
    """As in .gitignore: without a slash a glob matches at any depth, and a folder brings all below it.

    `{a,b}` gives choices, commas list several globs, and a leading `!` excludes. No glob matches everything.
    """
    _check_length(globs)
    listed = [glob.strip() for glob in LISTED_GLOB.findall(globs) if glob.strip()]
    wanted = [_with_all_below(glob) for glob in listed if not glob.startswith("!")]
    excluded = [_with_all_below(glob[1:]) for glob in listed if glob.startswith("!")]
    if not listed:
        return lambda _path: True
    return lambda path: (not wanted or any(fits(path) for fits in wanted)) and not any(fits(path) for fits in excluded)


def _with_all_below(glob: str) -> Callable[[str], bool]:
    pattern = glob.removeprefix("./").rstrip("/")
    compiled = _compile(f"{_glob_regex(pattern)}(?:/.*)?".encode(), glob, dot_nl=True)
    return lambda path: path == pattern or bool(compiled.fullmatch(path.encode()))


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Matches the path itself, not what lies below it."""
    compiled = _compile(_glob_regex(glob).encode(), glob, dot_nl=True)
    return lambda path: bool(compiled.fullmatch(path.encode()))


def gitea_glob(glob: str, separators: str = "") -> Callable[[str], bool]:
    """As Gitea matches a protection's patterns. Only `**` passes one of the `separators`."""
    one = f"[^{re2.escape(separators)}]" if separators else "."
    wildcards = {"**/": ".*/", "**": ".*", "*": f"{one}*", "?": one}
    try:
        compiled = _compile(_translated(glob, wildcards).encode(), glob, dot_nl=True)
    except Failure:
        return lambda name: name == glob
    return lambda name: name == glob or bool(compiled.fullmatch(name.encode()))


def workflow_glob(glob: str) -> Callable[[str], bool]:
    """Match as the filters of a workflow do, where `?` and `+` repeat the character before them."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
    try:
        compiled = _compile(_translated(glob, wildcards).encode(), glob, dot_nl=True)
    except Failure:
        return lambda _name: False
    return lambda name: bool(compiled.fullmatch(name.encode()))


def _glob_regex(glob: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    at_any_depth = "" if "/" in glob else "(?:.*/)?"
    return at_any_depth + _translated(glob.removeprefix("/"), wildcards)


def _translated(glob: str, wildcards: Mapping[str, str]) -> str:
    parts = []
    depth = 0
    for part in GLOB_PART.findall(glob):
        if part in wildcards:
            parts.append(wildcards[part])
        elif part == "{" or (depth and part in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[part]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[part])
        elif len(part) > 2:
            parts.append(part.replace("[!", "[^", 1))
        else:
            parts.append(re2.escape(part[-1]))
    return "".join(parts)


def _check_length(pattern: str) -> None:
    if len(pattern) > LONGEST_PATTERN:
        raise Failure(Code.TOO_LARGE, f"A pattern may have {LONGEST_PATTERN} characters. Shorten it.")


def _compile(source: bytes, written: str, **settings: bool) -> Any:
    _check_length(written)
    options = re2.Options()
    for name, value in {"log_errors": False, "never_capture": True, **settings}.items():
        setattr(options, name, value)
    try:
        return re2.compile(source, options)
    except re2.error as error:
        reason = decode(error.args[0]).partition(":")[0]
        raise Failure(
            Code.INVALID,
            f"The pattern {quoted(written)} cannot be read: {reason}. Escape special characters with a backslash. "
            "Look-around and back-references are not supported.",
        ) from None
