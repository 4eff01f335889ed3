import pytest

from pipeline.engines.einvoices.xml_parser import parse_invoice_tree
from pipeline.engines.reading.invoice_xml import MAX_WORD_COUNT, read_invoice_page
from shared.bounded_xml import MAX_NODE_COUNT, MAX_TEXT_LENGTH, parse_xml
from shared.errors import UnusableInputError


def create_invoice(body):
    return f"<CrossIndustryInvoice>{body}</CrossIndustryInvoice>".encode()


def test_the_limits_are_inclusive():
    body = "<a/>" * (MAX_NODE_COUNT - 1) + "x" * MAX_TEXT_LENGTH
    assert len(parse_xml(create_invoice(body))) == MAX_NODE_COUNT - 1


@pytest.mark.parametrize(
    ("fragment", "count", "limit"),
    [
        ('<a b=""/>', MAX_NODE_COUNT // 2, "200,000 elements and attributes"),
        ("x", MAX_TEXT_LENGTH + 1, "2,000,000 characters"),
    ],
)
def test_an_invoice_above_a_limit_waits_for_review(harness, fragment, count, limit):
    content = create_invoice(fragment * count)
    (job,) = harness.process_file("large.xml", content)

    assert (job.state, job.reason) == ("NEEDS_REVIEW", "too-large")
    assert limit in job.findings[0].message
    with pytest.raises(UnusableInputError, match=limit):
        parse_invoice_tree(content)


def test_attachment_data_is_neither_counted_nor_stored():
    attachment = f'<a mimeCode="application/pdf">{"x" * (MAX_TEXT_LENGTH + 1)}</a>'
    root = parse_xml(create_invoice(f"{attachment}<b>text</b>"))

    assert [element.text for element in root] == [None, "text"]


def test_the_search_page_is_truncated(tmp_path):
    path = tmp_path / "invoice.xml"
    path.write_bytes(create_invoice(f"<a>first</a><a>{'word ' * MAX_WORD_COUNT}</a><a>last</a>"))
    words = read_invoice_page(path).words

    assert len(words) == MAX_WORD_COUNT
    assert {word.text for word in words} == {"first", "word"}
