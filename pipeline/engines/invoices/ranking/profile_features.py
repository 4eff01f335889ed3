"""The features that approvals and master data give a ranker, and the conflicts that they reveal."""

from collections.abc import Collection, Sequence

from pipeline.domain.suppliers.knowledge import SupplierKnowledge
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.known_names import MIN_IDENTITY, find_known_names
from pipeline.engines.invoices.profiles.name_features import (
    describe_buyer_names,
    describe_supplier_names,
)
from pipeline.engines.invoices.profiles.value_features import describe_values
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.ranking.model import Features, Model, Prediction, RankingInput
from pipeline.engines.invoices.text_layout import Span

__all__ = [
    "describe_candidates",
    "explain_profile_conflict",
    "find_known_names",
    "get_settled_confidence",
    "select_open_defects",
]

_PREFIX = "profile_"
# Few labelled documents have a profile. Larger values make the L2 penalty on their weights smaller.
_DEFAULT_SCALE, _DECISIVE_SCALE = 2.0, 4.0
_DECISIVE_FEATURES = frozenset(
    (
        "rejected",
        "confirmed",
        "variant_of_confirmed_name",
        "beside_confirmed_name",
        "listed_line",
        "beside_listed_name",
    )
)
# From this weighted share of rejections, the approvals disagree with a value.
_MIN_REJECTED_SHARE = 0.25
# The probability without a profile from which a value is a serious competitor.
_MIN_COMPETING_PROBABILITY = 0.8
_MIN_CONFIDENCE, _SETTLED_CONFIDENCE = 0.8, 0.9
# The probabilities from which an approved and a listed name are settled.
_MIN_CONFIRMED_PROBABILITY, _MIN_LISTED_PROBABILITY = 0.5, 0.75
# The value of the feature "ocr_worst_word" for an OCR confidence of 0.9.
_MAX_OCR_DOUBT = 0.95
_MISREADING_SIGNS = ("one_digit_from_items", "cash_mismatch", "missing_cents", "repaired")
# Defects that an approved number of the same pattern has too.
_PATTERN_DEFECTS = ("confusable_letter", "may_wrap")
# Defects of a name's role on the page, which its spelling does not explain.
_ROLE_DEFECTS = ("near:producer", "near:partner")
_RECIPIENT_FEATURES = ("label:buyer", "label:consignee", "in_block:buyer", "in_block:consignee")
# The probability without a profile from which a recipient's name is also that of the issuer.
_MIN_ISSUER_PROBABILITY = 0.5


def describe_candidates(
    field_name: str,
    candidates: Sequence[tuple[str, Span | None]],
    invoice_text: InvoiceText,
    knowledge: SupplierKnowledge,
) -> list[Features]:
    """Return the nonzero features of each (value, span) in `candidates`."""
    has_names = knowledge.supplier_names or knowledge.company_names or knowledge.has_supplier_list
    if not (knowledge.samples or (has_names and field_name.endswith("_name"))):
        return [{}] * len(candidates)
    if field_name == "supplier_name":
        feature_sets = describe_supplier_names(candidates, invoice_text, knowledge)
    elif field_name == "buyer_name":
        feature_sets = describe_buyer_names([value for value, _ in candidates], knowledge)
    elif field_name == "currency":
        feature_sets = [
            {"same_value": value == knowledge.currency, "other_value": value != knowledge.currency}
            if knowledge.currency
            else {}
            for value, _ in candidates
        ]
    else:
        feature_sets = describe_values(field_name, candidates, invoice_text, knowledge.samples)
    return [
        {
            _PREFIX + name: value
            * (_DECISIVE_SCALE if name in _DECISIVE_FEATURES else _DEFAULT_SCALE)
            for name, value in features.items()
            if value
        }
        for features in feature_sets
    ]


def select_open_defects(defects: Collection[str], features: Features) -> list[str]:
    """Return the `defects` in `features` that a known spelling or pattern does not explain."""
    if "known_spelling" in features:
        # A known supplier may also be the printer or the carrier of another one's document.
        defects = [name for name in defects if name in _ROLE_DEFECTS and _is_only_named(features)]
    explained_defects = _PATTERN_DEFECTS if "profile_pattern" in features else ()
    return [name for name in defects if name in features and name not in explained_defects]


def _is_only_named(features: Features) -> bool:
    """Return whether `features` are those of a known supplier with little evidence but its name."""
    identity = features.get("profile_printed_identity", 0) / _DEFAULT_SCALE
    return "known_spelling" in features and identity < MIN_IDENTITY


def get_settled_confidence(features: Features, probability: float) -> float:
    """Return the least confidence of the best candidate, which has `features` and `probability`.

    The weights doubt a name for being short or in the footer, which says nothing about a known one.
    """
    if "profile_confirmed" in features:
        return _SETTLED_CONFIDENCE * (probability >= _MIN_CONFIRMED_PROBABILITY)
    is_listed = {"profile_listed_line", "profile_only_known_name"} <= features.keys()
    return _SETTLED_CONFIDENCE * (is_listed and probability >= _MIN_LISTED_PROBABILITY)


def explain_profile_conflict(
    model: Model, ranking_input: RankingInput, prediction: Prediction
) -> str | None:
    """Return why the supplier's profile makes `prediction` doubtful, or None.

    Labelled documents have too few such conflicts to fit weights for them.
    """
    field_name, best_index = ranking_input.field_name, prediction.best_index
    features = ranking_input.features[best_index]
    if features.get("profile_rejected", 0) >= _MIN_REJECTED_SHARE * _DECISIVE_SCALE:
        return "A reviewer selected another value on a similar document of this supplier."
    if "profile_extended_to_company" in features:
        return "The page has it only as a part of another company's name."
    if "profile_other_registration" in features:
        return "This supplier's approved documents have another registration number."
    if field_name == "invoice_number" and {"profile_breaks_pattern", "ocr_unconfirmed"} <= {
        *features
    }:
        return "It does not have the pattern of this supplier's approved numbers."
    selected_values = [
        value
        for value, item in zip(ranking_input.values, ranking_input.features, strict=True)
        if "profile_selected" in item and "profile_rejected" not in item
    ]
    if selected_values and "profile_unseen" in features:
        return f"This supplier's approved documents suggest “{selected_values[0]}” instead."
    if not any(name.startswith(_PREFIX) for name in features):
        return None
    return _compare_without_profile(model, ranking_input, best_index)


def _compare_without_profile(
    model: Model, ranking_input: RankingInput, best_index: int
) -> str | None:
    """Return why the page alone speaks against the candidate at `best_index`, or None."""
    plain_input = ranking_input._replace(
        features=[
            {name: value for name, value in item.items() if not name.startswith(_PREFIX)}
            for item in ranking_input.features
        ]
    )
    prediction, features = model.predict(plain_input), ranking_input.features[best_index]
    if (
        ranking_input.field_name == "supplier_name"
        and _is_only_named(features)
        and not features.keys().isdisjoint(_RECIPIENT_FEATURES)
        and prediction.candidate_probabilities[best_index] < _MIN_ISSUER_PROBABILITY
    ):
        return "It is a known supplier, but it is printed as the recipient."
    plain_value = ranking_input.values[prediction.best_index]
    if is_same_value(ranking_input.field_name, plain_value, ranking_input.values[best_index]):
        # A profile identifies the item, and says nothing about its characters.
        if _may_be_misread(features) and model.calibrate(plain_input, prediction) < _MIN_CONFIDENCE:
            return "It is where this supplier prints it, but nothing confirms its characters."
        return None
    # A profile may overrule only a value whose item a reviewer has rejected.
    other_features = ranking_input.features[prediction.best_index]
    is_open = "profile_unseen" in other_features or (
        "profile_selected" in features
        and "profile_rejected" not in other_features
        and "profile_migrated" not in features
    )
    if prediction.probability < _MIN_COMPETING_PROBABILITY:
        return None
    if "profile_unlisted_company" in other_features and "profile_listed_printed" in features:
        return f"The supplier may be “{plain_value}”, which is not listed."
    if is_open:
        return f"The page also has “{plain_value}”, which no approval of this supplier rules out."
    return None


def _may_be_misread(features: Features) -> bool:
    return {"ocr_unconfirmed", "profile_similarity"} <= features.keys() and (
        features.get("ocr_worst_word", 0) > _MAX_OCR_DOUBT
        or not features.keys().isdisjoint(_MISREADING_SIGNS)
    )
