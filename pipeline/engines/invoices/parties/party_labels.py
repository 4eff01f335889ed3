"""Detect labels that introduce a party, such as "Bill to" and "Verkäufer:"."""

from itertools import takewhile
from typing import NamedTuple

from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.text_layout import Label, Line
from pipeline.engines.invoices.vocabulary import Term

_PARTY_CONCEPTS = ("buyer", "consignee", "supplier", "payee")
_PARTY_BY_PREPOSITION = {"from": "supplier", "to": "buyer"}
_LABEL_CONCEPTS = {
    *_PARTY_CONCEPTS,
    *_PARTY_BY_PREPOSITION,
    "name",
    "address",
    "filler",
    "particulars",
    "invoice",
}
# After a party term, these concepts label a reference and not a name.
_REFERENCE_CONCEPTS = (
    "number",
    "reference",
    "date",
    "code",
    "order",
    "purchase_order",
    "tax",
    "contact",
    "bank",
    "registration",
    "copy",
    "other",
    "greeting",
    "terms",
)


class PartyLabel(NamedTuple):
    party: str
    # The offset in the line at which the label ends.
    end: int
    # Whether the label names the party's role, unlike "To".
    names_party: bool
    # Whether the text can only be a label, unlike "Client Services".
    is_explicit: bool


def find_party_label(line: Line) -> PartyLabel | None:
    if line.concepts.isdisjoint((*_PARTY_CONCEPTS, *_PARTY_BY_PREPOSITION, "behalf")):
        return None
    for term in reversed(line.terms[1:]):
        if "behalf" in term.concepts and not line.concepts.isdisjoint({"invoice", "supplier"}):
            return PartyLabel("supplier", term.end, True, True)
        # Payee labels also occur inside sentences: "Make all checks payable to ...".
        if "payee" in term.concepts or ("supplier" in term.concepts and _is_phrase(line, term)):
            return PartyLabel("payee", term.end, False, True)
    if any(map(str.isalpha, line.text[: line.terms[0].start])):
        return None
    return _parse_label_before_colon(line) or _parse_leading_label(line)


def _parse_label_before_colon(line: Line) -> PartyLabel | None:
    colon_index = line.text.find(":")
    label = Label(term for term in line.terms if term.start < colon_index)
    unexpected_terms = [term for term in label.terms if not term.concepts & _LABEL_CONCEPTS]
    if (
        not label
        or len(label.terms) > 6
        or len(unexpected_terms) > 1
        or Label(unexpected_terms).has_concept(*_REFERENCE_CONCEPTS)
    ):
        return None
    return (
        _build_party_label(label, colon_index, True)
        if not unexpected_terms or label.has_concept(*_PARTY_CONCEPTS)
        else None
    )


def _parse_leading_label(line: Line) -> PartyLabel | None:
    text = line.text
    parenthesis_index = text.find("(", line.terms[0].end) % (len(text) + 1)
    label = Label(
        takewhile(
            lambda term: term.start < parenthesis_index and term.concepts & _LABEL_CONCEPTS,
            line.terms,
        )
    )
    if not label or ":" in text[: label.terms[-1].end]:
        return None
    end, phrase = (
        label.terms[-1].end,
        next(
            (
                term
                for term in label.terms
                if _is_phrase(line, term) and term.concepts.intersection(_PARTY_CONCEPTS)
            ),
            None,
        ),
    )
    remainder = text[end:].lstrip(" .)")
    if remainder.startswith("("):
        return _build_party_label(label, text.find(")", end) + 1 or len(text), True)
    if not remainder:
        return (
            _build_party_label(label, end, phrase is not None)
            if len(label.terms[0].key) > 1
            else None
        )
    # Only a phrase such as "Bill to" is distinguishable from the start of a name.
    next_term = Label(line.terms[len(label.terms) :][:1])
    if (
        phrase is label.terms[0]
        and phrase
        and (not next_term.has_concept(*_REFERENCE_CONCEPTS) or has_legal_form(line.to_span()))
    ):
        return _build_party_label(label, phrase.end, True)
    return None


def _build_party_label(label: Label, end: int, is_explicit: bool) -> PartyLabel | None:
    if party := next((party for party in _PARTY_CONCEPTS if label.has_concept(party)), None):
        return PartyLabel(party, end, True, is_explicit)
    implied_party = next(
        (party for word, party in _PARTY_BY_PREPOSITION.items() if label.has_concept(word)), None
    )
    return (
        PartyLabel(implied_party, end, False, is_explicit)
        if implied_party and len(label.terms) == 1
        else None
    )


def _is_phrase(line: Line, term: Term) -> bool:
    return not line.text[term.start : term.end].isalpha()
