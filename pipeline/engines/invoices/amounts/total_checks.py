"""Checks for an amount that is labelled as the total but is not the document's total."""

import re
from decimal import Decimal

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import TotalEquation, is_tax_at_rate
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE
from pipeline.engines.invoices.text_layout import Label, Span

# The unit to which cash payments are rounded.
_CASH_ROUNDING_UNIT = Decimal("0.05")
# More digits of the same amount, beyond a typo or an unknown separator.
_FRAGMENT_BEFORE = re.compile(r"(?:\d|(?<![^\W\d])[lIO])[.,'_]{0,2}$")
_FRAGMENT_AFTER = re.compile(
    r"[-:/.,]{1,2} ?\d| [.,] ?\d|[lIO](?![^\W\d])|[kKmM]\b| ?(?i:mil+io|mio\b|lakh|crore)"
)
_TRAILING_DIGITS = re.compile(r" \d\d?(?![\w%/:-]| ?%| [^\W\d])")


def has_later_charge(
    amount_index: AmountIndex, total: AmountCandidate, equation: TotalEquation | None
) -> bool:
    """Return whether a tax or charge follows `total`, which implies that the real total was not
    extracted.
    """
    occurrences = amount_index.find_by_magnitude(total.magnitude)
    if any(amount.get_role_score("due") for amount in occurrences):
        return False
    intermediate_values = equation.get_intermediate_values(total.magnitude) if equation else set()
    includes_tax = (equation and equation.tax) or (
        total.get_role_score("total") >= 1 and not total.get_role_score("subtotal")
    )
    roles = ("rounding", "carried") if includes_tax else ("rounding", "carried", "tax", "shipping")
    following_amounts = (
        amount for row in range(total.row + 1, total.row + 4) for amount in amount_index.by_row[row]
    )
    return any(
        amount.magnitude
        and amount.magnitude not in intermediate_values
        and amount.magnitude < total.magnitude
        and not amount.get_role_score("included")
        and max(map(amount.get_role_score, roles)) >= CONFIDENT_SCORE
        for amount in following_amounts
    )


def is_tax_base(
    amount_index: AmountIndex, total: AmountCandidate, equation: TotalEquation | None
) -> bool:
    """Return whether a printed tax is charged on `total`, which makes it the net amount."""
    if (equation and equation.tax) or any(
        amount.get_role_score("due") for amount in amount_index.find_by_magnitude(total.magnitude)
    ):
        return False
    taxes = (
        amount
        for amount in amount_index.find_best("tax", 3, CONFIDENT_SCORE)
        if not amount.get_role_score("included")
    )
    rates = {amount.rate for amount in amount_index.candidates if amount.rate}
    return any(
        is_tax_at_rate(total.magnitude, tax.magnitude, rate)
        and not is_tax_at_rate(total.magnitude - tax.magnitude, tax.magnitude, rate)
        for tax in taxes
        for rate in rates
    )


def has_cash_mismatch(amount_index: AmountIndex, total: AmountCandidate) -> bool:
    """Return whether the cash tendered minus the change differs from `total`."""
    discounts = (
        amount
        for amount in amount_index.find_best("discount", 2, CONFIDENT_SCORE)
        if amount.row > total.row
    )
    if any(
        amount.magnitude
        and amount_index.get_max_role_score(total.magnitude - amount.magnitude, "tender")
        for amount in discounts
    ):
        return True
    return any(
        cash.magnitude - change.magnitude != total.magnitude
        and bool(amount_index.find_by_magnitude(cash.magnitude - change.magnitude))
        for cash in amount_index.find_best("tender", 1, CONFIDENT_SCORE)
        for change in amount_index.find_best("change", 1, CONFIDENT_SCORE)
    )


def is_cash_rounding(amount: AmountCandidate, rounded_amount: AmountCandidate) -> bool:
    difference = abs(rounded_amount.magnitude - amount.magnitude)
    return (
        0 < difference < _CASH_ROUNDING_UNIT and not rounded_amount.magnitude % _CASH_ROUNDING_UNIT
    )


def is_rounded_later(amount_index: AmountIndex, total: AmountCandidate) -> bool:
    """Return whether a cash-rounded value follows a scanned `total`, under a label that OCR may
    have corrupted.
    """
    last_occurrence = amount_index.find_by_magnitude(total.magnitude)[-1:] or [total]
    following_amounts = (
        amount
        for row in range(last_occurrence[0].row + 1, last_occurrence[0].row + 4)
        for amount in amount_index.by_row[row]
    )
    return total.span.line.is_scanned and any(
        is_cash_rounding(total, amount) and not amount.roles.keys() & {"tender", "change"}
        for amount in following_amounts
    )


def is_one_digit_off(total: AmountCandidate, items_sum: Decimal) -> bool:
    """Return whether a scanned `total` differs from `items_sum` in one digit, which suggests an OCR
    error.
    """
    total_text, sum_text = (f"{abs(amount):.2f}" for amount in (total.value, items_sum))
    mismatch_count = sum(
        total_digit != sum_digit
        for total_digit, sum_digit in zip(total_text, sum_text, strict=False)
    )
    return total.span.line.is_scanned and len(total_text) == len(sum_text) and mismatch_count == 1


def is_adjusted_balance(amount_index: AmountIndex, total: AmountCandidate) -> bool:
    """Return whether `total` may be the balance after a payment, or include a previous balance or
    change.
    """
    if any(
        amount.magnitude and amount_index.find_by_magnitude(total.magnitude - amount.magnitude)
        for amount in amount_index.find_best("change", 1)
    ):
        return not amount_index.find_by_magnitude(
            total.magnitude + amount_index.find_best("change", 1)[0].magnitude
        )
    if not total.get_role_score("due") or any(
        amount.get_role_score("total") >= CONFIDENT_SCORE and not amount.get_role_score("due")
        for amount in amount_index.find_by_magnitude(total.magnitude)
    ):
        return False
    payments, previous_balances = (
        {amount.magnitude for amount in amount_index.find_best(role, 2, CONFIDENT_SCORE)}
        for role in ("paid", "previous")
    )
    return bool((payments ^ previous_balances) - {0, total.magnitude})


def is_fragment(total: AmountCandidate) -> bool:
    """Return whether `total` is only part of a longer amount, as in "£12-50" and "£1.2k"."""
    line, start, end = total.span
    text_before, text_after = line.text[:start], line.text[end:]
    if total.is_integer and (
        _TRAILING_DIGITS.match(text_after) or text_before[-2:].strip().isdigit()
    ):
        return True
    return bool(_FRAGMENT_BEFORE.search(text_before) or _FRAGMENT_AFTER.match(text_after))


def has_plus_tax_suffix(total: AmountCandidate) -> bool:
    """Return whether the text after `total` adds tax, as in "£150 + VAT"."""
    suffix_span = Span(total.span.line, total.span.end, len(total.span.line.text))
    words = Label(suffix_span.terms[:2])
    is_added = suffix_span.text.lstrip(" (").startswith("+") or words.has_concept(
        "excluding", "plus"
    )
    return is_added and words.has_concept("tax")


def is_missing_cents(amount_index: AmountIndex, total: AmountCandidate) -> bool:
    """Return whether `total` is an integer while most amounts have cents, which suggests a count or
    a lost decimal separator.
    """
    return total.is_integer and 2 * sum(
        amount.is_integer for amount in amount_index.candidates
    ) < len(amount_index.candidates)


def has_larger_amount(amount_index: AmountIndex, total: AmountCandidate) -> bool:
    """Return whether an unlabelled, net, subtotal or carried amount exceeds `total`."""
    for amount in amount_index.candidates:
        line = amount.span.line
        is_identifier = not line.concepts.isdisjoint({"registration", "contact", "bank"})
        is_unlabelled = not amount.roles and len(line.terms) < 2 and not is_identifier
        if amount.magnitude > total.magnitude and (
            is_unlabelled or amount.roles.keys() & {"net", "subtotal", "carried"}
        ):
            return True
    return False
