"""Text features of a page, used to classify business documents and find their boundaries."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import median

from pipeline.domain.pages import Page, drop_unchecked_options
from pipeline.engines.classification.headings import Heading, find_headings
from pipeline.engines.classification.lines import Line, build_lines, find_lines_to_right
from pipeline.engines.classification.numbering import (
    AMOUNT,
    DATE,
    PageNumber,
    find_codes,
    find_document_number,
    find_page_number,
)
from pipeline.engines.classification.price_column import find_price_column
from pipeline.engines.classification.vocabulary import HEADINGS

# A receipt roll fits about this many characters per line; a full sheet fits twice as many.
_MAX_RECEIPT_WIDTH_CHARACTERS = 60
# Condensed fonts fit more characters, within this many line heights.
_MAX_RECEIPT_WIDTH_LINE_HEIGHTS = 28
# A5 is wider than this, and the widest receipt roll is narrower.
_MIN_SHEET_WIDTH_POINTS = 400
_NUMBER = re.compile(r"\d[\d.,' ]*")
_TIME = re.compile(r"\b[0-2]?\d[:h][0-5]\d(?!\d)")


@dataclass(frozen=True)
class PageFeatures:
    headings: tuple[Heading, ...]
    # The distinct matched phrases, keyed by word list.
    phrases: dict[str, set[str]]
    document_number: str | None
    page_number: PageNumber | None
    amounts: frozenset[str]
    dates: frozenset[str]
    codes: frozenset[str]
    # Codes too long to recur by coincidence: customer, order and account numbers, and URLs.
    references: frozenset[str]
    # A total with an amount. It ends a document unless it is carried forward.
    has_total: bool
    # A phrase such as "carried forward" follows the last total.
    has_carry_forward: bool
    has_net_tax_sum: bool
    # The page is narrow, and the prices above its total sum to it.
    has_price_sum: bool
    has_time: bool
    # The top and bottom lines, which a sender repeats on every page.
    header_footer_lines: frozenset[str]
    # Word trigrams of those lines, some of which survive OCR errors.
    header_footer_trigrams: frozenset[tuple[str, ...]]
    # Born-digital pages only: (page size, indent, font size) combinations.
    typesetting: frozenset[tuple[float, ...]]
    lines: frozenset[str]
    words: frozenset[str]
    # The fraction of words in lines of running text.
    prose_ratio: float
    is_narrow: bool
    # Born-digital at full sheet width, so not a receipt roll even if its lines are short.
    is_digital_sheet: bool

    @property
    def title(self) -> str | None:
        return self.headings[0].kind if self.headings else None

    def count_phrases(self, kind: str) -> int:
        return len(self.phrases.get(kind, ()))

    def get_prominence(self, *kinds: str) -> float:
        return next((heading.prominence for heading in self.headings if heading.kind in kinds), 0.0)


def extract_page_features(page: Page) -> PageFeatures:
    lines = build_lines(drop_unchecked_options(page))
    text = "\n".join([line.text for line in lines if _can_contain_codes(line)])
    headings = find_headings(lines, is_scanned=page.engine != "text")
    phrases = defaultdict(set)
    for line in lines:
        for kind, start, end in line.phrases:
            if kind != "section" or _is_section_heading(line, start):
                phrases[kind].add(" ".join(line.words[start:end]))
    amounts = frozenset(amount.strip("$€£¥₹ ") for amount in AMOUNT.findall(text))
    is_narrow = _is_narrow(page, lines)
    price_column = (
        find_price_column(lines, page.width / page.height)
        if is_narrow and "total" in phrases
        else None
    )
    if price_column and len(amounts) < 2:
        # Without two decimals, only its position shows that a number is an amount.
        amounts |= price_column.amounts
    word_counts = [len(line.words) for line in lines]
    dates, codes = frozenset(match[0] for match in DATE.finditer(text)), find_codes(text)
    total_line_indices = [
        index for index, line in enumerate(lines) if line.phrases and _is_total(lines, index)
    ]
    header_footer_words = [line.words for line in lines if _is_header_or_footer(line)]
    return PageFeatures(
        headings=tuple(headings),
        phrases=dict(phrases),
        document_number=find_document_number(lines, headings),
        page_number=find_page_number(lines),
        amounts=amounts,
        has_net_tax_sum=_has_net_tax_sum(amounts),
        has_time=bool(_TIME.search(text)),
        dates=dates,
        codes=codes,
        references=frozenset(code for code in codes if len(code) >= 7)
        - find_codes("\n".join(dates)),
        has_total=bool(total_line_indices or price_column),
        has_price_sum=bool(price_column and price_column.is_reconciled),
        has_carry_forward="carried" in phrases
        and _has_carry_forward(lines[max(total_line_indices, default=0) :]),
        header_footer_lines=frozenset(map("".join, header_footer_words)),
        header_footer_trigrams=frozenset(
            trigram
            for words in header_footer_words
            for trigram in zip(words, words[1:], words[2:], strict=False)
        ),
        typesetting=_build_typesetting_signature(page, lines),
        lines=frozenset("".join(line.words) for line in lines),
        words=frozenset(word for line in lines for word in line.words),
        prose_ratio=sum(word_count for word_count in word_counts if word_count >= 8)
        / max(1, sum(word_counts)),
        is_narrow=is_narrow,
        is_digital_sheet=page.engine == "text" and page.width > _MIN_SHEET_WIDTH_POINTS,
    )


def merge_page_features(first_features: PageFeatures, later_features: PageFeatures) -> PageFeatures:
    """Merge the features of two pages of one document. The word lists bound the result's size."""
    kinds = first_features.phrases.keys() | later_features.phrases.keys()
    return replace(
        first_features,
        headings=first_features.headings or later_features.headings,
        phrases={
            kind: first_features.phrases.get(kind, set()) | later_features.phrases.get(kind, set())
            for kind in kinds
        },
        document_number=first_features.document_number or later_features.document_number,
        amounts=max(first_features.amounts, later_features.amounts, key=len),
        has_total=first_features.has_total or later_features.has_total,
        has_price_sum=first_features.has_price_sum or later_features.has_price_sum,
        has_net_tax_sum=first_features.has_net_tax_sum or later_features.has_net_tax_sum,
    )


def _can_contain_codes(line: Line) -> bool:
    return not "".join(line.words).isalpha() or "@" in line.text or "www" in line.words


def _is_section_heading(line: Line, start: int) -> bool:
    """Return whether `line` is a heading ("Details of calls"), not a label ("Customer
    details").
    """
    is_heading = start == 0 or any(map(line.has_phrase, HEADINGS))
    return is_heading and line.box.top < 0.3 and len(line.words) <= 8


def _has_carry_forward(lines: list[Line]) -> bool:
    return any(
        line.has_phrase("carried") and line.box.top > 0.3 and len(line.words) <= 8 for line in lines
    )


def _build_typesetting_signature(page: Page, lines: list[Line]) -> frozenset[tuple[float, ...]]:
    """Return (page size, indent, font size) tuples in points, independent of page orientation."""
    if page.engine != "text":
        return frozenset()
    page_size = sorted((round(page.width), round(page.height)))
    return frozenset(
        (*page_size, round(line.box.left * page.width), round(line.height * page.height * 2))
        for line in lines
    )


def _is_total(lines: list[Line], index: int) -> bool:
    label = lines[index]
    if not label.has_phrase("total") or label.has_phrase("subtotal") or label.has_phrase("carried"):
        return False
    row = find_lines_to_right(lines, index)
    if any(
        AMOUNT.search(other_line.text) or _NUMBER.fullmatch(other_line.text)
        for other_line in (label, *row)
    ):
        return True
    # One amount below the label is a total; several are a column of line items.
    amount_lines_below = [
        other_line
        for other_line in lines[index + 1 : index + 25]
        if other_line.box.right > label.box.left and AMOUNT.search(other_line.text)
    ]
    return (
        len(amount_lines_below) == 1
        and amount_lines_below[0].box.top - label.box.top < 6 * label.height
    )


def _is_header_or_footer(line: Line) -> bool:
    is_common_label = line.phrases and len(line.words) <= 3
    return not (0.15 < line.box.top < 0.86 or is_common_label)


def parse_cent_amounts(amounts: frozenset[str]) -> set[int]:
    """Return, in cents, those of `amounts` that have two decimals."""
    return {int(re.sub(r"\D", "", amount)) for amount in amounts if amount[-3:-2] in (".", ",")}


def _has_net_tax_sum(amounts: frozenset[str]) -> bool:
    """Return whether the largest of `amounts` is the sum of a plausible net amount and tax."""
    values = parse_cent_amounts(amounts)
    total = max(values, default=0)
    return any(0.02 * total < tax < 0.22 * total and total - tax in values for tax in values)


def _is_narrow(page: Page, lines: list[Line]) -> bool:
    """Return whether `lines` fit a receipt roll.

    Widths are relative to the font, not to the scan.
    """
    if not lines:
        return False
    character_width = median((line.box.right - line.box.left) / len(line.text) for line in lines)
    width = max(line.box.right for line in lines) - min(line.box.left for line in lines)
    height = median(line.height for line in lines) * page.height / page.width
    is_condensed = page.engine != "text" and width < _MAX_RECEIPT_WIDTH_LINE_HEIGHTS * height
    return is_condensed or width < _MAX_RECEIPT_WIDTH_CHARACTERS * character_width
