"""Patterns that a model writes. They run on RE2, in linear time, so none can hang the server."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import re2

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import decode, quote_name

LONGEST_PATTERN = 1_000
NEVER = r"(?:\b\B)"
LISTED_GLOB = re2.compile(r"(?s)(?:\{[^}]*\}|\\.|[^,])+")
REGEX_PART = re2.compile(r"(?s)\\Q.*?\\E|\\.|\(\?-m\)|\[\^?\]?(?:\\.|[^\]])*\]|.")
GLOB_PART = re2.compile(r"(?s)\*\*/|\*\*|\[[!^]?[^\]]+\]|\\.|.")


class LinePattern:
    """Finds the matching lines in a block of text."""

    def __init__(self, pattern: str, *, regex: bool = True, ignore_case: bool = False) -> None:
        _check_length(pattern)
        if "\n" in pattern:
            raise Failure(Code.INVALID, "A pattern matches within one line. Remove its line break.")
        source = f"(?m){_replace_text_anchors(pattern, '^', '$')}".encode() if regex else re2.escape(pattern.encode())
        self._pattern, self._ignores_case = pattern, ignore_case
        self.has_text_anchors = regex and _replace_text_anchors(pattern, "^", "$") != pattern
        self._compiled = _compile(source, pattern, never_nl=True, case_sensitive=not ignore_case)

    def lines(self, block: bytes) -> Iterator[int]:
        """Yield the offset at which each matching line starts. Text after the last line break is ignored."""
        start, end = 0, block.rfind(b"\n")
        while start <= end and (hit := self._find(block, start, end)) >= 0:
            yield block.rfind(b"\n", 0, hit) + 1
            start = block.find(b"\n", hit) + 1

    def matches_in_place(self, line: bytes, *, at_start: bool, at_end: bool) -> bool:
        """Match one line, where \\A and \\Z match only if it is at the start or end of the text."""
        source = _replace_text_anchors(self._pattern, "^" if at_start else NEVER, "$" if at_end else NEVER)
        return bool(_compile(source.encode(), self._pattern, case_sensitive=not self._ignores_case).search(line))

    def column(self, line: bytes) -> int:
        return max(self._find(line, 0, len(line)), 0)

    def _find(self, block: bytes, start: int, end: int) -> int:
        found = self._compiled.search(block, start, end)
        return found.start() if found else -1


def _replace_text_anchors(pattern: str, start: str, end: str) -> str:
    """Replace the anchors that mean the start and end of the whole text."""
    anchors = {"\\A": start, "\\z": end, "\\Z": end}
    if "(?-m)" in pattern:
        anchors |= {"(?-m)": "", "^": start, "$": end}
    return "".join(anchors.get(part, part) for part in REGEX_PART.findall(pattern))


def path_filter(globs: str) -> Callable[[str], bool]:
    """Return a test for paths. As in .gitignore, a glob without a slash matches at any depth.

    A folder matches everything below it. `{a,b}` gives choices, commas separate globs, and a leading `!` excludes.
    Without any glob, every path matches.
    """
    _check_length(globs)
    listed = [glob.strip() for glob in LISTED_GLOB.findall(globs) if glob.strip()]
    wanted = [_folder_glob_matcher(glob) for glob in listed if not glob.startswith("!")]
    excluded = [_folder_glob_matcher(glob[1:]) for glob in listed if glob.startswith("!")]
    if not listed:
        return lambda _path: True
    return lambda path: (not wanted or any(fits(path) for fits in wanted)) and not any(fits(path) for fits in excluded)


def _folder_glob_matcher(glob: str) -> Callable[[str], bool]:
    """Return a test that matches the glob, and everything below a folder that it matches."""
    pattern = glob.removeprefix("./").rstrip("/")
    compiled = _compile(f"{_glob_regex(pattern)}(?:/.*)?".encode(), glob, dot_nl=True)
    return lambda path: path == pattern or bool(compiled.fullmatch(path.encode()))


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Return a test that matches the path itself, and not what is below it."""
    compiled = _compile(_glob_regex(glob).encode(), glob, dot_nl=True)
    return lambda path: bool(compiled.fullmatch(path.encode()))


def gitea_glob(glob: str, separators: str = "") -> Callable[[str], bool]:
    """Return a test that matches as Gitea's protection patterns do. Only `**` matches one of the `separators`."""
    one = f"[^{re2.escape(separators)}]" if separators else "."
    wildcards = {"**/": ".*/", "**": ".*", "*": f"{one}*", "?": one}
    try:
        compiled = _compile(_translate_glob(glob, wildcards).encode(), glob, dot_nl=True)
    except Failure:
        return lambda name: name == glob
    return lambda name: name == glob or bool(compiled.fullmatch(name.encode()))


def workflow_glob(glob: str) -> Callable[[str], bool]:
    """Match as the filters of a workflow do, where `?` and `+` repeat the character before them."""
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "?", "+": "+"}
    try:
        compiled = _compile(_translate_glob(glob, wildcards).encode(), glob, dot_nl=True)
    except Failure:
        return lambda _name: False
    return lambda name: bool(compiled.fullmatch(name.encode()))


def _glob_regex(glob: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    at_any_depth = "" if "/" in glob else "(?:.*/)?"
    return at_any_depth + _translate_glob(glob.removeprefix("/"), wildcards)


def _translate_glob(glob: str, wildcards: Mapping[str, str]) -> str:
    """Translate a glob into a regular expression. `wildcards` gives the meaning of each wildcard."""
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
    """Compile a pattern with RE2. `written` is the pattern as the caller wrote it, for the error message."""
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
            f"The pattern {quote_name(written)} cannot be read: {reason}. Escape special characters with a backslash. "
            "Look-around and back-references are not supported.",
        ) from None
