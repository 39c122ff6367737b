"""Finds where one text repeats a passage of others, however it is spaced, numbered or punctuated."""

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

WORDS_IN_A_SHINGLE = 4
LETTERS_IN_A_PASSAGE = 36
WORDS_IN_A_PASSAGE = 18
WORD = re.compile(r"[^\W\d_\u3040-\u9fff][^\W_\u3040-\u9fff]*|[\u3040-\u9fff]")
# One such word is a passage by itself: a key, say. A commit's SHA is not.
SECRET_WORD = re.compile(r"(?<![a-z0-9])(?![0-9a-f]{40}\b|[0-9a-f]{64}\b)(?=[a-z]{0,19}\d)[a-z0-9]{20,}")
OUR_OWN = re.compile(r"(?i)\b(?:Next: \w+ \{.*|\d{4}-\d\d-\d\d[ T][\d:.]+Z?)")
COMMON = """\
a about after all also am an and any are as at back be been before but by can could did do does for from get good had
has have he her here his how i if in into is it its just know let like look looks made make me more my need new no not
now of on one only or our out please possible report see she should so some soon than thank thanks that the their them
then there these they this to up us very was we were what when which while who will with would you your async await
bool class const def else err error export false fmt func function import include int let main name nil none null os
package pass print public re return self static str string sys true typing var void http https www com org"""
COMMON_WORDS = frozenset(COMMON.split())


def fingerprints(text: str) -> "array[int]":
    """They stand for the text in 8 bytes a word, and hold none of it."""
    lowered = OUR_OWN.sub(" ", text).lower()
    return array("q", [*_shingles(WORD.findall(lowered)), *map(hash, SECRET_WORD.findall(lowered))])


class Passage(NamedTuple):
    """Words in a row, with their fingerprints."""

    words: tuple[str, ...]
    fingerprints: tuple[int, ...]
    is_secret: bool = False

    def parts_among(self, known: set[int]) -> Iterator["Passage"]:
        """Each stretch that consists of such fingerprints alone, and is long enough to tell where it is from."""
        start = 0
        for is_known, group in itertools.groupby(self.fingerprints, key=known.__contains__):
            run = tuple(group)
            words = self.words[start : start + len(run) + WORDS_IN_A_SHINGLE - 1]
            if is_known and (self.is_secret or _is_telling(words)):
                yield Passage(words, run, self.is_secret)
            start += len(run)

    def __str__(self) -> str:
        return f"{self.words[0][:4]}…" if self.is_secret else " ".join(self.words[:8])


def passages_in(text: str) -> list[Passage]:
    """Each word that is a passage by itself, and then the whole."""
    lowered = text.lower()
    words = tuple(WORD.findall(lowered))
    secrets = [Passage((word,), (hash(word),), is_secret=True) for word in SECRET_WORD.findall(lowered)]
    return [*secrets, Passage(words, tuple(_shingles(words)))]


@dataclass
class Repeats:
    """What a write shares with the texts that were shown from other places than its destination."""

    destination: str
    passages: dict[str, None] = field(default_factory=dict)
    """Each as its words, which take far less room than a Passage."""
    by_place: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """The write's fingerprints that were shown from each."""

    def take(self, pieces: Iterable[str], shown: Iterable[tuple[str, Iterable[int]]]) -> None:
        """A part of the write. `shown` has each text's place and fingerprints."""
        passages = [passage for piece in pieces for passage in passages_in(piece)]
        written: set[int] = set()
        for passage in passages:
            written.update(passage.fingerprints)
        shared: defaultdict[str, set[int]] = defaultdict(set)
        for place, seen in shown:
            shared[place] |= written.intersection(seen)
        own = shared.pop(self.destination, set())
        foreign = set().union(*shared.values()) - own
        for passage in passages if foreign else ():
            self.passages |= dict.fromkeys(" ".join(part.words) for part in passage.parts_among(foreign))
        for place, found in shared.items():
            self.by_place[place] |= found - own

    def leave_out(self, pieces: Iterable[str]) -> None:
        """What the destination holds already."""
        for piece in pieces if self.passages else ():
            held = fingerprints(piece)
            for found in self.by_place.values():
                found.difference_update(held)

    @property
    def places(self) -> list[str]:
        return [place for place, found in self.by_place.items() if found and self.passages]

    def first_from(self, place: str, public_places: Iterable[str]) -> Passage | None:
        """The first passage that was shown from there, and from no public place."""
        known = self.by_place[place].difference(*(self.by_place[public] for public in public_places))
        passages = (passage for words in self.passages for passage in passages_in(words))
        return next((part for passage in passages for part in passage.parts_among(known)), None)


def _shingles(words: Sequence[str]) -> list[int]:
    return list(map(hash, zip(*(words[at:] for at in range(WORDS_IN_A_SHINGLE)), strict=False)))


def _is_telling(words: Sequence[str]) -> bool:
    rare = {word for word in words if word not in COMMON_WORDS}
    return sum(map(len, rare)) >= LETTERS_IN_A_PASSAGE or len(words) >= WORDS_IN_A_PASSAGE
