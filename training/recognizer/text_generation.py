"""Generate the text of training lines: words, amounts, dates, codes and other scripts."""

import string
import unicodedata
from functools import cache
from pathlib import Path
from random import Random

# The label of a word that the model must not read: handwriting, another script, or no text.
REJECT = "\N{REPLACEMENT CHARACTER}"
_ACCENTED_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøùúûüýăąćčďęěğłńňőœřśşšťůűźżžșț"
_SYMBOLS = "€£¥₹§©®°±²³µ·«»½×•ßıİ"
# Index 0 is the CTC blank. The decoder expects the space last.
ALPHABET = [
    "",
    *string.digits + string.ascii_letters + string.punctuation,
    *_ACCENTED_LETTERS + _ACCENTED_LETTERS.upper() + _SYMBOLS,
    REJECT,
    " ",
]
# Glyphs that a scan cannot distinguish share a label.
LABELS_BY_VARIANT = str.maketrans("‘’“”„–—", '\'\'"""--')

_WORD_LISTS = {
    "american-english": 9, "ngerman": 4, "french": 3, "dutch": 1, "italian": 1, "spanish": 1,
    "swedish": 1,
}  # fmt: skip
# Word lists have no frequencies, and few abbreviations.
_FREQUENT_WORDS = """
the of and to in for on at by is a I or with from no nr tel fax date total tax net vat gst qty item
price amount cash change invoice bill due paid unit ref page order account bank ltd inc co mr mrs dr
st rd vol pp ed der die das und für von bis zu im am GmbH MwSt USt Str Nr Stk Betrag Summe Rechnung
Datum de la le les et à du en un au N° TVA HT TTC facture el y il di e van het IBAN BIC ID kg g ml l
m cm h x pcs m² m³ II III IV VI IX XI Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec
""".split()  # noqa: SIM905
_CURRENCIES = ["€", "€", "€", "$", "$", "£", "¥", "₹", "EUR", "USD", "CHF", "RM", "Rs.", "kr"]
_DIGIT_PATTERNS = """
##.##.#### ##/##/#### ##-##-#### ####-##-## ##.##.## ##/##/## #/#/## #.#.#### ##:## ##:##:## ####
19## 20## 18## ##% #% ##,##% #.#% (###) +## ###-#### ##-######## # # # ## ## ### ##### #x #. ##.
####-##
""".split()  # noqa: SIM905
_SCRIPT_RANGES = {
    "Cyrillic": (0x410, 0x44F), "Greek": (0x3B1, 0x3C9), "Hebrew": (0x5D0, 0x5EA),
    "Devanagari": (0x905, 0x939), "Thai": (0xE01, 0xE2E), "Tamil": (0xB85, 0xBB9),
    "Bengali": (0x985, 0x9B9), "Han": (0x4E00, 0x9FA5), "Kana": (0x3041, 0x30FA),
    "Hangul": (0xAC00, 0xD7A3), "Vietnamese": (0x1EA0, 0x1EF9), "Symbols": (0x2600, 0x2717),
}  # fmt: skip


def generate_words(random: Random, root: Path) -> list[str]:
    """Return the words of one line, using the word lists that are installed under `root`."""
    [list_name] = random.choices(list(_WORD_LISTS), list(_WORD_LISTS.values()))
    vocabulary = _load_word_list(root / "usr/share/dict" / list_name)
    change_case = random.choice([str, str, str.capitalize, str.upper, str.upper])
    number_probability = random.choice([0.05, 0.3, 0.6, 0.95])
    words = []
    for _ in range(random.choice([1, 1, 1, 2, 2, 3, 3, 4, 5, 6])):
        if random.random() < number_probability:
            word = _generate_number(random)
        else:
            word = change_case(_generate_word(random, vocabulary))
        words += _add_punctuation(random, word).split()
    return words


def generate_foreign_word(random: Random, script: str) -> str:
    length = random.randint(2, 7)
    if script == "Arabic":
        # Presentation forms join without a text shaping library. The order is left to right.
        forms = ["FINAL", *random.choices(["MEDIAL", "MEDIAL", "FINAL"], k=length - 2), "INITIAL"]
        return "".join(random.choice(_list_arabic_forms(form)) for form in forms)
    if script == "Arabic digits":
        return "".join(chr(random.randint(0x660, 0x669)) for _ in range(length))
    if script == "Symbols":
        length = 1
    return "".join(chr(random.randint(*_SCRIPT_RANGES[script])) for _ in range(length))


@cache
def _list_arabic_forms(form: str) -> list[str]:
    characters = map(chr, range(0xFE8D, 0xFEF5))
    return [character for character in characters if form in unicodedata.name(character)]


@cache
def _load_word_list(path: Path) -> list[str]:
    encoded_text = path.read_bytes()
    try:
        text = encoded_text.decode()
    except UnicodeDecodeError:
        text = encoded_text.decode("latin-1")
    return [word for word in text.split() if "'" not in word and len(word) < 17]


def _generate_word(random: Random, vocabulary: list[str]) -> str:
    kind = random.random()
    if kind < 0.25:
        word = random.choice(_FREQUENT_WORDS)
        return word.capitalize() if word.islower() and random.random() < 0.3 else word
    if kind < 0.31:
        return "".join(random.choices(string.ascii_letters, k=random.randint(1, 5)))
    if kind < 0.34:
        return "".join(
            f"{random.choice(string.ascii_uppercase)}." for _ in range(random.randint(1, 3))
        )
    if kind < 0.37:
        return "".join(random.choices(ALPHABET[1:-2], k=random.randint(1, 3)))
    word = min(random.choices(vocabulary, k=random.randint(1, 4)), key=len)
    if kind < 0.43:
        index = random.randrange(len(word))
        return word[:index] + random.choice(_ACCENTED_LETTERS + "äöüéèß" * 3) + word[index + 1 :]
    if kind < 0.46:
        prefix = random.choice(["www.", "http://", "https://", f"{random.choice(vocabulary)}@"])
        return f"{prefix}{word}.{random.choice(['com', 'de', 'fr', 'org', 'co.uk', 'nl'])}".lower()
    if kind < 0.53:
        separator = random.choice(["-", "-", "-", "/", ".", "’", "'", "_", "&", ".-", ":", ","])
        return word + separator + random.choice(_FREQUENT_WORDS + vocabulary[::2000])
    return word


def _generate_number(random: Random) -> str:
    kind = random.random()
    if kind < 0.4:
        return _generate_amount(random)
    if kind < 0.65:
        pattern = random.choice(_DIGIT_PATTERNS)
    elif kind < 0.75:
        pattern = "#" * random.randint(1, 14)
    elif kind < 0.8:
        pattern = "".join(random.choices("###A", k=random.randint(2, 12)))
    else:
        groups = [
            random.choice("###AAa") * random.randint(1, 5) for _ in range(random.randint(2, 4))
        ]
        pattern = "".join(group + random.choice(["", "", "", *"--/.:_"]) for group in groups[:-1])
        pattern += groups[-1]
    digits = random.choice(
        [string.digits, string.digits, string.digits + "0000011", "0001" + string.digits * 2]
    )
    choices = {"#": digits, "A": string.ascii_uppercase, "a": string.ascii_lowercase}
    return "".join(random.choice(choices.get(symbol, symbol)) for symbol in pattern)


def _generate_amount(random: Random) -> str:
    value = 10 ** random.uniform(-0.5, random.choice([2, 4, 7]))
    if random.random() < 0.3:
        value = round(value, random.choice([1, 0, 0, -1, -2]))
    separators = random.choice([",.", ",.", ",.", ".,", ".,", " ,", "'.", "~.", "~,"])
    amount = f"{value:,.{random.choice([2] * 9 + [0, 1, 3, 4])}f}"
    amount = amount.translate(str.maketrans(",.", separators)).replace("~", "")
    template = random.choice(
        ["{0}"] * 9 + ["{1}{0}", "{1} {0}", "{0} {1}", "{0}{1}", "-{0}", "{0}-"]
    )
    return template.format(amount, random.choice(_CURRENCIES))


def _add_punctuation(random: Random, word: str) -> str:
    kind = random.random()
    if kind < 0.17:
        return word + random.choice([*"....,,,,::::;!?*)%", ".:", ".,", " :", " :"])
    if kind < 0.21:
        opening, closing = random.choice(
            ["()", "()", "()", "[]", '""', "“”", "„“", "‘’", "«»", "<>"]
        )
        return opening + word + closing
    if kind < 0.26:
        return random.choice([*"---–—/&+*#@=|•·(:§×"]) + random.choice(["", " ", " "]) + word
    if kind < 0.27:
        leader = random.choice("..-*=_") * random.randint(2, 9)
        return random.choice([leader, word + leader, f"{leader} {word}"])
    return word
