"""Find address blocks and the party name in each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.parties.addresses import is_address
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.parties.name_rules import (
    find_expected_name,
    find_name,
    is_label,
    is_person,
)
from pipeline.engines.invoices.parties.party_labels import PartyLabel, find_party_label
from pipeline.engines.invoices.text_layout import Label, Line, Span

_MAX_BLOCK_LINES = 9
_BLOCK_END_CONCEPTS = (
    "total",
    "grand",
    "subtotal",
    "net",
    "amount",
    "due",
    "description",
    "quantity",
)


@dataclass(frozen=True)
class AddressBlock:
    label: PartyLabel
    name: Span | None
    lines: list[Line]


def find_labelled_blocks(invoice_text: InvoiceText, lines: list[Line]) -> Iterator[AddressBlock]:
    name_lines: set[Line] = set()
    for line in lines:
        party_label = None if line in name_lines else find_party_label(line)
        if party_label and (block := _build_block(invoice_text, line, party_label)):
            name_lines.update([block.name.line] if block.name else [])
            yield block


def find_aligned_lines(
    invoice_text: InvoiceText, line: Line, direction: int = 1, max_gap: float = 1.4
) -> list[Line]:
    """Return the lines below (`direction` 1) or above (-1) `line` that are left-, right- or
    centre-aligned with it.

    Stop where the line spacing increases, which is often the only boundary between two blocks.
    """
    lines: list[Line] = []
    widest_gap = None
    for other_line in islice(
        invoice_text.iter_column(line.to_span(), direction, max_gap), _MAX_BLOCK_LINES
    ):
        left_offset, right_offset = other_line.left - line.left, other_line.right - line.right
        previous_line = lines[-1] if lines else line
        gap = (
            abs(other_line.middle - previous_line.middle)
            - (other_line.height + previous_line.height) / 2
        )
        if (
            min(abs(left_offset), abs(right_offset), abs(left_offset + right_offset) / 2)
            > 2 * line.height
        ):
            break
        if (
            widest_gap is not None
            and gap > widest_gap + 0.8 * previous_line.height
            and not _is_block_continuation(other_line)
        ):
            break
        widest_gap = max(gap, widest_gap or 0)
        lines.append(other_line)
    return lines


def _is_block_continuation(line: Line) -> bool:
    """Return whether `line` may be a town or contact details, which are often spaced apart from the
    street.
    """
    return line.has_digit or "@" in line.text or "contact" in line.concepts


def find_name_in_block(invoice_text: InvoiceText, block: list[Line]) -> Span | None:
    """Return the party name in the labelled `block`, even if it does not resemble a name."""
    names: list[Span] = []
    fallbacks: list[Span | None] = []
    for index, line in enumerate(block):
        first_term = Label(line.terms[:1])
        if first_term.has_concept("name") and (
            explicit_name := find_labelled_name(invoice_text, line)
        ):
            return (
                _find_labelled_company(invoice_text, block[index + 1 : index + 3]) or explicit_name
            )
        if not names and (explicit_name := _find_company_after_address_label(invoice_text, line)):
            return explicit_name
        if first_term.has_concept("attention"):
            fallbacks.append(find_name(line, first_term.terms[0].end))
        elif names and "job_title" in line.concepts and not has_legal_form(line.to_span()):
            # A job title implies that the previous name is a person and the next one is the
            # company.
            fallbacks.append(names.pop())
        elif name := find_name(line):
            names += [name] if index < 4 else []
        elif is_address(line.to_span()) and index and " " in line.text:
            break
        elif index < 2 and not names and not any(fallbacks) and (name := find_expected_name(line)):
            # A name can resemble a street. In that case a street and a town follow it.
            address_line_count = sum(
                is_address(block_line.to_span()) for block_line in block[index + 1 : index + 3]
            )
            if not is_address(name) or (address_line_count == 2 and not line.has_digit):
                names.append(name)
    if not names:
        return next(filter(None, fallbacks), None)
    first_name = extend_wrapped_name(invoice_text, names[0])
    # If the second line is a company, it is the party and the person above is its contact.
    is_above_street = len(block) > 2 and block[2].has_digit and is_address(block[2].to_span())
    if is_above_street and len(names) > 1 and _is_employer(names[1], first_name):
        return names[1]
    return max(
        first_name,
        *names[:2],
        key=lambda name: (
            *_get_company_indicators(name),
            is_above_street and _has_business_punctuation(name),
        ),
    )


def _find_company_after_address_label(invoice_text: InvoiceText, line: Line) -> Span | None:
    """Return the company name that follows an "Address:" label in `line`, or None."""
    is_address_label = (
        len(line.terms) == 1 and "address" in line.concepts and line.text.endswith(":")
    )
    name = find_labelled_name(invoice_text, line) if is_address_label else None
    return name if name and has_legal_form(name) else None


def _find_labelled_company(invoice_text: InvoiceText, lines: list[Line]) -> Span | None:
    """Return the value of a "Company:" label in `lines`.

    It overrides a preceding "Name:", which is the contact.
    """
    labels = (line for line in lines if Label(line.terms[:1]).has_concept("firm"))
    return next((find_labelled_name(invoice_text, line) for line in labels), None)


def find_labelled_name(invoice_text: InvoiceText, line: Line) -> Span | None:
    """Return the name after a label such as "Name:", in `line` or to its right."""
    label, colon, value = line.text.partition(":")
    if value.strip():
        return find_expected_name(line, len(label))
    if colon or (
        all(term.concepts for term in line.terms) and not _is_above_address(invoice_text, line)
    ):
        right_line = next(
            (row_line for row_line in invoice_text.get_right_lines(line) if row_line.terms), None
        )
        return find_expected_name(right_line) if right_line and not is_label(right_line) else None
    return None


def extend_wrapped_name(invoice_text: InvoiceText, name: Span) -> Span:
    """Return `name` extended over the next line if it wraps."""
    line = name.line
    lower_line = (
        next(invoice_text.iter_column(name, 1, 0.8), None) if name.end == len(line.text) else None
    )
    if not lower_line or not lower_line.terms or lower_line.has_digit:
        return name
    first_concepts = lower_line.terms[0].concepts
    is_generic = all(
        term.concepts & {"legal_form", "trade", "filler"} or len(term.key) == 1
        for term in lower_line.terms
    )
    has_similar_height = abs(lower_line.height - line.height) < 0.2 * line.height
    has_name_suffix = "legal_form" in lower_line.concepts and (
        is_generic or (has_similar_height and _is_trade_compound(lower_line))
    )
    has_connector = line.text[-1] in "&-" or lower_line.text[0] == "&"
    if has_connector or (
        has_name_suffix and ("legal_form" in first_concepts or not has_legal_form(name))
    ):
        return find_name(line.join_line(lower_line), name.start) or name
    return name


def _build_block(
    invoice_text: InvoiceText, line: Line, party_label: PartyLabel
) -> AddressBlock | None:
    inline_text = line.text[party_label.end :].strip(" .:)")
    if not inline_text:
        lines = _find_lines_after_label(invoice_text, line)
        return AddressBlock(party_label, find_name_in_block(invoice_text, lines), [line, *lines])
    first_line = next(invoice_text.iter_column(line.to_span(), 1, 1.4), None)
    lines = _collect_block_lines(invoice_text, first_line) if first_line else []
    if name := (find_expected_name if party_label.names_party else find_name)(
        line, party_label.end
    ):
        name = extend_wrapped_name(invoice_text, name)
        if party_label.party == "buyer" and not has_legal_form(name):
            name = _find_company_above_address(lines) or name
        return AddressBlock(party_label, name, [line, *lines])
    # After a customer number, accept a name only if an address follows it.
    if party_label.party != "payee" and _has_address(lines[1:4]):
        return AddressBlock(party_label, find_name_in_block(invoice_text, lines), [line, *lines])
    return None


def _find_company_above_address(lines: list[Line]) -> Span | None:
    name = find_name(lines[0]) if len(lines) > 1 and is_address(lines[1].to_span()) else None
    return name if name and has_legal_form(name) else None


def _is_above_address(invoice_text: InvoiceText, line: Line) -> bool:
    return _has_address(find_aligned_lines(invoice_text, line)[:1])


def _get_company_indicators(name: Span) -> tuple[bool, bool]:
    words = Label(name.terms)
    return has_legal_form(name), words.has_concept(
        "trade"
    ) and words.unknown_count > 0 and not words.has_concept("place")


def _is_employer(name: Span, contact: Span) -> bool:
    """Return whether `contact` is a person and `name`, below it, is not a person, place or job."""
    is_place_or_job = Label(name.terms).has_concept(
        "place", "street", "occupation", "buying_office"
    )
    return is_person(contact) and not is_person(name) and not is_place_or_job


def _has_business_punctuation(name: Span) -> bool:
    return "&" in name.text or "'s " in name.text.lower().replace("’", "'")


def _is_trade_compound(line: Line) -> bool:
    """Return whether `line` starts with a trade compound such as "Versicherungsverein", which is
    not a name by itself.
    """
    first_word_terms = Span(line, 0, len(line.words[0].text)).terms
    return len(first_word_terms) > 1 and "trade" in first_word_terms[-1].concepts


def _find_lines_after_label(invoice_text: InvoiceText, label_line: Line) -> list[Line]:
    """Return the block below or to the right of `label_line`, whichever more resembles an
    address.
    """
    starts = (
        next(invoice_text.iter_column(label_line.to_span(), 1, 4), None),
        _find_line_below_centred_label(invoice_text, label_line),
    )
    first_line = min(filter(None, starts), key=lambda line: line.row, default=None)
    lines_below = _collect_block_lines(invoice_text, first_line) if first_line else []
    right_line = next(
        (line for line in invoice_text.get_right_lines(label_line) if line.terms), None
    )
    if (
        not right_line
        or is_label(right_line)
        or _is_explicit_party_label(right_line)
        or _is_standalone_party_label(right_line)
        or ":" in right_line.text[2:]
        or not find_expected_name(right_line)
    ):
        return lines_below
    if not lines_below or (
        is_label(lines_below[0]) and not find_name_in_block(invoice_text, lines_below)
    ):
        return _collect_block_lines(invoice_text, right_line)
    right_lines = _collect_block_lines(invoice_text, right_line)
    if _has_address(lines_below[1:]) and not _has_address(right_lines):
        return lines_below
    is_directly_below = lines_below[0].top - label_line.bottom < 1.4 * label_line.height
    is_near = right_line.left - label_line.right < 14 * label_line.height
    return (
        right_lines
        if is_near and not (is_directly_below and find_name_in_block(invoice_text, lines_below))
        else lines_below
    )


def _has_address(lines: list[Line]) -> bool:
    return any(is_address(line.to_span()) for line in lines)


def _find_line_below_centred_label(invoice_text: InvoiceText, label_line: Line) -> Line | None:
    """Return the first line below a centred `label_line`, which need not overlap it
    horizontally.
    """
    left_edge = max((line.right for line in invoice_text.get_left_lines(label_line)), default=0.0)
    rows = invoice_text.rows[label_line.row + 1 : label_line.row + 3]
    candidates = (
        line
        for row in rows
        for line in reversed(row)
        if left_edge <= line.left < label_line.left
        and not any(invoice_text.iter_column(line.to_span(), -1, 0.8))
        and label_line.left - line.right < 10 * label_line.height
        and 0 < line.top - label_line.top < 3.5 * label_line.height
    )
    return next(candidates, None)


def _collect_block_lines(invoice_text: InvoiceText, first_line: Line) -> list[Line]:
    lines = (first_line, *find_aligned_lines(invoice_text, first_line))
    return list(
        takewhile(
            lambda line: (
                not _is_explicit_party_label(line) and is_address_block_line(invoice_text, line)
            ),
            lines,
        )
    )


def is_address_block_line(invoice_text: InvoiceText, line: Line) -> bool:
    """Return whether `line` can belong to an address block.

    In a single-column layout, only the words mark the block's end.
    """
    if has_legal_form(line.to_span()) or "street" in line.concepts:
        return True
    if any(number.has_cents for number in invoice_text.find_amounts(line)):
        return False
    is_labelled = ":" in line.text or all(term.concepts for term in line.terms)
    return not (is_labelled and Label(line.terms[:1]).has_concept(*_BLOCK_END_CONCEPTS))


def _is_standalone_party_label(line: Line) -> bool:
    party_label = find_party_label(line)
    return party_label is not None and party_label.end >= len(line.text)


def _is_explicit_party_label(line: Line) -> bool:
    party_label = find_party_label(line)
    return party_label is not None and (party_label.is_explicit or len(line.terms) == 1)
