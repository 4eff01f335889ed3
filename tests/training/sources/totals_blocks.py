"""Random totals blocks, and the situations in which the page does not determine the total."""

import random
from decimal import Decimal

from tests.training.text_documents import build_text_documents

DOCUMENT_COUNT, SEED = 160, 1
LABELS = {
    "subtotal": ["Subtotal", "Net total", "Total excl. VAT", "Zwischensumme", "Total HT", "Total"],
    "gross": ["Gross total", "Gross amount", "Subtotal", "Total"],
    "deduction": ["Discount", "Commission", "Rabatt", "Remise", "Less partner share"],
    "charge": ["Shipping", "Service charge", "Levy", "Zuschlag", "Recycling"],
    "tax": ["VAT 20%", "Tax", "MwSt. 20%", "TVA 20%"],
    "total": ["Total", "Grand total", "Invoice total", "Gesamtbetrag", "Total TTC", "Total due"],
    "net_total": ["Net total", "Net amount due", "Total", "Net payable"],
    "deposit": ["Deposit", "Paid", "Acompte"],
    "payment": ["Deposit", "Paid", "Payment received", "Retention", "Anzahlung"],
    "due": ["Balance due", "Amount due", "To pay", "Zahlbetrag"],
}
# Each block is followed by its total. An empty total is not on the page, and several are equally
# plausible. Rows are separated by semicolons.
SITUATIONS = [
    ("Previous balance 55.00; Amount due 140.20", [""]),
    ("Deposit 55.00; Amount due 140.20", [""]),
    ("Total 275.00; Payment received -75.00; Balance due 200.00", ["275.00"]),
    ("Total 275.00; Retention 13.75; Amount due 261.25", ["275.00"]),
    (
        "Netto 200.00; MwSt. 19% 38.00; Gesamt 238.00; Skonto 4.76; Zahlbetrag 233.24",
        ["238.00", "233.24"],
    ),
    ("Total 250.00; VAT 10% 25.00", [""]),
    ("VAT 10% 25.00; Total 250.00", ["", "250.00"]),
    ("Total excl. VAT 250.00; VAT 10% 25.00", ["275.00"]),
    ("Subtotal 250.00; VAT 10% 25.00", ["275.00"]),
    *(
        (
            f"Gross total 500.00; Commission 50.00; {net} 450.00; {tax} 27.00; {due} 477.00",
            ["477.00"],
        )
        for net, tax, due in (
            ("Net amount due", "County 6%", "Amount due"),
            ("Net payable", "Sales tax", "Total due"),
            ("Net total", "Levy", "Amount payable"),
        )
    ),
    ("Total 9.42; Rounding 0.02", [""]),
    ("Subtotal 64.00", ["", "64.00"]),
    ("Net total 64.00", ["", "64.00"]),
    ("Carried forward 64.00", [""]),
    ("Consulting 64.00", ["", "64.00"]),
    ("Amount 64.00", ["64.00"]),
    ("Paid 64.00", ["64.00"]),
    ("Total 64.00", ["64.00"]),
    ("Amount due 64.00", ["64.00"]),
    ("Total £64", ["64.00"]),
    ("Total 64.00; Total 71.50", ["64.00", "71.50"]),
    ("Total 71.50; Total 64.00", ["64.00", "71.50"]),
    ("Net total 250.00; VAT 10% 25.00; Total 290.00", ["290.00"]),
    ("Net total 250.00; Quux 15.00; VAT 10% 25.00; Total 290.00", ["290.00"]),
    ("Subtotal 250.00; VAT 10% 25.00; Deposit -75.00; To pay 200.00", ["275.00"]),
    ("Total 275.00; Credit note -75.00; Balance due 200.00", ["275.00"]),
    ("Total 41.22; Rounding -0.02; Quux 41.20; Cash 50.00; Change 8.80", ["41.20"]),
    ("Grand total 41.22; Total 41.20; Cash 50.00; Change 8.80", ["41.20"]),
    ("Total 6.40; Total paid 20.00; Change 13.60", ["6.40"]),
]
# The total differs from the items in one digit, which on a scan is usually an OCR error.
MISREAD_TOTAL = """
    Description     Qty     Price     Amount
    Toner           3       20.00      60.00
    Labels          1       15.00      15.00
    Total                              76.00
    """


def generate_documents():
    rng = random.Random(SEED)
    for index in range(DOCUMENT_COUNT):
        rows, total = _generate_block(rng)
        text = "\n".join(f"{rng.choice(LABELS[role]):24}{value:>12}" for role, value in rows)
        yield rng.choice(build_text_documents(f"totals {index}", text, {"total_amount": total}))
    for index, (block, totals) in enumerate(SITUATIONS):
        text = "\n".join("{:24}{:>12}".format(*row.rsplit(" ", 1)) for row in block.split("; "))
        for document_type in ("invoice", "receipt"):
            for variant, total in enumerate(totals):
                group = f"situation {index} {document_type} {variant}"
                yield from build_text_documents(
                    group, text, {"total_amount": total}, document_type, 2 / len(totals)
                )
    for index in range(6):
        for engine_index, total in enumerate(("76.00", "75.00")):
            group, labels = f"misread total {index}", {"total_amount": total}
            yield build_text_documents(group, MISREAD_TOTAL, labels)[engine_index]


def _generate_block(rng):
    """Return the (role, amount) rows of a totals block, and its total."""
    total = Decimal(rng.randrange(5_000, 500_000)) / 100
    is_taxed = rng.random() < 0.7
    rows = [("subtotal" if is_taxed else "gross", total)]

    def add_term(role, sign, percent):
        nonlocal total
        amount = round(total * percent / 100, 2)
        rows.append((role, amount * rng.choice((sign, 1))))
        total += sign * amount

    has_deduction = rng.random() < (0.3 if is_taxed else 0.7)
    if has_deduction:
        add_term("deduction", -1, rng.choice((5, 10, 15)))
    if rng.random() < 0.3:
        add_term("charge", 1, rng.choice((3, 7)))
    if is_taxed:
        add_term("tax", 1, 20)
    if rng.random() < 0.15:
        add_term("charge", 1, 2)
    rows.append(("net_total" if has_deduction and not is_taxed else "total", total))
    if rng.random() < 0.4:
        if is_taxed and rng.random() < 0.3:
            # Only the balance is printed.
            payment = round(total / 4, 2)
            rows[-1:] = [("deposit", -payment), ("due", total - payment)]
            return _format_block(rows, total)
        payment = round(total * rng.choice((10, 30, 100)) / 100, 2)
        rows += [("payment", payment * rng.choice((1, -1))), ("due", total - payment)]
    return _format_block(rows, total)


def _format_block(rows, total):
    return [(role, f"{value:,.2f}") for role, value in rows], f"{total:.2f}"
