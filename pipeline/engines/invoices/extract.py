"""Extract fields, tables and findings from the positioned words of an invoice or receipt."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.domain.fields import Extraction, Json, Row
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page, drop_unchecked_options
from pipeline.engines.invoices.amounts.extract import extract_amounts
from pipeline.engines.invoices.countries import is_day_first_country
from pipeline.engines.invoices.currency import select_currency
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.findings import (
    flag_ambiguous_amounts,
    flag_ambiguous_dates,
    flag_ambiguous_year,
    flag_receipt_number,
    report_competing_values,
)
from pipeline.engines.invoices.header.date_selection import select_dates
from pipeline.engines.invoices.header.reference_selection import select_references
from pipeline.engines.invoices.header.titles import detect_credit_note
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.locale_detection import LocaleEvidence
from pipeline.engines.invoices.ocr_retry import OcrCallback, find_lines_to_retry, retry_ocr
from pipeline.engines.invoices.parties.account_numbers import select_account_numbers
from pipeline.engines.invoices.parties.extract import select_parties
from pipeline.engines.invoices.profiles.date_order import apply_year_first
from pipeline.engines.invoices.ranking.ranker import record_ranking_inputs
from pipeline.engines.invoices.status.extract import add_document_status
from pipeline.engines.invoices.supplier_hints import SupplierHint, parse_hint


@dataclass(frozen=True)
class _ExtractionPass:
    invoice_text: InvoiceText
    selections: dict[str, FieldSelection]
    tables: dict[str, list[Row]]
    findings: list[Finding]


def extract_invoice(
    pages: Sequence[Page],
    document_type: str,
    hint: Json | None = None,
    rerun_ocr: OcrCallback | None = None,
) -> Extraction:
    """Extract the fields, tables and findings of `pages`.

    `document_type` is "invoice" or "receipt". `hint` is a result of `learn_hint`. `rerun_ocr`, if
    set, is called for lines with low OCR confidence.
    """
    pages = [drop_unchecked_options(page) for page in pages]
    return add_document_status(
        _extract_values(pages, document_type, hint, rerun_ocr),
        pages,
        document_type,
        lambda hidden_pages: _extract_hidden_values(hidden_pages, document_type, hint),
    )


def _extract_hidden_values(
    pages: Sequence[Page], document_type: str, hint: Json | None
) -> Extraction:
    # A separate record, so that fitting uses the candidates of the visible text.
    with record_ranking_inputs():
        return _extract_values(pages, document_type, hint, None)


def _extract_values(
    pages: Sequence[Page], document_type: str, hint: Json | None, rerun_ocr: OcrCallback | None
) -> Extraction:
    result = _run_extraction_pass(pages, document_type, parse_hint(hint))
    if rerun_ocr and (
        lines := list(find_lines_to_retry(result.invoice_text, result.selections, document_type))
    ):
        result = _run_extraction_pass(
            retry_ocr(pages, lines, rerun_ocr), document_type, parse_hint(hint)
        )
    return Extraction(
        {name: selection.to_field() for name, selection in result.selections.items()},
        {name: rows for name, rows in result.tables.items() if rows},
        tuple(result.findings),
    )


def _run_extraction_pass(
    pages: Sequence[Page], document_type: str, hint: SupplierHint
) -> _ExtractionPass:
    invoice_text = InvoiceText(pages)
    if not invoice_text.lines:
        return _ExtractionPass(invoice_text, {}, {}, [])
    if document_type == "receipt" and not invoice_text.is_receipt_roll:
        # A full-page receipt has the layout of an invoice.
        document_type = "invoice"
    if hint.year_first:
        apply_year_first(invoice_text)
    evidence = LocaleEvidence(invoice_text)
    amounts = extract_amounts(
        invoice_text, document_type, evidence.decimal_separator or hint.decimal_mark, hint
    )
    parties = select_parties(invoice_text, document_type, amounts.item_rows, hint)
    countries = evidence.infer_countries(parties.buyer_lines)
    currency = select_currency(
        invoice_text, countries, amounts.total.span if amounts.total else None, hint.currency
    )
    day_first = evidence.infer_day_first(countries, currency, hint.find_date_order(invoice_text))
    assumed_day_first = (
        day_first if day_first is not None else not (currency and currency.value == "USD")
    )
    credit_note = detect_credit_note(invoice_text, amounts.total)
    is_credit = credit_note.value == "true"
    dates = select_dates(
        invoice_text, document_type, assumed_day_first, is_credit, amounts.item_rows, hint
    )
    selections = {
        **select_references(invoice_text, document_type, is_credit, amounts.item_rows, hint),
        **dates.selections,
        **parties.selections,
        **({"currency": currency} if currency else {}),
        **amounts.selections,
        "credit_note": credit_note,
        **select_account_numbers(invoice_text, parties.buyer_lines),
    }
    findings = [
        *report_competing_values(selections, document_type),
    ]
    if document_type == "receipt":
        findings += flag_receipt_number(selections, hint)
    if day_first is None:
        findings += flag_ambiguous_dates(dates.candidates, selections)
    elif hint.year_first is None and None in map(is_day_first_country, countries):
        findings += flag_ambiguous_year(selections)
    if amounts.total and amounts.total.is_ambiguous:
        findings.append(flag_ambiguous_amounts(selections, amounts.total.span.text))
    return _ExtractionPass(invoice_text, selections, amounts.tables, findings)
