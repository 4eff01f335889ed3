"""Detect a page's title and distinguish it from titles that the page only mentions."""

from statistics import median
from typing import NamedTuple

from pipeline.engines.classification.lines import Line, find_lines_to_right
from pipeline.engines.classification.vocabulary import (
    CARD_TYPES,
    HEADINGS,
    MONEY_TITLES,
    Phrase,
    find_phrases,
    load_vocabulary,
)

_MAX_HEADING_WORDS = 12
# A line this much taller than the median is a heading regardless of its other words.
_LARGE_FONT_RATIO = 1.3


class Heading(NamedTuple):
    kind: str
    # About 1 at normal font size. Higher if large or alone on its line, lower if possibly a label.
    prominence: float
    line: int
    # The word index at which the title ends.
    end: int


def find_headings(lines: list[Line], is_scanned: bool) -> list[Heading]:
    """Return the title candidates in `lines`, most prominent first."""
    if not lines:
        return []
    typical_height = median(line.height for line in lines) or 1.0
    headings = []
    for index, line in enumerate(lines):
        if len(line.words) > _MAX_HEADING_WORDS:
            continue
        if is_scanned and not line.phrases and len(line.words) <= 4:
            line = _correct_heading_words(line)
        title = _find_title_phrase(line)
        if title is None:
            continue
        font_ratio = min(line.height / typical_height, 2.5)
        if prominence := _compute_prominence(
            line, title, font_ratio, find_lines_to_right(lines, index)
        ):
            headings.append(Heading(title.kind, prominence, index, title.end))
    return sorted(headings, key=lambda heading: -heading.prominence)


def _find_title_phrase(line: Line) -> Phrase | None:
    titles = [phrase for phrase in line.phrases if phrase.kind in HEADINGS]
    if not titles:
        return None
    first_title = titles[0]
    # "Invoice date" and "Bill to" are labels.
    if any(
        candidate.kind == "billing"
        and candidate.start <= first_title.start
        and first_title.end <= candidate.end
        for candidate in line.phrases
    ):
        return None
    # "Invoice reminder" is a reminder, while "Invoice and delivery note" is an invoice.
    notices = (
        candidate
        for candidate in titles
        if candidate.kind == "notice" and candidate.start == first_title.end
    )
    notice = next(notices, None)
    return Phrase("notice", first_title.start, notice.end) if notice else first_title


def _compute_prominence(line: Line, title: Phrase, font_ratio: float, row: list[Line]) -> float:
    filler_words = load_vocabulary().auxiliary_words["filler"]
    title_word_indices = {
        word_index
        for phrase in line.phrases
        if phrase.kind in HEADINGS or phrase.kind == "copy"
        for word_index in range(phrase.start, phrase.end)
    }
    other_word_indices = [
        word_index
        for word_index, word in enumerate(line.words)
        if word_index not in title_word_indices
        and word.isalpha()
        and len(word) > 1
        and word not in filler_words
    ]
    if "@" in line.text:
        return 0.0
    if title.kind in CARD_TYPES:
        return font_ratio if _is_card_title(line, title, other_word_indices, font_ratio) else 0.0
    leading_word_count = sum(word_index < title.start for word_index in other_word_indices)
    if title.kind not in MONEY_TITLES and line.box.top > 0.55:
        return 0.0
    if font_ratio < _LARGE_FONT_RATIO and (
        leading_word_count > 2
        or len(other_word_indices) > 4
        or (leading_word_count and len(other_word_indices) > leading_word_count + 1)
    ):
        return 0.0
    is_label = ":" in line.text.partition(line.words[title.end - 1])[2]
    is_alone = len(title_word_indices) == len(line.words)
    is_in_table = font_ratio < _LARGE_FONT_RATIO and len(row) > 1
    if line.box.top > 0.6:
        font_ratio = min(font_ratio, 1.0)
    return max(
        0.1,
        font_ratio
        + 0.3 * is_alone
        - 0.3 * is_label
        - 0.3 * is_in_table
        - 0.1 * min(len(other_word_indices), 3)
        - 0.2 * line.box.top
        - 0.3 * (line.box.top > 0.5),
    )


def _is_card_title(
    line: Line, title: Phrase, other_word_indices: list[int], font_ratio: float
) -> bool:
    """Return whether `title` is at the top of the page and not inside a sentence.

    For example, "Your index card is enclosed" is not a title.
    """
    if line.box.top > (0.35 if font_ratio >= _LARGE_FONT_RATIO else 0.25):
        return False
    if font_ratio >= _LARGE_FONT_RATIO:
        return len(other_word_indices) <= 4
    # An issuer name or form number may share the line, separated by punctuation.
    segments = line.text.replace(" - ", "|").replace("–", "|").replace("—", "|").split("|")
    return len(other_word_indices) <= 1 or " ".join(line.words[title.start : title.end]) in map(
        str.strip, segments
    )


def _correct_heading_words(line: Line) -> Line:
    """Return `line` with long words corrected to heading words within Hamming distance 1."""
    from rapidfuzz.distance import Hamming
    from rapidfuzz.process import extractOne

    words = []
    for word in line.words:
        match = len(word) >= 6 and extractOne(
            word, load_vocabulary().heading_words, scorer=Hamming.distance, score_cutoff=1
        )
        # "Invoiced" and "invoices" are different words, not OCR errors.
        words.append(match[0] if match and not word.startswith(match[0]) else word)
    return line._replace(words=words, phrases=list(find_phrases(words)))
