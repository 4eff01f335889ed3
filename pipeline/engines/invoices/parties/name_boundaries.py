"""Find where a name ends in its line, and describe the signs that it is incomplete."""

import re
from itertools import islice

from pipeline.engines.invoices.parties.addresses import (
    LABEL_CONCEPTS,
)
from pipeline.engines.invoices.parties.legal_forms import has_legal_form, is_legal_form
from pipeline.engines.invoices.text_layout import Label, Line, Span
from pipeline.engines.invoices.vocabulary import Term

_SEPARATOR = re.compile(
    r" ?[·•●|▪■∙⋅;] ?| [-–—/] | \*+(?: |k?$)|, |,(?=[^\W\d]{2})|: ?| ?\((?=[^)]{0,120}\d{4})"
    r"| (?=\d{5}|# ?\d)"
)
_LABELS_AFTER_NAME = {"contact", "registration", "attention", "date"}
_NOISE_IN_WORD = re.compile(r"[^\W\d][!?|\[\]{}\\][^\W\d]")


def describe_boundaries(name: Span) -> dict[str, bool]:
    """Return the features which show that `name` is cut short or includes other text."""
    features = {
        "fragment": _is_fragment(name),
        "noise_in_word": name.line.is_scanned and bool(_NOISE_IN_WORD.search(name.text)),
    }
    if has_legal_form(name):
        return features
    remainder = Span(name.line, name.end, len(name.line.text))
    return features | {
        "before_title": Label(remainder.terms[:1]).has_concept("invoice"),
        "truncated": is_truncated(name),
        "separator": not _is_partnership_name(name) and bool(_SEPARATOR.search(name.text)),
    }


def is_truncated(name: Span) -> bool:
    """Return whether `name` may continue after a separator, to the end of its line."""
    remainder = Span(name.line, name.end, len(name.line.text))
    return (
        remainder.text[:3].strip()[:1] in (",", "-", "–", "/")
        and not (name.line.has_digit or has_legal_form(name))
        and not Label(remainder.terms).has_concept("street", "country", "contact")
    )


def _is_fragment(name: Span) -> bool:
    """Return whether `name` starts mid-phrase or has only generic words."""
    text = name.text
    is_generic = all(term.concepts & {"legal_form", "trade", "filler"} for term in name.terms)
    starts_mid_phrase = (
        " " in text and text.split()[0].islower() and Label(name.terms[:1]).has_concept("filler")
    )
    return is_generic or starts_mid_phrase or text[0] == "&" or text.count("(") < text.count(")")


def find_name_end(line: Line, start: int, terms: list[Term]) -> int:
    text = line.text
    end = _find_first_delimiter(line, start)
    terms = [term for term in terms if term.start < end]
    for index, term in enumerate(terms[1:], 1):
        if _is_label_start(line, term):
            return term.start
        if (
            "street" in term.concepts
            and terms[index - 1].key == "?"
            and index > 1
            and line.has_digit
        ):
            return terms[index - 1].start
        next_words = Label(terms[index + 1 : index + 5])
        if is_legal_form(line, term) and not next_words.has_concept("legal_form"):
            # A town or trade may follow the legal form, but not a label or sentence.
            suffix = text[term.end : end]
            is_capitalized = all(
                word[0].isupper() and word.isalpha() for word in suffix.strip(". ").split()
            )
            if (
                not is_capitalized
                or len(next_words.terms) > 2
                or next_words.has_concept("attention", "street", "country", *LABEL_CONCEPTS)
            ):
                return term.end + (suffix[:1] == ".")
    return end


def _find_first_delimiter(line: Line, start: int) -> int:
    """Return the offset of the first delimiter in `line` after `start`, skipping those inside names
    such as "Hart, Moss & Co".
    """
    delimiters = list(islice(_SEPARATOR.finditer(line.text, start), 4))
    ends = [delimiter.start() for delimiter in delimiters[1:]] + [len(line.text)]
    for delimiter, end in zip(delimiters, ends, strict=False):
        part = Span(line, delimiter.end(), end)
        words = Label(part.terms)
        if ":" in delimiter[0] or not words:
            return delimiter.start()
        if "legal_form" in words.terms[0].concepts and is_legal_form(line, words.terms[0]):
            continue
        can_be_inside_name = delimiter[0].strip() in ",-–" and not has_legal_form(
            Span(line, start, delimiter.start())
        )
        is_plain_text = not any(map(str.isdigit, part.text)) and not words.has_concept(
            "street", "country", *LABEL_CONCEPTS
        )
        if not (
            can_be_inside_name
            and is_plain_text
            and (
                _is_partnership_name(part)
                or (
                    end == len(line.text)
                    and _is_name_continuation(
                        line.text[start : delimiter.start()], delimiter[0], part.text
                    )
                )
            )
        ):
            return delimiter.start()
    return len(line.text) if len(delimiters) < 4 else delimiters[-1].start()


def _is_name_continuation(name: str, delimiter: str, remainder: str) -> bool:
    """Return whether `remainder` continues `name`.

    "Clarke, Imogen" is one name, but "Deco Haven, Imogen Clarke" is a company and its contact.
    """
    has_two_names = "," in delimiter and " " in name and " " in remainder
    return (remainder.istitle() or remainder.isupper()) and not has_two_names


def _is_partnership_name(span: Span) -> bool:
    return (
        "&" in span.text
        or has_legal_form(span)
        or any("and" in term.concepts for term in span.terms[1:])
    )


def _is_label_start(line: Line, term: Term) -> bool:
    if line.text[term.start - 1] not in " (" or len(term.key) < 3:
        return False
    if "invoice" in term.concepts or "credit_note" in term.concepts:
        # The word may be a title on the same line as the name, or part of the name.
        remainder = Label(Span(line, term.end, len(line.text)).terms[:1])
        return len(term.key) > 5 and (
            not remainder or remainder.has_concept("number", "date", "reference") or line.has_digit
        )
    next_character = line.text[term.end :].lstrip(" .")[:1]
    return (
        bool(term.concepts & _LABELS_AFTER_NAME)
        and (next_character in ":+(" or next_character.isdigit())
        and bool(next_character)
    )
