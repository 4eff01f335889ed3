"""Classify one page, or report why it has no type.

The template modules need NumPy and OpenCV, so they are imported only if there are examples.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.domain.document_types import Catalog, Example
from pipeline.domain.pages import Page
from pipeline.domain.parts import FINANCIAL_TYPES, Classification
from pipeline.engines.classification.page_features import PageFeatures, extract_page_features
from pipeline.engines.classification.rule_classifier import (
    build_doubtful_classification,
    classify_by_rules,
    is_other_business_document,
)
from pipeline.engines.classification.vocabulary import CARD_TYPES

if TYPE_CHECKING:
    from pipeline.engines.classification.templates import TrainedType


@dataclass(frozen=True)
class Classifier:
    # Maps a front's type to its back's type.
    reverse_types: dict[str, str]
    trained_types: dict[str, TrainedType]
    # The rule-based categories of each trained type's examples.
    rule_categories: dict[str, set[str | None]]


def build_classifier(catalog: Catalog) -> Classifier:
    reverse_types = {
        name: definition.reverse for name, definition in catalog.types.items() if definition.reverse
    }
    if not catalog.examples:
        return Classifier(reverse_types, {}, {})
    from pipeline.engines.classification.template_training import mark_shared_text, train_type

    examples: dict[str, list[Example]] = defaultdict(list)
    rule_categories: dict[str, set[str | None]] = defaultdict(set)
    for example in catalog.examples:
        if not _classify_unusable_page(example.page):
            examples[example.type].append(example)
            rule_categories[example.type].add(
                _get_rule_category(extract_page_features(example.page))
            )
    trained_types = {
        name: train_type(name, type_examples) for name, type_examples in examples.items()
    }
    return Classifier(reverse_types, mark_shared_text(trained_types), dict(rule_categories))


def classify_page(
    page: Page, classifier: Classifier, features: PageFeatures | None = None
) -> Classification:
    if unusable_result := _classify_unusable_page(page):
        return unusable_result
    features = features or extract_page_features(page)
    rule_result = classify_by_rules(features)
    template_result = _classify_by_templates(page, features, classifier)
    if template_result and template_result.type:
        return template_result
    if rule_result.type in CARD_TYPES and rule_result.type in classifier.trained_types:
        explanation = f"Its title says {rule_result.type}, but it matches no example of that type."
        return build_doubtful_classification(rule_result.type, 0.5, explanation)
    classification = rule_result if rule_result.type else template_result or rule_result
    if classification.reason == "unknown-type" and _is_unreadable(page):
        return Classification(
            None, 0.0, None, "unreadable", "Little or nothing on it could be read."
        )
    return classification


def find_confusable_examples(classifier: Classifier) -> list[tuple[str, str]]:
    """Return (example name, type name) for each example that also matches another type."""
    if not classifier.trained_types:
        return []
    from pipeline.engines.classification.template_matching import MatchBasis, match_types

    confusable_pairs = []
    for trained_type in classifier.trained_types.values():
        other_types = [
            other_type
            for other_type in classifier.trained_types.values()
            if other_type is not trained_type
        ]
        for template in trained_type.templates:
            # Report the one mislabelled example, not the many that it resembles.
            min_basis = MatchBasis.RECURRING_TEXT if template.is_corroborated else MatchBasis.LAYOUT
            matches = match_types(template.features, other_types)
            confusable_pairs += [
                (template.name, match.type)
                for match in matches
                if match.match_score >= 0 and match.basis >= min_basis
            ]
    return sorted(set(confusable_pairs))


def _classify_unusable_page(page: Page) -> Classification | None:
    if page.damage:
        return Classification(None, 0.0, None, "damaged", page.damage)
    if page.separator:
        return Classification(None, 1.0, None, "separator", "It is a separator sheet.")
    if page.blank:
        return Classification(None, 1.0, None, "blank", "The page is blank.")
    return None


def _classify_by_templates(
    page: Page, features: PageFeatures, classifier: Classifier
) -> Classification | None:
    if not classifier.trained_types:
        return None
    from pipeline.engines.classification.template_matching import (
        MatchBasis,
        classify_from_matches,
        match_types,
    )
    from pipeline.engines.classification.templates import extract_template_features

    rule_category = _get_rule_category(features)
    # A layout-only match does not override a rule-based type.
    has_rule_type = classify_by_rules(features).type is not None
    matches = [
        match
        for match in match_types(
            extract_template_features(page), list(classifier.trained_types.values())
        )
        if rule_category in (match.type, *classifier.rule_categories[match.type])
        or not (
            _is_conflicting_category(
                rule_category, match.type, classifier.rule_categories[match.type]
            )
            or (has_rule_type and match.basis == MatchBasis.LAYOUT)
        )
    ]
    return classify_from_matches(matches)


def _get_rule_category(features: PageFeatures) -> str | None:
    """Return a built-in card type, "payment", "other-paper" or None for `features`."""
    if is_other_business_document(features):
        return "other-paper"
    classification = classify_by_rules(features)
    return (
        "payment"
        if (classification.type or classification.best_guess) in FINANCIAL_TYPES
        else classification.type
    )


def _is_conflicting_category(
    rule_category: str | None, type_name: str, rule_categories: set[str | None]
) -> bool:
    """Return whether `rule_category` excludes a template match with `type_name`.

    One sender's invoices and delivery notes have similar layouts, as do one office's cards.
    """
    if rule_category == "payment":
        return "other-paper" in rule_categories
    if rule_category == "other-paper":
        return "payment" in rule_categories or type_name in FINANCIAL_TYPES
    return rule_category in CARD_TYPES and type_name in CARD_TYPES


def _is_unreadable(page: Page) -> bool:
    confident_word_count = sum(word.confidence >= 0.6 for word in page.words)
    return confident_word_count <= len(page.words) - confident_word_count + len(page.unread)
