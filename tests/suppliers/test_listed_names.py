"""A listed supplier that is named on another company's invoice."""

import pytest

from tests.engines.invoices.text_pages import extract_from_text, get_confident_values

LISTED_NAME = "Teasel Print Ltd"
INVOICE_TEMPLATE = """
{header}
Bill to:
Corvid Holdings Ltd
2 Mill Lane
York YO1 7HH

^Invoice
Invoice No: 4711
Invoice date: 16 March 2026

Paper            100.00
VAT 20%           20.00
Total            120.00
~~~
{footer}
"""


def extract_supplier_name(header, footer, identity_score=0):
    known_name = {"name": LISTED_NAME, "identity_score": identity_score}
    hint = {"supplier_names": [known_name], "has_supplier_list": True}
    extraction = extract_from_text(INVOICE_TEMPLATE.format(header=header, footer=footer), hint=hint)
    return get_confident_values(extraction).get("supplier_name")


@pytest.mark.parametrize(
    ("header", "footer"),
    [
        ("^^Nib and Quill\n", f"Printed by\n{LISTED_NAME}"),
        ("", f"Powered by:   {LISTED_NAME}"),
        ("", f"Komplementärin:\n{LISTED_NAME}"),
        (f"Ship to:\n{LISTED_NAME}\n1 High Street\nLeeds LS2 7EY\n", ""),
    ],
)
def test_listed_name_of_third_party_needs_review(header, footer):
    assert extract_supplier_name(header, footer) is None


def test_other_evidence_overrides_third_party_label():
    assert extract_supplier_name("", f"Printed by\n{LISTED_NAME}", identity_score=4) == LISTED_NAME
