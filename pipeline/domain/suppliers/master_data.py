"""Records of the user's suppliers, companies and purchase orders, and matching against them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from pipeline.domain.fields import Json
from pipeline.domain.suppliers.accounts import has_account
from pipeline.domain.suppliers.evidence import SupplierEvidence
from pipeline.domain.suppliers.identity import is_misread_name
from pipeline.domain.suppliers.names import is_same_company, normalize_name
from pipeline.domain.suppliers.terms import (
    Term,
    TermKind,
    create_account_term,
    create_name_terms,
    create_term,
    create_vat_term,
    extract_digits,
)
from pipeline.domain.validation.typed_values import normalize_identifier


class MasterList(StrEnum):
    """A list of master data. The value is its file name without ".csv"."""

    SUPPLIERS = "suppliers"
    COMPANIES = "companies"
    PURCHASE_ORDERS = "purchase_orders"


@dataclass(frozen=True)
class MasterRecord:
    list_name: MasterList
    supplier_id: str = ""
    names: list[str] = field(default_factory=list)
    vat_numbers: list[str] = field(default_factory=list)
    accounts: list[str] = field(default_factory=list)
    is_blocked: bool = False
    # Only a purchase order has these.
    number: str = ""
    amount: str = ""
    currency: str = ""

    def iterate_terms(self) -> Iterator[Term]:
        if self.list_name == MasterList.PURCHASE_ORDERS:
            yield create_order_term(self.number)
            return
        if self.supplier_id:
            yield create_supplier_id_term(self.supplier_id)
        for name in self.names:
            yield from create_name_terms(name)
        for vat_number in self.vat_numbers:
            yield create_vat_term(vat_number)
            yield create_term(TermKind.REGISTRATION, extract_digits(vat_number))
        yield from map(create_account_term, self.accounts)

    def has_vat_number(self, vat_number: str) -> bool:
        term_ids = {create_vat_term(listed_number).id for listed_number in self.vat_numbers}
        return bool(vat_number) and create_vat_term(vat_number).id in term_ids

    def has_name(self, name: str) -> bool:
        return any(is_same_company(name, listed_name) for listed_name in self.names)


@dataclass(frozen=True)
class MasterDataMatches:
    """The lists that are present, and their records that share a term with a document."""

    lists: frozenset[MasterList] = frozenset()
    records: Sequence[MasterRecord] = ()

    def select_records(self, list_name: MasterList) -> list[MasterRecord]:
        return [record for record in self.records if record.list_name == list_name]


def normalize_code(code: str) -> str:
    """Return the id or order number `code` without case, punctuation and leading zeros."""
    return normalize_identifier(code).lstrip("0") or code


def create_supplier_id_term(supplier_id: str) -> Term:
    return create_term(TermKind.SUPPLIER_ID, supplier_id)


def create_order_term(number: str) -> Term:
    return create_term(TermKind.ORDER, extract_digits(number) or normalize_code(number))


def match_suppliers(
    evidence: SupplierEvidence, records: Sequence[MasterRecord]
) -> list[MasterRecord]:
    """Return the `records` that match `evidence` best. More than one means it is ambiguous.

    An account only breaks a tie, because anyone can print a listed supplier's account.
    """
    key = normalize_name(evidence.name)

    def rank_record(record: MasterRecord) -> tuple[bool, ...]:
        return (
            record.has_vat_number(evidence.vat_number),
            record.has_name(evidence.name),
            bool(key) and key in map(normalize_name, record.names),
            any(is_misread_name(evidence, name) for name in record.names),
        )

    ranked_records = [
        ((*rank, any(has_account(record.accounts, item) for item in evidence.accounts)), record)
        for record in records
        if any(rank := rank_record(record))
    ]
    best_rank = max((rank for rank, _ in ranked_records), default=None)
    return [record for rank, record in ranked_records if rank == best_rank]


def match_company(
    name: str, vat_number: str, records: Sequence[MasterRecord]
) -> MasterRecord | None:
    """Return the record with `vat_number`, or else one with `name` and no other VAT number."""
    matches = [record for record in records if record.has_vat_number(vat_number)] or [
        record
        for record in records
        if record.has_name(name) and not (vat_number and record.vat_numbers)
    ]
    return max(matches, key=lambda record: record.has_name(name), default=None)


class IndexedRecord(NamedTuple):
    """A serialized record with its terms. `id` is a digest of both."""

    id: int
    content: Json
    search_text: str
    term_ids: list[int]
