"""How much one line of a log speaks of a failure, whichever tool printed it."""

import re

# Both RE2 and Python read this one.
STRONG = (
    r"\b(FAIL|FAILED|FAILURES?|ERROR|FATAL|PANIC)\b|(Error|Exception|Failure)\b( \[\w+\])?(:|$)|[✗✘✖✕×●⨯]"  # noqa: RUF001
    r"|(?i:\b(error|fatal|panic)( ?\[?[a-z]+\d+\]?)?:|\[(error|fail)\]|assert(ion)? ?(fail|error)|failed assert)"
    r"|^\s*(\d+\) \S|not ok \d|Failed )|^E   |^_{3,} .+ _{3,}$|^Traceback |panicked at|(?i:segmentation fault)"
    r"|undefined reference|command not found|No such file or directory|^\s+\d+:\d+\s+error\s|(?i:^\s*failures:)"
)
LIKELY_SIGNS = (
    r"(?i)\b(fail(ed|ures?|ing)|errors?|exception|permission denied|abort(ed|ing)|killed|crashed|panic)\b"
    r"|would reformat|\S\.\w{1,6}[:(]\d+[:,] ?\d+\)?:"
)
POSSIBLE_SIGNS = (
    r"(?i)\b(fails?|cannot|can't|could ?n[o']t|unable to|not (found|defined|met|allowed|supported|available)|no such"
    r"|denied|time[d ]*out|(un)?expected|undefined|unresolved|unknown|invalid|illegal|missing|mismatch|refused|conflict"
    r"|does ?n[o']t|must|exceed(s|ed)|violations?|problems?|please)\b|\S\.\w{1,6}[:(]\d+[:,] ?\d+|^diff |^@@ "
)
PASSES = (
    r"[✓✔√]|\bPASS(ED)?\b|^\s*(ok|\[ *OK *\]) |\b(SKIP(PED)?|XFAIL)\b|^\W*[Pp]assed\b"
    r"|(\.\. ?|\d ?m?s )(ok|OK)$|(?i:\b0 fail|\bfail(ed|ures)[:=] *0\b(.*\berrors[:=] *0|[^e]*$))"
)
ENDS_WELL = r"\b(ok|OK)\W{0,9}(\([^()]*\))?$"
NOISE = (
    r"\b(WARN(ING)?|DEBUG)\b| -W[a-z]+|^\+{1,3} ?\w"
    r"|(?i:\bwarning\b|deprecat|\b0 errors"
    r"|^\W*(checking|download(ing|ed)|installing|compiling|fetching|unpacking|get:))"
)
CONSEQUENCE = (
    r"^npm (ERR!|error)|^g?make(\[\d+\])?: |(?i:exit(ed)?( with)? ?(code|status)|build fail(ed|ure)|re-?run \w+ with)"
    r"|\[Help \d\]|❌ +Failure - |Job failed"
)
FRAME = r'^\W*(at \S+.*[:(]|#\d+ +(0x|/)|File ".*", line \d|from \S+:\d+:in |\S+:\d+:in [`\']|# \S+:\d+)'
VARYING = r"0x[0-9a-f]+|\b[0-9a-f]{7,}\b|\d+"

CERTAIN = 1.0
LIKELY = 0.6
POSSIBLE = 0.3
FAINT = 0.1


def evidence_in(line: str) -> float:
    weights = ((STRONG, CERTAIN), (LIKELY_SIGNS, LIKELY), (POSSIBLE_SIGNS, POSSIBLE))
    weight = next((weight for signs, weight in weights if re.search(signs, line)), 0)
    if not weight or is_frame(line) or is_a_pass(line):
        return 0
    if re.search(NOISE, line):
        return weight * FAINT
    return min(weight, POSSIBLE) if re.search(CONSEQUENCE, line) else weight


def is_a_pass(line: str) -> bool:
    return bool(re.search(PASSES, line) or (re.search(ENDS_WELL, line) and not re.search(STRONG, line)))


def is_frame(line: str) -> bool:
    return bool(re.match(FRAME, line))


def shape_of(line: str) -> str:
    """Lines of one shape differ only in their numbers."""
    return re.sub(VARYING, "0", line.strip())
