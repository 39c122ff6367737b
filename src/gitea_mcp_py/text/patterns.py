"""Patterns that a model writes. They run on RE2, in linear time, so none can hang the server."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import re2
from pydantic_core import SchemaError, SchemaValidator, core_schema

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.output.words import decode, quote_name

LONGEST_PATTERN = 1_000
NEVER = r"(?:\b\B)"
LISTED_GLOB = re2.compile(r"(?s)(?:\{[^}]*\}|\\.|[^,])+")
REGEX_PART = re2.compile(r"(?s)\\Q.*?\\E|\\.|\(\?-m\)|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|.")
GLOB_PART = re2.compile(r"(?s)\*\*/|\*\*|\[[!^]?(?:\[:\w+:\]|[^\]])+\]|\\.|.")
WILDMATCH_PART = re.compile(r"(?s)\*+/?|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|\\.|.")
BRACKET_ITEM = re.compile(r"(?s)(\[:\w+:\])|(\\?.)(?:-(\\?.))?")
NAME_IN_BRACKETS = re.compile(r"(?<![^/])\[\[?(?:\.\.\.)?\w+\]\]?(?![^/])")
TRAILING_STARS = "(?:.*)"
LATIN_1 = re2.Options.Encoding.LATIN1
# RE2's own classes know only ASCII, while git's know every script.
LETTER, WORD_CHARACTER = r"\pL\pM", r"\pL\pM\pN_"
UNICODE_CLASSES = {
    r"\w": WORD_CHARACTER,
    "[:word:]": WORD_CHARACTER,
    "[:alpha:]": LETTER,
    "[:alnum:]": rf"{LETTER}\pN",
    "[:upper:]": r"\p{Lu}",
    "[:lower:]": r"\p{Ll}",
}
WORD_BOUNDARIES = (r"\b", r"\B")


class LinePattern:
    """Finds the matching lines in a block of text."""

    def __init__(self, pattern: str, *, regex: bool = True, ignore_case: bool = False) -> None:
        _check_length(pattern)
        if "\n" in pattern:
            raise Failure(Code.INVALID, "A pattern matches within one line. Remove its line break.")
        self._pattern, self._ignores_case = pattern, ignore_case
        self.has_text_anchors = regex and _replace_text_anchors(pattern, "^", "$") != pattern
        self.goes_beyond_ascii = not pattern.isascii() or (regex and bool(re.search(r"\\[pPx]", pattern)))
        self._exact_test: Callable[[bytes], bool] | None = None
        parts = [re2.escape(pattern)]
        if regex:
            parts = [_for_every_script(part) for part in REGEX_PART.findall(_replace_text_anchors(pattern, "^", "$"))]
        if any(part in WORD_BOUNDARIES for part in parts):
            # RE2 then only finds the candidates, since its \b takes every letter outside ASCII for a boundary.
            self._exact_test = _boundary_test(parts, pattern, ignore_case=ignore_case)
            parts = ["(?:)" if part in WORD_BOUNDARIES else part for part in parts]
        source = f"(?m){''.join(parts)}" if regex else parts[0]
        self._compiled = _compile(source.encode(), pattern, never_nl=True, case_sensitive=not ignore_case)

    def lines(self, block: bytes) -> Iterator[int]:
        """Yield the offset at which each matching line starts. Text after the last line break is ignored."""
        start, end = 0, block.rfind(b"\n")
        while start <= end and (hit := self._find(block, start, end)) >= 0:
            line_start, start = block.rfind(b"\n", 0, hit) + 1, block.find(b"\n", hit) + 1
            if not self._exact_test or self._exact_test(block[line_start : start - 1]):
                yield line_start

    def matches_in_place(self, line: bytes, *, at_start: bool, at_end: bool) -> bool:
        """Match one line, where \\A and \\Z match only if it is at the start or end of the text."""
        anchored = _replace_text_anchors(self._pattern, "^" if at_start else NEVER, "$" if at_end else NEVER)
        source = "".join(map(_for_every_script, REGEX_PART.findall(anchored)))
        return bool(_compile(source.encode(), self._pattern, case_sensitive=not self._ignores_case).search(line))

    def column(self, line: bytes) -> int:
        return max(self._find(line, 0, len(line)), 0)

    def _find(self, block: bytes, start: int, end: int) -> int:
        found = self._compiled.search(block, start, end)
        return found.start() if found else -1


def _for_every_script(part: str) -> str:
    """Rewrite one part of a regular expression so that its letters and words are those of every script."""
    if part in (r"\w", r"\W"):
        return f"[{'^' if part[1] == 'W' else ''}{WORD_CHARACTER}]"
    if part.startswith("["):
        return re.sub(r"\\.|\[:\w+:\]", lambda found: UNICODE_CLASSES.get(found[0], found[0]), part)
    return part


def _boundary_test(parts: Sequence[str], written: str, *, ignore_case: bool) -> Callable[[bytes], bool]:
    """Return a test for one line in which \\b knows every script.

    A line outside ASCII goes to the regular expressions of pydantic, which are Rust's and also run in linear time.
    """
    source = "".join(parts)
    for_ascii = _compile(source.encode(), written, case_sensitive=not ignore_case)
    # Rust has no \Q…\E, and does not take a lone brace for itself.
    for_rust = re.sub(r"\\Q(.*?)\\E", lambda found: re.escape(found[1]), source)
    for_rust = re.sub(r"(\\[pPx]\{\w+\}|\\.|\{\d+,?\d*\})|[{}]", lambda found: found[1] or f"\\{found[0]}", for_rust)
    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=f"(?i){for_rust}" if ignore_case else for_rust))
    except SchemaError:
        raise Failure(Code.INVALID, f"The pattern {quote_name(written)} is too complex for \\b. Simplify it.") from None
    return lambda line: (
        bool(for_ascii.search(line)) if line.isascii() else validator.isinstance_python(line.decode(errors="replace"))
    )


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
    listed = split_globs(globs)
    wanted = [_folder_glob_matcher(glob) for glob in listed if not glob.startswith("!")]
    excluded = [_folder_glob_matcher(glob[1:]) for glob in listed if glob.startswith("!")]
    if not listed:
        return lambda _path: True
    return lambda path: (not wanted or any(fits(path) for fits in wanted)) and not any(fits(path) for fits in excluded)


def split_globs(globs: str) -> list[str]:
    _check_length(globs)
    return [glob.strip() for glob in LISTED_GLOB.findall(globs) if glob.strip()]


def _folder_glob_matcher(glob: str) -> Callable[[str], bool]:
    """Return a test that matches the glob, and everything below a folder that it matches."""
    pattern = glob.removeprefix("./").rstrip("/")
    # Web frameworks name folders like [id], so brackets around a whole segment are not a choice of letters.
    escaped = NAME_IN_BRACKETS.sub(lambda found: found[0].replace("[", "\\["), pattern)
    compiled = _compile(f"{_glob_regex(escaped)}(?:/.*)?".encode(), glob, dot_nl=True)
    return lambda path: path == pattern or bool(compiled.fullmatch(path.encode()))


def wildmatch(pattern: str) -> Callable[[str], bool]:
    """Return a test that matches a whole path as git does. As in git, a malformed pattern matches nothing."""
    parts = []
    for part in WILDMATCH_PART.findall(pattern.removeprefix("/")):
        if part.startswith("[") and len(part) > 1:
            parts.append(_translate_brackets(part))
        elif part.startswith("*"):
            parts.append(_translate_stars(part, is_at_start=not parts or parts[-1].endswith(("/", "/)?"))))
        else:
            parts.append({"?": "[^/]", "[": NEVER, "\\": NEVER, "/": "/"}.get(part) or _escape_bytes(part[-1]))
    source = "".join(parts).replace(TRAILING_STARS, ".*") if parts and parts[-1] == TRAILING_STARS else "".join(parts)
    try:
        compiled = _compile(source.replace(TRAILING_STARS, "[^/]*").encode(), "", dot_nl=True, encoding=LATIN_1)
    except Failure:
        return lambda _path: False
    return lambda path: bool(compiled.fullmatch(path.encode()))


def _translate_stars(stars: str, *, is_at_start: bool) -> str:
    """Translate a run of stars and any slash after it. Two or more cross folders only as a whole segment."""
    if stars.startswith("**") and is_at_start:
        return "(?:.*/)?" if stars.endswith("/") else TRAILING_STARS
    return "[^/]*/" if stars.endswith("/") else "[^/]*"


def _translate_brackets(brackets: str) -> str:
    is_negated = brackets[1] in "!^"
    items = BRACKET_ITEM.findall(brackets[2 if is_negated else 1 : -1])
    ranges = []
    for named, first, last in items:
        ranges.append(named or _escape_bytes(first[-1]))
        if last and last[-1] >= first[-1]:
            ranges.append(f"-{_escape_bytes(last[-1])}")
    return f"[^/{''.join(ranges)}]" if is_negated else f"[{''.join(ranges)}]"


def _escape_bytes(character: str) -> str:
    """Escape a character byte by byte, since git matches bytes."""
    return "".join(f"\\x{byte:02x}" for byte in character.encode())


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


def _compile(source: bytes, written: str, **settings: object) -> Any:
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


def compile_for_lines(pattern: str, *, regex: bool, boundary: str) -> Any:
    """Compile a pattern whose words are those of every script. `boundary` is a format for what replaces \\b and \\B.

    It gets the mark as `mark`, its letter as `letter`, and its place among the pattern's parts as `place`.
    """
    _check_length(pattern)
    if "\n" in pattern:
        raise Failure(Code.INVALID, "A pattern matches within one line. Remove its line break.")
    parts = [_for_every_script(part) for part in REGEX_PART.findall(pattern)] if regex else [re2.escape(pattern)]
    for place, part in enumerate(parts):
        if regex and part in WORD_BOUNDARIES:
            parts[place] = boundary.format(mark=part, letter=part[1], place=place)
    return _compile("".join(parts).encode(), pattern, never_capture=False)
