"""Select the document's own number and the buyer's purchase order number."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.header.reference_candidates import (
    expand_code_span,
    find_alphabetic_codes,
    find_codes,
    find_wrapped_code,
    has_unambiguous_end,
)
from pipeline.engines.invoices.header.reference_labels import (
    classify_label,
    describe_label,
    find_code_labels,
)
from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS, is_title
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.ranking.model import Features
from pipeline.engines.invoices.ranking.ranker import Candidate, Ranker
from pipeline.engines.invoices.supplier_hints import SupplierHint
from pipeline.engines.invoices.text_layout import Span

_REASONS = {
    "label:unknown": "Its label is not known.",
    "label:order": "It is labelled as an order number.",
    "confusable_letter": "It has a letter that may be a digit.",
    "placeholder": "It may be a placeholder.",
    "unclear_end": "It may have more characters.",
    "may_wrap": "It may continue on the next line.",
}
_NUMBER_RANKER = Ranker(
    "invoice_number",
    min_confidence=0.05,
    reasons=_REASONS,
    defects=("placeholder", "confusable_letter", "illegible", "may_wrap"),
)
# A receipt is published whatever the confidence of its number.
_RECEIPT_NUMBER_RANKER = replace(_NUMBER_RANKER, min_confidence=0.4)
_ORDER_RANKER = Ranker("purchase_order", min_confidence=0.4)
_ORDER_KINDS = ("purchase_order", "order")
_LABEL_CONCEPTS = frozenset((*DOCUMENT_CONCEPTS, *_ORDER_KINDS, "number", "reference"))
_HEADER_BOTTOM = 0.35
# A letter among digits that OCR confuses with a digit.
_CONFUSABLE_LETTER = re.compile(r"\d[OIl]\d|\d[ol]|[ol]\d|[-/][OI]\d\d|\d[OI]$|[A-Z]{2}I \d")
# An unfilled template placeholder.
_PLACEHOLDER = re.compile(r"\[.*\]|<.*>|0+")
_SPACE_IN_DIGITS = re.compile(r"\d \d")
_ACCOUNT = re.compile(r"[A-Z]{2}\d\d(?: [A-Z\d]{4}){3}")
_VERSION = re.compile(r"\d\.\d")
_DOCUMENT_PREFIX = re.compile(r"(?:INV|RE|RG|FA|FT|CN)[A-Z]{0,4}[ /-]?\d")
# A code of this length can fill a narrow cell.
_MIN_LONG_CODE_LENGTH = 12
_MAX_COMPARED_CHARACTERS = 20_000
# Two OCR passes that disagree leave a word below this confidence.
_MIN_OCR_CONFIDENCE = 0.85


def select_references(
    invoice_text: InvoiceText,
    document_type: str,
    is_credit: bool,
    item_rows: Collection[int],
    hint: SupplierHint,
) -> dict[str, FieldSelection]:
    candidates = list(_find_candidates(invoice_text, is_credit, item_rows, hint))
    number_ranker = _RECEIPT_NUMBER_RANKER if document_type == "receipt" else _NUMBER_RANKER
    order_candidates = [candidate for candidate in candidates if candidate.source in _ORDER_KINDS]
    rankings = {
        "invoice_number": number_ranker.rank(candidates, invoice_text, document_type, hint),
        "purchase_order": _ORDER_RANKER.rank(order_candidates, invoice_text, document_type, hint),
    }
    return {name: ranking.selection for name, ranking in rankings.items() if ranking}


def _find_candidates(
    invoice_text: InvoiceText, is_credit: bool, item_rows: Collection[int], hint: SupplierHint
) -> Iterator[Candidate[str]]:
    """Yield a candidate for each label of each code. Its source is the kind of the label.

    A label that the supplier's approved orders have is of the kind "purchase_order".
    """
    first_page = invoice_text.lines[0].page
    all_text = "\n".join(line.text for line in invoice_text.lines)[:_MAX_COMPARED_CHARACTERS]
    title_rows = {line.row for line in invoice_text.lines if is_title(line, *DOCUMENT_CONCEPTS)}
    label_rows = {line.row for line in invoice_text.lines if line.concepts & _LABEL_CONCEPTS}
    lines = [
        line
        for line in invoice_text.lines
        if line.has_digit and (line.row not in item_rows or line.concepts & _LABEL_CONCEPTS)
    ]
    # Away from a known label, only the header of the first page is searched.
    likely_lines = dict.fromkeys(
        line
        for line in lines
        if not label_rows.isdisjoint(range(line.row - 2, line.row + 2))
        or (line.page is first_page and line.top < _HEADER_BOTTOM)
    )
    codes = find_codes(invoice_text, lines if hint.samples else likely_lines)
    for span in (*codes, *find_alphabetic_codes(invoice_text)):
        line = span.line
        approved_fields = hint.find_reference_fields(span, invoice_text)
        if hint.samples and not (approved_fields or line in likely_lines or not line.has_digit):
            continue
        for code_label in find_code_labels(invoice_text, span):
            if not code_label.label:
                continue
            kind = classify_label(code_label.label)
            # Only a supplier's profile can make such a label mean the document number.
            if not approved_fields and (
                kind == "other"
                or (kind == "unknown" and (line.page is not first_page or len(span.text) < 4))
            ):
                continue
            features = describe_label(invoice_text, code_label, kind, span) | {
                "label:own_type": kind == ("credit_note" if is_credit else "invoice"),
                "later_page": line.page is not first_page,
                "header": line.top < _HEADER_BOTTOM,
                "deduction": not is_credit and invoice_text.is_deduction(line),
                "large": line.height > 1.3 * invoice_text.median_line_height,
                "title_row": line.row in title_rows,
                "referenced_invoice": is_credit and kind == "invoice",
            }
            for value, value_span, end_features in _read_code(invoice_text, span):
                is_repeated = len(value) > 3 and all_text.count(value) > 1
                code_features = _describe_code(value, line.is_scanned, is_repeated)
                all_features = {**features, **code_features, **end_features}
                all_features["illegible"] = (
                    not is_repeated and value_span.ocr_confidence < _MIN_OCR_CONFIDENCE
                )
                source = "purchase_order" if "purchase_order" in approved_fields else kind
                yield Candidate(value, value_span, all_features, source, is_repeated)


def _read_code(invoice_text: InvoiceText, span: Span) -> list[tuple[str, Span, Features]]:
    """Return each possible extent of the code at `span` as (value, span, features)."""
    code = expand_code_span(invoice_text, span)
    wrapped_code = find_wrapped_code(invoice_text, code)
    if wrapped_code is None:
        return [(code.text, code, {"unclear_end": not has_unambiguous_end(code)})]
    first_part, _, second_part = wrapped_code.text.rpartition(" ")
    if first_part[-1] in "-/_" or second_part[0] in "-/_":
        return [(first_part + second_part, wrapped_code, {})]
    if len(code.text) < _MIN_LONG_CODE_LENGTH:
        return [(code.text, code, {})]
    return [
        (code.text, code, {"may_wrap": True}),
        (first_part + second_part, wrapped_code, {"may_wrap": True, "wrapped": True}),
    ]


def _describe_code(value: str, is_scanned: bool, is_repeated: bool) -> Features:
    digit_count = sum(map(str.isdigit, value))
    return {
        "repeated": is_repeated,
        "no_digits": digit_count == 0,
        "has_space": is_scanned and bool(_SPACE_IN_DIGITS.search(value)),
        "short": len(value) < 3,
        "version": bool(_VERSION.fullmatch(value)),
        "long": digit_count > 11,
        "account_like": bool(_ACCOUNT.match(value)),
        "lowercase": value != value.upper(),
        "document_prefix": bool(_DOCUMENT_PREFIX.match(value)),
        "confusable_letter": is_scanned and bool(_CONFUSABLE_LETTER.search(value)),
        "placeholder": bool(_PLACEHOLDER.fullmatch(value)),
    }
