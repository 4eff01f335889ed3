"""Describe the evidence on a page that a name is incomplete or that another name is the issuer."""

import re
from collections.abc import Sequence

from pipeline.engines.invoices.parties.addresses import is_address
from pipeline.engines.invoices.parties.mention_features import select_flags
from pipeline.engines.invoices.parties.name_candidates import MAX_COMPARED_NAMES, NameCandidate
from pipeline.engines.invoices.parties.name_keys import is_related_name, normalize_alphanumeric
from pipeline.engines.invoices.text_layout import Line

# A shorter key is more often OCR noise or a part of a logo than a name.
_MIN_KEY_LENGTH = 5
_NOISE_FEATURES = frozenset(("noisy", "unlike_name", "is_address", "lowercase_words"))
_MAX_ADDRESS_ROW = 12
_PARTNERSHIP = re.compile(r"& ?Co\.? ?KG", re.IGNORECASE)


def drop_general_partners(names: list[NameCandidate]) -> list[NameCandidate]:
    """Return `names` without the company that manages a "GmbH & Co. KG" among them.

    It must be named in the partnership's footer, and its name usually starts with the same word.
    """
    partnerships = [
        name
        for name in names
        if _PARTNERSHIP.search(name.span.text) and "label:buyer" not in name.features
    ]
    first_words = {normalize_alphanumeric(name.span.text.split()[0]) for name in partnerships}
    return [
        name
        for name in names
        if not (
            {"legal_form", "footer"} <= name.features
            and normalize_alphanumeric(name.span.text.split()[0]) in first_words
            and not any(name.key in partnership.key for partnership in partnerships)
            and "label:supplier" not in name.features
        )
    ]


def add_conflict_features(
    names: Sequence[NameCandidate], issuers: Sequence[NameCandidate], lines: Sequence[Line]
) -> None:
    """Add features to `names` that compare each with `issuers`, the names of no other party."""
    names = names[:MAX_COMPARED_NAMES]
    companies = [name for name in issuers if "legal_form" in name.features][:MAX_COMPARED_NAMES]
    header_names = [
        name
        for name in issuers
        if "above_first_address" in name.features
        and len(name.key) >= _MIN_KEY_LENGTH
        and name.features.isdisjoint(_NOISE_FEATURES)
    ]
    address_keys = [
        (line, normalize_alphanumeric(line.text))
        for line in lines
        if line.row < _MAX_ADDRESS_ROW and line.has_digit and is_address(line.to_span())
    ]
    welcomed_names = [
        name
        for name in names
        if "after:welcome" in name.features and "first_word_repeated" not in name.features
    ]
    joined_starts = {name.span.words[0] for name in names if "joined" in name.features}
    joined_ends = {name.span.words[-1] for name in names if "joined" in name.features}
    for name in names:
        is_company, line = "legal_form" in name.features, name.span.line
        rivals = [other for other in header_names if not is_related_name(name.span, other.span)]
        has_other_company = any(
            other is not name and (is_company or not is_related_name(name.span, other.span))
            for other in companies
        )
        flags = {
            "second_company" if is_company else "unrelated_company": has_other_company,
            "rival_above": any(other.span.line.row < line.row for other in rivals),
            "rival_below": not is_company
            and any(other.span.line.row > line.row for other in rivals),
            "only_header_name": name in header_names and not rivals and not has_other_company,
            "header_company": is_company and name in header_names,
            "other_name_in_greeting": not is_company
            and any(not is_related_name(name.span, other.span) for other in welcomed_names)
            and "after:welcome" not in name.features,
            "may_continue": "joined" not in name.features and name.span.words[0] in joined_starts,
            "may_be_continuation": "joined" not in name.features
            and name.span.words[-1] in joined_ends,
            "part_of_address": not is_company
            and len(name.key) >= _MIN_KEY_LENGTH
            and any(name.key in key for other, key in address_keys if other.row > line.row),
        }
        name.features |= select_flags(flags)
