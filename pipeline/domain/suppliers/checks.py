"""Fraud checks against the supplier's history and the master data.

The findings are business findings at any confidence, so confirming the values does not clear them.
"""

from collections.abc import Iterator, Sequence

from pipeline.domain.findings import Finding
from pipeline.domain.suppliers.accounts import has_account, is_iban, is_same_account
from pipeline.domain.suppliers.evidence import SupplierEvidence
from pipeline.domain.suppliers.identity import is_misread_name
from pipeline.domain.suppliers.master_data import MasterList, MasterRecord
from pipeline.domain.suppliers.names import has_other_legal_form, is_near_miss, normalize_name
from pipeline.domain.suppliers.terms import Term, TermKind, create_term
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier

# The findings that an approval of another document or new master data can resolve.
SUPPLIER_FINDING_CODES = frozenset(
    (
        *("changed-bank-account", "account-of-other-supplier", "similar-supplier-name"),
        *("vat-number-of-other-supplier", "bad-vat-number", "bad-iban", "same-vat-number"),
        "contact-of-other-supplier",
    )
)
MASTER_DATA_FINDING_CODES = frozenset(
    (
        *("unknown-supplier", "blocked-supplier", "wrong-buyer", "own-company-as-supplier"),
        *("unknown-purchase-order", "purchase-order-exceeded"),
        *("changed-bank-account", "account-of-other-supplier", "similar-supplier-name"),
        "contact-of-other-supplier",
    )
)
# The (code, field) of findings about one value, which stay accepted for that supplier and value.
_ACCEPTABLE_FINDINGS = (
    ("bad-vat-number", "supplier_vat_number"),
    ("bad-vat-number", "buyer_vat_number"),
    ("same-vat-number", "supplier_vat_number"),
    ("bad-iban", "iban"),
)
_MAX_NAMED_ACCOUNT_COUNT = 3


def create_acceptance_terms(values: TypedValues) -> dict[tuple[str, str], Term]:
    """Return, by (code, field), the term that records the acceptance of that finding."""
    return {
        (code, name): create_term(TermKind.ACCEPTED_FINDING, f"{code} {name} {value}")
        for code, name in _ACCEPTABLE_FINDINGS
        if (value := normalize_identifier(values.get_text(name)))
    }


def check_accounts(
    accounts: Sequence[str], known_accounts: Sequence[str], is_listed: bool
) -> Iterator[Finding]:
    """Yield a finding if one of `accounts` is not among `known_accounts`, which may be empty."""
    new_accounts = [account for account in accounts if not has_account(known_accounts, account)]
    if not new_accounts:
        return
    known_text = ", ".join(sorted(known_accounts)[:_MAX_NAMED_ACCOUNT_COUNT])
    comparison = (
        f"differs from this supplier's {'listed' if is_listed else 'earlier'} {known_text}"
        if known_accounts
        else "is the first to be recorded for this known supplier"
    )
    message = (
        f"The bank account {', '.join(new_accounts)} {comparison}. "
        "Confirm it with a contact you already know."
    )
    yield Finding("changed-bank-account", "business", message, "iban")


def check_account_owners(
    accounts: Sequence[str], owners: Sequence[tuple[str, str]]
) -> Iterator[Finding]:
    """Yield a finding for each of `accounts` in `owners`, a list of (account, supplier name)."""
    for account in accounts:
        # A number without a bank code is not unique.
        is_unique = is_iban(account) or "/" in account
        names = [name for other_account, name in owners if is_same_account(account, other_account)]
        if is_unique and names:
            message = f"The bank account {account} belongs to another supplier, “{min(names)}”."
            yield Finding("account-of-other-supplier", "business", message, "iban")


def report_vat_number_owner(vat_number: str, owner_name: str) -> Finding:
    message = f"The VAT number {vat_number} belongs to another supplier, “{owner_name}”."
    return Finding("vat-number-of-other-supplier", "business", message, "supplier_vat_number")


def report_contact_owner(owner_name: str) -> Finding:
    message = (
        f"This new supplier has contact details of the known supplier “{owner_name}”, but another "
        "bank account. Confirm it with a contact you already know."
    )
    return Finding("contact-of-other-supplier", "business", message, "iban")


def check_similar_names(
    evidence: SupplierEvidence, own_names: Sequence[str], other_names: Sequence[str]
) -> Iterator[Finding]:
    """Yield a finding if the printed name is new and a near miss of a known name.

    `own_names` are those of the document's supplier. OCR errors explain only a near miss of these.
    """
    name = evidence.printed_name
    similar_names = [known for known in own_names if normalize_name(known) == normalize_name(name)]
    is_scanned = evidence.possible_ocr_errors != "none"
    if any(is_scanned or not has_other_legal_form(name, known) for known in similar_names) or any(
        is_misread_name(evidence, own_name) for own_name in own_names
    ):
        return
    similar_names += [known for known in (*own_names, *other_names) if is_near_miss(name, known)]
    if similar_name := min(similar_names, default=None):
        message = f"The name “{name}” resembles that of the known supplier “{similar_name}”."
        yield Finding("similar-supplier-name", "business", message, "supplier_name")


def check_listed_supplier(
    evidence: SupplierEvidence, matches: Sequence[MasterRecord], is_invoice: bool
) -> Iterator[Finding]:
    """Yield the findings for the `matches` of `evidence` in suppliers.csv."""
    for record in matches:
        if record.is_blocked:
            message = f"The supplier “{record.names[0]}” ({record.supplier_id}) is blocked."
            yield Finding("blocked-supplier", "business", message, "supplier_name")
    if not is_invoice:
        return
    if not matches:
        problem = "is not in suppliers.csv"
    elif len(matches) > 1:
        supplier_ids = ", ".join(sorted(record.supplier_id for record in matches)[:5])
        problem = (
            f"matches several entries of suppliers.csv ({supplier_ids}). Enter its supplier id"
        )
    elif (
        evidence.vat_number and matches[0].vat_numbers and not _has_listed_vat(evidence, matches[0])
    ):
        problem = (
            f"has the VAT number {evidence.vat_number}, which suppliers.csv does not list for it"
        )
    else:
        return
    subject = f"The supplier “{evidence.name}”" if evidence.name else "The supplier"
    yield Finding("unknown-supplier", "business", f"{subject} {problem}.", "supplier_name")


def _has_listed_vat(evidence: SupplierEvidence, record: MasterRecord) -> bool:
    """Return whether a listed VAT number is printed, possibly beside a domestic tax number."""
    return record.has_vat_number(evidence.vat_number) or any(
        record.has_vat_number(term.value)
        for term in evidence.contact_terms
        if term.kind == TermKind.REGISTRATION
    )


def report_wrong_buyer(values: TypedValues) -> Finding:
    buyer = " ".join(filter(None, map(values.get_text, ("buyer_name", "buyer_vat_number"))))
    message = (
        f"The buyer “{buyer}” is not in {MasterList.COMPANIES}.csv."
        if buyer
        else f"It names none of the companies in {MasterList.COMPANIES}.csv as the buyer."
    )
    return Finding("wrong-buyer", "business", message, "buyer_name")


def report_own_company(company: MasterRecord) -> Finding:
    message = f"The supplier is one of your own companies, “{company.names[0]}”."
    return Finding("own-company-as-supplier", "business", message, "supplier_name")
