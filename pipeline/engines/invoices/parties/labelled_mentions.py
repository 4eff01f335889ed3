"""Describe the names that follow a party label, such as "Bill to"."""

from collections.abc import Iterator, Sequence

from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.parties.address_blocks import AddressBlock
from pipeline.engines.invoices.parties.addresses import is_address
from pipeline.engines.invoices.parties.name_mentions import NameMention
from pipeline.engines.invoices.parties.name_rules import find_name


def find_labelled_mentions(
    invoice_text: InvoiceText, blocks: Sequence[AddressBlock]
) -> Iterator[NameMention]:
    for block in blocks:
        if not block.name:
            continue
        party = block.label.party
        if party == "payee" and _is_customer_account(invoice_text, block):
            party = "account_holder"
        elif party == "supplier" and _is_shipper(invoice_text, block):
            party = "shipper"
        flags = {
            "": True,
            "+address": any(is_address(line.to_span()) for line in block.lines),
            "+names_party": block.label.names_party,
            "+inline": block.name.line.row == block.lines[0].row,
            "+unlike_name": not find_name(block.name.line, block.name.start),
        }
        features = {f"label:{party}{suffix}" for suffix, is_set in flags.items() if is_set}
        yield NameMention(block.name, features, block.lines)


def _is_shipper(invoice_text: InvoiceText, block: AddressBlock) -> bool:
    """Return whether `block` is the "sender" of a parcel, listed among a carrier's charges."""
    label_line = block.lines[0]
    return "sender" in label_line.concepts and any(
        line.row < label_line.row and invoice_text.find_amounts(line)
        for line in invoice_text.numbers
    )


def _is_customer_account(invoice_text: InvoiceText, block: AddressBlock) -> bool:
    """Return whether `block` is an "account holder" with no bank details: a utility's customer."""
    terms = (term for line in invoice_text.lines for term in line.terms)
    return "account" in block.lines[0].concepts and not any(
        "bank" in term.concepts and "account" not in term.concepts for term in terms
    )
