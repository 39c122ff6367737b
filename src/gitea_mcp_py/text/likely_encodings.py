"""Finds every encoding in which some bytes read like a language. A short text often fits several.

Each score is the logarithm of a rough probability, so scores are added, and can be compared across encodings.
"""

# ruff: noqa: RUF001

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

# The letters beyond ASCII of each language, the most frequent first.
WESTERN = [
    "éèàêçôîùûâïœë",
    "üäöß",
    "óáíéñú",
    "ãçáéíóõêúàâô",
    "èàùòéì",
    "äåöé",
    "åøæé",
    "óéàíèçòúïü",
    "ðíáóþæöúýé",
    "ëéïóè",
]
CENTRAL = ["íáéřěžčýšůúňťďó", "áíéčýžúšľťóôňďäĺŕ", "łężąóśćńź", "áéóöíőüúű", "čšžćđ", "ăşţîâ"]
TURKISH = ["ıüşçğöİâî"]
BALTIC = ["šėųžįąūčę", "āēīšūņļžķčģ", "äõüöšž"]
CYRILLIC = [
    "оеаинтсрвлкмдпуяыьзгбчйжхшюцщфэъё",
    "оаниівтерксдлумпязьбгчйжхцюїшєщфґ",
    "аеоинтрсвлкдпмзъяугбчцжйщфшхюь",
    "аеиоснртдвукмплјзгбчшцћжњхљфђџ",
]
GREEK = ["αοτεινρσκπμηυλςίόάέδγήωχύθφώβξζψϊΐϋ"]
HEBREW = ["יוהלתארמבנשעקפדםחכסצטגןזךףץ"]
ARABIC = ["اليمروتنةدبعفسحكقأجطصخإشضزغىذثئءظآؤ"]
THAI = ["า่นรอกเ้งมัยลวีดิทสตะบปคแหไพขจใชุืู็์ำโผถึซธศญณษภฟฐฉๆฝฎฏฤฮ๊ฯฒฑ๋ฆฬฌ"]
LATIN_LANGUAGES = {
    "cp1252": WESTERN,
    "cp1250": CENTRAL,
    "iso8859_2": CENTRAL,
    "cp1254": TURKISH,
    "cp1257": BALTIC,
    "cp850": WESTERN,
    "cp852": CENTRAL,
}
OTHER_LANGUAGES = {
    "cp1251": CYRILLIC,
    "koi8_r": CYRILLIC,
    "koi8_u": CYRILLIC,
    "cp866": CYRILLIC,
    "iso8859_5": CYRILLIC,
    "mac_cyrillic": CYRILLIC,
    "cp1253": GREEK,
    "iso8859_7": GREEK,
    "cp1255": HEBREW,
    "cp1256": ARABIC,
    "cp874": THAI,
}

# The everyday characters of each language, as ranges of a national character set, each with its share of a text.
JAPANESE = [("euc_jp", 0xA1A1, 0xA1DB, 0.1), ("euc_jp", 0xA4A1, 0xA5F6, 0.6), ("euc_jp", 0xB0A1, 0xCFD3, 0.3)]
TWO_BYTE_LANGUAGES = {
    "gb18030": [("gb2312", 0xA1A1, 0xA1BF, 0.05), ("gb2312", 0xA3A1, 0xA3BF, 0.05), ("gb2312", 0xB0A1, 0xD7F9, 0.9)],
    "cp932": JAPANESE,
    "cp949": [("euc_kr", 0xB0A1, 0xC8FE, 1.0)],
    "big5": [("big5", 0xA140, 0xA17E, 0.1), ("big5", 0xA440, 0xC67E, 0.9)],
    "euc_jp": JAPANESE,
}
ENCODINGS = [*LATIN_LANGUAGES, *OTHER_LANGUAGES, *TWO_BYTE_LANGUAGES]
"""Of two that fit alike, the first wins."""
RARE_ENCODINGS = {
    "cp1250": -2.0,
    "iso8859_2": -2.0,
    "cp1254": -2.0,
    "iso8859_7": -2.0,
    "cp1257": -4.0,
    "iso8859_5": -5.0,
    "cp850": -7.0,
    "cp852": -7.0,
    "mac_cyrillic": -9.0,
}

PUNCTUATION = dict.fromkeys("\xa0«»„“”‘’–—…•·°§©®™€£№¿¡ºª،؟", -5.0)
ASCII_BYTE = -3.0
FOREIGN_BYTE = -8.0
UNLISTED_ENCODING_BYTE = -5.5
CAPITALS = -2.0
ODD_PAIR = -4.0
MARGIN = 8.0
"""An encoding is ruled out if another is about 3,000 times as likely."""

MAX_WORDS = 300
# Without digits and most signs, but with every byte that can be the second of a character's two.
WORD = re.compile(rb"(?<![@-\xff])[@-\x7f]*[\x80-\xff][0-9@-\xff]*")


def likely_encodings(data: bytes) -> list[str]:
    """Return the encodings that a text which is not UTF-8 may be in, the likeliest first. There may be none."""
    words: dict[bytes, None] = {}  # each only once, since a word that is repeated proves no more
    for found in WORD.finditer(data):
        words[found[0]] = None
        if len(words) == MAX_WORDS:
            break
    sample = b" ".join(words)
    scores = {encoding: _score(sample, encoding) + RARE_ENCODINGS.get(encoding, 0) for encoding in ENCODINGS}
    best = max(scores.values())
    ascii_bytes = len(sample.decode("ascii", "ignore"))
    if best < ascii_bytes * ASCII_BYTE + (len(sample) - ascii_bytes) * UNLISTED_ENCODING_BYTE:
        return []
    return sorted(
        (name for name in ENCODINGS if scores[name] > best - MARGIN), key=lambda name: -round(scores[name], 6)
    )


def _score(sample: bytes, encoding: str) -> float:
    """Return how well the sample reads in an encoding, as the language that fits it best."""
    try:
        text = sample.decode(encoding)
    except UnicodeDecodeError:
        return -math.inf
    counts = Counter(text)
    ascii_score = ASCII_BYTE * sum(counts.pop(char) for char in list(counts) if char.isascii())
    foreign = FOREIGN_BYTE * (2 if encoding in TWO_BYTE_LANGUAGES else 1)
    letters_score = max(
        sum(count * language.get(char, foreign) for char, count in counts.items()) for language in _languages(encoding)
    )
    return ascii_score + letters_score + _score_spelling(text, counts, encoding)


def _score_spelling(text: str, beyond_ascii: Counter[str], encoding: str) -> float:
    """Score what is rare in any language, such as a capital after a small letter, or two scripts in one word."""
    if encoding in TWO_BYTE_LANGUAGES:
        return ODD_PAIR * len(re.findall(r"[a-z][^\0-\x7f][a-z ]", f"{text} "))
    # Each letter beyond ASCII becomes É or é.
    shape = text.translate({ord(char): "É" if char.isupper() else "é" for char in beyond_ascii if char.isalpha()})
    odd = r"[Éé]{2}(?=[Éé])" if encoding in LATIN_LANGUAGES else r"[A-Za-z](?=[Éé])|[Éé](?=[A-Za-z])"
    capitals = min(len(re.findall("É+", shape)), 3)  # or a text in capitals would lose to any in small letters
    return ODD_PAIR * len(re.findall(f"{odd}|[a-zé](?=É)", shape)) + CAPITALS * capitals


@cache
def _languages(encoding: str) -> list[dict[str, float]]:
    """Return the score of each character, for each language that is written in an encoding."""
    if encoding in TWO_BYTE_LANGUAGES:
        return [PUNCTUATION | dict(pair for part in TWO_BYTE_LANGUAGES[encoding] for pair in _range_scores(*part))]
    return [PUNCTUATION | dict(_letter_scores(letters)) for letters in (LATIN_LANGUAGES | OTHER_LANGUAGES)[encoding]]


def _letter_scores(letters: str) -> Iterator[tuple[str, float]]:
    """Yield a score for each letter in both cases. The first is about thirty times as frequent as the last."""
    weights = [30 ** (-rank / len(letters)) for rank in range(len(letters))]
    for letter, weight in zip(letters, weights, strict=True):
        for char in (letter, letter.upper()):
            yield char, math.log(weight / sum(weights))


def _range_scores(character_set: str, first: int, last: int, share: float) -> Iterator[tuple[str, float]]:
    decoded = (code.to_bytes(2, "big").decode(character_set, "ignore") for code in range(first, last + 1))
    chars = [char for char in decoded if not char.isascii()]
    return ((char, math.log(share / len(chars))) for char in chars)
