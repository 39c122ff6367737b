"""Ranks the API's operations by what a plain request means."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Generic, NamedTuple, Protocol, TypeVar

from gitea_mcp_py.tools.api.vocabulary import METHOD_WORDS, PLAIN_VERBS, SAYINGS, STOP_WORDS

IN_LAST_SEGMENT, IN_PATH, IN_SUMMARY, IN_FIELDS = 1.0, 0.7, 0.55, 0.35
RIGHT_METHOD = 2.2
UNASKED_SEGMENT = 0.45
UNLIKELY = 1.2
IN_A_REPOSITORY = 0.7

WORD = re.compile(r"[a-z0-9]{2,}|\bi\b")
PLURAL = re.compile(r"(?<=ch|sh|us|ss)es$|(?<=..[^su])s$|(?<=^pr)s$")
COMMAND = re.compile(r"(?i)\s*\w+ (this|that|the|these|an?|my|our|it|all|\d+)\b")


class Rankable(Protocol):
    @property
    def method(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def field_names(self) -> list[str]: ...


T = TypeVar("T", bound=Rankable)


class Meaning(NamedTuple):
    ideas: list[set[str]]
    """Each is one thing that was said, as the words that could stand for it."""
    methods: set[str]


@dataclass(frozen=True)
class Ranking(Generic[T]):
    operations: Sequence[T]

    def best(self, request: str) -> list[tuple[float, T]]:
        meaning = _meaning(request)
        said = set().union(*meaning.ideas)
        asks_for_list = request.lstrip().lower().startswith("list")
        scored = []
        for operation, weights in zip(self.operations, self._weights, strict=True):
            score = sum(_score(idea, weights) for idea in meaning.ideas)
            if score:
                scored.append((score + _fit(operation, meaning, said, asks_for_list=asks_for_list), operation))
        return sorted(scored, key=lambda pair: -pair[0])

    @cached_property
    def _weights(self) -> list[dict[str, float]]:
        """For each operation, how much each of its words says: by where it stands, and by how rare it is."""
        places = []
        for operation in self.operations:
            *outer, last = _segments(operation.path) or [[]]
            groups = (
                (IN_FIELDS, _words(" ".join(operation.field_names))),
                (IN_SUMMARY, _words(operation.summary)),
                (IN_PATH, [word for part in outer for word in part]),
                (IN_LAST_SEGMENT, last),
            )
            places.append({word: weight for weight, words in groups for word in words})
        counts = Counter(word for words in places for word, weight in words.items() if weight > IN_FIELDS)
        for words in places:
            for word in words:
                words[word] *= math.log(1 + len(places) / (counts[word] + 3))
        return places


def _score(idea: set[str], weights: Mapping[str, float]) -> float:
    """Score one idea against an operation's words. The best match counts in full, and the others a third each."""
    best, *others = sorted((weights.get(word, 0) for word in idea), reverse=True)
    return best + sum(others) / 3


def _fit(operation: Rankable, meaning: Meaning, said: set[str], *, asks_for_list: bool) -> float:
    """What counts beside the words that match."""
    fit = -UNASKED_SEGMENT * sum(word not in said for part in _segments(operation.path) for word in part)
    if operation.method in meaning.methods:
        fit += RIGHT_METHOD
    if asks_for_list and operation.summary.lower().startswith("list"):
        fit += RIGHT_METHOD / 2
    if operation.path.startswith(("/admin", "/activitypub")) and "admin" not in said:
        fit -= UNLIKELY
    if operation.path.startswith("/repos/{"):
        fit += IN_A_REPOSITORY
    return fit


def _meaning(request: str) -> Meaning:
    words = _words(request[:300])
    text = f" {' '.join(words)} "
    ideas = {word: {word} for word in words if word not in _words(f"{STOP_WORDS} {PLAIN_VERBS}")}
    # What comes first tells the method: a verb, or a saying that implies one. At the same place, the longer wins.
    intents = [(text.index(f" {word} "), 0, methods) for word in words if (methods := _verbs().get(word))]
    for saying, api_words, methods in _sayings():
        if found := saying.search(text):
            ideas.setdefault(found[0].strip(), set()).update(api_words)
            if methods:
                intents.append((found.start(), -len(found[0]), methods))
    if COMMAND.match(request):
        intents.append((0, 1, {"POST", "PUT", "PATCH"}))
    return Meaning(list(ideas.values()), min(intents, key=lambda intent: intent[:2])[2] if intents else {"GET"})


@cache
def _sayings() -> list[tuple[re.Pattern[str], set[str], set[str]]]:
    """A saying may have three other words between its own: "hand this repo over"."""
    table = []
    for line in SAYINGS.strip().split("\n"):
        sayings, _, meant = line.partition(": ")
        methods = {word for word in meant.split() if word.isupper()}
        api_words = set(_words(" ".join(word for word in meant.split() if word not in methods)))
        for saying in sayings.split(", "):
            table.append((re.compile(" " + r"(?: \w+){0,3}? ".join(_words(saying)) + " "), api_words, methods))
    return table


@cache
def _verbs() -> dict[str, set[str]]:
    verbs = defaultdict(set)
    for methods, words in METHOD_WORDS.items():
        for word in _words(words):
            verbs[word].update(methods.split())
    return dict(verbs)


def _segments(path: str) -> list[list[str]]:
    return [_words(part) for part in path.split("/") if "{" not in part and part not in ("", "-", "new")]


@lru_cache(maxsize=4096)
def _words(text: str) -> list[str]:
    """Lower case, and without the endings of plurals."""
    return [PLURAL.sub("", word.replace("cies", "cy").replace("ries", "ry")) for word in WORD.findall(text.lower())]
