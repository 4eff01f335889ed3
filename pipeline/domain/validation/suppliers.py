"""Duplicate keys, which also match documents that are still waiting for review."""

import re
from collections.abc import Sequence

from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.suppliers.names import hash_key_parts, merge_ocr_confusables, normalize_name
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier

_TIME_PATTERN = re.compile(r"[0-2]\d:[0-5]\d(?::[0-5]\d)?|\d:[0-5]\d")

_HOMOGLYPHS = str.maketrans("oil", "011")
# Name variants use only a prefix of this length, which bounds the number of keys.
_NAME_PREFIX_LENGTH = 12


def compute_duplicate_keys(
    document_type: str, extraction: Extraction, pages: Sequence[Page] = ()
) -> list[str]:
    """Return the duplicate keys of `extraction`. Documents that share any key are duplicates.

    Times of day found in `pages` distinguish receipts that have no number.
    """
    values = TypedValues(extraction)
    name = normalize_name(values.get_text("supplier_name"))
    number = "".join(split_folded_words(values.get_text("invoice_number")))
    issue_date, total = values.get_date("issue_date"), values.get_amount("total_amount")
    keys: list[tuple[object, ...]] = []
    # Receipt numbers are reused, so only invoices are identified by supplier and number alone.
    if document_type == "invoice" and name and number:
        keys.append(("number", name, number.translate(_HOMOGLYPHS).lstrip("0")))
    if document_type == "receipt" and (
        not number or values.find_low_confidence_field("invoice_number")
    ):
        discriminator = "at " + " ".join(
            time for page in pages for time in _TIME_PATTERN.findall(page.text)
        )
    else:
        discriminator = merge_ocr_confusables(number).lstrip("0")
    if discriminator and issue_date and total is not None:
        sale_key = (discriminator, issue_date, abs(total).normalize())
        keys += [("name", variant, *sale_key) for variant in _generate_name_variants(name)]
        # One invoice may have the legal name in its XML and a brand name in its printed form.
        keys += [
            (field, identifier, *sale_key)
            for field in ("supplier_vat_number", "iban")
            if (identifier := normalize_identifier(values.get_text(field)))
        ]
    return sorted({hash_key_parts(values.is_credit_note, *key) for key in keys})


def _generate_name_variants(name: str) -> set[str]:
    """Return `name` and its single-deletion variants. Names within one edit share a variant."""
    name = merge_ocr_confusables(name)
    if len(name) < 5:
        return {name} if name else set()
    deletion_variants = (name[:index] + name[index + 1 :] for index in range(_NAME_PREFIX_LENGTH))
    return {variant[:_NAME_PREFIX_LENGTH] for variant in (name, *deletion_variants)}
