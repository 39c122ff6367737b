"""Recognises credentials, and the short values in a text that are secret by themselves."""

import re
from collections.abc import Iterator

import re2

from gitea_mcp_py.session.common_words import COMMON_WORDS

CREDENTIAL = re2.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\s\pZ>]|\\n|[\w-]+: \S+)*[\w+/]{40}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{60}|\bglpat-[\w-]{20}|\bxox[abprs]-\d[\w-]{20}|\bAIza[\w-]{35}"
    r"|\bsk-(?:ant|proj)-[\w-]{30}|\b[sr]k_live_\w{20}|\bnpm_[A-Za-z0-9]{36}|\bpypi-AgE[\w-]{50}"
)
PLACEHOLDER = re.compile(
    r"(?i)example|your|change.?me|placeholder|redacted|dummy|sample|xxxx|\*\*\*|\.\.\.|…|^[<{%\[]|012345|123456|abcdef"
    r"|^\$(?:\W|[a-z_]+\b|(?-i:[A-Z_\d]+)\b)|(.)\1{5}"
)
# These stand for a password in code and in examples, as the common words do.
STAND_IN = re.compile(r"[a-z]{1,2}|nil|str|bytes|secret|token|passw(?:or)?d|pwd|key|env|foo|ba[rz]|new|old|admin|root")
SECRET_NAME = (
    r"pass(?:word|wd|phrase)?|pwd|secret|token|salt|credentials?|(?:api|access|secret|private|[A-Z]{1,20}_)_?key"
)
# A value counts only if it is a literal: quoted, or the rest of a line in the style of .env or YAML.
ASSIGNMENT = re.compile(
    rf"""(?im)(?:{SECRET_NAME})["']?(?:[ \t]*(?:[:=]|:=|=>)[ \t]*\\?["'`](?P<quoted>[^"'`\s\\]{{3,200}})\\?["'`]"""
    r"|(?:=|:[ \t]+| is[ \t]+)(?P<bare>[^\s\"'`()\[\]\\]{3,200})(?=[ \t]*(?:$|#|\\n)|[ \t]))"
)
# In any other syntax, as in an INI file, XML or SQL, a value counts if it mixes letters and digits as no name does.
NAMED_VALUE = re.compile(rf"""(?i)(?:{SECRET_NAME}|identified by)[ \t=:>"'`]{{1,6}}([^\s"'`<()\[\]\\]{{6,200}})""")
MIXED = re.compile(r"[A-Za-z]\W?\d+\W*[A-Za-z]|\d[A-Za-z]+\W*\d|[A-Za-z][!@#%&*]+\d|\d[!@#%&*]")
# Such as self.token or auth_token, which is code that passes a secret on.
IDENTIFIER = re.compile(r"[A-Za-z]*(?:[_.][A-Za-z]\w*)+[,;:.]?|[A-Za-z]+[,;:.]")
URL_PASSWORD = re.compile(r"://[^/\s:@]{0,100}:([^/\s]{3,200})@")
EMAIL = re.compile(r"(?<![\w.+:/-])([\w.+-]{1,64})@[A-Za-z][\w-]{0,60}(?:\.[\w-]{1,60}){0,4}\.[A-Za-z]{2,20}\b")
GENERIC_MAILBOX = re.compile(r"(?i)user(name)?|you|me|name|test|foo|bar|e?mail|someone|(john|jane)\W?doe|git|no-?reply")
INTERNAL_HOST = re.compile(r"(?i)://((?:[\w-]{1,60}\.){1,5}(?:internal|corp|intranet|lan))(?![\w.-])")
# A long word with digits in several places, unless it is a commit's SHA.
RANDOM_WORD = re.compile(r"(?<![A-Za-z0-9])(?![0-9a-f]{40}\b|[0-9a-f]{64}\b)[A-Za-z0-9]{20,}")
SCATTERED_DIGITS = re.compile(r"\d[A-Za-z]+\d")


def credentials_in(text: str) -> set[str]:
    """Return the keys and tokens of well-known kinds in a text. Placeholders such as ghp_xxxx… are left out."""
    return {key for key in CREDENTIAL.findall(text) if not PLACEHOLDER.search(key[-40:])}


def secret_values(text: str) -> Iterator[str]:
    """Yield the passwords, tokens and e-mail addresses in a text, however short they are."""
    for found in ASSIGNMENT.finditer(text):
        value = found["quoted"] or found["bare"]
        if not _is_placeholder(value) and not _is_code(value):
            # A password that is an ordinary word tells nothing without the name before it.
            yield found[0] if _is_ordinary(value) else value
    for value in NAMED_VALUE.findall(text):
        if MIXED.search(value) and not (_is_placeholder(value) or _is_code(value) or "://" in value):
            yield value.rstrip(".,;")
    for found in URL_PASSWORD.finditer(text):
        if not _is_placeholder(found[1]):
            yield found[0] if _is_ordinary(found[1]) else found[1]
    for found in EMAIL.finditer(text):
        if not GENERIC_MAILBOX.fullmatch(found[1]) and "noreply" not in found[0]:
            yield found[0]
    yield from INTERNAL_HOST.findall(text)


def random_words(text: str) -> list[str]:
    """Return the words that look like a random key."""
    return [word for word in RANDOM_WORD.findall(text) if SCATTERED_DIGITS.search(word)]


def _is_placeholder(value: str) -> bool:
    words = re.findall(r"[^\W_]+", value.lower())
    is_everyday = all(word in COMMON_WORDS or STAND_IN.fullmatch(word) for word in words)
    return is_everyday or bool(PLACEHOLDER.search(value))


def _is_code(value: str) -> bool:
    is_like_a_password = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d.*\d"))
    return bool(IDENTIFIER.fullmatch(value.rstrip("}"))) and not is_like_a_password


def _is_ordinary(value: str) -> bool:
    """Return whether a value could turn up in any text. Fingerprints ignore punctuation, so that is left out."""
    plain = re.sub(r"[\W_]", "", value)
    return (plain.isalpha() and len(plain) < 14) or (plain.isdecimal() and len(plain) < 6)
