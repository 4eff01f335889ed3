"""Searchable PDFs: a document's stored pages with an invisible text layer."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.domain.jobs import Job
from pipeline.domain.pages import deserialize_page
from pipeline.engines import export_api
from pipeline.runtime.document_files import load_serialized_pages, open_pages
from pipeline.runtime.services import Services
from shared.errors import InternalError, NotFoundError, RefusedError, UnusableInputError


@contextmanager
def open_searchable_pdf(services: Services, job: Job) -> Iterator[Path | None]:
    """Yield a temporary searchable PDF of `job`, or None if it has no page image."""
    serialized_pages = load_serialized_pages(services, job)
    if not serialized_pages or deserialize_page(serialized_pages[0]).engine == "xml":
        yield None
        return
    with tempfile.TemporaryDirectory(dir=services.temp_directory) as directory:
        output_path = Path(directory) / "searchable.pdf"
        with open_pages(services, job, for_viewing=True) as page_file:
            services.sandbox.call_function(
                export_api.write_searchable_file,
                page_file.path,
                page_file.first_page,
                serialized_pages,
                output_path,
            )
        yield output_path


@dataclass
class PdfExporter:
    services: Services
    output_directory: Path
    file_count: int = 0
    # One message for each document whose PDF could not be written.
    failures: list[str] = field(default_factory=list)

    def write_batch(self, batch: Sequence[Job]) -> None:
        self.output_directory.mkdir(exist_ok=True)
        executor = ThreadPoolExecutor(self.services.settings.workers)
        try:
            documents = [job for job in batch if not job.is_retraction]
            self.file_count += sum(executor.map(self._write_document, documents))
        finally:
            executor.shutdown(cancel_futures=True)

    def _write_document(self, job: Job) -> bool:
        try:
            with open_searchable_pdf(self.services, job) as path:
                if path:
                    shutil.move(path, self.output_directory / f"{job.id}.pdf")
                return path is not None
        except (InternalError, NotFoundError, RefusedError, UnusableInputError) as error:
            self.failures.append(f"No searchable PDF for {job.id} ({job.title}): {error}")
            return False
