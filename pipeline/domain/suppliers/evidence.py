"""Evidence of a supplier's identity in a document's pages and fields."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from pipeline.domain.fields import Extraction, Field
from pipeline.domain.pages import Page, Word
from pipeline.domain.parsing.normalization import fold_text, split_folded_words
from pipeline.domain.suppliers.accounts import (
    deduplicate_accounts,
    find_accounts,
    is_same_account,
)
from pipeline.domain.suppliers.names import (
    TRAILING_FORMS,
    join_name_words,
    merge_ocr_confusables,
    normalize_name,
    split_name_words,
)
from pipeline.domain.suppliers.terms import (
    Term,
    TermKind,
    create_account_term,
    create_fragment_terms,
    create_name_terms,
    create_term,
    create_vat_term,
    extract_digits,
)
from pipeline.domain.validation.check_digits import is_invalid_iban
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier

_LETTERHEAD_LINE_COUNT, _HEADER_LINE_COUNT, _FOOTER_LINE_COUNT = 8, 45, 30
_MAX_LINE_LENGTH, _MAX_NAME_WORD_COUNT = 300, 8
# These limits keep a query below the 2,100 parameters that SQL Server accepts.
_MAX_CONTACT_TERM_COUNT, _MAX_NAME_TERM_COUNT = 40, 800
# The size of the buyer's address block, in line heights below its name and page widths beside it.
_BUYER_BLOCK_HEIGHT, _BUYER_BLOCK_INDENT = 9, 0.05
# Above this OCR confidence, a differing letter is printed and not misread.
_RELIABLE_OCR_CONFIDENCE = 0.98

_REGISTRATION_PATTERN = re.compile(
    r"(?:\b(?:vat|u?st|mwst|tva|btw|iva|gst|sst|tax ?id|steuer|uid|reg|roc|sire[nt]|rcs|kvk|hr[ab]"
    r"|co(?:mpany)?\b|abn|ein\b|[cn]if|nip)\D{0,24}|\(\D{0,4}(?=\d{5,}-?[a-z]\)))"
    r"(\d(?:[ ./-]?\d){4,15})(?![.,]?\d)"
)
_PHONE_PATTERN = re.compile(
    r"(?:\b(?:tel|phone|fon|fax|ph\b|mobil)\D{0,12}|\+|(?=\(\d{3}\) ?\d{3}-))"
    r"(\(?\d(?:[ ./()-]{0,3}\d){6,14})"
)
_DOMAIN_PATTERN = re.compile(
    r"(?:www\.|https?://(?:www\.)?|@|(?<![\w./@-])(?!www)(?=[a-z-]{4,}\.com\b))"
    r"((?:[a-z\d-]+\.)+[a-z]{2,})"
)
_PUBLIC_MAIL_PATTERN = re.compile(
    r"(?:gmail|googlemail|yahoo|hotmail|outlook|live|icloud|aol|gmx|web|t-online|orange|proton)\."
)
# A date, time or amount marks a line that changes with each document.
_VARIABLE_TEXT_PATTERN = re.compile(r"\d[.,:]\d\d\b|\d[/-]\d\d?[/-]\d|\d{7}|[a-z\d],? 20\d\d\b")
_NAME_SEPARATOR_PATTERN = re.compile(r"[|·•:;(]| [-–/] |, ")

type OcrErrors = Literal["none", "confusables", "any"]


@dataclass(frozen=True)
class SupplierEvidence:
    name: str
    is_name_confident: bool
    # The name as printed. It differs from `name` if a listed or approved spelling was selected.
    printed_name: str
    # "none" for a text layer, XML or user input. Otherwise, the OCR errors that may have occurred.
    possible_ocr_errors: OcrErrors
    vat_number: str
    accounts: tuple[str, ...]
    contact_terms: tuple[Term, ...]

    @property
    def has_exact_alias(self) -> bool:
        return self.possible_ocr_errors == "none" and self.printed_name != self.name

    def list_terms(self, max_length_difference: int = 0) -> list[Term]:
        """Return all terms. `max_length_difference` is that of `create_name_terms`."""
        return [
            *create_name_terms(self.name, max_length_difference),
            *(create_name_terms(self.printed_name) if self.has_exact_alias else ()),
            *([create_vat_term(self.vat_number)] if self.vat_number else []),
            *map(create_account_term, self.accounts),
            *self.contact_terms,
        ]


def collect_evidence(pages: Sequence[Page], extraction: Extraction) -> SupplierEvidence:
    """Return the evidence in `pages` and `extraction`, excluding what belongs to the buyer.

    Before extraction, pass an empty `extraction`.
    """
    values, name_field = TypedValues(extraction), extraction.fields.get("supplier_name")
    name = values.get_text("supplier_name")
    is_printed = name_field is not None and name_field.origin in ("page", "service")
    excluded_terms = {
        *_create_registration_terms(values.get_text("buyer_vat_number")),
        *_create_registration_terms(values.get_text("invoice_number")),
    }
    vat_number = normalize_identifier(values.get_text("supplier_vat_number"))
    contact_terms = dict.fromkeys(
        [
            *_create_registration_terms(vat_number),
            *_find_contact_terms(pages, extraction.fields.get("buyer_name")),
        ]
    )
    is_buyer_vat_number = vat_number == normalize_identifier(values.get_text("buyer_vat_number"))
    return SupplierEvidence(
        name,
        bool(name) and not values.find_low_confidence_field("supplier_name"),
        name_field.text if name_field and is_printed and name_field.text else name,
        _classify_ocr_errors(pages, name_field) if name_field and is_printed else "none",
        "" if is_buyer_vat_number else vat_number,
        _collect_accounts(pages, values),
        tuple(
            islice(
                (term for term in contact_terms if term not in excluded_terms),
                _MAX_CONTACT_TERM_COUNT,
            )
        ),
    )


def find_name_terms(pages: Sequence[Page], allow_ocr_errors: bool = True) -> list[Term]:
    """Return query terms for every phrase in the headers and footers of `pages` that may be a
    name.
    """
    terms: dict[int, Term] = {}
    margin_lines = [(page, _join_words(line)) for page, line in _iterate_margin_lines(pages)]
    for index, (page, text) in enumerate(margin_lines):
        is_letterhead, is_fuzzy = (
            index < _LETTERHEAD_LINE_COUNT,
            allow_ocr_errors and page.engine != "text",
        )
        domain_labels = [
            domain.partition(".")[0] for domain in _DOMAIN_PATTERN.findall(text.lower())
        ]
        # A name in the letterhead may have two lines.
        joined_texts = [f"{text} {other}" for _, other in margin_lines[index + 1 : index + 2]]
        segments = [text, *_NAME_SEPARATOR_PATTERN.split(text), *domain_labels]
        for segment in dict.fromkeys(segments + joined_texts * is_letterhead):
            if sum(map(str.isalpha, segment)) < 2:
                continue
            words = split_name_words(segment)
            new_terms = [create_term(TermKind.NAME, key) for key in _iterate_phrase_keys(words)]
            if is_fuzzy and not _VARIABLE_TEXT_PATTERN.search(segment):
                new_terms += create_fragment_terms(normalize_name(segment), segment, 1)
            if is_fuzzy and is_letterhead and segment == text:
                # A number or a misread legal form may follow the name.
                for count in range(max(1, len(words) - 4), len(words)):
                    new_terms += create_fragment_terms(join_name_words(words[:count]), segment, 0)
            terms |= {term.id: term for term in new_terms}
    return list(islice(terms.values(), _MAX_NAME_TERM_COUNT))


def _iterate_phrase_keys(words: list[str]) -> Iterator[str]:
    """Yield the keys of the prefixes of `words`, and of phrases that end it or precede a legal
    form.
    """
    for count in range(1, min(len(words), _MAX_NAME_WORD_COUNT) + 1):
        yield join_name_words(words[:count])
    for end in range(2, len(words) + 1):
        if end == len(words) or words[end] in TRAILING_FORMS:
            for start in range(max(1, end - _MAX_NAME_WORD_COUNT), end):
                yield join_name_words(words[start:end])


def _iterate_margin_lines(pages: Sequence[Page]) -> Iterator[tuple[Page, list[Word]]]:
    """Yield the header and footer lines of the first page, and the footer of the last."""
    # The text of an XML file has no layout that separates the supplier from the buyer.
    printed_pages = [page for page in pages if page.words and page.engine != "xml"]
    for index, page in enumerate(printed_pages[:1] + printed_pages[1:][-1:]):
        lines, header_count = page.lines, 0 if index else _HEADER_LINE_COUNT
        for line in lines[:header_count] + lines[header_count:][-_FOOTER_LINE_COUNT:]:
            yield page, line


def _join_words(line: list[Word]) -> str:
    return " ".join([word.text for word in line])[:_MAX_LINE_LENGTH]


def _find_contact_terms(pages: Sequence[Page], buyer: Field | None) -> Iterator[Term]:
    texts = [
        fold_text(_join_words(line))
        for page, line in _iterate_margin_lines(pages)
        if not (buyer and _is_in_block(page, line, buyer))
    ]
    text = "\n".join(texts)
    for match in _REGISTRATION_PATTERN.finditer(text):
        yield from _create_registration_terms(match[1])
    for match in _PHONE_PATTERN.finditer(text):
        # The last digits are the same with and without a country or trunk prefix.
        yield create_term(TermKind.PHONE, extract_digits(match[1])[-8:], match[1])
    for match in _DOMAIN_PATTERN.finditer(text):
        if not _PUBLIC_MAIL_PATTERN.match(match[1]):
            yield create_term(TermKind.DOMAIN, match[1])
    for line_text in texts[:_LETTERHEAD_LINE_COUNT]:
        key = "".join(split_folded_words(line_text))
        letter_count = sum(map(str.isalpha, key))
        if letter_count > 3 and len(key) > 7 and not _VARIABLE_TEXT_PATTERN.search(line_text):
            kind = TermKind.LETTERHEAD if letter_count == len(key) else TermKind.ADDRESS
            yield create_term(kind, merge_ocr_confusables(key), line_text)


def _create_registration_terms(identifier: str) -> list[Term]:
    digits = extract_digits(identifier)
    return [create_term(TermKind.REGISTRATION, digits)] if len(digits) > 4 else []


def _is_in_block(page: Page, line: list[Word], name_field: Field) -> bool:
    """Return whether `line` is in the address block that starts with `name_field`."""
    name_box, box = name_field.box, line[0].box
    if name_box is None or name_field.page != page.number:
        return False
    line_offset = (box.top - name_box.top) / max(name_box.bottom - name_box.top, 1e-4)
    return -2 < line_offset < _BUYER_BLOCK_HEIGHT and (
        abs(box.left - name_box.left) < _BUYER_BLOCK_INDENT
        or (abs(line_offset) < 0.5 and box.left < name_box.left < line[-1].box.right)
    )


def _collect_accounts(pages: Sequence[Page], values: TypedValues) -> tuple[str, ...]:
    iban, buyer_iban = (
        normalize_identifier(values.get_text(name)) for name in ("iban", "buyer_iban")
    )
    accounts = [iban] if iban and not is_invalid_iban(iban) else []
    for page in pages:
        text = "\n".join([page.text, *(stamp.text for stamp in page.stamps)])
        accounts += [
            account
            for account in find_accounts(text, page.engine in ("ocr", "service"))
            if not (buyer_iban and is_same_account(account, buyer_iban))
        ]
    return tuple(deduplicate_accounts(accounts))


def _classify_ocr_errors(pages: Sequence[Page], name_field: Field) -> OcrErrors:
    page = next((page for page in pages if page.number == name_field.page), None)
    if page is None or page.engine in ("text", "xml"):
        return "none"
    name_words = set(name_field.text.split())
    confidences = [word.confidence for word in page.words if word.text in name_words]
    return "confusables" if min(confidences, default=0) >= _RELIABLE_OCR_CONFIDENCE else "any"
