import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.suppliers.names import normalize_name
from pipeline.domain.validation.suppliers import compute_duplicate_keys
from tests.domain.validation.invoices import IBAN, VALID_FIELDS, make_invoice


def is_duplicate_pair(changes, kind="invoice", **shared_fields):
    original, variant = make_invoice(**shared_fields), make_invoice(**shared_fields | changes)
    return not set(compute_duplicate_keys(kind, original)).isdisjoint(
        compute_duplicate_keys(kind, variant)
    )


@pytest.mark.parametrize(
    "spellings",
    [
        ["Grün & Söhne GmbH & Co. KG", "GRUEN UND SOEHNE", "Grun+Sohne G.m.b.H.", "Grün&SöhneGmbH"],
        ["Café Élan S.A.R.L.", "SARL Cafe Elan", "café-élan s. a. r. l.", "CafeElan"],
        ["The Tidewater Company Limited", "Tide Water Co., Ltd."],
        ["J. K. Veldhuis B.V.", "JK Veldhuis b. v."],
        ["Studio K B.V.", "Studio K"],
    ],
)
def test_supplier_name_variants_share_key(spellings):
    (key,) = set(map(normalize_name, spellings))
    assert key


def test_different_suppliers_have_different_keys():
    names = ["Vela", "Vela Print", "Company A", "Company B", "AB Vela", "SAS", "شركة النور"]
    assert len(set(map(normalize_name, names)) - {""}) == len(names)


def test_empty_supplier_name_has_no_key():
    assert normalize_name(" - ") == ""


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"invoice_number": "r 1OO1"},
        {"invoice_number": "R-l00I", "total_amount": None},
        {"total_amount": "2380.00", "issue_date": "2025-06-09"},
        {"supplier_name": "N0rd1icht Papler GrnbH"},
        {"supplier_name": "Nordlicht Papier Hamburg", "total_amount": "1190"},
    ],
)
def test_rescan_or_reissue_is_duplicate(changes):
    assert is_duplicate_pair(changes)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 15), st.integers(0, 1), st.sampled_from(["", "x", "a", "7"]))
def test_detects_duplicate_with_one_edit_in_supplier_name(index, deleted_count, inserted_text):
    name = VALID_FIELDS["supplier_name"]
    assert is_duplicate_pair(
        {"supplier_name": name[:index] + inserted_text + name[index + deleted_count :]}
    )


@pytest.mark.parametrize(
    "shared_fields", [{"iban": IBAN}, {"supplier_vat_number": "FR40303265045"}]
)
def test_detects_duplicate_with_brand_name_by_iban_or_vat_number(shared_fields):
    assert is_duplicate_pair({"supplier_name": "Paperboat"}, **shared_fields)


@pytest.mark.parametrize(
    "changes",
    [
        {"supplier_name": "Südwind Papier GmbH"},
        {"invoice_number": "R-1002"},
        {"credit_note": "true"},
    ],
)
def test_same_date_and_total_alone_is_not_duplicate(changes):
    assert not is_duplicate_pair(changes)


def test_invoice_without_number_has_no_duplicate_keys():
    assert compute_duplicate_keys("invoice", make_invoice(invoice_number=None)) == []


def test_duplicate_receipts_require_equal_number_date_and_total():
    assert is_duplicate_pair({"supplier_name": "Nordlight Papier"}, "receipt")
    assert not is_duplicate_pair({"invoice_number": "R-1002"}, "receipt")
    assert not is_duplicate_pair({"issue_date": "2025-06-03"}, "receipt")
    assert not is_duplicate_pair({"total_amount": "4.50"}, "receipt", invoice_number=None)


def test_time_of_day_distinguishes_receipts_without_number():
    def compute_keys(time):
        page = Page(1, 1, 1, (Word(time, Box(0, 0, 1, 1), 1.0, 0),))
        return set(compute_duplicate_keys("receipt", make_invoice(invoice_number=None), [page]))

    assert compute_keys("08:15") & compute_keys("Time:08:15")
    assert not compute_keys("08:15") & compute_keys("15:40")
