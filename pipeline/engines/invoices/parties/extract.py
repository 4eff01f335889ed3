"""Select the supplier and buyer of a document."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.parties.address_blocks import find_labelled_blocks
from pipeline.engines.invoices.parties.labelled_mentions import find_labelled_mentions
from pipeline.engines.invoices.parties.name_candidates import (
    MAX_COMPARED_NAMES,
    NameCandidate,
    build_name_candidates,
    find_domain_names,
)
from pipeline.engines.invoices.parties.name_conflicts import (
    add_conflict_features,
    drop_general_partners,
)
from pipeline.engines.invoices.parties.name_keys import is_related_name
from pipeline.engines.invoices.parties.name_mentions import MentionFinder
from pipeline.engines.invoices.parties.name_rules import repair_name
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.ranking.model import Features
from pipeline.engines.invoices.ranking.profile_features import find_known_names
from pipeline.engines.invoices.ranking.ranker import Candidate, Ranker
from pipeline.engines.invoices.supplier_hints import SupplierHint
from pipeline.engines.invoices.text_layout import Line, Span

_REASONS = {
    "fragment": "It may be only a part of the name.",
    "truncated": "The name may continue after the separator.",
    "noise_in_word": "It has a character that is not a letter.",
    "code_in_name": "It may be the number of a branch.",
    "noisy": "It may be part of a logo.",
}
_SUPPLIER_RANKER = Ranker(
    "supplier_name",
    reasons=_REASONS
    | {
        "label:buyer": "It is also labelled as the buyer.",
        "label:payee": "It is named as the payee, who may only collect the payment.",
        "copyright": "It is in a copyright notice.",
        "place": "It may be a place or a branch.",
        "contested": "The receipt also names another business.",
        "short_scan": "It is too short to tolerate a misread letter.",
        "slogan": "It may be a slogan.",
        "near:producer": "It may be the printer, the carrier or the maker of the software.",
        "near:partner": "It may be the general partner of the supplier.",
        "other_name_in_greeting": "The greeting names another business.",
    },
    defects=(
        *("fragment", "noise_in_word", "code_in_name", "illegible", "short_scan", "contested"),
        *("slogan", "near:producer", "near:partner", "other_name_in_greeting"),
    ),
)
_BUYER_RANKER = Ranker(
    "buyer_name",
    min_confidence=0.3,
    reasons=_REASONS | {"label:consignee": "It is labelled as the delivery address."},
)
# From this confidence, one party's name and address are not evidence about the other.
_MIN_EXCLUSION_CONFIDENCE = 0.5
_COMPANY_FEATURES = frozenset(("legal_form", "address", "sender_line", "label:supplier"))
_CLEAR_COMPANY_FEATURES = _COMPANY_FEATURES - {"address"} | {"address_next", "first_name"}
_INNER_LINE_FEATURES = frozenset(("below_name", "below_person", "below_company", "below_address"))
_FOOTER_COMPANY_FEATURES = frozenset(("legal_form", "sender_line", "tax_number", "registered"))
# In cross-validation, a receipt's confident name was wrong four times as often with one of these.
_RIVAL_FEATURES = ("rival_above", "rival_below", "unrelated_company", "second_company")
_OTHER_PARTY_FEATURES = frozenset(
    ("in_block:buyer", "in_block:consignee", "label:buyer", "below_bank_label", "copyright")
)


@dataclass(frozen=True)
class PartySelection:
    selections: dict[str, FieldSelection]
    buyer_lines: frozenset[Line]


def select_parties(
    invoice_text: InvoiceText, document_type: str, item_rows: Collection[int], hint: SupplierHint
) -> PartySelection:
    page_numbers = list(dict.fromkeys(line.page.number for line in invoice_text.lines))
    searched_pages = {*page_numbers[:2], page_numbers[-1]}
    lines = [
        line
        for line in invoice_text.lines
        if line.page.number in searched_pages and line.row not in item_rows
    ]
    blocks = list(find_labelled_blocks(invoice_text, lines))
    buyer_lines = {
        line
        for block in blocks
        if block.label.party in ("buyer", "consignee") and block.name
        for line in block.lines
    }
    other_lines = [line for line in lines if line not in buyer_lines]
    domain_names = find_domain_names(other_lines)
    finder = MentionFinder(invoice_text, blocks, document_type == "receipt")
    names = build_name_candidates(
        (*find_labelled_mentions(invoice_text, blocks), *finder.find_mentions(lines)),
        other_lines,
        domain_names,
    )
    names = drop_general_partners(names)
    _add_comparative_features(names, lines, bool(buyer_lines))
    for name in names:
        if document_type == "receipt" and not name.features.isdisjoint(_RIVAL_FEATURES):
            name.features.add("contested")
    context = {
        "buyer_labelled": bool(buyer_lines),
        "scanned": invoice_text.lines[0].is_scanned,
        "space_for_logo": invoice_text.lines[0].top > 0.11,
        "unmatched_web_address": bool(domain_names)
        and not any("web_address" in name.features for name in names),
    }
    known_names = find_known_names(invoice_text, hint)
    candidates = _build_candidates(names, "supplier_name", known_names["supplier_name"])
    supplier = _SUPPLIER_RANKER.rank(candidates, invoice_text, document_type, hint, context)
    selections = {"supplier_name": supplier.selection} if supplier else {}
    if document_type == "receipt":
        names = [name for name in names if "label:buyer" in name.features]
    elif supplier and supplier.selection.confidence >= _MIN_EXCLUSION_CONFIDENCE:
        # Only a label can make the supplier the buyer too.
        names = [
            name
            for name in names
            if "label:buyer" in name.features or not is_related_name(name.span, supplier.best.span)
        ]
    candidates = _build_candidates(names, "buyer_name", known_names["buyer_name"])
    buyer = _BUYER_RANKER.rank(candidates, invoice_text, "invoice", hint, context)
    if buyer:
        selections["buyer_name"] = buyer.selection
        if buyer.selection.confidence >= _MIN_EXCLUSION_CONFIDENCE:
            buyer_lines.update(buyer.best.source)
    return PartySelection(selections, frozenset(buyer_lines))


def _add_comparative_features(
    names: Sequence[NameCandidate], lines: Sequence[Line], is_buyer_labelled: bool
) -> None:
    """Add the features that depend on the other `names`."""
    unassigned_names = [
        name
        for name in names
        if "joined" not in name.features and name.features.isdisjoint(_OTHER_PARTY_FEATURES)
    ]
    add_conflict_features(names, unassigned_names, lines)
    companies = [
        name
        for name in unassigned_names
        if name.features & _COMPANY_FEATURES
        and ("legal_form" in name.features or name.features.isdisjoint(_INNER_LINE_FEATURES))
    ]
    feature_counts = Counter(feature for name in names for feature in name.features)
    if len(companies) == 1:
        companies[0].features.add("only_company")
    if len(unassigned_names) == 1:
        unassigned_names[0].features.add("only_name")
    for name in companies if is_buyer_labelled else ():
        if not name.features.isdisjoint(_CLEAR_COMPANY_FEATURES):
            name.features.add("company_besides_buyer")
    addressed_names = [name for name in companies if "address" in name.features]
    if not is_buyer_labelled and len(addressed_names) > 1:
        first, second = addressed_names[:2]
        if first.span.line.row + 1 < second.span.line.row:
            first.features.add("upper_address")
            second.features.add("lower_address")
    footer_names = [
        name
        for name in unassigned_names
        if name.features & {"legal_form", "after:welcome"}
        and name.features.isdisjoint({"above_amounts", "has_shorter_variant"})
    ]
    footer_companies = [
        name
        for name in unassigned_names
        if "footer" in name.features and name.features & _FOOTER_COMPANY_FEATURES
    ][:MAX_COMPARED_NAMES]
    for name in names:
        if {"label:buyer", "first_name"} <= name.features:
            name.features.add("buyer_in_letterhead")
        if "first_name" in name.features and name.features.isdisjoint(_COMPANY_FEATURES):
            is_typical = not name.features.isdisjoint({"person", "word:trade", "one_word"})
            name.features.add("bare_typical_name" if is_typical else "bare_first_name")
        if feature_counts["signed"] > ("signed" in name.features):
            is_weak = not is_buyer_labelled or name.features.isdisjoint(_COMPANY_FEATURES)
            name.features.update(["other_signature"] * is_weak)
        if footer_names and name.features.isdisjoint({"legal_form", "word:trade", "after:welcome"}):
            name.features.add("other_name_in_footer")
        if "legal_form" in name.features and feature_counts["legal_form"] == 1:
            name.features.add("only_legal_form")
        if (
            footer_companies
            and "bare_address" in name.features
            and not any(is_related_name(name.span, other.span) for other in footer_companies)
        ):
            name.features.add("addressed_by_footer_company")
        if {"person", "label:supplier"} <= name.features:
            name.features.add("possible_salesperson")


def _build_candidates(
    names: Sequence[NameCandidate],
    field_name: str,
    known_names: Sequence[tuple[str, Span | None, Features]],
) -> list[Candidate[Sequence[Line]]]:
    """Return the candidates for `names`, whose source is the lines of their address block.

    A name in `known_names` replaces its printed forms, so that the listed spelling is published.
    """
    candidates = [
        Candidate(
            repair_name(name.span),
            name.span,
            dict.fromkeys(name.features, 1.0),
            name.lines,
            is_confirmed=not name.features.isdisjoint({"repeated", "exact_web_address"}),
        )
        for name in names
    ]
    known_candidates, replaced_values = [], set[str]()
    for value, span, features in known_names:
        printed_forms = [
            item for item in candidates if is_same_value(field_name, item.value, value)
        ]
        replaced_values.update(item.value for item in printed_forms)
        base_candidates = (
            printed_forms
            or [
                item
                for item in candidates
                if span and item.span and span.words[0] in item.span.words
            ][:1]
        )
        known_candidates += [
            Candidate(value, span or item.span, _merge_features(item, features), item.source, True)
            for item in base_candidates
        ] or [Candidate(value, span, {**features, "known_only": 1.0}, (), True)]
    return known_candidates + [item for item in candidates if item.value not in replaced_values]


def _merge_features(printed_form: Candidate[Sequence[Line]], known_features: Features) -> Features:
    """Return the features of a known name, whose spelling does not depend on OCR."""
    features = {**printed_form.features, **known_features}
    features.pop("illegible", None)
    return features
