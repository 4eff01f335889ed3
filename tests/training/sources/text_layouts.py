"""The hand-written text layouts, as born-digital pages and as scans."""

from tests.engines.invoices.test_layouts import LAYOUTS
from tests.engines.invoices.test_parties import AMBIGUOUS_SUPPLIER_TEXTS
from tests.engines.invoices.test_plain import CASES
from tests.training.text_documents import build_text_documents


def generate_documents():
    for path in LAYOUTS:
        values, _, text = path.read_text(encoding="utf-8").partition("\n---\n")
        labels = dict(line.split(": ") for line in values.splitlines())
        yield from build_text_documents(path.stem, text, labels, _get_document_type(path.stem), 3)
    for case in CASES:
        header, _, text = case.partition("\n")
        title, *values = header.split(" | ")
        labels = dict(value.split("=") for value in values)
        if "supplier_name" not in labels:
            labels["supplier_name"] = text.partition("\n")[0]  # These cases start with the name.
        yield from build_text_documents(title, text, labels, _get_document_type(title), 3)
    for index, text in enumerate(AMBIGUOUS_SUPPLIER_TEXTS):
        yield from build_text_documents(
            f"ambiguous {index}", text, {"supplier_name": ""}, weight=1.5
        )
    for name in ("Marta Quill", "Osborne Teague"):
        text = f"{name}\nBill to: {name}\nInvoice No: 12\nDate: 2024-06-18\nTotal: EUR 64.00"
        yield from build_text_documents(f"self-billing {name}", text, {"supplier_name": name})
    for cents in (1842, 2371, 4906, 7713):
        total = round(cents / 5) * 5 / 100
        text = (
            f"Total      {cents / 100:.2f}\nRounding   {total - cents / 100:.2f}\n"
            f"           {total:.2f}\nCash       {total + 20:.2f}\nChange     20.00"
        )
        labels = {"total_amount": f"{total:.2f}"}
        yield from build_text_documents(f"rounding {cents}", text, labels, "receipt")


def _get_document_type(name):
    return "receipt" if name.startswith("receipt") else "invoice"
