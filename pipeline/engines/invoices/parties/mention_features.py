"""Describe the lines that adjoin or follow a name."""

import re
from collections.abc import Sequence

from pipeline.engines.invoices.parties.addresses import is_address
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.parties.name_rules import (
    is_person,
)
from pipeline.engines.invoices.text_layout import Label, Line, Span

_PHONE = re.compile(r"\+?\(?\d{1,5}\)?(?:[ .-]\(?\d{1,4}\)?){2,5}$")
_THIRD_PARTY_CONCEPTS = ("staff", "partner", "attention", "guest", "producer")


def describe_label(label: Label, lines_above: Sequence[Line]) -> set[str]:
    """Return the features of a `label` that makes a name a third party's."""
    concepts = label.take_last(3).concepts.union(*(line.concepts for line in lines_above[:1]))
    return {f"near:{concept}" for concept in concepts.intersection(_THIRD_PARTY_CONCEPTS)}


def describe_join(span: Span, lower_line: Line) -> set[str]:
    lower_words = Label(lower_line.terms)
    flags = {
        "joined:generic_start": not Label(span.terms).unknown_count,
        "joined:generic_end": not lower_words.unknown_count,
        "joined:single_words": " " not in span.text and len(lower_line.words) == 1,
        "joined:legal_form": lower_words.has_concept("legal_form"),
        "joined:long_end": lower_words.unknown_count > 1,
        "joined:trade_start": Label(span.terms).has_concept("trade"),
        "joined:repeats": not {term.key for term in span.terms}.isdisjoint(
            term.key for term in lower_line.terms
        ),
        "joined:same_style": span.text.isupper() == lower_line.text.isupper()
        and abs(lower_line.height / span.line.height - 1) < 0.12,
        "joined:connector": any(
            "filler" in term.concepts for term in (*span.terms[-1:], *lower_line.terms[:1])
        ),
        "joined:both_trades": Label(span.terms).has_concept("trade")
        and lower_words.has_concept("trade"),
        "joined:place_end": lower_words.has_concept("place", "country"),
        "joined:person": is_person(span) or is_person(lower_line.to_span()),
    }
    return select_flags(flags)


def classify_name(name: Span) -> str:
    return "company" if has_legal_form(name) else "person" if is_person(name) else "name"


def is_sender_line(name: Span) -> bool:
    """Return whether a complete address follows `name` in its line."""
    line = name.line
    if not line.has_digit or len(name.text) < 4:
        return False
    remainder = Span(line, name.end, len(line.text))
    label_starts = (
        term.start for term in remainder.terms if term.concepts & {"contact", "registration"}
    )
    return _is_complete_address(remainder) or _is_complete_address(
        remainder._replace(end=next(label_starts, name.end))
    )


def _is_complete_address(span: Span) -> bool:
    number_count = sum(any(map(str.isdigit, word)) for word in span.text.split())
    return (
        len(span.terms) > 1
        and (number_count > 1 or Label(span.terms).has_concept("street"))
        and is_address(span)
    )


def is_recipient_line(line: Line) -> bool:
    return Label(line.terms[:1]).has_concept("addressee", "salutation", "buying_office")


def has_contact_details(line: Line) -> bool:
    return "@" in line.text or "registration" in line.concepts or has_phone_number(line)


def has_phone_number(line: Line) -> bool:
    return ("@" not in line.text and "contact" in line.concepts) or bool(_PHONE.match(line.text))


def select_flags(flags: dict[str, bool]) -> set[str]:
    return {name for name, is_set in flags.items() if is_set}
