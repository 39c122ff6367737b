"""Turns texts into keyed hashes, by which a write can be recognised as repeating them.

A passage is found by its runs of four words, however it is spaced, numbered or punctuated. A title or a secret value
is too short for that, and is found as a phrase: one hash of all its words.
"""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gitea_mcp_py.output.words import clip, quote_name
from gitea_mcp_py.session.common_words import COMMON_WORDS
from gitea_mcp_py.session.secrets import random_words, secret_values
from gitea_mcp_py.session.stock import is_stock_title, without_boilerplate

WORDS_IN_A_RUN = 4
LONGEST_PHRASE = 6
# A repeated stretch tells where it is from if its uncommon words have this many letters, or if it is this long.
LETTERS_IN_A_PASSAGE = 30
WORDS_IN_A_PASSAGE = 14
LETTERS_IN_A_TITLE = 10
LONGEST_MARK = 5_000
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
WORD = re.compile(r"[^\W_\u3040-\u9fff]+|[\u3040-\u9fff]")
SHA = re.compile(r"(?=.*\d)[0-9a-f]{7,64}")
ESCAPED_SPACE = re.compile(r"\\+[nrt]")
# These numbers keep the different kinds of hash apart.
TITLE, SECRET = 1, 2


class Excerpt(NamedTuple):
    """A part of a write that may come from somewhere else."""

    words: tuple[str, ...]
    fingerprints: tuple[int, ...]
    kind: str
    """ "passage", "title" or "secret"."""

    def part_among(self, known: set[int]) -> "Excerpt | None":
        """Return a part that has only these fingerprints and is long enough to tell where it is from, if any."""
        if self.kind == "passage":
            return next(_passages_among(self.words, self.fingerprints, known), None)
        return self if known.issuperset(self.fingerprints) else None

    def spelling_in(self, text: str) -> str:
        """Return it as a text spells it, or "" if it is not there. Only its two ends are looked for."""
        start = re.search(_as_pattern(self.words[:WORDS_IN_A_RUN]), text, re.IGNORECASE)
        if not start:
            return ""
        nearby = text[start.start() : start.end() + LONGEST_MARK]
        # A passage skips boilerplate, so there may be more between its ends than its own words.
        shortest = len("".join(self.words[:-WORDS_IN_A_RUN]))
        end = re.compile(_as_pattern(self.words[-WORDS_IN_A_RUN:]), re.IGNORECASE).search(nearby, shortest)
        return nearby[: end.end()] if end else nearby

    def describe(self, spelling: str) -> str:
        if self.kind == "secret":
            return f'a secret value or an e-mail address ("{self.words[0][:3]}…")'
        return f"a {self.kind} ({quote_name(clip(spelling or ' '.join(self.words), 60))})"


class Hasher:
    """Computes fingerprints with one user's key."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def of_text(self, text: str) -> set[int]:
        """Return the fingerprints of a text's words and of the secrets in it."""
        return self.of_words(text) | self.of_secrets(text) | self.of_keys(text)

    def of_words(self, text: str) -> set[int]:
        return set(self.runs(_without_numbers(split_words(text))))

    def of_keys(self, text: str) -> set[int]:
        return self._phrases(SECRET, random_words(text))

    def of_secrets(self, text: str) -> set[int]:
        return self._phrases(SECRET, secret_values(text))

    def of_values(self, values: Iterable[str]) -> set[int]:
        """Return the fingerprints of values that are known to be private, except those such as "true" or "main"."""
        return self._phrases(
            SECRET, (value for value in values if len(value) > 7 or any(map(is_telling, split_words(value))))
        )

    def of_title(self, title: str) -> set[int]:
        """Return the fingerprints of a title, or of each part of a long one. A generic title has none."""
        title = re.sub(r"\(#\d+\)$", "", title)
        words = [] if is_stock_title(title) else split_words(title)
        parts = [words[at : at + LONGEST_PHRASE] for at in range(max(len(words) - LONGEST_PHRASE, 0) + 1)]
        telling = [part for part in parts if _rare_letters(part) >= LETTERS_IN_A_TITLE and len(part) > 2]
        if len(words) == 2 and len(list(filter(is_telling, words))) == 2:
            telling = [words]
        return {hash((TITLE, *self._numbers(part))) for part in telling}

    def runs(self, words: Sequence[str]) -> list[int]:
        return _hash_windows(self._numbers(words), WORDS_IN_A_RUN)

    def possible_phrases(self, words: Sequence[str]) -> dict[tuple[int, int], list[int]]:
        """Return the fingerprint of the phrase that starts at each word, by the phrase's kind and length."""
        numbers = self._numbers(words)
        kinds = itertools.product((TITLE, SECRET), range(1, LONGEST_PHRASE + 1))
        return {(kind, length): _hash_windows(numbers, length, kind) for kind, length in kinds}

    def _phrases(self, kind: int, texts: Iterable[str]) -> set[int]:
        phrases = (split_words(text)[:LONGEST_PHRASE] for text in set(texts))
        return {hash((kind, *self._numbers(words))) for words in phrases if words}

    def _numbers(self, words: Sequence[str]) -> list[int]:
        """Return a keyed number for each word. Python's hash of a tuple of numbers is the same in every process."""
        digests = {word: hashlib.blake2b(word.encode(), key=self._key, digest_size=7).digest() for word in set(words)}
        numbers = {word: int.from_bytes(digest) for word, digest in digests.items()}
        return list(map(numbers.__getitem__, words))


class WrittenText:
    """One block of a write, with the fingerprints of everything in it that could be a repeat."""

    def __init__(self, text: str, hasher: Hasher) -> None:
        self.words = _without_numbers(split_words(without_boilerplate(text)))
        self.runs = hasher.runs(self.words)
        self._all_words = split_words(text)
        self._phrases = hasher.possible_phrases(self._all_words)
        self.fingerprints = set(self.runs).union(*self._phrases.values())

    def excerpts_among(self, known: set[int]) -> Iterator[Excerpt]:
        """Yield each passage, title and secret value whose fingerprints are all among these."""
        yield from _passages_among(self.words, self.runs, known)
        for (kind, length), fingerprints in self._phrases.items():
            for at in itertools.compress(itertools.count(), map(known.__contains__, fingerprints)):
                words = tuple(self._all_words[at : at + length])
                yield Excerpt(words, (fingerprints[at],), "secret" if kind == SECRET else "title")


def split_words(text: str) -> list[str]:
    """Split a text into lower-case words and numbers. A line break that JSON has escaped separates words too."""
    return WORD.findall(ESCAPED_SPACE.sub(" ", text).lower())


def is_telling(word: str) -> bool:
    """Return whether a word is uncommon enough to tell something about the text that it came from."""
    if word.isdecimal() or SHA.fullmatch(word) or (len(word) < 4 and word.isascii()):
        return False
    stems = (word, word.removesuffix("s"), re.sub("(ed|ing|es|ly|er)$", "", word), re.sub("(ed|ing|er)$", "e", word))
    return COMMON_WORDS.isdisjoint(stems)


def _as_pattern(words: Sequence[str]) -> str:
    return r"(?:\\[nrt]|[\W\d_]){0,200}?".join(map(re.escape, words))


def _without_numbers(words: Sequence[str]) -> list[str]:
    """Leave out numbers, since results put one before each line."""
    return list(itertools.filterfalse(str.isdecimal, words))


def _hash_windows(numbers: Sequence[int], length: int, *prefix: int) -> list[int]:
    """Return the hash of each `length` consecutive numbers."""
    shifted = (numbers[at:] for at in range(length))
    return list(map(hash, zip(*map(itertools.repeat, prefix), *shifted, strict=False)))


def _passages_among(words: Sequence[str], runs: Sequence[int], known: set[int]) -> Iterator[Excerpt]:
    start = 0
    for is_known, group in itertools.groupby(runs, key=known.__contains__):
        fingerprints = tuple(group)
        end = start + len(fingerprints)
        if is_known:
            stretch = tuple(words[start : end + WORDS_IN_A_RUN - 1])
            if len(stretch) >= WORDS_IN_A_PASSAGE or _rare_letters(stretch) >= LETTERS_IN_A_PASSAGE:
                yield Excerpt(stretch, fingerprints, "passage")
        start = end


def _rare_letters(words: Iterable[str]) -> int:
    return sum(len(word) for word in set(words) if is_telling(word))
