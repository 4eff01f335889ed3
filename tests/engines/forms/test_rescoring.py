"""Known values choose among the recognizer's alternatives, but never overwrite clear print."""

import itertools
import math
import string
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.form_evidence import ApprovedCard, Reading
from pipeline.engines.forms.correction_history import collect_histories
from pipeline.engines.forms.rescoring import LineContext, is_settled, rescore_line
from pipeline.engines.forms.risks import MAX_PAGE_RISK
from pipeline.engines.forms.value_patterns import fit_value_pattern
from pipeline.engines.reading.line_lattices import correct_raised_marks
from pipeline.engines.reading.ocr.lattices import build_lattice
from pipeline.engines.reading.ocr.line_images import LineBox, crop_line_image

CHARACTERS = ["", *string.ascii_letters, *string.digits, *".,'-", " "]
RELATIONS = ["Head", "Wife", "Son", "Daughter", "Brother"] * 20
SURNAMES = ["Hansen"] * 30 + [
    "".join(letters).title() for letters in itertools.permutations("bralo")
]


def build_text_lattice(text, alternatives=None):
    """Return a lattice of `text`. `alternatives` maps an index to (character, probability)."""
    probabilities = np.full((2 * len(text), len(CHARACTERS)), 1e-9)
    probabilities[1::2, 0] = 1
    for index, character in enumerate(text):
        other_character, probability = (alternatives or {}).get(index, ("", 1e-7))
        probabilities[2 * index, CHARACTERS.index(other_character)] = probability
        probabilities[2 * index, CHARACTERS.index(character)] = 1 - probability
    return build_lattice(CHARACTERS, probabilities), float(probabilities.max(axis=1).min())


def rescore_text(text, known_values, alternatives=None, approvals=()):
    """Return the rescored `text` and whether it is trusted.

    Each of `approvals` is a (text of the image, extracted text, approved text) triple.
    """
    lattice, confidence = build_text_lattice(text, alternatives)
    cards = [
        ApprovedCard("", ExampleValues({"f": approved}), (Reading(None, "f", read, {}, image),))
        for image, read, approved in approvals
    ]
    pattern = replace(fit_value_pattern(known_values), history=collect_histories(cards)[None, "f"])
    result, risks, _ = rescore_line(LineContext(text, confidence), [lattice], pattern)
    return result, sum(risks.values()) <= MAX_PAGE_RISK


def test_closed_vocabulary_corrects_uncertain_letter():
    assert rescore_text("Daughtcr", RELATIONS, {6: ("e", 0.1)}) == ("Daughter", True)
    assert rescore_text("Daughtcr", ["Cooper", "Baker"], {6: ("e", 0.1)})[1] is False


def test_corrects_month_that_no_example_has():
    dates = ["3 March 1921", "14 August 1930", "9 October 1925"]
    assert rescore_text("7 Jamuary 1922", dates, {4: ("n", 0.1)})[0] == "7 January 1922"


def test_position_of_digits_selects_digit_over_letter():
    codes = ["K-4471", "B-2093", "K-1180", "H-5526"]
    assert rescore_text("B-7g14", codes, {3: ("9", 0.2)})[0] == "B-7914"


def test_known_values_prefer_no_digit():
    assert rescore_text("1943", ["1948"] * 200, {3: ("8", 0.3)}) == ("1943", False)


@pytest.mark.parametrize("probability", [1e-6, 1e-3, 0.02])
def test_clear_rare_surname_is_not_replaced_by_common_one(probability):
    assert rescore_text("Hanson", SURNAMES, {4: ("e", probability)})[0] == "Hanson"


@pytest.mark.parametrize("probability", [0.05, 0.2, 0.45])
def test_uncertain_rare_surname_is_never_trusted_as_common_one(probability):
    assert rescore_text("Hanson", SURNAMES, {4: ("e", probability)}) != ("Hansen", True)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 5))
def test_lattice_score_is_sum_over_all_paths(seed, step_count):
    characters = ["", "a", "b", " "]
    probabilities = np.random.default_rng(seed).dirichlet([2] * 4, step_count)
    expected = {}
    for path in itertools.product(range(4), repeat=step_count):
        text = "".join(characters[index] for index, _ in itertools.groupby(path)).replace(" ", "")
        expected[text] = expected.get(text, 0) + math.prod(probabilities[range(step_count), path])
    scores = build_lattice(characters, probabilities).score_texts(list(expected))
    assert np.exp(scores) == pytest.approx(list(expected.values()), abs=1e-4)


def test_known_abbreviation_does_not_truncate_unanimous_word():
    remarks = ["incl. suppl. pay", "excl. suppl. pay"] * 20
    assert rescore_text("incl. supple. pay", remarks, {11: ("", 0.04)}) != (remarks[0], True)


def test_one_known_number_does_not_turn_letters_into_digits():
    towns = ["Tarn", "Norhaven", "Sector B12", "Ewel", "Oxby", "Dunmere"]
    assert rescore_text("Kil", towns, {1: ("1", 0.4), 2: ("1", 0.4)})[0] == "Kil"


@pytest.mark.parametrize(
    ("later_approvals", "expected_text"),
    [
        ([], "Daughtar"),
        ([("Hcad", "Head", "Head")], "Daughter"),
        ([("Hcad", "Hcad", "Head"), ("Head", "Head", "Head")], "Daughter"),
    ],
)
def test_vocabulary_is_unused_while_it_breaks_more_than_it_fixes(later_approvals, expected_text):
    approvals = [*later_approvals, ("Wifa", "Wife", "Wifa")]
    assert rescore_text("Daughtar", RELATIONS, {6: ("e", 0.1)}, approvals)[0] == expected_text


def test_repeats_correction_that_reviewer_made():
    approvals = [("Brdfher", "Brdfher", "Brother")]
    alternatives = {6: ("n", 0.1)}
    assert rescore_text("Brdfher", RELATIONS, alternatives)[0] == "Brdfher"
    assert rescore_text("Brdfher", RELATIONS, alternatives, approvals) == ("Brother", True)


def test_earlier_correction_does_not_replace_clear_print():
    approvals = [("Hanson", "Hanson", "Hansen")]
    assert rescore_text("Hanson", SURNAMES, approvals=approvals)[0] == "Hanson"


@pytest.mark.parametrize(
    ("text", "confidence", "is_expected"),
    [
        ("Cousin 1934", 0.99, True),
        ("Cousin 1934", 0.9, False),
        ("Daughter", 0.9, True),
        ("aughter", 0.99, False),
        ("Cousin 11934", 0.99, False),
    ],
)
def test_only_clear_and_ordinary_lines_skip_second_pass(text, confidence, is_expected):
    pattern = fit_value_pattern([*RELATIONS, "Son 1921"])
    assert is_settled(LineContext(text, confidence), pattern) is is_expected


def test_rest_of_ocr_word_is_not_part_of_value():
    line = LineContext("1.May", 0.8, leading_text="25.-", trailing_text=",left")
    lattice, _ = build_text_lattice("25.-1.May,left")
    text, risks, _ = rescore_line(line, [lattice], fit_value_pattern(["3.June", "9.May"]))
    assert text == "1.May"
    assert risks["ocr"] < 0.01


@pytest.mark.parametrize(("stroke_bottom", "expected_text"), [(32, "3'40"), (50, "3140")])
def test_stroke_above_baseline_is_read_as_apostrophe(stroke_bottom, expected_text):
    pixels = np.full((70, 120), 255, np.uint8)
    for left in (2, 62, 92):
        pixels[20:50, left : left + 4] = pixels[20:50, left + 12 : left + 16] = 0
    pixels[20:stroke_bottom, 36:40] = 0
    line_image = crop_line_image(pixels, LineBox(60, 35, 120, 40, 0))
    lattice, _ = build_text_lattice("3140", {1: ("'", 0.01)})
    # Adjacent marks correct the same steps repeatedly.
    for _ in range(8):
        lattice = correct_raised_marks(lattice, line_image, 0, 120)
        assert lattice.search_texts()[0] == expected_text
        assert np.isfinite(lattice.probabilities).all()
