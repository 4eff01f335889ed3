"""Give labelled documents simulated profiles and master data, to fit their features."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec

from pipeline.domain.fields import Extraction, Field, Json
from pipeline.domain.pages import Page
from pipeline.domain.suppliers import retrieval
from pipeline.domain.suppliers.evidence import collect_evidence
from pipeline.domain.suppliers.knowledge import ProfileSample
from pipeline.domain.suppliers.master_data import MasterDataMatches, MasterList, MasterRecord
from pipeline.domain.suppliers.names import normalize_name
from pipeline.domain.suppliers.terms import Posting
from pipeline.engines.invoices.fitting.documents import LabelledDocument
from pipeline.engines.invoices.fitting.profile_variants import (
    drop_lines,
    erase_name,
    rename_supplier,
    select_other_convention,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.name_search import find_name
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.supplier_learning import learn_sample

# The shares of documents that are approved, that get a copy with master data, whose supplier is
# missing from that list, and that come with a list of companies.
_APPROVED_SHARE, _LISTED_SHARE, _UNLISTED_SHARE, _COMPANY_SHARE = 0.8, 0.6, 0.15, 0.3
# The share of those whose own company is the supplier, as on an outgoing invoice.
_OUTGOING_SHARE = 0.1
# The shares of a known supplier's scans that lose the name, and of new suppliers that get a copy.
_ERASED_NAME_SHARE, _NEW_SUPPLIER_SHARE = 0.3, 0.5
# The share of lists with an unrelated supplier whose name is also printed.
_DECOY_SHARE = 0.25
# The share of a supplier's later documents that also get the profile of a sister company.
_SISTER_SHARE = 0.4
_MAX_SAMPLE_COUNT, _COPY_WEIGHT = 3, 0.7


class SimulatedStore:
    """An in-memory equivalent of the supplier index and the master data tables."""

    def __init__(self, records: Iterable[MasterRecord] = ()) -> None:
        self._postings: dict[int, list[Posting]] = defaultdict(list)
        self._samples: dict[str, list[ProfileSample]] = defaultdict(list)
        self._records: dict[int, list[MasterRecord]] = defaultdict(list)
        self._lists: set[MasterList] = set()
        for record in records:
            self._lists.add(record.list_name)
            for term in record.iterate_terms():
                self._records[term.id].append(record)

    def approve_document(
        self, pages: Sequence[Page], document_type: str, values: Mapping[str, str]
    ) -> None:
        fields = {name: Field(value, value, 1.0) for name, value in values.items() if value}
        if "buyer_name" in fields and (
            match := find_name(InvoiceText(pages), values["buyer_name"])
        ):
            page_number = match.span.line.page.number
            fields["buyer_name"] = replace(
                fields["buyer_name"], page=page_number, box=match.span.box
            )
        key = normalize_name(values.get("supplier_name", ""))
        for term in collect_evidence(pages, Extraction(fields)).list_terms():
            self._postings[term.id].append(Posting(term, 0, key, None, True, None))
        self._samples[key].insert(0, learn_sample(pages, document_type, values))

    def load_knowledge(
        self,
        pages: Sequence[Page],
        excluded_name: str = "",
        extra_records: Sequence[MasterRecord] = (),
    ) -> Json:
        """Return the serialized knowledge for `pages`, as if `excluded_name` were not listed."""
        terms = retrieval.create_query_terms(pages)
        postings = [posting for term in terms for posting in self._postings.get(term.id, ())]
        profiles = retrieval.match_profiles(
            pages, terms, postings, lambda key: self._samples[key][:_MAX_SAMPLE_COUNT]
        )
        records = {
            id(record): record
            for term in terms
            for record in self._records.get(term.id, ())
            if normalize_name(record.names[0]) != normalize_name(excluded_name)
        }
        matches = MasterDataMatches(frozenset(self._lists), [*records.values(), *extra_records])
        knowledge: Json = msgspec.to_builtins(retrieval.build_knowledge(terms, profiles, matches))
        return knowledge


def simulate_profiles(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> list[LabelledDocument]:
    """Return copies of `documents` with the knowledge that the pipeline would have retrieved."""
    labelled_documents = [
        document
        for document in documents
        if not document.is_generated and _get_values(document).get("supplier_name")
    ]
    rng.shuffle(labelled_documents)
    return [
        replace(
            document,
            labels=_require_known_name(document, hint),
            hint=hint,
            weight=document.weight * _COPY_WEIGHT,
        )
        for document, hint in (
            *_simulate_approvals(labelled_documents, rng),
            *_simulate_approvals(labelled_documents[::-1], rng),
            *_simulate_approved_names(labelled_documents, rng),
            *_simulate_sister_companies(labelled_documents, rng),
            *_simulate_conventions(labelled_documents, rng),
            *_simulate_master_data(labelled_documents, rng),
        )
    ]


def _require_known_name(document: LabelledDocument, hint: Json) -> Mapping[str, Sequence[str]]:
    """Return the labels of `document`, without the supplier's other names if `hint` has one."""
    known_labels = [
        label
        for label in document.labels.get("supplier_name", ())
        if any(
            is_same_value("supplier_name", label, item["name"]) for item in hint["supplier_names"]
        )
    ]
    return {**document.labels, "supplier_name": known_labels} if known_labels else document.labels


def _get_values(document: LabelledDocument) -> dict[str, str]:
    return {name: labels[0] for name, labels in document.labels.items()}


def _simulate_approvals(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> Iterable[tuple[LabelledDocument, Json]]:
    store, seen_documents, approved_names = SimulatedStore(), set(), set[str]()
    for document in documents:
        values = _get_values(document)
        # A profile from a rescan of the same document would match too well.
        if (document_key := tuple(sorted(values.items()))) in seen_documents:
            continue
        seen_documents.add(document_key)
        is_known = values["supplier_name"] in approved_names
        if is_known or rng.random() < _NEW_SUPPLIER_SHARE:
            is_erased = is_known and rng.random() < _ERASED_NAME_SHARE
            copy = erase_name(document) if is_erased else document
            if (hint := store.load_knowledge(copy.pages))["supplier_names"]:
                yield copy, hint
        if rng.random() < _APPROVED_SHARE:
            store.approve_document(document.pages, document.document_type, values)
            approved_names.add(values["supplier_name"])


def _simulate_approved_names(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> Iterable[tuple[LabelledDocument, Json]]:
    """Yield documents whose letterhead has been approved, with any one of the accepted names.

    Few suppliers have several labelled documents, and most of those have an obvious name.
    """
    for document in {_get_values(item)["supplier_name"]: item for item in documents}.values():
        name = rng.choice(document.labels["supplier_name"])
        store = SimulatedStore()
        values = _get_values(document) | {"supplier_name": name}
        store.approve_document(drop_lines(document, rng).pages, document.document_type, values)
        yield (
            replace(document, labels={"supplier_name": [name]}),
            store.load_knowledge(document.pages),
        )


def _simulate_sister_companies(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> Iterable[tuple[LabelledDocument, Json]]:
    """Yield documents with the profile of another company that has their template and address."""
    for first_document, document in _iterate_pairs(documents):
        if rng.random() < _SISTER_SHARE and (sister := rename_supplier(first_document, rng)):
            store = SimulatedStore()
            store.approve_document(sister.pages, sister.document_type, _get_values(sister))
            labels = {"supplier_name": document.labels["supplier_name"]}
            yield replace(document, labels=labels), store.load_knowledge(document.pages)


def _simulate_conventions(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> Iterable[tuple[LabelledDocument, Json]]:
    """Yield documents whose reviewer consistently selects other values than the labelled ones."""
    for first_document, document in _iterate_pairs(documents):
        if values := select_other_convention((first_document, document), rng):
            store = SimulatedStore()
            first_values = _get_values(first_document) | {key: values[key][0] for key in values}
            store.approve_document(first_document.pages, document.document_type, first_values)
            if (hint := store.load_knowledge(document.pages))["samples"]:
                yield replace(document, labels={key: [values[key][1]] for key in values}), hint


def _iterate_pairs(
    documents: Sequence[LabelledDocument],
) -> Iterator[tuple[LabelledDocument, LabelledDocument]]:
    """Yield each document after the previous different one of its supplier."""
    previous_documents: dict[str, LabelledDocument] = {}
    for document in documents:
        name = normalize_name(document.labels["supplier_name"][0])
        previous_document = previous_documents.get(name)
        if previous_document and previous_document.labels != document.labels:
            yield previous_document, document
        previous_documents[name] = document


def _simulate_master_data(
    documents: Sequence[LabelledDocument], rng: random.Random
) -> Iterable[tuple[LabelledDocument, Json]]:
    names = sorted({_get_values(document)["supplier_name"] for document in documents})
    store = SimulatedStore(MasterRecord(MasterList.SUPPLIERS, names=[name]) for name in names)
    for document in documents:
        if rng.random() >= _LISTED_SHARE:
            continue
        values = _get_values(document)
        own_party = "supplier_name" if rng.random() < _OUTGOING_SHARE else "buyer_name"
        has_companies = values.get("buyer_name") and rng.random() < _COMPANY_SHARE
        companies = (
            [MasterRecord(MasterList.COMPANIES, names=[values[own_party]])] if has_companies else []
        )
        excluded_name = values["supplier_name"] if rng.random() < _UNLISTED_SHARE else ""
        decoys = [
            MasterRecord(MasterList.SUPPLIERS, names=[name])
            for name in _invent_decoy_names(document, bool(excluded_name), rng)
        ]
        yield document, store.load_knowledge(document.pages, excluded_name, companies + decoys)


def _invent_decoy_names(
    document: LabelledDocument, is_unlisted: bool, rng: random.Random
) -> Iterator[str]:
    """Yield names of other suppliers that a long list would have and that match `document`."""
    values = _get_values(document)
    name_words = values["supplier_name"].split()
    words = [word.text for word in document.pages[0].words if word.text.isalpha()]
    if is_unlisted and len(name_words) > 2:
        yield f"{name_words[0]} Ltd"
    if words and rng.random() < _DECOY_SHARE:
        yield rng.choice([*rng.choices(words, k=2), values.get("buyer_name") or words[0]])
