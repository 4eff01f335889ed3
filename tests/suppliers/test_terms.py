"""Account notations, and the properties that the name index depends on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.suppliers.accounts import build_account_key, find_accounts, is_same_account
from pipeline.domain.suppliers.terms import create_name_terms

IBAN = "DE89370400440532013000"


@pytest.mark.parametrize(
    ("text", "accounts"),
    [
        ("IBAN DE89 3704 0044 0532 0130 00 BIC COBADEFFXXX", [IBAN]),
        ("de89-3704-0044-\n0532-0130-00 NL91ABNA0417164300", [IBAN, "NL91ABNA0417164300"]),
        (f"Konto-Nr. 532013000, BLZ 370 400 44, IBAN {IBAN}", [IBAN]),
        ("Konto-Nr. 532013000, BLZ 370 400 44", ["37040044/532013000"]),
        ("Routing number: 021000021\nAccount #: 1234567890", ["021000021/1234567890"]),
        ("Sort code    Account\n30-99-50    24681357", ["309950/24681357"]),
        ("RIB 30006 00001 12345678901 89", ["30006000011234567890189"]),
        ("Account number: 55501234\nInvoice date: 2026-03-16", []),
        ("Your account number 55501234. Pay by bank transfer.", []),
        ("DE89 3704 0044 0532 0130 01", []),
    ],
)
def test_finds_accounts_in_any_notation(text, accounts):
    assert find_accounts(text, is_scanned=False) == accounts


def test_domestic_account_equals_iban_only_at_same_bank():
    assert is_same_account("37040044/532013000", IBAN)
    assert build_account_key("37040044/532013000") == build_account_key(IBAN)
    assert not is_same_account("50010517/532013000", IBAN)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.text("bdfhkpt", min_size=6, max_size=30),
    st.integers(0, 30),
    st.integers(0, 1),
    st.sampled_from(["", "x"]),
)
def test_name_with_one_edit_shares_index_term(name, index, deleted_count, inserted_text):
    edited_name = name[:index] + inserted_text + name[index + deleted_count :]

    query_ids = {term.id for term in create_name_terms(edited_name, max_length_difference=1)}

    assert query_ids & {term.id for term in create_name_terms(name)}
