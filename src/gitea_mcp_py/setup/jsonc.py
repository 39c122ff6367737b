"""Sets or removes one value in JSON with comments and trailing commas. Every other character stays as it is."""

import json
import re
from collections.abc import Sequence
from typing import Any, Self

STRING = r'"(?:[^"\\\n]|\\.)*+"?'
COMMENT = re.compile(rf"({STRING})|//[^\r\n]*|/\*.*?(?:\*/|(\Z))|\A\ufeff", re.DOTALL)
TRAILING_COMMA = re.compile(rf"({STRING}|[{{\[]\s*,)|,(?=\s*[}}\]])")
SPACE = re.compile(r"[ \t\r\n]*")
REST_OF_LINE = re.compile(r"[ \t]*(//[^\r\n]*)?(?=\r?\n)|")


class NotEditable(Exception):
    @classmethod
    def at(cls, text: str, offset: int, reason: str) -> Self:
        line = text.count("\n", 0, offset) + 1
        return cls(f"line {line}: {reason}")


def changed(settings: dict[str, Any], keys: Sequence[str], value: object) -> dict[str, Any]:
    """Return what a file should mean after one value is set in it. None removes the value."""
    first, *inner = keys
    if inner:
        return {**settings, first: changed(settings.get(first, {}), inner, value)}
    return {key: kept for key, kept in {**settings, first: value}.items() if key != first or value is not None}


def parse(text: str) -> dict[str, Any]:
    plain = _to_plain_json(text)
    try:
        data = json.loads(plain) if plain.strip(" \t\r\n") else {}
    except json.JSONDecodeError as error:
        raise NotEditable.at(text, error.pos, error.msg) from None
    except (RecursionError, ValueError):
        raise NotEditable.at(text, 0, "it is nested too deeply, or holds too long a number") from None
    if not isinstance(data, dict):
        raise NotEditable.at(text, _skip_space(plain, 0), "it must be an object")
    return data


def with_value(text: str, keys: Sequence[str], value: object) -> str:
    """Return the text with `value` set under `keys`. Missing objects along the way are created."""
    parse(text)
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _to_plain_json(text).strip():
        if text.strip("\ufeff") and not text.endswith(newline):
            text += newline
        text += "{}" + newline
    plain = _to_plain_json(text)
    # The first member's indentation, since a deeper line's would grow with each value that is added.
    step = found[1] if (found := re.match(r'\s*\{\s*\n([ \t]+)"', plain)) else "  "

    def serialise(data: object, depth: int) -> str:
        return json.dumps(data, indent=step, ensure_ascii=False).replace("\n", newline + step * depth)

    start = end = _skip_space(plain, 0)
    for depth, key in enumerate(keys, 1):
        if plain[start] != "{":
            raise NotEditable.at(text, start, f'"{keys[depth - 2]}" must be an object')
        members = _member_spans(plain, start)
        if key not in members:
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            # It goes in first, so that no other member needs a comma or loses its comment.
            rest = REST_OF_LINE.match(text, start + 1)
            at = rest.end() if rest else start + 1
            after = "," if members else ""
            if not members and text[at] not in "\r\n":
                after = newline + step * (depth - 1)
            return f"{text[:at]}{newline}{step * depth}{json.dumps(key)}: {serialise(value, depth)}{after}{text[at:]}"
        start, end = members[key]
    return text if json.loads(plain[start:end]) == value else text[:start] + serialise(value, len(keys)) + text[end:]


def without(text: str, keys: Sequence[str]) -> str:
    """Return the text without the member under `keys`, which must exist, and without one comma beside it."""
    plain, with_commas = _to_plain_json(text), _without_comments(text)
    parent = _skip_space(plain, 0)
    for key in keys[:-1]:
        parent = _member_spans(plain, parent)[key][0]
    spans = _member_spans(plain, parent)
    value_start, end = spans[keys[-1]]
    previous_end = max([parent + 1, *(other_end for _, other_end in spans.values() if other_end < value_start)])
    start = plain.index('"', previous_end)
    comma = _skip_space(with_commas, end)
    if with_commas[comma] == ",":
        text = text[:comma] + text[comma + 1 :]
    elif (comma := with_commas.find(",", previous_end, start)) >= 0:
        text, start, end = text[:comma] + text[comma + 1 :], start - 1, end - 1
    is_own_line = re.match(r"[ \t]*\r?\n", text[end:])
    return (re.sub(r"\r?\n[ \t]*\Z", "", text[:start]) if is_own_line else text[:start]) + text[end:]


def _without_comments(text: str) -> str:
    return COMMENT.sub(_blank_out, text)


def _blank_out(found: re.Match[str]) -> str:
    is_unclosed = found.lastindex == 2
    return found[0] if found[1] or is_unclosed else re.sub(r"[^\n]", " ", found[0])


def _to_plain_json(text: str) -> str:
    """Replace comments and trailing commas with spaces, so that all offsets stay the same."""
    return TRAILING_COMMA.sub(_blank_out, _without_comments(text))


def _member_spans(plain: str, start: int) -> dict[str, tuple[int, int]]:
    """Return the start and end of each value in the object at `start`. If a key repeats, the last one counts."""
    read, members = json.JSONDecoder().raw_decode, {}
    at = _skip_space(plain, start + 1)
    while plain[at] != "}":
        key, at = read(plain, at)
        value_start = _skip_space(plain, _skip_space(plain, at) + 1)
        members[key] = (value_start, value_end := read(plain, value_start)[1])
        at = _skip_space(plain, value_end)
        at = _skip_space(plain, at + (plain[at] == ","))
    return members


def _skip_space(plain: str, at: int) -> int:
    space = SPACE.match(plain, at)
    return space.end() if space else at
