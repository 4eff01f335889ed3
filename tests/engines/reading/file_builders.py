"""Builders for the input files of the reading tests."""

import io
from itertools import count

import pypdfium2
from pypdf import PdfWriter
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from pipeline.engines.reading.api import inspect_file, read_pages

PAGE_SIZE = (400, 280)
LINES = ("Harbour Supplies", "Invoice number 48213", "Total due 1,190.00")
TEXT = "\n".join(LINES)
PROSE = (
    "Thank you for ordering from our autumn catalogue this year.",
    "The parcel left the warehouse on 14 October with 3 boxes.",
    "Please check every item against the enclosed packing list.",
    "Anything broken in transit will be replaced free of charge.",
    "Payment of 2,480.75 is due within thirty days of delivery.",
    "Kindly quote reference 7730021 whenever you write to us.",
    "Our office is closed during the last week of December.",
)
_file_counter = count()


def save_file(directory, content):
    """Write `content` to `directory` under a unique name without an extension, as the pipeline
    does.
    """
    path = directory / f"upload-{next(_file_counter)}"
    path.write_bytes(content)
    return path


def inspect_with_defaults(path):
    return inspect_file(path, 5000, 250)


def read_content(directory, content, **options):
    path = save_file(directory, content)
    return read_pages(path, range(1, inspect_with_defaults(path).page_count + 1), **options)


def make_pdf(*page_drawers, size=PAGE_SIZE, **options):
    """Return a PDF with one page for each of `page_drawers`, functions that draw on a canvas."""
    output = io.BytesIO()
    canvas = Canvas(output, size, invariant=True, **options)
    for draw_page in page_drawers:
        draw_page(canvas)
        canvas.showPage()
    canvas.save()
    return output.getvalue()


def make_text_drawer(lines=LINES, font_size=14, top=230, render_mode=0, font="Helvetica"):
    def draw_text(canvas):
        text = canvas.beginText(40, top)
        text.setFont(font, font_size, font_size * 1.7)
        text.setTextRenderMode(render_mode)
        text.textLines(list(lines))
        canvas.drawText(text)

    return draw_text


def make_image_drawer(image, size=PAGE_SIZE):
    jpeg = image if isinstance(image, bytes) else encode_image(image, "JPEG")
    return lambda canvas: canvas.drawImage(ImageReader(io.BytesIO(jpeg)), 0, 0, *size)


def combine_drawers(*drawers):
    return lambda canvas: [draw(canvas) for draw in drawers]


def render_scan(content=None, scale=2):
    page = pypdfium2.PdfDocument(content or make_pdf(make_text_drawer()))[0]
    return page.render(scale=scale, grayscale=True).to_pil().convert("L")


def encode_image(image, image_format="PNG", **options):
    output = io.BytesIO()
    image.copy().save(output, image_format, **options)
    return output.getvalue()


def make_tiff(*images, **options):
    return encode_image(
        images[0],
        "TIFF",
        save_all=True,
        append_images=[image.copy() for image in images[1:]],
        **options,
    )


def edit_pdf(content, apply_edit):
    writer = PdfWriter(clone_from=io.BytesIO(content))
    apply_edit(writer)
    output = io.BytesIO()
    writer.write(output)
    return output.getvalue()


def find_word(page, text):
    return next(word for word in page.words if word.text == text)
