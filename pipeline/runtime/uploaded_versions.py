"""Matching of a file that was uploaded as a new version with the document that it corrects."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from pipeline.database import containers, jobs, results, uploads
from pipeline.domain.fields import Extraction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.search.terms import extract_terms
from pipeline.domain.states import State
from pipeline.runtime.services import Services

_IDENTIFYING_FIELDS = {"supplier_name": "supplier", "invoice_number": "number"}


def select_successor(services: Services, upload_job: Job, documents: list[Job]) -> list[Job]:
    """Return `documents` with `supersedes` only on the one most similar to the predecessor.

    Members of a container file are split independently, so one of several must match outright.
    """
    if not upload_job.supersedes or (len(documents) == 1 and not upload_job.root_id):
        return documents
    with services.database.open_connection() as connection:
        predecessor = jobs.get_job(connection, upload_job.supersedes)
        assert predecessor
        predecessor_terms = _load_page_terms(connection, predecessor)
        values = _load_values(connection, predecessor)
        identifying_terms = [
            extract_terms(values.fields[name].text or values.fields[name].value)
            for name in _IDENTIFYING_FIELDS
            if name in values.fields
        ]

        def score_similarity(document: Job) -> tuple[bool, int, float]:
            terms = _load_page_terms(connection, document)
            return (
                document.state == State.CLASSIFIED,
                sum(value_terms <= terms for value_terms in identifying_terms),
                len(terms & predecessor_terms) / (len(terms | predecessor_terms) or 1),
            )

        successor = max(documents, key=score_similarity)
        is_match = predecessor.type in (None, successor.type) and (
            score_similarity(successor)[1] == len(identifying_terms)
        )
        root_id = upload_job.root_id
        if not is_match and root_id and containers.count_member_files(connection, root_id) > 1:
            return [replace(job, supersedes=None) for job in documents]
    return [job if job is successor else replace(job, supersedes=None) for job in documents]


def compare_with_predecessor(
    connection: Connection, job: Job, extraction: Extraction, predecessors: Sequence[Job]
) -> tuple[Finding, ...]:
    """Return a finding if the uploaded version `job` seems to be another document."""
    if not predecessors or predecessors[0].upload_id == job.upload_id:
        return ()
    predecessor = predecessors[0]
    previous_values = _load_values(connection, predecessor)
    differences = [
        f"whose {label} is {previous_value}, not {value}"
        for name, label in _IDENTIFYING_FIELDS.items()
        if (previous_value := previous_values.get_value(name))
        and (value := extraction.get_value(name))
        and "".join(split_folded_words(value)) != "".join(split_folded_words(previous_value))
    ]
    if predecessor.type and predecessor.type != job.type:
        differences.append(f"whose type is {predecessor.type}, not {job.type}")
    if not differences:
        return ()
    message = f"It would supersede {predecessor.title}, {', and '.join(differences)}."
    return (Finding("different-predecessor", "business", message),)


def _load_values(connection: Connection, job: Job) -> Extraction:
    result = results.get_result(connection, job.id)
    return (result.corrected or result.machine) if result else Extraction()


def _load_page_terms(connection: Connection, job: Job) -> set[int]:
    pages = uploads.load_job_pages(connection, job)
    return extract_terms("\n".join(page.text for page in pages))
