"""Labelled documents, and the samples that the rankers produce from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.domain.fields import Extraction, Json
from pipeline.domain.pages import Page
from pipeline.domain.parsing.amounts import parse_amount
from pipeline.domain.parsing.dates import parse_date
from pipeline.domain.validation.typed_values import is_amount_field
from pipeline.engines.invoices.extract import extract_invoice
from pipeline.engines.invoices.ocr_retry import OcrCallback
from pipeline.engines.invoices.ranking.matching import is_same_value, normalize_value
from pipeline.engines.invoices.ranking.model import RankingInput
from pipeline.engines.invoices.ranking.ranker import record_ranking_inputs


@dataclass(frozen=True)
class LabelledDocument:
    name: str
    pages: Sequence[Page]
    # "invoice" or "receipt".
    document_type: str
    # Maps a field to its accepted values. ("",) means not on the page; a missing key, unlabelled.
    labels: Mapping[str, Sequence[str]]
    # The supplier or template. A group stays in one fold, and its documents share a weight.
    group: str
    # Generated documents are fitted on, but left out of the reported figures.
    is_generated: bool = False
    weight: float = 1.0
    hint: Json | None = None
    rerun_ocr: OcrCallback | None = None


def create_labelled_document(
    name: str, pages: Sequence[Page], document_type: str, values: Mapping[str, str]
) -> LabelledDocument:
    """Return the document for the file `name`, which is <type>/<file> or <type>/<group>/<file>.

    Each line of a value in `values` is an accepted label. The default group is the supplier.
    """
    labels = {field_name: value.split("\n") for field_name, value in values.items()}
    supplier = normalize_value("supplier_name", labels.get("supplier_name", [""])[0])
    _, *directories, file_name = name.split("/")
    group = "/".join(directories) or supplier or file_name
    return LabelledDocument(name, pages, document_type, labels, group)


class Sample(NamedTuple):
    document: LabelledDocument
    ranking_input: RankingInput
    # Whether each candidate matches the label.
    is_correct: Sequence[bool]
    weight: float


def collect_samples(
    documents: Sequence[LabelledDocument],
) -> tuple[dict[str, list[Sample]], list[Extraction]]:
    """Extract `documents` with the current weights.

    Return the samples by field name, and the extraction of each document.
    """
    group_sizes = Counter(document.group for document in documents)
    samples: dict[str, list[Sample]] = defaultdict(list)
    extractions = []
    for document in documents:
        with record_ranking_inputs() as ranking_inputs:
            extractions.append(
                extract_invoice(
                    document.pages, document.document_type, document.hint, document.rerun_ocr
                )
            )
        # A layout's influence grows with the square root of its document count.
        weight = document.weight / group_sizes[document.group] ** 0.5
        for sample in _label_inputs(document, ranking_inputs, weight):
            samples[sample.ranking_input.field_name].append(sample)
    return samples, extractions


def _label_inputs(
    document: LabelledDocument, ranking_inputs: Mapping[str, RankingInput], weight: float
) -> Iterator[Sample]:
    for field_name, ranking_input in ranking_inputs.items():
        if labels := document.labels.get(field_name):
            is_correct = [
                any(label and _matches_label(field_name, label, value) for label in labels)
                for value in ranking_input.values
            ]
            yield Sample(document, ranking_input, is_correct, weight)


def _matches_label(field_name: str, label: str, value: str) -> bool:
    """Return whether `label`, which may be normalized or as printed, is `value`."""
    if is_same_value(field_name, label, value):
        return True
    if field_name.endswith("_date"):
        return value in (str(parse_date(label, day_first)) for day_first in (True, False))
    if is_amount_field(field_name):
        amounts = (parse_amount(label, separator) for separator in ".,")
        return any(is_same_value(field_name, str(amount), value) for amount in amounts)
    return False
