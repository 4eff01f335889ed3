"""XML parsing with limits on the tree, whose memory usage the file size predicts poorly."""

from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

from defusedxml.ElementTree import XMLParser

from shared.errors import UnusableInputError

# Elements plus attributes.
MAX_NODE_COUNT = 200_000
# Excludes attachments and whitespace between elements.
MAX_TEXT_LENGTH = 2_000_000
_FATTURAPA_ATTACHMENT_TAGS = (
    "Attachment",
    "{http://ivaservizi.agenziaentrate.gov.it/docs/xsd/fatture/v1.2}Attachment",
)


def is_attachment(element: Element) -> bool:
    """Return whether `element` holds base64 data. UBL and CII mark it with `mimeCode`."""
    return "mimeCode" in element.attrib or element.tag in _FATTURAPA_ATTACHMENT_TAGS


def parse_xml(content: bytes | str, keep_attachments: bool = False) -> Element:
    """Parse without entities. Raises UnusableInputError at either limit."""
    parser = XMLParser(target=_BoundedTreeBuilder(keep_attachments))
    parser.feed(content)
    root: Element = parser.close()
    return root


class _BoundedTreeBuilder(TreeBuilder):
    def __init__(self, keep_attachments: bool) -> None:
        super().__init__()
        self._keep_attachments = keep_attachments
        self._node_count = 0
        self._text_length = 0
        self._is_in_attachment = False

    def start(self, tag: Any, attributes: dict[Any, Any], /) -> Any:
        self._node_count += 1 + len(attributes)
        if self._node_count > MAX_NODE_COUNT:
            raise _create_limit_error(f"{MAX_NODE_COUNT:,} elements and attributes")
        element = super().start(tag, attributes)
        self._is_in_attachment = is_attachment(element)
        return element

    def end(self, tag: str, /) -> Element:
        self._is_in_attachment = False
        return super().end(tag)

    def data(self, text: str, /) -> None:
        if self._is_in_attachment:
            if self._keep_attachments:
                super().data(text)
            return
        self._text_length += len(text.strip())
        if self._text_length > MAX_TEXT_LENGTH:
            raise _create_limit_error(f"{MAX_TEXT_LENGTH:,} characters of text")
        super().data(text)


def _create_limit_error(limit: str) -> UnusableInputError:
    message = f"The XML exceeds the limit of {limit}. Ask the sender to split the invoice."
    return UnusableInputError("too-large", message)
