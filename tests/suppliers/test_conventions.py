"""Conventions that a profile learns from approvals, and conflicts with it that hold a value."""

import pytest

from pipeline.domain.suppliers.master_data import MasterList, MasterRecord
from pipeline.engines.invoices.fitting.profiles import SimulatedStore
from tests.engines.invoices.text_pages import build_pages, extract_from_text, get_confident_values

HEADER = """
^Tarn Hardware Sdn Bhd
(Co. No. 204817-K)
12 Kiln Yard, Eastmere
Tel 03-5550 1234
Date {date}
Receipt no {number}
"""
ROUNDED_TOTALS = """
Hinges            {0}
Total incl. GST   {0}
Rounding          {1}
Total rounded     {2}
Cash              50.00
"""
COMMISSION_TOTALS = """
Spots             {0}
Gross total       {0}
Commission        {1}
Net amount due    {2}
"""


def build_text(totals="Total   9.00", date="25/03/2024", number="CS-20417"):
    return HEADER.format(date=date, number=number) + totals


def extract_after_approvals(text, *approvals, engine="text"):
    """Extract `text` with a profile of `approvals`, which are (text, values), oldest first."""
    store = SimulatedStore()
    for approved_text, values in approvals:
        values = {"supplier_name": "Tarn Hardware Sdn Bhd"} | values
        store.approve_document(build_pages(approved_text, engine), "receipt", values)
    hint = store.load_knowledge(build_pages(text, engine))
    return extract_from_text(text, "receipt", engine, hint)


FIRST_ROUNDED = build_text(ROUNDED_TOTALS.format("12.38", "0.02", "12.40"))
NEXT_ROUNDED = build_text(ROUNDED_TOTALS.format("31.47", "-0.02", "31.45"))
FIRST_COMMISSION = build_text(COMMISSION_TOTALS.format("200.00", "30.00", "170.00"))
NEXT_COMMISSION = build_text(COMMISSION_TOTALS.format("900.00", "135.00", "765.00"))


@pytest.mark.parametrize(
    ("first_text", "next_text", "approved_total", "expected_total"),
    [
        (FIRST_ROUNDED, NEXT_ROUNDED, "12.38", "31.47"),
        (FIRST_ROUNDED, NEXT_ROUNDED, "12.40", "31.45"),
        (FIRST_COMMISSION, NEXT_COMMISSION, "200.00", "900.00"),
        (FIRST_COMMISSION, NEXT_COMMISSION, "170.00", "765.00"),
    ],
    ids=["unrounded", "rounded", "gross", "net"],
)
def test_learns_which_total_reviewer_selects(first_text, next_text, approved_total, expected_total):
    extraction = extract_after_approvals(next_text, (first_text, {"total_amount": approved_total}))

    assert get_confident_values(extraction).get("total_amount") == expected_total


def test_total_waits_if_approvals_disagree():
    approvals = [(FIRST_ROUNDED, {"total_amount": total}) for total in ("12.38", "12.40")]

    total = extract_after_approvals(NEXT_ROUNDED, *approvals).fields["total_amount"]

    assert total.confidence < 0.8
    assert "A reviewer selected another value" in total.reasons[-1]


def test_total_waits_if_approved_one_was_not_printed():
    approval = (build_text("Total   20.00"), {"total_amount": "23.00"})

    extraction = extract_after_approvals(build_text("Total   40.00"), approval)

    assert "total_amount" not in get_confident_values(extraction)


def test_corrected_misprint_does_not_reject_item():
    totals = "Net   100.00\nGST 6%   6.00\nTotal   {}"
    values = {"net_amount": "100.00", "tax_amount": "6.00", "total_amount": "106.00"}

    extraction = extract_after_approvals(
        build_text(totals.format("106.00")), (build_text(totals.format("190.00")), values)
    )

    assert get_confident_values(extraction).get("total_amount") == "106.00"


def test_corrected_ocr_error_does_not_reject_item():
    approval = (build_text("Total   105.00"), {"total_amount": "165.00"})
    text = build_text("Total   40.00\nCash   50.00\nChange   10.00")

    extraction = extract_after_approvals(text, approval, engine="ocr")

    assert get_confident_values(extraction).get("total_amount") == "40.00"


@pytest.mark.parametrize(
    ("approved_date", "expected_date"), [("2024-03-09", "2024-11-05"), ("2009-03-24", "2005-11-24")]
)
def test_learns_whether_year_is_first(approved_date, expected_date):
    approval = (build_text(date="24/03/09"), {"issue_date": approved_date})

    extraction = extract_after_approvals(build_text(date="24/11/05"), approval)

    assert get_confident_values(extraction).get("issue_date") == expected_date


def test_learns_labels_of_order_and_due_date():
    footer = "Total   9.00\nDocket   {}\nSettle   {} April 2024"
    values = {"purchase_order": "55120", "due_date": "2024-04-24"}
    store, text = SimulatedStore(), build_text(footer.format("55987", 29))
    values["supplier_name"] = "Tarn Hardware Sdn Bhd"
    store.approve_document(build_pages(build_text(footer.format("55120", 24))), "invoice", values)

    extraction = extract_from_text(text, hint=store.load_knowledge(build_pages(text)))

    assert extraction.get_value("purchase_order") == "55987"
    assert extraction.get_value("due_date") == "2024-04-29"


def test_learns_where_net_amount_and_tax_are():
    totals = "Total   {}\nA   {}\nB   {}\nCombined   {}   {}"
    approved_text = build_text(totals.format("33.90", "10.70", "23.20", "30.00", "3.90"))
    values = {"net_amount": "30.00", "tax_amount": "3.90", "total_amount": "33.90"}
    text = build_text(totals.format("56.20", "21.40", "34.80", "50.00", "6.20"))

    extraction = extract_after_approvals(text, (approved_text, values))

    assert list(map(extraction.get_value, values)) == ["50.00", "6.20", "56.20"]


def test_profile_makes_no_other_code_the_number():
    text = build_text("Total   9.00\nAccount no 5562").replace("Receipt no CS-20417", "")

    extraction = extract_after_approvals(text, (build_text(), {"invoice_number": "CS-20417"}))

    assert extraction.get_value("invoice_number") is None


def test_date_order_does_not_apply_to_other_notation():
    approval = (build_text(date="3/25/24"), {"issue_date": "2024-03-25"})

    extraction = extract_after_approvals(build_text(date="08.10.2024"), approval)

    assert extraction.get_value("issue_date") == "2024-10-08"


@pytest.mark.parametrize("engine", ["text", "ocr"])
@pytest.mark.parametrize("registration_number", ["204817", "935062"])
@pytest.mark.parametrize(
    ("approved_name", "printed_name"),
    [
        ("Tarn Hardware Sdn Bhd", "Tarn Hardware (East) Sdn Bhd"),
        ("Tarn (Eastmere) Sdn Bhd", "Tarn (M) Sdn Bhd"),
        ("Tarn (M) Sdn Bhd", "Tarn (Penang) Sdn Bhd"),
    ],
)
def test_sister_company_does_not_get_approved_name(
    approved_name, printed_name, registration_number, engine
):
    approved_text, text = (
        build_text().replace("Tarn Hardware Sdn Bhd", name)
        for name in (approved_name, printed_name)
    )
    approval = (approved_text, {"supplier_name": approved_name})

    extraction = extract_after_approvals(
        text.replace("204817", registration_number), approval, engine=engine
    )

    assert get_confident_values(extraction).get("supplier_name") in (None, printed_name)


@pytest.mark.parametrize("engine", ["text", "ocr"])
@pytest.mark.parametrize(
    "text",
    [
        build_text().replace("Tarn Hardware", "Vela Print (East)"),
        build_text("Total   9.00\nDelivered by Vela Print Sdn Bhd"),
        build_text("Bill to:\nVela Print Sdn Bhd\n4 Quay Road\nTotal   9.00"),
        build_text("Total   9.00\nPrinted by\nVela Print Sdn Bhd"),
    ],
    ids=["sister", "carrier", "buyer", "printer"],
)
def test_unlisted_supplier_does_not_get_other_listed_name(text, engine):
    store = SimulatedStore([MasterRecord(MasterList.SUPPLIERS, names=["Vela Print Sdn Bhd"])])
    hint = store.load_knowledge(build_pages(text, engine))

    extraction = extract_from_text(text, "receipt", engine, hint)

    assert get_confident_values(extraction).get("supplier_name") != "Vela Print Sdn Bhd"


def test_finds_listed_name_on_two_lines():
    text = build_text().replace("Tarn Hardware Sdn Bhd", "Tarn & Fell\n^Pantry")
    store = SimulatedStore([MasterRecord(MasterList.SUPPLIERS, names=["TARN AND FELL PANTRY"])])

    extraction = extract_from_text(text, "receipt", hint=store.load_knowledge(build_pages(text)))

    assert get_confident_values(extraction).get("supplier_name") == "TARN AND FELL PANTRY"
