"""Split a page into clauses that may state its status, each with its layout context."""

import re
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.parsing.dates import find_dates
from pipeline.engines.invoices.status.vocabulary import compile_phrase_pattern, encode_text

_SENTENCE_END = re.compile(r"(?<=[^\W\d]{3}|.\d\d)[.!?](?:\s+|$)")
_CLAUSE_END = re.compile(r"\s[-–—|/·•]\s|[,;](?!\d)|[()–—]")
_WORD_OR_SEPARATOR = re.compile(r"\w+|[,;]")
_LEADING_STATEMENT = re.compile(r"[^c]*t[id][^c]*[VD]")
_MAX_STATEMENT_LENGTH = 200
_STATUS_OR_TITLE = re.compile(r"[A-NP-Z]|^.{0,3}[iO].{0,8}$")
_NUMBER_LABEL = re.compile(r"\b(?:no|n[°º])\b\.?:?(?= ?\S*\d)", re.IGNORECASE)
_CODE = re.compile(r"[^\s:#]*\d[^\s,;:]*")
_AMOUNT = re.compile(r"\d[.,]\d\d(?![\d./-])|[$€£] ?\d")
# The height ratio of a stamp, which has no comparable line height.
_STAMP_HEIGHT_RATIO = 3.0


class Clause(NamedTuple):
    text: str
    # See `encode_text`. A date is "@", and the document's own number is "=".
    symbols: str
    # The line or stamp that contains this clause.
    line: Word
    page_number: int
    # Relative to the page's median line.
    height_ratio: float
    is_stamp: bool
    # The symbols of the other lines in the row, and whether the row has an amount.
    row_symbols: tuple[str, ...]
    has_amount: bool
    # The sentence has no other clause.
    is_whole_sentence: bool


def find_clauses(page: Page, own_number: str | None) -> Iterator[Clause]:
    """Yield the unconditional clauses of `page` that contain a status phrase or a title."""
    lines = _get_lines(page)
    typical_height = median(line.box.bottom - line.box.top for line in lines) if lines else 1.0
    for line, is_stamp in [
        *((stamp, True) for stamp in page.stamps),
        *((line, False) for line in _join_wrapped_lines(lines)),
    ]:
        if not _STATUS_OR_TITLE.search(encode_text(line.text)):
            continue
        row = [] if is_stamp else _get_row(line, lines)
        height_ratio = (line.box.bottom - line.box.top) / (typical_height or 1.0)
        row_symbols = tuple(encode_text(other.text) for other in row)
        has_row_amount = any(_AMOUNT.search(other.text) for other in row)
        for sentence in map(_select_unconditional_text, _SENTENCE_END.split(line.text)):
            texts = [
                text.strip() for text in _CLAUSE_END.split(_mask_dates(sentence)) if text.strip()
            ]
            for text in texts:
                yield Clause(
                    text,
                    _encode_clause(text, own_number),
                    line,
                    page.number,
                    _STAMP_HEIGHT_RATIO if is_stamp else height_ratio,
                    is_stamp,
                    row_symbols,
                    has_row_amount or bool(_AMOUNT.search(text)),
                    len(texts) == 1,
                )


def _select_unconditional_text(sentence: str) -> str:
    """Return `sentence` if it has no condition, or else its leading statement, if any.

    In "This invoice is cancelled and should be ignored", the condition word is in another clause.
    In "This invoice was cancelled after your call", the tense makes it a fact.
    """
    if "c" not in encode_text(sentence):
        return sentence
    for match in _WORD_OR_SEPARATOR.finditer(sentence[:_MAX_STATEMENT_LENGTH]):
        statement = sentence[: match.start()]
        if _is_clause_start(sentence, match) and _LEADING_STATEMENT.fullmatch(
            encode_text(statement)
        ):
            return statement
    return ""


def _is_clause_start(sentence: str, match: re.Match[str]) -> bool:
    """Return whether `match` starts a clause that is not a condition of the text before it."""
    if match[0] in ",;":
        return "c" not in encode_text(sentence[match.end() :])[:2]
    if compile_phrase_pattern("temporal").match(sentence, match.start()):
        return bool(compile_phrase_pattern("past").search(sentence, 0, match.start()))
    return bool(compile_phrase_pattern("conjunction").fullmatch(match[0]))


def _get_lines(page: Page) -> list[Word]:
    """Return each line of `page` as one word, without the labels of unchecked boxes."""
    excluded_boxes = [checkbox.label_box for checkbox in page.checkboxes if not checkbox.is_checked]
    lines = []
    for words in page.lines:
        if excluded_boxes:
            words = [
                word
                for word in words
                if not any(box.has_center_of(word.box) for box in excluded_boxes)
            ]
        if len(words) == 1:
            lines.append(words[0])
        elif words:
            first_box, last_box = words[0].box, words[-1].box
            left, right = min(first_box.left, last_box.left), max(first_box.right, last_box.right)
            lines.append(
                Word(
                    " ".join([word.text for word in words]),
                    Box(left, first_box.top, right, first_box.bottom),
                    min([word.confidence for word in words]),
                    words[0].line,
                )
            )
    return lines


def _join_wrapped_lines(lines: list[Word]) -> list[Word]:
    """Append each line that continues a sentence to the line above it."""
    paragraphs: list[Word] = []
    # The last line of each paragraph.
    last_lines: list[Word] = []
    for line in lines:
        for index in range(len(paragraphs) - 1, max(-1, len(paragraphs) - 5), -1):
            if _is_continuation(last_lines[index], line):
                paragraph, last_lines[index] = paragraphs[index], line
                paragraphs[index] = paragraph._replace(text=f"{paragraph.text} {line.text}")
                break
        else:
            paragraphs.append(line)
            last_lines.append(line)
    return paragraphs


def _is_continuation(previous: Word, line: Word) -> bool:
    return (
        (line.text[0].islower() or previous.text.count(" ") >= 9)
        and previous.text.count(" ") >= 2
        and previous.text[-1] not in ".!?"
        and 0 < line.box.top - previous.box.top < 1.7 * (line.box.bottom - line.box.top)
        and previous.box.left - 0.03 < line.box.left < previous.box.right
    )


def _get_row(line: Word, lines: list[Word]) -> list[Word]:
    return [
        other
        for other in lines
        if line.box.top < (other.box.top + other.box.bottom) / 2 < line.box.bottom
        and other.line != line.line
    ]


def _mask_dates(text: str) -> str:
    for date_match in reversed(list(find_dates(text))):
        text = f"{text[: date_match.start]} @ {text[date_match.end :]}"
    return text


def _encode_clause(text: str, own_number: str | None) -> str:
    text = _CODE.sub(
        lambda match: " = " if match[0].rstrip(".") == own_number else " 0 ",
        _NUMBER_LABEL.sub(" ", text).replace("=", " "),
    )
    return "".join(
        part if part in ("@", "=") else encode_text(part) for part in re.split("([@=])", text)
    )
