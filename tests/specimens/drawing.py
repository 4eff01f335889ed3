"""Draw PDF pages and simulate scanning them."""

import io
import random

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw, ImageFilter
from reportlab import rl_config
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

DPI = 200
# Binary streams are smaller, and prevent Git from treating a PDF as text.
rl_config.useA85 = 0


class PdfPageBuilder:
    """Builds a one-page PDF. Coordinates are in points from the top left corner."""

    def __init__(self, width, height):
        self.height = height
        self.buffer = io.BytesIO()
        self.canvas = Canvas(self.buffer, pagesize=(width, height), invariant=True)
        self.canvas.setLineWidth(0.5)

    def draw_text(self, x, y, text, font_size=9, font="Helvetica", align_right=False):
        self.canvas.setFont(font, font_size)
        draw_string = self.canvas.drawRightString if align_right else self.canvas.drawString
        for line_index, line in enumerate(text.split("\n")):
            draw_string(x, self.height - y - line_index * font_size * 1.2, line)

    def draw_bold_text(self, x, y, text, font_size=9, align_right=False):
        self.draw_text(x, y, text, font_size, "Helvetica-Bold", align_right)

    def draw_typewriter_text(self, x, y, text, font_size=11):
        self.draw_text(x, y, text, font_size, "Courier")

    def draw_line(self, left, top, right, bottom):
        self.canvas.line(left, self.height - top, right, self.height - bottom)

    def draw_rectangle(self, left, top, right, bottom):
        self.canvas.rect(left, self.height - bottom, right - left, bottom - top)

    def to_pdf(self):
        self.canvas.save()
        return self.buffer.getvalue()


def simulate_scan(pdf, skew=0.6, shift=(0, 0), scale=1.0, seed=0):
    """Render the first page of `pdf` in grayscale with blur and noise.

    `skew` is in degrees and `shift` is in pixels.
    """
    with pypdfium2.PdfDocument(pdf) as document:
        page = document[0].render(scale=DPI / 72, grayscale=True).to_pil().convert("L")
    image = Image.new("L", page.size, 255)
    page = page.resize((round(page.width * scale), round(page.height * scale)), Image.LANCZOS)
    image.paste(page, shift)
    image = image.rotate(skew, Image.BICUBIC, fillcolor=255).filter(ImageFilter.GaussianBlur(0.5))
    noise = np.random.default_rng(seed).normal(0, 2, (image.height, image.width))
    return Image.fromarray((np.asarray(image) * 0.88 + 16 + noise).clip(0, 255).astype(np.uint8))


def simulate_water_damage(image, seed=0):
    """Return `image` with blurred ink, stains and a torn corner."""
    rng = random.Random(seed)
    width, height = image.size
    stains = Image.new("L", image.size, 0)
    for _ in range(14):
        x, y, radius = rng.randrange(width), rng.randrange(height), rng.randrange(60, 220)
        patch = (x - radius, y - radius, x + radius, y + radius)
        ImageDraw.Draw(stains).ellipse(patch, fill=rng.randrange(60, 190))
    image = image.filter(ImageFilter.GaussianBlur(11))
    image.paste(90, mask=stains.filter(ImageFilter.GaussianBlur(14)))
    tear = [
        (width * (0.55 + step / 44) + rng.randrange(-18, 18), height * step / 30)
        for step in range(22)
    ]
    ImageDraw.Draw(image).polygon([*tear, (width, 0)], fill=25)
    return image


def make_scanned_pdf(images):
    """Return a PDF with one JPEG page for each of `images` and no text layer, as a scanner
    produces.
    """
    buffer = io.BytesIO()
    canvas = Canvas(buffer, invariant=True)
    for image in images:
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=55, optimize=True)
        size = (image.width * 72 / DPI, image.height * 72 / DPI)
        canvas.setPageSize(size)
        canvas.drawImage(ImageReader(io.BytesIO(jpeg.getvalue())), 0, 0, *size)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()
