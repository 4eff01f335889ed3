"""Detect an invoice that corrects an earlier one, so that the two are not both paid."""

from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.database import fingerprints, results
from pipeline.domain.fields import Extraction
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.states import State
from pipeline.domain.validation.suppliers import compute_duplicate_keys
from pipeline.domain.validation.typed_values import TypedValues

# UNTDID 1001: corrected invoices, and their self-billed and factored forms.
_CORRECTION_CODES = {"384", "471", "472", "473"}
_COMMERCIAL_INVOICE_CODE = "380"


def check_correction(
    connection: Connection, job: Job, extraction: Extraction, predecessors: Sequence[Job]
) -> tuple[tuple[Finding, ...], dict[str, int]]:
    """Return a finding if `job` corrects a known invoice, and the fingerprint ranks to store.

    A correction takes the corrected invoice's duplicate key. If that invoice arrives later, or
    concurrently, it therefore waits as a duplicate.
    """
    values = TypedValues(extraction)
    number, type_code = values.get_text("preceding_invoice_number"), values.get_text("type_code")
    is_declared = type_code in _CORRECTION_CODES
    # Peppol has no correction code, so a replacement is an ordinary invoice with a reference. A
    # final invoice has one too, but deducts what was prepaid.
    may_be_replacement = type_code == _COMMERCIAL_INVOICE_CODE and not (
        values.is_credit_note or values.get_amount("prepaid_amount")
    )
    if not (number and values.get_text("supplier_name") and (is_declared or may_be_replacement)):
        return (), {}
    reference = Extraction(
        {
            "supplier_name": extraction.fields["supplier_name"],
            "invoice_number": extraction.fields["preceding_invoice_number"],
        }
    )
    keys = compute_duplicate_keys("invoice", reference)
    matches = fingerprints.find_matches(connection, job.id, keys)
    predecessor_ids = {predecessor.id for predecessor in predecessors}
    findings = [
        Finding(
            "corrects-invoice",
            "business",
            f"It corrects invoice {number}, which was received in {earlier_job.title} "
            f"({earlier_job.id[:SHORT_ID_LENGTH]}). Make sure that only one of them is paid.",
            "preceding_invoice_number",
        )
        for earlier_job in matches.earlier_jobs
        if earlier_job.id not in predecessor_ids and earlier_job.state != State.REJECTED
        if is_declared or not _is_partial_invoice(connection, earlier_job)
    ]
    return tuple(findings[:1]), matches.rank_by_digest


def _is_partial_invoice(connection: Connection, job: Job) -> bool:
    """Return whether `job` has a type code of its own, such as that of a prepayment invoice."""
    result = results.get_result(connection, job.id)
    type_code = result.machine.get_value("type_code") if result else None
    return type_code not in (None, _COMMERCIAL_INVOICE_CODE, *_CORRECTION_CODES)
