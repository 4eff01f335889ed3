"""Merge the mentions of each name into one candidate, and describe the name itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from pipeline.engines.invoices.parties.addresses import has_place_term, is_address
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.parties.mention_features import select_flags
from pipeline.engines.invoices.parties.name_boundaries import describe_boundaries, is_truncated
from pipeline.engines.invoices.parties.name_keys import (
    build_name_key,
    is_related_name,
    normalize_alphanumeric,
)
from pipeline.engines.invoices.parties.name_mentions import NameMention
from pipeline.engines.invoices.parties.name_rules import is_person
from pipeline.engines.invoices.text_layout import Label, Line, Span

_HOST = re.compile(r"(?:@|www\.|https?://(?:www\.)?)([\w.-]+)\.[a-z]{2,}", re.IGNORECASE)
_SYMBOL = re.compile(r"[#=+*\[\]|!?%$@~<>]")
_CODE = re.compile(r"[^\W\d]\d{3}")
_SLOGAN = re.compile(r"[A-Z][a-z]+(?: [a-z]{3,}){2,}")
_STRAY_LETTER = re.compile(r"(?<!\S)[^\W\d](?!\S)")
_GENERIC_HOST_LABELS = frozenset(
    ("www", "com", "mail", "email", "info", "example", "gmail", "hotmail", "outlook", "web")
)
# Concepts whose presence in a name is a feature.
_NAME_CONCEPTS = (
    *("trade", "bank", "country", "occupation", "salutation", "job_title", "buying_office"),
    *("other", "buyer", "supplier", "description", "number", "receipt", "greeting", "copy"),
    *("stock_phrase", "register", "staff", "partner", "consignee", "attention", "particulars"),
)
# Features that a name inherits from a longer or shorter form of itself, such as its brand.
_INHERITED_FEATURES = frozenset(
    ("legal_form", "web_address", "first_name", "large", "address", "label:buyer", "label:supplier")
)
# Comparing names is quadratic, so only the first ones are compared.
MAX_COMPARED_NAMES = 60
# A word below this OCR confidence often has a wrong character.
_MIN_OCR_CONFIDENCE = 0.8
_MIN_MISSPELLING_RATIO, _MIN_SCANNED_KEY_LENGTH = 72, 4


@dataclass(eq=False)
class NameCandidate:
    key: str
    # The most complete mention.
    span: Span
    features: set[str]
    # The lines of the address block of its first mention.
    lines: Sequence[Line]


def build_name_candidates(
    mentions: Iterable[NameMention], lines: Sequence[Line], domain_names: set[str]
) -> list[NameCandidate]:
    """Return one candidate for each distinct name. `lines` are those outside the buyer's block."""
    mailbox_names = _find_mailbox_names(lines)
    word_counts = Counter(term.key for line in lines for term in line.terms if not term.concepts)
    greetings = (line for line in lines if Label(line.terms[:1]).has_concept("greeting"))
    greeted_words = {term.key for line in greetings if line.text[-1] in ",!" for term in line.terms}
    mentions_by_key: dict[str, list[NameMention]] = defaultdict(list)
    for mention in mentions:
        mentions_by_key[build_name_key(mention.span)].append(mention)
        if is_truncated(mention.span):
            span = mention.span._replace(end=len(mention.span.line.text))
            features = mention.features | {"joined", "joined:separator"}
            mentions_by_key[build_name_key(span)].append(NameMention(span, features, mention.lines))
    names = [_merge_mentions(key, group) for key, group in mentions_by_key.items() if key]
    for name in names:
        if any(is_matching_domain(domain, name.key, name.span) for domain in domain_names):
            name.features.add("web_address")
        if name.key in domain_names or name.key in mailbox_names:
            name.features.add("exact_web_address")
            name.features -= {"illegible", "short_scan"}
        elif name.span.line.is_scanned and any(
            _is_misspelling(name.key, domain) for domain in domain_names
        ):
            name.features.add("differs_from_web_address")
        words = [term.key for term in name.span.terms if not term.concepts and len(term.key) > 3]
        if words and word_counts[words[0]] > 1:
            name.features.add("first_word_repeated")
        if greeted_words.intersection(words[-1:]):
            name.features.add("greeted")
    _add_variant_features(names[:MAX_COMPARED_NAMES])
    _add_logo_features(names[:MAX_COMPARED_NAMES])
    return names


def _merge_mentions(key: str, mentions: Sequence[NameMention]) -> NameCandidate:
    span = max(
        (mention.span for mention in mentions),
        key=lambda span: (has_legal_form(span), round(span.mean_ocr_confidence, 1)),
    )
    features = set[str]().union(*(mention.features for mention in mentions))
    if not all("joined" in mention.features for mention in mentions):
        features = {name for name in features if not name.startswith("joined")}
    positions = {(mention.span.line.page.number, mention.span.line.row) for mention in mentions}
    if len(positions) > len({page_number for page_number, _ in positions}):
        features.add("repeated")
    elif span.ocr_confidence < _MIN_OCR_CONFIDENCE:
        features.add("illegible")
    elif span.line.is_scanned and len(key) < _MIN_SCANNED_KEY_LENGTH and not has_legal_form(span):
        features.add("short_scan")
    return NameCandidate(key, span, features | _describe_name(key, span), mentions[0].lines)


def _describe_name(key: str, span: Span) -> set[str]:
    text, words = span.text, Label(span.terms)
    includes_legal_form = has_legal_form(span)
    flags = {
        "legal_form": includes_legal_form,
        "person": is_person(span),
        "place": not includes_legal_form and has_place_term(span),
        "is_address": not includes_legal_form and is_address(span),
        "one_word": " " not in text,
        "many_words": text.count(" ") > 4,
        "short": len(key) < 5,
        "digits": any(map(str.isdigit, text)),
        "lowercase_word": any(word.islower() and len(word) > 3 for word in text.split()),
        "lowercase_words": sum(word.islower() for word in text.split()[1:]) > 1,
        "slogan": bool(_SLOGAN.fullmatch(text))
        and not words.has_concept("trade", "legal_form", "filler"),
        "ampersand": "&" in text or "'s" in text.lower(),
        "only_known_words": not words.unknown_count and not words.has_concept("trade"),
        "starts_lowercase": text[0].islower(),
        "symbols": bool(_SYMBOL.search(text)),
        "code_in_name": "#" in text or (not includes_legal_form and bool(_CODE.search(text))),
        "stray_letter": not includes_legal_form and bool(_STRAY_LETTER.search(text)),
        "other_script": max(text) > "\u036f" and not text.isupper(),
        "ends_sentence": text[-1] in ".!" and not includes_legal_form,
        "after_salutation": Label(span.prefix.terms).has_concept("company_title", "salutation"),
        **describe_boundaries(span),
        "ends_like_label": not includes_legal_form
        and Label(words.terms[-1:]).has_concept("code", "number", "reference", "date", "address"),
        "trade_at_end": Label(words.terms[-1:]).has_concept("trade") and words.unknown_count > 0,
        **{f"word:{concept}": True for concept in words.concepts.intersection(_NAME_CONCEPTS)},
    }
    return select_flags(flags)


def _add_variant_features(names: Sequence[NameCandidate]) -> None:
    """Relate each of `names` to the other names that contain it or that it contains."""
    whole_names = [name for name in names if "joined" not in name.features]
    for shorter in whole_names:
        for longer in whole_names:
            if (
                shorter is not longer
                and shorter.key in longer.key
                and is_related_name(shorter.span, longer.span)
            ):
                for name, variant, kind in (
                    (shorter, longer, "longer"),
                    (longer, shorter, "shorter"),
                ):
                    inherited_features = variant.features & _INHERITED_FEATURES - name.features
                    name.features.add(f"has_{kind}_variant")
                    name.features.update(f"variant:{feature}" for feature in inherited_features)


def _add_logo_features(names: Sequence[NameCandidate]) -> None:
    """Relate each scanned logo among `names` to the plain print of its name, which OCR reads more
    reliably.
    """
    logos = [name for name in names if "large" in name.features and name.span.line.is_scanned]
    for logo, name in product(logos, names):
        if name.features.isdisjoint({"large", "joined"}) and _is_misspelling(
            logo.key, name.key[: len(logo.key)]
        ):
            logo.features.add("misread_logo")
            name.features.add("variant:large")


def _is_misspelling(key: str, other_key: str) -> bool:
    from rapidfuzz.fuzz import ratio

    return len(key) > 3 and _MIN_MISSPELLING_RATIO <= ratio(key, other_key) < 100


def find_domain_names(lines: Sequence[Line]) -> set[str]:
    """Return the distinctive host name labels of the web and email addresses in `lines`."""
    hosts = (host for line in lines if "." in line.text for host in _HOST.findall(line.text))
    parts = {normalize_alphanumeric(part) for host in hosts for part in host.split(".")}
    return {part for part in parts if len(part) > 2} - _GENERIC_HOST_LABELS


def _find_mailbox_names(lines: Sequence[Line]) -> set[str]:
    """Return the local parts of the email addresses in `lines`, often a sole trader's name."""
    words = (word.text for line in lines if "@" in line.text for word in line.words)
    return {normalize_alphanumeric(word.partition("@")[0]) for word in words if "@" in word}


def is_matching_domain(domain_name: str, key: str, name: Span) -> bool:
    if min(len(domain_name), len(key)) > 3 and (
        domain_name in key or domain_name.startswith(key) or (len(key) > 5 and key in domain_name)
    ):
        return True
    words = [normalize_alphanumeric(word) for word in name.text.split()]
    initials = "".join(word[:1] for word in words)
    is_distinctive = len(words[0]) > 4 and not any(term.concepts for term in name.terms[:1])
    return (
        words[0] == domain_name
        or initials.startswith(domain_name)
        or (is_distinctive and domain_name.startswith(words[0]))
    )
