"""Generate synthetic invoice PDFs in random layouts, with their expected values."""

import random
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

from babel.dates import format_date
from babel.numbers import format_currency, format_decimal
from reportlab.pdfgen.canvas import Canvas

from tests.engines.invoices.translations import LANGUAGE_DATA

SCENARIOS = (
    *("plain", "totals on a later page", "carried forward", "paid", "earlier balance"),
    *("discount", "shipping", "rounding", "reverse charge", "labels above", "footer supplier"),
)
COMPANIES = ("Verdalis", "Orsini & Brandl", "Kestrel Nova", "Almendra", "Tavolo Nord", "Wexmoor")
PEOPLE = ("Imogen Clarke", "Jonas Feld", "LUCIA FERRER")
LEFT, RIGHT, TOP = 50, 545, 790


def round_to_cents(amount):
    return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)


class GeneratedInvoice:
    def __init__(self, seed, language, scenario):
        self.rng = random.Random(f"{seed} {language} {scenario}")
        self.language_data, self.scenario = LANGUAGE_DATA[language], scenario
        choose = self.rng.choice
        self.labels = {
            name: choose(options.split("|")) for name, options in self.language_data.labels.items()
        }
        self.font, self.font_size = choose(("Helvetica", "Times-Roman")), choose((8, 9, 10))
        self.line_spacing = self.font_size * choose((1.2, 1.4, 1.8))
        # A row of five headings has no room for long dates.
        self.date_style = choose(("short", "medium", "long")[: 3 - (scenario == "labels above")])
        supplier, buyer = self.rng.sample(COMPANIES, 2)
        issue_date = date(2023, 1, 1) + timedelta(self.rng.randrange(700))
        self.fields = {
            "invoice_number": choose(("{}", "2024-{}", "F{}", "INV/24/{}")).format(seed + 1001),
            "issue_date": issue_date.isoformat(),
            "due_date": (issue_date + timedelta(choose((14, 30)))).isoformat(),
            "supplier_name": f"{supplier} {self.language_data.legal_form}",
            "buyer_name": choose(
                (f"{buyer} {self.language_data.legal_form}", buyer, choose(PEOPLE))
            ),
            "currency": self.language_data.currency,
            "credit_note": "false",
        }
        self.rates = self.language_data.rates[: choose((1, 2))]
        if scenario in ("discount", "shipping"):
            self.rates = self.rates[:1]
        item_count = 70 if scenario == "carried forward" else self.rng.randint(1, 7)
        self.items = [self._generate_item() for _ in range(item_count)]
        self.summary_rows = self._compute_totals()

    def write_pdf(self, path):
        self.canvas, self.y = Canvas(str(path)), TOP
        self._draw_parties()
        self._draw_references()
        self._draw_table()
        self._draw_totals()
        self._end_page()
        self.canvas.save()

    def _generate_item(self):
        quantity = Decimal(self.rng.choice(("1", "2", "3", "12", "2.5", "150")))
        price = Decimal(self.rng.randint(50, 150_000)) / 100
        return {
            "description": self.rng.choice(self.language_data.item_descriptions.split("|")),
            "quantity": quantity,
            "unit_price": price,
            "amount": round_to_cents(quantity * price),
            "tax_rate": 0 if self.scenario == "reverse charge" else self.rng.choice(self.rates),
        }

    def _compute_totals(self):
        labels, scenario = self.labels, self.scenario
        net = sum(item["amount"] for item in self.items)
        bases = {item["tax_rate"]: 0 for item in self.items}
        for item in self.items:
            bases[item["tax_rate"]] += item["amount"]
        summary_rows = []
        if scenario in ("discount", "shipping"):
            adjustment = round_to_cents(-net / 10) if scenario == "discount" else Decimal("12.90")
            summary_rows += [(labels["subtotal"], net), (labels[scenario], adjustment)]
            net = bases[self.rates[0]] = net + adjustment
            self.fields[f"{scenario}_amount"] = f"{abs(adjustment)}"
        if not summary_rows or self.rng.random() < 0.5:
            summary_rows.append((labels["net"], net))
        taxes = {rate: round_to_cents(base * rate / 100) for rate, base in bases.items() if rate}
        summary_rows += [(labels["tax"].format(f"{rate}%"), tax) for rate, tax in taxes.items()]
        total = net + sum(taxes.values())
        if scenario == "rounding":
            summary_rows.append((labels["rounding"], -(total % 1)))
            total -= total % 1
        summary_rows.append((labels["total"], total))
        if scenario == "paid":
            summary_rows += [(labels["paid"], -total), (labels["due"], Decimal(0))]
            self.fields["amount_due"] = "0.00"
        if scenario == "earlier balance":
            summary_rows += [(labels["previous"], Decimal(310)), (labels["due"], total + 310)]
        amounts = {"net_amount": net, "tax_amount": sum(taxes.values()), "total_amount": total}
        self.fields |= {name: f"{amount:.2f}" for name, amount in amounts.items()}
        return summary_rows

    def _draw_text(self, x, y, text, align="left", font_size=None):
        self.canvas.setFont(self.font, font_size or self.font_size)
        draw_by_alignment = {
            "left": self.canvas.drawString,
            "right": self.canvas.drawRightString,
            "centre": self.canvas.drawCentredString,
        }
        # The standard fonts have no narrow space.
        draw_by_alignment[align](x, y, text.replace("\u202f", " ").replace("\xa0", " "))

    def _draw_lines(self, x, y, lines, align="left"):
        for index, text in enumerate(lines):
            self._draw_text(x, y - index * self.line_spacing, text, align)

    def _format_number(self, amount, pattern="#,##0.00"):
        return format_decimal(amount, pattern, locale=self.language_data.locale)

    def _format_money(self, amount):
        return format_currency(
            amount, self.language_data.currency, locale=self.language_data.locale
        )

    def _format_date(self, text):
        return format_date(
            date.fromisoformat(text), self.date_style, locale=self.language_data.locale
        )

    def _draw_parties(self):
        choose, (supplier_address, buyer_address) = self.rng.choice, self.language_data.addresses
        supplier = [self.fields["supplier_name"], *supplier_address.split("|"), "Tel. 0123 456 789"]
        buyer = [self.fields["buyer_name"], *buyer_address.split("|")]
        if self.scenario != "footer supplier":
            x, align = choose(((LEFT, "left"), (RIGHT, "right"), (300, "centre"), (360, "left")))
            heading = [self.labels["supplier"]] * choose((0, 0, 1))
            self._draw_lines(x, self.y, heading + supplier, align)
        self.y -= 5 * self.line_spacing + choose((10, 40))
        x, style = choose((LEFT, 330)), choose(("window", "above", "beside"))
        if style == "above":
            buyer.insert(0, self.labels["buyer"] + choose(("", ":")))
        if style == "beside":
            self._draw_text(x, self.y, self.labels["buyer"] + ":")
        self._draw_lines(x + 115 * (style == "beside"), self.y, buyer)
        self.y -= 4 * self.line_spacing + 20

    def _draw_references(self):
        self._draw_text(LEFT, self.y, self.labels["title"], font_size=18)
        self.y -= 30
        pairs = [
            (self.labels["number"], self.fields["invoice_number"]),
            (self.labels["date"], self._format_date(self.fields["issue_date"])),
            (self.labels["due_date"], self._format_date(self.fields["due_date"])),
            (self.labels["noise"], "70412"),
            (self.labels["noise_date"], self._format_date("2022-12-19")),
        ]
        self.rng.shuffle(pairs)
        style = self.rng.choice(("inline", "tabbed", "flush right"))
        colon, x = self.rng.choice(("", ":")), self.rng.choice((LEFT, 330))
        for index, (label, value) in enumerate(pairs):
            y = self.y - index * self.line_spacing
            if self.scenario == "labels above":
                self._draw_lines(LEFT + 102 * index, self.y, (label + colon, value))
            elif style == "inline":
                self._draw_text(x, y, f"{label}{colon} {value}")
            else:
                self._draw_text(x, y, label + colon)
                self._draw_text(
                    x + 215, y, value, "right"
                ) if style == "flush right" else self._draw_text(x + 110, y, value)
        self.y -= 5 * self.line_spacing + 20

    def _generate_columns(self):
        choose = self.rng.choice
        order = choose(
            (
                ["description", "quantity", "price"],
                ["quantity", "description", "price"],
                ["description", "price", "quantity"],
            )
        )
        order = (
            ["code"] * choose((0, 1))
            + order
            + choose((["amount"], ["rate", "amount"], ["amount", "rate"]))
        )
        widths = {"code": 60, "quantity": 48, "price": 72, "rate": 52, "amount": 75}
        widths["description"] = RIGHT - LEFT - sum(widths.get(name, 0) for name in order)
        columns, x, number_alignment = [], LEFT, choose(("right", "right", "centre", "left"))
        for name in order:
            align = "left" if name in ("code", "description") else number_alignment
            columns.append(
                (
                    name,
                    x + {"left": 6, "centre": widths[name] / 2, "right": widths[name] - 6}[align],
                    align,
                )
            )
            x += widths[name]
        return columns

    def _draw_row(self, columns, cells):
        for name, x, align in columns:
            self._draw_text(x, self.y, cells.get(name, ""), align)
        self.y -= self.line_spacing

    def _draw_table(self):
        columns, wrap_descriptions = self._generate_columns(), self.rng.random() < 0.3
        format_price = self.rng.choice((self._format_number, self._format_money))
        self.has_rate_column = any(name == "rate" for name, _, _ in columns)
        self._draw_row(columns, self.labels)
        running_total = 0
        for index, item in enumerate(self.items):
            if self.y < 130:
                carried_row = {
                    "description": self.labels["carried"],
                    "amount": format_price(running_total),
                }
                self._draw_row(columns, carried_row)
                self._end_page()
                self._draw_row(columns, self.labels)
                self._draw_row(columns, carried_row)
            first_line, _, second_line = (
                item["description"].partition(" ")
                if wrap_descriptions
                else (item["description"], "", "")
            )
            cells = {
                "code": f"A-{4100 + index}",
                "description": first_line,
                "quantity": self._format_number(item["quantity"], "0.#"),
                "price": format_price(item["unit_price"]),
                "rate": f"{item['tax_rate']}%",
                "amount": format_price(item["amount"]),
            }
            self._draw_row(columns, cells)
            if second_line:
                self._draw_row(columns, {"description": second_line})
            running_total += item["amount"]

    def _draw_totals(self):
        if self.scenario == "totals on a later page" or self.y < 200:
            self._end_page()
        self.y -= self.line_spacing
        x, align = self.rng.choice(((330, "left"), (455, "right"), (LEFT, "left")))
        for index, (label, amount) in enumerate(self.summary_rows):
            if self.scenario == "labels above":
                self._draw_lines(
                    RIGHT - 110 * (len(self.summary_rows) - 1 - index),
                    self.y,
                    (label, self._format_money(amount)),
                    "right",
                )
            else:
                self._draw_text(x, self.y - index * self.line_spacing, label, align)
                self._draw_text(
                    RIGHT - 6,
                    self.y - index * self.line_spacing,
                    self._format_money(amount),
                    "right",
                )
        if self.scenario == "reverse charge":
            self._draw_text(LEFT, self.y - 5 * self.line_spacing, self.labels["reverse"])

    def _end_page(self):
        if self.scenario == "footer supplier":
            parts = (self.fields["supplier_name"], *self.language_data.addresses[0].split("|"))
            self._draw_lines(300, 50, (" · ".join(parts), self.labels["register"]), "centre")
        self.canvas.showPage()
        self.y = TOP
