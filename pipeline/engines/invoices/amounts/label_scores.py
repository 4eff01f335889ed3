"""Score a label for each role that its amount can have in the totals."""

from pipeline.engines.invoices.text_layout import Label

# Maps a role such as "net" or "discount" to the label's score for it. An explicit label scores 1.
RoleScores = dict[str, float]

# The minimum score that counts as unambiguous.
CONFIDENT_SCORE = 0.7
SUM_CONCEPTS = ("total", "grand", "subtotal")
_ADJUSTMENT_ROLES = ("withholding", "commission", "discount", "shipping", "tip", "fee")


def score_label_roles(label: Label, has_rate: bool) -> RoleScores:
    if not label.concepts:
        return {}
    excess_term_count = max(0, len(label.terms) - 7)
    weight = max(0.3, 0.85 ** (label.unknown_count + excess_term_count))
    return {
        role: score * weight
        for role, score in _compute_base_scores(label, has_rate).items()
        if score
    }


def _compute_base_scores(label: Label, has_rate: bool) -> RoleScores:
    has_sum_term = label.has_concept(*SUM_CONCEPTS)
    if label.has_concept("previous") and label.has_concept("not_money"):
        return {}
    if label.has_concept("previous") and label.has_concept("paid"):
        return {"paid": 1.0}
    for role in ("carried", "previous", "change"):
        if label.has_concept(role):
            return {role: 1.0}
    # A tax with a rate may cite a statute by its number.
    is_rated_tax = has_rate and Label(label.terms[:2]).has_concept("tax")
    if _is_non_amount_label(label) and not is_rated_tax:
        return {}
    if label.has_concept("rounding"):
        if label.has_concept("excluding"):
            return {"subtotal": 0.9, "total": 0.5}
        return (
            {"total": 1.2, "rounding": 0.4}
            if has_sum_term or label.has_concept("due")
            else {"rounding": 1.0}
        )
    # "Total after discount" is a sum, and "Tax on shipping" a tax.
    qualifier_index = label.find_concept("including", "excluding", "tax", "due", "subtotal")
    for role in _ADJUSTMENT_ROLES:
        if label.has_concept(role) and label.find_concept(role) <= qualifier_index:
            return {role: 1.0}
    if (
        label.has_concept("paid")
        and label.find_concept("paid") < qualifier_index
        and not label.has_concept("due")
    ):
        return {"paid": 1.0, "total": 0.6 if has_sum_term else 0.3}
    if label.has_concept("tax"):
        return _score_tax_label(label, has_rate)
    if label.has_concept("due"):
        return {"due": 1.0, "total": 0.95 if has_sum_term or label.has_concept("invoice") else 0.8}
    if label.has_concept("tender"):
        return {"tender": 1.0, "total": 0.6 if has_sum_term else 0.3}
    return _score_sum_label(label)


def _is_non_amount_label(label: Label) -> bool:
    if label.has_concept("not_money", "contact", "registration", "quantity"):
        return True
    if label.has_concept("number") and not label.has_concept(*SUM_CONCEPTS, "paid"):
        return True
    return label.has_concept("days") and not label.has_concept("tax")


def _score_sum_label(label: Label) -> RoleScores:
    has_sum_term = label.has_concept(*SUM_CONCEPTS)
    if label.has_concept("gross"):
        if label.has_concept("subtotal"):
            return {"subtotal": 1.0, "total": 0.6}
        return {
            "total": 1.1 if has_sum_term or label.has_concept("amount") else 0.95,
            "subtotal": 0.4,
            "gross": 0.5,
        }
    if label.has_concept("net", "base"):
        # In much of Asia, "net total" is the amount payable after discounts and rounding.
        may_be_total = label.has_concept("total", "amount") and any(
            term.key.startswith("net") and term.key != "netto" for term in label.terms
        )
        return {"net": 1.1 if has_sum_term else 1.0, "total": 0.55 * may_be_total}
    if label.has_concept("subtotal") or (has_sum_term and label.has_concept("excluding")):
        return {"subtotal": 1.0, "net": 0.8, "total": 0.3}
    if label.has_concept("grand") or (
        label.has_concept("invoice", "credit_note", "receipt")
        and label.has_concept("total", "amount")
    ):
        return {"total": 1.1, "net": 0.2}
    if has_sum_term:
        return {
            "total": 0.6 if label.has_concept("description") else 0.9,
            "net": 0.45,
            "subtotal": 0.5,
        }
    return {"total": 0.4, "net": 0.35} if label.has_concept("amount") else {}


def _score_tax_label(label: Label, has_rate: bool) -> RoleScores:
    """Score a `label` that mentions tax.

    Word order distinguishes "Total including VAT" from "VAT included in total".
    """
    tax_index, sum_index = (
        label.find_concept("tax"),
        label.find_concept(*SUM_CONCEPTS, "amount", "due", "gross", "price"),
    )
    if label.has_concept("excluding") or label.find_concept("net") < tax_index:
        return {"net": 1.1}
    if label.has_concept("base"):
        return {"net": 0.9}
    if label.has_concept("thereof"):
        if sum_index < tax_index < label.find_concept("thereof"):
            return {"total": 1.0, "tax": 0.6}
        return {"tax": 1.0, "included": 1.0, "total": 0.3 * (sum_index < tax_index)}
    if label.has_concept("including", "gross"):
        if sum_index < label.find_concept("including"):
            if label.has_concept("subtotal"):
                return {"total": 0.7, "subtotal": 0.8}
            return {"total": 1.1, "due": 1.0 * label.has_concept("due")}
        if has_rate or tax_index < label.find_concept("including"):
            return {"tax": 0.9, "included": 1.0, "total": 0.5}
        return {"total": 0.8, "tax": 0.6}
    if label.has_concept("plus") and sum_index < tax_index:
        return {"total": 0.8, "net": 0.6}
    if label.has_concept("subtotal") and sum_index < tax_index:
        return {"tax": 0.7, "net": 0.6}
    return {"tax": 1.15 if label.has_concept("total", "grand") else 1.0}
