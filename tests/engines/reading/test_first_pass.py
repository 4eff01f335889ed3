from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFilter

from pipeline.engines.reading.ocr import first_pass
from pipeline.engines.reading.ocr.binarization import compute_ink_map
from pipeline.engines.reading.ocr.ctc_decoding import REJECTED_TEXT
from pipeline.engines.reading.ocr.engine import read_image
from pipeline.engines.reading.ocr.first_pass import read_printed_lines
from pipeline.engines.reading.ocr.line_images import LineBox
from pipeline.engines.reading.ocr.line_reader import read_line
from pipeline.engines.reading.ocr.models import loader
from pipeline.engines.reading.ocr.recognition import MEDIUM_OPTIONS
from pipeline.engines.reading.ocr.recognizer_input import COMPACT_OPTIONS
from tests.deployment.tools import ROOT, is_published
from tests.engines.reading.test_scripts import ARABIC, render_card
from training.recognizer.text_generation import ALPHABET

LINE_BOX = LineBox(450, 79, 840, 44, 0)
PRINTED_LINE = "Gebühr für März: 1.190,05 €"


def test_committed_model_is_small_deployed_and_matches_training_alphabet():
    model_path = Path(loader.__file__).with_name("compact.onnx")
    assert model_path.stat().st_size < 3_000_000
    assert is_published(model_path.relative_to(ROOT).as_posix())
    assert loader.get_compact_characters() == ALPHABET


def test_reads_clear_print_without_fallback_model(monkeypatch):
    monkeypatch.delattr(loader, "run_model")
    (line,) = read_printed_lines(np.asarray(render_card(PRINTED_LINE)), [LINE_BOX], MEDIUM_OPTIONS)
    assert [token.text for token in line.tokens] == PRINTED_LINE.split()


def test_reads_sparse_clean_page_without_detector(monkeypatch):
    monkeypatch.setattr("pipeline.engines.reading.ocr.engine.detect_lines", None)
    lines = [f"Member number {4820 + index} has changed her address" for index in range(4)]
    pixels = np.asarray(render_card(*lines))
    words = read_image(pixels, compute_ink_map(pixels)).words
    assert sorted(word.text for word in words) == sorted(" ".join(lines).split())


@pytest.mark.parametrize(
    ("text", "expected_phrases"),
    [
        ("Amount due 52.90", []),
        ("Amount due 52. 90", ["52.90"]),
        ("Amount due 52 90", ["5290"]),
        ("Postcode SO14", ["SO14"]),
    ],
)
def test_fallback_model_reads_only_ambiguous_numbers(monkeypatch, text, expected_phrases):
    phrases = []
    monkeypatch.setattr(
        first_pass,
        "_replace_phrase",
        lambda phrase, result: phrases.append("".join(token.text for token in result.tokens)),
    )
    read_printed_lines(np.asarray(render_card(text)), [LINE_BOX], MEDIUM_OPTIONS)
    assert phrases == expected_phrases


@pytest.mark.parametrize("text", [ARABIC, "Поставщик общества", "חשבונית לתשלום"])
def test_compact_model_rejects_other_scripts(text):
    line = read_line(np.asarray(render_card(text)), LINE_BOX, COMPACT_OPTIONS)
    assert line.tokens
    assert all(REJECTED_TEXT in token.text for token in line.tokens)


@pytest.mark.parametrize("blur_radius", [1, 2, 3, 4, 5, 6])
def test_blurred_digits_are_correct_or_have_low_confidence(blur_radius):
    image = render_card("3868.05 9056.83").filter(ImageFilter.GaussianBlur(blur_radius))
    line = read_line(np.asarray(image), LINE_BOX, COMPACT_OPTIONS)
    assert {token.text for token in line.tokens if token.confidence > 0.95} <= {
        "3868.05",
        "9056.83",
    }


def test_rejected_words_are_read_by_fallback_model():
    image = render_card("Total 48213 due").rotate(180, center=LINE_BOX[:2], fillcolor=255)
    (line,) = read_printed_lines(np.asarray(image), [LINE_BOX], MEDIUM_OPTIONS)
    assert line.tokens == read_line(np.asarray(image), LINE_BOX, MEDIUM_OPTIONS).tokens
