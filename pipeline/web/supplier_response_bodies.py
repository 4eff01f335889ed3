"""The response models of the supplier routes."""

from msgspec import Struct

from pipeline.domain.states import State


class SupplierSummary(Struct, kw_only=True):
    id: str
    name: str
    names: list[str]
    supplier_ids: list[str]
    vat_numbers: list[str]
    accounts: list[str]
    published: int
    published_without_review: int
    waiting: int
    share_without_review: float | None


class SupplierList(Struct, kw_only=True):
    suppliers: list[SupplierSummary]
    next_offset: int | None


class SupplierProfile(Struct, kw_only=True):
    approval_count: int
    fields: list[str]


class SupplierDocument(Struct, kw_only=True):
    id: str
    title: str
    state: State
    superseded_by: str | None
    issue_date: str | None
    amount: float | None
    currency: str | None
    grade: str | None
    approved_by: str | None


class SupplierDetails(SupplierSummary, kw_only=True):
    profile: SupplierProfile
    documents: list[SupplierDocument]


class SupplierSuggestion(Struct, kw_only=True):
    """`supplier_id` is null for a supplier that is not in suppliers.csv."""

    name: str
    supplier_id: str | None


class SuggestionList(Struct, kw_only=True):
    suggestions: list[SupplierSuggestion]
