"""Arithmetic checks of an invoice's totals, line items and taxes."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import product

from pipeline.domain.fields import Row
from pipeline.domain.validation.typed_values import TypedValues, parse_cell_amount

_CENT = Decimal("0.01")
# Allows for per-line tax rounding and for cash rounding to five cents.
_TOLERANCE = 2 * _CENT
# The maximum fraction of a small tax amount that such rounding can explain.
_MAX_TAX_ROUNDING_RATIO = Decimal("0.02")
# Totals in these currencies are rounded to integers, often without a rounding line.
_INTEGER_ROUNDED_CURRENCIES = {
    "CLP",
    "CZK",
    "DKK",
    "HUF",
    "IDR",
    "INR",
    "ISK",
    "JPY",
    "KRW",
    "NOK",
    "SEK",
    "VND",
}
_ADJUSTMENT_FIELDS = (
    "discount_amount",
    "shipping_amount",
    "surcharge_amount",
    "rounding_amount",
    "withholding_amount",
)


@dataclass(frozen=True)
class ArithmeticCheck:
    code: str
    is_satisfied: bool
    # The message shown to the reviewer if the check fails.
    message: str
    # The fields involved, starting with the one that holds the expected result.
    fields: tuple[str, ...]
    # The table involved, and whether its rows are reliable enough to attribute a mismatch to the
    # supplier.
    table: str | None = None
    is_conclusive: bool = True


def run_arithmetic_checks(document_type: str, values: TypedValues) -> list[ArithmeticCheck]:
    """Run every arithmetic check for which `values` has the required fields."""
    total_check = _check_total(document_type, values)
    # Receipt line items are too irregular for a mismatch to be conclusive.
    is_net_reconciled = (
        document_type == "invoice" and total_check is not None and total_check.is_satisfied
    )
    checks = [
        total_check,
        _check_amount_due(values),
        _check_line_items(values, is_net_reconciled),
        _check_tax_sum(values),
    ]
    checks += [_check_tax_rate(row, values) for row in values.extraction.tables.get("taxes", [])]
    return [check for check in checks if check]


def _check_total(document_type: str, values: TypedValues) -> ArithmeticCheck | None:
    net, tax, total = map(values.get_amount, ("net_amount", "tax_amount", "total_amount"))
    if net is None or tax is None or total is None:
        return None
    # A receipt's subtotal often includes tax.
    base_amounts = (net + tax, net) if document_type == "receipt" else (net + tax,)
    return ArithmeticCheck(
        "total-mismatch",
        any(
            _can_reconcile(base_amount, total, values, _get_tolerance(total, values))
            for base_amount in base_amounts
        ),
        f"Net {net} and tax {tax} make {net + tax}, but the total is {total}.",
        ("total_amount", "net_amount", "tax_amount", *_ADJUSTMENT_FIELDS),
    )


def _check_amount_due(values: TypedValues) -> ArithmeticCheck | None:
    """Check the amount due of an XML invoice. A printed one may include an earlier balance."""
    total, amount_due = values.get_amount("total_amount"), values.get_amount("amount_due")
    if total is None or amount_due is None or values.get_origin("amount_due") != "xml":
        return None
    prepaid_amount = values.get_amount("prepaid_amount")
    remaining_amount = total - (prepaid_amount or 0) + (values.get_amount("rounding_amount") or 0)
    # Charges collected for a third party are due, but are not part of the total.
    remaining_amount += values.get_amount("third_party_amount") or 0
    # The minimal profiles have no prepayment field, so the amount due may be lower.
    expected_amounts = (
        remaining_amount,
        remaining_amount - (values.get_amount("withholding_amount") or 0),
    )
    excess = min(
        amount_due - expected_amount
        if prepaid_amount is None
        else abs(amount_due - expected_amount)
        for expected_amount in expected_amounts
    )
    return ArithmeticCheck(
        "amount-due-mismatch",
        excess <= _get_tolerance(amount_due, values),
        f"Of the total, {remaining_amount} is left to pay, but the amount due is {amount_due}.",
        ("amount_due", "total_amount", "prepaid_amount", "rounding_amount"),
    )


def _check_line_items(values: TypedValues, is_net_reconciled: bool) -> ArithmeticCheck | None:
    rows = values.extraction.tables.get("line_items", [])
    amounts = _get_column_amounts(rows, "amount")
    # Line amounts may include or exclude tax.
    targets = {
        name: amount
        for name in ("net_amount", "total_amount")
        if (amount := values.get_amount(name)) is not None
    }
    if not amounts or not targets:
        return None
    line_item_sum = sum(amounts, Decimal(0))
    target = next(iter(targets.values()))
    tolerance = _get_tolerance(target, values) + len(amounts) * _CENT / 2
    # A credit note's totals are positive regardless of the printed sign of its lines.
    base_amounts = (line_item_sum, -line_item_sum) if values.is_credit_note else (line_item_sum,)
    return ArithmeticCheck(
        "lines-mismatch",
        any(
            _can_reconcile(base_amount, target_amount, values, tolerance)
            for base_amount in base_amounts
            for target_amount in targets.values()
        ),
        f"The line items add up to {line_item_sum}, not to {target}.",
        (*targets, *_ADJUSTMENT_FIELDS),
        "line_items",
        all(
            _is_structured_row(row) or (is_net_reconciled and _is_reconciled_row(row, values))
            for row in rows
        ),
    )


def _check_tax_sum(values: TypedValues) -> ArithmeticCheck | None:
    rows = values.extraction.tables.get("taxes", [])
    amounts, tax = _get_column_amounts(rows, "tax_amount"), values.get_amount("tax_amount")
    if not amounts or tax is None:
        return None
    tax_sum = sum(amounts, Decimal(0))
    return ArithmeticCheck(
        "taxes-mismatch",
        abs(abs(tax_sum) - abs(tax)) <= _get_tolerance(tax, values) + len(amounts) * _CENT / 2,
        f"The taxes by rate add up to {tax_sum}, not to {tax}.",
        ("tax_amount",),
        "taxes",
        all(map(_is_structured_row, rows)),
    )


def _check_tax_rate(row: Row, values: TypedValues) -> ArithmeticCheck | None:
    rate, net, tax = (
        parse_cell_amount(row.get(name)) for name in ("rate", "net_amount", "tax_amount")
    )
    if rate is None or net is None or tax is None:
        return None
    expected_tax = net * rate / 100
    # EN 16931 validators allow one currency unit for per-line tax rounding.
    tolerance = Decimal(1)
    if not _is_structured_row(row):
        tolerance = min(
            tolerance, _get_tolerance(tax, values) + abs(expected_tax) * _MAX_TAX_ROUNDING_RATIO
        )
    is_only_tax_row = tax == values.get_amount("tax_amount") and net == values.get_amount(
        "net_amount"
    )
    return ArithmeticCheck(
        "rate-mismatch",
        abs(abs(expected_tax) - abs(tax)) <= tolerance,
        f"{rate}% of {net} is {expected_tax:.2f}, not {tax}.",
        ("tax_amount",),
        "taxes",
        _is_structured_row(row)
        or (is_only_tax_row and all(map(values.is_confident, row.values()))),
    )


def _can_reconcile(
    base_amount: Decimal, target_amount: Decimal, values: TypedValues, tolerance: Decimal
) -> bool:
    """Return whether some subset of adjustments takes `base_amount` to `target_amount`.

    The net amount may or may not already include each adjustment.
    """
    discount, shipping, surcharge, rounding, withholding = (
        abs(values.get_amount(name) or Decimal(0)) for name in _ADJUSTMENT_FIELDS
    )
    adjustment_options: list[set[Decimal | int]] = [
        {0, -discount},
        {0, shipping},
        {0, surcharge},
        {0, rounding, -rounding},
        {0, -withholding},
    ]
    return any(
        abs(base_amount + sum(adjustments) - target_amount) <= tolerance
        for adjustments in product(*adjustment_options)
    )


def _get_tolerance(amount: Decimal, values: TypedValues) -> Decimal:
    is_rounded_to_integer = (
        values.get_text("currency") in _INTEGER_ROUNDED_CURRENCIES and amount % 1 == 0
    )
    return 1 - _CENT if is_rounded_to_integer else _TOLERANCE


def _get_column_amounts(rows: Iterable[Row], name: str) -> list[Decimal]:
    return [amount for row in rows if (amount := parse_cell_amount(row.get(name))) is not None]


def _is_structured_row(row: Row) -> bool:
    """Return whether all cells of `row` come from XML or a user, which rules out OCR errors."""
    return all(cell.origin in ("xml", "person") for cell in row.values())


def _is_reconciled_row(row: Row, values: TypedValues) -> bool:
    """Return whether `row` has high confidence and its quantity times unit price equals its
    amount.
    """
    names = ("quantity", "unit_price", "amount")
    quantity, price, amount = (parse_cell_amount(row.get(name)) for name in names)
    if quantity is None or price is None or amount is None:
        return False
    is_confident = all(
        values.is_confident(row[name]) and row[name].origin != "derived" for name in names
    )
    return is_confident and abs(quantity * price - amount) <= _TOLERANCE
