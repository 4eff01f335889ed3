"""Inspect a PDF's attachments: an e-invoice, XML that cannot be used, or a portfolio's files."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pypdfium2 as pdfium

from pipeline.domain.findings import Finding, FindingKind
from pipeline.domain.parts import FileInfo
from pipeline.engines.reading.formats import XML_SIGNATURE
from shared.errors import UnusableInputError

_EINVOICE_NAME = re.compile(r"(?i)factur-?x|zugferd|xrechnung")
_STANDARD_NAME = re.compile(r"(?i)(factur-x|zugferd-invoice|xrechnung)\.xml")
_INVOICE_TAG = re.compile(
    rb"<(\w+:)?(CrossIndustry\w+|\w*Invoice|\w*CreditNote|Fattura\w+|Faktura|Facturae)[\s>]"
)
_HEADER_BYTES = 4096
_MAX_NAME_LENGTH = 80


def inspect_attachments(path: Path, file_info: FileInfo) -> FileInfo:
    """Return `file_info` as a portfolio, with its e-invoice, or with a finding about its XML."""
    with pdfium.PdfDocument(path) as document:
        attachments = list(map(document.get_attachment, range(document.count_attachments())))
        if not attachments:
            return file_info
        names = [attachment.get_name() for attachment in attachments]
        # Most PDFs with attachments are e-invoices, which do not need a second parser.
        if not all(map(_STANDARD_NAME.fullmatch, names)) and _is_portfolio(path):
            return replace(file_info, page_count=0, is_container=True)
        findings = []
        for name, attachment in zip(names, attachments, strict=True):
            content = b""
            with suppress(pdfium.PdfiumError):
                content = bytes(attachment.get_data())
            if name.lower().endswith(".xml") or re.match(XML_SIGNATURE, content):
                if not (finding := _check_attachment(name, content)):
                    return replace(file_info, invoice_xml=content)
                findings.append(finding)
    blocking_first = sorted(findings, key=lambda finding: not finding.is_blocking)
    return replace(file_info, attachment_finding=next(iter(blocking_first), None))


def _is_portfolio(path: Path) -> bool:
    # PDFium does not expose the catalog.
    from pypdf import PdfReader

    # Where pypdf cannot parse what PDFium can, the pages are processed as usual.
    with suppress(Exception), path.open("rb") as file:
        return "/Collection" in PdfReader(file).root_object
    return False


def _check_attachment(name: str, content: bytes) -> Finding | None:
    from pipeline.engines.reading.invoice_xml import is_container_content

    try:
        if is_container_content(content):
            raise UnusableInputError("bad-xml", "It does not contain exactly one invoice.")
    except UnusableInputError as error:
        return _create_finding(name, content, error)
    return None


def _create_finding(name: str, content: bytes, error: UnusableInputError) -> Finding:
    # An e-invoice's XML takes precedence over its pages. Other XML, such as print settings or a
    # timesheet, says nothing about them.
    is_einvoice = _EINVOICE_NAME.search(name) or _INVOICE_TAG.search(content[:_HEADER_BYTES])
    kind: FindingKind = "reading" if is_einvoice else "note"
    message = (
        f"The attachment “{name[:_MAX_NAME_LENGTH]}” cannot be used, so the values are from the "
        f"printed pages. {error.message}"
    )
    return Finding("unusable-xml", kind, message)
