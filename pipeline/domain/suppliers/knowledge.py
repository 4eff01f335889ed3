"""What approvals and master data say about a document's supplier, as input to extraction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import split_folded_words

_MAX_LAYOUT_WORD_COUNT, _HEADING_LINE_COUNT = 150, 3


class Position(NamedTuple):
    """The center of a value, in fractions of the page's text area."""

    x: float
    y: float
    is_first_page: bool


@dataclass(frozen=True)
class FieldSample:
    """How one approved document printed a field. The first three lists have one item per
    occurrence.
    """

    # The adjacent label. A label above the value starts with "^".
    labels: list[str] = field(default_factory=list)
    positions: list[Position] = field(default_factory=list)
    # The words in the value's row and in the rows next to it.
    contexts: list[list[str]] = field(default_factory=list)
    # The value with its letters and digits masked, such as "AA-9999".
    patterns: list[str] = field(default_factory=list)
    # The start of a number up to its last run of digits, such as "INV-2026-".
    prefix: str = ""


@dataclass(frozen=True)
class ProfileSample:
    """What one approval says about its supplier. A profile is the latest few samples."""

    supplier_name: str | None = None
    # The text that the page has for `supplier_name`, such as a brand or an OCR error.
    printed_name: str | None = None
    buyer_name: str | None = None
    fields: dict[str, FieldSample] = field(default_factory=dict)
    # Fields that were extracted and then removed by the reviewer.
    removed_fields: list[str] = field(default_factory=list)
    # By field: the occurrences of other values of its kind, such as a gross amount for the total.
    rejected_fields: dict[str, FieldSample] = field(default_factory=dict)
    day_first: bool | None = None
    # Whether the issue date starts with a two-digit year. None if it has no such notation.
    year_first: bool | None = None
    decimal_mark: str | None = None
    # Whether the total is the one after cash rounding. None if the reviewer had no such choice.
    is_total_rounded: bool | None = None
    currency: str | None = None
    document_type: str | None = None
    # What the classification rules say about the first page, which a reviewer may have overridden.
    rule_verdict: str | None = None
    page_count: int = 0
    # The result of `extract_layout_words` for the first page, and for some of the later pages.
    first_page_words: list[str] = field(default_factory=list)
    later_page_words: list[list[str]] = field(default_factory=list)
    # The same for the next page in the file, if the rules alone do not separate it.
    following_page_words: list[str] = field(default_factory=list)
    # The words in the largest type on the first page.
    heading_words: list[str] = field(default_factory=list)
    # The digits of the tax and registration numbers in the header and footer.
    registration_numbers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class KnownName:
    """A listed or approved name whose supplier shares evidence with the document."""

    # The spelling to publish.
    name: str
    # Other texts that stand for `name` on a page.
    aliases: tuple[str, ...] = ()
    is_approved: bool = False
    # The identity score of the evidence other than the name.
    identity_score: int = 0
    # The similarity of the document to the approved ones, from 0 to 1.
    layout_similarity: float = 0.0
    # Whether the approved documents have the name in their text.
    is_usually_printed: bool = False
    # Whether a registration number of the approved documents is replaced by another one.
    has_other_registration: bool = False


@dataclass(frozen=True)
class SupplierKnowledge:
    """It only ranks printed values and resolves ambiguous notation."""

    supplier_names: Sequence[KnownName] = ()
    # The user's own companies that share evidence with the document.
    company_names: Sequence[KnownName] = ()
    has_supplier_list: bool = False
    # The profile of the identified supplier, newest first.
    samples: Sequence[ProfileSample] = ()

    @property
    def year_first(self) -> bool | None:
        return _get_first_value(sample.year_first for sample in self.samples)

    @property
    def decimal_mark(self) -> str | None:
        return _get_first_value(sample.decimal_mark for sample in self.samples)

    @property
    def currency(self) -> str | None:
        """The currency of the approved documents, or None if they have several."""
        currencies = {sample.currency for sample in self.samples} - {None}
        return currencies.pop() if len(currencies) == 1 else None


def extract_layout_words(page: Page) -> list[str]:
    """Return the distinct words without digits from the start and the end of `page`."""
    words = list(
        dict.fromkeys(
            word for word in split_folded_words(page.text) if len(word) > 2 and word.isalpha()
        )
    )
    half_count = _MAX_LAYOUT_WORD_COUNT // 2
    return words[:half_count] + words[half_count:][-half_count:]


def extract_heading_words(page: Page) -> list[str]:
    """Return the words without digits in the tallest lines of `page`, which include its title."""
    lines = sorted(page.lines, key=lambda line: line[0].box.top - line[0].box.bottom)
    text = " ".join(word.text for line in lines[:_HEADING_LINE_COUNT] for word in line)
    return sorted({word for word in split_folded_words(text) if word.isalpha() and len(word) > 2})


def compute_layout_similarity(words: Iterable[str], other_words: Iterable[str]) -> float:
    """Return the Dice coefficient of two results of `extract_layout_words`."""
    first_set, second_set = set(words), set(other_words)
    return 2 * len(first_set & second_set) / max(1, len(first_set) + len(second_set))


def _get_first_value[Value](values: Iterable[Value | None]) -> Value | None:
    return next((value for value in values if value is not None), None)
