"""Describe the candidates for a party's name by the listed and approved names."""

from collections.abc import Collection, Iterable, Sequence

from pipeline.domain.pages import Word
from pipeline.domain.suppliers.knowledge import KnownName, SupplierKnowledge
from pipeline.domain.suppliers.names import (
    TRAILING_FORMS,
    is_related_name,
    normalize_name,
    split_name_words,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.name_search import compute_name_similarity, find_adjoining_words
from pipeline.engines.invoices.profiles.known_names import (
    MIN_IDENTITY,
    compute_identity,
    locate_name,
)
from pipeline.engines.invoices.text_layout import Span

type Features = dict[str, float]

_MIN_NAME_SIMILARITY, _MIN_CONFIRMING_SIMILARITY, _MIN_LINE_COVERAGE = 0.8, 0.88, 0.8
# A word of this OCR confidence, and of a lower similarity to every approved word, is new.
_RELIABLE_OCR_CONFIDENCE, _MIN_WORD_SIMILARITY = 0.9, 70
_HEADER_ROW_COUNT = 6
# From this similarity, a name is the approved one even with another branch's tax number.
_MIN_MISREAD_SIMILARITY = 0.93


def describe_buyer_names(values: Sequence[str], knowledge: SupplierKnowledge) -> list[Features]:
    supplier_names = [known.name for known in knowledge.supplier_names]
    feature_sets = [_describe_party(value, knowledge) for value in values]
    for value, features in zip(values, feature_sets, strict=True):
        if not features["own_company"]:
            features["known_supplier"] = _has_similar_name(value, supplier_names)
            features["not_own_company"] = bool(knowledge.company_names)
    return feature_sets


def describe_supplier_names(
    candidates: Sequence[tuple[str, Span | None]],
    invoice_text: InvoiceText,
    knowledge: SupplierKnowledge,
) -> list[Features]:
    """Return the features of each (value, span) in `candidates`."""
    values = {value for value, _ in candidates}
    suppliers = {
        known.name: known
        for known in sorted(
            knowledge.supplier_names, key=lambda known: (known.is_approved, known.identity_score)
        )
        if known.name in values
    }
    best_identity = max(map(compute_identity, suppliers.values()), default=0.0)
    # The profile may be that of another supplier with the same template.
    has_profile = any(sample.supplier_name in suppliers for sample in knowledge.samples)
    approved_words = {
        word for sample in knowledge.samples if has_profile for word in sample.first_page_words
    }
    known_features: dict[int, Features] = {}
    for index, (value, span) in enumerate(candidates):
        if supplier := suppliers.get(value):
            features = _describe_known_name(supplier, span, invoice_text, suppliers.values())
            features["weaker_identity"] = best_identity - compute_identity(supplier)
            known_features[index] = features | _describe_approval(supplier, span, approved_words)
    has_confirmed_name, has_listed_name = (
        any(features.get(name) for features in known_features.values())
        for name in ("confirmed", "listed_line")
    )
    feature_sets = []
    for index, (value, span) in enumerate(candidates):
        features = _describe_party(value, knowledge) | known_features.get(index, {})
        if index not in known_features:
            features |= _describe_other_name(
                value, span, suppliers.values(), approved_words, has_confirmed_name
            )
            features |= {
                "unlisted": knowledge.has_supplier_list,
                "beside_confirmed_name": has_confirmed_name,
                "beside_listed_name": has_listed_name,
            }
        feature_sets.append(features)
    return feature_sets


def _describe_approval(
    supplier: KnownName, span: Span | None, approved_words: Collection[str]
) -> Features:
    """Describe whether the document has the approved name and the other evidence for it."""
    if not supplier.is_approved:
        return {}
    similarity = _compute_similarity(span, supplier) if span else 0.0
    words = [word for word in span.line.words if word not in span.words] if span else []
    has_new_word = approved_words and _has_new_word(words, approved_words, may_be_joined=False)
    adjoining_words = find_adjoining_words(span) if span and has_new_word else []
    is_extended = bool(adjoining_words)
    is_other_company = supplier.has_other_registration and (
        similarity < _MIN_MISREAD_SIMILARITY or is_extended
    )
    return {
        "confirmed": compute_identity(supplier) >= MIN_IDENTITY
        and similarity >= _MIN_CONFIRMING_SIMILARITY
        and not (is_extended or is_other_company),
        # The name may be garbled, or be only in a web address.
        "unconfirmed_identity": compute_identity(supplier)
        * (0 < similarity < _MIN_CONFIRMING_SIMILARITY and not is_other_company),
        "extended_to_company": not TRAILING_FORMS.isdisjoint(adjoining_words),
        "extended_by_new_word": is_extended,
        "other_registration": is_other_company,
    }


def _compute_similarity(span: Span, supplier: KnownName) -> float:
    names = (supplier.name, *supplier.aliases)
    return max(compute_name_similarity(span.text, name) for name in names)


def _describe_party(value: str, knowledge: SupplierKnowledge) -> Features:
    return {
        "own_company": _has_similar_name(value, (item.name for item in knowledge.company_names)),
        "previous_buyer": _has_similar_name(value, (item.buyer_name for item in knowledge.samples)),
    }


def _describe_other_name(
    value: str,
    span: Span | None,
    suppliers: Collection[KnownName],
    approved_words: Collection[str],
    has_confirmed_name: bool,
) -> Features:
    is_variant = any(is_related_name(value, known.name) for known in suppliers)
    features: Features = {
        "variant_of_confirmed_name" if has_confirmed_name else "variant": is_variant
    }
    has_legal_form = not TRAILING_FORMS.isdisjoint(split_name_words(value)[1:])
    if any(not known.is_approved for known in suppliers):
        features["unlisted_company"] = has_legal_form and not is_variant
    if not (span and approved_words):
        return features
    # A sister company's name may have no word that the approved one lacks.
    is_sister = is_variant and has_legal_form and span.ocr_confidence >= _RELIABLE_OCR_CONFIDENCE
    is_new = (is_sister and not has_confirmed_name) or _has_new_word(span.words, approved_words)
    return features | {
        # A reviewer has seen this text on an approved document, and has selected another name.
        "rejected": not is_new,
        "unseen": is_new and has_legal_form,
        "new_company": is_new and has_legal_form and not has_confirmed_name,
    }


def _describe_known_name(
    supplier: KnownName,
    span: Span | None,
    invoice_text: InvoiceText,
    suppliers: Collection[KnownName],
) -> Features:
    source, identity = "approved" if supplier.is_approved else "listed", compute_identity(supplier)
    if span is None:
        return {
            "unprinted": 1.0,
            "unprinted_identity": identity,
            "unprinted_as_approved": identity * (not supplier.is_usually_printed),
        }
    similarity = _compute_similarity(span, supplier)
    key_length = len(normalize_name(span.text))
    coverage = key_length / max(key_length, len(normalize_name(span.line.text)), 1)
    competitors = [
        (other, other_spans)
        for other in suppliers
        if normalize_name(other.name) != normalize_name(supplier.name)
        and (other_spans := locate_name(invoice_text, other))
    ]
    is_ordinary_word = key_length < 3 or (len(span.terms) == 1 and bool(span.terms[0].concepts))
    own_word_ids = set(map(id, span.words))
    return {
        "printed_identity": identity,
        f"{source}_printed": 1.0,
        "listed_line": not supplier.is_approved
        and similarity >= _MIN_CONFIRMING_SIMILARITY
        and coverage >= _MIN_LINE_COVERAGE
        and not is_ordinary_word,
        # A long name is unlikely to match by chance, and a short one may be an ordinary word.
        "length": min(key_length, 20) / 10,
        "misread": 4 * (1 - similarity),
        "line_coverage": coverage,
        "in_header": span.line.row < _HEADER_ROW_COUNT,
        "only_known_name": not competitors,
        f"{source}_part_of_longer_name": bool(find_adjoining_words(span)),
        "part_of_known_name": any(
            len(normalize_name(other.name)) > len(normalize_name(supplier.name))
            and any(id(word) in own_word_ids for item in other_spans for word in item.words)
            for other, other_spans in competitors
        ),
    }


def _has_new_word(
    words: Iterable[Word], approved_words: Collection[str], may_be_joined: bool = True
) -> bool:
    from rapidfuzz import fuzz, process

    return any(
        not (may_be_joined and _is_part_of_word(text, approved_words))
        and not process.extractOne(
            text, approved_words, scorer=fuzz.ratio, score_cutoff=_MIN_WORD_SIMILARITY
        )
        for word in words
        if word.confidence >= _RELIABLE_OCR_CONFIDENCE
        for text in split_name_words(word.text)
        if len(text) > 2 and text.isalpha() and text not in TRAILING_FORMS
    )


def _is_part_of_word(text: str, words: Iterable[str]) -> bool:
    """Return whether OCR may have split `text` from one of `words`, or joined one into it."""
    return any(text in word or (len(word) > 4 and word in text) for word in words)


def _has_similar_name(value: str, names: Iterable[str | None]) -> bool:
    return any(
        compute_name_similarity(value, name) >= _MIN_NAME_SIMILARITY for name in names if name
    )
