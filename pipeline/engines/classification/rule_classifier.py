"""Rule-based classification: invoices and receipts by vocabulary, and cards by title."""

from pipeline.domain.parts import Classification
from pipeline.engines.classification.page_features import PageFeatures, parse_cent_amounts
from pipeline.engines.classification.vocabulary import CARD_TYPES, MONEY_TITLES

# Payment score thresholds for a confident classification and for a doubtful one.
_MIN_PAYMENT_SCORE = 5.0
_MIN_DOUBTFUL_PAYMENT_SCORE = 3.5
_MIN_LONG_ROLL_PRICE_COUNT, _MIN_TIMED_ROLL_PRICE_COUNT = 30, 5

UNKNOWN_CLASSIFICATION = Classification(
    None, 0.0, None, "unknown-type", "It looks like none of the known types."
)


def build_doubtful_classification(
    best_guess: str, confidence: float, explanation: str
) -> Classification:
    return Classification(None, round(confidence, 3), best_guess, "doubtful", explanation)


def classify_by_rules(features: PageFeatures) -> Classification:
    card_type = _detect_card_type(features)
    if is_other_business_document(features) and not (card_type and features.title == card_type):
        explanation = "It is a business document, such as a quote or statement, not an invoice."
        return Classification(None, 0.0, None, "unknown-type", explanation)
    payment_score = _compute_payment_score(features)
    money_type = "receipt" if _is_receipt(features) else "invoice"
    if payment_score >= _MIN_PAYMENT_SCORE:
        return Classification(money_type, min(0.99, 0.5 + 0.06 * payment_score))
    if card_type:
        return Classification(card_type, 0.9)
    if payment_score >= _MIN_DOUBTFUL_PAYMENT_SCORE:
        return build_doubtful_classification(
            money_type, payment_score / 10, f"It has only some features of the type {money_type}."
        )
    return UNKNOWN_CLASSIFICATION


def _detect_card_type(features: PageFeatures) -> str | None:
    is_payment = features.amounts and any(
        features.count_phrases(kind) for kind in ("total", "columns", "till")
    )
    if is_payment or features.count_phrases("salutation"):
        return None
    best_type, runner_up_type, *_ = sorted(CARD_TYPES, key=features.get_prominence, reverse=True)
    # Two card titles of similar prominence indicate a list of cards.
    return (
        best_type
        if features.get_prominence(best_type) > features.get_prominence(runner_up_type) + 0.2
        else None
    )


def is_other_business_document(features: PageFeatures) -> bool:
    """Return whether `features` indicate a quote, order, delivery note, statement or similar."""
    money_prominence = features.get_prominence(*MONEY_TITLES)
    if features.count_phrases("disclaimer") and features.title != "receipt":
        return True
    if features.is_narrow and features.has_total and _count_pos_indicators(features):
        return False
    if features.count_phrases("dunning") and money_prominence < 1.2 and not _is_itemised(features):
        return True
    if features.get_prominence("notice") > max(money_prominence, 0.6):
        return True
    if features.get_prominence("statement") > max(money_prominence, 0.6) and not _is_itemised(
        features
    ):
        return True
    # Invoices cite orders and delivery notes, so such a title needs higher prominence.
    order_prominence = features.get_prominence("order")
    if features.document_number and features.amounts and money_prominence >= 0.6:
        return order_prominence > max(money_prominence + 0.7, 1.6)
    if (
        features.document_number
        or features.count_phrases("till") >= 2
        or features.count_phrases("billing") >= 3
    ):
        return order_prominence > max(money_prominence + 0.2, 1.1)
    return order_prominence > max(money_prominence, 0.5)


def _count_pos_indicators(features: PageFeatures) -> int:
    return features.count_phrases("till") + (features.is_narrow and features.has_time)


def _is_itemised(features: PageFeatures) -> bool:
    return bool(
        features.has_total
        and features.count_phrases("tax")
        and features.count_phrases("columns") >= 2
    )


def _is_untitled_receipt(features: PageFeatures) -> bool:
    """Return whether `features` describe a narrow, dated page whose prices sum to its total, or
    that has prices, a time of day and a term of a till.
    """
    *prices, total = sorted(parse_cent_amounts(features.amounts)) or [0]
    is_reconciled = features.has_price_sum or (len(prices) > 1 and sum(prices) == total)
    # A long roll spans pages or has misread prices, so its length is evidence enough.
    is_reconciled = is_reconciled or len(prices) >= _MIN_LONG_ROLL_PRICE_COUNT
    is_timed_sale = (
        features.has_time
        and len(prices) >= _MIN_TIMED_ROLL_PRICE_COUNT
        and any(map(features.count_phrases, ("tax", "till", "subtotal")))
    )
    return features.is_narrow and (
        is_timed_sale or (is_reconciled and features.has_total and bool(features.dates))
    )


def _compute_payment_score(features: PageFeatures) -> float:
    title_prominence = features.get_prominence(*MONEY_TITLES)
    is_mentioned = any(features.count_phrases(kind) for kind in MONEY_TITLES)
    title_score = (
        3.0
        if title_prominence >= 0.8
        else 2.0
        if title_prominence or features.count_phrases("number")
        else float(is_mentioned)
    )
    payment_score = (
        title_score
        + bool(features.document_number)
        + 0.5 * bool(features.dates)
        + 0.5 * min(len(features.amounts), 2)
        + features.has_total
        + features.has_net_tax_sum
        + 0.5 * bool(features.count_phrases("tax"))
        + 0.25 * min(features.count_phrases("columns"), 2)
        + 0.5 * (title_prominence >= 0.8 and len(features.amounts) >= 2)
        + 0.5 * bool(title_prominence >= 0.8 and features.document_number and features.dates)
        + 0.5 * min(features.count_phrases("billing"), 3)
    )
    if features.amounts and features.prose_ratio < 0.5:
        payment_score += (
            min(_count_pos_indicators(features), 3) * (1.0 if features.is_narrow else 0.5)
            + features.is_narrow
        )
        payment_score += 1.5 * _is_untitled_receipt(features)
    # Letters and terms of sale also mention invoices and amounts, but in prose.
    is_prose = features.prose_ratio > 0.7 or (
        features.count_phrases("salutation") and features.count_phrases("columns") < 2
    )
    if is_prose and not (
        features.has_total or features.has_net_tax_sum or len(features.amounts) > 4
    ):
        payment_score -= 2.5
    return payment_score


def _is_receipt(features: PageFeatures) -> bool:
    """Return whether `features` indicate a receipt rather than an invoice.

    Point-of-sale systems often print "tax invoice", so page width and payment method also count.
    """
    invoice_prominence, receipt_prominence = (
        features.get_prominence("invoice", "credit"),
        features.get_prominence("receipt"),
    )
    if features.title == "credit":
        return False
    if receipt_prominence > max(invoice_prominence, 0.8):
        return True
    pos_score = min(_count_pos_indicators(features), 4) - features.count_phrases("billing")
    if features.is_narrow and not (invoice_prominence and features.is_digital_sheet):
        return pos_score > 0 or not (
            invoice_prominence
            or features.count_phrases("billing")
            or features.count_phrases("number")
        )
    return pos_score >= (
        3 if invoice_prominence else 1 if not features.count_phrases("number") else 2
    )
