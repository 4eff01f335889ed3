"""Detection of one sale that is billed again under a brand or with an affix on its number."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from pipeline.domain.parsing.normalization import fold_text
from pipeline.domain.suppliers.evidence import SupplierEvidence
from pipeline.domain.suppliers.terms import Posting, Term, TermKind, create_term, extract_digits
from pipeline.domain.validation.typed_values import TypedValues

_TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+")
_MAX_TOKEN_COUNT = 8
# A numeric affix on an invoice that is at least this much later is a period or an instalment.
_MIN_BILLING_PERIOD_DAYS = 25


@dataclass(frozen=True)
class Sale:
    # The runs of letters and of digits in the invoice number, without leading zeros.
    tokens: tuple[str, ...]
    total: Decimal
    is_credit_note: bool
    issue_date: date | None
    # Two sales that differ in one of these are from different suppliers.
    vat_digits: str
    account: str

    def list_terms(self) -> list[Term]:
        """Return the terms to store."""
        return [
            self._create_number_term(),
            *self._create_terms(TermKind.SALE, [self.tokens]),
            *self._create_terms(TermKind.SALE_STEM, _list_stems(self.tokens)),
        ]

    def list_query_terms(self) -> list[Term]:
        """Return the terms of numbers that equal, extend or shorten this one."""
        return [
            self._create_number_term(),
            *self._create_terms(TermKind.SALE, [self.tokens, *_list_stems(self.tokens)]),
            *self._create_terms(TermKind.SALE_STEM, [self.tokens]),
        ]

    def _create_number_term(self) -> Term:
        number = " ".join(self.tokens)
        return create_term(TermKind.INVOICE_NUMBER, (number, self.is_credit_note), number)

    def _create_terms(self, kind: TermKind, numbers: Iterable[tuple[str, ...]]) -> list[Term]:
        value = f"{self.vat_digits}|{self.account}|{' '.join(self.tokens)}"
        return [
            create_term(kind, (" ".join(tokens), str(self.total), self.is_credit_note), value)
            for tokens in numbers
        ]


def create_sale(values: TypedValues, evidence: SupplierEvidence) -> Sale | None:
    tokens = _TOKEN_PATTERN.findall(fold_text(values.get_text("invoice_number")))
    total = values.get_amount("total_amount")
    if total is None or not 0 < len(tokens) <= _MAX_TOKEN_COUNT:
        return None
    return Sale(
        tuple(token.lstrip("0") or "0" for token in tokens),
        abs(total).normalize(),
        values.is_credit_note,
        values.get_date("issue_date"),
        extract_digits(evidence.vat_number),
        evidence.accounts[0] if evidence.accounts else "",
    )


def find_same_sale(sale: Sale, supplier_key: str | None, postings: Iterable[Posting]) -> str | None:
    """Return the job id of the first of `postings` that bills `sale`, or None."""
    term_ids = {term.id for term in sale.list_query_terms()}
    return next(
        (
            posting.job_id
            for posting in postings
            if posting.term.id in term_ids and _is_same_sale(sale, supplier_key, posting)
        ),
        None,
    )


def _is_same_sale(sale: Sale, supplier_key: str | None, posting: Posting) -> bool:
    if posting.term.kind == TermKind.INVOICE_NUMBER:
        return posting.supplier_key == supplier_key
    vat_digits, account, number = [*posting.term.value.split("|"), "", ""][:3]
    if posting.supplier_key != supplier_key:
        has_conflict = any(
            value and other_value and value != other_value
            for value, other_value in ((sale.vat_digits, vat_digits), (sale.account, account))
        )
        is_same_number = number == " ".join(sale.tokens)
        return is_same_number and sale.issue_date == posting.issue_date and not has_conflict
    affix = set(sale.tokens) ^ set(number.split())
    if sale.issue_date and posting.issue_date and any(map(str.isdigit, affix)):
        return abs(sale.issue_date - posting.issue_date).days < _MIN_BILLING_PERIOD_DAYS
    return True


def _list_stems(tokens: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return `tokens` without up to two leading and trailing tokens, if a digit remains."""
    stems = (
        tokens[start : len(tokens) - suffix_length]
        for start in range(3)
        for suffix_length in range(min(3, len(tokens)))
        if start or suffix_length
    )
    return [stem for stem in dict.fromkeys(stems) if any(map(str.isdigit, stem))]
