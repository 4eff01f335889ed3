"""Reading findings for missing or low-confidence key fields and for malformed values."""

import re
from collections.abc import Iterator

from pipeline.domain.fields import Field
from pipeline.domain.findings import Finding
from pipeline.domain.validation.typed_values import TypedValues, is_amount_field

KEY_FIELDS = {
    "invoice": (
        "invoice_number",
        "issue_date",
        "supplier_name",
        "currency",
        "total_amount",
        "credit_note",
    ),
    "receipt": ("supplier_name", "issue_date", "total_amount"),
}
# The findings that a key field gets for being below the threshold.
LOW_CONFIDENCE_CODES = ("doubtful-field", "rival-values", "ambiguous-currency")
# Low confidence in these fields adds a note to a receipt but does not block it.
_OPTIONAL_RECEIPT_FIELDS = ("invoice_number", "currency")
# An alternative of this confidence is named in the finding.
_MIN_COMPETING_CONFIDENCE = 0.15
_FIELD_LABELS = {"credit_note": "credit note flag", "iban": "IBAN"}


def get_field_label(name: str) -> str:
    """Return the display label of the field `name`, for use inside a sentence."""
    return _FIELD_LABELS.get(name) or name.replace("_", " ").replace("vat ", "VAT ")


def check_key_fields(document_type: str, values: TypedValues) -> Iterator[Finding]:
    """Yield findings for missing, low-confidence and malformed fields in `values`."""
    for name in KEY_FIELDS[document_type]:
        if values.has_unresolved_finding(name):
            continue  # The extractor's finding is more specific.
        if not values.get_text(name):
            yield Finding(
                "missing-field", "reading", f"No {get_field_label(name)} was found.", name
            )
        elif not values.get_confidence(name) >= values.min_confidence:
            yield _explain_low_confidence(name, values.extraction.fields[name])
    for name in _OPTIONAL_RECEIPT_FIELDS if document_type == "receipt" else ():
        if values.find_low_confidence_field(name):
            message = f"The {get_field_label(name)} “{values.get_text(name)}” is not certain."
            yield Finding("doubtful-detail", "note", message, name)
    for name in values.extraction.fields:
        if expected_format := get_expected_format(name, values):
            message = (
                f"The {get_field_label(name)} “{values.get_text(name)}” is not {expected_format}."
            )
            yield Finding("malformed-field", "reading", message, name)


def _explain_low_confidence(name: str, cell: Field) -> Finding:
    label, value = get_field_label(name), cell.value.strip()
    competing_values = [
        f"“{alternative.value}”"
        for alternative in cell.alternatives
        if alternative.confidence >= _MIN_COMPETING_CONFIDENCE
    ]
    if competing_values:
        code = "ambiguous-currency" if name == "currency" else "rival-values"
        message = f"The {label} may be “{value}” or {' or '.join(competing_values)}."
    else:
        code = "doubtful-field"
        message = f"The {label} was read as “{value}”, but not with certainty."
    return Finding(code, "reading", " ".join((message, *cell.reasons)), name)


def get_expected_format(name: str, values: TypedValues) -> str | None:
    """Describe the expected format of field `name`, or return None if its value is valid or
    empty.
    """
    text = values.get_text(name)
    if not text:
        return None
    if is_amount_field(name) and values.get_amount(name) is None:
        return "an amount such as 1190.00"
    if name.endswith("_date") and values.get_date(name) is None:
        return "a date such as 2025-03-31"
    if name == "currency" and not re.fullmatch("[A-Z]{3}", text):
        return "a currency code such as EUR"
    if name == "credit_note" and text.lower() not in ("true", "false"):
        return "true or false"
    return None
