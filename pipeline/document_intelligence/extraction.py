"""Extract with `prebuilt-invoice` or a type's custom model, after the local engine has run."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.document_intelligence.analysis_session import AnalysisResponse, AnalysisSession
from pipeline.document_intelligence.model_selection import get_extraction_model
from pipeline.domain.document_types import TypeDefinition
from pipeline.domain.fields import Extraction, Json, deserialize_extraction, serialize_extraction
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.validation.arithmetic import run_arithmetic_checks
from pipeline.domain.validation.business_rules import SupplierHistory, find_rule_violations
from pipeline.domain.validation.key_fields import check_key_fields
from pipeline.domain.validation.typed_values import TypedValues
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import open_pages
from shared.sql_connection import get_utc_now

SERVICE_REFUSED_CODE = "service-refused"


def extract_remotely(session: AnalysisSession, pages: Sequence[Page], local_json: Json) -> Json:
    """Return the local extraction `local_json` merged with the service's, or unchanged if no page
    is sent.
    """
    services, job, document_type = session.services, session.job, session.job.type or ""
    if (model := get_extraction_model(session.settings, document_type)) is None:
        return local_json
    local_result = deserialize_extraction(local_json)
    definition = get_catalog_snapshot(services).catalog.types.get(document_type)
    values = TypedValues(local_result, services.settings.policy.min_confidence)
    should_send = definition and (session.always_send or _has_reading_problems(definition, values))
    pages_to_send = [page for page in pages if should_send and not (page.blank or page.damage)]
    session.record_skipped_pages(model, len(pages) - len(pages_to_send))
    if not pages_to_send:
        return local_json
    with open_pages(services, job) as file:
        responses = session.analyze_pages(model, file, [pages_to_send])
    merged_result = _merge_responses(
        session, [response for response in responses if response.result], pages, values
    )
    refusals = (
        Finding(SERVICE_REFUSED_CODE, "reading", response.refusal)
        for response in responses
        if response.refusal
    )
    return serialize_extraction(
        replace(merged_result, findings=(*merged_result.findings, *refusals))
    )


def _has_reading_problems(definition: TypeDefinition, values: TypedValues) -> bool:
    """Return whether `values` would need review for how they were read.

    Ignore business findings.
    """
    document_type, local_result = definition.name, values.extraction
    findings = list(local_result.findings)
    if document_type in FINANCIAL_TYPES:
        violations = find_rule_violations(
            values,
            run_arithmetic_checks(document_type, values),
            SupplierHistory(),
            get_utc_now().date(),
        )
        findings += [
            *check_key_fields(document_type, values),
            *(violation.finding for violation in violations),
        ]
    has_missing_fields = any(
        not (local_result.get_value(name) or local_result.tables.get(name))
        for name in definition.required
    )
    is_empty = not (local_result.fields or local_result.tables)
    return has_missing_fields or is_empty or any(finding.kind == "reading" for finding in findings)


def _merge_responses(
    session: AnalysisSession,
    responses: Sequence[AnalysisResponse],
    pages: Sequence[Page],
    local_values: TypedValues,
) -> Extraction:
    # Imported lazily, so that a process that sends nothing does not load the invoice vocabulary.
    from pipeline.document_intelligence.form_mapper import map_form
    from pipeline.document_intelligence.invoice_mapper import map_invoice
    from pipeline.document_intelligence.reconciliation import merge_extractions

    document_type, local_result, min_confidence = (
        session.job.type or "",
        local_values.extraction,
        local_values.min_confidence,
    )
    if document_type in FINANCIAL_TYPES:
        remote_result = map_invoice(responses, pages, document_type, local_values)
    else:
        catalog = get_catalog_snapshot(session.services).catalog
        remote_result = map_form(responses, catalog, document_type, local_result, min_confidence)
    merged_result = merge_extractions(
        document_type, local_result, remote_result, min_confidence, session.always_send
    )
    if responses and not (merged_result.fields or any(merged_result.tables.values())):
        empty_finding = Finding(
            "nothing-found", "reading", "Document Intelligence found no values on it."
        )
        return replace(merged_result, findings=(*merged_result.findings, empty_finding))
    return merged_result
