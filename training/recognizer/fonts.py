"""Select the open fonts of packages.txt, and rasterize their glyphs."""

import re
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.engines.reading.images import Pixels

EM_PIXELS = 48
BASELINE_ROW, GLYPH_ROWS, GLYPH_MARGIN = 54, 76, 12
_MAX_DOT_MATRIX_SIZE = 13

# File name patterns, with their relative frequencies.
PRINT_FONTS = {
    r"LiberationSans-|NimbusSans-|FreeSans": 22,
    r"LiberationSerif|NimbusRoman|FreeSerif": 9,
    r"LiberationSansNarrow|NimbusSansNarrow|RobotoCondensed|OpenSans-Cond|PTN": 5,
    r"Carlito": 6,
    r"DejaVuSans(Condensed)?[-.]|tahoma": 9,
    r"OpenSans-[^C]|Roboto-[^T]|NotoSans-|PT[SC]\d": 8,
    r"Cabin|Cantarell-[^T]|Oxygen-|Quicksand|B612-|URWGothic|LeagueSpartan-[BMRS]|ComicNeue": 6,
    r"C059|P052|URWBookman|Caladea|DejaVuSerif|OldStandard|NotoSerif-|PT[FZ]\d": 9,
    r"NimbusMonoPS|FreeMono|Courier Prime( Bold)?\.": 12,
    r"LiberationMono|DejaVuSansMono|Hack|Inconsolata|PTM|OxygenMono|NotoSansMono-": 10,
    r"Anonymous|JetBrainsMono-[^T]|mononoki|B612Mono|3270|Courier Prime (Sans|Code)": 5,
    r"Terminus": 3,
    r"ipag\.|VL-Gothic|MTLmr3m|DotGothic16|osifont": 10,
    r"spleen-(12|16|8)|Px_IBM_(VGA|MDA|CGA)|Monoid-|agave"
    r"|LeagueMono-(Cond|Narrow)(.{0,4}|.*Light)\.": 6,
    r"GNUTypewriter|Compagnon-(Light|Roman)|cmun(tt|tb|vt)\.|Go-Mono|TlwgTypist": 9,
    r"cmun(rm|bx|ti|ss|sx|orm)\.|EBGaramond12": 3,
    r"Lato-(Reg|Bold|Light|Ita|Black)|Go-(Reg|Bold)|ipagp|VL-PGothic": 4,
    r"OCRA|OCRB[S.]": 2,
}
HANDWRITING_FONTS = {
    r"[Bb]reip|dkg|Rufscript|Delphine|SteveHand": 2,
    r"BecauseWe|femkeklaver|Humor-Sans": 1,
    r"DancingScript|Joscelyn|Kaushan|Kristi|Ecolier|Z003": 2,
}
FONTS_BY_SCRIPT = {
    "Arabic": r"Noto(Sans|Naskh|Kufi)Arabic-|DejaVuSans(-Bold)?\.|FreeSerif\.",
    "Arabic digits": r"Noto(Sans|Naskh|Kufi)Arabic-",
    "Symbols": r"DejaVuSans\.",
    **dict.fromkeys(["Cyrillic", "Greek", "Vietnamese"], r"Liberation(Sans|Serif|Mono)-"),
    **dict.fromkeys(["Han", "Kana", "Hangul"], r"wqy-microhei"),
    **{
        script: rf"Noto(Sans|Serif){script}-"
        for script in ["Hebrew", "Devanagari", "Thai", "Tamil", "Bengali"]
    },
}


class Glyph(NamedTuple):
    # Ink coverage from 0 to 255. The origin is at (GLYPH_MARGIN, BASELINE_ROW).
    pixels: Pixels
    advance: float


def choose_font(random: Random, root: Path, weights_by_pattern: dict[str, int]) -> Path:
    [pattern] = random.choices(list(weights_by_pattern), list(weights_by_pattern.values()))
    return random.choices(*_find_fonts(root, pattern))[0]


@cache
def _find_fonts(root: Path, pattern: str) -> tuple[list[Path], list[float]]:
    """Return the fonts whose names match `pattern`, with weights that favour upright styles."""
    paths = [
        path
        for directory in ("usr/share/fonts", "usr/share/wine/fonts")
        for path in sorted((root / directory).rglob("*.[ot]t[fc]"))
        if re.match(pattern, path.name)
    ]
    if not paths:
        raise FileNotFoundError(f"No font under {root} matches {pattern}. Install packages.txt.")
    return paths, [0.15 if re.search("Ita|Obl|I\\.|6F", path.name) else 1 for path in paths]


@cache
def rasterize_glyph(path: Path, character: str, bitmap_size: int) -> Glyph | None:
    """Return the glyph of `character`, or None if the font at `path` lacks it.

    If `bitmap_size` is not 0, the glyph consists of that many dots per em, as on a receipt.
    Up to _MAX_DOT_MATRIX_SIZE, the dots are round and separate.
    """
    glyph = _draw_glyph(path, character, bitmap_size)
    missing_glyph = _draw_glyph(path, "\uffff", bitmap_size)
    is_missing = not glyph.pixels.any() or np.array_equal(glyph.pixels, missing_glyph.pixels)
    return None if is_missing and character != " " else glyph


def _draw_glyph(path: Path, character: str, bitmap_size: int) -> Glyph:
    font = _load_font(path, bitmap_size or EM_PIXELS)
    scale = font.size / EM_PIXELS
    advance = font.getlength(character) / scale
    columns = round(advance) + 2 * GLYPH_MARGIN
    image = Image.new("L", (round(columns * scale), round(GLYPH_ROWS * scale)))
    draw = ImageDraw.Draw(image)
    draw.fontmode = "1" if bitmap_size else "L"
    origin = round(GLYPH_MARGIN * scale), round(BASELINE_ROW * scale)
    draw.text(origin, character, 255, font, anchor="ls")
    pixels = np.asarray(image)
    if 0 < bitmap_size <= _MAX_DOT_MATRIX_SIZE:
        pixels = np.kron(pixels, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    return Glyph(cv2.resize(pixels, (columns, GLYPH_ROWS), interpolation=cv2.INTER_AREA), advance)


@cache
def _load_font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
