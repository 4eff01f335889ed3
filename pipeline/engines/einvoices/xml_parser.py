"""Look up an e-invoice's values by the element paths of its syntax."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from pipeline.engines.einvoices import fatturapa, ksef
from pipeline.engines.einvoices.xml_values import get_element_text
from pipeline.engines.reading.invoice_xml import SYNTAX_BY_ROOT_TAG, parse_invoice

_NORMALIZER_BY_SYNTAX = {"fatturapa": fatturapa.normalize_tree, "ksef": ksef.normalize_tree}


@dataclass(frozen=True)
class InvoiceTree:
    """An invoice's XML tree without namespaces, and the element paths of its syntax."""

    root: Element
    syntax: dict[str, Any]

    def get_field_names(self, section: str) -> list[str]:
        return list(self.syntax[section])

    def find_elements(
        self, section: str, name: str, parent: Element | None = None
    ) -> Iterator[Element]:
        for path in self.syntax[section].get(name, ()):
            search_root = self.root if parent is None else parent
            yield from search_root.iterfind(path.format_map(self.syntax["places"]))

    def get_values(self, section: str, name: str, parent: Element | None = None) -> list[str]:
        elements = self.find_elements(section, name, parent)
        return list(filter(None, map(get_element_text, elements)))

    def get_context_values(self, name: str, parent: Element | None = None) -> list[str]:
        return self.get_values("context", name, parent)


def parse_invoice_tree(xml: bytes) -> InvoiceTree:
    root = parse_invoice(xml)
    syntax_name = SYNTAX_BY_ROOT_TAG[root.tag]
    syntax = _load_syntax(syntax_name)
    if renamed_tags := syntax.get("renamed"):
        for element in root.iter():
            element.tag = renamed_tags.get(element.tag, element.tag)
    if normalize_tree := _NORMALIZER_BY_SYNTAX.get(syntax_name):
        normalize_tree(root)
    return InvoiceTree(root, syntax)


@cache
def _load_syntax(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))
