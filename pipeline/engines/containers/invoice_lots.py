"""Split a FatturaPA lot, which has one header and a body for each invoice."""

from xml.etree.ElementTree import Element, tostring

from pipeline.engines.containers.entries import Container, create_memory_entry
from pipeline.engines.reading.invoice_xml import LOT_BODY_TAG, check_xml_size, parse_invoice


def open_invoice_lot(content: bytes) -> Container:
    lot = parse_invoice(content, keep_attachments=True)
    headers, entries, size_bytes = lot.findall("FatturaElettronicaHeader"), [], 0
    for number, body in enumerate(lot.findall(LOT_BODY_TAG), 1):
        invoice = Element(lot.tag, lot.attrib)
        invoice.extend([*headers, body])
        entries.append(create_memory_entry(f"{number}.xml", tostring(invoice, "utf-8")))
        # The header is repeated in every member, so the total can far exceed the file's size.
        size_bytes += entries[-1].size
        check_xml_size(size_bytes // 4)
    return Container(entries)
