"""Detect a document's number format, day-month order and currency."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import permutations

from pipeline.domain.pages import Page
from pipeline.domain.parsing.amounts import infer_decimal_separator
from pipeline.engines.invoices.countries import (
    constrain_countries,
    count_country_evidence,
    is_day_first_country,
)
from pipeline.engines.invoices.currency import get_decimal_count, select_currency
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Line
from pipeline.engines.invoices.vocabulary import load_vocabulary

_DAY_COUNT = re.compile(r"(?<![\d.,/-])\d{1,3}(?![\d%]|[.,/-]\d)")
_MAX_DATES = 40
# Currencies of countries in which the month may come first.
_MONTH_FIRST_CURRENCIES = {"USD", "CAD", "PHP", "JPY", "CNY"}


@dataclass(frozen=True)
class LocaleConventions:
    """A document's locale conventions.

    An attribute is None if the document does not determine it.
    """

    decimal_separator: str | None
    day_first: bool | None
    currency: str | None


def detect_locale_conventions(pages: Sequence[Page]) -> LocaleConventions:
    """Detect the conventions of `pages` that `parse_amount` and `parse_date` need."""
    evidence = LocaleEvidence(InvoiceText(pages))
    countries = evidence.infer_countries()
    currency = select_currency(evidence.invoice_text, countries, None, None)
    return LocaleConventions(
        evidence.decimal_separator,
        evidence.infer_day_first(countries, currency),
        _get_unambiguous_currency(currency),
    )


class LocaleEvidence:
    """Evidence of a document's language, country, and number and date formats."""

    def __init__(self, invoice_text: InvoiceText) -> None:
        self.invoice_text = invoice_text

    @cached_property
    def language(self) -> str | None:
        """The document's language. English has less weight because bilingual forms also use it."""
        language_by_key = load_vocabulary().language_by_key
        keys = {term.key for line in self.invoice_text.lines for term in line.terms}
        votes = Counter(
            language_by_key[key] for key in keys if len(key) > 3 and key in language_by_key
        )
        english_votes = votes.pop("en", 0)
        # A short page has mostly shared terms such as "Total", so the title's language decides.
        title_languages = {
            language_by_key.get(key) for key in keys if len(key) > 3 and _is_document_name(key)
        }
        if (
            len(title_languages) == 1
            and (title_language := title_languages.pop())
            and votes[title_language] == max(votes.values(), default=0) > 0
        ):
            return title_language
        other_language = _get_dominant_key(votes)
        if other_language and (
            votes[other_language] > english_votes
            or (votes[other_language] >= 4 and 2 * votes[other_language] > english_votes)
        ):
            return other_language
        return "en" if english_votes else None

    def infer_countries(self, buyer_lines: Collection[Line] = ()) -> list[str]:
        """Return the supplier's possible countries.

        Use `buyer_lines` only if no other line indicates one or rules out the buyer's.
        """
        supplier_lines = [line for line in self.invoice_text.lines if line not in buyer_lines]
        if countries := _rank_countries(count_country_evidence(supplier_lines)):
            return countries
        buyer_countries = _rank_countries(count_country_evidence(buyer_lines))
        return constrain_countries(buyer_countries, supplier_lines) if buyer_countries else []

    @cached_property
    def decimal_separator(self) -> str | None:
        """The decimal separator that the amounts imply, else the one that the currency's number of
        decimals implies, else the one that country and language share.
        """
        separator_counts = Counter(
            separator
            for line in self.invoice_text.numbers
            for number in self.invoice_text.find_amounts(line)
            if (separator := infer_decimal_separator(number.digits))
        )
        if dominant_separator := _get_dominant_key(separator_counts):
            return dominant_separator
        if currency_separator := self._infer_separator_from_currency():
            return currency_separator
        locale_separators = {
            _get_locale_decimal_separator(f"und_{country}") for country in self.infer_countries()
        }
        if self.language:
            locale_separators.add(_get_locale_decimal_separator(self.language))
        return locale_separators.pop() if len(locale_separators) == 1 else None

    def _infer_separator_from_currency(self) -> str | None:
        """Return the decimal separator if the currency has no or three decimals, so that "6.875"
        has only one valid value.
        """
        separators = Counter(
            number.digits[-4]
            for numbers in self.invoice_text.numbers.values()
            for number in numbers
            if not number.is_percent and number.digits[-4:-3] in (".", ",")
        )
        if not (separator := _get_dominant_key(separators)):
            return None
        currency = _get_unambiguous_currency(
            select_currency(self.invoice_text, self.infer_countries(), None, None)
        )
        decimal_count = get_decimal_count(currency) if currency else None
        if decimal_count == 0:
            return "," if separator == "." else "."
        # Of the currencies with three decimals, only the Tunisian dinar has a decimal comma.
        is_decimal = decimal_count == 3 and (separator == "." or currency == "TND")
        return separator if is_decimal else None

    def infer_day_first(
        self,
        countries: Sequence[str],
        currency: FieldSelection | None,
        hinted_day_first: bool | None = None,
    ) -> bool | None:
        """Return whether dates are day-first, or None if undetermined.

        Use the dates themselves first, then `hinted_day_first`, then the language, `countries` and
        `currency`.
        """
        numeric_dates = [
            located_date.date_match
            for located_date in self.invoice_text.dates
            if located_date.date_match.separator
        ]
        separators = {
            date_match.separator for date_match in numeric_dates if date_match.is_ambiguous
        } or {date_match.separator for date_match in numeric_dates}
        implied_orders = {
            date_match.day_first is not None
            for date_match in numeric_dates
            if date_match.separator in separators
            and None in (date_match.day_first, date_match.month_first)
        }
        if implied_orders:
            return implied_orders.pop() if len(implied_orders) == 1 else None
        for order in (self._infer_order_from_related_dates(), hinted_day_first):
            if order is not None:
                return order
        country_orders = {is_day_first_country(country) for country in countries}
        if self.language not in (None, "en") or separators == {"."}:
            return None if country_orders == {False} else True
        currency_code = _get_unambiguous_currency(currency)
        if not country_orders:
            # A national currency implies the country. EUR is invoiced from any country.
            return True if currency_code not in (None, "EUR", *_MONTH_FIRST_CURRENCIES) else None
        if (
            currency_code
            and len(country_orders) == 1
            and (True in country_orders) == (currency_code in _MONTH_FIRST_CURRENCIES)
        ):
            # The currency conflicts with the country (USD from Europe, GBP from the US), so either
            # order is possible.
            return None
        return country_orders.pop() if len(country_orders) == 1 else None

    def _infer_order_from_related_dates(self) -> bool | None:
        """Return the `day_first` value for which a date matches a spelled-out date, or two dates
        differ by the payment term. Return None if both values or neither do.
        """
        dates = {
            located_date.date_match[2:]: located_date.date_match
            for located_date in self.invoice_text.dates[:_MAX_DATES]
        }.values()
        term_days = find_payment_term_days(self.invoice_text)
        unambiguous_dates = {
            date_match.day_first for date_match in dates if not date_match.separator
        }
        consistent_orders = []
        for order in (True, False):
            days: set[date] = {
                day for date_match in dates if (day := date_match.resolve_date(order))
            }
            is_repeated = any(
                date_match.is_ambiguous and date_match.resolve_date(order) in unambiguous_dates
                for date_match in dates
            )
            if is_repeated or any(
                (later_date - earlier_date).days in term_days
                for earlier_date, later_date in permutations(days, 2)
            ):
                consistent_orders.append(order)
        return consistent_orders[0] if len(consistent_orders) == 1 else None


def _is_document_name(key: str) -> bool:
    return not load_vocabulary().concepts.get(key, frozenset()).isdisjoint(DOCUMENT_CONCEPTS)


def find_payment_term_days(invoice_text: InvoiceText) -> set[int]:
    """Return the day counts in payment terms such as "Net 30" or "zahlbar innerhalb 14 Tagen"."""
    day_counts = set()
    for line in invoice_text.numbers:
        for term in line.terms if not line.concepts.isdisjoint({"days", "net"}) else ():
            if "days" in term.concepts:
                day_counts.update(
                    _DAY_COUNT.findall(line.text[max(0, term.start - 5) : term.start])
                )
            elif term.key == "net" and (days := _DAY_COUNT.match(line.text[term.end :].lstrip())):
                day_counts.add(days[0])
    return {int(days) for days in day_counts} - {0}


def _get_unambiguous_currency(currency: FieldSelection | None) -> str | None:
    return currency.value if currency and not currency.runner_up else None


def _rank_countries(votes: Counter[str]) -> list[str]:
    """Return the dominant country of `votes`, or else all of them, most votes first."""
    if dominant_country := _get_dominant_key(votes):
        return [dominant_country]
    return sorted(votes, key=lambda code: (-votes[code], code))


def _get_dominant_key(votes: Counter[str]) -> str | None:
    """Return the key of `votes` with more than twice the count of any other key, or None."""
    top_entries = votes.most_common(2)
    if not top_entries or (len(top_entries) == 2 and top_entries[0][1] <= 2 * top_entries[1][1]):
        return None
    return top_entries[0][0]


def _get_locale_decimal_separator(locale: str) -> str:
    from babel import Locale

    return str(Locale.parse(locale).number_symbols["latn"]["decimal"])
