"""Select the net amount and the tax where the supplier's approved documents had them."""

from collections.abc import Sequence
from decimal import Decimal

from pipeline.domain.parsing.amounts import format_amount
from pipeline.domain.suppliers.knowledge import ProfileSample
from pipeline.engines.invoices.field_selection import CONFIDENCE_HIGH, FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.occurrences import (
    compare_occurrence,
    describe_occurrence,
    index_amounts,
)
from pipeline.engines.invoices.profiles.value_features import MIN_SIMILARITY
from pipeline.engines.invoices.text_layout import Span

_FIELD_NAMES = ("net_amount", "tax_amount")
# These limits bound the time for a long document.
_MAX_PAIR_COUNT, _MAX_OCCURRENCE_COUNT = 10, 4


def select_learned_breakdown(
    invoice_text: InvoiceText, total: FieldSelection, profile: Sequence[ProfileSample]
) -> dict[str, FieldSelection]:
    """Return the net amount and tax that add up to `total` and resemble the approved ones.

    The result is empty if the page has no such pair. These fields have no ranker.
    """
    samples = [sample for sample in profile if sample.fields.keys() >= set(_FIELD_NAMES)]
    if not samples:
        return {}
    spans, total_amount = index_amounts(invoice_text), Decimal(total.value)
    net_amounts = [net for net in spans if total_amount < 2 * net and total_amount - net in spans]

    def find_best_span(field_name: str, amount: Decimal) -> tuple[float, Span]:
        scored_spans = (
            (compare_occurrence(occurrence, sample.fields[field_name]).score, span)
            for span in spans[amount][-_MAX_OCCURRENCE_COUNT:]
            for occurrence in [describe_occurrence(span, invoice_text)]
            for sample in samples
        )
        return max(scored_spans, key=lambda item: item[0])

    best_score, selections = 2 * MIN_SIMILARITY, {}
    for net in [net for net in net_amounts if net < total_amount][-_MAX_PAIR_COUNT:]:
        amounts = dict(zip(_FIELD_NAMES, (net, total_amount - net), strict=True))
        matches = {name: find_best_span(name, amount) for name, amount in amounts.items()}
        if (score := sum(item[0] for item in matches.values())) >= best_score:
            confidence = min(total.confidence, CONFIDENCE_HIGH)
            best_score = score
            selections = {
                name: FieldSelection(format_amount(amounts[name]), span, confidence, True)
                for name, (_, span) in matches.items()
            }
    return selections
