"""CTC lattices: the recognizer's probability for every possible reading of one line."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.pages import Box

_BEAM_WIDTH = 16
# Characters below this probability are not tried in the search, although they are still scored.
_MIN_SEARCH_PROBABILITY = 2e-3
# Characters that never exceed this probability are scored with it.
_PROBABILITY_FLOOR = 1e-6


class LineRequest(NamedTuple):
    # The line before it is rotated about its centre by `angle` clockwise degrees.
    box: Box
    angle: float
    # The accurate model costs three times as much.
    is_accurate: bool
    # Whether to remove box borders, as between the characters of a comb field.
    has_borders: bool = False


@dataclass(frozen=True, eq=False)
class Lattice:
    # The first is the CTC blank. Spaces are merged into it, because they are read unreliably.
    characters: tuple[str, ...]
    # One row per time step. The extra last column applies to all other characters.
    probabilities: NDArray[np.float64]
    space_probabilities: NDArray[np.float64]

    def search_texts(self) -> list[str]:
        """Return the most probable texts, best first, by prefix beam search."""
        # For each text: the probabilities of the paths that end in a blank and in a character.
        beam = {"": (1.0, 0.0)}
        for row, space_probability in zip(
            self.probabilities, self.space_probabilities.tolist(), strict=True
        ):
            indices = np.flatnonzero(row[1:] > _MIN_SEARCH_PROBABILITY) + 1
            options = [(self.characters[index], float(row[index])) for index in indices.tolist()]
            totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
            for text, (after_blank, after_character) in beam.items():
                total = after_blank + after_character
                has_new_space = space_probability > 0.4 and text[-1:] not in ("", " ")
                totals[text + " " * has_new_space][0] += total * float(row[0])
                for character, probability in options:
                    if character == text[-1:]:
                        totals[text][1] += after_character * probability
                        totals[text + character][1] += after_blank * probability
                    else:
                        totals[text + character][1] += total * probability
            best_entries = heapq.nlargest(_BEAM_WIDTH, totals.items(), lambda item: sum(item[1]))
            beam = {text: (blank, character) for text, (blank, character) in best_entries}
        return [text.strip() for text in beam]

    def score_texts(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Return the log probability of each of `texts`, ignoring spaces (CTC forward pass)."""
        index_by_character = {character: index for index, character in enumerate(self.characters)}
        sequences = [
            [index_by_character.get(character, -1) for character in text if character != " "]
            for text in texts
        ]
        lengths = np.array([len(sequence) for sequence in sequences])
        # States alternate between blanks and characters.
        states = np.zeros((len(texts), 2 * int(lengths.max()) + 3), np.intp)
        for row, sequence in zip(states, sequences, strict=True):
            row[1 : 2 * len(sequence) : 2] = sequence
        can_skip_blank = states[:, 2:] != states[:, :-2]
        forward = np.zeros(states.shape)
        forward[:, 0] = 1
        for step_probabilities in self.probabilities:
            incoming = forward.copy()
            incoming[:, 1:] += forward[:, :-1]
            incoming[:, 2:] += forward[:, :-2] * can_skip_blank
            forward = incoming * step_probabilities[states]
        rows = np.arange(len(texts))
        totals = forward[rows, 2 * lengths] + forward[rows, 2 * lengths - 1] * (lengths > 0)
        return np.asarray(np.log(totals + 1e-300))


def build_lattice(characters: Sequence[str], probabilities: NDArray[np.floating]) -> Lattice:
    """Build a lattice from `probabilities` by step and character. The space must be the last."""
    is_used = probabilities.max(axis=0) > _PROBABILITY_FLOOR
    is_used[0], is_used[-1] = True, False
    columns = np.pad(probabilities[:, is_used].astype(np.float64), ((0, 0), (0, 1)))
    columns[:, 0] += probabilities[:, -1]
    return Lattice(
        tuple(character for character, used in zip(characters, is_used, strict=True) if used),
        np.maximum(columns, _PROBABILITY_FLOOR),
        probabilities[:, -1].astype(np.float64),
    )
