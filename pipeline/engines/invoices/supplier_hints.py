"""The extractor's view of what approvals and master data say about the supplier."""

from collections.abc import Sequence

import msgspec

from pipeline.domain.fields import Json
from pipeline.domain.suppliers.knowledge import SupplierKnowledge
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.occurrences import (
    build_label_key,
    build_pattern,
    compare_labels,
)
from pipeline.engines.invoices.text_layout import Span, TextLayout

_AMOUNT_FIELDS = ("total_amount", "net_amount", "tax_amount", "amount_due")
_REFERENCE_FIELDS = ("invoice_number", "purchase_order")
# The labels of amounts resemble each other more than those of numbers do.
_MIN_AMOUNT_LABEL_SIMILARITY, _MIN_REFERENCE_LABEL_SIMILARITY = 0.75, 0.5


class SupplierHint(SupplierKnowledge):
    def find_amount_fields(self, span: Span, layout: TextLayout) -> set[str]:
        """Return the amount fields for which an approved document had the label of `span`."""
        return self._find_fields(_AMOUNT_FIELDS, span, layout, _MIN_AMOUNT_LABEL_SIMILARITY)

    def find_reference_fields(self, span: Span, layout: TextLayout) -> set[str]:
        """Return the number fields for which an approved document had the label of `span`."""
        return self._find_fields(_REFERENCE_FIELDS, span, layout, _MIN_REFERENCE_LABEL_SIMILARITY)

    def _find_fields(
        self, field_names: Sequence[str], span: Span, layout: TextLayout, min_similarity: float
    ) -> set[str]:
        label = build_label_key(span, layout) if self.samples else ""
        return {
            name
            for name in (field_names if label else ())
            for sample in self.samples
            if name in sample.fields
            for other_label in sample.fields[name].labels
            if compare_labels(label, other_label, span.line.is_scanned) >= min_similarity
        }

    def has_number_pattern(self, number: str) -> bool:
        """Return whether an approved invoice number has the pattern of `number`."""
        return any(
            build_pattern(number) in sample.fields["invoice_number"].patterns
            for sample in self.samples
            if "invoice_number" in sample.fields
        )

    def find_date_order(self, invoice_text: InvoiceText) -> bool | None:
        """Return whether the newest approved document with such dates had the day first."""
        separators = {item.separator for _, item in invoice_text.dates if item.separator}
        for sample in self.samples:
            patterns = sample.fields["issue_date"].patterns if "issue_date" in sample.fields else []
            # Another separator suggests another program, which may have another order.
            has_same_notation = not patterns or not separators.isdisjoint("".join(patterns))
            if sample.day_first is not None and has_same_notation:
                return sample.day_first
        return None


def parse_hint(record: Json | None) -> SupplierHint:
    """Return the hint for `record`, a serialized `SupplierKnowledge`."""
    return msgspec.convert(record, SupplierHint) if record else SupplierHint()
