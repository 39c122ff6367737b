"""Tells whether two logs show the same failure, whichever framework or compiler wrote them.

A failure is known by its lines that report an error, without what differs from run to run. It counts as the same only
if the other log has every one of those lines, so that a new failure is never taken for an old one.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gitea_mcp_py.tools.ci.causes import CERTAIN, LIKELY, LOCATED_MESSAGE, evidence_in, is_a_pass, is_frame

UNNAMED = ""
"""The cause that stands for whatever names no test and no place in a file."""
LONGEST_LINE = 400
MAX_TESTS = 300
NESTED_SUITES = 6
LISTING_LINES = 10

# Each is one of the ways in which test frameworks put a mark of failure before or after a name.
FAILED_TEST = re.compile(
    r"^(?:FAILED|ERROR) ([^\s(]\S*::.+?)(?: - .*)?$"
    r"|^(?:FAIL|ERROR): (\S+ \(\S+\).*)"
    r"|^(?:--- FAIL:|\[ +FAILED +\](?! \d+ tests?,)|not ok(?: -)?|[●✕✗✘✖\xd7](?! Console$| failing tests:$)|#\)) (.+)"
    r"|^FAIL (\S+ > .+)"
    r"|^(?:test )?(\S+::.+?|\S+ > .+?|\S+(?= \.\.\.)) (?:\.\.\. )?FAILED$"
    r"|^\[ERROR\] (\S+) (?:-- )?Time elapsed.*<<< (?:FAILURE|ERROR)"
    r"|^Test #: (\S+) \.*\W*(?:Failed|Exception|Timeout)"
    r"|^Failed (\S+\.\S+)$"
)
BETWEEN_PARTS = r"::| [\u203a>] "
AROUND_A_SHORT_NAME = re.compile(rf".*(?:{BETWEEN_PARTS})|^[\w.]+\.(?=\w+$)| \(\S+\)$")
VALUE = re.compile(
    r"(?i)^\W*(expect|receiv|actual|got\b|want|left\b|right\b|which is|obtained|but\b|value of)|!==? |^[-+] ?[^-+\s]"
)
VERDICT = re.compile(r"(FAIL(ED)?|ERROR)( |$)|(?i:panic|fatal)|\W{3,} .*(?i:fail|error)")
"""Starts a framework's own line about a failure, and not one that a test has printed."""
SOURCE_LISTING = re.compile(r"^\|( |$)")
TALLY = re.compile(
    r"(?i)\b(\d+) (?:\w+ )?(?:failed|failing|failures?|errors?|problems?)\b"
    r"|\b(?:failures|errors)[:=] ?(\d+)|^\S? ?fail (\d+)$"
)
TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+Z?|\b\d\d:\d\d:\d\d([.,]\d+)?")
COMPARISON = re.compile(r"(?i)assert|expect|\b(got|want|received|actual)\b| [!=]= |$")
"""A time that follows this is a value which a test compares."""
POINTER = re.compile(r"\| [ |_]*[\^~]")
LINTER_ROW = re.compile(r" +\d+:\d+ +error ")
NOISE = {
    r"^>? ?\d+ ?(?=\|)": "",
    r"(?<![\w.])(/(tmp|var|home|root|data|private|Users|workspace|woodpecker)/|[A-Z]:\\)([^\s/\\'\"]+[/\\])*": "",
    r"(?:\b0x[0-9a-fA-F]{9,}|(?<=pc=|at )0x[0-9a-fA-F]+)\b": "ID",
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|(?<=\w@)[0-9a-f]{6,8}\b|\btmp\w{6,}": "ID",
    r"(?<=\.[a-z])(:\d+)+|(?<=\.\w[a-z])(:\d+)+|(?<=\.\w\w[a-z])(:\d+)+|(?<=\.\w\w\w[a-z])(:\d+)+": ":0",
    r"(?<=\w)\(\d+, ?\d+\)(?=:)|:\[\d+,\d+\]|(?<=\w):\d+(?=[ :\]]|$)|(?<=\bline) \d+": ":0",
    r" [(\[]\d+(\.\d+)? ?m?s[)\]]| (in )?\d+(\.\d+)? ?(m?s|sec)$|(?<=elapsed:) [\d.]+ ?s(ec)?": "",
    r"(?<=') \(\d+\)(?= panicked)|==\d+==|(?<=goroutine )\d+|\[ *\d+%\]|\[gw\d+\]|^\d+/\d+ |(?<=^not ok) \d+": "",
    r"^\d+(?=\) | - )|#\d+(?=: )": "#",
    r"(?i)\b(pid|process|thread|seed|port)([ :=#-]+)\d{3,}": r"\1\2N",
}


@dataclass(frozen=True)
class Symptoms:
    """What the output of a failed step shows."""

    causes: Mapping[str, Counter[str]]
    """The lines of each cause: a failed test, an error at a place in a file, or UNNAMED."""
    lines: Counter[str]
    """All of its lines."""
    tally: int
    """The sum of the numbers of failures that it states."""
    suites: frozenset[str]
    """The failed suites, where they have lines of their own. Two of them may have tests of one name."""
    is_complete: bool = True

    @property
    def names(self) -> list[str]:
        return [name for name in self.causes if name]


def symptoms_in(output: Iterable[str], excerpt: Iterable[str] = (), *, is_complete: bool = True) -> Symptoms:
    """Sort the lines of a failed step by their cause. `excerpt` has those that were chosen to explain it."""
    written = [text.rpartition("\r")[2][:LONGEST_LINE] for text in output if text.strip()]
    lines = _with_places(list(map(_essence, _with_file_names(written))))
    tests, suites = _failed_tests(written, lines)
    tallies = {index: found for index, found in enumerate(map(TALLY.findall, lines)) if found}
    summed_up = max(tallies, default=0) if tests else 0
    causes: defaultdict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in tests[:MAX_TESTS]})
    owners = _owners(lines, list(causes))
    for index, line in itertools.compress(enumerate(lines), _which_are_symptoms(lines)):
        if owners[index]:
            causes[owners[index]][line] = 1
        elif not tests and re.search(LOCATED_MESSAGE, line) and "warning" not in line:
            causes[line].update([line, *_code_pointed_at(lines[index + 1 : index + LISTING_LINES])])
        elif evidence_in(line) == CERTAIN and (index >= summed_up or VERDICT.match(line)):
            causes[UNNAMED][line] = 1  # what a passing test has printed before the summary does not count
    if not any(causes):  # nothing tells which line matters, so each must be the same
        causes[UNNAMED].update({line for line in map(_essence, excerpt) if not is_a_pass(line)} & set(lines))
    tally = sum(int("".join(groups)[:9]) for found in tallies.values() for groups in found)
    return Symptoms(causes, Counter(lines), tally, suites, is_complete and len(tests) <= MAX_TESTS)


def compare(failure: Symptoms, other: Symptoms) -> dict[str, bool]:
    """Return for each cause of a failure whether another log shows it too. One that is in doubt is left out."""
    is_shared = {
        name: lines <= other.lines and (name in other.causes or name == UNNAMED)
        for name, lines in failure.causes.items()
    }
    if failure.names:
        # The lines that only sum a run up differ with its tests. They matter if the tests explain no difference.
        has_other_cause = not is_shared.pop(UNNAMED, True) or failure.tally > other.tally
        if all(is_shared.values()) and not failure.suites <= other.suites:
            is_shared = dict.fromkeys(is_shared, False)
        elif all(is_shared.values()) and has_other_cause:
            is_shared[UNNAMED] = False
    elif not any(map(evidence_in, failure.causes.get(UNNAMED, ()))):
        return {}
    if not failure.is_complete:
        return {name: False for name, shared in is_shared.items() if not shared} if other.is_complete else {}
    return {name: shared for name, shared in is_shared.items() if shared or other.is_complete}


def _essence(line: str) -> str:
    """Return a line without its times, addresses, folders, line numbers and ordinals."""
    line = " ".join(line.split())
    start = found.start() if (found := COMPARISON.search(line)) else 0
    line = TIME.sub("TIME", line[:start]) + line[start:]
    for pattern, replacement in NOISE.items():
        line = re.sub(pattern, replacement, line)
    return line.strip()


def _with_file_names(lines: Sequence[str]) -> Iterator[str]:
    """Put a linter's heading, which is a file's name, before each row such as `3:5  error  …` below it."""
    heading = ""
    for line in lines:
        heading = heading if _indent(line) else line.strip()
        yield f"{heading}:{line.lstrip()}".replace(" ", ": ", 1) if LINTER_ROW.match(line) else line


def _code_pointed_at(listing: Sequence[str]) -> list[str]:
    """Return the source line that a compiler marks below its message, and the mark with its label."""
    own = itertools.takewhile(lambda line: line.startswith(("|", "--> ")), listing)
    return next(([code, mark] for code, mark in itertools.pairwise(own) if POINTER.match(mark)), [])


def _with_places(lines: Sequence[str]) -> list[str]:
    """Put a place such as `--> main.rs:3:5` before the message on the line above it."""
    return [
        f"{after[4:]}: {line}" if after.startswith("--> ") else line for line, after in itertools.pairwise([*lines, ""])
    ]


def _failed_tests(written: Sequence[str], lines: Sequence[str]) -> tuple[list[str], frozenset[str]]:
    """Return the name of each failed test, in its longest spelling, and those of the suites around them."""
    found = {
        index: "".join(filter(None, match.groups()))
        for index, match in enumerate(map(FAILED_TEST.match, lines))
        if match and not re.match(r"\S \d+ problems? ", match[0])
    }
    short_names = set(map(_short_name, found.values()))
    suites = {name for index, name in found.items() if _heads_a_suite(written, lines, index, short_names)}
    suites |= {name for index, name in found.items() if _ends_a_suite(written, index, found)}
    names = [name for name in dict.fromkeys(found.values()) if name not in suites]
    shortened = {name[mark.end() :] for name in names for mark in re.finditer(BETWEEN_PARTS, name)}
    return [name for name in names if name not in shortened], frozenset(suites)


def _heads_a_suite(written: Sequence[str], lines: Sequence[str], index: int, short_names: set[str]) -> bool:
    """Return whether the lines below one are indented ever further, up to the name of a failed test."""
    for below in range(index + 1, min(index + NESTED_SUITES, len(lines))):
        if _indent(written[below]) <= _indent(written[below - 1]):
            return False
        if FAILED_TEST.match(lines[below]) or (lines[below].endswith(":") and lines[below][:-1] in short_names):
            return True
    return False


def _ends_a_suite(written: Sequence[str], index: int, found: Mapping[int, str]) -> bool:
    """Return whether a failed test stands indented between this line and an earlier one that has the same name."""
    start = index - 1
    while start > 0 and _indent(written[start]) > _indent(written[index]):
        start -= 1
    return found[index] in written[start] and any(inner in found for inner in range(start + 1, index))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _short_name(test: str) -> str:
    return AROUND_A_SHORT_NAME.sub("", test) or test


def _owners(lines: Sequence[str], tests: Sequence[str]) -> list[str]:
    """Return for each line the failed test that was last mentioned, or "" after a pass or another verdict."""
    spellings = {spelling: test for test in reversed(tests) for spelling in (_short_name(test), test)}
    longest_first = sorted(spellings, key=len, reverse=True)
    mention = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, longest_first))})(?![\w/\[]|\.\w)")
    owners, owner = [], ""
    for line in lines:
        if is_a_pass(line) or TALLY.search(line):
            owner = ""
        elif tests and (found := mention.search(line)):
            owner = spellings[found[0]]
        elif VERDICT.match(line):
            owner = ""
        owners.append(owner)
    return owners


def _which_are_symptoms(lines: Sequence[str]) -> list[bool]:
    """Mark the lines that report an error or a wrong value, and those that such a line introduces."""
    marks: list[bool] = []
    is_introduced = False
    for line in lines:
        is_telling = evidence_in(line) >= LIKELY or bool(VALUE.search(line) or re.search(LOCATED_MESSAGE, line))
        is_aside = is_frame(line) or is_a_pass(line) or SOURCE_LISTING.match(line) or TALLY.search(line)
        marks.append((is_telling or is_introduced) and not is_aside)
        is_introduced = is_telling and line.endswith((":", ": |-")) and len(line.split()) > 1
    return marks
