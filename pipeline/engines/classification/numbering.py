"""Detect the page number and the document number of a page."""

import re
from functools import cache
from typing import NamedTuple

from pipeline.engines.classification.headings import Heading
from pipeline.engines.classification.lines import Line, find_line_below, find_lines_to_right
from pipeline.engines.classification.vocabulary import MONEY_TITLES, load_vocabulary

DATE = re.compile(
    r"(?<![\d./-])(?:[0-3]?\d([./-])[0-3]?\d\1(?:19|20)?\d\d|(?:19|20)\d\d([./-])[01]?\d\2[0-3]?\d"
    r"|[0-3]?\d(?:st|nd|rd|th|er)?[ .-]+(?:de )?[a-z]{3,10}[ .,-]+(?:de )?(?:19|20)\d\d"
    r"|[0-3]?\d[ /-]?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[ /-]?(?:20)?\d\d"
    r"|[a-z]{3,9}\.? [0-3]?\d(?:st|nd|rd|th)?[, ] ?(?:19|20)\d\d)(?![\d/-])"
)
# A number next to one of these codes is an amount even without two decimals.
_CURRENCY = "(?:eur|usd|chf|gbp|jpy|krw|inr|sek|nok|dkk|huf|czk|jod|kwd|aud|cad|nzd|sgd|aed)"
AMOUNT = re.compile(
    r"(?<![\d.,])\d{1,9}(?:[.,']\d{3}|,\d\d(?=,\d)){0,4}[.,]\d\d(?![\d%]|[.,/-]\d| %)|\d[.,]-"
    rf"|(?:[$€£¥₹] ?|(?<=\b{_CURRENCY} ))\d[\d.,]{{0,18}}"
    rf"|\b\d[\d.,]{{0,18}} ?(?:[$€£]|{_CURRENCY}\b)"
)
_CODE = re.compile(r"[a-z0-9]+(?:[./_-][a-z0-9]+)*")
_DIGIT_GROUPS = re.compile(r"\b(?:[a-z]{2})?\d{2,6}(?: \d{2,6}\b(?![.,/-]\d)){1,8}")
_DIGIT = re.compile(r"\d")
# Maps characters that OCR confuses to digits, and deletes separators that it often omits.
_HOMOGLYPH_TABLE = str.maketrans("oilsb", "01158", "./_-")
# "- 2 -", "2 (3)" and "2 | Page", or "2/3" after a separator at the end of a running header.
_UNLABELLED_PAGE_NUMBER = re.compile(
    r"(?:[-–—(\[ ]*|.* [-–—|·•(] ?(?=\d ?/))(\d{1,2})(?: ?[/(|] ?(\d{1,2}))?(?:[-–—)\]| ]|page)*"
)
_MARGIN = 0.12


class PageNumber(NamedTuple):
    number: int
    page_count: int | None
    # False for an unlabelled number in the margin.
    is_certain: bool


@cache
def _compile_page_pattern() -> re.Pattern[str]:
    page_words, of_words = (
        "|".join(sorted(load_vocabulary().auxiliary_words[name])) for name in ("page", "of")
    )
    return re.compile(
        rf"(?:\b(?:{page_words})[ .:#]*(?:n[or°]?[ .:]*)?|^[ps]\. ?|^(?=\d+ (?:{of_words}) \d+$))"
        rf"(\d{{1,4}})(?: ?(?:/|{of_words}) ?(\d{{1,4}}))?(?![\d.,/-]\d)\b"
    )


def find_page_number(lines: list[Line]) -> PageNumber | None:
    page_labels, candidates = load_vocabulary().auxiliary_words["page"], []
    for index, line in enumerate(lines):
        is_in_margin = not _MARGIN < line.box.top < 1 - _MARGIN
        text = line.text
        if len(line.words) <= 3 and line.words[0] in page_labels:
            text = _join_page_label_and_number(lines, index)
        if (is_in_margin or not page_labels.isdisjoint(line.words)) and (
            match := _compile_page_pattern().search(text)
        ):
            # "See our terms on page 2" refers to another page.
            if (
                match[2]
                or match.start() == 0
                or (is_in_margin and _is_standalone_match(text, match))
            ):
                candidates.append(
                    PageNumber(int(match[1]), int(match[2]) if match[2] else None, True)
                )
        elif is_in_margin and (match := _UNLABELLED_PAGE_NUMBER.fullmatch(text)):
            page_count = int(match[2]) if match[2] else None
            if page_count or line.box.left > 0.4:
                candidates.append(PageNumber(int(match[1]), page_count, False))
    valid_candidates = [
        candidate
        for candidate in candidates
        if 1 <= candidate.number <= (candidate.page_count or candidate.number)
    ]
    return max(
        valid_candidates,
        key=lambda candidate: (candidate.is_certain, bool(candidate.page_count)),
        default=None,
    )


def _join_page_label_and_number(lines: list[Line], index: int) -> str:
    """Return the "page" label at `index` joined with the number to its right or below it."""
    text = " ".join(line.text for line in (lines[index], *find_lines_to_right(lines, index)[:3]))
    if _compile_page_pattern().match(text):
        return text
    return " ".join(line.text for line in (lines[index], *find_line_below(lines, index)))


def _is_standalone_match(text: str, match: re.Match[str]) -> bool:
    """Return whether `match` follows punctuation or a digit, or ends `text` without a "see"
    word.
    """
    preceding_words = text[: match.start()].split()
    if not preceding_words or not preceding_words[-1][-1].isalpha():
        return True
    return match.end() == len(text) and load_vocabulary().auxiliary_words["see"].isdisjoint(
        preceding_words
    )


def find_document_number(lines: list[Line], headings: list[Heading]) -> str | None:
    """Return the number in the title, or else the first one with a document number label."""
    money_headings = [heading for heading in headings if heading.kind in MONEY_TITLES]
    if money_headings and (
        number := _find_code_after(lines[money_headings[0].line], money_headings[0].end)
    ):
        return number
    labels = [
        (index, phrase)
        for index, line in enumerate(lines)
        for phrase in line.phrases
        if phrase.kind == "number" and phrase.start <= 4
    ]
    # "Invoice #" and "Invoice:" normalize to the title alone.
    label_ends = [(index, phrase.end) for index, phrase in labels] + [
        (heading.line, heading.end) for heading in money_headings
    ]
    for index, end in label_ends:
        if number := _find_code_after(lines[index], end):
            return number
        if set(lines[index].words[end:]) <= {"no", "nr", "n"}:
            for value_line in find_lines_to_right(lines, index)[:1] + find_line_below(lines, index):
                if _is_unlabelled_value(value_line) and (number := _find_code_after(value_line, 0)):
                    return number
    return None


def _is_unlabelled_value(line: Line) -> bool:
    """Return whether `line` is a short value, not an address, a sentence or a label like
    "Customer".
    """
    first_word = line.text.split()[0].rstrip(":.#")
    is_labelled = len(first_word) > 3 and first_word.isalpha() and not first_word.startswith("num")
    return len(line.text.split()) <= 3 and not is_labelled


def _find_code_after(line: Line, word_index: int) -> str | None:
    remaining_text = line.text
    for word in line.words[:word_index]:
        remaining_text = remaining_text.partition(word)[2]
    # A number in parentheses after a title is a type code.
    remaining_text = re.sub(r"\(\d+\)", "", remaining_text)
    for match_index, match in enumerate(_CODE.finditer(remaining_text)):
        if DATE.match(remaining_text, match.start()) or AMOUNT.fullmatch(match[0]):
            return None
        if _DIGIT.search(match[0]):
            # A number may be printed in groups: "2024 0017".
            groups = re.match(r"(?: \d+\b(?![./-]))*", remaining_text[match.end() :])
            return (match[0] + (groups[0] if groups else "").replace(" ", "")).translate(
                _HOMOGLYPH_TABLE
            )
        if match_index > 2 or (
            len(match[0]) > 3 and match[0] not in load_vocabulary().auxiliary_words["filler"]
        ):
            return None
    return None


def find_codes(text: str) -> frozenset[str]:
    """Return the codes in `text` long enough to be document, customer or account numbers."""
    candidates = _CODE.findall(text) + [
        digit_groups.replace(" ", "") for digit_groups in _DIGIT_GROUPS.findall(text)
    ]
    codes = (code for code in candidates if len(code) >= 4 and not code.isalpha())
    return frozenset(code.translate(_HOMOGLYPH_TABLE) for code in codes)
