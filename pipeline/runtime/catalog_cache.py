"""Cache of the current type catalog, built from the examples stored in SQL."""

import pickle
import uuid

from sqlalchemy import Connection

from pipeline.database import job_queries, uploads
from pipeline.domain.document_types import ExampleFiles
from pipeline.domain.pages import deserialize_page
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.engines.catalog.builder import build_catalog
from pipeline.runtime.catalog_snapshot import CatalogSnapshot
from pipeline.runtime.services import Services
from shared.errors import UnavailableError

_PENDING_EXAMPLE_STATES = (*STAGE_BY_STATE, State.READING)


def get_catalog_snapshot(services: Services, require_complete: bool = False) -> CatalogSnapshot:
    """Return the current catalog snapshot, rebuilding it if the examples have changed.

    With `require_complete`, raise UnavailableError while any example is still being processed.
    """
    with services.database.open_connection() as connection:
        rows = job_queries.list_example_statuses(connection)
        if require_complete and any(row.state in _PENDING_EXAMPLE_STATES for row in rows):
            raise UnavailableError("New examples are still being read.")
        learned_examples = tuple((row.id, row.source) for row in rows if row.state == State.LEARNED)
        if (snapshot := services.catalog_snapshot) and snapshot.examples == learned_examples:
            return snapshot
        catalog = build_catalog(_load_example_files(connection, learned_examples))
    path = services.temp_directory / f"catalog-{uuid.uuid4().hex}"
    path.write_bytes(pickle.dumps(catalog))
    services.catalog_snapshot = snapshot = CatalogSnapshot(learned_examples, catalog, path)
    return snapshot


def _load_example_files(
    connection: Connection, learned_examples: tuple[tuple[str, str], ...]
) -> ExampleFiles:
    example_files = ExampleFiles()
    for upload_id, name in learned_examples:
        upload = uploads.get_upload(connection, upload_id)
        if upload.page_count is None:
            example_files.files[name] = upload.content or b""
        else:
            serialized_pages = uploads.get_serialized_pages(
                connection, upload_id, range(1, upload.page_count + 1)
            )
            example_files.pages[name] = [
                deserialize_page(serialized_page) for serialized_page in serialized_pages
            ]
    return example_files
