"""A synthetic invoice. Its bank and VAT numbers are fictional, with valid check digits."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from stdnum import iban
from stdnum.gb import vat

from tests.specimens.drawing import PdfPageBuilder


@dataclass(frozen=True)
class Supplier:
    name: str
    address: str
    # The seven and eight digits from which the VAT number and the IBAN are derived.
    vat_stem: str
    account: str

    @property
    def vat_number(self):
        candidates = (f"GB{self.vat_stem}{check_digits:02}" for check_digits in range(100))
        return next(candidate for candidate in candidates if vat.is_valid(candidate))

    @property
    def iban(self):
        account = f"MLRM000000{self.account}"
        return iban.format(f"GB{iban.calc_check_digits(f'GB00{account}')}{account}")


def draw_invoice(supplier: Supplier, invoice_number: str, issue_date: date, items, total_error=0):
    """Return an invoice PDF. `items` are (description, quantity, unit price).

    `total_error` is added to the printed total.
    """
    pdf_page = PdfPageBuilder(595, 842)
    pdf_page.draw_bold_text(56, 76, supplier.name, 16)
    pdf_page.draw_text(56, 96, f"{supplier.address}\nVAT number: {supplier.vat_number}", 10)
    pdf_page.draw_bold_text(539, 76, "INVOICE", 20, align_right=True)
    pdf_page.draw_bold_text(56, 180, "Bill to", 10)
    pdf_page.draw_text(56, 196, "Harbour Lane Archive Ltd\n12 Harbour Lane\nBristol BS1 4ZZ", 10)
    for y, label, text in (
        (180, "Invoice number", invoice_number),
        (196, "Invoice date", f"{issue_date.day} {issue_date:%B %Y}"),
        (212, "Due date", f"{(due_date := issue_date + timedelta(30)).day} {due_date:%B %Y}"),
    ):
        pdf_page.draw_text(350, y, label, 10)
        pdf_page.draw_text(539, y, text, 10, align_right=True)

    pdf_page.draw_bold_text(56, 290, "Description", 10)
    for x, heading in ((370, "Quantity"), (455, "Unit price"), (539, "Amount")):
        pdf_page.draw_bold_text(x, 290, heading, 10, align_right=True)
    pdf_page.draw_line(56, 297, 539, 297)
    y, net_amount = 315, Decimal(0)
    for description, quantity, price in items:
        amount = quantity * Decimal(price)
        pdf_page.draw_text(56, y, description, 10)
        for x, text in ((370, str(quantity)), (455, price), (539, f"{amount:,.2f}")):
            pdf_page.draw_text(x, y, text, 10, align_right=True)
        y, net_amount = y + 20, net_amount + amount
    pdf_page.draw_line(56, y - 8, 539, y - 8)

    tax_amount = round(net_amount * Decimal("0.2"), 2)
    totals = (
        ("Subtotal", net_amount),
        ("VAT 20%", tax_amount),
        ("Total", net_amount + tax_amount + total_error),
    )
    for line_index, (label, amount) in enumerate(totals):
        draw_text = pdf_page.draw_bold_text if label == "Total" else pdf_page.draw_text
        draw_text(380, y + 14 + line_index * 18, label, 10)
        draw_text(539, y + 14 + line_index * 18, f"£{amount:,.2f}", 10, align_right=True)
    pdf_page.draw_text(
        56, 740, f"Please pay within 30 days by bank transfer.\nIBAN: {supplier.iban}", 10
    )
    pdf_page.draw_text(56, 790, "An invented sample. Nothing is owed.", 8)
    return pdf_page.to_pdf()
