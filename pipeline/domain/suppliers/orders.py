"""Purchase orders: matching, and the amounts that invoices charge to them."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from pipeline.domain.findings import Finding
from pipeline.domain.suppliers.master_data import MasterRecord, create_order_term, normalize_code
from pipeline.domain.suppliers.terms import Posting, Term, extract_digits
from pipeline.domain.validation.typed_values import TypedValues


def match_order(
    number: str, supplier_id: str | None, records: Sequence[MasterRecord]
) -> MasterRecord | None:
    """Return the order `number`, preferring that of `supplier_id`."""
    matches = [
        record for record in records if normalize_code(record.number) == normalize_code(number)
    ] or [record for record in records if _is_same_order(record.number, number)]
    return max(
        matches,
        key=lambda record: normalize_code(record.supplier_id) == normalize_code(supplier_id or ""),
        default=None,
    )


def _is_same_order(first_number: str, second_number: str) -> bool:
    """Return whether both are one order. "4711" matches "PO-4711", but "B-4711" does not."""
    codes = [normalize_code(number) for number in (first_number, second_number)]
    digits = extract_digits(first_number)
    return codes[0] == codes[1] or (digits in codes and digits == extract_digits(second_number))


def create_charge_term(values: TypedValues) -> Term:
    number = values.get_text("purchase_order")
    return create_order_term(number)._replace(value=f"{_get_charge(values)} {number}"[:200])


def sum_charges(order: MasterRecord, postings: Iterable[Posting]) -> Decimal:
    """Return the total that the documents of `postings` charge to `order`."""
    term_id = create_order_term(order.number).id
    charges = (item.term.value.split(" ", 1) for item in postings if item.term.id == term_id)
    return sum(
        (Decimal(amount) for amount, number in charges if _is_same_order(order.number, number)),
        Decimal(0),
    )


def _get_charge(values: TypedValues) -> Decimal:
    """Return the amount that the document charges to its order. A credit note releases it."""
    total = values.get_amount("total_amount") or Decimal(0)
    return -abs(total) if values.is_credit_note else total


def check_order(
    values: TypedValues,
    order: MasterRecord | None,
    supplier_id: str | None,
    postings: Iterable[Posting],
) -> Iterator[Finding]:
    """Yield the findings for `order`, given the `postings` of other accepted documents."""
    code, subject = "purchase-order-exceeded", f"The order {values.get_text('purchase_order')}"
    charge, currency = _get_charge(values), values.get_text("currency")
    if order is None:
        code, problem = "unknown-purchase-order", "is not in purchase_orders.csv"
    elif supplier_id and normalize_code(order.supplier_id) != normalize_code(supplier_id):
        code, problem = "unknown-purchase-order", f"is for another supplier, {order.supplier_id}"
    elif currency and currency != order.currency:
        problem = f"is in {order.currency}, so it does not cover a total in {currency}"
    elif charge > 0 and (total := sum_charges(order, postings) + charge) > Decimal(order.amount):
        problem = (
            f"is for {order.amount} {order.currency}, and its invoices total {total} with this one"
        )
    else:
        return
    yield Finding(code, "business", f"{subject} {problem}.", "purchase_order")
