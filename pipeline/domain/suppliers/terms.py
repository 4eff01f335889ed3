"""Index terms, by which documents, suppliers and master data records find each other."""

import re
from collections.abc import Iterator
from datetime import date
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from pipeline.domain.suppliers.accounts import build_account_key
from pipeline.domain.suppliers.names import build_skeleton, hash_key_parts, normalize_name

_MAX_VALUE_LENGTH = 200
_MIN_FUZZY_LENGTH, _MAX_FRAGMENT_LENGTH = 5, 8


class TermKind(StrEnum):
    NAME = "name"
    # Half of a name. One edit leaves the other half intact.
    NAME_FRAGMENT = "name-fragment"
    SUPPLIER_ID = "supplier-id"
    VAT_NUMBER = "vat-number"
    REGISTRATION = "registration"
    ACCOUNT = "account"
    DOMAIN = "domain"
    PHONE = "phone"
    ADDRESS = "address"
    LETTERHEAD = "letterhead"
    ACCEPTED_FINDING = "accepted-finding"
    INVOICE_NUMBER = "invoice-number"
    # An invoice number with its total, and the same without a prefix or suffix.
    SALE = "sale"
    SALE_STEM = "sale-stem"
    # The amount that a document charges to a purchase order.
    ORDER = "order"


class Term(NamedTuple):
    id: int
    kind: TermKind
    value: str


class Posting(NamedTuple):
    """A stored occurrence of a term in one supplier's document."""

    term: Term
    rank: int
    supplier_key: str
    # None for a migrated hint.
    job_id: str | None
    # False if the document has been superseded, retracted or refused since.
    is_active: bool
    issue_date: date | None


def convert_digest_to_id(digest: str) -> int:
    """Return the first 60 bits of the hexadecimal `digest`, which fit in a BIGINT column."""
    return int(digest[:15], 16)


# Validation lists a document's terms several times, and a supplier's terms recur.
@lru_cache(maxsize=4096)
def create_term(kind: TermKind, key: object, value: str | None = None) -> Term:
    """Return the term that is indexed by `key` and stores `value`, which defaults to `key`."""
    # The id of a name is a prefix of the supplier key that is derived from that name.
    digest = hash_key_parts(key) if kind == TermKind.NAME else hash_key_parts(kind, key)
    stored_value = str(key) if value is None else value
    return Term(
        convert_digest_to_id(digest),
        kind,
        stored_value.encode(errors="ignore")[:_MAX_VALUE_LENGTH].decode(errors="ignore"),
    )


def create_account_term(account: str) -> Term:
    return create_term(TermKind.ACCOUNT, build_account_key(account), account)


def extract_digits(identifier: str) -> str:
    """Return the digits of `identifier` without leading zeros, which spreadsheets remove."""
    return re.sub(r"\D", "", identifier).lstrip("0")


def create_vat_term(vat_number: str) -> Term:
    """Return a term that is equal with and without the country prefix of `vat_number`."""
    return create_term(TermKind.VAT_NUMBER, extract_digits(vat_number) or vat_number, vat_number)


def create_name_terms(name: str, max_length_difference: int = 0) -> list[Term]:
    """Return the terms of `name`. For a query, set `max_length_difference` to find near misses."""
    key = normalize_name(name)
    fragments = create_fragment_terms(key, name, max_length_difference)
    return [create_term(TermKind.NAME, key, name), *fragments] if key else []


def create_fragment_terms(key: str, name: str, max_length_difference: int) -> Iterator[Term]:
    skeleton = build_skeleton(key)
    min_length = max(_MIN_FUZZY_LENGTH, len(skeleton) - max_length_difference)
    lengths = range(min_length, len(skeleton) + max_length_difference + 1)
    # The name's length makes a short fragment selective. A long fragment does not need it.
    for length in {min(length, 2 * _MAX_FRAGMENT_LENGTH) for length in lengths}:
        size = length // 2
        for fragment in (f"{skeleton[:size]}>{length}", f"{length}<{skeleton[-size:]}"):
            yield create_term(TermKind.NAME_FRAGMENT, fragment, name)
