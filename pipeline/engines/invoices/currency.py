"""Select a document's currency by code or symbol, falling back to the supplier's country."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.domain.parsing.amounts import (
    CURRENCY_CODES_BY_SYMBOL,
    CURRENCY_SYMBOL,
    load_currency_data,
)
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_LOW,
    CONFIDENCE_VERY_HIGH,
    CONFIDENCE_VERY_LOW,
    FieldSelection,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Line, Span
from pipeline.engines.invoices.vocabulary import load_vocabulary

_CODES_THAT_ARE_WORDS = set(load_currency_data()["also_words"].split())
# Mention weights: next to the total, after a label, next to any amount, anywhere else.
_WEIGHT_AT_TOTAL, _WEIGHT_LABELLED, _WEIGHT_AT_AMOUNT, _WEIGHT_UNLABELLED = 12, 8, 2, 1


class _CurrencyMention(NamedTuple):
    currency_symbol: str
    span: Span
    weight: int


def select_currency(
    invoice_text: InvoiceText,
    countries: Sequence[str],
    total_span: Span | None,
    hinted_currency: str | None,
) -> FieldSelection | None:
    """Select the currency of `invoice_text`. The result has a `runner_up` if it is ambiguous."""
    mentions_by_codes: dict[str, list[_CurrencyMention]] = defaultdict(list)
    for line in invoice_text.lines:
        for mention in _find_mentions(invoice_text, line, total_span):
            mentions_by_codes[
                CURRENCY_CODES_BY_SYMBOL.get(mention.currency_symbol, mention.currency_symbol)
            ].append(mention)
    if not mentions_by_codes:
        return _infer_unprinted_currency(countries, hinted_currency)
    # Rank by the highest-weighted mention, not the count, so a long table cannot override the
    # total's currency.
    strongest_mentions = {
        codes: max(mentions, key=lambda mention: mention.weight)
        for codes, mentions in mentions_by_codes.items()
    }
    codes, *alternatives = sorted(
        strongest_mentions,
        key=lambda key: (-strongest_mentions[key].weight, -len(mentions_by_codes[key])),
    )
    possible_codes, (_, span, weight) = codes.split(), strongest_mentions[codes]
    if span.line.is_scanned and span.text == "¥":
        possible_codes.append("INR")  # OCR reads the rupee sign as a yen sign.
    if len(possible_codes) > 1:
        selection = _resolve_shared_symbol(
            possible_codes, span, alternatives, hinted_currency, countries
        )
    else:
        is_local = codes in _get_local_currencies(countries)
        is_confident = weight >= _WEIGHT_AT_AMOUNT or not countries or is_local
        selection = FieldSelection(
            codes,
            span,
            CONFIDENCE_VERY_HIGH if is_confident else CONFIDENCE_LOW,
            is_confirmed=is_local or len(mentions_by_codes[codes]) > 1,
        )
    for alternative in alternatives:
        is_prominent = 2 * strongest_mentions[alternative].weight > weight
        if is_prominent and set(possible_codes).isdisjoint(alternative.split()):
            return replace(selection.cap_confidence(), runner_up=alternative.split()[0])
    return selection


def get_decimal_count(currency: str) -> int:
    """Return the number of decimals in cash amounts of `currency`, an ISO code."""
    from babel.core import get_global

    # Each entry is (digits, rounding, cash digits, cash rounding).
    fractions = get_global("currency_fractions")
    return int(fractions.get(currency, fractions["DEFAULT"])[2])


def _resolve_shared_symbol(
    possible_codes: list[str],
    span: Span,
    other_printed_codes: list[str],
    hinted_currency: str | None,
    countries: Sequence[str],
) -> FieldSelection:
    """Select which of `possible_codes` a shared symbol such as "$" denotes."""
    for source in (
        other_printed_codes,
        [hinted_currency] if hinted_currency else [],
        _get_local_currencies(countries),
    ):
        if matching_codes := [code for code in source if code in possible_codes]:
            runner_up = matching_codes[1] if matching_codes[1:] else None
            return FieldSelection(
                matching_codes[0],
                span,
                CONFIDENCE_LOW if runner_up else CONFIDENCE_HIGH,
                True,
                runner_up,
            )
    return FieldSelection(possible_codes[0], span, CONFIDENCE_VERY_LOW, runner_up=possible_codes[1])


def _infer_unprinted_currency(
    countries: Sequence[str], hinted_currency: str | None
) -> FieldSelection | None:
    local_currencies = [hinted_currency] if hinted_currency else _get_local_currencies(countries)
    if len(local_currencies) > 1:
        return FieldSelection(
            local_currencies[0], None, CONFIDENCE_VERY_LOW, runner_up=local_currencies[1]
        )
    return FieldSelection(local_currencies[0], None, CONFIDENCE_HIGH) if local_currencies else None


def _get_local_currencies(countries: Sequence[str]) -> list[str]:
    from babel.numbers import get_territory_currencies

    return list(dict.fromkeys(get_territory_currencies(country)[0] for country in countries))


def _find_mentions(
    invoice_text: InvoiceText, line: Line, total_span: Span | None
) -> Iterator[_CurrencyMention]:
    is_on_total_row = total_span is not None and line.row == total_span.line.row
    numbers_with_symbol = [
        number for number in invoice_text.numbers.get(line, ()) if number.currency_symbol
    ]
    for number in numbers_with_symbol:
        if number.currency_symbol and (
            not number.digits.isdecimal()
            or is_on_total_row
            or _is_unambiguous_symbol(number.currency_symbol)
        ):
            offset = line.text.index(number.currency_symbol, number.start)
            is_total = total_span is not None and total_span.has_overlap(
                Span(line, number.start, number.end)
            )
            span = Span(line, offset, offset + len(number.currency_symbol))
            yield _CurrencyMention(
                number.currency_symbol, span, _WEIGHT_AT_TOTAL if is_total else _WEIGHT_AT_AMOUNT
            )
    if "money" in line.concepts or (
        not numbers_with_symbol and ("$" in line.text or not line.text.isascii())
    ):
        yield from _find_standalone_mentions(invoice_text, line, is_on_total_row)
    if "currency" in line.concepts:
        yield from _find_labelled_iso_codes(invoice_text, line)


def _find_standalone_mentions(
    invoice_text: InvoiceText, line: Line, is_on_total_row: bool
) -> Iterator[_CurrencyMention]:
    currency_by_key = load_vocabulary().currency_by_key
    for term in line.terms:
        if term.key in currency_by_key:
            yield _CurrencyMention(
                currency_by_key[term.key], Span(line, term.start, term.end), _WEIGHT_LABELLED
            )
    for match in CURRENCY_SYMBOL.finditer(line.text):
        span = Span(line, *match.span())
        if {line.text[: span.start][-1:], line.text[span.end :][:1]} <= {"/", "-", "_"}:
            continue  # The letters are part of a reference, as in "WX/AUD/17".
        label = invoice_text.find_upper_label(span) if match[0] == line.text else None
        if invoice_text.find_side_label(span).take_last(2).has_concept("currency") or (
            label and label.has_concept("currency")
        ):
            yield _CurrencyMention(match[0], span, _WEIGHT_LABELLED)
        elif _is_unambiguous_symbol(match[0]) or not line.concepts.isdisjoint(
            {"total", "amount", "price"}
        ):
            yield _CurrencyMention(
                match[0], span, _WEIGHT_LABELLED if is_on_total_row else _WEIGHT_UNLABELLED
            )


def _find_labelled_iso_codes(
    invoice_text: InvoiceText, label_line: Line
) -> Iterator[_CurrencyMention]:
    """Yield a mention for any ISO 4217 code directly after the currency label in `label_line`."""
    from babel.core import get_global

    for line in (label_line, *invoice_text.get_right_lines(label_line)[:1]):
        code = line.words[-1].text
        if len(line.words) < 4 and code in get_global("all_currencies"):
            yield _CurrencyMention(
                code, Span(line, len(line.text) - len(code), len(line.text)), _WEIGHT_LABELLED
            )


def _is_unambiguous_symbol(symbol: str) -> bool:
    """Return whether `symbol` can only be a currency, unlike "Fr" (Friday) or "RM" (room)."""
    return not symbol.isalpha() or (len(symbol) > 2 and symbol not in _CODES_THAT_ARE_WORDS)
