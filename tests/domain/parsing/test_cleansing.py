import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.document_types import FieldRule, TypeDefinition
from pipeline.domain.fields import Extraction, Field
from pipeline.domain.parsing.cleansing import cleanse_extraction

CARD = TypeDefinition(
    "card",
    "cards",
    rules={
        "digits": FieldRule("code", digits_only=True),
        "code": FieldRule("code"),
        "origin": FieldRule(map={"P": "PAL", "Upper Egypt": "EGY"}),
        "date": FieldRule("date"),
        "born": FieldRule("date", date_order="dmy", century=1900),
        "american": FieldRule("date", date_order="mdy"),
        "number": FieldRule("number"),
        "german": FieldRule("number", decimal_mark=","),
    },
)


def build_raw_row(**texts):
    return {name: Field(text, text, 0.9) for name, text in texts.items()}


def cleanse_field(definition, name, text):
    return cleanse_extraction(definition, Extraction({name: Field(text, text, 1.0)})).get_value(
        name
    )


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("untaught", " two\nlines ", "two lines"),
        ("digits", "No. 00/٤١-۷", "00417"),
        ("code", "b. ٠12", "B.012"),
        ("origin", "p.", "PAL"),
        ("origin", "P/12", "PAL/12"),
        ("origin", "Petra", "Petra"),
        ("origin", "upper  egypt", "EGY"),
        ("date", "1921", "1921"),
        ("date", "3/1921", "1921-03"),
        ("date", "٢٣/٤/١٩٢١", "1921-04-23"),
        ("date", "4/23/1921", "1921-04-23"),
        ("date", "1921-04-03", "1921-04-03"),
        ("date", "Sept. 3rd, 1921", "1921-09-03"),
        ("date", "1. März 1921", "1921-03-01"),
        ("date", "تشرين الأول ١٩٢١", "1921-10"),
        ("date", "—", "—"),
        ("born", "3.4.21", "1921-04-03"),
        ("american", "3/4/1921", "1921-03-04"),
        ("number", "1'234.50", "1234.50"),
        ("number", "1.234,5", "1234.5"),
        ("number", "1,234,567", "1234567"),
        ("number", "7.250.--", "7250"),
        ("number", "-0,125", "-0.125"),
        ("number", "١٢٫٥", "12.5"),
        ("number", "0070", "0070"),
        ("number", "00.50", "00.50"),
        ("number", "12 500", "12500"),
        ("date", "آب ١٨٩٨", "1898-08"),
        ("german", "1.234", "1234"),
        ("german", "7.250.-", "7250"),
    ],
)
def test_normalizes_value_and_keeps_source_text(name, text, value):
    extraction = cleanse_extraction(CARD, Extraction(build_raw_row(**{name: text})))
    assert extraction == Extraction({name: Field(value, text, 0.9)})
    assert cleanse_field(CARD, name, text) == value


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("date", "3/4/1921", "set date_order"),
        ("date", "23/4/21", "set century"),
        ("date", "31/2/1921", "is not a date"),
        ("date", "about 1921", "is not a date"),
        ("number", "1.234", "set decimal_mark"),
        ("number", "12 or 13", "is not a number"),
        ("german", "1.5", "is not a number"),
        ("digits", "none", "has no digits"),
    ],
)
def test_invalid_or_ambiguous_text_is_kept_with_finding(name, text, expected_message):
    extraction = cleanse_extraction(CARD, Extraction(build_raw_row(**{name: text})))
    (finding,) = extraction.findings
    assert extraction.get_value(name) == text
    assert (finding.kind, finding.field) == ("reading", name)
    assert expected_message in finding.message


@pytest.mark.parametrize("ditto_mark", ['"', "〃", ",,", "''", '-"-', "do.", "Ditto", "„"])
def test_ditto_keeps_text_and_copies_previous_value(ditto_mark):
    rows = [
        build_raw_row(origin="P"),
        build_raw_row(origin=ditto_mark),
        build_raw_row(code="7"),
        build_raw_row(origin=ditto_mark),
    ]
    cleansed_rows = cleanse_extraction(CARD, Extraction(tables={"members": rows})).tables["members"]
    assert cleansed_rows[1] == cleansed_rows[3] == {"origin": Field("PAL", ditto_mark, 0.9)}


def test_ditto_in_first_row_requires_review():
    extraction = cleanse_extraction(
        CARD, Extraction(tables={"members": [build_raw_row(origin='"')]})
    )
    assert extraction.tables["members"][0]["origin"].value == ""
    assert [finding.field for finding in extraction.findings] == ["members"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["digits", "date", "born", "number"]), st.text("0129٣²/.,- 'May", max_size=12)
)
def test_cleansing_is_idempotent(name, text):
    value = cleanse_field(CARD, name, text)
    assert cleanse_field(CARD, name, value) == value
