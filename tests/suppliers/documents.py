"""A configurable born-digital invoice, and helpers that process and approve it."""

from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count

from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions
from tests.harness import SUPPLIER
from tests.specimens.drawing import PdfPageBuilder

OTHER_SUPPLIER = replace(SUPPLIER, vat_stem="9990782", account="73019428")
NEW_IBAN = replace(SUPPLIER, account="11223344").iban
BUYER = "Linden Lane Archive Ltd"
_FILE_NUMBERS = count(1)


@dataclass(frozen=True)
class Invoice:
    number: str = "QP-1001"
    name: str = SUPPLIER.name
    address: str = SUPPLIER.address
    vat_number: str = SUPPLIER.vat_number
    iban: str = SUPPLIER.iban
    buyer: str = BUYER
    issue_date: str = "16 March 2026"
    net_amount: int = 250
    order: str = ""
    footer: str = ""
    title: str = "INVOICE"
    number_label: str = "Invoice number"

    def to_pdf(self):
        page, net_amount = PdfPageBuilder(595, 842), Decimal(self.net_amount)
        page.draw_bold_text(56, 76, self.name, 16)
        page.draw_text(56, 96, self.address, 10)
        page.draw_bold_text(539, 76, self.title, 20, align_right=True)
        page.draw_text(56, 180, f"Bill to:\n{self.buyer}\n12 Linden Lane\nBristol BS1 4ZZ", 10)
        header = {self.number_label: self.number, "Invoice date": self.issue_date}
        page.draw_text(350, 180, _format_lines(header | {"Purchase order": self.order}), 10)
        amounts = {"Subtotal": net_amount, "VAT 20%": net_amount / 5, "Total": net_amount * 6 / 5}
        totals = {label: f"£{amount:,.2f}" for label, amount in amounts.items()}
        page.draw_text(350, 400, _format_lines(totals), 10)
        identifiers = _format_lines({"VAT number": self.vat_number, "IBAN": self.iban})
        page.draw_text(56, 720, f"{identifiers}\n{self.footer}", 10)
        return page.to_pdf()


def _format_lines(values):
    return "\n".join(f"{label}: {value}" for label, value in values.items() if value)


# The changes that make an `Invoice` that of an unrelated supplier.
STRANGER = {
    "name": "Oakhollow Couriers Ltd",
    "address": "9 Wharf Street\nYork YO1 7ZZ",
    "vat_number": OTHER_SUPPLIER.vat_number,
    "iban": OTHER_SUPPLIER.iban,
}


def process_invoice(harness, number="QP-1001", **changes):
    pdf = Invoice(number, **changes).to_pdf()
    (job,) = harness.process_file(f"{next(_FILE_NUMBERS)}.pdf", pdf)
    return job


def approve_document(harness, job, **values):
    fields = {name: Field(value, value, 1.0, origin="person") for name, value in values.items()}
    updated_job = decisions.amend_document(
        harness.services, harness.get_job(job), Correction(fields), "ann", approve=True
    )
    harness.drain_queues()
    return harness.get_job(updated_job)


def get_blocking_codes(job):
    return {finding.code for finding in job.findings if finding.is_blocking}


def drop_master_data(harness, **contents):
    for list_name, content in contents.items():
        harness.drop_file(f"master-data/{list_name}.csv", content.encode())
    harness.run_timers()
