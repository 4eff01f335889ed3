"""Find every mention of a name, with features that describe its surroundings."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.parties.address_blocks import (
    AddressBlock,
    extend_wrapped_name,
    find_aligned_lines,
    find_labelled_name,
)
from pipeline.engines.invoices.parties.addresses import is_address
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.parties.mention_features import (
    classify_name,
    describe_join,
    describe_label,
    has_contact_details,
    has_phone_number,
    is_recipient_line,
    is_sender_line,
    select_flags,
)
from pipeline.engines.invoices.parties.name_rules import (
    find_expected_name,
    find_name,
    is_label,
    repair_name,
)
from pipeline.engines.invoices.text_layout import Line, Span

_COPYRIGHT = re.compile(r"(?:©|\(c\)|copyright)[ ©]*(?:\d{4}(?: ?- ?\d{4})?)?", re.IGNORECASE)
_COMPANY_NUMBER = re.compile(r"\d{5,}-? ?[A-Z]\b")
_CAPITALIZED_WORDS = re.compile(r"(?<!\S)(?:(?:[A-ZÀ-Þ\d(][\w.'’()-]*|&),? )+$")
_MAX_NAME_LINE_TERMS = 9
# A till receipt's header has at most this many rows.
_MAX_HEADER_ROWS, _MAX_LOGO_ROWS = 12, 2
# Fractions of the page height.
_TOP_MARGIN, _HEADER_BOTTOM, _WINDOW_BOTTOM = 0.11, 0.2, 0.45
_LOGO_BOTTOM, _PARTIES_BOTTOM, _FOOTER_TOP = 0.095, 0.5, 0.85
_NAME_MARKERS = ("legal_form", "payee", "welcome", "name")
# Concepts of a line's first term that introduce a name, with the feature that each sets.
_INTRODUCTIONS = ("welcome", "addressee", "guest", "name")


class NameMention(NamedTuple):
    span: Span
    features: set[str]
    # The lines of its address block.
    lines: Sequence[Line]


class MentionFinder:
    """Finds the mentions that do not depend on a party label."""

    def __init__(
        self, invoice_text: InvoiceText, blocks: Sequence[AddressBlock], is_receipt: bool
    ) -> None:
        self._text, self._is_receipt = invoice_text, is_receipt
        self._typical_height = invoice_text.median_line_height
        self._party_by_line = {
            line: block.label.party for block in blocks if block.name for line in block.lines
        }
        self._amount_rows = {
            line.row
            for line, numbers in invoice_text.numbers.items()
            if any(number.has_cents and number.is_money for number in numbers)
        }
        self._closing_rows = {line.row for line in invoice_text.lines if "closing" in line.concepts}
        self._first_amount_row = min(self._amount_rows, default=len(invoice_text.rows))
        self._first_date_row = next(
            (line.row for line in invoice_text.dates_by_line), len(invoice_text.rows)
        )
        self._has_logo_space = not is_receipt and invoice_text.lines[0].top > _LOGO_BOTTOM
        self._is_address = cache(lambda line: is_address(line.to_span()))
        self._find_name = cache(find_name)
        header_lines = (line for row in invoice_text.rows[:_MAX_HEADER_ROWS] for line in row)
        address_rows = (line.row for line in header_lines if is_receipt and self._is_address(line))
        self._first_address_row = next(address_rows, 0)

    def find_mentions(self, lines: Sequence[Line]) -> Iterator[NameMention]:
        first_page, name_rows = self._text.lines[0].page, list[int]()
        continuation_lines: set[Line] = set()
        lines = list(filter(self._is_searched, lines))
        for line in self._merge_rows(lines) if self._is_receipt else lines:
            span, features = self._find_span(line)
            if not span or line in continuation_lines:
                continue
            lines_above = self._find_neighbours(line, -1)
            lines_below = self._find_neighbours(line, 1)
            features |= self._describe_position(line)
            features |= self._describe_lines_above(line, lines_above)
            features |= describe_label(self._text.find_side_label(span), lines_above)
            is_plausible = "unlike_name" not in features or (
                self._is_receipt and not line.has_digit and "trade" in line.concepts
            )
            if line.page is first_page and is_plausible and "noisy" not in features:
                name_rows += [line.row] * (line.row not in name_rows)
                is_in_header = self._is_receipt or line.top < _HEADER_BOTTOM
                if len(name_rows) < 3 and is_in_header and line not in self._party_by_line:
                    features.add(("first_name", "second_name")[len(name_rows) - 1])
                    features.update(["below_logo_space"] * self._has_logo_space)
            if party := self._party_by_line.get(line):
                features.add(f"in_block:{party}")
            block = [line, *lines_below]
            whole_span = extend_wrapped_name(self._text, span)
            is_wrapped = whole_span.line is not line
            continuation_lines.update(lines_below[:is_wrapped])
            context = self._describe_lines_below(whole_span, lines_below[is_wrapped:])
            yield NameMention(whole_span, features | context, block)
            if not is_wrapped and lines_below and (joined := self._join_name(span, lines_below)):
                context = self._describe_lines_below(joined, lines_below[1:])
                context |= {"joined", *describe_join(span, lines_below[0])}
                yield NameMention(joined, features | context, block)

    def _is_searched(self, line: Line) -> bool:
        """Return whether `line` is where parties are named, or has a word that marks a name."""
        if not line.concepts.isdisjoint(_NAME_MARKERS) or line.row < _MAX_HEADER_ROWS:
            return True
        if self._is_receipt:
            return "trade" in line.concepts
        return (
            line.top > _FOOTER_TOP
            or (line.top < _PARTIES_BOTTOM and line.page is self._text.lines[0].page)
            or not self._closing_rows.isdisjoint((line.row - 1, line.row - 2))
        )

    def _merge_rows(self, lines: Sequence[Line]) -> Iterator[Line]:
        """Join neighbouring lines in the header, where tills space large letters widely."""
        merged_line = None
        for line in lines:
            if (
                merged_line
                and line.row == merged_line.row < _MAX_HEADER_ROWS
                and line.terms
                and "," not in line.text
                and line.left - merged_line.right < 2.5 * merged_line.height
            ):
                merged_line = merged_line.join_line(line)
                continue
            yield from filter(None, [merged_line])
            merged_line = line
        yield from filter(None, [merged_line])

    def _find_neighbours(self, line: Line, direction: int) -> list[Line]:
        if not self._is_receipt:
            return find_aligned_lines(self._text, line, direction)
        indexes = range(line.row + direction, line.row + 7 * direction, direction)
        rows = (self._text.rows[index] for index in indexes if 0 <= index < len(self._text.rows))
        longest_lines = (max(row, key=lambda other: len(other.text)) for row in rows)
        return [other_line for other_line in longest_lines if len(other_line.text) > 2]

    def _find_span(self, line: Line) -> tuple[Span | None, set[str]]:
        """Return the name in `line`, and the features of the words that introduce it."""
        has_form = "legal_form" in line.concepts
        is_prose = len(line.terms) > _MAX_NAME_LINE_TERMS and not line.has_digit
        if not line.terms or (not has_form and (is_prose or line.row in self._amount_rows)):
            return None, set()
        first_term, start = line.terms[0], 0
        features = {f"after:{name}" for name in _INTRODUCTIONS if name in first_term.concepts}
        if features & {"after:name", "after:guest"}:
            if span := find_labelled_name(self._text, line):
                return span, features
            features = set()
        if features or (first_term.key == "for" and has_form):
            start = first_term.end
        elif payee_terms := [term for term in line.terms if "payee" in term.concepts]:
            start = payee_terms[-1].end
        elif copyright_match := _COPYRIGHT.match(line.text):
            start, features = copyright_match.end(), {"copyright"}
        elif has_form and ":" in line.text[: line.terms[-1].start] and not self._find_name(line):
            start, features = line.text.index(":"), {"after:colon"}
        span = find_name(line, start) if start else self._find_name(line)
        if company := _find_company_in_sentence(line, span):
            span, features = company, features | {"in_sentence"}
        if not span and self._may_start_block(line):
            span, features = find_expected_name(line, start), {"unlike_name"}
        if span and self._is_receipt and "salutation" in first_term.concepts:
            span = span._replace(start=first_term.start)
        if span and (span.mean_ocr_confidence < 0.7 or len(span.text) < 3):
            features.add("noisy")
        return span, features

    def _may_start_block(self, line: Line) -> bool:
        if self._is_receipt:
            return line.row < _MAX_HEADER_ROWS // 2
        if (
            line.top > _WINDOW_BOTTOM
            or is_label(line)
            or (line.has_digit and self._is_address(line))
        ):
            return False
        lower_line = next(self._text.iter_column(line.to_span(), 1, 0.9), None)
        return lower_line is not None and self._is_address(lower_line)

    def _join_name(self, span: Span, lines_below: Sequence[Line]) -> Span | None:
        """Return `span` joined with the next line, if both may be parts of one name."""
        line, lower_line = span.line, lines_below[0]
        if (
            any(map(str.isalnum, line.text[span.end :]))
            or any(map(str.isdigit, repair_name(span) + repair_name(lower_line.to_span())))
            or has_legal_form(span)
            or (self._is_receipt and len(self._text.rows[lower_line.row]) > 2)
            or not 0.6 < lower_line.height / line.height < 1.7
            or not (
                any(map(self._is_address, lines_below[1:4]))
                or (self._is_receipt and line.row < _MAX_LOGO_ROWS)
            )
            or self._is_address(lower_line)
            or not (find_expected_name(lower_line) or lower_line.text[0].islower())
        ):
            return None
        joined_span = find_expected_name(line.join_line(lower_line), span.start)
        return joined_span if joined_span and joined_span.end > span.end else None

    def _describe_position(self, line: Line) -> set[str]:
        text, height_ratio = self._text, line.height / self._typical_height
        is_first_page = line.page is text.lines[0].page
        flags = {
            "large": height_ratio > 1.25,
            "very_large": height_ratio > 1.7,
            "above_amounts": line.row < self._first_amount_row,
            "on_first_page": is_first_page,
        }
        if self._is_receipt:
            flags |= {f"row<{limit}": line.row < limit for limit in (1, 3, 6, _MAX_HEADER_ROWS)}
            flags["above_first_address"] = line.row < self._first_address_row
            flags["shares_row"] = len(text.rows[line.row]) > 2
        else:
            left_lines = text.get_left_lines(line)[:1]
            flags |= {
                "top_edge": is_first_page and line.top < _TOP_MARGIN,
                "header": is_first_page and line.top < _HEADER_BOTTOM,
                "window": is_first_page and _TOP_MARGIN < line.top < _WINDOW_BOTTOM,
                "footer": line.top > _FOOTER_TOP,
                "left_margin": line.left < 0.2 * line.aspect_ratio,
                "right_half": line.left > 0.45 * line.aspect_ratio,
                "small": height_ratio < 0.85,
                # A logo that is an image leaves a gap above the first name.
                "below_space": is_first_page and self._is_below_space(line),
                "before_value": any(
                    not any(len(term.key) > 2 for term in right_line.terms)
                    for right_line in text.get_right_lines(line)[:1]
                    if right_line.has_digit and right_line.left - line.right < 12 * line.height
                ),
                "in_label_column": self._is_in_label_column(line),
                "below_date": line.row > self._first_date_row,
                "crowded_row": len(text.rows[line.row]) > 3,
                "after_label": any(
                    is_label(left_line) and line.left - left_line.right < 12 * line.height
                    for left_line in left_lines
                ),
                "signed": bool(self._closing_rows)
                and any(
                    "closing" in upper_line.concepts
                    for upper_line in islice(text.iter_column(line.to_span(), -1, 4), 1)
                ),
            }
        return select_flags(flags)

    def _is_in_label_column(self, line: Line) -> bool:
        """Return whether `line` is aligned with labels, like a label that is not known."""
        neighbours = (
            other_line
            for direction in (-1, 1)
            for other_line in islice(self._text.iter_column(line.to_span(), direction, 1.5), 2)
            if abs(other_line.left - line.left) < line.height
        )
        return sum(map(is_label, neighbours)) > 1

    def _is_below_space(self, line: Line) -> bool:
        upper_edge = self._text.rows[line.row - 1][0].bottom if line.row else _TOP_MARGIN / 2
        return line.top - upper_edge > 2 * self._typical_height

    def _describe_lines_above(self, line: Line, lines_above: Sequence[Line]) -> set[str]:
        if not lines_above:
            return {"block_start"}
        upper_line = lines_above[0]
        upper_name = self._find_name(upper_line)
        is_return_address = upper_name is not None and is_sender_line(upper_name)
        flags = {
            "below_return_address": is_return_address,
            "below_address": not is_return_address and any(map(self._is_address, lines_above[:3])),
            "below_title": not upper_line.concepts.isdisjoint(DOCUMENT_CONCEPTS),
            "below_bank_label": "bank" in upper_line.concepts,
            "below_recipient": is_recipient_line(upper_line),
            "below_job_title": "job_title" in upper_line.concepts,
        }
        if upper_name and not is_return_address:
            flags[f"below_{classify_name(upper_name)}"] = True
            flags["below_larger_name"] = upper_line.height > 1.25 * line.height
        return select_flags(flags)

    def _describe_lines_below(self, span: Span, lines_below: Sequence[Line]) -> set[str]:
        has_inline_address = is_sender_line(span)
        has_address = any(map(self._is_address, lines_below[:3]))
        block = (span.line, *lines_below)
        is_company_like = has_inline_address or has_address or has_legal_form(span)
        flags = {
            "sender_line": has_inline_address,
            "address": has_address,
            "address_next": any(map(self._is_address, lines_below[:1])),
            "bare_address": has_address
            and not any(map(has_contact_details, block))
            and not self._is_receipt,
            "above_recipient": any(map(is_recipient_line, lines_below[:1])),
            "above_title": any(line.concepts & {*DOCUMENT_CONCEPTS} for line in lines_below[:1]),
            "above_occupation": any("occupation" in line.concepts for line in lines_below[:1]),
            "above_job_title": any("job_title" in line.concepts for line in lines_below[:1]),
            "company_number": any(
                "registration" in line.concepts or _COMPANY_NUMBER.search(line.text)
                for line in block[:2]
            ),
        }
        if is_company_like:
            flags |= {
                "phone": any(map(has_phone_number, block)),
                "email": any("@" in line.text for line in block),
                "tax_number": any("registration" in line.concepts for line in block),
                "registered": any("register" in line.concepts for line in block),
            }
        if lines_below and not flags["address_next"]:
            lower_name = self._find_name(lines_below[0])
            flags |= {f"above_{classify_name(lower_name)}": True} if lower_name else {}
            flags["above_trade_word"] = (
                "trade" in lines_below[0].concepts and len(block[1].terms) < 3
            )
        return select_flags(flags)


def _find_company_in_sentence(line: Line, name: Span | None) -> Span | None:
    """Return the capitalized words before a legal form in `line`, if `name` is missing or starts
    with the lowercase words of a sentence.
    """
    form = next((term for term in reversed(line.terms) if "legal_form" in term.concepts), None)
    if not form or (name and sum(word.islower() for word in name.text.split()) < 2):
        return None
    match = _CAPITALIZED_WORDS.search(line.text, max(0, form.start - 60), form.start)
    company = find_name(line, match.start()) if match and match.start() else None
    return company if company and has_legal_form(company) else None
