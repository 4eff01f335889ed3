"""Page OCR with `prebuilt-read`."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.database import uploads
from pipeline.document_intelligence.page_images import render_request_body
from pipeline.document_intelligence.page_mapper import map_page
from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.reading.api import render_page
from pipeline.engines.sandbox_api import PageFile
from shared.errors import RefusedError
from tests.document_intelligence.mock_service import MockText, ResultBuilder
from tests.document_intelligence.responses import get_blocking_findings
from tests.harness import concatenate_pdfs, make_invoice_pdf
from tests.specimens.drawing import PdfPageBuilder, make_scanned_pdf, simulate_scan

READ_MODEL_ID = "prebuilt-read"


def make_legible_scan():
    pdf_page = PdfPageBuilder(300, 120)
    pdf_page.draw_bold_text(90, 30, "INDEX CARD", 16)
    pdf_page.draw_text(20, 70, "The household of the miller", 14)
    return simulate_scan(pdf_page.to_pdf(), skew=0)


def make_illegible_scan():
    """Return an image of random strokes that the local engine cannot recognize."""
    image, rng = Image.new("L", (700, 300), 235), np.random.default_rng(3)
    for y in (70, 150, 230):
        points = [(x + rng.integers(-9, 9), y + rng.integers(-14, 14)) for x in range(60, 640, 5)]
        ImageDraw.Draw(image).line(points, fill=30, width=2)
    return image


def make_read_model(*texts):
    return lambda result: [result.add_line(text) for text in texts]


def load_pages(harness, job):
    with harness.services.database.open_connection() as connection:
        return uploads.load_job_pages(connection, job)


def test_local_first_sends_only_illegible_page(
    harness, service, service_configurator, usage_reader
):
    # The service returns a line's words in logical order, here right to left.
    family, name = (
        MockText("عائلة", box=(0.5, 0.2, 0.7, 0.3)),
        MockText("درويش", box=(0.3, 0.2, 0.49, 0.3)),
    )
    service.models[READ_MODEL_ID] = make_read_model(family, name)
    service_configurator(uses=("read",))
    jobs = harness.process_file(
        "box.pdf",
        concatenate_pdfs(
            make_invoice_pdf(), make_scanned_pdf([make_legible_scan(), make_illegible_scan()])
        ),
    )

    pages = [page for job in jobs for page in load_pages(harness, job)]
    assert [page.engine for page in pages] == ["text", "ocr", "service"]
    assert "عائلة درويش" in pages[2].text
    assert [(submission.pages, submission.version) for submission in service.submissions] == [
        (1, "2024-11-30")
    ]
    assert usage_reader() == {"read": (1, 2)}


def test_always_mode_sends_every_scan_and_falls_back_to_v3_api(
    harness, service, service_configurator
):
    service.api_roots = {"formrecognizer"}
    service.models[READ_MODEL_ID] = make_read_model(
        MockText("MASTER CARD", box=(0.28, 0.12, 0.66, 0.28))
    )
    service_configurator(always=True, uses=("read",))
    _, card = harness.process_file(
        "box.pdf", concatenate_pdfs(make_invoice_pdf(), make_scanned_pdf([make_legible_scan()]))
    )

    assert card.type == "master-card"
    assert [submission.version for submission in service.submissions] == ["2023-07-31"]


def test_oversized_page_keeps_local_ocr_and_requires_review(harness, service, service_configurator):
    service.models[READ_MODEL_ID], service.max_bytes = make_read_model(), 1000
    service_configurator(always=True, uses=("read",))
    (job,) = harness.process_file("card.pdf", make_scanned_pdf([make_legible_scan()]))

    assert (job.state, job.type) == ("NEEDS_REVIEW", "index-card")
    assert ("service-refused", None) in get_blocking_findings(job.findings)
    assert "miller" in load_pages(harness, job)[0].text


@pytest.mark.parametrize("angle", [0, 4, 90, -93, 180, -176])
def test_word_boxes_match_rendered_page(tmp_path, angle):
    upright_image = Image.new("L", (600, 400), 255)
    ImageDraw.Draw(upright_image).rectangle((120, 90, 260, 120), fill=0)
    rotation = round(angle / 90) * 90
    rotated_image = upright_image.rotate(-rotation, expand=True).rotate(
        rotation - angle, fillcolor=255
    )
    rotated_image.save(path := tmp_path / "page.png")
    rows, columns = np.nonzero(np.asarray(rotated_image) < 128)
    diagonal_sum, diagonal_difference = columns + rows, columns - rows
    corners = (
        diagonal_sum.argmin(),
        diagonal_difference.argmax(),
        diagonal_sum.argmax(),
        diagonal_difference.argmin(),
    )
    polygon = [int(axis[corner]) for corner in corners for axis in (columns, rows)]
    word = {"content": "mark", "polygon": polygon, "confidence": 0.9}
    remote_page = {
        "angle": angle,
        "width": rotated_image.width,
        "height": rotated_image.height,
        "words": [word],
    }

    page = map_page(Page(1, *rotated_image.size), remote_page)

    rendered_image = Image.open(io.BytesIO(render_page(path, page, 600)))
    assert rendered_image.size == (page.width, page.height) == (600, 400)
    ink_box = rendered_image.point(lambda brightness: 255 * (brightness < 128)).getbbox()
    assert ink_box == pytest.approx((120, 90, 260, 120), abs=3)
    assert np.multiply(page.words[0].box, (600, 400) * 2) == pytest.approx(ink_box, abs=3)


def test_poor_response_keeps_confident_local_words_and_unread_lines():
    first, second, third, fourth, fifth = (Box(0.1, y, 0.4, y + 0.05) for y in np.arange(1, 6) / 10)
    local_words = [
        Word("Tyre", first, 0.99, 0),
        Word("S1don", second, 0.6, 1),
        Word("7", third, 0.99, 2),
    ]
    result = ResultBuilder([(1000, 1000, "pixel")])
    make_read_model(
        MockText("Tyne", box=first, word_confidence=0.5), MockText("Sidon", box=second)
    )(result)
    result.add_line(MockText("Acre", box=fourth))

    page = map_page(Page(1, 500, 500, tuple(local_words), unread=(fourth, fifth)), result.pages[0])

    assert page.text.split() == ["Tyre", "Sidon", "7", "Acre"]
    assert [pytest.approx(box) for box in page.unread] == [fifth]


def test_downscales_large_image_and_rejects_small_image(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (2600, 3500), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.tif")
    Image.new("L", (400, 30)).save(tmp_path / "strip.png")

    assert (
        len(render_request_body(PageFile(tmp_path / "noise.tif"), [Page(1, 3500, 2600)]))
        <= 4_000_000
    )
    with pytest.raises(RefusedError, match="under 50 pixels"):
        render_request_body(PageFile(tmp_path / "strip.png"), [Page(1, 400, 30)])
