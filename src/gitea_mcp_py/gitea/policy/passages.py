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
PIECE = re.compile(r"(?s).{1,8000}\w*")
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
    fingerprints: list[int]

    def parts_among(self, known: set[int]) -> Iterator[tuple[str, ...]]:
        """Each stretch that consists of such fingerprints alone, and is long enough to tell where it is from."""
        start = 0
        for is_known, run in itertools.groupby(self.fingerprints, key=known.__contains__):
            count = len(list(run))
            words = self.words[start : start + count + WORDS_IN_A_SHINGLE - 1]
            if is_known and _is_telling(words):
                yield words
            start += count


class Written:
    """A text that is about to be written. It is read in pieces, since no other call runs while a pattern scans one."""

    def __init__(self, text: str) -> None:
        self.passages: list[Passage] = []
        self.secret_words: dict[int, str] = {}
        self.fingerprints: set[int] = set()
        words: tuple[str, ...] = ()
        for piece in PIECE.findall(text.lower()):
            words = (*words[-WORDS_IN_A_PASSAGE:], *WORD.findall(piece))
            self.passages.append(Passage(words, _shingles(words)))
            self.secret_words |= {hash(word): word for word in SECRET_WORD.findall(piece)}
            self.fingerprints.update(self.passages[-1].fingerprints)
        self.fingerprints.update(self.secret_words)

    def parts_among(self, known: set[int]) -> Iterator[tuple[str, ...]]:
        return (part for passage in self.passages for part in passage.parts_among(known))


@dataclass
class Repeats:
    """What a write shares with the texts that were shown from other places than its destination."""

    destination: str
    texts: set[str] = field(default_factory=set)
    secret_words: dict[int, str] = field(default_factory=dict)
    by_place: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """The write's fingerprints that were shown from each."""

    def take(self, block: str, shown: Iterable[tuple[str, Iterable[int]]]) -> None:
        """A part of the write. `shown` has each text's place and fingerprints."""
        written = Written(block)
        shared: defaultdict[str, set[int]] = defaultdict(set)
        for place, seen in shown:
            shared[place] |= written.fingerprints.intersection(seen)
        own = shared.pop(self.destination, set())
        foreign = set().union(*shared.values()) - own
        if not foreign:
            return
        self.texts.update(map(" ".join, written.parts_among(foreign)))
        self.secret_words |= {key: word for key, word in written.secret_words.items() if key in foreign}
        for place, found in shared.items():
            self.by_place[place] |= found - own

    def leave_out(self, blocks: Iterable[str]) -> None:
        """What the destination holds already."""
        for block in blocks:
            held = Written(block).fingerprints
            for found in self.by_place.values():
                found -= held

    @property
    def places(self) -> list[str]:
        return [place for place, found in self.by_place.items() if found] if self.texts or self.secret_words else []

    def first_from(self, place: str, public_places: Iterable[str]) -> str:
        """The start of a passage that was shown from there and from no public place, or ""."""
        known = self.by_place[place].difference(*(self.by_place[public] for public in public_places))
        for fingerprint, word in self.secret_words.items():
            if fingerprint in known:
                return f"{word[:4]}…"
        parts = (part for text in sorted(self.texts) for part in Written(text).parts_among(known))
        return " ".join(next(parts, ())[:8])


def _shingles(words: Sequence[str]) -> list[int]:
    return list(map(hash, zip(*(words[at:] for at in range(WORDS_IN_A_SHINGLE)), strict=False)))


def _is_telling(words: Sequence[str]) -> bool:
    rare = {word for word in words if word not in COMMON_WORDS}
    return sum(map(len, rare)) >= LETTERS_IN_A_PASSAGE or len(words) >= WORDS_IN_A_PASSAGE
