"""The fitted span ranker, on generated card types that it was not fitted on."""

from random import Random

import numpy as np
import pytest
from rapidfuzz import fuzz

from pipeline.engines.forms.assignment import assign_page_values
from pipeline.engines.forms.extract import extract_form
from pipeline.engines.forms.span_ranker import compute_softmax
from pipeline.engines.forms.tokens import build_match_key, join_token_text
from pipeline.engines.forms.value_kinds import classify_value
from tests.card_training.fitting import fit_network
from tests.card_training.layouts import generate_card_type
from tests.engines.forms.pages import build_typed_page, get_extracted_texts


def test_locates_values_of_unseen_types_with_calibrated_certainty(form_trainer):
    outcomes = []
    for seed in range(100_000, 100_005):
        card_type, rng = generate_card_type(seed), Random(seed)
        cards = [card_type.generate_card(rng) for _ in range(8)]
        examples = [([page], {"fields": fields}) for page, fields in cards[:4]]
        templates = form_trainer({"card": examples}).get_form("card").templates
        for page, fields in cards[4:]:
            for name, (span, certainty) in assign_page_values(page, templates).fields.items():
                keys = build_match_key(join_token_text(span)), build_match_key(fields[name])
                outcomes.append((fuzz.ratio(*keys) >= 70, certainty))
    is_correct, certainties = np.array(outcomes).T
    assert is_correct.mean() > 0.88
    assert is_correct[certainties > 0.9].mean() > 0.98
    assert (certainties > 0.9).mean() > 0.6


def test_date_in_new_format_is_found_away_from_its_usual_line(form_trainer):
    def build_slip(*lines):
        return [build_typed_page(*((30, 40 + 18 * row, line) for row, line in enumerate(lines)))]

    records = [
        ("Norhaven", "3 May 1921", "Drift net"),
        ("Upper Saltcote", "14.8.1930", "Taken at low water"),
        ("Kestrel Bay", "June 1925", "Sand"),
        ("Alderby", "9/10/27", "From the old collection"),
    ]
    examples = [
        (build_slip(*record), {"fields": {"town": record[0], "date": record[1]}})
        for record in records
    ]
    pages = build_slip("Dunmere", "Station 12 north", "7-3-31", "Mud")
    extraction = extract_form(pages, "slip", form_trainer({"slip": examples}))
    assert get_extracted_texts(extraction)[0]["date"] == "7-3-31"


@pytest.mark.parametrize(
    ("text", "expected_kind"),
    [
        ("8. Sept. 1974", "date"),
        ("March 3, 1921", "date"),
        ("9-5-81", "date"),
        ("1921.", "year"),
        ("4,500", "number"),
        ("K.786", "code"),
        ("Station 12", "mixed"),
        ("May", "name"),
    ],
)
def test_classifies_value_regardless_of_format(text, expected_kind):
    assert classify_value(text) == expected_kind


def test_fit_learns_nonlinear_ranking():
    rng = np.random.default_rng(0)
    matrices = rng.normal(size=(2200, 3, 2)).astype(np.float32)
    groups = [(rows, np.arange(3) == abs(rows[:, 0]).argmin()) for rows in matrices]
    network = fit_network(groups[200:], rng)
    scores = network.compute_scores(matrices[:200].reshape(-1, 2))
    probabilities = compute_softmax(scores, np.arange(0, 600, 3)).reshape(-1, 3)
    assert np.mean(probabilities.argmax(axis=1) == abs(matrices[:200, :, 0]).argmin(axis=1)) > 0.85
