"""Random headers with a document's number and dates among those of orders and customers."""

import random
from datetime import date, timedelta

from tests.engines.invoices.translations import LANGUAGE_DATA
from tests.training.text_documents import build_text_documents, degrade_scan

DOCUMENT_COUNT, GROUP_SIZE, WEIGHT = 420, 5, 0.5
NUMBER_FORMATS = ("{}", "{}", "INV-{}", "2025/{}", "A{}", "FA 2025/{}", "RE-2025-NL-00{}-01")
OTHER_NUMBER_LABELS = ("Customer No.", "Our ref", "Lease number", "Previous invoice no.", "Berth")
OTHER_DATE_LABELS = ("Delivery date", "Order date", "Bottled", "Next billing date", "Valid until")
# Templates for the number and the issue date that have no separate labels.
SENTENCES = (
    *("Invoice {number}\n{date}", "Invoice #{number}\nDate: {date}", "INVOICE#{number}\n{date}"),
    *(
        "Rechnung Nr. {number} vom {date}",
        "Facture n° {number} du {date}",
        "Factuur {number}\n{date}",
    ),
    *("^Invoice\nNo. {number}\nDate {date}", "Invoice no. {number}\n\nYork, {date}"),
    *("^Invoice\nNumber: {number}\nDate: {date}", "Invoice      Date\n{number:<11}  {date}"),
    "^Credit note\nInvoice no. 90210\nCredit note no. {number}\nDate: {date}",
    "^Credit note\nInvoice date: 2024-01-15\nCredit note date: {date}\nCredit note {number}",
    "^Credit note\nInvoice no. {number}\nInvoice date: {date}",
    "Commande n° 58 du 2024-01-15\nFacture n° {number} du {date}",
    "Invoice no. {number}\nDate: {date}\nLess invoice No. Z9 dated 2024-01-15      EUR -20.00",
)
# Headers that look as if they had a number or an issue date. None means unlabelled.
LOOK_ALIKES = (
    *(
        (f"Invoice No: {text}", "", None)
        for text in ("2 of 4", "1 of 2", "[000]", "00000", "<123>", "17-")
    ),
    *(
        (f"^Invoice\n{text}", "", None)
        for text in ("No. 7 Mill Road", "Policy: 83127", "Seat no. 14")
    ),
    *(
        (text, "", None)
        for text in (
            "Invoice 2023",
            "Invoice 2022",
            "Invoice 03/2024",
            "Rechnung\nKassennummer: 7781",
        )
    ),
    *((f"Invoice No: {text}\nDate: 2024-05-23", "", None) for text in ("TBC", "none", "-")),
    ("Invoice No: TBA\n48213", "", None),
    ("Invoice date 05.06.2024", "", None),
    *((f"Date: {text}", None, "") for text in ("2 3/05/2024", "l5/05/2024", "23/05/20 24")),
    *((f"{label}: 2024-05-23", None, "") for label in (*OTHER_DATE_LABELS, "Due date", "Brewed")),
    ("Order No      Date\n5580          2024-05-23", None, ""),
    ("Invoice no. 61\nInvoice no. 62", "61", None),
    ("Invoice no. 61\nInvoice no. 62", "62", None),
)


def generate_documents():
    for index in range(DOCUMENT_COUNT):
        rng = random.Random(f"references {index}")
        text, labels = _build_header(rng)
        group = f"references {index // GROUP_SIZE}"
        document, scan = build_text_documents(group, text, labels, weight=WEIGHT)
        yield rng.choice((document, document, scan, degrade_scan(scan, rng)))
    for index, (text, number, issue_date) in enumerate(LOOK_ALIKES):
        labels = {"invoice_number": number, "issue_date": issue_date}
        labels = {name: value for name, value in labels.items() if value is not None}
        yield from build_text_documents(
            f"look-alike {index}", f"Velmora Ltd\n{text}", labels, weight=2
        )
    for number in ("58O2", "7l33", "12-O45"):
        text = f"Invoice no. {number}"
        yield build_text_documents(f"misread {number}", text, {"invoice_number": ""}, weight=4)[1]
    for title in ("Receipt", "Kassabon", "Quittung"):
        labels = {"issue_date": "2024-05-23", "invoice_number": ""}
        yield from build_text_documents(title, f"Lumo\n{title}\n23-05-2024", labels, "receipt", 2)
    for text in ("23/05/20 24", "Date: 19/06/20 23"):
        labels = {"issue_date": ""}
        yield from build_text_documents(text, f"Lumo\n{text}\nTotal  2.50", labels, "receipt", 3)
    for year in (2041, 2046, 2049):
        text = f"Lumo\nValid {year}-10-02\nTotal  2.50\n2024-05-23 14:05\nKey {year}-10-02"
        yield from build_text_documents(text, text, {"issue_date": "2024-05-23"}, "receipt")
    for text in ("Best before 2024-05-23", "Ver 3.11.19", "Return by 2024-05-23", "Table no. 12"):
        labels = {"issue_date": "", "invoice_number": ""}
        yield from build_text_documents(
            text, f"Lumo Cafe\nTotal  2.50\n{text}", labels, "receipt", 2
        )


def _build_header(rng):
    language = LANGUAGE_DATA[rng.choice(("en", "en", "en", *LANGUAGE_DATA))]
    issue_date = date(2024, 2, 1) + timedelta(rng.randrange(500))
    number = rng.choice(NUMBER_FORMATS).format(rng.randrange(1, 10 ** rng.randint(1, 6)))
    if rng.random() < 0.03:
        number = rng.choice(("KLM-P", "2/11/2024"))
    labels = {"invoice_number": number, "issue_date": str(issue_date), "due_date": ""}
    labels["purchase_order"] = ""

    def choose_label(name):
        return rng.choice(language.labels[name].split("|"))

    def shift_date(*day_counts):
        return str(issue_date + timedelta(rng.choice(day_counts)))

    pairs, lines = [], []
    if rng.random() < 0.35 and number[-1].isdigit() and number.count("/") < 2:
        lines = rng.choice(SENTENCES).format(number=number, date=issue_date).split("\n")
    else:
        pairs = [(choose_label("number"), number), (choose_label("date"), str(issue_date))]
    if rng.random() < 0.5:
        labels["due_date"] = shift_date(0, 7, 14, 14, 30, 30, 30, 60, 120, -12)
        pairs.append((choose_label("due_date"), labels["due_date"]))
    for _ in range(rng.randrange(3)):
        pairs.append((rng.choice(OTHER_NUMBER_LABELS), str(rng.randrange(1000, 99999))))
    for _ in range(rng.randrange(3)):
        pairs.append((rng.choice(OTHER_DATE_LABELS), shift_date(-20, -3, 0, 25)))
    if rng.random() < 0.4:
        label = rng.choice(("PO number", "Your order", "Purchase order", "Order no."))
        pairs.append((label, rng.choice(("PO-{}", "45000{}", "{}")).format(rng.randrange(9999))))
        # A plain order number is the supplier's own about as often as the buyer's.
        if label != "Order no." or rng.random() < 0.55:
            labels["purchase_order"] = pairs[-1][1]
    if rng.random() < 0.05:
        pairs.append(("Invoice format", rng.choice(("1.0", "2.1"))))
    if rng.random() < 0.1:
        pairs.append(("Period", f"{shift_date(-40)} - {shift_date(-10)}"))
    rng.shuffle(pairs)
    lines += [*_format_pairs(rng, pairs, number), "", "Total: EUR 240.00"]
    if not labels["due_date"] and rng.random() < 0.3:
        labels["due_date"] = shift_date(30)
        lines += rng.choice(
            (
                [f"Zahlbar bis {shift_date(8)} mit 3% Skonto", f"bis {shift_date(30)} ohne Abzug"],
                [f"Please transfer the amount due to our account by {shift_date(30)}."],
            )
        )
    return "\n".join(["Velmora Ltd", *[""] * rng.randrange(12), *lines]), labels


def _format_pairs(rng, pairs, number):
    style = rng.choice(("inline", "inline", "tabbed", "above"))
    if style == "above":
        rows = [pairs[start : start + 3] for start in range(0, len(pairs), 3)]
        return [
            line
            for row in rows
            for line in (*("".join(f"{pair[part]:<28}" for pair in row) for part in (0, 1)), "")
        ]
    if style == "inline":
        colon = rng.choice(("", ":"))
        return [f"{label}{colon} {value}" for label, value in pairs]
    lines = []
    for label, value in pairs:
        is_long = value == number and len(value) > 16
        if is_long and rng.random() < 0.7:
            lines += [f"{label:<26}{value[:13]}", f"{'':<26}{value[13:]}"]
        else:
            lines += [f"{label:<26}{value}", *[f"{'':<26}4410"] * (is_long and rng.random() < 0.5)]
    return lines
