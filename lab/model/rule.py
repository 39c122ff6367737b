"""What a rule is made of. A rule says how to call a tool, and what a success of that call means."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, ClassVar, TypeVar

from lab.model.compare import NewItem
from lab.model.mirror import Commit
from lab.model.snapshot import Json, State
from lab.model.world import World

T = TypeVar("T")
Read = tuple[str, Json]
WORDS = ("amber", "birch", "cedar", "dune", "café", "日本", "ember", "fjord")


class Impossible(Exception):
    """The call cannot be carried out in this state, so it must not succeed."""


class NothingToPick(Exception):
    """The state holds nothing that a rule could be called with."""


@dataclass
class Dice:
    """Makes random choices that fit a state."""

    random: Random
    world: World
    state: State

    def one(self, choices: Iterable[T]) -> T:
        if not (choices := list(choices)):
            raise NothingToPick
        return self.random.choice(choices)

    def some(self, choices: Iterable[T], most: int = 2) -> list[T]:
        if not (choices := list(choices)):
            raise NothingToPick
        return self.random.sample(choices, self.random.randint(1, min(most, len(choices))))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def few(self, most: int = 2, /, **arguments: object) -> Json:
        """Return at least one of these arguments."""
        return dict(self.some(arguments.items(), most))

    def maybe(self, probability: float = 0.3, /, **arguments: object) -> Json:
        """Return each of these arguments by chance."""
        return {name: value for name, value in arguments.items() if self.chance(probability)}

    def title(self) -> str:
        return self.one(["3.10", "42"]) if self.chance(0.1) else f"{self.one(WORDS)} {self.random.randrange(1000)}"

    def text(self) -> str:
        return f"About {self.title()}\nand `{self.one(WORDS)}` <b>&"

    def edits(self, text: str) -> list[Json]:
        """Return an edit of one of the text's lines."""
        line = self.one([line for line in text.splitlines() if line] or ["absent"])
        return [{"old_string": line, "new_string": f"{line} {self.one(WORDS)}", **self.maybe(replace_all=True)}]

    def names(self, collection: str, field: str) -> list[str]:
        return [item[field] for item in self.state[collection].values()]

    def pulls(self, **fields: object) -> list[int]:
        return [number for number, one in self.state["issues"].items() if "head" in one and _has(one, fields)]

    def branch(self) -> str:
        return "main" if self.chance(0.5) else self.one(self.state["branches"])


@dataclass
class Step:
    """One successful call, as its rule sees it."""

    world: World
    user: str
    state: State
    """The state before the call, which the rule changes into the one that it expects."""
    seen: State
    """The state when the caller read what it was about to change."""
    after: State
    """What really came of it. A rule may look here only for what the server is free to choose, such as an id."""
    said: str
    """The result, and any question that the user was asked."""
    is_partial: bool

    def add(self, *place: Any, **fields: object) -> Any:
        """Expect a new item in the collection at a place, and return its key. For a repeat, its twin will do."""
        items, stored = self.state, self.after
        for key in place:
            items, stored = items[key], stored.get(key, {})
        new = [key for key in stored if key not in items]
        alike = [key for key in stored if _has(stored[key], fields)]
        if alike and not set(alike).intersection(new):
            return alike[-1]
        nearest = sorted(new, key=lambda key: sum(stored[key].get(name) != value for name, value in fields.items()))
        key = nearest[0] if nearest else f"new {len(items)}"
        items[key] = NewItem(fields)
        return key

    def get(self, collection: str, key: object) -> Any:
        if key not in self.state[collection]:
            raise Impossible(f"{key} is not among the {collection}")
        return self.state[collection][key]

    def find(self, collection: str, **fields: object) -> Any:
        """Return the key of the first item with these fields, or None."""
        return next((key for key, item in self.state[collection].items() if _has(item, fields)), None)

    def resolve(self, ref: str) -> Commit:
        """Return the commit of a branch, a tag or a SHA."""
        if found := self.state["branches"].get(ref) or self.state["tags"].get(ref):
            return found
        if len(ref) < 40:
            raise Impossible(f"there is no ref {ref}")
        return self.world.mirror.commit(ref)


class Rule:
    """Subclass this in a module of `rules`, and the machine will use it."""

    all: ClassVar[list["Rule"]] = []
    tool: str
    weight = 1
    """How many turns it has in each round."""
    user = "member"
    needs: Sequence[str] = ()
    """Abilities of the server, from lab/abilities.py."""

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "tool"):
            Rule.all.append(cls())

    def choose(self, dice: Dice) -> Json:
        """Return the arguments of a call that is likely to succeed. `repo` is added to them."""
        raise NotImplementedError

    def reads(self, _arguments: Json) -> list[Read]:
        """Return the calls that a careful caller makes first."""
        return []

    def apply(self, step: Step, **arguments: Any) -> None:
        """Change `step.state` as a success promises, or raise Impossible."""
        raise NotImplementedError


def edited(text: str, edits: Sequence[Json]) -> str:
    for edit in edits:
        count = text.count(edit["old_string"])
        if count == 0 or (count > 1 and not edit.get("replace_all")):
            raise Impossible(f"the text to edit is there {count} times")
        text = text.replace(edit["old_string"], edit["new_string"])
    return text


def appended(text: str, addition: str) -> str:
    return text + ("\n" if text and addition and not text.endswith("\n") else "") + addition


def given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _has(item: Json, fields: Json) -> bool:
    return all(item.get(name) == value for name, value in fields.items())
