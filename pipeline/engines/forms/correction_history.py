"""What the approvals of one field say about its misread words and its vocabulary's corrections."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from rapidfuzz import fuzz, process

from pipeline.domain.form_evidence import ApprovedCard, Reading
from pipeline.engines.forms.risks import FieldKey
from pipeline.engines.forms.tokens import build_comparison_key

WORD_PATTERN = re.compile(r"[^\W_]+")
_MIN_WORD_SIMILARITY = 50
# A word with few letters may be a number, which no earlier card can predict.
_MIN_LETTER_COUNT = 3


@dataclass
class CorrectionHistory:
    # The number of misreadings that known values corrected or could have, and the number of
    # correct readings that they made wrong.
    fixed_count: int = 0
    broken_count: int = 0
    # For each misread word, the words that reviewers replaced it with.
    replacements: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    approved_words: set[str] = field(default_factory=set)

    @property
    def is_vocabulary_harmful(self) -> bool:
        return self.broken_count > self.fixed_count

    def add_reading(self, reading: Reading, approved_texts: list[str]) -> None:
        """Compare `reading` with the most similar of `approved_texts`."""
        approved_keys = set(map(build_comparison_key, approved_texts))
        is_correct = build_comparison_key(reading.text) in approved_keys
        image_text = reading.image_text or reading.text
        if build_comparison_key(image_text) in approved_keys:
            self.broken_count += not is_correct
        else:
            pairs = _find_misread_words(image_text, approved_texts)
            # Without the second case, a vocabulary that is not in use could never recover.
            self.fixed_count += is_correct or any(word in self.approved_words for _, word in pairs)
            for misread_word, word in pairs:
                self.replacements[misread_word][word] += 1
        self.approved_words.update(WORD_PATTERN.findall(" ".join(approved_texts)))


def collect_histories(cards: Sequence[ApprovedCard]) -> dict[FieldKey, CorrectionHistory]:
    """Return the history of each field and column. `cards` are ordered newest first."""
    histories: dict[FieldKey, CorrectionHistory] = defaultdict(CorrectionHistory)
    for card in reversed(cards):
        for reading in card.readings:
            if reading.name and reading.text:
                texts = card.get_texts(reading.table, reading.name)
                histories[reading.table, reading.name].add_reading(reading, texts)
    return histories


def _find_misread_words(text: str, approved_texts: list[str]) -> list[tuple[str, str]]:
    """Pair the wrong words of `text` with those of the most similar of `approved_texts`."""
    match = process.extractOne(text, approved_texts, scorer=fuzz.ratio)
    words, approved_words = (
        WORD_PATTERN.findall(text),
        WORD_PATTERN.findall(match[0] if match else ""),
    )
    return [
        (word, approved_word)
        for word, approved_word in zip(words, approved_words, strict=False)
        if len(words) == len(approved_words)
        and word != approved_word
        and approved_word.isalpha()
        and sum(map(str.isalpha, word)) >= _MIN_LETTER_COUNT
        and fuzz.ratio(word, approved_word) >= _MIN_WORD_SIMILARITY
    ]
