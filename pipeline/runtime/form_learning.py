"""Cache of each type's approved cards, from which form extraction learns.

A page costs one bounded query. The cache is rebuilt after a number of approvals that grows with
their total, and as soon as an approval in it is revised or retracted.
"""

import logging
import pickle
import uuid
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from pipeline.database import form_approvals, jobs, uploads
from pipeline.domain.form_evidence import ApprovedCard
from pipeline.engines import form_sandbox_api
from pipeline.runtime.catalog_snapshot import CatalogSnapshot, EvidenceSnapshot
from pipeline.runtime.services import Services
from shared.errors import InternalError
from shared.logs import format_traceback, log_event

MAX_APPROVAL_COUNT = 2000
_MAX_PENDING_COUNT = 100
# The latest cards, on which a change of templates is tested.
_VALIDATION_CARD_COUNT = 24


def get_evidence_path(services: Services, snapshot: CatalogSnapshot, type_name: str) -> Path | None:
    """Return the file with the pickled approved cards of `type_name`, or None if it has none."""
    with snapshot.evidence_lock:
        with services.database.open_connection() as connection:
            keys = form_approvals.list_approval_keys(
                connection, type_name, MAX_APPROVAL_COUNT + _MAX_PENDING_COUNT
            )
        if not keys:
            return None
        cached = snapshot.evidence.get(type_name)
        if cached and _is_current(cached, set(keys)):
            return cached.path
        path = services.temp_directory / f"approvals-{uuid.uuid4().hex}"
        path.write_bytes(pickle.dumps(_load_evidence(services, snapshot, type_name)))
        # A concurrent extraction may not have opened the previous file yet.
        if cached and cached.previous_path:
            cached.previous_path.unlink(missing_ok=True)
        snapshot.evidence[type_name] = EvidenceSnapshot(
            frozenset(keys[:MAX_APPROVAL_COUNT]), path, cached.path if cached else None
        )
        return path


def _is_current(cached: EvidenceSnapshot, keys: set[tuple[int, str]]) -> bool:
    pending_count = sum(key > cached.latest_key for key in keys)
    max_pending_count = min(len(cached.keys) // 8, _MAX_PENDING_COUNT)
    return cached.keys <= keys and pending_count <= max_pending_count


def _load_evidence(
    services: Services, snapshot: CatalogSnapshot, type_name: str
) -> list[ApprovedCard]:
    """Return the approved cards of `type_name`, with pages for those adopted as templates."""
    with services.database.open_connection() as connection:
        cards = [
            _load_pages(connection, card)
            if index < _VALIDATION_CARD_COUNT or card.is_template
            else card
            for index, card in enumerate(
                form_approvals.list_approved_cards(connection, type_name, MAX_APPROVAL_COUNT)
            )
        ]
    loaded_cards = [card for card in cards if card.pages]
    template_ids = {card.id for card in loaded_cards if card.is_template}
    if any(card.is_template is None for card in loaded_cards):
        try:
            template_ids = services.sandbox.call_function(
                form_sandbox_api.select_form_templates, type_name, loaded_cards, snapshot.path
            )
        except InternalError as error:
            # A timeout must not fail the document whose extraction triggered the selection.
            log_event("templates-unchanged", logging.WARNING, trace=format_traceback(error))
        with services.database.begin_transaction() as connection:
            rejected_ids = {card.id for card in loaded_cards} - template_ids
            form_approvals.mark_templates(connection, template_ids, True)
            form_approvals.mark_templates(connection, rejected_ids, False)
    return [card if card.id in template_ids else replace(card, pages=()) for card in cards]


def _load_pages(connection: Connection, card: ApprovedCard) -> ApprovedCard:
    job = jobs.get_job(connection, card.id)
    return replace(card, pages=tuple(uploads.load_job_pages(connection, job))) if job else card
