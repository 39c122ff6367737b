"""Finds where one text repeats a passage of others, however it is spaced, numbered or punctuated."""

import itertools
import re
from array import array
from collections.abc import Sequence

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


class Candidate:
    """A text that is about to be written."""

    def __init__(self, text: str) -> None:
        lowered = text.lower()
        self._words = WORD.findall(lowered)
        self._shingles = _shingles(self._words)
        self._secret_words = {hash(word): word for word in SECRET_WORD.findall(lowered)}
        self.fingerprints = {*self._shingles, *self._secret_words}

    def passage_among(self, known: set[int]) -> str:
        """The first passage that consists of such fingerprints alone, or ""."""
        for fingerprint, word in self._secret_words.items():
            if fingerprint in known:
                return f"{word[:4]}…"
        start = 0
        for is_known, run in itertools.groupby(self._shingles, key=known.__contains__):
            count = len(list(run))
            words = self._words[start : start + count + WORDS_IN_A_SHINGLE - 1]
            if is_known and _is_telling(words):
                return " ".join(words[:8])
            start += count
        return ""


def _shingles(words: Sequence[str]) -> list[int]:
    return list(map(hash, zip(*(words[at:] for at in range(WORDS_IN_A_SHINGLE)), strict=False)))


def _is_telling(words: Sequence[str]) -> bool:
    rare = {word for word in words if word not in COMMON_WORDS}
    return sum(map(len, rare)) >= LETTERS_IN_A_PASSAGE or len(words) >= WORDS_IN_A_PASSAGE
