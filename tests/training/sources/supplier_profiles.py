"""Invoices of invented suppliers, each with the profile of an earlier approved invoice.

The reviewer's choice among the printed values is arbitrary but constant for a supplier, so only
the profile predicts it.
"""

import random
from datetime import date, timedelta
from decimal import Decimal

from pipeline.engines.invoices.fitting.documents import LabelledDocument
from pipeline.engines.invoices.fitting.profiles import SimulatedStore
from tests.engines.invoices.text_pages import build_pages

_SUPPLIER_COUNT = 120
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
# Each field is printed twice, with two of its labels or with invented ones.
_LABELS = {
    "invoice_number": ("Invoice no", "Reference", "Document no", "Order no", "Number"),
    "purchase_order": ("Purchase order", "Your ref", "Job", "Contract", "Cost code"),
    "issue_date": ("Invoice date", "Date", "Printed", "Tax point", "Posted"),
    "due_date": ("Due date", "Settle", "Collection", "Next bill", "Valid until"),
    "total_amount": ("Total", "Invoice total", "Net due", "Net amount due", "Gross total"),
}
_NUMBER_FORMATS = ("{}", "K-{}", "2024/{}", "AB{}-1")


class _Supplier:
    def __init__(self, rng):
        self.rng = rng
        self.name = f"{self._invent_word()} {rng.choice(('Studio', 'Works Ltd', 'Farm', 'Cafe'))}"
        self.letterhead = [
            rng.choice((f"^{self.name}", f"^{self.name}", f"^{self._invent_word()} Group", "")),
            f"{rng.randint(1, 99)} {self._invent_word()} Road",
            f"Tel 0113 496 {rng.randint(1000, 9999)}",
            rng.choice(("", "", f"www.{self._invent_word().lower()}.example")),
        ]
        self.footer = rng.choice(("", f"Thank you for choosing {self.name}"))
        self.has_items, self.has_deduction = rng.random() < 0.7, rng.random() < 0.5
        self.choose_labels(is_conventional=False)

    def _invent_word(self):
        return "".join(self.rng.choices(_SYLLABLES, k=3)).title()

    def become_other_company(self):
        """Keep the address and the template, as a sister company does, and change the name."""
        self.name, self.footer = f"{self._invent_word()} Trading Ltd", ""
        self.letterhead[0] = f"^{self.name}"

    def choose_labels(self, is_conventional):
        """Choose each field's (correct, distracting) labels."""
        self.labels = {
            name: [labels[0], self._invent_word()]
            if is_conventional
            else self.rng.sample([*labels, self._invent_word(), self._invent_word()], 2)
            for name, labels in _LABELS.items()
        }
        self.number_formats = self.rng.sample(_NUMBER_FORMATS, 2)
        self.is_total_higher = is_conventional or self.rng.random() < 0.6
        self.is_reversed = self.rng.random() < 0.5
        self.separator = self.rng.choice((": ", "        ", "\n"))

    def _generate_item_rows(self, lower_total, higher_total):
        """Return line items that sum to `higher_total`, and the deduction to `lower_total`."""
        if not self.has_items:
            return []
        prices = [Decimal(self.rng.randint(20, 99)) / 100 for _ in range(self.rng.randint(14, 18))]
        rows = [
            f"{self._invent_word()} service{' ' * 30}{price:.2f}"
            for price in (*prices, higher_total - sum(prices))
        ]
        deduction = f"Commission{' ' * 34}{higher_total - lower_total}"
        return [f"Description{' ' * 33}Amount", *rows, "", deduction * self.has_deduction, ""]

    def generate_invoice(self, engine):
        """Return the pages and the values of a new invoice."""
        rng = self.rng
        dates = [date(2024, 1, 1) + timedelta(days) for days in rng.sample(range(300), 2)]
        numbers = [pattern.format(rng.randint(10, 9999)) for pattern in self.number_formats]
        totals = sorted(
            (f"{rng.uniform(100, 900):.2f}" for _ in range(2)), reverse=self.is_total_higher
        )
        orders = [str(number) for number in rng.sample(range(40_000, 99_999), 2)]
        due_dates = [dates[0] + timedelta(days) for days in rng.sample(range(7, 60), 2)]
        texts = {
            "invoice_number": numbers,
            "purchase_order": orders,
            "due_date": [f"{day.day} {day:%B %Y}" for day in due_dates],
            "issue_date": [f"{day.day} {day:%B %Y}" for day in dates],
            "total_amount": [f"${total}" for total in totals],
        }
        rows = [*self.letterhead, ""]
        for name, labels in self.labels.items():
            if name == "total_amount":
                rows += self._generate_item_rows(*sorted(map(Decimal, totals)))
            pairs = [self.separator.join(pair) for pair in zip(labels, texts[name], strict=True)]
            # A supplier that prints a field only once is the common case.
            pairs = pairs[: 1 + (len(labels[1]) % 3 > 0)]
            rows += [*(pairs[::-1] if self.is_reversed else pairs), ""]
        values = {
            "supplier_name": self.name,
            "invoice_number": numbers[0],
            "purchase_order": orders[0],
            "issue_date": dates[0].isoformat(),
            "due_date": due_dates[0].isoformat(),
            "total_amount": totals[0],
        }
        return build_pages("\n".join([*rows, self.footer]), engine), values


def generate_documents():
    rng = random.Random(17)
    for index in range(_SUPPLIER_COUNT):
        supplier, store, engine = _Supplier(rng), SimulatedStore(), rng.choice(("text", "ocr"))
        pages, values = supplier.generate_invoice(engine)
        store.approve_document(pages, "invoice", values)
        # Some suppliers change their layout, which makes the profile obsolete.
        if index % 6 == 0:
            supplier.choose_labels(is_conventional=True)
        if index % 6 in (1, 2) and engine == "text":
            supplier.become_other_company()
        pages, values = supplier.generate_invoice(engine)
        yield LabelledDocument(
            f"profile/{index}",
            pages,
            "invoice",
            {name: [value] for name, value in values.items()},
            f"profile {index}",
            is_generated=True,
            hint=store.load_knowledge(pages),
        )
