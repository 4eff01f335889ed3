"""Synchronization of the stored master data with the `master-data` container."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sqlalchemy.exc import IntegrityError

from pipeline.database import job_queries, master_data, notices
from pipeline.database.master_data import MasterFile
from pipeline.domain.identifiers import derive_id, is_ignored_file, repair_name_encoding
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import State
from pipeline.domain.suppliers.checks import MASTER_DATA_FINDING_CODES
from pipeline.domain.suppliers.master_data import MasterList
from pipeline.engines import sandbox_api
from pipeline.runtime.services import Services
from pipeline.runtime.supplier_profiles import recheck_document
from pipeline.runtime.unit_of_work import open_transaction
from shared.errors import InternalError, NotFoundError, UnavailableError, UnusableInputError
from shared.settings import MEGABYTE
from shared.sql_connection import get_utc_now
from shared.storage.blobs import Blob, compute_sha256
from shared.storage.names import MASTER_DATA

INVALID_FILE_CODE = "invalid-master-data"
EXPECTED_FILE_NAMES = ", ".join(f"{list_name}.csv" for list_name in MasterList)
_MAX_FILE_MEGABYTES = 32


def parse_list_name(file_name: str) -> MasterList | None:
    """Return the list that `file_name` holds. Letter case and word separators are ignored."""
    stem, _, extension = file_name.rpartition(".")
    name = "_".join(split_folded_words(stem))
    is_known = extension.lower() == "csv" and "/" not in stem and name in MasterList
    return MasterList(name) if is_known else None


def upload_master_data(services: Services, files: Iterable[tuple[MasterList, Path]]) -> list[Blob]:
    """Copy the changed `files` to `master-data`, and return the blobs that were written."""
    with services.database.open_connection() as connection:
        stored_files = master_data.get_files(connection)
    blobs_by_list = {parse_list_name(blob.name): blob for blob in _list_blobs(services)}
    written_blobs: list[Blob] = []
    for list_name, path in files:
        blob, stored = blobs_by_list.get(list_name), stored_files.get(list_name, MasterFile())
        if not blob or (stored.etag, stored.sha256) != (blob.etag, compute_sha256(path)):
            location = blob.location if blob else f"{MASTER_DATA}/{list_name}.csv"
            services.blobs.put_blob(location, path, "text/csv", overwrite=True)
            written_blobs += filter(None, [services.blobs.find_blob(location)])
    return written_blobs


def sync_master_data(services: Services, complete_blobs: Iterable[Blob] = ()) -> int:
    """Load new files and unload deleted ones. Return the number of files that are not ready yet.

    `complete_blobs` are loaded without waiting for further writes.
    """
    started_at, complete_etags = get_utc_now(), {blob.etag for blob in complete_blobs}
    # Query before listing, so that a file that is loaded concurrently is not treated as deleted.
    with services.database.open_connection() as connection:
        stored_files = master_data.get_files(connection)
    blobs, deferred_count, has_changed = _list_blobs(services), 0, False
    list_names = [parse_list_name(blob.name) for blob in blobs]
    for blob, list_name in zip(blobs, list_names, strict=True):
        stored = stored_files.get(list_name) if list_name else None
        is_loaded = stored is not None and stored.etag == blob.etag
        if is_loaded or notices.renew_notices(services.database, [derive_notice_id(blob)]):
            continue
        if not (blob.is_stable or blob.etag in complete_etags):
            deferred_count += 1
        elif list_name is None:
            _report_problem(services, blob, f"It is ignored. Name it one of {EXPECTED_FILE_NAMES}.")
        elif stored and _has_loaded_twin(blobs, list_name, stored):
            _report_problem(services, blob, f"Another file is already {list_name}.csv. Delete one.")
        else:
            try:
                has_changed |= _load_or_report(services, blob, list_name, stored)
            except NotFoundError, UnavailableError:
                deferred_count += 1
                _require_list(services, list_name, stored)
    for list_name in stored_files.keys() - set(list_names):
        with services.database.begin_transaction() as connection:
            master_data.replace_list(connection, list_name, None, ())
        has_changed = True
    notices.delete_stale_notices(services.database, MASTER_DATA, started_at)
    if has_changed:
        _recheck_waiting_documents(services)
    return deferred_count


def derive_notice_id(blob: Blob) -> str:
    return derive_id(blob.location, blob.etag)


def _list_blobs(services: Services) -> list[Blob]:
    return [
        blob
        for page, _ in services.blobs.list_blob_pages(MASTER_DATA)
        for blob in page
        if not is_ignored_file(blob.name)
    ]


def _has_loaded_twin(blobs: list[Blob], list_name: MasterList, stored: MasterFile) -> bool:
    return any(
        blob.etag == stored.etag and parse_list_name(blob.name) == list_name for blob in blobs
    )


def _load_or_report(
    services: Services, blob: Blob, list_name: MasterList, stored: MasterFile | None
) -> bool:
    """Load `blob`, or save a notice if it is invalid. Return whether the records have changed."""
    try:
        return _load_file(services, blob, list_name, stored)
    except (UnusableInputError, InternalError) as error:
        _require_list(services, list_name, stored)
        consequence = (
            "The last valid version stays in force."
            if stored and stored.sha256
            else "The list counts as empty until it is valid."
        )
        _report_problem(services, blob, f"{error} {consequence}")
        return False


def _require_list(services: Services, list_name: MasterList, stored: MasterFile | None) -> None:
    """Store an empty list if none is loaded, so that invoices wait and are not left unchecked."""
    if stored is None:
        with suppress(IntegrityError), services.database.begin_transaction() as connection:
            master_data.add_placeholder(connection, list_name)


def _load_file(
    services: Services, blob: Blob, list_name: MasterList, stored: MasterFile | None
) -> bool:
    if blob.size > _MAX_FILE_MEGABYTES * MEGABYTE:
        raise UnusableInputError(INVALID_FILE_CODE, f"It has over {_MAX_FILE_MEGABYTES} MB.")
    with services.files.open_and_hash(blob.location, blob.etag, blob.size) as (path, sha256):
        if stored and stored.sha256 == sha256:
            with services.database.begin_transaction() as connection:
                master_data.save_file(connection, list_name, stored._replace(etag=blob.etag))
            return False
        if services.scanner and (scan := services.scanner.scan_file(path)).result != "clean":
            message = f"It did not pass the virus scan: {scan.signature or scan.detail}"
            raise UnusableInputError(INVALID_FILE_CODE, message.rstrip(".") + ".")
        records = services.sandbox.call_function(
            sandbox_api.parse_master_data_file, path, list_name
        )
    # If another instance is loading the first version too, its transaction wins.
    with suppress(IntegrityError), services.database.begin_transaction() as connection:
        file = MasterFile(blob.etag, sha256, len(records))
        master_data.replace_list(connection, list_name, file, records)
    return True


def _report_problem(services: Services, blob: Blob, message: str) -> None:
    subject = repair_name_encoding(blob.location)
    notices.save_notice(
        services.database, derive_notice_id(blob), MASTER_DATA, subject, INVALID_FILE_CODE, message
    )


def _recheck_waiting_documents(services: Services) -> None:
    for type_name in FINANCIAL_TYPES:
        for batch in job_queries.iterate_current_documents(
            services.database, type_name, [State.NEEDS_REVIEW]
        ):
            with open_transaction(services) as transaction:
                for job in batch:
                    has_doubtful_name = any(
                        finding.kind == "reading" and finding.field == "supplier_name"
                        for finding in job.findings
                    )
                    note = "Checked again against new master data"
                    recheck_document(
                        transaction, job, has_doubtful_name, MASTER_DATA_FINDING_CODES, note
                    )
