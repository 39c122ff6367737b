"""What the user is asked about a call, in the same words on the page, in a client's form and in a terminal."""

import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

from gitea_mcp_py.gitea.policy.operations import Risk
from gitea_mcp_py.output.words import join_parts, list_some, one_line

LONGEST_ARGUMENTS = 200_000
LONGEST_AS_TEXT = 20_000


class Choice(StrEnum):
    REFUSE = "Refuse"
    ONCE = "Allow once"
    HOUR = "Allow for an hour"


class Item(NamedTuple):
    """One thing that the call would do."""

    action: str
    """Completes "Allow the assistant to ...?"."""
    where: str
    reasons: list[str]


class Argument(NamedTuple):
    label: str
    text: str


class Question(BaseModel):
    """It is stored until it is answered, so that another process can show it."""

    model_config = ConfigDict(defer_build=True)

    code: str
    owner: str
    site: str
    items: list[Item]
    risks: list[Risk]
    tool: str
    arguments: list[Argument]
    marks: list[str]
    """The private passages, as the write spells them."""
    rule: str
    """What a yes for an hour covers, such as "setting secrets of Actions in acme/app". Empty if that is not offered."""
    rule_key: str
    write_keys: list[str]
    """The facts that are set to allow or refuse this call."""
    steering_keys: list[str]
    """The facts that any yes sets for half an hour."""

    @property
    def host(self) -> str:
        return urlsplit(self.site).netloc

    @property
    def choices(self) -> list[Choice]:
        return [choice for choice in Choice if choice is not Choice.HOUR or self.rule]

    def choice_named(self, label: object) -> Choice | None:
        """Return the choice with this label, if the question offers it."""
        return next((choice for choice in self.choices if choice == label), None)

    @property
    def headline(self) -> str:
        if len(self.items) == 1:
            return f"Allow the assistant to {self.items[0].action}?"
        places = list(dict.fromkeys(item.where or self.host for item in self.items))
        return f"Allow the assistant to do these {len(self.items)} things in {list_some(places, 3)}?"

    @property
    def marks_elsewhere(self) -> list[str]:
        """Return the private passages that no argument shows, such as those in a local file."""
        return [mark for mark in self.marks if not any(mark in argument.text for argument in self.arguments)]

    def as_text(self) -> str:
        lines = [self.headline]
        if len(self.items) == 1:
            lines += self.items[0].reasons
        else:
            lines += [join_parts(f"- {as_sentence(item.action)}", *item.reasons, by=" ") for item in self.items]
        lines += [f"Private: {one_line(mark)}" for mark in self.marks]
        # Indented, so that no line of an argument can pass for one of ours.
        call = "\n".join(f"{label}: {text}".replace("\n", "\n    ") for label, text in self.arguments)
        lines += ["", f"The call {self.tool} on {self.host}:", _cut(call, LONGEST_AS_TEXT)]
        return printable("\n".join(lines))


def as_sentence(action: str) -> str:
    return f"{action[0].upper()}{action[1:]}."


def printable(text: str) -> str:
    """Escape the invisible characters, with which a text could hide or reorder a part of itself."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs") and char not in "\n\t" else char
        for char in text.replace("\r\n", "\n")
    )


def listed_arguments(tool: str, arguments: Mapping[str, object]) -> list[Argument]:
    """Return each value in a call's arguments under a label such as "files 2 content", as far as they fit."""
    listed, room = [], LONGEST_ARGUMENTS
    for label, text in _values_in("", arguments, has_json=tool == "api_write"):
        listed.append(Argument(label, _cut(text, room)))
        room -= len(text)
        if room < 0:
            break
    return listed


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}\n(The call goes on, and the rest is too long to show.)"


def _values_in(label: str, value: object, *, has_json: bool) -> Iterator[Argument]:
    if has_json and isinstance(value, str) and label.endswith("body"):
        with suppress(ValueError, RecursionError):
            value, has_json = json.loads(value), False
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            yield from _values_in(join_parts(label, one_line(name), by=" "), inner, has_json=has_json)
    elif isinstance(value, Sequence) and any(isinstance(inner, Mapping) for inner in value):
        for position, inner in enumerate(value, 1):
            yield from _values_in(f"{label} {position}", inner, has_json=has_json)
    else:
        yield Argument(label, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
