"""The causes of a wrong value, and the calibration of their probabilities on verified cards."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.domain.form_evidence import ApprovedCard, Reading
from pipeline.engines.forms.tokens import build_comparison_key

# The probability of an error, by cause. Causes are stored with each extraction.
Risks = dict[str, float]

# A page needs review if its risks add up to more than this.
MAX_PAGE_RISK = 0.15
# The uncalibrated risk of a cause that is either present or absent.
SUSPICION_RISK = 0.3
SEVERE_RISK = 0.5
ROW_COUNT_RISK = 0.01

# Each message follows the name of the value.
MESSAGE_BY_CAUSE = {
    "ocr": "is hard to read",
    "location": "may be other words on the page",
    "extra-segment": "may end at one of its commas",
    "empty": "seems empty, but nearby text may be its value",
    "empty-cell": "is empty, unlike every row of the examples",
    "disagreement": "gave two different OCR results",
    "corrected": "may be misread",
    "near-known": "is a new word that closely resembles a known one",
    "mixed": "mixes letters and digits",
    "capitals": "has capitals inside a word",
    "digit-gap": "may have lost a mark between its digits",
    "stray-mark": "has a stray mark",
    "no-digits": "has no digits, unlike the examples",
    "digits": "has digits, unlike the examples",
    "shape": "looks unlike the examples",
    "digit-count": "has more or fewer digits than the examples",
    "faint": "has faint writing beside it",
    "unread": "has writing that could not be read",
    "undetected": "has writing that is hard to read",
    "adjacent-text": "has other text beside or below it that may belong to it",
    "ditto": "may be a ditto mark",
    "column": "may run into the next column",
    "checkbox": "has a tick box that was not found",
    "choice": "has an unusual number of ticked boxes",
    "unassigned": "has writing that fits no row or column",
    "unread-row": "may have a row that could not be read",
    "row-count": "may have too many or too few rows",
}

# The width, in log odds, of the range of risks that count as equal.
_KERNEL_WIDTH = 1.2
# The number of outcomes that weigh as much as the uncalibrated risk. The accuracy of OCR varies
# less between fields than that of other decisions, and other fields are weaker evidence.
_PRIOR_COUNT = 4.0
_MAX_OCR_PRIOR_COUNT = 100.0
_DEFAULT_OTHER_FIELD_WEIGHT = 0.2
# Each field is located independently, whereas ink and handwriting are shared by the whole card.
_OTHER_FIELD_WEIGHTS = {"location": 0, "empty": 0, "unread": 1, "faint": 1, "capitals": 1}

FieldKey = tuple[str | None, str | None]


class Outcome(NamedTuple):
    reading: Reading
    is_correct: bool


@dataclass
class Calibration:
    # For each cause, field and rounded log odds of the risk: [correct count, error count].
    counts: dict[str, dict[tuple[FieldKey, float], list[float]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def add_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        """Add the `outcomes` of one card."""
        outcomes = list(outcomes)
        card_risk = sum(sum(reading.risks.values()) for reading, _ in outcomes)
        for reading, is_correct in outcomes:
            total_risk = sum(reading.risks.values())
            # An error on a card that is doubtful throughout says less about the cards that are not.
            error_weight = 1 / (1 + card_risk - total_risk)
            for cause, risk in reading.risks.items():
                key = (reading.table, reading.name), round(2 * _compute_log_odds(risk)) / 2
                counts = self.counts[cause].setdefault(key, [0.0, 0.0])
                # An error is attributed to its possible causes in proportion to their risks.
                blame = 0 if is_correct else risk / max(total_risk, 1e-9)
                counts[0] += 1 - blame
                counts[1] += error_weight * blame

    def calibrate_risks(self, reading: Reading) -> Risks:
        """Return the risks of `reading`, adjusted by how often such readings were wrong."""
        return {
            cause: self._calibrate_risk((reading.table, reading.name), cause, risk)
            for cause, risk in reading.risks.items()
        }

    def _calibrate_risk(self, field_key: FieldKey, cause: str, risk: float) -> float:
        prior_count = _PRIOR_COUNT
        if cause == "ocr":
            prior_count = min(
                max(SUSPICION_RISK / max(risk, 1e-9), prior_count), _MAX_OCR_PRIOR_COUNT
            )
        # [correct count, error count] for other fields and for this one.
        totals = [[0.0, 0.0], [0.0, 0.0]]
        for (key, log_odds), (correct_count, error_count) in self.counts.get(cause, {}).items():
            distance = log_odds - _compute_log_odds(risk)
            # Reviewers mostly see high risks, whose errors would inflate the lower ones. Outcomes
            # are therefore also scaled by the odds ratio of the two risks.
            weight = math.exp(-((distance / _KERNEL_WIDTH) ** 2) / 2 - abs(distance))
            # A correct reading at a higher risk counts fully, as does an error at a lower one.
            totals[key == field_key][0] += correct_count * (1 if distance > 0 else weight)
            totals[key == field_key][1] += error_count * (1 if distance < 0 else weight)
        other_weight = _OTHER_FIELD_WEIGHTS.get(cause, _DEFAULT_OTHER_FIELD_WEIGHT)
        for weight, (correct_count, error_count) in zip((other_weight, 1), totals, strict=True):
            risk = (prior_count * risk + weight * error_count) / (
                prior_count + weight * (correct_count + error_count)
            )
        return risk


def iter_card_outcomes(card: ApprovedCard) -> Iterator[Outcome]:
    """Compare the readings of `card` with its approved values, regardless of row order."""
    texts: dict[FieldKey, Counter[tuple[str, ...]]] = {}
    for reading in card.readings:
        key = reading.table, reading.name
        if key not in texts:
            approved_texts = (
                card.get_texts(reading.table, reading.name)
                if reading.name
                else [str(len(card.values.tables.get(reading.table or "", [])))]
            )
            texts[key] = Counter(map(build_comparison_key, approved_texts))
        text_key = build_comparison_key(reading.text)
        yield Outcome(reading, texts[key][text_key] > 0)
        texts[key][text_key] -= bool(reading.table and reading.name)


def select_doubtful_indices(risks: Sequence[float]) -> set[int]:
    """Return the indices of the highest `risks`, leaving at most MAX_PAGE_RISK in the others."""
    doubtful_indices, total_risk = set(), 0.0
    for index in sorted(range(len(risks)), key=risks.__getitem__):
        total_risk += risks[index]
        if total_risk > MAX_PAGE_RISK or math.isnan(total_risk):
            doubtful_indices.add(index)
    return doubtful_indices


def _compute_log_odds(risk: float) -> float:
    clipped_risk = min(max(risk, 0.002), 0.9)
    return math.log(clipped_risk / (1 - clipped_risk))
