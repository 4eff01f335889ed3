"""Rerun OCR on scanned lines whose key values have low confidence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from pipeline.domain.pages import Box, Page, Word, compute_bounding_box
from pipeline.domain.validation.key_fields import KEY_FIELDS
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.text_layout import Line, TextLayout

OcrCallback = Callable[[Page, Box], list[Word]]

# An OCR error in these fields would be reported as the supplier's invalid check digits.
_CHECK_DIGIT_FIELDS = ("iban", "supplier_vat_number", "buyer_vat_number")
# Each line costs one OCR engine call.
_MAX_RETRIED_LINES = 6


def find_lines_to_retry(
    layout: TextLayout, selections: dict[str, FieldSelection], document_type: str
) -> Iterator[Line]:
    """Return the scanned lines with a low-confidence key value, or with the label of a missing
    one.
    """
    field_names = (
        *KEY_FIELDS[document_type],
        *(_CHECK_DIGIT_FIELDS if document_type == "invoice" else ("invoice_number",)),
    )
    uncertain_selections = [
        selections[name]
        for name in field_names
        if name in selections and selections[name].has_low_ocr_confidence
    ]
    amounts = [
        selections[name]
        for name in ("total_amount", "tax_amount", "net_amount")
        if name in selections
    ]
    if len(amounts) == 3 and all(
        selection.span and not selection.is_confirmed for selection in amounts
    ):
        # The amounts do not reconcile, most likely because of a misread digit.
        uncertain_selections += amounts
    lines = [selection.span.line for selection in uncertain_selections if selection.span]
    for name, concept in (("issue_date", "date"), ("total_amount", "total")):
        if name not in selections:
            rows = (row for row in layout.rows if any(concept in line.concepts for line in row))
            lines += [line for line in next(rows, ()) if line.has_digit]
    return (line for line in lines if line.is_scanned)


def retry_ocr(pages: Sequence[Page], lines: Iterable[Line], rerun_ocr: OcrCallback) -> list[Page]:
    """Return `pages` with each of `lines` merged with its result from `rerun_ocr`."""
    merged_lines: dict[tuple[int, int], list[Word]] = {}
    for line in lines:
        for line_number, words in groupby(line.words, key=lambda word: word.line):
            if (line.page.number, line_number) not in merged_lines and len(
                merged_lines
            ) < _MAX_RETRIED_LINES:
                first_pass = list(words)
                second_pass = rerun_ocr(
                    line.page, compute_bounding_box([word.box for word in first_pass])
                )
                merged_lines[line.page.number, line_number] = _merge_ocr_results(
                    first_pass, second_pass
                )
    return [
        replace(
            page,
            words=tuple(
                word
                for line_words in page.lines
                for word in merged_lines.get((page.number, line_words[0].line), line_words)
            ),
        )
        for page in pages
    ]


def _merge_ocr_results(first_pass: Sequence[Word], second_pass: Sequence[Word]) -> list[Word]:
    """Return the words of the more confident pass.

    Raise a word's confidence if the other pass agrees, and lower it otherwise.
    """
    if not second_pass:
        return list(first_pass)
    is_complete = len(_join_words(second_pass)) >= 0.8 * len(_join_words(first_pass))
    preferred_words, other_words = (
        (second_pass, first_pass)
        if is_complete
        and _compute_mean_confidence(second_pass) > _compute_mean_confidence(first_pass)
        else (first_pass, second_pass)
    )
    words = []
    for word in preferred_words:
        center_x = (word.box.left + word.box.right) / 2
        other_confidence = min(
            other_words,
            key=lambda other_word: max(
                other_word.box.left - center_x, center_x - other_word.box.right
            ),
        ).confidence
        if word.text in _join_words(other_words):
            confidence = 1 - (1 - word.confidence) * (1 - 0.9 * other_confidence)
        else:
            confidence = word.confidence - other_confidence**3 / 4
        words.append(Word(word.text, word.box, max(confidence, 0), first_pass[0].line))
    return words


def _join_words(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words)


def _compute_mean_confidence(words: Sequence[Word]) -> float:
    return sum(word.confidence * len(word.text) for word in words) / max(len(_join_words(words)), 1)
