"""Tests for range files, on Azurite."""

import io
import random
from collections import Counter

import pytest
from PIL import Image, ImageSequence
from pypdf import PdfReader, PdfWriter
from pypdf.generic import DictionaryObject, NameObject
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from pipeline.database import uploads
from pipeline.domain.states import State
from pipeline.engines.range_file_api import join_pages, write_range_files
from pipeline.hosts.azurite import run_azurite
from pipeline.runtime import range_files
from pipeline.runtime.document_files import load_upload, open_job_part, open_pages, open_part_file
from pipeline.worker import sweep
from shared.errors import UnavailableError
from shared.settings import load_settings
from shared.storage.azure_blobs import AzureBlobStore
from shared.storage.blob_cache import BlobCache
from shared.storage.blobs import compute_sha256, split_location
from shared.storage.names import RANGE_FILES
from tests.harness import PipelineHarness, concatenate_pdfs, make_invoice_pdf

PAGE_COUNT = 18


def make_long_pdf():
    """Return PAGE_COUNT one-page invoices, each with its own incompressible logo."""
    writer = PdfWriter()
    for index in range(PAGE_COUNT):
        logo = Image.frombytes("L", (150, 150), random.Random(index).randbytes(150 * 150))
        canvas = Canvas(overlay := io.BytesIO(), invariant=True)
        canvas.drawImage(ImageReader(logo), 540, 5, 30, 30)
        canvas.save()
        page = writer.add_page(
            PdfReader(io.BytesIO(make_invoice_pdf(f"QP-{2000 + index}"))).pages[0]
        )
        page.merge_page(PdfReader(overlay).pages[0])
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


class CountingBlobStore(AzureBlobStore):
    def __init__(self, storage):
        super().__init__(storage)
        self.downloaded_bytes, self.failing_location_suffix = Counter(), None

    def download_blob(self, location, target_path, etag=None):
        super().download_blob(location, target_path, etag)
        self.downloaded_bytes[split_location(location)[0]] += target_path.stat().st_size

    def put_blob(self, location, *args, **options):
        if self.failing_location_suffix and location.endswith(self.failing_location_suffix):
            self.failing_location_suffix = None
            raise UnavailableError("Storage is unavailable.")
        super().put_blob(location, *args, **options)


@pytest.fixture(scope="module")
def long_pdf():
    return make_long_pdf()


@pytest.fixture
def azurite_harness(tmp_path, sandbox, long_pdf, monkeypatch):
    monkeypatch.setattr(range_files, "_MIN_UPLOAD_BYTES", 100_000)
    with run_azurite(tmp_path / "azurite") as instance:
        harness = PipelineHarness(tmp_path / "azurite-data", sandbox)
        services = harness.services
        settings = load_settings({"AzureWebJobsStorage": instance.connection_string})
        services.blobs = CountingBlobStore(settings.storage)
        services.files = BlobCache(services.blobs, services.temp_directory, 2 * len(long_pdf))
        yield harness
        services.database.close()


def drain_with_empty_cache(harness):
    """Handle each message as a new instance would."""
    while harness.handle_next_message():
        harness.services.files.evict_unreferenced()


def load_pages(harness, upload_id):
    with harness.services.database.open_connection() as connection:
        return uploads.get_serialized_pages(connection, upload_id, range(1, PAGE_COUNT + 1))


def read_part(context):
    with context as path:
        return path.read_bytes()


def test_long_file_is_downloaded_a_fixed_number_of_times(azurite_harness, harness, long_pdf):
    services, downloaded_bytes = (
        azurite_harness.services,
        azurite_harness.services.blobs.downloaded_bytes,
    )
    upload_id = azurite_harness.submit_file("long.pdf", long_pdf)
    drain_with_empty_cache(azurite_harness)

    # Once each for the virus scan, the range files and the stored original.
    assert downloaded_bytes.total() - downloaded_bytes[RANGE_FILES] == 3 * len(long_pdf)
    assert len(long_pdf) < downloaded_bytes[RANGE_FILES] < 5 * len(long_pdf)
    documents, expected_documents = (
        azurite_harness.list_jobs(),
        harness.process_file("long.pdf", long_pdf),
    )
    assert [(job.pages, job.state, job.sha256) for job in documents] == [
        (job.pages, State.PUBLISHED, job.sha256) for job in expected_documents
    ]
    assert len(documents) == PAGE_COUNT
    assert load_pages(azurite_harness, upload_id) == load_pages(harness, upload_id)
    assert harness.list_blobs(RANGE_FILES) == []

    upload, pages = load_upload(services, documents[0]), range(4, 7)
    joined_part = read_part(open_part_file(services, upload, pages))
    texts = [page.extract_text() for page in PdfReader(io.BytesIO(joined_part)).pages]
    assert texts == [page.extract_text() for page in PdfReader(io.BytesIO(long_pdf)).pages[3:6]]

    sweep.clean_up_range_files(services)
    assert azurite_harness.list_blobs(RANGE_FILES) == []
    downloaded_bytes.clear()
    assert (
        compute_sha256(read_part(open_job_part(services, upload, documents[5])))
        == documents[5].sha256
    )
    assert downloaded_bytes.keys() == {"invoices"}
    assert read_part(open_part_file(services, upload, pages)) == joined_part
    services.blobs.delete_blob(documents[6].location)
    with open_pages(services, documents[6]) as page_file:
        assert (page_file.first_page, page_file.path.read_bytes()) == (1, long_pdf)


def test_interrupted_missing_and_altered_range_files_lose_nothing(azurite_harness, long_pdf):
    harness, blobs = azurite_harness, azurite_harness.services.blobs
    blobs.failing_location_suffix = "/9"
    upload_id = harness.submit_file("long.pdf", long_pdf)
    harness.drain_queues()
    sweep.clean_up_range_files(harness.services)
    assert len(harness.list_blobs(RANGE_FILES)) == 2

    harness.drain_queues = lambda: None
    harness.expire_delays()
    while harness.get_job(upload_id).state != State.READING:
        assert harness.handle_next_message()
    sweep.clean_up_range_files(harness.services)
    assert len(harness.list_blobs(RANGE_FILES)) == 5
    blobs.delete_blob(f"{RANGE_FILES}/{upload_id}/5")
    blobs.put_blob(f"{RANGE_FILES}/{upload_id}/13", b"altered", overwrite=True)
    drain_with_empty_cache(harness)

    assert [
        (job.state, harness.get_field_values(job)["invoice_number"]) for job in harness.list_jobs()
    ] == [(State.PUBLISHED, f"QP-{2000 + index}") for index in range(PAGE_COUNT)]


@pytest.mark.parametrize("catalog_key", ["/OCProperties", "/AcroForm", None])
def test_pdf_with_layers_fields_or_damage_gets_no_range_files(tmp_path, catalog_key):
    content = concatenate_pdfs(make_invoice_pdf(), make_invoice_pdf())
    (intact_path := tmp_path / "intact.pdf").write_bytes(content)
    assert len(write_range_files(intact_path, [range(1, 2)], tmp_path, 10**6)) == 1
    if catalog_key:
        writer = PdfWriter(clone_from=intact_path)
        writer.root_object[NameObject(catalog_key)] = DictionaryObject()
        writer.write(tmp_path / "long.pdf")
    else:
        (tmp_path / "long.pdf").write_bytes(content.replace(b"\n", b"\n% shifts the offsets\n", 1))
    assert write_range_files(tmp_path / "long.pdf", [range(1, 2)], tmp_path, 10**6) == []


def test_tiff_range_files_respect_max_bytes_and_join_unchanged(tmp_path):
    images = [Image.frombytes("L", (50, 50), random.Random(i).randbytes(2500)) for i in range(10)]
    images[0].save(path := tmp_path / "long.tif", save_all=True, append_images=images[1:])
    (output_directory := tmp_path / "output").mkdir()

    paths = write_range_files(path, range_files.list_page_ranges(10), output_directory, 24_000)
    assert (
        sorted(output_directory.iterdir())
        == paths
        == [output_directory / "1", output_directory / "5"]
    )
    join_pages([(paths[0], range(4, 5)), (paths[1], range(1, 3))], tmp_path / "part")
    with Image.open(tmp_path / "part") as part:
        frames = [frame.tobytes() for frame in ImageSequence.Iterator(part)]
    assert frames == [image.tobytes() for image in images[3:6]]
