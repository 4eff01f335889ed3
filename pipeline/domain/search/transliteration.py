"""Comparison of the spellings of one name: Darwish, Darwich, Darweesh and درويش.

Spellings agree in their consonants, and differ in how they write the vowels between them.
"""

import re
from typing import NamedTuple

_CONSONANT_CLASSES = {
    **dict.fromkeys(("sch", "sh", "ch", "ش"), "x"),
    **dict.fromkeys(("kh", "ck", "q", "c", "ق", "ك", "خ"), "k"),
    **dict.fromkeys(("gh", "dj", "j", "ج", "غ"), "g"),
    **dict.fromkeys(("th", "ت", "ث", "ط"), "t"),
    **dict.fromkeys(("dh", "د", "ذ", "ض"), "d"),
    **dict.fromkeys(("ph", "ف"), "f"),
    **dict(zip("بحهرزظسصلمن", "bhhrzzsslmn", strict=True)),
    "x": "ks",
}
_CONSONANT_PATTERN = re.compile(
    f"({'|'.join(sorted(_CONSONANT_CLASSES, key=len, reverse=True))}|[bdfghklmnprstvz])"
)
_LATIN_WORD_PATTERN, _ARABIC_WORD_PATTERN = re.compile("[a-z]+"), re.compile("[ء-ي]+")
# The sounds that each spelling can stand for. "-" is no vowel, and "y" is the diphthong in Hussein.
_SOUNDS_BY_LATIN_VOWELS = {
    "": "-",
    **dict.fromkeys(("a", "aa"), "a"),
    "e": "aiuy",
    **dict.fromkeys(("i", "ee", "y", "ii", "iy"), "i"),
    **dict.fromkeys(("o", "u", "ou", "oo", "uu", "oe", "ue"), "u"),
    **dict.fromkeys(("ai", "ay", "ei", "ey"), "y"),
    "ie": "iy",
    "ae": "ay",
    **dict.fromkeys(("aw", "au", "ow", "aou", "aeu"), "w"),
}
_SOUNDS_BY_ARABIC_VOWELS = {"": "-aiu", "ا": "a", "ي": "iy", "و": "uw"}
_ARABIC_VOWELS = str.maketrans("اوي", "aui", "ءع")
_MIN_CONSONANTS_FOR_MISMATCH = 4


class NameSounds(NamedTuple):
    consonants: str
    # The spelling of the vowels before, between and after the consonants.
    vowels: tuple[str, ...]
    is_arabic: bool


def parse_name_sounds(word: str) -> NameSounds | None:
    """Split the folded `word` into sounds. Return None unless it is all Latin or all Arabic."""
    is_arabic = not _LATIN_WORD_PATTERN.fullmatch(word)
    if is_arabic and not _ARABIC_WORD_PATTERN.fullmatch(word):
        return None
    # A final h is optional: Fatima, Fatimah and فاطمه.
    first_vowels, *parts = _CONSONANT_PATTERN.split(re.sub("(?<=[aeiou])h$|[هح]$", "", word))
    consonants: list[str] = []
    vowels = [first_vowels]
    for spelling, following_vowels in zip(parts[::2], parts[1::2], strict=True):
        consonant = _CONSONANT_CLASSES.get(spelling, spelling)
        if consonants[-1:] == [consonant] and not vowels[-1] and not is_arabic:
            vowels[-1] = following_vowels
        else:
            consonants.append(consonant)
            vowels.append(following_vowels)
    return NameSounds("".join(consonants), tuple(vowels), is_arabic) if consonants else None


def is_same_name(first: NameSounds, second: NameSounds) -> bool:
    if first.consonants != second.consonants or len(first.vowels) != len(second.vowels):
        return False
    # Arabic spelling does not vary in this way, and omits too many vowels to compare.
    if first.is_arabic and second.is_arabic:
        return first.vowels == second.vowels
    vowel_pairs = list(zip(first.vowels, second.vowels, strict=True))
    # A final e is silent in French spellings, such as Darwiche and Yassine.
    if set(vowel_pairs[-1]) == {"", "e"}:
        del vowel_pairs[-1]
    mismatch_count = sum(
        _list_sounds(first_vowels, first.is_arabic).isdisjoint(
            _list_sounds(second_vowels, second.is_arabic)
        )
        for first_vowels, second_vowels in vowel_pairs
    )
    return mismatch_count <= (len(first.consonants) >= _MIN_CONSONANTS_FOR_MISMATCH)


def _list_sounds(vowels: str, is_arabic: bool) -> set[str]:
    if not is_arabic:
        sounds = set(_SOUNDS_BY_LATIN_VOWELS.get(vowels, ""))
        # A sequence with a semivowel, as in Darwish, Darouich and Yousef.
        sequence = re.sub("ee|y", "i", re.sub("ou|oo|o|w", "u", vowels))
        return sounds | {_collapse_sequence(sequence.replace("e", vowel)) for vowel in "ai"}
    letters = vowels.replace("ع", "").replace("ء", "")
    sequence = vowels.translate(_ARABIC_VOWELS)
    # Short vowels are not written, and an initial alif carries any of them.
    sounds = set(_SOUNDS_BY_ARABIC_VOWELS.get(letters, "")) | set("iu" * (letters == "ا"))
    forms = (f"{before}{sequence}{after}" for before in ("", *"aiu") for after in ("", *"aiu"))
    return sounds | {_collapse_sequence(form) for form in forms if len(form) > 1 and sequence}


def _collapse_sequence(sequence: str) -> str:
    return re.sub(r"(.)\1+", r"\1", sequence)
