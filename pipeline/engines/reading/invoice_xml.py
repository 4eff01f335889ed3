"""Parse an e-invoice file, detect its syntax by the root element and extract its search text."""

import codecs
import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError
from xml.parsers.expat import errors as expat_errors

from defusedxml import DefusedXmlException

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.reading.formats import (
    A4_POINTS,
    XML_SIGNATURE,
    Format,
    check_file_size,
    make_truncated_error,
    make_unsupported_error,
)
from shared.bounded_xml import parse_xml
from shared.errors import UnusableInputError

# The parsed tree uses many times the file size in memory.
MAX_XML_BYTES = 50_000_000
# Bounds the memory of the page, which both the parser and its parent process deserialize.
MAX_WORD_COUNT = 100_000
SYNTAX_BY_ROOT_TAG = {
    "CrossIndustryInvoice": "cii",
    "CrossIndustryDocument": "cii",
    "Invoice": "ubl",
    "CreditNote": "ubl",
    "SelfBilledInvoice": "ubl",
    "SelfBilledCreditNote": "ubl",
    "FatturaElettronica": "fatturapa",
    "Faktura": "ksef",
}
# Accounting programs use these syntaxes' root tags for their own formats too.
_NAMESPACE_PREFIXES = {"ubl": "{urn:oasis:names:specification:ubl:", "ksef": "{http://crd.gov.pl/"}
LOT_BODY_TAG = "FatturaElettronicaBody"
_ENVELOPE_TAG = "StandardBusinessDocument"
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]{0,100}encoding\s*=\s*["']([\w.-]+)""")
_END_OF_INPUT_CODES = {
    expat_errors.codes[message]
    for message in (expat_errors.XML_ERROR_NO_ELEMENTS, expat_errors.XML_ERROR_UNCLOSED_TOKEN)
}


def load_content(path: Path) -> bytes:
    """Return the XML in the file at `path`, or the signed content if it is a `.p7m` file."""
    with path.open("rb") as file:
        is_xml = re.match(XML_SIGNATURE, file.read(4096))
    if is_xml:
        check_xml_size(path.stat().st_size)
        return path.read_bytes()
    from pipeline.engines.reading.signed_files import read_signed_content

    return read_signed_content(path)


def is_container_content(content: bytes) -> bool:
    """Return whether `content` is a FatturaPA lot, or is signed content other than XML."""
    return (
        not re.match(XML_SIGNATURE, content)
        or len(parse_invoice(content).findall(LOT_BODY_TAG)) > 1
    )


def check_xml_size(size_bytes: int) -> None:
    advice = "Ask the sender for a copy without embedded attachments."
    check_file_size(size_bytes, MAX_XML_BYTES, "XML file", advice)


def parse_invoice(content: bytes, keep_attachments: bool = False) -> Element:
    """Return the invoice element of `content`. Raise UnusableInputError unless there is one.

    Namespaces are stripped, because senders use them inconsistently.
    """
    check_xml_size(len(content))
    root = _parse_document(content, keep_attachments)
    is_envelope = _get_local_name(root) == _ENVELOPE_TAG
    invoices = list(filter(_is_invoice_element, root if is_envelope else [root]))
    if not invoices:
        raise make_unsupported_error(
            f"XML other than a CII, UBL, FatturaPA or KSeF invoice (<{_get_local_name(root):.60}>)"
        )
    if len(invoices) > 1:
        raise _make_xml_error(f"its envelope holds {len(invoices)} invoices, not one")
    for element in invoices[0].iter():
        element.tag = _get_local_name(element)
    return invoices[0]


def read_invoice_page(path: Path) -> Page:
    """Return a page with one line for each text element of the e-invoice at `path`."""
    element_tokens: list[list[str]] = []
    remaining_count = MAX_WORD_COUNT
    for element in parse_invoice(load_content(path)).iter():
        if tokens := (element.text or "").split(maxsplit=remaining_count)[:remaining_count]:
            element_tokens.append(tokens)
            remaining_count -= len(tokens)
    words = tuple(
        Word(
            text,
            Box(0, line_index / len(element_tokens), 1, (line_index + 1) / len(element_tokens)),
            1.0,
            line_index,
        )
        for line_index, tokens in enumerate(element_tokens)
        for text in tokens
    )
    return Page(1, *A4_POINTS, words, engine="xml")


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _is_invoice_element(element: Element) -> bool:
    syntax = SYNTAX_BY_ROOT_TAG.get(_get_local_name(element))
    return syntax is not None and element.tag.startswith(_NAMESPACE_PREFIXES.get(syntax, ""))


def _parse_document(content: bytes, keep_attachments: bool) -> Element:
    try:
        # Expat supports no multi-byte encodings except Unicode's, so decode first.
        text = content.decode(_detect_encoding(content))
        return parse_xml(text.strip("\ufeff\0\x1a \t\r\n"), keep_attachments)
    except ParseError as error:
        if error.code in _END_OF_INPUT_CODES:
            raise make_truncated_error(Format.XML) from None
        raise _make_xml_error(str(error)) from None
    except DefusedXmlException:
        raise _make_xml_error("it declares entities, which are never expanded") from None
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise _make_xml_error(
            f"line {line_number} is not in the encoding that line 1 declares"
        ) from None
    except LookupError, ValueError:
        raise _make_xml_error("line 1 declares an encoding that is unknown") from None


def _detect_encoding(content: bytes) -> str:
    """Return the encoding of the byte order mark, else the declared one, else UTF-8."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in content[:2]:
        return "utf-16-le" if content[0] else "utf-16-be"
    match = _DECLARED_ENCODING.match(content)
    # .NET declares UTF-16 in strings that are then saved as UTF-8.
    return match[1].decode() if match and not match[1].lower().startswith(b"utf") else "utf-8"


def _make_xml_error(cause: str) -> UnusableInputError:
    message = f"The invoice's XML cannot be read: {cause}. Ask the supplier to send it again."
    return UnusableInputError("bad-xml", message)
