"""Extract an e-invoice from its XML and verify it against its PDF pages."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.domain.fields import Extraction, Row
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.engines.einvoices.comparison import compare_with_pages
from pipeline.engines.einvoices.field_mapper import map_xml_fields
from pipeline.engines.einvoices.xml_parser import parse_invoice_tree
from shared.bounded_xml import is_attachment


def extract_einvoice(xml: bytes, pages: Sequence[Page], is_standalone: bool = False) -> Extraction:
    """Extract the invoice in `xml` and compare it with `pages`.

    `pages` belong to the PDF that contains `xml`. If `is_standalone`, they belong to the PDF that
    is embedded in `xml`, or are one placeholder page.
    """
    tree = parse_invoice_tree(xml)
    xml_extraction = map_xml_fields(tree)
    if pdf_pages := [page for page in pages if page.engine != "xml"]:
        return compare_with_pages(tree, xml_extraction, pdf_pages, may_be_annex=is_standalone)
    tables = {
        name: list(map(_assign_first_page, rows)) for name, rows in xml_extraction.tables.items()
    }
    findings = xml_extraction.findings
    if any(map(is_attachment, (element for element in tree.root.iter() if not len(element)))):
        message = "No attachment in the XML is a readable PDF, so none is shown or compared."
        findings += (Finding("print-unchecked", "note", message),)
    return Extraction(_assign_first_page(xml_extraction.fields), tables, findings)


def _assign_first_page(row: Row) -> Row:
    return {name: replace(cell, page=1) for name, cell in row.items()}
