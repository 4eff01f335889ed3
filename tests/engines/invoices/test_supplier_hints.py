from pipeline.engines.invoices.fitting.profiles import SimulatedStore
from pipeline.engines.invoices.supplier_learning import learn_sample
from tests.engines.invoices.text_pages import (
    build_pages,
    extract_from_text,
    get_confident_values,
    get_finding_keys,
)

INVOICE_TEMPLATE = """
    ^Studio Pellin

    Imogen Clarke

    Docket        {number}
    Entered       {date}
    Printed       28 June 2024

    Reckoning
    ${total}
    """
FIRST_INVOICE = INVOICE_TEMPLATE.format(number="K-17", date="03/04/2024", total="120.00")
NEXT_INVOICE = INVOICE_TEMPLATE.format(number="K-18", date="05/06/2024", total="75.50")
CORRECTED_VALUES = {
    "invoice_number": "K-17",
    "issue_date": "2024-04-03",
    "supplier_name": "Studio Pellin",
    "currency": "NZD",
    "total_amount": "120.00",
}


def build_hint(text=NEXT_INVOICE):
    store = SimulatedStore()
    store.approve_document(build_pages(FIRST_INVOICE), "invoice", CORRECTED_VALUES)
    return store.load_knowledge(build_pages(text))


def test_hint_enables_extraction_of_next_invoice():
    assert get_confident_values(extract_from_text(NEXT_INVOICE)).keys().isdisjoint(CORRECTED_VALUES)

    extraction = extract_from_text(NEXT_INVOICE, hint=build_hint())

    assert get_confident_values(extraction) == {
        "invoice_number": "K-18",
        "issue_date": "2024-06-05",
        "supplier_name": "Studio Pellin",
        "currency": "NZD",
        "total_amount": "75.50",
        "credit_note": "false",
    }
    assert get_finding_keys(extraction) == set()


def test_page_content_overrides_hint():
    text = "Wexmoor Ltd\nInvoice date 05/06/2024\nDue date 05/20/2024\nTotal     €75.50"
    # The profile of another supplier, as after a wrong identification.
    hint = build_hint() | {"supplier_names": build_hint(text)["supplier_names"]}

    extraction = extract_from_text(text, hint=hint)

    values = [extraction.get_value(name) for name in ("supplier_name", "issue_date", "currency")]
    assert values == ["Wexmoor Ltd", "2024-05-06", "EUR"]


def test_hinted_total_that_contradicts_equation_has_low_confidence():
    text = "Net total    $100.00\nVAT 20%       $20.00\nTotal        $120.00\n\nReckoning\n$75.50"

    assert "total_amount" not in get_confident_values(extract_from_text(text, hint=build_hint()))


def test_sample_describes_labels_patterns_and_conventions():
    sample = learn_sample(build_pages(FIRST_INVOICE), "invoice", CORRECTED_VALUES)

    assert {name: (item.labels, item.patterns) for name, item in sample.fields.items()} == {
        "invoice_number": (["docket"], ["A-99"]),
        "issue_date": (["entered"], ["99/99/9999"]),
        "total_amount": (["^reckoning"], ["$999.99"]),
    }
    assert (sample.supplier_name, sample.currency, sample.day_first) == (
        "Studio Pellin",
        "NZD",
        True,
    )


def test_learns_no_label_for_unprinted_value():
    values = {"invoice_number": "Z-9", "total_amount": "x"}
    assert learn_sample(build_pages(FIRST_INVOICE), "invoice", values).fields == {}


def test_learns_no_payment_label_for_total():
    pages = build_pages("Tea     8.35\nTotal     8.35\nCash     -8.35")

    sample = learn_sample(pages, "receipt", {"total_amount": "8.35"})

    assert sample.fields["total_amount"].labels == ["total"]
